"""What a table of labels says, whichever program saved it."""

import csv
import functools
import io
import math
import re
from contextlib import suppress

from earmark.data.sheets import decoded
from earmark.files import digest_of

Row = dict[str, str]

STAMP_COLUMN = "Fingerprint"
# Raven numbers the rows, repeats them for each view, and adds measurements, whose headings end with a unit.
RAVENS_DOING = r"Selection|View|Channel|(Begin|End) (File|Path|Date|Clock Time|Date Time)|(?!(Begin|End|Low|High) ).*\)"


@functools.lru_cache(maxsize=1 << 14)  # a season's table repeats its names, tags and scores
def _plain(cell: str) -> str:
    """One spelling for 3.5, 3,50 and 3.500000000."""
    with suppress(ValueError):
        if math.isfinite(number := float(cell.replace(",", "."))):
            return f"{number:.4f}"
    return cell


def rows_of(content: bytes) -> list[Row]:
    """The cells that are not empty, by heading. Audacity's labels have no headings, and go by place."""
    text = decoded(content)
    first_line = text.lstrip().partition("\n")[0]
    delimiter = "\t" if "\t" in first_line else max(",;", key=first_line.count)
    try:
        lines = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text, None), delimiter=delimiter)]
    except csv.Error:
        lines = [[text], [text]]  # not a table, so it equals only itself
    lines = [cells for cells in lines if any(cells)]
    header = dict(enumerate(lines.pop(0))) if lines and not lines[0][0][:1].isdigit() else {}
    return [{header.get(place) or str(place): _plain(cell) for place, cell in enumerate(c) if cell} for c in lines]


def fingerprint(rows: list[Row]) -> str:
    """The same for tables that differ only in their order, or in what Raven adds."""
    ignored = {heading for heading in set().union(*rows) if re.fullmatch(f"{RAVENS_DOING}|{STAMP_COLUMN}", heading)}
    said = {repr(sorted([cell for cell in row.items() if cell[0] not in ignored])) for row in rows}
    return f"em-{digest_of(*map(str.encode, sorted(said)))[:16]}"  # not a number, or a spreadsheet would round it
