"""A small stand-in for BirdCLEF 2026, in its real form, made from annotated field recordings.

python benchmarks/birdclef_standin.py DATA_FOLDER OUT_FOLDER [--variant choose|report] [--seed 0]

DATA_FOLDER holds wild-birds/. Each variant gets OUT_FOLDER/VARIANT/birdclef-2026/, and beside that solution.csv.

    report  Training clips and unlabelled soundscapes come from train/, and the hidden test from test/.
    choose  Everything comes from train/, of which a quarter is held out as the test. Choose settings on this one.

A recording plays one part only. Training sees which tags a clip has, never when. The authors are made up.
"""

import argparse
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from earmark.audio.decode import decode, resample
from earmark.audio.source import Source
from earmark.parallel import on_all_cores

VARIANTS = ("choose", "report")
SLUG = "birdclef-2026"
RATE, ROW_SECONDS, SOUNDSCAPE_SECONDS = 32000, 5, 60
HELD_OUT_SHARE, UNLABELLED_SHARE = 1 / 4, 1 / 3
TEST_PASSES = 2  # each test recording comes twice, so that its score depends less on where the rows' edges fall
FADE_SECONDS = 0.005  # a click at each joint would give the joints away
LEAST_OVERLAP_SECONDS = 0.05  # of an event with a row that has its tag; half will do for a shorter event
AUTHORS = 40
COMPRESSION = 0.9  # keeps each variant under 25 MB


class Recording(NamedTuple):
    path: Path
    events: pd.DataFrame  # start, end, labels

    @property
    def tags(self) -> list[str]:
        """The tag that sounds for longest comes first."""
        seconds = (self.events.end - self.events.start).groupby(self.events.labels).sum()
        return list(seconds.sort_values(ascending=False, kind="stable").index)

    def samples(self) -> np.ndarray:
        return resample(decode(Source(self.path)), RATE).samples


class StandIn(NamedTuple):
    competition: Path
    solution: Path


def read_recordings(folder: Path) -> list[Recording]:
    annotations = pd.read_csv(folder / "annotations.csv")
    return [Recording(folder / name, rows.dropna()) for name, rows in annotations.groupby("fname")]


def set_aside(
    recordings: Sequence[Recording], share: float, rng: np.random.Generator
) -> tuple[list[Recording], list[Recording]]:
    """Those that stay, and about `share` of them that go. At least half of each tag's recordings stay."""
    tags = [recording.tags for recording in recordings]
    spare = {tag: count // 2 for tag, count in Counter(tag for row in tags for tag in row).items()}
    going: set[int] = set()
    for index in rng.permutation(len(recordings)).tolist():
        if len(going) < share * len(recordings) and all(spare[tag] for tag in tags[index]):
            going.add(index)
            spare |= {tag: spare[tag] - 1 for tag in tags[index]}
    staying = [recording for index, recording in enumerate(recordings) if index not in going]
    return staying, [recordings[index] for index in sorted(going)]


def write_ogg(path: Path, samples: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", RATE, 1, compression_level=COMPRESSION) as file:
        for start in range(0, len(samples), RATE):  # libsndfile's Vorbis encoder crashes on one long write
            file.write(samples[start : start + RATE].clip(-1, 1))


def write_clips(recordings: Sequence[Recording], competition: Path, rng: np.random.Generator) -> None:
    """`train_audio/` and `train.csv`. As in the real table, a few authors have most of the clips."""
    odds = 1 / np.arange(2, AUTHORS + 2)
    table = pd.DataFrame(
        {
            "primary_label": primary,
            "secondary_labels": str(secondary),
            "type": "[]",
            "author": f"Recordist {1 + rng.choice(AUTHORS, p=odds / odds.sum())}",
            "rating": rng.integers(0, 11) / 2,
            "filename": f"{primary}/XC{recording.path.stem}.ogg",
        }
        for recording in recordings
        for primary, *secondary in [recording.tags]
    )
    jobs = list(zip(table.filename, recordings, strict=True))
    on_all_cores(lambda job: write_ogg(competition / "train_audio" / job[0], job[1].samples()), jobs)
    table.sort_values("filename").to_csv(competition / "train.csv", index=False)


def end_to_end(
    recordings: Sequence[Recording], passes: int, rng: np.random.Generator
) -> tuple[np.ndarray, pd.DataFrame]:
    """The recordings in random order, with repeats to fill the last soundscape: the samples and their events."""
    sounds = on_all_cores(Recording.samples, recordings)
    fade = np.linspace(0, 1, round(FADE_SECONDS * RATE), dtype=np.float32)
    for samples in sounds:
        samples[: len(fade)] *= fade
        samples[-len(fade) :] *= fade[::-1]
    size = SOUNDSCAPE_SECONDS * RATE
    total = -(-passes * sum(map(len, sounds)) // size) * size
    stream, events, reached = np.zeros(total, np.float32), [], 0
    while reached < total:
        for index in rng.permutation(len(recordings)):
            part, timed = sounds[index][: total - reached], recordings[index].events
            stream[reached : reached + len(part)] = part
            if len(part):
                events.append(timed.assign(start=timed.start + reached / RATE, end=timed.end + reached / RATE))
            reached += len(part)
    return stream, pd.concat(events)


def write_soundscapes(stream: np.ndarray, folder: Path, part: str) -> list[str]:
    """Gives the names of their rows."""
    sounds = stream.reshape(-1, SOUNDSCAPE_SECONDS * RATE)
    stems = [f"BC2026_{part}_{n + 1:04}_S{1 + n % 3:02}_20250227_{n % 24:02}0002" for n in range(len(sounds))]
    on_all_cores(lambda n: write_ogg(folder / f"{stems[n]}.ogg", sounds[n]), range(len(sounds)))
    return [f"{stem}_{end}" for stem in stems for end in range(ROW_SECONDS, SOUNDSCAPE_SECONDS + 1, ROW_SECONDS)]


def row_truth(events: pd.DataFrame, rows: Sequence[str], tags: Sequence[str]) -> pd.DataFrame:
    """1 where an event of the tag reaches into the row."""
    starts, truth = ROW_SECONDS * np.arange(len(rows)), np.zeros((len(rows), len(tags)), int)
    for start, end, tag in zip(events.start, events.end, events.labels, strict=True):
        overlap = np.minimum(end, starts + ROW_SECONDS) - np.maximum(start, starts)
        truth[overlap >= min(LEAST_OVERLAP_SECONDS, (end - start) / 2), tags.index(tag)] = 1
    return pd.DataFrame(truth, pd.Index(rows, name="row_id"), tags)


def build(data: Path, folder: Path, variant: str, seed: int = 0) -> StandIn:
    """Write one variant into `folder`, in place of any earlier one. `data` holds wild-birds/."""
    rng, made = np.random.default_rng(seed), StandIn(folder / SLUG, folder / "solution.csv")
    recordings = read_recordings(data / "wild-birds/train")
    if variant == "choose":
        recordings, hidden = set_aside(recordings, HELD_OUT_SHARE, rng)
    else:
        hidden = read_recordings(data / "wild-birds/test")
    tags = sorted({tag for recording in (*recordings, *hidden) for tag in recording.tags})
    labelled, unlabelled = set_aside([r for r in recordings if r.tags], UNLABELLED_SHARE, rng)
    unlabelled += [recording for recording in recordings if not recording.tags]  # every real clip has a primary label

    shutil.rmtree(made.competition, ignore_errors=True)
    write_clips(labelled, made.competition, rng)
    write_soundscapes(end_to_end(unlabelled, 1, rng)[0], made.competition / "train_soundscapes", "Train")
    stream, events = end_to_end(hidden, TEST_PASSES, rng)
    rows = write_soundscapes(stream, made.competition / "test_soundscapes", "Test")
    (made.competition / "test_soundscapes/readme.txt").write_text("The hidden test set's audio goes here.\n")
    solution = row_truth(events, rows, tags)
    pd.DataFrame({"primary_label": tags, "class_name": "Aves"}).to_csv(made.competition / "taxonomy.csv", index=False)
    # As in the download, the sample shows the columns and only three rows.
    pd.DataFrame(1 / len(tags), solution.index[:3], tags).to_csv(made.competition / "sample_submission.csv")
    solution.to_csv(made.solution)
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--variant", choices=VARIANTS, help="Default: both.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for variant in [options.variant] if options.variant else VARIANTS:
        made = build(options.data, options.out / variant, variant, options.seed)
        print(f"Wrote {made.competition} and {made.solution}")


if __name__ == "__main__":
    main()
