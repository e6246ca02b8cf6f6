"""The `state/` folder: where each thing is kept, and which lock guards it."""

import contextlib
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from qunyou.errors import DamagedFile, QunyouError
from qunyou.store.documents import Document, Shape
from qunyou.store.locks import Lock

FORMAT_VERSION = 1


# Building paths is slow enough to show in the time of a turn.
@lru_cache(maxsize=2048)
def _path(root: Path, name: str) -> Path:
    return root / name


@lru_cache(maxsize=2048)
def _lock(root: Path, name: str) -> Lock:
    return Lock(root / f"locks/{quote(name.replace('/', '.'), safe='%')}.lock")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.cache = root / "cache"

    def lock(self, name: str) -> Lock:
        return _lock(self.root, name)

    def document(self, name: str, shape: type[Shape]) -> Document[Shape]:
        """The document at a path within the folder, such as `chats/group-1/mute.json`."""
        return Document(_path(self.root, name), self.lock(name), shape)

    def chat_folders(self) -> list[Path]:
        with contextlib.suppress(FileNotFoundError):
            return sorted(path for path in (self.root / "chats").iterdir() if path.is_dir())
        return []

    def check_format(self, *, mark: bool) -> None:
        """Refuse state that a newer qunyou wrote. With `mark`, stamp a new folder as ours."""
        document = self.document("format.json", dict)
        version = document.read().get("version", FORMAT_VERSION)
        if type(version) is not int:
            raise DamagedFile(document.path, "its version is not a whole number")
        if version > FORMAT_VERSION:
            raise QunyouError(
                f"{self.root} has format {version}, and this qunyou reads up to "
                f"{FORMAT_VERSION}. Update qunyou."
            )
        if mark and not document.path.exists():
            with document.edit() as contents:
                contents["version"] = FORMAT_VERSION
                self.root.chmod(0o700)
