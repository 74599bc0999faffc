"""A user's edited copies of the notebooks, which a run uses in place of earmark's."""

import json
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.execution.notebooks import notebook_source, overruled_parameters
from earmark.files import digest_of, shipped_notebooks
from earmark.messages import say, some
from earmark.runs.run import Run


def _code(path: Path) -> list[str]:
    import nbformat  # beside JupyterLab, this import takes a second

    try:
        cells = nbformat.read(path, as_version=4).cells
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise EarmarkError(f"{path} is not a notebook") from None
    if not any("parameters" in cell.metadata.get("tags", []) for cell in cells):
        raise EarmarkError(f"{path} has no cell tagged `parameters`, so it cannot be told which run to work on")
    return [cell.source for cell in cells if cell.cell_type == "code"]


def check_notebooks(folder: Path) -> None:
    """The folder must hold a copy of at least one notebook, under its own name."""
    names = [path.name for path in shipped_notebooks()]
    if not (copies := [folder / name for name in names if (folder / name).is_file()]):
        raise EarmarkError(f"{folder} holds none of {some(names, 6)}; `earmark notebooks FOLDER` copies them")
    for copy in copies:
        _code(copy)
    say(f"Running {some((copy.name for copy in copies), 6)} from {folder}")
    for copy in copies:
        if overruled := overruled_parameters(copy):
            say(f"The command decides {some(overruled, 6)}, whatever {copy.name} sets")


def _training_digest(folder: Path | None) -> str:
    """Names the code of the training notebook; empty for earmark's own."""
    edited, shipped = (_code(notebook_source("03_train", place)) for place in (folder, None))
    return "" if edited == shipped else digest_of(json.dumps(edited).encode())


def with_notebooks(run: Run, folder: Path | None) -> Run:
    """The run, now remembering the folder. All its jobs must be trained by the same code."""
    if folder is None:
        return run
    digest, jobs = _training_digest(folder), run.jobs(run.folds)
    if digest != run.record.training_digest:
        if any(job.finished for job in jobs):
            raise EarmarkError(f"{run.folder} was trained by another version of 03_train; choose another folder")
        for job in jobs:
            job.tidy()
    changes = {"notebooks": folder.absolute(), "training_digest": digest}
    return Run.create(run.folder, run.record.model_copy(update=changes))
