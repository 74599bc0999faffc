"""Joining label files to their audio and to each other, and checking that they fit."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from earmark.errors import EarmarkError
from earmark.labels.choices import file_and_sheet
from earmark.labels.matching import Locator, stems
from earmark.labels.table import MISSING, Label, LabelFile, LabelTable, by_recording, distinct, events_of
from earmark.messages import counted, some

RAVEN_NUMBER = r"(?i)\.Table\.\d+(?=\.)"
OVERRUN = 10  # times a recording's length, which no carelessly marked end reaches
UNITS_ADVICE = "times count from each file's start; if they are milliseconds, say so in the headings, as in start_ms"


class Gathering:
    """Label files that are added one by one. `place` says where the audio was looked for.

    With `add_up`, two files may label one recording differently, and it gets the labels of both.
    """

    def __init__(self, locator: Locator, place: str, needs_audio: bool, add_up: bool = False) -> None:
        self.locator, self.place, self.needs_audio, self.add_up = locator, place, needs_audio, add_up
        self.labels: dict[str, list[Label]] = {}
        self.paths: dict[str, str] = {}  # of the recordings whose audio was found
        self.files: dict[str, LabelFile] = {}

    def add(self, name: str, file: LabelFile, keep_names: bool = False) -> None:
        """Add the file called `name` within the data. With `keep_names`, clips are called what it calls them."""
        recordings = by_recording(file.labels)
        has_events = any(label.annotated for label in file.labels)
        paths = self._paths(name, list(recordings), has_events)
        if self.needs_audio and has_events and self._are_cut_out(recordings, paths, keep_names):
            whole = distinct(row._replace(start=None, end=None, annotated=False) for row in file.labels)
            recordings, has_events = by_recording(whole), False
            file = file._replace(columns=f"{file.columns}; whole clips, which were cut at those times")
        renamed: dict[str, list[Label]] = defaultdict(list)
        for written, labels in recordings.items():
            path = paths[written]
            recording = written if keep_names and not has_events else path or self._unfound(name, written)
            renamed[recording] += (
                labels if recording == written else [row._replace(recording=recording) for row in labels]
            )
            self.paths |= {recording: path} if path else {}
        for recording, labels in renamed.items():
            self.labels[recording] = self._joined(self.labels.get(recording), labels)
        self.files[name + file_and_sheet(file.name)[1]] = file

    def _paths(self, name: str, written: list[str], has_events: bool) -> dict[str, str | None]:
        namesake = self.locator.namesake(name) if len(written) == 1 else None
        if namesake and posixpath.basename(written[0]) in ("", posixpath.basename(namesake)):
            return {written[0]: namesake}
        paths = self.locator.find_all(filter(None, written), name, strict=not has_events)
        # Raven keeps the name that a recording had when it was opened.
        return {recording: paths.get(recording) or (namesake if has_events else None) for recording in written}

    def _unfound(self, name: str, written: str) -> str:
        folder = posixpath.dirname(name).removeprefix("..")
        if not written:
            return posixpath.join(folder, stems(name)[-1])
        return written if "/" in written else posixpath.join(folder, written)

    def _are_cut_out(self, recordings: dict[str, list[Label]], paths: dict[str, str | None], loosely: bool) -> bool:
        """Whether each file is its row's event, and the times say where it was cut from, as in AudioSet."""
        fitting, found = [], {name: path for name, path in paths.items() if path}
        for name, path in found.items():
            spans, length = {event[:2] for event in events_of(recordings[name])}, self.locator.length(path)
            if len(spans) == 1 and not isinstance(length, str):
                fitting += [(start, end / length) for start, end in spans if abs(end - start - length) < 0.1 * length]
        if loosely and 2 * sum(start > 0 for start, _ in fitting) > len(found):
            return True
        return 2 * len(fitting) > len(found) and any(reach > 1.2 for _, reach in fitting)

    def _joined(self, earlier: list[Label] | None, labels: list[Label]) -> list[Label]:
        if not earlier:
            return distinct(labels) if labels[1:] else labels
        first, second = earlier[0].origin, labels[0].origin
        ravens_of_one_recording = re.sub(RAVEN_NUMBER, "", first) == re.sub(RAVEN_NUMBER, "", second)
        differ = _rounded(earlier) != _rounded(labels)
        if ravens_of_one_recording or (differ and self.add_up and earlier[0].annotated == labels[0].annotated):
            return distinct([*earlier, *labels])
        # The same events may have been saved in several formats, and only one of those corrected since.
        if differ:
            raise EarmarkError(
                f"{first} and {second} differ on {labels[0].recording}; move away the one that is outdated, "
                "or choose with --table FILE. Tables that are both chosen add up"
            )
        return labels if labels[0].fold is not None or labels[0].group or labels[0].noisy else earlier

    def table(self) -> LabelTable:
        """The labels so far, without those whose audio is missing or too short for them."""
        table = LabelTable("annotations" if any(rows[0].annotated for rows in self.labels.values()) else "labels.csv")
        table.read_from = self._account()
        table.headings = {heading for file in self.files.values() for heading in file.headings}
        table.notes = list(dict.fromkeys(note for file in self.files.values() for note in file.notes))
        late: list[Label] = []
        for recording, labels in self.labels.items():
            path = self.paths.get(recording)
            if self.needs_audio and not path:
                table.skipped[recording] = MISSING
                continue
            if self.needs_audio and path and labels[0].annotated:
                if isinstance(length := self.locator.length(path), str):
                    table.skipped[recording] = length
                    continue
                past = [label for label in labels if label.start and label.start >= length]
                late += past
                if 2 * len(past) > len(labels):
                    table.skipped[recording] = "most of its events start after its end"
                    continue
                labels = [label for label in labels if not (label.start and label.start >= length)]
                table.seconds[recording] = length
            table.labels += labels
            if path:
                table.audio[recording], table.paths[recording] = self.locator.audio[path], path
        self._check(table, late)
        return table

    def _check(self, table: LabelTable, late: Sequence[Label]) -> None:
        timed = sum(label.start is not None for labels in self.labels.values() for label in labels)
        overlong = [
            row for row in table.labels if (row.end or 0) > OVERRUN * table.seconds.get(row.recording, math.inf)
        ]
        if 2 * len(overlong) > timed:
            example = f"{overlong[0].where} ends at {overlong[0].end:g} s, in {overlong[0].recording}"
            raise EarmarkError(f"the events are far longer than their recordings ({example}); {UNITS_ADVICE}")
        if late:
            example = f"{late[0].where} starts at {late[0].start:g} s, in {late[0].recording}"
            if 2 * len(late) > timed:
                raise EarmarkError(f"the events start after their recordings end ({example}); {UNITS_ADVICE}")
            table.notes.append(f"Left out {counted(len(late), 'event')} past the recording's end: {example}")
        if 2 * len(table.skipped) > len(self.labels):
            tables = some((file.name for file in self.files.values()), 1)
            raise EarmarkError(
                f"{len(table.skipped)} of the {len(self.labels)} files in {tables} are not in {self.place}, "
                f"or cannot be used; missing or unreadable: {some(table.skipped, 3)}"
            )
        folds = [label for label in table.labels if not label.noisy]
        if len({label.fold is None for label in folds}) > 1 and len(self.files) == 1:
            without = dict.fromkeys(label.recording for label in folds if label.fold is None)
            raise EarmarkError(f"some clips in {folds[0].origin} have a fold and others none: {some(without)}")

    def _account(self) -> str:
        names = defaultdict(list)
        for name, file in self.files.items():
            names[file.columns or "no events"].append(name)
        return "; ".join(f"{some(files, 2)} ({columns})" for columns, files in names.items())


def _rounded(labels: Sequence[Label]) -> set[tuple]:
    return {(label.start and round(label.start, 4), label.end and round(label.end, 4), label.tag) for label in labels}
