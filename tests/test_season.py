"""A scan resumes, keeps up with a growing folder, and gives the same table however it is run."""

import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from earmark import Tagger
from earmark.cli import app
from earmark.data.written import is_untouched
from earmark.errors import EarmarkError
from earmark.execution import crew
from earmark.execution.local import LocalExecutor
from helpers import code_blocks, recording, run_command, write_audio
from test_resume import cluster, started, stop, until

EVERYTHING = ["-o", "events.csv", "--summary", "summary.csv", "--raven", "raven", "--audacity", "audacity"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scanned(monkeypatch):
    """The names of the recordings that a model was run on."""
    from earmark.tagging import tagger

    names, start_of = [], tagger.start_of
    monkeypatch.setattr(tagger, "start_of", lambda source: names.append(source.path.name) or start_of(source))
    return names


def night(day, tag="low", seconds=4):
    return write_audio(Path(f"recordings/202405{day:02}_213000.WAV"), recording(seconds, (1, 2, tag))).name


def scan(model, *options):
    return CliRunner().invoke(app, ["scan", str(model), "recordings", *options], catch_exceptions=False)


def outputs():
    paths = [*Path().glob("*.csv"), *Path().glob("*/*.txt")]
    return {path: path.read_bytes() for path in paths}


def test_only_what_is_new_or_changed_is_scanned_and_the_outputs_are_those_of_a_fresh_scan(beeps, scanned, monkeypatch):
    first, second = night(1), night(2)
    scan(beeps.folder, *EVERYTHING)
    kept = Path("raven/20240501_213000.Table.1.selections.txt").stat().st_ino
    night(2, "high")
    third = night(3, "middle")
    assert "3 events in 3 recordings" in scan(beeps.folder, *EVERYTHING).stdout
    assert scanned == [first, second, second, third]
    assert Path("raven/20240501_213000.Table.1.selections.txt").stat().st_ino == kept
    events, summary, resumed = pd.read_csv("events.csv"), pd.read_csv("summary.csv"), outputs()
    assert list(events.tag) == ["low", "high", "middle"] and len(summary) == 9 and summary.events.sum() == 3
    assert summary.hours.tolist() == pytest.approx([4 / 3600] * 9, abs=1e-6)
    late = pd.to_datetime(events.time) - pd.date_range("2024-05-01 21:30:01", periods=3)
    assert late.abs().max() < pd.Timedelta("0.2s") and is_untouched(Path("summary.csv"))
    pd.testing.assert_frame_equal(Tagger.load(beeps.folder).scan("recordings"), events)
    monkeypatch.setenv("EARMARK_CACHE", str(Path("another").absolute()))
    scan(beeps.folder, *EVERYTHING)
    assert outputs() == resumed


def test_other_settings_or_another_model_start_afresh_and_a_copy_of_the_model_does_not(beeps, scanned):
    night(1)
    model = Path(shutil.copy(beeps.folder / "model.safetensors", "."))
    printed = scan(beeps.folder).stdout
    assert scan(model).stdout == printed and " s, low " in printed and len(scanned) == 1
    scan(model, "--threshold", "0.9")
    shutil.copy(beeps.jobs([1])[0].model, model)
    scan(model)
    assert len(scanned) == 3


def test_with_nothing_new_torch_is_not_imported_though_a_file_is_broken_and_an_output_is_added(beeps):
    night(1)
    Path("recordings/broken.wav").write_text("not audio")
    assert scan(beeps.folder).exit_code == 1
    result = run_command(
        sys.executable, "-X", "importtime", "-m", "earmark", "scan", beeps.folder, "recordings", *EVERYTHING
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"torch", "pandas", "matplotlib"}
    assert result.returncode == 1 and "cannot read broken.wav" in result.stderr and len(outputs()) == 4


def test_an_edited_file_is_left_and_named_and_a_deleted_one_comes_back(beeps):
    night(1), night(2)
    scan(beeps.folder, *EVERYTHING)
    (edited := Path("audacity/20240501_213000.txt")).write_text("1\t2\tmine\n")
    (deleted := Path("audacity/20240502_213000.txt")).unlink()
    night(3)
    for options in ([], ["--threshold", "0.6"]):
        result = scan(beeps.folder, *EVERYTHING, *options)
        assert result.exit_code == 0 and result.stderr.count("left as it is") == 1 and str(edited) in result.stderr
    assert edited.read_text() == "1\t2\tmine\n" and "low" in deleted.read_text() and len(outputs()) == 8
    Path("events.csv").write_text(corrected := Path("events.csv").read_text().replace("low", "mine", 1))
    with pytest.raises(EarmarkError, match=r"events\.csv was corrected"):
        scan(beeps.folder, *EVERYTHING)
    assert Path("events.csv").read_text() == corrected


def test_a_file_that_was_written_just_before_a_kill_is_not_taken_for_a_persons(beeps, monkeypatch):
    night(1)
    scan(beeps.folder, "-o", "events.csv")
    night(2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("earmark.data.destinations.record", lambda *_: 1 / 0)
        scan(beeps.folder, "-o", "events.csv")
    night(3)
    assert "3 events" in scan(beeps.folder, "-o", "events.csv").stdout and not list(Path().glob("*.bak"))


def test_a_scan_needs_no_cache(beeps):
    night(1)
    Path("cache").write_text("a file, so that nothing can be made in it")
    assert "will start afresh" in scan(beeps.folder, *EVERYTHING).stderr and len(outputs()) == 4


def test_the_guide(beeps):
    night(1), night(2)
    shutil.copytree(beeps.folder, "runs/mine")
    _, _, *arguments = code_blocks("docs/season.md", "bash")[0].replace("\\\n", "").split()
    assert CliRunner().invoke(app, ["scan", *arguments], catch_exceptions=False).exit_code == 0
    assert len(list(Path().rglob("*.png"))) == 3 and len(outputs()) == 4


def test_jobs_keep_their_process_and_its_share_of_the_cores_until_idle_or_stopped(monkeypatch):
    monkeypatch.setattr("earmark.execution.local.cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    monkeypatch.setattr(crew, "IDLE_SECONDS", 0.5)
    before, executor = set(psutil.Process().children()), LocalExecutor(2)
    assert [threads for _, threads in executor.map(os.getenv, ["OMP_NUM_THREADS"] * 6)] == ["3"] * 6
    assert 1 <= len(set(psutil.Process().children()) - before) <= 2
    until(lambda: set(psutil.Process().children()) <= before, 10)
    with pytest.raises(EarmarkError, match="died"):
        list(executor.map(os._exit, [1]))
    next(executor.map(time.sleep, [0, 600]))
    executor.stop()
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_a_killed_scan_ends_with_the_same_outputs_here_and_on_a_cluster(beeps, tmp_path, monkeypatch):
    for day in range(1, 25):
        night(day, ["low", "middle", "high"][day % 3], seconds=30)

    def at_work(*options):
        done = len(list(Path().glob("raven/*.txt")))
        process = started("earmark", "scan", beeps.folder, "recordings", *EVERYTHING, *options)
        until(lambda: len(list(Path().glob("raven/*.txt"))) > done)
        return process

    stop(at_work("--jobs", 2), signal.SIGKILL)
    with cluster(tmp_path) as (client, workers):
        (process := at_work("--scheduler", client.scheduler.address)).kill()
        process.communicate()
        assert not Path("events.csv").exists()
        process = at_work("--scheduler", client.scheduler.address)
        workers[0].kill()
        assert "Skipping" in process.communicate()[1] and process.returncode == 0
        assert not client.run(lambda: "torch" in __import__("sys").modules).popitem()[1]
    interrupted = outputs()
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "another"))
    assert not scan(beeps.folder, *EVERYTHING).stderr.count("left as it is")
    assert outputs() == interrupted and len(interrupted) == 50


def test_many_small_files_go_side_by_side_and_give_the_same_table(beeps):
    for day in range(1, 21):
        night(day, ["low", "high"][day % 2], seconds=3)
    Path("recordings/bad.wav").write_text("not audio")
    assert scan(beeps.folder, "-o", "events.csv").exit_code == 1
    expected = Tagger.load(beeps.folder).scan("recordings", lambda name, reason: None)
    assert len(expected) == 20
    pd.testing.assert_frame_equal(pd.read_csv("events.csv"), expected)


def test_fast_keeps_its_int8_graph_finds_the_same_events_and_says_how_far_it_agrees(beeps, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    night(1, seconds=12)
    result = scan(beeps.folder, "--fast", "-o", "events.csv")
    assert "the same tags as the full model in 2 of 2 excerpts" in result.stderr
    full = Tagger.load(beeps.folder).scan("recordings").drop(columns="time")
    pd.testing.assert_frame_equal(pd.read_csv("events.csv").drop(columns="time"), full, atol=0.05)
    kept = [*Path("cache").rglob("*-int8.graph")]
    assert [b"QuantizeLinear" in path.read_bytes() for path in kept] == [True]  # of one fold in two
