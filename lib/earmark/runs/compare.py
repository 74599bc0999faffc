"""Runs side by side: their scores, the settings that differ, and whether a difference is more than noise."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from earmark.data.corpus import Clip, multi_hot
from earmark.errors import EarmarkError
from earmark.messages import counted
from earmark.recipes.settings import HEAD, PROBE
from earmark.runs.results import load_ensemble
from earmark.runs.run import CLIP_FACTS, Run
from earmark.scoring import paired
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.metrics import METRIC_NAMES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EVENT_NAMES = {"event_f1": "event F1", "precision": "precision", "recall": "recall", "segment_f1": "segment F1"}
CAVEAT = "An interval covers the luck of the validation audio, not of training: repeat a close call with another seed."


class Difference(NamedTuple):
    """A run against the first, on the validation clips that both have. `low` and `high` bound `change`."""

    run: str
    metric: str
    clips: int
    first: float
    other: float
    change: float
    low: float | None
    high: float | None

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "too few independent clips to tell"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "within noise"

    def __str__(self) -> str:
        interval = "" if self.low is None else f" (95% interval {self.low:+.4f} to {self.high:+.4f})"
        scores = f"{self.metric} {self.first:.4f} to {self.other:.4f} on {counted(self.clips, 'shared clip')}"
        return f"{scores}, {self.change:+.4f}{interval}: {self.verdict}"


@dataclass(frozen=True)
class RunComparison:
    """What `compare` gives. It prints as text, and shows in a notebook as tables and curves."""

    scores: pd.DataFrame  # a row per run
    settings: pd.DataFrame  # a column per run
    differences: dict[str, Difference | None]  # by run, after the first; None where it shares no validation clips
    histories: dict[str, pd.DataFrame]

    def _verdicts(self) -> list[str]:
        unpaired = "they share no validation clips with the same audio and labels, so their scores do not compare"
        lines = [
            f"{run} against {self.scores.index[0]}: {found or unpaired}" for run, found in self.differences.items()
        ]
        return lines + [CAVEAT] * any(found and found.low is not None for found in self.differences.values())

    def __str__(self) -> str:
        settings = [f"Settings that differ:\n{self.settings.to_string()}"] if len(self.settings) else []
        return "\n\n".join([self.scores.to_string(na_rep="-"), *settings, "\n".join(self._verdicts())]).rstrip()

    def as_dict(self) -> dict[str, Any]:
        """All but the curves, for JSON."""
        differences = {
            run: found and found._asdict() | {"verdict": found.verdict} for run, found in self.differences.items()
        }
        scores = {run: row.dropna().to_dict() for run, row in self.scores.iterrows()}
        return {"scores": scores, "settings": self.settings.to_dict(), "differences": differences}

    def plot(self) -> "Figure":
        """Each network's training curves, averaged over its folds."""
        from earmark.report.training import plot_histories

        if not self.histories:
            raise EarmarkError("these runs have no training curves: their heads were solved for in one step")
        return plot_histories(self.histories)

    def _ipython_display_(self) -> None:
        from IPython.display import HTML, display

        display(self.scores, HTML("".join(f"<p>{html.escape(line)}</p>" for line in self._verdicts())))
        if len(self.settings):
            display(self.settings.rename_axis(columns="settings that differ"))
        if self.histories:
            display(self.plot())


def _scores(run: Run, ensemble: Ensemble) -> dict[str, Any]:
    figures, row = ensemble.measure(ensemble.scores), dict[str, Any]()
    if ensemble.detection:
        events = ensemble.detection.comparison.overall()
        row |= {label: round(events[key], 4) for key, label in EVENT_NAMES.items()}
    if not (ensemble.detection and all(clip.is_annotated for clip in ensemble.clips)):
        row |= {label: round(figures[key], 4) for key, label in METRIC_NAMES.items() if key in figures}
    seconds = sum(job.cost["seconds"] for job in run.jobs(run.finished_folds))
    folds = ",".join(map(str, run.finished_folds))
    return row | {"folds": folds, "clips": figures["clips"], "minutes": round(seconds / 60, 1)}


def _settings(run: Run) -> dict[str, str]:
    """Each setting's value or, where members differ, their values in turn."""
    table = pd.json_normalize([recipe.model_dump() for recipe in run.plan.recipes]).map(str)
    values = {key: " / ".join(column if column.nunique() > 1 else column[:1]) for key, column in table.items()}
    fusion = run.plan.fusion
    weights = "".join(f" {weight:g}" for weight in fusion.weights or ())
    fused = fusion.method + weights if len(run.plan.recipes) > 1 else ""
    data = ", ".join(map(str, run.record.folders))
    if run.plan.name == HEAD:  # the other settings are of training, which heads do without
        values = {key: values[key] for key in ("name", "network")}
    start = run.record.start.model if run.record.start else ""
    given = {"data": data, "members": values.pop("name"), "start from": start, "fusion": fused}
    return given | values | _written_in_cells(run)


def _written_in_cells(run: Run) -> dict[str, str]:
    """What tells apart networks and losses that no setting describes."""
    jobs = run.jobs(run.finished_folds[:1])
    losses = ", ".join(dict.fromkeys(fit["loss"] for job in jobs for fit in job.fits))
    sizes = " / ".join(f"{job.cost['parameters']:,}" for job in jobs)
    return {"parameters": sizes} | ({"loss function": losses} if losses else {})


def _differing(settings: pd.DataFrame) -> pd.DataFrame:
    """The rows that differ among the runs that have them.

    Where features, windows or schedules have other names, the names stand for the rest.
    """
    differing = settings[settings.nunique(axis=1) > 1].fillna("")
    named = {key.removesuffix("name") for key in differing.index if key.endswith(".name")}
    kept = [key for key in differing.index if key.endswith(".name") or not key.startswith((*named,))]
    return differing.loc[kept].rename(lambda key: key.removesuffix(".name")).replace("", "-")


def _shared_clips(first: Ensemble, other: Ensemble) -> list[Clip]:
    theirs = {clip.name: clip for clip in other.clips}
    facts = CLIP_FACTS["audio"], CLIP_FACTS["labels"]
    return [c for c in first.clips if c.name in theirs and all(fact(c) == fact(theirs[c.name]) for fact in facts)]


def _difference(name: str, first: Ensemble, other: Ensemble) -> Difference | None:
    clips = _shared_clips(first, other)
    annotated = [clip for clip in clips if clip.is_annotated]
    if first.detection and other.detection and any(clip.events for clip in annotated):
        clips, metric = annotated, "event F1"
        measures = [paired.event_f1_of(detection.found, clips) for detection in (first.detection, other.detection)]
    else:
        tags, names = sorted({*first.tags, *other.tags}), [clip.name for clip in clips]
        if not (truth := multi_hot([clip.tags for clip in clips], tags)).any():
            return None
        ranked = len(tags) > 1 and all(clip.tags and clip.reviewed is None for clip in clips)
        metric, measure = ("lwlrap", paired.lwlrap_of) if ranked else ("mean AP", paired.mean_ap_of)
        tables = (pd.DataFrame(ensemble.scores, ensemble.names, ensemble.tags) for ensemble in (first, other))
        measures = [
            measure(truth, table.reindex(index=names, columns=tags, fill_value=0).to_numpy()) for table in tables
        ]
    before, after = (float(measure(np.ones(len(clips), int))) for measure in measures)
    low, high = paired.paired_interval(measures[0], measures[1], clips) or (None, None)
    return Difference(name, metric, len(clips), before, after, after - before, low, high)


def _histories(runs: dict[str, Run]) -> dict[str, pd.DataFrame]:
    histories = {}
    for name, run in runs.items():
        for recipe in (recipe for recipe in run.plan.recipes if recipe.network not in (PROBE, HEAD)):
            label = f"{name}: {recipe.name}" if len(run.plan.recipes) > 1 else name
            histories[label] = pd.concat([run.job(recipe.name, fold).history for fold in run.finished_folds])
    return histories


def compare(*runs: str | os.PathLike[str] | Run | Sequence[str | os.PathLike[str] | Run]) -> RunComparison:
    """Put finished runs side by side, and hold each against the first. Nothing is trained or written.

    The measure is event F1 for annotated recordings, lwlrap where every clip has a tag among several, and else mean
    average precision. Its interval comes from resampling the shared validation clips, or their groups.

    Args:
        runs: Run folders, or what `train` gives, one by one or in a list.

    Example:
        >>> difference = earmark.compare("runs/first", "runs/by-hand").differences["runs/by-hand"]
        >>> difference.metric, difference.verdict in ("better", "worse", "within noise")
        ('lwlrap', True)
    """
    given: list[Any] = [run for part in runs for run in (part if isinstance(part, list | tuple) else [part])]
    opened = {str(run.folder): run for run in (run if isinstance(run, Run) else Run(Path(run)) for run in given)}
    if not opened:
        raise EarmarkError("name the runs to compare")
    ensembles = {name: load_ensemble(run) for name, run in opened.items()}
    first, *others = opened
    return RunComparison(
        pd.DataFrame.from_dict({name: _scores(run, ensembles[name]) for name, run in opened.items()}, orient="index"),
        _differing(pd.DataFrame({name: _settings(run) for name, run in opened.items()})),
        {name: _difference(name, ensembles[first], ensembles[name]) for name in others},
        _histories(opened),
    )
