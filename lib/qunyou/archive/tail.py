"""The newest messages of a chat, held in memory so that a line costs no reading."""

from collections import deque
from datetime import UTC, datetime

from qunyou.messages import Message

TAIL_MESSAGES = 200
MOST_NAMES = 3000


class Tail:
    def __init__(self, newest: list[Message], last_seq: int) -> None:
        self.messages: deque[Message] = deque()
        self.names: dict[str, str] = {}
        self.last_seq = last_seq
        self._identities: set[object] = set()
        # No message that has left the tail is later than this; those as late are still known.
        self._horizon = datetime.min.replace(tzinfo=UTC)
        self._at_horizon: set[object] | None = set()
        for message in newest:
            self.add(message)
        if len(newest) == TAIL_MESSAGES:
            # The bot's own lines have our clock's time, which may be far from the others'.
            first = next((each for each in newest if not each.from_bot), newest[0])
            self._horizon, self._at_horizon = first.time, None

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self._identities.add(message.identity)
        self.last_seq = max(self.last_seq, message.seq)
        if message.name and len(self.names) < MOST_NAMES:
            self.names[message.user] = message.name
        if len(self.messages) > TAIL_MESSAGES:
            gone = self.messages.popleft()
            self._identities.discard(gone.identity)
            if gone.time > self._horizon:
                self._horizon, self._at_horizon = gone.time, set()
            if gone.time == self._horizon and self._at_horizon is not None:
                self._at_horizon.add(gone.identity)

    def has(self, message: Message, *, late: bool) -> bool | None:
        """Whether the message is archived; None if it is too old for the tail to tell."""
        if message.identity in self._identities:
            return True
        if late and len(self.messages) == TAIL_MESSAGES:
            return None
        if message.time > self._horizon:
            return False
        if message.time == self._horizon and self._at_horizon is not None:
            return message.identity in self._at_horizon
        return None
