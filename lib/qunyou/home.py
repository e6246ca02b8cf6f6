"""The folder that holds one bot's settings and state."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def env(self) -> Path:
        return self.root / ".env"

    @property
    def personas(self) -> Path:
        return self.root / "personas"

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def state(self) -> Path:
        return self.root / "state"

    def resolve(self, path: str) -> Path:
        """A path from the settings; a relative one starts here."""
        return self.root / Path(path).expanduser()


def find_checkout() -> Path | None:
    """The git checkout that this code runs from; None when it is installed as a package."""
    lib = Path(__file__).resolve().parent.parent
    return lib.parent if (lib / "launcher.py").is_file() else None


def find_home(given: str | None = None) -> Home:
    chosen = given or os.environ.get("QUNYOU_HOME") or find_checkout() or "~/.qunyou"
    return Home(Path(chosen).expanduser().absolute())
