"""Starting a review, from Python or the command line."""

from os import PathLike
from pathlib import Path

from earmark.data.destinations import require_writable
from earmark.errors import EarmarkError
from earmark.reviewing.server import Server
from earmark.reviewing.session import open_session

StrPath = str | PathLike[str]


def review(
    events: StrPath, *audio: StrPath, output: StrPath | None = None, tag: str | None = None, port: int = 0
) -> Server:
    """Open the review page. A notebook shows the result in its cell; elsewhere, visit its `url`. `stop()` closes it.

    Args:
        events: The table of `scan` or `similar`, any annotations, or a run folder for its suspect labels.
        audio: The recordings, as files or folders. A run needs none.
        output: The file of decisions. By default `NAME.decisions.csv`, beside the events.
        tag: What the hits of `similar` are. Without it, the page asks.
        port: On 127.0.0.1. By default a free one.

    Example:
        >>> page = earmark.review("events.csv", "recordings/")
        >>> page.stop()
    """
    decisions = Path(output) if output else None
    session = open_session(Path(events), [Path(path) for path in audio], decisions, tag)
    if not session.events:
        raise EarmarkError(f"{session.table} has no events to review")
    if session.file.path.suffix.lower() != ".csv":
        raise EarmarkError(f"decisions are saved as CSV, so {session.file.path} must end in .csv")
    require_writable(session.file.path)
    return Server(session, port)
