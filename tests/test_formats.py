"""Model files and run folders of every format must open, and mean the same, in every later release.

Each `format_N/` holds a header and a run record as that format wrote them, each network's tensor names and shapes, and
the scores that formula weights gave. Never regenerate these: a change that breaks them needs a format and a migration.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import earmark
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Plan
from earmark.runs.results import load_ensemble
from earmark.runs.run import Run, plan_for
from helpers import recording, write_audio, write_tones

STORED = sorted(Path(__file__).parent.glob("format_*"))
MODELS = [line for folder in STORED for line in (folder / "models.jsonl").read_text().splitlines()]


def formula_tensor(name, shape):
    """Weights that need no storing: RandomState's stream is frozen for good."""
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    values = np.random.RandomState(len(name)).standard_normal(shape).astype(np.float32)
    if len(shape) > 1:
        return torch.from_numpy(values * np.float32(np.sqrt(1.5 / np.prod(shape[1:]))))
    return torch.from_numpy(values / 10 + np.float32(name.endswith(("weight", "running_var"))))


def formula_scores(model, folder):
    shapes = {name: [int(size) for size in shape.split()] for name, shape in model["tensors"].items()}
    tensors = {name: formula_tensor(name, shape) for name, shape in shapes.items()}
    for ending, gain in model.get("gains", {}).items():  # which keep the scores away from 0 and 1
        tensors |= {name: gain * values for name, values in tensors.items() if name.endswith(ending)}
    save_file(tensors, folder / "model.safetensors", metadata={"earmark": json.dumps(model["header"])})
    time = np.arange(22050) / 22050
    sound = np.sin(2000 * time**2) * np.exp(-3 * time) + np.random.RandomState(0).standard_normal(22050) / 100
    return earmark.Tagger.load(folder).tag(write_audio(folder / "a.wav", np.pad(sound / 2, 5000), 22050)).iloc[0]


@pytest.mark.parametrize("line", MODELS, ids=lambda line: line[:32])
def test_a_model_file_gives_the_same_scores(tmp_path, line):
    model = json.loads(line)
    np.testing.assert_allclose(formula_scores(model, tmp_path), model["scores"], atol=1e-3)


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)
def test_a_run_folder_opens_without_its_data(tmp_path, stored):
    shutil.copytree(stored / "run", tmp_path / "run")
    (tmp_path / "run/jobs/demo-cnn1/fold-1/model.safetensors").touch()
    run = Run(tmp_path / "run")
    ensemble = load_ensemble(run)
    assert (run.plan.name, run.folds, run.finished_folds) == ("demo-cnn1", [1, 2, 3, 4], [1])
    assert (
        ensemble.measure(ensemble.scores)["lwlrap"] == json.loads((run.folder / "metrics.json").read_text())["lwlrap"]
    )
    assert (len(run.job().history), run.job().cost["parameters"]) == (2, 236739)


def test_a_format_2_run_goes_on_with_the_command_that_began_it(tmp_path):
    folder = shutil.copytree(STORED[0] / "run", tmp_path / "run")
    plan = plan_for(folder, None, None, {"epochs": 2})
    run = Run.start(folder, plan, prepare(load_corpus(write_tones(tmp_path / "data", per_tag=4), plan)))
    assert run.job().recipe == plan.recipes[0] and len(run.job().scores) == 3


@pytest.mark.parametrize("line", MODELS[:2], ids=lambda line: line[:32])
def test_the_recipes_of_an_earlier_release_are_those_that_its_files_hold(line):
    stored = Plan.model_validate(json.loads(line)["header"]["plan"])
    assert Catalog(version="0.2.0").plan(stored.name) == stored


def test_a_format_2_model_still_scans_by_windows_and_format_1_gets_one_line(tmp_path):
    model = json.loads(MODELS[0])
    best = formula_scores(model, tmp_path).idxmax()
    found = earmark.Tagger.load(tmp_path).scan(recording(9, (3, 5, "low")), rate=16000, threshold=1e-6)
    np.testing.assert_allclose(found[found.tag == best][["start", "end"]], [[3, 5]], atol=0.1)
    with pytest.raises(EarmarkError, match=r"has format 1; upgrade its run with `earmark blend"):
        formula_scores(model | {"header": model["header"] | {"format": 1}}, tmp_path)
