"""The library itself: one JSONL file, an entry a line. All else is a cache of it."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from qunyou.search import text_key
from qunyou.store import Store, write_atomic
from qunyou.store.logs import encode

Kind = Literal["term", "question", "passage"]
KINDS = get_args(Kind)
LONGEST_TITLE, LONGEST_TEXT = 200, 800
HEADING_MARK = " › "
WAIT_SECONDS = 600


@dataclass(frozen=True, slots=True)
class Entry:
    # A term's headword, a question, or the headings above a passage. It may be empty.
    title: str
    text: str
    kind: Kind = "term"
    # The one chat that may see it; empty for all.
    chat: str = ""
    sources: tuple[str, ...] = ()

    @property
    def key(self) -> int:
        return text_key(f"{self.chat}\n{self.title}\n{self.text}")

    @property
    def id(self) -> str:
        return f"{self.key:016x}"[-10:]

    def __str__(self) -> str:
        return f"{self.title}：{self.text}" if self.title else self.text


@dataclass(slots=True)
class Line:
    """A line of the file. One that is no entry is kept as it is, for its author to mend."""

    raw: bytes
    entry: Entry | None

    @property
    def record(self) -> dict[str, Any]:
        return dict(json.loads(self.raw))


def line_of(entry: Entry, more: dict[str, Any] | None = None) -> Line:
    record: dict[str, Any] = {"title": entry.title, "text": entry.text, "kind": entry.kind}
    record |= {"chat": entry.chat} if entry.chat else {}
    return Line(encode(record | (more or {}) | {"sources": entry.sources}), entry)


def _parse(raw: bytes) -> Entry | None:
    try:
        record = json.loads(raw)
        title, text, chat = record.get("title") or "", record["text"], record.get("chat") or ""
        kind, sources = record.get("kind", "term"), tuple(record.get("sources", ()))
        # Fails on anything but strings, and on a lone surrogate.
        "".join([title, text, chat, *sources]).encode()
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        return None
    return Entry(title, text, kind, chat, sources) if text.strip() and kind in KINDS else None


class EntryFile:
    def __init__(self, store: Store) -> None:
        self.path = store.root / "knowledge" / "entries.jsonl"
        self._lock = store.lock("knowledge")

    def lines(self) -> Iterator[Line]:
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            for raw in file:
                yield Line(raw if raw.endswith(b"\n") else raw + b"\n", _parse(raw))

    def entries(self) -> Iterator[Entry]:
        return (line.entry for line in self.lines() if line.entry)

    def damaged_lines(self) -> list[int]:
        return [n for n, line in enumerate(self.lines(), 1) if line.raw.strip() and not line.entry]

    def rewrite(self, change: Callable[[list[Line]], Iterable[Line]]) -> None:
        """All of the change or none of it. An empty library has no file."""
        with self._lock.held(WAIT_SECONDS):
            before = list(self.lines())
            after = [line.raw for line in change(before)]
            self.path.with_name(f".{self.path.name}.tmp").unlink(missing_ok=True)
            if not after:
                self.path.unlink(missing_ok=True)
            elif after != [line.raw for line in before]:
                write_atomic(self.path, after)
