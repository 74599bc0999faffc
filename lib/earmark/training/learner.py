"""A fastai `Learner` for one recipe and fold."""

from collections.abc import Callable
from functools import partial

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
from earmark.tagging.tagger import score_spectrograms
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
from earmark.training.history import History
from earmark.training.schedule import plan_epochs
from earmark.training.split import cache_copies, split_fold

Progress = Callable[[float], object]  # told the share of the work that is done
VALIDATION_CLIPS_PER_STEP = 16


def make_learner(dataset: Dataset, recipe: Recipe, fold: int, on_progress: Progress = lambda done: None) -> Learner:
    """Ready for `learn.fit(recipe.epochs)`. Caches the fold's stretched and shifted copies if the recipe has any."""
    split, tags, device = split_fold(dataset.corpus, recipe, fold), dataset.corpus.tags, best_device()
    cache_copies(dataset.cache, split, recipe)
    curated, noisy, validation = (Batches(examples, recipe, tags, dataset.cache) for examples in split)
    loaders = DataLoaders(curated, validation)
    loaders._device = device  # the batches place themselves; the setter wants fastai's own loaders

    epochs = plan_epochs(recipe, has_noisy_set=bool(split.noisy))
    callbacks: list[Callback] = [TrainEvalCallback(), Shuffle(recipe.seed, fold), RateSchedule(epochs)]
    if split.noisy:
        callbacks.append(NoisyEpochs(epochs, noisy))
    if recipe.mixup:
        callbacks.append(Mixup(recipe.mixup, recipe.windows_per_clip))
    if recipe.swa:
        callbacks.append(WeightAveraging(epochs))
    if training_dtype(device) != torch.float32:
        callbacks.append(HalfPrecision(training_autocast(device)))
    if training_dtype(device) == torch.float16:
        callbacks.append(LossScaling())

    reuse_freed_memory()
    torch.manual_seed(np.random.default_rng([recipe.seed, abs(fold), 0]).integers(2**63))
    return Learner(
        loaders,
        build_network(recipe, len(tags)).to(device),
        loss_func=torch.nn.functional.cross_entropy,  # takes multi-hot targets as they are
        opt_func=partial(OptimWrapper, opt=torch.optim.Adam, fused=True),  # fastai's own Adam decays the weights
        lr=recipe.learning_rate,
        cbs=[*callbacks, History(epochs, on_progress)],
        default_cbs=False,
    )


def score_validation(learn: Learner, on_progress: Progress = lambda done: None) -> pd.DataFrame:
    """The validation clips' scores, clips by tags, exactly as tagging would give them."""
    batches: Batches = learn.dls.valid
    scores = []
    for first in range(0, len(batches.examples), VALIDATION_CLIPS_PER_STEP):
        examples = batches.examples[first : first + VALIDATION_CLIPS_PER_STEP]
        scores.append(score_spectrograms(batches.recipe, [learn.model.eval()], [*map(batches.spectrogram, examples)]))
        on_progress((first + len(examples)) / len(batches.examples))
    names = [example.clip.name for example in batches.examples]
    return pd.DataFrame(np.concatenate(scores).astype(np.float32), index=names, columns=list(batches.tags))
