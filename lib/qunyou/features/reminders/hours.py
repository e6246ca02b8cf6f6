"""The time of day in a time: 20:00, 晚上八点半, 8pm."""

import re
from dataclasses import dataclass
from datetime import time

from qunyou.features.reminders.scanning import SMALL, Scanner, Unclear, small

_MORNING = {hour: hour for hour in range(1, 12)}
_AFTERNOON = {hour % 12 or 12: hour for hour in range(12, 20)}
_SMALL_HOURS = {0: 24, 12: 24} | {hour: hour + 24 for hour in range(1, 6)}
_EVENING = {hour - 12: hour for hour in range(17, 24)}
# What each hour means after a word. From 24 on, it is the day after the one that was named.
_PERIODS = {
    word: hours | {hour: hour for hour in hours.values() if 12 < hour <= 24}
    for words, hours in (
        ("凌晨", {0: 0, 12: 0} | {hour: hour for hour in range(1, 8)}),
        ("早上 早晨 清晨 一早 上午 早 晨", _MORNING | {0: 0}),
        ("中午 正午", {10: 10, 11: 11, 12: 12, 1: 13, 2: 14}),
        ("下午 午后", _AFTERNOON | {8: 20, 9: 21}),
        ("傍晚", _EVENING | {4: 16}),
        ("晚上 晚间 夜里 夜间 半夜 深夜 午夜 晚 夜", _SMALL_HOURS | _EVENING),
        ("am", _MORNING | {12: 0}),
        ("pm", {hour % 12 or 12: hour for hour in range(12, 24)}),
    )
    for word in words.split()
}
PERIOD = "|".join(_PERIODS)
_PARTS = {"半": 30, "一刻": 15, "三刻": 45, "1刻": 15, "3刻": 45}
# Without 分, only what can't be the start of the text: 八点二十, but not 八点一起 or 8点10个人.
_BARE_MINUTES = "[0-9]{2}|[二三四五]?十[一二三四五六七八九]?|零[一二三四五六七八九]"
_COUNTED = "0-9一二三四五六七八九个楼号层块元人位份次班路分"
_SPOKEN = (
    rf"({SMALL})\s*[点时](?:钟|整(?![理改合治顿个])|({'|'.join(_PARTS)})(?!小时|个)"
    rf"|\s*过?({SMALL})\s*分(?![钟钱])(?:({SMALL})秒)?|({_BARE_MINUTES})(?![{_COUNTED}]))?"
)
_WRITTEN = (
    r"([0-9]{1,2})(?:\s?:\s?([0-9]{2})(?::([0-9]{2})(?:\.0+)?)?(?![0-9:])[分点]?|(?=\s?[ap]m))"
    r"(?:\s?([ap]m)(?![a-z]))?"
)
CLOCK = rf"{SMALL}\s*[点时]|[0-9]{{1,2}}:[0-9]"
WHAT_TIME = "是几点？比如“上午9点”或“21:30”。"


@dataclass(frozen=True)
class Hour:
    at: time
    # 今晚1点 is tomorrow's 01:00.
    next_day: bool = False


def take_hours(line: Scanner) -> list[Hour]:
    """What the time may mean: two things for a bare 8点, and nothing if there is no time."""
    start = line.place
    found = line.take(f"({PERIOD})({PERIOD})?|at")
    # 今晚凌晨 and 明早上午 end on the exact word.
    period = (found and (found[2] or found[1])) or ""
    after_evening = bool(found and found[2] == "凌晨" and found[1] != "凌晨")
    if clock := line.take(_WRITTEN):
        hour, minute, second = (int(each or 0) for each in clock.groups()[:3])
        period, either_half = clock[4] or period, False
    elif clock := line.take(_SPOKEN):
        hour, second = small(clock[1]), small(clock[4] or "0")
        minute = _PARTS.get(clock[2]) or small(clock[3] or clock[5] or "0")
        either_half = not period and 1 <= hour <= 12 and not re.match("[0零]", clock[1])
    elif period in ("中午", "正午") and not line.sees("[0-9饭]"):
        hour, minute, second, either_half = 12, 0, 0, False
    else:
        line.place = start
        return []
    if hour > 24 or minute > 59 or second > 59:
        raise Unclear(f"没有这个时刻，{WHAT_TIME}")
    if period and hour not in _PERIODS[period]:
        raise Unclear(f"“{period}”和“{hour}点”对不上，{WHAT_TIME}")
    hour = _PERIODS[period][hour] + 24 * after_evening if period else hour
    meant = [hour, hour + 12] if either_half else [hour]
    return [Hour(time(each % 24, minute, second), each >= 24) for each in meant]
