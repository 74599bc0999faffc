"""The command that scores predictions."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def score(
    predictions: Annotated[Path, Argument(help="A submission, an oof.csv, or the output of `tag`.")],
    truth: Annotated[Path, Argument(help="A label table, or a data folder with test labels.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score predictions against labels: lwlrap, MAP@3 and accuracy, as far as they apply."""
    from earmark.data.testset import truth_table
    from earmark.scoring.metrics import score_line
    from earmark.scoring.predictions import score_file

    results = score_file(predictions, truth_table(truth))
    print(json.dumps(results) if as_json else "\n".join(f"{part}: {score_line(of)}" for part, of in results.items()))
