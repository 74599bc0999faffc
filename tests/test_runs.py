"""The command, end to end, through real Jupyter kernels."""

import json
import re
import shutil
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import label_ranking_average_precision_score

import earmark
from earmark.errors import EarmarkError
from earmark.runs.closing import locked
from helpers import read_csv, run_command, run_earmark, write_tones


@pytest.mark.slow
def test_the_demo_prints_its_true_test_score_far_above_chance(demo):
    folder, result = demo
    printed, chance = map(float, re.search(r"test labels: lwlrap (\S+) \(chance (\S+)\)", result.stdout).groups())
    submission = read_csv(folder / "submission.csv")
    truth = read_csv(folder / "data/test_post_competition.csv").labels.str.get_dummies(",")
    truth = truth.loc[submission.index, submission.columns].to_numpy()
    expected = label_ranking_average_precision_score(truth, submission, sample_weight=truth.sum(axis=1))
    assert printed == pytest.approx(expected, abs=1e-4) and printed > 0.85 > 2 * chance
    assert truth.sum(axis=1).max() > 1
    assert re.search(r"\[3/8\] demo-avg, fold 1: .* left", result.stderr)


@pytest.mark.slow
def test_the_demo_uses_the_whole_method_and_came_from_the_wheel(demo, wheel_environment):
    folder, _ = demo
    recipes = json.loads((folder / "run.json").read_text())["plan"]["recipes"]
    assert len({recipe["network"] for recipe in recipes}) == 2 and all(recipe["mixup"] for recipe in recipes)
    history = pd.read_csv(folder / "jobs/demo-avg/fold-2/history.csv")
    assert (history.noisy.sum(), history.averaged.sum()) == (3, 2)
    executed = [nbformat.read(path, 4).metadata.papermill for path in (folder / "notebooks").iterdir()]
    assert len(executed) == 8 and all(book.input_path.startswith(wheel_environment["PYTHONPATH"]) for book in executed)


@pytest.mark.slow
def test_a_run_in_an_awkward_path_skips_finished_jobs_adds_folds_and_refuses_other_runs(tmp_path):
    data = write_tones(tmp_path / "my {data} é", pitches={"<b>x</b>": 300, "$a^$": 1200, "NA": 4000})
    (data / "audio/0-0.wav").write_text("not audio")
    before, folder = sorted(data.rglob("*")), tmp_path / "run {0}"
    command = ["train", data, "-o", folder, "--recipe", "demo-cnn1", "--set", "epochs=2", "--fold", "1"]
    first = run_earmark(*command)
    assert first.returncode == 0, first.stderr
    assert "Left out 1 clip (it is not audio, or is damaged): 0-0.wav" in first.stderr
    assert list(read_csv(folder / "skipped.csv").index) == ["0-0.wav"]
    report = (folder / "report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in report and "<b>x</b>" not in report
    model, first_scores = folder / "jobs/demo-cnn1/fold-1/model.safetensors", read_csv(folder / "oof.csv")
    written = model.stat().st_mtime_ns

    second = run_earmark(*command, "--fold", "2")
    assert "Skipping 1 finished job" in second.stderr and model.stat().st_mtime_ns == written
    scores = read_csv(folder / "oof.csv")
    assert len(scores) == 12 and list(scores.columns) == ["$a^$", "<b>x</b>", "NA"]
    np.testing.assert_array_equal(scores.loc[first_scores.index], first_scores)
    assert sorted(data.rglob("*")) == before

    with pytest.raises(EarmarkError, match="holds a run with epochs=2"):
        earmark.train(data, folder, "demo-cnn1", epochs=3)
    with locked(folder), pytest.raises(EarmarkError, match="another earmark command"):
        earmark.train(data, folder, "demo-cnn1", [1], epochs=2)
    shutil.copy(data / "audio/1-1.wav", data / "audio/0-1.wav")
    with pytest.raises(EarmarkError, match="other audio, labels or folds"):
        earmark.train(data, folder, "demo-cnn1", [1], epochs=2)
    assert read_csv(folder / "oof.csv").equals(scores)


@pytest.mark.slow
def test_a_failed_job_is_named_in_one_line_and_leaves_its_notebook(tmp_path):
    with pytest.raises(EarmarkError, match=r"^demo-avg, fold 1 failed: the loss became NaN in epoch 1; .*fold 2\)$"):
        earmark.train(write_tones(tmp_path / "data"), tmp_path / "run", "demo-avg", [1, 2], learning_rate=1e30)
    assert (tmp_path / "run/notebooks/03_train-demo-avg-fold-1.unfinished.ipynb").exists()
    assert not list((tmp_path / "run").rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere -o run", "there is no folder nowhere"),
        ("train data -o run --recipe mel", "unknown recipe 'mel'"),
        ("train data -o run --set epocs=1", "unknown setting 'epocs'"),
        ("train data -o run --fold 9", "no fold 9"),
        ("train data -o run --set network=maxx", "unknown network 'maxx'"),
        ("train bare -o run", "no column of tags"),
        ("train data -o .", "is not a run, yet holds notebooks"),
        ("features data --feature mell", "unknown feature 'mell'"),
        ("tag run data -o data/labels.csv", "one of the data's own tables"),
        ("submit run data", "no test set"),
        ("score gone.csv data/labels.csv", "gone.csv: No such file"),
        ("blend data -o run", "data is not a run"),
        ("kernel -o run", "give either a run"),
        ("kernel --train mel-avg --fold 5 -o run", "no fold 5"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, command, message):
    write_tones(tmp_path / "data", per_tag=2)
    for folder in ("bare", "notebooks"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bare/labels.csv").write_text("fname\na.wav\n")
    result = run_earmark(*command.split(), cwd=tmp_path)
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1, result.stderr
    assert not (tmp_path / "run").exists()


def test_features_fills_the_cache(tmp_path):
    data, cache = write_tones(tmp_path / "data", per_tag=2), tmp_path / "cache"
    result = run_earmark(
        "features", data, "--feature", "mel", "--feature", "logmel64", env={"EARMARK_CACHE": str(cache)}
    )
    assert result.stdout.startswith("mel: 6 clips") and len(list(cache.rglob("*.npy"))) == 12


def test_recipes_lists_the_catalog_without_loading_torch_or_librosa():
    result = run_command(sys.executable, "-X", "importtime", "-m", "earmark", "recipes")
    assert re.search(r"mel_n-maxconv +mel_n +maxconv +200", result.stdout) and "agafonov-2" in result.stdout
    assert not re.search("torch|librosa", result.stderr)


def test_a_long_run_says_so_before_it_starts_and_what_to_set(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("earmark.runs.train.prepare", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        earmark.train(write_tones(tmp_path / "data"), tmp_path / "run", "mel-avg", epochs=10**6)
    said = capsys.readouterr().err
    assert re.search(r"mel-avg: 4 jobs, about \S+ (days|h)", said)
    assert "--fold 1 --set epochs=30 --set windows_per_clip=1" in said
