"""Kill a run with SIGKILL twenty times, restart it each time, and compare it with one that was left alone.

python benchmarks/interruptions.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from common import earmark, print_table
from earmark.data.demo import generate_competition

EPOCHS = 40
FLAGS = ["--recipe=demo-avg", "--fold=1", f"--set=epochs={EPOCHS}", "--set=swa_share=0.8", "--set=noisy_every=3"]


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_when(command: list[object], moment: Callable[[], object], delay: float, kernel_too: bool) -> int:
    """Gives how many processes were still there five seconds later."""
    process = psutil.Popen([sys.executable, "-m", "earmark", *map(str, command)], stderr=subprocess.DEVNULL)
    children, listed = [], 0.0
    while not moment():
        assert process.poll() is None, "the run ended before it could be killed"
        if time.monotonic() > listed + 0.5:  # listing them takes longer than a checkpoint does
            children, listed = process.children(recursive=True), time.monotonic()
        time.sleep(0.0005)
    if delay:
        time.sleep(delay)
        children = process.children(recursive=True)
    for victim in [*(children if kernel_too else []), process]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    process.wait()
    deadline = time.monotonic() + 5
    while any(map(alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return sum(map(alive, children))


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        data, job = generate_competition(work / "data"), work / "killed/jobs/demo-avg/fold-1"
        (data / "sample_submission.csv").unlink()
        (data / "test_post_competition.csv").unlink()
        os.environ["EARMARK_CACHE"] = str(work / "cache")
        command = ["train", data, "-o", work / "killed", *FLAGS]

        def epochs() -> int:
            return (job / "log.txt").read_text().count(": loss") if (job / "log.txt").exists() else 0

        def features() -> int:
            return len(list((work / "cache").rglob("*.npy")))

        def writing(old: set[Path]) -> bool:
            with suppress(FileNotFoundError):
                return any(path.stat().st_size > 10**4 for path in set(job.glob(".*.partial")) - old)
            return False

        left = torn = 0
        for turn in range(20):
            made, done, old = features(), epochs(), set(job.glob(".*.partial"))
            if turn < 3:
                left += kill_when(command, lambda made=made: features() > made + 10, 0, False)
            elif turn % 5 == 0:  # while the command or a kernel starts
                left += kill_when(command, lambda: True, rng.uniform(2, 8), False)
            elif turn % 4:
                left += kill_when(command, lambda done=done: epochs() > done + 1, rng.uniform(0, 0.3), turn % 4 > 1)
            else:
                left += kill_when(command, lambda old=old: writing(old), 0, True)
                torn += writing(old)
        earmark(*command)
        os.environ["EARMARK_CACHE"] = str(work / "other cache")
        earmark("train", data, "-o", work / "whole", *FLAGS)
        killed, whole = (pd.read_csv(work / name / "oof.csv", index_col=0) for name in ("killed", "whole"))
        resumed = [line.split()[-1] for line in (job / "log.txt").read_text().splitlines() if "going on" in line]
        results = {
            "Went on at epochs (every third is noisy; SWA spans 9 to 40)": ", ".join(str(int(n) + 1) for n in resumed),
            "Checkpoints caught half written": torn,
            "Largest difference in `oof.csv`": (killed - whole).abs().max(axis=None),
            "Processes left behind": left,
        }
    print_table(["Measure", "Result"], results.items())


if __name__ == "__main__":
    main()
