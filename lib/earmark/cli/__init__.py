"""The `earmark` command. Each command imports what it needs, so that help and mistakes are answered at once."""

import gc
import sys

import typer

from earmark.cli import catalog, comparing, data, exporting, kaggle, listening, reviewing, scoring, training
from earmark.errors import EarmarkError

app = typer.Typer(
    help="Audio tagging: from a folder of clips to a trained ensemble, a report and a submission.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (training, listening, exporting, reviewing, scoring, comparing, data, kaggle, catalog):
    app.add_typer(group.app)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except EarmarkError as error:
        sys.exit(f"earmark: {error}")
    except OSError as error:
        sys.exit(f"earmark: {error.filename}: {error.strerror}" if error.filename else f"earmark: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"earmark: this needs {error.name}, which is not installed; a small install runs only exported models")
    finally:
        gc.freeze()  # or Python would search all of torch and pandas for garbage before it exits
