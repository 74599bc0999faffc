"""The commands that make runs."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import CatalogFile, Columns, Data, Folds, RunFolder, Settings, Tables

app = typer.Typer()


@app.command()
def demo(output: RunFolder = Path("runs/demo")) -> None:
    """Run the whole pipeline on a small generated competition."""
    from earmark.runs.demo import run_demo
    from earmark.runs.results import summary

    print(summary(run_demo(output)))


@app.command()
def train(
    data: Data,
    output: RunFolder,
    recipe: Annotated[str | None, Option(help="A recipe or an ensemble; see `earmark recipes`.")] = None,
    folds: Folds = None,
    settings: Settings = None,
    catalog: CatalogFile = None,
    jobs: Annotated[int | None, Option(min=1, help="Jobs side by side. Default: chosen from the hardware.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")] = None,
    columns: Columns = None,
    tables: Tables = None,
    start_from: Annotated[
        Path | None, Option(metavar="MODEL", help="Continue from this model, or from yamnet.")
    ] = None,
    notebooks: Annotated[Path | None, Option(metavar="FOLDER", help="Run your edited copies of the notebooks.")] = None,
    time: Annotated[str | None, Option(help="Train the best model that fits in this time, such as 10m.")] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also learn from these recordings, by pseudo-labels.")
    ] = None,
) -> None:
    """Train, fuse, report and submit. Run the same command again to resume."""
    from earmark.execution.warm import warm_kernels

    with nullcontext() if start_from else warm_kernels():  # first, so that both processes import at once
        from earmark.labels.choices import Choices
        from earmark.recipes.catalog import parse_settings
        from earmark.runs.request import Request, train_request
        from earmark.runs.results import summary

        choices = Choices.parse(columns, tables)
        request = Request(
            recipe, catalog, parse_settings(settings or []), choices, start_from, notebooks, time, unlabelled
        )
        print(summary(train_request(data, output, request, folds or [], jobs, scheduler)))


@app.command()
def blend(
    runs: Annotated[list[Path], Argument(help="Finished runs on the same clips and folds.")],
    output: RunFolder,
    fusion: Annotated[str, Option(help="mean, geometric, fitted or fitted-geometric.")] = "mean",
    weights: Annotated[str | None, Option(help="One weight a run, such as 0.7,0.3.")] = None,
) -> None:
    """Fuse finished runs into a new run, without training again."""
    from earmark.runs.blend import blend as blend_runs
    from earmark.runs.results import summary

    print(summary(blend_runs(runs, output, fusion, weights)))
