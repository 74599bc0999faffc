"""Reading annotations: a table with `start` and `end`, Raven's selection tables and Audacity's labels."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from earmark.audio.source import Source
from earmark.data.corpus import NO_TAG_NAME
from earmark.data.events import Event
from earmark.data.labels import labelled_rows
from earmark.data.output import from_text
from earmark.data.tables import plain_heading, read_table, read_text
from earmark.errors import EarmarkError
from earmark.messages import some

START_COLUMNS, END_COLUMNS = ("start", "start_time", "onset"), ("end", "end_time", "offset")
RAVEN_BEGIN, RAVEN_END = "begin_time_(s)", "end_time_(s)"
RAVEN_TAG_COLUMNS = ("annotation", "label", "labels", "tag", "tags", "species", "common_name", "class", "call_type")
ANNOTATION_SUFFIX = r"(?i)(\.Table\.\d+)?(\.selections)?\.txt$"
TIME = r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d\d?)?)"
LATEST_SECONDS = 1e7
AUDACITY_LINE = rf"\s*({TIME})\s+({TIME})(\s.*)?"


@dataclass
class Annotated:
    """One recording's events. An event with an empty tag marks a stretch of none of them."""

    events: list[Event] = field(default_factory=list)
    fold: int | None = None
    group: str | None = None
    noisy: bool = False


def _events(start: str, end: str, tags: tuple[str, ...], where: str) -> list[Event]:
    times = []
    for cell in (start, end):
        if not (parts := re.fullmatch(TIME, cell.strip())):
            raise EarmarkError(f"{where}: a time must be seconds or H:MM:SS, not {cell!r}")
        hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts.groups())
        times.append(3600 * hours + 60 * minutes + seconds)
    if times[1] > LATEST_SECONDS:
        raise EarmarkError(f"{where}: {end} is not a time within a recording")
    if times[1] < times[0]:
        raise EarmarkError(f"{where}: it ends at {end}, before its start at {start}")
    return [Event(times[0], times[1], "" if tag == NO_TAG_NAME else tag) for tag in tags or ("",)]


def _column(headings: Any, names: tuple[str, ...]) -> str | None:
    return next((heading for name in names for heading in headings if plain_heading(heading) == name), None)


def has_times(source: Source) -> bool:
    """Whether a table that may be anything at all looks like one of events."""
    words = set(re.split(r"\W+", read_text(source)[:2000].lower()))
    return bool(words & {*START_COLUMNS} and words & {*END_COLUMNS})


def read_event_table(source: Source) -> dict[str, Annotated] | None:
    """By recording; None if the table has no times. A row without times stands for a recording with no event."""
    table = read_table(source)
    start, end = _column(table.columns, START_COLUMNS), _column(table.columns, END_COLUMNS)
    if not (start and end):
        return None
    recordings: dict[str, Annotated] = {}
    lone = None if _column(table.columns, ("labels",)) else _column(table.columns, ("tag",))  # commas are part of it
    for line, name, row in labelled_rows(table, source):
        own, where = Annotated([], row["fold"], row["group"], bool(row["noisy"])), f"{source}, line {line}"
        recording = recordings.setdefault(from_text(name), own)
        if (recording.fold, recording.group, recording.noisy) != (own.fold, own.group, own.noisy):
            raise EarmarkError(f"{where}: all rows of {name} need the same fold, group and noisy")
        times = table.at[line, start], table.at[line, end]
        if any(times) or row["tags"]:
            tags = (table.at[line, lone],) if lone else row["tags"]
            recording.events += _events(*times, tuple(map(from_text, tags)), where)
    return recordings


def recording_named_by(file_name: str) -> str:
    return re.sub(ANNOTATION_SUFFIX, "", file_name)


def read_label_file(source: Source) -> dict[str, list[Event]] | None:
    """A Raven or Audacity file's events; None for any other text.

    The key is empty for the recording that the file is named after. Raven's tables may name theirs.
    """
    text = read_text(source)
    if RAVEN_BEGIN in plain_heading(text[:2000]):
        return _read_raven(source)
    # A line that starts with a backslash holds the frequencies of the label above it.
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if line.strip() and not line.startswith("\\")}
    if lines and not re.fullmatch(AUDACITY_LINE, next(iter(lines.values()))):
        return None
    events = []
    for number, line in lines.items():
        start, end, tag = [*line.split(maxsplit=2), "", ""][:3]
        events += _tagged(start, end, tag, f"{source}, line {number}")
    return {"": events}


def _tagged(start: str, end: str, cell: str, where: str) -> list[Event]:
    if not cell.strip():
        raise EarmarkError(f"{where}: the selection has no label; name its sound, call it {NO_TAG_NAME}, or delete it")
    return _events(start, end, (cell.strip(),), where)


def _read_raven(source: Source) -> dict[str, list[Event]]:
    table = read_table(source, (RAVEN_BEGIN,))
    end, tag = _column(table.columns, (RAVEN_END,)), _column(table.columns, RAVEN_TAG_COLUMNS)
    if not (end and tag):
        lacks = "column of tags; name one Annotation" if end else "End Time (s)"
        raise EarmarkError(f"{source} has no {lacks}. Its columns: {some(table.attrs['header'], 12)}")
    file, offset = _column(table.columns, ("begin_file", "begin_path")), _column(table.columns, ("file_offset_(s)",))
    several = file and table[file].nunique() > 1
    if several and not offset:
        raise EarmarkError(f"{source} covers several recordings, so it needs the column File Offset (s)")
    recordings: dict[str, list[Event]] = defaultdict(list, {"": []} if table.empty else {})
    for line, row in table.iterrows():
        for event in _tagged(row["fname"], row[end], row[tag], where := f"{source}, line {line}"):
            start = _events(row[offset], row[offset], (), where)[0].start if offset else event.start
            name = PurePosixPath(row[file].replace("\\", "/")).name if file else ""
            recordings[name].append(Event(start, start + event.end - event.start, event.tag))
    return recordings
