"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from earmark.files import write_whole

FORMULA = r"'*([=@]|[+-].*[^\w ./-])"  # -0DLPzsiXXE.wav can run nothing, and is left for joins to find


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    content = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else str(cell) for cell in row] for row in rows)
    csv.writer(content, lineterminator="\n").writerows(cells)
    return content.getvalue()


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    write_whole(path, csv_text(rows))
