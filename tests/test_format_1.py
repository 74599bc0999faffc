"""Model files and run folders of format 1 must open, and mean the same, in every later release.

`format_1/` holds a header and a run record as that format wrote them, each network's tensor names and shapes, and the
scores that formula weights gave. Never regenerate these: a change that breaks them needs a new format and a migration.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import earmark
from earmark.pipeline.results import load_ensemble
from earmark.pipeline.run import Run
from helpers import write_audio

STORED = Path(__file__).parent / "format_1"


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
    save_file(tensors, folder / "model.safetensors", metadata={"earmark": json.dumps(model["header"])})
    time = np.arange(22050) / 22050
    sound = np.sin(2000 * time**2) * np.exp(-3 * time) + np.random.RandomState(0).standard_normal(22050) / 100
    return earmark.Tagger.load(folder).tag(write_audio(folder / "a.wav", np.pad(sound / 2, 5000), 22050)).iloc[0]


@pytest.mark.parametrize("line", (STORED / "models.jsonl").read_text().splitlines(), ids=lambda line: line[:32])
def test_a_model_file_gives_the_same_scores(tmp_path, line):
    model = json.loads(line)
    np.testing.assert_allclose(formula_scores(model, tmp_path), model["scores"], atol=1e-3)


def test_a_run_folder_opens_without_its_data(tmp_path):
    shutil.copytree(STORED / "run", tmp_path / "run")
    (tmp_path / "run/jobs/demo-cnn1/fold-1/model.safetensors").touch()
    run = Run(tmp_path / "run")
    ensemble = load_ensemble(run)
    assert (run.plan.name, run.folds, run.finished_folds) == ("demo-cnn1", [1, 2, 3, 4], [1])
    assert (
        ensemble.measure(ensemble.scores)["lwlrap"] == json.loads((run.folder / "metrics.json").read_text())["lwlrap"]
    )
    assert (len(run.job().history), run.job().cost["parameters"]) == (2, 236739)
