"""What the benchmarks share: results that outlive a stop, tables, and training without notebooks."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd

from earmark.files import write_whole
from earmark.parallel import cores


def remembered(path: Path, measure: Callable[[], Any]) -> Any:
    """Measure once. A benchmark that is run again goes on from the first result that it lacks."""
    if not path.exists():
        write_whole(path, json.dumps(measure()))
    return json.loads(path.read_bytes())


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def earmark(*arguments: object) -> str:
    return python("-m", "earmark", *arguments)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def tuning_rows(data: Path) -> pd.DataFrame:
    """The 40 classes of ESC-50 that are not in ESC-10, less fold 5: no reported score comes from these."""
    table, reported = (pd.read_csv(data / name / "labels.csv") for name in ("esc50-16k", "esc10"))
    return table[~table.labels.isin(reported.labels) & (table.fold != 5)]


def linked_folder(folder: Path, rows: pd.DataFrame, audio: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "audio").exists():
        (folder / "audio").symlink_to(audio.resolve())
    rows.to_csv(folder / "labels.csv", index=False)
    return folder


def _validated(result: Path, data: Path, recipe_name: str, fold: int, settings: dict[str, Any]) -> dict[str, float]:
    def measure() -> dict[str, float]:
        import torch

        from earmark.data.layouts import load_corpus
        from earmark.features.dataset import prepare
        from earmark.recipes.catalog import Catalog
        from earmark.scoring.metrics import measure
        from earmark.training.learner import make_learner, score_validation

        torch.set_num_threads(1)
        recipe = Catalog().recipe(recipe_name, **settings)
        learn = make_learner(prepare(load_corpus(data), [recipe.feature]), recipe, fold)
        learn.fit(recipe.epochs)
        return measure(learn.dls.valid.truth, score_validation(learn).to_numpy())

    return remembered(result, measure)


def validate_all(jobs: Sequence[tuple[Path, Path, str, int, dict[str, Any]]]) -> list[dict[str, float]]:
    """Train each (result file, data, recipe, fold, settings) on a core of its own, and score its fold."""
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        return list(pool.map(_validated, *zip(*jobs, strict=True)))
