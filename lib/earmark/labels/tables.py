"""The importer for tables of clips or of events, from a text file or a worksheet."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic import TypeAdapter

from earmark.data.output import from_text
from earmark.data.sheets import Sheet
from earmark.errors import EarmarkError
from earmark.labels.columns import NO, YES, Columns, Tags, Times
from earmark.labels.headings import FOLDERS, TAG_LISTS, has_point_for_colon, key, unit_of
from earmark.labels.table import ONE_TAG, Label, LabelFile, by_recording, distinct, tag_in
from earmark.labels.times import TimeReader, check_order
from earmark.messages import counted, some

WHOLE_NUMBER = TypeAdapter(int).validate_python
TRUTH_VALUE = TypeAdapter(bool).validate_python
# Each optional column's field of a label, its reader, and what that expects.
OPTIONAL_COLUMNS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "fold": ("fold", lambda cell: WHOLE_NUMBER(float(re.sub(r"(?i)^fold[ _]?", "", cell))), "a whole number"),
    "group": ("group", from_text, "text"),
    "noisy": ("noisy", TRUTH_VALUE, "true or false"),
    "manually_verified": ("confirmed", TRUTH_VALUE, "true or false"),
}
NO_VALUE = {"", "na", "nan", "n/a"}  # as R and pandas write a row without an event

Span = tuple[float, float]


def read_rows(
    columns: Columns, names: str | None, times: Times | None, tags: Tags, folders: Iterable[str] = ()
) -> LabelFile:
    """A label for each row and tag. Without a column of `names`, all rows are of one recording.

    `folders` are those that hold the audio, which a column of sites may name.
    """
    sheet = columns.sheet
    optional = {role: heading for role in OPTIONAL_COLUMNS if (heading := columns.optional(role))}
    spans = read_spans(sheet, times) if times else [None] * len(sheet.rows)
    rows = zip(
        sheet.rows, _recordings(columns, names, folders), spans, _row_tags(columns, tags, any(spans)), strict=True
    )
    places, labels = {role: sheet.header.index(heading) for role, heading in optional.items()}, []
    guesses = sheet.cells(tags.fallback) if tags.fallback else [""] * len(sheet.rows)
    has_events, untagged = any(spans) or not names, []
    denied = denied_lines(columns, verdict := None if tags.one_hot else columns.verdict(), tags)
    for ((line, cells), recording, span, row_tags), guess in zip(rows, guesses, strict=True):
        where = f"{sheet.name}, line {line}"
        if names and not recording:
            raise EarmarkError(f"{where}: the file name is empty")
        if any("\n" in text for text in (recording, *row_tags)):
            raise EarmarkError(f"{where}: a file name or tag runs over several lines; is a quote left open?")
        if times and not span and (blank := cells[sheet.header.index(times.start)]) and row_tags == [blank]:
            row_tags = []
        fields = dict(_optional_field(role, cells[place], where) for role, place in places.items() if cells[place])
        if guess and not row_tags:
            row_tags, fields = [guess], fields | {"confirmed": False}
        if span and not (row_tags or tags.one_hot):
            untagged.append(line)
        start, end = span or (None, None)
        for tag in [tag_in(cell, where) for cell in row_tags if line not in denied] or [""]:
            annotated = bool(span) or (has_events and not tag)
            labels.append(Label(recording, start, end, tag, sheet.name, line, annotated, **fields))
    _check_spill(sheet, tags, {label.tag for label in labels})
    if tags.fallback:  # what only a machine has labelled trains, and never validates
        guessed = {label.recording for label in labels if label.confirmed is False}
        labels = [
            row._replace(noisy=row.recording in guessed, confirmed=row.recording not in guessed) for row in labels
        ]
    notes = (*columns.notes, *_check_recordings(labels, may_repeat=bool(times or verdict)))
    if untagged:
        notes += (f"{sheet.name}: rows with times and no tag count as none of the tags (line {some(untagged)})",)
    taken = {"fname": names, **(times._asdict() if times else {}), **optional, "present": verdict}
    return LabelFile(sheet.name, distinct(labels), described(taken, tags), (*sheet.header,), notes)


def _check_spill(sheet: Sheet, tags: Tags, known: set[str]) -> None:
    """An unquoted `owl,fox` puts its second tag in the next column, where notes would hide it."""
    after = sheet.header[sheet.header.index(tags.headings[-1]) + 1 :]
    if after and re.fullmatch("(note|comment|remark)s?", key(after[0])):
        notes = [(line, cell) for (line, _), cell in zip(sheet.rows, sheet.cells(after[0]), strict=True) if cell]
        if notes and all(cell in known for _, cell in notes):
            line, cell = notes[0]
            raise EarmarkError(
                f'{sheet.name}, line {line}: the tag {cell} is under {after[0]}; quote a list of tags, "a,b", or '
                "rename that column if these are notes"
            )


def denied_lines(columns: Columns, verdict: str | None, tags: Tags) -> set[int]:
    """The lines that name a tag only to say that it is not there."""
    sheet, denied = columns.sheet, set[int]()
    if not verdict:
        return denied
    for (line, _), cell, tag in zip(sheet.rows, sheet.cells(verdict), sheet.cells(tags.headings[0]), strict=True):
        if cell and cell.lower() in NO:
            denied.add(line)
        elif tag and cell.lower() not in YES:  # a blank may be a no, or a row that nobody has checked
            raise EarmarkError(
                f"{sheet.name}, line {line}: {verdict} must be yes or no, not {cell!r}; --column present= ignores it"
            )
    return denied


def described(taken: dict[str, str | None], tags: Tags) -> str:
    """The columns by role, as `--column` would name them."""
    tag_columns = (
        "a column for each of " * tags.one_hot + " + ".join(tags.headings[:5]) + " ..." * bool(tags.headings[5:])
    )
    roles = taken | {"labels": tag_columns + (f", else {tags.fallback}" if tags.fallback else "")}
    return ", ".join(role if role == heading else f"{role}={heading}" for role, heading in roles.items() if heading)


def _optional_field(role: str, cell: str, where: str) -> tuple[str, Any]:
    field, convert, expected = OPTIONAL_COLUMNS[role]
    try:
        return field, convert(cell)
    except ValueError:
        raise EarmarkError(f"{where}: {role} must be {expected}, not {cell!r}") from None


def _recordings(columns: Columns, names: str | None, folders: Iterable[str]) -> list[str]:
    if not names:
        return [""] * len(columns.sheet.rows)

    def paths(heading: str) -> list[str]:
        return [from_text(cell).replace("\\", "/") for cell in columns.sheet.cells(heading)]

    # Recorders name their files by the clock, so it may take another column to tell two sites' files apart.
    files, sites = paths(names), {posixpath.basename(folder).casefold() for folder in folders if folder}
    for heading in columns.called(FOLDERS):
        placed = list(map(_inside, paths(heading), files))
        are_sites = any(posixpath.basename(posixpath.dirname(path)).casefold() in sites for path in placed)
        tells_apart = are_sites and len(set(placed)) > len(set(files)) and not any("/" in file for file in files)
        if tells_apart or (key(names), key(heading)) == ("infile", "folder"):  # Kaleidoscope
            return placed
    return files


def _inside(folder: str, name: str) -> str:
    if not name or not folder.strip("."):
        return name
    return folder if folder.endswith(f"/{name}") else f"{folder.rstrip('/')}/{name}"


def read_spans(sheet: Sheet, times: Times) -> list[Span | None]:
    """Each row's start and end in seconds; None where it has neither."""
    second = times.end or times.duration or times.start
    starts, ends = _time_cells(sheet, times.start), _time_cells(sheet, second)
    reader, start_unit, end_unit = TimeReader([*starts, *ends]), unit_of(times.start), unit_of(second)
    spans: list[Span | None] = []
    for (line, _), start_cell, end_cell in zip(sheet.rows, starts, ends, strict=True):
        if start_cell.lower() in NO_VALUE and end_cell.lower() in NO_VALUE:
            spans.append(None)
            continue
        where = f"{sheet.name}, line {line}"
        start, end = reader.seconds(start_cell, start_unit, where), reader.seconds(end_cell, end_unit, where)
        end = round(start + end, 9) if times.duration else end
        check_order(start, end, where)
        spans.append((start, end))
    return spans


def _time_cells(sheet: Sheet, heading: str) -> list[str]:
    if not has_point_for_colon(heading):
        return sheet.cells(heading)
    # A spreadsheet saves 2.30 as 2.3, and 2.00 as 2.
    parts = ((cell, re.fullmatch(r"(\d+)(?:[.,](\d\d?))?", cell)) for cell in sheet.cells(heading))
    return [f"{time[1]}:{time[2] or '':0<2}" if time else cell for cell, time in parts]


def _row_tags(columns: Columns, tags: Tags, has_events: bool) -> Iterator[list[str]]:
    sheet = columns.sheet
    by_column = [sheet.cells(heading) for heading in tags.headings]
    if tags.one_hot:
        for cells in zip(*by_column, strict=True):
            yield [from_text(tag) for tag, cell in zip(tags.headings, cells, strict=True) if cell.lower() in YES]
        return
    # `scan` writes one tag a row, under `tag`.
    are_lists = [key(heading) in TAG_LISTS and not (has_events and key(heading) == "tag") for heading in tags.headings]
    whole = sheet.cells(heading) if (heading := columns.optional(ONE_TAG)) else [""] * len(sheet.rows)
    alone = {cell for cells in by_column for cell in cells}
    for is_whole, *row in zip(whole, *by_column, strict=True):
        found: list[str] = []
        for cell, is_list in zip(row, are_lists, strict=True):
            parts = split_tags(cell)
            is_split = tags.are_lists or is_list or alone.issuperset(parts)
            found += [cell] if is_whole.lower() in YES or not is_split else parts
        yield [from_text(tag) for tag in found if tag]


def split_tags(cell: str) -> list[str]:
    """The tags in a cell, between commas or semicolons, or in a list as Python prints one."""
    if re.fullmatch(r"""\[(\s*('[^']*'|"[^"]*")\s*,?)*\]""", cell):
        return [quoted[1:-1] for quoted in re.findall(r"""'[^']*'|"[^"]*\"""", cell)]
    return [tag for part in re.split("[,;]", cell) if (tag := part.strip())]


def _check_recordings(labels: Sequence[Label], may_repeat: bool) -> list[str]:
    """Refuse rows of one recording that contradict each other. Gives a note on clips that are listed twice."""
    repeated = []
    for name, rows in by_recording(labels).items():
        first, has_events = rows[0], any(label.start is not None for label in rows)
        for label in rows:
            if has_events and label.tag and label.start is None:
                raise EarmarkError(f"{label.where}: {label.tag} has no times, though other rows of its recording do")
            for role, (field, _, _) in OPTIONAL_COLUMNS.items():
                if getattr(label, field) != getattr(first, field) and not (has_events and field == "confirmed"):
                    raise EarmarkError(
                        f"{label.where}: {name or 'the recording'} is listed again with another {role}; all its rows "
                        f"need the same {role}, or pass --column {role}= to ignore that column"
                    )
        repeated += [name] if first.line != rows[-1].line and not may_repeat else []
    joined = f"joined the tags of {counted(len(repeated), 'repeated name')}: {some(sorted(repeated))}"
    return [f"{labels[0].origin}: {joined}"] if repeated else []
