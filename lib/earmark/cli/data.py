"""The commands that fetch and prepare data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earmark.cli.options import CatalogFile, Data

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
