"""A network that was written or edited in a notebook, used where its code is not."""

import shutil

import nbformat
import numpy as np
import onnx
import pytest
from safetensors.torch import load_file
from torch import nn

import earmark
from earmark.errors import EarmarkError
from earmark.files import copy_notebooks
from earmark.graphs.stored import stored_graph
from earmark.kaggle.bundle import submission_bundle
from earmark.recipes.catalog import Catalog
from earmark.runs.blend import blend
from helpers import RATE, read_csv, recording, run_earmark, run_notebook, train_in_process, write_beeps, write_tones
from test_export import assert_exports
from test_kaggle import run_kernel

ATTENTION = """
import torch
from fastai.callback.tracker import EarlyStoppingCallback
from torch import nn

import earmark


class Attention(nn.Module):
    def __init__(self, tags, bins):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.embed, self.attend = nn.Linear(4 * bins, 32), nn.MultiheadAttention(32, 2, batch_first=True)
        self.weigh, self.classify = nn.Linear(32, 1), nn.Linear(32, tags)

    def forward(self, windows):
        maps = self.body(windows)
        steps = self.embed(maps.view(len(maps), -1, maps.shape[3]).mT)
        steps = steps + self.attend(steps, steps, steps)[0]
        return self.classify((steps * self.weigh(steps).softmax(dim=1)).sum(dim=1))


learn = earmark.learner("data", model=Attention(3, 96))
learn.loss_func = nn.BCEWithLogitsLoss()
learn.lr_find(num_it=30)
learn.fit_one_cycle(4, 1e-2, cbs=EarlyStoppingCallback(patience=3))
learn.fit(9, 1e-3, cbs=EarlyStoppingCallback(min_delta=10))
earmark.finish(learn, "run", report=False)
"""


@pytest.mark.slow
def test_an_attention_network_from_a_notebook_tags_scans_blends_and_runs_in_a_kernel(tmp_path):
    data, run = write_tones(tmp_path / "data"), tmp_path / "run"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(ATTENTION)])
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    result = run_notebook(tmp_path / "mine.ipynb", tmp_path)
    assert result.returncode == 0, result.stderr
    oof, history = read_csv(run / "oof.csv"), (run / "jobs/scratch/fold-1/history.csv").read_text()
    assert history.count("\n") == 1 + 4 + 2 and np.ptp(oof.to_numpy()) > 0.3
    assert "EarlyStoppingCallback" in (run / "metrics.json").read_text()
    assert str(tmp_path).encode() not in (run / "model.safetensors").read_bytes()

    tagger = earmark.Tagger.load(run)  # this process never saw the class
    np.testing.assert_allclose(tagger.tag(data / "audio").loc[oof.index], oof, atol=1e-3)
    assert "high" in set(tagger.scan(recording(6, (2, 4, "high")), rate=RATE, threshold=0.3).tag)

    with pytest.raises(EarmarkError, match="no vectors"):
        tagger.embed(data / "audio/0-0.wav")
    assert_exports(run, tmp_path / "mine.onnx", embeds=False)

    competition = tmp_path / "kaggle/input/freesound-audio-tagging-2019"
    shutil.copytree(data / "audio", competition / "test")
    (0 * oof).to_csv(competition / "sample_submission.csv")
    submission_bundle(run, tmp_path / "bundle", "me", None, False)
    submitted = read_csv(run_kernel(tmp_path / "bundle", tmp_path / "kaggle") / "submission.csv")
    np.testing.assert_allclose(submitted, oof, atol=1e-3)

    other = train_in_process(data, tmp_path / "other", Catalog().plan("demo-cnn1", epochs=1)).folder
    blended = earmark.Tagger.load(blend([run, other], tmp_path / "blend").folder).tag(data / "audio")
    np.testing.assert_allclose(blended.loc[oof.index], (oof + read_csv(other / "oof.csv")) / 2, atol=1e-3)


@pytest.mark.slow
def test_train_runs_an_edited_notebook_and_ships_its_network(tmp_path):
    data, run, path = write_tones(tmp_path / "data"), tmp_path / "run", tmp_path / "mine/03_train.ipynb"
    copy_notebooks(path.parent)
    for name in ("01_eda", "02_features", "04_ensemble"):  # cut down to their parameters, which saves time too
        short = nbformat.read(copy := path.with_stem(name), as_version=4)
        short.cells = [cell for cell in short.cells if "parameters" in cell.metadata.get("tags", [])]
        nbformat.write(short, copy)
    notebook = nbformat.read(path, as_version=4)
    (fit,) = [cell for cell in notebook.cells if cell.cell_type == "code" and "job.finish(learn)" in cell.source]
    fit.source = "import torch\nlearn.model.append(torch.nn.Linear(3, 3))\n" + fit.source
    by_hand = next(cell for cell in notebook.cells if cell.cell_type == "code")  # as it was left in JupyterLab
    by_hand.source = by_hand.source.replace('data = ""', 'data = "../clips"').replace("epochs = None", "epochs = 9")
    nbformat.write(notebook, path)
    job = earmark.train(data, run, "demo-cnn1", [1], epochs=2, notebooks=path.parent).job()
    oof = read_csv(job.oof)
    assert list(load_file(job.model)) == ["demo-cnn1/1/onnx:96"]
    np.testing.assert_allclose(earmark.Tagger.load(job.model).tag(data / "audio").loc[oof.index], oof, atol=1e-3)

    path.write_text(path.read_text().replace("Linear(3, 3)", "Tanh()"))
    with pytest.raises(EarmarkError, match="another version of 03_train"):
        earmark.train(data, run, folds=[2], epochs=2)  # the run remembers its notebooks
    assert "holds none of 01_eda" in run_earmark("train", data, "-o", tmp_path / "new", "--notebooks", data).stderr


def test_a_network_whose_file_would_score_otherwise_is_refused(tmp_path):
    class LooksAcrossTheBatch(nn.Linear):
        def forward(self, windows):
            return super().forward((windows - windows.mean(dim=0)).amax(dim=3)[:, 0])

    learn = earmark.learner(write_beeps(tmp_path / "data", 4), model=LooksAcrossTheBatch(96, 3), clips_per_epoch=16)
    learn.fit(1)
    with pytest.raises(EarmarkError, match="other scores from its model file"):
        earmark.finish(learn, tmp_path / "run")
    assert not [*(tmp_path / "run").rglob("*.safetensors"), *(tmp_path / "run").rglob("*.json")]


@pytest.mark.parametrize("nested", [False, True])
def test_a_graph_that_names_a_file_is_refused(tmp_path, monkeypatch, nested):
    monkeypatch.chdir(tmp_path)
    np.ones(3, np.float32).tofile("weights.bin")
    make, weight = onnx.helper, onnx.TensorProto(name="w", dims=[3], data_type=1, data_location=1)
    weight.external_data.add(key="location", value="weights.bin")
    nodes = [make.make_node("Constant", [], ["w"], value=weight)] * nested + [make.make_node("Add", ["x", "w"], ["y"])]
    x, y = ([make.make_tensor_value_info(name, 1, [3])] for name in "xy")
    graph = make.make_model(make.make_graph(nodes, "g", x, y, [weight] * (not nested))).SerializeToString()
    with pytest.raises(EarmarkError, match="names a file"):
        stored_graph({"onnx:1": np.frombuffer(graph, np.uint8)}, 1)
    with pytest.raises(EarmarkError, match="cannot be used"):
        stored_graph({"onnx:1": np.ones(9, np.uint8)}, 1)
