"""The commands that fetch and prepare data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import CatalogFile, Columns, Data, Tables

app = typer.Typer()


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
def labels(
    data: Data,
    output: Annotated[Path | None, Option("--output", "-o", help="Write them to this CSV file.")] = None,
    columns: Columns = None,
    tables: Tables = None,
) -> None:
    """Show or write the labels that `train` would learn from."""
    from earmark.data.destinations import check_outputs, write_output
    from earmark.labels.choices import Choices
    from earmark.labels.reading import read_for_export, summary
    from earmark.labels.table import skipped_notes
    from earmark.messages import say

    check_outputs([output])
    table = read_for_export(data, Choices.parse(columns, tables), output)
    check_outputs([output], table.files)
    print(summary(table))
    for note in (*table.notes, *skipped_notes(table.skipped)):
        say(note)
    if output and table.reviewed:
        say(f"{output} leaves out the recordings that have only decisions; a table would call the rest of them silent")
    if output:
        write_output(output, table.as_csv())


@app.command()
def features(
    data: Data,
    names: Annotated[list[str], Option("--feature", help="A feature from `earmark recipes`; repeatable.")],
    catalog: CatalogFile = None,
    columns: Columns = None,
    tables: Tables = None,
) -> None:
    """Fill the feature cache, on all cores."""
    from earmark.recipes.catalog import Catalog

    wanted = [Catalog(catalog).feature(name) for name in dict.fromkeys(names)]
    from earmark.data.layouts import load_corpus
    from earmark.features.dataset import prepare
    from earmark.labels.choices import Choices
    from earmark.messages import say

    dataset = prepare(load_corpus(data, None, Choices.parse(columns, tables)), wanted)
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
