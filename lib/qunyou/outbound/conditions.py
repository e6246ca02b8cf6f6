"""Whether the next bubble of an item may go now, must wait, or is dropped."""

from collections.abc import Sequence
from datetime import datetime

from qunyou.decisions import declare
from qunyou.messages import Message
from qunyou.outbound.items import Item
from qunyou.outbound.silence import MUTED

QUOTE_AFTER_MESSAGES = 3

EXPIRED = declare(
    "expired", "话写好了，但一直发不出去，过期了", "Check the link to QQ.", "检查一下 QQ 连接"
)
RECALLED = declare("recalled", "那条消息被撤回了")
OVERTAKEN = declare("someone wrote meanwhile", "正要发的时候有人说话了")
NOT_SERVED = declare(
    "switched off", "这个聊天没有启用", "List it under `chats`.", "主人发 #启用本群 就好"
)


def why_drop(
    item: Item,
    now: datetime,
    *,
    served: bool,
    silence: str,
    answered: Message | None,
    recent: Sequence[Message],
) -> str:
    terms = item.terms
    if now >= item.expires:
        return EXPIRED()
    if not (served or terms.official):
        return NOT_SERVED()
    if silence and not terms.durable and (silence == MUTED() or not terms.official):
        return silence
    if terms.answers and (answered is None or answered.recalled):
        return RECALLED()
    since = terms.only_if_quiet_since
    if since is not None and (terms.each_bubble or item.next_part == 0):
        written = [each for each in recent if each.seq > since and not each.from_bot]
        if any(each.is_talk or not terms.each_bubble for each in written):
            return OVERTAKEN()
    return ""


def quote_for(item: Item, answered: Message | None, recent: Sequence[Message]) -> str:
    """The id to quote, when so much came between that the reply would be a puzzle without it."""
    if not (item.terms.may_quote and item.next_part == 0 and answered) or answered.kind == "poke":
        return ""
    between = sum(each.seq > answered.seq and each.kind != "note" for each in recent)
    return answered.id if between >= QUOTE_AFTER_MESSAGES else ""
