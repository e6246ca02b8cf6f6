"""A chat's `proactive.json`, and how what is said changes it. Times are epoch seconds."""

from typing import Annotated, Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from qunyou.messages import Message
from qunyou.store import Record

MINUTE, HOUR, DAY = 60, 3600, 86400
KEPT = 20
OPENER = "opener:"
# Until the year 5138, so that milliseconds are refused rather than waited for.
Time = Annotated[float, Field(ge=0, lt=1e11)]


class Cycle(Record):
    """The silence since the last message."""

    started: Time
    # The start, or when it last put off speaking.
    waits_from: Time
    # The `next_allowed_time` that was last stored, by which another program's is told from ours.
    until: Time = 0
    # The settings that the wait was drawn under; empty for another program's time.
    drawn_under: str = ""
    # Times running that it has put off speaking.
    put_off: int = 0
    # Whether the wait is a back-off.
    failed: bool = False
    # `weibull`: the latest that the first draw could have been, and whether it has deferred.
    deadline: Time = 0
    deferred: bool = False
    # Follow-ups that a model has been asked about, which no longer cut the wait short.
    considered: list[str] = Field(default_factory=list)


class Today(Record):
    day: str = ""
    openers: int = 0
    topics: list[str] = Field(default_factory=list)


class Nudge(Record):
    id: str
    text: str
    time: Time
    at_once: bool = False


class Attempt(Record):
    """An opener that is being made, or whose fate in the outbox is not known yet."""

    key: str
    time: Time
    topic: str = ""
    follow_up: str = ""
    nudge: str = ""


class Seen(Record):
    """How far the archive has been read, and the stamps that it had then."""

    seq: int = 0
    day: str = ""
    stamps: str = ""


class State(Record):
    # hermes-proactive-chat's keys.
    enabled: bool = True
    last_message_time: Time = 0
    next_allowed_time: Time | None = None
    unanswered_count: int = Field(default=0, ge=0)
    context_source: str | None = None
    last_user_message_time: Time = 0
    last_active_message: str = ""
    last_active_timestamp: Time = 0
    send_history: list[Time] = Field(default_factory=list)
    reply_interval_history: list[float] = Field(default_factory=list)

    snoozed_until: Time = 0
    nudges: list[Nudge] = Field(default_factory=list)
    # Every draw follows from it, so that a dry run shows the wait that the tick will store.
    seed: int = 0
    cycle: Cycle | None = None
    # The time of the latest message that a cycle has been started for.
    latest: Time = 0
    seen: Seen | None = None
    heard_since_opener: bool = False
    today: Today | None = None
    recent_openers: list[str] = Field(default_factory=list)
    raised_follow_ups: dict[str, Time] = Field(default_factory=dict)
    attempt: Attempt | None = None
    attempts: int = 0
    failures: int = Field(default=0, ge=0)
    last_key: str = ""
    last_reason: str = ""

    @model_validator(mode="before")
    @classmethod
    def _null_is_missing(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None}

    @model_serializer(mode="wrap")
    def _missing_is_not_null(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Other programs compare these keys with numbers."""
        return {key: value for key, value in serialize(self).items() if value is not None}

    @property
    def last_known(self) -> float:
        """The latest message that the keys shared with other programs tell of."""
        return max(self.last_user_message_time, self.last_message_time)

    @property
    def foreign_time(self) -> float | None:
        """`next_allowed_time`, if another program or a person has just written it."""
        ours = self.cycle and self.cycle.until == self.next_allowed_time
        return None if ours else self.next_allowed_time

    def on(self, day: str) -> Today:
        return self.today if self.today and self.today.day == day else Today(day=day)

    def start_cycle(self, time: float) -> Cycle:
        self.cycle, self.next_allowed_time = Cycle(started=time, waits_from=time), None
        self.latest = max(time, self.last_known)
        return self.cycle

    def hear(self, time: float, *, responds: bool) -> None:
        """A person wrote, after all that is known."""
        if responds and self.unanswered_count:
            if self.last_message_time:
                delay = round(max(time - self.last_message_time, 0) / MINUTE, 2)
                self.reply_interval_history = [*self.reply_interval_history, delay][-KEPT:]
            self.unanswered_count = 0
        self.last_user_message_time = max(self.last_user_message_time, time)
        self.heard_since_opener = True
        self.start_cycle(time)

    def count_opener(self, key: str, time: float, day: str, text: str) -> None:
        """An opener went out, or may have."""
        self.last_message_time = self.last_active_timestamp = time
        self.send_history = [*self.send_history, time][-KEPT:]
        self.last_active_message = text
        self.recent_openers = [*self.recent_openers, text][-KEPT:]
        self.unanswered_count += 1
        self.today = self.on(day)
        self.today.openers += 1
        self.heard_since_opener, self.last_key = False, key
        self.start_cycle(time)

    def note_raised(self, attempt: Attempt, day: str) -> None:
        """What an opener was about is not brought up again."""
        self.failures = 0
        self.nudges = [nudge for nudge in self.nudges if nudge.id != attempt.nudge]
        if attempt.topic:
            self.today = self.on(day)
            self.today.topics = [*self.today.topics, attempt.topic][-KEPT:]
        if attempt.follow_up:
            earlier = self.raised_follow_ups.items()
            self.raised_follow_ups = {
                **{name: time for name, time in earlier if time > attempt.time - 7 * DAY},
                attempt.follow_up: attempt.time,
            }

    def take_in(self, message: Message, *, in_group: bool) -> None:
        """Any line but an opener. A note was never sent, and an auto-reply is nobody's."""
        if message.kind in ("note", "auto_reply"):
            return
        if message.from_bot:
            self.start_cycle(message.time.timestamp())
        else:
            self.hear(message.time.timestamp(), responds=bool(message.addressed) or not in_group)
