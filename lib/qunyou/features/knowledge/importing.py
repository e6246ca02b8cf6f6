"""From sources to the library: read them all, change the file once, then index and embed."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from qunyou.errors import QunyouError
from qunyou.features.knowledge import sources
from qunyou.features.knowledge.entries import Entry, Line
from qunyou.features.knowledge.finding import Library
from qunyou.features.knowledge.merging import Counts, merge
from qunyou.features.knowledge.reading import FORMATS, Reading, format_of, read
from qunyou.features.knowledge.settings import KnowledgeSettings
from qunyou.features.knowledge.sources import Source
from qunyou.plugin import Bot, ChatId

PIPED = "standard input"
MOST_UNREAD = 20_000
# A bar for a stage of the work, given its name and total: `Invocation.progress` is one.
Bars = Callable[[str, float | None], AbstractContextManager[Callable[[float], None]]]


def _no_bars(about: str, total: float | None) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda amount: None)


@dataclass(frozen=True)
class Skip:
    file: str
    line: int
    cause: str


@dataclass
class Imported:
    added: int = 0
    unchanged: int = 0
    replaced: int = 0
    removed: int = 0
    skipped: list[Skip] = field(default_factory=list)
    # Sources that couldn't be read at all. Their old entries stay.
    errors: list[str] = field(default_factory=list)
    embedded: int = 0
    # Credits, and why embedding stopped early.
    notes: list[str] = field(default_factory=list)


class Import:
    """Gather sources with `take` and `take_reading`, then `finish`."""

    def __init__(self, bot: Bot, chat: ChatId | None = None, encoding: str = "") -> None:
        self._bot, self._chat, self._encoding = bot, str(chat or ""), encoding
        self._whole: dict[str, list[Entry]] = {}
        self._additions: dict[str, list[Entry]] = {}
        self._unread = ""
        self.result = Imported()

    def take(self, given: str, kind: str = "") -> None:
        """A file, a folder, `-`, an address or `chime`."""
        for fetch in self._fetchers(given, kind):
            self.take_source(fetch)

    def take_source(self, fetch: Callable[[], Source]) -> None:
        try:
            source = fetch()
            encoding = "" if source.name == sources.CHIME else self._encoding
            reading = read(source.name, source.data, source.format, encoding)
        except QunyouError as error:
            self.result.errors.append(str(error))
            return
        self.take_reading(source.name, reading, whole=source.name != PIPED)
        self.result.notes += [sources.CHIME_CREDIT] if source.name == sources.CHIME else []

    def take_reading(self, name: str, reading: Reading, *, whole: bool) -> None:
        self.result.skipped += [Skip(name, each.line, each.cause) for each in reading.skipped]
        self._unread += reading.unread[: max(MOST_UNREAD - len(self._unread), 0)]
        if not reading.drafts:
            self.result.errors.append(f"{name}: it holds no entries. See docs/knowledge.md.")
            return
        # One file may be given to several chats, and each copy then changes by itself.
        label = f"{name} ({self._chat})" if self._chat else name
        entries = [Entry(d.title, d.text, d.kind, self._chat or d.chat) for d in reading.drafts]
        (self._whole if whole else self._additions)[label.encode(errors="replace").decode()] = (
            entries
        )

    def finish(
        self,
        *,
        dry_run: bool = False,
        bars: Bars = _no_bars,
        more: dict[str, Any] | None = None,
        most_embedded: int | None = None,
    ) -> Imported:
        library, result = self._bot.shared(Library), self.result
        if not (self._whole or self._additions):
            return result
        change = partial(self._merged, more=more)
        if dry_run:
            change(list(library.file.lines()))
            return result
        library.file.rewrite(change)
        with bars("Indexing", result.added + result.replaced) as advance:
            library.refresh(advance)
        with bars("Embedding", result.added + result.replaced or None) as advance:
            filled = library.meanings.fill(most_embedded, advance)
        result.embedded = filled.added
        if filled.error:
            result.notes.append(
                f"Embedding stopped: {filled.error} Words find every entry meanwhile. "
                "The tick, or importing again, goes on from here."
            )
        return result

    def _merged(self, lines: list[Line], more: dict[str, Any] | None) -> list[Line]:
        for offered, whole in ((self._whole, True), (self._additions, False)):
            if offered:
                lines, counts = merge(lines, offered, whole=whole, more=more, unread=self._unread)
                self._count(counts)
        return lines

    def _count(self, counts: Counts) -> None:
        self.result.added += counts.added
        self.result.unchanged += counts.unchanged
        self.result.replaced += counts.replaced
        self.result.removed += counts.removed

    def _fetchers(self, given: str, kind: str) -> Iterator[Callable[[], Source]]:
        if given == "-":
            yield partial(sources.from_stream, PIPED, sys.stdin.buffer, kind)
        elif given.lower() == sources.CHIME:
            yield partial(sources.chime, self._bot.settings.of(KnowledgeSettings).chime_urls)
        elif sources.is_address(given):
            yield partial(sources.from_address, given, kind)
        elif not (given and (path := Path(given)).is_dir()):
            yield partial(sources.from_file, Path(given), kind)
        elif files := list(sources.files_in(path)):
            self._note_folder(path)
            yield from (partial(sources.from_file, each, kind) for each in files)
        else:
            self.result.errors.append(
                f"{given}: it has no file of these kinds: {', '.join(FORMATS)}."
            )

    def _note_folder(self, folder: Path) -> None:
        for path in sources.files_in(folder, sources.is_old_office):
            self.result.skipped.append(Skip(str(path), 1, "save it as .xlsx or .docx first"))
        inside = f"{folder.resolve()}{os.sep}"
        known = {name for each in self._bot.shared(Library).file.entries() for name in each.sources}
        suffix = f" ({self._chat})" if self._chat else ""
        for name in sorted(known):
            path = Path(name.removesuffix(suffix))
            if name.startswith(inside) and format_of(path.name) and not path.exists():
                self.result.notes.append(
                    f"{path} is gone, and its entries stay. "
                    "`qunyou knowledge remove --source` takes them out."
                )
