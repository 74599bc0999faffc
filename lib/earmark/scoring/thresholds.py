"""From probabilities to yes or no, with a threshold for each tag."""

import numpy as np

CANDIDATES = np.linspace(0.05, 0.95, 37)
PRIOR_CLIPS = 10  # what the other tags' experience weighs, against a tag's own clips
SMOOTHING = np.hanning(11) / np.hanning(11).sum()


def fit_thresholds(truth: np.ndarray, scores: np.ndarray, pull: float = 0) -> np.ndarray:
    """Each tag's best F1. The curve is smoothed and leans on all tags' together, as a few clips fit anything.

    A threshold costs `pull` times its distance from 0.5, in F1.
    """
    found = np.stack([(scores >= candidate).sum(axis=0) for candidate in CANDIDATES])
    right = np.stack([((scores >= candidate) & truth).sum(axis=0) for candidate in CANDIDATES])
    wanted = truth.sum(axis=0)
    own = 2 * right / np.maximum(1, found + wanted)
    together = 2 * right.sum(axis=1) / np.maximum(1, found.sum(axis=1) + wanted.sum())
    curves = np.pad(wanted * own + PRIOR_CLIPS * together[:, None], ((len(SMOOTHING) // 2,) * 2, (0, 0)), "edge")
    smooth = np.apply_along_axis(np.convolve, 0, curves, SMOOTHING, "valid")
    return CANDIDATES[
        np.argmax(smooth - (1e-6 + pull * (wanted + PRIOR_CLIPS)) * np.abs(CANDIDATES - 0.5)[:, None], axis=0)
    ].round(3)


def decide_held_out(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, pull: float = 0) -> np.ndarray:
    """Yes or no for each clip and tag, by thresholds that were fitted on the other groups alone."""
    decided = np.zeros(truth.shape, dtype=bool)
    for held in (groups == group for group in set(groups)):
        decided[held] = scores[held] >= fit_thresholds(truth[~held], scores[~held], pull)
    return decided
