"""The one table of labels, whatever they were read from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.decisions import Decision
from earmark.data.events import Event
from earmark.data.output import csv_text
from earmark.errors import EarmarkError
from earmark.labels.choices import file_and_sheet
from earmark.messages import counted, some

NO_TAG_NAME = "_background"  # as a folder, a cell or an annotation
MISSING = "the file is missing"
ONE_TAG = "one_tag"  # a column that keeps a tag with a comma in one piece
FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
DITTO_MARKS = {'"', "\u201d", "\u3003", "ditto"}


class Label(NamedTuple):
    """One tag on a recording, from `start` to `end` in seconds or, without them, somewhere in it."""

    recording: str
    start: float | None
    end: float | None
    tag: str  # empty for none of the tags
    origin: str  # the file or folder that says so
    line: int = 0
    annotated: bool = False  # whether the recording's labels have times, so that the rest of it has no tag
    weight: float = 1.0
    confirmed: bool | None = None  # by a person; None where the origin does not say
    fold: int | None = None
    group: str | None = None
    noisy: bool = False

    @property
    def where(self) -> str:
        return f"{self.origin}, line {self.line}" if self.line else self.origin


class LabelFile(NamedTuple):
    """What an importer found in one file or worksheet. An empty recording means the one that it is named after."""

    name: str
    labels: list[Label]
    columns: str  # which were taken, in words
    headings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass
class LabelTable:
    """Labels with the audio that they name, and an account of how they were read."""

    layout: str
    labels: list[Label] = field(default_factory=list)
    audio: dict[str, Source] = field(default_factory=dict)  # by recording
    paths: dict[str, str] = field(default_factory=dict)  # inside the data, where that is not the recording's name
    seconds: dict[str, float] = field(default_factory=dict)  # of the annotated recordings
    skipped: dict[str, str] = field(default_factory=dict)  # name: reason
    notes: list[str] = field(default_factory=list)
    read_from: str = ""
    headings: set[str] = field(default_factory=set)  # of the tables that were read
    # The decisions, all with times, on recordings that have no labels. The rest of such a recording is unknown.
    reviewed: dict[str, list[Decision]] = field(default_factory=dict)
    # Recordings whose times are a competition's rows: each tag sounds somewhere in its row, and other rows are unknown.
    labelled_by_row: set[str] = field(default_factory=set)

    @property
    def tags(self) -> list[str]:
        return sorted({label.tag for label in self.labels} - {""})

    @property
    def files(self) -> list[Path]:
        """The tables and label files that the labels came from, but for members of zips."""
        paths = {Path(file_and_sheet(origin)[0]) for origin in {label.origin for label in self.labels}}
        return sorted(path for path in paths if path.is_file())

    def events(self) -> dict[str, list[Event]]:
        """Each annotated recording's tagged events, in order. The list is empty for a recording that has none."""
        recordings = by_recording(label for label in self.labels if label.annotated)
        return {name: sorted(event for event in events_of(labels) if event.tag) for name, labels in recordings.items()}

    def as_csv(self) -> str:
        """A table that reads back to these labels. It has further columns only where the labels need them."""
        extras: dict[str, list] = {
            "fold": [label.fold for label in self.labels],
            "group": [label.group for label in self.labels],
            "noisy": [label.noisy or None for label in self.labels],
            "manually_verified": [label.confirmed for label in self.labels],
            ONE_TAG: [any(mark in label.tag for mark in ",;[") or None for label in self.labels],
        }
        columns: dict[str, list] = {
            "fname": [self.paths.get(label.recording, label.recording) for label in self.labels],
            "start": [label.start and round(label.start, 6) for label in self.labels],
            "end": [label.end and round(label.end, 6) for label in self.labels],
            "labels": [label.tag for label in self.labels],
            **{name: cells for name, cells in extras.items() if any(cell is not None for cell in cells)},
        }
        rows = (["" if cell is None else cell for cell in row] for row in zip(*columns.values(), strict=True))
        return csv_text([list(columns), *rows])


def by_recording(labels: Iterable[Label]) -> dict[str, list[Label]]:
    recordings = defaultdict(list)
    for label in labels:
        recordings[label.recording].append(label)
    return dict(recordings)


def events_of(labels: Iterable[Label]) -> list[Event]:
    """The labels that have times. An event with an empty tag marks a stretch of none of the tags."""
    return [Event(row.start, row.end, row.tag) for row in labels if row.start is not None and row.end is not None]


def distinct(labels: Iterable[Label]) -> list[Label]:
    """Each label once, and a recording's "no tag" only if it has no other label."""
    kept: list[Label] = []
    for rows in by_recording(labels).values():
        first: dict[tuple, Label] = {}
        for label in [label for label in rows if label.tag or label.start is not None] or rows:
            first.setdefault((label.start, label.end, label.tag), label)
        kept += first.values()
    return kept


def skipped_notes(skipped: Mapping[str, str]) -> list[str]:
    """A line for each reason that clips were left out for."""
    by_reason = defaultdict(list)
    for name, reason in skipped.items():
        by_reason[reason].append(name)
    return [f"Left out {counted(len(names), 'clip')} ({why}): {some(names)}" for why, names in by_reason.items()]


def tag_named(text: str) -> str:
    return "" if text.lower() == NO_TAG_NAME else text


def tag_in(cell: str, where: str) -> str:
    """The tag in a table's cell. Refuses what only stands in for one."""
    if cell in FORMULA_ERRORS:
        raise EarmarkError(f"{where}: {cell} is a spreadsheet's error, and no tag")
    if cell.lower() in DITTO_MARKS:
        raise EarmarkError(f"{where}: {cell} is a ditto mark, and no tag; write the tag out")
    return tag_named(cell)
