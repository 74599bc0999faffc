"""Tables and plots of a run's scores."""

import html
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from earmark.data.tables import read_written
from earmark.recipes.settings import Plan
from earmark.report.exhibit import Exhibit
from earmark.report.style import GREEN, GREY, RED, bar_height, panels
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.fusion import without
from earmark.scoring.metrics import METRIC_NAMES, cross_entropy, lwlrap

HEADINGS = METRIC_NAMES | {"chance_lwlrap": "lwlrap by chance", "clips": "clips"}
MEANINGS = {
    "lwlrap": "(label-weighted label-ranking average precision) asks how near the top of a clip's ranking its true "
    "tags are. A lone true tag earns 1 in first place, 1/2 in second, and so on.",
    "MAP@3": "gives a clip 1, 1/2 or 1/3 if its tag comes first, second or third, and else 0.",
    "accuracy": "is the share of clips whose top tag is right.",
    "mean AP": "is the mean of the tags' average precisions: it is 1 if each tag's clips outscore all other clips.",
    "ROC-AUC": "is the chance that a clip with a tag outscores a clip without it, averaged over the tags. Guessing "
    "gives 0.5.",
}


def judged_by_events(ensemble: Ensemble) -> bool:
    """Whether all validation audio is annotated. Which tags a whole recording holds is then beside the point."""
    return ensemble.detection is not None and all(clip.is_annotated for clip in ensemble.clips)


def ranks_tags(ensemble: Ensemble) -> bool:
    """Whether the order of a clip's tags says anything about this run."""
    labelled = any(clip.tags and clip.reviewed is None for clip in ensemble.clips)
    return labelled and len(ensemble.tags) > 1 and not judged_by_events(ensemble)


def _meanings(headings: Iterable[str]) -> str:
    return " ".join(f"<b>{name}</b> {MEANINGS[name]}" for name in headings if name in MEANINGS)


def score_table(rows: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    cells = {row: {label: of[key] for key, label in HEADINGS.items() if key in of} for row, of in rows.items()}
    return pd.DataFrame.from_dict(cells, orient="index").round(4)


def headline(ensemble: Ensemble, metrics: Mapping[str, Any]) -> Exhibit | None:
    """The run's out-of-fold scores: on all clips, on the verified ones, and fold by fold."""
    if judged_by_events(ensemble):
        return None
    rows = {"all clips": metrics} | ({"verified clips": metrics["verified"]} if "verified" in metrics else {})
    if len(metrics["per_fold"]) > 1:
        rows |= {f"fold {fold}": figures for fold, figures in metrics["per_fold"].items()}
    table = score_table(rows)
    return Exhibit("Scores of whole clips", f"{_meanings(table.columns)} Higher is better, and 1 is perfect.", table)


def member_table(ensemble: Ensemble, plan: Plan, metrics: Mapping[str, Any]) -> Exhibit:
    """The 2019 paper's table 1, for this run: each member's make, scores and cost; and how they are fused."""
    rows, several = dict[str, dict[str, Any]](), len(plan.recipes) > 1
    for name, member in metrics["members"].items():
        recipe = plan.by_name[name]
        weights = ", ".join(Plan.of(recipe).pretrained) or "none"
        rows[name] = {"feature": recipe.feature.name, "network": recipe.network, "pretrained weights": weights}
        if all(each.activation == "softmax" for each in plan.recipes):
            rows[name]["loss"] = cross_entropy(ensemble.truth, ensemble.members[name])
        if several and not judged_by_events(ensemble):
            rows[name] |= {label: member[key] for key, label in METRIC_NAMES.items() if key in member}
            verified = member.get("verified", {})
            rows[name] |= {f"verified {METRIC_NAMES[k]}": verified[k] for k in ("lwlrap", "map3") if k in verified}
        rows[name] |= {"parameters": f"{member['parameters']:,}", "minutes": round(member["minutes"], 1)}
    table = pd.DataFrame.from_dict(rows, orient="index").round(4)
    text = "Minutes are for training and validating all folds."
    text += " The loss is the cross-entropy of whole clips: lower is better." * ("loss" in table)
    if several:
        shares = ", ".join(f"{html.escape(name)} {share:.2f}" for name, share in metrics["weights"].items())
        mean = "geometric mean" if metrics["fusion"].endswith("geometric") else "mean"
        text = f"The model takes a {mean} of its parts' scores, with the weights {shares}. {text}"
    return Exhibit("Members" if several else "The model", text, table)


def plot_contributions(ensemble: Ensemble) -> Exhibit | None:
    """How much the ensemble loses without each member. With two, the table of members says it all."""
    rest = {name: fusion for name in ensemble.members if (fusion := without(ensemble.fusion, name))}
    if len(rest) < 3 or not ranks_tags(ensemble):
        return None
    whole = lwlrap(ensemble.truth, ensemble.scores)
    gains = np.array([whole - lwlrap(ensemble.truth, ensemble.scores_of(fusion)) for fusion in rest.values()])
    if not (gains := gains.round(4)).any():
        return None
    figure, (panel,) = panels(height=bar_height(len(rest)))
    panel.bar_label(panel.barh(list(rest), gains, color=np.where(gains < 0, RED, GREEN)), fmt=" {:+.4f} ")
    panel.axvline(0, color=GREY, linewidth=0.8)
    panel.use_sticky_edges = False
    panel.margins(x=0.15)
    panel.set(title="What each member adds", xlabel="lwlrap with it, less lwlrap without", ylabel="member")
    panel.invert_yaxis()
    text = "A bar to the right means that the member helps. A weak one can, if its mistakes differ from the others'."
    return Exhibit("", text, figure)


def submission_scores(metrics: Mapping[str, Any]) -> Exhibit | None:
    """The submission's scores, if the test labels are there."""
    if "test" not in metrics:
        return None
    text = "The data holds the test labels, so the submission is scored as a leaderboard would score it."
    return Exhibit("", text, score_table({f"test clips, {part}": figures for part, figures in metrics["test"].items()}))


def preview(submission: Path) -> pd.DataFrame:
    """The top left corner of a submission."""
    return read_written(submission).iloc[:5, :5]
