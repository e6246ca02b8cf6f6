"""What the rules remember about a chat, and what they go by."""

import random
from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple, Self

from qunyou.features.attention import reasons
from qunyou.features.attention.caps import Tally
from qunyou.features.attention.events import Action, Alarm, Decided
from qunyou.features.attention.settings import TriggerSettings
from qunyou.features.attention.threads import Threads
from qunyou.messages import Message
from qunyou.settings import Settings

# Watching for a lull, resting before the gate, asking it, waiting as it said, or about to speak.
Doing = Literal["", "watching", "resting", "asking", "waiting", "pausing"]


class Rules(NamedTuple):
    settings: Settings
    trigger: TriggerSettings
    zone: tzinfo
    # The bot's, case-folded.
    name: str
    # What stops it from outside, such as a mute.
    obstacle: str = ""

    @classmethod
    def of(cls, settings: Settings, name: str = "") -> Self:
        name = (name or settings.name).casefold()
        return cls(settings, settings.of(TriggerSettings), settings.zone, name)


class State:
    """Every value is immutable, so a shallow copy is a whole one."""

    threads = Threads()
    tally = Tally()
    seq = 0

    doing: Doing = ""
    # Tells the alarm and the gate call that belong to `doing` from those that were given up.
    token = 0
    due = 0.0
    rest_until = 0.0
    # Counted lines that the gate hasn't seen, the newest of them, and when it came.
    unseen = 0
    newest: Message | None = None
    newest_time = 0.0
    # Those of them that are probably for the bot, and the signals of the last.
    calling: tuple[Message, ...] = ()
    signals: Sequence[str] = ()
    # What the gate was last asked about, and why.
    weighing: tuple[Message, ...] = ()
    causes: Sequence[str] = ()
    yields = 0
    # The token of the unprompted turn under way.
    speaking = 0

    focus_until = 0.0
    fading_until = 0.0
    no_focus_until = 0.0
    focus_replies = 0
    refusals = 0

    # The text of the chain that it has made up its mind about, and whether it joined.
    chain = ""
    chain_joined = False
    afterthought = ""
    # Counts down from 0, so that it can't be taken for `token`.
    afterthought_token = 0

    def __init__(self, tally: Tally | None = None) -> None:
        self.tally = tally or Tally()


class Move:
    """One step in the making: a copy of the state to change, and the actions so far."""

    __slots__ = ("actions", "now", "rng", "rules", "state", "trigger")

    def __init__(self, state: State, rules: Rules, now: float, rng: random.Random) -> None:
        self.state = State.__new__(State)
        self.state.__dict__ = state.__dict__.copy()
        self.rules, self.trigger, self.now, self.rng = rules, rules.trigger, now, rng
        self.actions: list[Action] = []

    def begin(self, doing: Doing, due: float) -> None:
        """Give up whatever it was doing for this, until `due`."""
        state = self.state
        state.doing, state.due, state.token = doing, due, state.token + 1
        self.actions.append(Alarm(state.token, due))

    def stop(self) -> None:
        self.state.doing = ""
        self.state.token += 1

    def drop_everything(self) -> None:
        state = self.state
        if state.doing == "asking":  # The call is paid for, so it must be in the log.
            why = [reasons.CALLED_OFF(), *state.causes]
            self.actions.append(Decided("gate", "quiet", why, state.weighing[-1]))
        state.unseen = state.yields = 0
        state.calling = state.weighing = ()
        self.stop()
