"""Heads on a frozen encoder. They are solved for in seconds, not trained; see `training/probe.py`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from earmark.networks.frozen_yamnet import FrozenYamnet
from earmark.networks.head import Whitening
from earmark.networks.yamnet import TAG_COUNT
from earmark.recipes.settings import Recipe

KERNEL_SHARPNESS = 2.0
# Ridge scores become probabilities by a sigmoid of this slope about this midpoint.
STEP_SLOPE, STEP_MIDPOINT = 14, 0.33
WINDOW_SLOPE, WINDOW_MIDPOINT = 10, 0.2
LEAST_SOUNDING, MOST_FAVOUR, FAVOUR_SLOPE = 0.003, 0.85, 5
MOST_OVER_LOUDEST = 10  # times the highest step score of any tag, so that a raised tag does not fill the pauses
LEAST_SUPPORT, EXPLAINED_SUPPORT = 0.7, 0.5
STEADY_QUANTILE, STEADY_DOUBT = 0.2, 0.6
SILENCE_TAG = 494


class Encoded(NamedTuple):
    """What an encoder makes of a batch of windows."""

    window: Tensor  # (batch, 2, dimensions): each dimension's usual size over time, and its deviation
    steps: Tensor  # (batch, steps, dimensions)
    audioset: Tensor  # (batch, 521, patches): the scores of YAMNet's own tags; no patches where it has none


def encode(encoder: nn.Module, windows: Tensor, audioset: bool = True) -> Encoded:
    """`encoder` is a `FrozenYamnet` or a `WaveformEncoder`, and `windows` are (batch, 1, bins, frames)."""
    no_opinion = windows.new_zeros(windows.shape[0], TAG_COUNT, 0)
    if not isinstance(encoder, FrozenYamnet):
        window, steps = encoder(windows)
        return Encoded(window, steps, no_opinion)
    own_tags = encoder.own_tags(windows) if audioset and encoder.knows_its_tags else no_opinion
    return Encoded(*encoder.vectors(windows), own_tags)


class WindowHead(nn.Module):
    """`Encoded.window` to ridge scores, (batch, tags)."""

    def __init__(self, whitening: Whitening, weight: Tensor) -> None:
        super().__init__()
        self.whitening, self.weight = whitening, nn.Buffer(weight)

    def forward(self, window: Tensor) -> Tensor:
        return F.linear(self.whitening(window).flatten(1), self.weight)


class StepHead(nn.Module):
    """`Encoded.steps` to kernel ridge scores, (batch, steps, tags). They fall to 0 far from every centre."""

    def __init__(self, whitening: Whitening, centres: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.whitening, self.centres, self.weight = whitening, nn.Buffer(centres), nn.Buffer(weight)

    def nearness(self, steps: Tensor) -> Tensor:
        return (KERNEL_SHARPNESS * (F.linear(self.whitening(steps), self.centres) - 1)).exp()

    def forward(self, steps: Tensor) -> Tensor:
        return F.linear(self.nearness(steps), self.weight)


class Heads(nn.Module):
    """Up to three opinions, whose product is a tag's score at a step.

    The window head ranks the tags, and the step head says whether and when. YAMNet's own tags turn away sounds, such
    as speech, that the training data never held: `familiar` has its usual (tags, 521) scores for a window of each tag.
    """

    def __init__(self, window: WindowHead, step: StepHead, familiar: Tensor) -> None:
        super().__init__()
        self.window, self.step, self.familiar = window, step, nn.Buffer(familiar)
        self.sounds = nn.Buffer(torch.arange(TAG_COUNT, device=familiar.device) != SILENCE_TAG, persistent=False)

    @classmethod
    def stored(cls, state: Mapping[str, Tensor], prefix: str) -> "Heads":
        """From the part of a state dict whose names start with `prefix`."""

        def whitening(head: str) -> Whitening:
            return Whitening(state[f"{prefix}{head}.whitening.mean"], state[f"{prefix}{head}.whitening.scale"])

        step = StepHead(whitening("step"), state[f"{prefix}step.centres"], state[f"{prefix}step.weight"])
        return cls(WindowHead(whitening("window"), state[f"{prefix}window.weight"]), step, state[f"{prefix}familiar"])

    def forward(self, encoded: Encoded, trusts_window: bool = False) -> Tensor:
        """Scores, (batch, tags, steps). `trusts_window` is the recipe's."""
        ranked, timed = self.window(encoded.window)[:, :, None], self.step(encoded.steps).mT
        margin = (self._supported(timed, encoded.audioset) if encoded.audioset.shape[2] else timed) - STEP_MIDPOINT
        sounding = (STEP_SLOPE * margin).sigmoid().clamp(min=LEAST_SOUNDING)
        # The window head is the better judge of which tag it is, so its favourite peaks nearly as high as any tag.
        peaks, behind = sounding.amax(dim=2, keepdim=True), ranked - ranked.amax(dim=1, keepdim=True)
        favour = behind.exp() if trusts_window else MOST_FAVOUR * (FAVOUR_SLOPE * behind).exp()
        raised = sounding * (peaks.amax(dim=1, keepdim=True) / peaks) ** favour
        if trusts_window:
            raised = torch.minimum(raised, MOST_OVER_LOUDEST * sounding.amax(dim=1, keepdim=True))
        return (WINDOW_SLOPE * (ranked - WINDOW_MIDPOINT)).sigmoid() * raised

    def _supported(self, timed: Tensor, audioset: Tensor) -> Tensor:
        usual, foreign = (F.interpolate(x, timed.shape[2], mode="linear") for x in self._opinion(audioset))
        # Any tag's usual sound will do, since YAMNet may hear only the louder of two.
        explained = usual.amax(dim=1, keepdim=True)
        supported = timed * (1 - foreign * (1 - explained)) * (LEAST_SUPPORT + EXPLAINED_SUPPORT * explained)
        # Backgrounds are steady, so a steady score must be borne out by the tag's own usual sound.
        rank = round(STEADY_QUANTILE * (timed.shape[2] - 1))
        lowest = timed.clamp(min=0).sort(dim=2).values[:, :, rank : rank + 1]
        steadiness = lowest / timed.amax(dim=2, keepdim=True).clamp(min=0.1)
        return supported - STEADY_DOUBT * steadiness * (1 - usual)

    def _opinion(self, audioset: Tensor) -> tuple[Tensor, Tensor]:
        """By patch, from 0 to 1: how much YAMNet hears of what is usual for each tag, and of what is usual for none."""
        audioset, familiar = audioset * self.sounds[:, None], self.familiar * self.sounds
        known = familiar.amax(dim=0)[:, None]
        foreign = ((audioset - known) / (1 - known).clamp(min=0.5)).amax(dim=1, keepdim=True).clamp(0, 1)
        shared = torch.minimum(audioset[:, None], familiar[:, :, None]).sum(dim=2)
        return shared / familiar.sum(dim=1, keepdim=True).clamp(min=1e-6), foreign


class Probe(nn.Module):
    """Windows to logits (batch, 2, tags, frames), as a `Detector`'s. The heads of several folds share one encoder."""

    def __init__(self, encoder: nn.Module, heads: Sequence[Heads], recipe: Recipe) -> None:
        super().__init__()
        self.trusts_window = recipe.trusts_window
        self.encoder, self.heads = encoder.requires_grad_(False), nn.ModuleList(heads)

    def encoded(self, windows: Tensor) -> Encoded:
        return encode(self.encoder, windows)

    def forward(self, windows: Tensor) -> Tensor:
        encoded = self.encoded(windows)
        scores = torch.stack([heads(encoded, self.trusts_window) for heads in self.heads]).mean(dim=0)
        logits = F.interpolate(scores, windows.shape[3], mode="linear").logit(1e-7)
        return torch.stack([logits, logits], dim=1)  # so that in a product, another member's onsets keep their share
