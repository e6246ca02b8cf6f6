"""Reading logs whose lines are in the order of `seq`, without reading what comes before."""

import bisect
import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qunyou.messages import Message
from qunyou.store import Log
from qunyou.store.logs import warn_of_bad_line

_SEQ = re.compile(rb'"seq":\s*(\d{1,18})')


def messages_in(entries: Iterable[dict[str, Any]], source: Path) -> Iterator[Message]:
    for entry in entries:
        try:
            yield Message.from_record(entry)
        except ValueError:
            warn_of_bad_line(source)


def messages_after(log: Log, seq: int) -> Iterator[Message]:
    entries = (entry for entry, _ in log.read_from(_offset_after(log.path, seq)))
    return (each for each in messages_in(entries, log.path.parent) if each.seq > seq)


def _offset_after(path: Path, seq: int) -> int:
    """Where a line starts that no greater `seq` comes before."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:

        def go_to_line(offset: int) -> int:
            file.seek(max(offset - 1, 0))
            return offset and offset - 1 + len(file.readline())

        def next_seq(offset: int) -> int:
            go_to_line(offset)
            return next((int(found[1]) for line in file if (found := _SEQ.search(line))), seq + 1)

        size = file.seek(0, os.SEEK_END)
        return go_to_line(bisect.bisect_right(range(size), seq, key=next_seq))
    return 0
