"""`--time` and `--fold all`. No test here reads a real clock."""

import json

import numpy as np
import pytest

import earmark
from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog
from earmark.runs import budget
from earmark.runs.budget import Budget, parse_time
from earmark.training import pace
from helpers import run_earmark, write_beeps


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10m", 600), (" 1H 30 min", 5400), ("1.5hours", 5400)])
def test_times_are_read_as_people_type_them(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["10", "", "0m", "-5m", "10ms", "soon", float("nan")])
def test_a_time_without_a_unit_or_a_size_is_refused(text):
    with pytest.raises(EarmarkError, match="such as 90s"):
        parse_time(text)


@pytest.mark.parametrize(("seconds", "networks"), [(60, []), (400, ["default"]), (1400, ["default", "yamnet-tuned"])])
def test_networks_join_as_time_allows_and_their_jobs_fill_it(seconds, networks, monkeypatch):
    monkeypatch.setattr(budget.time, "time", lambda: 0)
    phases, given = {"training": 100, "validation": 1}, Budget(seconds)
    plan, notes = given.fitted(Catalog().plan("timed"), lambda recipe: phases, 4, may_drop=True)
    assert [recipe.name for recipe in plan.networks] == networks and len(notes) == 3 - len(networks)
    first, second, third, fourth = given.ends([phases] * 4, side_by_side=2)
    assert first == second < third == fourth and 0.8 * seconds < fourth < seconds


def test_more_heads_are_tried_while_the_longest_trial_so_far_would_fit_again(monkeypatch):
    monkeypatch.setattr(budget.time, "time", lambda: now)
    now, views, whisper = 0, Catalog().recipe("yamnet-views-probe"), Catalog().recipe("whisper-probe")
    given, answers = Budget(120), []
    for now in (30, 60, 75):  # noqa: B007
        answers.append((given.has_time_for(views), given.has_time_for(whisper)))
    assert answers == [(True, False), (True, False), (False, False)]


@pytest.mark.parametrize("seconds", [40, 90])
def test_a_paced_fit_ends_on_time_with_its_schedule_complete(seconds, tmp_path, monkeypatch):
    learn = earmark.learner(write_beeps(tmp_path, 4), epochs=6, batch_size=4, clips_per_epoch=32)
    monkeypatch.setattr(pace, "time", type("Clock", (), {"time": lambda: len(learn.recorder.lrs)}))  # a step a second
    with learn.no_bar(), learn.no_logging():
        learn.fit(cbs=pace.Pace(seconds))
    rates = learn.recorder.lrs
    assert len(rates) == pytest.approx(seconds, abs=2) and rates[-1] < 0.05 * max(rates)


@pytest.mark.slow
def test_fold_all_trains_on_every_clip_and_says_that_it_has_no_score(tmp_path):
    data, run = write_beeps(tmp_path / "data"), tmp_path / "run"
    command = ["train", data, "-o", run, "--recipe", "scratch", "--set", "epochs=8"]
    result = run_earmark(*command, "--fold", "all")
    assert "no validation score" in result.stdout, result.stderr
    assert "no validation score" in (run / "report.html").read_text() and not (run / "oof.csv").exists()
    before = earmark.Tagger.load(run).tag(data)
    assert (before.idxmax(axis=1) == [name.partition("/")[0] for name in before.index]).all()
    # A fold added later gives a score and thresholds, and the networks stay.
    assert "come from the folds' jobs" in run_earmark(*command, "--fold", "1").stdout
    assert json.loads((run / "metrics.json").read_text())["folds"] == [1]
    np.testing.assert_array_equal(earmark.Tagger.load(run).tag(data), before)
