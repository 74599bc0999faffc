import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score
from typer.testing import CliRunner

import earmark
from earmark.audio.source import Source
from earmark.cli import app
from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.scoring import paired
from helpers import REPOSITORY, read_csv


def clips_in(groups):
    return [Clip(str(row), (), Source(REPOSITORY), group=str(group)) for row, group in enumerate(groups)]


def mean_of(values):
    return lambda counts: np.average(values, weights=counts)


@pytest.mark.parametrize("seed", range(5))
def test_counting_a_clip_twice_is_like_having_it_twice(seed):
    rng = np.random.default_rng(seed)
    truth, scores, counts = rng.random((40, 4)) < 0.4, rng.random((40, 4)).round(1), rng.integers(4, size=40)
    true, values = (np.repeat(table, counts, axis=0) for table in (truth, scores))
    lwlrap = label_ranking_average_precision_score(true, values, sample_weight=true.sum(axis=1))
    assert paired.lwlrap_of(truth, scores)(counts) == pytest.approx(lwlrap)
    assert paired.mean_ap_of(truth, scores)(counts) == pytest.approx(average_precision_score(true, values))


def test_event_f1_pools_the_counted_recordings():
    owl, fox = Event(1, 2, "owl"), Event(3, 4, "fox")
    clips = [Clip(name, (), Source(REPOSITORY), events=events) for name, events in (("a", (owl, fox)), ("b", ()))]
    f1 = paired.event_f1_of({"a": [owl], "b": [fox]}, clips)
    assert [f1(np.array(counts)) for counts in ([1, 0], [1, 1], [1, 3])] == pytest.approx([2 / 3, 2 / 4, 2 / 6])


def test_the_interval_is_the_paired_t_interval_of_the_groups():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 10, 30)  # what both share must cancel
    second = first + rng.normal(0.5, 1, 30)
    expected = stats.ttest_rel(second, first).confidence_interval()
    metrics = [mean_of(np.repeat(values, 8)) for values in (first, second)]  # copies tell nothing new
    assert paired.paired_interval(*metrics, clips_in(np.arange(240) // 8)) == pytest.approx(expected, abs=0.06)
    assert paired.paired_interval(*metrics, clips_in(np.arange(240) // 60)) is None


def copy_of(run, folder, change=lambda scores: scores, folds=(1, 2), **settings):
    """The run as if it had been trained with other settings, and had given other scores."""
    shutil.copytree(run.folder, folder)
    record = json.loads((folder / "run.json").read_text())
    record["plan"]["recipes"][0] |= settings
    (folder / "run.json").write_text(json.dumps(record))
    for job in folder.glob("jobs/*/fold-*"):
        change(read_csv(job / "oof.csv")).to_csv(job / "oof.csv")
        if int(job.name[-1]) not in folds:
            shutil.rmtree(job)
    return folder


def test_the_command_tells_a_worse_run_from_an_equal_one(beeps, tmp_path):
    same, worse = copy_of(beeps, tmp_path / "same", seed=7), copy_of(beeps, tmp_path / "worse", lambda s: 1 - s, [2])
    command = ["compare", *map(str, (beeps.folder, same, worse))]
    found = json.loads(CliRunner().invoke(app, [*command, "--json", "--plot", str(tmp_path / "curves.png")]).stdout)
    metrics = json.loads((beeps.folder / "metrics.json").read_text())
    assert found["scores"][str(same)]["lwlrap"] == round(metrics["lwlrap"], 4)
    assert found["settings"][str(same)] == {"seed": "7"}
    equal, lower = found["differences"].values()
    assert (equal["change"], equal["low"], equal["high"], equal["verdict"]) == (0, 0, 0, "within noise")
    second_fold = metrics["per_fold"]["2"]
    assert (lower["clips"], lower["first"]) == (second_fold["clips"], pytest.approx(second_fold["lwlrap"]))
    assert lower["low"] <= round(lower["change"], 12) <= lower["high"] < 0
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert ": worse\n" in CliRunner().invoke(app, command).stdout


def test_a_format_2_run_compares_and_other_data_gets_no_interval(beeps, tmp_path):
    old = shutil.copytree(REPOSITORY / "tests/format_2/run", tmp_path / "old")
    (old / "jobs/demo-cnn1/fold-1/model.safetensors").touch()
    comparison = earmark.compare(old, beeps)
    assert comparison.scores.lwlrap.iloc[0] == round(json.loads((old / "metrics.json").read_text())["lwlrap"], 4)
    assert list(comparison.settings.loc["network"]) == ["cnn1", "compact"]
    assert [*comparison.differences.values()] == [None] and "do not compare" in str(comparison)
    drawn = comparison.plot().axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, pd.read_csv(old / "jobs/demo-cnn1/fold-1/history.csv").train_loss)
    with pytest.raises(earmark.EarmarkError, match="is not a run"):
        earmark.compare(old, tmp_path / "missing")
