"""Giving a new network the weights of an earlier model, whose tags may differ."""

from collections.abc import Sequence

import torch
from torch import nn

from earmark.errors import EarmarkError
from earmark.networks import build_network
from earmark.networks.detector import Detector
from earmark.recipes.settings import Recipe
from earmark.tagging.model_file import Header, Weights


def member_to_continue(earlier: Header, recipe: Recipe) -> Recipe | None:
    """The earlier member with this recipe's network, by preference its namesake. A probe is always solved afresh."""

    def shape(member: Recipe) -> tuple:
        return member.network, member.backbone, member.hears_time, member.feature.bins

    alike = [member for member in earlier.plan.recipes if shape(member) == shape(recipe) and not member.encoder]
    return min(alike, key=lambda member: member.name != recipe.name, default=None)


def fold_to_continue(earlier: Header, fold: int | None) -> int:
    """The same fold where there is one: on the same data, it has not seen that fold's clips."""
    return fold if fold in earlier.folds else earlier.folds[0]


def continue_from(
    network: nn.Module, recipe: Recipe, tags: Sequence[str], fold: int, earlier: Header, weights: Weights
) -> None:
    """Load the earlier weights. A tag that both have keeps its outputs, and a new one starts as usual."""
    if not (member := member_to_continue(earlier, recipe)):
        return
    old, new = weights[member.name, fold_to_continue(earlier, fold)], network.state_dict()
    wider = build_network(recipe, len(tags) + 1).state_dict()  # shows which tensors have a row for each tag
    pairs = [(row, earlier.tags.index(tag)) for row, tag in enumerate(tags) if tag in earlier.tags]
    try:
        for name, tensor in new.items():
            source = old[name].to(tensor.device)
            if wider[name].shape == tensor.shape:
                tensor.copy_(source.view(tensor.shape))
            elif isinstance(network, Detector) and name.startswith("edges."):  # two planes, each with a shared last row
                for plane, earlier_plane in zip(tensor.chunk(2), source.chunk(2), strict=True):
                    _copy_rows(plane, earlier_plane, [*pairs, (-1, -1)])
            else:
                _copy_rows(tensor, source, pairs)
    except (KeyError, RuntimeError):
        raise EarmarkError(f"the earlier model's weights do not fit the network of {recipe.name}") from None


def _copy_rows(target: torch.Tensor, source: torch.Tensor, pairs: Sequence[tuple[int, int]]) -> None:
    for row, earlier_row in pairs:
        target[row] = source[earlier_row]
