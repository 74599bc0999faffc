"""What `--fast` changes: a finished run's validation clips, each tagged by the fold that did not train on it.

python benchmarks/fast.py RUN [--ensemble NAME]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from common import print_table
from earmark.recipes.catalog import Catalog
from earmark.runs.results import load_ensemble
from earmark.runs.run import Run
from earmark.scoring.fusion import fuse
from earmark.scoring.metrics import lwlrap
from earmark.tagging.tagger import Tagger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--ensemble", help="one whose members the run has; default: the run's own")
    options = parser.parse_args()
    run = Run(options.run)
    fusion, exact = (Catalog().plan(options.ensemble) if options.ensemble else run.plan).fusion, load_ensemble(run)
    sources, fast = {clip.name: clip.source for clip in run.corpus().clips}, {}
    for member in fusion.members:
        parts = []
        for job in (run.job(member, fold) for fold in run.finished_folds):
            tagger = Tagger.load(job.model, fast=True)
            parts.append(tagger.table(tagger.tag_clips({name: sources[name] for name in job.scores.index})))
        fast[member] = pd.concat(parts).loc[exact.names].to_numpy()
    pairs = {name: (exact.members[name], fast[name]) for name in fast}
    pairs[fusion.name] = fuse(fusion, exact.members), fuse(fusion, fast)
    rows = [
        (f"`{name}`", *(f"{lwlrap(exact.truth, x):.4f}" for x in (a, b)), f"{np.mean(a.argmax(1) == b.argmax(1)):.1%}")
        for name, (a, b) in pairs.items()
    ]
    print_table(["Model", "lwlrap", "With `--fast`", "Same top tag"], rows)


if __name__ == "__main__":
    main()
