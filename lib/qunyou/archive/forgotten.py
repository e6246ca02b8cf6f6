"""Requests to be forgotten. Whatever stores a person's words asks here first."""

from datetime import datetime

from pydantic import AwareDatetime, Field

from qunyou.errors import DamagedFile
from qunyou.messages import ChatId, Message
from qunyou.store import Record, Stamp, Store, stamp

_REMEDY = "Mend it or restore it: without it, what people had erased could come back."


class Erasure(Record):
    """Forget what `user` wrote until `time`: in `chat`, or with none, everywhere."""

    user: str
    time: AwareDatetime
    chat: str = ""
    # The `seq` of each line that goes, by chat. Kept until every store is done with them.
    seqs: dict[str, list[int]] = Field(default_factory=dict)
    # What they last went by, by chat; kept as long.
    names: dict[str, str] = Field(default_factory=dict)
    done: bool = False

    def reaches(self, chat: ChatId) -> bool:
        return self.chat in ("", str(chat))

    def covers(self, message: Message) -> bool:
        """Their own lines, and the bot's replies to them."""
        return self.user in (message.user, message.to_user) and message.time <= self.time


class _Requests(Record):
    requests: list[Erasure] = Field(default_factory=list)


class Forgotten:
    def __init__(self, store: Store) -> None:
        self._document = store.document("forgotten.json", _Requests)
        self.path = self._document.path
        self._read: tuple[Stamp, list[Erasure]] = None, []

    def requests(self) -> list[Erasure]:
        if (current := stamp(self._document.path)) != self._read[0]:
            try:
                self._read = current, self._document.read().requests
            except DamagedFile as damage:
                raise DamagedFile(damage.path, damage.cause, _REMEDY) from None
        return self._read[1]

    def in_chat(self, chat: ChatId) -> list[Erasure]:
        return [request for request in self.requests() if request.reaches(chat)]

    def has(self, chat: ChatId, user: str, written: datetime) -> bool:
        """Whether what this person wrote at that time must not be stored."""
        return any(each.user == user and written <= each.time for each in self.in_chat(chat))

    def save(self, erasure: Erasure) -> None:
        """Add a request, or record its progress."""

        def identity(request: Erasure) -> object:
            return request.user, request.chat, request.time

        with self._document.edit() as stored:
            others = [each for each in stored.requests if identity(each) != identity(erasure)]
            stored.requests = [*others, erasure]
