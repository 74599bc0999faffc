"""Members' out-of-fold scores side by side, and what their fusion makes of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from earmark.data.corpus import Clip, multi_hot
from earmark.data.folds import stratify
from earmark.recipes.settings import Fusion
from earmark.scoring.detection import Detection
from earmark.scoring.fusion import fit, fuse_held_out
from earmark.scoring.metrics import average_precision, measure
from earmark.scoring.thresholds import decide_held_out, fit_thresholds


class Ensemble:
    def __init__(
        self,
        fusion: Fusion,
        clips: Sequence[Clip],
        tags: Sequence[str],
        members: Mapping[str, pd.DataFrame],
        pull: float = 0,
    ) -> None:
        """`pull` is `fit_thresholds`'."""
        self.pull = pull
        self.fusion, self.tags, self.clips = fusion, list(tags), clips
        self.names = [clip.name for clip in clips]
        self.members = {name: scores.loc[self.names, self.tags].to_numpy() for name, scores in members.items()}
        self.truth = multi_hot([clip.tags for clip in clips], tags)
        self.folds = np.array([clip.fold for clip in clips])
        self.verified = np.array([bool(clip.verified) for clip in clips])
        # Weights and thresholds are scored on clips that they were not fitted on: other folds, or quarters of one.
        self.held_out = self.folds if len(set(self.folds)) > 1 else stratify(clips)
        self.detection: Detection | None = None  # where there are annotated recordings

    def scores_of(self, fusion: Fusion) -> np.ndarray:
        return fuse_held_out(fusion, self.members, self.truth, self.held_out)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.scores_of(self.fusion).astype(np.float32)

    @cached_property
    def final_fusion(self) -> Fusion:
        """What the model file gets: weights fitted on all the clips."""
        return fit(self.fusion, self.members, self.truth)

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """What the model file gets: fitted on all the clips."""
        return dict(zip(self.tags, fit_thresholds(self.truth, self.scores, self.pull).tolist(), strict=True))

    @cached_property
    def decided(self) -> np.ndarray:
        """Yes or no for each clip and tag, by thresholds that were fitted without that clip."""
        return decide_held_out(self.truth, self.scores, self.held_out, self.pull)

    def measure(self, scores: np.ndarray) -> dict[str, Any]:
        figures = self._measure(scores, np.ones(len(scores), bool))
        if self.verified.any():
            figures["verified"] = measure(self.truth[self.verified], scores[self.verified])
        return figures

    def _measure(self, scores: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        """Ranking a clip's tags means nothing where only some of them were reviewed."""
        truth, labelled = self.truth[rows], rows & [clip.reviewed is None for clip in self.clips]
        if (labelled == rows).all():
            return measure(truth, scores[rows])
        ranked = measure(self.truth[labelled], scores[labelled]) if labelled.any() and len(self.tags) > 1 else {}
        found = {"mean_ap": float(np.nanmean(average_precision(truth, scores[rows])))} if truth.any() else {}
        return ranked | found | {"clips": len(truth), "untagged": int((~truth.any(axis=1)).sum())}

    def per_fold(self, scores: np.ndarray) -> dict[int, dict[str, float]]:
        masks = {int(fold): self.folds == fold for fold in np.unique(self.folds)}
        return {fold: self._measure(scores, mask) for fold, mask in masks.items()}
