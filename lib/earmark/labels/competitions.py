"""The importer for the two Freesound competitions, as Kaggle and Zenodo lay them out."""

import posixpath
from typing import NamedTuple

from earmark.data.folder import DataFolder
from earmark.labels.choices import Choices
from earmark.labels.formats import FileReader
from earmark.labels.gathering import Gathering
from earmark.labels.matching import Locator
from earmark.labels.table import LabelFile, LabelTable


class LabelledSet(NamedTuple):
    """A table and its audio, each by its Kaggle name and then its Zenodo one."""

    tables: tuple[str, ...]
    places: tuple[str, ...]
    noisy: bool = False


# A layout is recognised by its first set's table.
LAYOUTS = {
    "2019 competition": [
        LabelledSet(
            ("train_curated.csv", "train_curated_post_competition.csv"),
            ("train_curated", "FSDKaggle2019.audio_train_curated"),
        ),
        LabelledSet(
            ("train_noisy.csv", "train_noisy_post_competition.csv"),
            ("train_noisy", "FSDKaggle2019.audio_train_noisy"),
            noisy=True,
        ),
    ],
    "2018 competition": [
        LabelledSet(("train.csv", "train_post_competition.csv"), ("audio_train", "FSDKaggle2018.audio_train", "train"))
    ],
}
FAULTY_2019_CLIPS = {
    **dict.fromkeys(
        ["f76181c4.wav", "77b925c2.wav", "6a1f682a.wav", "c7db12aa.wav", "7752cc8a.wav"],
        "the organisers list it as mislabelled",
    ),
    "1d44b0bd.wav": "the organisers list it as without signal",
}


def competition_of(folder: DataFolder) -> str | None:
    """The layout's name. A `train.csv` whose audio lies elsewhere is an ordinary table."""
    for name, (first, *_) in LAYOUTS.items():
        if folder.table(*first.tables) and (folder.audio(*first.places) or not folder.audio() or "2019" in name):
            return name
    return None


def read_competition(folder: DataFolder, layout: str, choices: Choices, needs_audio: bool) -> LabelTable:
    table, read = LabelTable(layout), []
    for labelled in LAYOUTS[layout]:
        if (source := folder.table(*labelled.tables)) is None:
            continue
        locator, name = Locator(folder.audio(*labelled.places)), posixpath.basename(source.member or source.path.name)
        (file,) = FileReader(source, name, locator, choices, must_hold_labels=True).read()
        assert isinstance(file, LabelFile)
        if labelled.noisy and needs_audio and not locator.audio:  # a large download that many leave out
            table.skipped |= {label.recording: "the noisy set's audio is not there" for label in file.labels}
            continue
        gathering = Gathering(locator, f"{folder.root / labelled.places[0]} or its zip", needs_audio)
        gathering.add(name, file, keep_names=True)
        part = gathering.table()
        faulty = {} if labelled.noisy or "2019" not in layout else FAULTY_2019_CLIPS
        table.labels += [
            label._replace(noisy=label.noisy or labelled.noisy)
            for label in part.labels
            if label.recording not in faulty
        ]
        table.skipped |= part.skipped | {name: why for name, why in faulty.items() if name in part.audio}
        for recording, audio in part.audio.items():
            table.audio[recording] = audio
            table.paths[recording] = recording if audio.member else audio.path.relative_to(folder.root).as_posix()
        table.seconds |= part.seconds
        table.notes += part.notes
        table.headings |= part.headings
        read.append(part.read_from)
    table.read_from = "; ".join(read)
    return table
