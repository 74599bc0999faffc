"""Any trained network without its last layer: windows to maps of (batch, channels, steps), evenly spread in time."""

import threading

import numpy as np
import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.migrations import Graph
from earmark.networks.detector import Detector
from earmark.networks.frozen_yamnet import as_log_mel
from earmark.networks.waveform_encoder import WaveformEncoder
from earmark.networks.yamnet import YAMNet

YAMNET_LAYERS = (12, 16, 24)


def _along_time(maps: Tensor) -> Tensor:
    return maps[:, :, None] if maps.ndim == 2 else maps.mean(dim=2) if maps.ndim == 4 else maps


class YamnetLayers(nn.Module):
    """Some of YAMNet's layers, for levelled windows."""

    lag = 0.5  # of a step, by which what it hears lies after its own frames

    def __init__(self, yamnet: YAMNet) -> None:
        super().__init__()
        self.yamnet = yamnet

    def forward(self, windows: Tensor) -> list[Tensor]:
        return [maps.sqrt() for maps in self.yamnet.forward_features(as_log_mel(windows), YAMNET_LAYERS)]


class WaveformLayers(nn.Module):
    """The vectors of an encoder that takes samples."""

    lag = 0.0

    def __init__(self, encoder: WaveformEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, windows: Tensor) -> list[Tensor]:
        return [self.encoder.vectors(windows).to(windows.device)]


class BeforeClassifier(nn.Module):
    """What a network gives its classifier. A recorded one must have been cut with `before_classifier`."""

    lag = 0.0

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self._seen = network, threading.local()
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        if layers:
            classifier = network.classifier if isinstance(network, Detector) else layers[-1]
            classifier.register_forward_pre_hook(self._note)

    def _note(self, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        self._seen.maps = inputs[0].movedim(-1, 1) if isinstance(layer, nn.Linear) else inputs[0]

    def forward(self, windows: Tensor) -> list[Tensor]:
        output = self.network(windows)
        return [_along_time(getattr(self._seen, "maps", output))]


class Vectors(nn.Module):
    """One of the above, whose maps are averaged over each of some spans of a window: (batch, spans, dimensions).

    `edges` are the spans' ends, as shares of the window.
    """

    def __init__(self, layers: YamnetLayers | WaveformLayers | BeforeClassifier, edges: np.ndarray) -> None:
        super().__init__()
        self.layers, self.edges = layers, edges

    def _pooling(self, steps: int) -> Tensor:
        theirs, ours = (np.arange(steps + 1) + self.layers.lag) / steps, self.edges
        theirs[0] = 0
        shared = (np.minimum(theirs[1:, None], ours[1:]) - np.maximum(theirs[:-1, None], ours[:-1])).clip(min=0)
        return torch.from_numpy((shared / shared.sum(axis=0)).astype(np.float32))

    def forward(self, windows: Tensor) -> Tensor:
        pooled = [maps @ self._pooling(maps.shape[2]).to(maps.device) for maps in self.layers(windows)]
        return torch.cat(pooled, dim=1).mT


def before_classifier(graph: Graph) -> Graph:
    """A recorded network, up to the step that its classifier reads."""
    layers = [given for name, given, _ in graph if name.startswith(("linear.", "conv2d."))]
    if not layers:
        raise EarmarkError("the model's network has no classifier, so it gives no vectors")
    classifier = next((given for given in layers if given[1] == {"weight": "classifier.weight"}), layers[-1])
    return graph[: classifier[0]["step"] + 1]
