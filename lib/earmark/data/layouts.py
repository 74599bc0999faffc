"""Data folders to a `Corpus`: the clips that training derives from their table of labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.data.excerpts import excerpts
from earmark.data.gaps import Recording
from earmark.data.reviewed import reviewed_clips
from earmark.data.stretches import stretches
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES, Choices
from earmark.labels.reading import read_data
from earmark.labels.table import Label, by_recording, events_of
from earmark.messages import counted, some
from earmark.recipes.settings import Plan


def load_corpus(data: Path | Sequence[Path], plan: Plan | None = None, choices: Choices = NO_CHOICES) -> Corpus:
    """The labelled clips in one or several folders, or those of them that a plan can learn from.

    Annotated recordings become stretches for a plan that hears time, and otherwise an excerpt for each event.
    """
    roots = [data] if isinstance(data, Path) else list(data)
    table = read_data(roots, choices := choices.anchored(roots))
    clips, recordings = [], []
    for name, labels in by_recording(table.labels).items():
        first, source = labels[0], table.audio[name]
        if name in table.labelled_by_row:
            clips += _row_clips(name, source, labels)
        elif first.annotated:
            events = events_of(labels)
            recordings.append(
                Recording(name, source, table.seconds[name], events, first.fold, first.group, first.noisy)
            )
        else:
            tags = tuple(label.tag for label in labels if label.tag)
            clips.append(Clip(name, tags, source, first.noisy, first.confirmed, first.group, first.fold))
    cut, split_notes = (stretches if plan and plan.hears_time else excerpts)(recordings, clips)
    reviewed, review_notes = reviewed_clips(table)
    if reviewed and plan and (not plan.hears_time or (plan.probes and not (plan.search and plan.networks))):
        raise EarmarkError(f"{plan.name} cannot learn from decisions on events; use default, scratch or --start-from")
    clips += [*cut, *reviewed]
    if reviewed and not any(clip.tags for clip in clips):
        raise EarmarkError(
            "no event was accepted, so there is no tag to learn; accept one, or add a folder of examples"
        )
    notes = (*table.notes, *split_notes, *review_notes, *_split_groups_note(clips))
    corpus = Corpus(roots[0], table.layout, clips, table.skipped, notes, (*roots[1:],), choices, table.read_from)
    has_negatives = any(not clip.tags or clip.events is not None for clip in clips)
    if len(corpus.tags) + has_negatives < 2:
        raise EarmarkError(
            f"{some(roots)} has clips of {counted(len(corpus.tags), 'tag')}; training needs two tags, or one and "
            "something to tell it from: clips with no tag, in a folder called _background"
        )
    return corpus.tagged_only() if plan and not plan.learns_untagged else corpus


def _row_clips(name: str, source: Source, labels: Sequence[Label]) -> list[Clip]:
    """A clip for each labelled row of a soundscape. They share a fold."""
    rows, first = defaultdict(list), labels[0]
    for event in events_of(labels):
        rows[event.start, event.end].append(event.tag)
    shared = first.noisy, first.confirmed, first.group or name, first.fold
    return [
        Clip(f"{name}@{start:.3f}-{end:.3f}", (*filter(None, tags),), replace(source, span=(start, end)), *shared)
        for (start, end), tags in sorted(rows.items())
    ]


def _split_groups_note(clips: Sequence[Clip]) -> list[str]:
    folds = defaultdict(set)
    for clip in clips:
        if clip.group and clip.fold is not None and not clip.noisy:
            folds[clip.group].add(clip.fold)
    split = [group for group, homes in folds.items() if len(homes) > 1]
    return (
        [f"The table's own folds are kept, but they split {counted(len(split), 'group')}: {some(split)}"]
        if split
        else []
    )
