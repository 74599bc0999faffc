"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[list[Path], Argument(help="Folders, each with a folder per tag, a label table or annotations.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=HEADING", help="Name a label table's column, as in labels=Species; repeatable."),
]
Tables = Annotated[list[Path] | None, Option("--table", help="Read labels from this file only; repeatable.")]
Model = Annotated[Path, Argument(help="A run folder, its model.safetensors, an exported .onnx file, or yamnet.")]
RunFolder = Annotated[Path, Option("--output", "-o", help="The run folder.")]
CatalogFile = Annotated[Path | None, Option(help="A TOML file that adds to the catalog.")]
Folds = Annotated[
    list[str] | None, Option("--fold", help="Train only this fold; repeatable. `all` trains on all the data.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting; repeatable.")]
Audio = Annotated[list[Path], Argument(help="Audio files or folders.")]
Fast = Annotated[bool, Option("--fast", help="Nearly the same scores, sooner.")]
