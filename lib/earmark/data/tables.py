"""Tables with a row for each file: submissions, scores and what earmark wrote."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from earmark.audio.source import Source
from earmark.data.sheets import pages
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import some

NAME_COLUMNS = ("fname", "filename", "file_name", "file", "row_id")


def plain_heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def read_table(source: Source, keys: Sequence[str] = NAME_COLUMNS) -> pd.DataFrame:
    """Every cell as text, indexed by line number. The column of file names comes first and is called `fname`.

    `attrs` keeps that column's own heading as `names`, and the `header` as it was written.
    """
    rows = [(grid, line, cells) for page in pages(source) for grid in page for line, cells in grid.top]
    if not (headers := [row for row in rows if any(plain_heading(cell) in keys for cell in row[2])]):
        seen = some(rows[0][2] if rows else ["nothing"])
        raise EarmarkError(f"{source} has no column of file names ({', '.join(keys)}); it starts with {seen}")
    grid, line, header = min(headers, key=lambda row: (row[1], -len(row[2])))
    body = dict(grid.under(header, line).rows)
    table = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=object)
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
