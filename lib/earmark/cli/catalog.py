"""The commands that show what ships with earmark."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from earmark.cli.options import CatalogFile

app = typer.Typer()


@app.command()
def notebooks(folder: Annotated[Path, Argument(help="Where the copies go.")] = Path("notebooks")) -> None:
    """Copy the notebooks and the tutorial into a folder of your own, to explore and edit."""
    from earmark.files import copy_notebooks

    print("\n".join(f"Wrote {path}" for path in copy_notebooks(folder)))


@app.command()
def recipes(catalog: CatalogFile = None) -> None:
    """List the recipes, ensembles, features and settings."""
    from earmark.recipes.catalog import Catalog
    from earmark.recipes.listing import listing

    print(listing(Catalog(catalog)))
