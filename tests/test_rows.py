"""Submissions by rows of soundscapes, and the clock that a kernel keeps."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d
from scipy.special import expit, logit

from birdclef import STEM, read_rows, write_sample, write_soundscape
from earmark.data.testset import require_exam
from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Fusion, Plan
from earmark.scoring.rows import row_scores
from earmark.scoring.submission import check_submission
from earmark.tagging.model_file import Header, load_model
from earmark.tagging.pace import Pace, smaller
from earmark.tagging.submit import write_submission
from earmark.tagging.tagger import Tagger
from helpers import PITCHES, RATE, recording, train_in_process, write_audio, write_tones

COLUMNS = ["middle", "unheard", "high", "low"]


def soundscapes(root, count, seconds, *events):
    root.mkdir(exist_ok=True)
    write_sample(root, [f"{STEM.format(1)}_5"], COLUMNS)
    return [write_soundscape(root, number, seconds, *events) for number in range(1, count + 1)]


@given(st.integers(0, 10**6), st.integers(1, 6), st.floats(0, 0.33))
def test_rows_are_pooled_then_smoothed(seed, rows, weight):
    steps = np.random.default_rng(seed).uniform(0.01, 0.99, (4 * rows, 3))
    for sharpness, pool in ((0, np.mean), (math.inf, np.max)):
        pooled = logit(pool(steps.reshape(rows, 4, 3), axis=1))
        expected = expit(convolve1d(pooled, [weight, 1 - 2 * weight, weight], axis=0, mode="nearest"))
        np.testing.assert_allclose(row_scores(steps, 4, sharpness=sharpness, neighbours=weight), expected, rtol=1e-5)


def test_context_and_the_recordings_best_row():
    steps, plain = np.array([[0.1], [0.1], [0.1], [0.9], [0.1], [0.1], [0.1]]), {"sharpness": math.inf, "neighbours": 0}
    np.testing.assert_allclose(row_scores(steps, 2, context=0.5, **plain)[:, 0], [0.1, 0.9, 0.9, 0.1], rtol=1e-5)
    np.testing.assert_allclose(row_scores(steps, 2, recording=0.5, **plain)[:, 0], [0.5, 0.9, 0.5, 0.5], rtol=1e-5)


def test_a_call_is_in_the_rows_that_it_reaches_and_a_bad_file_still_has_rows(beeps, tmp_path):
    events = (1, 2, "low"), (9.3, 10.7, "high"), (196, 197, "middle")  # the last is in the scanner's second piece
    soundscapes(tmp_path, 2, 200, *events)[1].write_bytes(b"")
    exam, tagger = require_exam(tmp_path), Tagger.load(beeps.folder)
    notes = write_submission(tagger, exam, tmp_path / "out.csv")
    check_submission(tmp_path / "out.csv", exam, tagger.tags)
    written = read_rows(tmp_path / "out.csv")
    assert list(written.index) == [f"{STEM.format(n)}_{end}" for n in (1, 2) for end in range(5, 201, 5)]
    heard = written[:40].set_axis(range(5, 201, 5))
    assert [set(heard[tag].nlargest(n).index) for tag, n in (("low", 1), ("high", 2), ("middle", 1))] == [
        {5},
        {10, 15},
        {200},
    ]
    np.testing.assert_allclose(written[40:], [[1 / 3, 0, 1 / 3, 1 / 3]] * 40, atol=1e-6)
    assert notes[0] == f"Gave neutral scores to 40 rows: {STEM.format(2)} (the file is empty)"


def test_a_model_of_whole_windows_hears_each_row_as_a_clip(tmp_path):
    run = train_in_process(write_tones(tmp_path / "tones"), tmp_path / "run", Catalog().plan("demo-cnn1", epochs=1))
    samples, tagger = recording(13, (1, 2, "low"), (7, 9, "high")), Tagger.load(run.folder)
    write_audio(tmp_path / "test_soundscapes/a.wav", samples, subtype="FLOAT")
    write_sample(tmp_path, ["b_5"], ["low", "high"])
    notes = write_submission(tagger, require_exam(tmp_path), tmp_path / "out.csv", smooth=0)
    alone = tagger.tag(np.split(samples, [5 * RATE, 10 * RATE]), rate=RATE)
    np.testing.assert_allclose(read_rows(tmp_path / "out.csv"), alone[["low", "high"]], atol=1e-5)
    assert notes == ["The sample has no column for 1 tag of the model's: middle"]
    write_sample(tmp_path, ["b_5"], ["low", "owl", "fox"])
    with pytest.raises(EarmarkError, match="no column for high"):
        write_submission(tagger, require_exam(tmp_path), tmp_path / "out.csv")


def test_folds_go_first_and_then_the_members_that_weigh_least():
    recipes = [Catalog().recipe("scratch").model_copy(update={"name": name}) for name in "abc"]
    inner = Fusion(name="inner", parts=("a", "b"), weights=(1, 3))
    plan = Plan(recipes=recipes, fusion=Fusion(name="all", parts=(inner, "c"), weights=(0.7, 0.3)))
    header, sizes = Header(tags=(*PITCHES,), plan=plan, folds=(1, 2, 3, 4)), []
    while header := smaller(header):
        sizes.append(("".join(header.plan.by_name), header.folds))
    assert sizes == [("abc", (1, 2)), ("abc", (1,)), ("bc", (1,)), ("b", (1,))]


@pytest.mark.parametrize(
    ("deadline", "folds", "neutral"), [(100, [2] * 8, 0), (13, [2] * 2 + [1] * 6, 0), (5.5, [2, 2, 1, 1], 4)]
)
def test_short_of_time_it_drops_folds_and_still_writes_every_row(
    beeps, tmp_path, monkeypatch, deadline, folds, neutral
):
    """On this clock, a soundscape takes a second for each fold."""
    soundscapes(tmp_path, 8, 5, (1, 2, "low"))
    (header, weights), used, frame_scores = load_model(beeps.folder), [], Tagger.frame_scores

    def timed(tagger, audio):
        used.append(len(tagger.header.folds))
        return frame_scores(tagger, audio)

    monkeypatch.setattr(Tagger, "frame_scores", timed)
    pace = Pace(weights, False, deadline, clock=lambda: sum(used))
    notes = write_submission(Tagger(header, weights), require_exam(tmp_path), tmp_path / "out.csv", pace)
    written = read_rows(tmp_path / "out.csv")
    is_neutral = [np.isclose(score, 1 / 3) for score in written.high]
    assert used == folds and is_neutral == [False] * (8 - neutral) + [True] * neutral
    assert any("1 member and 1 fold" in note for note in notes) == (1 in folds)
    assert ("Time ran out, so 4 rows got neutral scores" in notes) == bool(neutral)
