"""The `earmark` command. Each command imports what it needs, so that help and mistakes are answered at once."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.errors import EarmarkError

app = typer.Typer(
    help="Audio tagging: from a folder of clips to a trained ensemble, a report and a submission.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[Path, Argument(help="A competition, a folder per tag, or a folder with labels.csv.")]
Model = Annotated[Path, Argument(help="A run folder or its model.safetensors.")]
RunFolder = Annotated[Path, Option("--output", "-o", help="The run folder.")]
CatalogFile = Annotated[Path | None, Option(help="A TOML file that adds to the catalog.")]
Folds = Annotated[list[int] | None, Option("--fold", help="Train only this fold; repeatable.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting; repeatable.")]
Audio = Annotated[list[Path], Argument(help="Audio files or folders.")]
Fast = Annotated[bool, Option("--fast", help="Nearly the same scores, sooner.")]


@app.command()
def demo(output: RunFolder = Path("runs/demo")) -> None:
    """Run the whole pipeline on a small generated competition."""
    from earmark.pipeline.demo import run_demo
    from earmark.pipeline.results import summary

    print(summary(run_demo(output)))


@app.command()
def train(
    data: Data,
    output: RunFolder,
    recipe: Annotated[str | None, Option(help="A recipe or an ensemble; see `earmark recipes`.")] = None,
    folds: Folds = None,
    settings: Settings = None,
    catalog: CatalogFile = None,
    jobs: Annotated[int | None, Option(min=1, help="Jobs side by side. Default: chosen from the hardware.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")] = None,
) -> None:
    """Train, fuse, report and submit. The same command again goes on from where it stopped."""
    from earmark.pipeline.results import summary
    from earmark.pipeline.run import usual_recipe
    from earmark.pipeline.train import train_plan
    from earmark.recipes.catalog import Catalog, parse_settings

    plan = Catalog(catalog).plan(recipe or usual_recipe(output), **parse_settings(settings or []))
    print(summary(train_plan(data, output, plan, folds or [], jobs, scheduler)))


@app.command()
def features(
    data: Data,
    names: Annotated[list[str], Option("--feature", help="A feature from `earmark recipes`; repeatable.")],
    catalog: CatalogFile = None,
) -> None:
    """Fill the feature cache, on all cores."""
    from earmark.recipes.catalog import Catalog

    wanted = [Catalog(catalog).feature(name) for name in dict.fromkeys(names)]
    from earmark.data.layouts import load_corpus
    from earmark.features.dataset import prepare
    from earmark.messages import say

    dataset = prepare(load_corpus(data), wanted)
    for note in dataset.notes():
        say(note)
    for feature in wanted:
        size = f"{len(dataset.corpus.clips):,} clips, {dataset.cache_bytes(feature) / 1e6:,.1f} MB"
        print(f"{feature.name}: {size} in {dataset.cache.root}")


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete it. Features are made again when needed.")] = False,
) -> None:
    """Show the feature cache's place and size."""
    from earmark.features.cache import Cache

    sizes = Cache().sizes()
    for name, size in sizes.items():
        print(f"{size / 1e6:10,.1f} MB  {name}")
    if clear:
        Cache().clear()
    print(f"{sum(sizes.values()) / 1e6:10,.1f} MB  {'cleared from' if clear else 'in'} {Cache().root}")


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
    from earmark.pipeline.listen import tag_files

    if not tag_files(model, audio, output, heard, top, fast):
        raise typer.Exit(1)


@app.command()
def scan(
    model: Model,
    audio: Audio,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the events to this CSV file.")] = None,
    raven: Annotated[Path | None, Option(help="A folder for a Raven selection table of each recording.")] = None,
    audacity: Annotated[Path | None, Option(help="A folder for each recording's Audacity labels.")] = None,
    timeline: Annotated[Path | None, Option(help="A folder for a picture of each recording.")] = None,
    window: Annotated[float | None, Option(help="Seconds that are heard at a time. Default: the model's.")] = None,
    overlap: Annotated[float, Option(help="The share of a window that the next one hears again.")] = 0.5,
    threshold: Annotated[float | None, Option(help="For every tag. Default: the model's own for each.")] = None,
    fast: Fast = False,
) -> None:
    """Find events in long recordings."""
    from earmark.pipeline.listen import scan_files

    options = {"window": window, "overlap": overlap, "threshold": threshold}
    if not scan_files(model, audio, output, raven, audacity, timeline, fast, **options):
        raise typer.Exit(1)


@app.command()
def submit(
    model: Model,
    data: Annotated[Path, Argument(help="A competition's folder.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: submissions/, with a ledger row.")] = None,
    fast: Fast = False,
) -> None:
    """Write a submission in the form of the competition's sample."""
    from earmark.data.output import check_output
    from earmark.data.testset import require_exam
    from earmark.messages import say
    from earmark.pipeline.listen import load_tagger

    exam = require_exam(data)
    if output:
        check_output(output)
    tagger = load_tagger(model, fast)
    from earmark.kaggle.ledger import Entry
    from earmark.tagging.submit import write_submission

    entry = Entry(model, tagger.header, exam.top_three)
    for note in write_submission(tagger, exam, output or entry.path):
        say(note)
    if not output:
        entry.record()
    print(f"Wrote {output or entry.path}")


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


@app.command()
def blend(
    runs: Annotated[list[Path], Argument(help="Finished runs on the same clips and folds.")],
    output: RunFolder,
    fusion: Annotated[str, Option(help="mean, geometric or fitted.")] = "mean",
    weights: Annotated[str | None, Option(help="One weight a run, such as 0.7,0.3.")] = None,
) -> None:
    """Fuse finished runs into a new run, without training again."""
    from earmark.pipeline.blend import blend as blend_runs
    from earmark.pipeline.results import summary

    print(summary(blend_runs(runs, output, fusion, weights)))


@app.command()
def kernel(
    output: Annotated[Path, Option("--output", "-o", help="Gets dataset/ and kernel/.")],
    model: Annotated[Path | None, Argument(help="A run folder or its model.safetensors.")] = None,
    recipe: Annotated[str | None, Option("--train", help="Make a kernel that trains this recipe instead.")] = None,
    folds: Folds = None,
    settings: Settings = None,
    catalog: CatalogFile = None,
    user: Annotated[str | None, Option(help="Your Kaggle name; default: from the kaggle command's set-up.")] = None,
    competition: Annotated[str | None, Option(help="The competition's slug; default: 2018's or 2019's.")] = None,
    gpu: Annotated[bool | None, Option("--gpu/--cpu", help="Default: the CPU where that fits the time limit.")] = None,
    fast: Fast = False,
    after: Annotated[str | None, Option(metavar="OWNER/SLUG", help="Go on from this training kernel's output.")] = None,
) -> None:
    """Write a Kaggle dataset and kernel that make a submission, or that train."""
    from earmark.recipes.catalog import Catalog, parse_settings

    if model and not (recipe or folds or settings or catalog or after):
        from earmark.kaggle.bundle import submission_bundle

        print(submission_bundle(model, output, user, competition, gpu, fast))
    elif recipe and not (model or fast):
        plan = Catalog(catalog).plan(recipe, **parse_settings(settings or []))
        from earmark.kaggle.bundle import training_bundle

        print(training_bundle(plan, folds or [], output, user, competition, gpu, after))
    else:
        raise EarmarkError("give either a run with any --fast, or --train RECIPE with any --fold, --set and --after")


@app.command()
def download(
    name: Annotated[str, Argument(help="fsdkaggle2018, fsdkaggle2019, esc50 or esc10.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: data/NAME.")] = None,
    noisy: Annotated[bool, Option(help="Fetch 2019's noisy set, which is most of its size.")] = True,
) -> None:
    """Fetch a public data set."""
    from earmark.data.download import download as fetch

    print(f"Ready: {fetch(name, output, noisy)}")


@app.command()
def notebooks(folder: Annotated[Path, Argument(help="Where the copies go.")] = Path("notebooks")) -> None:
    """Copy the five notebooks into a folder of your own, to explore and edit."""
    from earmark.files import copy_notebooks

    print("\n".join(f"Wrote {path}" for path in copy_notebooks(folder)))


@app.command()
def recipes(catalog: CatalogFile = None) -> None:
    """List the recipes, ensembles, features and settings."""
    from earmark.recipes.catalog import Catalog
    from earmark.recipes.listing import listing

    print(listing(Catalog(catalog)))


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except EarmarkError as error:
        sys.exit(f"earmark: {error}")
    except OSError as error:
        sys.exit(f"earmark: {error.filename}: {error.strerror}" if error.filename else f"earmark: {error}")
