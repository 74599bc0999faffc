"""Text tables and spreadsheets as rows of text, however people and programs saved them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.names import is_audio
from earmark.data.workbooks import read_workbook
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
        numbered = (cells[0] == str(place) and cells[len(header) :] for place, (_, cells) in enumerate(rows, 1))
        if rows and all(numbered) and any(map(is_audio, rows[0][1][1:])):
            header.insert(0, "")  # R numbers the rows, and gives that column no heading
        for number, cells in rows:
            if len(cells) > len(header):
                raise EarmarkError(
                    f"{self.name}, line {number}: {len(cells)} cells under {len(header)} columns; "
                    'give each column a heading, and quote a list of tags: "a,b"'
                )
        return Sheet(self.name, header, [(number, cells + [""] * (len(header) - len(cells))) for number, cells in rows])


def _is_remark(cells: list[str]) -> bool:
    return len(cells) == 1 and cells[0].startswith(("# ", "```"))


def decoded(content: bytes) -> str:
    from bs4 import UnicodeDammit  # tagging a clip does without this import

    return (content and UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup) or ""


def read_text(source: Source) -> str:
    with source.open() as file:
        return decoded(file.read()).translate(INVISIBLE)


def is_spreadsheet(source: Source) -> bool:
    return PurePath(str(source)).suffix.lower() in SPREADSHEET_SUFFIXES


def pages(source: Source) -> list[list[Grid]]:
    """A page for each worksheet, or one for a text file, each with the ways in which it can be seen."""
    if is_spreadsheet(source):
        return [_unpacked([grid]) for grid in _worksheets(source)]
    return [grids(read_text(source), source)]


def _trimmed(cells: Sequence[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def grids(text: str, source: Source) -> list[Grid]:
    """The text under each delimiter that it holds."""
    return _unpacked(_split(text, str(source)))


def _unpacked(page: list[Grid]) -> list[Grid]:
    """A spreadsheet that expects another delimiter puts each whole row of a CSV file in its first cell."""
    top = page[0].top
    if any(cells[1:] for grid in page for _, cells in grid.top) or not top[1:]:
        return page
    if not any(all(mark in cells[0] for _, cells in top) for mark in DELIMITERS):
        return page
    lines = {number: cells[0] for number, cells in page[0].all_rows()}
    return _split("\n".join(lines.get(number, "") for number in range(1, max(lines) + 1)), page[0].name)


def _delimiters(text: str) -> str:
    """Spaces only for a list of audio files, as R writes one, since prose has them too."""
    if marks := "".join(mark for mark in DELIMITERS if mark in text):
        return marks
    rows = [cells for line in text.splitlines()[:HEADER_SEARCH_LINES] if (cells := _split_line(line, " "))]
    listed = sum(any(map(is_audio, cells[:-1])) for cells in rows)
    return " " if listed >= max(2, len(rows) - 1) and len({len(cells) for cells in rows[1:]}) == 1 else ","


def _split(text: str, name: str) -> list[Grid]:
    start = text[:200_000]

    def grid(delimiter: str) -> Grid:
        lines = enumerate(io.StringIO(start, newline=None), 1)
        top = ((number, _split_line(line, delimiter)) for number, line in lines)
        first = list(islice((row for row in top if row[1]), HEADER_SEARCH_LINES))
        return Grid(name, first, lambda: _text_rows(text, delimiter, name))

    return [grid(delimiter) for delimiter in _delimiters(start)]


def _split_line(line: str, delimiter: str) -> list[str]:
    return _trimmed(next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []))


def _text_rows(text: str, delimiter: str, name: str) -> list[Row]:
    try:
        return list(_quoted_rows(text, delimiter, name))
    except EarmarkError:
        if delimiter != "\t":
            raise
    # Raven and its like never quote, so there a quote is a ditto mark or an inch.
    lines = enumerate(io.StringIO(text, newline=None), 1)
    rows = ((number, _trimmed(line.split("\t"))) for number, line in lines)
    return [(number, [*map(unquoted, cells)]) for number, cells in rows if cells]


def unquoted(cell: str) -> str:
    return re.sub(r'^"(.+)"$', r"\1", cell)


def _quoted_rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    reader, line = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_a_row(cells, delimiter):
                raise csv.Error
            if trimmed := _trimmed(cells):
                yield line, trimmed
            line = reader.line_num + 1
    except csv.Error:
        raise EarmarkError(f"{name}, line {line}: a cell runs on over the next rows; is a quote left open?") from None


def _swallows_a_row(cells: Sequence[str], delimiter: str) -> bool:
    """A note may have several lines, but not one that reads as the start of a row."""
    lines = ((column, line) for column, cell in enumerate(cells) for line in cell.split("\n")[1:])
    return any(
        line.count(delimiter) >= max(1, column - 1) and (column < 2 or ", " not in line) for column, line in lines
    )


def _worksheets(source: Source) -> list[Grid]:
    found = []
    for name, sheet in (sheets := read_workbook(source)).items():
        lines = ((number, _trimmed([cell.translate(INVISIBLE) for cell in row])) for number, row in enumerate(sheet, 1))
        rows = [row for row in lines if row[1]]
        found.append(
            Grid(f"{source}[{name}]" if len(sheets) > 1 else str(source), rows[:HEADER_SEARCH_LINES], rows.copy)
        )
    return found
