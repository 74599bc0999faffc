"""Audio to a vector for each quarter of a second, with any model: for `embed`, `similar` and heads."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from earmark.audio.decode import Sound, blocks
from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.features.extract import Extractor
from earmark.features.levels import levelled, peak_normalised
from earmark.features.windows import cut_windows
from earmark.files import digest_of
from earmark.memory import reuse_freed_memory
from earmark.networks.encoders import BeforeClassifier, WaveformLayers, YamnetLayers, before_classifier
from earmark.networks.portable import is_portable
from earmark.networks.waveform_encoder import WaveformEncoder
from earmark.networks.yamnet import YAMNet
from earmark.recipes.settings import PROBE, YAMNET, Plan
from earmark.tagging.hardware import best_device, exact_inference, on_all_threads
from earmark.tagging.model_file import Header, State, Weights
from earmark.tagging.networks import ENCODER, stored_networks
from earmark.tagging.scorer import as_input, require_finite, windows_per_step
from earmark.tagging.yamnet_model import yamnet_plan

VECTOR_VERSION = 1  # raise it when the same model and audio would give other vectors
STEPS_PER_SECOND = 4
PIECE_SECONDS = 60
MARGIN_SHARE = 1 / 12  # of a window, at each end, where a network hears its own padding
LARGEST = float(np.finfo(np.float16).max)


class Block(NamedTuple):
    """Consecutive steps of a recording."""

    vectors: np.ndarray  # (steps, dimensions) in float16
    until: float  # the second at which they end


def _pieces(audio: Source | Sound) -> Iterator[Sound]:
    held = np.zeros(0, np.float32)
    for samples, rate in blocks(audio):
        held, size = np.concatenate([held, samples]), PIECE_SECONDS * rate
        while len(held) > size:
            yield Sound(held[:size], rate)
            held = held[size:]
    yield Sound(held, rate)


def _pooling(steps: int, seconds: float, lag: float, wanted: range) -> Tensor:
    """The (steps, wanted) matrix that averages a window's own steps over each of ours."""
    theirs = (torch.arange(steps + 1) + lag) * seconds / steps
    ours = torch.arange(wanted.start, wanted.stop + 1) / STEPS_PER_SECOND
    theirs[0] = 0
    shared = (torch.minimum(theirs[1:, None], ours[1:]) - torch.maximum(theirs[:-1, None], ours[:-1])).clamp(min=0)
    return shared / shared.sum(dim=0)


class Encoder:
    """One network of a model, without its classifier: that of the first member and fold.

    `header` and `state` describe it alone, so that a model of heads can carry it.
    """

    def __init__(self, header: Header, weights: Weights) -> None:
        recipe, fold = header.plan.recipes[0], header.folds[0]
        self.state: State = weights[recipe.name, fold]
        if header.encoder or recipe.network == PROBE:
            self.state = {k.removeprefix(ENCODER): x for k, x in self.state.items() if k.startswith(ENCODER)}
        if YAMNET in (recipe.network, recipe.encoder):
            self.header = Header(tags=(), plan=yamnet_plan(for_vectors=True), folds=(0,))
        else:
            graphs = {name: graph for name, graph in header.graphs.items() if name == recipe.name}
            self.header = header.encoder or Header(tags=header.tags, plan=Plan.of(recipe), folds=(fold,), graphs=graphs)
        (self.recipe,) = self.header.plan.recipes

    @cached_property
    def identity(self) -> str:
        """The same for every model that has this encoder."""
        settings = self.recipe.model_dump_json(include={"feature", "windows", "network"})
        weights = (tensor.numpy().tobytes() for _, tensor in sorted(self.state.items()))
        return digest_of(f"{VECTOR_VERSION}{settings}".encode(), *weights)

    @cached_property
    def _network(self) -> YamnetLayers | WaveformLayers | BeforeClassifier:
        reuse_freed_memory()
        if self.recipe.network == YAMNET:
            (yamnet := YAMNet()).load_state_dict(self.state)
            return YamnetLayers(yamnet).to(best_device())
        if self.recipe.encoder:
            return WaveformLayers(WaveformEncoder(self.state["graph"]))
        if is_portable(self.state):
            raise EarmarkError("this model's network was written in a notebook, and gives scores but no vectors")
        header = self.header
        cut = {name: {width: before_classifier(g) for width, g in by.items()} for name, by in header.graphs.items()}
        weights = {(self.recipe.name, header.folds[0]): self.state}
        (network,) = stored_networks(header.model_copy(update={"graphs": cut}), weights, self.recipe)
        return BeforeClassifier(network).eval()

    def blocks(self, audio: Source | Sound) -> Iterator[Block]:
        """The vectors of a recording, a minute at a time. Raises `UnreadableAudio`."""
        for index, piece in enumerate(_pieces(audio)):
            count = math.ceil(piece.seconds * STEPS_PER_SECOND)
            vectors = self._encoded(*(self._timed if self.recipe.hears_time else self._untimed)(piece))[:count]
            require_finite(vectors)
            yield Block(vectors.clip(-LARGEST, LARGEST).astype(np.float16), index * PIECE_SECONDS + piece.seconds)

    def summary(self, audio: Source | Sound) -> np.ndarray:
        """Each dimension's mean over time, then its maximum."""
        total, highest, steps = np.zeros(1), np.full(1, -np.inf), 0
        for vectors, _ in self.blocks(audio):
            total, highest = total + vectors.sum(axis=0, dtype=float), np.maximum(highest, vectors.max(axis=0))
            steps += len(vectors)
        return np.concatenate([total / steps, highest])

    def _timed(self, piece: Sound) -> tuple[np.ndarray, float, range]:
        """Windows that start on our steps, their length in seconds, and which of its steps each answers for."""
        feature, windows = self.recipe.feature, self.recipe.windows
        seconds = windows.frames / feature.frame_rate
        steps = max(1, int(seconds * STEPS_PER_SECOND))
        margin = round(steps * MARGIN_SHARE)
        firsts = np.arange(0, piece.seconds * STEPS_PER_SECOND, steps - 2 * margin) - margin
        starts = windows.frames + (firsts / STEPS_PER_SECOND * feature.frame_rate).round().astype(int)
        # Mirrored, since wrapping round would put the piece's first sound after its last.
        mode: Any = "symmetric" if windows.repeats else "constant"
        padded = np.pad(Extractor(piece).stored(feature), ((windows.frames,) * 2, (0, 0)), mode)
        prepared = peak_normalised if feature.is_waveform else levelled
        return prepared(cut_windows(padded, starts, windows)), seconds, range(margin, steps - margin)

    def _untimed(self, piece: Sound) -> tuple[np.ndarray, float, range]:
        """A network that scores whole clips hears each second as one, with half a second to either side."""
        (samples, rate), start = piece, np.zeros(1, int)
        clips = (
            Sound(samples[max(0, at - rate // 2) : at + 3 * rate // 2], rate) for at in range(0, len(samples), rate)
        )
        windows = [
            cut_windows(Extractor(clip).stored(self.recipe.feature), start, self.recipe.windows) for clip in clips
        ]
        return np.concatenate(windows), 1, range(STEPS_PER_SECOND)

    def _encoded(self, windows: np.ndarray, seconds: float, steps: range) -> np.ndarray:
        network, device = self._network, best_device()
        size = windows_per_step(windows.shape[1], windows.shape[2], device)

        def encode(first: int) -> Tensor:
            with torch.inference_mode():
                layers = network(as_input(windows[first : first + size], device))
                pooled = [maps @ _pooling(maps.shape[2], seconds, network.lag, steps).to(device) for maps in layers]
                return torch.cat(pooled, dim=1).mT.flatten(0, 1)

        with exact_inference():
            return torch.cat(on_all_threads(encode, range(0, len(windows), size), device)).cpu().numpy()
