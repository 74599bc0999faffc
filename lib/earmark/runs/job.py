"""One recipe trained on one fold, and the files that it leaves."""

import io
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from earmark.data.tables import read_written, write_table
from earmark.errors import EarmarkError
from earmark.execution.logs import log_line
from earmark.files import write_whole
from earmark.messages import say
from earmark.recipes.settings import ALL_DATA, CUSTOM, HEAD, Plan, Recipe

if TYPE_CHECKING:
    from earmark.features.dataset import Dataset
    from earmark.training.batches import Batches

START_FILE = "start.safetensors"  # in the run folder: a copy of the model whose networks it fine-tunes
PROGRESS_SECONDS = 1
CHECKED_CLIPS, CHECK_TOLERANCE = 8, 0.005


class Job:
    def __init__(self, run_folder: Path, recipe: Recipe, fold: int) -> None:
        self.recipe, self.fold = recipe, fold
        self.fold_name = "all" if fold == ALL_DATA else fold
        self.folder = run_folder / "jobs" / recipe.name / f"fold-{self.fold_name}"
        self.model = self.folder / "model.safetensors"
        self.start = run_folder / START_FILE
        self.oof = self.folder / "oof.csv"
        self.progress_file = self.folder / "progress.json"
        self.checkpoint = self.folder / "checkpoint.safetensors"
        self.log = self.folder / "log.txt"
        self.notebook_name = f"03_train-{recipe.name}-fold-{self.fold_name}"
        self._done: dict[str, float] = {}
        self._reported = time.monotonic()

    def __str__(self) -> str:
        return f"{self.recipe.name}, fold {self.fold_name}"

    @property
    def finished(self) -> bool:
        return self.model.exists()  # written last

    def report(self, done: float, phase: str = "training") -> None:
        """Leave the progress in a file, where the terminal reads it. Cell output would flood the notebook."""
        self._done[phase] = done
        if time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            write_whole(self.progress_file, json.dumps(self._done))

    def learner(self, dataset: "Dataset", until: float | None = None) -> Any:
        """A fastai `Learner` that reports to this job's folder, and resumes from its checkpoint.

        With `until`, a time as `time.time` gives it, its epochs grow or shrink so that the fit ends then.
        """
        from earmark.training.learner import make_learner
        from earmark.training.pace import Pace

        if self.recipe.network == HEAD:
            raise EarmarkError("heads are solved for by `earmark train --start-from`, and have no learner")
        if self.finished:
            say(f"{self} has finished, and is only shown. To train a changed network or loss, name a new `run`.")
        start = self.start if self.start.exists() else None
        learn = make_learner(dataset, self.recipe, self.fold, self.report, self.checkpoint, start)
        if until:
            learn.add_cb(Pace(until))
        learn.history.note = lambda line: log_line(self.log, line)
        return learn

    def train(self, dataset: "Dataset") -> None:
        """Train and finish the job just as its recipe says."""
        if self.recipe.encoder:
            from earmark.runs.probes import solve_jobs

            return solve_jobs([self], dataset)
        learn = self.learner(dataset)
        learn.fit(self.recipe.epochs)
        self.finish(learn)

    def finish(self, learn: Any) -> None:
        """Score the validation clips with a fitted `Learner`, and keep its results."""
        from earmark.networks import count_parameters
        from earmark.training.learner import validate

        began = time.monotonic()
        scores, frames = validate(learn, lambda done: self.report(done, "validation"))
        unchecked = self.folder / ".model.partial"
        try:
            self._save_network(unchecked, learn, scores)
            write_whole(self.folder / "fits.json", json.dumps(learn.history.fits, indent=1))
            cost = {"parameters": count_parameters(learn.model), "seconds": learn.seconds + time.monotonic() - began}
            self.save_results(scores, frames, learn.history.table(), cost)
            unchecked.replace(self.model)
        finally:
            unchecked.unlink(missing_ok=True)
        self.tidy()

    def save_results(
        self, scores: pd.DataFrame, frames: Sequence[sparse.csr_array], history: pd.DataFrame, cost: dict[str, float]
    ) -> None:
        """All but the model, which marks the job as finished."""
        if self.fold != ALL_DATA:
            write_table(scores, self.oof)
        if frames and self.fold != ALL_DATA:
            self._save_frames(frames)
        write_whole(self.folder / "history.csv", history.to_csv(index=False))
        write_whole(self.folder / "cost.json", json.dumps(cost))

    def _save_network(self, path: Path, learn: Any, scores: pd.DataFrame) -> None:
        """As plain weights if the recipe's network gives the same scores with them, and else as an ONNX graph."""
        from earmark.networks.portable import portable_state
        from earmark.tagging.model_file import Header, save_model
        from earmark.tagging.recording import saved_state

        recipe, validation = self.recipe, learn.dls.valid.batches
        header = Header(tags=tuple(scores.columns), plan=Plan.of(recipe), folds=(self.fold,))

        def save(state: dict[str, Any]) -> None:
            save_model(path, header, {(recipe.name, self.fold): state})
            self._check_saved(path, validation, scores)

        if recipe.network != CUSTOM and learn.has_recipes_layers:
            with suppress(EarmarkError):
                return save(saved_state(learn.model, recipe))
        save(portable_state(learn.model, recipe.feature.bins, recipe.windows.widths))

    def _check_saved(self, path: Path, validation: "Batches", scores: pd.DataFrame) -> None:
        """Load the model file as `tag` would, and hold it against the scores of the network that was trained."""
        from earmark.tagging.model_file import load_model
        from earmark.tagging.parts import saved_networks
        from earmark.training.validation import validate_network

        rows = np.unique(np.linspace(0, len(scores) - 1, CHECKED_CLIPS).astype(int))
        stored = load_model(path)
        try:
            (network,) = saved_networks(*stored, self.recipe)
            again = validate_network(network, validation.chosen(rows)).scores
        except (EarmarkError, RuntimeError) as error:
            raise EarmarkError(f"the network does not run from its model file, so it was not saved: {error}") from error
        if not np.allclose(again, scores.iloc[rows], rtol=CHECK_TOLERANCE, atol=CHECK_TOLERANCE / 10):
            raise EarmarkError(
                "the network gives other scores from its model file, so it was not saved; in eval mode, a window's "
                "logits must not depend on chance, on earlier calls or on the rest of the batch"
            )

    def _save_frames(self, frames: Sequence[sparse.csr_array]) -> None:
        joined, content = sparse.vstack(frames, format="csr"), io.BytesIO()
        shape, lengths = joined.shape, [matrix.shape[0] for matrix in frames]
        np.savez_compressed(
            content, data=joined.data, indices=joined.indices, indptr=joined.indptr, shape=shape, lengths=lengths
        )
        write_whole(self.folder / "frames.npz", content.getvalue())

    @property
    def frames(self) -> list[sparse.csr_array]:
        """The scores per frame of the annotated validation clips, in the order of their names."""
        with np.load(self.folder / "frames.npz") as saved:
            joined = sparse.csr_array((saved["data"], saved["indices"], saved["indptr"]), shape=tuple(saved["shape"]))
            return [joined[start:stop] for start, stop in pairwise(np.cumsum([0, *saved["lengths"]]))]

    def tidy(self) -> None:
        """Remove what only an unfinished job needs."""
        for path in (self.checkpoint, self.progress_file, *self.folder.glob(".*.partial")):
            path.unlink(missing_ok=True)

    @property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "history.csv")

    @property
    def fits(self) -> list[dict[str, Any]]:
        """Each fit's epochs, rates, loss, optimiser and callbacks. A job of format 2 kept none."""
        path = self.folder / "fits.json"
        return json.loads(path.read_bytes()) if path.exists() else []

    @property
    def cost(self) -> dict[str, float]:
        return json.loads((self.folder / "cost.json").read_bytes())

    @property
    def scores(self) -> pd.DataFrame:
        """The validation clips' scores, clips by tags."""
        return read_written(self.oof).astype(float)
