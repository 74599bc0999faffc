"""The fastai `Learner` that earmark trains with."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import fastai.callback.hook  # noqa: F401 (it gives every `Learner` its `summary`)
import torch
from fastai.callback.schedule import LRFinder
from fastai.learner import Learner
from fastcore.foundation import L
from torch import Tensor, nn

from earmark.features.dataset import Dataset
from earmark.networks.backbones import Backbone
from earmark.recipes.settings import Recipe
from earmark.tagging.scorer import probabilities
from earmark.training.callbacks import RateSchedule
from earmark.training.checkpoint import Checkpoint
from earmark.training.loaders import Batch, fresh_generator
from earmark.training.pictures import plot_windows
from earmark.training.recorder import window_scores
from earmark.training.validation import validate_network

STEP_ORDER = 5  # callbacks from this order on are about the step, not the batch


def body_and_head(network: nn.Module) -> list[list[nn.Parameter]]:
    """The groups of weights for `freeze` and for rates that differ by depth.

    The body is the network's `body`, or its timm backbone, or else all but its last part that has weights.
    """
    parts = [part for part in network.children() if list(part.parameters())]
    named = [part for part in parts if part is getattr(network, "body", None) or isinstance(part, Backbone)]
    in_body = {weight for part in named or parts[:-1] for weight in part.parameters()}
    groups = ([weight for weight in network.parameters() if (weight in in_body) == body] for body in (True, False))
    return [group for group in groups if group]


class AudioLearner(Learner):
    """A `Learner` that knows its recipe, data and fold.

    Attributes:
        recipe: The settings, as fitted to the data.
        history: Every epoch of every fit; see its `table()`.
        rng: A numpy generator for callbacks, seeded anew each epoch.
    """

    def __init__(
        self, *arguments: Any, dataset: Dataset, recipe: Recipe, asked: Recipe, fold: int, **options: Any
    ) -> None:
        self.dataset, self.recipe, self.asked_recipe, self.fold = dataset, recipe, asked, fold
        # fastai also announces a fit for `lr_find`, `validate` and `get_preds`. Those are not `fitting`.
        self.fitting = self.rate_given = False
        self.earlier_epochs, self.fit_seconds = 0, 0.0
        super().__init__(*arguments, splitter=body_and_head, default_cbs=False, **options)
        self.dls.train.augmented = self._augmented
        self._first_layers = repr(self.model)

    @property
    def has_recipes_layers(self) -> bool:
        """Whether no layer was added, replaced or set otherwise since the `Learner` was made."""
        return repr(self.model) == self._first_layers

    @property
    def uses_schedule(self) -> bool:
        """Whether the recipe's schedule sets the rates of the fit under way."""
        return any(schedule.applies for schedule in self._grab_cbs(RateSchedule))

    @property
    def seconds(self) -> float:
        """Spent in fits, those of an interrupted job included."""
        return self.fit_seconds + sum(checkpoint.earlier_seconds for checkpoint in self._grab_cbs(Checkpoint))

    def fit(self, n_epoch: int | None = None, lr: Any = None, wd: Any = None, cbs: Any = None, **options: Any) -> None:
        """Train for `n_epoch` epochs, by default the recipe's.

        With no `lr`, the recipe's schedule is stretched over them. With one, the rate is constant, as in fastai.
        """
        n_epoch, began = self.recipe.epochs if n_epoch is None else n_epoch, time.monotonic()
        self.fitting, self.rate_given = not any(isinstance(cb, LRFinder) for cb in L(cbs)), lr is not None
        for checkpoint in self._grab_cbs(Checkpoint) if self.fitting else ():
            checkpoint.rewind(n_epoch)
        self.earlier_epochs = len(self.history.rows)
        self.model.zero_grad()  # an interrupt may have left a step's gradients
        try:
            with ExitStack() as self._undo:
                super().fit(n_epoch, lr, wd, cbs, **options)
        finally:
            self.fit_seconds += self.fitting * (time.monotonic() - began)
            self.fitting = False

    def while_fitting(self, owner: object, name: str, value: Any) -> None:
        """Replace an attribute until this fit ends, even by an interrupt."""
        self._undo.enter_context(mock.patch.object(owner, name, value))

    def save(self, file: Any, **options: Any) -> Path | None:
        """As fastai's, except in an epoch that a resumed job skips: the weights in memory are not that epoch's."""
        skipping = any(checkpoint.skipping for checkpoint in self._grab_cbs(Checkpoint))
        return None if skipping else super().save(file, **options)

    def get_preds(self, ds_idx: int = 1, dl: Any = None, **options: Any) -> tuple:
        """Probabilities and truth, both (clips, tags), as `tag` would score the validation or training (0) clips.

        With `dl` or any other of fastai's options, the rows are windows, as the loss sees them.
        """
        if dl is None and not options:
            clips = self.dls[ds_idx].new().batches
            scores = validate_network(self.model, clips).scores
            return torch.tensor(scores.to_numpy()), torch.tensor(clips.truth).float()
        if not hasattr(self.loss_func, "activation") and options.get("act") is None:
            options["act"] = lambda logits: probabilities(self.recipe, logits)
        return super().get_preds(ds_idx, dl, **options)

    def _augmented(self, batch: Batch) -> Batch:
        self.training, self.rng, self.epoch, self.iter, self.n_iter = True, fresh_generator(), 0, 0, 1
        self._split(batch)
        for callback in self.ordered_cbs("before_batch"):
            if callback.order < STEP_ORDER:
                callback("before_batch")
        self.training = False
        return self.xb[0], self.yb[0]

    def show_batch(self, max_n: int = 9, **layout: Any) -> None:
        """Draw training windows in seconds and hertz, augmented as the network gets them."""
        self.dls.train.show_batch(max_n=max_n, **layout)

    def show_results(
        self, ds_idx: int = 1, dl: Any = None, max_n: int = 9, shuffle: bool = True, **layout: Any
    ) -> None:
        """Draw validation windows, each under its true tags and the network's two best guesses."""
        loader = self.dls[ds_idx].new() if dl is None else dl
        windows, targets = loader.sample(max_n)
        with torch.no_grad():
            logits: Tensor = self.model.eval()(windows)
        plot_windows(windows, targets, loader.vocab, self.recipe.feature, window_scores(self.recipe, logits), **layout)
