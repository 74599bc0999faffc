"""Which competition a folder holds, and the importer for its tables."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.competitions import (
    FILE_VARIABLE,
    FREESOUND_2019,
    USERS_FILE,
    Competition,
    LabelledSet,
    built_in,
    by_slug,
    from_file,
)
from earmark.data.folder import SAMPLE, DataFolder
from earmark.data.sheets import pages
from earmark.errors import EarmarkError
from earmark.labels.choices import Choices, plain_path
from earmark.labels.columns import Columns, Tags
from earmark.labels.formats import FileReader
from earmark.labels.gathering import Gathering
from earmark.labels.header import known_table, other_table
from earmark.labels.headings import key
from earmark.labels.matching import Locator
from earmark.labels.table import LabelFile, LabelTable
from earmark.labels.tables import read_rows
from earmark.messages import counted, some

LEAST_GROUPS = 4  # fewer could not fill the folds


def _table_of(folder: DataFolder, competition: Competition, labelled: LabelledSet) -> Source | None:
    return folder.table(*labelled.tables, places=competition.table_folders)


def _holds(folder: DataFolder, competition: Competition) -> bool:
    """By its first table. A `train.csv` with other columns, or whose audio lies elsewhere, is an ordinary table."""
    first = competition.labelled[0]
    if not (table := _table_of(folder, competition, first)):
        return False
    if first.tags:
        cells = {key(cell) for page in pages(table) for grid in page for _, row in grid.top for cell in row}
        if key(first.tags[0]) not in cells:
            return False
    return bool(competition.slug == FREESOUND_2019 or folder.audio(*first.audio) or not folder.audio())


def competition_of(folder: DataFolder) -> Competition | None:
    """The one that a user's file describes, or else a known one. A yearly one gets its year from the folder's name."""
    if (folder.root / USERS_FILE).is_file():
        return from_file(folder.root / USERS_FILE)
    described = [from_file(Path(path))] if (path := os.environ.get(FILE_VARIABLE)) else []
    found = next((entry for entry in (*described, *built_in().values()) if _holds(folder, entry)), None)
    if found and found.yearly and (name := plain_path(folder.root).name.lower()).startswith(f"{found.slug}-"):
        return by_slug(name) or found
    return found


def sample_tags(folder: DataFolder) -> list[str]:
    """The tags that the sample submission has a column for. One that lists a few tags a row gives none."""
    from earmark.data.tables import read_table  # pandas is slow to import

    with suppress(EarmarkError):  # what is wrong with the sample is said when a submission needs it
        if (sample := folder.table(SAMPLE)) and len(tags := read_table(sample).columns[1:]) > 1:
            return list(tags)
    return []


def _read_file(source: Source, name: str, labelled: LabelledSet, locator: Locator, choices: Choices) -> LabelFile:
    choices = choices.model_copy(update={"columns": labelled.columns | choices.columns})
    if not labelled.tags:
        (file,) = FileReader(source, name, locator, choices, must_hold_labels=True).read()
        assert isinstance(file, LabelFile)
        return file
    page = pages(source)[0]
    if not (sheet := known_table(page, choices) or other_table(page)) or not sheet.rows:
        raise EarmarkError(f"{source} has no rows")
    columns = Columns(sheet, choices)
    if not (names := columns.names()):
        raise sheet.fault("has no column of file names; name it with --column fname=HEADING")
    headings = [columns.chosen["labels"]] if columns.chosen.get("labels") else columns.called(map(key, labelled.tags))
    if not headings:
        raise columns.no_tags()
    times = columns.times() if "start" in labelled.columns else None
    return read_rows(columns, names, times, Tags(headings, are_lists=True))


def _read_set(
    folder: DataFolder, source: Source, labelled: LabelledSet, choices: Choices, needs_audio: bool, is_first: bool
) -> LabelTable:
    locator, name = Locator(folder.audio(*labelled.audio)), posixpath.basename(source.member or source.path.name)
    file = _read_file(source, name, labelled, locator, choices)
    if needs_audio and not (is_first or locator.audio):  # a large download that many leave out
        reason = f"{'the noisy set' if labelled.noisy else labelled.audio[0]}'s audio is not there"
        return LabelTable("", skipped={label.recording: reason for label in file.labels})
    gathering = Gathering(locator, f"{folder.root / labelled.audio[0]} or its zip", needs_audio)
    gathering.add(name, file, keep_names=True)
    part = gathering.table()
    part.skipped |= {name: why for name, why in labelled.left_out.items() if name in part.audio}
    changes: dict = {"noisy": True} if labelled.noisy else {}
    changes |= {"confirmed": True} if labelled.verified else {}
    if "group" in labelled.columns and 0 < len({label.group for label in part.labels} - {None}) < LEAST_GROUPS:
        changes["group"] = None
        part.notes.append(f"{name} has too few different {labelled.columns['group']} values to keep each in one fold")
    part.labels = [label._replace(**changes) for label in part.labels if label.recording not in labelled.left_out]
    return part


def read_competition(folder: DataFolder, competition: Competition, choices: Choices, needs_audio: bool) -> LabelTable:
    """The labels of each of its sets that is there. Audio that no table lists is left alone."""
    table, read, root = LabelTable(competition.layout), [], len(folder.root.parts)
    for labelled in competition.labelled:
        is_first = labelled is competition.labelled[0]
        if (source := _table_of(folder, competition, labelled)) is None:
            if is_first:
                raise EarmarkError(f"{folder.root} has no {labelled.tables[0]}, which {competition.slug} should have")
            continue
        part = _read_set(folder, source, labelled, choices, needs_audio, is_first)
        table.labels += part.labels
        table.skipped |= part.skipped
        for recording, audio in part.audio.items():
            table.audio[recording] = audio
            table.paths[recording] = recording if audio.member else "/".join(audio.path.parts[root:])
        if competition.row_seconds:
            table.labelled_by_row |= {label.recording for label in part.labels if label.annotated}
        table.seconds |= part.seconds
        table.notes += part.notes
        table.headings |= part.headings
        read.append(part.read_from)
    table.read_from = "; ".join(filter(None, read))
    if unheard := sorted(set(sample_tags(folder)) - set(table.tags)):
        table.notes.append(f"No training audio has {counted(len(unheard), 'tag')} of the sample's: {some(unheard)}")
    return table
