"""Combining members' probabilities, and fitting the weights that do it."""

from collections.abc import Mapping

import numpy as np

from earmark.recipes.settings import Fusion
from earmark.scoring.metrics import lwlrap, map3, one_tag_each

Scores = Mapping[str, np.ndarray]  # by member; each is (clips, tags)

SEARCH_STEPS = (0.4, 0.2, 0.1, 0.05)
LEAST_PROBABILITY = 1e-30


def shares(fusion: Fusion) -> np.ndarray:
    weights = np.array(fusion.weights or [1.0] * len(fusion.parts))
    return weights / weights.sum()


def _stacked(fusion: Fusion, scores: Scores) -> np.ndarray:
    return np.stack([scores[part] if isinstance(part, str) else fuse(part, scores) for part in fusion.parts])


def _combined(fusion: Fusion, weights: np.ndarray, parts: np.ndarray) -> np.ndarray:
    if fusion.method.endswith("geometric"):
        return np.exp(np.tensordot(weights, np.log(np.maximum(parts, LEAST_PROBABILITY)), axes=1))
    return np.tensordot(weights, parts, axes=1)


def fuse(fusion: Fusion, scores: Scores) -> np.ndarray:
    return _combined(fusion, shares(fusion), _stacked(fusion, scores))


def is_fitted(fusion: Fusion) -> bool:
    nested = (part for part in fusion.parts if isinstance(part, Fusion))
    return fusion.method.startswith("fitted") or any(map(is_fitted, nested))


def fit(fusion: Fusion, scores: Scores, truth: np.ndarray) -> Fusion:
    """The fusion with the weights of its `fitted` levels set to maximise MAP@3, or lwlrap if clips have several tags.

    Both metrics are step functions, so this is a coordinate search that moves only on a strict gain.
    """
    parts = tuple(part if isinstance(part, str) else fit(part, scores, truth) for part in fusion.parts)
    fusion = fusion.model_copy(update={"parts": parts})
    if not fusion.method.startswith("fitted") or len(parts) == 1 or not truth.any():
        return fusion
    metric, stacked = map3 if one_tag_each(truth) else lwlrap, _stacked(fusion, scores)

    def quality(weights: np.ndarray) -> float:
        return metric(truth, _combined(fusion, weights, stacked)) if weights.any() else -1

    weights = shares(fusion)
    for step in SEARCH_STEPS:
        while True:
            moves = np.maximum(0, weights + step * np.vstack([np.eye(len(parts)), -np.eye(len(parts))]))
            best = max(moves, key=quality)
            if quality(best) <= quality(weights) + 1e-9:
                break
            weights = best / best.sum()
    return fusion.model_copy(update={"weights": tuple(weights.tolist())})


def few_weightings(fusion: Fusion) -> list[Fusion]:
    """For a metric that is too slow to search: equal weights, each part doubled, and each alone. Nothing is fitted."""
    if not fusion.method.startswith("fitted") or len(fusion.parts) == 1:
        return [fusion]
    method, alone = "geometric" if fusion.method.endswith("geometric") else "mean", np.eye(len(fusion.parts))
    weightings = np.vstack([alone.sum(axis=0), 1 + alone, alone]).tolist()
    return [fusion.model_copy(update={"method": method, "weights": tuple(weights)}) for weights in weightings]


def fuse_held_out(fusion: Fusion, scores: Scores, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Fused scores in which each group of clips uses weights fitted on the other groups alone."""
    fused = fuse(fusion, scores)
    if is_fitted(fusion) and len(set(groups)) > 1:
        for group in set(groups):
            held = groups == group
            fitted = fit(fusion, {name: values[~held] for name, values in scores.items()}, truth[~held])
            fused[held] = fuse(fitted, scores)[held]
    return fused


def without(fusion: Fusion, member: str) -> Fusion | None:
    """The fusion with one member left out, or None if nothing with any weight remains."""
    parts = [
        (without(part, member) if isinstance(part, Fusion) else None if part == member else part)
        for part in fusion.parts
    ]
    kept = [(part, float(share)) for part, share in zip(parts, shares(fusion), strict=True) if part]
    if not any(share for _, share in kept):
        return None
    return fusion.model_copy(update=dict(zip(("parts", "weights"), zip(*kept, strict=True), strict=True)))
