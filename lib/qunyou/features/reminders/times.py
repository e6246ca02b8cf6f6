"""Wall-clock times as instants, their repeats, and how they are said."""

from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

WEEKDAYS = "一二三四五六日"
EVERY_DAY, WORKDAYS = tuple(range(7)), tuple(range(5))


class When(NamedTuple):
    due: datetime
    # For a repeat: the days of the week, Monday being 0, and the time on the chat's clock.
    days: tuple[int, ...] = ()
    at: time | None = None
    # What the writer may not expect, to be said along with the time.
    caveat: str = ""


def instant(day: date, at: time, zone: tzinfo | None) -> datetime:
    """In UTC, where instants compare truly. A time that summer time skips comes that much later;
    one that it repeats is the first of the two.
    """
    return datetime.combine(day, at, zone).astimezone(UTC)


def next_repeat(after: datetime, days: Collection[int], at: time, zone: tzinfo | None) -> datetime:
    # From the day before, whose skipped 23:30 may fall on this one.
    first = after.astimezone(zone).date() - timedelta(days=1)
    dates = (first + timedelta(days=step) for step in range(10))
    instants = (instant(day, at, zone) for day in dates if day.weekday() in days)
    return next(each for each in instants if each > after)


def spoken_clock(at: time) -> str:
    return f"{at:%H:%M:%S}" if at.second else f"{at:%H:%M}"


def spoken_moment(moment: datetime, now: datetime) -> str:
    """In the zone of `now`, and with the year if that is another."""
    local = moment.astimezone(now.tzinfo)
    year = "" if local.year == now.year else f"{local.year}年"
    day = f"{year}{local.month}月{local.day}日 周{WEEKDAYS[local.weekday()]}"
    return f"{day} {spoken_clock(local.time())}"


def spoken_repeat(days: Collection[int], at: time) -> str:
    named = {EVERY_DAY: "每天", WORKDAYS: "每周一到周五"}.get(ordered := tuple(sorted(days)))
    return f"{named or '每周' + '、'.join(WEEKDAYS[day] for day in ordered)} {spoken_clock(at)}"
