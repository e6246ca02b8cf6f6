"""`attention.json`: the caps' counts. It names nobody, and is written only when they change."""

from datetime import UTC, datetime

from pydantic import AwareDatetime, Field

from qunyou.features.attention.caps import Reply, Tally
from qunyou.plugin import Chat
from qunyou.store import Record


class StoredReply(Record):
    time: AwareDatetime
    seq: int


class StoredTally(Record):
    replies: list[StoredReply] = Field(default_factory=list)
    today: int = 0
    day_ends: AwareDatetime | None = None
    hushed_until: AwareDatetime | None = None
    last_repeat: AwareDatetime | None = None


def load_tally(chat: Chat) -> Tally:
    """Raises DamagedFile."""
    stored = chat.state("attention", StoredTally).read()
    times = (stored.day_ends, stored.hushed_until, stored.last_repeat)
    replies = tuple(Reply(each.time.timestamp(), each.seq) for each in stored.replies)
    return Tally(replies, stored.today, *(each.timestamp() if each else 0 for each in times))


def save_tally(chat: Chat, tally: Tally) -> None:
    def when(time: float) -> datetime:
        return datetime.fromtimestamp(time, UTC)

    with chat.state("attention", StoredTally).edit() as stored:
        stored.replies = [StoredReply(time=when(time), seq=seq) for time, seq in tally.replies]
        stored.today = tally.today
        stored.day_ends, stored.hushed_until, stored.last_repeat = (
            when(time) if time else None
            for time in (tally.day_ends, tally.hushed_until, tally.last_repeat)
        )
