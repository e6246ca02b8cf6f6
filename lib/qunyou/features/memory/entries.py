"""A chat's memory as values: entries under headings, a person's prose between them, and marks."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

HEADINGS = {"stable": "稳定记忆", "recent": "近期记忆", "promises": "约定与承诺"}
SECTIONS = (*HEADINGS, "member")
MEMBER_KINDS = ("identity", "likes", "dislikes", "relationship", "habits", "skills", "experience")
GROUP_KINDS = ("topic", "rule", "meme", "event", "member")
USUAL_IMPORTANCE = 0.6
RECENT_FOR = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    # One of `SECTIONS`; empty under a heading that isn't ours, where it is kept but not used.
    section: str
    text: str
    updated: datetime
    # Whom it is about, if one person.
    user: str = ""
    expires: datetime | None = None
    due: datetime | None = None
    kind: str = ""
    importance: float = USUAL_IMPORTANCE
    # The `seq` of the messages that it came from.
    sources: tuple[int, ...] = ()
    # Who wrote those, or is named in it. Forgetting any of them takes it away.
    people: tuple[str, ...] = ()
    # Typed or reworded by a person, so neither the model nor a limit may touch it.
    by_hand: bool = False
    unknown_keys: dict[str, Any] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        """The member whose section holds it; empty for the group's sections."""
        return self.user if self.section == "member" else ""

    def is_current(self, now: datetime) -> bool:
        return bool(self.section) and not (self.expires and self.expires <= now)


class Marks(NamedTuple):
    """Each only ever rises, so the greater of two copies is the true one."""

    next_id: int = 1
    # The `seq` up to which live lines, and imported ones, have been read.
    read: int = 0
    imported: int = 0
    # The ordinal of the last day on which entries could fade.
    faded: int = 0

    def or_later(self, other: "Marks") -> "Marks":
        return Marks(*map(max, self, other))


@dataclass
class Block:
    """A heading as it was typed, and what stands under it."""

    heading: str
    section: str = ""
    user: str = ""
    name: str = ""
    lines: list[Entry | str] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        return not any(isinstance(line, Entry) or line.strip() for line in self.lines)


@dataclass
class Memory:
    blocks: list[Block]
    marks: Marks = field(default_factory=Marks)
    unknown_keys: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def new(cls) -> "Memory":
        return cls([Block("# 对话记忆"), *map(_group_block, HEADINGS)])

    def copy(self) -> "Memory":
        return replace(self, blocks=[replace(each, lines=[*each.lines]) for each in self.blocks])

    def __iter__(self) -> Iterator[Entry]:
        return (line for block in self.blocks for line in block.lines if isinstance(line, Entry))

    def get(self, number: int) -> Entry | None:
        return next((entry for entry in self if entry.id == number), None)

    def names(self) -> dict[str, str]:
        return {block.user: block.name for block in self.blocks if block.user}

    def repeats(self, new: Entry) -> bool:
        """Whether another entry says the same of the same member, or of the group."""
        wanted = gist(new)
        return any(e.owner == new.owner and e.id != new.id and gist(e) == wanted for e in self)

    def add(self, entry: Entry, name: str = "") -> Entry:
        """Give it the next id, and put it after the last entry of its section."""
        entry = replace(entry, id=self.marks.next_id)
        self.marks = self.marks._replace(next_id=entry.id + 1)
        lines = self._block_for(entry, name).lines
        entries = [at for at, line in enumerate(lines) if isinstance(line, Entry)]
        prose = (at for at, line in enumerate(lines) if isinstance(line, str) and line.strip())
        lines.insert(max(entries or prose, default=-1) + 1, entry)
        return entry

    def put(self, entry: Entry) -> None:
        """In place of the entry with its id."""
        for block in self.blocks:
            block.lines = [
                entry if isinstance(line, Entry) and line.id == entry.id else line
                for line in block.lines
            ]

    def remove(self, goes: Callable[[Entry], object]) -> list[Entry]:
        """A member's heading goes with the last line under it."""
        gone = [entry for entry in self if goes(entry)]
        numbers = {entry.id for entry in gone}
        for block in list(self.blocks) if gone else ():
            kept = [e for e in block.lines if isinstance(e, str) or e.id not in numbers]
            changed, block.lines = len(kept) < len(block.lines), kept
            if changed and block.user and block.is_blank:
                self.blocks = [each for each in self.blocks if each is not block]
        return gone

    def _block_for(self, entry: Entry, name: str) -> Block:
        for block in self.blocks:
            if (block.section, block.user) == (entry.section, entry.owner):
                return block
        if entry.owner:
            self.blocks.append(block := _member_block(entry.owner, name))
        else:
            members = (at for at, each in enumerate(self.blocks) if each.user)
            self.blocks.insert(
                next(members, len(self.blocks)), block := _group_block(entry.section)
            )
        return block


def gist(entry: Entry) -> tuple[str, str, str, datetime | None]:
    """Equal for entries that differ only in spacing, width, letter case or the final stop."""
    text = "".join(unicodedata.normalize("NFKC", entry.text).casefold().split()).rstrip("。.!~")
    return entry.owner, entry.user if entry.section == "promises" else "", text, entry.due


def _group_block(section: str) -> Block:
    return Block(f"## {HEADINGS[section]}", section)


def _member_block(user: str, name: str) -> Block:
    name = " ".join("".join(filter(str.isprintable, name)).split())[:40]
    if not user.isdecimal() and any(map(str.isdecimal, name)):
        name = ""  # It would be read back as their number.
    # Imported logs may know a person by a name with spaces in it.
    spelled = "".join(
        each if each.isprintable() and each not in " %" else _escaped(each) for each in user
    )
    return Block(f"## 成员 {spelled} {name}".rstrip(), "member", user, name)


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
