"""A model's torch networks as ONNX graphs."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.graphs.proto import Model, has_runtime, parsed
from earmark.graphs.stored import VECTORS, Part, graph_key
from earmark.networks.backbones import FILES, backbone_folder
from earmark.networks.encoders import BeforeClassifier, Vectors
from earmark.networks.head import Head
from earmark.networks.portable import as_tensor, traced
from earmark.networks.waveform_encoder import WaveformEncoder
from earmark.recipes.settings import Recipe
from earmark.tagging.model_file import State
from earmark.tagging.networks import TIMM_CONFIG
from earmark.tagging.steps import StepLayout


def _window(recipe: Recipe, width: int) -> Tensor:
    return torch.zeros(1, 1, recipe.feature.bins, width)


def saved_state(network: nn.Module, recipe: Recipe) -> State:
    """What a model file holds of a recipe's trained network.

    Beside a backbone's weights are its description, from which timm builds it for a GPU, and graphs that read them.
    """
    state = network.state_dict()
    if not recipe.backbone:
        return state
    state[TIMM_CONFIG] = as_tensor((backbone_folder(recipe.backbone) / FILES[0]).read_bytes())
    if not has_runtime():
        return state
    network = deepcopy(network).cpu()
    try:
        graphs: dict[Part, Model] = {w: traced(network, _window(recipe, w), network) for w in recipe.windows.widths}
        encoder = Vectors(BeforeClassifier(network), StepLayout.of(recipe).edges)
        graphs[VECTORS] = traced(encoder, _window(recipe, recipe.windows.frames), network)
    except EarmarkError:  # it will score in torch
        return state
    return state | {graph_key(part): as_tensor(graph.SerializeToString()) for part, graph in graphs.items()}


def graph_of(network: nn.Module, recipe: Recipe, width: int) -> bytes:
    """With its weights, for one window of so many frames. A `Head` takes any number of vectors instead."""
    if isinstance(network, Head):
        return traced(network, torch.zeros(2, network.weight.shape[1]), any_batch=True).SerializeToString()
    window = _window(recipe, width)
    encoder = next((part for part in network.modules() if isinstance(part, WaveformEncoder)), None)
    return (_behind(encoder, network, window) if encoder else traced(network, window)).SerializeToString()


class _AfterEncoder(nn.Module):
    """A network from its waveform encoder's `vectors` on."""

    def __init__(self, encoder: WaveformEncoder, network: nn.Module, window: Tensor) -> None:
        super().__init__()
        self.encoder, self.network, self.window = encoder, network, window

    def forward(self, vectors: Tensor) -> Tensor:
        self.encoder.vectors = lambda windows: vectors  # type: ignore[method-assign]
        try:
            return self.network(self.window)
        finally:
            del self.encoder.vectors


def _behind(encoder: WaveformEncoder, network: nn.Module, window: Tensor) -> Model:
    """The encoder is a graph already, so the rest of the network is recorded and joined to it."""
    from earmark.graphs.builder import Graph

    vectors, graph = encoder.vectors(window), Graph()
    samples = graph.input("input", window.shape).op("Transpose", perm=[0, 1, 3, 2]).reshape(1, -1)
    encoded = graph.through(samples, parsed(encoder.graph.numpy().tobytes()), encoder.output)
    by_step = encoded.astype("float32").reshape(1, vectors.shape[2], -1, vectors.shape[1]).reduce("Mean", 2)
    rest = traced(_AfterEncoder(encoder, network, window), vectors)
    graph.output(graph.through(by_step.op("Transpose", perm=[0, 2, 1]), rest), "output")
    return graph.model()
