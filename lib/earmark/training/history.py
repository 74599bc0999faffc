"""The callback that records losses and lwlrap, and reports progress."""

import math
from collections.abc import Callable, Sequence

import pandas as pd
import torch
from fastai.callback.core import Callback

from earmark.errors import EarmarkError
from earmark.messages import progress_bar
from earmark.recipes.settings import Recipe
from earmark.scoring.metrics import cross_entropy, lwlrap
from earmark.tagging.scorer import probabilities
from earmark.training.schedule import Epoch


class History(Callback):
    """One row per epoch. Validation scores whole clips, from `windows_per_clip` windows each, and chooses nothing."""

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
        self.probabilities: list[torch.Tensor] = []

    def after_batch(self) -> None:
        if self.training:
            self.step_losses.append(self.loss.detach())
            self.on_progress((self.epoch + (self.iter + 1) / self.n_iter) / self.n_epoch)
        else:
            self.probabilities.append(probabilities(self.recipe, self.pred))

    def after_epoch(self) -> None:
        if not self.step_losses:  # a skipped epoch, or a prediction
            return
        loss = torch.stack(self.step_losses).mean().item()
        truth = self.dls.valid.truth
        scores = torch.cat(self.probabilities).view(len(truth), -1, truth.shape[1]).mean(dim=1).cpu().numpy()
        if not math.isfinite(loss + scores.sum()):
            raise EarmarkError(f"the loss became NaN in epoch {self.epoch + 1}; try a lower learning_rate")
        ranked = lwlrap(truth, scores) if truth.any() else math.nan
        measured = {"train_loss": loss, "valid_loss": cross_entropy(truth, scores), "lwlrap": ranked}
        self.rows.append(self.epochs[self.epoch]._asdict() | measured)
        self.note(f"epoch {self.epoch + 1} of {self.n_epoch}: loss {loss:.4f}, validation lwlrap {ranked:.4f}")

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows).rename(columns={"number": "epoch"})
