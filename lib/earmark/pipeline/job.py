"""One recipe trained on one fold, and the files that it leaves."""

import json
import time
from pathlib import Path
from typing import Any

import pandas as pd

from earmark.data.tables import read_written, write_table
from earmark.files import write_whole
from earmark.recipes.settings import Fusion, Plan, Recipe

PROGRESS_SECONDS = 1


class Job:
    def __init__(self, run_folder: Path, recipe: Recipe, fold: int) -> None:
        self.recipe, self.fold = recipe, fold
        self.folder = run_folder / "jobs" / recipe.name / f"fold-{fold}"
        self.model = self.folder / "model.safetensors"
        self.oof = self.folder / "oof.csv"
        self.progress_file = self.folder / "progress.json"
        self.notebook_name = f"03_train-{recipe.name}-fold-{fold}"
        self._done: dict[str, float] = {}
        self._created = self._reported = time.monotonic()

    def __str__(self) -> str:
        return f"{self.recipe.name}, fold {self.fold}"

    @property
    def finished(self) -> bool:
        return self.model.exists()  # written last

    def report(self, done: float, phase: str = "training") -> None:
        """Leave the progress in a file, where the terminal reads it. Cell output would flood the notebook."""
        self._done[phase] = done
        if time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            write_whole(self.progress_file, json.dumps(self._done))

    def finish(self, learn: Any) -> None:
        """Score the validation clips with a fitted `Learner`, and keep its results."""
        from earmark.networks import count_parameters
        from earmark.tagging.model_file import Header, save_model
        from earmark.training.learner import score_validation

        scores = score_validation(learn, lambda done: self.report(done, "validation"))
        write_table(scores, self.oof)
        write_whole(self.folder / "history.csv", learn.history.table().to_csv(index=False))
        cost = {"parameters": count_parameters(learn.model), "seconds": time.monotonic() - self._created}
        write_whole(self.folder / "cost.json", json.dumps(cost))
        plan = Plan(recipes=(self.recipe,), fusion=Fusion(name=self.recipe.name, parts=(self.recipe.name,)))
        header = Header(tags=tuple(scores.columns), plan=plan, folds=(self.fold,))
        save_model(self.model, header, {(self.recipe.name, self.fold): learn.model.state_dict()})
        self.progress_file.unlink(missing_ok=True)

    @property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "history.csv")

    @property
    def cost(self) -> dict[str, float]:
        return json.loads((self.folder / "cost.json").read_bytes())

    @property
    def scores(self) -> pd.DataFrame:
        """The validation clips' scores, clips by tags."""
        return read_written(self.oof).astype(float)
