"""What was taken back from a chat, by a recall or a request to be forgotten."""

import re
from dataclasses import dataclass

from qunyou.features.memory.entries import Entry, Memory
from qunyou.plugin import Chat, ChatId, Erasure, Message

SHORTEST_NAME = 2


@dataclass(frozen=True)
class Withdrawn:
    chat: ChatId
    erasures: list[Erasure]
    recalled: frozenset[int]

    @classmethod
    def of(cls, chat: Chat) -> "Withdrawn":
        seqs = (line.get("seq") for line in chat.archive.erased.read())
        recalled = frozenset(seq for seq in seqs if isinstance(seq, int))
        return cls(chat.id, chat.bot.archive.forgotten.in_chat(chat.id), recalled)

    def covers(self, message: Message) -> bool:
        return message.seq in self.recalled or any(each.covers(message) for each in self.erasures)

    def scrub(self, memory: Memory) -> bool:
        """Take out what may no longer be kept, and tell whether there was any."""
        changed = bool(memory.remove(lambda e: not e.by_hand and self.recalled & {*e.sources}))
        for erasure in self.erasures:
            changed |= self._forget(memory, erasure)
        return changed

    def _forget(self, memory: Memory, erasure: Erasure) -> bool:
        user = erasure.user
        names = {memory.names().get(user, ""), erasure.names.get(str(self.chat), "")}
        names = {name for name in names if len(name) >= SHORTEST_NAME}
        own_chat = self.chat == ChatId("private", user)
        number = re.compile(rf"(?<![0-9A-Za-z]){re.escape(user)}(?![0-9A-Za-z])")

        def is_theirs(entry: Entry) -> bool:
            if erasure.done and entry.updated > erasure.time:
                return False
            # Another member may go by the same name, so it counts only where nobody is on record.
            named = any(name in entry.text for name in names) and not entry.owner
            return (
                own_chat
                or user in (entry.user, *entry.people)
                or (named and not entry.people)
                or bool(number.search(entry.text))
            )

        changed = bool(memory.remove(is_theirs))
        if not erasure.done and user in memory.names():  # Notes typed under their heading.
            memory.blocks = [block for block in memory.blocks if block.user != user]
            changed = True
        return changed
