"""A model file's weights as torch networks: for a GPU, and to be recorded as graphs for a CPU."""

import tempfile
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_model
from torch import nn

from earmark.errors import EarmarkError
from earmark.graphs.stored import GRAPH
from earmark.networks import build_network
from earmark.networks.backbones import FILES
from earmark.networks.encoders import BeforeClassifier, Vectors, WaveformLayers, YamnetLayers, before_classifier
from earmark.networks.frozen_yamnet import FrozenYamnet
from earmark.networks.graph import Replay
from earmark.networks.probe import Heads, Probe
from earmark.networks.waveform_encoder import WaveformEncoder
from earmark.networks.yamnet import YAMNet
from earmark.recipes.settings import PROBE, YAMNET, Recipe
from earmark.tagging.model_file import ENCODER, Header, State, as_tensors

TIMM_CONFIG = "timm:config"  # among a backbone's tensors: the bytes of its config.json


def own_weights(state: State) -> State:
    """Without a frozen encoder's, which the first fold stores for all."""
    return {key: tensor for key, tensor in state.items() if not key.startswith(ENCODER)}


def _yamnet(state: State) -> YAMNet:
    (yamnet := YAMNet()).load_state_dict(state)
    return yamnet


def _frozen_encoder(recipe: Recipe, state: State) -> nn.Module:
    weights = {key.removeprefix(ENCODER): tensor for key, tensor in state.items() if key.startswith(ENCODER)}
    return FrozenYamnet(recipe, weights) if recipe.encoder == YAMNET else WaveformEncoder(weights["graph"])


def _blank(recipe: Recipe, tags: int, state: State) -> nn.Module:
    """A backbone is built from the description that was stored with it, so that it needs no hub."""
    if not recipe.backbone:
        return build_network(recipe, tags)
    import timm

    with tempfile.TemporaryDirectory() as folder:
        config, weights = (Path(folder) / name for name in FILES)
        config.write_bytes(state[TIMM_CONFIG].numpy().tobytes())
        save_model(timm.create_model(f"local-dir:{folder}"), str(weights))
        return build_network(recipe.model_copy(update={"backbone": folder}), tags)


def built_networks(header: Header, recipe: Recipe, folds: Sequence[State], device: torch.device) -> list[nn.Module]:
    """A member's network for each of these folds, or one for all where they share an encoder."""
    states = [as_tensors(state) for state in folds]
    try:
        if recipe.name in header.graphs:
            return [Replay(header.graphs[recipe.name], state, device) for state in states]
        if recipe.network == YAMNET:
            return [nn.Sequential(_yamnet(states[0]), nn.Flatten()).to(device)]  # a window is one patch
        if recipe.network == PROBE:
            heads = [Heads.stored(state, "heads.0.") for state in states]
            return [Probe(_frozen_encoder(recipe, states[0]), heads, recipe).to(device)]
        blank = _blank(recipe, len(header.tags), states[0]).to(device).eval()
        networks = [blank, *(deepcopy(blank) for _ in states[1:])]  # copying is faster than drawing weights
        for network, state in zip(networks, states, strict=True):
            network.load_state_dict({key: x for key, x in state.items() if not key.startswith((GRAPH, TIMM_CONFIG))})
    except (RuntimeError, KeyError):
        raise EarmarkError(f"the model's weights for {recipe.name} do not fit this version's network") from None
    return networks


def built_encoder(header: Header, state: State, edges: np.ndarray, device: torch.device) -> Vectors:
    """The network of an `Encoder`, whose header and state these are."""
    (recipe,), state = header.plan.recipes, as_tensors(state)
    if recipe.network == YAMNET:
        return Vectors(YamnetLayers(_yamnet(state)), edges).to(device)
    if recipe.encoder:
        return Vectors(WaveformLayers(WaveformEncoder(state["graph"])), edges)
    cut = {name: {width: before_classifier(g) for width, g in by.items()} for name, by in header.graphs.items()}
    (network,) = built_networks(header.model_copy(update={"graphs": cut}), recipe, [state], device)
    return Vectors(BeforeClassifier(network), edges).eval()
