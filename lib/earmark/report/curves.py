"""Precision-recall curves, of clips and of events alike."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earmark.report.style import RED, literal, panels

MOST_CURVES = 6


class Candidates(NamedTuple):
    """What would be reported at the lowest threshold: each one's score, and whether it is right."""

    scores: np.ndarray
    right: np.ndarray
    wanted: int  # how many there are to find


def precision_recall(candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall with each distinct score as the threshold, from the highest down."""
    order = np.argsort(-candidates.scores, kind="stable")
    last = np.flatnonzero(np.diff(candidates.scores[order], append=-np.inf))
    right = np.cumsum(candidates.right[order])[last]
    return right / (last + 1), right / candidates.wanted


def _draw(panel: Axes, candidates: Candidates, label: str) -> None:
    precision, recall = precision_recall(candidates)
    start = precision[:1] if len(precision) else [0]
    panel.plot(np.append(0, recall), np.append(start, precision), drawstyle="steps-pre", label=literal(label))
    panel.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.03))


def plot_precision_recall(by_tag: Mapping[str, Candidates], precision: float, recall: float) -> Figure:
    """All tags pooled, with a dot at this precision and recall; beside it, the first tags that have any to find."""
    tags = [tag for tag, candidates in by_tag.items() if candidates.wanted]
    figure, axes = panels(1, 1 + (len(by_tag) > 1), height=3.4)
    scores, right, wanted = zip(*by_tag.values(), strict=True)
    _draw(axes[0], Candidates(np.concatenate(scores), np.concatenate(right), sum(wanted)), "any threshold")
    axes[0].plot(recall, precision, "o", color=RED, label="the fitted thresholds", clip_on=False)
    axes[0].set_title("All tags" if axes[1:] else literal(tags[0]))
    axes[0].legend(loc="lower left", fontsize="small")
    for panel in axes[1:]:
        for tag in tags[:MOST_CURVES]:
            _draw(panel, by_tag[tag], tag)
        panel.set_title("The tags with the most mistakes" if tags[MOST_CURVES:] else "Each tag")
        # Named outright, as matplotlib would leave out a tag that starts with an underscore.
        panel.legend(panel.lines, [*map(literal, tags[:MOST_CURVES])], loc="lower left", fontsize="small")
    return figure


EXPLANATION = (
    "A lower threshold finds more (recall rises), and more of what it finds is wrong (precision falls). Each curve "
    "follows that trade from a high threshold, on the left, to a low one. The nearer the top right corner, the better."
)
