"""Spectrograms to scores per frame, with the networks of a recipe that hears time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from earmark.features.levels import levelled, peak_normalised
from earmark.features.windows import covering_starts, cut_windows
from earmark.memory import reuse_freed_memory
from earmark.recipes.settings import YAMNET, Recipe, Windows
from earmark.scoring.frames import pooled_over_time
from earmark.tagging.hardware import exact_inference, on_all_threads
from earmark.tagging.scorer import Scorer, as_input, require_finite, windows_per_step
from earmark.tagging.yamnet_model import at_true_level

STEPS_AT_A_TIME = 32  # whose scores are held before they are added up


def frame_probabilities(logits: Tensor, frames: int) -> Tensor:
    """(batch, 2, tags, frames). A network that scores whole windows gives each frame that score, and no onsets."""
    scores = logits.sigmoid()
    if scores.ndim == 4:
        return scores
    return torch.stack([scores, torch.zeros_like(scores)], dim=1).unsqueeze(3).expand(-1, -1, -1, frames)


def preparation(recipe: Recipe) -> Callable[[np.ndarray], np.ndarray]:
    """What is done to windows of the feature before the network hears them."""
    if recipe.feature.is_waveform:
        return peak_normalised
    return at_true_level if recipe.network == YAMNET else levelled


class FrameScorer:
    """Overlapping windows are levelled and scored one by one, and blended where they overlap.

    `fast` lets them overlap less.
    """

    def __init__(self, recipe: Recipe, networks: Sequence[nn.Module], device: torch.device, fast: bool = False) -> None:
        self.recipe, self.device = recipe, device
        self.networks = [network.eval() for network in networks]
        self.windows = recipe.windows.overlapping(0) if fast else recipe.windows
        self.prepared = preparation(recipe)
        reuse_freed_memory()

    def __call__(self, spectrograms: Sequence[np.ndarray]) -> np.ndarray:
        """(clips, tags)."""
        return np.stack([pooled_over_time(scores[:, 0], self.recipe.pooling) for scores in self.frames(spectrograms)])

    def frames(self, spectrograms: Sequence[np.ndarray], windows: Windows | None = None) -> Iterator[np.ndarray]:
        """For each (frames, bins) spectrogram, (frames, 2, tags) scores of presence and onset."""
        windows = windows or self.windows
        starts = [covering_starts(len(spectrogram), windows) for spectrogram in spectrograms]
        scored = self._windows(spectrograms, starts, windows)
        taper = np.hanning(windows.frames + 2)[1:-1].astype(np.float32)  # a window's edges have the least context
        for spectrogram, own_starts in zip(spectrograms, starts, strict=True):
            weights = np.zeros(own_starts[-1] + windows.frames, np.float32)
            for start, scores in zip(own_starts, scored, strict=False):
                if not start:
                    total = np.zeros((len(weights), *scores.shape[1:]), np.float32)
                total[start : start + windows.frames] += scores * taper[:, None, None]
                weights[start : start + windows.frames] += taper
            require_finite(total)
            yield (total / weights[:, None, None])[: len(spectrogram)].clip(max=1)

    def _windows(
        self, spectrograms: Sequence[np.ndarray], starts: Sequence[np.ndarray], windows: Windows
    ) -> Iterator[np.ndarray]:
        """Each window's (frames, 2, tags), in order. Windows of several clips share a step."""
        places = np.array([(clip, start) for clip, own_starts in enumerate(starts) for start in own_starts])
        size = windows_per_step(self.recipe.feature.bins, windows.frames, self.device)

        def score(first: int) -> Tensor:
            clips, offsets = places[first : first + size].T
            cut = [cut_windows(spectrograms[clip], offsets[clips == clip], windows) for clip in np.unique(clips)]
            with torch.inference_mode():
                batch = as_input(self.prepared(np.concatenate(cut)), self.device)
                scores = [frame_probabilities(network(batch), windows.frames) for network in self.networks]
                return torch.stack(scores).mean(dim=0).permute(0, 3, 1, 2)

        steps = range(0, len(places), size)
        for first in range(0, len(steps), STEPS_AT_A_TIME):
            with exact_inference():
                scores = on_all_threads(score, steps[first : first + STEPS_AT_A_TIME], self.device)
            yield from (window for step in scores for window in step.cpu().numpy())


def scorer_for(
    recipe: Recipe, networks: Sequence[nn.Module], device: torch.device, fast: bool = False
) -> FrameScorer | Scorer:
    return (FrameScorer if recipe.hears_time else Scorer)(recipe, networks, device, fast)
