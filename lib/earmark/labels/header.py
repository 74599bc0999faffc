"""Finding a label table's header: under a title, in unknown words, or not there at all."""

import re
from collections.abc import Sequence

from earmark.data.names import is_audio
from earmark.data.sheets import Grid, Sheet
from earmark.labels.choices import Choices
from earmark.labels.headings import key, role_of
from earmark.labels.times import TIME


def known_table(page: Sequence[Grid], choices: Choices) -> Sheet | None:
    """The table under the row that names the most roles, if that is at least two."""
    chosen = {key(heading): role for role, heading in choices.columns.items() if heading}

    def roles(cells: list[str]) -> int:
        return len({chosen.get(key(cell)) or role_of(cell) for cell in cells if len(cell) < 80} - {None})

    rows = [(roles(cells), line, cells, grid) for grid in page for line, cells in grid.top if cells[1:]]
    if not rows:
        return None
    count, line, cells, grid = min(rows, key=lambda row: (-row[0], row[1], -len(row[2])))
    return grid.under(cells, line) if count > 1 else None


def other_table(page: Sequence[Grid]) -> Sheet | None:
    """A table whose headings are unknown, or absent as in DCASE's lists of files."""
    grid = max(page, key=lambda grid: sum(len(cells) > 1 for _, cells in grid.top))
    if not (rows := [row for row in grid.top if row[1][1:]]):
        return None
    first = next((place for place, (_, cells) in enumerate(rows) if any(map(is_audio, cells))), None)
    if first == 0:
        return _without_header(grid, rows[0][0])
    line, cells = max(rows[:first][::-1] if first else rows, key=lambda row: len(row[1]))
    return grid.under(cells, line)


def _without_header(grid: Grid, line: int) -> Sheet:
    """A file and its tags, or a file, perhaps its scene, two times and a tag. Other columns are only numbered."""
    widest = max((cells for _, cells in grid.all_rows()), key=len)
    header = [f"column {number}" for number in range(1, len(widest) + 1)]
    times = [place for place, cell in enumerate(widest) if re.fullmatch(TIME, cell)]
    if is_audio(widest[0]) and len(widest) == 2 and not times:
        header = ["fname", "labels"]
    elif is_audio(widest[0]) and times[:2] in ([1, 2], [2, 3]) and times[1] + 1 not in (*times, len(widest)):
        header[0], header[times[0] : times[0] + 3] = "fname", ["start", "end", "event label"]
    return grid.under(header, line - 1)
