"""The layouts that training data comes in, each read into a `Corpus`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from earmark.audio.source import Source
from earmark.data.corpus import MISSING, NO_TAG_NAME, Clip, Corpus
from earmark.data.folder import DataFolder
from earmark.data.labels import read_labels
from earmark.data.names import NameIndex
from earmark.data.recordings import annotated_corpus
from earmark.data.testset import SAMPLE, TEST_PLACES
from earmark.errors import EarmarkError
from earmark.labels.choices import NO_CHOICES, Choices
from earmark.messages import counted, some
from earmark.recipes.settings import Plan


class LabelledSet(NamedTuple):
    """A table and its audio, each by its Kaggle name and then its Zenodo one."""

    tables: tuple[str, ...]
    places: tuple[str, ...] = ()
    noisy: bool = False


# A layout is recognised by its first set's table.
LAYOUTS = {
    "labels.csv": [LabelledSet(("labels.csv",))],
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
SPLIT_FOLDER = r"(fsdkaggle\d+\.)?(audio_?)?(|train.*|test.*|val|valid.*|dev|eval.*|fold_?\d+)"


def load_corpus(data: Path | Sequence[Path], plan: Plan | None = None, choices: Choices = NO_CHOICES) -> Corpus:
    """The labelled clips in a folder, or those of them that a plan can learn from."""
    root, *more = [data] if isinstance(data, Path) else data
    if more or choices:
        raise EarmarkError("several folders, --column and --table are not read yet")
    folder = DataFolder(root)
    layout = next((name for name, sets in LAYOUTS.items() if folder.table(*sets[0].tables)), None)
    corpus = annotated_corpus(folder, bool(plan and plan.hears_time)) if layout in (None, "labels.csv") else None
    corpus = corpus or (_from_tables(folder, layout) if layout else _from_tag_folders(folder))
    if layout == "2019 competition":
        faulty = {c.name: FAULTY_2019_CLIPS[c.name] for c in corpus.curated if c.name in FAULTY_2019_CLIPS}
        clips = [clip for clip in corpus.clips if clip.name not in faulty]
        corpus = replace(corpus, clips=clips, skipped=corpus.skipped | faulty)
    if _classes(corpus) < 2:
        has = counted(len(corpus.tags), "tag")
        raise EarmarkError(f"{root} has clips of {has}; training needs two tags, or one and clips with no tag")
    return corpus.tagged_only() if plan and not plan.learns_untagged else corpus


def _classes(corpus: Corpus) -> int:
    return len(corpus.tags) + any(not clip.tags or clip.events is not None for clip in corpus.clips)


def _from_tables(folder: DataFolder, layout: str) -> Corpus:
    clips: list[Clip] = []
    skipped: dict[str, str] = {}
    for labelled in LAYOUTS[layout]:
        if (table := folder.table(*labelled.tables)) is None:
            continue
        labels, audio = read_labels(table), folder.audio(*labelled.places)
        if labelled.noisy and not audio:  # the noisy set is a large download that many leave out
            skipped |= dict.fromkeys(labels.index, "the noisy set's audio is not there")
            continue
        index = NameIndex(audio if labelled.places else _likely_training_audio(audio))
        found = {name: _locate(name, audio, index) for name in labels.index}
        missing = [name for name, source in found.items() if source is None]
        if 2 * len(missing) > len(labels):
            where = f"{folder.root / labelled.places[0]} or its zip" if labelled.places else folder.root
            raise EarmarkError(f"{len(missing)} of the {len(labels)} files in {table} are not in {where}: {missing[0]}")
        skipped |= dict.fromkeys(missing, MISSING)
        clips += [
            Clip(name, row.tags, source, labelled.noisy or bool(row.noisy), row.manually_verified, row.group, row.fold)
            for name, row in zip(labels.index, labels.itertuples(), strict=True)
            if (source := found[name])
        ]
    return Corpus(folder.root, layout, clips, skipped)


def _likely_training_audio(audio: dict[str, Source]) -> list[str]:
    """Where to look for a loosely given name: a namesake in `test/` must not stand in for a lost file."""
    if any(name.startswith("audio/") for name in audio):
        return [name for name in audio if name.startswith("audio/") or "/" not in name]
    return [name for name in audio if name.partition("/")[0] not in TEST_PLACES]


def _locate(name: str, audio: dict[str, Source], index: NameIndex) -> Source | None:
    return audio.get(name) or audio.get(f"audio/{name}") or audio.get(index.find(name) or "")


def _from_tag_folders(folder: DataFolder) -> Corpus:
    clips, skipped = [], {}
    test_places = TEST_PLACES if folder.table(SAMPLE) else ()
    for name, source in folder.audio().items():
        tag, inside, _ = name.partition("/")
        if tag in test_places:
            continue
        if inside:
            clips.append(Clip(name, () if tag == NO_TAG_NAME else (tag,), source))
        else:
            skipped[name] = "it is in no tag's folder"
    corpus = Corpus(folder.root, "folder per tag", clips, skipped)
    tables = [name for name in folder.files if "/" not in name and name.lower().endswith(".csv")]
    if _classes(corpus) < 2 or all(re.fullmatch(SPLIT_FOLDER, tag.lower()) for tag in corpus.tags):
        hint = f"; if {tables[0]} holds the labels, call it labels.csv" if tables else ""
        hint += f"; its folders of audio are {some(corpus.tags)}" if corpus.tags else ""
        layouts = "labels.csv, annotations, competition tables or folder for each of two tags"
        raise EarmarkError(f"{folder.root} has no {layouts}{hint}")
    return corpus
