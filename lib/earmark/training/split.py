"""Which clips a fold trains and validates on, and the altered copies that even out the classes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.audio.effects import EFFECTS, Effect
from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.data.events import Event
from earmark.errors import EarmarkError
from earmark.features.cache import Variant
from earmark.recipes.settings import ALL_DATA, Recipe

CHECKING_CLIPS = 2  # with which a job on all the data checks its model file; their scores are never shown


class Example(NamedTuple):
    clip: Clip
    effect: Effect | None = None
    focus: Event | None = None  # the event that its windows hold; a rejected one has no tag

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.focus.tag])) if self.focus else self.clip.tags


class Split(NamedTuple):
    curated: list[Example]
    noisy: list[Example]
    validation: list[Example]


def _shortfalls(clips: Sequence[Clip], balance: float) -> Iterator[tuple[list[Clip], int]]:
    """Each class's clips, and how many copies bring it up to `balance` times the largest, as far as 12 a clip go.

    A clip counts towards its rarest tag.
    """
    totals = Counter(tag for clip in clips for tag in clip.tags)
    classes = defaultdict(list)
    for clip in sorted((clip for clip in clips if clip.tags), key=lambda clip: clip.digest):
        classes[min(clip.tags, key=lambda tag: (totals[tag], tag))].append(clip)
    for tag, members in classes.items():
        missing = round(balance * max(totals.values())) - totals[tag]
        yield members, min(max(0, missing), len(members) * len(EFFECTS))


def balancing_copies(clips: Sequence[Clip], balance: float) -> list[Example]:
    """Stretched and shifted copies. A clip's effects come in an order fixed by its audio, so folds share the cache."""
    copies = []
    for members, count in _shortfalls(clips, balance):
        for index in range(count):
            turn, position = divmod(index, len(members))
            order = np.random.default_rng(int(members[position].digest, 16)).permutation(len(EFFECTS))
            copies.append(Example(members[position], EFFECTS[order[turn]]))
    return copies


def examples_with_copies(corpus: Corpus, recipe: Recipe) -> int:
    """How many curated examples there would be if every fold trained, known before any audio is read."""
    return len(corpus.curated) + sum(count for _, count in _shortfalls(corpus.curated, recipe.balance))


def examples_of(clip: Clip) -> list[Example]:
    """An annotated recording counts once for each of its events, rejected ones too."""
    accepted = {event[:3] for event in clip.events or ()}
    rejected = [event._replace(tag="") for event in clip.reviewed or () if event[:3] not in accepted]
    return [Example(clip, focus=event) for event in (*(clip.events or ()), *rejected)] or [Example(clip)]


def split_fold(corpus: Corpus, recipe: Recipe, fold: int) -> Split:
    """Copies are made from training clips only, so none of a validation clip is ever trained on."""
    clips = sorted(corpus.clips, key=lambda clip: clip.name)  # the same draws whatever the table's order
    clips = [clip for clip in clips if clip.tags or recipe.activation == "sigmoid" or clip.fold == fold]
    curated = [clip for clip in clips if not clip.noisy and clip.fold != fold]
    uses_noisy = recipe.noisy_every or recipe.noisy_share
    examples = [example for clip in curated for example in examples_of(clip)]
    if len(examples) < 2:
        raise EarmarkError(f"fold {fold} leaves fewer than two curated clips to train on")
    held_out = [clip for clip in clips if not clip.noisy and clip.fold == fold]
    return Split(
        curated=[*examples, *balancing_copies([clip for clip in curated if clip.events is None], recipe.balance)],
        noisy=[Example(clip) for clip in clips if clip.noisy and clip.fold != fold and uses_noisy],
        validation=[*map(Example, curated[:CHECKING_CLIPS] if fold == ALL_DATA else held_out)],
    )


def copies_wanted(split: Split, recipe: Recipe) -> dict[Source, list[Variant]]:
    wanted = defaultdict(list)
    for clip, effect, _ in split.curated:
        if effect:
            wanted[clip.source].append(Variant(recipe.feature, effect))
    return wanted
