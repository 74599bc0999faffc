"""Tables and plots of a run's scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from earmark.data.tables import read_written
from earmark.recipes.settings import PROBE, Plan
from earmark.report.style import BLUE, GREEN, GREY, MOST_TAGS, RED, bar_height, literal, panels
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.fusion import without
from earmark.scoring.metrics import METRIC_NAMES, cross_entropy, lwlrap, lwlrap_per_tag

HEADINGS = METRIC_NAMES | {"chance_lwlrap": "lwlrap by chance", "clips": "clips"}


def score_table(rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    cells = {row: {label: of[key] for key, label in HEADINGS.items() if key in of} for row, of in rows.items()}
    return pd.DataFrame.from_dict(cells, orient="index").round(4)


def headline(metrics: Mapping[str, Any]) -> pd.DataFrame:
    """The run's out-of-fold scores: on all clips, on the verified ones, and fold by fold."""
    rows = {f"{metrics['recipe']}, all clips": metrics}
    if "verified" in metrics:
        rows["verified clips"] = metrics["verified"]
    return score_table(rows | {f"fold {fold}": figures for fold, figures in metrics["per_fold"].items()})


def member_table(ensemble: Ensemble, plan: Plan, metrics: Mapping[str, Any]) -> pd.DataFrame:
    """The 2019 paper's table 1, for this run."""
    table = score_table(metrics["members"]).drop(columns=["lwlrap by chance", "clips"], errors="ignore")
    recipes, members = [plan.by_name[name] for name in table.index], metrics["members"].values()
    table.insert(0, "feature", [recipe.feature.name for recipe in recipes])
    table.insert(1, "architecture", [recipe.network for recipe in recipes])
    table.insert(
        2,
        "pretrained weights",
        [recipe.backbone or ("yamnet" if recipe.network == PROBE else "none") for recipe in recipes],
    )
    table.insert(3, "loss", [cross_entropy(ensemble.truth, ensemble.members[name]) for name in table.index])
    if "verified" in metrics:
        for key in sorted({"lwlrap", "map3"} & metrics["verified"].keys()):
            table[f"verified {METRIC_NAMES[key]}"] = [member["verified"][key] for member in members]
    table["parameters"] = [f"{member['parameters']:,}" for member in members]
    table["minutes"] = [round(member["minutes"], 1) for member in members]
    return table.round(4)


def weight_table(metrics: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({f"weight ({metrics['fusion']})": metrics["weights"]}).round(3)


def plot_per_tag(ensemble: Ensemble) -> Figure | None:
    if len(ensemble.tags) == 1 or not ensemble.truth.any():  # nothing to rank
        return None
    scores = pd.Series(lwlrap_per_tag(ensemble.truth, ensemble.scores), ensemble.tags).dropna().sort_values()
    shown = scores.iloc[:MOST_TAGS]
    figure, (panel,) = panels(height=bar_height(len(shown)))
    panel.barh(shown.index.map(literal), shown, color=BLUE, label="one tag")
    panel.axvline(lwlrap(ensemble.truth, ensemble.scores), color=RED, linestyle="--", label="all tags")
    title = "lwlrap per tag" + (f" (the {MOST_TAGS} worst)" if len(shown) < len(scores) else "")
    panel.set(title=title, xlabel="out-of-fold lwlrap (1 is best)", ylabel="tag", xlim=(0, 1), ylim=(-1, len(shown)))
    figure.legend(loc="outside right upper")
    return figure


def plot_contributions(ensemble: Ensemble) -> Figure | None:
    """Each member alone, and how much the ensemble loses without it. Nothing for a lone recipe."""
    rest = {name: fusion for name in ensemble.members if (fusion := without(ensemble.fusion, name))}
    if not rest or len(ensemble.tags) == 1 or not ensemble.truth.any():
        return None
    whole = lwlrap(ensemble.truth, ensemble.scores)
    gains = np.array([whole - lwlrap(ensemble.truth, ensemble.scores_of(fusion)) for fusion in rest.values()])
    figure, (alone, added) = panels(1, 2, height=bar_height(2 * len(rest)))
    scores = [lwlrap(ensemble.truth, ensemble.members[name]) for name in rest]
    alone.barh(list(rest), scores, color=BLUE, label="member alone")
    alone.axvline(whole, color=GREY, linestyle="--", label="ensemble")
    alone.set(title="Each member alone", xlabel="out-of-fold lwlrap (1 is best)", ylabel="member", xlim=(0, 1))
    for mask, colour, label in ((gains >= 0, GREEN, "helps"), (gains < 0, RED, "hurts")):
        if mask.any():
            added.barh(np.flatnonzero(mask), gains[mask], color=colour, label=label)
    added.axvline(0, color=GREY, linewidth=0.8)
    added.set(title="What each member adds", xlabel="lwlrap with it, less lwlrap without", ylim=alone.get_ylim())
    added.locator_params(axis="x", nbins=5)
    added.set_yticks(range(len(rest)), list(rest))
    added.set_ylabel("member")
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def preview(submission: Path) -> pd.DataFrame:
    """The top left corner of a submission."""
    return read_written(submission).iloc[:5, :5]
