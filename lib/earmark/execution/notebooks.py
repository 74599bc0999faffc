"""Running the project's notebooks through papermill."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError
from earmark.execution.child import PARENT_VARIABLE
from earmark.files import project_folder

OUTPUT_WAIT_SECONDS = 600  # papermill's 4 s is too short on a busy machine
WATCH_SECONDS = 0.2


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


def notebook_source(name: str, folder: Path | None) -> Path:
    """The user's copy of a notebook, or else earmark's own."""
    copy = folder and folder / f"{name}.ipynb"
    return copy if copy and copy.is_file() else project_folder("notebooks") / f"{name}.ipynb"


@contextmanager
def _kernels(variables: Mapping[str, str], stopped: Callable[[], bool]) -> Iterator[type]:
    """A kernel manager that starts this very interpreter, whatever the machine's `python3` kernel may be."""
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import AsyncKernelManager

    managers: list[Any] = []
    over = threading.Event()

    class ThisPython(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            managers.append(self)
            argv = [sys.executable, "-P", "-m", "earmark.execution.kernel", "-f", "{connection_file}"]
            options = ["--HistoryManager.enabled=False", "--log-level=ERROR"]
            env = {name: value.replace("$", "$$") for name, value in variables.items()}  # Jupyter fills in $NAME
            env[PARENT_VARIABLE] = str(os.getpid())
            return KernelSpec(argv=[*argv, *options], env=env, language="python")

    def watch() -> None:
        while not over.wait(WATCH_SECONDS):
            if stopped():
                with suppress(AttributeError, IndexError):  # it has not started yet
                    managers[0].provisioner.process.kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield ThisPython
    finally:
        over.set()


def _literal(path: Path) -> str:
    return str(path).replace("{", "{{").replace("}", "}}")  # papermill formats its paths


def execute(step: Step, variables: Mapping[str, str], stopped: Callable[[], bool]) -> None:
    """Run one notebook, killing its kernel once `stopped()`. Until it succeeds, it is `*.unfinished.ipynb`."""
    import papermill
    from nbclient.exceptions import DeadKernelError

    unfinished = step.output.with_suffix(".unfinished.ipynb")
    step.output.parent.mkdir(parents=True, exist_ok=True)
    step.output.unlink(missing_ok=True)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures are reported below, in one line
    try:
        with _kernels(variables, stopped) as manager:
            papermill.execute_notebook(
                _literal(notebook_source(step.notebook, step.folder)),
                _literal(unfinished),
                step.parameters,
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
