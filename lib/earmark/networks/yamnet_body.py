"""YAMNet as the body of a `Detector`, to be fine-tuned."""

from torch import Tensor, nn

from earmark.networks.backbones import freeze_first
from earmark.networks.frozen_yamnet import as_log_mel
from earmark.networks.yamnet import LAYERS, YAMNet

DEPTH = 23  # convolutions, up to the last of stride 16


class YamnetBody(nn.Module):
    """A detector's `views` to (batch, channels, frequency, time)."""

    channels = LAYERS[DEPTH - 1].out_channels

    def __init__(self, yamnet: YAMNet, frozen: float = 0) -> None:
        super().__init__()
        del yamnet.classifier, yamnet.convolutions[DEPTH:]
        self.yamnet = yamnet
        freeze_first(self, frozen)

    def forward(self, views: Tensor) -> Tensor:
        return next(self.yamnet.maps(as_log_mel(views[:, :1]), [DEPTH - 1]))
