"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.files import write_whole

INPUT_TABLE = r"labels|annotations|sample_submission|train(_curated|_noisy)?|.*_post_competition.*"
FORMULA = r"'*([=@]|[+-].*[^\w ./-])"  # -0DLPzsiXXE.wav can run nothing, and is left for joins to find


def as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if re.match(f"'{FORMULA}", cell) else cell


def check_output(path: Path) -> None:
    """Refuse at once an output that would fail after the work, or replace something that is not a CSV file."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() != ".csv"):
        raise EarmarkError(f"{path} exists and is not a CSV file; choose another output")
    if path.is_file() and re.fullmatch(INPUT_TABLE, path.stem.lower()):
        raise EarmarkError(f"{path} looks like one of the data's own tables; choose another output")


def write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    content = io.StringIO()
    cells = ([as_text(cell) if isinstance(cell, str) else str(cell) for cell in row] for row in rows)
    csv.writer(content, lineterminator="\n").writerows(cells)
    write_whole(path, content.getvalue())
