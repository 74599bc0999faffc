"""What the page can ask of a session. Each call takes a checked request and gives what JSON can hold."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from earmark.errors import EarmarkError
from earmark.reviewing.excerpt import Look
from earmark.reviewing.orders import Order, Show, listed, outcomes
from earmark.reviewing.precision import offered_point, precision_curve
from earmark.reviewing.session import Session, Verdict

CURVE_POINTS = 200
MOST_NEIGHBOURS = 200


class Request(BaseModel, allow_inf_nan=False, extra="forbid"):
    """A call's arguments. Events go by number, so that no request ever names a file."""

    def answer(self, session: Session) -> Any:
        raise NotImplementedError


class OfEvent(Request):
    number: NonNegativeInt


class Excerpt(OfEvent):
    look: Look


def checked(session: Session, number: int) -> int:
    if number >= len(session.events):
        raise EarmarkError("there is no such event; reload the page")
    return number


def _described(session: Session, number: int) -> dict[str, Any]:
    event, verdict = session.events[checked(session, number)], session.verdict(number)
    facts = {"number": number, "added": session.is_added(number), "verdict": verdict and verdict._asdict()}
    return event._asdict() | event.key._asdict() | facts


class Overview(Request):
    name: str | None = None  # for the hits of a search

    def answer(self, session: Session) -> dict[str, Any]:
        if self.name is not None:
            session.name(self.name)
        session.refresh()
        progress, decided = session.progress(), session.file.by_event
        unfinished = [tag for tag, (done, total) in progress.items() if done < total]
        known = {*progress, *(row.tag for rows in decided.values() for row in rows)}
        return {
            "title": session.table.name or str(session.table),
            "file": str(session.file.path),
            "needsName": session.needs_name,
            "progress": [(tag, *counts) for tag, counts in progress.items()],
            "tags": sorted({*known, *(event.suggestion for event in session.events)} - {""}, key=str.casefold),
            "lastTag": next((key.tag for key in reversed(decided) if key.tag in unfinished), None),
            "scored": any(event.score is not None for event in session.events),
            "doubted": any(event.doubt is not None for event in session.events),
        }


class Listing(Request):
    tag: str | None
    show: Show
    order: Order

    def answer(self, session: Session) -> list[int]:
        return listed(session, self.tag, self.show, self.order)


class Events(Request):
    numbers: list[NonNegativeInt] = Field(max_length=200)

    def answer(self, session: Session) -> list[dict[str, Any]]:
        return [_described(session, number) for number in self.numbers]


class Neighbours(OfEvent):
    start: float
    end: float

    def answer(self, session: Session) -> list[dict[str, Any]]:
        others = ((number, session.standing(number)) for number in session.beside(checked(session, self.number)))
        inside = [n for n, key in others if key.end and (key.start or 0) < self.end and key.end > self.start]
        return [_described(session, number) for number in inside[:MOST_NEIGHBOURS]]


class Decide(Request):
    verdicts: dict[NonNegativeInt, Verdict | None]

    def answer(self, session: Session) -> list[dict[str, Any]]:
        session.decide({checked(session, number): verdict for number, verdict in self.verdicts.items()})
        return [_described(session, number) for number in self.verdicts]


class Add(OfEvent):
    verdict: Verdict

    def answer(self, session: Session) -> dict[str, Any]:
        return _described(session, session.add(checked(session, self.number), self.verdict))


class Precision(Request):
    tag: str
    wanted: float = Field(gt=0, le=1)

    def answer(self, session: Session) -> dict[str, Any] | None:
        scores, right = outcomes(session, self.tag)
        if not (curve := precision_curve(scores, right)):
            return None

        def point(place: int) -> dict[str, float]:
            return {name: values[place].item() for name, values in curve._asdict().items()}

        offer, places = offered_point(curve, self.wanted), np.linspace(0, len(curve.events) - 1, CURVE_POINTS)
        return {
            "points": [point(place) for place in np.unique(places.round().astype(int))],
            "offer": None if offer is None else point(offer),
            "range": [scores.min().item(), scores.max().item()],
            "events": len(scores),
        }


CALLS: dict[str, type[Request]] = {
    call.__name__.lower(): call for call in (Overview, Listing, Events, Neighbours, Excerpt, Decide, Add, Precision)
}
