"""CSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import some

NAME_COLUMNS = ("fname", "filename", "file_name", "file")
DELIMITERS = ",;\t|"
HEADER_SEARCH_LINES = 20


def plain_heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number and without empty cells at its end."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _find_header(text: str, source: Source, keys: Sequence[str]) -> tuple[str, int, list[str]]:
    """The first line that names a file column, under the delimiter that splits it most."""
    candidates = [
        (delimiter, line, cells)
        for delimiter in DELIMITERS
        for line, cells in islice(_rows(text, delimiter), HEADER_SEARCH_LINES)
        if any(plain_heading(cell) in keys for cell in cells)
    ]
    if not candidates:
        seen = some(next(_rows(text, ","), (0, ["nothing"]))[1])
        raise EarmarkError(f"{source} has no column of file names ({', '.join(keys)}); it starts with {seen}")
    return min(candidates, key=lambda found: (found[1], -len(found[2])))


def read_text(source: Source) -> str:
    with source.open() as file:
        return UnicodeDammit(file.read(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_table(source: Source, keys: Sequence[str] = NAME_COLUMNS) -> pd.DataFrame:
    """Every cell as text, indexed by line number. The column of file names comes first and is called `fname`.

    `attrs` keeps that column's own heading as `names`, and the `header` as it was written.
    """
    text = read_text(source)
    try:
        delimiter, header_line, header = _find_header(text, source, keys)
        rows = {line: cells for line, cells in _rows(text, delimiter) if line > header_line and cells != header}
    except csv.Error as error:
        raise EarmarkError(f"{source} is not a CSV table: {error}") from None
    for line, cells in rows.items():
        if len(cells) > len(header):
            raise EarmarkError(
                f'{source}, line {line}: {len(cells)} cells under {len(header)} columns; quote a list of tags: "a,b"'
            )
        if any("\n" in cell for cell in cells[:2]):
            raise EarmarkError(f"{source}, before line {line}: a cell runs over several lines; is a quote left open?")
        cells.extend([""] * (len(header) - len(cells)))
    if repeated := sorted({heading for heading in header if heading and header.count(heading) > 1}):
        raise EarmarkError(f"{source} has more than one column called {some(repeated)}")
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    names = next(h for wanted in keys for h in header if plain_heading(h) == wanted)
    table = table[[names, *(heading for heading in header if heading and heading != names)]]
    table = table.set_axis(["fname", *table.columns[1:]], axis=1)
    table.attrs = {"names": names, "header": [heading for heading in header if heading]}
    return table


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table whose index is the file names, for programs to read."""
    write_whole(path, table.to_csv(index_label="fname", lineterminator="\n"))


def read_written(path: Path) -> pd.DataFrame:
    """A table that earmark wrote, exactly: all text, indexed by its first column."""
    rows = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).to_numpy()
    return pd.DataFrame(rows[1:, 1:], index=rows[1:, 0], columns=rows[0, 1:]).rename_axis(columns=rows[0, 0])
