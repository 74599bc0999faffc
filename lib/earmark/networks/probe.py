"""Heads on a frozen YAMNet. They are solved for in seconds, not trained; see `training/probe.py`."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.features.levels import DB_PER_UNIT
from earmark.features.yamnet import LOG_OFFSET
from earmark.networks.yamnet import LAYERS, PATCH_FRAMES, TAG_COUNT, YAMNet, frames_per_step

WINDOW_LAYERS, STEP_LAYERS = (12, 14, 16, 18, 20, 22, 24), (12, 16, 20, 24)
WINDOW_SIZE, STEP_SIZE = (sum(LAYERS[layer].out_channels for layer in own) for own in (WINDOW_LAYERS, STEP_LAYERS))
STEP_FRAMES = 32
LEVEL = 70  # the norm of a window's loudest frame, as YAMNet hears it
CENTRES, KERNEL_SHARPNESS = 1000, 2.0
# Ridge scores become probabilities by a sigmoid of this slope about this midpoint.
STEP_SLOPE, STEP_MIDPOINT = 14, 0.33
WINDOW_SLOPE, WINDOW_MIDPOINT = 10, 0.2
LEAST_SUPPORT, EXPLAINED_SUPPORT = 0.7, 0.5
STEADY_QUANTILE, STEADY_DOUBT = 0.2, 0.6
SILENCE_TAG = 494


class Encoded(NamedTuple):
    """What YAMNet makes of a batch of windows."""

    window: Tensor  # (batch, 2, WINDOW_SIZE): each channel's maximum and deviation over time
    steps: Tensor  # (batch, steps, STEP_SIZE)
    audioset: Tensor | None  # (batch, 521, patches): the scores of its own tags


def as_log_mel(windows: Tensor) -> Tensor:
    """Levelled windows to YAMNet's input, with each one's loudest frame at `LEVEL`."""
    magnitudes = 10 ** ((windows - windows.amax(dim=(2, 3), keepdim=True)) * (DB_PER_UNIT / 20))
    return (magnitudes * (LEVEL / magnitudes.norm(dim=2, keepdim=True).amax(dim=3, keepdim=True)) + LOG_OFFSET).log()


def encode(yamnet: YAMNet, windows: Tensor, audioset: bool = True) -> Encoded:
    """`windows` are levelled, (batch, 1, 64, frames)."""
    log_mel = as_log_mel(windows)
    maps = dict(
        zip(WINDOW_LAYERS, (own.float() for own in yamnet.forward_features(log_mel, WINDOW_LAYERS)), strict=True)
    )
    summary = [torch.stack([own.amax(dim=2), own.std(dim=2)], dim=1) for own in maps.values()]
    steps = [F.max_pool1d(maps[n], STEP_FRAMES // frames_per_step(n), ceil_mode=True) for n in STEP_LAYERS]
    own_tags = yamnet(log_mel, hop=PATCH_FRAMES).float().sigmoid() if audioset else None
    return Encoded(torch.cat(summary, dim=2).sqrt(), torch.cat(steps, dim=1).mT.sqrt(), own_tags)


class Heads(nn.Module):
    """Three opinions, whose product is a tag's score at a step.

    A linear head on the whole window ranks the tags. A kernel head on each step says whether and when, and falls to 0
    far from the training data. YAMNet's own tags turn away sounds, such as speech, that the training data never held.
    """

    def __init__(self, tags: int) -> None:
        super().__init__()
        self.window_mean = nn.Parameter(torch.zeros(2, WINDOW_SIZE))
        self.window_head = nn.Linear(2 * WINDOW_SIZE, tags, bias=False)
        self.step_mean = nn.Parameter(torch.zeros(STEP_SIZE))
        self.centres = nn.Parameter(torch.zeros(CENTRES, STEP_SIZE))
        self.step_head = nn.Linear(CENTRES, tags, bias=False)
        self.familiar = nn.Parameter(torch.ones(tags, TAG_COUNT))  # YAMNet's usual scores for a window of each tag
        self.sounds = nn.Buffer(torch.arange(TAG_COUNT) != SILENCE_TAG, persistent=False)

    def window_inputs(self, window: Tensor) -> Tensor:
        return F.normalize(window - self.window_mean, dim=2).flatten(1)

    def step_inputs(self, steps: Tensor) -> Tensor:
        cosines = F.normalize(steps - self.step_mean, dim=-1) @ self.centres.T
        return (KERNEL_SHARPNESS * (cosines - 1)).exp()

    def forward(self, encoded: Encoded) -> Tensor:
        """Scores, (batch, tags, steps)."""
        assert encoded.audioset is not None
        ranked = self.window_head(self.window_inputs(encoded.window))[:, :, None]
        timed = self.step_head(self.step_inputs(encoded.steps)).mT
        usual, foreign = (F.interpolate(x, timed.shape[2], mode="linear") for x in self._opinion(encoded.audioset))
        # Any tag's usual sound will do, since YAMNet may hear only the louder of two.
        explained = usual.amax(dim=1, keepdim=True)
        supported = timed * (1 - foreign * (1 - explained)) * (LEAST_SUPPORT + EXPLAINED_SUPPORT * explained)
        # Backgrounds are steady, so a steady score must be borne out by the tag's own usual sound.
        lowest = timed.clamp(min=0).quantile(STEADY_QUANTILE, dim=2, keepdim=True)
        steadiness = lowest / timed.amax(dim=2, keepdim=True).clamp(min=0.1)
        margin = supported - STEP_MIDPOINT - STEADY_DOUBT * steadiness * (1 - usual)
        return (WINDOW_SLOPE * (ranked - WINDOW_MIDPOINT)).sigmoid() * (STEP_SLOPE * margin).sigmoid()

    def _opinion(self, audioset: Tensor) -> tuple[Tensor, Tensor]:
        """By patch, from 0 to 1: how much YAMNet hears of what is usual for each tag, and of what is usual for none."""
        audioset, familiar = audioset * self.sounds[:, None], self.familiar * self.sounds
        known = familiar.amax(dim=0)[:, None]
        foreign = ((audioset - known) / (1 - known).clamp(min=0.5)).amax(dim=1, keepdim=True).clamp(0, 1)
        shared = torch.minimum(audioset[:, None], familiar[:, :, None]).sum(dim=2)
        return shared / familiar.sum(dim=1, keepdim=True).clamp(min=1e-6), foreign


class Probe(nn.Module):
    """Windows to logits (batch, 2, tags, frames), as a `Detector`'s. The heads of several folds share one encoder."""

    def __init__(self, encoder: YAMNet, heads: Sequence[Heads]) -> None:
        super().__init__()
        self.encoder, self.heads = encoder.requires_grad_(False), nn.ModuleList(heads)

    def forward(self, windows: Tensor) -> Tensor:
        encoded = encode(self.encoder, windows)
        with torch.autocast(windows.device.type, enabled=False):
            scores = torch.stack([heads(encoded) for heads in self.heads]).mean(dim=0)
        logits = F.interpolate(scores, scale_factor=STEP_FRAMES, mode="linear")[:, :, : windows.shape[3]].logit(1e-7)
        return torch.stack([logits, logits], dim=1)  # so that in a product, another member's onsets keep their share
