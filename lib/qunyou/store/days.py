"""A folder of logs, one for each day."""

import contextlib
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from pathlib import Path

from qunyou.store.logs import Entry, Log

_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.jsonl")


@lru_cache(maxsize=1024)
def _log(folder: Path, day: date | str) -> Log:
    return Log(folder / f"{day}.jsonl")


class DailyLogs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on(self, day: date | str) -> Log:
        return _log(self.folder, day)

    def days(self) -> list[str]:
        """The days that have a file, as ISO dates, oldest first."""
        with contextlib.suppress(FileNotFoundError):
            names = (path.name for path in self.folder.iterdir())
            return sorted(name[:10] for name in names if _DAY_FILE.fullmatch(name))
        return []

    def backwards(self, containing: bytes = b"", *, since: date = date.min) -> Iterator[Entry]:
        for day in reversed(self.days()):
            if day < since.isoformat():
                return
            yield from self.on(day).backwards(containing)

    def drop_before(self, first_kept: date) -> int:
        old = [day for day in self.days() if day < first_kept.isoformat()]
        for day in old:
            self.on(day).path.unlink(missing_ok=True)
        return len(old)
