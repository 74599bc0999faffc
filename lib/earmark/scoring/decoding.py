"""One tag's scores per frame to events, in two steps: `find_runs`, which is local, and `join_runs`.

Runs that were found piece by piece join to the same events as those of the whole recording.
"""

import numpy as np
from pydantic import NonNegativeFloat

from earmark.data.events import Event
from earmark.recipes.settings import Frozen, Share

MOST_SMOOTHING_FRAMES = 63
REACH_FRAMES = 25  # a run ends where the score falls under `EXTENT` of the highest within this span
EXTENT = 0.5
ONSET_FRAMES = 7  # an onset is the highest onset score within this span
LEAST_ONSET = 0.04
CONTEXT_FRAMES = 128  # more than any frame's fate depends on, to either side

# Times are in frames. `onset` is NaN unless the run begins with one. The band is in Hz, and NaN where not measured.
RUN = np.dtype([(field, float) for field in ("start", "stop", "score", "onset", "low", "high")])


class Rule(Frozen):
    """How a tag's scores become events. Times are in seconds."""

    threshold: Share  # an event's highest score must reach it
    floor: Share  # an event lasts while the score stays above it
    smoothing: NonNegativeFloat = 0
    split: Share = 0  # an onset score of this share of the score starts a new event; 0: never
    least_length: NonNegativeFloat = 0
    least_gap: NonNegativeFloat = 0


def smoothing_frames(rule: Rule, rate: float) -> int:
    return min(MOST_SMOOTHING_FRAMES, 2 * int(rule.smoothing * rate / 2) + 1)


def find_runs(scores: np.ndarray, rule: Rule, rate: float, part: slice = slice(None)) -> np.ndarray:
    """The `RUN`s within a part of (2, frames) scores of presence and onset, at `rate` frames a second.

    A run is a stretch of frames above the rule's floor, and each onset starts a new one.
    """
    from scipy.ndimage import maximum_filter1d, uniform_filter1d  # tagging clips does without this import

    width, onsets = smoothing_frames(rule, rate), scores[1]
    presence = uniform_filter1d(scores[0], width, mode="nearest")
    active = presence > np.maximum(rule.floor, EXTENT * maximum_filter1d(presence, REACH_FRAMES + 2 * width))
    begins = np.zeros_like(active)
    if rule.split:
        nearby = maximum_filter1d(presence, ONSET_FRAMES)
        begins = (onsets >= maximum_filter1d(onsets, ONSET_FRAMES)) & (nearby > rule.floor)
        begins &= onsets > np.maximum(LEAST_ONSET, rule.split * nearby)
        begins[1:] &= onsets[1:] > onsets[:-1]  # a flat peak, as saturation or int8 leaves, is one onset
        active |= begins
        active[1:] |= begins[:-1]  # the score may take a frame to follow its onset
    first = part.indices(len(active))[0]
    active, begins = active[part], begins[part]
    starts = np.flatnonzero(active & (begins | ~np.append(False, active[:-1])))
    runs = np.full(len(starts), np.nan, RUN)
    if len(starts):
        runs["start"] = first + starts
        runs["stop"] = first + 1 + np.flatnonzero(active & np.append(begins[1:] | ~active[1:], True))
        runs["score"] = np.maximum.reduceat(presence[part] * active, starts)
        runs["onset"][begins[starts]] = _between_frames(onsets, first + starts[begins[starts]])
    return runs


def _between_frames(onsets: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Each peak's centre of mass, which places an onset more finely than a frame."""
    frames = np.clip(peaks[:, None] + np.arange(-2, 3), 0, len(onsets) - 1)
    return (onsets[frames] * frames).sum(axis=1) / onsets[frames].sum(axis=1)


def _merged(runs: np.ndarray, gap: float) -> np.ndarray:
    apart = (runs["start"][1:] - runs["stop"][:-1] > gap) | ~np.isnan(runs["onset"][1:])
    firsts = np.flatnonzero(np.append(True, apart))
    merged = runs[firsts]
    for field, extreme in (("stop", np.fmax), ("score", np.fmax), ("low", np.fmin), ("high", np.fmax)):
        merged[field] = extreme.reduceat(runs[field], firsts)
    return merged


def join_runs(runs: np.ndarray, rule: Rule, rate: float) -> np.ndarray:
    """Events as `RUN`s whose times are in seconds, whatever their score. A run with an onset never joins the last."""
    if not len(runs):
        return runs
    runs = _merged(runs, 0)
    # A score that rises just before its onset leaves a sliver, which is no event.
    slivers = (runs["stop"] - runs["start"] <= ONSET_FRAMES // 2) & np.isnan(runs["onset"])
    slivers &= np.append(runs["stop"][:-1] == runs["start"][1:], False)
    events = _merged(runs[~slivers], rule.least_gap * rate)
    # Frame i is centred on i / rate.
    starts = np.maximum(0, np.where(np.isnan(events["onset"]), events["start"] - 0.5, events["onset"]))
    stops = np.minimum(events["stop"] - 0.5, np.append(starts[1:], np.inf))
    events["start"], events["stop"] = starts / rate, stops / rate
    return events[events["stop"] - events["start"] > rule.least_length]


def as_events(events: np.ndarray, tag: str, threshold: float, seconds: float = np.inf) -> list[Event]:
    """Those of `join_runs`' events that reach the threshold, in a recording of that length."""
    return [
        Event(round(start, 4), round(min(stop, seconds), 4), tag, round(score, 4), low, high)
        for start, stop, score, _, low, high in events[events["score"] >= threshold].tolist()
        if start < seconds
    ]
