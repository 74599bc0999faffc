"""The demo: the whole pipeline on a generated competition that lives inside the run folder."""

from pathlib import Path

from earmark.data.demo import generate_competition
from earmark.recipes.catalog import Catalog
from earmark.runs.request import train
from earmark.runs.run import Run, refuse_other_run

RECIPE = "demo"
FOLDS = (1, 2)


def demo_data(run: Path) -> Path:
    return generate_competition(run / "data")


def run_demo(folder: Path) -> Run:
    refuse_other_run(folder, Catalog().plan(RECIPE))
    return train(demo_data(folder), folder, RECIPE, FOLDS)
