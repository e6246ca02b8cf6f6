"""The time of a message, however the exporting computer spells it."""

import contextlib
import re
from datetime import datetime, tzinfo

_HALF = r"上午|下午|[AaPp][Mm]\b"
# Also matches a day or month in front, so that such a time is refused and not taken for text.
SPELLED = re.compile(
    r"(\d{1,4}) ?[-/.年] ?(\d{1,2}) ?[-/.月] ?(\d{1,4})日?,?\s*(?:(?:星期|周)\w\s*)?"
    rf"(?:T|\s|(?<=\D))({_HALF})?\s*(\d{{1,2}})[:：](\d\d)(?:[:：](\d\d))?(?:\s?({_HALF}))?"
)
_EPOCH = re.compile(r"\d{9,13}(\.\d+)?")
YEARS = range(1971, 3000)


def read_time(value: object, zone: tzinfo) -> datetime:
    """One that has no UTC offset is in `zone`. Raise ValueError, with the remedy."""
    text = str(value).strip()
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if (time := _parse(text, zone)).year in YEARS:
            return time if time.tzinfo else time.replace(tzinfo=zone)
    unclear = (spelled := SPELLED.match(text)) and len(spelled[1]) < 4
    what = "doesn't start with the year, so day and month are unclear" if unclear else "is no time"
    raise ValueError(f"{text[:40]!r} {what}. Write it like 2026-03-05 21:30:00")


def _parse(text: str, zone: tzinfo) -> datetime:
    if _EPOCH.fullmatch(text):
        number = float(text)
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, zone)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    if not (match := SPELLED.match(text)):
        raise ValueError
    year, month, day, hour, minute, second = (int(match[at] or 0) for at in (1, 2, 3, 5, 6, 7))
    if (half := (match[4] or match[8] or "").lower()) and hour <= 12:
        hour = hour % 12 + (12 if half in ("下午", "pm") else 0)
    offset = text[match.end() :].strip()
    return datetime.fromisoformat(
        f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{offset}"
    )
