"""Fitting a recipe to the size of a data set and the length of its clips."""

import numpy as np

from earmark.features.dataset import Dataset
from earmark.recipes.settings import Plan, Recipe

SMALL_SET = 320  # fewer clips than this come round several times in an epoch
LONG_CLIP_WINDOWS = 4  # a clip counts once more for each so many windows of its length
LEAST_FRAMES = 64


def epoch_size(recipe: Recipe, curated: float, noisy: int) -> int:
    """Clips in an epoch, given how many there are to train on."""
    if recipe.clips_per_epoch or not recipe.adapt:
        return recipe.clips_per_epoch or round(curated)
    clips = curated + (min(noisy / 2, 2 * curated) if recipe.noisy_share else 0)
    return recipe.batch_size * max(1, round(max(clips, (clips * SMALL_SET) ** 0.5) / recipe.batch_size))


def adapted(recipe: Recipe, dataset: Dataset) -> Recipe:
    if not recipe.adapt:
        return recipe
    corpus, windows = dataset.corpus, recipe.windows
    kept = [dataset.summaries[clip.source].kept[recipe.feature.silence].seconds for clip in corpus.curated if clip.tags]
    lengths = recipe.feature.frames(np.array(kept))
    # No wider than most clips: the rest would be repeats.
    frames = min(windows.frames, max(LEAST_FRAMES, 32 * int(np.ceil(np.quantile(lengths, 0.75) / 32))))
    if frames < windows.frames:
        hop = max(1, windows.hop * frames // windows.frames)
        windows = windows.model_copy(update={"frames": frames, "hop": hop, "repeat_to": frames})
    repeats = np.clip(lengths / (LONG_CLIP_WINDOWS * frames), 1, 8).mean()
    clips = epoch_size(recipe, repeats * len(corpus.curated) * (1 - 1 / len(corpus.folds)), len(corpus.noisy))
    return recipe.model_copy(update={"windows": windows, "clips_per_epoch": clips, "adapt": False})


def adapted_plan(plan: Plan, dataset: Dataset) -> Plan:
    return plan.model_copy(update={"recipes": tuple(adapted(recipe, dataset) for recipe in plan.recipes)})
