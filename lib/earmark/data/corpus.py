"""Labelled clips, whatever layout they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from earmark.audio.source import Source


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


@dataclass(frozen=True)
class Corpus:
    root: Path
    layout: str
    clips: list[Clip]
    skipped: dict[str, str] = field(default_factory=dict)  # name: reason

    @property
    def tags(self) -> list[str]:
        return sorted({tag for clip in self.clips for tag in clip.tags})

    @property
    def curated(self) -> list[Clip]:
        return [clip for clip in self.clips if not clip.noisy]

    @property
    def noisy(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.noisy]

    @property
    def folds(self) -> list[int]:
        return sorted({clip.fold for clip in self.curated if clip.fold is not None})


def multi_hot(clip_tags: Sequence[Sequence[str]], tags: Sequence[str]) -> np.ndarray:
    """(clips, tags), true where the clip has the tag."""
    column = {tag: index for index, tag in enumerate(tags)}
    truth = np.zeros((len(clip_tags), len(tags)), dtype=bool)
    for row, own in zip(truth, clip_tags, strict=True):
        row[[column[tag] for tag in own]] = True
    return truth
