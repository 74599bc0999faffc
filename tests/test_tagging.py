import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import earmark
from earmark.data.testset import load_exam
from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog
from earmark.scoring.submission import check_submission
from earmark.tagging.submit import write_submission
from helpers import needs, read_csv, run_command, run_earmark, tone, train_in_process, write_audio, write_tones

ODD_TAGS = {"None": 300, "Zipper_(clothing)": 1200, "=1+1": 4000}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("tagging")
    return train_in_process(write_tones(home / "data", pitches=ODD_TAGS), home / "run", Catalog().plan("demo"))


@pytest.fixture(scope="module")
def tagger(run):
    return earmark.Tagger.load(run.folder)


def test_tagging_gives_the_out_of_fold_scores_again(run, tagger):
    oof = read_csv(run.folder / "oof.csv")
    scores = tagger.tag([run.record.data / "audio" / name for name in oof.index[::-1]])
    assert list(scores.columns) == sorted(ODD_TAGS) and list(scores.index) == list(oof.index[::-1])
    np.testing.assert_allclose(scores.loc[oof.index], oof, atol=1e-5)


@pytest.mark.parametrize(("seconds", "starts"), [(0.7, [0, 48, 96]), (5, [0, 48, 96, 144, 192, 217])])
def test_a_score_is_the_mean_softmax_of_all_windows_and_members(run, tagger, tmp_path, seconds, starts):
    path = write_audio(tmp_path / "a.wav", np.r_[tone(300, seconds - 0.5), tone(4000, 0.5)])
    expected = []
    for recipe in run.plan.recipes:
        repeated = np.tile(earmark.extract(path, recipe.feature).astype(np.float16), 10)
        windows = torch.from_numpy(np.stack([repeated[None, :, start : start + 96] for start in starts]))
        network = tagger.members[recipe.name].modules(96)[0].cpu()
        expected.append(network(windows.float()).softmax(dim=1).mean(dim=0).detach().numpy())
    np.testing.assert_allclose(tagger.tag(path).iloc[0], np.mean(expected, axis=0), atol=1e-5)


def test_the_command_names_bad_files_tags_the_rest_and_fails(run, tmp_path):
    for folder, hertz in (("x", 300), ("y", 4000)):
        write_audio(tmp_path / folder / "a.wav", tone(hertz) + np.random.default_rng(0).normal(0, 0.01, 16000))
    (tmp_path / "x/bad.wav").write_bytes(b"")
    result = run_earmark("tag", run.folder, "x", "y", "-o", "scores.csv", cwd=tmp_path)
    assert result.returncode == 1 and result.stderr == "earmark: cannot read x/bad.wav: the file is empty\n"
    assert read_csv(tmp_path / "scores.csv").idxmax(axis=1).to_dict() == {"x/a.wav": "None", "y/a.wav": "'=1+1"}


def test_python_raises_on_a_bad_file(tagger, tmp_path):
    with pytest.raises(EarmarkError, match=r"cannot read gone\.wav"):
        tagger.tag([tmp_path / "gone.wav"])


def competition(root, sample):
    for name, hertz in (("low.wav", 300), ("high.wav", 4000), ("zero.wav", 0)):
        write_audio(root / "test" / name, tone(hertz))
    (root / "test/empty.wav").write_bytes(b"")
    names = ["low.wav", "gone.wav", "high.wav", "empty.wav", "zero.wav"]
    pd.DataFrame(sample, index=pd.Index(names, name="fname")).to_csv(root / "sample_submission.csv")
    return load_exam(root)


def test_a_submission_keeps_the_samples_order_and_gives_bad_clips_neutral_rows(tagger, tmp_path):
    columns = ["Zipper_(clothing)", "Unseen", "=1+1", "None"]
    exam = competition(tmp_path, dict.fromkeys(columns, 0))
    notes = write_submission(tagger, exam, tmp_path / "out.csv")
    written = read_csv(tmp_path / "out.csv")
    assert list(written.columns) == columns and list(written.index) == list(exam.clips)
    np.testing.assert_allclose(
        written.loc["high.wav", tagger.tags], tagger.tag(tmp_path / "test/high.wav").iloc[0], 1e-4
    )
    np.testing.assert_allclose(written.loc[["gone.wav", "empty.wav"]], [[1 / 3, 0, 1 / 3, 1 / 3]] * 2, atol=1e-6)
    assert "gone.wav" in notes[0] and "empty.wav" in notes[0] and "Unseen" in notes[1]
    written.iloc[::-1].to_csv(tmp_path / "out.csv")
    with pytest.raises(EarmarkError, match="rows, in the sample's order"):
        check_submission(tmp_path / "out.csv", exam, tagger.tags)


def test_a_samples_own_header_is_kept(tagger, tmp_path):
    write_audio(tmp_path / "test/a.wav", tone(300))
    (tmp_path / "sample_submission.csv").write_text("Label,filename\nx y z,a.wav\n")
    write_submission(tagger, load_exam(tmp_path), tmp_path / "out.csv")
    ranked = " ".join(tagger.tag(tmp_path / "test").iloc[0].nlargest(3).index)
    assert (tmp_path / "out.csv").read_text() == f"Label,filename\n{ranked},a.wav\n"


def test_tags_that_the_submission_cannot_hold_are_refused(tagger, tmp_path, monkeypatch):
    with pytest.raises(EarmarkError, match="no column for =1"):
        write_submission(tagger, competition(tmp_path, {"None": 0, "Bark": 0}), tmp_path / "out.csv")
    monkeypatch.setattr(tagger, "tags", ["a", "Steller's Jay", "b"])
    with pytest.raises(EarmarkError, match="separates tags by spaces"):
        write_submission(tagger, competition(tmp_path, {"label": "a b c"}), tmp_path / "out.csv")


@needs("git")
def test_submit_keeps_each_file_and_a_ledger(run, tmp_path):
    competition(tmp_path / "data", dict.fromkeys(ODD_TAGS, 0))
    ledger = tmp_path / "submissions/ledger.csv"
    assert run_earmark("submit", run.folder, "data", cwd=tmp_path).returncode == 0
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "submissions"], ["commit", "-m", "First"]):
        run_command(*git, *command)
    ledger.write_text(ledger.read_text().replace(",pretrained", "").replace(",no\n", "0.71"))  # an older one, typed in
    assert run_earmark("submit", run.folder, "data", cwd=tmp_path).returncode == 0
    assert ledger.read_text().endswith(f",{run_command(*git, 'rev-parse', '--short', 'HEAD').stdout.strip()},,no\n")
    rows, score = pd.read_csv(ledger), json.loads((run.folder / "metrics.json").read_text())["lwlrap"]
    assert rows.leaderboard.fillna(0).tolist() == [0.71, 0] and rows.file.is_unique and rows.pretrained[1] == "no"
    assert set(zip(rows.run, rows.recipe, rows.cv_score, strict=True)) == {(str(run.folder), "demo", round(score, 4))}
    assert all(f"demo-cv{score:.4f}" in name and len(read_csv(ledger.with_name(name))) == 5 for name in rows.file)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path, good: None, "no model at"),
        (lambda path, good: path.write_bytes(good[:-100]), "cut short"),
        (lambda path, good: torch.save({"a": 1}, path), "not an earmark model"),
        (lambda path, good: save_file({"a": torch.ones(1)}, path), "not an earmark model"),
        (lambda path, good: path.write_bytes(good.replace(b'format\\": 3', b'format\\": 4')), "later earmark"),
        (lambda path, good: path.write_bytes(good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]), "are damaged"),
        (lambda path, good: path.write_bytes(good[:-4].replace(b"crc32", b"other") + b"\xff" * 4), "are damaged"),
    ],
)
def test_bad_model_files(run, tmp_path, make, message):
    make(tmp_path / "model.safetensors", (run.folder / "model.safetensors").read_bytes())
    with pytest.raises(EarmarkError, match=message):
        earmark.Tagger.load(tmp_path)
