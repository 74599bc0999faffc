import shutil
import zipfile

import pytest

from earmark.data.demo import generate_competition
from earmark.data.layouts import load_corpus
from earmark.data.testset import load_exam, truth_table
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from earmark.scoring.predictions import score_file
from helpers import tone, write_audio, write_tones

CURATED = 'fname,labels\nc1.wav,"Bark,Bus"\nc2.wav,Bus\nf76181c4.wav,Bark\n'
NOISY = "fname,labels\nn1.wav,Bark\n"
VERIFIED = "fname,label,manually_verified\nc1.wav,Hi-hat,1\nc2.wav,Bus,0\n"
SETS = {"curated": ["c1.wav", "c2.wav", "f76181c4.wav"], "noisy": ["n1.wav"], "test": ["t1.wav", "t2.wav"]}
LAYOUTS = {
    "kaggle 2019": (
        {"train_curated.csv": CURATED, "train_noisy.csv": NOISY}
        | {"sample_submission.csv": "fname,Bus,Bark\nt2.wav,0,0\nt1.wav,0,0\n"},
        {"train_curated": "curated", "train_noisy": "noisy", "test": "test"},
    ),
    "zenodo 2019": (
        {
            "FSDKaggle2019.meta/train_curated_post_competition.csv": CURATED,
            "FSDKaggle2019.meta/train_noisy_post_competition.csv": NOISY,
            "FSDKaggle2019.meta/test_post_competition.csv": "fname,labels,usage\nt2.wav,Bus,Public\nt1.wav,Bus,Private",
        },
        {
            f"FSDKaggle2019.audio_{name}": name.removeprefix("train_")
            for name in ("train_curated", "train_noisy", "test")
        },
    ),
    "kaggle 2018": (
        {"train.csv": VERIFIED, "sample_submission.csv": "fname,label\nt2.wav,Hi-Hat Bus\nt1.wav,Hi-Hat Bus\n"},
        {"audio_train": "curated", "audio_test": "test"},
    ),
    "zenodo 2018": (
        {
            "FSDKaggle2018.meta/train_post_competition.csv": VERIFIED,
            "FSDKaggle2018.meta/test_post_competition_scoring_clips.csv": "fname,label,usage\nt2.wav,Bus,Public\n"
            "t1.wav,Bus,Private",
        },
        {"FSDKaggle2018.audio_train": "curated", "FSDKaggle2018.audio_test": "test"},
    ),
}


def arrange(root, layout, zipped):
    tables, folders = LAYOUTS[layout]
    for name, content in tables.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(content)
    for folder, part in folders.items():
        for name in SETS[part]:
            write_audio(root / folder / name, tone(100 + sum(name.encode()), 0.1))
    for folder in [path for path in root.iterdir() if path.is_dir() and zipped]:
        with zipfile.ZipFile(f"{folder}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in folder.iterdir():  # Kaggle's zips are flat; Zenodo's hold the folder
                archive.write(path, path.name if "kaggle" in layout else f"{folder.name}/{path.name}")
                archive.writestr(f"__MACOSX/._{path.name}", "litter")
        shutil.rmtree(folder)


@pytest.mark.parametrize("zipped", [False, True], ids=["folders", "zips"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_competition_layouts(tmp_path, layout, zipped):
    arrange(tmp_path, layout, zipped)
    corpus, exam = prepare(load_corpus(tmp_path)).corpus, load_exam(tmp_path)
    seen = [(clip.name, clip.tags, clip.noisy, clip.verified) for clip in corpus.clips]
    if "2019" in layout:
        curated = [("c1.wav", ("Bark", "Bus"), False, None), ("c2.wav", ("Bus",), False, None)]
        assert seen == [*curated, ("n1.wav", ("Bark",), True, None)]
        assert corpus.skipped == {"f76181c4.wav": "the organisers list it as mislabelled"}
    else:
        assert seen == [("c1.wav", ("Hi-hat",), False, True), ("c2.wav", ("Bus",), False, False)]
    assert list(exam.clips) == ["t2.wav", "t1.wav"] and all(exam.clips.values())
    assert exam.top_three == ("2018" in layout)
    assert exam.columns == (["Bus", "Bark"] if layout == "kaggle 2019" else None)
    assert (exam.truth is not None) == ("zenodo" in layout)
    if exam.truth:
        (tmp_path / "guesses.csv").write_text("fname,Bus,Bark\nt1.wav,0,1\nt2.wav,1,0\n")
        results = score_file(tmp_path / "guesses.csv", truth_table(tmp_path))
        assert (results["public"]["lwlrap"], results["private"]["lwlrap"]) == (1, 0.5)


def test_a_folder_per_tag_ignores_litter(tmp_path):
    names = ["Gunshot, gunfire/a.wav", "Möwe {x}/a.wav", "Möwe {x}/deeper/B.WAV"]
    for name in [*names, "Möwe {x}/._a.wav", "__MACOSX/a.wav", ".ipynb_checkpoints/a.wav", "_background/a.wav"]:
        write_audio(tmp_path / name, tone(440, 0.1))
    (tmp_path / "Möwe {x}/README.md").write_text("notes")
    (tmp_path / "Möwe {x}/loop").symlink_to(tmp_path)
    corpus = load_corpus(tmp_path)
    assert [clip.name for clip in corpus.clips] == [*names, "_background/a.wav"] and corpus.clips[-1].tags == ()
    assert corpus.tags == ["Gunshot, gunfire", "Möwe {x}"]
    assert list(load_corpus(tmp_path, Catalog().plan("mel-avg")).skipped) == ["_background/a.wav"]


def test_missing_unreadable_and_identical_clips_are_reported(tmp_path):
    write_tones(tmp_path)
    (tmp_path / "audio/0-0.wav").unlink()
    (tmp_path / "audio/0-1.wav").write_bytes(b"")
    shutil.copy(tmp_path / "audio/1-0.wav", tmp_path / "audio/1-1.wav")
    dataset = prepare(load_corpus(tmp_path))
    assert dataset.corpus.skipped == {"0-0.wav": "the file is missing", "0-1.wav": "the file is empty"}
    assert any("1-0.wav = 1-1.wav" in note for note in dataset.notes())
    assert len({clip.fold for clip in dataset.corpus.clips if clip.name in ("1-0.wav", "1-1.wav")}) == 1


def test_mostly_unreadable_data_is_an_error(tmp_path):
    for path in sorted((write_tones(tmp_path) / "audio").iterdir())[5:]:
        path.write_text("not audio")
    with pytest.raises(EarmarkError, match="19 of 24 clips cannot be read"):
        prepare(load_corpus(tmp_path))


def test_a_folder_per_tag_can_have_a_test_set(tmp_path):
    for name in ("dog/a.wav", "rain/a.wav", "test/b.wav"):
        write_audio(tmp_path / name, tone(440, 0.1))
    (tmp_path / "sample_submission.csv").write_text("fname,dog,rain\nb.wav,0,0\n")
    assert (load_corpus(tmp_path).tags, list(load_exam(tmp_path).clips)) == (["dog", "rain"], ["b.wav"])


def test_a_namesake_never_stands_in_for_a_missing_file(tmp_path):
    (write_tones(tmp_path) / "rejected").mkdir()
    (tmp_path / "audio/0-0.wav").rename(tmp_path / "rejected/0-0.wav")
    assert load_corpus(tmp_path).skipped == {"0-0.wav": "the file is missing"}


def test_the_demo_never_writes_into_someones_data(tmp_path):
    (tmp_path / "train_curated.csv").write_text("mine")
    with pytest.raises(EarmarkError, match="holds other files"):
        generate_competition(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_train_and_test_folders_are_not_taken_for_tags(tmp_path):
    for name in ("Train/dog/a.wav", "val/dog/a.wav", "test/b.wav"):
        write_audio(tmp_path / name, tone(440, 0.1))
    (tmp_path / "meta.csv").write_text("fname,labels\n")
    with pytest.raises(EarmarkError, match=r"meta\.csv has a header and no rows; its folders of audio are Train"):
        load_corpus(tmp_path)
