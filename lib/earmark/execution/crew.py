"""Processes that stay from one call to the next, so that each loads a model once. Each has its share of the machine."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from earmark.execution.cards import gpus
from earmark.execution.child import Answer, Child
from earmark.execution.machine import free_slot, share_of
from earmark.files import cache_home

IDLE_SECONDS = 60  # a worker never hears of a command that was killed, and must get its memory back all the same


class Crew:
    """As many processes as there are calls at a time."""

    def __init__(self) -> None:
        self._lock, self._dismissed = threading.RLock(), False
        self._members: dict[Child, ExitStack] = {}  # with what each holds
        self._idle: dict[Child, threading.Timer] = {}

    def call(self, threads: int, work: Callable[..., Any], *arguments: Any) -> Answer:
        """Any thread may call this. `threads` is for a process that has to be started."""
        with self._lock:
            if self._dismissed:
                return Answer(died=True)
            if self._idle:
                child, timer = self._idle.popitem()
                timer.cancel()
            else:
                child = self._hire(threads)
        answer = child.call(work, *arguments)
        with self._lock:
            if answer.died or self._dismissed:
                self._release(child)
            else:
                self._idle[child] = timer = threading.Timer(IDLE_SECONDS, self._release_if_idle, [child])
                timer.daemon = True
                timer.start()
        return answer

    def _hire(self, threads: int) -> Child:
        with ExitStack() as held:
            # Other processes' crews may be on the same GPUs.
            slot = held.enter_context(free_slot(cache_home() / ".locks")) if len(gpus()) > 1 else 0
            child = held.enter_context(closing(Child(share_of(slot, threads, gpus()))))
            self._members[child] = held.pop_all()
        return child

    def _release(self, child: Child) -> None:
        if timer := self._idle.pop(child, None):
            timer.cancel()
        self._members.pop(child, ExitStack()).close()

    def _release_if_idle(self, child: Child) -> None:
        with self._lock:
            if child in self._idle:
                self._release(child)

    def dismiss(self) -> None:
        """Kill them all, at work or not."""
        with self._lock:
            self._dismissed = True
            for child in list(self._members):
                self._release(child)
