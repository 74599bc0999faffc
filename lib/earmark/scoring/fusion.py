"""Combining members' probabilities, and fitting the weights that do it."""

from collections.abc import Mapping

import numpy as np

from earmark.recipes.settings import Fusion
from earmark.scoring.metrics import lwlrap, map3, one_tag_each

Scores = Mapping[str, np.ndarray]  # by member; each is (clips, tags)

SEARCH_STEPS = (0.4, 0.2, 0.1, 0.05)
LEAST_PROBABILITY = 1e-30
WEIGHT_PRIOR = 1.0  # keeps weights finite where every clip is right
LEAST_GAIN_NATS, LEAST_GAIN_SHARE = 2, 0.01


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


def _likeliest(logs: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights of (parts, clips, tags) log scores under which the true tags are likeliest, and the loss in nats.

    The weighted sums go through a softmax, beside a constant for "no tag".
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    wanted = np.column_stack([truth, ~truth.any(axis=1)]).astype(float)
    wanted /= wanted.sum(axis=1, keepdims=True)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, none = values[:-1], np.full(len(truth), values[-1])
        likelihoods = log_softmax(np.column_stack([np.tensordot(weights, logs, axes=1), none]), axis=1)
        slopes = np.exp(likelihoods) - wanted
        gradient = np.append(np.tensordot(logs, slopes[:, :-1]) + WEIGHT_PRIOR * weights, slopes[:, -1].sum())
        return WEIGHT_PRIOR * weights @ weights / 2 - (wanted * likelihoods).sum(), gradient

    best = minimize(loss, np.full(len(logs) + 1, 0.5), jac=True, bounds=[(0, None)] * len(logs) + [(-100, 100)])
    return best.x[:-1], best.fun


def _geometric_weights(parts: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each part in turn is dropped unless it makes the truth clearly likelier."""
    logs, kept = np.log(np.maximum(parts, LEAST_PROBABILITY, dtype=float)), np.ones(len(parts), bool)
    weights, loss = _likeliest(logs, truth)
    for part in range(len(parts)):
        if (rest := kept & (np.arange(len(parts)) != part)).any():
            other_weights, other_loss = _likeliest(logs[rest], truth)
            if other_loss - loss < max(LEAST_GAIN_NATS, LEAST_GAIN_SHARE * loss):
                kept, weights, loss = rest, other_weights, other_loss
    spread = np.zeros(len(parts))
    spread[kept] = weights if weights.any() else 1
    return spread / spread.sum()


def fit(fusion: Fusion, scores: Scores, truth: np.ndarray) -> Fusion:
    """The fusion with its weights fitted. Those of `fitted` maximise MAP@3, or lwlrap if clips have several tags.

    Both metrics are step functions, so this is a coordinate search that moves only on a strict gain.
    """
    parts = tuple(part if isinstance(part, str) else fit(part, scores, truth) for part in fusion.parts)
    fusion = fusion.model_copy(update={"parts": parts})
    if not fusion.method.startswith("fitted") or len(parts) == 1 or not truth.any():
        return fusion
    metric, stacked = map3 if one_tag_each(truth) else lwlrap, _stacked(fusion, scores)
    if fusion.method == "fitted-geometric":
        return fusion.model_copy(update={"weights": tuple(_geometric_weights(stacked, truth).tolist())})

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
    return fusion.only(set(fusion.members) - {member})
