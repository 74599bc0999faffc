"""A reviewer's decisions as training data."""

import numpy as np
import pytest
import torch

from earmark.data.decisions import Decision, EventKey, write_decisions
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.labels.choices import Choices
from earmark.labels.reading import read_annotations, read_data
from earmark.recipes.catalog import Catalog
from earmark.runs.results import load_metrics
from earmark.scoring.frames import held_out_scores
from earmark.training.losses import frame_loss
from earmark.training.scenes import Scenes
from earmark.training.split import Example
from helpers import recording, train_in_process, write_audio, write_beeps


def decided(fname, start, end, tag, accepted, score=0.5, offered=None):
    return Decision(fname, start, end, tag, accepted, score, offered or EventKey(fname, start, end, tag))


def spans(events):
    return [event[:3] for event in events]


@pytest.fixture
def season(tmp_path):
    """The calls at 3 s and 40 s were never reviewed."""
    calls = [(start, start + 1, "low") for start in (1, 3, 16, 31, 40)]
    write_audio(tmp_path / "season/north/a.wav", recording(45, *calls, (11, 12, "high"), (21, 22, "high")))
    write_audio(tmp_path / "season/south/a.wav", recording(3))
    rows = [
        decided("north/a.wav", start, start + 1, "low", start % 5 == 1 and start not in (11, 21))
        for start in (1, 11, 16, 21, 31)
    ]
    write_decisions(tmp_path / "season/events.decisions.csv", rows)
    return tmp_path / "season"


def test_rejected_rows_and_site_folders_are_no_labels(season):
    corpus = load_corpus(season)
    assert corpus.tags == ["low"]
    found = {clip.name: (spans(clip.events), spans(clip.reviewed)) for clip in corpus.clips}
    assert len(found) == 5
    assert found["north/a.wav@0.000-5.000"] == ([(1, 2, "low")], [(1, 2, "low")])
    assert found["north/a.wav@10.000-15.000"] == ([], [(1, 2, "low")])
    with pytest.raises(EarmarkError, match="holds decisions"):
        read_annotations(season / "events.decisions.csv")
    with pytest.raises(EarmarkError, match="cannot learn from decisions"):
        load_corpus(season, Catalog().plan("agafonov-cnn1"))


def test_decisions_from_anywhere_join_other_folders(season, tmp_path):
    moved = (season / "events.decisions.csv").rename(tmp_path / "any name.csv")
    corpus = load_corpus([write_beeps(tmp_path / "clips", 2), season], choices=Choices.parse(tables=moved))
    assert corpus.tags == ["high", "low", "middle"]
    assert [sum(bool(clip.reviewed) == reviewed for clip in corpus.clips) for reviewed in (False, True)] == [6, 5]
    with pytest.raises(EarmarkError, match="none of the decisions"):
        load_corpus(tmp_path / "clips", choices=Choices.parse(tables=moved))


def test_what_nobody_reviewed_has_no_gradient_and_no_score(season):
    recipe = Catalog().recipe("scratch")
    dataset = prepare(load_corpus(season), [recipe.feature])
    clip = dataset.corpus.clips[0]
    _, targets = next(iter(Scenes([Example(clip)], recipe, ["low", "other"], dataset.cache)))
    logits = torch.zeros(len(targets), 2, 2, recipe.windows.frames, requires_grad=True)
    frame_loss(logits, targets).backward()
    taught = np.flatnonzero(logits.grad[0, 0, 0]) / recipe.feature.frame_rate
    assert taught[[0, -1]] == pytest.approx([1, 2], abs=0.02)
    assert not logits.grad[:, :, 1].any()
    assert not logits.grad[1].any()
    presence = np.where(np.arange(50)[:, None] < 25, 0.4, [0.9, 0.9])
    assert held_out_scores(clip, ["low", "other"], presence, 10) == pytest.approx([0.4, 0])


def test_decisions_on_suspects_mend_clips(tmp_path):
    data, file = write_beeps(tmp_path / "data", 2), tmp_path / "suspects.decisions.csv"
    rows = [
        decided("low/0.wav", None, None, "low", False, None),
        decided("high/0.wav", None, None, "high", False, None),
    ]
    write_decisions(file, [*rows, rows[0]._replace(tag="middle", accepted=True)])
    tags = {clip.name: clip.tags for clip in load_corpus(data, choices=Choices.parse(tables=file)).clips}
    assert (tags["low/0.wav"], tags["high/0.wav"], tags["low/1.wav"], len(tags)) == (("middle",), (), ("low",), 6)


def test_decisions_on_annotations_mend_events(tmp_path):
    write_audio(tmp_path / "a.wav", recording(10))
    (tmp_path / "labels.csv").write_text("fname,start,end,labels\na.wav,1,2,owl\na.wav,3,4,owl\na.wav,5,6,owl\n")
    dragged = decided("a.wav", 3, 4.5, "owl", True, None, EventKey("a.wav", 3, 4, "owl"))
    rows = [decided("a.wav", 1, 2, "owl", False, None), dragged, Decision("a.wav", 8, 9, "fox", True)]
    write_decisions(tmp_path / "labels.decisions.csv", rows)
    assert spans(read_data([tmp_path]).events()["a.wav"]) == [(3, 4.5, "owl"), (5, 6, "owl"), (8, 9, "fox")]


def test_a_network_trains_on_five_decisions_in_one_recording(season, tmp_path):
    run = train_in_process(season, tmp_path / "run", Catalog().plan("scratch", epochs=1, clips_per_epoch=16), (1, 2))
    metrics = load_metrics(run)
    assert "mean_ap" in metrics
    assert not {"lwlrap", "events"} & metrics.keys()
