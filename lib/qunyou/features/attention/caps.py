"""How much it has said unprompted, and whether that is enough. This outlives a restart."""

from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from qunyou.features.attention import reasons
from qunyou.features.attention.settings import TriggerSettings

BURST_SECONDS = 600
SHARE_LINES = 200
# Enough for the widest caps that the settings allow.
KEPT_REPLIES = 200


class Reply(NamedTuple):
    time: float
    seq: int


class Tally(NamedTuple):
    replies: tuple[Reply, ...] = ()
    today: int = 0
    day_ends: float = 0
    hushed_until: float = 0
    last_repeat: float = 0

    def in_burst(self, now: float) -> int:
        return sum(now - each.time < BURST_SECONDS for each in self.replies)

    def in_share(self, seq: int) -> int:
        return sum(0 <= seq - each.seq < SHARE_LINES for each in self.replies)

    def in_day(self, now: float) -> int:
        return self.today if now < self.day_ends else 0

    def with_reply(self, now: float, seq: int, zone: tzinfo) -> "Tally":
        replies = self.replies[1 - KEPT_REPLIES :]
        while replies and now - replies[0].time >= BURST_SECONDS:
            if 0 <= seq - replies[0].seq < SHARE_LINES:
                break
            replies = replies[1:]
        today, day_ends = self.in_day(now), self.day_ends
        if now >= day_ends:
            tomorrow = datetime.fromtimestamp(now, zone) + timedelta(days=1)
            day_ends = tomorrow.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        return Tally((*replies, Reply(now, seq)), today + 1, day_ends, *self[3:])

    def without_last_reply(self) -> "Tally":
        return self._replace(replies=self.replies[:-1], today=max(self.today - 1, 0))


def told_off(tally: Tally, now: float, zone: tzinfo) -> str:
    if now >= tally.hushed_until:
        return ""
    return reasons.TOLD_OFF(until=f"{datetime.fromtimestamp(tally.hushed_until, zone):%H:%M}")


def cap_reached(tally: Tally, trigger: TriggerSettings, now: float, seq: int) -> str:
    replies = tally.replies
    if tally.today >= (limit := trigger.replies_per_day) and now < tally.day_ends:
        return reasons.DAILY_CAP(limit=limit)
    limit = trigger.replies_per_200_lines
    if len(replies) >= limit and 0 <= seq - replies[-limit].seq < SHARE_LINES:
        return reasons.SHARE_CAP(limit=limit)
    limit = trigger.replies_per_10_minutes
    if len(replies) >= limit and now - replies[-limit].time < BURST_SECONDS:
        return reasons.BURST_CAP(limit=limit)
    return ""
