"""The network of earmark's own recipes: a score for each tag at each frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.networks.own import Residual, conv

VIEWS = 3
CONTEXT_CHANNELS, DETAIL_CHANNELS = 256, 128
ABSENT_LOGIT = -5.0  # where it starts, so that no steps go into learning that most tags are absent


def views(windows: Tensor) -> Tensor:
    """Three channels: the levels, the levels less each band's mean, and each band's place."""
    levels = windows[:, 0]
    places = torch.linspace(-1, 1, levels.shape[1], device=levels.device)[:, None].expand_as(levels)
    return torch.stack([levels, levels - levels.mean(dim=2, keepdim=True), places], dim=3).permute(0, 3, 1, 2)


def _along_time(channels: int, *dilations: int) -> nn.Module:
    return nn.Sequential(*(Residual(channels, (1, 3), (1, dilation)) for dilation in dilations))


class Detector(nn.Module):
    """Windows (batch, 1, bins, frames) to logits (batch, 2, tags, frames): that a tag is present, and that it starts.

    `body` is any network from three channels to maps of `channels`, and says what is there, once in some 16 frames.
    A shallow branch at the full frame rate says when.
    """

    def __init__(self, body: nn.Module, channels: int, tags: int, bins: int) -> None:
        super().__init__()
        self.body, self.widen = body, conv(channels, 384, 1)
        self.context = nn.Sequential(
            nn.Dropout(0.1), conv(384, CONTEXT_CHANNELS, 1), _along_time(CONTEXT_CHANNELS, 1, 3)
        )
        self.whole_window = nn.Conv2d(CONTEXT_CHANNELS, CONTEXT_CHANNELS, 1)
        self.classifier = nn.Conv2d(CONTEXT_CHANNELS, tags, 1)
        self.hint = nn.Conv2d(CONTEXT_CHANNELS, DETAIL_CHANNELS, 1)
        self.detail = nn.Sequential(conv(VIEWS, 16, (7, 3), (4, 1)), conv(16, 32, 3, (2, 1)), conv(32, 32, 3, (2, 1)))
        self.across_bands = conv(32 * -(-bins // 16), DETAIL_CHANNELS, 1)
        self.timing = _along_time(DETAIL_CHANNELS, 1, 3, 1)
        self.edges = nn.Conv2d(DETAIL_CHANNELS, 2 * (tags + 1), 1)  # the last of each kind is shared by all tags
        with torch.no_grad():
            for layer, bias in ((self.classifier, ABSENT_LOGIT), (self.edges, 0.0)):
                layer.weight.mul_(0.1)
                nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]

    def forward_features(self, channels: Tensor) -> Tensor:
        """`views` to a vector per step, (batch, 256, 1, steps)."""
        maps = self.widen(self.body(channels))
        steps = self.context(maps.mean(dim=2, keepdim=True) + maps.amax(dim=2, keepdim=True))
        return steps + self.whole_window(steps.amax(dim=3, keepdim=True))

    def forward_head(self, steps: Tensor, channels: Tensor) -> Tensor:
        def per_frame(maps: Tensor) -> Tensor:
            return F.interpolate(maps, (1, channels.shape[3]), mode="bilinear")

        bands = self.detail(channels).permute(0, 3, 2, 1).flatten(2).mT.unsqueeze(2)
        edges = self.edges(self.timing(self.across_bands(bands) + per_frame(self.hint(steps))))
        edges = edges.squeeze(2).float().unflatten(1, (2, -1))
        tags = per_frame(self.classifier(F.dropout(steps, 0.1, self.training))).float().transpose(1, 2)
        return edges[:, :, :-1] + edges[:, :, -1:] + tags

    def forward(self, windows: Tensor) -> Tensor:
        channels = views(windows)
        return self.forward_head(self.forward_features(channels), channels)
