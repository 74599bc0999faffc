"""Which of a folder's files hold its labels. Every table or label file that is not used is named."""

import os
import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.decisions import DECISIONS_SUFFIX, holds_decisions
from earmark.data.destinations import RUN_FILE
from earmark.data.folder import SAMPLE, TRUTH_TABLES, DataFolder
from earmark.data.written import is_untouched
from earmark.errors import EarmarkError
from earmark.labels.choices import Choices, file_and_sheet, plain_path
from earmark.labels.competitions import competition_of, read_competition
from earmark.labels.folders import are_splits, read_tag_folders
from earmark.labels.formats import NO_NAMESAKE, TABLE_SUFFIXES, TEXT_SUFFIXES, FileReader, Unread
from earmark.labels.gathering import Gathering
from earmark.labels.matching import Locator
from earmark.labels.table import NO_TAG_NAME, LabelFile, LabelTable
from earmark.messages import some

MAIN_TABLE = "labels.csv"
USUAL_TABLES = r"(?i)(labels|annotations)\.\w+"
HELD_OUT_TABLE = r"(?i)(.*[\W_])?(test|eval|evaluation|solution|submission)[\W_].*"
OTHER_FORMATS = (".textgrid", ".eaf", ".jams", ".svl", ".rttm")
MAYBE_OTHER_FORMATS = (".json", ".jsonl", ".parquet", ".numbers")
LABEL_SUFFIXES = (*TABLE_SUFFIXES, *TEXT_SUFFIXES, *OTHER_FORMATS, *MAYBE_OTHER_FORMATS)
ANNOTATIONS_IN_ANY_FORM = r"(?i)(.*/)?annotations?(\.[\w.]+)?"
UNTOUCHED = "is a model's output that nobody has corrected"


def _possible_label_files(folder: DataFolder) -> dict[str, Path]:
    """Not a competition's test tables, the files of a run that is kept in the data, or Excel's lock on an open file."""
    runs = [name.removesuffix("run.json") for name in folder.files if posixpath.basename(name) == "run.json"]
    audio = folder.audio()
    without_audio = tuple(run for run in runs if run and not any(name.startswith(run) for name in audio))
    return {
        name: path
        for name, path in folder.files.items()
        if (name.lower().endswith(LABEL_SUFFIXES) or re.fullmatch(ANNOTATIONS_IN_ANY_FORM, name))
        and name not in audio
        and (not name.startswith(without_audio) or name.endswith(DECISIONS_SUFFIX))
        and not posixpath.basename(name).startswith("~$")
        and posixpath.basename(name).lower() not in (SAMPLE, *TRUTH_TABLES)
        and not any(name.startswith(run) and re.fullmatch(RUN_FILE, name.removeprefix(run)) for run in runs)
    }


class Discovery:
    """Reads one data folder. With `keep_outputs`, a model's unchanged output counts as labels too."""

    def __init__(
        self,
        root: Path,
        choices: Choices,
        needs_audio: bool = True,
        keep_outputs: bool = False,
        without: Path | None = None,
    ) -> None:
        self.folder, self.choices = DataFolder(root), choices
        self.needs_audio, self.keep_outputs = needs_audio, keep_outputs
        self.locator = Locator(self.folder.audio())
        self.unread: list[Unread] = []
        files = _possible_label_files(self.folder)
        if without:
            files = {name: path for name, path in files.items() if path.resolve() != without.resolve()}
        self.decision_files = [path for path in files.values() if path.is_file() and holds_decisions(path)]
        self.candidates = {name: path for name, path in files.items() if path not in self.decision_files}
        self.decided: dict[str, set[str]] = {}  # the tags of the events that were reviewed, by recording

    def read(self) -> LabelTable:
        main = next((name for name in self.candidates if name.lower() == MAIN_TABLE), None)
        if chosen := self._chosen_tables():
            table = self._read_only(chosen, "was not chosen with --table")
        elif self.choices.columns.get("labels") == "":
            self._pass_over(set(), "was set aside by --column labels=")
            table = self._from_folders()
        elif main and not self._is_output(self.candidates[main]):
            table = self._read_only({main: (self.candidates[main], [""])}, f"lies beside {main}, which is read instead")
        elif competition := competition_of(self.folder):
            table = read_competition(self.folder, competition, self.choices, self.needs_audio)
            used = {name for name in self.candidates if posixpath.basename(name).lower() in competition.tables}
            self._pass_over(used, "is no part of the competition")
        else:
            table = self._read_all()
        table.notes += self._unread_notes()
        if (root := self.folder.root).is_absolute():  # notes go into the report, which gets passed on
            table.notes = [note.replace(f"{root}{os.sep}", f"{root.name}/") for note in table.notes]
        return table

    def _chosen_tables(self) -> dict[str, tuple[Path, list[str]]]:
        """Those of `--table`, by name within the data: each one's path and worksheets, where "" stands for all."""
        chosen: dict[str, tuple[Path, list[str]]] = {}
        for file, sheet in map(file_and_sheet, self.choices.tables):
            root, path = plain_path(self.folder.root), plain_path(self.folder.root / file)
            name = path.relative_to(root).as_posix() if path.is_relative_to(root) else f"../{path.name}"
            chosen.setdefault(name, (path, []))[1].append(sheet)
        return chosen

    def _is_output(self, path: Path) -> bool:
        return not self.keep_outputs and is_untouched(path)

    def _reader(self, name: str, path: Path, must_hold_labels: bool = False) -> FileReader:
        return FileReader(Source(path), name, self.locator, self.choices, must_hold_labels)

    def _gathering(self) -> Gathering:
        return Gathering(self.locator, str(self.folder.root), self.needs_audio, len(self.choices.tables) > 1)

    def _read_only(self, tables: dict[str, tuple[Path, list[str]]], why_not_others: str) -> LabelTable:
        gathering = self._gathering()
        for name, (path, sheets) in tables.items():
            if self._is_output(path):
                raise EarmarkError(f"{path} {UNTOUCHED}, so it cannot be learnt from; correct it first")
            for result in self._reader(name, path, must_hold_labels=True).read():
                if isinstance(result, LabelFile) and result.name.endswith((*sheets,)):
                    gathering.add(name, result, keep_names=name.lower() == MAIN_TABLE and len(tables) == 1)
                else:
                    self.unread.append(result if isinstance(result, Unread) else Unread(result.name, why_not_others))
        if not gathering.files:
            raise EarmarkError(f"there are no labels in {some(self.choices.tables)}")
        self._pass_over(set(tables), why_not_others)
        return self._finished(gathering)

    def _pass_over(self, used: set[str], reason: str) -> None:
        for name, path in self.candidates.items():
            if name not in used and (not name.lower().endswith(TEXT_SUFFIXES) or self._may_be_labels(name, path)):
                self.unread.append(Unread(str(path), reason))

    def _may_be_labels(self, name: str, path: Path) -> bool:
        with suppress(EarmarkError, OSError):
            return bool(self._reader(name, path).read())
        return True

    def _read_all(self) -> LabelTable:
        folders = read_tag_folders(self.folder)
        files = [
            (name, file) for name, path in self.candidates.items() for file in self._label_files(name, path, folders)
        ]
        files = [(name, file) for name, file in files if self._is_for_training(name, file, alone=len(files) == 1)]
        gathering = self._gathering()
        for name, file in files:
            gathering.add(name, file)
        tags = {label.tag for _, file in files for label in file.labels} - {""}
        may_be_tags = len(folders.tags) + any(not label.tag for label in folders.labels) > 1 and not are_splits(folders)
        mostly_bare = 2 * len(gathering.paths) <= len(self.locator.audio)
        says_nothing = not tags and all(row.start is None for _, file in files for row in file.labels)
        if not files or (may_be_tags and (says_nothing or (mostly_bare and tags <= set(folders.tags)))):
            self.unread += [
                Unread(file.name, "tags few or none of the clips in the tags' folders") for _, file in files
            ]
            return self._from_folders()
        are_sites = any(file.reason == UNTOUCHED and file.may_hold_labels for file in self.unread)
        from_table = any(row.recording for _, file in files for row in file.labels)
        if may_be_tags and mostly_bare and not (are_sites or from_table):
            raise EarmarkError(
                f"only {len(gathering.paths)} of the {len(self.locator.audio)} recordings in {self.folder.root} have "
                f"annotations, so its folders may be the tags; pass --column labels= if they are, or move away the "
                f"recordings that have none. The annotations: {some((file.name for _, file in files), 1)}"
            )
        return self._finished(gathering)

    def _label_files(self, name: str, path: Path, folders: LabelTable) -> list[LabelFile]:
        if not name.lower().endswith((*TABLE_SUFFIXES, *TEXT_SUFFIXES)):
            reason = "is in a format that earmark does not read; export it as CSV"
            holds_labels = name.lower().endswith(OTHER_FORMATS) or re.fullmatch(ANNOTATIONS_IN_ANY_FORM, name)
            self.unread.append(Unread(str(path), reason, bool(holds_labels)))
            return []
        reader = self._reader(name, path)
        if self._is_output(path):
            tags = set()
            with suppress(EarmarkError):
                tags = {row.tag for file in reader.read() if isinstance(file, LabelFile) for row in file.labels} - {""}
            # A scan of a folder per tag finds those tags. A scan of sites finds others.
            self.unread.append(Unread(str(path), UNTOUCHED, bool(tags) and tags.isdisjoint(folders.tags)))
            return []
        if re.fullmatch(USUAL_TABLES, posixpath.basename(name)) and not reader.is_prose:
            reader.must_hold_labels = "/" not in name
        found = []
        for result in reader.read():
            if isinstance(result, Unread):
                self.unread.append(result)
            elif not result.labels:
                continue
            elif self.needs_audio and not result.labels[0].recording and not reader.namesake:
                self.unread.append(Unread(result.name, NO_NAMESAKE, may_hold_labels=True))
            else:
                found.append(result)
        return found

    def _is_for_training(self, name: str, file: LabelFile, alone: bool) -> bool:
        lists_files = file.labels[0].recording and re.fullmatch(HELD_OUT_TABLE, posixpath.basename(name))
        if held_out := bool(lists_files and not alone and not self.locator.namesake(name)):
            self.unread.append(Unread(file.name, "is named as a test set; --table reads it"))
        return not held_out

    def _finished(self, gathering: Gathering) -> LabelTable:
        table = gathering.table()
        if self.needs_audio:
            labelled = set(gathering.paths.values())
            bare = [name for name in self.locator.audio if name not in labelled]
            if table.layout == "annotations":
                table.skipped = dict.fromkeys(bare, "it has no annotations") | table.skipped
            elif bare and not self.folder.table(SAMPLE):
                table.notes.append(f"No table lists {len(bare):,} of the audio files: {some(bare, 3)}")
        return table

    def _from_folders(self) -> LabelTable:
        table = read_tag_folders(self.folder)
        if self.decided:
            return self._beside_decisions(table)
        has_tags = bool(table.labels) and not are_splits(table)
        doubts = [file for file in self.unread if file.may_hold_labels or (not has_tags and file.reason == UNTOUCHED)]
        if doubts:
            advice = "; correct it, and train again" if doubts[0].reason == UNTOUCHED else ""
            instead = (
                f". If the folders ({some(table.tags, 3)}) are the tags, pass --column labels=" if has_tags else ""
            )
            raise EarmarkError(f"{doubts[0].name} {doubts[0].reason}{advice}{instead}")
        if not has_tags:
            hint = f"; {self.unread[0].name} {self.unread[0].reason}" if self.unread else ""
            hint += f"; its folders of audio are {some(table.tags)}" if table.tags else ""
            raise EarmarkError(f"{self.folder.root} has no label table, annotations or folder for each tag{hint}")
        return table

    def _beside_decisions(self, folders: LabelTable) -> LabelTable:
        """Folders of scanned recordings are sites. One that is named after a reviewed tag holds examples of it."""
        tags = {NO_TAG_NAME}.union(*self.decided.values()) - {name.partition("/")[0] for name in self.decided}
        labels = [label for label in folders.labels if (label.tag or NO_TAG_NAME) in tags]
        audio = {label.recording: folders.audio[label.recording] for label in labels}
        table = LabelTable("decisions", labels, audio, read_from=folders.read_from if labels else "")
        if sites := [tag for tag in folders.tags if tag not in tags]:
            table.notes.append(f"Beside decisions on events, these folders are not taken for tags: {some(sites)}")
        return table

    def _unread_notes(self) -> list[str]:
        by_reason = defaultdict(list)
        for file in self.unread:
            by_reason[file.reason].append(file.name)
        notes = [
            f"Not used: {some(names, 3)} ({'each ' if names[1:] else 'it '}{why})" for why, names in by_reason.items()
        ]
        rest = [names[0] for names in list(by_reason.values())[8:]]
        return notes[:8] + ([f"Also not used: {some(rest)}"] if rest else [])
