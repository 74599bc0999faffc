"""`birdclef` beside a plain fine-tune on the stand-in, and what pseudo-labels and smoothing add. It can stop and go on.

python benchmarks/birdclef.py DATA_FOLDER [--choose] [--seeds 0 1 2]
"""

import argparse
import ast
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import plain
from birdclef_standin import RATE, ROW_SECONDS, SLUG, build
from common import earmark, print_table, remembered
from earmark.recipes.catalog import Catalog
from earmark.scoring.rows import NEIGHBOURS

FRAMES = 128
TWICE_AS_LONG = f"""
[recipes.longer]
base = "birdclef"
epochs = {2 * Catalog().recipe("birdclef").epochs}

[searches.birdclef]
members = ["longer", "yamnet-probe"]
effort = "full"
"""


def roc_auc(submission: pd.DataFrame, solution: Path) -> float:
    truth = pd.read_csv(solution, index_col="row_id")
    truth = truth.loc[:, truth.any()]
    return float(roc_auc_score(truth, submission.reindex(index=truth.index, columns=truth.columns, fill_value=0)))


def plain_submission(root: Path, seed: int) -> pd.DataFrame:
    """The baseline of `plain.py` on all the clips, with primary and secondary labels. It hears each row as a clip."""
    table = pd.read_csv(root / "train.csv")
    labels = [{row.primary_label, *ast.literal_eval(row.secondary_labels)} for row in table.itertuples()]
    tags = sorted(set().union(*labels))
    targets = np.array([[tag in own for tag in tags] for own in labels], np.float32)
    clips = [plain.log_mel(root / "train_audio" / name, FRAMES) for name in table.filename]
    network, rows = plain.trained(clips, targets / targets.sum(axis=1, keepdims=True), seed=seed), {}
    for path in sorted((root / "test_soundscapes").glob("*.ogg")):
        for number, row in enumerate(librosa.load(path, sr=RATE)[0].reshape(-1, ROW_SECONDS * RATE), 1):
            rows[f"{path.stem}_{number * ROW_SECONDS}"] = plain.log_mel_of(row, FRAMES)
    return pd.DataFrame(plain.tag(network, [*rows.values()]).numpy(), list(rows), tags)


def trained(root: Path, solution: Path, run: Path, seed: int, *flags: object) -> list[float]:
    """The ROC-AUC without smoothing, and with it."""
    earmark("train", root, "-o", run, "--recipe", "birdclef", "--set", f"seed={seed}", *flags)
    scores = []
    for smooth in (0, NEIGHBOURS):
        earmark("submit", run, root, "-o", path := run / f"smooth-{smooth}.csv", "--smooth", smooth)
        scores.append(roc_auc(pd.read_csv(path, index_col="row_id"), solution))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds wild-birds")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/birdclef"))
    parser.add_argument("--choose", action="store_true", help="on the stand-in that is made from train/ alone")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    work = options.output / (variant := "choose" if options.choose else "report")
    root, solution = work / SLUG, work / "solution.csv"
    if not solution.exists():
        build(options.data, work, variant)

    def each_seed(name: str, *flags: object) -> np.ndarray:
        def measure(seed: int) -> list[float]:
            if name == "plain":
                return [roc_auc(plain_submission(root, seed), solution)]
            return trained(root, solution, work / f"{name}-{seed}", seed, *flags)

        return np.array([remembered(work / f"{name}-{n}.json", lambda n=n: measure(n)) for n in options.seeds]).T

    (baseline,), (rough, usual) = each_seed("plain"), each_seed("folds")
    rows = {"A plain fine-tune": baseline, "`birdclef`": usual, "`birdclef`, `--smooth 0`": rough}
    rows["`birdclef --fold all`"] = each_seed("all", "--fold", "all")[1]
    pseudo = each_seed("pseudo", "--fold", "all", "--unlabelled", root / "train_soundscapes")
    rows["`birdclef --fold all --unlabelled`"] = pseudo[1]
    (longer := work / "longer.toml").write_text(TWICE_AS_LONG)
    rows["`birdclef --fold all`, as many epochs without"] = each_seed("longer", "--fold", "all", "--catalog", longer)[1]
    cells = [
        (
            name,
            f"{x.mean():.3f}",
            ", ".join(f"{one:.3f}" for one in x),
            f"{1 - (1 - x.mean()) / (1 - baseline.mean()):.0%}",
        )
        for name, x in rows.items()
    ]
    print_table(["Model", "ROC-AUC", "Each seed", "Gap closed"], cells)


if __name__ == "__main__":
    main()
