"""What is to be sent, and what became of it: a file for each item, named after its key."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from qunyou.errors import DamagedFile, WriteFailed
from qunyou.messages import ChatId
from qunyou.networks import Bubble
from qunyou.settings.fields import ChatName
from qunyou.store import Document, Record, Store
from qunyou.store.files import make_folder, replace

KEYS_KEPT = timedelta(days=7)

State = Literal["pending", "sending", "sent", "unknown", "failed", "dropped"]


class Part(Record):
    state: State = "pending"
    # Removed when the item is finished, so that the outbox is no second copy of the chat.
    bubble: Bubble | None = None
    # Plainer bubbles that take its place if it is refused.
    instead: list[Bubble] = Field(default_factory=list)
    # Seconds to wait after the bubble before it, in place of the time that typing would take.
    pause: float = 0
    tried: AwareDatetime | None = None
    refusals: int = 0
    id: str = ""


class Terms(Record):
    """The conditions of a send. All are checked at the moment of sending."""

    # The `seq` that it answers, and whose. It is dropped if that message is recalled.
    answers: int = 0
    to_user: str = ""
    # Quote the answered message if others have come between.
    may_quote: bool = False
    # Dropped if anyone writes after this `seq`; with `each_bubble`, also once it has begun.
    only_if_quiet_since: int | None = None
    each_bubble: bool = False
    # The bot's housekeeping, such as a command's reply: goes out where talk is switched off.
    official: bool = False
    # Must arrive: waits out a mute, is retried if refused, and the owner hears if it is in doubt.
    durable: bool = False
    # Given to its lines in the archive; "command" keeps them out of prompts.
    kind: str = ""


class Item(Record):
    key: str
    chat: ChatName
    created: AwareDatetime
    expires: AwareDatetime
    terms: Terms = Field(default_factory=Terms)
    parts: list[Part] = Field(default_factory=list)
    why: str = ""

    @property
    def chat_id(self) -> ChatId:
        return ChatId.parse(self.chat)

    @property
    def next_part(self) -> int | None:
        waiting = (n for n, part in enumerate(self.parts) if part.state in ("pending", "sending"))
        return next(waiting, None)

    @property
    def outcome(self) -> State:
        """Once finished, the best that happened to any of its bubbles."""
        if self.next_part is not None:
            return "pending"
        states = {part.state for part in self.parts}
        best: tuple[State, ...] = ("sent", "unknown", "failed")
        return next((state for state in best if state in states), "dropped")

    def drop_rest(self, why: str) -> None:
        self.why = why
        for part in self.parts:
            if part.state == "pending":
                part.state = "dropped"


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.waiting_folder = store.root / "outbox" / "waiting"
        self.done_folder = store.root / "outbox" / "done"

    def find(self, key: str) -> Item | None:
        name = file_name(key)
        return self.read(self.waiting_folder / name) or self.read(self.done_folder / name)

    def knows(self, key: str) -> bool:
        name = file_name(key)
        return (self.waiting_folder / name).exists() or (self.done_folder / name).exists()

    def add(self, item: Item) -> bool:
        """False, and nothing done, if the key is known."""
        folder = self.done_folder if item.next_part is None else self.waiting_folder
        document = self._document(folder / file_name(item.key))
        with document.lock.held():
            if self.knows(item.key):
                return False
            document.write(item)
        return True

    def change(self, key: str, change: Callable[[Item], object]) -> Item | None:
        """Change an item as it stands on disk. A finished one loses its text and moves to done/."""
        waiting, done = self.waiting_folder / file_name(key), self.done_folder / file_name(key)
        with self._document(waiting).lock.held():
            path = waiting if waiting.exists() else done
            if (item := self.read(path)) is None:
                return None
            change(item)
            finished = item.next_part is None
            for part in item.parts if finished else ():
                part.bubble, part.instead = None, []
            self._document(path).write(item)
            if finished and path == waiting:
                try:
                    make_folder(self.done_folder)
                    replace(waiting, done)
                except OSError as error:
                    raise WriteFailed(done, error) from error
            return item

    def read(self, path: Path) -> Item | None:
        try:
            return self._document(path).read() if path.exists() else None
        except DamagedFile:
            if path.exists():
                raise
            return None  # It moved to done/ just now.

    def waiting_files(self) -> list[Path]:
        return _files(self.waiting_folder)

    def items(self, *, done: bool = False) -> Iterator[Item]:
        """The readable items that wait, or that are finished."""
        for path in _files(self.done_folder if done else self.waiting_folder):
            with contextlib.suppress(DamagedFile):
                if item := self.read(path):
                    yield item

    def prune(self, now: datetime) -> None:
        for item in self.items():
            if item.expires < now - timedelta(hours=1):  # No process that can send it has run.
                self.change(item.key, _abandon)
        for item in self.items(done=True):
            if max(item.created, min(item.expires, now)) < now - KEYS_KEPT:
                (self.done_folder / file_name(item.key)).unlink(missing_ok=True)

    def forget(self, user: str, reaches: Callable[[ChatId], bool]) -> None:
        """The keys stay, so that nothing is sent again."""

        def scrub(item: Item) -> None:
            _abandon(item)
            item.terms.to_user, item.why = "", "forgotten"

        for item in (*self.items(), *self.items(done=True)):
            if item.terms.to_user == user and reaches(item.chat_id):
                self.change(item.key, scrub)
        for leftover in self.waiting_folder.glob(".*.tmp"):
            with self._document(leftover.with_name(leftover.name[1:])).lock.held():
                leftover.unlink(missing_ok=True)

    def _document(self, path: Path) -> Document[Item]:
        # Sixteen locks: chats seldom wait for each other, and lock files don't pile up.
        return Document(path, self._store.lock(f"outbox-{path.name[0]}"), Item)


def _abandon(item: Item) -> None:
    item.drop_rest("expired")
    for part in item.parts:
        if part.state == "sending":
            part.state = "unknown"


def file_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:24] + ".json"


def _files(folder: Path) -> list[Path]:
    with contextlib.suppress(FileNotFoundError):
        return [path for path in folder.iterdir() if path.suffix == ".json"]
    return []
