"""Telling what earmark wrote from what a person has made or corrected."""

from pathlib import Path


def is_untouched(path: Path) -> bool:
    """Whether the file is a model's output that nobody has changed since."""
    return False
