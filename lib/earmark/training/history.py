"""The callback that records what each fit and epoch really did, and reports progress."""

import inspect
import math
import statistics
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from fastai.callback.core import Callback

from earmark.errors import EarmarkError
from earmark.messages import progress_bar
from earmark.training.optimisers import unwrapped
from earmark.training.validation import Progress

Row = dict[str, Any]


def described(thing: Any) -> str:
    """A function's name, or an object's class with those of its arguments that are plain values."""
    if hasattr(thing, "__name__"):
        return thing.__name__
    values = {name: getattr(thing, name, None) for name in inspect.signature(type(thing).__init__).parameters}
    plain = [f"{name}={value!r}" for name, value in values.items() if isinstance(value, str | int | float)]
    return f"{type(thing).__name__}({', '.join(plain)})"


class History(Callback):
    """Keep a row for each epoch of every fit, with the learning rate that its steps really had."""

    order = 55  # after the `Recorder`, and before the callbacks that may end a fit

    def __init__(self, on_progress: Progress, with_bar: bool) -> None:
        self.on_progress, self.with_bar = on_progress, with_bar
        self.rows: list[Row] = []
        self.fits: list[Row] = []
        self.note: Callable[[str], object] = lambda line: None

    def before_fit(self) -> None:
        if not self.fitting:
            return
        self.fits.append(
            {
                "first_epoch": len(self.rows) + 1,
                "epochs_asked": self.n_epoch,
                "schedule": "recipe" if self.uses_schedule else "custom",
                "loss": described(self.loss_func),
                "optimiser": type(unwrapped(self.opt)).__name__,
                "callbacks": [described(callback) for callback in self.cbs.sorted("order")],
            }
        )
        self.epoch_bar = progress_bar(self.n_epoch, "training", "epoch") if self.with_bar else None

    def before_epoch(self) -> None:
        self.step_losses: list[torch.Tensor] = []  # tensors, so that a GPU never waits for a step's loss
        self.learn.epoch_is_noisy = self.learn.epoch_is_averaged = False

    def after_batch(self) -> None:
        if self.fitting and self.training:
            self.step_losses.append(self.loss.detach())
            self.on_progress((self.epoch + (self.iter + 1) / self.n_iter) / self.n_epoch)

    def after_epoch(self) -> None:
        if self.fitting and self.epoch_bar is not None:
            self.epoch_bar.update()
        if not self.step_losses:  # a skipped epoch, or a prediction
            return
        loss, validated = torch.stack(self.step_losses).mean().item(), not self.recorder.cancel_valid
        metrics = dict(zip(self.recorder.metric_names[1:], self.recorder.values[-1], strict=False))
        if not math.isfinite(loss) or (validated and not math.isfinite(metrics["valid_loss"])):
            raise EarmarkError(f"the loss became NaN in epoch {self.epoch + 1}; try a lower learning_rate")
        rate = statistics.mean(map(float, self.recorder.lrs[-len(self.step_losses) :]))
        row = {"number": len(self.rows) + 1, "rate": rate, "noisy": self.epoch_is_noisy}
        row |= {"averaged": self.epoch_is_averaged, "train_loss": loss, "valid_loss": math.nan, "lwlrap": math.nan}
        self.rows.append(row := row | metrics | {"train_loss": loss})
        rates = [*map(float, self.recorder.lrs), *self.fits[-1].get("rates", ())]
        self.fits[-1] |= {"epochs": self.epoch + 1, "rates": [min(rates), max(rates)]}
        validation = f", validation loss {row['valid_loss']:.4f} and lwlrap {row['lwlrap']:.4f}" if validated else ""
        self.note(f"epoch {self.epoch + 1} of {self.n_epoch}: loss {loss:.4f}{validation}")

    def after_fit(self) -> None:
        if self.fitting and self.epoch_bar is not None:
            self.epoch_bar.close()

    def repeat(self, row: Row) -> None:
        """Take an epoch from a checkpoint, and show it to the callbacks that watch the `Recorder`."""
        self.rows.append(row)
        self.recorder.log += [row.get(name, math.nan) for name in self.recorder.metric_names[1:] if name != "time"]

    def table(self) -> pd.DataFrame:
        """`epoch`, `rate` (its steps' mean), `noisy`, `averaged`, `train_loss`, `valid_loss` and each metric."""
        return pd.DataFrame(self.rows).rename(columns={"number": "epoch"})
