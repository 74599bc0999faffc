"""Running the project's notebooks through papermill."""

import logging
import sys
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from earmark.errors import EarmarkError
from earmark.files import project_folder

OUTPUT_WAIT_SECONDS = 600  # papermill's 4 s is too short on a busy machine


class ThisPython(AsyncKernelManager):
    """Starts this very interpreter, whatever the `python3` kernel on the machine may be."""

    @property
    def kernel_spec(self) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*argv, "--HistoryManager.enabled=False", "--log-level=ERROR"], language="python")


def _literal(path: Path) -> str:
    return str(path).replace("{", "{{").replace("}", "}}")  # papermill formats its paths


def execute(notebook: str, output: Path, parameters: dict[str, Any], label: str) -> None:
    """Run one notebook. `output` appears only on success; until then the notebook is `*.unfinished.ipynb`."""
    unfinished = output.with_suffix(".unfinished.ipynb")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.unlink(missing_ok=True)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # failures are reported below, in one line
    try:
        papermill.execute_notebook(
            _literal(project_folder("notebooks") / f"{notebook}.ipynb"),
            _literal(unfinished),
            parameters,
            progress_bar=False,
            start_timeout=OUTPUT_WAIT_SECONDS,
            iopub_timeout=OUTPUT_WAIT_SECONDS,
            kernel_manager_class=ThisPython,
            shutdown_kernel="immediate",  # a graceful one is slower, and prints a traceback after Ctrl-C
        )
    except papermill.PapermillExecutionError as error:
        reason = (error.evalue.strip().splitlines() or [error.ename])[-1].strip()
        raise EarmarkError(f"{label} failed: {reason} (see {unfinished})") from None
    except DeadKernelError:
        raise EarmarkError(f"{label} failed: its kernel died, perhaps for want of memory (see {unfinished})") from None
    unfinished.replace(output)
