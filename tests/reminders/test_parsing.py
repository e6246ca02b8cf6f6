"""Times as members type them."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qunyou.features.reminders.parsing import read_when
from qunyou.features.reminders.scanning import Unclear
from qunyou.features.reminders.times import next_repeat, spoken_moment, spoken_repeat

SHANGHAI, NEW_YORK = ZoneInfo("Asia/Shanghai"), ZoneInfo("America/New_York")
TUESDAY = datetime(2026, 3, 3, 14, 0, tzinfo=SHANGHAI)
quick = settings(derandomize=True, deadline=None, database=None, max_examples=80)
ZONES = ["Asia/Shanghai", "America/New_York", "Australia/Lord_Howe", "America/Santiago"]
nows = st.builds(
    lambda seconds, zone: datetime.fromtimestamp(seconds, ZoneInfo(zone)),
    st.integers(1_760_000_000, 1_900_000_000),
    st.sampled_from(ZONES),
)


def resolved(text, now=TUESDAY):
    when, rest = read_when(text, now)
    return f"{when.due.astimezone(now.tzinfo):%Y-%m-%d %H:%M:%S}".removesuffix(":00"), rest


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("30秒后", "2026-03-03 14:00:30"),
        ("10分钟后", "2026-03-03 14:10"),
        ("10 分钟 以后", "2026-03-03 14:10"),
        ("半小时后", "2026-03-03 14:30"),
        ("一个半小时之后", "2026-03-03 15:30"),
        ("1小时20分钟后", "2026-03-03 15:20"),
        ("过一刻钟", "2026-03-03 14:15"),
        ("1h30m", "2026-03-03 15:30"),
        ("1h 30m", "2026-03-03 15:30"),
        ("in 10 minutes", "2026-03-03 14:10"),
        ("3天后", "2026-03-06 14:00"),
        ("三天后早上9点", "2026-03-06 09:00"),
        ("3日后", "2026-03-06 14:00"),
        ("半年后", "2026-09-03 14:00"),
        ("两周后", "2026-03-17 14:00"),
        ("一个月后", "2026-04-03 14:00"),
        ("明天8点", "2026-03-04 08:00"),
        ("明早八点", "2026-03-04 08:00"),
        ("明晚八点半", "2026-03-04 20:30"),
        ("明天的下午三点一刻", "2026-03-04 15:15"),
        ("明天 8 点 5 分", "2026-03-04 08:05"),
        ("明天八点零五", "2026-03-04 08:05"),
        ("明天八点二十", "2026-03-04 08:20"),
        ("明天中午", "2026-03-04 12:00"),
        ("明天12点", "2026-03-04 12:00"),
        ("明天3:00", "2026-03-04 03:00"),
        ("大后天凌晨2点", "2026-03-06 02:00"),
        ("今晚12点", "2026-03-04 00:00"),
        ("今晚1点", "2026-03-04 01:00"),
        ("今晚凌晨2点", "2026-03-04 02:00"),
        ("今天24:00", "2026-03-04 00:00"),
        ("今天8点", "2026-03-03 20:00"),
        ("8点", "2026-03-03 20:00"),
        ("3点", "2026-03-03 15:00"),
        ("8:00", "2026-03-04 08:00"),
        ("晚上 8:30", "2026-03-03 20:30"),
        ("下午15点", "2026-03-03 15:00"),
        ("２０：００", "2026-03-03 20:00"),
        ("8PM", "2026-03-03 20:00"),
        ("tomorrow at 8:15 am", "2026-03-04 08:15"),
        ("周五 20:00", "2026-03-06 20:00"),
        ("週五 晚上八點", "2026-03-06 20:00"),
        ("周五十点", "2026-03-06 10:00"),
        ("周二 13:00", "2026-03-10 13:00"),
        ("礼拜天 9点", "2026-03-08 09:00"),
        ("下周一 9:00", "2026-03-09 09:00"),
        ("下下个星期3 9:00", "2026-03-18 09:00"),
        ("3月4日 8:00", "2026-03-04 08:00"),
        ("三月十五号晚上七点", "2026-03-15 19:00"),
        ("1月1日 0点", "2027-01-01 00:00"),
        ("2月29日 8:00", "2028-02-29 08:00"),
        ("明年3月4日 8:00", "2027-03-04 08:00"),
        ("1号 9:00", "2026-04-01 09:00"),
        ("下个月15号 9:00", "2026-04-15 09:00"),
        ("3/4 8:00", "2026-03-04 08:00"),
        ("2026/3/4 8:00", "2026-03-04 08:00"),
        ("2026-03-04T08:00:00", "2026-03-04 08:00"),
        ("2026-03-04T08:00:00+09:00", "2026-03-04 07:00"),
        ("2026-03-04T08:00:00Z", "2026-03-04 16:00"),
    ],
)
def test_a_time_and_what_it_means(typed, meant):
    assert resolved(f"{typed} Ｍeet，交报告") == (meant, "Ｍeet，交报告")
    assert resolved(typed) == (meant, "")


@pytest.mark.parametrize(
    ("typed", "clock", "text"),
    [
        ("明天8点一起吃饭", "08:00", "一起吃饭"),
        ("明天8点三楼开会", "08:00", "三楼开会"),
        ("明天8点10个人开会", "08:00", "10个人开会"),
        ("明天8点十分钟站会", "08:00", "十分钟站会"),
        ("明天8点整理房间", "08:00", "整理房间"),
        ("明天8点 半决赛", "08:00", "半决赛"),
        ("明天8点30开会", "08:30", "开会"),
        ("明天8点提醒我交报告", "08:00", "交报告"),
        ("我明天8点的时候，交报告", "08:00", "交报告"),
        ("明天8点 9点的会要准备", "08:00", "9点的会要准备"),
        ("明天8:00 301 开会", "08:00", "301 开会"),
        ("10分钟后 8点开会", "14:10", "8点开会"),
        ("10分钟后晚饭", "14:10", "晚饭"),
        ("3天后晚饭AA", "14:00", "晚饭AA"),
        ("10分钟 2 eggs", "14:10", "2 eggs"),
    ],
)
def test_where_the_time_ends_and_the_text_begins(typed, clock, text):
    moment, rest = resolved(typed)
    assert (moment[11:], rest) == (clock, text)


@pytest.mark.parametrize(
    ("typed", "days", "at"),
    [
        ("每天 9:00", "0123456", "09:00"),
        ("每晚十一点", "0123456", "23:00"),
        ("工作日 8点半", "01234", "08:30"),
        ("每周一到周五 18:00", "01234", "18:00"),
        ("周一至周五早上8点", "01234", "08:00"),
        ("每周一三五 7:00", "024", "07:00"),
        ("每周一、周四八点", "03", "08:00"),
        ("每周一 7点", "0", "07:00"),
        ("每周一 7:30", "0", "07:30"),
        ("每周一 10点", "0", "10:00"),
        ("每周五到一 9:00", "0456", "09:00"),
        ("每周末 10点", "56", "10:00"),
        ("每周日晚上12点", "0", "00:00"),
    ],
)
def test_a_repeat(typed, days, at):
    when, rest = read_when(f"{typed} 喝水", TUESDAY)
    assert ("".join(map(str, when.days)), f"{when.at:%H:%M}", rest) == (days, at, "喝水")


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        ("", "什么时候"),
        ("一会儿", "什么时候"),
        ("0秒后", "什么时候"),
        ("交报告 明天8点", "时间写在最前面"),
        ("明天", "几点"),
        ("明天早上", "几点"),
        ("3天后 晚上", "几点"),
        ("每天", "几点"),
        ("明天3点", "凌晨3点还是下午3点"),
        ("每天两点", "凌晨2点还是下午2点"),
        ("1点", "凌晨1点还是下午1点"),
        ("12点", "中午12点还是晚上12点"),
        ("周末 10点", "周几"),
        ("下周 10点", "周几"),
        ("每月1号 9:00", "每天、工作日或每周几"),
        ("每隔两小时", "每天、工作日或每周几"),
        ("25:00", "没有这个时刻"),
        ("8点70分", "没有这个时刻"),
        ("早上20点", "对不上"),
        ("2月30日 8:00", "没有这一天"),
        ("2026-13-01 8:00", "没有这一天"),
        ("3月4日 周四 8:00", "3月4日是周三"),
        ("今天 9:00", "已经过了"),
        ("3月3日 9:00", "已经过了"),
        ("昨晚8点", "已经过了"),
        ("这周一 9:00", "已经过了"),
        ("2050-01-01 8:00", "十年"),
        ("8点或9点", "只写一个"),
        ("8点、12点、18点", "只写一个"),
        ("20:00 明天", "先日期后钟点"),
        ("9:00 每天", "先日期后钟点"),
        ("8点差5分", "只写一个"),
        ("8点5", "只写一个"),
    ],
)
def test_what_is_unclear_gets_a_question(typed, asked):
    with pytest.raises(Unclear, match=asked):
        read_when(f"{typed} 开会", TUESDAY)


def test_after_midnight_tonight_is_this_night_and_tomorrow_is_spelled_out():
    now = TUESDAY.replace(hour=0, minute=30)
    assert resolved("今晚1点", now)[0] == "2026-03-03 01:00"
    assert resolved("今晚8点", now)[0] == "2026-03-03 20:00"
    assert resolved("明早8点", now)[0] == "2026-03-04 08:00"
    assert read_when("明早8点", now)[0].caveat == "已经过了零点，现在是 3月3日"


def test_the_night_that_summer_time_begins():
    now = datetime(2026, 3, 7, 12, 0, tzinfo=NEW_YORK)
    assert resolved("1天后", now)[0] == "2026-03-08 12:00"
    assert resolved("24小时后", now)[0] == "2026-03-08 13:00"
    assert resolved("明天 2:30", now)[0] == "2026-03-08 03:30"
    assert read_when("明天 2:30", now)[0].caveat == "那天调夏令时，没有 02:30"


def test_an_hour_that_comes_twice_counts_once():
    first = next_repeat(datetime(2026, 11, 1, tzinfo=NEW_YORK), range(7), time(1, 30), NEW_YORK)
    assert first == datetime(2026, 11, 1, 5, 30, tzinfo=UTC)
    assert next_repeat(first, range(7), time(1, 30), NEW_YORK) - first == timedelta(hours=25)
    second_time_round = datetime(2026, 11, 1, 1, 10, fold=1, tzinfo=NEW_YORK)
    when, _ = read_when("10分钟后", second_time_round)
    assert when.due == datetime(2026, 11, 1, 6, 20, tzinfo=UTC)


@quick
@given(nows, st.integers(7200, 9 * 365 * 86400))
def test_a_stated_time_reads_back_as_itself(now, seconds):
    stated = spoken_moment(now.astimezone(UTC) + timedelta(seconds=seconds), now)
    when, rest = read_when(f"{stated} 开会", now)
    assert (spoken_moment(when.due, now), rest) == (stated, "开会")


@quick
@given(nows, st.sets(st.integers(0, 6), min_size=1), st.integers(0, 1439))
def test_a_stated_repeat_reads_back_and_skips_no_day(now, days, minute):
    at = time(*divmod(minute, 60))
    when, _ = read_when(spoken_repeat(days, at), now)
    assert (set(when.days), when.at) == (days, at)
    dues = [when.due]
    for _ in days:
        dues.append(next_repeat(dues[-1], days, at, now.tzinfo))
    assert now < dues[0] and dues == sorted(set(dues))
    assert abs(dues[-1] - dues[0] - timedelta(weeks=1)) <= timedelta(hours=1)


@quick
@given(nows, st.integers(1, 9999), st.sampled_from([("秒", 1), ("分钟", 60), ("小时", 3600)]))
def test_a_length_is_time_that_passes(now, count, unit):
    when, _ = read_when(f"{count}{unit[0]}后", now)
    assert when.due.timestamp() - now.timestamp() == count * unit[1]


PIECES = (
    "明天 今 晚 每 周 下 个 月 年 日 号 点 半 分 秒 后 天 小时 一 两 五 十 零 百 0 1 12 24 31 99 "
    "2026 0000 9999 : - / . t z +08:00 pm 凌晨 中午 到 、 过 开会"
)


@settings(quick, max_examples=400)
@given(nows, st.lists(st.sampled_from([*PIECES.split(), " "]), max_size=9).map("".join))
def test_any_line_gives_a_time_to_come_or_a_question(now, line):
    try:
        when, rest = read_when(line, now)
    except Unclear as question:
        assert str(question).endswith(("？", "。"))
    else:
        assert now < when.due <= now + timedelta(days=3651)
        assert line.strip().endswith(rest)
