"""The places where chats live: OneBot, the terminal, Hermes."""

from qunyou.networks.base import (
    Bubble,
    Member,
    Network,
    NetworkError,
    NotSent,
    OutcomeUnknown,
    Refused,
)

__all__ = ["Bubble", "Member", "Network", "NetworkError", "NotSent", "OutcomeUnknown", "Refused"]
