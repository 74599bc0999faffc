"""Audio to a vector for each quarter of a second, with any model: for `embed`, `similar` and heads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.features.extract import Extractor
from earmark.features.levels import levelled, peak_normalised
from earmark.files import digest_of
from earmark.graphs.stored import VECTORS, is_portable
from earmark.recipes.settings import PROBE, YAMNET, Plan
from earmark.tagging.batching import is_module, outputs_of
from earmark.tagging.model_file import ENCODER, Header, State, Weights, as_arrays
from earmark.tagging.parts import Member
from earmark.tagging.scorer import require_finite
from earmark.tagging.steps import STEPS_PER_SECOND, StepLayout
from earmark.tagging.stream import cut
from earmark.tagging.yamnet_model import yamnet_plan

VECTOR_VERSION = 1  # raise it when the same model and audio would give other vectors
PIECE_SECONDS = 60
LARGEST = float(np.finfo(np.float16).max)


class Block(NamedTuple):
    """Consecutive steps of a recording."""

    vectors: np.ndarray  # (steps, dimensions) in float16
    until: float  # the second at which they end


class Encoder:
    """One network of a model, without its classifier: that of the first member and fold.

    `header` and `state` describe it alone, so that a model of heads can carry it.
    """

    def __init__(self, header: Header, weights: Weights) -> None:
        recipe, fold = header.plan.recipes[0], header.folds[0]
        self.state: State = weights[recipe.name, fold]
        if (header.encoder or recipe.network == PROBE) and not is_portable(self.state):
            self.state = {k.removeprefix(ENCODER): x for k, x in self.state.items() if k.startswith(ENCODER)}
        if YAMNET in (recipe.network, recipe.encoder):
            self.header = Header(tags=(), plan=yamnet_plan(for_vectors=True), folds=(0,))
        else:
            graphs = {name: graph for name, graph in header.graphs.items() if name == recipe.name}
            self.header = header.encoder or Header(tags=header.tags, plan=Plan.of(recipe), folds=(fold,), graphs=graphs)
        (self.recipe,) = self.header.plan.recipes
        self.member, self.layout = Member(self.header, self.recipe, [self.state]), StepLayout.of(self.recipe)

    @cached_property
    def identity(self) -> str:
        """The same for every model that has this encoder."""
        settings = self.recipe.model_dump_json(include={"feature", "windows", "network"})
        weights = (values.reshape(-1).data for _, values in sorted(as_arrays(self.state).items()))
        return digest_of(f"{VECTOR_VERSION}{settings}".encode(), *weights)

    @property
    def preparation(self) -> Callable[[np.ndarray], np.ndarray]:
        """What is done to its windows, if it hears time."""
        return peak_normalised if self.recipe.feature.is_waveform else levelled

    def is_thread_safe(self) -> bool:
        """Torch's settings for scoring are the whole process's."""
        return not any(map(is_module, self.member.networks(VECTORS)))

    def blocks(self, audio: Source | Sound) -> Iterator[Block]:
        """The vectors of a recording, a minute at a time. Raises `UnreadableAudio`."""
        for index, (piece, _) in enumerate(cut(audio, PIECE_SECONDS)):
            steps = (self._timed if self.recipe.hears_time else self._untimed)(piece)
            by_window = np.concatenate([vectors for (vectors,) in steps])
            vectors = by_window.reshape(-1, by_window.shape[2])[: math.ceil(piece.seconds * STEPS_PER_SECOND)]
            require_finite(vectors)
            yield Block(vectors.clip(-LARGEST, LARGEST).astype(np.float16), index * PIECE_SECONDS + piece.seconds)

    def summary(self, audio: Source | Sound) -> np.ndarray:
        """Each dimension's mean over time, then its maximum."""
        total, highest, steps = np.zeros(1), np.full(1, -np.inf), 0
        for vectors, _ in self.blocks(audio):
            total, highest = total + vectors.sum(axis=0, dtype=float), np.maximum(highest, vectors.max(axis=0))
            steps += len(vectors)
        return np.concatenate([total / steps, highest])

    def _timed(self, piece: Sound) -> Iterator[list[np.ndarray]]:
        feature, windows = self.recipe.feature, self.recipe.windows
        starts = windows.frames + self.layout.starts(piece.seconds, feature.frame_rate)
        # Mirrored, since wrapping round would put the piece's first sound after its last.
        mode: Any = "symmetric" if windows.repeats else "constant"
        padded = np.pad(Extractor(piece).stored(feature), ((windows.frames,) * 2, (0, 0)), mode)
        return outputs_of(self.member.networks(VECTORS), [padded], [starts], windows, self.preparation)

    def _untimed(self, piece: Sound) -> Iterator[list[np.ndarray]]:
        """Each second is heard with half a second to either side."""
        samples, rate = piece
        clips = (samples[max(0, at - rate // 2) : at + 3 * rate // 2] for at in range(0, len(samples), rate))
        heard = [Extractor(Sound(clip, rate)).stored(self.recipe.feature) for clip in clips]
        return outputs_of(self.member.networks(VECTORS), heard, [np.zeros(1, int)] * len(heard), self.recipe.windows)
