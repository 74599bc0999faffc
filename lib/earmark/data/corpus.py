"""Labelled clips, whatever layout they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES, Choices


@dataclass(frozen=True)
class Clip:
    name: str
    tags: tuple[str, ...]
    source: Source
    noisy: bool = False
    verified: bool | None = None
    group: str | None = None
    fold: int | None = None  # a noisy clip never validates; with a fold, it sits that fold out
    digest: str = ""  # of the samples, once they have been decoded
    level: float | None = None  # of the loudest moment in dB, likewise
    events: tuple[Event, ...] | None = None  # of an annotated stretch, in seconds from its start
    # Where a person accepted or rejected each tag, if the clip has only decisions. All else in it is unknown.
    reviewed: tuple[Event, ...] | None = None

    @property
    def is_annotated(self) -> bool:
        """Whether all of its events are known, with their times."""
        return self.events is not None and self.reviewed is None

    def known(self, tags: Sequence[str], times: np.ndarray, step: float) -> np.ndarray:
        """(times, tags): whether it is known if the tag sounds in the `step` seconds around each time."""
        if self.reviewed is None:
            return np.ones((len(times), len(tags)), bool)
        return covered(self.reviewed, tags, times, step)


@dataclass(frozen=True)
class Corpus:
    root: Path
    layout: str
    clips: list[Clip]
    skipped: dict[str, str] = field(default_factory=dict)  # name: reason
    notes: tuple[str, ...] = ()  # warnings about the labels or the split
    more_roots: tuple[Path, ...] = ()  # the folders after the first, where several train together
    choices: Choices = NO_CHOICES
    read_from: str = ""  # the files and columns that the labels came from
    unlabelled: Path | None = None  # a folder of recordings to learn from by pseudo-labels

    @property
    def tags(self) -> list[str]:
        return sorted({tag for clip in self.clips for tag in clip.tags})

    @property
    def curated(self) -> list[Clip]:
        return [clip for clip in self.clips if not clip.noisy]

    @property
    def noisy(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.noisy]

    def tagged_only(self) -> "Corpus":
        """Without the clips that have no tag, which a softmax cannot learn from."""
        untagged = {clip.name: "it has no tag, and a softmax cannot learn that" for clip in self.clips if not clip.tags}
        if len(self.tags) < 2:
            raise EarmarkError(f"{self.root} has one tag, and a softmax needs two; use --recipe default or scratch")
        return replace(self, clips=[clip for clip in self.clips if clip.tags], skipped=self.skipped | untagged)

    @property
    def folds(self) -> list[int]:
        return sorted({clip.fold for clip in self.curated if clip.fold is not None})


def covered(events: Sequence[Event], tags: Sequence[str], times: np.ndarray, step: float) -> np.ndarray:
    """(times, tags): whether an event of the tag reaches into the `step` seconds around each time."""
    mask = np.zeros((len(times), len(tags)), bool)
    for event in events:
        if event.tag in tags:
            mask[:, tags.index(event.tag)] |= (times + step / 2 > event.start) & (times - step / 2 < event.end)
    return mask


def multi_hot(clip_tags: Sequence[Sequence[str]], tags: Sequence[str]) -> np.ndarray:
    """(clips, tags), true where the clip has the tag."""
    column = {tag: index for index, tag in enumerate(tags)}
    truth = np.zeros((len(clip_tags), len(tags)), dtype=bool)
    for row, own in zip(truth, clip_tags, strict=True):
        row[[column[tag] for tag in own]] = True
    return truth
