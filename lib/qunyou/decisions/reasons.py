"""A reason is logged as a short English phrase, and declared once with its longer tellings."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cache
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
        return self.phrase.format_map(values) if "{" in self.phrase else self.phrase


def declare(phrase: str, chinese: str, remedy: str = "", chinese_remedy: str = "") -> Reason:
    _declared[phrase] = reason = Reason(phrase, chinese, remedy, chinese_remedy)
    return reason


def explain(logged: str) -> Reason:
    """A logged phrase with its tellings filled in. One that nobody declared stands for itself."""
    if logged in _declared:
        return _declared[logged]
    for phrase in sorted(_declared, key=len, reverse=True):
        if found := _pattern(phrase).fullmatch(logged):
            values = found.groupdict()
            return Reason(*(_filled(each, values) for each in astuple(_declared[phrase])))
    return Reason(logged, logged)


@cache
def _pattern(phrase: str) -> re.Pattern[str]:
    pattern = ""
    for literal, name, _, _ in Formatter().parse(phrase):
        group = f"(?P={name})" if f"(?P<{name}>" in pattern else f"(?P<{name}>.*?)"
        pattern += re.escape(literal) + (group if name else "")
    return re.compile(pattern, re.S)


def _filled(template: str, values: Mapping[str, str]) -> str:
    """The values were formatted when they were logged, so a format such as `.2f` is passed over."""
    parts = Formatter().parse(template)
    return "".join(literal + values.get(name or "", "") for literal, name, _, _ in parts)
