"""Attention in the live pipeline."""

from qunyou.features.attention import plugin
from qunyou.features.attention.addressing import NOT_ADDRESSED, WAYS, how_addressed
from qunyou.features.attention.settings import TriggerSettings
from qunyou.plugin import Turn, Wake

_QUIET = Wake(False, [NOT_ADDRESSED()])


@plugin.admit(order=0)
def mark_addressed(turn: Turn) -> bool:
    """Before the archive, which stores the mark, and before other hooks, which may go by it."""
    chat, message = turn.chat, turn.message
    settings = chat.settings
    trigger = settings.of(TriggerSettings)
    quoted = chat.archive.find(message.reply_to) if message.reply_to else None
    message.addressed = how_addressed(
        message,
        turn.words,
        in_group=chat.id.is_group,
        self_id=chat.self_id if message.mentions else "",
        replies_to_bot=bool(quoted and quoted.from_bot),
        trigger_words=trigger.words,
        name=settings.name if trigger.name_wakes else "",
    )
    return True


@plugin.wake
def wake_when_addressed(turn: Turn) -> Wake:
    if way := turn.message.addressed:
        return Wake(True, [WAYS[way]()], asked=True)
    return _QUIET
