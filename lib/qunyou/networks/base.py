"""What every network offers. One that can't do a thing inherits an empty answer."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from qunyou.errors import QunyouError
from qunyou.messages import ChatId, Message, Segment
from qunyou.store import Record

GROUPS_ONLY = frozenset({"mute", "card", "ai_voice", "ai_voices", "react", "red_packet"})


class NetworkError(QunyouError):
    pass


class NotSent(NetworkError):
    """There was no link, so nothing went out, and it is safe to try again."""


class Refused(NetworkError):
    """The network said no."""


class OutcomeUnknown(NetworkError):
    """It may have gone out. It must never be sent again."""


class Bubble(Record):
    """One message to send."""

    # As the archive will show it, and as a network with only text sends it.
    text: str = ""
    # text {text}, at {user}, image {base64, sticker}, voice {base64}, music {service, id},
    # file {base64, name}
    segments: list[Segment] = Field(default_factory=list)
    # If any, it is a forwarded bundle of these.
    pages: list[str] = Field(default_factory=list)
    quote: str = ""


@dataclass(frozen=True)
class Member:
    user: str
    name: str
    nickname: str = ""
    # "owner" (of the group), "admin" or "member".
    rank: str = "member"
    title: str = ""
    joined: int = 0
    last_spoke: int = 0
    # In epoch seconds, like the two above; 0 where the network doesn't tell.
    muted_until: int = 0


class Network:
    """Look-ups raise NetworkError when the link fails."""

    self_id = "bot"
    # Whether its messages are paced and wait for "typing", as on QQ.
    chatty = False
    # Whether one process alone sends to it, so that a send found half-done is surely abandoned.
    exclusive = True

    @property
    def ready(self) -> bool:
        return True

    def reaches(self, chat: ChatId) -> bool:
        return True

    def can(self, ability: str, chat: ChatId) -> bool:
        return False

    def send(self, chat: ChatId, bubble: Bubble) -> str:
        """Return the message's id, if it has one. Raise NotSent, Refused or OutcomeUnknown."""
        raise NotImplementedError

    def act(self, chat: ChatId, ability: str, **arguments: Any) -> Any:
        raise Refused(f"this network can't {ability}")

    def member(self, chat: ChatId, user: str) -> Member | None:
        return None

    def members(self, chat: ChatId) -> list[Member]:
        return []

    def avatar(self, user: str) -> bytes:
        raise Refused("this network has no avatars")

    def message(self, chat: ChatId, message_id: str) -> Message | None:
        return None

    def forwarded(self, segment: Segment) -> list[Message]:
        return []

    def download(self, chat: ChatId, message: Message, segment: Segment, most_bytes: int) -> bytes:
        """The bytes of an image, video or file; of a voice message, as WAV."""
        raise Refused("this network has no attachments")
