"""One chat's archive: `chats/CHAT/archive/DAY.jsonl`."""

import bisect
import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import islice
from typing import Any

from qunyou.archive.forgotten import Erasure, Forgotten
from qunyou.archive.imports import FIRST_IMPORTED_SEQ, Imports, is_imported
from qunyou.archive.numbered import messages_after, messages_in
from qunyou.archive.quotations import Quotations
from qunyou.archive.tail import TAIL_MESSAGES, Tail
from qunyou.clock import Clock
from qunyou.messages import ChatId, Message
from qunyou.store import DailyLogs, Lock, Log, Record, Stamp, Store, stamp

# How far back a quoted or recalled message is looked for.
LOOK_BACK = timedelta(days=7)


class _Marks(Record):
    # Written before lines are removed, so that their numbers are never given out again.
    last_seq: int = 0
    last_imported_seq: int = 0


class Archive:
    def __init__(self, store: Store, clock: Clock) -> None:
        self.forgotten = Forgotten(store)
        self._store, self._clock = store, clock
        self._chats: dict[ChatId, ChatArchive] = {}

    def of(self, chat: ChatId) -> "ChatArchive":
        return self._chats.get(chat) or self._chats.setdefault(
            chat, ChatArchive(self._store, chat, self._clock, self.forgotten)
        )

    def chats(self) -> list[ChatId]:
        """Every chat that has anything stored."""
        found = []
        for folder in self._store.chat_folders():
            with contextlib.suppress(ValueError):  # Someone's own folder.
                found.append(ChatId.from_folder(folder.name))
        return found


class ChatArchive:
    def __init__(self, store: Store, chat: ChatId, clock: Clock, forgotten: Forgotten) -> None:
        self.chat = chat
        self._store, self._clock, self._forgotten = store, clock, forgotten
        self._name = f"chats/{chat.folder}/archive"
        self.logs = DailyLogs(store.root / self._name)
        self._guard = threading.RLock()
        self._tail: Tail | None = None
        self._newest: Log | None = None
        self._stamps: tuple[Stamp, Stamp] = None, None

    @cached_property
    def erased(self) -> Log:
        """The `seq` of each line whose text was taken back, for indexes to follow."""
        return Log(self.logs.folder.with_name("erased.jsonl"))

    @cached_property
    def imports(self) -> Imports:
        """Lines from chat logs. They are no part of `recent`, `after` or `last_seq`."""
        return Imports(self.logs.folder / "imports")

    @property
    def import_lock(self) -> Lock:
        """Held for the whole of an import; the listener never waits for it."""
        return self._store.lock(f"{self._name}/imports")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with self._guard, self._store.lock(self._name).held():
            yield

    def append(self, messages: Iterable[Message], *, late: bool = False) -> list[Message]:
        """Store and number those that are neither duplicates nor forgotten; return them.

        `late` ones come from history, out of order, so the tail alone can't tell that they are new.
        """
        messages = list(messages)
        with self.locked():
            tail, erasures = self._current(), self._forgotten.in_chat(self.chat)
            stored = self._stored_among(messages, tail, late=late)
            new: dict[object, Message] = {}
            for message in messages:
                identity = message.identity if _may_come_twice(message) else id(message)
                known = identity in new or identity in stored
                if not known and not any(erasure.covers(message) for erasure in erasures):
                    new[identity] = message
                    message.seq = tail.last_seq + len(new)
            if new:
                log = self.logs.on(self._clock.now().astimezone(UTC).date())
                # If the clock went back, stay in the newest file: files are in the order of `seq`.
                if self._newest and self._newest.path.name >= log.path.name:
                    log = self._newest
                log.append([message.to_record() for message in new.values()])
                self._newest = log
                self._stamps = self._take_stamps()
                for message in new.values():
                    tail.add(message)
            return list(new.values())

    def add_imported(self, messages: list[Message]) -> int:
        """Store, all or none, those that are not forgotten. The caller holds `import_lock`."""
        with self.locked():
            erasures = self._forgotten.in_chat(self.chat)
            kept = [each for each in messages if not any(e.covers(each) for e in erasures)]
            if kept:
                with self._store.document(f"{self._name}.json", _Marks).edit() as marks:
                    last = max(marks.last_imported_seq, self.imports.last_seq())
                    for seq, message in enumerate(kept, max(last + 1, FIRST_IMPORTED_SEQ)):
                        message.seq = marks.last_imported_seq = seq
                self.imports.write([message.to_record() for message in kept])
            return len(kept)

    def recent(self, count: int = TAIL_MESSAGES) -> list[Message]:
        """Up to the last 200 messages, oldest first, recalled ones and commands included."""
        with self._guard:
            return list(self._current().messages)[-count:]

    def last_seq(self) -> int:
        with self._guard:
            return self._current().last_seq

    def names(self) -> dict[str, str]:
        """The latest name of each person heard lately."""
        with self._guard:
            return dict(self._current().names)

    def newest_first(self, containing: bytes = b"", since: date = date.min) -> Iterator[Message]:
        """Read from the files, a block at a time: stopping early costs little."""
        return messages_in(self.logs.backwards(containing, since=since), self.logs.folder)

    def after(self, seq: int) -> Iterator[Message]:
        """Every live message with a greater `seq`, oldest first."""
        days = self.logs.days()
        for day in days[self._day_of(seq + 1, days) :]:
            yield from messages_after(self.logs.on(day), seq)

    def before(self, seq: int = 0) -> Iterator[Message]:
        """Back from a line, or from the newest: the live lines, and then the imported ones."""
        if not is_imported(seq):
            days = self.logs.days()
            for day in reversed(days[: self._day_of(seq, days) + 1] if seq else days):
                lines = messages_in(self.logs.on(day).backwards(), self.logs.folder)
                yield from (each for each in lines if not seq or each.seq < seq)
        yield from self.imports.before(seq if is_imported(seq) else 0)

    def at(self, seq: int) -> Message | None:
        """Any line, live or imported."""
        if is_imported(seq):
            lines = self.imports.after(seq - 1)
        elif not (recent := self.recent()) or seq >= recent[0].seq:
            return next((message for message in reversed(recent) if message.seq == seq), None)
        else:
            lines = self.after(seq - 1)
        return next((each for each in islice(lines, 1) if each.seq == seq), None)

    def find(self, message_id: str, *, author: str = "") -> Message | None:
        """The newest message with this network id, from the last week."""

        def matches(message: Message) -> bool:
            return message.id == message_id and author in ("", message.user)

        recent = self.recent()
        found = next(filter(matches, reversed(recent)), None)
        if found or len(recent) < TAIL_MESSAGES:
            return found
        older = self.newest_first(_needle(message_id), (self._clock.now() - LOOK_BACK).date())
        return next(filter(matches, older), None)

    def amend(self, seq: int, **fields: Any) -> None:
        """Change fields of one stored line."""

        def change(entry: dict[str, Any]) -> dict[str, Any]:
            if entry.get("seq") != seq:
                return entry
            amended = replace(Message.from_record(entry), **fields).to_record()
            return {key: value for key, value in entry.items() if key not in fields} | amended

        with self.locked():
            if days := self.logs.days():
                self.logs.on(days[self._day_of(seq, days)]).rewrite(change)
                self._tail = None

    def recall(self, message_id: str, *, author: str = "") -> Message | None:
        """Blank a message on disk, at once. Returns it as it was."""
        message = self.find(message_id, author=author) or self.find(message_id)
        if message and not message.recalled:
            with self.locked():
                self.erased.append([{"seq": message.seq}])
            self.amend(message.seq, text="", segments=(), mentions=(), recalled=True)
        return message

    def files(self) -> list[Log]:
        """The days' logs and the imported ones."""
        return [Log(path) for path in sorted(self.logs.folder.rglob("*.jsonl"))]

    def name_of(self, user: str) -> str:
        """What they last went by in a live line, however long ago."""
        theirs = (each for each in self.newest_first(_needle(user)) if each.user == user)
        return next((each.name for each in theirs), "")

    def covered_by(self, erasure: Erasure) -> list[int]:
        """Their lines and the replies to them, and the bot's other lines that may repeat them."""

        def stored(needle: bytes) -> Iterator[Message]:
            entries = (entry for log in self.files() for entry in log.backwards(needle))
            return (m for m in messages_in(entries, self.logs.folder) if m.time <= erasure.time)

        if self.chat == ChatId("private", erasure.user):
            return [each.seq for each in stored(b"")]
        seqs, quotations, first = set(), Quotations(), erasure.time
        for message in filter(erasure.covers, stored(_needle(erasure.user).strip(b'"'))):
            seqs.add(message.seq)
            first = min(first, message.time)
            if message.user == erasure.user:
                quotations.add(message)
        for line in stored(b'"from_bot"') if seqs else ():
            # A command's reply may list what was learnt from them, in other words.
            listing = line.kind == "command" and line.time >= first
            if line.from_bot and (listing or quotations.are_in(line)):
                seqs.add(line.seq)
        return sorted(seqs)

    def erase(self, erasure: Erasure) -> None:
        listed = set(erasure.seqs.get(str(self.chat), ()))

        def keep(entry: dict[str, Any]) -> dict[str, Any] | None:
            if isinstance(seq := entry.get("seq"), int) and seq in listed:
                return None
            theirs = erasure.user in (str(entry.get("user")), str(entry.get("to_user")))
            read = list(messages_in([entry], self.logs.folder)) if theirs else []
            return None if theirs and all(map(erasure.covers, read)) else entry

        self._remove(lambda log: log.rewrite(keep, keep_torn=False), self.files())

    def drop_before(self, first_kept: date) -> int:
        old = [self.logs.on(day) for day in self.logs.days() if day < first_kept.isoformat()]
        self._remove(lambda log: log.path.unlink(missing_ok=True), old)
        start = datetime.combine(first_kept, time(), UTC)

        def keep(entry: dict[str, Any]) -> dict[str, Any] | None:
            read = messages_in([entry], self.imports.folder)
            return None if any(each.time < start for each in read) else entry

        self._remove(lambda log: log.rewrite(keep), self.imports.reaching_before(start))
        return len(old)

    def _remove(self, remove: Callable[[Log], object], logs: list[Log]) -> None:
        for log in logs:  # A file at a time, so that the listener never waits long.
            with self.locked():
                last_seq = self._current().last_seq
                with self._store.document(f"{self._name}.json", _Marks).edit() as marks:
                    marks.last_seq = last_seq
                remove(log)
                self._tail = None
        for leftover in self.logs.folder.rglob(".*.tmp"):
            with self.locked():
                leftover.unlink(missing_ok=True)

    def _take_stamps(self) -> tuple[Stamp, Stamp]:
        return stamp(self.logs.folder), stamp(self._newest.path) if self._newest else None

    def _current(self) -> Tail:
        """The tail, read again if another process or an editor has changed the files."""
        if self._tail is None or self._take_stamps() != self._stamps:
            folder, days = stamp(self.logs.folder), self.logs.days()
            self._newest = self.logs.on(days[-1]) if days else None
            self._tail = None
            self._stamps = folder, self._take_stamps()[1]
            newest = list(islice(self.newest_first(), TAIL_MESSAGES))[::-1]
            marks = self._store.document(f"{self._name}.json", _Marks).read()
            self._tail = Tail(newest, marks.last_seq)
        return self._tail

    def _stored_among(self, messages: Sequence[Message], tail: Tail, *, late: bool) -> set[object]:
        """Their identities. The files are read once at most, and only if the tail is in doubt."""
        verdicts = [(each, tail.has(each, late=late)) for each in filter(_may_come_twice, messages)]
        stored: set[object] = {each.identity for each, known in verdicts if known}
        if doubtful := {each.identity: each for each, known in verdicts if known is None}:
            first = min(doubtful.values(), key=lambda each: each.time)
            needle = _needle(first.id) if len(doubtful) == 1 else b""
            lines = self.newest_first(needle, first.time.date() - timedelta(days=1))
            stored.update(each.identity for each in lines if each.identity in doubtful)
        return stored

    def _day_of(self, seq: int, days: list[str]) -> int:
        """The index of the last day that starts at or before `seq`."""

        def first_seq(index: int) -> int:
            # An emptied day counts as the next one that has lines.
            entries = (entry for day in days[index:] for entry in self.logs.on(day).read())
            return next((each.seq for each in messages_in(entries, self.logs.folder)), seq + 1)

        return max(bisect.bisect_right(range(len(days)), seq, key=first_seq) - 1, 0)


def _may_come_twice(message: Message) -> bool:
    """What we sent ourselves is recorded once, whatever id the protocol end gave it."""
    return bool(message.id) and not message.cause


def _needle(value: str) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
