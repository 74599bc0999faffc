"""The run folder: one plan on one data set, and whichever of its jobs have finished."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from earmark import __version__
from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.data.layouts import load_corpus
from earmark.data.tables import write_table
from earmark.errors import EarmarkError, choose
from earmark.features.dataset import Dataset, prepare
from earmark.files import digest_of, write_whole
from earmark.messages import some
from earmark.pipeline.job import Job
from earmark.recipes.settings import Frozen, Plan, Recipe

FORMAT = 1
RECORD = "run.json"
OUTPUTS = (
    *("jobs", "notebooks", "model.safetensors", "oof.csv", "metrics.json"),
    *("report.html", "submission.csv", "skipped.csv"),
)


class CuratedClip(Frozen):
    name: str
    tags: tuple[str, ...]
    fold: int
    group: str | None
    verified: bool | None
    digest: str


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


def fingerprint(corpus: Corpus) -> str:
    rows = [[c.name, c.digest, sorted(c.tags), c.noisy, c.fold] for c in sorted(corpus.clips, key=lambda c: c.name)]
    return digest_of(json.dumps(rows).encode())


def check_fold(fold: int, folds: list[int]) -> None:
    if fold not in folds:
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
        if (old := Run(folder).plan) != plan:
            raise EarmarkError(f"{folder} holds a run with {some(_differences(old, plan))}; choose another folder")
    elif folder.is_file():
        raise EarmarkError(f"{folder} is a file; a run needs a folder")
    elif taken := [name for name in OUTPUTS if (folder / name).exists()]:
        raise EarmarkError(f"{folder} is not a run, yet holds {some(taken)}; choose another folder")


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            content = json.loads((folder / RECORD).read_bytes())
            if content["format"] > FORMAT:
                raise EarmarkError(f"{folder} was made by a later earmark; upgrade to open it")
            self.record = Record.model_validate(content)
        except (FileNotFoundError, NotADirectoryError):
            raise EarmarkError(f"{folder} is not a run; make one with 03_train or `earmark train`") from None
        except (ValueError, KeyError, TypeError):
            raise EarmarkError(f"{folder / RECORD} is damaged") from None
        self.plan, self.tags = self.record.plan, list(self.record.tags)

    @classmethod
    def start(cls, folder: Path, plan: Plan, dataset: Dataset) -> Self:
        """Create the run, or open it if the folder holds this very plan and data."""
        refuse_other_run(folder, plan)
        corpus = dataset.corpus
        if (folder / RECORD).exists():
            cls(folder).check_data(corpus)
        clips = tuple(CuratedClip.model_validate(clip, from_attributes=True) for clip in corpus.curated)
        record = Record(
            data=corpus.root.absolute(),
            layout=corpus.layout,
            fingerprint=fingerprint(corpus),
            plan=plan,
            tags=(*corpus.tags,),
            clips=clips,
        )
        run = cls.create(folder, record)
        if corpus.skipped:
            write_table(pd.DataFrame({"reason": corpus.skipped}), folder / "skipped.csv", for_spreadsheets=True)
        return run

    @classmethod
    def create(cls, folder: Path, record: Record) -> Self:
        write_whole(folder / RECORD, record.model_dump_json(indent=1))
        return cls(folder)

    def check_data(self, corpus: Corpus) -> None:
        if fingerprint(corpus) != self.record.fingerprint:
            raise EarmarkError(
                f"{self.folder} holds a run on other audio, labels or folds than {corpus.root}; choose another folder"
            )

    def dataset(self, recipe: Recipe) -> Dataset:
        """The run's data, with the recipe's feature in the cache."""
        dataset = prepare(load_corpus(self.record.data), [recipe.feature])
        self.check_data(dataset.corpus)
        return dataset

    @cached_property
    def clips(self) -> list[Clip]:
        """The curated clips, as far as the record describes them: without their audio."""
        blank = Clip("", (), Source(self.record.data))
        return [replace(blank, **dict(clip)) for clip in self.record.clips]

    @cached_property
    def folds(self) -> list[int]:
        return sorted({clip.fold for clip in self.record.clips})

    def job(self, member: str | None = None, fold: int | None = None) -> Job:
        """A member and fold; by default the first of each."""
        recipe = choose("member", member, self.plan.by_name) if member else self.plan.recipes[0]
        fold = self.folds[0] if fold is None else fold
        check_fold(fold, self.folds)
        return Job(self.folder, recipe, fold)

    def jobs(self, folds: list[int]) -> list[Job]:
        return [self.job(recipe.name, fold) for fold in folds for recipe in self.plan.recipes]

    @property
    def finished_folds(self) -> list[int]:
        """The folds that every member has finished: the ones that can be fused."""
        return [fold for fold in self.folds if all(job.finished for job in self.jobs([fold]))]

    def notebook(self, name: str) -> Path:
        return self.folder / "notebooks" / f"{name}.ipynb"
