"""earmark's recipes on four sets of clips: accuracy for the minutes spent. It can stop and go on.

python benchmarks/accuracy.py DATA_FOLDER [--sets esc10] [--only quick default]
"""

import argparse
import os
import shutil
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator
from scipy.stats import binomtest

from common import earmark, linked_folder, print_table, python, remembered, seconds_of
from earmark.networks.backbones import FOLDERS_VARIABLE, backbone_folder
from earmark.networks.waveform_encoder import hub_folder
from earmark.recipes.catalog import Catalog
from earmark.report.style import panels
from earmark.scoring.metrics import roc_auc_per_tag


class Task(NamedTuple):
    table: str
    audio: str
    untouched: int  # a fold that no tuning saw
    rows: tuple[str, ...] = ()  # beside those of every set


BASELINE, FEW, NO_YAMNET = "baseline", "default, five clips a tag", "default, no YAMNet"
TIME = "3m"
TIMED = f"default, --time {TIME}"
TASKS = {
    "esc10": Task("labels.csv", "audio", 5, (BASELINE, NO_YAMNET, TIMED, "scratch")),
    "esc50-16k": Task("labels.csv", "audio", 5, ("best",)),
    "digits": Task("labels.csv", "audio", 1),
    "wild-birds": Task("clip-labels.csv", ".", 1, (TIMED,)),
}
EVERY_SET = ("quick", "default", FEW)
ROWS = [*dict.fromkeys([*EVERY_SET, *(row for task in TASKS.values() for row in task.rows)])]
MARKERS = "so^XvDP*"  # one for each row
CLIPS_A_TAG, RESAMPLES = 5, 200

Result = dict[str, float]  # score, low, high, minutes and, where it is known, untouched


def share(right: int, clips: int) -> Result:
    low, high = binomtest(right, clips).proportion_ci(method="wilson")
    return {"score": right / clips, "low": low, "high": high}


def roc_auc(truth: np.ndarray, scores: np.ndarray) -> float:
    return float(np.nanmean(roc_auc_per_tag(truth, scores)))


def measured(scores: pd.DataFrame, rows: pd.DataFrame) -> Result:
    """Accuracy or, where clips have several tags, ROC-AUC; with its 95% interval."""
    scores = scores.rename(lambda name: Path(name).name).loc[rows.fname]
    truth = rows.labels.fillna("").str.get_dummies(",").astype(bool)
    truth, values = truth.to_numpy(), scores.reindex(columns=truth.columns, fill_value=0).to_numpy()
    if (truth.sum(axis=1) == 1).all():
        right = truth[np.arange(len(truth)), values.argmax(axis=1)]
        return share(int(right.sum()), len(right))
    draws = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    low, high = np.quantile([roc_auc(truth[draw], values[draw]) for draw in draws], [0.025, 0.975])
    return {"score": roc_auc(truth, values), "low": low, "high": high}


def baseline(data: Path, rows: pd.DataFrame, work: Path) -> Result:
    """Each fold is a process of its own. Its clock leaves out starting Python, which earmark's includes."""
    program = (
        "import sys, time; sys.path.insert(0, sys.argv[1]); import plain; start = time.perf_counter();"
        "print(plain.fine_tune(sys.argv[2], int(sys.argv[3])), time.perf_counter() - start)"
    )
    here, sizes = Path(__file__).parent, rows.fold.value_counts()
    runs = [
        remembered(work / f"baseline-{k}.json", lambda k=k: python("-c", program, here, data, k).split())
        for k in sizes.index
    ]
    accuracies, seconds = np.array(runs, dtype=float).T
    return share(round(accuracies @ sizes), len(rows)) | {"minutes": seconds.sum() / 60}


def without_yamnet() -> dict[str, str]:
    """An environment in which YAMNet cannot be fetched, and the hub's weights have been."""
    plan = Catalog().plan("default")
    for name in plan.backbones:
        backbone_folder(name)
    hub_folder(next(probe.encoder for probe in plan.probes if not probe.uses_yamnet))
    return {FOLDERS_VARIABLE: "", "HF_HUB_OFFLINE": "1"}


def trained(data: Path, task: Task, rows: pd.DataFrame, work: Path, row: str) -> Result:
    """The whole `earmark train` command, from an empty cache to the report. An interrupted one is timed afresh."""
    shutil.rmtree(work, ignore_errors=True)
    untouched = rows[rows.fold == task.untouched]
    if row == FEW:
        shuffled = rows.drop(untouched.index).sample(frac=1, random_state=0)
        tags = shuffled.labels.str.split(",").explode().dropna()
        rows = rows.loc[tags.groupby(tags).head(CLIPS_A_TAG).index.unique()].drop(columns="fold")
    folder, run = linked_folder(work / "data", rows, data / task.audio), work / "run"
    variables = {"EARMARK_CACHE": str(work / "cache")} | (without_yamnet() if row == NO_YAMNET else {})
    with mock.patch.dict(os.environ, variables):
        choice = ["--time", TIME] if row == TIMED else ["--recipe", row.partition(",")[0]]
        command = ["train", folder, "-o", run, *choice, "--table", folder / "labels.csv"]
        minutes = {"minutes": seconds_of(lambda: earmark(*command)) / 60}
    if row == FEW:
        paths = {path.name: path for path in data.rglob("*")}
        earmark("tag", run, *(paths[name] for name in untouched.fname), "-o", work / "scores.csv")
        return measured(pd.read_csv(work / "scores.csv", index_col=0), untouched) | minutes
    scores = pd.read_csv(run / "oof.csv", index_col=0)
    return measured(scores, rows) | minutes | {"untouched": measured(scores, untouched)["score"]}


def result_of(home: Path, name: str, row: str, work: Path) -> Result:
    task, data = TASKS[name], home / name
    rows = pd.read_csv(data / task.table)
    if row == BASELINE:
        return baseline(data, rows, work)
    return remembered(work / f"{row}.json", lambda: trained(data, task, rows, work / row, row))


def plot(results: dict[str, dict[str, Result]], path: Path) -> None:
    (figure, axes), drawn = panels(1, len(results), height=4), {}
    for panel, (name, rows) in zip(axes, results.items(), strict=True):
        for row, result in rows.items():
            x, y, place = result["minutes"], result["score"], ROWS.index(row)
            style = {"fmt": MARKERS[place], "color": f"C{place}", "markersize": 8, "markerfacecolor": "none"}
            drawn[row] = panel.errorbar(x, y, [[y - result["low"]], [result["high"] - y]], elinewidth=1, **style)
        unit = "ROC-AUC" if name == "wild-birds" else "accuracy"
        panel.set(title=name, xlabel="minutes, all folds", ylabel=unit, xscale="log")
        panel.margins(0.2)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(TASKS)}")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--only", nargs="+", choices=ROWS)
    options, results = parser.parse_args(), dict[str, dict[str, Result]]()
    for name in options.sets:
        rows = [row for row in (*EVERY_SET, *TASKS[name].rows) if row in (options.only or [row])]
        results[name] = {row: result_of(options.data, name, row, options.output.absolute() / name) for row in rows}
    cells = [
        (name, row, f"{x['score']:.4f}", f"{x['low']:.3f} to {x['high']:.3f}", untouched, f"{x['minutes']:.1f}")
        for name, rows in results.items()
        for row, x in rows.items()
        for untouched in [f"{x['untouched']:.4f}" if "untouched" in x else ""]
    ]
    print_table(["Set", "Recipe", "Score", "95% interval", "Untouched fold", "Minutes"], cells)
    plot(results, options.output / "accuracy.png")


if __name__ == "__main__":
    main()
