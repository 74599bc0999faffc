"""Telling a label file's format from its content, and handing it to that importer."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.names import is_audio
from earmark.data.sheets import SPREADSHEET_SUFFIXES, Grid, Sheet, grids, is_spreadsheet, pages, read_text
from earmark.errors import EarmarkError
from earmark.labels.audacity import read_audacity, read_layer
from earmark.labels.choices import Choices
from earmark.labels.columns import Columns
from earmark.labels.header import known_table, other_table
from earmark.labels.headings import MAYBE_FILE_NAMES, role_of
from earmark.labels.matching import Locator
from earmark.labels.raven import is_raven, read_raven
from earmark.labels.table import Label, LabelFile
from earmark.labels.tables import read_rows
from earmark.messages import some

TEXT_SUFFIXES = (".txt", ".lab")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *SPREADSHEET_SUFFIXES)
ABOUT_THE_DATA = r"(?i)(.*/)?(read_?me|licen[cs]es?|credits|attributions?|copyright)\.txt"
NO_NAMESAKE = "is named after no recording; the labels of NAME.wav go in NAME.txt or NAME.csv"


class Unread(NamedTuple):
    """A file or worksheet that gave no labels. If it `may_hold_labels`, the folders cannot be taken for tags."""

    name: str
    reason: str
    may_hold_labels: bool = False


class FileReader:
    """Reads the file that is called `name` within the data. If it `must_hold_labels`, any doubt is an error."""

    def __init__(self, source: Source, name: str, locator: Locator, choices: Choices, must_hold_labels: bool) -> None:
        self.source, self.name, self.locator, self.choices = source, name, locator, choices
        self.must_hold_labels = must_hold_labels
        self.is_prose = name.lower().endswith(TEXT_SUFFIXES)  # possibly; a README needs no mention

    @functools.cached_property
    def namesake(self) -> str | None:
        return self.locator.namesake(self.name)

    def read(self) -> list[LabelFile | Unread]:
        """What each worksheet, or the one text, holds."""
        found = list(self._read_pages())
        if self.must_hold_labels and not any(isinstance(result, LabelFile) for result in found):
            reasons = (result.reason for result in found if isinstance(result, Unread))
            raise EarmarkError(f"{self.source} {next(reasons, 'has no column of file names, and no times')}")
        return found

    def _read_pages(self) -> Iterator[LabelFile | Unread]:
        if is_spreadsheet(self.source):
            try:
                worksheets = pages(self.source)
            except EarmarkError as error:
                yield self._unread(str(self.source), error, may_hold_labels=True)
                return
            yield from filter(None, (self._read_page(page, "") for page in worksheets))
            return
        if re.fullmatch(ABOUT_THE_DATA, self.name) and not (self.must_hold_labels or self.namesake):
            return
        text = read_text(self.source)
        if not text.strip() and not (self.namesake or (self.is_prose and not self.locator.audio)):
            return
        try:
            result = read_audacity(text, str(self.source))
        except EarmarkError as error:
            if self.namesake or self.must_hold_labels or not self.locator.audio:
                raise
            yield self._unread(str(self.source), error)
            return
        yield from filter(None, [result or self._read_page(grids(text, self.source), text)])

    def _unread(self, name: str, error: EarmarkError, may_hold_labels: bool = False) -> Unread:
        reason = str(error).removeprefix(name).lstrip(", ")
        return Unread(name, f"is unclear at {reason}" if reason.startswith("line ") else reason, may_hold_labels)

    def _read_page(self, page: Sequence[Grid], text: str) -> LabelFile | Unread | None:
        name = page[0].name
        try:
            sheet = known_table(page, self.choices)
        except EarmarkError as error:
            if self.must_hold_labels or self.namesake or not self.locator.audio or self._lists_audio(page):
                raise
            return self._unread(name, error)
        if sheet:
            return self._read_sheet(sheet)
        if self.namesake or not self.locator.audio:
            if re.search(r"(?i)(?<![a-z])(ms|msec|millisec\w*|minutes|samples)\b", text.lstrip().partition("\n")[0]):
                text = ""  # a header in unknown words, whose unit must not be skipped as a title
            if found := read_layer(page) or (text and read_audacity(text, name, under_title=True)):
                return found
        elif self._is_layer(page):
            return Unread(name, NO_NAMESAKE, may_hold_labels=True)
        try:
            sheet = other_table(page)
        except EarmarkError as error:
            lists_audio = self._lists_audio(page)
            return None if self.is_prose and not lists_audio else self._unread(name, error, lists_audio)
        result = self._read_sheet(sheet) if sheet else Unread(name, self._lack(page))
        is_readme = self.is_prose and isinstance(result, Unread) and not (result.may_hold_labels or self.namesake)
        return None if is_readme else result

    def _lists_audio(self, page: Sequence[Grid]) -> bool:
        cells = (cell for grid in page for _, row in grid.top for cell in row)
        return any(is_audio(cell) or self.locator.knows(cell, self.name) for cell in cells)

    @staticmethod
    def _is_layer(page: Sequence[Grid]) -> bool:
        try:
            return bool((found := read_layer(page)) and any(row.start != row.end for row in found.labels))
        except EarmarkError:
            return False

    @staticmethod
    def _lack(page: Sequence[Grid]) -> str:
        first = page[0].top[0][1] if page[0].top else ["nothing"]
        missing = "tags" if role_of(first[0]) == "fname" else "file names"
        return f"has no column of {missing}; it starts with {some(first)}"

    def _read_sheet(self, sheet: Sheet) -> LabelFile | Unread:
        columns = Columns(sheet, self.choices)
        if is_raven(columns):
            return read_raven(columns, functools.partial(self.locator.seconds, table=self.name))
        is_recording = functools.partial(self.locator.knows, table=self.name)
        names = columns.names(None if self.namesake else is_recording)
        if not names and not self.locator.audio and "fname" not in columns.chosen:
            vague = () if columns.timed("start") else MAYBE_FILE_NAMES[-2:]  # an event may have a name or an id too
            names = next(iter(columns.called((*MAYBE_FILE_NAMES[:-2], *vague))), None)
        if not names:
            return self._read_one_recording(columns)
        if not sheet.rows and self.must_hold_labels and not self.locator.audio and columns.timed("start"):
            return LabelFile(sheet.name, [], "", (*sheet.header,))  # a scan that found nothing
        if not sheet.rows:
            return Unread(sheet.name, "has a header and no rows")
        if self.locator.audio and not (self.must_hold_labels or self.namesake or self._names_audio(sheet.cells(names))):
            has_tags = bool(columns.called(["labels", "label", "species"]) or columns.timed("start"))
            return Unread(sheet.name, f"names none of the audio: its first file is {sheet.cells(names)[0]}", has_tags)
        if not (tags := columns.tags([names], least_one_hot=1 if self.must_hold_labels else 2)):
            unexplained = columns.unexplained([names])
            scores_of_folders = any(heading in self.locator.folders for heading in unexplained)
            doubtful = bool((unexplained and not scores_of_folders) or columns.timed("start"))
            return self._unread(sheet.name, columns.no_tags(), doubtful)
        lengths = (self.locator.seconds(cell.replace("\\", "/"), self.name) for cell in sheet.cells(names))
        return read_rows(columns, names, columns.times(lengths), tags, self.locator.folders)

    def _names_audio(self, names: Sequence[str]) -> bool:
        paths = {name.replace("\\", "/") for name in names}
        return any(self.locator.knows(path, self.name) for path in paths) or any(
            self.locator.find_all(paths, self.name).values()
        )

    def _read_one_recording(self, columns: Columns) -> LabelFile | Unread:
        sheet = columns.sheet
        has_times = bool(columns.timed("start") or columns.timed("offset") or columns.time_within())
        has_times = has_times and bool(columns.tags([]) or self.namesake)
        if not ((self.namesake or not self.locator.audio) and (has_times or columns.timed("start"))):
            needs = "times; name them with --column start=HEADING --column end=HEADING"
            needs = needs if self.namesake else "file names; name it with --column fname=HEADING"
            doubtful = has_times or bool(self.namesake and not self.is_prose)
            return self._unread(sheet.name, sheet.fault(f"has no column of {needs}"), doubtful)
        if not sheet.rows:
            return LabelFile(sheet.name, [Label("", None, None, "", sheet.name, annotated=True)], "", (*sheet.header,))
        if not (tags := columns.tags([])):
            return self._unread(sheet.name, columns.no_tags(), may_hold_labels=True)
        return read_rows(columns, None, columns.times(), tags)
