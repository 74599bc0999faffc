"""What a model of clips hears when they are quiet, narrow or over other sounds, and what it hears where there are none.

python benchmarks/robustness.py DATA_FOLDER [--choose] [--model RUN]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

from common import earmark, linked_folder, print_table, tuning_rows
from earmark.audio.decode import Sound, decode, resample
from earmark.audio.source import Source
from earmark.data.events import Event
from earmark.scoring.events import Comparison
from earmark.tagging.tagger import Tagger

RATE = 44100
ANIMALS = ("chirping_birds", "crickets", "frog", "insects")
BACKGROUNDS = (*ANIMALS, "wind", "airplane", "train", "engine", "washing_machine", "vacuum_cleaner")
TUNING_TAGS = (  # like ESC-10: four bursts, and sounds that go on, some of them like the backgrounds
    *("cat", "cow", "coughing", "door_wood_knock"),
    *("clapping", "engine", "vacuum_cleaner", "wind", "keyboard_typing", "pouring_water"),
)
SENTENCES = "The ferry leaves at nine, but the last bus to the harbour has already gone. Shall we walk, or wait here? "


class Task(NamedTuple):
    audio: Path
    training: pd.DataFrame
    held_out: pd.DataFrame
    bursts: Sequence[str]
    steady: str
    backgrounds: pd.DataFrame
    speech: Sequence[Path]
    birdsong: Sequence[Path]


def task_of(data: Path, choose: bool) -> Task:
    """ESC-10 with fold 5 held out or, for choosing settings, ten other classes with fold 3 held out."""
    others, digits = pd.read_csv(data / "esc50-16k/labels.csv"), pd.read_csv(data / "digits/labels.csv")
    rows = tuning_rows(data).query("labels in @TUNING_TAGS") if choose else pd.read_csv(data / "esc10/labels.csv")
    fold = 3 if choose else 5
    return Task(
        data / ("esc50-16k" if choose else "esc10") / "audio",
        rows[rows.fold != fold],
        rows[rows.fold == fold],
        TUNING_TAGS[:4] if choose else ("dog", "rooster", "crying_baby", "sneezing"),
        "clapping" if choose else "rain",
        others[others.labels.isin({*BACKGROUNDS} - {*rows.labels}) & (others.fold == fold)],
        [data / "digits/audio" / name for name in digits.fname[digits.fold == (2 if choose else 1)]],
        sorted((data / "wild-birds" / ("train" if choose else "test")).glob("*.flac"))[:70],
    )


def read(path: Path) -> np.ndarray:
    return resample(decode(Source(path)), RATE).samples


def levels(samples: np.ndarray, seconds: float) -> np.ndarray:
    size = int(seconds * RATE)
    return samples[: len(samples) // size * size].reshape(-1, size).std(axis=1)


def in_16_bits(samples: np.ndarray) -> np.ndarray:
    return (samples.clip(-1, 1) * 32767).round().astype(np.int16)


def soundscape(
    clips: pd.DataFrame, audio: Path, backgrounds: Sequence[Path], rng: np.random.Generator
) -> tuple[np.ndarray, list[Event], list[str]]:
    """Each clip in 15 s of one background, 0 to 20 dB over it.

    Also gives the truth, which is where a clip is within 20 dB of its loudest, and the backgrounds' names.
    """
    chosen = []
    parts, truth = [], []
    for place, clip in enumerate(clips.itertuples()):
        chosen.append(backgrounds[rng.integers(len(backgrounds))])
        background = np.resize(np.trim_zeros(read(chosen[-1])), 15 * RATE)
        sound, start = read(audio / clip.fname), int(rng.uniform(1, 9) * RATE)
        loudness = levels(sound, 0.05)
        audible = loudness > loudness.max() / 10
        gain = 10 ** (rng.uniform(0, 20) / 20) / np.sqrt(np.mean(loudness[audible] ** 2))
        background /= background.std()
        background[start : start + len(sound)] += gain * sound
        parts.append(background / 300)
        spans = np.flatnonzero(np.diff(audible, prepend=False, append=False)).reshape(-1, 2) * 0.05
        truth += [Event(*(15 * place + start / RATE + span), clip.labels) for span in spans]
    return np.concatenate(parts), truth, [path.name for path in chosen]


def changed_clips(tagger: Tagger, task: Task) -> Iterator[tuple[str, str]]:
    clips, tags = [read(task.audio / name) for name in task.held_out.fname], list(task.held_out.labels)

    def heard(sounds: Sequence[np.ndarray], wanted: Sequence[str], rate: int = RATE) -> int:
        found = tagger.heard([in_16_bits(sound) for sound in sounds], rate=rate).values()
        return sum(tag in own for tag, own in zip(wanted, found, strict=True))

    yield "Clips whose tag is heard", f"{heard(clips, tags)} of {len(clips)}"
    yield "The same at -40 dB, in 16 bits", f"{heard([clip / 100 for clip in clips], tags)} of {len(clips)}"
    narrow = [resample(Sound(clip, RATE), 8000).samples for clip in clips]
    yield "The same at 8 kHz", f"{heard(narrow, tags, 8000)} of {len(clips)}"
    steady = [clip for clip, tag in zip(clips, tags, strict=True) if tag == task.steady]
    mixed, wanted = [], []
    for place, (clip, tag) in enumerate(zip(clips, tags, strict=True)):
        if tag in task.bursts:
            under = np.resize(steady[place % len(steady)], len(clip))
            mixed.append((clip + under * levels(clip, 0.25).max() / under.std() / 10**0.5) / 3)
            wanted.append(tag)
    yield f"Bursts heard over {task.steady} that is 10 dB under them", f"{heard(mixed, wanted)} of {len(mixed)}"


def nothing_there(tagger: Tagger, task: Task) -> Iterator[tuple[str, str]]:
    rng, time, noises = np.random.default_rng(0), np.arange(10 * RATE) / RATE, []
    for poles in ([0], [0.99, 0.9, 0.3], [0.995]):
        for level, hum, click in np.ndindex(2, 3, 2):
            white = rng.standard_normal(len(time))
            noise = sum(signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white) for pole in poles)
            noise = noise / noise.std() + sum(hum**3 / k * np.sin(2 * np.pi * 50 * k * time) for k in (1, 2, 3))
            noise *= (0.001, 0.03)[level] / noise.std()
            noise[rng.integers(len(time))] += 0.5 * click
            noises.append(in_16_bits(noise))
    yield "Events in six minutes of hiss and hum, half with clicks", str(len(tagger.scan(noises, rate=RATE)))
    with tempfile.TemporaryDirectory() as folder:
        voices = [Path(folder) / f"{voice}.wav" for voice in ("en-gb", "en-us+f3")]
        for path in voices:
            subprocess.run(["espeak-ng", "-v", path.stem, "-w", path, 10 * SENTENCES], check=True)
        sounds = {"spoken digits": task.speech, "synthetic speech": voices, "birdsong": task.birdsong}
        for name, paths in sounds.items():
            samples = np.concatenate([part / (np.abs(part).max() or 1) / 2 for part in map(read, paths)])
            yield (
                f"Events a minute in loud {name}",
                f"{len(tagger.scan(samples, rate=RATE)) / len(samples) * RATE * 60:.1f}",
            )


def over_backgrounds(tagger: Tagger, task: Task, data: Path, rounds: int) -> Iterator[tuple[str, str]]:
    rng, found, truth, under = np.random.default_rng(0), {}, {}, {}
    backgrounds = [data / "esc50-16k/audio" / name for name in task.backgrounds.fname]
    for name in map(str, range(rounds)):
        clips = task.held_out.sample(frac=1, random_state=rng)
        samples, truth[name], under[name] = soundscape(clips, task.audio, backgrounds, rng)
        found[name] = [Event(*row) for row in tagger.scan(samples, rate=RATE)[["start", "end", "tag"]].to_numpy()]
    of_animals = set(task.backgrounds.fname[task.backgrounds.labels.isin(ANIMALS)])
    titles = {
        f"Segment F1 in {20 * rounds} minutes over real backgrounds": (True, False),
        "The part over birds, frogs and insects": (True,),
        "The part over wind and machines": (False,),
    }
    for title, kinds in titles.items():
        parts = {
            name: [15 * n for n, file in enumerate(files) if (file in of_animals) in kinds]
            for name, files in under.items()
        }
        sides = ({name: within(events, parts[name]) for name, events in side.items()} for side in (found, truth))
        *_, true, guessed, right = sum(Comparison(*sides).counts.values())
        yield title, f"{2 * right / (true + guessed):.3f} (precision {right / guessed:.3f}, recall {right / true:.3f})"


def within(events: Sequence[Event], starts: Sequence[int]) -> list[Event]:
    """The parts of the events in the 15 s from each start."""
    parts = (Event(max(e.start, start), min(e.end, start + 15), e.tag) for start in starts for e in events)
    return [part for part in parts if part.end > part.start]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds esc10, esc50-16k, digits and wild-birds")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/robustness"))
    parser.add_argument("--choose", action="store_true", help="on the tuning classes")
    parser.add_argument("--model", type=Path, help="one that was trained already")
    options = parser.parse_args()
    task, run = task_of(options.data, options.choose), options.model or options.output / "model"
    if not options.model:  # the held-out fold is not in the data at all, so it shapes neither weights nor thresholds
        earmark("train", linked_folder(options.output / "data", task.training, task.audio), "-o", run)
    tagger = Tagger.load(run)
    rows = [*changed_clips(tagger, task), *nothing_there(tagger, task)]
    print_table(
        ["Measure", "Result"], [*rows, *over_backgrounds(tagger, task, options.data, 1 if options.choose else 3)]
    )


if __name__ == "__main__":
    main()
