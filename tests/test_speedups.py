"""Every faster way to score gives what the plain way gives."""

import re
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import earmark
from earmark.audio.decode import Sound, resample
from earmark.features.windows import covering_starts, cut_windows, sparse_starts
from earmark.graphs.session import Session
from earmark.networks import NETWORKS, portable
from earmark.networks.streamlined import Winograd, streamlined
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Windows
from earmark.tagging.frame_scorer import FrameStream, scorer_for
from helpers import RATE, recording, run_command, tone, write_audio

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


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_a_traced_network_is_the_same_function(name, monkeypatch):
    monkeypatch.setattr(portable, "recorded", None)  # the slow way
    torch.manual_seed(0)
    network, windows = NETWORKS[name](9, 64).eval(), torch.randn(2, 1, 64, 315)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        for values in (norm.weight, norm.bias, norm.running_mean):
            values.normal_()
        norm.running_var.uniform_(0.5, 2)
    session = Session(portable.traced(network, torch.zeros(1, 1, 64, 315)).SerializeToString())
    np.testing.assert_allclose(session(windows.numpy()), network(windows), rtol=1e-3, atol=1e-4)


@given(st.integers(1, 300), st.integers(1, 20), st.integers(0, 30), st.lists(st.integers(0, 300), max_size=6))
def test_a_spectrogram_in_pieces_gets_the_scores_of_the_whole_and_each_window_is_scored_once(frames, hop, more, cuts):
    windows, heard = Windows(name="w", frames=20, hop=hop, repeat_to=20 + more), []

    def network(batch):
        heard.extend(batch)
        return batch.cumsum(axis=3).reshape(len(batch), 2, 2, 20)

    scorer = scorer_for(Catalog().recipe("scratch").model_copy(update={"windows": windows}), [network])
    spectrogram = np.random.default_rng(frames).normal(0, 9, (frames, 4)).astype(np.float16)
    whole, count = next(scorer.frames([spectrogram])), len(heard)
    stream, pieces = FrameStream(scorer, windows), np.split(spectrogram, sorted(cuts))
    given = [stream.add(piece, piece is pieces[-1]) for piece in pieces]
    np.testing.assert_allclose(np.concatenate([part for part in given if part is not None]), whole, atol=1e-6)
    assert len(heard) == 2 * count


@pytest.mark.parametrize("rate", [8000, 32000, 44100])
def test_a_streamed_clip_gets_the_scores_of_a_whole_one(beeps, monkeypatch, rate):
    tagger = earmark.Tagger.load(beeps.folder)
    samples = resample(Sound(recording(9, (2, 3, "low"), (7, 7.5, "middle")), RATE), rate).samples[:-7]
    whole = tagger.tag(samples, rate=rate)
    monkeypatch.setattr("earmark.tagging.tagger.SHORT_CLIP_SECONDS", 1)
    monkeypatch.setattr("earmark.tagging.stream.MOST_PIECE_SAMPLES", 7001)
    np.testing.assert_allclose(tagger.tag(samples, rate=rate), whole, atol=1e-4)


def test_tagging_takes_no_more_memory_for_longer_files(beeps, tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.tagging.stream.PIECE_FRAMES", 2000)
    tagger, peaks = earmark.Tagger.load(beeps.folder), []
    for minutes in (7, 28):
        path = write_audio(tmp_path / "a.wav", np.zeros(minutes * 60 * RATE, np.int16))
        tracemalloc.start()
        tagger.tag(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_damaged_graph_in_the_cache_is_made_again(beeps, tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    before = earmark.Tagger.load(beeps.job().model).tag(tone(300), rate=RATE)
    (kept,) = tmp_path.rglob("*.graph")
    kept.write_bytes(kept.read_bytes()[:-90000] + bytes(90000))
    assert earmark.Tagger.load(beeps.job().model).tag(tone(300), rate=RATE).equals(before)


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
