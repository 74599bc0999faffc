"""The callback that records losses and lwlrap, and reports progress."""

import math
from collections.abc import Callable, Sequence

import pandas as pd
import torch
from fastai.callback.core import Callback

from earmark.errors import EarmarkError
from earmark.messages import progress_bar
from earmark.scoring.metrics import cross_entropy, lwlrap
from earmark.training.schedule import Epoch


class History(Callback):
    """One row per epoch. Validation scores whole clips, from `windows_per_clip` windows each, and chooses nothing."""

    order = -6  # its check comes before the other callbacks read the schedule

    def __init__(self, epochs: Sequence[Epoch], on_progress: Callable[[float], object]) -> None:
        self.epochs, self.on_progress = epochs, on_progress
        self.rows: list[dict[str, float]] = []
        self.begun = False

    def before_train(self) -> None:
        # A second fit, say after an interrupt, would be saved as if it were the recipe's.
        if self.n_epoch != len(self.epochs) or (self.begun and self.epoch == 0):
            raise EarmarkError(f"a learner fits once, for its recipe's {len(self.epochs)} epochs; make a new one")
        self.begun = True
        if self.epoch == 0:
            self.bar = progress_bar(self.n_epoch * len(self.dl), "training", "step")

    def after_train(self) -> None:
        if self.epoch == self.n_epoch - 1:
            self.bar.close()

    def before_epoch(self) -> None:
        # Kept as tensors until the epoch ends, so that a GPU never waits for a step's loss.
        self.step_losses: list[torch.Tensor] = []
        self.probabilities: list[torch.Tensor] = []

    def after_batch(self) -> None:
        if self.training:
            self.step_losses.append(self.loss.detach())
            self.bar.update()
            self.on_progress((self.epoch + (self.iter + 1) / self.n_iter) / self.n_epoch)
        else:
            self.probabilities.append(self.pred.softmax(dim=1))

    def after_epoch(self) -> None:
        if not self.step_losses:  # a skipped epoch, or a prediction
            return
        loss = torch.stack(self.step_losses).mean().item()
        truth = self.dls.valid.truth
        scores = torch.cat(self.probabilities).view(len(truth), -1, truth.shape[1]).mean(dim=1).cpu().numpy()
        if not math.isfinite(loss + scores.sum()):
            raise EarmarkError(f"the loss became NaN in epoch {self.epoch + 1}; try a lower learning_rate")
        measured = {"train_loss": loss, "valid_loss": cross_entropy(truth, scores), "lwlrap": lwlrap(truth, scores)}
        self.rows.append(self.epochs[self.epoch]._asdict() | measured)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows).rename(columns={"number": "epoch"})
