"""YAMNet (Plakal and Ellis, Google): a MobileNetV1 trained on AudioSet, with its batch norms folded in."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.features.yamnet import LOG_OFFSET

TAG_COUNT = 521
PATCH_FRAMES, PATCH_HOP = 96, 48
STEM_CHANNELS = 32
BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))


class Layer(NamedTuple):
    """One convolution, in `nn.Conv2d`'s terms."""

    in_channels: int
    out_channels: int
    kernel_size: int
    stride: int
    groups: int


def _layers() -> Iterator[Layer]:
    yield Layer(1, STEM_CHANNELS, 3, 2, 1)
    channels = STEM_CHANNELS
    for block_channels, stride in BLOCKS:
        yield Layer(channels, channels, 3, stride, channels)
        yield Layer(channels, block_channels, 1, 1, 1)
        channels = block_channels


LAYERS = tuple(_layers())
LAST_LAYER = len(LAYERS) - 1


def frames_per_step(layer: int) -> int:
    """Frames of 10 ms between the steps of a layer: 8 for layers 7 to 10, 16 for 11 to 22, and 32 for 23 to 26."""
    return math.prod(earlier.stride for earlier in LAYERS[: layer + 1])


def step_centres(layer: int, frames: int) -> range:
    """For each step that a layer makes of so many frames, the frame in the middle of its receptive field.

    TensorFlow pads a strided convolution at the end alone, so this is the last of the step's own frames.
    """
    stride = frames_per_step(layer)
    return range(stride - 1, frames + stride - 1, stride)


class YAMNet(nn.Module):
    """YAMNet with random weights; `yamnet_weights.pretrained_yamnet` gives the trained one.

    Its input is (batch, 1, 64, frames), for any number of frames: `log(mel_magnitudes(samples) + LOG_OFFSET)` of
    `earmark.features.yamnet`, transposed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(**layer._asdict(), padding=layer.kernel_size // 2 if layer.stride == 1 else 0) for layer in LAYERS
        )
        self.classifier = nn.Linear(LAYERS[-1].out_channels, TAG_COUNT)
        self.to(memory_format=torch.channels_last)

    def forward_features(self, log_mel: Tensor, layers: Sequence[int] = (LAST_LAYER,)) -> list[Tensor]:
        """Each chosen layer's maps, averaged over frequency: (batch, channels, steps), at `step_centres`."""
        # Far quicker than `mean`.
        return [F.avg_pool2d(maps, (maps.shape[2], 1)).flatten(2) for maps in self.maps(log_mel, layers)]

    def maps(self, log_mel: Tensor, layers: Sequence[int]) -> Iterator[Tensor]:
        """The chosen layers' outputs, from the shallowest: (batch, channels, frequency, steps).

        Layers count from 0 to 26, and those past the deepest chosen one are not run.
        """
        maps = log_mel
        for number in range(max(layers) + 1):
            if LAYERS[number].stride == 2:
                # An odd length gets a second column, so that the steps' times never depend on the length.
                # ONNX Runtime joins the padding to the convolution only if its value is stated.
                maps = F.pad(maps, (0, 1 + maps.shape[3] % 2, 0, 1), value=0.0)
            maps = F.relu6(self.convolutions[number](maps), inplace=True)
            if number in layers:
                yield maps

    def forward(self, log_mel: Tensor, hop: int = PATCH_HOP) -> Tensor:
        """Logits of YAMNet's own tags, (batch, 521, patches). A sigmoid makes them scores.

        Patch `i` is the 96 frames from `hop` x `i` on, and silence fills the last one. The classifier has learnt to
        rely on a patch's edges: on the features of a longer input, it calls nearly everything music.
        """
        frames = log_mel.shape[3]
        missing = max(PATCH_FRAMES - frames, -frames % hop)
        patches = F.pad(log_mel, (0, missing), value=math.log(LOG_OFFSET)).unfold(3, PATCH_FRAMES, hop)
        (features,) = self.forward_features(patches.movedim(3, 1).flatten(0, 1))
        return self.classifier(features.mean(dim=2)).unflatten(0, (len(log_mel), -1)).mT
