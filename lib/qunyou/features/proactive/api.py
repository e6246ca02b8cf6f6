"""Speaking first, for the command line, the console and replay."""

from collections.abc import Sequence
from datetime import datetime

from qunyou.features.proactive.hearing import state_file
from qunyou.features.proactive.nudging import nudge
from qunyou.features.proactive.outlook import Outlook, Surroundings, is_switched_on, look
from qunyou.features.proactive.rules import Rules
from qunyou.features.proactive.simulation import simulate
from qunyou.features.proactive.variables import STATE_FILE, TARGET, VARIABLES, check_variables
from qunyou.plugin import Chat, ChatId, Message
from qunyou.settings import Settings

__all__ = [
    "STATE_FILE",
    "TARGET",
    "VARIABLES",
    "Outlook",
    "check_variables",
    "is_switched_on",
    "nudge",
    "outlook",
    "simulate_openers",
    "snooze",
    "snoozed_until",
]


def outlook(chat: Chat, now: datetime | None = None) -> Outlook:
    """The guards and the seven factors, as a dry run shows them. Changes no file."""
    rules = Rules.of(chat.settings, chat.id)
    scene = Surroundings(chat.bot).scene(chat, rules, (now or chat.now).timestamp())
    return look(chat, state_file(chat, rules).read(), rules, scene)


def simulate_openers(
    settings: Settings, chat: ChatId, messages: Sequence[Message], *, seed: int = 0
) -> list[datetime]:
    """When it would have spoken first between the first message and the last. Pure.

    In a group, a message responds only if its `addressed` is set. With speaking first switched
    off in these settings, there are none.
    """
    rules = Rules.of(settings, chat)
    if not (messages and rules.settings.enabled):
        return []
    times = [message.time for message in messages]
    return simulate(rules, messages, min(times), max(times), seed=seed)


def snoozed_until(chat: Chat) -> datetime | None:
    rules = Rules.of(chat.settings, chat.id)
    until = state_file(chat, rules).read().snoozed_until
    return rules.local(until) if until > chat.now.timestamp() else None


def snooze(chat: Chat, until: datetime | None) -> None:
    """No opener before then. None ends a snooze."""
    with state_file(chat, Rules.of(chat.settings, chat.id)).edit() as state:
        state.snoozed_until = until.timestamp() if until else 0
