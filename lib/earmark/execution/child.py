"""A Python process that answers calls from the one that started it, and never outlives it.

Not multiprocessing, which runs the user's script again and cannot start from a Dask worker.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from typing import Any, NamedTuple

import psutil

from earmark.errors import EarmarkError
from earmark.messages import say

PARENT_VARIABLE = "EARMARK_PARENT"
WATCH_SECONDS = 0.2


class Answer(NamedTuple):
    """What came of a call. It can be sent on, from a cluster's worker to the command."""

    result: Any = None
    error: Exception | None = None
    said: str = ""
    died: bool = False

    def unwrap(self, if_died: str = "a job's process died, perhaps for want of memory; try fewer --jobs") -> Any:
        """Say what the child said, then give its result or raise its error."""
        if self.said:
            say(self.said.rstrip())
        if self.died:
            raise EarmarkError(if_died)
        if self.error:
            raise self.error
        return self.result


def answer_of(work: Callable[..., Any], arguments: Sequence[Any]) -> Answer:
    """The result of the call, or its error."""
    try:
        return Answer(work(*arguments))
    except Exception as error:
        return Answer(error=error)


class Child:
    """`variables` are added to its environment. Unless it is `like_a_kernel`, it has our `sys.path` and no bars."""

    def __init__(self, variables: Mapping[str, str] | None = None, like_a_kernel: bool = False) -> None:
        ours = {} if like_a_kernel else {"PYTHONPATH": os.pathsep.join(sys.path), "TQDM_DISABLE": "1"}
        ours[PARENT_VARIABLE] = str(os.getpid())
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        environment = {**os.environ, **ours, **(variables or {})}
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def call(self, work: Callable[..., Any], *arguments: Any) -> Answer:
        """One call at a time."""
        request = pickle.dumps((work, arguments))
        try:
            self.process.stdin.write(request)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            return Answer(died=True)

    def close(self) -> None:
        """Kill it, even during another thread's call."""
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close()


def exit_with_parent() -> None:
    """End this process soon after the one that `PARENT_VARIABLE` names, even if that is killed."""
    parent = int(os.environ[PARENT_VARIABLE])

    def watch() -> None:
        while psutil.pid_exists(parent) and (os.name == "nt" or os.getppid() == parent):
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def serve() -> None:
    """The child's side."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to all, and the parent acts on it
    exit_with_parent()
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a library prints must stay out of the answers
        while True:
            work, arguments = pickle.load(sys.stdin.buffer)
            with redirect_stderr(io.StringIO()) as said:
                answer = answer_of(work, arguments)
            pickle.dump(answer._replace(said=said.getvalue()), answers)
            answers.flush()
