"""Whether a tag is there, and when: what `tag` and `scan` apply, and what a run fits out of fold."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.scoring.decoding import Rule

USUAL_THRESHOLD = 0.5
FLOOR_SHARE = 0.5  # of the threshold
SMOOTHING_WINDOWS, LEAST_WINDOWS, GAP_WINDOWS = 0.05, 0.03, 0.12


class Decision:
    """A threshold on each tag's score for a clip, and a rule for each tag's events where annotations gave one."""

    def __init__(self, tags: Sequence[str], thresholds: Mapping[str, float], rules: Mapping[str, Rule]) -> None:
        self.tags, self._rules = tags, rules
        self.thresholds = np.array([thresholds.get(tag, USUAL_THRESHOLD) for tag in tags])

    def heard(self, scores: np.ndarray) -> list[str]:
        """The tags of a clip with these scores, best first."""
        return [self.tags[tag] for tag in np.argsort(-scores) if scores[tag] >= self.thresholds[tag]]

    def rules(self, window: float, threshold: float | None = None) -> dict[str, Rule]:
        """Every tag's rule, with `threshold` in place of its own if given.

        A tag that was learnt from clips alone takes their threshold, and times in proportion to the model's `window`.
        """
        times = {"smoothing": SMOOTHING_WINDOWS, "least_length": LEAST_WINDOWS, "least_gap": GAP_WINDOWS}
        seconds = {name: share * window for name, share in times.items()}
        rules = {
            tag: self._rules.get(tag) or Rule(threshold=for_clips, floor=FLOOR_SHARE * for_clips, **seconds)
            for tag, for_clips in zip(self.tags, self.thresholds, strict=True)
        }
        if threshold is None:
            return rules
        return {
            tag: rule.model_copy(update={"threshold": threshold, "floor": min(rule.floor, FLOOR_SHARE * threshold)})
            for tag, rule in rules.items()
        }
