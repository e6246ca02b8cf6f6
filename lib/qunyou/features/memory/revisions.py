"""`.revisions/NUMBER.md`: the last versions of `memory.md`. Writers hold the memory's lock."""

import contextlib
from pathlib import Path

from qunyou.store import write_atomic

KEPT = 20


class Revisions:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def numbers(self) -> list[int]:
        """Oldest first."""
        return sorted(int(path.stem) for path in self.folder.glob(f"{'[0-9]' * 6}.md"))

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06}.md"

    def read(self, number: int) -> bytes:
        """Empty if there is no such revision."""
        with contextlib.suppress(FileNotFoundError):
            return self.path(number).read_bytes()
        return b""

    def newest(self) -> bytes:
        return self.read(max(self.numbers(), default=0))

    def keep(self, data: bytes) -> None:
        """Add a version, unless it is the newest already."""
        numbers = self.numbers()
        if not (numbers and self.read(numbers[-1]) == data):
            write_atomic(self.path(max(numbers, default=0) + 1), data)
            for number in numbers[: 1 - KEPT]:
                self.path(number).unlink(missing_ok=True)
