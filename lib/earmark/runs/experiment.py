"""Training by hand: a fastai `Learner` for some data, and a whole run from whatever was done with it."""

import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import nbformat
import numpy as np

from earmark.data.folds import expected_folds
from earmark.data.layouts import load_corpus
from earmark.data.testset import load_exam
from earmark.errors import EarmarkError
from earmark.execution.local import LocalExecutor
from earmark.execution.notebooks import Step
from earmark.features.dataset import prepare
from earmark.labels.choices import Choices, Columns, Tables
from earmark.messages import say, some
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import CUSTOM, Plan, Recipe
from earmark.runs.closing import finish_run, locked, looking_steps
from earmark.runs.job import Job
from earmark.runs.results import load_ensemble, save_ensemble, submit_run
from earmark.runs.run import RECORD, Run, check_fold
from earmark.scoring.submission import check_tags_fit
from earmark.training.adapt import plan_for_labels
from earmark.training.audio_learner import AudioLearner
from earmark.training.learner import Model, make_learner, score_validation
from earmark.training.losses import RecipeLoss

AnyPath = str | PathLike[str]
# The report's page on a job that no notebook of the run trained.
JOB_PAGE = (
    'run, fold = "", 1',
    "%matplotlib inline\nfrom pathlib import Path\n\nimport pandas as pd\n\nfrom earmark.runs.run import Run\n"
    "from earmark.report import training as show\n\njob = Run(Path(run)).job(fold=fold)\n"
    'fits = pd.DataFrame(job.fits).rename(lambda row: f"fit {row + 1}")\n'
    'fits.map(lambda value: ", ".join(map(str, value)) if isinstance(value, list) else value).T.style.format(\n'
    '    escape="html"\n)',
    "show.plot_history(job.history, job.recipe)",
)


def learner(
    data: AnyPath | Sequence[AnyPath],
    recipe: str = "scratch",
    fold: int = 1,
    model: Model | None = None,
    *,
    catalog: Path | str | None = None,
    columns: Columns = None,
    tables: Tables = None,
    **settings: Any,
) -> AudioLearner:
    """A fastai `Learner` on one fold of some data. Fit it as you like, then give it to `finish`.

    Args:
        data: A folder of labelled audio, or a list of them, as for `train`.
        recipe: Gives the feature, the augmentation, the optimiser and, without `model`, the network.
        fold: The fold that is held out for validation.
        model: Any `nn.Module` from (batch, 1, bins, frames) windows to (batch, tags) logits, or a function of the
            numbers of tags and bins that makes one. Its targets are (batch, tags) floats, in `learn.dls.vocab`'s order.
        catalog: A TOML file of your own recipes.
        columns: As for `train`.
        tables: As for `train`.
        settings: Changes to the recipe, such as `mixup=0.3`.

    Example:
        >>> learn = earmark.learner("clips", epochs=2)
        >>> learn.dls.vocab
        ['high', 'low', 'middle']
        >>> windows, targets = learn.dls.one_batch()
        >>> windows.shape[:3]
        torch.Size([16, 1, 96])
    """
    if model is not None and settings.keys() & {"network", "backbone"}:
        raise EarmarkError("give either a model, or a network or backbone setting")
    custom = {} if model is None else {"network": CUSTOM, "frozen": 0}
    plan = Catalog(catalog).exactly(recipe, **custom | settings)
    if len(plan.recipes) > 1:
        raise EarmarkError(f"{recipe} is an ensemble, and a learner trains one recipe: {some(plan.by_name)}")
    roots = [Path(root).absolute() for root in ([data] if isinstance(data, str | PathLike) else data)]
    corpus = load_corpus(roots, plan, Choices.parse(columns, tables))
    check_fold(fold, expected_folds(corpus))
    dataset = prepare(corpus, plan_for_labels(plan, corpus).features)
    for note in dataset.notes():
        say(note)
    return make_learner(dataset, plan.recipes[0], fold, model=model, show_epochs=True)


def finish(learn: AudioLearner, folder: AnyPath, *, report: bool = True) -> Run:
    """Make a whole run from a fitted `learner`: its model file, scores, report and any submission.

    The network is saved as it now is, so `tag`, `scan`, `blend` and `kernel` need none of your code. The run records
    the rates, loss and callbacks of every fit.

    Args:
        learn: From `earmark.learner`, fitted in any way.
        folder: A new folder, or one that holds other folds of the same experiment.
        report: False leaves out `report.html` and the notebooks behind it, which take most of the time.

    Example:
        >>> learn = earmark.learner("clips", epochs=2)
        >>> with learn.no_bar(), learn.no_logging():
        ...     learn.fit_one_cycle(2, 1e-3)
        >>> earmark.finish(learn, "runs/by-hand", report=False).finished_folds
        [1]
    """
    if not isinstance(learn, AudioLearner):
        raise EarmarkError("finish needs a Learner from earmark.learner, which knows the data and the feature")
    if not learn.history.rows:
        raise EarmarkError("this Learner has not finished an epoch yet; fit it first")
    folder, corpus = Path(folder), learn.dataset.corpus
    if exam := load_exam(corpus.root):
        check_tags_fit(corpus.tags, exam)
    asked = _asked_recipe(learn)
    run = Run.start(folder.absolute(), Plan.of(asked), learn.dataset)
    with locked(folder):
        if not run.finished_folds:
            run = _describing(run, learn)
        job = run.job(fold=learn.fold)
        try:
            _finish_job(job, learn)
        except EarmarkError:
            if not run.finished_folds:  # so that a mended network can use the folder
                (folder / RECORD).unlink()
            raise
        if report:
            _finish_with_report(run, submits=exam is not None)
        else:
            for outdated in (folder / "report.html", run.notebook("04_ensemble")):
                outdated.unlink(missing_ok=True)
            save_ensemble(run, load_ensemble(run))
            if exam:
                submit_run(run, exam)
    return Run(folder)


def _asked_recipe(learn: AudioLearner) -> Recipe:
    """With a changed loss or network marked, so that `train` never adds folds that lack the change."""
    loss = {} if isinstance(learn.loss_func, RecipeLoss) else {"loss": CUSTOM}
    network = {} if learn.has_recipes_layers else {"network": CUSTOM, "backbone": ""}
    return learn.asked_recipe.model_copy(update=loss | network)


def _describing(run: Run, learn: AudioLearner) -> Run:
    """The run, with the epochs and the peak rate that were really used in place of the recipe's."""
    fits, (recipe,) = [fit for fit in learn.history.fits if "rates" in fit], run.plan.recipes
    if len(fits) == 1 and fits[0]["epochs"] == recipe.epochs and fits[0]["schedule"] == "recipe":
        rate = learn.lr
    else:
        rate = max(fit["rates"][1] for fit in fits) or recipe.learning_rate
    real = recipe.model_copy(update={"epochs": len(learn.history.rows), "learning_rate": float(rate)})
    return Run.create(run.folder, run.record.model_copy(update={"plan": Plan.of(real), "asked": run.asked}))


def _finish_job(job: Job, learn: AudioLearner) -> None:
    """Nothing is overwritten. The same network again is allowed, so that an interrupted `finish` can be repeated."""
    if not job.finished:
        job.finish(learn)
    elif not np.allclose(job.scores, score_validation(learn), atol=1e-5):
        run_folder = job.folder.parents[2]
        raise EarmarkError(f"{run_folder} already holds another network for fold {job.fold}; choose another folder")


def _finish_with_report(run: Run, submits: bool) -> None:
    page = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, JOB_PAGE)])
    page.cells[0].metadata["tags"] = ["parameters"]
    page.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    with tempfile.TemporaryDirectory() as scratch:
        nbformat.write(page, Path(scratch) / "job.ipynb")
        pages = [
            Step(str(job), "job", output, {"run": str(run.folder), "fold": job.fold}, folder=Path(scratch))
            for job in run.jobs(run.finished_folds)
            if not (output := run.notebook(job.notebook_name)).exists()
        ]
        finish_run(run, LocalExecutor(), [[*looking_steps(run), *pages]], 0 if submits else None)
