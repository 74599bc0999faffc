"""The labels of one or several data folders, as one table."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES, Choices, plain_path
from earmark.labels.discovery import Discovery
from earmark.labels.formats import FileReader
from earmark.labels.gathering import Gathering
from earmark.labels.headings import key
from earmark.labels.matching import Locator
from earmark.labels.table import LabelFile, LabelTable
from earmark.messages import counted, some


def read_data(roots: Sequence[Path], choices: Choices = NO_CHOICES) -> LabelTable:
    """What `train` learns from. With several folders, each recording's name starts with its folder's."""
    if not roots:
        raise EarmarkError("name at least one data folder")
    choices, prefixes = choices.anchored(roots), _prefixes(roots)
    tables = [Discovery(root, choices.within(root) if roots[1:] else choices).read() for root in roots]
    return _checked(_merged(prefixes, tables) if tables[1:] else tables[0], choices)


def read_annotations(path: Path, choices: Choices = NO_CHOICES, *, keep_outputs: bool = False) -> LabelTable:
    """The labels in any one file or folder that `train` reads, with no need for the audio. See `LabelTable.events`.

    A recording whose audio is absent is called what the file calls it, perhaps without an extension; match names with
    `NameIndex`. A model's unchanged output is read if it is named itself, or with `keep_outputs`.
    """
    if path.is_dir():
        return _checked(
            Discovery(path, choices.anchored([path]), needs_audio=False, keep_outputs=keep_outputs).read(), choices
        )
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
        merged.notes += table.notes
        merged.headings |= table.headings
    merged.read_from = "; ".join(f"{name} {table.read_from}" for name, table in zip(prefixes, tables, strict=True))
    return merged


def _checked(table: LabelTable, choices: Choices) -> LabelTable:
    """Refuse a choice that nothing took up, and point out tags that may be one."""
    for role, heading in choices.columns.items():
        if heading and key(heading) not in map(key, table.headings):
            seen = f"the columns are {some(sorted(table.headings), 20)}" if table.headings else "no table was read"
            raise EarmarkError(f"no table has the column {heading} that was named for {role}; {seen}")
    composed = {tag: unicodedata.normalize("NFC", tag) for tag in table.tags}
    counts = Counter(composed.values())
    if twins := {tag: same for tag, same in composed.items() if counts[same] > 1}:  # macOS stores accents apart
        table.labels = [label._replace(tag=twins.get(label.tag, label.tag)) for label in table.labels]
    alike = defaultdict(list)
    for tag in table.tags:
        alike[key(tag) or tag].append(tag)
    if similar := [" and ".join(tags) for tags in alike.values() if tags[1:]]:
        table.notes.append(f"These tags differ only in case or punctuation, and are learnt apart: {some(similar)}")
    return table


def summary(table: LabelTable) -> str:
    """Where the labels came from, and each tag's clips and events."""
    clips = Counter(label.tag for label in table.labels if label.start is None)
    events = Counter(label.tag for label in table.labels if label.start is not None)
    recordings = len({label.recording for label in table.labels})
    lines = [f"Labels from {table.read_from}", f"{counted(recordings, 'file')}, {counted(len(table.tags), 'tag')}"]
    lines += [f"{'clips':>8} {'events':>8}  tag"]
    tags = [*table.tags, *([""] if clips[""] or events[""] else [])]
    return "\n".join([*lines, *(f"{clips[tag]:8,} {events[tag]:8,}  {tag or '(none)'}" for tag in tags)])
