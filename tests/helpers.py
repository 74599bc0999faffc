import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from earmark.data.layouts import load_corpus
from earmark.features.dataset import prepare
from earmark.runs.results import load_ensemble, save_ensemble
from earmark.runs.run import Run

REPOSITORY = Path(__file__).parents[1]
RATE = 16000
PITCHES = {"low": 300, "middle": 1200, "high": 4000}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def tone(hertz, seconds=1.0, rate=RATE, level=0.5):
    return (level * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def write_audio(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_tones(folder, per_tag=8, noisy=0, pitches=PITCHES):
    """A `labels.csv` folder of tones over hiss, each clip different."""
    rng, rows = np.random.default_rng(0), []
    for number, (tag, hertz) in enumerate(pitches.items()):
        for index in range(per_tag + noisy):
            samples = tone(hertz * rng.uniform(0.9, 1.1), rng.uniform(0.5, 2))
            write_audio(folder / "audio" / f"{number}-{index}.wav", samples + rng.normal(0, 0.01, len(samples)))
            rows.append((f"{number}-{index}.wav", tag, index >= per_tag))
    pd.DataFrame(rows, columns=["fname", "labels", "noisy"]).to_csv(folder / "labels.csv", index=False)
    return folder


def write_beeps(folder, per_tag=12, pitches=PITCHES, rate=RATE, speed=1):
    """A folder per tag of tones over faint hiss."""
    rng = np.random.default_rng(0)
    for tag, hertz in pitches.items():
        for index in range(per_tag):
            samples = tone(hertz * rng.uniform(0.9, 1.1), rng.uniform(0.5, 1) / speed, rate, rng.uniform(0.1, 0.5))
            write_audio(folder / tag / f"{index}.wav", samples + rng.normal(0, 0.001, len(samples)), rate)
    return folder


def recording(seconds, *events, hiss=0.001):
    """Hiss, with a tone for each (start, end, tag)."""
    samples = np.random.default_rng(0).standard_normal(seconds * RATE, np.float32) * hiss
    for start, end, tag in events:
        sound = tone(PITCHES[tag], end - start, level=0.3)
        samples[round(start * RATE) :][: len(sound)] += sound
    return samples


def saved_backbone(name, folder):
    import timm
    from timm.models._hub import save_for_hf

    folder.mkdir(exist_ok=True)
    save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return folder


def environment(**extra):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | extra


def run_command(*command, cwd=None, env=None):
    arguments = [str(part) for part in command]
    return subprocess.run(arguments, cwd=cwd, env=environment(**(env or {})), capture_output=True, text=True)


def run_earmark(*arguments, **options):
    return run_command(sys.executable, "-m", "earmark", *arguments, **options)


def run_notebook(notebook, cwd, python=sys.executable, env=None, **parameters):
    flags = [part for name, value in parameters.items() for part in ("-p", name, value)]
    return run_command(python, "-m", "papermill", notebook, cwd / f"out-{notebook.name}", *flags, cwd=cwd, env=env)


def train_in_process(data, folder, plan, folds=(1,)):
    """What 03_train and 04_ensemble do, without the cost of starting kernels."""
    dataset = prepare(load_corpus(data, plan), plan.features)
    run = Run.start(folder, plan, dataset)
    for job in run.jobs(list(folds)):
        job.train(dataset)
    save_ensemble(run, load_ensemble(run))
    return run


def read_csv(path):
    return pd.read_csv(path, index_col="fname", keep_default_na=False)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), flags=re.S)
