"""What happens inside the warm process: it imports libraries, and forks a copy of itself for each piece of work.

It computes nothing itself, since neither CUDA nor OpenMP's threads survive a fork.
"""

import functools
import gc
import importlib
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from earmark.execution.child import PARENT_VARIABLE, Answer, answer_of, exit_with_parent


class Surroundings(NamedTuple):
    """What a new process would inherit from the command at this moment."""

    folder: str
    environment: Mapping[str, str]
    threads: int | None = None  # None for all that there are


@functools.cache
def _usual_threads() -> int:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # so that no import can start them
    return threads


def _sees_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


@functools.cache
def _may_load_torchs_users() -> bool:
    """Where there is a GPU, importing fastai would start CUDA."""
    _usual_threads()
    return answer_in_fork(Surroundings(".", dict(os.environ)), _sees_gpu).result is False


def load(modules: Sequence[str], use_torch: bool) -> None:
    """Import them for all later forks."""
    gc.disable()  # collecting takes a quarter of the imports' time, and would make each fork copy the memory
    if use_torch and not _may_load_torchs_users():
        return
    for module in modules:
        with suppress(Exception):  # the notebook that needs it will say what is wrong
            importlib.import_module(module)


def _settle_in(surroundings: Surroundings) -> None:
    """Make this fork what a new process would be."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stderr = sys.__stderr__
    os.chdir(surroundings.folder)
    environment = dict(surroundings.environment)
    os.environ.clear()
    os.environ.update(environment)
    if surroundings.threads:  # the libraries read their variables when they were imported
        from threadpoolctl import threadpool_limits

        threadpool_limits(surroundings.threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(surroundings.threads or _usual_threads())
    gc.freeze()
    gc.enable()


def fork(surroundings: Surroundings, work: Callable[..., object], *arguments: Any) -> int:
    """Do the work in a copy of this process, which leads a process group and never outlives this one. Gives its id."""
    parent = os.getpid()
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        _settle_in(surroundings)
        os.environ[PARENT_VARIABLE] = str(parent)
        exit_with_parent()
        work(*arguments)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def answer_in_fork(surroundings: Surroundings, work: Callable[..., Any], *arguments: Any) -> Answer:
    """`fork`, and wait for what comes of it."""
    reading, writing = os.pipe()

    def reply() -> None:
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(answer_of(work, arguments), pipe)

    pid = fork(surroundings, reply)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            return pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return Answer(died=True)
    finally:
        os.waitpid(pid, 0)
