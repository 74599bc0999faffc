import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import label_ranking_average_precision_score

import earmark
from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.scoring.metrics import accuracy, chance_lwlrap, lwlrap_per_tag
from earmark.scoring.predictions import score_file


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(2, 12), st.sampled_from([2, 5, 10**6]))
def test_lwlrap_equals_scikit_learn_even_with_ties(seed, clips, tags, levels):
    rng = np.random.default_rng(seed)
    truth, scores = rng.random((clips, tags)) < 0.3, rng.integers(levels, size=(clips, tags))
    truth[0, 0] = True
    expected = label_ranking_average_precision_score(truth, scores, sample_weight=truth.sum(axis=1))
    assert earmark.lwlrap(truth, scores) == pytest.approx(expected)
    assert np.nansum(lwlrap_per_tag(truth, scores) * truth.sum(axis=0)) / truth.sum() == pytest.approx(expected)


def test_map3_and_accuracy_by_hand():
    truth, scores = np.eye(4), np.tile([4, 3, 2, 1], (4, 1))
    assert earmark.map3(truth, scores) == pytest.approx((1 + 1 / 2 + 1 / 3 + 0) / 4)
    assert accuracy(truth, scores) == 0.25
    assert earmark.map3(truth, np.ones((4, 4))) == accuracy(truth, np.ones((4, 4))) == 0


def test_chance_is_the_mean_over_random_scores():
    rng = np.random.default_rng(0)
    truth = rng.random((20000, 8)) < 0.25
    assert chance_lwlrap(truth) == pytest.approx(earmark.lwlrap(truth, rng.random(truth.shape)), abs=0.005)


@pytest.mark.parametrize("scores", [[[1.0]], [[np.nan, 1]]])
def test_unscorable_arrays_are_refused(scores):
    with pytest.raises(EarmarkError):
        earmark.lwlrap([[1, 0]], scores)


def test_a_real_2019_submission(real_data):
    folder = real_data / "fsd2019"
    results = score_file(folder / "submissions/viig99_v1.csv", Source(folder / "test_post_competition.csv"))
    assert results["public"]["lwlrap"] == pytest.approx(0.555157, abs=1e-6)
    assert "private" not in results


def test_a_real_2018_submission(real_data):
    folder = real_data / "fsd2018"
    results = score_file(folder / "submissions/tychen5_1d2d.csv", Source(folder / "test_post_competition.csv"))
    assert (results["public"]["map3"], results["private"]["map3"]) == pytest.approx((0.895903, 0.864768), abs=1e-6)
    assert results["all"]["clips"] == 1600 and "lwlrap" not in results["all"]


def scored(tmp_path, predictions):
    (tmp_path / "truth.csv").write_text("fname,label,manually_verified\na.wav,x,1\nb.wav,y,0\n")
    (tmp_path / "p.csv").write_text(predictions)
    return score_file(tmp_path / "p.csv", Source(tmp_path / "truth.csv"))


def test_files_are_joined_by_name_and_verified_clips_scored_apart(tmp_path):
    results = scored(tmp_path, "fname,y,x\naudio/b.wav,0.2,0.8\naudio/a.wav,0.1,0.9\n")
    assert (results["all"]["map3"], results["verified"]["map3"]) == (0.75, 1)


def test_a_tag_that_was_not_guessed_earns_nothing(tmp_path):
    assert scored(tmp_path, "fname,label\na.wav,y\nb.wav,x y y\n")["all"]["map3"] == 0.25


def test_a_score_that_is_no_number_is_named(tmp_path):
    with pytest.raises(EarmarkError, match=r"y of b\.wav is ''"):
        scored(tmp_path, "fname,x,y\na.wav,1,0\nb.wav,1,\n")
