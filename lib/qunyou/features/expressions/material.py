"""What may be learnt from, and what may never be learnt."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qunyou.messages import Message
from qunyou.outbound.redaction import has_blocked_word

LONGEST_LINE = 100
_LINK = r"(?:[a-z]+://|www\.)[!-~]+|[a-z0-9_.+-]{1,64}[.@][a-z]{2}[!-~]*"
# Links, mentions, stand-ins such as [图片], and numbers with any letters that cling to them.
_NOT_WORDS = re.compile(rf"{_LINK}|@\S+|\[[^\]]*\]|[a-z]*\d[a-z\d]*", re.I)
_SPELLED_NUMBER = re.compile("[零〇一二两三四五六七八九十百千万亿]{2}")
_PART_OF_NAME = re.compile(r"[a-z]{2,}|[^\W\d_a-z]{2,}")
GAP = "\n"


class Line(NamedTuple):
    seq: int
    user: str
    # With a `GAP` wherever something was taken out.
    text: str


class Taboo:
    def __init__(self, names: Iterable[str], blocked_words: Sequence[str]) -> None:
        """A card such as `阿黄（北京）` is called by its parts too."""
        folded = {name.casefold() for name in names if len(name) > 1}
        self._names = folded | {part for name in folded for part in _PART_OF_NAME.findall(name)}
        longest_first = sorted(self._names, key=len, reverse=True)
        spelled = (
            f"(?<![a-z]){re.escape(name)}(?![a-z])" if name.isascii() else re.escape(name)
            for name in longest_first
        )
        self._name = re.compile("|".join(spelled) or "(?!)", re.I)
        self._blocked_words = blocked_words

    def lines(self, messages: Iterable[Message]) -> list[Line]:
        """Members' talk. A long line is most likely pasted, and nobody's way of speaking."""
        return [
            Line(each.seq, each.user, self._name.sub(GAP, _NOT_WORDS.sub(GAP, each.text)))
            for each in messages
            if not (each.from_bot or each.kind or each.recalled)
            and len(each.text) <= LONGEST_LINE
            and not has_blocked_word(each.text, self._blocked_words)
        ]

    def forbids(self, text: str) -> bool:
        folded = text.casefold()
        return bool(
            _NOT_WORDS.search(text)
            or _SPELLED_NUMBER.search(text)
            or self._name.search(text)
            # 建国 for 王建国: people drop the surname.
            or any(len(name) == 3 and name[1:] == folded for name in self._names)
            or has_blocked_word(text, self._blocked_words)
        )
