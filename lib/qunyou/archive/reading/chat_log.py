"""A file of messages. Its contents tell its format, whatever its name."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from qunyou.archive.reading.qq_text import read_qq_text
from qunyou.archive.reading.records import read_record
from qunyou.archive.reading.source import BadLog, Source, not_json
from qunyou.errors import UsageError
from qunyou.messages import Message

_EXPORT = re.compile(
    r'\{ *(\n|"(metadata|chatInfo|statistics|messages|chunked|exportOptions|avatars)")'
)
_TITLED_JSON = re.compile(r'(?:[^\n\d].*\n+){1,3}[\[{]\s*["{]')
_ARRAY = re.compile(r"\[\s*[{\]]")


@dataclass(frozen=True)
class ChatLog:
    """Iterate for its messages, in the file's order. Raises BadLog at the first fault.

    `path` may be a chunked export's folder. Times with no offset are in `zone`. `conversation`
    picks one from a QQ text that holds several.
    """

    path: Path
    zone: tzinfo
    encoding: str = "utf-8"
    conversation: str = ""

    def __iter__(self) -> Iterator[Message]:
        path = self.path / "manifest.json" if self.path.is_dir() else self.path
        return self._read(path, self._any_format)

    def _read(self, path: Path, read: Callable[[Source], Iterator[Message]]) -> Iterator[Message]:
        try:
            try:
                file = path.open(encoding=self.encoding, errors="surrogateescape")
            except LookupError:
                raise UsageError(
                    f"--encoding {self.encoding} is unknown. Try utf-8, gb18030 or utf-16."
                ) from None
            with file:
                yield from read(Source(path, file))
        except OSError as error:
            raise BadLog(path, 0, f"can't be read ({error.strerror}). Check the path") from None

    def _any_format(self, source: Source) -> Iterator[Message]:
        start = source.start()
        if _EXPORT.match(start):
            yield from self._export(source)
        elif _ARRAY.match(start):
            yield from self._array(source)
        elif start.startswith("{"):
            yield from self._lines(source)
        elif _TITLED_JSON.match(start):
            raise source.error("other text stands before the JSON. Delete it")
        else:
            yield from read_qq_text(source, self.zone, self.conversation)
        if source.peek():
            raise source.error("more follows the end of the JSON. Keep each export in its own file")

    def _lines(self, source: Source) -> Iterator[Message]:
        for line in source.lines():
            if line := line.strip():
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError) as error:
                    raise source.error(not_json(error)) from None
                yield from self._message(source.path, source.line, record)

    def _array(self, source: Source) -> Iterator[Message]:
        for _ in source.members("[]"):
            source.peek()
            yield from self._message(source.path, source.line, source.value())

    def _export(self, source: Source) -> Iterator[Message]:
        keys = []
        for _ in source.members("{}"):
            keys.append(source.value())
            source.expect(":")
            if keys[-1] == "messages":
                yield from self._array(source)
            elif keys[-1] == "chunked":
                for chunk in _chunks(source):
                    yield from self._read(chunk, self._lines)
            else:
                _skip(source)
        if "messages" not in keys and "chunked" not in keys:
            raise BadLog(source.path, 0, "it has no 'messages'. Export it again, as JSON")

    def _message(self, path: Path, line: int, record: object) -> list[Message]:
        try:
            message = read_record(record, self.zone)
        except ValueError as error:
            raise BadLog(path, line, str(error)) from None
        return [message] if message else []


def _chunks(source: Source) -> list[Path]:
    folder = source.path.parent
    try:
        names = [each["relativePath"].replace("\\", "/") for each in source.value()["chunks"]]
        inside = all((folder / name).resolve().is_relative_to(folder.resolve()) for name in names)
    except (KeyError, TypeError, AttributeError, ValueError):
        raise source.error("its 'chunked' doesn't list the chunks. Export it again") from None
    if not inside:
        raise source.error("it names a chunk outside its own folder. Export it again")
    return [folder / name for name in names]


def _skip(source: Source) -> None:
    """Pass a value a member at a time: all the avatars of a group are too much to hold."""
    if source.peek() != "{":
        source.value()
        return
    for _ in source.members("{}"):
        source.value()
        source.expect(":")
        source.value()
