"""Finding the `hermes` program and its folder, and running it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from qunyou.networks.base import Refused
from qunyou.networks.hermes.settings import HermesSettings
from qunyou.settings import LiveConfig

# Each call starts a large Python program afresh.
PATIENCE_SECONDS = 60
# Hermes pins its own libraries, and must not be shown ours; nor we, its.
PYTHON_VARIABLES = ("PYTHONPATH", "PYTHONHOME")


class HermesProgram:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config

    @property
    def home(self) -> Path:
        current = self._config.current
        if given := current.general.of(HermesSettings).home or current.env.get("HERMES_HOME"):
            return self._config.home.resolve(given)
        if sys.platform == "win32" and (local := os.environ.get("LOCALAPPDATA")):
            return Path(local) / "hermes"
        return Path.home() / ".hermes"

    def find(self) -> Path:
        """Raise Refused, with the remedy, if it isn't there."""
        if given := self._config.current.general.of(HermesSettings).command:
            found = shutil.which(str(self._config.home.resolve(given))) or shutil.which(given)
        else:
            # Cron's PATH leaves out the folder where Hermes's installer puts it.
            found = shutil.which("hermes") or shutil.which(str(Path.home() / ".local/bin/hermes"))
        if not found:
            raise Refused(
                f"the program `{given or 'hermes'}` was not found. Install Hermes Agent, "
                "or put its full path in config.yaml as hermes.command."
            )
        return Path(found).absolute()

    def run(self, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        """Raise Refused if it can't be started, and TimeoutExpired if it doesn't end."""
        program = self.find()
        env = {name: value for name, value in os.environ.items() if name not in PYTHON_VARIABLES}
        try:
            return subprocess.run(
                [program, *arguments],
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=env | {"HERMES_HOME": str(self.home), "PYTHONUTF8": "1"},
                timeout=PATIENCE_SECONDS,
                check=False,
            )
        except OSError as error:
            raise Refused(
                f"can't start {program} ({error.strerror}). Check hermes.command."
            ) from None


def last_line(output: str) -> str:
    """Of a program's complaint: the line that names the cause, also after a traceback."""
    return output.strip().rpartition("\n")[2].strip().rstrip(".")[:300]
