"""A spreadsheet's cells as the text that its author saw."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from typing import Any

from earmark.audio.source import Source
from earmark.errors import EarmarkError

Cells = list[list[str]]


def read_workbook(source: Source) -> dict[str, Cells]:
    """The rows of each visible worksheet that is not empty. A cell that is merged down over rows is in each."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise EarmarkError(f"reading {source} needs python-calamine; install it, or save the table as CSV") from None
    with source.open() as file:
        content, suffix = file.read(), str(source).rpartition(".")[2].lower()
    merges = suffix != "ods"  # calamine cannot read that format's merged cells
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        worksheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in shown}
    except calamine.CalamineError as error:
        raise EarmarkError(f"{source} cannot be read as a spreadsheet: {error}") from None
    values = {name: sheet.to_python(skip_empty_area=False) for name, sheet in worksheets.items()}
    sheets = {name: [[*map(_text, row)] for row in rows] for name, rows in values.items() if rows}
    if suffix in ("xlsx", "xlsm") and content.startswith(b"PK"):
        for name, row, column, text in _formatted_cells(content, sheets, source):
            sheets[name][row][column : column + 1] = [text]
    for name, rows in sheets.items():
        for (top, column), (bottom, _) in worksheets[name].merged_cell_ranges if merges else ():
            for below in rows[top + 1 : bottom + 1]:
                below[column : column + 1] = rows[top][column : column + 1]
    return sheets


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        return f"0:{value.total_seconds()}"  # with a colon, so that a column's unit does not apply
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _formatted_cells(content: bytes, sheets: dict[str, Cells], source: Source) -> Iterator[tuple[str, int, int, str]]:
    """The sheet, row, column and text of the cells that calamine, which gives no errors or formats, misses."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about charts, validation and the like, which it leaves out
            books = [openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=x) for x in (True, False)]
            for name, rows in sheets.items():
                values, formulas = (_cells(book[name], len(rows)) for book in books)
                for cell, typed in zip(values, formulas, strict=True):
                    # Programs that write formulas do not work them out.
                    never_computed = typed.data_type == "f" and cell.value is None and cell.data_type == "n"
                    if text := "#CALC!" if never_computed else _as_shown(cell):
                        yield name, cell.row - 1, cell.column - 1, text
    except (LookupError, TypeError, ValueError, SyntaxError, OSError) as error:
        raise EarmarkError(f"{source} cannot be read as a spreadsheet ({error}); save it as CSV") from None


def _cells(worksheet: Any, rows: int) -> Iterator[Any]:
    worksheet.reset_dimensions()  # some programs write wrong ones
    return (cell for cells in worksheet.iter_rows(max_row=rows) for cell in cells)


def _as_shown(cell: Any) -> str | None:
    if cell.data_type == "e":
        return cell.value
    # Excel takes a typed 2:30 for hours and minutes. Saved as CSV it is 2:30 again, which is minutes and seconds.
    if isinstance(cell.value, datetime.time) and re.fullmatch(r"(?i)hh?:mm(;@)?", cell.number_format):
        return None if cell.value.second else f"{cell.value.hour}:{cell.value.minute:02}"
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return None
