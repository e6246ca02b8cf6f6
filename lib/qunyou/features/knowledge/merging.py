"""What an import does to the library. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qunyou.features.knowledge.entries import Entry, Line, line_of


@dataclass
class Counts:
    added: int = 0
    unchanged: int = 0
    replaced: int = 0
    # Gone from a changed source, with nothing under the same title in their place.
    removed: int = 0


def merge(
    lines: Sequence[Line],
    offered: Mapping[str, Sequence[Entry]],
    *,
    whole: bool,
    more: dict[str, Any] | None = None,
    unread: str = "",
) -> tuple[list[Line], Counts]:
    """Entries by their source. A `whole` source replaces all that it gave before; any other, only
    what it gave under the same titles. An entry stays while any of its sources has it, or
    while it is named in the `unread` lines: a slip in editing must not delete it.
    """
    wanted: dict[tuple[str, str, str], Entry] = {}
    for source, entries in offered.items():
        for entry in entries:
            known = wanted.get(_identity(entry))
            sources = tuple(dict.fromkeys([*(known.sources if known else ()), source]))
            wanted[_identity(entry)] = Entry(
                entry.title, entry.text, entry.kind, entry.chat, sources
            )
    titles = {(entry.chat, entry.title) for entry in wanted.values() if entry.title}
    kept: list[Line] = []
    dropped = Counter[tuple[str, str]]()
    for line in lines:
        if not (old := line.entry):
            kept.append(line)
            continue
        new = wanted.pop(_identity(old), None)
        is_gone = whole and (old.title or old.text) not in unread
        superseded = not new and (is_gone or (old.chat, old.title) in titles)
        staying = [s for s in old.sources if s not in offered or not (superseded or new)]
        sources = (*staying, *(new.sources if new else ()))
        if set(sources) == set(old.sources):
            kept.append(line)
        elif sources:
            kept.append(line_of(replace(old, sources=sources), line.record))
        else:
            dropped[old.chat, old.title] += 1
    replaced = (dropped & Counter((each.chat, each.title) for each in wanted.values())).total()
    unchanged = sum(map(len, offered.values())) - len(wanted)
    counts = Counts(len(wanted) - replaced, unchanged, replaced, dropped.total() - replaced)
    return [*kept, *(line_of(entry, more) for entry in wanted.values())], counts


def _identity(entry: Entry) -> tuple[str, str, str]:
    return entry.chat, entry.title, entry.text
