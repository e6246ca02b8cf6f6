"""The plain ways to address the bot, which always get an answer."""

from collections.abc import Sequence

from qunyou.decisions import declare
from qunyou.features.attention.cues import has_name
from qunyou.messages import Message

WAYS = {
    "mention": declare("mentioned", "有人 @ 了我"),
    "reply": declare("replied to", "有人回复了我的消息"),
    "word": declare("a trigger word", "有人说了触发词"),
    "name": declare("called by name", "有人叫了我的名字"),
    "poke": declare("poked", "有人戳了我"),
    "private": declare("a private message", "这是私聊"),
}
NOT_ADDRESSED = declare(
    "not addressed",
    "没有人叫我",
    "@ it, reply to it or say a trigger word; or set trigger.mode to smart.",
    "@ 我、回复我或说触发词；或者把 trigger.mode 改成 smart",
)


def how_addressed(
    message: Message,
    words: str,
    *,
    in_group: bool,
    self_id: str,
    replies_to_bot: bool,
    trigger_words: Sequence[str],
    name: str = "",
) -> str:
    """A key of `WAYS`, or empty. `words` is the text without mentions."""
    if message.kind in ("poke", "auto_reply"):
        return "poke" if message.kind == "poke" else ""
    if not in_group:
        return "private"
    if self_id in message.mentions:
        return "mention"
    if replies_to_bot:
        return "reply"
    if not (trigger_words or name):
        return ""
    folded = words.casefold()
    if any(word and word.casefold() in folded for word in trigger_words):
        return "word"
    return "name" if has_name(folded, name.casefold()) else ""
