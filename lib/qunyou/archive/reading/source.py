"""A log's text, in pieces of bounded size, with the number of the line that each is on."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from qunyou.errors import QunyouError

LONGEST_RECORD = 2_000_000
BLOCK = 65536
TOO_LONG = f"one message is longer than {LONGEST_RECORD:,} characters. Shorten or delete it"

# What `surrogateescape` leaves for a wrong byte, and the NULs of UTF-16 that has no BOM.
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class BadLog(QunyouError):
    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(f"{path}{f', line {line}' if line else ''}: {cause}.")


class Source:
    def __init__(self, path: Path, file: TextIO) -> None:
        self.path, self.line = path, 1
        self._file = file
        self._text, self._at = "", 0

    def error(self, cause: str) -> BadLog:
        return BadLog(self.path, self.line, cause)

    def start(self) -> str:
        """How the text begins, leaving it to be read."""
        self.peek()
        self._read_more()
        return self._text[self._at :]

    def lines(self) -> Iterator[str]:
        while self._at < len(self._text) or self._read_more():
            while (end := self._text.find("\n", self._at)) < 0 and self._read_more():
                pass
            end = len(self._text) if end < 0 else end
            line, self._at = self._text[self._at : end], end + 1
            yield line.lstrip("\ufeff")  # Files that were joined have a BOM each.
            self.line += 1

    def peek(self) -> str:
        """The next character that is not a space; "" at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._move_to(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        """The next JSON value."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if cut and self._read_more():
                    continue
                self._move_to(error.pos)
                raise self.error(not_json(error)) from None
            except (ValueError, RecursionError) as error:
                raise self.error(not_json(error)) from None
            # A number may go on in the next block.
            if len(self._text) - end > 2 or not self._read_more():
                self._move_to(end)
                return value

    def members(self, brackets: str) -> Iterator[None]:
        """Stop before each member of a JSON array ("[]") or object ("{}")."""
        self.expect(brackets[0])
        if self.peek() != brackets[1]:
            yield
            while self.peek() == ",":
                self.expect(",")
                yield
        self.expect(brackets[1])

    def expect(self, character: str) -> None:
        if (found := self.peek()) != character:
            what = f"'{character}' is missing" if found else "it ends too soon"
            raise self.error(f"it is not valid JSON ({what}). Export it again")
        self._at += 1

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        if len(self._text) - self._at > LONGEST_RECORD:
            raise self.error(TOO_LONG)
        try:
            more = self._file.read(BLOCK)
        except UnicodeError:
            more = "\0"
        if not more:
            return False
        self._text, self._at = self._text[self._at :] + more, 0
        if wrong := _UNDECODED.search(self._text, len(self._text) - len(more)):
            self._move_to(wrong.start())
            raise self.error(
                f"it is not {self._file.encoding.upper()} text. Name its encoding with --encoding: "
                "gb18030 for most Chinese Windows files, utf-16 for Notepad's 'Unicode'"
            )
        if self._text[0] == "\ufeff":
            self._at = 1
        return True


def not_json(error: ValueError | RecursionError) -> str:
    what = (
        error.msg if isinstance(error, json.JSONDecodeError) else "too deep, or too long a number"
    )
    return f"it is not valid JSON ({what}). Mend or delete that line"
