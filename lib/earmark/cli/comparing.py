"""The command that compares runs."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="Run folders. The others are held against the first.")],
    plot: Annotated[Path | None, Option(help="Draw the training curves into this PNG file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show runs' scores, times and differing settings, and say whether a difference is more than noise."""
    from earmark.data.destinations import check_outputs, write_output
    from earmark.runs import compare as comparing

    check_outputs([plot])
    comparison = comparing.compare(runs)
    print(json.dumps(comparison.as_dict()) if as_json else comparison)
    if plot:
        from earmark.listening.work import png_of

        write_output(plot, png_of(comparison.plot()))
