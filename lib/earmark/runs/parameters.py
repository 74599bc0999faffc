"""Notebook parameters to the data and runs that they name. Left empty, they name the demo's."""

import ast
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from IPython import get_ipython

from earmark.data.corpus import Corpus
from earmark.data.layouts import load_corpus
from earmark.errors import unknown
from earmark.features.dataset import prepare
from earmark.messages import say
from earmark.recipes.catalog import DEFAULT_RECIPE, Catalog, parse_settings
from earmark.recipes.settings import Feature
from earmark.runs import demo
from earmark.runs.probes import with_probes
from earmark.runs.results import fuse_run, load_metrics
from earmark.runs.run import RECORD, Run, plan_for, refuse_other_run, usual_choices
from earmark.runs.unlabelled import with_unlabelled
from earmark.training.adapt import first_features

INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds


def _assigned(cell: str) -> list[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def check_parameters() -> None:
    """Refuse a parameter that the notebook does not have. papermill only warns, then runs with the default."""
    cells = get_ipython().user_ns["In"][1:]
    if len(cells) > 1 and cells[1].startswith(INJECTED):
        declared = _assigned(cells[0])
        for name in _assigned(cells[1]):
            if name not in declared:
                raise unknown("parameter", name, declared)


def _folder(run: Any) -> Path:
    """Jupyter starts a notebook in `notebooks/`; the demo's run lies beside that folder."""
    return Path(str(run) or ("../runs/demo" if Path.cwd().name == "notebooks" else "runs/demo"))


def _data_folders(data: Any) -> list[Path]:
    """Made absolute, so that a message shows where Jupyter, which starts beside the notebook, has looked."""
    return [Path(str(folder)).absolute() for folder in (data if isinstance(data, list | tuple) else [data])]


def open_corpus(data: Any, run: Any) -> Corpus:
    """The clips in `data`, else those of `run`, else the demo's."""
    if data != "":
        return load_corpus(_data_folders(data))
    if run == "":
        return load_corpus(demo.demo_data(_folder("")))
    return Run(_folder(run)).load_corpus()


def chosen_features(features: Any, run: Any, catalog: Any) -> list[Feature]:
    """The named features, else those of `run`, else all of both papers'."""
    if features:
        names = features if isinstance(features, list) else str(features).replace(",", " ").split()
        return [Catalog(catalog).feature(name) for name in names]
    return Run(_folder(run)).plan.features if run != "" else Catalog().papers().features


def open_run(run: Any, data: Any = "", recipe: Any = "", catalog: Any = "", settings: Any = "", **named: Any) -> Run:
    """The run in that folder if nothing else is given; else a new run, or the same one again."""
    folder = _folder(run)
    given = dict(settings) if isinstance(settings, Mapping) else parse_settings(shlex.split(str(settings)))
    given |= {key: value for key, value in named.items() if value is not None}
    existing = Run(folder) if (folder / RECORD).exists() else None
    if existing and not (data or recipe or given):
        return existing
    plan = plan_for(folder, str(recipe), catalog, given, DEFAULT_RECIPE if data else demo.RECIPE, lone=True)
    refuse_other_run(folder, plan)
    roots = _data_folders(data) if data else existing.record.folders if existing else [demo.demo_data(folder)]
    corpus = load_corpus(roots, plan, usual_choices(folder))
    corpus = replace(corpus, unlabelled=existing.record.unlabelled if existing else None)
    dataset = prepare(corpus, first_features(existing.plan if existing else plan, corpus))
    return Run.start(folder, plan, with_unlabelled(dataset, []))


def train_first_fold(run: Run) -> Run:
    """Train it now, as 03_train would, unless the run has a finished fold."""
    for job in [] if run.finished_folds else run.jobs(run.folds[:1]):
        if not job.finished:
            say(f"Training {job}, as 03_train would")
            job.train(run.dataset(job.recipe))
    return run


def trained_run(run: Any) -> Run:
    """The named run, or else the demo's, with its first fold trained now if it has none."""
    return with_probes(Run(_folder(run))) if run != "" else train_first_fold(open_run(""))


def fused_run(run: Any) -> Run:
    """`trained_run`, fused now as 04_ensemble would if its model lacks a finished fold."""
    opened = trained_run(run)
    if not (opened.folder / "metrics.json").exists() or load_metrics(opened)["folds"] != opened.finished_folds:
        fuse_run(opened)
    return opened
