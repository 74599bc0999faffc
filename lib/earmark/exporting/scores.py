"""Windows' logits to a clip's scores, as ONNX nodes. It follows `FrameScorer` and `scoring/`."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.graphs.builder import Value
from earmark.recipes.settings import Fusion, Windows
from earmark.scoring.frames import LASTING, LEAST_WEIGHT, PLAIN_POOLINGS, SHARPNESS
from earmark.scoring.fusion import LEAST_PROBABILITY, shares
from earmark.tagging.frame_scorer import taper


def covering_starts(frames: Value, windows: Windows) -> Value:
    last = frames.op("Max", windows.repeat_to) - windows.frames
    return frames.graph.op("Range", 0, last, windows.hop).op("Concat", last.reshape(1), axis=0)


def sigmoid(logits: Value) -> Value:
    """ONNX Runtime's own rounds small scores to 0, which a geometric mean would not forgive."""
    return 1.0 / (1.0 + logits.op("Neg").op("Exp"))


def presence(logits: Value, per_frame: bool, frames: int) -> Value:
    """A network's logits for batches of one, to (windows, frames, tags) scores."""
    if per_frame:
        return sigmoid(logits.take(0, axis=1).take(0, axis=1)).op("Transpose", perm=[0, 2, 1])
    return sigmoid(logits).op("Expand", [1, frames, 1])


def blended(folds: Sequence[Value], starts: Value, frames: Value, windows: Windows, tags: int) -> Value:
    """Each fold's `presence` to (frames, tags)."""
    scores = (folds[0].op("Mean", *folds[1:])).reshape(-1, tags)
    times, last = frames.graph.arange(frames).reshape(-1, 1), starts.length() - 1
    # A frame lies in a few evenly spaced windows, and perhaps in the last, which ends where the clip does.
    even = times / windows.hop - np.arange(-(-windows.frames // windows.hop))
    chosen = even.op("Clip", 0, last).op("Concat", 0 * times + last, axis=1)
    exists = ((even >= 0) & (even < last)).op("Concat", times >= 0, axis=1)
    offsets = times - starts.take(chosen)
    inside = (exists & (offsets >= 0) & (offsets < windows.frames)).astype(np.float32)
    offsets = offsets.op("Clip", 0, windows.frames - 1)
    weights = (inside * frames.graph.value(taper(windows.frames)).take(offsets)).op("Unsqueeze", [2])
    return (weights * scores.take(chosen * windows.frames + offsets)).reduce("Sum", 1) / weights.reduce("Sum", 1)


def pooled_over_time(presence: Value, pooling: str = "default") -> Value:
    """(frames, tags) to (tags) in float64."""
    scores = presence.astype(np.float64)
    if pooling in PLAIN_POOLINGS:
        return scores.reduce(pooling.title(), 0)
    weights = scores.op("Pow", np.float64(SHARPNESS)) + np.float64(LEAST_WEIGHT)
    totals, (share, power) = scores.reduce("Sum", 0) + np.float64(LEAST_WEIGHT), LASTING[pooling]
    ratios = (totals / totals.reduce("Max", 0)).op("Pow", np.float64(power))
    lasting = np.float64(1 - share) + np.float64(share) * ratios
    return lasting * (weights * scores).reduce("Sum", 0) / weights.reduce("Sum", 0)


def fused(fusion: Fusion, members: Mapping[str, Value]) -> Value:
    """From float32 scores."""
    parts = [members[part] if isinstance(part, str) else fused(part, members) for part in fusion.parts]
    is_geometric = fusion.method.endswith("geometric")
    terms = [part.op("Max", LEAST_PROBABILITY).op("Log") for part in parts] if is_geometric else parts
    first, *others = (term * float(share) for term, share in zip(terms, shares(fusion), strict=True))
    return first.op("Sum", *others).op("Exp") if is_geometric else first.op("Sum", *others)
