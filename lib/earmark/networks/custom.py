"""Taking in a network that a user wrote."""

import torch
from torch import Tensor, nn

from earmark.errors import EarmarkError
from earmark.recipes.settings import Recipe


def _plain_layout(network: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (inputs[0].squeeze(1).unsqueeze(1), *inputs[1:])


def adopted(network: nn.Module) -> nn.Module:
    """The same network, now given windows in torch's usual layout: on channels-last maps, `view` would fail."""
    network.register_forward_pre_hook(_plain_layout)
    return network


def scores_frames(network: nn.Module, recipe: Recipe, tags: int, device: torch.device) -> bool:
    """Whether it gives logits for each frame, or else for each window. Any other output is refused."""
    shape = (2, 1, recipe.feature.bins, recipe.windows.frames)
    try:
        with torch.no_grad():
            logits = network.eval()(torch.zeros(shape, device=device))
    except RuntimeError as error:
        raise EarmarkError(f"the model fails on a batch of shape {shape}: {str(error).splitlines()[0]}") from error
    given = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if given != (2, tags) and not (recipe.hears_time and given == (2, 2, tags, shape[3])):
        raise EarmarkError(f"for a batch of shape {shape} the model must give (2, {tags}), a logit a tag, not {given}")
    network.train()
    return logits.ndim == 4
