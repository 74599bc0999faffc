"""The manual's examples, run as they are printed."""

import json
import re
from functools import partial

import numpy as np
import pytest

import earmark
from earmark import networks
from earmark.data.layouts import load_corpus
from earmark.features import transforms
from earmark.features.dataset import prepare
from earmark.recipes.catalog import SETTINGS, Catalog
from earmark.training.learner import make_learner
from helpers import REPOSITORY, code_blocks, read_csv, recording, run_command, write_audio, write_beeps, write_tones

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def run_block(index, folder):
    (folder / "notebooks").symlink_to(REPOSITORY / "notebooks")
    result = run_command("bash", "-ec", code_blocks("docs/notebooks.md", "bash")[index], cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
def test_the_papermill_batch(tmp_path):
    run_block(0, tmp_path)
    metrics = json.loads((tmp_path / "runs/batch/metrics.json").read_text())
    assert list(metrics["members"]) == ["demo-avg", "demo-cnn1"] and metrics["test"]["all"]["lwlrap"] > 0.7
    assert len(read_csv(tmp_path / "runs/batch/submission.csv")) == 120


@pytest.mark.slow
def test_the_papermill_sweep(tmp_path):
    printed = run_block(1, tmp_path)
    assert len(re.findall(r"mixup \S+, swa \w+: all: lwlrap 0\.\d+", printed)) == 4
    assert len(re.findall(r"against runs/sweep-.*95% interval", printed)) == 3
    runs = list((tmp_path / "runs").glob("sweep-*"))
    recipes = [json.loads((run / "run.json").read_text())["plan"]["recipes"][0] for run in runs]
    assert {(r["mixup"], r["swa"]) for r in recipes} == {(0, True), (0, False), (0.3, True), (0.3, False)}
    assert len({(run / "jobs/demo-avg/fold-1/oof.csv").read_text() for run in runs}) == 4


# `train` is made short. `review` runs until it gives its address, and then the reviewer has accepted every event.
GUIDE_SHELL = """earmark() {
  if [ $1 = review ]; then
    PYTHONUNBUFFERED=1 python -m earmark "$@" --no-browser >address 2>&1 &
    until grep -q http://127.0.0.1 address; do kill -0 $!; sleep 0.1; done; kill $!
    (echo fname,start,end,tag,decision; tail -n +2 $2 | cut -d, -f1-4 | sed s/$/,accepted/) >${2%.csv}.decisions.csv
  elif [ $1$3 = train-o ]; then command earmark "$@" --fold 1 --set epochs=16
  else command earmark "$@"; fi
}
"""


@pytest.mark.slow
def test_the_guide_to_ones_own_recordings(tmp_path, monkeypatch, real_data):
    """With the real `default` and YAMNet. Owls are low tones here, and foxes high ones."""
    write_beeps(tmp_path / "clips", 8, {"owl": 300, "fox": 4000, "_background": 1200})
    for night in (1, 2):
        events = (1, 2, "low"), (6, 7, "middle"), (11 + night, 14, "high")
        write_audio(tmp_path / f"recordings/2024050{1 + night}_213000.wav", recording(20, *events, hiss=night / 1000))
    commands = "".join(code_blocks("docs/own-recordings.md", "bash"))
    result = run_command("bash", "-ec", GUIDE_SHELL + commands, cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.count("(heard: owl") == 8, result.stderr
    assert set(read_csv(tmp_path / "heard.csv").labels.filter(like="_background")) == {""}
    events = read_csv(tmp_path / "recordings/events.csv").round()
    assert events[["start", "end", "tag"]].to_numpy().tolist() == [
        [1, 2, "owl"],
        [12, 14, "fox"],
        [1, 2, "owl"],
        [13, 14, "fox"],
    ]
    assert events.time.iloc[3].startswith("2024-05-03T21:30:1") and read_csv(tmp_path / "summary.csv").events.sum() == 4
    assert sorted(path.parent.name for path in (tmp_path / "found").glob("*/*.wav")) == ["fox", "fox", "owl", "owl"]
    assert earmark.Tagger.load(tmp_path / "runs/next").heard(tmp_path / "clips/fox/0.wav") == {"0.wav": ["fox"]}
    assert read_csv(tmp_path / "hits.csv").start.iloc[:2].between(0.7, 1.6).all()
    assert "mobilenetv3_large_100.ra_in1k" in (tmp_path / "runs/mine/report.html").read_text()
    monkeypatch.chdir(tmp_path)
    exec(*code_blocks("docs/own-recordings.md", "python"), names := {})
    assert names["heard"] == {"0": ["owl"]} and len(names["events"]) == 4
    (tmp_path / "mine.toml").write_text(*code_blocks("docs/own-recordings.md", "toml"))
    seconds = [Catalog("mine.toml").recipe(name).window_seconds for name in ("bats", "engines")]
    assert seconds == pytest.approx([0.13, 8], rel=0.03)


def test_a_recipe_a_feature_a_network_and_a_callback_of_ones_own(tmp_path, monkeypatch):
    (recipes,) = code_blocks("docs/extending.md", "toml")
    (tmp_path / "mine.toml").write_text(recipes + '[features.root]\nbase = "mel64"\ntransform = "root_mel"\n')
    catalog = Catalog(tmp_path / "mine.toml")
    assert [recipe.feature.bins for recipe in catalog.plan("both-years").recipes] == [64, 64]
    _, callback, feature, network = code_blocks("docs/extending.md", "python")
    monkeypatch.setitem(transforms.TRANSFORMS, "root_mel", None)  # so that both tables are restored afterwards
    monkeypatch.setitem(networks.NETWORKS, "tiny", None)
    exec(feature, dict(vars(transforms)))
    exec(network, dict(vars(networks)))
    recipe = catalog.recipe("quick", feature="root", network="tiny", epochs=2)
    learn = make_learner(prepare(load_corpus(write_tones(tmp_path / "data")), [recipe.feature]), recipe, 1)
    exec(callback, {"learn": learn})
    masked = []
    learn.model.register_forward_pre_hook(lambda _, inputs: masked.append(int((inputs[0] == 0).all(3).all(0).sum())))
    learn.fit(2)
    assert masked == [8, 8, 8, 0] * 2 and np.isfinite(learn.history.table().train_loss).all()


def test_the_guides_attention_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(earmark, "finish", partial(earmark.finish, report=False))
    clips = write_beeps(tmp_path / "clips", 8)
    exec(code_blocks("docs/extending.md", "python")[0], {})
    best = earmark.Tagger.load("runs/attention").tag(clips).idxmax(axis=1)
    assert all(name.startswith(tag) for name, tag in best.items())


def test_every_setting_is_documented():
    page = (REPOSITORY / "docs/commands.md").read_text()
    assert [setting for setting in SETTINGS if f"`{setting}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_exist(page):
    text = page.read_text("utf-8")
    targets = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    targets += [REPOSITORY / "lib/earmark" / path for path in re.findall(r"`((?!benchmarks)\w+/\w+\.py)`", text)]
    assert [target for target in targets if not target.exists()] == []
