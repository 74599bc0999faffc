"""The generated kernels, run by papermill as Kaggle runs them."""

import json
import os
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import requests
from sklearn.metrics import roc_auc_score

import earmark
from birdclef import SPECIES, STEM, TAGS, read_rows, write_birdclef, write_soundscape
from earmark.errors import EarmarkError
from earmark.kaggle import inputs, package
from earmark.kaggle.bundle import _kaggle_user, submission_bundle, training_bundle
from earmark.recipes.catalog import Catalog
from helpers import read_csv, run_command, run_earmark, train_in_process, write_tones

PYTHON = os.environ.get("EARMARK_KAGGLE_PYTHON") or sys.executable
# A private network with only loopback, and a read-only mount, which binds even root.
SANDBOX = 'ip link set lo up && mount --bind -o ro "$0" "$0" && exec "$@"'


def run_kernel(bundle, home, *extra):
    """With the bundle's dataset mounted under `home/input`, beside whatever is there. Gives the output folder."""
    metadata = json.loads((bundle / "kernel/kernel-metadata.json").read_text())
    root, output = home / "input", home / "working"
    shutil.copytree(bundle / "dataset", root / "datasets" / metadata["dataset_sources"][0])
    output.mkdir()
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    sandbox = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", SANDBOX, root]
    if not shutil.which("unshare") or run_command(*sandbox, "true").returncode:
        assert sys.executable == PYTHON, "a rehearsal on Kaggle's versions needs unshare, ip and user namespaces"
        sandbox = []
    notebook = [bundle / "kernel" / metadata["code_file"], home / "executed.ipynb"]
    parameters = ["-p", "input_root", root, "-p", "output_dir", output, *extra]
    env = {"PATH": f"{Path(PYTHON).parent}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(home)}
    result = run_command(*sandbox, PYTHON, "-m", "papermill", *notebook, *parameters, cwd=output, env=env)
    assert result.returncode == 0, result.stderr
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    return output


def competition_2018(root):
    write_tones(root)
    (root / "audio").rename(root / "audio_train")
    table = read_csv(root / "labels.csv").rename(columns={"labels": "label"}).drop(columns="noisy")
    (root / "labels.csv").unlink()
    table.assign(manually_verified=np.arange(len(table)) % 2).to_csv(root / "train.csv")
    shutil.copytree(root / "audio_train", root / "audio_test")
    (root / "audio_test/0-0.wav").write_bytes(b"")
    table.assign(label="Laughter Hi-Hat Flute").to_csv(root / "sample_submission.csv")
    return root


@pytest.mark.slow
def test_the_2019_kernel_writes_what_submit_writes(demo, tmp_path, wheel_environment):
    folder, data = demo[0], tmp_path / "input/competitions/freesound-audio-tagging-2019"
    made = run_earmark("kernel", folder, "-o", tmp_path / "bundle", "--user", "me", "--fast", env=wheel_environment)
    assert "s a clip" in made.stdout and "kaggle kernels push -p" in made.stdout, made.stderr
    # The hidden test set: zipped, with one more row than the visible one, whose clip is damaged.
    shutil.copytree(folder / "data/test", tmp_path / "test")
    (tmp_path / "test/damaged.wav").write_text("not audio")
    shutil.make_archive(data / "test", "zip", tmp_path / "test")
    sample = read_csv(folder / "data/sample_submission.csv")
    pd.concat([sample, sample[:1].set_axis(["damaged.wav"])]).to_csv(
        data / "sample_submission.csv", index_label="fname"
    )
    written = read_csv(run_kernel(tmp_path / "bundle", tmp_path) / "submission.csv")
    assert run_earmark("submit", folder, data, "-o", tmp_path / "local.csv", "--fast").returncode == 0
    pd.testing.assert_frame_equal(written, read_csv(tmp_path / "local.csv"), atol=1e-3)
    assert len(written) == 121 and written.loc["damaged.wav"].nunique() == 1


@pytest.mark.slow
def test_the_training_kernel_leaves_a_run_and_its_2018_kernel_submits(tmp_path):
    data = competition_2018(tmp_path / "first/input/freesound-audio-tagging")
    arguments = ["--train", "agafonov-cnn1", "--set", "epochs=2", "--fold", "1", "-o", tmp_path / "train"]
    assert run_earmark("kernel", *arguments).returncode == 0
    run = run_kernel(tmp_path / "train", tmp_path / "first") / "run"
    oof = read_csv(run / "oof.csv")
    np.testing.assert_allclose(earmark.Tagger.load(run).tag(data / "audio_train").loc[oof.index], oof, atol=1e-3)
    assert "verified clips" in (run / "report.html").read_text()

    submission_bundle(run, tmp_path / "submit", None, None, None)
    shutil.copytree(data, tmp_path / "second/input/datasets/someone/a-copy")
    output = run_kernel(tmp_path / "submit", tmp_path / "second")
    assert (output / "submission.csv").read_text() == (run / "submission.csv").read_text()


@pytest.mark.slow
def test_a_pretrained_recipe_trains_offline_and_goes_on_from_an_earlier_session(tmp_path, backbone):
    data = competition_2018(tmp_path / "first/input/freesound-audio-tagging")
    weights = shutil.copytree(backbone, tmp_path / "weights")
    plan = Catalog().plan("default", backbone=str(weights), epochs=2)
    training_bundle(plan, [1], tmp_path / "one", "me", "freesound-audio-tagging", None)
    training_bundle(plan, [1], tmp_path / "two", "me", "freesound-audio-tagging", None, after="me/earlier")
    assert json.loads((tmp_path / "two/kernel/kernel-metadata.json").read_text())["kernel_sources"] == ["me/earlier"]
    shutil.rmtree(weights)
    first = run_kernel(tmp_path / "one", tmp_path / "first", "-p", "hours", 0)
    assert (first / "run/run.json").exists() and not (first / "run/oof.csv").exists()
    (first / "run/jobs/default/fold-1").mkdir(parents=True)
    (first / "run/jobs/default/fold-1/log.txt").write_text("the first session\n")

    shutil.copytree(data, tmp_path / "second/input/freesound-audio-tagging")
    shutil.copytree(first, tmp_path / "second/input/notebooks/me/earlier")
    run = run_kernel(tmp_path / "two", tmp_path / "second") / "run"
    assert (run / "jobs/default/fold-1/log.txt").read_text().startswith("the first session")
    oof = read_csv(run / "oof.csv")
    np.testing.assert_allclose(earmark.Tagger.load(run).tag(data / "audio_train").loc[oof.index], oof, atol=1e-3)


@pytest.mark.slow
def test_a_later_birdclef_from_the_training_kernel_to_a_scored_submission(tmp_path):
    data = write_birdclef(tmp_path / "first/input/competitions/birdclef-2031")
    training_bundle(Catalog().plan("scratch", epochs=8), [1], tmp_path / "train", "me", "birdclef-2031", None)
    run = run_kernel(tmp_path / "train", tmp_path / "first") / "run"
    assert "How well the tags are covered" in (run / "report.html").read_text()
    assert json.loads((run / "metrics.json").read_text())["roc_auc"] > 0.8

    printed = submission_bundle(run, tmp_path / "submit", "me", None, None)
    assert "no entry for birdclef-2031, and assumes 90 min of CPU" in printed and "for 600 soundscapes" in printed
    assert printed.index("as on saving") < printed.index("as on scoring") < printed.index("kaggle datasets create")
    hidden = shutil.copytree(data, tmp_path / "second/input/birdclef-2031")
    write_soundscape(hidden, 1, 20, (4, 6, "low"), (11, 12, "middle"), (16, 17, "high"))
    write_soundscape(hidden, 2, 20, (1, 2, "high"))
    write_soundscape(hidden, 3, 1).write_text("not audio")
    written = read_rows(run_kernel(tmp_path / "submit", tmp_path / "second") / "submission.csv")
    assert list(written.index) == [f"{STEM.format(n)}_{end}" for n in (1, 2, 3) for end in (5, 10, 15, 20)]
    truth = np.zeros((8, 3))
    truth[[0, 1, 2, 3, 4], [0, 0, 1, 2, 2]] = 1
    assert list(written.columns) == TAGS and roc_auc_score(truth, written[:8][list(SPECIES)]) > 0.9


def test_a_kernel_that_would_fail_on_kaggle_is_never_written(beeps, tmp_path, monkeypatch):
    """A user's change to the package needs a library that is here and not in Kaggle's image."""
    changed = shutil.copytree(Path(earmark.__file__).parent, tmp_path / "earmark")
    (changed / "__init__.py").write_text("import av\n")
    monkeypatch.setattr(package, "earmark", MagicMock(__file__=changed / "__init__.py"))
    with pytest.raises(EarmarkError, match=r"fails as on saving, so nothing was written: .*import of av"):
        submission_bundle(beeps.folder, tmp_path / "bundle", "me", "birdclef-2026", None)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("competition", "gpu", "fault"),
    [("birdclef", None, "name the competition's year"), ("birdclef-2025", True, "CPU alone"), ("a/b", None, "slug")],
)
def test_a_kernel_that_the_competition_would_refuse(beeps, tmp_path, competition, gpu, fault):
    with pytest.raises(EarmarkError, match=fault):
        submission_bundle(beeps.folder, tmp_path, "me", competition, gpu)


def test_the_training_kernel_checks_the_disk_first(tmp_path, monkeypatch):
    data = competition_2018(tmp_path / "data")
    training_bundle(Catalog().plan("mel-avg"), [], tmp_path / "bundle", "me", None, None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: MagicMock(free=1000))
    with pytest.raises(EarmarkError, match="the feature cache needs"):
        inputs.train(tmp_path / "bundle/dataset", data, tmp_path / "working", tmp_path / "cache", tmp_path, 1)
    assert not (tmp_path / "cache").exists() and not (tmp_path / "working").exists()


def test_the_named_competition_wins_when_several_are_mounted(tmp_path):
    for slug in ("one", "competitions/two"):
        (tmp_path / slug).mkdir(parents=True)
        (tmp_path / slug / "sample_submission.csv").touch()
    assert inputs.find_competition(tmp_path, "two") == tmp_path / "competitions/two"
    with pytest.raises(EarmarkError, match="attach the competition three"):
        inputs.find_competition(tmp_path, "three")


def test_a_folder_with_other_files_is_never_prepared_for_upload(tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/.env").touch()
    with pytest.raises(EarmarkError, match=r"\.env would be uploaded"):
        training_bundle(Catalog().plan("demo"), [], tmp_path, "me", None, None)


@pytest.mark.skipif(not find_spec("kaggle"), reason="the kaggle client is not installed")
@pytest.mark.parametrize("training", [False, True])
def test_the_kaggle_client_accepts_the_metadata(tmp_path, capsys, monkeypatch, training):
    """The real client's checks, with only its connection replaced."""
    monkeypatch.setattr(requests.Session, "send", MagicMock(side_effect=AssertionError("no network in tests")))
    api = import_module("kaggle").KaggleApi()
    plan, bundle = Catalog().plan("demo-cnn1", epochs=1), tmp_path / "bundle"
    if training:
        training_bundle(Catalog().plan("cqt_n_weighted-max"), [], bundle, "me", None, None)
    else:
        run = train_in_process(write_tones(tmp_path / "data"), tmp_path / "run", plan)
        submission_bundle(run.folder, bundle, "me", None, False)
    api.config_values = {"username": "me"}
    api.build_kaggle_client, api.upload_files = MagicMock(), MagicMock()
    api.dataset_status = MagicMock(side_effect=requests.HTTPError)
    api.dataset_create_new(str(bundle / "dataset"))
    api.kernels_push(str(bundle / "kernel"))
    client = api.build_kaggle_client().__enter__()
    (dataset,) = client.datasets.dataset_api_client.create_dataset.call_args.args
    (kernel,) = client.kernels.kernels_api_client.save_kernel.call_args.args
    assert "does not resolve" not in capsys.readouterr().out
    assert dataset.is_private and kernel.is_private and not kernel.enable_internet and len(kernel.text) < 10**6
    assert kernel.dataset_data_sources == [f"me/{dataset.slug}"] and len(kernel.new_title) <= 50
    assert kernel.competition_data_sources == ["freesound-audio-tagging-2019"]
    assert (kernel.enable_gpu, kernel.machine_shape or None) == ((True, "NvidiaTeslaT4") if training else (False, None))


@pytest.mark.skipif(sys.platform != "linux", reason="the client looks in ~/.config only on Linux")
def test_the_user_name_is_found_where_the_kaggle_client_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KAGGLE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for folder, user in {".config/kaggle": "newer", ".kaggle": "older"}.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "kaggle.json").write_text(json.dumps({"username": user}))
        assert _kaggle_user(None) == user
