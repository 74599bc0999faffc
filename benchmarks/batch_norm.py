"""What the batch-norm statistics gathered under dropout cost the 2019 networks. Run papers.py first.

python benchmarks/batch_norm.py ESC10_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

from earmark.data.layouts import load_corpus
from earmark.features.dataset import prepare
from earmark.scoring.metrics import accuracy
from earmark.tagging.tagger import Tagger
from earmark.training.batches import Batches
from earmark.training.split import split_fold

RECIPES = ("cqt_n_weighted-max", "mel_n_weighted-max", "mel_n-max", "mel-avg")


def recompute_statistics(network: nn.Module, batches: Batches) -> None:
    """One pass in which only batch norm is in training mode."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
            layer.train()
    with torch.no_grad():
        for windows, _ in batches:
            network(windows)
    network.eval()


def accuracy_on(network: nn.Module, batches: Batches) -> float:
    return accuracy(batches.truth, np.concatenate(list(batches.scores(network))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", type=Path, default=Path("runs/papers"))
    parser.add_argument("--fold", type=int, default=5)
    options = parser.parse_args()
    print("| Recipe | Accuracy with statistics recomputed |\n|---|--:|")
    for name in RECIPES:
        tagger = Tagger.load(options.run / "jobs" / name / f"fold-{options.fold}")
        (recipe,) = tagger.plan.recipes
        (network,) = tagger.members[name].modules(recipe.windows.frames)
        dataset = prepare(load_corpus(options.data), [recipe.feature])
        split = split_fold(dataset.corpus, recipe, options.fold)
        training, _, validation = (Batches(examples, recipe, tagger.tags, dataset.cache) for examples in split)
        recompute_statistics(network, training.drawn(len(split.curated), np.random.default_rng(0)))
        print(f"| `{name}` | {accuracy_on(network, validation):.1%} |", flush=True)


if __name__ == "__main__":
    main()
