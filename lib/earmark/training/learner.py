"""A fastai `Learner` for one recipe and fold."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fastai.callback.core import Callback, TrainEvalCallback
from fastai.data.core import DataLoaders
from fastai.learner import Learner
from fastai.optimizer import OptimWrapper

from earmark.features.dataset import Dataset
from earmark.networks import build_network
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import best_device, reuse_freed_memory, training_autocast, training_dtype
from earmark.training.adapt import adapted
from earmark.training.augment import Augment
from earmark.training.batches import Batches
from earmark.training.callbacks import (
    HalfPrecision,
    LossScaling,
    Mixup,
    NoisyEpochs,
    RateSchedule,
    Shuffle,
    WeightAveraging,
)
from earmark.training.checkpoint import Checkpoint
from earmark.training.history import History
from earmark.training.noisy import NoisyFirst
from earmark.training.optimisers import loss_of, make_optimiser
from earmark.training.schedule import plan_epochs
from earmark.training.split import copies_wanted, split_fold

Progress = Callable[[float], object]  # told the share of the work that is done


def make_learner(
    dataset: Dataset,
    recipe: Recipe,
    fold: int,
    on_progress: Progress = lambda done: None,
    checkpoint: Path | None = None,
) -> Learner:
    """Ready for `learn.fit(recipe.epochs)`, which goes on from the `checkpoint` if there is one.

    Caches the fold's stretched and shifted copies if the recipe has any.
    """
    recipe = adapted(recipe, dataset)
    split, tags, device = split_fold(dataset.corpus, recipe, fold), dataset.corpus.tags, best_device()
    dataset.cache.fill(copies_wanted(split, recipe))
    curated, noisy, validation = (Batches(examples, recipe, tags, dataset.cache) for examples in split)
    loaders = DataLoaders(curated, validation)
    loaders._device = device  # the batches place themselves; the setter wants fastai's own loaders

    reuse_freed_memory()
    torch.manual_seed(np.random.default_rng([recipe.seed, abs(fold), 0]).integers(2**63))
    network = build_network(recipe, len(tags)).to(device)

    epochs = plan_epochs(recipe, has_noisy_set=bool(split.noisy))
    shuffle = Shuffle(recipe.seed, fold, recipe.clips_per_epoch or len(split.curated))
    callbacks: list[Callback] = [TrainEvalCallback(), shuffle, RateSchedule(epochs, recipe)]
    if split.noisy:
        callbacks.append(
            NoisyFirst(epochs, noisy, recipe.relabel) if recipe.noisy_share else NoisyEpochs(epochs, noisy)
        )
    if recipe.shift or recipe.colour or recipe.hiss or recipe.mask:
        callbacks.append(Augment(recipe))
    if recipe.mixup:
        callbacks.append(Mixup(recipe.mixup, recipe.windows_per_clip))
    if recipe.swa:
        callbacks.append(WeightAveraging(epochs))
    if (dtype := training_dtype(device, network)) != torch.float32:
        callbacks.append(HalfPrecision(training_autocast(device, network)))
    if dtype == torch.float16:
        callbacks.append(LossScaling())
    if checkpoint:
        callbacks.append(Checkpoint(checkpoint))

    return Learner(
        loaders,
        network,
        loss_func=loss_of(recipe),
        opt_func=lambda weights, lr: OptimWrapper(opt=make_optimiser(recipe, weights, lr)),  # fastai's Adam differs
        lr=recipe.learning_rate,
        cbs=[*callbacks, History(epochs, recipe, on_progress)],
        default_cbs=False,
    )


def score_validation(learn: Learner, on_progress: Progress = lambda done: None) -> pd.DataFrame:
    """The validation clips' scores, clips by tags, exactly as tagging would give them."""
    batches: Batches = learn.dls.valid
    scores = []
    for rows in batches.scores(learn.model):
        scores.append(rows)
        on_progress(sum(map(len, scores)) / len(batches.examples))
    names = [example.clip.name for example in batches.examples]
    return pd.DataFrame(np.concatenate(scores).astype(np.float32), index=names, columns=list(batches.tags))
