"""A line as the index knows it."""

import re
from typing import NamedTuple

from qunyou.archive import is_imported
from qunyou.messages import Message

LONGEST_INDEXED = 4000
# Imported lines get keys below the live ones, so that a greater key is a newer line.
_IMPORTED_SHIFT = 10**10

_ASKS = re.compile(r"[?？]|[吗呢]\W*$|什么|怎么|哪|谁|啥|多少")
_TELLS_TIME = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|last|next|since|recently|(?:week|month|year)s?"
    r"|weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day|20\d\d)\b"
    r"|[今明昨前后][天晚早年]|去年|[上下这]个?(?:周|月)|星期|礼拜|周[一二三四五六日末]"
    r"|[\d一二两三四五六七八九十半]个?[点号天周月年]|\d:\d\d"
)


class Line(NamedTuple):
    key: int
    time: int
    user: str
    id: str
    reply_to: str
    asks: bool
    tells_time: bool
    # As indexed: with spaces between, and its tags.
    words: str


def key_of(seq: int) -> int:
    return seq - _IMPORTED_SHIFT if is_imported(seq) else seq


def seq_of(key: int) -> int:
    return key + _IMPORTED_SHIFT if key < 0 else key


def is_searchable(message: Message) -> bool:
    """What people and the bot said; not commands, recalled lines, pokes or the bot's notes."""
    return message.is_talk and not message.kind and 0 < message.seq < _IMPORTED_SHIFT


def traits(text: str) -> tuple[bool, bool]:
    """Whether it asks something, and whether it tells a time."""
    return bool(_ASKS.search(text)), bool(_TELLS_TIME.search(text.lower()))
