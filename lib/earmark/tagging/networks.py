"""A model file's weights as networks that are ready to score."""

from copy import deepcopy

from torch import nn

from earmark.errors import EarmarkError
from earmark.networks import build_network
from earmark.networks.graph import Replay
from earmark.networks.portable import Portable, is_portable
from earmark.networks.probe import Heads, Probe
from earmark.networks.waveform_encoder import WaveformEncoder
from earmark.networks.yamnet import YAMNet
from earmark.recipes.settings import PROBE, YAMNET, Recipe
from earmark.tagging.hardware import best_device
from earmark.tagging.model_file import Header, State, Weights

ENCODER = "encoder."  # how the names of a frozen encoder's weights start


def own_weights(state: State) -> State:
    """Without a frozen encoder's, which the first fold stores for all."""
    return {key: tensor for key, tensor in state.items() if not key.startswith(ENCODER)}


def stored_encoder(recipe: Recipe, state: State) -> nn.Module:
    """A probe's."""
    weights = {key.removeprefix(ENCODER): tensor for key, tensor in state.items() if key.startswith(ENCODER)}
    if recipe.encoder != YAMNET:
        return WaveformEncoder(weights["graph"])
    (yamnet := YAMNet()).load_state_dict(weights)
    return yamnet


def stored_networks(header: Header, weights: Weights, recipe: Recipe) -> list[nn.Module]:
    """One member's network for each fold, or one for all where they share an encoder."""
    states = [weights[recipe.name, fold] for fold in header.folds]
    graphs: list[nn.Module] = [Portable(state) for state in states if is_portable(state)]
    states = [state for state in states if not is_portable(state)]
    return [*(_built_networks(header, states, recipe) if states else ()), *graphs]


def _built_networks(header: Header, states: list[State], recipe: Recipe) -> list[nn.Module]:
    try:
        if recipe.backbone:
            return [Replay(header.graphs[recipe.name], state, best_device()) for state in states]
        if recipe.network == YAMNET:
            (yamnet := YAMNet()).load_state_dict(states[0])
            return [nn.Sequential(yamnet, nn.Flatten()).to(best_device())]  # a window is one patch
        if recipe.network == PROBE:
            heads = [Heads.stored(state, "heads.0.") for state in states]
            return [Probe(stored_encoder(recipe, states[0]), heads).to(best_device())]
        blank = build_network(recipe, len(header.tags)).to(best_device()).eval()
        networks = [blank, *(deepcopy(blank) for _ in states[1:])]  # copying is faster than drawing weights
        for network, state in zip(networks, states, strict=True):
            network.load_state_dict(state)
    except (RuntimeError, KeyError):
        raise EarmarkError(f"the model's weights for {recipe.name} do not fit this version's network") from None
    return networks
