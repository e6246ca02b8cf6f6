"""`unrecorded.json`: the people who asked, with #别记录我, not to be recorded in any chat."""

import contextlib
import re

from pydantic import Field

from qunyou.errors import DamagedFile
from qunyou.plugin import Bot
from qunyou.store import Record, Stamp, stamp


class _People(Record):
    users: list[str] = Field(default_factory=list)


class Unrecorded:
    """`users` is held in memory, so that asking costs a line no file access."""

    def __init__(self, bot: Bot) -> None:
        self.file = bot.store.document("unrecorded.json", _People)
        self.users = frozenset[str]()
        self._bot = bot
        self._stamp: Stamp = None
        self.refresh()

    def refresh(self) -> frozenset[str]:
        if (current := stamp(self.file.path)) != self._stamp:
            try:
                self.users = frozenset(self.file.read().users)
            except DamagedFile as damage:  # Their wish outlasts the file's syntax.
                self._bot.failed("memory", damage)
                with contextlib.suppress(OSError):
                    numbers = re.findall(rb"[0-9]{5,}", self.file.path.read_bytes())
                    self.users |= {number.decode() for number in numbers}
            self._stamp = current
        return self.users

    def set(self, user: str, *, unrecorded: bool) -> None:
        with self.file.edit() as people:
            people.users = sorted({*people.users, user} if unrecorded else {*people.users} - {user})
        self.refresh()
