"""A soundscape's scores over time to a score for each row of a submission."""

import math

import numpy as np

NEIGHBOURS = 0.1
LEAST, MOST = 1e-30, 1 - 1e-7  # probabilities whose logits are finite


def row_scores(
    steps: np.ndarray,
    steps_per_row: int,
    *,
    context: float = 0,
    sharpness: float = 3,
    neighbours: float = NEIGHBOURS,
    recording: float = 0,
) -> np.ndarray:
    """(rows, tags) from a soundscape's (steps, tags). The last row may have fewer steps.

    Args:
        steps: Probabilities at equal steps of time.
        steps_per_row: How many steps make a row.
        context: How far a row reaches into each of its neighbours, as a share of its length.
        sharpness: Each step weighs as this power of its own score: 0 gives the mean, and `math.inf` the maximum.
        neighbours: The weight of the row before, and of the row after. A bird that calls once tends to call again.
        recording: The weight of the tag's best row in the whole soundscape.
    """
    reach, starts = round(context * steps_per_row), range(0, len(steps), steps_per_row)
    rows = np.stack([_pooled(steps[max(0, at - reach) : at + steps_per_row + reach], sharpness) for at in starts])
    # In logits: a mean of probabilities would lift a sure row's neighbours above every faint call.
    rows = rows.astype(float).clip(LEAST, MOST)
    logits = np.log(rows / (1 - rows))
    padded = np.pad(logits, ((1, 1), (0, 0)), "edge")
    smooth = (1 - 2 * neighbours) * logits + neighbours * (padded[:-2] + padded[2:])
    return (1 / (1 + np.exp(-(1 - recording) * smooth - recording * logits.max(axis=0)))).astype(np.float32)


def _pooled(steps: np.ndarray, sharpness: float) -> np.ndarray:
    if sharpness == math.inf:
        return steps.max(axis=0)
    weights = steps.astype(float) ** sharpness + 1e-300
    return (weights * steps).sum(axis=0) / weights.sum(axis=0)
