"""The one path from audio to scores, for validation, `tag` and `submit` alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from torch import nn

from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.data.names import name_audio
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.extract import Extractor
from earmark.features.windows import covering_starts, cut_windows
from earmark.messages import progress_bar
from earmark.networks import build_network
from earmark.parallel import on_all_cores
from earmark.recipes.settings import Feature, Recipe
from earmark.scoring.fusion import fuse
from earmark.tagging.hardware import best_device, exact_inference
from earmark.tagging.model_file import Header, Weights, load_model

AnyPath = str | PathLike[str]
OnUnreadable = Callable[[str, UnreadableAudio], object]

WINDOWS_PER_STEP = {"cpu": 8, "cuda": 128}
CLIPS_PER_CORE = 8  # decoded at a time, so memory does not grow with the number of files


def as_input(windows: np.ndarray, device: torch.device) -> torch.Tensor:
    """(windows, bins, frames) in float16 to (windows, 1, bins, frames) in float32, channels-last."""
    tensor = torch.from_numpy(np.ascontiguousarray(windows))
    if device.type == "cuda":
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    return tensor.float().unsqueeze(3).permute(0, 3, 1, 2)


def score_spectrograms(recipe: Recipe, networks: Sequence[nn.Module], spectrograms: Sequence[np.ndarray]) -> np.ndarray:
    """(clips, tags): the softmax, averaged over each clip's windows and over the networks."""
    device = next(networks[0].parameters()).device
    starts = [covering_starts(len(spectrogram), recipe.windows) for spectrogram in spectrograms]
    owners, offsets = np.repeat(np.arange(len(starts)), [len(own) for own in starts]), np.concatenate(starts)
    step, outputs = WINDOWS_PER_STEP[device.type], []
    with exact_inference():
        for first in range(0, len(owners), step):
            clips, at = owners[first : first + step], offsets[first : first + step]
            windows = [cut_windows(spectrograms[clip], at[clips == clip], recipe.windows) for clip in np.unique(clips)]
            batch = as_input(np.concatenate(windows), device)
            outputs.append(torch.stack([network(batch).softmax(dim=1) for network in networks]).mean(dim=0))
    probabilities = torch.cat(outputs).cpu().double().numpy()
    return np.stack([probabilities[owners == clip].mean(axis=0) for clip in range(len(starts))])


def _raise(name: str, reason: UnreadableAudio) -> None:
    raise UnreadableAudio(f"cannot read {name}: {reason}")


class Tagger:
    """A trained model: `Tagger.load("runs/demo").tag(["dog.wav"])`."""

    def __init__(self, header: Header, weights: Weights) -> None:
        self.header, self.tags, self.plan = header, list(header.tags), header.plan
        self.networks = {recipe.name: self._folds(recipe, weights) for recipe in self.plan.recipes}

    def _folds(self, recipe: Recipe, weights: Weights) -> list[nn.Module]:
        blank = build_network(recipe, len(self.tags)).to(best_device()).eval()
        networks = [blank, *(deepcopy(blank) for _ in self.header.folds[1:])]  # copying is faster than drawing weights
        try:
            for network, fold in zip(networks, self.header.folds, strict=True):
                network.load_state_dict(weights[recipe.name, fold])
        except RuntimeError:
            raise EarmarkError(f"the model's weights for {recipe.name} do not fit this version's network") from None
        return networks

    @classmethod
    def load(cls, model: AnyPath) -> Self:
        """From a run folder or its `model.safetensors`."""
        return cls(*load_model(Path(model)))

    def tag(self, paths: AnyPath | Iterable[AnyPath], on_unreadable: OnUnreadable = _raise) -> pd.DataFrame:
        """Probabilities, clips by tags, for audio files and folders.

        An unreadable file raises `UnreadableAudio`. Pass `on_unreadable(name, reason)` to leave it out and go on.
        """
        return self.tag_sources(name_audio([paths] if isinstance(paths, str | PathLike) else paths), on_unreadable)

    def tag_sources(self, sources: Mapping[str, Source], on_unreadable: OnUnreadable = _raise) -> pd.DataFrame:
        names, step = list(sources), CLIPS_PER_CORE * cpu_count()
        rows: dict[str, np.ndarray] = {}
        with progress_bar(len(names), "tagging") as bar:
            for first in range(0, len(names), step):
                chunk, clips = names[first : first + step], {}
                for name, heard in zip(chunk, on_all_cores(self._hear, [sources[n] for n in chunk]), strict=True):
                    if isinstance(heard, UnreadableAudio):
                        on_unreadable(name, heard)
                    else:
                        clips[name] = heard
                if clips:
                    rows |= zip(clips, self._score(list(clips.values())), strict=True)
                bar.update(len(chunk))
        scores = np.array(list(rows.values()), dtype=np.float32).reshape(len(rows), len(self.tags))
        return pd.DataFrame(scores, index=pd.Index(list(rows), name="fname"), columns=self.tags)

    def _hear(self, source: Source) -> dict[Feature, np.ndarray] | UnreadableAudio:
        try:
            extractor = Extractor(decode(source))
        except UnreadableAudio as reason:
            return reason
        return {feature: extractor.stored(feature) for feature in self.plan.features}

    def _score(self, clips: Sequence[Mapping[Feature, np.ndarray]]) -> np.ndarray:
        members = {
            name: score_spectrograms(recipe, self.networks[name], [clip[recipe.feature] for clip in clips])
            for name, recipe in self.plan.by_name.items()
        }
        return fuse(self.plan.fusion, members)
