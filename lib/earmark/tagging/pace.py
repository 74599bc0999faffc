"""Keeping a submission within a time limit, by going on with a smaller model."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from earmark.messages import counted
from earmark.recipes.settings import Fusion
from earmark.scoring.fusion import shares, without
from earmark.tagging.model_file import Header, Weights
from earmark.tagging.tagger import Tagger

RECENT_BATCHES = 15  # whose median time counts, so that one stall drops nothing


def _member_shares(fusion: Fusion) -> dict[str, float]:
    return {
        name: share * within
        for part, share in zip(fusion.parts, shares(fusion), strict=True)
        for name, within in ({part: 1.0} if isinstance(part, str) else _member_shares(part)).items()
    }


def smaller(header: Header) -> Header | None:
    """The model with half its folds or, once it has one, without the member that weighs least.

    Folds go first, since members differ more from each other.
    """
    if header.folds[1:]:
        return header.halved()
    weights = _member_shares(header.plan.fusion)
    if not (fusion := without(header.plan.fusion, min(reversed(weights), key=weights.__getitem__))):
        return None
    recipes = tuple(recipe for recipe in header.plan.recipes if recipe.name in fusion.members)
    return header.model_copy(update={"plan": header.plan.model_copy(update={"recipes": recipes, "fusion": fusion})})


class Pace:
    """Hands out batches of like size until `deadline`, a time on `clock`, each with a model that will finish by then.

    Attributes:
        notes: What was given up, for the user.
    """

    def __init__(
        self, weights: Weights, fast: bool, deadline: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.weights, self.fast, self.deadline, self.clock = weights, fast, deadline, clock
        self.notes: list[str] = []

    def keep[Batch](self, tagger: Tagger, batches: Sequence[Batch]) -> Iterator[tuple[Tagger, Batch]]:
        """Each batch with its model. It stops early if even the smallest model runs out of time."""
        seconds: list[float] = []
        for done, batch in enumerate(batches):
            left, each = self.deadline - self.clock(), statistics.median_low(seconds[-RECENT_BATCHES:] or [0])
            if left <= 0:
                return
            # A model's first batch also builds its filters and kernels, so it alone says little.
            is_late = each * (len(batches) - done if seconds[1:] else 1) > left
            if is_late and (cheaper := self._cheaper(tagger.header)):
                tagger, seconds = cheaper, []
                size = f"{counted(len(tagger.plan.recipes), 'member')} and {counted(len(tagger.header.folds), 'fold')}"
                mode = ", with --fast" if self.fast else ""
                self.notes.append(f"Short of time at {done / len(batches):.0%}, it went on with {size}{mode}")
            began = self.clock()
            yield tagger, batch
            seconds.append(self.clock() - began)

    def _cheaper(self, header: Header) -> Tagger | None:
        if reduced := smaller(header):
            return Tagger(reduced, self.weights, self.fast)
        if self.fast:
            return None
        self.fast = True
        return Tagger(header, self.weights, fast=True)
