"""Excel, Word and PDF files, which need the `documents` extra."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from qunyou.extras import missing_extra
from qunyou.features.knowledge.reading.drafts import Draft, Skipped, Unreadable
from qunyou.features.knowledge.reading.passages import Block, as_passages
from qunyou.features.knowledge.reading.tables import read_rows
from qunyou.isolated.documents import cell_text, packed
from qunyou.web import MEGABYTE

MOST_UNPACKED_BYTES = 400 * MEGABYTE
MOST_COLUMNS = 64
_SENTENCE_ENDS = tuple("。！？.!?：:")


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    if remedy := missing_extra("documents"):
        raise Unreadable(remedy)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Unreadable:
        raise
    except Exception as error:  # Boundary: on a damaged file, these libraries raise anything.
        cause = f"it is damaged, has a password, or is no {kind} file ({type(error).__name__})"
        raise Unreadable(f"{cause}. Open it, and save it again as {kind}.") from error


def _packed(data: bytes) -> io.BytesIO:
    try:
        return packed(data, MOST_UNPACKED_BYTES)
    except OverflowError:
        raise Unreadable("it unpacks to over 400 MB. Split it.") from None


def read_xlsx(data: bytes) -> Iterator[Draft | Skipped]:
    with _reading(".xlsx"):
        from openpyxl import load_workbook

        with closing(load_workbook(_packed(data), read_only=True, data_only=True)) as book:
            visible = (each for each in book.worksheets if each.sheet_state == "visible")
            sheets = {each.title: list(_read_sheet(each)) for each in visible}
    titled = {name for name, found in sheets.items() if any(map(_has_title, found))}
    for name, found in sheets.items():
        is_notes = found and titled and name not in titled
        for each in [Skipped(1, "it has no terms or questions")] if is_notes else found:
            yield (
                each
                if isinstance(each, Draft)
                else Skipped(each.line, f"sheet {name}: {each.cause}")
            )


def _has_title(found: Draft | Skipped) -> bool:
    return isinstance(found, Draft) and bool(found.title)


def _read_sheet(sheet: Any) -> Iterator[Draft | Skipped]:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows = sheet.iter_rows(max_col=MOST_COLUMNS, values_only=True)
    texts = ((n, list(map(cell_text, row))) for n, row in enumerate(rows, 1) if any(row))
    try:
        yield from read_rows(texts)
    except Unreadable as error:
        raise Unreadable(f"sheet {sheet.title}: {error}", error.line) from None


def read_docx(data: bytes) -> Iterator[Draft | Skipped]:
    with _reading(".docx"):
        yield from as_passages(_word_blocks(data))


def _word_blocks(data: bytes) -> Iterator[Block]:
    from docx import Document
    from docx.table import Table

    document = Document(_packed(data))
    # Asking each paragraph for its style would search all the styles each time.
    levels = {style.style_id: _heading_level(style.name or "") for style in document.styles}
    for number, part in enumerate(document.iter_inner_content(), 1):
        if isinstance(part, Table):
            for row in part.rows:
                yield Block(number, " | ".join(cell.text for cell in row.cells).strip("| "))
        else:
            yield Block(number, part.text, levels.get(part._p.style or "", 0))


def _heading_level(style: str) -> int:
    found = re.fullmatch(r"title|(?:heading|标题) ?(\d)", style.lower())
    return int(found[1] or 0) + 1 if found else 0


def read_pdf(data: bytes) -> Iterator[Draft | Skipped]:
    with _reading(".pdf"):
        from pypdf import PdfReader

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)
        reader = PdfReader(io.BytesIO(data))
        bookmarks: dict[int, list[Block]] = {}
        for heading in _bookmarks(reader, reader.outline, 1):
            bookmarks.setdefault(heading.line, []).append(heading)
        blocks: list[Block] = []
        for number, page in enumerate(reader.pages, 1):
            if text := page.extract_text().strip():
                blocks += _page_blocks(number, text, bookmarks.get(number, []))
            else:
                yield Skipped(number, "this page has no text; a scan needs OCR first")
        yield from as_passages(blocks)


def _bookmarks(reader: Any, outline: list[Any], level: int) -> Iterator[Block]:
    for each in outline:
        if isinstance(each, list):
            yield from _bookmarks(reader, each, level + 1)
        elif (page := reader.get_destination_page_number(each)) is not None:
            yield Block(page + 1, str(each.title), level)


def _page_blocks(number: int, text: str, bookmarks: list[Block]) -> Iterator[Block]:
    """A bookmark is the heading from the line that spells it, or else from the top of its page."""
    lines = [line.strip() for line in text.split("\n")]
    waiting = {"".join(each.text.split()): each for each in bookmarks}
    spelled = {"".join(line.split()) for line in lines}
    yield from (waiting.pop(title) for title in list(waiting) if title not in spelled)
    held = ""
    for line in lines:
        if heading := waiting.pop("".join(line.split()), None):
            yield from (Block(number, held), heading)
            held = ""
            continue
        # A line's end is mostly the page's edge, where Chinese has no space.
        held += (" " if held[-1:].isascii() and line[:1].isascii() else "") + line
        if line.endswith(_SENTENCE_ENDS):
            yield Block(number, held)
            held = ""
    yield Block(number, held)
