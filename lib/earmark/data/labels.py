"""A label table to one row per file, with typed columns."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from earmark.audio.source import Source
from earmark.data.tables import plain_heading, read_table
from earmark.errors import EarmarkError
from earmark.messages import counted, say, some

LABEL_COLUMNS = ("labels", "label", "tags", "tag", "category", "class")
WHOLE_NUMBER = TypeAdapter(int).validate_python
TRUTH_VALUE = TypeAdapter(bool).validate_python
# Each optional column's reader, and what it expects. A missing column or an empty cell gives None.
OPTIONAL_COLUMNS: dict[str, tuple[Callable[[str], Any], str]] = {
    "fold": (WHOLE_NUMBER, "a whole number"),
    "noisy": (TRUTH_VALUE, "true or false"),
    "manually_verified": (TRUTH_VALUE, "true or false"),
    "group": (str, "text"),
    "usage": (str.lower, "text"),
}


def split_tags(cell: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tag.strip() for tag in re.split("[,;]", cell) if tag.strip()))


def labelled_rows(table: pd.DataFrame, source: Source) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each row's line number, its file's name, and its `tags` (a tuple) with every optional column."""
    columns = {plain_heading(heading): heading for heading in table.columns}
    label_columns = [columns[name] for name in LABEL_COLUMNS if name in columns]
    if len(label_columns) != 1 and "labels" not in columns:
        problem = "several columns that could hold the tags" if label_columns else "no column of tags"
        raise EarmarkError(f"{source} has {problem}; name one `labels`. Its columns: {some(table.columns, 10)}")
    if table.empty:
        raise EarmarkError(f"{source} has a header and no rows")
    for line, cells in zip(table.index, table.to_dict("records"), strict=True):
        name = cells["fname"].replace("\\", "/")
        if not name:
            raise EarmarkError(f"{source}, line {line}: the file name is empty")
        row: dict[str, Any] = {"tags": split_tags(cells[label_columns[0]])}
        for column, (convert, expected) in OPTIONAL_COLUMNS.items():
            cell = cells[columns[column]] if column in columns else ""
            try:
                row[column] = convert(cell) if cell else None
            except ValueError:
                raise EarmarkError(f"{source}, line {line}: {column} must be {expected}, not {cell!r}") from None
        yield line, name, row


def read_labels(source: Source) -> pd.DataFrame:
    """Indexed by file name. A name listed twice gets all its tags."""
    rows: dict[str, dict[str, Any]] = {}
    repeated = []
    for line, name, row in labelled_rows(read_table(source), source):
        if earlier := rows.get(name):
            if clash := [column for column in OPTIONAL_COLUMNS if row[column] != earlier[column]]:
                raise EarmarkError(f"{source}, line {line}: {name} is listed again with another {clash[0]}")
            row["tags"] = tuple(dict.fromkeys(earlier["tags"] + row["tags"]))
            repeated.append(name)
        rows[name] = row
    if repeated:
        say(f"{source}: joined the tags of {counted(len(set(repeated)), 'repeated name')}: {some(sorted({*repeated}))}")
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
