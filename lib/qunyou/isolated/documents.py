"""The text of pages and documents. Each reader stops soon after `most` characters."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time

MOST_UNPACKED_BYTES = 100 * 2**20


def read(kind: str, data: bytes, most: int) -> str:
    kept, size = [], 0
    for piece in READERS[kind](data):
        kept.append(piece)
        if (size := size + len(piece) + 1) > most:
            break
    return "\n".join(kept).strip()[: most + 1]


def _html(data: bytes) -> Iterator[str]:
    import trafilatura

    if (tree := trafilatura.load_html(data)) is not None:
        title = " ".join((tree.findtext(".//title") or "").split())
        if text := trafilatura.extract(tree, include_comments=False):
            yield from (title, text)


def _pdf(data: bytes) -> Iterator[str]:
    from pypdf import PdfReader

    for page in PdfReader(io.BytesIO(data)).pages:
        yield page.extract_text()


def _docx(data: bytes) -> Iterator[str]:
    from docx import Document
    from docx.table import Table

    for part in Document(packed(data, MOST_UNPACKED_BYTES)).iter_inner_content():
        if isinstance(part, Table):
            yield from (_row(cell.text for cell in row.cells) for row in part.rows)
        elif part.text.strip():
            yield part.text


def _xlsx(data: bytes) -> Iterator[str]:
    from openpyxl import load_workbook

    book = load_workbook(packed(data, MOST_UNPACKED_BYTES), read_only=True, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some programs record a wrong size.
            yield f"# {sheet.title}"
            yield from filter(None, (_row(map(cell_text, row)) for row in sheet.values))


def packed(data: bytes, most_bytes: int) -> io.BytesIO:
    """An Office file, ready to open. Raise OverflowError if it would unpack to more."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(each.file_size for each in archive.infolist()) > most_bytes:
            raise OverflowError
    return io.BytesIO(data)


def cell_text(value: object) -> str:
    """A spreadsheet's value as it shows there."""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value).replace("_x000D_", "")


def _row(cells: Iterable[str]) -> str:
    return " | ".join(cells).rstrip("| ")


READERS: dict[str, Callable[[bytes], Iterator[str]]] = {
    "html": _html,
    "pdf": _pdf,
    "docx": _docx,
    "xlsx": _xlsx,
}
