"""Chats, messages and notices, whatever network they came from."""

from qunyou.messages.chat_id import ChatId
from qunyou.messages.events import (
    Event,
    Incoming,
    Mention,
    Message,
    Notice,
    Role,
    Segment,
    join_pieces,
)

__all__ = [
    "ChatId",
    "Event",
    "Incoming",
    "Mention",
    "Message",
    "Notice",
    "Role",
    "Segment",
    "join_pieces",
]
