"""The command that makes a model portable."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from earmark.cli.options import Model

app = typer.Typer()


@app.command()
def export(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", help="The ONNX file to write.")] = Path("model.onnx"),
) -> None:
    """Write a model as one ONNX file, from samples to scores. tag and scan take it, and then need no torch."""
    from earmark.exporting.model import export_model

    export_model(model, output)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB)")
