"""Yes or no for each tag, and where the model is wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score

from earmark.audio.source import Source
from earmark.data.corpus import Clip
from earmark.recipes.settings import Fusion
from earmark.scoring import mistakes
from earmark.scoring.ensemble import Ensemble
from earmark.scoring.metrics import average_precision
from earmark.scoring.predictions import score_file
from earmark.scoring.thresholds import decide_held_out, fit_thresholds


def ensemble_of(labels, scores):
    clips = [Clip(str(n), tuple(own), Source(None), fold=n % 2) for n, own in enumerate(labels)]
    table = pd.DataFrame(scores, [clip.name for clip in clips], list("abc"))
    return Ensemble(Fusion(name="x", parts=("x",)), clips, "abc", {"x": table})


def test_each_tag_gets_the_threshold_that_parts_its_clips():
    rng = np.random.default_rng(0)
    truth = rng.random((2000, 2)) < 0.3
    scores = np.array([0.25, 0.75]) + np.where(truth, 0.1, -0.1) + rng.normal(0, 0.05, truth.shape)
    assert fit_thresholds(truth, scores) == pytest.approx([0.25, 0.75], abs=0.04)


def test_a_clips_own_label_never_moves_its_threshold():
    rng = np.random.default_rng(0)
    scores, groups = rng.random((200, 3)), np.arange(200) % 2
    truth = scores > 0.7
    changed = np.where(groups[:, None] == 0, scores > 0.2, truth)
    first, second = decide_held_out(truth, scores, groups), decide_held_out(changed, scores, groups)
    assert (first == second)[groups == 0].all() and (first != second)[groups == 1].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_per_tag_figures_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((60, 3)) < 0.3
    ensemble = ensemble_of(
        [np.array(list("abc"))[row] for row in truth], (truth / 4 + rng.random((60, 3)) / 2).round(1)
    )
    table = mistakes.per_tag(ensemble)
    np.testing.assert_allclose(table.precision, precision_score(truth, ensemble.decided, average=None))
    np.testing.assert_allclose(table.recall, recall_score(truth, ensemble.decided, average=None))
    expected = average_precision_score(truth, ensemble.scores, average=None)
    np.testing.assert_allclose(average_precision(truth, ensemble.scores), expected)
    assert mistakes.f1(ensemble) == pytest.approx(f1_score(truth, ensemble.decided, average="micro"))


def test_swapped_and_missing_labels_head_the_suspects_and_the_confusions():
    labels, scores = list("abc" * 10), np.eye(3)[np.arange(30) % 3] * 0.9 + 0.02
    labels[0], labels[3], labels[1] = "c", "c", ""
    ensemble = ensemble_of(labels, scores)
    assert mistakes.suspects(ensemble)["likeliest other tag"][:3].to_dict() == {"0": "a", "3": "a", "1": "b"}
    assert mistakes.confusions(ensemble).to_numpy().tolist() == [["c", "a", 2], ["(none)", "b", 1]]


def test_score_counts_clips_with_no_tag_only_where_they_can_be_wrong(tmp_path):
    (tmp_path / "scores.csv").write_text("fname,a,b\nx/1.wav,0.6,0.1\nx/2.wav,0.2,0.7\nx/3.wav,0.9,0.1\n")
    (tmp_path / "mine.csv").write_text("File;Label\n1;a\n2;b\n3;\n")
    figures = score_file(tmp_path / "scores.csv", Source(tmp_path / "mine.csv"))["all"]
    assert (figures["accuracy"], figures["mean_ap"], figures["clips"]) == (1, 0.75, 3)
