"""A JSONL file that grows by whole lines."""

import atexit
import contextlib
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from qunyou.errors import WriteFailed
from qunyou.store.files import BINARY, open_private, sync_folder, write_atomic

log = logging.getLogger(__name__)

Entry = dict[str, Any]
BLOCK_BYTES = 65536
SYNC_SECONDS = 0.5

_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def encode(entry: Entry) -> bytes:
    return _to_json(entry).encode(errors="replace") + b"\n"


class Log:
    """Writers hold the lock of the store that the log belongs to. Readers need none."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, entries: Iterable[Entry]) -> None:
        """Add all of the entries, or none."""
        try:
            descriptor = open_private(self.path, os.O_RDWR | os.O_APPEND)
            try:
                _append(descriptor, b"".join(map(encode, entries)))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise WriteFailed(self.path, error) from error
        sync_soon(self.path)

    def read(self) -> Iterator[Entry]:
        return (entry for entry, _ in self.read_from(0))

    def read_from(self, offset: int) -> Iterator[tuple[Entry, int]]:
        """Entries from a byte offset on, each with the offset just after it."""
        for line in self._lines(offset):
            offset += len(line)
            if (entry := self._decode(line)) is not None:
                yield entry, offset

    def backwards(self, containing: bytes = b"") -> Iterator[Entry]:
        """Entries, newest first. Only lines with the given bytes are parsed."""
        size = self.path.stat().st_size if self.path.exists() else 0
        partial = b""
        for end in range(size, 0, -BLOCK_BYTES):
            start = max(end - BLOCK_BYTES, 0)
            lines = (self._block(start, end - start) + partial).splitlines(keepends=True)
            partial = lines.pop(0) if start and lines else b""
            for line in reversed(lines):
                if containing in line and (entry := self._decode(line)) is not None:
                    yield entry

    def rewrite(
        self, change: Callable[[Entry], Entry | None], *, keep_torn: bool = True
    ) -> list[Entry]:
        """Replace each entry by what `change` returns: itself, a new one, or None to drop it.

        Returns the entries that changed, as they were. With none, the file is not touched.
        """
        changed: list[Entry] = []
        replacements: dict[int, bytes] = {}
        for number, line in enumerate(self._lines(0)):
            if (entry := self._decode(line)) is None:
                if not keep_torn:
                    replacements[number] = b""
            elif (new := change(entry)) is not entry:
                changed.append(entry)
                replacements[number] = b"" if new is None else encode(new)
        if replacements:
            lines = enumerate(self._lines(0))
            write_atomic(self.path, (replacements.get(number, line) for number, line in lines))
        return changed

    def _block(self, start: int, size: int) -> bytes:
        # Opened for each block: on Windows, a file held open can't be replaced.
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)
        return b""

    def _lines(self, offset: int) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(offset)
            yield from file

    def _decode(self, line: bytes) -> Entry | None:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(entry := json.loads(line), dict):
                return entry
        # A last line with no ending may be an append in progress.
        if line.strip() and line.endswith(b"\n"):
            warn_of_bad_line(self.path)
        return None


@lru_cache(maxsize=256)
def warn_once(text: str) -> None:
    log.warning("%s", text)


def warn_of_bad_line(path: Path) -> None:
    warn_once(f"{path} has a torn or foreign line, which is skipped. You may delete that line.")


def _append(descriptor: int, data: bytes) -> None:
    size = os.lseek(descriptor, 0, os.SEEK_END)
    if size:
        os.lseek(descriptor, -1, os.SEEK_END)
        if os.read(descriptor, 1) != b"\n":
            data = b"\n" + data
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        os.ftruncate(descriptor, size)
        raise


def sync_now(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | BINARY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        sync_folder(path.parent)
    except FileNotFoundError:
        return
    except OSError as error:
        raise WriteFailed(path, error) from error


class _Syncer:
    """Puts appended lines on the disk within a second, without making the writer wait."""

    def __init__(self) -> None:
        self._unsynced: set[Path] = set()
        self._guard = threading.Lock()
        self._running = False
        atexit.register(self.sync)

    def add(self, path: Path) -> None:
        with self._guard:
            self._unsynced.add(path)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="sync", daemon=True).start()

    def sync(self) -> None:
        with self._guard:
            paths, self._unsynced = self._unsynced, set()
        for path in paths:
            try:
                sync_now(path)
            except WriteFailed as error:
                log.error("%s", error)

    def _run(self) -> None:
        while True:
            time.sleep(SYNC_SECONDS)
            self.sync()
            with self._guard:
                if not self._unsynced:
                    self._running = False
                    return


_syncer = _Syncer()
sync_soon, sync_logs = _syncer.add, _syncer.sync
