"""From what a command or a call asks for to the plan that is trained."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from earmark.labels.choices import Choices, Columns, Tables
from earmark.labels.reading import read_data
from earmark.recipes.catalog import DEFAULT_RECIPE, TIMED_RECIPE
from earmark.runs.budget import Budget, parse_time
from earmark.runs.job import START_FILE
from earmark.runs.run import RECORD, Run, fold_number, plan_for, usual_choices
from earmark.runs.train import train_plan


class Request(NamedTuple):
    """What a command says about the model to train. What it leaves out comes from the run in the folder, if any."""

    recipe: str | None
    catalog: Path | str | None
    settings: Mapping[str, Any]
    choices: Choices
    start_from: str | PathLike[str] | None
    notebooks: str | PathLike[str] | None
    time: str | float | None = None
    unlabelled: str | PathLike[str] | None = None


def train(
    data: str | PathLike[str] | Sequence[str | PathLike[str]],
    run: str | PathLike[str],
    recipe: str | None = None,
    folds: Sequence[int | str] = (),
    catalog: Path | str | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    columns: Columns = None,
    tables: Tables = None,
    start_from: str | PathLike[str] | None = None,
    notebooks: str | PathLike[str] | None = None,
    time: str | float | None = None,
    unlabelled: str | PathLike[str] | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe or an ensemble into a run folder, as `earmark train` does. Call it again to resume.

    Args:
        data: A folder of labelled audio, or a list of them.
        run: The run folder to write.
        recipe: A name from `earmark recipes`. By default the run's, or else "default".
        folds: The folds to train, each held out in turn. By default every one. "all" trains on all the data instead.
        catalog: A TOML file of your own recipes.
        jobs: How many jobs run side by side. By default, chosen from the hardware.
        scheduler: The address of a Dask scheduler to send the work to.
        columns: Which heading of the label table has which role, such as `{"labels": "Species"}`.
        tables: The label tables to read, where a folder has several.
        start_from: A model to continue from: a run folder, its model file, or "yamnet".
        notebooks: A folder of edited copies of the notebooks, to run in place of earmark's.
        time: How long it may take, such as "10m", or in seconds.
        unlabelled: A folder of recordings without labels, to learn from by pseudo-labels.
        settings: Changes to every member's recipe, such as `epochs=30`.

    Example:
        >>> earmark.train("clips", "runs/first", "scratch", folds=[1], epochs=2).finished_folds
        [1]
    """
    roots = [Path(data)] if isinstance(data, str | PathLike) else [*map(Path, data)]
    request = Request(
        recipe, catalog, settings, Choices.parse(columns, tables), start_from, notebooks, time, unlabelled
    )
    return train_request(roots, Path(run), request, folds, jobs, scheduler)


def train_request(
    roots: Sequence[Path],
    folder: Path,
    request: Request,
    folds: Sequence[int | str],
    jobs: int | None,
    scheduler: str | None,
) -> Run:
    """Work out the plan, and train it."""
    recipe, catalog, settings, choices, start_from, notebooks, time, unlabelled = request
    budget = None if time is None else Budget(parse_time(time))
    choices, usual_start, earlier = choices or usual_choices(folder), _usual_start(folder), None
    if model := start_from or usual_start:
        from earmark.runs.start import Earlier

        earlier = Earlier(Path(model))
    if earlier and (recipe or settings or not usual_start):
        plan = earlier.plan(recipe, catalog, settings, bool(read_data(roots, choices).reviewed))
    else:
        usual = TIMED_RECIPE if budget and not settings else DEFAULT_RECIPE
        plan = plan_for(folder, recipe, catalog, settings, usual, lone=bool(notebooks))
    edited = Path(notebooks) if notebooks else None
    numbers = [*map(fold_number, folds)]
    return train_plan(
        roots,
        folder,
        plan,
        numbers,
        jobs,
        scheduler,
        None,
        choices,
        earlier,
        edited,
        budget,
        Path(unlabelled) if unlabelled else None,
    )


def _usual_start(folder: Path) -> Path | None:
    """The model that the run in the folder started from, if any."""
    if not (start := Run(folder).record.start if (folder / RECORD).exists() else None):
        return None
    return folder / START_FILE if (folder / START_FILE).exists() else Path(start.model)
