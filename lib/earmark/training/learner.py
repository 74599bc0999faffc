"""A fastai `Learner` for one recipe and fold."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from fastai.callback.core import Callback, TrainEvalCallback
from fastai.data.core import DataLoaders
from fastai.learner import Learner
from fastai.optimizer import OptimWrapper
from scipy import sparse

from earmark.features.cache import Variant
from earmark.features.dataset import Dataset
from earmark.networks import build_network
from earmark.recipes.settings import PROBE, Recipe
from earmark.scoring.detection import compressed
from earmark.scoring.frames import held_out_scores
from earmark.tagging.frame_scorer import FrameScorer, scorer_for
from earmark.tagging.hardware import best_device, reuse_freed_memory, training_autocast, training_dtype
from earmark.tagging.model_file import load_model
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
    ValidateEvery,
    WeightAveraging,
)
from earmark.training.checkpoint import Checkpoint
from earmark.training.history import History
from earmark.training.losses import loss_of
from earmark.training.noisy import NoisyFirst
from earmark.training.optimisers import make_optimiser
from earmark.training.probe import SolveHeads
from earmark.training.scenes import Scenes
from earmark.training.schedule import plan_epochs
from earmark.training.split import copies_wanted, split_fold
from earmark.training.transfer import continue_from

VALIDATION_SPACING = 5  # training windows for each that validates between epochs

Progress = Callable[[float], object]  # told the share of the work that is done


def make_learner(
    dataset: Dataset,
    recipe: Recipe,
    fold: int,
    on_progress: Progress = lambda done: None,
    checkpoint: Path | None = None,
    start: Path | None = None,
) -> Learner:
    """Ready for `learn.fit(recipe.epochs)`, which goes on from the `checkpoint` if there is one.

    `start` is a model file, whose weights the network begins with.

    Caches the fold's stretched and shifted copies if the recipe has any.
    """
    recipe = adapted(recipe, dataset)
    split, tags, device = split_fold(dataset.corpus, recipe, fold), dataset.corpus.tags, best_device()
    if recipe.feature not in dataset.features:  # its resolution was fitted to the data
        dataset.cache.fill({clip.source: [Variant(recipe.feature)] for clip in dataset.corpus.clips})
    dataset.cache.fill(copies_wanted(split, recipe))
    kind = Scenes if recipe.hears_time else Batches
    curated, noisy, validation = (kind(examples, recipe, tags, dataset.cache) for examples in split)
    loaders = DataLoaders(curated, validation)
    loaders._device = device  # the batches place themselves; the setter wants fastai's own loaders

    reuse_freed_memory()
    torch.manual_seed(np.random.default_rng([recipe.seed, abs(fold), 0]).integers(2**63))
    network = build_network(recipe, len(tags)).to(device)
    if start:
        continue_from(network, recipe, tags, fold, *load_model(start))

    epochs = plan_epochs(recipe, has_noisy_set=bool(split.noisy))
    shuffle = Shuffle(recipe.seed, fold, recipe.clips_per_epoch or len(split.curated))
    sigmoid = recipe.activation == "sigmoid"
    callbacks: list[Callback] = [TrainEvalCallback(), shuffle, RateSchedule(epochs, recipe)]
    if split.noisy:
        callbacks.append(
            NoisyFirst(epochs, noisy, recipe.relabel) if recipe.noisy_share else NoisyEpochs(epochs, noisy)
        )
    if recipe.shift or recipe.colour or recipe.hiss or recipe.mask:
        callbacks.append(Augment(recipe))
    if (every := round(VALIDATION_SPACING * len(validation) * recipe.batch_size / shuffle.clips)) > 1 and sigmoid:
        callbacks.append(ValidateEvery(every))
    if recipe.mixup:
        callbacks.append(Mixup(recipe.mixup, recipe.windows_per_clip))
    if recipe.network == PROBE:
        callbacks.append(SolveHeads())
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


class Validation(NamedTuple):
    scores: pd.DataFrame  # clips by tags
    frames: list[sparse.csr_array]  # each annotated clip's `compressed` scores, in the same order


def validate(learn: Learner, on_progress: Progress = lambda done: None) -> Validation:
    """The validation clips' scores, exactly as tagging and scanning would give them."""
    return validate_network(learn.model, learn.dls.valid, on_progress)


def validate_network(
    network: torch.nn.Module, batches: Batches, on_progress: Progress = lambda done: None
) -> Validation:
    """The same for any network and clips."""
    scorer, scores, frames = scorer_for(batches.recipe, [network], best_device()), list[np.ndarray](), []
    for spectrograms in batches.spectrograms():
        if isinstance(scorer, FrameScorer):
            for scored in scorer.frames(spectrograms):
                clip = batches.examples[len(scores)].clip
                if clip.is_annotated:
                    frames.append(compressed(scored))
                scores.append(held_out_scores(clip, batches.tags, scored[:, 0], batches.recipe.feature.frame_rate))
        else:
            scores += list(scorer(spectrograms))
        on_progress(len(scores) / len(batches.examples))
    names = [example.clip.name for example in batches.examples]
    return Validation(pd.DataFrame(np.array(scores, np.float32), index=names, columns=list(batches.tags)), frames)


def score_validation(learn: Learner) -> pd.DataFrame:
    """The validation clips' scores, clips by tags."""
    return validate(learn).scores
