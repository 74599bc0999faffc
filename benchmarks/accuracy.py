"""earmark's recipes beside the baseline: accuracy for the minutes spent. It can stop and go on.

python benchmarks/accuracy.py DATA_FOLDER [--sets esc10] [--only baseline default]
"""

import argparse
import os
import shutil
from pathlib import Path

import numpy as np
from matplotlib.ticker import ScalarFormatter
from scipy.stats import binomtest

from common import earmark, print_table, python, remembered, seconds_of
from earmark.recipes.catalog import Catalog
from earmark.report.style import BLUE, GREY, ORANGE, panels
from earmark.runs.results import load_metrics
from earmark.runs.run import Run

FOLDS = {"esc10": [1, 2, 3, 4, 5], "esc50-16k": [5]}
RECIPES, MEMBERS = ["baseline", "yamnet-probe", "default", "scratch", "best"], {"best": ("default", "scratch")}

Result = dict[str, float]  # right, clips, and seconds a fold


def baseline(data: Path, folds: list[int], work: Path) -> Result:
    """Each fold is a process of its own. Its clock leaves out starting Python, which earmark's includes."""
    program = (
        "import sys, time; sys.path.insert(0, sys.argv[1]); import plain; start = time.perf_counter();"
        "print(plain.fine_tune(sys.argv[2], int(sys.argv[3])), time.perf_counter() - start)"
    )
    here, rows = Path(__file__).parent, (data / "labels.csv").read_text().splitlines()[1:]
    runs = [
        remembered(work / f"baseline-{k}.json", lambda k=k: python("-c", program, here, data, k).split()) for k in folds
    ]
    clips = len(rows) // len({row.split(",")[2] for row in rows})
    accuracy, seconds = np.array(runs, dtype=float).mean(axis=0)
    return {"right": round(accuracy * clips * len(folds)), "clips": clips * len(folds), "seconds": seconds}


def trained(data: Path, folds: list[int], work: Path, recipe: str, after: tuple[str, ...] = ()) -> Result:
    """The whole `earmark train` command, from an empty cache to the report. An interrupted one is timed afresh.

    An ensemble takes over the jobs of the recipes `after`, which are its members, and is charged their whole time.
    """
    run, cache = work / recipe, work / "cache"

    def measure() -> Result:
        for folder in (run, cache):
            shutil.rmtree(folder, ignore_errors=True)
        os.environ["EARMARK_CACHE"] = str(cache)
        earlier = sum(trained(data, folds, work, member)["seconds"] for member in after)
        if after:
            take_over(data, run, recipe, [work / member for member in after])
        command = ["train", data, "-o", run, "--recipe", recipe, *(f"--fold={fold}" for fold in folds)]
        seconds, metrics = seconds_of(lambda: earmark(*command)) / len(folds), load_metrics(Run(run))
        right = round(metrics["accuracy"] * metrics["clips"])
        return {"right": right, "clips": metrics["clips"], "seconds": earlier + seconds}

    return remembered(work / f"{recipe}.json", measure)


def take_over(data: Path, run: Path, recipe: str, members: list[Path]) -> None:
    from earmark.data.layouts import load_corpus
    from earmark.features.dataset import prepare

    Run.start(run, Catalog().plan(recipe), prepare(load_corpus(data)))
    for member in members:
        shutil.copytree(member / "jobs", run / "jobs", dirs_exist_ok=True)
        for notebook in (member / "notebooks").glob("03_*"):
            (run / "notebooks").mkdir(exist_ok=True)
            shutil.copy(notebook, run / "notebooks")


def interval(result: Result) -> tuple[float, float]:
    return tuple(binomtest(int(result["right"]), int(result["clips"])).proportion_ci(method="wilson"))


def report(results: dict[str, Result]) -> None:
    rows = [
        (
            name,
            f"{own['right'] / own['clips']:.2%}",
            "{:.1%} to {:.1%}".format(*interval(own)),
            own["clips"] - own["right"],
            f"{own['seconds']:.0f}",
        )
        for name, own in results.items()
    ]
    print_table(["Recipe", "Accuracy", "95% interval", "Errors", "Seconds a fold"], rows)


def plot(results: dict[str, Result], papers: Path, path: Path) -> None:
    figure, (panel,) = panels(height=4.6)
    for name, own in results.items():
        x, y, (low, high) = own["seconds"] / 60, 100 * own["right"] / own["clips"], 100 * np.array(interval(own))
        label = {"baseline": "a fine-tuned MobileNetV3, five folds", "default": "earmark, five folds"}.get(name)
        panel.errorbar(
            x, y, [[y - low], [high - y]], fmt="o", color=ORANGE if name == "baseline" else BLUE, label=label
        )
        end, gap = (low, -11) if name == "baseline" else (high, 4)
        panel.annotate(name, (x, end), (0, gap), textcoords="offset points", ha="center", weight="bold")
    if (papers / "metrics.json").exists():
        members = load_metrics(Run(papers))["members"]
        points = np.array([(own["minutes"], 100 * own["accuracy"]) for own in members.values()])
        panel.scatter(*points.T, color=GREY, s=16, label="the papers' recipes at 20 epochs, fold 5")
        best = points[:, 1].argmax()
        panel.annotate([*members][best], points[best], (5, -9), textcoords="offset points", color=GREY)
    panel.set(title="ESC-10 on two CPU cores, with 95% intervals", xlabel="minutes a fold", ylabel="accuracy (%)")
    panel.set(xscale="log", xticks=[1, 2, 5, 10], ylim=(None, 104))
    panel.xaxis.set_major_formatter(ScalarFormatter())
    panel.xaxis.set_minor_formatter("")
    panel.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10 and esc50-16k")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--papers", type=Path, default=Path("runs/papers"), help="the run of papers.py, for the plot")
    parser.add_argument("--sets", nargs="+", choices=FOLDS, default=list(FOLDS))
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=RECIPES)
    options = parser.parse_args()
    for name in options.sets:
        task = options.data / name, FOLDS[name], options.output / name
        results = {
            recipe: baseline(*task) if recipe == "baseline" else trained(*task, recipe, after=MEMBERS.get(recipe, ()))
            for recipe in options.only
        }
        report(results)
        if name == "esc10":
            plot(results, options.papers, options.output / "accuracy.png")


if __name__ == "__main__":
    main()
