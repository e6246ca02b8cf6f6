"""Taking a time off the front of a line, piece by piece."""

import re
from functools import cache

from qunyou.durations import parse_number
from qunyou.errors import Refusal

# One character for one, so that a place in the folded text is the same place in what was typed.
_FOLDED = str.maketrans(
    {chr(code + 0xFEE0): chr(code).lower() for code in range(0x21, 0x7F)}
    | {chr(code): chr(code).lower() for code in range(ord("A"), ord("Z") + 1)}
    | dict(zip("點週後鐘個時號禮兩這過來間\u3000∶", "点周后钟个时号礼两这过来间 :", strict=True))
)
# Up to 99, in digits or in Chinese.
SMALL = (
    "(?:[0-9]{1,2}(?![0-9])|[二三四五六七八九]?十[一二三四五六七八九]?"
    "|[零〇][一二三四五六七八九]?|[一二两三四五六七八九])"
)
# No time is longer, and the patterns never see more of a line than this.
LONGEST_TIME = 120
GAP = r"[\s,、的]*"


class Unclear(Refusal):
    """The time can't be told for sure. The text asks for what is missing."""


def small(text: str) -> int:
    return int(parse_number(text))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{GAP}(?:{pattern})")


class Scanner:
    def __init__(self, typed: str) -> None:
        self._typed, self._folded = typed, typed[:LONGEST_TIME].translate(_FOLDED)
        self.place = 0

    def sees(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self._folded, self.place)

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := self.sees(pattern):
            self.place = found.end()
        return found

    @property
    def rest(self) -> str:
        """As it was typed."""
        return self._typed[self.place :]
