"""Text tables and spreadsheets as rows of text, however people and programs saved them."""

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple

from bs4 import UnicodeDammit

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.messages import some

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 20
INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Sheet:
    """A table under its header. Every row has a cell for each heading."""

    name: str
    header: list[str]
    rows: list[Row]

    def cells(self, heading: str) -> list[str]:
        index = self.header.index(heading)
        return [cells[index] for _, cells in self.rows]

    def fault(self, problem: str) -> EarmarkError:
        return EarmarkError(f"{self.name} {problem}. Its columns: {some(filter(None, self.header), 20)}")


class Grid(NamedTuple):
    """One way to see a file as rows: a worksheet, or text split at one delimiter. `top` is its first rows."""

    name: str
    top: list[Row]
    all_rows: Callable[[], list[Row]]

    def under(self, header: Sequence[str], line: int) -> Sheet:
        """The rows after that line, as a table with this header."""
        header = list(header)
        if repeated := sorted({heading for heading in header if heading and header.count(heading) > 1}):
            raise EarmarkError(f"{self.name} has more than one column called {some(repeated)}")
        rows = [row for row in self.all_rows() if row[0] > line and row[1] != header and not _is_remark(row[1])]
        for number, cells in rows:
            if len(cells) > len(header):
                raise EarmarkError(
                    f"{self.name}, line {number}: {len(cells)} cells under {len(header)} columns; "
                    'give each column a heading, and quote a list of tags: "a,b"'
                )
        return Sheet(self.name, header, [(number, cells + [""] * (len(header) - len(cells))) for number, cells in rows])


def _is_remark(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("# ", "```"))


def read_text(source: Source) -> str:
    with source.open() as file:
        text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]) if (content := file.read()) else None
    return ((text and text.unicode_markup) or "").translate(INVISIBLE)


def is_spreadsheet(source: Source) -> bool:
    return PurePath(str(source)).suffix.lower() in SPREADSHEET_SUFFIXES


def pages(source: Source) -> list[list[Grid]]:
    """A page for each worksheet, or one for a text file, each with the ways in which it can be seen."""
    return [[grid] for grid in _worksheets(source)] if is_spreadsheet(source) else [grids(read_text(source), source)]


def _trimmed(cells: Sequence[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def grids(text: str, source: Source) -> list[Grid]:
    """The text under each delimiter that it holds."""
    start = text[:200_000]

    def grid(delimiter: str) -> Grid:
        lines = enumerate(io.StringIO(start, newline=None), 1)
        top = ((number, _split_line(line, delimiter)) for number, line in lines)
        first = list(islice((row for row in top if row[1]), HEADER_SEARCH_LINES))
        return Grid(str(source), first, lambda: _text_rows(text, delimiter, source))

    return [grid(delimiter) for delimiter in [mark for mark in DELIMITERS if mark in start] or ","]


def _split_line(line: str, delimiter: str) -> list[str]:
    return _trimmed(next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []))


def _text_rows(text: str, delimiter: str, source: Source) -> list[Row]:
    try:
        return list(_quoted_rows(text, delimiter, source))
    except EarmarkError:
        if delimiter != "\t":
            raise
    # Raven and its like never quote, so there a quote is a ditto mark or an inch.
    lines = enumerate(io.StringIO(text, newline=None), 1)
    rows = ((number, _trimmed(line.split("\t"))) for number, line in lines)
    return [(number, [*map(unquoted, cells)]) for number, cells in rows if cells]


def unquoted(cell: str) -> str:
    return re.sub(r'^"(.+)"$', r"\1", cell)


def _quoted_rows(text: str, delimiter: str, source: Source) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_a_row(cells, delimiter):
                raise csv.Error
            if trimmed := _trimmed(cells):
                yield line, trimmed
            line = reader.line_num + 1
    except csv.Error:
        raise EarmarkError(f"{source}, line {line}: a cell runs on over the next rows; is a quote left open?") from None


def _swallows_a_row(cells: Sequence[str], delimiter: str) -> bool:
    """A note may have several lines, but not one that reads as the start of a row."""
    lines = ((column, line) for column, cell in enumerate(cells) for line in cell.split("\n")[1:])
    return any(
        line.count(delimiter) >= max(1, column - 1) and (column < 2 or ", " not in line) for column, line in lines
    )


def _worksheets(source: Source) -> list[Grid]:
    try:
        import python_calamine as calamine
    except ImportError:
        raise EarmarkError(f"reading {source} needs python-calamine; install it, or save the table as CSV") from None
    try:
        with source.open() as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        values = {name: _values(book.get_sheet_by_name(name), source) for name in shown}
    except calamine.CalamineError as error:
        raise EarmarkError(f"{source} cannot be read as a spreadsheet: {error}") from None
    found = []
    for name, sheet in (filled := {name: sheet for name, sheet in values.items() if sheet}).items():
        lines = ((number, _trimmed([*map(_cell_text, cells)])) for number, cells in enumerate(sheet, 1))
        rows = [row for row in lines if row[1]]
        found.append(
            Grid(f"{source}[{name}]" if len(filled) > 1 else str(source), rows[:HEADER_SEARCH_LINES], rows.copy)
        )
    return found


def _values(worksheet: Any, source: Source) -> list[list[object]]:
    """A worksheet's cells. One that is merged down over several rows is in each of them."""
    values = worksheet.to_python(skip_empty_area=False)
    tells_merges = not str(source).lower().endswith((".ods", ".xlsb"))
    for (top, column), (bottom, _) in (tells_merges and worksheet.merged_cell_ranges) or ():
        for row in values[top + 1 : bottom + 1]:
            row[column : column + 1] = values[top][column : column + 1]
    return values


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        return f"0:{value.total_seconds()}"  # with a colon, so that a column's unit does not apply
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).translate(INVISIBLE)
