"""Whose word counts, and doing a thing on QQ."""

import logging
from typing import Any

from qunyou.networks import OutcomeUnknown, Refused
from qunyou.outbound.path import BLOCKED_WORD
from qunyou.plugin import Refusal, Role, Turn

log = logging.getLogger(__name__)


def on_an_admins_word(turn: Turn) -> bool:
    """The rank is looked up afresh: a reminder may act long after its author lost it."""
    if not turn.asked or turn.role is Role.MEMBER:
        return False
    return turn.role is Role.OWNER or _has_rank(turn, turn.user)


def require_own_rank(turn: Turn) -> None:
    if not _has_rank(turn, turn.chat.self_id):
        raise Refusal("你不是这个群的管理员，做不了。")


def _has_rank(turn: Turn, user: str) -> bool:
    member = turn.chat.member(user)
    return member is not None and member.rank in ("admin", "owner")


def act(turn: Turn, ability: str, **arguments: Any) -> Any:
    try:
        return turn.chat.act(ability, **arguments)
    except OutcomeUnknown:
        raise Refusal("QQ 没回应，不知道成没成，不要重试。") from None
    except Refused as refusal:
        log.info("%s in %s: %s", ability, turn.chat, refusal)
        blocked = str(refusal) == BLOCKED_WORD()
        raise Refusal("里面有违禁词。" if blocked else "QQ 没让做。") from None
