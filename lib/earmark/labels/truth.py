"""A label table as the truth that clips' scores are held against."""

import pandas as pd

from earmark.audio.source import Source
from earmark.data.sheets import pages
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES
from earmark.labels.columns import Columns
from earmark.labels.header import known_table, other_table
from earmark.labels.headings import MAYBE_FILE_NAMES
from earmark.labels.table import by_recording
from earmark.labels.tables import read_rows
from earmark.messages import say


def read_labels(source: Source) -> pd.DataFrame:
    """Indexed by file name: its `tags` (a tuple), `fold`, `manually_verified` and `usage`. Times play no part."""
    found = pages(source)
    sheets = [known_table(page, NO_CHOICES) for page in found]
    if not (sheet := next(filter(None, sheets), None) or (found and other_table(found[0]))):
        raise EarmarkError(f"{source} has no column of file names beside a column of tags")
    columns = Columns(sheet, NO_CHOICES)
    if not (names := columns.names() or next(iter(columns.called(MAYBE_FILE_NAMES)), None)):
        raise sheet.fault("has no column of file names; name it `fname`")
    if not sheet.rows:
        raise EarmarkError(f"{source} has a header and no rows")
    if not (tags := columns.tags([names])):
        raise sheet.fault("has no column of tags; name it `labels`")
    file = read_rows(columns, names, None, tags)
    for note in file.notes:
        say(note)
    heading = columns.optional("usage")
    usage = dict(zip((line for line, _ in sheet.rows), sheet.cells(heading), strict=True)) if heading else {}
    rows = {
        name: {
            "tags": tuple(label.tag for label in labels if label.tag),
            "fold": labels[0].fold,
            "manually_verified": labels[0].confirmed,
            "usage": usage.get(labels[0].line, "").lower() or None,
        }
        for name, labels in by_recording(file.labels).items()
    }
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
