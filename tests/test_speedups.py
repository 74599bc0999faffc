"""Every faster way to score gives what the plain way gives."""

import re
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import earmark
from earmark.features.windows import covering_starts, cut_windows, sparse_starts
from earmark.networks import NETWORKS
from earmark.networks.streamlined import Winograd, streamlined
from earmark.recipes.catalog import Catalog
from helpers import run_command

onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@onednn
@pytest.mark.parametrize(("height", "width"), [(16, 43), (10, 4), (1, 1), (5, 8)])
def test_winograd_is_a_convolution(height, width):
    torch.manual_seed(0)
    conv, maps = nn.Conv2d(16, 32, 3, padding=1).requires_grad_(False), torch.randn(3, 16, height, width)
    torch.testing.assert_close(Winograd(conv.weight, conv.bias)(maps), conv(maps).relu(), atol=1e-4, rtol=0)


@onednn
@pytest.mark.parametrize("name", ["avg", "max", "maxconv"])
@torch.no_grad()
def test_a_streamlined_network_is_the_same_function(name):
    torch.manual_seed(0)
    network, windows = NETWORKS[name](9, 84).eval(), torch.randn(2, 1, 84, 101)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        for values in (norm.weight, norm.bias, norm.running_mean):  # a negative scale must not pass through a maximum
            values.normal_()
        norm.running_var.uniform_(0.5, 2)
    expected = network(windows)
    assert (streamlined(network)(windows) - expected).abs().max() < 1e-3 * (expected[0] - expected[1]).abs().max()


@given(st.integers(1, 9000), st.sampled_from(["mel-avg", "agafonov-cnn1", "scratch"]))
def test_fast_windows_are_no_more_and_still_hear_every_frame(frames, name):
    windows = Catalog().recipe(name).windows.for_scoring(frames)
    starts = sparse_starts(frames, windows)
    assert len(starts) <= len(covering_starts(frames, windows))
    assert len(np.unique(cut_windows(np.arange(frames)[:, None], starts, windows))) == frames


def test_scores_do_not_depend_on_the_other_clips_or_the_threads(beeps):
    tagger, threads = earmark.Tagger.load(beeps.folder), torch.get_num_threads()
    clips = [np.random.default_rng(n).normal(size=8000 * n) for n in range(1, 20)]
    together = tagger.tag(clips, rate=16000)
    np.testing.assert_allclose(together, [tagger.tag(clip, rate=16000).iloc[0] for clip in clips], atol=1e-5)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("arguments", ["--help", "tag --wrong", "train data -o run --set epochs=0", "scan run"])
def test_help_and_mistakes_load_neither_torch_nor_librosa(arguments):
    result = run_command(sys.executable, "-X", "importtime", "-m", "earmark", *arguments.split())
    assert "typer" in result.stderr and not re.search("torch|librosa", result.stderr)
