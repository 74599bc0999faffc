"""Networks by name. Each maps (batch, 1, bins, frames) windows to logits: (batch, tags), or a `Detector`'s."""

from collections.abc import Callable

import torch
from torch import nn

from earmark.errors import EarmarkError, choose
from earmark.networks import agafonov, crnn, own, paischer, seresnet
from earmark.networks.backbones import Backbone
from earmark.networks.detector import VIEWS, Detector
from earmark.networks.yamnet_body import YamnetBody
from earmark.recipes.settings import CUSTOM, PROBE, TUNED_YAMNET, Recipe

NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "max": paischer.max_pooled,
    "avg": paischer.average_pooled,
    "maxconv": paischer.fully_convolutional,
    "cnn1": agafonov.cnn1,
    "cnn2": agafonov.cnn2,
    "cnn3": agafonov.cnn3,
    "cnn4": agafonov.cnn4,
    "seresnet": seresnet.seresnet,
    "crnn": crnn.crnn,
    "compact": own.compact,
}


def build_network(recipe: Recipe, tags: int) -> nn.Module:
    """The recipe's network with fresh weights, or a backbone's pretrained ones, laid out channels-last."""
    return _network(recipe, tags).to(memory_format=torch.channels_last)


def _network(recipe: Recipe, tags: int) -> nn.Module:
    bins, frames = recipe.feature.bins, recipe.windows.frames
    if recipe.network == CUSTOM:
        raise EarmarkError(
            "network=custom stands for a model given to earmark.learner; train its other folds there too"
        )
    if recipe.backbone:
        body = Backbone(recipe.backbone, bins, frames, recipe.frozen, VIEWS if recipe.hears_time else 1)
        if recipe.hears_time:
            return Detector(body, body.channels, tags, bins)
        return nn.Sequential(body, *own.head(body.channels, tags))
    if recipe.network == PROBE:
        raise EarmarkError(
            f"{recipe.name} has no network to train: `earmark train` or 04_ensemble solves for its heads"
        )
    if recipe.network == TUNED_YAMNET:
        from earmark.networks.yamnet_weights import pretrained_yamnet

        tuned = YamnetBody(pretrained_yamnet(), recipe.frozen)
        return Detector(tuned, tuned.channels, tags, bins)
    if recipe.hears_time and recipe.network == "compact":
        return Detector(nn.Sequential(*own.compact_body(VIEWS)), own.COMPACT_CHANNELS, tags, bins)
    return choose("network", recipe.network, NETWORKS)(tags, bins)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
