"""How entries go unasked: by age, by chance, or for lack of room. Typed ones only expire."""

import contextlib
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from qunyou.features.memory.document import entry_line
from qunyou.features.memory.entries import HEADINGS, Entry, Memory
from qunyou.features.memory.operations import Invalid, NotStored, changeable, checked_text

GROUP_BYTES = 24_000
MEMBER_ENTRIES = 100
# Condensing makes room to spare, or every later chunk would need another call.
CONDENSED_SHARE = 0.8
_HEADING_BYTES = sum(len(f"## {title}\n\n".encode()) for title in (*HEADINGS.values(), "对话记忆"))


def expire(memory: Memory, now: datetime) -> list[Entry]:
    return memory.remove(lambda entry: entry.section and not entry.is_current(now))


def chance_to_fade(age: timedelta) -> float:
    days = age / timedelta(days=1)
    return min(0.6, 0.25 * (1 + (days - 3) / 7)) if days > 3 else 0


def fade(memory: Memory, now: datetime, rng: random.Random) -> list[Entry]:
    """At most once on a day."""
    if memory.marks.faded >= now.toordinal():
        return []
    memory.marks = memory.marks._replace(faded=now.toordinal())
    may_fade = (e for e in memory if e.section in ("stable", "recent") and not e.by_hand)
    fading = {e.id for e in may_fade if rng.random() < chance_to_fade(now - e.updated)}
    return memory.remove(lambda entry: entry.id in fading)


def overfull(memory: Memory, share: float = 1) -> dict[str, list[Entry]]:
    """The entries of each member who has too many, and under "" the group's if it has."""
    by_owner: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in memory:
        if entry.section:
            by_owner[entry.owner].append(entry)
    return {
        owner: entries
        for owner, entries in by_owner.items()
        if sum(map(_size, entries)) > _room(owner) * share
    }


def evict(memory: Memory) -> list[Entry]:
    """The least important and least recent go, promises last."""
    going = set()
    for owner, entries in overfull(memory).items():
        excess = sum(map(_size, entries)) - _room(owner)
        entries.sort(key=lambda e: (e.section == "promises", e.importance, e.updated, e.id))
        for entry in entries:
            if excess > 0 and not entry.by_hand:
                going.add(entry.id)
                excess -= _size(entry)
    return memory.remove(lambda entry: entry.id in going)


def condensable(memory: Memory) -> list[Entry]:
    parts = overfull(memory).values()
    return [e for entries in parts for e in entries if not e.by_hand and e.section != "promises"]


def condense(memory: Memory, merges: Sequence[object], bot_name: str) -> int:
    """Apply a model's merges while room is still needed. Returns how many entries that saved."""
    offered, saved = {entry.id for entry in condensable(memory)}, 0
    for merge in merges:
        if isinstance(merge, dict) and isinstance(numbers := merge.get("ids"), list):
            with contextlib.suppress(Invalid, NotStored):
                parts = {e.id: e for e in (changeable(memory, number) for number in numbers)}
                text = checked_text(merge.get("text"), bot_name)
                if parts and offered.issuperset(parts):
                    saved += _merge(memory, [*parts.values()], text)
    return saved


def _merge(memory: Memory, parts: list[Entry], text: str) -> int:
    first = parts[0]
    alike = all((each.section, each.owner) == (first.section, first.owner) for each in parts)
    if not alike or first.owner not in overfull(memory, CONDENSED_SHARE):
        return 0
    people = {user for each in parts for user in (each.user, *each.people) if user}
    merged = replace(
        max(parts, key=lambda each: each.updated),
        text=text,
        importance=max(each.importance for each in parts),
        sources=tuple(sorted({seq for each in parts for seq in each.sources})),
        people=tuple(sorted(people)),
    )
    memory.put(merged)
    absorbed = {each.id for each in parts} - {merged.id}
    return len(memory.remove(lambda entry: entry.id in absorbed))


def _size(entry: Entry) -> int:
    return 1 if entry.owner else len(entry_line(entry).encode()) + 1


def _room(owner: str) -> int:
    return MEMBER_ENTRIES if owner else GROUP_BYTES - _HEADING_BYTES
