"""How long work will take here, from timing a few steps of each network on noise."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.data.corpus import Corpus
from earmark.data.folds import expected_folds
from earmark.data.testset import Exam
from earmark.errors import EarmarkError
from earmark.execution.cards import gpus, off_this_process
from earmark.execution.progress import NOTEBOOK_SECONDS
from earmark.execution.warm import expect_training
from earmark.features.extract import check_feature
from earmark.features.windows import covering_starts
from earmark.messages import counted, duration, say
from earmark.recipes.settings import Plan, Recipe
from earmark.runs.job import Job
from earmark.training.adapt import annotated_epoch_size, epoch_size
from earmark.training.split import examples_with_copies

LONG_SECONDS = 1800
QUICK = {"epochs": 30, "windows_per_clip": 1}
USUAL_CLIP_SECONDS = 5
MONITOR_COST = 0.3  # a forward pass, as a share of a training step


class Speed(NamedTuple):
    """Seconds per window."""

    training: float
    scoring: float


def _measure(recipe: Recipe, tags: int) -> Speed:
    from earmark.runs.trial import seconds_per_window  # the command's own process does without torch

    return Speed(*seconds_per_window(recipe, tags))


class Stopwatch:
    """Times each network and window shape once. Building them also shows a bad recipe before long work starts."""

    def __init__(self, tags: int) -> None:
        self.tags = tags
        self._speeds: dict[tuple[str, int, int], Speed] = {}

    def speed(self, recipe: Recipe) -> Speed:
        check_feature(recipe.feature)
        key = (recipe.backbone or recipe.network, recipe.feature.bins, recipe.windows.frames)
        if key not in self._speeds:
            expect_training()
            try:
                self._speeds[key] = off_this_process(_measure, recipe, self.tags)
            except (RuntimeError, AssertionError) as error:
                reason = str(error).splitlines()[0]
                raise EarmarkError(f"network {key[0]} fails on windows of {key[1]} x {key[2]}: {reason}") from None
        return self._speeds[key]

    def scoring(self, recipe: Recipe, clips: float) -> float:
        frames = round(recipe.feature.frames(USUAL_CLIP_SECONDS)) if recipe.hears_time else 1
        windows = len(covering_starts(frames, recipe.windows)) * recipe.windows.widths[-1] / recipe.windows.frames
        return clips * windows * self.speed(recipe).scoring

    def job(self, recipe: Recipe, corpus: Corpus, folds: int) -> dict[str, float]:
        """Seconds for each phase of one fold."""
        validating = len(corpus.curated) / folds
        training = epoch_size(recipe, examples_with_copies(corpus, recipe) * (1 - 1 / folds), len(corpus.noisy))
        if ends := [max(event.end for event in clip.events) for clip in corpus.curated if clip.events]:
            training = annotated_epoch_size(recipe, sum(ends) * (1 - 1 / folds))
            validating = sum(ends) / folds / USUAL_CLIP_SECONDS
        windows = recipe.epochs * recipe.windows_per_clip * (training + MONITOR_COST * validating)
        return {"training": windows * self.speed(recipe).training, "validation": self.scoring(recipe, validating)}

    def submission(self, plan: Plan, clips: int, folds: int) -> float:
        return folds * sum(self.scoring(recipe, clips) for recipe in plan.networks)


class Estimate:
    """The time that a run's remaining work needs, known before any audio is read."""

    def __init__(self, folder: Path, plan: Plan, corpus: Corpus, exam: Exam | None, folds: Sequence[int]) -> None:
        self.corpus, self.plan, self.watch = corpus, plan, Stopwatch(len(corpus.tags))
        self.folder, self.exam, self.is_search = folder, exam, bool(plan.search)
        self.all_folds = expected_folds(corpus)
        self.folds = sorted(set(folds)) or self.all_folds

    def of(self, plan: Plan) -> "Estimate":
        """For the members that were chosen. Nothing is timed twice."""
        other = copy.copy(self)
        other.plan = plan
        return other

    @property
    def jobs(self) -> list[Job]:
        """Those that remain. A probe's take seconds."""
        jobs = [Job(self.folder, recipe, fold) for fold in self.folds for recipe in self.plan.networks]
        return [job for job in jobs if not job.finished]

    @property
    def submission(self) -> float:
        return self.watch.submission(self.plan, len(self.exam.clips), len(self.folds)) if self.exam else 0

    def phases_of(self, recipe: Recipe) -> dict[str, float]:
        return self.watch.job(recipe, self.corpus, len(self.all_folds))

    def phases(self, job: Job) -> dict[str, float]:
        return {} if job.finished else self.phases_of(job.recipe)

    def describe_data(self) -> None:
        corpus = self.corpus
        sizes = (
            f"{len(corpus.curated):,} curated and {len(corpus.noisy):,} noisy clips, {counted(len(corpus.tags), 'tag')}"
        )
        say(f"Labels from {corpus.read_from}")
        say(f"{corpus.root} ({corpus.layout}): {sizes}")

    def announce(self, side_by_side: int = 1) -> None:
        if not self.jobs:
            return
        seconds = sum(sum(self.phases(job).values()) for job in self.jobs) + self.submission
        if gpus():  # jobs on one CPU share it
            seconds /= min(side_by_side, len(gpus()), len(self.jobs))
        seconds += NOTEBOOK_SECONDS * (len(self.jobs) + 3)
        cost = f"about {duration(seconds)} on this {'GPU' if gpus() else 'CPU'}, once the features are cached"
        say(f"{self.plan.name}: {counted(len(self.jobs), 'job')}, {cost}")
        if seconds > LONG_SECONDS:
            self._suggest_less(seconds)

    def _suggest_less(self, seconds: float) -> None:
        # With a setting, a search's name means other networks, so the command names the one that is priced.
        networks = self.plan.networks[:1] if self.is_search else self.plan.networks
        smaller = {key: min(most, *(getattr(r, key) for r in networks)) for key, most in QUICK.items()}
        quick = sum(sum(self.phases_of(recipe.model_copy(update=smaller)).values()) for recipe in networks)
        quick += self.of(self.plan.with_members(networks)).submission / len(self.folds)
        flags = [f"--recipe {networks[0].name}"] if self.is_search else []
        flags += [f"--fold {self.folds[0]}", *(f"--set {key}={value}" for key, value in smaller.items())]
        if quick < seconds / 2:
            say(f"For a first result in about {duration(quick)}: a new folder and {' '.join(flags)}")
