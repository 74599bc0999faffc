"""`yamnet` as a model: its own 521 tags, with no training."""

from pathlib import Path

import numpy as np

from earmark.features.yamnet import BINS, FFT, HIGHEST_HERTZ, HOP, LOG_OFFSET, LOWEST_HERTZ, RATE
from earmark.networks.yamnet import PATCH_FRAMES, PATCH_HOP
from earmark.networks.yamnet_weights import pretrained_yamnet, yamnet_tags
from earmark.recipes.settings import YAMNET, Feature, Plan, Recipe, Schedule, Windows
from earmark.scoring.decision import USUAL_THRESHOLD
from earmark.tagging.model_file import Header, Weights, load_model, model_path

VECTOR_FRAMES = 608  # in a window that gives vectors: 5 s and their margins


def yamnet_plan(for_vectors: bool = False) -> Plan:
    """It is never trained, so the settings for that mean nothing."""
    frames, hop = (VECTOR_FRAMES, VECTOR_FRAMES) if for_vectors else (PATCH_FRAMES, PATCH_HOP)
    band = {"fmin": LOWEST_HERTZ, "fmax": HIGHEST_HERTZ}
    recipe = Recipe(
        name=YAMNET,
        feature=Feature(name=YAMNET, transform=YAMNET, silence="none", rate=RATE, fft=FFT, hop=HOP, bins=BINS, **band),
        windows=Windows(name=YAMNET, frames=frames, hop=hop, repeat_to=frames),
        network=YAMNET,
        activation="sigmoid",
        schedule=Schedule(name="constant"),
        learning_rate=1,
        epochs=1,
        batch_size=2,
        windows_per_clip=1,
    )
    return Plan.of(recipe)


def names_yamnet(model: Path) -> bool:
    """A model of that name wins, but not a folder without one, such as that of YAMNet's weights."""
    return model == Path(YAMNET) and not model_path(model).exists()


def open_model(model: Path) -> tuple[Header, Weights]:
    """A run folder, its model file, or `yamnet`."""
    if not names_yamnet(model):
        return load_model(model)
    tags = tuple(yamnet_tags())
    header = Header(tags=tags, plan=yamnet_plan(), folds=(0,), thresholds=dict.fromkeys(tags, USUAL_THRESHOLD))
    return header, {(YAMNET, 0): pretrained_yamnet().state_dict()}


def at_true_level(windows: np.ndarray) -> np.ndarray:
    """Windows in dB to YAMNet's input. Its own tags depend on the level, so they are not levelled."""
    return np.log(10 ** (windows.astype(np.float32) / 20) + LOG_OFFSET)
