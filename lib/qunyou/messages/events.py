"""What happens in a chat: a message, as the archive stores it, or a notice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any, NamedTuple, Self

from qunyou.messages.chat_id import ChatId

# Something other than text: {"type": "image" | "voice" | "video" | "file" | "forward" | …}
Segment = dict[str, Any]
# Of a message that isn't ordinary talk. A "note" is the bot's, and unsent.
KINDS = ("command", "poke", "auto_reply", "note")


class Role(IntEnum):
    MEMBER = 0
    ADMIN = 1
    OWNER = 2


@dataclass(slots=True)
class Message:
    """One line of a chat. People are told apart by `user`, never by `name`."""

    time: datetime
    user: str
    text: str
    name: str = ""
    id: str = ""
    seq: int = 0
    mentions: tuple[str, ...] = ()
    reply_to: str = ""
    segments: tuple[Segment, ...] = ()
    # "" for ordinary talk, else one of KINDS.
    kind: str = ""
    # How it addresses the bot: "", "mention", "reply", "word", "name", "poke" or "private".
    addressed: str = ""
    admin: bool = False
    recalled: bool = False
    from_bot: bool = False
    # Of the bot's own lines: the outbox key and bubble, and the `seq` and `user` that they answer.
    cause: str = ""
    part: int = 0
    answers: int = 0
    to_user: str = ""
    unconfirmed: bool = False

    @property
    def identity(self) -> tuple[str, str, datetime]:
        """Equal for two deliveries of one event. An id alone is a hash, and collides."""
        return self.id, self.user, self.time

    @property
    def is_talk(self) -> bool:
        """Whether prompts, search and memory may use it."""
        return not self.recalled and self.kind not in ("command", "auto_reply")

    def to_record(self) -> dict[str, Any]:
        record = {
            "seq": self.seq,
            "id": self.id,
            "time": self.time.isoformat(),
            "user": self.user,
            "name": self.name,
            "text": self.text,
        }
        for key in _OPTIONAL:
            if value := getattr(self, key):
                record[key] = value
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Raise ValueError, naming the field, if the record is not a message."""
        fields = {key: value for key, value in record.items() if key in _TYPES}
        for key, value in fields.items():
            if type(value) is not _TYPES[key]:
                fields[key] = _convert(key, value)
        if missing := [key for key in ("time", "user", "text") if record.get(key) is None]:
            raise ValueError(f"it has no '{missing[0]}'")
        fields["time"] = datetime.fromisoformat(fields["time"])
        if fields["time"].tzinfo is None:
            raise ValueError("its 'time' has no UTC offset")
        return cls(**fields)


_OPTIONAL = {
    **dict.fromkeys(("mentions", "segments"), tuple),
    **dict.fromkeys(("reply_to", "kind", "addressed", "cause", "to_user"), str),
    **dict.fromkeys(("admin", "recalled", "from_bot", "unconfirmed"), bool),
    **dict.fromkeys(("part", "answers"), int),
}
_TYPES = {"seq": int, **dict.fromkeys(("id", "time", "user", "name", "text"), str), **_OPTIONAL}


def _convert(key: str, value: object) -> object:
    if value is None:
        return _TYPES[key]()
    if _TYPES[key] is str and type(value) is int:
        return str(value)
    if isinstance(value, list | tuple):
        if key == "mentions":
            return tuple(map(str, value))
        if key == "segments" and all(isinstance(each, dict) and "type" in each for each in value):
            return tuple(value)
    raise ValueError(f"its '{key}' has the wrong type")


class Mention(NamedTuple):
    user: str
    name: str = ""


def join_pieces(pieces: Sequence[str | Mention], names: Mapping[str, str]) -> str:
    """The text of a message, each mention as the best name known."""
    text = ""
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            text += piece
        else:
            following = pieces[index + 1] if index + 1 < len(pieces) else " "
            gap = "" if isinstance(following, str) and following[:1].isspace() else " "
            text += f"@{names.get(piece.user) or piece.name or piece.user}{gap}"
    return text.strip()


@dataclass(slots=True)
class Incoming:
    """A message on its way in. `late` ones were fetched from history after a gap."""

    chat: ChatId
    message: Message
    # What was typed, without mentions or stand-ins such as [图片].
    words: str = ""
    # With mentions: the pieces of the text, to be joined once the names are looked up.
    pieces: Sequence[str | Mention] = ()
    late: bool = False
    # Whether a private message comes from a friend, rather than from a stranger through a group.
    from_friend: bool = False


@dataclass(frozen=True, slots=True)
class Notice:
    """Anything else that happened, to `user`, by `operator`'s doing.

    Kinds: recall, mute, join, leave, poke, upload, card, reaction, typing, friend_request,
    group_request, group_invite, offline, online. A whole group's mute has no `user`.
    """

    kind: str
    chat: ChatId | None
    time: datetime
    user: str = ""
    operator: str = ""
    message_id: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)


Event = Incoming | Notice
