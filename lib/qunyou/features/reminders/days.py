"""The day in a time: 明天, 下周五, 3月4日, 每周一三五."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta

from qunyou.features.reminders.scanning import SMALL, Scanner, Unclear, small
from qunyou.features.reminders.times import EVERY_DAY, WEEKDAYS, WORKDAYS

_WEEK = "(?:周|星期|礼拜)"
_DAY = "[一二三四五六日天1-7]"
_NUMBERS = {name: day for names in (WEEKDAYS, "1234567") for day, name in enumerate(names)}
_NUMBERS["天"] = 6
# A further day of the week, unless it begins the hour.
_MORE_DAYS = rf"(?:(?:[\s,、和]*|[到至~-]){_WEEK}?{_DAY}(?![0-9]?\s*(?:[点时:]|[ap]m)))*"
_NEAR = {"前": -2, "昨": -1, "今": 0, "明": 1, "后": 2, "大后": 3, "today": 0, "tomorrow": 1}
NEAR_DAY = "(大后|[前昨今明后])(?:[天日]|儿个?|(?<=[昨今明])(?=[早晚夜晨]))|(today|tomorrow)"
REPEAT = f"每|天天|工作日|daily|every|weekdays|{_WEEK}{_DAY}[到至~-]"


@dataclass(frozen=True)
class Days:
    # What it may mean, earliest first. Empty for a repeat, or if no day was named.
    dates: list[date] = field(default_factory=list)
    repeats: tuple[int, ...] = ()
    # For words such as 明天, which people count differently after midnight.
    days_ahead: int | None = None


def take_days(line: Scanner, today: date) -> Days:
    if line.sees(REPEAT):
        return Days(repeats=_repeats(line))
    if found := line.take(NEAR_DAY):
        ahead = _NEAR[found[1] or found[2]]
        return Days([today + timedelta(days=ahead)], days_ahead=ahead)
    if found := line.take(rf"([这本]|下{{1,3}}|上)?个?{_WEEK}({_DAY})"):
        return Days(_weekdays(found[1], _NUMBERS[found[2]], today))
    if line.sees(f"(?:[这本下]个?)?周末|下个?{_WEEK}"):
        raise Unclear("是周几？比如“周六 10:00”“下周一 9:00”。")
    dates = _dates(line, today)
    if dates and (found := line.take(rf"\(?{_WEEK}({_DAY})\)?")):
        if dates[0].weekday() != _NUMBERS[found[1]] and dates[0] < today:
            dates = [each for each in dates if each >= today] or dates
        if dates[0].weekday() != _NUMBERS[found[1]]:
            day = dates[0]
            raise Unclear(f"{day.month}月{day.day}日是周{WEEKDAYS[day.weekday()]}，到底是哪天？")
        return Days(dates[:1])
    return Days(dates)


def _repeats(line: Scanner) -> tuple[int, ...]:
    if line.take("每一?[天日]|天天|每(?=[早晚夜])|daily|every ?day"):
        return EVERY_DAY
    if line.take("(?:每个?)?工作日|weekdays"):
        return WORKDAYS
    if line.take("每个?周末"):
        return 5, 6
    if found := line.take(rf"(?:每个?)?{_WEEK}({_DAY}{_MORE_DAYS})"):
        days: set[int] = set()
        for first, last in re.findall(f"({_DAY})(?:[到至~-]{_WEEK}?({_DAY}))?", found[1]):
            length = (_NUMBERS[last or first] - _NUMBERS[first]) % 7 + 1
            days.update((_NUMBERS[first] + step) % 7 for step in range(length))
        return tuple(sorted(days))
    raise Unclear("重复的提醒可以是每天、工作日或每周几，比如“每周五 20:00”。要哪种？")


def _weekdays(which: str | None, weekday: int, today: date) -> list[date]:
    """Weeks start on Monday."""
    day = today + timedelta(days=weekday - today.weekday())
    if which is None:
        return [day, day + timedelta(weeks=1)]
    return [day + timedelta(weeks=which.count("下") - which.count("上"))]


def _dates(line: Scanner, today: date) -> list[date]:
    coming_years = range(today.year, today.year + 9)  # Far enough for any 29 February.
    if found := line.take(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])t?"):
        meant = [(int(found[1]), int(found[2]), int(found[3]))]
    elif found := line.take(
        rf"(?:([0-9]{{4}}|[今明后])\s*年\s*)?({SMALL})\s*月\s*({SMALL})(?:\s*[日号]|(?![点时:]))"
    ):
        year = found[1] and (today.year + _NEAR[found[1]] if found[1] in _NEAR else int(found[1]))
        years = [int(year)] if found[1] else coming_years
        meant = [(each, small(found[2]), small(found[3])) for each in years]
    elif found := line.take(r"([0-9]{1,2})[-/]([0-9]{1,2})[日号]?(?![0-9点时:/-])"):
        meant = [(each, int(found[1]), int(found[2])) for each in coming_years]
    elif found := line.take(rf"(?:([这本下])个?月)?({SMALL})\s*[日号]"):
        steps = {None: [0, 1, 2], "下": [1]}.get(found[1], [0])
        months = (divmod(today.year * 12 + today.month - 1 + step, 12) for step in steps)
        meant = [(year, month + 1, small(found[2])) for year, month in months]
    else:
        return []
    dates = []
    for each in meant:
        with suppress(ValueError):
            dates.append(date(*each))
    if not dates or not 2000 <= dates[0].year <= 9000:
        raise Unclear("日历上没有这一天，是几月几号？")
    # Today's date with a time gone by is a slip, not a wish for next year.
    return [today] if today in dates else [each for each in dates if each > today][:1] or dates
