"""Scoring held-out clips exactly as tagging and scanning would."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from earmark.scoring.detection import compressed
from earmark.scoring.frames import held_out_scores
from earmark.tagging.frame_scorer import FrameScorer, scorer_for
from earmark.training.batches import Batches

Progress = Callable[[float], object]  # told the share of the work that is done


class Validation(NamedTuple):
    scores: pd.DataFrame  # clips by tags
    frames: list[sparse.csr_array]  # each annotated clip's `compressed` scores, in the same order


def validate_network(
    network: torch.nn.Module, batches: Batches, on_progress: Progress = lambda done: None
) -> Validation:
    """Each clip's scores, and each annotated clip's scores per frame."""
    scorer, scores, frames = scorer_for(batches.recipe, [network]), list[np.ndarray](), []
    for spectrograms in batches.spectrograms():
        if isinstance(scorer, FrameScorer):
            for scored in scorer.frames(spectrograms):
                clip = batches.examples[len(scores)].clip
                if clip.is_annotated:
                    frames.append(compressed(scored))
                rate, pooling = batches.recipe.feature.frame_rate, batches.recipe.pooling
                scores.append(held_out_scores(clip, batches.tags, scored[:, 0], rate, pooling))
        else:
            scores += list(scorer(spectrograms))
        on_progress(len(scores) / len(batches.examples))
    names = [example.clip.name for example in batches.examples]
    return Validation(pd.DataFrame(np.array(scores, np.float32), index=names, columns=list(batches.tags)), frames)
