"""Whether two models differ by more than the luck of their validation clips: a paired bootstrap."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from earmark.data.corpus import Clip
from earmark.data.folds import related
from earmark.scoring.events import Comparison, Events
from earmark.scoring.metrics import label_precisions

RESAMPLES = 1000
LEVEL = 0.95
LEAST_GROUPS = 5

Metric = Callable[[np.ndarray], float]  # from how many times each clip counts


def _ratio(above: np.ndarray, below: np.ndarray) -> Metric:
    return lambda counts: counts @ above / total if (total := counts @ below) else np.nan


def lwlrap_of(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """lwlrap of (clips, tags) arrays."""
    return _ratio(np.bincount(np.nonzero(truth)[0], label_precisions(truth, scores), len(truth)), truth.sum(axis=1))


def event_f1_of(found: Events, clips: Sequence[Clip]) -> Metric:
    """Event F1 of annotated clips, with all tags pooled."""
    missed = [len(Comparison({c.name: found[c.name]}, {c.name: c.events or ()}).misses) for c in clips]
    true = np.array([len(clip.events or ()) for clip in clips])
    return _ratio(2 * (true - missed), true + [len(found[clip.name]) for clip in clips])


def mean_ap_of(truth: np.ndarray, scores: np.ndarray) -> Metric:
    """The mean average precision of (clips, tags) arrays, over the tags that a counted clip has."""
    rankings = []
    for true, values in zip(truth.T, -scores.T, strict=True):
        order = np.argsort(values)
        hits = order[true[order]]
        last_as_high = (np.searchsorted(values[rows], values[hits], "right") - 1 for rows in (order, hits))
        rankings.append((order, hits, *last_as_high))

    def metric(counts: np.ndarray) -> float:
        means = [
            np.average(
                counts[hits].cumsum()[among_hits] / counts[order].cumsum()[among_all].clip(1), None, counts[hits]
            )
            for order, hits, among_all, among_hits in rankings
            if counts[hits].any()
        ]
        return float(np.mean(means)) if means else np.nan

    return metric


def paired_interval(first: Metric, second: Metric, clips: Sequence[Clip]) -> tuple[float, float] | None:
    """A 95% interval for `second` less `first`, or None if there are too few independent clips for one.

    Both are measured on the same resamples. Clips of one group or with the same audio are drawn together.
    """
    families, groups = related(clips), np.zeros(len(clips), int)
    if (size := len(families)) < LEAST_GROUPS:
        return None
    for group, members in enumerate(families):
        groups[members] = group
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(size, size=size), minlength=size)[groups] for _ in range(RESAMPLES))
    differences = [second(counts) - first(counts) for counts in draws]
    # Plain percentiles are too narrow for few groups; these are Hesterberg's expanded ones.
    tail = ndtr(np.sqrt(size / (size - 1)) * stdtrit(size - 1, (1 - LEVEL) / 2))
    low, high = np.nanquantile(differences, [tail, 1 - tail]).round(12)  # rounding errors are no difference
    return float(low), float(high)
