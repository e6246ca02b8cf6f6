"""A reason is logged as a short English phrase, and declared once with its longer tellings."""

import re
from dataclasses import astuple, dataclass
from string import Formatter

_declared: dict[str, "Reason"] = {}


@dataclass(frozen=True)
class Reason:
    """Templates with `{named}` values. The remedies say what would have to change."""

    phrase: str
    chinese: str
    remedy: str = ""
    chinese_remedy: str = ""

    def __call__(self, **values: object) -> str:
        return self.phrase.format(**values)


def declare(phrase: str, chinese: str, remedy: str = "", chinese_remedy: str = "") -> Reason:
    _declared[phrase] = reason = Reason(phrase, chinese, remedy, chinese_remedy)
    return reason


def explain(logged: str) -> Reason:
    """A logged phrase with its tellings filled in. One that nobody declared stands for itself."""
    if logged in _declared:
        return _declared[logged]
    for phrase in sorted(_declared, key=len, reverse=True):
        pattern = "".join(
            re.escape(literal) + (f"(?P<{name}>.*?)" if name else "")
            for literal, name, _, _ in Formatter().parse(phrase)
        )
        if found := re.fullmatch(pattern, logged):
            return Reason(
                *(each.format(**found.groupdict()) for each in astuple(_declared[phrase]))
            )
    return Reason(logged, logged)
