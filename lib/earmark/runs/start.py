"""The model that a run starts from: which plan follows from it, and what must be said about the scores."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from earmark.data.corpus import Clip, Corpus
from earmark.errors import EarmarkError
from earmark.labels.reviews import STRETCH
from earmark.messages import some
from earmark.recipes.catalog import Catalog, validated
from earmark.recipes.settings import HEAD, PROBE, YAMNET, Plan, Recipe, Windows
from earmark.runs.job import START_FILE
from earmark.runs.run import RECORD, Run, Start
from earmark.tagging.encoder import Encoder
from earmark.tagging.model_file import FILE_NAME, checksum, model_path, save_model
from earmark.tagging.yamnet_model import names_yamnet, open_model
from earmark.training.transfer import fold_to_continue, member_to_continue


def head_plan() -> Plan:
    """Its feature only gives the frames at which events are timed, and its window the scale of their usual rule."""
    windows = Windows(name=HEAD, frames=128, hop=128, repeat_to=128)
    return Plan.of(Catalog().recipe("scratch").model_copy(update={"name": HEAD, "network": HEAD, "windows": windows}))


class Earlier:
    """What `--start-from` names."""

    def __init__(self, model: Path) -> None:
        self.model = model
        self.header, self.weights = open_model(model)
        self.encoder = Encoder(self.header, self.weights)
        folder = model_path(model).parent
        self.run = Run(folder) if model_path(model).name == FILE_NAME and (folder / RECORD).exists() else None

    def plan(
        self, recipe: str | None, catalog: Path | str | None, settings: Mapping[str, Any], has_decisions: bool
    ) -> Plan:
        """Heads on its vectors for decisions, or where it has no network to train; else its own recipes again."""
        frozen = self.header.plan.recipes[0].network in (YAMNET, HEAD)
        if recipe == HEAD or (not recipe and (frozen or (has_decisions and not settings))):
            if settings:
                raise EarmarkError(f"heads on the vectors of {self.model} have no setting {next(iter(settings))}")
            return head_plan()
        if recipe:
            plan = Catalog(catalog).lone(recipe, **settings)
        else:
            recipes = tuple(_again(earlier, settings) for earlier in self.header.plan.recipes)
            plan = self.header.plan.model_copy(update={"recipes": recipes})
        if plan.networks and not any(member_to_continue(self.header, member) for member in plan.networks):
            raise EarmarkError(f"{self.model} has no network like {plan.name}'s to start from; leave out --recipe")
        return plan

    def keep(self, folder: Path) -> None:
        """Copy it into the run, where jobs on any machine find it, whatever becomes of the original."""
        if not (folder / START_FILE).exists():
            save_model(folder / START_FILE, self.header, self.weights)

    def start(self, plan: Plan, corpus: Corpus) -> Start:
        """What the run records."""
        heads, notes, name = plan.name == HEAD, [], self.model.name  # the report gets passed on
        if lost := [tag for tag in self.header.tags if tag not in corpus.tags and not names_yamnet(self.model)]:
            notes.append(f"The data lacks these tags of {name}, so the new model does too: {some(lost)}")
        if seen := self._seen(corpus, heads):
            notes.append(f"{name} {seen} the validation clips of this data's folds, so the scores may be too high")
        states = self.weights.items()
        digest = checksum({f"{job}/{key}": tensor for job, state in states for key, tensor in state.items()})
        place = self.model if names_yamnet(self.model) else self.model.absolute()
        return Start(model=str(place), checksum=digest, notes=tuple(notes))

    def _seen(self, corpus: Corpus, heads: bool) -> str:
        """In words. Of a model of heads only the encoder is used, so earlier rounds give nothing away."""
        if heads and self.encoder.recipe.network == YAMNET:
            return ""
        if not self.run or self.run.record.start:
            return "may have been trained on"
        folds: dict[str, set[int | None]] = {}
        for clip in self.run.clips:
            for key in (clip.digest, _recording(clip)):
                folds.setdefault(key, set()).add(clip.fold)
        count = 0
        for clip in corpus.curated:
            # A recording may have been cut in other places, so its stretches go by its name too.
            homes = folds.get(clip.digest) or (folds.get(_recording(clip), set()) if clip.events is not None else set())
            count += bool(homes - {fold_to_continue(self.header, None if heads else clip.fold)})
        return f"was trained on {count:,} of" if count else ""


def _recording(clip: Clip) -> str:
    return stretch[1] if (stretch := re.fullmatch(STRETCH, clip.name)) else clip.name


def _again(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """One of earmark's own recipes is fitted to the size of the new data."""
    refit = {"adapt": True, "clips_per_epoch": 0} if recipe.optimiser == "muon" and recipe.network != PROBE else {}
    return validated(Recipe, dict(recipe) | refit | ({} if recipe.network == PROBE else dict(settings)))
