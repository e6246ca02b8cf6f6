"""`memory.md` as text. The visible lines win over the bookkeeping, and prose stays as typed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import unquote

from qunyou.features.memory import bookkeeping, dates
from qunyou.features.memory.bookkeeping import Bookkeeping, check_of
from qunyou.features.memory.entries import HEADINGS, RECENT_FOR, Block, Entry, Memory
from qunyou.settings.fields import plain

_HEADING = re.compile(r" {0,3}([#＃]{1,6})\s*(.*)")
_ID = r"[\[【［] ?(\d{1,9}) ?[\]】］]"
_BULLET = r"[-－•·](?![-－•·>])|[*+＊]\s|\d{1,4}(?:[.)]\s|、)"
_ENTRY = re.compile(rf"\s*(?:(?:{_BULLET})\s*|(?={_ID}))(?:{_ID})?(.*)")
_MEMBER = re.compile(r"成员(?:[\s:：]+|(?=\d))(\S+)\s*(.*)")
_NUMBER = re.compile(r"(?<![0-9A-Za-z])[1-9][0-9]{4,19}(?![0-9A-Za-z@])")
_SECTIONS = {title: section for section, title in HEADINGS.items()}
_MEANT_AS_OURS = re.compile("稳定|近期|约定|承诺|成员")


def parse(
    lines: Sequence[tuple[int, str]], books: Bookkeeping, now: datetime
) -> tuple[Memory, list[str]]:
    """The memory, and what may have been misread, by line. Lines with no id get the next ones."""
    memory = Memory([Block("")], books.marks, books.unknown_keys)
    problems, taken = [], set[int]()
    for number, line, is_literal in _with_literals(lines):
        block = memory.blocks[-1]
        if not is_literal and (new := _block(line)):
            memory.blocks.append(new)
            problems += [f"line {number}: {fault}" for fault in _heading_faults(new, books)]
        elif not is_literal and (entry := _entry(line, block, books, taken, now)):
            block.lines.append(entry)
            taken.add(entry.id)
            problems += [f"line {number}: {fault}" for fault in _faults(entry)]
        else:
            block.lines.append(line)
    _adopt(memory, max(books.marks.next_id, max(taken, default=0) + 1))
    for block in memory.blocks:
        while block.lines and isinstance(last := block.lines[-1], str) and not last.strip():
            block.lines.pop()
    memory.blocks = [block for block in memory.blocks if block.heading or block.lines]
    return memory, problems


def render(memory: Memory) -> str:
    return f"{render_visible(memory)}\n{bookkeeping.write(memory)}"


def render_visible(memory: Memory) -> str:
    def text(block: Block) -> str:
        lines = [line if isinstance(line, str) else entry_line(line) for line in block.lines]
        return "\n".join([block.heading, *lines] if block.heading else lines).rstrip("\n")

    return "\n\n".join(map(text, memory.blocks)) + "\n"


def entry_line(entry: Entry) -> str:
    return f"- [{entry.id}] {entry.text} {dates.write_dates(entry)}"


def _with_literals(lines: Sequence[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    """Marks the lines within a code block or a comment. One that never closes holds nothing."""
    bare = [line.strip() for _, line in lines]
    last_fence = max((at for at, line in enumerate(bare) if line.startswith("```")), default=0)
    last_close = max((at for at, line in enumerate(bare) if line.endswith("-->")), default=0)
    within = ""
    for at, (number, line) in enumerate(lines):
        yield number, line, bool(within)
        if bare[at].startswith("```") and within != "comment":
            within = "code" if not within and at < last_fence else ""
        elif bare[at].endswith("-->") and within != "code":
            within = ""
        elif bare[at].startswith("<!--") and not within and at < last_close:
            within = "comment"


def _block(line: str) -> Block | None:
    if not (found := _HEADING.fullmatch(line)):
        return None
    title = found[2].rstrip("#:： \t")
    if section := _SECTIONS.get("".join(title.split()).replace("和", "与")):
        return Block(line, section)
    if member := _MEMBER.fullmatch(found[2].strip()):
        user, name = unquote(member[1]), member[2]
        if user.isdecimal():
            user = plain(user)
        elif "%" not in member[1] and (number := _NUMBER.search(rest := plain(title[2:]))):
            user, name = number[0], rest.replace(number[0], "").strip(" ():")
        return Block(line, "member", user, name)
    # A smaller heading only divides its section, and #词 with no space is a tag.
    is_large = len(found[1]) <= 2 and (len(found[1]) == 2 or line[found.end(1) :][:1].isspace())
    return Block(line) if is_large else None


def _entry(
    line: str, block: Block, books: Bookkeeping, taken: set[int], now: datetime
) -> Entry | None:
    if not (found := _ENTRY.fullmatch(line)):
        return None
    text, given = dates.split_dates(found[3], now.tzinfo or UTC)
    number = int(found[2] or 0)
    if not text or not (block.section or (number and given)):
        return None
    number = 0 if number in taken else number
    updated = given.get(dates.UPDATED, now.replace(microsecond=0))
    expires = given.get(dates.EXPIRES, updated + RECENT_FOR if block.section == "recent" else None)
    entry = Entry(number, block.section, text, updated, block.user, expires, given.get(dates.DUE))
    if not (note := books.notes.get(number)):
        return replace(entry, by_hand=not (number and given))
    return replace(
        entry,
        user=block.user or note.subject,
        kind=note.kind,
        importance=note.importance,
        sources=note.sources,
        people=note.people,
        by_hand=note.by_hand or note.check != check_of(text),
        unknown_keys=note.model_extra or {},
    )


def _heading_faults(block: Block, books: Bookkeeping) -> Iterator[str]:
    if not block.section and _MEANT_AS_OURS.search(block.heading):
        yield (
            "what is under this heading is not used. "
            f"Write {', '.join(HEADINGS.values())}, or 成员 and a QQ number."
        )
    # The terminal and imported logs know people by other names, and what they said is on record.
    on_record = (note.subject for note in books.notes.values() if note.sources)
    if block.user and not block.user.isdecimal() and block.user not in on_record:
        yield "this heading has no QQ number, so it matches nobody. Write 成员 10002 阿黄."


def _faults(entry: Entry) -> Iterator[str]:
    if not entry.section:
        yield "this entry is under none of the sections, so it is not used. Move it."
    if dates.has_unread_date(entry.text):
        yield "a date is unclear, so it counts as text. Write it like 2026-12-30 18:00."
    elif entry.due and entry.section != "promises":
        yield f"{dates.DUE} only counts under {HEADINGS['promises']}. Move the line there."


def _adopt(memory: Memory, next_id: int) -> None:
    for block in memory.blocks:
        for at, line in enumerate(block.lines):
            if isinstance(line, Entry) and not line.id:
                block.lines[at], next_id = replace(line, id=next_id), next_id + 1
    memory.marks = memory.marks._replace(next_id=next_id)
