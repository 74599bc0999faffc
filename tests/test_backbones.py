"""timm backbones: trained with timm, and tagged without it."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
import torch

import earmark
from earmark.errors import EarmarkError
from earmark.graphs.session import Session
from earmark.networks import build_network
from earmark.networks.encoders import BeforeClassifier, Vectors
from earmark.networks.graph import Replay
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Plan
from earmark.tagging.model_file import Header
from earmark.tagging.parts import Member
from earmark.tagging.recording import saved_state
from earmark.tagging.steps import StepLayout
from helpers import read_csv, run_command, run_earmark, saved_backbone, train_in_process, write_beeps
from test_export import assert_exports


@pytest.mark.parametrize("family", ["test_resnet", "test_convnext", "test_vit", "mobilevit_xxs"])
@torch.no_grad()
def test_a_saved_network_gives_timms_values_from_its_graphs_and_rebuilt_for_a_gpu(tmp_path, family):
    recipe = Catalog().recipe("default", backbone=str(saved_backbone(family, tmp_path / "weights")))
    network, windows = build_network(recipe, 3), torch.randn(3, 1, 96, 128)
    network(torch.randn(4, 1, 96, 128))  # moves the batch-norm statistics
    state = saved_state(network.eval(), recipe)
    shutil.rmtree(tmp_path / "weights")
    assert {"onnx:128", "onnx:vectors"} < state.keys()
    member = Member(Header(tags=tuple("abc"), plan=Plan.of(recipe), folds=(1,)), recipe, [state])
    for part, real in ((128, network), ("vectors", Vectors(BeforeClassifier(network), StepLayout.of(recipe).edges))):
        np.testing.assert_allclose(Session(*member.graphs(part))(windows.numpy()), real(windows), atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(member.modules(part)[0].cpu()(windows), real(windows))


@pytest.mark.parametrize(
    "step",
    [
        ("from_file.default", ["secret"], {}),
        ("save.default", [1, "file"], {}),
        ("_print.default", ["text"], {}),
        ("__class__.mro", [], {}),
        ("to.dtype", [{"step": -1}, {"torch": "torch.load"}], {}),
    ],
)
def test_a_graph_can_only_do_arithmetic(step):
    with pytest.raises(EarmarkError, match="cannot hold"):
        Replay({1: [step]}, {}, torch.device("cpu"))


def test_the_model_file_is_complete_and_tags_without_torch_timm_pandas_or_librosa(tmp_path, backbone):
    weights, data = shutil.copytree(backbone, tmp_path / "weights"), write_beeps(tmp_path / "data", per_tag=4)
    run = train_in_process(data, tmp_path / "run", Catalog().plan("default", backbone=str(weights), epochs=2))
    shutil.rmtree(weights)
    assert json.loads((run.folder / "metrics.json").read_text())["pretrained"] == [str(weights)]
    model = shutil.copy(run.folder / "model.safetensors", tmp_path)
    command = ["-X", "importtime", "-m", "earmark", "tag", model, data, "-o", tmp_path / "scores.csv"]
    imported = run_command(sys.executable, *command, env={"CUDA_VISIBLE_DEVICES": "-1"}).stderr
    assert not re.search(r"\| +(timm|pandas|librosa|huggingface_hub|torch)$", imported, re.M)
    oof = read_csv(run.folder / "oof.csv")
    np.testing.assert_allclose(read_csv(tmp_path / "scores.csv").loc[oof.index], oof, atol=1e-4)
    assert_exports(run.folder, tmp_path / "model.onnx")


def test_without_the_hub_train_says_so_and_names_scratch(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    data = write_beeps(tmp_path / "data", 2)
    result = run_earmark("train", data, "-o", tmp_path / "run", "--set", "epochs=1", env=offline)
    assert result.returncode == 1 and "--recipe scratch" in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "message"), [("resnet18.a1_in1", "did you mean 'resnet18.a1_in1k'"), ("./gone", "there is no folder")]
)
def test_a_wrong_backbone_is_named(tmp_path, name, message):
    with pytest.raises(EarmarkError, match=message):
        earmark.train(write_beeps(tmp_path / "data", 2), tmp_path / "run", backbone=name)
