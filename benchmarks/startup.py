"""The fixed cost of `train`: one epoch on ten clips, by this code and by an earlier checkout, in turns.

python benchmarks/startup.py DATA_FOLDER EARLIER_CHECKOUT [--turns 3] [--recipe NAME]
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from common import earmark, linked_folder, print_table, seconds_of

FOLDS = {"One fold": ["--fold=1"], "Five folds": []}


def ten_clips(data: Path, folder: Path) -> Path:
    """A dog and some rain in each of ESC-10's five folds."""
    rows = pd.read_csv(data / "esc10/labels.csv").query("labels in ('dog', 'rain')").groupby(["labels", "fold"]).head(1)
    (chosen := folder / "chosen").mkdir()
    for name in rows.fname:
        (chosen / name).write_bytes((data / "esc10/audio" / name).read_bytes())
    return linked_folder(folder / "ten", rows, chosen)


def train(checkout: Path, clips: Path, flags: list[str]) -> float:
    """Seconds for the whole command, from an empty cache to the report."""
    with tempfile.TemporaryDirectory() as work:
        variables = {"PYTHONPATH": str(checkout.resolve() / "lib"), "EARMARK_CACHE": f"{work}/cache"}
        with patch.dict(os.environ, variables, PYTHONDONTWRITEBYTECODE=""):  # as an installed package is compiled
            return seconds_of(lambda: earmark("train", clips, "-o", f"{work}/run", "--set=epochs=1", *flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10")
    parser.add_argument("earlier", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--recipe", default="default")
    options = parser.parse_args()
    checkouts, rows = (options.earlier, Path(__file__).parents[1]), []
    with tempfile.TemporaryDirectory() as work:
        clips, recipe = ten_clips(options.data, Path(work)), f"--recipe={options.recipe}"
        for checkout in checkouts:  # compiles the code, and fetches any weights
            train(checkout, clips, [recipe, "--fold=1"])
        for title, folds in FOLDS.items():
            seconds = np.array([[train(c, clips, [recipe, *folds]) for c in checkouts] for _ in range(options.turns)])
            times, ratios = (f"{side:.1f} s" for side in np.median(seconds, axis=0)), seconds[:, 0] / seconds[:, 1]
            rows.append([title, *times, f"{np.median(ratios):.2f}", f"{ratios.min():.2f} to {ratios.max():.2f}"])
    print_table(["One epoch on ten clips", "Earlier", "Now", "Ratio", "Spread"], rows)


if __name__ == "__main__":
    main()
