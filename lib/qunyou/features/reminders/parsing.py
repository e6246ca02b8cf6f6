"""From a time as members type it to an instant. What is unclear gets a question."""

import calendar
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from qunyou.durations import LONGEST, NUMBER, UNIT, parse_duration
from qunyou.features.reminders.days import NEAR_DAY, REPEAT, Days, take_days
from qunyou.features.reminders.hours import CLOCK, PERIOD, WHAT_TIME, Hour, take_hours
from qunyou.features.reminders.scanning import SMALL, Scanner, Unclear, small
from qunyou.features.reminders.times import When, instant, next_repeat, spoken_clock, spoken_moment

HOW_TO_SAY = "什么时候？时间写在最前面，比如“10分钟后”“明天8点”“周五 20:00”“每天 9:00”。"
# A bare 3点 is more likely the afternoon than the night, but not surely enough to act on.
FIRST_WAKING_HOUR = 6
_AFTER = r"\s*(?:[以之过]?后|later)"
_LENGTH = rf"(?:(?:{NUMBER}\s*个?半?|半)个?\s*(?:{UNIT})半?\s*){{1,4}}?"
_IN_DAYS = re.compile(rf"{NUMBER}\s*个?\s*(?:天|星期|礼拜|周|d|days?|w|weeks?)\s*")
# What would change the time's meaning if it were taken for the start of the text.
_ANOTHER_CLOCK = rf"(?:{PERIOD})?(?:{CLOCK})(?![0-9]*\s?的)"
_MORE_TIME = (
    rf"(?:或者?|还是|和|跟|到|至|[~-])\s*{_ANOTHER_CLOCK}"
    rf"|(?<![\s,、的])(?:[0-9:.]*[0-9](?:\s|$|分(?!钟))|差)"
    rf"|(?:{NEAR_DAY}|{PERIOD}|(?:{REPEAT})[天日]?|[每下]?周[一二三四五六日天]|半)(?:\s|$)"
)


def read_when(text: str, now: datetime) -> tuple[When, str]:
    """The time that a line starts with, and the rest. `now` is in the chat's zone.

    Raises Unclear.
    """
    line = Scanner(text)
    line.take("(?:请|提醒|叫|我|在|于)+")
    later = _take_later(line, now)
    when = _take_when(line, now, later)
    # In 10分钟后 8点开会, the second time is only text.
    if line.sees(_MORE_TIME) or (not isinstance(later, timedelta) and line.sees(_ANOTHER_CLOCK)):
        raise Unclear("时间后面像是还有时间，到底是什么时候？一条只写一个，先日期后钟点。")
    if when.due <= now:
        raise Unclear(f"{spoken_moment(when.due, now)} 已经过了，是什么时候？")
    if when.due - now > LONGEST:
        raise Unclear("太远了，最多定十年以内的。")
    line.take(
        r"(?:的?时候|左右|[以之]前|前(?=\s|提醒))?[\s,:]*(?:记得)?(?:(?:提醒|叫|喊)我(?!们))?"
    )
    return when, line.rest.lstrip(" ,，:：").strip()


def _take_when(line: Scanner, now: datetime, later: timedelta | date | None) -> When:
    if isinstance(later, timedelta):
        # Rounded up: what is stated is whole seconds, and a reminder is never early.
        due = now.astimezone(UTC) + later + timedelta(microseconds=999_999)
        return When(due.replace(microsecond=0))
    days = Days([later]) if later else take_days(line, now.date())
    hours = take_hours(line)
    if later and not hours and not line.sees(rf"(?:{PERIOD})(?:\s|$)"):
        hours = [Hour(time(now.hour, now.minute))]
    if not hours:
        named = days.dates or days.repeats or line.sees(PERIOD)
        raise Unclear(WHAT_TIME if named else HOW_TO_SAY)
    if days.repeats:
        hour = _waking(hours[0], hours)
        repeats = tuple(sorted((day + hour.next_day) % 7 for day in days.repeats))
        return When(next_repeat(now, repeats, hour.at, now.tzinfo), repeats, hour.at)
    return _once(days, hours, now, _take_offset(line) or now.tzinfo)


def _take_later(line: Scanner, now: datetime) -> timedelta | date | None:
    """Hours are time that passes; days and months keep to the clock across summer time."""
    if found := line.take(rf"({SMALL})\s*日{_AFTER}"):
        return now.date() + timedelta(days=small(found[1]))
    if found := line.take(rf"(?:({SMALL})\s*(个月|年)|半年){_AFTER}"):
        months = small(found[1] or "6") * (12 if found[2] == "年" else 1)
        year, month = divmod(now.year * 12 + now.month - 1 + months, 12)
        return date(year, month + 1, min(now.day, calendar.monthrange(year, month + 1)[1]))
    for pattern in (
        rf"(?:再?过|in\s)?\s*({_LENGTH}){_AFTER}",
        rf"(?:再?过|in\s)?\s*({_LENGTH})(?<!\s)(?=[\s,]|$|提醒|叫我)(?!\s+{_LENGTH}(?:\s|$))",
    ):
        if found := line.sees(pattern):
            try:
                length = parse_duration(found[1])
            except ValueError:
                continue
            line.place = found.end()
            in_days = _IN_DAYS.fullmatch(found[1]) and not length.seconds
            return now.date() + length if in_days else length
    return None


def _take_offset(line: Scanner) -> tzinfo | None:
    """Models write ISO times."""
    found = line.take(r"(?<=:[0-9]{2}:[0-9]{2})(?:z|([+-](?:0[0-9]|1[0-4])):?([0-5][0-9]))(?!\w)")
    if not (found and found[1]):
        return UTC if found else None
    return timezone(timedelta(hours=int(found[1]), minutes=int(found[1][0] + found[2])))


def _waking(hour: Hour, meanings: list[Hour]) -> Hour:
    if len(meanings) > 1 and hour.at.hour < FIRST_WAKING_HOUR:
        first = meanings[0].at.hour
        choice = "中午12点还是晚上12点" if first == 12 else f"凌晨{first}点还是下午{first}点"
        raise Unclear(f"是{choice}？")
    return hour


def _once(days: Days, hours: list[Hour], now: datetime, zone: tzinfo | None) -> When:
    today, day = now.date(), timedelta(days=1)
    dates = days.dates or [today, today + day]
    # Said at half past midnight, 今晚1点 is in half an hour.
    if now.hour < FIRST_WAKING_HOUR and not days.days_ahead and dates[0] == today:
        hours = [Hour(hours[0].at), *hours] if hours[0].next_day else hours
    meant = [(instant(d + day * h.next_day, h.at, zone), h) for d in dates for h in hours]
    due, hour = next((each for each in meant if each[0] > now), meant[0])
    if due > now:
        _waking(hour, hours if hours[0].at != hours[-1].at else [hour])
    caveat = ""
    if due.astimezone(zone).time() != hour.at:
        caveat = f"那天调夏令时，没有 {spoken_clock(hour.at)}"
    elif days.days_ahead and now.hour < FIRST_WAKING_HOUR:
        caveat = f"已经过了零点，现在是 {today.month}月{today.day}日"
    return When(due, caveat=caveat)
