"""Which events the page lists, and in what order."""

import zlib
from typing import Literal

import numpy as np

from earmark.reviewing.session import Session

Order = Literal["score", "doubt", "sample", "time"]
Show = Literal["undecided", "accepted", "rejected", "all"]


def listed(session: Session, tag: str | None, show: Show, order: Order) -> list[int]:
    """The numbers of one tag's events, or with None of all."""
    numbers = []
    for number in session.numbers():
        key, verdict = session.events[number].key, session.verdict(number)
        is_kept = bool(verdict and verdict.accepted and tag in (None, verdict.tag))
        if is_kept or tag in (None, key.tag):
            state = "accepted" if is_kept else "rejected" if verdict else "undecided"
            if show in ("all", state):
                numbers.append(number)
    events = session.events
    if order == "time":
        return sorted(numbers, key=lambda n: (events[n].time, events[n].key.fname, events[n].key.start or 0))
    if order == "sample":  # by the event itself, so that the sample goes on after the table has grown
        return sorted(numbers, key=lambda n: zlib.crc32(str(zlib.crc32(repr(events[n].key[:]).encode())).encode()))
    if order == "score":
        return sorted(numbers, key=lambda n: np.inf if (score := events[n].score) is None else -score)
    borders = {name: border(*judged) for name, judged in _judged(session).items()}

    def certainty(number: int) -> float:
        event = events[number]
        if event.doubt is not None:
            return -event.doubt
        return np.inf if event.score is None else abs(event.score - borders.get(event.key.tag, 0.5))

    return sorted(numbers, key=certainty)


def outcomes(session: Session, tag: str) -> tuple[np.ndarray, np.ndarray]:
    """The scores of a tag's events, and for each 1 if it was right, 0 if wrong, and NaN if undecided."""
    pairs = [
        (event.score, _outcome(session, number))
        for number, event in enumerate(session.events)
        if event.key.tag == tag and event.score is not None
    ]
    scores, right = np.array(pairs, dtype=float).reshape(-1, 2).T
    return scores, right


def _outcome(session: Session, number: int) -> float:
    verdict = session.verdict(number)
    return float(verdict.accepted and verdict.tag == session.events[number].key.tag) if verdict else np.nan


def _judged(session: Session) -> dict[str, np.ndarray]:
    """By tag, a row of the decided events' scores and a row of their outcomes."""
    pairs: dict[str, list[tuple[float, float]]] = {}
    for number, event in enumerate(session.events):
        if event.score is not None and event.key in session.file.by_event:
            pairs.setdefault(event.key.tag, []).append((event.score, _outcome(session, number)))
    return {tag: np.array(found).T for tag, found in pairs.items()}


def border(scores: np.ndarray, right: np.ndarray) -> float:
    """The score that best parts right events from wrong ones; 0.5 until there are both."""
    if right.min() == right.max():
        return 0.5
    order = np.argsort(scores, kind="stable")
    last_wrong = int(np.cumsum(1 - 2 * right[order])[:-1].argmax())
    return float(scores[order][last_wrong : last_wrong + 2].mean())
