"""Where a model and its labels disagree, from out-of-fold scores."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd

from earmark.scoring.ensemble import Ensemble
from earmark.scoring.metrics import average_precision

NO_TAG = "(none)"


def per_tag(ensemble: Ensemble) -> pd.DataFrame:
    """NaN marks what cannot be scored: no clip has the tag, or none was given it."""
    truth, decided = ensemble.truth, ensemble.decided
    right = (truth & decided).sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = {"precision": right / decided.sum(axis=0), "recall": right / truth.sum(axis=0)}
    columns |= {"average precision": average_precision(truth, ensemble.scores)}
    columns |= {"threshold": np.array([*ensemble.thresholds.values()])}
    return pd.DataFrame({"clips": truth.sum(axis=0), **columns}, ensemble.tags)


def f1_per_tag(ensemble: Ensemble) -> pd.DataFrame:
    """Each tag's `f1`, and on how many `examples`: its events if it has any, and else its clips."""
    clips = per_tag(ensemble)
    table = pd.DataFrame({"f1": (2 / (1 / clips.precision + 1 / clips.recall)).fillna(0), "examples": clips.clips})
    for tag, row in ensemble.detection.comparison.per_tag().items() if ensemble.detection else ():
        if row["events"]:
            table.loc[tag] = row["event_f1"], row["events"]
    return table


def f1(ensemble: Ensemble) -> float:
    """Over all pairs of a clip and a tag."""
    return float(2 * (ensemble.truth & ensemble.decided).sum() / max(1, ensemble.truth.sum() + ensemble.decided.sum()))


def confusions(ensemble: Ensemble) -> pd.DataFrame:
    """How often a tag was missed while a wrong one, or none, was heard. The commonest come first."""
    tags, pairs = np.array(ensemble.tags, dtype=object), Counter[tuple[str, str]]()
    for true, decided in zip(ensemble.truth, ensemble.decided, strict=True):
        missed, wrong = list(tags[true & ~decided]), list(tags[decided & ~true])
        if missed or wrong:
            pairs.update(product(missed or list(tags[true]) or [NO_TAG], wrong or [NO_TAG]))
    return pd.DataFrame([(*pair, count) for pair, count in pairs.most_common()], None, ["labelled", "heard", "clips"])


def suspects(ensemble: Ensemble) -> pd.DataFrame:
    """Every clip, those whose labels are most likely wrong first.

    Doubt is the mean of two things: how far a given tag's score is under 1, and the best score of a tag not given.
    """
    truth, scores = ensemble.truth, ensemble.scores.astype(float)
    others = np.where(truth, 0, scores)
    missed = np.where(truth.any(axis=1), 1 - np.where(truth, scores, 1).min(axis=1), others.max(axis=1))
    columns = {
        "labels": [", ".join(clip.tags) for clip in ensemble.clips],
        "likeliest other tag": np.where(others.any(axis=1), np.array(ensemble.tags)[others.argmax(axis=1)], ""),
        "its score": others.max(axis=1),
        "doubt": (missed + others.max(axis=1)) / 2,
    }
    return pd.DataFrame(columns, ensemble.names).sort_values("doubt", ascending=False, kind="stable").round(4)
