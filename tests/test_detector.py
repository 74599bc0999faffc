"""Training on frames, from annotated recordings and from clips, and what `scan` then finds."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import earmark
from earmark.data.events import Event
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.report import events as report
from earmark.runs import shipping
from earmark.runs.results import fuse_run, load_ensemble, summary
from earmark.runs.run import Run
from earmark.scoring.events import Comparison
from earmark.training.adapt import plan_for_labels
from earmark.training.learner import make_learner
from earmark.training.losses import MAYBE, ONSET, PRESENT, frame_loss
from helpers import PITCHES, RATE, read_csv, recording, tone, train_in_process, write_audio, write_beeps

PLAIN = {"hiss": 0, "mix": 0, "narrow": 0}


def song(seed, seconds=6):
    """Pairs of low notes a millisecond apart, and high notes that may overlap them."""
    rng, events = np.random.default_rng(seed), []
    for start in np.arange(0.2, seconds - 0.6, 0.6) + rng.uniform(0, 0.1):
        high = start + rng.uniform(0, 0.35)
        events += [(start, start + 0.1, "low"), (start + 0.101, start + 0.201, "low"), (high, high + 0.1, "high")]
    samples = rng.normal(0, 0.002, seconds * RATE)
    for start, end, tag in events:
        note = tone(2 * PITCHES[tag] ** 0.95, end - start, level=0.3)
        samples[round(start * RATE) :][: len(note)] += note * np.linspace(1, 0.3, len(note))
    return samples, [Event(*event) for event in events]


def write_songs(folder, count=4):
    rows = []
    for seed in range(count):
        samples, events = song(seed)
        write_audio(folder / f"{seed}.wav", samples)
        rows += [(f"{seed}.wav", *event[:3]) for event in events]
    pd.DataFrame(rows, columns=["fname", "start", "end", "tag"]).to_csv(folder / "annotations.csv", index=False)
    return folder


def test_the_model_keeps_one_network_only_where_it_is_nearly_perfect_on_enough_examples(tmp_path, monkeypatch):
    paths = sorted(write_beeps(tmp_path / "data").rglob("*.wav"))
    rows = [(path.relative_to(tmp_path / "data"), path.parent.name, 1 + int(path.stem) % 2) for path in paths]
    pd.DataFrame(rows, columns=["fname", "labels", "fold"]).to_csv(tmp_path / "data/labels.csv", index=False)
    run = train_in_process(tmp_path / "data", tmp_path / "run", Catalog().plan("scratch", epochs=16), (1, 2))
    assert earmark.Tagger.load(run.folder).header.folds == (1, 2)
    monkeypatch.setattr(shipping, "ENOUGH_EXAMPLES", 12)
    assert fuse_run(run)["model_folds"] == [1] and "keeps only fold 1's network" in summary(run)
    held_out = read_csv(run.job(fold=1).oof)
    scores = earmark.Tagger.load(run.folder).tag([tmp_path / "data" / name for name in held_out.index])
    np.testing.assert_allclose(scores, held_out, atol=1e-3)
    held_out.iloc[0] = 0  # a miss
    held_out.to_csv(run.job(fold=1).oof)
    assert fuse_run(run)["model_folds"] == [1, 2]


def events_of(table):
    return [Event(*row) for row in table[["start", "end", "tag"]].to_numpy()]


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    home = tmp_path_factory.mktemp("songs")
    return train_in_process(write_songs(home / "data", 8), home / "run", Catalog().plan("scratch", epochs=10))


def test_close_and_overlapping_notes_are_found_one_by_one_in_their_own_band(songs):
    samples, truth = song(99, 12)
    tagger = earmark.Tagger.load(songs.folder)
    found = tagger.finder()(earmark.audio.decode.from_array(samples, RATE), "a").events
    figures = Comparison({"a": found}, {"a": truth}).overall()
    assert figures["event_f1"] > 0.95 and figures["onset_error"] < 0.004 and tagger.plan.finest.frame_rate == 125
    hertz, alone = 2 * PITCHES["low"] ** 0.95, [e for e in found if e.tag == "low" and e.high < 3000]
    assert len(alone) > 10 and all(event.low < hertz < event.high for event in alone)


def test_the_reported_figures_are_those_of_scanning_the_held_out_recordings(songs):
    detection, tagger = load_ensemble(songs).detection, earmark.Tagger.load(songs.folder)
    tagger.decision._rules = detection.fitted(np.array([1]))[1]
    name = detection.clips[list(detection.groups).index(0)].name
    scanned = events_of(tagger.scan(songs.record.data / name))
    assert len(scanned) > 20 and [e.tag for e in scanned] == [e.tag for e in detection.found[name]]
    np.testing.assert_allclose([e[:2] for e in scanned], [e[:2] for e in detection.found[name]], atol=1e-3)
    metrics = json.loads((songs.folder / "metrics.json").read_text())
    assert metrics["events"] == detection.comparison.overall() and set(metrics["rules"]) == {"low", "high"}


def test_events_do_not_depend_on_the_pieces_or_the_blocks(songs, tmp_path, monkeypatch):
    tagger, path = earmark.Tagger.load(songs.folder), write_audio(tmp_path / "a.wav", song(5, 45)[0])
    whole = tagger.scan(path)
    monkeypatch.setattr("earmark.audio.decode.BLOCK_SAMPLES", 7001)
    monkeypatch.setattr("earmark.tagging.stream.PIECE_FRAMES", 1)
    assert len(whole) > 200
    pd.testing.assert_frame_equal(tagger.scan(path), whole, atol=2e-3)


def test_the_report_shows_a_miss_and_keeps_tags_as_text(songs):
    detection = load_ensemble(songs).detection
    name = detection.clips[0].name
    detection.truth[name] += (Event(5.8, 5.9, "<b>x</b>"),)
    page = report.mistakes(detection, songs.corpus(), songs.plan.recipes[0]).contents[0]
    assert f"{name}: &lt;b&gt;x&lt;/b&gt; from 5.800 to 5.900 s" in page and "<b>x" not in page and "<audio" in page


def test_a_run_is_refused_when_an_annotations_time_has_changed(tmp_path):
    data, plan = write_songs(tmp_path / "data"), Catalog().plan("scratch")
    Run.start(tmp_path / "run", plan, prepare(load_corpus(data, plan)))
    pd.read_csv(data / "annotations.csv").eval("end = end - 0.01").to_csv(data / "annotations.csv", index=False)
    with pytest.raises(EarmarkError, match=r"other labels: 0\.wav"):
        Run.start(tmp_path / "run", plan, prepare(load_corpus(data, plan)))


@pytest.mark.parametrize(("seconds", "frame"), [(0.01, 0.002), (0.09, 0.008), (0.2, 0.016), (1.5, 0.032)])
def test_the_resolution_follows_the_events(tmp_path, seconds, frame):
    write_audio(tmp_path / "a.wav", recording(20))
    (tmp_path / "a.txt").write_text("".join(f"{start}\t{start + seconds}\towl\n" for start in range(1, 18, 3)))
    plan = Catalog().plan("default")
    corpus = load_corpus(tmp_path, plan)
    fitted = plan_for_labels(plan, corpus)
    assert (1 / fitted.features[0].frame_rate, bool(fitted.probes)) == (frame, seconds > 1)
    assert plan_for_labels(fitted, corpus) == fitted  # as training and `--start-from` fit it again


def drawn(data, **settings):
    plan = Catalog().plan("scratch", **settings)
    learn = make_learner(prepare(load_corpus(data, plan)), plan.recipes[0], 1)
    batches = list(learn.dls.train.drawn(96, np.random.default_rng(0)))
    return [torch.cat(part).numpy() for part in zip(*batches, strict=True)]


def test_frame_targets_lie_on_the_sound_at_any_speed(tmp_path):
    windows, targets = drawn(write_songs(tmp_path), **PLAIN)
    high = windows[:, 0, 64:].max(axis=1) > windows.max(axis=(1, 2, 3))[:, None] - 1.5
    present = targets[:, PRESENT, 0] > 0.5
    assert (high & present).sum() / (high | present).sum() > 0.85 and not targets[:, MAYBE].any()
    rises = np.diff(present.astype(int), axis=1) > 0
    assert rises.sum() > 100 and targets[:, ONSET, 0, 1:][rises].min() > 0.3


def test_a_clips_tags_may_be_only_where_it_sounds_and_some_windows_hold_nothing(tmp_path):
    for tag in PITCHES:
        for number in range(4):
            write_audio(tmp_path / f"{tag}/{number}.wav", recording(4, (1, 1.5 + number / 50, tag), hiss=1e-4))
    windows, targets = drawn(tmp_path, **PLAIN)
    loud, maybe = (
        windows[:, 0].max(axis=1) > windows.max(axis=(1, 2, 3))[:, None] - 3.5,
        targets[:, MAYBE].max(axis=1) > 0,
    )
    assert (loud == maybe).mean() > 0.97 and not targets[:, :MAYBE].any()
    tags = drawn(tmp_path, mix=0.5)[1][:, MAYBE].max(axis=2).sum(axis=1)
    assert set(tags) == {0, 1, 2}


def test_the_loss_has_known_values_and_a_spike_does_not_pass_for_a_sound():
    targets, logits = torch.zeros(1, 3, 2, 32), torch.zeros(1, 2, 2, 32)
    assert frame_loss(logits, targets).item() == pytest.approx(4 * 4 * np.log(2))
    targets[0, MAYBE, 0] = 1
    assert frame_loss(logits, targets).item() == pytest.approx((2 + 2 + 3) * np.log(2), abs=1e-4)
    steady, spike = torch.full_like(logits, -9), torch.full_like(logits, -9)
    steady[0, 0, 0], spike[0, 0, 0, 5] = 5, 500
    assert frame_loss(steady, targets) < 0.02 < 2 < frame_loss(spike, targets)


def test_the_curves_hear_whole_clips_and_punish_saying_yes_to_all(tmp_path):
    for tag in PITCHES:
        for number in range(4):
            write_audio(tmp_path / f"{tag}/{number}.wav", recording(5, (4, 4.6 + number / 50, tag)))
    for feature in ("levels", "logmel"):
        recipe = Catalog().recipe("scratch", epochs=8, feature=feature)
        learn = make_learner(prepare(load_corpus(tmp_path)), recipe, 1)
        learn.fit(8)
        last = learn.history.table().iloc[-1]
        windows, targets = next(iter(learn.dls.valid))
        assert (
            last.lwlrap == 1
            and learn.loss_func(torch.full_like(learn.model(windows), 9), targets) > 2 * last.valid_loss
        )


@pytest.mark.parametrize("settings", [{"network": "cnn1"}, {"activation": "softmax"}, {"mixup": 0.3, "balance": 1.5}])
def test_other_networks_and_settings_train_and_tag_as_they_validated(tmp_path, settings):
    data = write_beeps(tmp_path / "data", 4)
    run = train_in_process(data, tmp_path / "run", Catalog().plan("scratch", epochs=1, **settings))
    oof, tagger = read_csv(run.folder / "oof.csv"), earmark.Tagger.load(run.folder)
    np.testing.assert_allclose(tagger.tag(data).loc[oof.index], oof, atol=1e-4)
    assert len(tagger.scan(recording(3, (1, 2, "low")), rate=RATE, threshold=1e-4))


def test_a_tag_from_clips_does_not_take_the_rule_of_long_annotated_events(tmp_path):
    rows = ["fname,start,end,labels"]
    for index in range(4):
        write_audio(tmp_path / f"long/{index}.wav", recording(12, (1 + index / 4, 11, "low")))
        rows.append(f"{index}.wav,{1 + index / 4},11,low")
    (tmp_path / "long/labels.csv").write_text("\n".join(rows))
    clips = write_beeps(tmp_path / "clips", 4, {"high": PITCHES["high"]})
    plan = Catalog().plan("scratch", epochs=1, clips_per_epoch=16)
    run = train_in_process([tmp_path / "long", clips], tmp_path / "run", plan)
    header = earmark.Tagger.load(run.folder).header
    assert header.rules["high"].least_length < 0.5 < header.rules["low"].least_length  # the shortest clip's length
    assert header.rules["high"].threshold == header.thresholds["high"]
    assert "lwlrap" in summary(run) and "event F1" in summary(run)
