"""The text that the classic QQ client's message manager exports."""

import re
from collections.abc import Iterator
from datetime import tzinfo

from qunyou.archive.reading.source import LONGEST_RECORD, TOO_LONG, BadLog, Source
from qunyou.archive.reading.times import SPELLED, read_time
from qunyou.messages import Message

SYSTEM_SENDERS = ("10000", "1000000")

_RULE = re.compile(r"={8,}")
_HEADING = re.compile(r"消息(分组|对象)[:：](.*)")
_ID = re.compile(r"(?:[(（](\d{5,20})[)）]|<([^<>\s@]{1,64}@[^<>\s@]{1,64})>)$")
_AFTER_TIME = re.compile(r"(?:\.\d{1,6})?(?:Z|[+-]\d\d:?\d\d)?(?=[\s(（<【]|$)")
_ANY_TIME = re.compile(r".{0,24}\b(?:19|20)\d\d\b.{0,16}?\d:\d\d:\d\d")
_TITLE = re.compile(r"^【[^】]*】")
_STAND_INS = re.compile(r"\[(?:图片|表情)\]")


def read_qq_text(source: Source, zone: tzinfo, conversation: str) -> Iterator[Message]:
    """A file of several conversations needs one named: one chat must not leak into another."""
    seen: list[str] = []
    for name, message, body in _entries(source, zone):
        if name not in seen:
            seen.append(name)
        message.text = _STAND_INS.sub("", "\n".join(body)).strip()
        wanted = name == conversation if conversation else len(seen) == 1
        if wanted and message.text and message.user not in SYSTEM_SENDERS:
            yield message
    if not seen:
        raise BadLog(
            source.path,
            0,
            "it is not a chat log. Give JSONL with time, user and text, "
            "QQ's exported .txt, or qq-chat-exporter's JSON",
        )
    if conversation not in seen if conversation else len(seen) > 1:
        names = ", ".join(map(repr, seen[:20]))
        raise BadLog(source.path, 0, f"it holds {names}. Choose one with --conversation")


def _entries(source: Source, zone: tzinfo) -> Iterator[tuple[str, Message, list[str]]]:
    name, message, body, size = "", None, list[str](), 0
    has_ids = has_gaps = after_rule = after_gap = False
    for line in source.lines():
        if not (bare := line.strip()):
            after_gap = True
            continue
        is_within = has_gaps and bool(message and body) and not after_gap
        if after_rule and (heading := _HEADING.fullmatch(bare)):
            if message:
                yield name, message, body[:-1]
            name, message, has_ids = heading[2].strip(), None, False
        elif header := _header(source, bare, zone, needs_id=has_ids or is_within):
            if message:
                has_gaps = has_gaps or after_gap
                yield name, message, body
            else:
                has_ids = bool(_ID.search(bare))
            message, body, size = header, [], 0
        elif (after_gap or not message) and _ID.search(bare) and (odd := _ANY_TIME.match(bare)):
            raise source.error(f"{odd[0]!r} is no time. Write it like 2026-03-05 21:30:00")
        elif message:
            body.append(line.rstrip())
            if (size := size + len(line)) > LONGEST_RECORD:
                raise source.error(TOO_LONG)
        after_rule, after_gap = bool(_RULE.fullmatch(bare)), False
    if message:
        yield name, message, body


def _header(source: Source, line: str, zone: tzinfo, *, needs_id: bool) -> Message | None:
    """In a group every header has an id, and in private it follows a gap. The rest is text."""
    if not ((time := SPELLED.match(line)) and (rest := _AFTER_TIME.match(line, time.end()))):
        return None
    sender = line[rest.end() :].strip()
    found = _ID.search(sender)
    if not (found or (sender and time[7] and not needs_id)):
        return None
    try:
        sent = read_time(line[: rest.end()], zone)
    except ValueError as error:
        raise source.error(str(error)) from None
    if not found:
        return Message(sent, sender, "", sender)
    return Message(sent, found[1] or found[2], "", _TITLE.sub("", sender[: found.start()]).strip())
