"""A run's finished jobs to its model, out-of-fold scores, metrics and submission."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from earmark.data.output import write_rows
from earmark.data.tables import write_table
from earmark.data.testset import Exam
from earmark.errors import EarmarkError
from earmark.files import write_whole
from earmark.messages import some
from earmark.recipes.settings import ALL_DATA, Fusion
from earmark.runs.run import Run
from earmark.runs.shipping import NEARLY_PERFECT, shipped_folds, write_model
from earmark.scoring import mistakes
from earmark.scoring.decision import Decision
from earmark.scoring.decoding import Rule
from earmark.scoring.detection import Detection, fused_recording, usual_rules
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.events import event_line
from earmark.scoring.fusion import few_weightings, shares
from earmark.scoring.metrics import METRIC_NAMES, score_line
from earmark.scoring.predictions import score_file

# Validation clips are cleaner than what is scanned, so a threshold leaves 0.5 by 0.1 only for 0.02 more F1.
MIXTURE_PULL = 0.2


def load_ensemble(run: Run) -> Ensemble:
    """Every member's out-of-fold scores, on the folds that all of them have finished."""
    if not (folds := run.finished_folds):
        waiting = [f"({job})" for job in run.jobs(run.folds[:1]) if not job.finished]
        raise EarmarkError(f"{run.folder} has no fold that every member has finished; run 03_train for {some(waiting)}")
    members = {name: pd.concat([run.job(name, fold).scores for fold in folds]) for name in run.plan.by_name}
    pull = MIXTURE_PULL if run.plan.hears_time else 0
    ensemble = Ensemble(run.plan.fusion, [clip for clip in run.clips if clip.fold in folds], run.tags, members, pull)
    if any(clip.events for clip in ensemble.clips if clip.is_annotated):
        fusions = few_weightings(run.plan.fusion)
        ensemble.detection = _detection(run, ensemble, fusions)
        ensemble.fusion = fusions[ensemble.detection.choice]
        ensemble.detection.give_rules(_rules_from_clips(run, ensemble))
    return ensemble


def _rules_from_clips(run: Run, ensemble: Ensemble) -> dict[str, Rule]:
    """For the tags that no recording annotates. Other tags' thresholds and lengths say nothing about them."""
    annotated = {tag for clip in run.clips if clip.is_annotated for tag in clip.tags}
    rules = Decision(run.tags, ensemble.thresholds, {}).rules(run.plan.shortest_window_seconds)
    return {tag: rule for tag, rule in rules.items() if tag not in annotated}


def _detection(run: Run, ensemble: Ensemble, fusions: Sequence[Fusion]) -> Detection:
    """The annotated recordings' out-of-fold scores per frame, fused in each of these ways."""
    rows = [row for row, clip in enumerate(ensemble.clips) if clip.is_annotated]
    clips, members = [ensemble.clips[row] for row in rows], defaultdict[str, dict](dict)
    for job in run.jobs(sorted({clip.fold for clip in clips if clip.fold is not None})):
        for name, scores in zip(sorted(clip.name for clip in clips if clip.fold == job.fold), job.frames, strict=True):
            members[name][job.recipe.name] = scores
    plans = [run.plan.model_copy(update={"fusion": fusion}) for fusion in fusions]
    alternatives = [[fused_recording(plan, members[clip.name]) for clip in clips] for plan in plans]
    return Detection(clips, run.tags, alternatives, run.plan.finest.frame_rate, ensemble.held_out[rows])


def _save_model(run: Run, fusion: Fusion, folds: Sequence[int], **fitted: Any) -> None:
    before = load_metrics(run) if (run.folder / "metrics.json").exists() else None
    if before and (before["folds"], before.get("trained_on_all", False)) != (run.finished_folds, run.trained_on_all):
        for outdated in (run.folder / "submission.csv", run.notebook("05_submission")):  # made by the model that goes
            outdated.unlink(missing_ok=True)
    write_model(run, fusion, folds, **fitted)


def fuse_run(run: Run) -> dict[str, Any]:
    """Write the model and the metrics of whatever has finished. Gives the metrics."""
    if run.finished_folds or not run.trained_on_all:
        return save_ensemble(run, load_ensemble(run))
    _save_model(run, run.plan.fusion, [ALL_DATA], rules=usual_rules(run.clips, run.plan))
    metrics = {"recipe": run.plan.name, "folds": [], "trained_on_all": True, "pretrained": run.plan.pretrained}
    return _save_metrics(run, metrics)


def save_ensemble(run: Run, ensemble: Ensemble) -> dict[str, Any]:
    """Write `model.safetensors`, `oof.csv` and `metrics.json`. Gives the metrics."""
    per_fold, figures = ensemble.per_fold(ensemble.scores), ensemble.measure(ensemble.scores)
    folds, fusion, detection = list(per_fold), ensemble.final_fusion, ensemble.detection
    shipped = shipped_folds(run, ensemble)
    _save_model(
        run,
        fusion,
        shipped,
        validation={name: figures[name] for name in METRIC_NAMES if name in figures},
        thresholds=ensemble.thresholds,
        rules=detection.rules if detection else {},
    )
    write_table(pd.DataFrame(ensemble.scores, index=ensemble.names, columns=run.tags), run.folder / "oof.csv")
    doubted = mistakes.suspects(ensemble)
    write_rows(run.folder / "suspects.csv", [("fname", *doubted.columns), *doubted.itertuples()])
    members, fits = {}, {}
    for name, scores in ensemble.members.items():
        costs = [run.job(name, fold).cost for fold in folds]
        cost = {"parameters": costs[0]["parameters"], "minutes": sum(cost["seconds"] for cost in costs) / 60}
        members[name] = ensemble.measure(scores) | cost
        fits[name] = {fold: run.job(name, fold).fits for fold in folds}
    parts = [part if isinstance(part, str) else part.name for part in fusion.parts]
    fused = {"fusion": fusion.method, "weights": dict(zip(parts, shares(fusion).tolist(), strict=True))}
    metrics = {"recipe": run.plan.name, "folds": folds, **figures, **fused, "per_fold": per_fold, "members": members}
    metrics |= {"f1": mistakes.f1(ensemble), "thresholds": ensemble.thresholds, "pretrained": run.plan.pretrained}
    kept = run.plan.fused_by(fusion).by_name
    metrics |= {"trained_on_all": run.trained_on_all, "dropped": [name for name in members if name not in kept]}
    metrics["model_folds"] = ["all" if fold == ALL_DATA else fold for fold in shipped]
    if start := run.record.start:
        metrics["start_from"] = start.model_dump()
    if detection:
        comparison, rules = detection.comparison, {tag: rule.model_dump() for tag, rule in detection.rules.items()}
        metrics |= {"events": comparison.overall(), "events_per_tag": comparison.per_tag(), "rules": rules}
    return _save_metrics(run, metrics | {"fits": fits})


def submit_run(run: Run, exam: Exam) -> dict[str, Any]:
    """Write `submission.csv`, and score it if the test labels are there. Gives the metrics."""
    from earmark.tagging.submit import write_submission
    from earmark.tagging.tagger import Tagger

    path = run.folder / "submission.csv"
    tagger = Tagger.load(run.folder)
    metrics = load_metrics(run)
    metrics["submission_notes"] = write_submission(tagger, exam, path)
    if exam.truth:
        try:
            metrics["test"] = score_file(path, exam.truth)
        except EarmarkError as error:  # the submission is good whether or not it can be scored
            metrics["submission_notes"].append(f"The submission was not scored: {error}")
    return _save_metrics(run, metrics)


def load_metrics(run: Run) -> dict[str, Any]:
    return json.loads((run.folder / "metrics.json").read_bytes())


def _save_metrics(run: Run, metrics: dict[str, Any]) -> dict[str, Any]:
    write_whole(run.folder / "metrics.json", json.dumps(metrics, indent=1))
    return metrics


def summary(run: Run) -> str:
    """What the terminal shows when a run is done."""
    outputs = [run.folder / name for name in ("report.html", "model.safetensors", "submission.csv")]
    return "\n".join([*summary_lines(run), f"Wrote {some(path for path in outputs if path.exists())}"])


def run_notes(run: Run) -> list[str]:
    """What was chosen, and what qualifies the scores."""
    metrics, notes = load_metrics(run), [*run.record.chosen]
    if dropped := metrics.get("dropped"):
        notes.append(f"The model leaves out {some(dropped)}, which added nothing to the out-of-fold scores.")
    if not metrics["folds"]:
        notes.append("This model was trained on all the data, so it has no validation score or fitted thresholds.")
    elif metrics.get("trained_on_all"):
        notes.append("The model was trained on all the data. The scores and thresholds come from the folds' jobs.")
    elif (kept := metrics.get("model_folds", metrics["folds"])) != metrics["folds"]:
        notes.append(f"The model keeps only fold {kept[0]}'s network, as every tag's F1 is {NEARLY_PERFECT} or more.")
    return [*notes, *(run.record.start.notes if run.record.start else ())]


def summary_lines(run: Run) -> list[str]:
    """The scores, and what qualifies them."""
    metrics = load_metrics(run)
    lines = [*(_score_lines(run, metrics) if metrics["folds"] else ()), *run_notes(run)]
    lines += metrics.get("submission_notes", [])
    if "test" in metrics:
        lines.append(f"Submission against the test labels: {score_line(metrics['test']['all'])}")
    return lines


def _score_lines(run: Run, metrics: dict[str, Any]) -> list[str]:
    rows = dict(metrics["members"]) if len(metrics["members"]) > 1 else {}
    rows["fused" if metrics["recipe"] in rows else metrics["recipe"]] = metrics
    if "verified" in metrics:
        rows["verified clips only"] = metrics["verified"]
    lines = [f"Out-of-fold scores, fold {some(metrics['folds'], 12)}:"]
    lines += [f"  {name:<{max(map(len, rows))}}  {score_line(figures)}" for name, figures in rows.items()]
    if "f1" in metrics:
        lines.append(f"  F1 at the fitted thresholds: {metrics['f1']:.4f}")
    if "events" in metrics:
        if all(clip.is_annotated or not clip.tags for clip in run.clips):
            del lines[1:]  # the scores of whole recordings say little about their events
        lines.append(f"  `scan` on held-out recordings: {event_line(metrics['events'])}")
    return lines
