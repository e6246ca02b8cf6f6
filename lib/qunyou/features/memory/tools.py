"""What the model may do with memory during a turn."""

from typing import Literal

from qunyou.features.memory import plugin
from qunyou.features.memory.settings import MemorySettings
from qunyou.plugin import Chat, Refusal, Turn

MOST_READ = 30
READ_CHARACTERS = 3000


def _needs_memory(chat: Chat) -> str | None:
    return None if chat.config(MemorySettings).enabled else "memory.enabled is off"


@plugin.tool(needs=_needs_memory)
def read_memory(turn: Turn, query: str = "") -> str:
    """按词或人名查你记得的事"""
    from qunyou.features.memory import recall
    from qunyou.features.memory.file import MemoryFile

    chat, memory = turn.chat, turn.chat.local(MemoryFile).current()
    entries, names = recall.usable(chat, memory), recall.names_in(chat, memory)
    if query.strip():
        found = [e for e in entries if e.owner == query.strip()]
        found = found or recall.matching(entries, query, names)
    else:
        found = recall.ranked([e for e in entries if e.owner in ("", turn.user)], "", turn.now)
    return recall.as_text(found[:MOST_READ], names, turn.now, READ_CHARACTERS) or "没有相关的记忆。"


@plugin.tool(needs=_needs_memory)
def remember(
    turn: Turn, text: str, about: Literal["speaker", "group"] = "speaker", due: str = ""
) -> str:
    """对方要你记住某事时用。due：过后要问起的 ISO 时间"""
    from qunyou.features.memory import limits
    from qunyou.features.memory.consolidation import batch_of
    from qunyou.features.memory.file import MemoryFile
    from qunyou.features.memory.material import Consent
    from qunyou.features.memory.operations import DUPLICATE, Outcome, apply
    from qunyou.features.memory.withdrawn import Withdrawn

    chat, message, outcome = turn.chat, turn.message, Outcome()
    operation = {
        "op": "add",
        "section": "promises" if due else "member" if about == "speaker" else "stable",
        "user": turn.user if about == "speaker" else "",
        "text": text,
        "due": due,
        "importance": 0.8,
        "sources": [f"m{message.seq}"],
    }
    with chat.local(MemoryFile).edit() as memory:
        if not message.seq or message.kind or Withdrawn.of(chat).covers(message):
            raise Refusal("没有可作依据的消息。")
        if not Consent.of(chat).allows(message):
            raise Refusal("对方不让记：要先发 #启用我的记忆 或 #记录我。")
        apply(
            memory,
            [operation],
            batch_of(chat, memory, [message], turn.now, imported=False),
            outcome,
        )
        if outcome.not_stored == [DUPLICATE]:
            return "早就记着了。"
        if not outcome.added:
            reasons = [*outcome.not_stored, *(reason for _, reason in outcome.invalid)]
            raise Refusal(f"没有记：{reasons[0]}")
        limits.expire(memory, turn.now)
        if outcome.added[0] in limits.evict(memory):
            raise Refusal("没有记：记忆满了。")
    return "记住了。"
