"""Putting together the `Learner` of one recipe and fold."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fastai.callback.core import Callback, TrainEvalCallback
from fastai.callback.progress import ProgressCallback
from fastai.data.core import DataLoaders
from fastcore.basics import noop
from torch import nn

from earmark.features.cache import Variant
from earmark.features.dataset import Dataset
from earmark.memory import reuse_freed_memory
from earmark.networks import build_network
from earmark.networks.custom import adopted, scores_frames
from earmark.recipes.settings import ALL_DATA, Recipe
from earmark.tagging.hardware import best_device, training_autocast, training_dtype
from earmark.tagging.model_file import load_model
from earmark.training.adapt import adapted
from earmark.training.audio_learner import AudioLearner
from earmark.training.augment import Augment
from earmark.training.batches import Batches
from earmark.training.callbacks import (
    HalfPrecision,
    LossScaling,
    Mixup,
    NeverValidate,
    NoisyEpochs,
    RateSchedule,
    Shuffle,
    ValidateEvery,
    WeightAveraging,
    WindowTargets,
)
from earmark.training.checkpoint import Checkpoint
from earmark.training.history import History
from earmark.training.judging import judged_examples
from earmark.training.loaders import Loader, TrainingLoader
from earmark.training.losses import RecipeLoss
from earmark.training.noisy import NoisyFirst
from earmark.training.optimisers import make_optimiser
from earmark.training.pseudo import PseudoLabels
from earmark.training.recorder import Recorder, clip_lwlrap
from earmark.training.scenes import Scenes, WindowScenes
from earmark.training.split import copies_wanted, split_fold
from earmark.training.transfer import continue_from
from earmark.training.validation import Progress, Validation, validate_network

VALIDATION_SPACING = 5  # training windows for each that validates between epochs

Model = nn.Module | Callable[[int, int], nn.Module]  # a network, or a function of the numbers of tags and bins


def make_learner(
    dataset: Dataset,
    recipe: Recipe,
    fold: int,
    on_progress: Progress = lambda done: None,
    checkpoint: Path | None = None,
    start: Path | None = None,
    *,
    model: Model | None = None,
    show_epochs: bool = False,
) -> AudioLearner:
    """Ready for `learn.fit()`, which resumes from the `checkpoint` if there is one.

    `start` is a model file whose weights the network begins with, `model` takes the place of the recipe's network, and
    `show_epochs` adds fastai's table of epochs. Caches the fold's stretched and shifted copies if the recipe has any.
    """
    asked, recipe = recipe, adapted(recipe, dataset)
    split, tags, device = split_fold(dataset.corpus, recipe, fold), dataset.corpus.tags, best_device()
    if recipe.feature not in dataset.features:  # its resolution was fitted to the data
        dataset.cache.fill({clip.source: [Variant(recipe.feature)] for clip in dataset.corpus.clips})
    dataset.cache.fill(copies_wanted(split, recipe))
    if recipe.judged_by and split.noisy:
        split = split._replace(noisy=judged_examples(split.noisy, dataset, recipe, fold))

    reuse_freed_memory()
    torch.manual_seed(np.random.default_rng([recipe.seed, abs(fold), 0]).integers(2**63))
    kind = Scenes if recipe.hears_time else Batches
    if model is None:
        network = build_network(recipe, len(tags)).to(device)
        if start:
            continue_from(network, recipe, tags, fold, *load_model(start))
    else:
        network = adopted(model if isinstance(model, nn.Module) else model(len(tags), recipe.feature.bins)).to(device)
        per_frame = scores_frames(network, recipe, len(tags), device)
        if recipe.hears_time and not per_frame and not any(clip.reviewed for clip in dataset.corpus.clips):
            kind = WindowScenes

    curated, noisy, validation = (kind(examples, recipe, tags, dataset.cache) for examples in split)
    training = TrainingLoader(curated, recipe.clips_per_epoch or len(split.curated))
    folder = checkpoint.parent if checkpoint else Path()  # for what fastai writes, such as `CSVLogger`'s table
    loaders = DataLoaders(training, Loader(validation), path=folder, device=device)

    callbacks = [TrainEvalCallback(), Shuffle(recipe.seed, fold), *_methods(recipe, noisy, dataset.unlabelled)]
    spacing = round(VALIDATION_SPACING * len(validation) * recipe.batch_size / training.clips)
    if fold == ALL_DATA:
        callbacks.append(NeverValidate())
    elif spacing > 1 and recipe.activation == "sigmoid":
        callbacks.append(ValidateEvery(spacing))
    dtype = training_dtype(device, network) if model is None else torch.float32  # not every layer takes halves
    if dtype != torch.float32:
        callbacks.append(HalfPrecision(training_autocast(device, network)))
    if dtype == torch.float16:
        callbacks.append(LossScaling())
    callbacks += [Recorder(recipe), History(on_progress, with_bar=not show_epochs)]
    if show_epochs:
        callbacks.append(ProgressCallback())
    if checkpoint:
        callbacks.append(Checkpoint(checkpoint))

    learn = AudioLearner(
        loaders,
        network,
        dataset=dataset,
        recipe=recipe,
        asked=asked,
        fold=fold,
        loss_func=RecipeLoss(recipe),
        opt_func=partial(make_optimiser, kind=recipe.optimiser, weight_decay=recipe.weight_decay),
        lr=recipe.learning_rate,
        metrics=[clip_lwlrap(recipe)],
        cbs=callbacks,
    )
    if not show_epochs:
        learn.logger = noop
    return learn


def _methods(recipe: Recipe, noisy: Batches, unlabelled: Sequence[str]) -> list[Callback]:
    """The callbacks that the recipe's settings ask for."""
    rounds = 1 + recipe.pseudo_rounds * bool(unlabelled)
    callbacks: list[Callback] = [RateSchedule(recipe, bool(noisy.examples), rounds)]
    if noisy.examples and recipe.noisy_share:
        callbacks.append(NoisyFirst(noisy, recipe.noisy_share))
    elif noisy.examples:
        callbacks.append(NoisyEpochs(noisy, recipe.noisy_every, recipe.noisy_rate))
    if unlabelled:
        callbacks.append(PseudoLabels(recipe, unlabelled))
    if recipe.shift or recipe.colour or recipe.hiss or recipe.mask:
        callbacks.append(Augment(recipe))
    if recipe.mixup:
        callbacks.append(Mixup(recipe.mixup, recipe.windows_per_clip))
    if recipe.hears_time:
        callbacks.append(WindowTargets())
    if recipe.swa:
        callbacks.append(WeightAveraging(recipe.swa_share))
    return callbacks


def validate(learn: AudioLearner, on_progress: Progress = lambda done: None) -> Validation:
    """The validation clips' scores, exactly as tagging and scanning would give them."""
    return validate_network(learn.model, learn.dls.valid.batches, on_progress)


def score_validation(learn: AudioLearner) -> pd.DataFrame:
    """The validation clips' scores, clips by tags."""
    return validate(learn).scores
