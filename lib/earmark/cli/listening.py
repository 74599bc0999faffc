"""The commands that apply a model to audio."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import Audio, Fast, Model

app = typer.Typer()


@app.command()
def tag(
    model: Model,
    audio: Audio,
    output: Annotated[Path | None, Option("--output", "-o", help="Write every tag's score to this CSV file.")] = None,
    top: Annotated[int, Option(min=1, help="How many tags to print for each clip.")] = 3,
    heard: Annotated[Path | None, Option(help="Write the tags that were heard to this CSV file.")] = None,
    fast: Fast = False,
) -> None:
    """Print each clip's top tags and which were heard, or write all scores."""
    from earmark.listening.tag import tag_files

    if not tag_files(model, audio, output, heard, top, fast):
        raise typer.Exit(1)


@app.command()
def scan(
    model: Model,
    audio: Audio,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the events to this CSV file.")] = None,
    summary: Annotated[Path | None, Option(help="Write each recording's hours and counts to this CSV file.")] = None,
    activity: Annotated[Path | None, Option(help="Draw each tag by hour of day and date in this PNG file.")] = None,
    raven: Annotated[Path | None, Option(help="A folder for a Raven selection table of each recording.")] = None,
    audacity: Annotated[Path | None, Option(help="A folder for each recording's Audacity labels.")] = None,
    timeline: Annotated[Path | None, Option(help="A folder for a picture of each recording.")] = None,
    window: Annotated[float | None, Option(help="Seconds at a time, for a model that scores whole windows.")] = None,
    overlap: Annotated[float | None, Option(help="The share of a window that the next one hears again.")] = None,
    threshold: Annotated[float | None, Option(help="For every tag. Default: the model's own for each.")] = None,
    fast: Fast = False,
    jobs: Annotated[int | None, Option(min=1, help="Recordings side by side. Default: one, on all cores.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")] = None,
) -> None:
    """Find events in long recordings. A rerun scans only those that are new or changed."""
    from earmark.listening.outputs import Destinations
    from earmark.listening.scan import scan_files
    from earmark.listening.work import Settings

    settings = Settings.of(model, fast, window, overlap, threshold)
    if not scan_files(
        settings, audio, Destinations(output, summary, activity, raven, audacity, timeline), jobs, scheduler
    ):
        raise typer.Exit(1)


@app.command()
def similar(
    model: Model,
    example: Annotated[Path, Argument(help="An audio file with the sound to look for.")],
    audio: Audio,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the hits to this CSV file.")] = None,
    top: Annotated[int, Option(min=1, help="How many hits.")] = 100,
    start: Annotated[float | None, Option(help="The second at which the sound starts in EXAMPLE.")] = None,
    end: Annotated[float | None, Option(help="The second at which it ends.")] = None,
) -> None:
    """Find the stretches that are most like one example, best first."""
    from earmark.listening.similar import search_files

    if not search_files(model, example, audio, output, top, start, end):
        raise typer.Exit(1)


@app.command()
def confirm(
    tables: Annotated[list[Path], Argument(exists=True, dir_okay=False, help="Written by scan or tag --heard.")],
) -> None:
    """Say that you checked a model's tables and found nothing to correct, so that they count as your labels."""
    from earmark.data.names import is_audio
    from earmark.data.written import Origin, record
    from earmark.errors import EarmarkError
    from earmark.messages import counted

    if audio := [table for table in tables if is_audio(table.name)]:
        raise EarmarkError(f"{audio[0]} is audio; confirm takes the tables that scan or tag --heard wrote")
    for table in tables:
        record(table, Origin.PERSON)
    print(f"Confirmed {counted(len(tables), 'table')}")
