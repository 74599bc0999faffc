"""The callback that records losses and lwlrap, and reports progress."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from fastai.callback.core import Callback

from earmark.errors import EarmarkError
from earmark.messages import progress_bar
from earmark.recipes.settings import Recipe
from earmark.scoring.frames import pooled_over_time
from earmark.scoring.metrics import cross_entropy, lwlrap
from earmark.tagging.scorer import pooled, probabilities
from earmark.training.schedule import Epoch


class History(Callback):
    """One row per epoch. Validation pools each clip's fixed windows, and chooses nothing."""

    order = -6  # its check comes before the other callbacks read the schedule

    def __init__(self, epochs: Sequence[Epoch], recipe: Recipe, on_progress: Callable[[float], object]) -> None:
        self.epochs, self.recipe, self.on_progress = epochs, recipe, on_progress
        self.rows: list[dict[str, float]] = []
        self.begun = False
        self.note: Callable[[str], object] = lambda line: None

    def before_fit(self) -> None:
        self.begun_before = self.begun

    def before_train(self) -> None:
        # A second fit, say after an interrupt, would be saved as if it were the recipe's.
        if self.n_epoch != len(self.epochs) or self.begun_before:
            raise EarmarkError(f"a learner fits once, for its recipe's {len(self.epochs)} epochs; make a new one")
        if not self.begun:
            self.bar = progress_bar(self.n_epoch - self.epoch, "training", "epoch")
        self.begun = True

    def after_train(self) -> None:
        self.bar.update()
        if self.epoch == self.n_epoch - 1:
            self.bar.close()

    def before_epoch(self) -> None:
        # Kept as tensors until the epoch ends, so that a GPU never waits for a step's loss.
        self.step_losses: list[torch.Tensor] = []
        self.valid_losses: list[torch.Tensor] = []
        self.probabilities: list[torch.Tensor] = []

    def after_batch(self) -> None:
        if self.training:
            self.step_losses.append(self.loss.detach())
            self.on_progress((self.epoch + (self.iter + 1) / self.n_iter) / self.n_epoch)
        else:
            self.valid_losses.append(self.loss.detach() * len(self.pred))
            self.probabilities.append(self._window_scores())

    def _window_scores(self) -> torch.Tensor:
        if self.pred.ndim == 2:
            return probabilities(self.recipe, self.pred)
        return torch.from_numpy(pooled_over_time(self.pred[:, 0].sigmoid().permute(2, 0, 1).cpu().numpy()))

    def _validation(self) -> tuple[float, float]:
        """The loss and lwlrap. The papers' loss is that of whole clips; the others' is the one that trains."""
        truth, sigmoid = self.dls.valid.truth, self.recipe.activation == "sigmoid"
        windows = torch.cat(self.probabilities).cpu().split(self.dls.valid.window_counts)
        scores = np.stack([pooled(sigmoid, own.numpy()) for own in windows])
        self._require_finite(scores.sum())
        loss = sum(self.valid_losses) / sum(map(len, windows)) if sigmoid else cross_entropy(truth, scores)
        return float(loss), lwlrap(truth, scores) if truth.any() else math.nan

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise EarmarkError(f"the loss became NaN in epoch {self.epoch + 1}; try a lower learning_rate")

    def after_epoch(self) -> None:
        if not self.step_losses:  # a skipped epoch, or a prediction
            return
        self._require_finite(loss := torch.stack(self.step_losses).mean().item())
        valid_loss, ranked = self._validation() if self.probabilities else (math.nan, math.nan)
        measured = {"train_loss": loss, "valid_loss": valid_loss, "lwlrap": ranked}
        self.rows.append(self.epochs[self.epoch]._asdict() | measured)
        validation = f", validation loss {valid_loss:.4f} and lwlrap {ranked:.4f}" if self.probabilities else ""
        self.note(f"epoch {self.epoch + 1} of {self.n_epoch}: loss {loss:.4f}{validation}")

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows).rename(columns={"number": "epoch"})
