"""`--time`: which networks fit in it, how long they train, and when each job must end."""

import math
import re
import time
from collections.abc import Callable, Sequence

from earmark.errors import EarmarkError
from earmark.recipes.settings import Plan, Recipe

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"
CLOSING_SECONDS, CLOSING_SHARE = 5, 0.02  # for the ensemble and the report
JOB_SECONDS = 3  # to start a job and to save it
UNTIMED_WORK = 1.5  # the optimiser and the mixing, which the estimate leaves out
LEAST_SHARE = 0.15  # of its recipe, below which a network adds nothing to a probe
LEAST_EPOCHS = 6
YAMNET_COST, LARGE_ENCODER_COST = 1.5, 6  # of more heads, as multiples of the longest trial so far

Phases = Callable[[Recipe], dict[str, float]]  # the seconds of a job's training and validation


def parse_time(text: str | float) -> float:
    """Seconds, from "90s", "10m" or "1h30m". Only Python may give a bare number."""
    seconds = 0.0 if isinstance(text, str) else text
    if isinstance(text, str) and re.fullmatch(f"(?:{PART})+", typed := text.strip().lower()):
        seconds = sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(PART, typed))
    if not 0 < seconds < math.inf:
        raise EarmarkError(f"a time is a number above 0 with its unit, such as 90s, 10m or 1h30m; not {text!r}")
    return seconds


class Budget:
    """So many seconds from now."""

    def __init__(self, seconds: float) -> None:
        self.began, self.seconds = time.time(), seconds
        self.reserved = CLOSING_SECONDS + CLOSING_SHARE * seconds  # for all that follows the training
        self._asked, self._longest_trial = self.began, 0.0

    @property
    def left(self) -> float:
        return self.began + self.seconds - self.reserved - time.time()

    def has_time_for(self, probe: Recipe) -> bool:
        """It is asked before each trial but the first, and so learns how long they take."""
        now = time.time()
        self._asked, self._longest_trial = now, max(self._longest_trial, now - self._asked)
        return self.left > (YAMNET_COST if probe.uses_yamnet else LARGE_ENCODER_COST) * self._longest_trial

    def fitted(self, plan: Plan, phases: Phases, folds: int, may_drop: bool) -> tuple[Plan, list[str]]:
        """The plan with its networks' epochs scaled to the time. `may_drop` leaves out those that do not fit."""
        costs = {r.name: folds * UNTIMED_WORK * phases(r)["training"] for r in plan.networks}
        fixed = {r.name: folds * (JOB_SECONDS + 2 * phases(r)["validation"]) for r in plan.networks}
        kept = list[str]()
        for name in costs:
            needed = sum(fixed[n] + (1 if kept else LEAST_SHARE) * costs[n] for n in [*kept, name])
            if not may_drop or needed < self.left or not (kept or plan.probes):
                kept.append(name)
        scale = (self.left - sum(fixed[name] for name in kept)) / (sum(costs[name] for name in kept) or 1)
        scaled = {
            r.name: r.model_copy(update={"epochs": max(LEAST_EPOCHS, round(r.epochs * scale))}) for r in plan.networks
        }
        recipes = [scaled.get(r.name, r) for r in plan.recipes if r.encoder or r.name in kept]
        notes = [f"{name} was not trained, for want of time." for name in costs if name not in kept]
        return plan.with_members(recipes) if notes else plan.model_copy(update={"recipes": tuple(recipes)}), notes

    def ends(self, jobs: Sequence[dict[str, float]], side_by_side: int) -> list[float]:
        """When each job's fit must end, given their phases. Those that run side by side end together."""
        waves = [jobs[first : first + side_by_side] for first in range(0, len(jobs), side_by_side)]
        weights = [max(job.get("training", 0) for job in wave) for wave in waves]
        closing = [JOB_SECONDS / 2 + side_by_side * max(job.get("validation", 0) for job in wave) for wave in waves]
        free, now, ends = self.left - sum(closing), time.time(), list[float]()
        for wave, weight, pause in zip(waves, weights, closing, strict=True):
            now += free * weight / (sum(weights) or 1)
            ends += [now] * len(wave)
            now += pause
        return ends
