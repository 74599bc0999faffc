"""Scores per frame: (frames, 2, tags) arrays of presence and onset, in which frame i is centred on i / rate."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from earmark.recipes.settings import Plan
from earmark.scoring.fusion import fuse

if TYPE_CHECKING:  # tagging does without pandas, which the labels need
    from earmark.data.corpus import Clip

SHARPNESS = 3
# The most that a tag loses for sounding less than another, and the power of their ratio by which it does.
LASTING = {"default": (0.15, 1), "longest": (0.3, 6)}
LEAST_WEIGHT = 1e-300
PLAIN_POOLINGS: dict[str, Callable[..., np.ndarray]] = {"mean": np.mean, "max": np.max}


class Pooling:
    """`pooled_over_time` of frames that come piece by piece."""

    def __init__(self, method: str = "default") -> None:
        self.method, self.frames = method, 0
        self.totals = self.weights = self.weighted = self.highest = np.zeros(1)

    def add(self, presence: np.ndarray) -> Self:
        """(frames, tags)."""
        scores = presence.astype(float)
        weights = math.prod([scores] * SHARPNESS, start=np.ones(1)) + LEAST_WEIGHT  # far quicker than a power
        self.frames, self.highest = self.frames + len(scores), np.maximum(self.highest, scores.max(axis=0, initial=0))
        self.totals, self.weights = self.totals + scores.sum(axis=0), self.weights + weights.sum(axis=0)
        self.weighted = self.weighted + (weights * scores).sum(axis=0)
        return self

    def scores(self) -> np.ndarray:
        if self.method in PLAIN_POOLINGS:
            return self.highest if self.method == "max" else self.totals / self.frames
        totals, (share, power) = self.totals + LEAST_WEIGHT, LASTING[self.method]
        lasting = 1 - share + share * (totals / totals.max(axis=-1, keepdims=True)) ** power
        return lasting * self.weighted / self.weights


def pooled_over_time(presence: np.ndarray, pooling: str = "default") -> np.ndarray:
    """A clip's scores from its (frames, tags): a mean in which each frame weighs as a power of its own score.

    So a sound scores the same whether it fills a short clip or comes once in an hour. Among tags that peak alike, the
    one that sounds for longest comes first; `longest` favours it more. `mean` and `max` are plain.
    """
    return Pooling(pooling).add(presence).scores()


def held_out_scores(
    clip: "Clip", tags: Sequence[str], presence: np.ndarray, rate: float, pooling: str = "default"
) -> np.ndarray:
    """A validation clip's scores. If it has only decisions, a tag counts where it was reviewed, and else scores 0.

    A score of 0 for a tag that the clip lacks is neither a hit, a miss nor a false alarm, at any threshold.
    """
    if clip.reviewed is None:
        return pooled_over_time(presence, pooling)
    return pooled_over_time(presence * clip.known(tags, np.arange(len(presence)) / rate, 1 / rate), pooling)


def at_frames(scores: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The scores at fractional frames, by linear interpolation."""
    below = np.clip(np.floor(positions + 1e-6).astype(int), 0, len(scores) - 1)
    share = np.clip(positions - below, 0, 1).astype(np.float32)[:, None, None]
    if share.max(initial=0) < 1e-5:
        return scores[below]
    return scores[below] * (1 - share) + scores[np.minimum(below + 1, len(scores) - 1)] * share


def fused_frames(plan: Plan, members: Mapping[str, tuple[float, np.ndarray]], frames: np.ndarray) -> np.ndarray:
    """The plan's scores at these frames of its finest feature. Each member gives its first frame's time, and scores."""
    times = frames / plan.finest.frame_rate
    aligned = {
        name: at_frames(scores, (times - start) * plan.by_name[name].feature.frame_rate)
        for name, (start, scores) in members.items()
    }
    return fuse(plan.fusion, aligned).astype(np.float32) if len(aligned) > 1 else aligned.popitem()[1]
