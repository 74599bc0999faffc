"""How Jupyter starts and stops a notebook's kernel: in this very interpreter, whatever its `python3` kernel may be."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty
from typing import Any

from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner

from earmark.execution.child import PARENT_VARIABLE, WATCH_SECONDS
from earmark.execution.kernel import run_forked_kernel
from earmark.execution.warm import WarmProcess

PROGRAM = (sys.executable, "-P", "-m", "earmark.execution.kernel")
OPTIONS = ("-f", "{connection_file}", "--HistoryManager.enabled=False", "--log-level=ERROR")
RECONNECT_MILLISECONDS = 10  # zmq's 100 is longer than a fork takes to listen
OUTPUT_SECONDS = 0.05


class PromptClient(AsyncKernelClient):
    """Jupyter's own client also waits for the kernel to fall silent. papermill passes over stray messages anyway."""

    def start_channels(self, *arguments: Any, **options: Any) -> None:
        self.context.reconnect_ivl = RECONNECT_MILLISECONDS
        super().start_channels(*arguments, **options)

    async def wait_for_ready(self, timeout: float | None = None) -> None:
        """Until the kernel answers, and its outputs arrive too."""
        while await self._async_is_alive():
            self.kernel_info()
            with suppress(Empty):
                await self.get_shell_msg(timeout=1)
                await self.get_iopub_msg(timeout=OUTPUT_SECONDS)
                return
        raise RuntimeError("its kernel died as it started")


class Forker(LocalProvisioner):
    """Gets its kernel from the warm process."""

    process: Any
    warm: WarmProcess
    variables: Mapping[str, str]
    niceness: int

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        self.process = self.warm.start(self.variables, run_forked_kernel, cmd[len(PROGRAM) :])
        self.pid = self.pgid = self.process.pid
        os.setpriority(os.PRIO_PROCESS, self.pid, os.getpriority(os.PRIO_PROCESS, 0) + self.niceness)
        return self.connection_info

    async def kill(self, restart: bool = False) -> None:
        await super().kill(restart)
        if self.process:
            self.process.wait()  # sooner than Jupyter's polling would notice


@contextmanager
def kernel_manager(
    variables: Mapping[str, str], stopped: Callable[[], bool], warm: WarmProcess | None, niceness: int
) -> Iterator[type[AsyncKernelManager]]:
    """Its kernel has these `variables`, is forked from `warm` if that is given, and is killed once `stopped()`."""
    managers: list[Any] = []
    over = threading.Event()
    env = {name: value.replace("$", "$$") for name, value in variables.items()}  # Jupyter fills in $NAME
    spec = KernelSpec(argv=[*PROGRAM, *OPTIONS], env=env | {PARENT_VARIABLE: str(os.getpid())}, language="python")

    class ThisPython(AsyncKernelManager):
        kernel_spec = spec

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            managers.append(self)
            if warm:
                forker = Forker(kernel_spec=spec, parent=self)
                forker.warm, forker.variables, forker.niceness = warm, variables, niceness
                self.client_factory, self.provisioner = PromptClient, forker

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
