"""A cache of the chats where a guard holds, so that an idle tick opens none of their files."""

import contextlib
import json
import os
from typing import NamedTuple

from qunyou.features.proactive.rules import Rules
from qunyou.plugin import Chat
from qunyou.store import Store, write_atomic


class Rest(NamedTuple):
    """The reason stands from `since` to `until`, while the files and `conditions` are the same."""

    reason: str
    since: float
    until: float
    conditions: str
    # The archive's newest day, and the stamps of the chat's files.
    day: str
    stamps: str


class Rests:
    """Only the holder of the tick's lock may save it."""

    def __init__(self, store: Store) -> None:
        self._path = store.cache / "resting.json"
        self._chats = f"{store.root / 'chats'}{os.sep}"
        self._stored: dict[str, Rest] = {}
        self._kept: dict[str, Rest] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            stored = json.loads(self._path.read_bytes())
            self._stored = {chat: Rest(*fields) for chat, fields in stored.items()}

    def stamps(self, chat: Chat, rules: Rules, day: str) -> str:
        """The folder's own stamp covers the other features' documents, such as the mutes."""
        # Plain strings, since `Path` would cost more than the system calls do.
        folder, elsewhere = self._chats + chat.id.folder, rules.settings.state_file
        state = chat.bot.home.resolve(elsewhere) if elsewhere else f"{folder}/proactive.json"
        stamps = []
        for path in (folder, state, f"{folder}/archive", f"{folder}/archive/{day}.jsonl"):
            try:
                found = os.stat(path)  # noqa: PTH116
                stamps.append(f"{found.st_size}:{found.st_mtime_ns}")
            except OSError:
                stamps.append("")
        return " ".join(stamps)

    def reason(self, chat: Chat, rules: Rules, now: float, conditions: str) -> str:
        """Why the chat rests; empty if it has to be looked at."""
        rest = self._stored.get(name := str(chat))
        if not (rest and rest.conditions == conditions and rest.since <= now < rest.until):
            return ""
        if rest.stamps != self.stamps(chat, rules, rest.day):
            return ""
        self._kept[name] = rest
        return rest.reason

    def add(self, chat: Chat, rest: Rest) -> None:
        self._kept[str(chat)] = rest

    def save(self) -> None:
        if self._kept != self._stored:
            write_atomic(self._path, json.dumps(self._kept).encode())
