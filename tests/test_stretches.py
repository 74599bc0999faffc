"""How annotated recordings are cut into clips, and kept from leaking across folds."""

from collections import defaultdict
from itertools import combinations, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.data.excerpts import excerpts
from earmark.data.folds import assign_folds
from earmark.data.gaps import Recording
from earmark.data.stretches import stretches


def annotated(name, seconds, events, **fields):
    return Recording(name, Source(Path(name)), seconds, [Event(*event) for event in events], **fields)


def others(count=4):
    return [annotated(f"{number}.wav", 5, [(1, 2, "owl")]) for number in range(count)]


def test_a_short_recording_is_one_stretch_with_its_events():
    clips, notes = stretches([annotated("a.wav", 120, [(3, 4, "owl"), (5, 6, "")]), annotated("b", 9, []), *others()])
    assert (clips[0].name, clips[0].source.span, clips[0].group, clips[0].tags) == ("a.wav", None, "a.wav", ("owl",))
    assert ([event[:3] for event in clips[0].events], clips[1].events, notes) == ([(3, 4, "owl")], (), [])


def test_a_long_recording_is_cut_in_gaps_about_every_minute():
    clips, _ = stretches([annotated("a.wav", 200, [(55, 62, "owl"), (130, 131, "owl")]), *others()])
    assert [clip.name for clip in clips[:3]] == ["a.wav@0.000-62.250", "a.wav@62.250-122.250", "a.wav@122.250-200.000"]
    assert clips[2].events[0][:3] == (7.75, 8.75, "owl") and {clip.group for clip in clips[:3]} == {"a.wav"}


def test_a_sound_without_a_gap_is_cut_anyway_and_stays_in_one_fold():
    clips, _ = stretches([annotated("a.wav", 2000, [(0, 1500, "rain"), (1700, 1701, "rain")])])
    raining = [clip for clip in clips if clip.source.span[0] < 1500]
    assert max(clip.source.span[1] - clip.source.span[0] for clip in clips) <= 600
    assert len({clip.group for clip in raining}) == 1 < len({clip.group for clip in clips})
    assert sum(event.end - event.start for clip in raining for event in clip.events) == pytest.approx(1500)


def test_one_recording_gives_every_fold_each_tag_even_if_they_come_in_turn():
    events = [(start, start + 1, "owl" if start < 40 else "fox") for start in range(2, 80, 5)]
    clips, notes = stretches([annotated("a.wav", 80, events)])
    assert len({(clip.fold, tag) for clip in assign_folds(clips) for tag in clip.tags}) == 8
    assert "Split across folds" in notes[0] and "a.wav" in notes[0]


@pytest.mark.parametrize(("seconds", "fields", "groups"), [(5, {}, 1), (100, {}, 4), (100, {"group": "north"}, 1)])
def test_a_rare_tag_splits_only_a_long_recording_that_has_no_group(seconds, fields, groups):
    rare = annotated("rare.wav", seconds, [(start, start + 0.1, "fox") for start in range(5)], **fields)
    assert len({clip.group for clip in stretches([rare, *others(30)])[0] if "fox" in clip.tags}) == groups


EVENTS = st.lists(st.tuples(st.integers(0, 3900), st.integers(0, 20) | st.integers(0, 400), st.sampled_from("abc")))


@given(EVENTS, st.sampled_from([excerpts, stretches]))
def test_no_audio_and_no_event_is_in_two_groups(drawn, cut):
    events = [(start / 10, min(start + length, 4000) / 10, tag) for start, length, tag in drawn]
    spans = [(clip.source.span, clip.group) for clip in cut([annotated("a.wav", 400, events)])[0] if clip.source.span]
    for (first, first_group), (second, second_group) in combinations(spans, 2):
        assert first_group == second_group or min(first[1], second[1]) <= max(first[0], second[0])
    for start, end, _ in events:
        assert len({group for span, group in spans if span[0] < end and start < span[1]}) <= 1


@given(EVENTS)
def test_stretches_tile_the_recording_and_keep_every_event(drawn):
    events = [(start / 10, min(start + length, 4000) / 10, tag) for start, length, tag in drawn]
    clips, _ = stretches([annotated("a.wav", 400, events)])
    spans = [clip.source.span or (0, 400) for clip in clips]
    assert (spans[0][0], spans[-1][1]) == (0, 400) and all(a[1] == b[0] > a[0] for a, b in pairwise(spans))
    found = defaultdict(list)
    for clip, (start, _) in zip(clips, spans, strict=True):
        for event in clip.events:
            found[event.tag].append((round(start + event.start, 3), round(start + event.end, 3)))
    # A point label stands for the quarter second to either side.
    events = [
        (a, b, t) if b > a else (round(max(0, a - 0.25), 3), round(min(400, b + 0.25), 3), t) for a, b, t in events
    ]
    assert sorted((*span, tag) for tag in found for span in found[tag]) == sorted(events)
