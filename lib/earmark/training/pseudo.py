"""Learning from unlabelled recordings, by soft labels that the job's own network gives them.

No other fold's network ever teaches, so nothing that was learnt from the validation clips can reach them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from earmark.features.cache import Variant
from earmark.features.levels import to_power
from earmark.features.windows import cut_windows
from earmark.recipes.settings import Recipe
from earmark.tagging.frame_scorer import preparation
from earmark.tagging.hardware import as_input
from earmark.training.callbacks import Resumable
from earmark.training.schedule import round_of

MOST_WINDOWS, BATCH = 4000, 16  # that a round labels, drawn anew each time
BLOCK_FRAMES = 8  # that share a label
SHARPNESS = 1.5  # a power, which keeps the teacher's many faint guesses from adding up


class PseudoLabels(Resumable):
    """At the start of each round but the first, label windows of the unlabelled audio, to be mixed into its scenes.

    Args:
        digests: The recordings, as the feature cache names them.
    """

    order = -4

    def __init__(self, recipe: Recipe, digests: Sequence[str]) -> None:
        super().__init__()
        self.planned, self.digests = recipe, digests

    def _window(self, recording: int, start: int) -> np.ndarray:
        spectrogram = self.dls.train.cache.read(self.digests[recording], Variant(self.planned.feature))
        return cut_windows(spectrogram, np.array([start]), self.planned.windows)[0]

    def _places(self) -> np.ndarray:
        """(windows, 2): a recording and a frame, with every moment as likely."""
        feature, frames = Variant(self.planned.feature), self.planned.windows.frames
        lengths = np.array([len(self.dls.train.cache.read(digest, feature)) for digest in self.digests])
        count = min(MOST_WINDOWS, 1 + 3 * lengths.sum() // frames)
        recordings = self.rng.choice(len(lengths), count, p=lengths / lengths.sum())
        return np.column_stack([recordings, self.rng.integers(np.maximum(1, lengths[recordings] - frames + 1))])

    @torch.no_grad()
    def _label(self) -> None:
        places, device, labels = self._places(), next(self.model.parameters()).device, []
        self.model.eval()
        for first in range(0, len(places), BATCH):
            windows = np.stack([self._window(*place) for place in places[first : first + BATCH]])
            logits = self.model(as_input(preparation(self.planned)(windows), device)).float()
            by_frame = logits[:, 0] if logits.ndim == 4 else logits[:, :, None].expand(-1, -1, windows.shape[2])
            presence = by_frame.sigmoid()
            labels.append(F.avg_pool1d(presence, BLOCK_FRAMES, ceil_mode=True).pow(SHARPNESS).half().cpu())
        self.model.train()
        self.tensors = {"places": torch.from_numpy(places), "labels": torch.cat(labels)}

    def _drawn(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        row = int(rng.integers(len(self.tensors["places"])))
        window, labels = self._window(*self.tensors["places"][row].tolist()), self.tensors["labels"][row].cpu().numpy()
        return to_power(window), labels.repeat(BLOCK_FRAMES, axis=1)[:, : window.shape[1]]

    def before_train(self) -> None:
        number, epoch, _ = round_of(self.epoch, self.n_epoch, 1 + self.planned.pseudo_rounds)
        if self.fitting and number:
            if not epoch:
                self._label()
            self.dl.soundscapes = self._drawn
