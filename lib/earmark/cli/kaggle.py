"""The commands for a competition."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import CatalogFile, Fast, Folds, Model, Settings
from earmark.errors import EarmarkError

SUBMISSION_FORM = r"(?i).*\blabel\b|.*\n.*\b\d\.\d"  # three tags a row, or scores

Smooth = Annotated[
    float | None,
    Option(min=0, max=0.33, metavar="WEIGHT", help="For rows of soundscapes: each neighbour's weight. Default: 0.1."),
]

app = typer.Typer()


@app.command()
def submit(
    model: Model,
    data: Annotated[Path, Argument(help="A competition's folder.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: submissions/, with a ledger row.")] = None,
    fast: Fast = False,
    smooth: Smooth = None,
) -> None:
    """Write a submission in the form of the competition's sample."""
    from earmark.data.destinations import check_outputs, replacing, require_writable
    from earmark.data.testset import require_exam
    from earmark.listening.model import load_tagger
    from earmark.messages import say

    exam = require_exam(data)
    inputs = [model, *dict.fromkeys(source.path for source in [*exam.clips.values(), exam.truth] if source)]
    check_outputs([output], inputs, forms={output: SUBMISSION_FORM})
    if not output:
        require_writable(Path("submissions/ledger.csv"))
    tagger = load_tagger(model, fast)
    from earmark.kaggle.ledger import Entry
    from earmark.tagging.submit import write_submission

    entry = Entry(model, tagger.header, exam.metric)
    with replacing(output) if output else nullcontext():
        notes = write_submission(tagger, exam, output or entry.path, smooth=smooth)
    for note in notes:
        say(note)
    if not output:
        entry.record()
    print(f"Wrote {output or entry.path}")


@app.command()
def kernel(
    output: Annotated[Path, Option("--output", "-o", help="Gets dataset/ and kernel/.")],
    model: Annotated[Path | None, Argument(help="A run folder or its model.safetensors.")] = None,
    recipe: Annotated[str | None, Option("--train", help="Make a kernel that trains this recipe instead.")] = None,
    folds: Folds = None,
    settings: Settings = None,
    catalog: CatalogFile = None,
    user: Annotated[str | None, Option(help="Your Kaggle name; default: from the kaggle command's set-up.")] = None,
    competition: Annotated[
        str | None, Option(help="A slug or a TOML file. Default: what the model was trained on.")
    ] = None,
    gpu: Annotated[bool | None, Option("--gpu/--cpu", help="Default: the CPU where that fits the time limit.")] = None,
    fast: Fast = False,
    smooth: Smooth = None,
    after: Annotated[
        str | None, Option(metavar="OWNER/SLUG", help="Resume from this training kernel's output.")
    ] = None,
) -> None:
    """Write a Kaggle dataset and kernel that make a submission, or that train."""
    from earmark.recipes.catalog import Catalog, parse_settings
    from earmark.runs.run import fold_number

    if model and not (recipe or folds or settings or catalog or after):
        from earmark.kaggle.bundle import submission_bundle

        print(submission_bundle(model, output, user, competition, gpu, fast, smooth))
    elif recipe and not (model or fast or smooth is not None):
        plan = Catalog(catalog).plan(recipe, **parse_settings(settings or []))
        from earmark.kaggle.bundle import training_bundle

        print(training_bundle(plan, [*map(fold_number, folds or [])], output, user, competition, gpu, after))
    else:
        raise EarmarkError(
            "give either a run with any --fast and --smooth, or --train RECIPE with any --fold, --set and --after"
        )
