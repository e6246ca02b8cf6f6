"""Rows, as people and spreadsheets save them: any separator, a title above, gaps anywhere."""

import contextlib
import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from qunyou.features.knowledge.reading.drafts import Draft, Skipped, Unreadable
from qunyou.features.knowledge.reading.fields import EXPECTED, draft_of, roles_of

Row = tuple[int, Sequence[str]]
SEPARATORS = "\t,;|，；"
ROWS_LOOKED_AT = 30
MOST_TITLE_ROWS = 2


def read_csv(text: str) -> Iterator[Draft | Skipped]:
    separator = max(SEPARATORS, key=lambda each: _fit(text[:100_000], each))
    try:
        rows = list(_rows(text, separator))
    except Unreadable:
        if separator != "\t":
            raise
        # Typed with tabs, a cell needs no quotes, so these are part of its text.
        rows = [(n, line.split("\t")) for n, line in enumerate(text.split("\n"), 1)]
    return read_rows(rows, separator)


def _rows(text: str, separator: str) -> Iterator[Row]:
    # Strict, since a quote that is never closed would swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = 'Put that cell in quotes, and write each " inside it as "".'
        raise Unreadable(f"a cell's quotes don't pair up ({error}). {remedy}", line) from None


def _fit(text: str, separator: str) -> tuple[bool, int, int]:
    """Whether it shows a header, how many rows it cuts into equally many cells, and how early."""
    rows: list[Sequence[str]] = []
    with contextlib.suppress(csv.Error):
        rows += islice(csv.reader(io.StringIO(text), delimiter=separator), ROWS_LOOKED_AT)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    first_cells = sum(len(cells[0]) for cells in rows if cells)
    has_header = any(len(_header(cells)) > 1 for cells in rows)
    return has_header, max(widths.values(), default=0), -first_cells


def _header(cells: Sequence[str]) -> dict[str, int]:
    roles = roles_of(tuple(cells))
    named = "text" in roles and (roles.keys() & {"term", "question"} or len(_filled(cells)) == 1)
    return roles if named else {}


def _filled(cells: Sequence[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]


def read_rows(rows: Iterable[Row], separator: str = "") -> Iterator[Draft | Skipped]:
    rest = (row for row in rows if _filled(row[1]))
    if not (top := list(islice(rest, ROWS_LOOKED_AT))):
        return
    start, roles, header = _layout(top)
    width = max(_filled(header) or roles.values()) + 1
    for line, cells in top[: start - 1] if len(_filled(header)) > 1 else ():
        if _filled(cells) == _filled(header) and cells != header:
            yield Skipped(line, f"it stands above the header in line {top[start - 1][0]}")
    for line, cells in chain(top[start:], rest):
        if cells == header:  # As where two exports were pasted together.
            continue
        values = {role: cells[index] for role, index in roles.items() if index < len(cells)}
        if (last := _filled(cells)[-1]) >= max(width, len(header)) and separator:
            if roles["text"] != width - 1:
                yield Skipped(line, f"it has too many cells: quote the one with {separator!r}")
                continue
            values["text"] = separator.join(cells[width - 1 : last + 1])  # Typed without quotes.
        draft = draft_of(line, values)
        yield draft if (draft.title + draft.text).strip() else Skipped(line, "it has no text")


def _layout(top: Sequence[Row]) -> tuple[int, dict[str, int], Sequence[str]]:
    """The first row of entries, the column of each role, and the header if there is one."""
    shapes = Counter(tuple(_filled(cells)) for _, cells in top)
    columns = max(shapes, key=lambda shape: (len(shape) > 1, shapes[shape], -len(shape)))
    for index, (_, cells) in enumerate(top):
        if sum(tuple(_filled(above)) == columns for _, above in top[:index]) > MOST_TITLE_ROWS:
            break  # An entry may read like a header: 名称,说明.
        if (roles := _header(cells)) and (len(roles) > 1 or (len(columns) == 1 and index < 3)):
            return index + 1, roles, cells
    start = next(
        n for n, (_, cells) in enumerate(top) if len(_filled(cells)) >= min(len(columns), 2)
    )
    line, first = top[start]
    if "text" in (roles := roles_of(tuple(first))) and len(first[roles["text"]]) > 1:
        others = [column for column in _filled(first) if column != roles["text"]]
        if len(others) == 1:
            return start + 1, {"term": others[0], "text": roles["text"]}, first
    if len(columns) > 2:
        remedy = f"Add a header row that names {EXPECTED}."
        raise Unreadable(f"which of its {len(columns)} columns to take is unclear. {remedy}", line)
    return start, dict(zip(("text", "term"), reversed(columns), strict=False)), ()
