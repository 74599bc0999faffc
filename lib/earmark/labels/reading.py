"""The labels of one or several data folders, as one table."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.decisions import holds_decisions
from earmark.data.written import Origin, origin_of
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES, Choices, file_and_sheet, plain_path
from earmark.labels.discovery import Discovery
from earmark.labels.formats import FileReader
from earmark.labels.gathering import Gathering
from earmark.labels.headings import key
from earmark.labels.matching import Locator
from earmark.labels.reviews import Place, Review, apply_review, decided_events
from earmark.labels.table import NO_TAG_NAME, LabelFile, LabelTable
from earmark.messages import counted, some


def read_data(roots: Sequence[Path], choices: Choices = NO_CHOICES, *, without: Path | None = None) -> LabelTable:
    """What `train` learns from, were the file `without` not there.

    With several folders, each recording's name starts with its folder's.
    """
    if not roots:
        raise EarmarkError("name at least one data folder")
    choices, prefixes = choices.anchored(roots), _prefixes(roots)
    named = {table: roots[0] / file_and_sheet(table)[0] for table in choices.tables}
    named = {table: path for table, path in named.items() if holds_decisions(path)}
    others = choices.model_copy(update={"tables": tuple(table for table in choices.tables if table not in named)})
    folders = [Discovery(root, others.within(root) if roots[1:] else others, without=without) for root in roots]
    places = [
        Place(f.folder.root, name if roots[1:] else "", f.locator) for f, name in zip(folders, prefixes, strict=True)
    ]
    unnamed = [path for folder in folders if not folder.choices.tables for path in folder.decision_files]
    reviews = [Review(path, places) for path in named.values() or unnamed]
    tables = [_read_folder(folder, place, reviews, bool(named)) for folder, place in zip(folders, places, strict=True)]
    table = _merged(prefixes, tables) if tables[1:] else tables[0]
    for review in reviews:
        apply_review(table, review)
    used = {plain_path(review.path) for review in reviews}
    if unused := [path.name for folder in folders for path in folder.decision_files if plain_path(path) not in used]:
        table.notes.append(f"Not used: {some(unused, 3)} (decisions that were not chosen with --table)")
    return _checked(table, choices)


def _read_folder(folder: Discovery, place: Place, reviews: Sequence[Review], were_named: bool) -> LabelTable:
    """`--table` leaves out a folder's other labels, unless its decisions are about those very labels."""
    folder.decided = decided_events(reviews, place)
    mends = any(review.is_about_labels for review in reviews)
    if folder.decided and were_named and not (folder.choices.tables or mends):
        return LabelTable("decisions")
    if any(decision.start is None for review in reviews for decision in review.decisions):
        folder.decided = {}  # whole clips were reviewed, so the folders are tags
    return folder.read()


def read_for_export(roots: Sequence[Path], choices: Choices, output: Path | None) -> LabelTable:
    """`read_data`, but for an unchanged earlier export at `output`, unless the labels that it came from are gone."""
    if output and output.is_file() and origin_of(output) is Origin.COMMAND:
        with suppress(EarmarkError):
            table = read_data(roots, choices, without=output)
            if not set(read_annotations(output).tags).isdisjoint(table.tags):
                return table
    return read_data(roots, choices)


def read_annotations(path: Path, choices: Choices = NO_CHOICES, *, keep_outputs: bool = False) -> LabelTable:
    """The labels in any one file or folder that `train` reads, with no need for the audio. See `LabelTable.events`.

    A recording whose audio is absent is called what the file calls it, perhaps without an extension; match names with
    `NameIndex`. A model's unchanged output is read if it is named itself, or with `keep_outputs`.
    """
    if path.is_dir():
        return _checked(
            Discovery(path, choices.anchored([path]), needs_audio=False, keep_outputs=keep_outputs).read(), choices
        )
    if path.is_file() and holds_decisions(path):
        raise EarmarkError(f"{path} holds decisions, which say nothing of the rest of a recording; name annotations")
    gathering = Gathering(Locator({}), str(path.parent), needs_audio=False)
    for result in FileReader(Source(path), path.name, gathering.locator, choices, must_hold_labels=True).read():
        if isinstance(result, LabelFile):
            gathering.add(path.name, result)
    return _checked(gathering.table(), choices)


def _prefixes(roots: Sequence[Path]) -> list[str]:
    """The folders' names, with as many of their parents as it takes to tell them apart."""
    real = [root.resolve() for root in roots]
    for index, root in enumerate(real):
        for other in real[:index]:
            if root.is_relative_to(other) or other.is_relative_to(root):
                raise EarmarkError(f"{other} and {root} overlap; name each folder once")
    paths, depths = [plain_path(root).parts for root in roots], [1] * len(roots)
    while True:
        names = ["/".join(parts[-depth:]) + "/" for parts, depth in zip(paths, depths, strict=True)]
        clashes = [sum(name.startswith(other) or other.startswith(name) for other in names) > 1 for name in names]
        if not any(clashes):
            return names
        depths = [depth + clash for depth, clash in zip(depths, clashes, strict=True)]


def _merged(prefixes: Sequence[str], tables: Sequence[LabelTable]) -> LabelTable:
    merged = LabelTable(" and ".join(dict.fromkeys(table.layout for table in tables)))
    for prefix, table in zip(prefixes, tables, strict=True):
        merged.labels += [label._replace(recording=prefix + label.recording) for label in table.labels]
        for field in ("audio", "seconds", "skipped"):
            getattr(merged, field).update({prefix + name: value for name, value in getattr(table, field).items()})
        merged.paths |= {prefix + name: prefix + path for name, path in table.paths.items()}
        merged.labelled_by_row |= {prefix + name for name in table.labelled_by_row}
        merged.notes += table.notes
        merged.headings |= table.headings
    merged.read_from = "; ".join(
        f"{name} {table.read_from}" for name, table in zip(prefixes, tables, strict=True) if table.read_from
    )
    return merged


def _checked(table: LabelTable, choices: Choices) -> LabelTable:
    """Refuse a choice that nothing took up, and point out tags that may be one."""
    for role, heading in choices.columns.items():
        if heading and key(heading) not in map(key, table.headings):
            seen = f"the columns are {some(sorted(table.headings), 20)}" if table.headings else "no table was read"
            raise EarmarkError(f"no table has the column {heading} that was named for {role}; {seen}")
    composed = {tag: " ".join(unicodedata.normalize("NFC", tag).split()) for tag in table.tags}
    counts = Counter(composed.values())
    if twins := {tag: same for tag, same in composed.items() if counts[same] > 1}:  # they look the same
        table.labels = [label._replace(tag=twins.get(label.tag, label.tag)) for label in table.labels]
    alike = defaultdict(list)
    for tag in table.tags:
        alike[key(tag) or tag].append(tag)
    if similar := [" and ".join(tags) for tags in alike.values() if tags[1:]]:
        table.notes.append(f"These tags differ only in case or punctuation, and are learnt apart: {some(similar)}")
    if marks := [tag for tag in table.tags if not tag.strip("-?.\u2013\u2014")]:
        table.notes.append(f"These marks are learnt as tags; {NO_TAG_NAME} stands for no tag: {some(marks)}")
    return table


def summary(table: LabelTable) -> str:
    """Where the labels came from, and each tag's clips and events."""
    clips = Counter(label.tag for label in table.labels if label.start is None)
    events = Counter(label.tag for label in table.labels if label.start is not None)
    events.update(row.tag for rows in table.reviewed.values() for row in rows if row.accepted)
    recordings = len({label.recording for label in table.labels}) + len(table.reviewed)
    tags = sorted((clips.keys() | events.keys()) - {""})
    lines = [f"Labels from {table.read_from}", f"{counted(recordings, 'file')}, {counted(len(tags), 'tag')}"]
    lines += [f"{'clips':>8} {'events':>8}  tag"]
    tags += [""] if clips[""] or events[""] else []
    return "\n".join([*lines, *(f"{clips[tag]:8,} {events[tag]:8,}  {tag or '(none)'}" for tag in tags)])
