"""What earmark says while it works. All of it goes to standard error, clear of any progress bar."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def say(message: str) -> None:
    (tqdm.write if sys.stderr.isatty() else print)(message, file=sys.stderr)


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def progress_bar(total: int | None, description: str, unit: str = "clip") -> tqdm:
    """A bar that appears once work takes a while, and writes seldom to a log or a notebook."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(total=total, desc=description, unit=unit, delay=max(1, interval), mininterval=interval)
