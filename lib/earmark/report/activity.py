"""Each tag's events by hour of day and date."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from textwrap import fill

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from earmark.data.findings import Findings
from earmark.report.style import MOST_TAGS, literal, panels

HOUR, HOURS_A_DAY = 3600, 24
LONGEST_GAP_DAYS = 7  # longer ones are drawn this wide, so that one wrong clock does not squeeze the season
LEAST_SECONDS = 1  # less of an hour is only the rounding of a recording's length
MOST_DATE_LABELS = 5
NOT_SCANNED = "#dddddd"


def _wall_seconds(start: datetime) -> float:
    """On the recorder's own clock, from a midnight that makes a day's number its ordinal."""
    return (start.replace(tzinfo=None) - datetime.min).total_seconds() + HOURS_A_DAY * HOUR


def hourly(recordings: Sequence[Findings]) -> tuple[dict[int, float], dict[str, Counter[int]]]:
    """The seconds scanned, and each tag's events, in each hour. Hour `n` is hour `n % 24` of the day `n // 24`."""
    scanned, counts = defaultdict[int, float](float), defaultdict[str, Counter[int]](Counter)
    for found in recordings:
        if found.start:
            end = (first := _wall_seconds(found.start)) + found.seconds
            for hour in range(int(first // HOUR), math.ceil(end / HOUR)):
                scanned[hour] += min(end, (hour + 1) * HOUR) - max(first, hour * HOUR)
            for event in found.events:
                counts[event.tag][int((first + event.start) // HOUR)] += 1
    return scanned, counts


def plot_activity(recordings: Sequence[Findings]) -> Figure:
    """A panel for each tag that was found, in events per hour scanned. Some recording's start must be known."""
    scanned, counts = hourly(recordings)
    days = sorted({hour // HOURS_A_DAY for hour in scanned})
    places = np.append(0, np.minimum(np.diff(days), LONGEST_GAP_DAYS + 1).cumsum())
    column = dict(zip(days, places, strict=True))
    tags = sorted(counts, key=lambda tag: (-counts[tag].total(), tag))[:MOST_TAGS]
    # One call in the two seconds that spill into an hour must not set the scale.
    well_scanned = np.median([*scanned.values()]) / 4
    across = 1 if len(tags) < 2 else 2
    figure, axes = panels(math.ceil(max(1, len(tags)) / across), across, 2.6, _title(recordings, len(counts)))
    colours = colormaps["viridis"].with_extremes(bad=NOT_SCANNED)
    ticks = np.unique(np.searchsorted(places, np.linspace(0, places[-1], MOST_DATE_LABELS - across + 1).round()))
    for panel, tag in zip(axes, tags or [""], strict=False):
        rates, events = np.full((HOURS_A_DAY, places[-1] + 1), np.nan), counts.get(tag, Counter())
        for hour, seconds in scanned.items():
            if seconds >= LEAST_SECONDS:
                rates[hour % HOURS_A_DAY, column[hour // HOURS_A_DAY]] = events[hour] * HOUR / seconds
        highest = max(events[hour] * HOUR / seconds for hour, seconds in scanned.items() if seconds >= well_scanned)
        image = panel.pcolormesh(rates, cmap=colours, vmin=0, vmax=max(1, highest))
        figure.colorbar(image, ax=panel, label="events per hour", pad=0.02)
        panel.set_xticks(places[ticks] + 0.5, [str(date.fromordinal(days[tick])) for tick in ticks], size=8)
        panel.set(yticks=range(0, HOURS_A_DAY + 1, 6), ylabel="hour of day")
        panel.set_title(f"{literal(fill(tag, 40))} ({events.total():,})" if tag else "No events", size=11)
    for panel in axes[max(1, len(tags)) :]:
        panel.remove()
    return figure


def _title(recordings: Sequence[Findings], tags: int) -> str:
    zones = {found.start.tzname() for found in recordings if found.start}
    parts = [f"Times in {zone}" if len(zones) == 1 and (zone := zones.pop()) else "Times on each recorder's clock"]
    parts.append("grey: not scanned")
    if undated := sum(not found.start for found in recordings):
        parts.append(f"{undated:,} of {len(recordings):,} recordings have no time")
    if tags > MOST_TAGS:
        parts.append(f"the {MOST_TAGS} commonest of {tags} tags")
    return "; ".join(parts)
