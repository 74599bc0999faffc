"""Which of a plan's candidates suit the data."""

import statistics

import numpy as np
import torch

from earmark.audio.decode import blocks
from earmark.errors import EarmarkError
from earmark.features.dataset import Dataset
from earmark.messages import say
from earmark.networks.backbones import backbone_folder
from earmark.networks.yamnet_weights import yamnet_file
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import YAMNET, Plan, Recipe
from earmark.training.adapt import adapted
from earmark.training.choice import Chosen, Needs
from earmark.training.probe import held_out_errors
from earmark.training.vectors import Part, joined, parts_of

VOICE_TAGS = slice(0, 6)  # of YAMNet's: from "Speech" to "Speech synthesizer"
VOICED_SCORE, VOICED_SHARE = 0.5, 0.25
FEW_ERRORS, ENOUGH_WINDOWS = 0.025, 100
FAR_AHEAD = 3  # times fewer errors
FULL_RATE, THRIFTY_EPOCHS = 44_100, 2 / 3
SAMPLED_CLIPS = 15
OFFLINE_RECIPE = "scratch"


def _voiced_share(parts: dict[int, Part]) -> float:
    clean = joined([part.clean for part in parts.values()])
    return float((clean.audioset[:, VOICE_TAGS].amax(dim=(1, 2)) > VOICED_SCORE).float().mean())


def _error_rate(parts: dict[int, Part]) -> float:
    return float(torch.cat([*held_out_errors(parts).values()]).float().mean())


def _error_rates(parts: dict[int, Part]) -> np.ndarray:
    """With each fold in turn left out, so that no fold decides for itself. NaN where the windows are too few."""
    errors = held_out_errors(parts)
    others = [[float(wrong) for fold in errors if fold != left_out for wrong in errors[fold]] for left_out in errors]
    return np.array([statistics.mean(wrong) if len(wrong) >= ENOUGH_WINDOWS else np.nan for wrong in others])


def _why_no_network(tried: dict[str, dict[int, Part]]) -> str | None:
    """Where words matter more than sound, a network from ImageNet does little better than YAMNet."""
    rates = {encoder: _error_rates(parts) for encoder, parts in tried.items()}
    if any((own <= FEW_ERRORS).all() for own in rates.values()):
        return f"heads on a frozen encoder make under {FEW_ERRORS:.1%} errors"
    far_ahead = [encoder for encoder, own in rates.items() if (FAR_AHEAD * own <= rates.get(YAMNET, np.nan)).all()]
    return f"heads on {far_ahead[0]} make a third of YAMNet's errors or fewer" if far_ahead else None


def _only_ranks(dataset: Dataset) -> bool:
    """Whether ranking a clip's tags is the whole task, which is all that `_why_no_network` measures."""
    corpus = dataset.corpus
    return len(corpus.tags) > 1 and not corpus.noisy and all(c.tags and c.events is None for c in corpus.curated)


def _beside_probes(recipe: Recipe, dataset: Dataset, plan: Plan) -> Recipe:
    """On clips, a network hears the highest sounds, which no encoder does, and leaves the encoders some of the time."""
    clips, feature = dataset.corpus.curated, recipe.feature
    if any(clip.events is not None for clip in clips):
        return recipe
    rates = [next(blocks(clip.source)).rate for clip in clips[:: 1 + len(clips) // SAMPLED_CLIPS]]
    if not recipe.uses_yamnet and statistics.median(rates) >= FULL_RATE:
        feature = feature.model_copy(update={"rate": FULL_RATE})
    epochs = round(recipe.epochs * (THRIFTY_EPOCHS if plan.search == "thrifty" else 1))
    return recipe.model_copy(update={"feature": feature, "epochs": epochs})


def search(plan: Plan, dataset: Dataset, needs: Needs) -> Chosen:
    """Try the frozen encoders, and keep the networks unless the encoders leave them nothing to gain."""
    notes, kept, tried = list[str](), list[Recipe](), dict[str, dict[int, Part]]()

    def note(text: str) -> None:
        if text not in notes:
            notes.append(text)
            say(text)

    for probe in plan.probes:
        large = probe.encoder != YAMNET
        if large and tried and not needs.has_time_for_large_encoder():
            notes.append(f"{probe.encoder} was not tried, for want of time.")
            continue
        if large and plan.search == "thrifty" and YAMNET in tried and _voiced_share(tried[YAMNET]) < VOICED_SHARE:
            notes.append(f"{probe.encoder} was not tried, as YAMNet hears little speech in the data.")
            continue
        try:
            tried[probe.encoder] = parts_of(dataset, probe := adapted(probe, dataset))
        except EarmarkError as error:
            note(f"Training without {probe.encoder}: {error}")
        else:
            kept.append(probe)
    if len(kept) > 1 and not needs.validates:
        kept = [min(kept, key=lambda probe: _error_rate(tried[probe.encoder]))]
    networks = plan.networks
    may_skip = networks and plan.search == "thrifty" and not needs.network and _only_ranks(dataset)
    if may_skip and (reason := _why_no_network(tried)):
        note(f"No network was fine-tuned, as {reason}.")
        networks = []
    for recipe in networks:
        try:
            _fetch(recipe)
        except EarmarkError as error:
            note(f"Training without {recipe.name}: {error}")
        else:
            kept.append(adapted(_beside_probes(recipe, dataset, plan) if tried else recipe, dataset))
    if not kept or (needs.network and networks and all(recipe.encoder for recipe in kept)):
        if not networks:
            raise EarmarkError(f"{plan.name} has no encoder to use; without a network, use --recipe {OFFLINE_RECIPE}")
        note(f"Training {OFFLINE_RECIPE}, which needs no pretrained weights.")
        kept.append(adapted(Catalog().recipe(OFFLINE_RECIPE, seed=networks[0].seed), dataset))
    return Chosen(plan.with_members(sorted(kept, key=lambda recipe: bool(recipe.encoder))), tuple(notes))


def _fetch(recipe: Recipe) -> None:
    if recipe.backbone:
        backbone_folder(recipe.backbone)
    elif recipe.uses_yamnet:
        yamnet_file()
