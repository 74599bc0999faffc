"""The importer for Raven's selection tables, which BirdNET writes too."""

import posixpath
from collections.abc import Callable, Iterator

from earmark.errors import EarmarkError
from earmark.labels.audacity import selection_tag
from earmark.labels.columns import Columns, Tags, Times
from earmark.labels.headings import key
from earmark.labels.table import NO_TAG_NAME, Label, LabelFile, distinct
from earmark.labels.tables import denied_lines, described, read_spans

SAME_TIME = 0.05  # seconds


def is_raven(columns: Columns) -> bool:
    begins = any(key(heading).startswith("begintime") for heading in columns.sheet.header)
    return begins and (not columns.names() or bool(columns.called(["beginfile", "beginpath", "fileoffsets"])))


def read_raven(columns: Columns, seconds_of: Callable[[str], float | None]) -> LabelFile:
    """`seconds_of` gives a recording's length if its audio is at hand, for selections that run into the next file."""
    sheet, names, offset = columns.sheet, columns.names(), columns.timed("file offset")
    if not sheet.rows:
        return LabelFile(sheet.name, [Label("", None, None, "", sheet.name, annotated=True)], "", (*sheet.header,))
    if not (times := columns.times()):
        raise sheet.fault("has no times")
    if not (tags := columns.tags([names], least_one_hot=len(sheet.header))):
        raise columns.no_tags()
    if not any(sheet.cells(tags.headings[0])) and set(columns.unexplained([names])) - {*tags.headings, offset}:
        raise sheet.fault(
            f"has no label under {tags.headings[0]}; name the column of tags with --column labels=HEADING"
        )
    files = [cell.replace("\\", "/") for cell in sheet.cells(names)] if names else [""] * len(sheet.rows)
    if len(set(files)) > 1 and not offset:
        raise EarmarkError(f"{sheet.name} covers several recordings, so it needs the column File Offset (s)")
    spans = read_spans(sheet, times)
    offsets = read_spans(sheet, Times(offset)) if offset else spans
    # Where each file starts, in the table's own time, which runs on from one file to the next.
    starts = {file: span[0] - own[0] for file, span, own in zip(files, spans, offsets, strict=True) if span and own}
    last_column = columns.called(["endpath", "endfile"])
    last_files = [cell.replace("\\", "/") for cell in sheet.cells(last_column[0])] if last_column else files
    labels, denied = [], denied_lines(columns, verdict := columns.verdict(), tags)
    rows = zip(sheet.rows, files, last_files, spans, offsets, _tags(columns, tags), strict=True)
    for (line, _), file, last_file, span, in_file, row_tags in rows:
        where = f"{sheet.name}, line {line}"
        if not (span and in_file) or (names and not file):
            raise EarmarkError(f"{where}: the selection has no {'file' if span and in_file else 'time'}")
        pieces = [(file, in_file[0], in_file[0] + span[1] - span[0])]
        if file and offset:
            pieces = list(_across_files(*pieces[0], last_file, starts, seconds_of, where))
        for cell in [NO_TAG_NAME] if line in denied else row_tags:
            labels += [Label(*piece, selection_tag(cell, where), sheet.name, line, annotated=True) for piece in pieces]
    taken = described({"fname": names, **times._asdict(), "offset": offset, "present": verdict}, tags)
    return LabelFile(sheet.name, distinct(labels), taken, (*sheet.header,), (*columns.notes,))  # each view has a row


def _tags(columns: Columns, tags: Tags) -> list[list[str]]:
    nothing = {"nocall": NO_TAG_NAME} if columns.called(["speciescode"]) else {}  # BirdNET's word for it
    rows = zip(*map(columns.sheet.cells, tags.headings), strict=True)
    return [[nothing.get(cell, cell) for cell in cells if cell] or [""] for cells in rows]


def _across_files(
    file: str,
    start: float,
    end: float,
    last_file: str,
    starts: dict[str, float],
    seconds_of: Callable[[str], float | None],
    where: str,
) -> Iterator[tuple[str, float, float]]:
    """The parts of a selection in each file that it covers."""
    visited = set()
    while file not in visited:
        visited.add(file)
        goes_on = bool(last_file) and posixpath.basename(last_file) != posixpath.basename(file)
        length = seconds_of(file) if goes_on or len(starts) > 1 else None
        if not goes_on and (length is None or end <= length + SAME_TIME):
            break
        later = {other: at - starts[file] for other, at in starts.items() if at > starts[file] + SAME_TIME}
        following = min(later, key=later.__getitem__, default=None)
        if following and later[following] < end and (length is None or abs(later[following] - length) < SAME_TIME):
            length = later[following]
        elif not goes_on:
            break
        elif length is None:
            raise EarmarkError(
                f"{where}: the selection runs on into {last_file}, and only {file}'s audio can tell when"
            )
        else:
            following = posixpath.join(posixpath.dirname(file), last_file) if "/" not in last_file else last_file
            starts = starts | {following: starts[file] + length}
        if end <= length:
            break
        yield file, start, length
        file, start, end, last_file = following, 0.0, round(end - length, 9), last_file if goes_on else ""
    yield file, start, end
