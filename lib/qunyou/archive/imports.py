"""A chat's imported lines: `archive/imports/SEQ.jsonl`, each file named by its first `seq`."""

import bisect
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

from qunyou.archive.numbered import messages_after, messages_in
from qunyou.messages import Message
from qunyou.store import Log, write_atomic
from qunyou.store.logs import Entry, encode

# Imported lines are numbered from here, so that they leave no gap among the live ones.
FIRST_IMPORTED_SEQ = 1_000_000_001

_NAME = re.compile(r"[0-9]{10}")


def is_imported(seq: int) -> bool:
    return seq >= FIRST_IMPORTED_SEQ


class Imports:
    """Each file is written whole, in the order of time. Writers hold the archive's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def after(self, seq: int = 0) -> Iterator[Message]:
        """Every imported line with a greater `seq`, in the order of `seq`."""
        starts = self._starts()
        for start in starts[max(bisect.bisect_right(starts, seq + 1) - 1, 0) :]:
            yield from messages_after(self._log(start), seq)

    def before(self, seq: int = 0) -> Iterator[Message]:
        """Every imported line with a lesser `seq`, or with none given all, the greatest first."""
        for start in reversed(self._starts()):
            if not seq or start < seq:
                lines = messages_in(self._log(start).backwards(), self.folder)
                yield from (each for each in lines if not seq or each.seq < seq)

    def last_seq(self) -> int:
        """Of the lines that are there now; 0 with none."""
        return next((each.seq for each in self.before()), 0)

    def write(self, records: Sequence[Entry]) -> None:
        for leftover in self.folder.glob(".*.tmp"):
            leftover.unlink()
        write_atomic(self._log(records[0]["seq"]).path, map(encode, records))

    def reaching_before(self, time: datetime) -> list[Log]:
        """The files that have lines older than this."""
        return [
            log
            for log in map(self._log, self._starts())
            if any(each.time < time for each in islice(messages_after(log, 0), 1))
        ]

    def _log(self, start: int) -> Log:
        return Log(self.folder / f"{start}.jsonl")

    def _starts(self) -> list[int]:
        names = (path.stem for path in self.folder.glob("*.jsonl"))
        return sorted(int(name) for name in names if _NAME.fullmatch(name))
