"""Runs that are stopped, killed, starved of disk, or spread over workers end with the same scores."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import torch
from fastai.callback.core import Callback
from fastai.callback.tracker import SaveModelCallback
from fastai.optimizer import Adam

import earmark
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.execution.cluster import DaskExecutor
from earmark.execution.machine import share_of
from earmark.features.cache import Variant
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.training.learner import make_learner
from helpers import environment, read_csv, run_earmark, write_tones

# A killed command's kernels take a second to go, so some seconds of epochs must remain.
RECIPE = ["--recipe", "demo-avg", "--set", "epochs=30", "--set", "swa_share=0.8", "--fold", "1", "--fold", "2"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tones(tmp_path_factory.mktemp("tones"), noisy=6)


@pytest.fixture(scope="module")
def undisturbed(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("undisturbed")
    result = run_earmark("train", data, "-o", run, *RECIPE, "--jobs", 2, env={"OMP_NUM_THREADS": "1"})
    assert result.returncode == 0, result.stderr
    return run


class Interrupt(Callback):
    def __init__(self, at):
        self.at = at

    def after_step(self):
        if self.epoch == self.at:
            raise KeyboardInterrupt


@pytest.mark.parametrize(("name", "settings"), [("demo-avg", {"swa_share": 0.6}), ("scratch", {"clips_per_epoch": 32})])
def test_a_job_interrupted_in_every_epoch_ends_with_the_same_weights(data, tmp_path, name, settings):
    recipe = Catalog().recipe(name, epochs=7, **settings)
    dataset, checkpoint = prepare(load_corpus(data), [recipe.feature]), tmp_path / "checkpoint.safetensors"
    whole = make_learner(dataset, recipe, 1)
    whole.fit(7)
    checkpoint.write_bytes(b"cut short")
    for epoch in range(1, 8):
        learn = make_learner(dataset, recipe, 1, checkpoint=checkpoint).add_cb(Interrupt(epoch))
        with suppress(KeyboardInterrupt):
            learn.fit(7)
        assert len(learn.history.rows) == epoch
    learn.validate()  # must neither reload the checkpoint nor skip its epoch
    assert all(value.equal(whole.model.state_dict()[key]) for key, value in learn.model.state_dict().items())
    assert learn.history.table().equals(whole.history.table())


def test_two_fits_with_fastais_optimiser_and_callbacks_resume_exactly(data, tmp_path):
    recipe = Catalog().recipe("demo-cnn1")
    dataset = prepare(load_corpus(data), [recipe.feature])

    def script(folder, stop_at=None):
        folder.mkdir(exist_ok=True)
        learn = make_learner(dataset, recipe, 1, checkpoint=folder / "checkpoint.safetensors")
        learn.opt_func = Adam
        learn.freeze()
        learn.fit(2, 1e-3)
        learn.unfreeze()
        with suppress(KeyboardInterrupt):
            learn.fit_one_cycle(4, 1e-3, cbs=[SaveModelCallback(comp=np.greater), Interrupt(stop_at)])
        return learn

    whole = script(tmp_path / "whole")
    assert len(script(tmp_path / "cut", stop_at=3).history.rows) == 5
    resumed = script(tmp_path / "cut")
    assert resumed.history.rows == whole.history.rows
    assert all(value.equal(whole.model.state_dict()[key]) for key, value in resumed.model.state_dict().items())


def test_an_interrupted_fit_resumes_in_the_same_kernel_but_not_for_another_network(data, tmp_path):
    recipe = Catalog().recipe("demo-cnn1", epochs=3)
    dataset, checkpoint = prepare(load_corpus(data), [recipe.feature]), tmp_path / "checkpoint.safetensors"
    whole, learn = make_learner(dataset, recipe, 1), make_learner(dataset, recipe, 1, checkpoint=checkpoint)
    whole.fit()
    with pytest.raises(KeyboardInterrupt):
        learn.fit(cbs=Interrupt(2))
    learn.fit()
    assert learn.history.rows == whole.history.rows
    other = make_learner(dataset, recipe, 1, checkpoint=checkpoint)
    other.model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(32 * 96, 3))
    other.fit()
    assert len(other.history.rows) == 3 and other.history.rows[0] != whole.history.rows[0]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def started(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, env=environment(OMP_NUM_THREADS="1"), stderr=subprocess.PIPE, text=True, **options)


def log_of(run, fold=1):
    log = run / f"jobs/demo-avg/fold-{fold}/log.txt"
    return log.read_text() if log.exists() else ""


def stop(process, how):
    """Signal the process alone, and see that all that it started go too."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)

    def gone(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(gone, children)), 30)
    assert children
    return process.communicate()[1]


def assert_same_scores(run, undisturbed):
    np.testing.assert_allclose(read_csv(run / "oof.csv"), read_csv(undisturbed / "oof.csv"), atol=1e-5)
    assert not [path for pattern in ("checkpoint*", "*.partial", "*.unfinished*") for path in run.rglob(pattern)]


@pytest.mark.slow
def test_a_run_survives_ctrl_c_a_kill_and_a_full_disk(data, undisturbed, tmp_path):
    command = ["earmark", "train", data, "-o", tmp_path, *RECIPE, "--jobs", 2]
    process = started(*command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    until(lambda: "epoch 1 of" in log_of(tmp_path))
    said = stop(process, signal.SIGINT)
    assert "Run the same command again to resume" in said and "Traceback" not in said and process.returncode

    full = started(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)))
    last = full.communicate()[1].splitlines()[-1]
    assert full.returncode == 1 and "File too large" in last and "fold 1" in last and "fold 2" in last

    process = started(*command)
    until(lambda: "epoch 8 of" in log_of(tmp_path))  # inside the SWA span
    stop(process, signal.SIGKILL)
    said = (process := started(*command)).communicate()[1]
    assert process.returncode == 0 and "resuming after epoch" in log_of(tmp_path), said
    assert_same_scores(tmp_path, undisturbed)


@pytest.mark.slow
def test_a_run_keeps_its_record(undisturbed):
    record = json.loads((undisturbed / "run.json").read_text())
    assert record["packages"]["numpy"] == np.__version__ and record["plan"]["recipes"][0]["seed"] == 0
    assert re.search(r"threads 1, .*epoch 30 of 30: loss .*finished in", log_of(undisturbed), re.S)


@contextmanager
def cluster(folder, workers=2):
    """A real scheduler and its workers, on loopback."""
    distributed = pytest.importorskip("distributed")
    file, quiet = folder / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * workers]
    one_core = environment(LOKY_MAX_CPU_COUNT="1")
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *c, *common], env=one_core, **quiet) for c in commands]
    try:
        with distributed.Client(scheduler_file=file, timeout=60) as client:
            client.wait_for_workers(workers, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_local_scores_though_a_worker_is_killed(data, undisturbed, tmp_path):
    with cluster(tmp_path) as (client, workers):
        address, run, (first, _) = client.scheduler.address, tmp_path / "run", client.nthreads()
        client.run(lambda: setattr(__import__("earmark"), "__version__", "0.0.1"), workers=[first])
        with pytest.raises(EarmarkError, match=f"the worker {first} has earmark 0.0.1"):
            earmark.train(data, run, "demo-avg", scheduler=address)
        version = earmark.__version__
        client.run(lambda: setattr(__import__("earmark"), "__version__", version))
        with pytest.raises(EarmarkError, match=r"the worker tcp://\S+ cannot see /proc/self/fd"):
            held = os.dup2(os.open(data, os.O_RDONLY), 900)  # a path that only this process can follow
            earmark.train(f"/proc/self/fd/{held}", run, "demo-avg", scheduler=address)
        assert not run.exists()

        process = started("earmark", "train", data, "-o", run, *RECIPE, "--scheduler", address)
        until(lambda: all("epoch 2 of" in log_of(run, fold) for fold in (1, 2)))
        stop(workers[0], signal.SIGKILL)
        said = process.communicate()[1]
        assert process.returncode == 0, said
    assert "resuming after epoch" in log_of(run, 1) + log_of(run, 2)
    assert_same_scores(run, undisturbed)


@pytest.mark.slow
def test_a_starved_worker_is_named_and_a_run_whose_workers_expired_says_so_and_ends(
    data, tmp_path, monkeypatch, capsys
):
    def limit_memory(limit, dask_worker):
        dask_worker.memory_manager.memory_limit = limit

    with cluster(tmp_path, workers=1) as (client, (worker,)):
        client.run(limit_memory, 900_000_000)
        with pytest.raises(EarmarkError, match="at 900 MB; start it with --memory-limit 0"):
            DaskExecutor(client.scheduler.address, None, [data], [tmp_path])
        client.run(limit_memory, None)
        executor = DaskExecutor(client.scheduler.address, None, [data], [tmp_path])
        assert not client.run(lambda: "torch" in __import__("sys").modules).popitem()[1]
        monkeypatch.setattr("earmark.execution.cluster.PATIENCE_SECONDS", 2)
        executor.capacity()
        worker.kill()
        with pytest.raises(EarmarkError, match="no worker is left"):
            executor.fill({load_corpus(data).clips[0].source: [Variant(Catalog().recipe("demo-avg").feature)]})
        executor.stop()
    assert capsys.readouterr().err.count("Waiting up to") == 1


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "nonsense://"])
def test_a_scheduler_that_does_not_answer_gets_one_line(data, tmp_path, address):
    pytest.importorskip("distributed")
    with socket.socket() as ours:  # bound and never listening
        ours.bind(("127.0.0.1", 0))
        result = run_earmark("train", data, "-o", tmp_path, "--scheduler", address.format(port=ours.getsockname()[1]))
    assert result.stderr.startswith("earmark: no Dask scheduler answers") and result.stderr.count("\n") == 1


def test_each_job_gets_a_gpu_of_its_own():
    assert [share_of(slot, 4, ["2", "5"])["CUDA_VISIBLE_DEVICES"] for slot in range(3)] == ["2", "5", "2"]
    assert share_of(1, 4, [])["OMP_NUM_THREADS"] == "4" and share_of(0, None, ["0"]) == {}


def test_the_cache_is_shown_and_cleared_without_touching_anything_else(data, tmp_path):
    cache = {"EARMARK_CACHE": str(tmp_path)}
    run_earmark("features", data, "--feature", "mel", env=cache)
    (tmp_path / "v1/my notes").mkdir()
    size = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert f"{size / 1e6:.1f} MB  in {tmp_path}" in run_earmark("cache", env=cache).stdout and size > 10**6
    run_earmark("cache", "--clear", env=cache)
    assert [path.name for path in tmp_path.rglob("*")] == ["v1", "my notes"]
