"""The word index of the library, which follows the file."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from qunyou.features.knowledge.entries import (
    HEADING_MARK,
    LONGEST_TEXT,
    LONGEST_TITLE,
    Entry,
    EntryFile,
)
from qunyou.search import IndexView, WordIndex, fold
from qunyou.search.index import phrase
from qunyou.store import Store, stamp
from qunyou.store.logs import warn_of_bad_line

T = TypeVar("T")
Progress = Callable[[int], object]
# Small enough that a look-up never waits long for a writer.
BATCH = 1000
LONGEST_HEADWORD = 40
# In place of a chat: the operator, who sees the entries of all of them.
EVERY_CHAT = "*"

_SCHEMA = """
CREATE TABLE stored (id INTEGER PRIMARY KEY, key INTEGER UNIQUE, chat, kind, title, text, headword);
CREATE INDEX by_headword ON stored (headword)
"""
_ENTRIES = (
    "SELECT id, title, text, kind, chat FROM stored WHERE (chat IN ('', ?1) OR ?1 = '*') AND "
)
_AMONG = " IN (SELECT value FROM json_each(?2))"
_NOT_LETTERS = re.compile(r"[\W_]+")


def squeezed(text: str) -> str:
    """Without case, width, spaces or punctuation."""
    return _NOT_LETTERS.sub("", fold(text))


def headword_of(entry: Entry) -> str:
    return squeezed(entry.title.rpartition(HEADING_MARK)[2]) or entry.title.strip()


class Catalogue:
    def __init__(self, store: Store) -> None:
        self.file = EntryFile(store)
        self.lock = store.lock("knowledge-index")
        self._index = WordIndex(store.cache / "knowledge.sqlite", schema=_SCHEMA)

    def use(self, work: Callable[[IndexView], T]) -> T:
        return self._index.use(work)

    def is_current(self, view: IndexView) -> bool:
        return bool(view.mark("file") == list(stamp(self.file.path) or ()))

    def catch_up(self, view: IndexView, progress: Progress = lambda count: None) -> None:
        """The caller holds `lock`. Cut short, it goes on from where it was."""
        version = list(stamp(self.file.path) or ())
        if view.mark("file") == version:
            return
        entries = {entry.key: entry for entry in self._readable()}
        known = dict(view.db.execute("SELECT key, id FROM stored"))
        with view.writing():
            gone = [number for key, number in known.items() if key not in entries]
            view.remove(gone)
            view.db.executemany("DELETE FROM stored WHERE id = ?", [[each] for each in gone])
            sizes = Counter((entry.chat, entry.kind) for entry in entries.values())
            view.set_mark("sizes", [[*group, size] for group, size in sizes.items()])
        number = max(known.values(), default=0)
        new = enumerate((each for each in entries.items() if each[0] not in known), number + 1)
        while batch := list(islice(new, BATCH)):
            with view.writing():
                _add(view, batch)
            progress(len(batch))
        with view.writing():
            view.set_mark("file", version)

    def _readable(self) -> Iterable[Entry]:
        for line in self.file.lines():
            if line.entry:
                yield line.entry
            elif line.raw.strip():
                warn_of_bad_line(self.file.path)


def _add(view: IndexView, batch: list[tuple[int, tuple[int, Entry]]]) -> None:
    rows = [
        (n, key, e.chat, e.kind, e.title[:LONGEST_TITLE], e.text[:LONGEST_TEXT], headword_of(e))
        for n, (key, e) in batch
    ]
    view.db.executemany("INSERT INTO stored VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    view.add((number, f"{title}\n{text}") for number, _, _, _, title, text, _ in rows)


def sizes_for(view: IndexView, chat: str) -> Counter[str]:
    """How many entries of each kind the chat may see."""
    sizes = Counter[str]()
    for scope, kind, size in view.mark("sizes", []):
        sizes[kind] += size if chat == EVERY_CHAT or scope in ("", chat) else 0
    return +sizes


def keys(view: IndexView) -> set[int]:
    return {key for (key,) in view.db.execute("SELECT key FROM stored")}


def holding(view: IndexView, word: str, most: int) -> list[int]:
    """The numbers of entries with an indexed word. Several times quicker than scoring them."""
    query = "SELECT rowid FROM entries WHERE entries MATCH ? LIMIT ?"
    return [number for (number,) in view.db.execute(query, [phrase(word), most])]


def by_number(view: IndexView, chat: str, numbers: Iterable[int]) -> dict[int, Entry]:
    return _select(view, chat, "id", numbers)


def numbers_of(view: IndexView, wanted: Iterable[int]) -> dict[int, int]:
    """By key."""
    query = "SELECT key, id FROM stored WHERE key IN (SELECT value FROM json_each(?))"
    return dict(view.db.execute(query, [json.dumps(list(wanted))]))


def by_headword(view: IndexView, chat: str, line: str, most: int) -> dict[int, Entry]:
    """Those whose headword is somewhere in the line, the longest first."""
    text = squeezed(line)
    pieces = {text[at : at + n] for at in range(len(text)) for n in range(1, LONGEST_HEADWORD + 1)}
    order = f" ORDER BY length(headword) DESC LIMIT {most}"
    return _select(view, chat, "headword", pieces | {text, line.strip()} - {""}, order)


def _select(
    view: IndexView, chat: str, column: str, values: Iterable[object], order: str = ""
) -> dict[int, Entry]:
    given = [chat, json.dumps(list(values))]
    rows = view.db.execute(_ENTRIES + column + _AMONG + order, given)
    return {row[0]: Entry(*row[1:]) for row in rows}
