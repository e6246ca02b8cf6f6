"""The comment that closes `memory.md`: a line of JSON for the marks, then one for each entry."""

import json
import re
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, ValidationError

from qunyou.features.memory.entries import USUAL_IMPORTANCE, Entry, Marks, Memory
from qunyou.store import Record

OPENER = "<!-- qunyou-memory"
_OURS = re.compile(r'\{ ?"(?:next_id|id)" ?:')
Count = Annotated[int, Field(ge=0)]


class _Header(Record):
    next_id: Count
    read: Count
    imported: Count
    faded: Count
    entries: Count


class Note(Record):
    """What is known of an entry beyond its visible line."""

    id: int
    # Of its text when it was last written, which tells a hand edit.
    check: int
    kind: str = ""
    importance: float = Field(USUAL_IMPORTANCE, ge=0, le=1)
    subject: str = ""
    sources: tuple[int, ...] = ()
    people: tuple[str, ...] = ()
    by_hand: bool = False


@dataclass(frozen=True)
class Bookkeeping:
    marks: Marks = field(default_factory=Marks)
    notes: dict[int, Note] = field(default_factory=dict)
    unknown_keys: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    # Each with its line number.
    visible: list[tuple[int, str]]
    # None if it is damaged, or if there is none.
    bookkeeping: Bookkeeping | None
    is_damaged: bool


def split(text: str) -> Split:
    """Whatever a person typed inside the comment, or after it, counts as visible."""
    visible, records = [], []
    inside = seen = False
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        bare = line.strip()
        if bare.startswith(OPENER):
            inside = seen = True
        elif _OURS.match(bare) or (inside and bare.startswith("{")):
            inside = seen = True
            records.append(bare)
        elif inside and bare.startswith("-->"):
            inside = False
            visible += [(number, bare[3:])] if bare[3:] else []
        elif bare or not inside:
            visible.append((number, line))
    found = _read(records)
    return Split(visible, found, seen and not found)


def _read(records: list[str]) -> Bookkeeping | None:
    try:
        header = _Header.model_validate_json(records[0]) if records else None
        notes = {note.id: note for note in map(Note.model_validate_json, records[1:])}
    except ValidationError:
        return None
    if not header or header.entries != len(notes):
        return None
    marks = Marks(header.next_id, header.read, header.imported, header.faded)
    return Bookkeeping(marks, notes, header.model_extra or {})


def check_of(text: str) -> int:
    return zlib.crc32(text.encode())


def write(memory: Memory) -> str:
    notes = [_note(entry) for entry in memory]
    header = memory.marks._asdict() | {"entries": len(notes)} | memory.unknown_keys
    lines = (json.dumps(each, ensure_ascii=False) for each in (header, *notes))
    body = "\n".join(lines).replace(">", r"\u003e")
    return f"{OPENER} 以下由程序维护，请勿改动\n{body}\n-->\n"


def _note(entry: Entry) -> dict[str, Any]:
    known = {
        "kind": entry.kind,
        "subject": entry.user,
        "sources": entry.sources,
        "people": entry.people,
        "by_hand": entry.by_hand,
    }
    return (
        {"id": entry.id, "check": check_of(entry.text), "importance": entry.importance}
        | {key: value for key, value in known.items() if value}
        | entry.unknown_keys
    )
