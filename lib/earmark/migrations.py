"""The formats of model files and run folders, and all that it takes to open those of earlier releases.

Format 3 only adds to format 2, so those files are read as they are.
"""

from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError

FORMAT = 3
OLDEST_FORMAT = 2

# A timm network in format 2; see `networks/graph.py`.
Graph = tuple[tuple[str, list[Any], dict[str, Any]], ...]  # each step's operation, arguments and options
Graphs = dict[int, Graph]  # by the narrowest window that each serves

# How the built-in recipes differed in the release that began a run, so that the same command still resumes it.
RECIPES_BY_VERSION: dict[str, dict[str, dict[str, Any]]] = {
    "0.2.0": {
        "_own": {"feature": "logmel", "windows": "own", "colour": 0.3, "mix": 0, "narrow": 0},
        "scratch": {"relabel": True},
        "resnet": {"feature": "logmel_long"},
    },
}
VERSIONS_WITHOUT_SEARCHES = ("0.2.0",)  # whose `default` and `best` were their networks alone


def check_format(path: Path, number: int, of_a_job: bool = False) -> None:
    """Refuse a file that this release cannot open. A run that 0.2.0 upgraded keeps its jobs' files as they were."""
    if number > FORMAT:
        raise EarmarkError(f"{path} has format {number}, from a later earmark; upgrade to open it")
    if number < OLDEST_FORMAT and not of_a_job:
        raise EarmarkError(f"{path} has format {number}; upgrade its run with `earmark blend RUN -o NEW` of 0.2.0")
