"""One progress bar, and the time left, for a whole run."""

import json
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from earmark.messages import duration, say

NOTEBOOK_SECONDS = 7  # starting a kernel, importing and plotting
LOG_SECONDS = 30
TRUST_SECONDS = 60  # the estimate counts as this much evidence against the clock


@dataclass(frozen=True)
class Step:
    """One notebook to run. `phases` are estimated seconds, whose progress the notebook leaves in `progress_file`."""

    label: str
    notebook: str
    output: str
    parameters: dict[str, Any]
    phases: dict[str, float] = field(default_factory=dict)
    progress_file: Path | None = None

    @property
    def seconds(self) -> float:
        return NOTEBOOK_SECONDS + sum(self.phases.values())

    def seconds_done(self, elapsed: float) -> float:
        if self.progress_file is None:
            return min(elapsed, self.seconds)
        shares = {}
        with suppress(OSError):
            shares = json.loads(self.progress_file.read_bytes())
        return min(elapsed, NOTEBOOK_SECONDS) + sum(self.phases.get(name, 0) * done for name, done in shares.items())


class RunProgress:
    """A bar in a terminal; a line per step, and one now and then, in a log."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.total = steps, sum(step.seconds for step in steps)
        self.started, self.done = time.monotonic(), 0.0

    def _time_left(self, done: float) -> str:
        pace = (time.monotonic() - self.started + TRUST_SECONDS) / (done + TRUST_SECONDS)
        return f"about {duration(max(1, self.total - done) * pace)} left"

    def _watch(self, step: Step, label: str, began: float, stop: threading.Event) -> None:
        done, live = self.done, sys.stderr.isatty()
        layout = "{desc} |{bar}| run {percentage:.0f}% done{postfix}"
        with tqdm(total=self.total, desc=label, bar_format=layout, leave=False, disable=not live) as bar:
            while True:
                if live:
                    bar.n = min(done, self.total)
                    bar.set_postfix_str(self._time_left(done))
                else:
                    say(f"{label}: run {done / self.total:.0%} done, {self._time_left(done)}")
                if stop.wait(0.5 if live else LOG_SECONDS):
                    break
                done = max(done, self.done + step.seconds_done(time.monotonic() - began))

    @contextmanager
    def during(self, step: Step) -> Iterator[None]:
        if step.progress_file:
            step.progress_file.unlink(missing_ok=True)  # left by an interrupted attempt
        label = f"[{self.steps.index(step) + 1}/{len(self.steps)}] {step.label}"
        began, stop = time.monotonic(), threading.Event()
        watcher = threading.Thread(target=self._watch, args=(step, label, began, stop), daemon=True)
        watcher.start()
        try:
            yield
        except KeyboardInterrupt:
            say("Stopped. The same command goes on, and skips the jobs that finished.")
            raise
        finally:
            stop.set()
            watcher.join()
        self.done += step.seconds
        if sys.stderr.isatty():  # in place of the bar
            say(f"{label}: {duration(time.monotonic() - began)}")
