"""The report's first sentences: how good the model is, what that was measured on, and what to do next."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from earmark.messages import counted
from earmark.report.exhibit import Exhibit
from earmark.report.scores import judged_by_events, ranks_tags
from earmark.scoring import mistakes
from earmark.scoring.ensemble import Ensemble

FEW = 30  # clips or events, on which a share is uncertain by some ten points
GOOD_ENOUGH = 0.95  # a tag's F1
NEAR_CHANCE = 0.1  # of the way from chance to a perfect lwlrap


def _reports_nothing(ensemble: Ensemble, metrics: Mapping[str, Any]) -> bool:
    return not (metrics["events"]["found"] if "events" in metrics else ensemble.decided.any())


def _how_good(ensemble: Ensemble, metrics: Mapping[str, Any]) -> str:
    if _reports_nothing(ensemble, metrics):
        return "<b>The model reports nothing: no score in the validation audio reaches its threshold.</b>"
    if events := metrics.get("events"):
        return (
            f"<b>The model finds {events['recall']:.0%} of the annotated events (recall), and "
            f"{events['precision']:.0%} of those that it reports are right (precision).</b> Event F1, the harmonic "
            f"mean of the two, is {events['event_f1']:.3f}; 1 is perfect."
        )
    truth, decided = ensemble.truth, ensemble.decided
    right = (truth & decided).sum()
    heard = (
        f"it hears {right / max(1, truth.sum()):.0%} of the labelled tags (recall), and "
        f"{right / max(1, decided.sum()):.0%} of the tags that it hears are right (precision)."
    )
    if not ranks_tags(ensemble):
        return f"<b>The model gives each clip a yes or a no: {heard}</b>"
    chance = f", where guessing gives {metrics['chance_lwlrap']:.3f}" if "chance_lwlrap" in metrics else ""
    return (
        f"<b>The model's top tag is right for {metrics['accuracy']:.0%} of the tagged clips.</b> Its lwlrap, a score "
        f"for ranking the true tags first, is {metrics['lwlrap']:.3f}{chance}; 1 is perfect. As a yes or no, {heard}"
    )


def _measured_on(ensemble: Ensemble, metrics: Mapping[str, Any], folds: Sequence[int]) -> str:
    count, reviewed = len(ensemble.clips), any(clip.reviewed for clip in ensemble.clips)
    audio = f"{count:,} {'stretch' if count == 1 else 'stretches'} of audio" if reviewed else counted(count, "clip")
    if ensemble.detection:
        count = metrics["events"]["events"]
        audio = f"{counted(count, 'annotated event')}"
    done = metrics["folds"]
    part = f"all {len(folds)} folds" if len(done) == len(folds) else f"{len(done)} of the {len(folds)} folds"
    text = f"That was measured on {audio} ({part}), each scored by networks that did not train on it."
    if reviewed and not ensemble.detection:
        text += " Only what was reviewed counts, so sounds that nobody was shown may be missed without a trace here."
    return text + " With so few, expect other audio to give quite different figures." * (count < FEW)


def _weakest_tag(ensemble: Ensemble) -> str | None:
    scores = mistakes.f1_per_tag(ensemble).query("examples > 0").f1
    return scores.idxmin() if scores.min() < GOOD_ENOUGH else None


def _next_steps(ensemble: Ensemble, metrics: Mapping[str, Any], folds: Sequence[int]) -> list[str]:
    steps, clips = [], ensemble.clips
    chance = metrics.get("chance_lwlrap", 0)
    guesses = ranks_tags(ensemble) and metrics["lwlrap"] - chance < NEAR_CHANCE * (1 - chance)
    if guesses or _reports_nothing(ensemble, metrics):
        steps.append(
            "It has learnt too little to use. Check the labels, and train longer if the loss was still falling."
        )
    elif (tag := _weakest_tag(ensemble)) is not None:
        weakest = ", the weakest tag," * (len(ensemble.tags) > 1)
        steps.append(f"Label more examples of <b>{html.escape(tag)}</b>{weakest} and of what is mistaken for it.")
    if ensemble.detection and metrics["events"]["event_f1"] < 1:
        steps.append("Listen to the misses and false alarms below, and mend the annotations where they are wrong.")
    elif any(
        c.events is None and (t != d).any() for c, t, d in zip(clips, ensemble.truth, ensemble.decided, strict=True)
    ):
        steps.append("Listen to the clips under “Where it is wrong”, and mend the labels that are at fault.")
    elif not any(clip.group for clip in clips):
        steps.append(
            "If several clips come from one recording, give them a <code>group</code>, or this score flatters."
        )
    if len(metrics["folds"]) < len(folds):
        steps.append("Train the other folds, for a steadier figure and a model that has learnt from all the data.")
    timed = judged_by_events(ensemble) or any(clip.reviewed for clip in clips)
    return [*steps, f"Try it on new audio: <code>earmark {'scan' if timed else 'tag'} RUN AUDIO</code>."]


def verdict(ensemble: Ensemble, metrics: Mapping[str, Any], folds: Sequence[int]) -> Exhibit:
    """A few plain sentences on a run whose data has these `folds`."""
    steps = "".join(f"<li>{step}</li>" for step in _next_steps(ensemble, metrics, folds))
    rest = f"<p>{_measured_on(ensemble, metrics, folds)}</p><p>What to do next:</p><ul>{steps}</ul>"
    return Exhibit("", _how_good(ensemble, metrics), rest)
