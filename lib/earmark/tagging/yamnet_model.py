"""`yamnet` as a model: its own 521 tags, with no training."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.yamnet import BINS, FFT, HIGHEST_HERTZ, HOP, LOG_OFFSET, LOWEST_HERTZ, RATE
from earmark.recipes.settings import YAMNET, Feature, Plan, Recipe, Schedule, Windows
from earmark.scoring.decision import USUAL_THRESHOLD
from earmark.tagging.exported import is_exported, read_exported
from earmark.tagging.model_file import Header, Weights, as_arrays, as_tensors, model_path, read_model, save_model
from earmark.tagging.parts import graphs_folder

VECTOR_FRAMES = 608  # in a window that gives vectors: 5 s and their margins


def yamnet_plan(for_vectors: bool = False) -> Plan:
    """It is never trained, so the settings for that mean nothing."""
    frames = hop = VECTOR_FRAMES
    if not for_vectors:
        from earmark.networks.yamnet import PATCH_FRAMES, PATCH_HOP

        frames, hop = PATCH_FRAMES, PATCH_HOP
    band: dict[str, Any] = {"fmin": LOWEST_HERTZ, "fmax": HIGHEST_HERTZ}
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


def _yamnet_model() -> tuple[Header, Weights]:
    """Kept in the cache as a model file, which opens without torch."""
    kept = graphs_folder() / f"{YAMNET}.safetensors"
    with suppress(EarmarkError):
        return read_model(kept)
    from earmark.networks.yamnet_weights import pretrained_yamnet, yamnet_tags

    tags = tuple(yamnet_tags())
    header = Header(tags=tags, plan=yamnet_plan(), folds=(0,), thresholds=dict.fromkeys(tags, USUAL_THRESHOLD))
    weights = {(YAMNET, 0): as_arrays(pretrained_yamnet().state_dict())}
    with suppress(OSError):
        save_model(kept, header, weights)
    return header, weights


def read_any(model: Path) -> tuple[Header, Weights]:
    """A run folder, its model file, an exported file or `yamnet`. The weights are arrays."""
    if names_yamnet(model):
        return _yamnet_model()
    return read_exported(model) if is_exported(model) else read_model(model)


def open_model(model: Path) -> tuple[Header, Weights]:
    """A model to train from: a run folder, its model file, or `yamnet`. The weights are tensors."""
    if is_exported(model):
        raise EarmarkError(f"{model} has no weights to train; give its run folder, or use --set encoder={model}")
    header, weights = read_any(model)
    return header, {job: as_tensors(state) for job, state in weights.items()}


def at_true_level(windows: np.ndarray) -> np.ndarray:
    """Windows in dB to YAMNet's input. Its own tags depend on the level, so they are not levelled."""
    return np.log(np.exp(windows.astype(np.float32) * np.float32(np.log(10) / 20)) + LOG_OFFSET)
