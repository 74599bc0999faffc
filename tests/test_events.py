"""Decoding scores per frame to events, fitting the rules for that, and scoring events."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import f1_score

from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.errors import EarmarkError
from earmark.scoring.decoding import CONTEXT_FRAMES, Rule, as_events, find_runs, join_runs
from earmark.scoring.detection import Detection, compressed
from earmark.scoring.event_files import holds_events, score_events
from earmark.scoring.events import Comparison
from earmark.scoring.frames import pooled_over_time
from helpers import run_earmark

RATE = 100
EVENTS = st.lists(
    st.builds(
        lambda a, b, tag: Event(a / 4, (a + b) / 4, tag), st.integers(0, 30), st.integers(1, 9), st.sampled_from("ab")
    ),
    min_size=1,
    max_size=12,
)


def ideal(spans, frames=1000, height=0.9):
    """What a perfect network gives for these (start, end) times."""
    at, scores = np.arange(frames), np.zeros((2, frames), np.float32)
    for start, end in RATE * np.array(spans).reshape(-1, 2):
        scores[0] += (np.minimum(end, at + 0.5) - np.maximum(start, at - 0.5)).clip(0)
        scores[1] += (1 - abs(at - start) / 2).clip(0)
    return height * scores.clip(max=1)


def decoded(scores, **rule):
    rule = Rule(**{"threshold": 0.5, "floor": 0.1} | rule)
    return np.array(
        [e[:2] for e in as_events(join_runs(find_runs(scores, rule, RATE), rule, RATE), "a", rule.threshold)]
    )


@given(EVENTS, EVENTS)
def test_event_and_segment_f1_against_brute_force(found, truth):
    def fits(a, b):
        shared, union = min(a.end, b.end) - max(a.start, b.start), max(a.end, b.end) - min(a.start, b.start)
        return a.tag == b.tag and shared >= 0.3 * union

    def seconds(events):
        return [any(e.tag == t and e.start < s + 1 and e.end > s for e in events) for t in "ab" for s in range(12)]

    table = np.array([[fits(a, b) for b in truth] for a in found])
    right = table[linear_sum_assignment(table, maximize=True)].sum()
    comparison = Comparison({"x": found}, {"x": truth})
    assert comparison.overall()["event_f1"] == pytest.approx(2 * right / (len(found) + len(truth)))
    assert comparison.overall()["segment_f1"] == pytest.approx(f1_score(seconds(truth), seconds(found)))
    assert (len(comparison.misses), len(comparison.false_alarms)) == (len(truth) - right, len(found) - right)


def test_onsets_part_calls_a_millisecond_apart_and_place_them_between_frames():
    notes = [(1.003, 1.09), (1.091, 1.177), (1.178, 1.27), (3.006, 3.1)]
    found = decoded(ideal(notes), split=0.3, least_gap=0.05)
    np.testing.assert_allclose(found[:, 0], np.array(notes)[:, 0], atol=1e-3)
    np.testing.assert_allclose(found[:, 1], np.array(notes)[:, 1], atol=0.01)
    np.testing.assert_allclose(decoded(ideal(notes)), [(1, 1.27), (3, 3.1)], atol=0.011)


def test_a_flat_peak_of_the_onset_score_starts_one_event():
    scores = ideal([(1, 2)])
    scores[1, 99:104] = 1
    np.testing.assert_allclose(decoded(scores, split=0.3), [(1, 2)], atol=0.011)


def test_least_gap_least_length_and_threshold():
    scores = ideal([(1, 2), (2.2, 3), (5, 5.05)]) + ideal([(7, 8)], height=0.4)
    np.testing.assert_allclose(decoded(scores, least_gap=0.3, least_length=0.1), [(1, 3)], atol=0.011)
    assert len(decoded(scores)) == 3 and len(decoded(scores, threshold=0.3)) == 4


@given(st.integers(0, 999), st.lists(st.integers(1, 899), max_size=6), st.sampled_from([0, 0.05, 0.6]))
def test_runs_found_piece_by_piece_join_to_the_same_events(seed, cuts, smoothing):
    scores = np.random.default_rng(seed).random((2, 180), np.float32).repeat(5, axis=1) ** [[1], [6]]
    rule, runs = Rule(threshold=0, floor=0.2, split=0.3, smoothing=smoothing, least_gap=0.03), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 900], strict=True):
        first = max(0, start - CONTEXT_FRAMES)
        runs.append(find_runs(scores[:, first : stop + CONTEXT_FRAMES], rule, RATE, slice(start - first, stop - first)))
        for field in ("start", "stop", "onset"):
            runs[-1][field] += first
    whole, pieces = (join_runs(own, rule, RATE) for own in (find_runs(scores, rule, RATE), np.concatenate(runs)))
    assert len(whole) > 1
    np.testing.assert_allclose(pieces.tolist(), whole.tolist(), atol=1e-5)


def test_a_brief_sound_scores_the_same_in_a_second_and_in_an_hour():
    second, hour = np.full((100, 1), 0.002), np.full((360_000, 1), 0.002)
    second[:20] = hour[:20] = 0.9
    assert [pooled_over_time(second)[0], pooled_over_time(hour)[0]] == pytest.approx([0.9, 0.9], abs=0.001)


def test_the_longest_pooling_prefers_a_lasting_sound_to_a_brief_higher_peak_and_still_hears_both():
    frames = np.zeros((100, 2))
    frames[:, 0], frames[:20, 1] = 0.75, 0.95
    np.testing.assert_allclose(pooled_over_time(frames), [0.75, 0.95 * (0.85 + 0.15 * 19 / 75)])
    np.testing.assert_allclose(pooled_over_time(frames, "longest"), [0.75, 0.95 * 0.7], atol=1e-3)


def detection_of(heights, labelled):
    """Four recordings of 20 calls of each tag, and between them as many false alarms that are half as high."""
    calls, others = [(k / 2, k / 2 + 0.1) for k in range(20)], [(k / 2 + 0.25, k / 2 + 0.35) for k in range(20)]
    scores = np.stack([ideal(calls, height=h) + ideal(others, height=h / 2) for h in heights], axis=2).swapaxes(0, 1)
    events = [tuple(Event(*span, tag) for tag in "ab" for span in calls + others * all_) for all_ in labelled]
    clips = [Clip(str(number), ("a", "b"), None, events=own) for number, own in enumerate(events)]
    return Detection(clips, "ab", [[compressed(scores / 9)] * 4, [compressed(scores)] * 4], RATE, np.arange(4))


def test_each_tag_gets_a_threshold_between_its_calls_and_its_false_alarms():
    detection = detection_of([0.98, 0.4], [False] * 4)
    assert 0.49 < detection.rules["a"].threshold < 0.98 and 0.2 < detection.rules["b"].threshold <= 0.4
    assert detection.comparison.overall()["event_f1"] == 1 and detection.choice == 1


def test_a_recordings_own_annotations_never_shape_the_rules_that_decode_it():
    first, second = (detection_of([0.9, 0.9], [own, True, False, False]).found for own in (False, True))
    times = [{name: [event[:3] for event in events] for name, events in found.items()} for found in (first, second)]
    assert times[0]["0"] == times[1]["0"] and times[0]["2"] != times[1]["2"]


FOUND = "fname,start,end,tag,score\nx/a.wav,1,2,owl,0.9\nx/a.wav,5,6,owl,0.8\nx/b.wav,1,2,fox,0.7\n"


@pytest.mark.parametrize(
    "files",
    [
        {"truth.csv": "File;Start (s);End (s);Species\na;1,2;2,1;owl\na;8;9;fox\nb;;;\n"},
        {"truth/a.txt": "1.2\t2.1\towl\n8\t9\tfox\n", "truth/b.txt": ""},
    ],
)
def test_the_command_scores_events_against_any_annotations(tmp_path, files):
    for name, text in (files | {"found.csv": FOUND}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    result = run_earmark("score", "found.csv", next(iter(files)).partition("/")[0], "--json", cwd=tmp_path)
    expected = {"event_f1": 2 / 5, "precision": 1 / 3, "recall": 1 / 2, "segment_f1": 2 / 6}
    assert {key: json.loads(result.stdout)["all"][key] for key in expected} == pytest.approx(expected), result.stderr


def test_an_empty_scan_scores_zero_and_other_recordings_are_told_apart(tmp_path):
    found, truth = tmp_path / "found.csv", tmp_path / "truth.csv"
    truth.write_text("fname,start,end,labels\na.wav,1,2,owl\n")
    found.write_text(FOUND.partition("\n")[0])
    assert holds_events(found) and score_events(found, truth)["all"]["event_f1"] == 0
    found.write_text(FOUND)
    assert [score_events(found, truth)[part]["precision"] for part in ("all", "annotated")] == [1 / 3, 1 / 2]
    found.write_text(FOUND.replace("a.wav", "c.wav"))
    with pytest.raises(EarmarkError, match="no recording in"):
        score_events(found, truth)
    found.write_text("fname,start,stop,go\na.wav,0.1,0.2,0.7\n")
    assert not holds_events(found)


def test_an_instant_is_scored_as_the_half_second_around_it(tmp_path):
    found, truth = tmp_path / "found.csv", tmp_path / "truth.csv"
    truth.write_text("fname,start,end,labels\na.wav,1,1,owl\na.wav,5,5,owl\n")
    found.write_text("fname,start,end,tag,score\na.wav,0.8,1.3,owl,0.9\na.wav,5.2,5.7,owl,0.9\n")
    assert score_events(found, truth)["all"]["event_f1"] == 0.5 and score_events(truth, truth)["all"]["event_f1"] == 1
