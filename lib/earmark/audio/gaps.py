"""Stretches of a recording that cannot be decoded, and how to tell the user about them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from earmark.messages import some


class Gap(NamedTuple):
    """Damage from `start`, read as `seconds` of silence.

    The length is `exact` where the format tells it, and `estimated` where it does not. At an `end`, nothing follows.
    """

    seconds: float
    kind: Literal["exact", "estimated", "end"] = "exact"
    start: float = 0.0

    @property
    def stop(self) -> float:
        return self.start + self.seconds

    def overlap(self, start: float, stop: float) -> float:
        """How many seconds of the gap lie between two times."""
        return max(0.0, min(stop, self.stop) - max(start, self.start))

    def __str__(self) -> str:
        if self.kind == "end":
            return f"cut short at {self.start:.2f} s"
        if self.kind == "estimated":
            return f"damaged at {self.start:.2f} s (later times may be off)"
        return f"damaged from {self.start:.2f} to {self.stop:.2f} s (read as silence)"


CUT_SHORT = Gap(0.0, "end")


def describe_gaps(name: object, gaps: Iterable[Gap]) -> str:
    """One line that names the file and the times of its first few gaps."""
    return f"{name} is {some(dict.fromkeys(map(str, sorted(gaps, key=lambda gap: gap.start))))}"
