"""Heads on a frozen YAMNet, and the search for the members that suit the data."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open

import earmark
from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.runs.blend import blend
from earmark.runs.probes import solve_probes
from earmark.runs.results import fuse_run
from earmark.runs.run import Run, plan_for
from earmark.training import trials, vectors
from earmark.training.adapt import adapted
from earmark.training.choice import Needs, choose_members
from earmark.training.judging import judged_examples
from earmark.training.split import Example, split_fold
from helpers import read_csv, train_in_process, write_beeps


@pytest.fixture(scope="module")
def run(real_data, tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("probe"), pd.read_csv(real_data / "esc10/labels.csv")
    (home / "audio").symlink_to(real_data / "esc10/audio")
    rows.query("fold < 4 and labels in ('dog', 'rooster', 'rain')").to_csv(home / "labels.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_BACKBONES", str(real_data.parent / "models"))
        plan = Catalog().plan("quick")
        return train_in_process(home, tmp_path_factory.mktemp("run"), plan, (1, 2))


def test_it_hears_a_quiet_dog_and_no_tag_in_hiss_or_speech(run, real_data):
    tagger, cases = earmark.Tagger.load(run.folder), real_data / "cases/audio"
    assert json.loads((run.folder / "metrics.json").read_text())["accuracy"] > 0.95
    heard = tagger.heard([cases / "quiet-dog.flac", cases / "hiss-and-a-click.flac"])
    assert heard == {"quiet-dog.flac": ["dog"], "hiss-and-a-click.flac": []}
    speech = [decode(Source(path)).samples for path in sorted((real_data / "digits/audio").iterdir())[::20]]
    assert tagger.scan(np.concatenate(speech), rate=8000).empty


def test_folds_share_one_stored_encoder_and_give_the_mean_of_their_own_scores(run):
    with safe_open(run.folder / "model.safetensors", "pt") as file:
        assert {name.split("/")[1] for name in file.keys() if "/encoder." in name} == {"1"}  # noqa: SIM118
    oof = read_csv(run.job(fold=2).oof)[::6]
    paths = [run.record.data / "audio" / name for name in oof.index]
    np.testing.assert_allclose(earmark.Tagger.load(run.job(fold=2).model).tag(paths), oof, atol=1e-4)
    models = run.job(fold=1).model, run.job(fold=2).model, run.folder
    first, second, both = (
        next(tagger.scorers["yamnet-probe"].frames([earmark.extract(paths[0], "yamnet").T]))
        for tagger in map(earmark.Tagger.load, models)
    )
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-5)


def test_with_every_fold_the_model_and_a_blend_of_it_get_one_set_of_heads_from_all_the_data(run, tmp_path):
    whole = Run(shutil.copytree(run.folder, tmp_path / "run"))
    solve_probes(whole, [3])
    assert fuse_run(whole)["folds"] == [1, 2, 3] and len(read_csv(whole.folder / "oof.csv")) == 72
    paths = sorted((run.record.data / "audio").glob("5-*"))[::10]
    refitted = earmark.Tagger.load(whole.job(fold="all").model).tag(paths)
    for model in (whole, blend([whole.folder], tmp_path / "blend")):
        np.testing.assert_allclose(earmark.Tagger.load(model.folder).tag(paths), refitted, atol=1e-5)


def test_a_setting_or_a_base_means_the_fine_tuned_network_alone(tmp_path):
    (tmp_path / "mine.toml").write_text('[recipes.mine]\nbase = "default"\n')
    catalog = Catalog(tmp_path / "mine.toml")
    plans = catalog.plan("default", seed=3), catalog.plan("default", epochs=3), catalog.plan("mine")
    whispers = {f"openai/whisper-{size}" for size in ("tiny", "base", "small")}
    assert [({r.encoder for r in plan.probes}, [r.name for r in plan.networks]) for plan in plans] == [
        ({"yamnet", *whispers}, ["default"]),
        (set(), ["default"]),
        (set(), ["mine"]),
    ]


def test_a_fold_is_never_mixed_into_another_and_its_vectors_are_made_once(run, monkeypatch):
    (recipe,) = run.plan.recipes
    dataset = run.dataset(recipe)
    with monkeypatch.context() as patch:
        patch.setattr(vectors, "encode", None)
        before = vectors.parts_of(dataset, recipe)
    swapped = {"dog": ("rain",), "rain": ("rooster",), "rooster": ("dog",)}
    clips = [replace(clip, tags=swapped[clip.tags[0]]) if clip.fold == 1 else clip for clip in dataset.corpus.clips]
    after = vectors.parts_of(replace(dataset, corpus=replace(dataset.corpus, clips=clips)), recipe)
    same = {fold: torch.equal(before[fold].mixed.truth, after[fold].mixed.truth) for fold in before}
    assert same == {1: False, 2: True, 3: True}


def test_too_many_windows_are_thinned_evenly_over_tags_and_then_over_clips(run):
    dataset = run.dataset(recipe := run.plan.recipes[0])
    clips = [clip for clip in dataset.corpus.clips if clip.tags == ("dog",)]
    clips += [next(clip for clip in dataset.corpus.clips if clip.tags == ("rain",))]
    narrow = recipe.windows.model_copy(update={"frames": 100, "hop": 100, "repeat_to": 100})
    scenes = vectors.scenes_of([*map(Example, clips)], recipe.model_copy(update={"windows": narrow}), dataset)
    taken = Counter(row for row, _ in vectors.fair_share(scenes, 30, np.random.default_rng(0)))
    assert taken == dict.fromkeys(range(24), 1) | {24: 6}


def test_default_leaves_out_whisper_without_speech_and_the_network_where_heads_are_enough(run, monkeypatch):
    dataset = run.dataset(run.plan.recipes[0])

    def members(**needs):
        return list(choose_members(Catalog().plan("default"), dataset, Needs(**needs)).plan.by_name)

    every = ["default", "yamnet-probe", "yamnet-views-probe", "yamnet-pitch-probe"]
    assert members(network=False) == every  # too few clips to tell
    monkeypatch.setattr(trials, "ENOUGH_WINDOWS", 40)
    assert (members(network=False), members(network=True)) == (["yamnet-probe"], every)


def test_heads_on_a_few_curated_clips_mend_a_noisy_sets_labels_and_never_see_the_validation_fold(run):
    (recipe,) = run.plan.recipes
    dataset, tags = run.dataset(recipe), run.tags
    right = {clip.name: clip.tags for clip in dataset.corpus.clips}

    def judged(shift_in_fold_1):
        clips = []
        for number, clip in enumerate(dataset.corpus.clips):
            shift = shift_in_fold_1 if clip.fold == 1 else clip.fold == 3 and number % 3 == 0
            clip = replace(clip, tags=(tags[(tags.index(clip.tags[0]) + shift) % 3],))
            clips.append(replace(clip, noisy=True, fold=None) if clip.fold == 3 else clip)
        changed = replace(dataset, corpus=replace(dataset.corpus, clips=clips))
        network = adapted(Catalog().recipe("default"), changed)
        noisy = split_fold(changed.corpus, network, 1).noisy
        assert sum(example.tags != right[example.clip.name] for example in noisy) == 8
        return {example.clip.name: example.tags for example in judged_examples(noisy, changed, network, 1)}

    labels = judged(0)
    assert sum(found == right[name] for name, found in labels.items()) >= 22 and labels == judged(1)


def test_with_no_weights_default_goes_on_and_says_so_and_a_resumed_run_keeps_its_members(tmp_path, monkeypatch, capsys):
    dataset, folder = prepare(load_corpus(write_beeps(tmp_path / "data", 4))), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setenv("EARMARK_BACKBONES", str(tmp_path))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        patch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        patch.setattr(vectors, "_yamnet", vectors.pretrained_yamnet)
        run = Run.start(folder, plan_for(folder, None, None, {}), dataset)
        with pytest.raises(EarmarkError, match="quick has no encoder to use"):
            Run.start(tmp_path / "quick", Catalog().plan("quick"), dataset)
    assert (list(run.plan.by_name), run.plan.pretrained) == (["scratch"], [])
    said = capsys.readouterr().err
    assert len(run.record.chosen) == 6 and all(note in said for note in run.record.chosen)
    assert Run.start(folder, plan_for(folder, None, None, {}), dataset).plan == run.plan
