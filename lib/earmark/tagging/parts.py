"""A model's networks, ready to run: in ONNX Runtime on a CPU, and in torch on a GPU.

A network that the model file has no graph of is recorded when first used, and the graph is kept in the cache. After
that, scoring on a CPU imports no torch.
"""

import ctypes
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import earmark
from earmark.audio.store import cache_root
from earmark.errors import EarmarkError
from earmark.files import digest_of, write_whole
from earmark.graphs.int8 import in_int8
from earmark.graphs.proto import has_runtime
from earmark.graphs.session import Session
from earmark.graphs.stored import HEAD, VECTORS, Part, graph_key, is_portable, stored_graph
from earmark.recipes.settings import PROBE, Recipe
from earmark.tagging.batching import Network
from earmark.tagging.model_file import Header, State, Weights, as_arrays, as_tensors
from earmark.tagging.steps import StepLayout

STREAMLINED = ("avg", "max", "maxconv")  # 2019's networks, which `networks/streamlined.py` runs faster

_recording = threading.RLock()  # torch's exporter keeps its settings in globals


@functools.cache
def code_identity() -> str:
    """Another earmark may give other results, even under the same version number."""
    return digest_of(*(path.read_bytes() for path in sorted(Path(earmark.__file__).parent.rglob("*.py"))))


def _has_gpu_driver() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return Path("/dev/kfd").exists()  # AMD's


def may_have_gpu() -> bool:
    """Whether it is worth importing torch to ask."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return "torch" in sys.modules or (_has_gpu_driver() and bool(importlib.util.find_spec("torch")))


def uses_gpu() -> bool:
    if not may_have_gpu():
        return False
    from earmark.tagging.hardware import best_device

    return best_device().type != "cpu"


def graphs_folder() -> Path:
    return cache_root() / f"graphs-{code_identity()[:12]}"


def _kept(key: str, make: Callable[[], bytes]) -> bytes:
    """From the cache if it is there and whole."""
    path = graphs_folder() / f"{key}.graph"
    with _recording:
        with suppress(OSError):
            digest, _, graph = path.read_bytes().partition(b"\n")
            if digest == digest_of(graph).encode():
                return graph
        graph = make()
    with suppress(OSError):  # without a cache, it is made again
        write_whole(path, digest_of(graph).encode() + b"\n" + graph)
    return graph


class Member:
    """One recipe's networks: a network for each fold, or one for all where they share an encoder.

    With `int8`, a function that gives windows like those to come, a CPU runs them in int8 where that is faster.
    """

    def __init__(
        self, header: Header, recipe: Recipe, states: Sequence[State], int8: Callable[[], np.ndarray] | None = None
    ) -> None:
        self.header, self.recipe, self.int8 = header, recipe, int8
        states = [as_arrays(state) for state in states if state]
        shared = recipe.network == PROBE or header.encoder
        self._groups = [states] if shared else [[state] for state in states]
        self._networks: dict[Part, list[Network]] = {}

    @classmethod
    def of(cls, header: Header, weights: Weights, recipe: Recipe, int8: Callable | None = None) -> "Member":
        return cls(header, recipe, [weights[recipe.name, fold] for fold in header.folds], int8)

    def networks(self, part: Part) -> list[Network]:
        """Those that score windows of so many frames, or the `VECTORS` or the `HEAD`."""
        with _recording:
            if part not in self._networks:
                self._networks[part] = [self._ready(states, part) for states in self._groups]
        return self._networks[part]

    def graphs(self, part: Part) -> list[bytes]:
        """The same as ONNX graphs, each with its weights."""
        return [self._graph(states, part) for states in self._groups]

    def modules(self, part: Part) -> list[Network]:
        """The same in torch, on the best device."""
        return [self._module(states, part) for states in self._groups]

    def _ready(self, states: list[State], part: Part) -> Network:
        if is_portable(states[0]):
            return self._session(states, part)
        if self.recipe.network in STREAMLINED and part != VECTORS:
            from earmark.tagging.hardware import for_scoring

            return for_scoring(self._module(states, part), fast=bool(self.int8))
        if self.recipe.name in self.header.graphs or not has_runtime():
            return self._module(states, part)
        # Each is the other's fallback: timm may be missing or have changed, and a few networks cannot be recorded.
        first, second = (self._module, self._session) if uses_gpu() else (self._session, self._module)
        try:
            return first(states, part)
        except (EarmarkError, ModuleNotFoundError):
            return second(states, part)

    def _session(self, states: list[State], part: Part) -> Session:
        graph = self._graph(states, part)
        if (examples := self.int8) and part != HEAD and self.recipe.hears_time and not self.recipe.feature.is_waveform:
            return Session(_kept(f"{digest_of(graph)}-int8", lambda: in_int8(graph, examples)))
        return Session(graph)

    def _graph(self, states: list[State], part: Part) -> bytes:
        if graph_key(part) in states[0]:
            return stored_graph(states[0], part)
        if is_portable(states[0]):
            raise EarmarkError("this model's network was written in a notebook, and gives scores but no vectors")

        def record() -> bytes:
            from earmark.tagging.recording import graph_of

            width = part if isinstance(part, int) else self.recipe.windows.frames
            return graph_of(self._module(states, part, "cpu"), self.recipe, width)

        weights = (values.reshape(-1).data for state in states for _, values in sorted(state.items()))
        return _kept(digest_of(f"{part}{self.recipe.model_dump_json()}".encode(), *weights), record)

    def _module(self, states: list[State], part: Part, device: Any = None) -> Network:
        from earmark.networks.head import Head
        from earmark.tagging.hardware import best_device
        from earmark.tagging.networks import built_encoder, built_networks

        if part == HEAD:
            return Head.averaged([*map(as_tensors, states)])
        if part == VECTORS:
            return built_encoder(self.header, states[0], StepLayout.of(self.recipe).edges, device or best_device())
        return built_networks(self.header, self.recipe, states, device or best_device())[0].eval()


def saved_networks(header: Header, weights: Weights, recipe: Recipe) -> list[Network]:
    """What the file itself holds, for checking it: its graphs if it has any, and else its weights in torch."""
    member, widths = Member.of(header, weights, recipe), recipe.windows.widths
    if not all(graph_key(widths[0]) in state for state in weights.values()):
        return member.modules(widths[0])
    by_width = [
        dict(zip(widths, map(Session, graphs), strict=True)) for graphs in zip(*map(member.graphs, widths), strict=True)
    ]
    return [lambda windows, sessions=sessions: sessions[windows.shape[3]](windows) for sessions in by_width]
