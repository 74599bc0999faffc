"""Networks by name. Each maps (batch, 1, bins, frames) windows to (batch, tags) logits."""

from collections.abc import Callable

import torch
from torch import nn

from earmark.errors import choose
from earmark.networks import agafonov, crnn, own, paischer, seresnet
from earmark.networks.backbones import Backbone
from earmark.recipes.settings import Recipe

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
    if recipe.backbone:
        body = Backbone(recipe.backbone, recipe.feature.bins, recipe.windows.frames, recipe.frozen)
        network: nn.Module = nn.Sequential(body, *own.head(body.channels, tags))
    else:
        network = choose("network", recipe.network, NETWORKS)(tags, recipe.feature.bins)
    return network.to(memory_format=torch.channels_last)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
