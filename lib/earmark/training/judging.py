"""Judging a noisy set's labels with heads on a frozen encoder, which start from the curated clips."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from earmark.data.corpus import Clip, multi_hot
from earmark.features.dataset import Dataset
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Recipe
from earmark.tagging.hardware import best_device
from earmark.training.adapt import adapted
from earmark.training.probe import Rows, ranking_rows, window_head
from earmark.training.split import Example
from earmark.training.vectors import clip_vectors, parts_of

GIVEN_BONUS = 0.3  # on the ridge score of a label that the clip was given
KEPT_SCORE, KEPT_SHARE = 0.5, 0.6  # a tag stays or is added above this score, and this share of the clip's best
NOISY_WEIGHT = 0.5
PARTS, MOST_TEACHERS = 4, 3000


def believed(given: Tensor, scores: Tensor) -> Tensor:
    """(clips, tags): the labels, from those that were given and from ridge scores that did not see them."""
    support = scores + GIVEN_BONUS * given
    return (support > KEPT_SCORE) & (support > KEPT_SHARE * support.amax(dim=1, keepdim=True))


def _rows(windows: Tensor, labels: Tensor, chosen: Tensor) -> Rows:
    rows = (chosen & labels.any(dim=1)).nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:MOST_TEACHERS]]
    return Rows(windows[rows], labels[rows], torch.full((len(rows),), NOISY_WEIGHT))


def _scores(rows: list[Rows], windows: Tensor) -> Tensor:
    return window_head(rows)(windows.to(best_device())).cpu()


def judge(dataset: Dataset, probe: Recipe, fold: int) -> tuple[list[Clip], Tensor, Rows]:
    """The noisy clips that may train this fold, the tags that each is believed to have, and them as a head's rows.

    The curated clips judge first. Then the noisy ones judge each other too, as only they know how that audio sounds.
    """
    clips = sorted((clip for clip in dataset.corpus.noisy if clip.events is None), key=lambda clip: clip.name)
    usable = torch.tensor([clip.fold != fold for clip in clips], dtype=torch.bool)
    clips, windows = [c for c in clips if c.fold != fold], clip_vectors(dataset, probe, clips)[usable]
    given = torch.from_numpy(multi_hot([clip.tags for clip in clips], dataset.corpus.tags))
    curated = ranking_rows([part for other, part in parts_of(dataset, probe).items() if other != fold])
    # No curated clip can speak for or against a tag that has none.
    unjudged = given & ~torch.cat([rows.truth for rows in curated]).any(dim=0)
    first = believed(given, _scores(curated, windows)) | unjudged
    labels, parts = torch.zeros_like(first), torch.arange(len(clips)) % PARTS
    for part in (parts == number for number in range(PARTS)):
        labels[part] = believed(given[part], _scores([*curated, _rows(windows, first, ~part)], windows[part]))
    return clips, labels, _rows(windows, labels, torch.ones(len(clips), dtype=torch.bool))


def judged_examples(noisy: list[Example], dataset: Dataset, recipe: Recipe, fold: int) -> list[Example]:
    """With the labels that are believed. A clip that is left with none sits out, unless it was given none."""
    probe = adapted(Catalog().recipe("quick", encoder=recipe.judged_by, seed=recipe.seed), dataset)
    clips, labels, _ = judge(dataset, probe, fold)
    tags = {
        c.name: tuple(np.array(dataset.corpus.tags)[x].tolist()) for c, x in zip(clips, labels.numpy(), strict=True)
    }
    judged = [(example.clip, tags.get(example.clip.name, example.clip.tags)) for example in noisy]
    return [Example(replace(clip, tags=new)) for clip, new in judged if new or not clip.tags]
