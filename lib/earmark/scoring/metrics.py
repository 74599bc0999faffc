"""The competitions' metrics, over (clips, tags) arrays. Ties never depend on the order of rows or columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from earmark.errors import EarmarkError
from earmark.messages import counted

METRIC_NAMES = {"lwlrap": "lwlrap", "map3": "MAP@3", "accuracy": "accuracy", "mean_ap": "mean AP", "roc_auc": "ROC-AUC"}


def _ranks(truth: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each true (clip, tag) pair: the tag, its rank, and how many true tags rank that high."""
    true, values = np.asarray(truth) > 0, np.asarray(scores, dtype=float)
    if true.ndim != 2 or true.shape != values.shape:
        raise EarmarkError(f"truth and scores must both be (clips, tags), not {true.shape} and {values.shape}")
    if np.isnan(values).any() or not true.any():
        raise EarmarkError("scoring needs scores without NaN, and at least one true tag")
    clips, tags = np.nonzero(true)
    as_high = values[clips] >= values[clips, tags, None]
    return tags, as_high.sum(axis=1), (as_high & true[clips]).sum(axis=1)


def label_precisions(truth: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """For each true (clip, tag) pair, row by row: the share of true tags among those that rank as high."""
    _, ranks, hits = _ranks(truth, scores)
    return hits / ranks


def lwlrap(truth: ArrayLike, scores: ArrayLike) -> float:
    """Label-weighted label-ranking average precision: the mean, over true pairs, of the precision down to the tag.

    Args:
        truth: (clips, tags), 1 where the clip has the tag and else 0.
        scores: (clips, tags), on any scale. Only their order within a clip counts.

    Example:
        >>> earmark.lwlrap([[1, 0], [0, 1]], [[0.9, 0.1], [0.6, 0.4]])
        0.75
    """
    return float(np.mean(label_precisions(truth, scores)))


def lwlrap_per_tag(truth: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """The same mean within each tag; NaN for a tag that no clip has."""
    tags, ranks, hits = _ranks(truth, scores)
    count = np.shape(truth)[1]
    with np.errstate(invalid="ignore"):
        return np.bincount(tags, hits / ranks, count) / np.bincount(tags, minlength=count)


def average_precision(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each tag, the mean precision down to each of its clips, best score first; NaN for a tag that no clip has."""
    means = np.full(truth.shape[1], np.nan)
    for tag in np.flatnonzero(truth.any(axis=0)):
        everyone, own = np.sort(-scores[:, tag]), np.sort(-scores[truth[:, tag], tag])
        means[tag] = np.mean(np.searchsorted(own, own, "right") / np.searchsorted(everyone, own, "right"))
    return means


def roc_auc_per_tag(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each tag, the chance that a clip with it outscores one without, a tie counting half; NaN without both."""
    areas = np.full(truth.shape[1], np.nan)
    for tag in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        positives, negatives = scores[truth[:, tag], tag], np.sort(scores[~truth[:, tag], tag])
        beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
        areas[tag] = beaten.mean() / (2 * len(negatives))
    return areas


def one_tag_each(truth: ArrayLike) -> bool:
    return bool(((np.asarray(truth) > 0).sum(axis=1) == 1).all())


def map3(truth: ArrayLike, scores: ArrayLike) -> float:
    """MAP@3 for clips with one tag each: 1, 1/2 or 1/3 by the true tag's rank, else 0.

    Args:
        truth: (clips, tags), with a single 1 in each row.
        scores: (clips, tags), on any scale.

    Example:
        >>> earmark.map3([[0, 1, 0]], [[0.6, 0.3, 0.1]])
        0.5
    """
    _, ranks, _ = _ranks(truth, scores)
    if not one_tag_each(truth):
        raise EarmarkError("MAP@3 needs exactly one true tag per clip")
    return float(np.mean((ranks <= 3) / ranks))


def accuracy(truth: ArrayLike, scores: ArrayLike) -> float:
    """The share of clips whose top score belongs to true tags only."""
    true, values = np.asarray(truth) > 0, np.asarray(scores)
    return float(np.mean((true | (values < values.max(axis=1, keepdims=True))).all(axis=1)))


def cross_entropy(truth: ArrayLike, probabilities: ArrayLike) -> float:
    """The papers' loss, on whole clips: multi-hot targets are not scaled to sum to 1."""
    return float(-(np.asarray(truth) * np.log(np.maximum(probabilities, 1e-12))).sum(axis=1).mean())


def chance_lwlrap(truth: ArrayLike) -> float:
    """The expected lwlrap of random scores."""
    true = np.asarray(truth) > 0
    tags = true.shape[1]
    ranks = np.arange(1, tags + 1)
    others = np.repeat(true.sum(axis=1) - 1, true.sum(axis=1))[:, None]
    return float(np.mean((1 + others * (ranks - 1) / max(1, tags - 1)) / ranks))


def measure(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Every metric that applies. Those that rank a clip's tags count only the clips that have one."""
    figures, areas = _ranking_figures(truth, scores), roc_auc_per_tag(truth, scores)
    return figures if np.isnan(areas).all() else figures | {"roc_auc": float(np.nanmean(areas))}


def _ranking_figures(truth: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    tagged = truth.any(axis=1)
    if not tagged.all():
        ranked = _ranking_figures(truth[tagged], scores[tagged]) if tagged.any() and truth.shape[1] > 1 else {}
        found = {"mean_ap": float(np.nanmean(average_precision(truth, scores)))} if tagged.any() else {}
        return ranked | found | {"clips": len(truth), "untagged": int((~tagged).sum())}
    figures = {"lwlrap": lwlrap(truth, scores), "chance_lwlrap": chance_lwlrap(truth)}
    if one_tag_each(truth):
        figures["map3"] = map3(truth, scores)
    return figures | {"accuracy": accuracy(truth, scores), "clips": len(truth)}


def score_line(figures: dict[str, Any]) -> str:
    scores = [f"{label} {figures[name]:.4f}" for name, label in METRIC_NAMES.items() if name in figures]
    if "chance_lwlrap" in figures:
        scores[0] += f" (chance {figures['chance_lwlrap']:.4f})"
    untagged = f", {figures['untagged']:,} of them with no tag" if "untagged" in figures else ""
    return f"{', '.join(scores) or 'no score'} on {counted(figures['clips'], 'clip')}{untagged}"
