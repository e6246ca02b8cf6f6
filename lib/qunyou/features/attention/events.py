"""What the rules are told, and what they ask to have done. Times are epoch seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from qunyou.messages import Message


@dataclass(slots=True)
class Heard:
    """A member's line that is not a command. `words` is what they typed, less mentions."""

    message: Message
    words: str


class Said(NamedTuple):
    """A line of the bot's went out."""

    message: Message
    is_repeat: bool = False


class Alarm(NamedTuple):
    """As an action: hand this back at `due`. One whose `token` is out of date does nothing."""

    token: int
    due: float


class Verdict(NamedTuple):
    action: Literal["continue", "no_action", "wait"]
    seconds: float = 0
    # The gate's own words, which may quote members.
    note: str = ""
    failure: str = ""
    # Of a follow-up: which of the lines asked about are for the bot, from 1. None: all.
    lines: Sequence[int] | None = None


class Answered(NamedTuple):
    token: int
    verdict: Verdict


class TurnOver(NamedTuple):
    spoke: bool


class Postponed(NamedTuple):
    """The model used the `wait` tool."""

    seconds: float
    about: str


class Unhushed(NamedTuple):
    """An admin said that it may speak again."""


Event = Heard | Said | Alarm | Answered | TurnOver | Postponed | Unhushed


@dataclass(slots=True)
class Judged:
    """The first action for each `Heard`. An ordinary line's reasons are `routine`: not logged."""

    for_bot: bool
    reasons: Sequence[str]
    routine: bool = True


class Decided(NamedTuple):
    stage: Literal["wake", "gate"]
    action: str
    reasons: Sequence[str]
    message: Message | None
    note: str = ""


class AskGate(NamedTuple):
    """To be met with `Answered`. `about` holds the lines that may be meant for the bot."""

    token: int
    about: Sequence[Message]
    follow_up: bool = False


class JoinIn(NamedTuple):
    """Take an unprompted turn. To be met with `TurnOver`."""

    token: int
    message: Message | None
    afterthought: str = ""


class Answer(NamedTuple):
    """Take a turn as if this line had addressed the bot."""

    message: Message


class Repeat(NamedTuple):
    message: Message


Action = Judged | Decided | Alarm | AskGate | JoinIn | Answer | Repeat
