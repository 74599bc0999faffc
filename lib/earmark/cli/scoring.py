"""The command that scores predictions."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def score(
    predictions: Annotated[Path, Argument(help="A submission, an oof.csv, or the output of `tag` or `scan`.")],
    truth: Annotated[Path, Argument(help="A label table, a solution, annotations, or a data folder.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score clips' tags (lwlrap, MAP@3, accuracy and ROC-AUC), or events (event F1 and segment F1)."""
    from earmark.data.testset import truth_table
    from earmark.scoring.event_files import holds_events, score_events
    from earmark.scoring.events import event_line
    from earmark.scoring.metrics import score_line
    from earmark.scoring.predictions import score_file

    of_events = holds_events(predictions)
    results = score_events(predictions, truth) if of_events else score_file(predictions, truth_table(truth))
    line = event_line if of_events else score_line
    lines = [f"{part}: {line(figures)}" for part, figures in results.items() if part != "per_tag"]
    print(json.dumps(results) if as_json else "\n".join(lines))
