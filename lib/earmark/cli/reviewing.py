"""The commands for checking events by ear."""

import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()

Events = Annotated[Path, Argument(help="The table of scan or similar, any annotations, or a run folder.")]
Recordings = Annotated[list[Path] | None, Argument(help="Audio files or folders. A run needs none.")]
Tag = Annotated[str | None, Option(help="What the hits of similar are.")]


@app.command()
def review(
    events: Events,
    audio: Recordings = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The decisions. Default: NAME.decisions.csv beside EVENTS.")
    ] = None,
    tag: Tag = None,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. Default: a free one.", show_default=False)] = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Accept, reject and correct events, or a run's suspect labels, on a page with sound."""
    from earmark.reviewing.start import review as start

    server = start(events, *audio or (), output=output, tag=tag, port=port)
    print(f"{server}\nEach decision is saved at once in {server.session.file.path}. Ctrl-C stops.", flush=True)
    if browser:  # some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
    server.stop()


@app.command()
def cut(
    events: Events,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the clips.")],
    audio: Recordings = None,
    decisions: Annotated[Path | None, Option(help="From review. Default: NAME.decisions.csv beside EVENTS.")] = None,
    accepted: Annotated[bool, Option("--accepted", help="Leave out undecided events too.")] = False,
    pad: Annotated[float, Option(min=0, max=3600, help="Seconds to add before and after each event.")] = 0,
    tag: Tag = None,
) -> None:
    """Write events as clips, in a folder for each tag. Rejected events are left out."""
    from earmark.reviewing.cut import cut as cut_events

    if not cut_events(events, audio or (), output, decisions=decisions, tag=tag, accepted_only=accepted, pad=pad):
        raise typer.Exit(1)
