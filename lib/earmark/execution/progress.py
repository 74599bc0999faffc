"""One progress bar, and the time left, for a whole run."""

import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

from earmark.execution.notebooks import Step
from earmark.messages import duration, say

NOTEBOOK_SECONDS = 2 if sys.platform == "linux" else 6  # starting a kernel, forked or afresh, and plotting
LOG_SECONDS = 30
TRUST_SECONDS = 60  # the estimate counts as this much evidence against the clock


def _seconds(step: Step) -> float:
    return NOTEBOOK_SECONDS + sum(step.phases.values())


def _seconds_done(step: Step, elapsed: float) -> float:
    if step.progress_file is None:
        return min(elapsed, _seconds(step))
    shares = {}
    with suppress(OSError):
        shares = json.loads(step.progress_file.read_bytes())
    return min(elapsed, NOTEBOOK_SECONDS) + sum(step.phases.get(name, 0) * done for name, done in shares.items())


class RunProgress:
    """A bar in a terminal; a line per step, and one now and then, in a log."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps, self.total = steps, sum(map(_seconds, steps))
        self.started = self.logged = time.monotonic()
        self.finished, self.live = 0.0, sys.stderr.isatty()
        self.running: dict[str, tuple[Step, float]] = {}
        layout = "{desc} |{bar}| run {percentage:.0f}% done{postfix}"
        self.bar = tqdm(total=self.total, bar_format=layout, leave=False, disable=not self.live)

    def _label(self, step: Step) -> str:
        return f"[{self.steps.index(step) + 1}/{len(self.steps)}] {step.label}"

    def begin(self, step: Step) -> None:
        self.running[step.label] = step, time.monotonic()
        self.show(self._label(step))

    def end(self, step: Step) -> None:
        _, began = self.running.pop(step.label)
        self.finished += _seconds(step)
        if self.live:  # in place of the bar
            say(f"{self._label(step)}: {duration(time.monotonic() - began)}")

    def show(self, news: str = "") -> None:
        now, running = time.monotonic(), list(self.running.values())
        if not (running and (self.live or news or now - self.logged > LOG_SECONDS)):
            return
        done = self.finished + sum(_seconds_done(step, now - began) for step, began in running)
        pace = (now - self.started + TRUST_SECONDS) / (done + TRUST_SECONDS)
        left = f"about {duration(max(1, self.total - done) * pace)} left"
        label = news or self._label(running[0][0]) + (f" and {len(running) - 1} more" if running[1:] else "")
        if self.live:
            self.bar.n, self.bar.desc = min(done, self.total), label
            self.bar.set_postfix_str(left)
        else:
            self.logged = now
            say(f"{label}: run {done / self.total:.0%} done, {left}")
