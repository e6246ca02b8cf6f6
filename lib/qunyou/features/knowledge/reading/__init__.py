"""From a source's bytes to drafts of entries. Each kind of file has a module."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from qunyou.errors import QunyouError
from qunyou.features.knowledge.reading import documents, passages, records, tables
from qunyou.features.knowledge.reading.drafts import Draft, Skipped, Unreadable, decode, finished

_Found = Iterator[Draft | Skipped]
_OF_TEXT: dict[str, Callable[[str], _Found]] = {
    "txt": records.read_lines,
    "json": records.read_json,
    "jsonl": records.read_json_lines,
    "csv": tables.read_csv,
    "tsv": tables.read_csv,
    "md": passages.read_markdown,
    "html": passages.read_html,
}
_OF_BYTES: dict[str, Callable[[bytes], _Found]] = {
    "xlsx": documents.read_xlsx,
    "pdf": documents.read_pdf,
    "docx": documents.read_docx,
}
FORMATS = (*_OF_TEXT, *_OF_BYTES)
SUFFIXES = {name: name for name in FORMATS} | {"htm": "html", "markdown": "md", "ndjson": "jsonl"}


@dataclass
class Reading:
    drafts: list[Draft] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # The text of the lines that were skipped.
    unread: str = ""


def format_of(name: str) -> str:
    """By the suffix; empty if it is none of ours."""
    return SUFFIXES.get(name.rpartition(".")[2].lower(), "") if "." in name else ""


def read(name: str, data: bytes, kind: str = "", encoding: str = "") -> Reading:
    """With no `kind`, it is text: JSON or lines. Raise QunyouError if it can't be read at all."""
    try:
        if kind in _OF_BYTES:
            return collect(_OF_BYTES[kind](data))
        reading = collect(_OF_TEXT.get(kind, records.read_piped)(text := decode(data, encoding)))
        if reading.skipped and kind in ("jsonl", "csv", "tsv"):
            numbers = {each.line for each in reading.skipped}
            lines = enumerate(text.split("\n"), 1)
            reading.unread = "\n".join(line for number, line in lines if number in numbers)
        return reading
    except Unreadable as error:
        where = f" line {error.line}:" if error.line else ""
        raise QunyouError(f"{name}:{where} {error}") from None


def collect(found: Iterable[Draft | Skipped]) -> Reading:
    reading = Reading()
    for each in found:
        for done in finished(each) if isinstance(each, Draft) else [each]:
            if isinstance(done, Draft):
                reading.drafts.append(done)
            else:
                reading.skipped.append(done)
    return reading
