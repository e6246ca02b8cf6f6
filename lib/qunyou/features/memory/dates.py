"""The dates in brackets after an entry: `（更新：…；到期：…；跟进：…）`."""

import contextlib
import re
from datetime import datetime, tzinfo

from qunyou.features.memory.entries import Entry
from qunyou.settings.fields import plain

UPDATED, EXPIRES, DUE = "更新", "到期", "跟进"
# A follow-up with only a day is due in the morning, not at midnight.
MORNING = "09:00"

_LABEL = f"(?:{UPDATED}|{EXPIRES}|{DUE})"
_BRACKETS = re.compile(rf"[（(] ?({_LABEL}[^（）()]{{0,200}})[）)]")
_BETWEEN = re.compile(rf"[；;，,\s]+(?={_LABEL})")
_FIELD = re.compile(rf"({_LABEL})(?:时间|于)?\s*[:：]?(.*)")
_UNREAD = re.compile(rf"[（(；;] ?{_LABEL}(?:时间|于)? ?[:：]")
_AS_WRITTEN = re.compile(r"2\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d\d:\d\d")
_DAY = re.compile(r"\d{4} ?[-/.年] ?\d{1,2} ?[-/.月] ?\d{1,2}[日号]?")
_OCLOCK = re.compile(r"(?<=\d)[点时](?:(半)|(\d\d?)分?)?$")


def read_date(text: str, zone: tzinfo, *, at: str = "00:00") -> datetime | None:
    """None unless it starts with the year, since 01/02/2027 is two different days."""
    if _AS_WRITTEN.fullmatch(text):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    spelled = plain(text).replace("号", "日")
    if _DAY.fullmatch(spelled):
        spelled += f" {at}"
    spelled = _OCLOCK.sub(lambda m: ":30" if m[1] else f":{int(m[2] or 0):02}", spelled)
    if _DAY.match(spelled):
        from qunyou.archive.reading.times import read_time  # Only hand edits and models need it.

        with contextlib.suppress(ValueError):
            return read_time(spelled, zone).replace(microsecond=0)
    return None


def split_dates(line: str, zone: tzinfo) -> tuple[str, dict[str, datetime]]:
    """The text, and its dates by label. A date that can't be read stays in the text."""
    dates: dict[str, datetime] = {}

    def take(brackets: re.Match[str]) -> str:
        fields, unread = _BETWEEN.split(brackets[1].strip("；; ")), []
        for field in fields:
            found = _FIELD.fullmatch(field)
            at = MORNING if field.startswith(DUE) else "00:00"
            if found and (date := read_date(found[2], zone, at=at)):
                dates[found[1]] = date
            else:
                unread.append(field)
        if unread == fields:
            return brackets[0]
        return f"（{'；'.join(unread)}）" if unread else ""

    return _BRACKETS.sub(take, line).strip(), dates


def has_unread_date(text: str) -> bool:
    return bool(_UNREAD.search(text))


def write_dates(entry: Entry) -> str:
    dates = ((UPDATED, entry.updated), (EXPIRES, entry.expires), (DUE, entry.due))
    return f"（{'；'.join(f'{label}：{date.isoformat()}' for label, date in dates if date)}）"
