"""Each of the five ensembles, briefly, on real clips arranged as its competition."""

import pandas as pd
import pytest
import soundfile

from earmark.data.testset import load_exam
from earmark.recipes.catalog import Catalog
from earmark.runs.results import submit_run
from helpers import read_csv, train_in_process

TAGS = {"dog": "Bark", "clock_tick": "Hi-hat", "sneezing": "Cough", "rooster": "Flute"}


def arrange(real_data, root, train_folder, test_folder):
    """Two training clips a tag, and a real competition clip beside an empty one to test on."""
    table = pd.read_csv(real_data / "esc10/labels.csv").query("labels in @TAGS").groupby("labels").head(2)
    for folder in (train_folder, test_folder):
        (root / folder).mkdir()
    for name in table.fname:
        soundfile.write(root / train_folder / f"{name[:-4]}.wav", *soundfile.read(real_data / "esc10/audio" / name))
    (root / test_folder / "real.wav").symlink_to(real_data / "fsd-clips/audio/5644beb8.wav")
    soundfile.write(root / test_folder / "0b0427e2.wav", [], 44100)
    return pd.DataFrame({"fname": table.fname.str.replace(".ogg", ".wav"), "labels": table.labels.map(TAGS)})


def submitted(root, name):
    run = train_in_process(root, root / "run", Catalog().plan(name, epochs=1, windows_per_clip=1))
    metrics = submit_run(run, load_exam(root))
    assert "0b0427e2.wav" in metrics["submission_notes"][0]
    submission = read_csv(run.folder / "submission.csv")
    assert list(submission.index) == ["real.wav", "0b0427e2.wav"]
    return submission, metrics


@pytest.mark.parametrize("name", ["paischer-1", "paischer-2", "paischer-3"])
def test_2019_ensembles_write_a_valid_submission(real_data, tmp_path, name):
    arrange(real_data, tmp_path, "train_curated", "test").to_csv(tmp_path / "train_curated.csv", index=False)
    header = ",".join(["fname", *TAGS.values()])
    (tmp_path / "sample_submission.csv").write_text(f"{header}\nreal.wav,0,0,0,0\n0b0427e2.wav,0,0,0,0\n")
    submission, _ = submitted(tmp_path, name)
    assert list(submission.columns) == list(TAGS.values())
    assert submission.sum(axis=1).tolist() == pytest.approx([1, 1], abs=1e-5) and submission.iloc[0].std() > 0


@pytest.mark.parametrize("name", ["agafonov-1", "agafonov-2"])
def test_2018_ensembles_write_a_valid_submission(real_data, tmp_path, name):
    table = arrange(real_data, tmp_path, "audio_train", "audio_test").rename(columns={"labels": "label"})
    table.assign(manually_verified=1).to_csv(tmp_path / "train.csv", index=False)
    rows = "".join(f"{clip},Laughter Hi-Hat Flute\n" for clip in ("real.wav", "0b0427e2.wav"))
    (tmp_path / "sample_submission.csv").write_text(f"fname,label\n{rows}")
    submission, metrics = submitted(tmp_path, name)
    assert list(submission.columns) == ["label"]
    assert all(len(set(cell.split(" ")) & set(TAGS.values())) == 3 for cell in submission.label)
    assert metrics["verified"]["map3"] == metrics["map3"]
