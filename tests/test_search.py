"""YAMNet's own tags, vectors, search by example, and runs that start from another model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import earmark
from earmark.audio.decode import Sound, decode, resample
from earmark.audio.source import Source
from earmark.cli import app
from earmark.data.decisions import Decision, write_decisions
from earmark.data.layouts import load_corpus
from earmark.features.cache import Cache
from earmark.features.dataset import prepare
from earmark.features.yamnet import LOG_OFFSET, mel_magnitudes
from earmark.networks import build_network
from earmark.networks.yamnet_weights import pretrained_yamnet
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Plan
from earmark.reviewing.candidates import read_candidates
from earmark.runs.run import Run
from earmark.runs.start import Earlier
from earmark.tagging.encoder import Encoder
from earmark.tagging.model_file import Header
from earmark.tagging.similar import best_stretches
from earmark.training.head import RIDGE, Evidence, solve_head
from helpers import PITCHES, RATE, recording, tone, write_audio, write_beeps
from test_formats import MODELS, formula_scores

LOW, HIGH = (2, 13, 27, 44, 59.5, 66), (7, 21, 33, 52)


@pytest.fixture
def night(tmp_path, real_data):
    calls = [(start, start + 1, tag) for tag, starts in (("low", LOW), ("high", HIGH)) for start in starts]
    write_audio(tmp_path / "example.wav", tone(PITCHES["low"]) + recording(1))
    return write_audio(tmp_path / "night/a.wav", recording(70, *calls)).parent


def test_yamnet_tags_and_scans_with_no_training(real_data, tmp_path, monkeypatch):
    tagger = earmark.Tagger.load("yamnet")
    samples = resample(decode(Source(real_data / "cases/audio/quiet-dog.flac")), RATE).samples
    loudest = max(0, int(np.abs(samples).argmax()) - 4000)
    patch = 0.5 * samples[loudest : loudest + 95 * 160] / np.abs(samples).max()
    with torch.no_grad():
        wanted = pretrained_yamnet()(torch.from_numpy(np.log(mel_magnitudes(patch) + LOG_OFFSET).T)[None, None])
    scores = tagger.tag(patch, rate=RATE)
    assert scores.shape == (1, 521)
    assert scores.max(axis=None) == pytest.approx(wanted.sigmoid().max().item(), abs=0.02)
    assert scores.to_numpy().argmax() == wanted.argmax()
    events = tagger.scan(np.concatenate([np.zeros(4 * RATE), tone(1000, 3), np.zeros(4 * RATE)]), rate=RATE)
    assert list(events.query("start < 1").tag) == ["Silence"]
    assert events.query("3 < start < 5 and 6 < end < 8").size
    monkeypatch.chdir(tmp_path)
    Path("yamnet").mkdir()
    assert len(earmark.Tagger.load("yamnet").tags) == 521
    Path("yamnet/model.safetensors").write_text("mine")
    with pytest.raises(earmark.EarmarkError, match="is not an earmark model"):
        earmark.Tagger.load("yamnet")


def test_vectors_lie_nearest_to_those_of_the_same_tag(beeps, real_data, tmp_path):
    for model in (beeps.folder, "yamnet"):
        vectors = earmark.Tagger.load(model).embed(write_beeps(tmp_path, 10))
        distances = np.linalg.norm(vectors.to_numpy()[:, None] - vectors.to_numpy(), axis=2)
        assert np.mean(distances.argsort(axis=1)[:, 1] // 10 == np.arange(30) // 10) >= 0.9  # chance gives 0.3


@pytest.mark.parametrize("name", ["mel_n-maxconv", "agafonov-crnn", "demo-avg"])
def test_models_that_score_whole_windows_give_vectors(name):
    recipe = Catalog().recipe(name)
    header = Header(tags=("a", "b"), plan=Plan.of(recipe), folds=(1,))
    encoder = Encoder(header, {(name, 1): build_network(recipe, 2).state_dict()})
    (block,) = encoder.blocks(Sound(tone(500, 1.3), RATE))
    assert (len(block.vectors), block.until) == (6, 1.3)
    assert block.vectors.shape[1] > 2


def test_a_timm_network_of_format_2_gives_vectors(tmp_path):
    formula_scores(json.loads(MODELS[1]), tmp_path)
    vectors = earmark.Tagger.load(tmp_path).embed([tone(500), tone(505), tone(4000)], rate=RATE).to_numpy()
    assert vectors.shape == (3, 1024) and np.abs(vectors[0] - vectors[1]).sum() < np.abs(vectors[0] - vectors[2]).sum()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.integers(1, 6), st.integers(1, 9))
def test_hits_are_the_best_that_overlap_no_better_one(scores, length, top):
    wanted = []
    for place in sorted(range(len(scores)), key=lambda place: -scores[place]):
        wanted += [place] if all(abs(place - other) >= length for other in wanted) else []
    assert best_stretches(np.array(scores), np.arange(len(scores)) / 4, length / 4, top, -1) == wanted[:top]


def test_similar_finds_every_call_and_reads_no_audio_twice(night, tmp_path, monkeypatch):
    arguments = ["similar", "yamnet", tmp_path / "example.wav", night, "-o", tmp_path / "hits.csv", "--top", 8]
    assert CliRunner().invoke(app, [*map(str, arguments)]).exit_code == 0
    hits = pd.read_csv(tmp_path / "hits.csv")
    assert sorted(hits.start[:6]) == pytest.approx(LOW, abs=0.3)
    assert hits.score.is_monotonic_decreasing
    assert list(hits.end - hits.start) == pytest.approx([1] * 8)
    assert len(read_candidates(tmp_path / "hits.csv")) == 8
    assert any(name.startswith("vectors-") for name in Cache().sizes())
    encode, heard = Encoder.blocks, []
    monkeypatch.setattr(Encoder, "blocks", lambda self, audio: heard.append(type(audio)) or encode(self, audio))
    copy, tagger = shutil.copy(night / "a.wav", tmp_path / "copy.wav"), earmark.Tagger.load("yamnet")
    hits = tagger.similar(copy, copy, top=4, start=21, end=22)
    assert (heard, hits.start[0], sorted(hits.start)) == ([Sound], 21, pytest.approx(HIGH, abs=0.3))
    with pytest.raises(earmark.EarmarkError, match="has no part from 80"):
        tagger.similar(copy, night, start=80)


def test_a_head_is_ridge_regression_on_what_is_known():
    inputs = torch.randn(12, 5, generator=torch.Generator().manual_seed(0))
    weight, _ = solve_head([inputs], [Evidence((np.arange(12) >= 8)[:, None], [(np.arange(4), 0)])])
    rows = np.vstack([inputs[:4].mean(dim=0), inputs[8:] / 2, RIDGE**0.5 * np.eye(5)])
    np.testing.assert_allclose(weight[0], np.linalg.lstsq(rows, np.eye(10)[0], rcond=None)[0], atol=2e-3)


@pytest.mark.parametrize("accepted", [(2, 13), (2,), ()])
def test_a_few_decisions_in_one_recording_give_a_detector(night, tmp_path, accepted):
    rows = [Decision("a.wav", at, at + 1, "low", at in accepted, 0.5) for at in (*accepted, 7, 21, 37)]
    write_decisions(night / "hits.decisions.csv", rows)
    data = [night]
    if not accepted:  # the example is the only positive
        data.append(write_audio(tmp_path / "examples/low/call.wav", tone(PITCHES["low"]) + recording(1)).parents[1])
    first = earmark.train(data, tmp_path / "first", start_from="yamnet")
    run = earmark.train(data, tmp_path / "second", start_from=first.folder)
    assert (run.record.start.model, run.record.start.notes) == (str(first.folder), ())
    assert {"report.html", "oof.csv", "metrics.json"} <= {path.name for path in run.folder.iterdir()}
    (difference,) = earmark.compare(first, run).differences.values()
    assert difference.change == pytest.approx(0, abs=1e-6)  # the same decisions on the same vectors
    shutil.rmtree(first.folder)
    tagger = earmark.Tagger.load(run.folder)
    assert list(tagger.scan(night).start) == pytest.approx(LOW, abs=0.5)
    assert tagger.heard([tmp_path / "example.wav"]) == {"example.wav": ["low"]}
    assert len(tagger.similar(tmp_path / "example.wav", night, top=3)) == 3


def test_heads_on_a_trained_model_say_what_it_has_seen(beeps, tmp_path):
    run = earmark.train(beeps.record.data, tmp_path, "head", start_from=beeps.folder)
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert metrics["accuracy"] > 0.9
    assert "was trained on 27 of the validation clips" in metrics["start_from"]["notes"][0]
    assert earmark.train(beeps.record.data, tmp_path).record == run.record
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    note, opening = (paragraph.text for paragraph in page.find_all("p")[:2])
    assert "was trained on 27" in note and f"top tag is right for {metrics['accuracy']:.0%}" in opening
    assert page.find("h2", string="Precision and recall").find_next("img")["src"].startswith("data:image/png")
    assert "near the top of a clip's ranking" in page.text
    comparison = earmark.compare(beeps, run)
    assert list(comparison.settings.index) == ["members", "start from", "network", "parameters"]
    assert comparison.differences[str(run.folder)].other > 0.9 and list(comparison.histories) == [str(beeps.folder)]


def test_a_network_continues_with_its_tags_outputs_in_their_new_places(beeps, tmp_path):
    earlier, data = Earlier(beeps.folder), write_beeps(tmp_path / "data", 4, {"a new one": 700, "low": 300})
    plan = earlier.plan(None, None, {"epochs": 1}, has_decisions=False)
    dataset = prepare(load_corpus(data, plan), plan.features)
    run = Run.start(tmp_path / "run", plan, dataset, earlier.start(plan, dataset.corpus))
    earlier.keep(run.folder)
    assert run.record.start.notes[0].endswith("high, middle")
    windows, old = (
        torch.randn(1, 1, 96, 128),
        earmark.Tagger.load(beeps.job(fold=2).model).members["scratch"].modules(128)[0].cpu(),
    )
    new = run.job(fold=2).learner(dataset).model.eval()
    torch.testing.assert_close(new(windows)[:, :, run.tags.index("low")], old(windows)[:, :, beeps.tags.index("low")])


def test_many_files_side_by_side_get_the_vectors_that_each_gets_alone_and_in_order(beeps, tmp_path):
    paths, tagger, unreadable = sorted(write_beeps(tmp_path, 8).rglob("*.wav")), earmark.Tagger.load(beeps.folder), []
    paths[3].write_bytes(b"no audio")
    vectors = tagger.embed(paths, lambda name, reason: unreadable.append(name))
    assert unreadable == [str(paths.pop(3))]
    np.testing.assert_array_equal(vectors, pd.concat([tagger.embed(path) for path in paths]))
