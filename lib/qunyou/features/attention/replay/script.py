"""A log's lines as the listener would have been handed them."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from qunyou.errors import UsageError
from qunyou.features.attention.threads import UNKNOWN
from qunyou.messages import Message

MOST_LINES = 1_000_000
_STAND_IN = re.compile(
    r"\[(?:图片|表情包?|语音|视频|文件|卡片|聊天记录|骰子|猜拳|戳一戳|窗口抖动|红包|其他消息)(?::[^\]]*)?\]"
)
_MENTION = re.compile(r"(?<![A-Za-z0-9.])@\S+")


@dataclass(frozen=True)
class Script:
    messages: list[Message]
    # Who the bot is in the log. Nobody has `user` if it doesn't appear there.
    user: str
    name: str
    # Whether its lines are the log's. If not, the log's are passed over, and the rules add theirs.
    is_scripted: bool


def read_script(log: Iterable[Message], name: str, self_id: str, as_user: str = "") -> Script:
    """The messages are changed in place, so they must be the caller's own."""
    messages = list(islice(log, MOST_LINES + 1))
    if len(messages) > MOST_LINES:
        raise UsageError(f"the log has over {MOST_LINES:,} lines. Replay a part of it.")
    if as_user:
        user, name = _find_member(messages, as_user)
    else:
        user = next((each.user for each in messages if each.from_bot), self_id)
        user = user or _mentioned_as(messages, name)
    if not any(each.mentions for each in messages):
        _mark_typed_mentions(messages, user, name)
    for message in messages:
        message.from_bot = message.user == user or (message.from_bot and not as_user)
        if as_user and message.kind != "poke":
            message.addressed = ""
    return Script(messages, user, name, bool(as_user))


def typed_words(message: Message, bot_name: str) -> str:
    """The text without mentions or stand-ins such as [图片]."""
    text = message.text
    if "[" in text:
        text = _STAND_IN.sub("", text)
    if message.mentions and "@" in text:
        text = _MENTION.sub("", text.replace(f"@{bot_name}", ""))
    return text.strip()


def _find_member(messages: list[Message], wanted: str) -> tuple[str, str]:
    names = {each.user: each.name or each.user for each in messages}
    if wanted in names:
        return wanted, names[wanted]
    named = {each.user for each in messages if each.name.casefold() == wanted.casefold()}
    if len(named) == 1:
        return (user := named.pop()), names[user]
    if named:
        raise UsageError(f"--as {wanted}: several have that name. Give one of {sorted(named)}.")
    busiest = [user for user, _ in Counter(each.user for each in messages).most_common(3)]
    near = difflib.get_close_matches(wanted, [*names, *names.values()], 1) or busiest
    raise UsageError(f"--as {wanted}: they wrote nothing in this log. Try {' or '.join(near)}.")


def _mentioned_as(messages: list[Message], name: str) -> str:
    """Whom the log's `@name` stands for, in a home that has never learnt its own number."""
    calls = (each for each in messages if len(each.mentions) == 1 and f"@{name}" in each.text)
    return next((each.mentions[0] for each in calls), "bot")


def _mark_typed_mentions(messages: list[Message], user: str, name: str) -> None:
    """QQ's exported text has mentions only as `@name`."""
    for message in messages:
        if "@" in message.text and _MENTION.search(message.text):
            message.mentions = (user if f"@{name}" in message.text else UNKNOWN,)
