"""What every reader gives, and the checks that all of it passes."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from qunyou.features.knowledge.entries import LONGEST_TEXT, LONGEST_TITLE, Kind
from qunyou.outbound.shaping import paginate

_GARBLED = re.compile("[\ufffd\ud800-\udfff]|锟斤拷")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\ufeff]")
_CHINESE = re.compile("[\u4e00-\u9fff]{2}")
_ENCODING_REMEDY = (
    "Save it as UTF-8, or give --encoding: gb18030 for most Chinese Windows files, "
    "utf-16 for what Windows calls Unicode."
)


class Draft(NamedTuple):
    # Its line; in a sheet its row, in a PDF its page, in a Word file its paragraph.
    line: int
    title: str
    text: str
    kind: Kind = "term"
    chat: str = ""


class Skipped(NamedTuple):
    line: int
    cause: str


class Unreadable(ValueError):
    """Nothing of this source can be trusted, so its old entries stay."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


def decode(data: bytes, encoding: str) -> str:
    """Text with plain line ends."""
    try:
        encoding = codecs.lookup(encoding or "utf-8").name
        text = data.decode(encoding)
    except LookupError:
        raise Unreadable(f"{encoding!r} is no encoding. {_ENCODING_REMEDY}") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Unreadable(f"it is not {encoding.upper()} text. {_ENCODING_REMEDY}", line) from None
    if "\0" in text:
        raise Unreadable(f"it is not {encoding.upper()} text. {_ENCODING_REMEDY}")
    if not encoding.startswith("utf-8") and _is_chinese_utf8(data):
        raise Unreadable(f"it is UTF-8, which {encoding} would garble. Leave out --encoding.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _is_chinese_utf8(data: bytes) -> bool:
    try:
        return _CHINESE.search(data.decode()) is not None
    except UnicodeDecodeError:
        return False


def finished(draft: Draft) -> Iterator[Draft | Skipped]:
    """The draft made tidy; a long one, as several under the same title."""
    title = " ".join(_INVISIBLE.sub("", draft.title).split())
    text = _INVISIBLE.sub("", draft.text).replace("\r\n", "\n").strip()
    if _GARBLED.search(title) or _GARBLED.search(text):
        yield Skipped(draft.line, "it holds garbled characters, from an earlier wrong conversion")
    elif not text:
        if title:
            lacking = "answer" if draft.kind == "question" else "meaning"
            yield Skipped(draft.line, f"{title[:20]!r} has no {lacking}")
    elif len(title) > LONGEST_TITLE and draft.kind != "passage":
        yield from finished(draft._replace(title="", text=f"{title}\n{text}"))
    elif len(text) <= LONGEST_TEXT:
        yield Draft(draft.line, title[-LONGEST_TITLE:], text, draft.kind, draft.chat)
    else:
        # Without its fences, code too is cut to size.
        for piece in paginate(text.replace("```", ""), LONGEST_TEXT):
            for start in range(0, len(piece), LONGEST_TEXT):
                part = piece[start : start + LONGEST_TEXT]
                yield draft._replace(title=title[-LONGEST_TITLE:], text=part)
