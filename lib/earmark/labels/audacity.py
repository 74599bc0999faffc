"""The importer for label files with no header: Audacity's label tracks, and Sonic Visualiser's layers as CSV."""

import re
from collections.abc import Sequence

from earmark.data.sheets import HEADER_SEARCH_LINES, Grid, Sheet, unquoted
from earmark.errors import EarmarkError
from earmark.labels.columns import Times
from earmark.labels.table import NO_TAG_NAME, Label, LabelFile, distinct, tag_in
from earmark.labels.tables import read_spans
from earmark.labels.times import TIME

AUDACITY_LINE = rf"\s*({TIME})\s+({TIME})(\s.*)?"
TYPED_RANGE = rf"(?m)^( *\d+:[\d:.]+) *(?:-|\u2013|to) *(?={TIME}\s)"  # 0:02 - 0:03 owl
# Sonic Visualiser's instants, regions and boxes, by how many numbers come before the label.
LAYERS = {1: ["start"], 2: ["start", "end"], 3: ["start", "value", "duration"], 4: ["start", "end", "low", "high"]}


def selection_tag(cell: str, where: str) -> str:
    if not cell:
        raise EarmarkError(f"{where}: the selection has no label; name its sound, call it {NO_TAG_NAME}, or delete it")
    return tag_in(cell, where)


def read_audacity(text: str, name: str, under_title: bool = False) -> LabelFile | None:
    """None for any other text. An empty file stands for a recording with no event."""
    # A line that starts with a backslash holds the frequencies of the label above it.
    numbered = enumerate(re.sub(TYPED_RANGE, r"\1 ", text).splitlines(), 1)
    lines = [(number, line) for number, line in numbered if line.strip() and not line.startswith(("\\", "# ", "```"))]
    if not text.strip():
        return LabelFile(name, [Label("", None, None, "", name, annotated=True)], "")
    is_row = rf"{AUDACITY_LINE}|(.*\t)?\s*{TIME}\s*(\t.*)?|.*\d\.\d+\s+{TIME}\s.*" if under_title else AUDACITY_LINE
    top = lines[: HEADER_SEARCH_LINES if under_title else 1]  # a row with a faulty time must not pass for a title
    if not any(re.fullmatch(AUDACITY_LINE, line) for _, line in top):
        return None
    first = next(place for place, (_, line) in enumerate(top) if re.fullmatch(is_row, line))
    rows = [(number, _cells(line)) for number, line in lines[first:]]
    if all(
        re.search(r" [01][.,]\d+$", cells[2]) and "\t" not in line
        for (_, cells), (_, line) in zip(rows, lines[first:], strict=True)
    ):
        rows = [(number, [start, end, label.rsplit(maxsplit=1)[0]]) for number, (start, end, label) in rows]
    return _selections(Sheet(name, ["start", "end", "label"], rows), "Audacity labels")


def _cells(line: str) -> list[str]:
    """Start, end and label. Detectors put a score after those."""
    cells = line.split("\t") if line.count("\t") > 1 else re.split(r"[ \t]+", line.strip(), maxsplit=2)
    return [unquoted(cell.strip()) for cell in [*cells, "", ""][:3]]


def read_layer(page: Sequence[Grid]) -> LabelFile | None:
    """Rows of one to four numbers and a label; None for any other table."""
    grid = max(
        page, key=lambda grid: (grid.top[1:] and len({len(cells) for _, cells in grid.top}) == 1, _numbers(grid))
    )
    if (count := _numbers(grid)) not in LAYERS:
        return None
    width = max(len(cells) for _, cells in grid.all_rows())
    header = [*LAYERS[count], "label", *(f"column {number + 1}" for number in range(count + 1, width))]
    sheet = grid.under(header, 0)
    if count == 2:  # a start and a duration, as in NIPS4Bplus, if the second number cannot be an end
        spans = [read_spans(sheet, Times(heading)) for heading in ("start", "end")]
        if 2 * sum(bool(start and end and end < start) for start, end in zip(*spans, strict=True)) >= len(sheet.rows):
            sheet.header[1] = "duration"
    return _selections(sheet, f"no header; taken as {', '.join(sheet.header[: count + 1])}")


def _numbers(grid: Grid) -> int:
    """How many numbers come before the first row's text."""
    cells = grid.top[0][1] if grid.top else []
    return next((place for place, cell in enumerate(cells) if not re.fullmatch(f"-?{TIME}", cell)), 0)


def _selections(sheet: Sheet, columns: str) -> LabelFile:
    times = Times("start", *(role if role in sheet.header else None for role in ("end", "duration")))
    labels = []
    for (line, _), span, cell in zip(sheet.rows, read_spans(sheet, times), sheet.cells("label"), strict=True):
        where = f"{sheet.name}, line {line}"
        if not span:
            raise EarmarkError(f"{where}: the selection has no time")
        labels.append(Label("", *span, selection_tag(cell, where), sheet.name, line, annotated=True))
    return LabelFile(sheet.name, distinct(labels), columns)
