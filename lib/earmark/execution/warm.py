"""A process that imports the notebooks' libraries once, while the command is busy, and from which kernels are forked.

Only on Linux, where forking is safe. Elsewhere each kernel imports for itself.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from earmark.execution import forks
from earmark.execution.child import Answer, Child

FOR_KERNELS = (
    *("ipykernel.kernelapp", "ipykernel.debugger", "matplotlib.pyplot", "matplotlib.backends.backend_agg"),
    *("earmark.runs.parameters", "earmark.report.findings", "earmark.report.verdict"),
)
FOR_MODELS = ("earmark.tagging.submit", "earmark.tagging.recording", "torch.onnx", "onnx", "onnxruntime")
FOR_TRAINING = ("earmark.training.learner", "earmark.report.training", "earmark.runs.trial", "torch._dynamo", "timm")


class WarmProcess:
    """Any thread may use it. Requests are served in the order in which they were made."""

    def __init__(self) -> None:
        self._child = Child({"PYDEVD_DISABLE_FILE_VALIDATION": "1"}, like_a_kernel=True)
        self._requests = ThreadPoolExecutor(1)
        self.load(FOR_KERNELS, use_torch=False)
        self.load(FOR_MODELS)

    def load(self, modules: Sequence[str], use_torch: bool = True) -> None:
        """Begin to import these, without waiting."""
        self._requests.submit(self._child.call, forks.load, modules, use_torch)

    def ask(self, work: Callable[..., Any], *arguments: Any) -> Answer:
        """Call `work` in the warm process itself."""
        return self._requests.submit(self._child.call, work, *arguments).result()

    def call(self, work: Callable[..., Any], *arguments: Any) -> Answer:
        """Call `work` in a fork that ends with it."""
        answer = self.ask(forks.answer_in_fork, _surroundings({}), work, *arguments)
        return answer.result or answer

    def start(self, variables: Mapping[str, str], work: Callable[[Sequence[str]], None], argv: Sequence[str]) -> "Fork":
        """Leave `work` running in a fork, with these added to its environment."""
        answer = self.ask(forks.fork, _surroundings(variables), work, argv)
        return Fork(self, answer.unwrap("the process that starts kernels died, perhaps for want of memory"))

    def close(self) -> None:
        """Kill it, and so its forks."""
        self._child.close()
        self._requests.shutdown(cancel_futures=True)


def _surroundings(variables: Mapping[str, str]) -> forks.Surroundings:
    threads = variables.get("OMP_NUM_THREADS")
    return forks.Surroundings(os.getcwd(), {**os.environ, **variables}, int(threads) if threads else None)  # noqa: PTH109


class Fork:
    """As much of a `subprocess.Popen` as Jupyter needs to look after a kernel."""

    stdin = stdout = stderr = None

    def __init__(self, parent: WarmProcess, pid: int) -> None:
        self.parent, self.pid = parent, pid
        self.returncode: int | None = None

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            pid, status = self.parent.ask(os.waitpid, self.pid, options).result or (self.pid, 1)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def send_signal(self, number: int) -> None:
        if self.returncode is None:  # else its id may be another process's by now
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


_uses: list[WarmProcess] = []  # the one process, once for each `warm_kernels` that any thread is in
_USES_LOCK = threading.Lock()


def warm_process() -> WarmProcess | None:
    """That of the enclosing `warm_kernels`, if any."""
    return next(iter(_uses), None)


def expect_training() -> None:
    """Have the warm process, if there is one, begin to import what training needs."""
    if process := warm_process():
        process.load(FOR_TRAINING)


@contextmanager
def warm_kernels() -> Iterator[None]:
    """Within it, kernels start at once. Enter it as early as can be; entering it again costs nothing."""
    if sys.platform != "linux":
        yield
        return
    with _USES_LOCK:
        _uses.append(process := warm_process() or WarmProcess())
    try:
        yield
    finally:
        with _USES_LOCK:
            _uses.pop()
            if not _uses:
                process.close()
