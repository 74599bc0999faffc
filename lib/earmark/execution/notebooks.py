"""Running the project's notebooks through papermill."""

import ast
import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError
from earmark.execution.warm import expect_training, warm_process
from earmark.files import project_folder

OUTPUT_WAIT_SECONDS = 600  # papermill's 4 s is too short on a busy machine


@dataclass(frozen=True)
class Step:
    """One notebook to run. `phases` are estimated seconds, whose progress the notebook leaves in `progress_file`."""

    label: str
    notebook: str
    output: Path
    parameters: dict[str, Any]
    phases: dict[str, float] = field(default_factory=dict)
    progress_file: Path | None = None
    log: Path | None = None
    trains: bool = False  # so it goes to the executor; the others are light, and run where the command does
    folder: Path | None = None  # whose copy of the notebook runs, if it has one
    niceness: int = 0  # how far a forked kernel gives way to others


def notebook_source(name: str, folder: Path | None) -> Path:
    """The user's copy of a notebook, or else earmark's own."""
    copy = folder and folder / f"{name}.ipynb"
    return copy if copy and copy.is_file() else project_folder("notebooks") / f"{name}.ipynb"


def _is_edited(source: Path) -> bool:
    shipped = notebook_source(source.stem, None)
    return shipped.is_file() and shipped.read_bytes() != source.read_bytes()


def _parameters(notebook: Path) -> dict[str, str]:
    """Each one's value, as code. papermill's own inspection skips a line with `=` in a string."""
    cells = json.loads(notebook.read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    return dict(re.findall(r"^(\w+) *= *(.*)", code, re.MULTILINE))


def overruled_parameters(source: Path) -> dict[str, Any]:
    """Those that a user's copy sets for running by hand, though they describe the run; each with its usual value."""
    if not _is_edited(source):
        return {}
    usual, edited = _parameters(notebook_source(source.stem, None)), _parameters(source)
    names = [name for name in usual if name in edited and (name == "data" or source.stem == "03_train")]
    return {name: ast.literal_eval(usual[name]) for name in names if edited[name] != usual[name]}


def import_ahead() -> None:
    """Load what runs the notebooks and makes their report, while this process would only wait."""
    for module in ("papermill", "earmark.execution.managers"):
        import_module(module)
    import_module("earmark.report.page").html_exporter()


def _literal(path: Path) -> str:
    return str(path).replace("{", "{{").replace("}", "}}")  # papermill formats its paths


def execute(step: Step, variables: Mapping[str, str], stopped: Callable[[], bool]) -> None:
    """Run one notebook, killing its kernel once `stopped()`. Until it succeeds, it is `*.unfinished.ipynb`."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    from earmark.execution.managers import kernel_manager

    source = notebook_source(step.notebook, step.folder)
    # A user's notebook may set things up before its imports, so it gets a kernel that has made none.
    warm = None if _is_edited(source) else warm_process()
    if warm and step.trains:
        expect_training()
    unfinished = step.output.with_suffix(".unfinished.ipynb")
    step.output.parent.mkdir(parents=True, exist_ok=True)
    step.output.unlink(missing_ok=True)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures are reported below, in one line
    try:
        with kernel_manager(variables, stopped, warm, step.niceness) as manager:
            papermill.execute_notebook(
                _literal(source),
                _literal(unfinished),
                overruled_parameters(source) | step.parameters,
                progress_bar=False,
                start_timeout=OUTPUT_WAIT_SECONDS,
                iopub_timeout=OUTPUT_WAIT_SECONDS,
                kernel_manager_class=manager,
                shutdown_kernel="immediate",  # a graceful one is slower
            )
    except papermill.PapermillExecutionError as error:
        reason = (error.evalue.strip().splitlines() or [error.ename])[-1].strip()
    except DeadKernelError:
        reason = "it was stopped" if stopped() else "its kernel died, perhaps for want of memory; try --jobs 1"
    except (OSError, RuntimeError) as error:  # the disk is full, or the kernel died as it started
        reason = getattr(error, "strerror", None) or str(error)
    else:
        unfinished.replace(step.output)
        return
    raise EarmarkError(f"{step.label} failed: {reason} (see {unfinished})")
