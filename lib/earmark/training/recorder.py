"""fastai's `Recorder`, and the metrics that it gets."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from fastai import learner
from torch import Tensor

from earmark.recipes.settings import Recipe
from earmark.scoring.frames import pooled_over_time
from earmark.scoring.metrics import cross_entropy, lwlrap
from earmark.tagging.scorer import pooled, probabilities


def window_scores(recipe: Recipe, logits: Tensor) -> Tensor:
    """(batch, tags) probabilities, from a network that scores windows or one that scores frames."""
    if logits.ndim == 2:
        return probabilities(recipe, logits)
    presence = logits[:, 0].sigmoid().permute(2, 0, 1).cpu().numpy()
    return torch.from_numpy(pooled_over_time(presence, recipe.pooling))


class ClipMetric(learner.Metric):
    """A measure of (truth, scores) over whole clips, whose scores are pooled from their windows'."""

    def __init__(self, recipe: Recipe, measure: Callable[[np.ndarray, np.ndarray], float], name: str) -> None:
        self.recipe, self.measure, self._name = recipe, measure, name
        self.reset()

    @property
    def name(self) -> str:
        return self._name

    def reset(self) -> None:
        self.windows: list[Tensor] = []
        self.loader: Any = None

    def accumulate(self, learn: Any) -> None:
        self.loader = learn.dl
        self.windows.append(window_scores(self.recipe, learn.pred.detach().float()))

    @property
    def value(self) -> float:
        if not (counts := getattr(self.loader, "window_counts", None)):
            return math.nan
        sigmoid, clips = self.recipe.activation == "sigmoid", torch.cat(self.windows).cpu().split(counts)
        scores = np.stack([pooled(sigmoid, windows.numpy(), self.recipe.pooling) for windows in clips])
        truth = self.loader.truth
        return float(self.measure(truth, scores)) if truth.any() and np.isfinite(scores).all() else math.nan


def clip_lwlrap(recipe: Recipe) -> ClipMetric:
    return ClipMetric(recipe, lwlrap, "lwlrap")


class _SmoothLoss(learner.AvgSmoothLoss):
    """Stays on the device, so that a GPU never waits for a step's loss."""

    val: Tensor

    def accumulate(self, learn: Any) -> None:
        self.count += 1
        self.val = self.beta * self.val + (1 - self.beta) * learn.loss.detach().mean()


class Recorder(learner.Recorder):
    """Keep each step's rate and loss, and each epoch's metrics. An epoch that was not validated has NaN for those."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.smooth_loss = _SmoothLoss()
        if recipe.activation == "softmax":  # the papers' validation loss is that of whole clips
            self.loss = ClipMetric(recipe, cross_entropy, "loss")

    def after_cancel_validate(self) -> None:
        self.log += [math.nan] * len(self._valid_mets)
        super().after_cancel_validate()

    def after_fit(self) -> None:
        self.losses[:] = [loss.cpu() for loss in self.losses]
