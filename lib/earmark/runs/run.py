"""The run folder: one plan on one data set, and whichever of its jobs have finished."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from pydantic import Field

from earmark import __version__
from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.data.events import Event
from earmark.data.layouts import load_corpus
from earmark.data.output import write_rows
from earmark.errors import EarmarkError, choose
from earmark.execution.logs import package_versions
from earmark.features.dataset import Dataset, prepare
from earmark.files import digest_of, write_whole
from earmark.labels.choices import NO_CHOICES, Choices
from earmark.messages import some
from earmark.migrations import FORMAT, check_format
from earmark.recipes.catalog import DEFAULT_RECIPE, Catalog
from earmark.recipes.settings import ALL_DATA, Frozen, Plan, Recipe
from earmark.runs.job import START_FILE, Job
from earmark.runs.unlabelled import with_unlabelled
from earmark.training.choice import Chosen, choose_members

RECORD = "run.json"
OUTPUTS = (
    *("jobs", "notebooks", "model.safetensors", "oof.csv", "metrics.json"),
    *("report.html", "submission.csv", "skipped.csv", "suspects.csv", START_FILE),
)
CLIP_FACTS: dict[str, Callable[[Clip], object]] = {
    "audio": lambda clip: clip.digest,
    "labels": lambda clip: (set(clip.tags), _timed(clip.events), _timed(clip.reviewed)),
    "folds": lambda clip: clip.fold,
}


class CuratedClip(Frozen):
    name: str
    tags: tuple[str, ...]
    fold: int
    group: str | None
    verified: bool | None
    digest: str
    level: float | None = None
    events: tuple[tuple[float, float, str], ...] | None = None
    reviewed: tuple[tuple[float, float, str], ...] | None = None

    @classmethod
    def of(cls, clip: Clip) -> Self:
        timed = {"events": _timed(clip.events), "reviewed": _timed(clip.reviewed)}
        return cls.model_validate({name: getattr(clip, name) for name in cls.model_fields} | timed)

    def clip(self, data: Path) -> Clip:
        timed = self.events, self.reviewed
        events, reviewed = (None if rows is None else tuple(Event(*row) for row in rows) for rows in timed)
        return replace(Clip(source=Source(data), **dict(self)), events=events, reviewed=reviewed)


def _timed(events: Sequence[Event] | None) -> list[tuple[float, float, str]] | None:
    return None if events is None else sorted(event[:3] for event in events)


class Start(Frozen):
    """The model that a run started from, and what that means for its scores."""

    model: str
    checksum: str
    notes: tuple[str, ...] = ()


class Record(Frozen):
    """`run.json`. It holds the labels too, so that finished jobs can be fused without the audio."""

    format: int = FORMAT
    version: str = __version__
    data: Path
    layout: str
    fingerprint: str
    plan: Plan
    tags: tuple[str, ...]
    clips: tuple[CuratedClip, ...]
    asked: Plan | None = None  # the plan before it was fitted to the data, if that changed it
    chosen: tuple[str, ...] = ()  # in words: which of its candidates were left out, and why
    packages: dict[str, str] = Field(default_factory=dict)
    more_data: tuple[Path, ...] = ()  # the folders after the first, where several train together
    choices: Choices = NO_CHOICES
    unlabelled: Path | None = None
    unlabelled_digest: str = ""
    start: Start | None = None
    notebooks: Path | None = None  # a folder of edited copies
    training_digest: str = ""  # of the code in an edited 03_train

    @property
    def folders(self) -> list[Path]:
        return [self.data, *self.more_data]


def _data_fields(corpus: Corpus) -> dict[str, Any]:
    """What a record needs to load the corpus again."""
    more_data = tuple(root.absolute() for root in corpus.more_roots)
    folders = {"data": corpus.root.absolute(), "more_data": more_data, "unlabelled": corpus.unlabelled}
    return folders | {"choices": corpus.choices}


def _unlabelled_digest(dataset: Dataset) -> str:
    return digest_of(" ".join(dataset.unlabelled).encode()) if dataset.unlabelled else ""


def fingerprint(corpus: Corpus) -> str:
    clips = sorted(corpus.clips, key=lambda clip: clip.name)
    rows = [
        [c.name, c.digest, sorted(c.tags), c.noisy, c.fold, *(_timed(c.events) or ()), *(_timed(c.reviewed) or ())]
        for c in clips
    ]
    return digest_of(json.dumps(rows).encode())


def fold_number(fold: int | str) -> int:
    """A fold as it is typed: a number, or "all"."""
    try:
        return ALL_DATA if str(fold).strip().lower() == "all" else int(fold)
    except ValueError:
        raise EarmarkError(f"a fold is a number, or all; not {fold!r}") from None


def check_fold(fold: int, folds: list[int]) -> None:
    if fold not in (*folds, ALL_DATA):
        raise EarmarkError(f"the data has no fold {fold}; its folds are {some(folds, 12)}")


def _differences(old: Plan, new: Plan) -> list[str]:
    if old.by_name.keys() != new.by_name.keys() or old.name != new.name:
        return [f"recipe {old.name}" if old.name != new.name else "other members"]
    changed = [
        f"{key}={value}" if not isinstance(value, Frozen) else f"another {key}"
        for name, recipe in old.by_name.items()
        for key, value in recipe
        if value != getattr(new.by_name[name], key)
    ]
    return list(dict.fromkeys(changed)) or ["another fusion"]


def refuse_other_run(folder: Path, plan: Plan) -> None:
    """Nothing is overwritten: the folder must hold this plan, or none of a run's files."""
    if (folder / RECORD).exists():
        if (old := Run(folder).asked) != plan:
            raise EarmarkError(f"{folder} holds a run with {some(_differences(old, plan))}; choose another folder")
    elif folder.is_file():
        raise EarmarkError(f"{folder} is a file; a run needs a folder")
    elif taken := [name for name in OUTPUTS if (folder / name).exists()]:
        raise EarmarkError(f"{folder} is not a run, yet holds {some(taken)}; choose another folder")


def plan_for(
    folder: Path,
    recipe: str | None,
    catalog: Path | str | None,
    settings: Mapping[str, Any],
    usual: str = DEFAULT_RECIPE,
    lone: bool = False,
) -> Plan:
    """What a command asks for. A run in the folder gives the recipe where none is named, and its release's catalog.

    `lone` is for a run that a user's notebook trains, as one network; see `Catalog.lone`.
    """
    if not (folder / RECORD).exists():
        return (Catalog.lone if lone else Catalog.plan)(Catalog(catalog), recipe or usual, **settings)
    run = Run(folder)
    if run.record.start and not (recipe or settings):
        return run.asked
    resolve = Catalog.lone if len(run.asked.networks) == 1 else Catalog.plan
    return resolve(Catalog(catalog, run.record.version), recipe or run.asked.name, **settings)


def usual_choices(folder: Path) -> Choices:
    """The columns and tables when none are named: those of the run in the folder."""
    return Run(folder).record.choices if (folder / RECORD).exists() else NO_CHOICES


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            content = json.loads((folder / RECORD).read_bytes())
            check_format(folder, content["format"])
            self.record = Record.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            raise EarmarkError(f"{folder} is not a run; make one with 03_train or `earmark train`") from None
        except (ValueError, KeyError, TypeError):
            raise EarmarkError(f"{folder / RECORD} is damaged") from None
        self.plan, self.tags = self.record.plan, list(self.record.tags)
        self.asked = self.record.asked or self.plan

    @classmethod
    def start(
        cls,
        folder: Path,
        plan: Plan,
        dataset: Dataset,
        start: Start | None = None,
        chooser: Callable[[Plan, Dataset], Chosen] = choose_members,
    ) -> Self:
        """Create the run, or open it if the folder holds this very plan and data. `chooser` fits a plan to the data."""
        refuse_other_run(folder, plan)
        folder.mkdir(parents=True, exist_ok=True)
        corpus = dataset.corpus
        with FileLock(folder / ".record.lock"):  # notebooks that start together must agree on one run
            refuse_other_run(folder, plan)
            if (folder / RECORD).exists():
                run = cls(folder)
                run.check_data(corpus)
                if _unlabelled_digest(dataset) != run.record.unlabelled_digest:
                    raise EarmarkError(
                        f"{folder} holds a run on other unlabelled audio, or none; choose another folder"
                    )
                if start and start.checksum != (run.record.start and run.record.start.checksum):
                    raise EarmarkError(
                        f"{folder} holds a run that did not start from {start.model}; choose another folder"
                    )
                return cls.create(folder, run.record.model_copy(update=_data_fields(corpus)))
            fitted, chosen = chooser(plan, dataset)
            record = Record(
                **_data_fields(corpus),
                layout=corpus.layout,
                fingerprint=fingerprint(corpus),
                plan=fitted,
                asked=plan if plan != fitted else None,
                chosen=chosen,
                unlabelled_digest=_unlabelled_digest(dataset),
                start=start,
                packages=package_versions(),
                tags=(*corpus.tags,),
                clips=tuple(map(CuratedClip.of, corpus.curated)),
            )
            run = cls.create(folder, record)
        if corpus.skipped:
            write_rows(folder / "skipped.csv", [("fname", "reason"), *corpus.skipped.items()])
        return run

    @classmethod
    def create(cls, folder: Path, record: Record) -> Self:
        write_whole(folder / RECORD, record.model_copy(update={"format": FORMAT}).model_dump_json(indent=1))
        return cls(folder)

    def check_data(self, corpus: Corpus) -> None:
        if fingerprint(corpus) == self.record.fingerprint:
            return
        old, new = ({clip.name: clip for clip in clips} for clips in (self.clips, corpus.curated))
        changes = {"added": new.keys() - old.keys(), "gone": old.keys() - new.keys()}
        for what, value in CLIP_FACTS.items():
            changes[f"other {what}"] = {
                name for name in old.keys() & new.keys() if value(old[name]) != value(new[name])
            }
        named = next((f"{what}: {some(sorted(names), 3)}" for what, names in changes.items() if names), "the noisy set")
        raise EarmarkError(
            f"{self.folder} holds a run on other audio, labels or folds than {corpus.root} ({named}); "
            "choose another folder"
        )

    def load_corpus(self) -> Corpus:
        """The run's data, read again from its folders as it was read the first time."""
        corpus = load_corpus(self.record.folders, self.plan, self.record.choices)
        return replace(corpus, unlabelled=self.record.unlabelled)

    def dataset(self, recipe: Recipe) -> Dataset:
        """The run's data, with the recipe's feature in the cache."""
        dataset = prepare(self.load_corpus(), [recipe.feature])
        self.check_data(dataset.corpus)
        return dataset if recipe.encoder else with_unlabelled(dataset, [recipe.feature])

    def corpus(self) -> Corpus | None:
        """The run's clips with their audio, if the data is still where it was."""
        with suppress(EarmarkError, OSError):
            return self.load_corpus()
        return None

    @cached_property
    def clips(self) -> list[Clip]:
        """The curated clips, as far as the record describes them: without their audio."""
        return [clip.clip(self.record.data) for clip in self.record.clips]

    @cached_property
    def folds(self) -> list[int]:
        return sorted({clip.fold for clip in self.record.clips})

    def job(self, member: str | None = None, fold: int | str | None = None) -> Job:
        """A member and fold; by default the first of each."""
        recipe = choose("member", member, self.plan.by_name) if member else self.plan.recipes[0]
        fold = self.folds[0] if fold is None else fold_number(fold)
        check_fold(fold, self.folds)
        return Job(self.folder, recipe, fold)

    def jobs(self, folds: list[int]) -> list[Job]:
        return [self.job(recipe.name, fold) for fold in folds for recipe in self.plan.recipes]

    @property
    def finished_folds(self) -> list[int]:
        """The folds that every member has finished: the ones that can be fused."""
        return [fold for fold in self.folds if all(job.finished for job in self.jobs([fold]))]

    @property
    def trained_on_all(self) -> bool:
        """Whether every member has finished a job on all the data. Those are then the model."""
        return all(job.finished for job in self.jobs([ALL_DATA]))

    def notebook(self, name: str) -> Path:
        return self.folder / "notebooks" / f"{name}.ipynb"
