"""Every recipe and ensemble of both papers on one fold, at one small budget. Stop it and run it again to go on.

python benchmarks/papers.py ESC10_FOLDER
"""

import argparse
from pathlib import Path

from earmark.recipes.catalog import PAPER_ENSEMBLES, Catalog
from earmark.runs.results import load_ensemble, load_metrics
from earmark.runs.train import train_plan


def row(name: str, members: list[dict[str, float]], epochs: int, scores: dict[str, float]) -> str:
    parameters, minutes = (sum(member[key] for member in members) for key in ("parameters", "minutes"))
    cells = f"{scores['accuracy']:.1%} | {scores['lwlrap']:.3f} | {scores['map3']:.3f} | {minutes:.1f}"
    return f"| `{name}` | {parameters / 1e6:.2f} M | {epochs} | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/papers"))
    parser.add_argument("--fold", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()

    # One run trains each recipe once; the five ensembles are then fused from its out-of-fold scores.
    everything = Catalog().papers(epochs=options.epochs, windows_per_clip=1)
    run = train_plan(options.data, options.output, everything, [options.fold])
    members, ensemble = load_metrics(run)["members"], load_ensemble(run)

    print("| Recipe | Parameters | Epochs | Accuracy | lwlrap | MAP@3 | Minutes |\n|---|--:|--:|--:|--:|--:|--:|")
    for name, scores in members.items():
        print(row(name, [scores], options.epochs, scores))
    for plan in map(Catalog().plan, PAPER_ENSEMBLES):
        scores = ensemble.measure(ensemble.scores_of(plan.fusion))
        print(row(plan.name, [members[name] for name in plan.by_name], options.epochs, scores))


if __name__ == "__main__":
    main()
