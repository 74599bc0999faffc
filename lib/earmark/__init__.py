"""Audio tagging: `train` a model, or fit a `learner` by hand and `finish` it; then tag and scan with a `Tagger`."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Loaded on first use, so that `import earmark` and `earmark --help` stay instant.
_HOMES = {
    "EarmarkError": "earmark.errors",
    "Tagger": "earmark.tagging.tagger",
    "compare": "earmark.runs.compare",
    "extract": "earmark.features.extract",
    "finish": "earmark.runs.experiment",
    "learner": "earmark.runs.experiment",
    "lwlrap": "earmark.scoring.metrics",
    "map3": "earmark.scoring.metrics",
    "review": "earmark.reviewing.start",
    "train": "earmark.runs.request",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
