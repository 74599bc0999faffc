"""Which of a plan's candidates suit the data."""

from collections import defaultdict

from earmark.errors import EarmarkError
from earmark.features.dataset import Dataset
from earmark.messages import say
from earmark.networks.backbones import backbone_folder
from earmark.networks.yamnet_weights import yamnet_file
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Plan, Recipe
from earmark.training.adapt import FULL_RATE, adapted, usual_rate
from earmark.training.choice import Chosen, Needs
from earmark.training.trials import DEEP_LAYERS_LEAD, Trials
from earmark.training.vectors import parts_of

THRIFTY_EPOCHS, GENTLE_EPOCHS = 2 / 3, 1 / 2  # a network learns sooner from windows that are changed less
GENTLE = {"shift": 0, "narrow": 0, "stretch": 0.05, "mask": 0.05, "colour": 0.2, "hiss": 0.2}
OFFLINE_RECIPE = "scratch"


def _only_ranks(dataset: Dataset) -> bool:
    """Whether ranking a clip's tags is the whole task, which is all that `Trials` measures."""
    corpus = dataset.corpus
    return len(corpus.tags) > 1 and not corpus.noisy and all(c.tags and c.events is None for c in corpus.curated)


def _beside_probes(recipe: Recipe, dataset: Dataset, brief: bool, by_pitch: bool) -> Recipe:
    """On clips, a network hears the audio's whole band, and leaves the encoders some of the time."""
    feature = recipe.feature
    if any(clip.events is not None for clip in dataset.corpus.curated):
        return recipe
    if not recipe.uses_yamnet and usual_rate(dataset.corpus) >= FULL_RATE:
        feature = feature.model_copy(update={"rate": FULL_RATE})
    share = 1 if not brief else GENTLE_EPOCHS if by_pitch else THRIFTY_EPOCHS
    changes = {"feature": feature, "epochs": round(recipe.epochs * share)}
    return recipe.model_copy(update=changes | GENTLE if by_pitch else changes)


def search(plan: Plan, dataset: Dataset, needs: Needs) -> Chosen:
    """Try the frozen encoders, and keep the networks unless the encoders leave them nothing to gain."""
    notes, trials, left_out = list[str](), Trials(), defaultdict[str, list[str]](list)
    thrifty = plan.search == "thrifty"
    may_stop = thrifty and not needs.network and _only_ranks(dataset)

    def note(text: str) -> None:
        if text not in notes:
            notes.append(text)
            say(text)

    for probe in plan.probes:
        if thrifty and (reason := trials.against_probe(probe, may_stop)):
            left_out[reason].append(probe.name)
        elif trials.errors and not needs.has_time_for(probe):
            left_out["the time is too short"].append(probe.name)
        else:
            try:
                trials.add(probe := adapted(probe, dataset), parts_of(dataset, probe))
            except EarmarkError as error:
                note(f"Training without {probe.encoder}: {error}")
    notes += [f"Not tried, as {reason}: {', '.join(names)}." for reason, names in left_out.items()]
    tried, networks = [*trials.errors], plan.networks
    kept = [trials.best()] if tried and not needs.validates else [*tried]
    if networks and may_stop and (reason := trials.against_networks()):
        note(f"No network was fine-tuned, as {reason}.")
        networks = []
    elif outdone := trials.outdone(networks, spared=0 if thrifty else 1):
        note(f"Not fine-tuned, as {DEEP_LAYERS_LEAD}: {', '.join(recipe.name for recipe in outdone)}.")
        networks = [recipe for recipe in networks if recipe not in outdone]
    for recipe in networks:
        try:
            _fetch(recipe)
        except EarmarkError as error:
            note(f"Training without {recipe.name}: {error}")
        else:
            brief = thrifty or (trials.deep_layers_lead and not recipe.uses_yamnet)
            fitted = _beside_probes(recipe, dataset, brief, trials.pitch_leads) if tried else recipe
            kept.append(adapted(fitted, dataset))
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
