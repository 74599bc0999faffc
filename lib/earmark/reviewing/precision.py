"""Precision against score, estimated from decisions on some of the events."""

from typing import NamedTuple

import numpy as np

Z = 1.645  # for a 90% interval
LEAST_DECISIONS = 10
WIDEST_INTERVAL = 0.3


class Curve(NamedTuple):
    """For each score that has a decision, highest first: what a threshold there would keep."""

    threshold: np.ndarray
    events: np.ndarray
    decided: np.ndarray
    precision: np.ndarray
    low: np.ndarray
    high: np.ndarray


def precision_curve(scores: np.ndarray, right: np.ndarray) -> Curve | None:
    """`right` is 1, 0, or NaN for an undecided event. None if nothing is decided.

    An undecided event counts as the decided ones nearest to it in rank, so hearing the best scores first does not
    flatter the rest. The interval is Wilson's, on the number of decisions that these weights are worth.
    """
    known = ~np.isnan(right)
    if not known.any():
        return None
    negated, level, counts = np.unique(-scores[known], return_inverse=True, return_counts=True)
    hits, undecided = np.bincount(level, right[known]), np.sort(-scores[~known])
    above, reached = np.searchsorted(undecided, negated, "left"), np.searchsorted(undecided, negated, "right")
    halves = (above[1:] - reached[:-1]) / 2  # of the undecided events between two levels
    from_above, from_below = np.r_[above[0], halves] + reached - above, np.r_[halves, 0]

    def total(inner: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Over the levels down to each threshold, which drops the events that lie below the last of them."""
        return np.cumsum(inner) - inner + last

    weights, rates = from_above + from_below, hits / counts
    share = total(weights * rates, from_above * rates) / np.maximum(reached, 1)
    squares = total(weights**2 / counts, from_above**2 / counts)
    worth = np.where(reached, reached**2 / np.maximum(squares, 1e-9), 1)
    middle = (share * worth + Z**2 / 2) / (worth + Z**2)
    margin = Z * np.sqrt(np.maximum(share * (1 - share), 0) * worth + Z**2 / 4) / (worth + Z**2)
    decided = np.cumsum(counts)
    events = decided + reached
    precision, low, high = ((np.cumsum(hits) + reached * p) / events for p in (share, middle - margin, middle + margin))
    return Curve(-negated, events, decided, precision, low, high)


def offered_point(curve: Curve, wanted: float) -> int | None:
    """The place on the curve of the lowest threshold that reaches a precision, among those that are well supported."""
    supported = (curve.decided >= LEAST_DECISIONS) & (curve.high - curve.low <= WIDEST_INTERVAL)
    places = np.flatnonzero(supported & (curve.precision >= wanted - 1e-9))
    return int(places[-1]) if len(places) else None
