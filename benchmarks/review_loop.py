"""The review loop, with annotations standing in for the reviewer, and search by example.

python benchmarks/review_loop.py DATA WORK [--part tune|loop|tune-hits|hits|round|search]...

`tune` and `loop` are one measurement: within wild-birds/train, and from it to wild-birds/test. `round` and `search`
are timings, and need a quiet machine.
"""

import argparse
import contextlib
import io
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import earmark
from common import earmark as command
from common import print_table, remembered, seconds_of, tuning_rows
from earmark.audio.decode import decode, length_of, resample
from earmark.audio.source import Source
from earmark.data.decisions import Decision, write_decisions
from earmark.scoring.metrics import average_precision
from earmark.tagging.head_scorer import step_scores
from earmark.tagging.steps import STEPS_PER_SECOND
from earmark.tagging.vector_cache import VectorCache

TAGS, ROUNDS, PER_ROUND = 10, 5, 20
STRETCH_SECONDS = 1  # what the reviewer hears for a decision, in the loop and at random alike
SCAN_THRESHOLD = 0.03  # low, so that every round has events left to offer
RATE, CALL_SECONDS, CALLS, FIRST_HITS = 16000, 1.5, 8, 5
CLEAR_CALLS = ("dog", "rooster", "crying_baby", "sneezing")
BACKGROUNDS = ("rain", "sea_waves", "crackling_fire", "helicopter")
TUNING_CALLS = ("cat", "crow", "frog", "cow", "sheep", "coughing")
TUNING_BACKGROUNDS = ("wind", "engine", "airplane", "washing_machine")


class Reviewer:
    """Accepts a stretch if an annotated event of the tag reaches into it."""

    def __init__(self, events: pd.DataFrame, tag: str, lengths: dict[str, float]) -> None:
        self.events, self.tag, self.lengths = events[events.labels == tag], tag, lengths
        first = self.events[self.events.fname.isin(list(lengths))].iloc[0]
        self.decisions = [self.decision(first.fname, (first.start + first.end) / 2)]

    def hears(self, name: str, start: float, end: float) -> bool:
        events = self.events
        return bool(((events.fname == name) & (events.start < end) & (events.end > start)).any())

    def decision(self, name: str, middle: float) -> Decision:
        start = round(float(max(0, min(middle - STRETCH_SECONDS / 2, self.lengths[name] - STRETCH_SECONDS))), 3)
        end = start + STRETCH_SECONDS
        return Decision(name, start, end, self.tag, self.hears(name, start, end))

    def review(self, offers: pd.DataFrame) -> None:
        """The best events that overlap no earlier decision, each by the second in its middle."""
        wanted = len(self.decisions) + PER_ROUND
        for offer in offers.sort_values("score", ascending=False, kind="stable").itertuples():
            new = self.decision(offer.fname, (offer.start + offer.end) / 2)
            if not any(
                old.fname == new.fname and old.start < new.end and new.start < old.end for old in self.decisions
            ):
                self.decisions.append(new)
            if len(self.decisions) == wanted:
                return

    def review_at_random(self, seed: int) -> None:
        seconds = [(name, at + 0.5) for name, length in self.lengths.items() for at in range(int(length))]
        rows = np.random.default_rng(seed).choice(len(seconds), ROUNDS * PER_ROUND, replace=False)
        self.decisions += [self.decision(*seconds[row]) for row in rows]


def trained(reviewer: Reviewer, pool: Path, work: Path) -> earmark.Tagger:
    with tempfile.TemporaryDirectory(dir=work) as folder, contextlib.redirect_stderr(io.StringIO()):
        write_decisions(file := Path(folder) / "decisions.csv", reviewer.decisions)
        return earmark.Tagger.load(earmark.train(pool, Path(folder) / "run", tables=file, start_from="yamnet").folder)


def segment_precision(tagger: earmark.Tagger, reviewer: Reviewer, recordings: list[Path]) -> float:
    """Average precision over whole seconds, each scored by the mean of the score curve that `scan` decodes."""
    cache, truth, scores = VectorCache(tagger.encoder), [], []
    for path in recordings:
        curve, seconds = step_scores(tagger.head, cache.blocks(Source(path)))
        for at in range(max(1, round(seconds))):
            truth.append([reviewer.hears(path.name, at, at + 1)])
            scores.append(curve[at * STEPS_PER_SECOND : (at + 1) * STEPS_PER_SECOND].mean(axis=0))
    return float(average_precision(np.array(truth), np.array(scores))[0])


def linked(folder: Path, recordings: list[Path]) -> Path:
    """The recordings without their annotations."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in recordings:
        if not (folder / path.name).exists():
            (folder / path.name).symlink_to(path.resolve())
    return folder


def loop(birds: Path, work: Path, tuning: bool, seeds: int) -> None:
    recordings, events = sorted((birds / "train").glob("*.flac")), pd.read_csv(birds / "train/annotations.csv")
    tags, held = events.labels.value_counts().index[:TAGS], recordings[::4]
    if tuning:
        recordings = [path for path in recordings if path not in held]
    else:
        held, events = (
            sorted((birds / "test").glob("*.flac")),
            pd.concat([events, pd.read_csv(birds / "test/annotations.csv")]),
        )
    pool, lengths = linked(work / "recordings", recordings), {p.name: length_of(Source(p)) for p in recordings}

    def measure(tag: str) -> list[float]:
        reviewer, chance = Reviewer(events, tag, lengths), []
        name, start, end = reviewer.decisions[0][:3]
        reviewer.review(earmark.Tagger.load("yamnet").similar(pool / name, pool, start=start, end=end))
        for _ in range(ROUNDS - 1):
            reviewer.review(trained(reviewer, pool, work).scan(pool, threshold=SCAN_THRESHOLD))
        for seed in range(seeds):
            (other := Reviewer(events, tag, lengths)).review_at_random(seed)
            chance.append(segment_precision(trained(other, pool, work), other, held))
        decided = [decision.accepted for decision in reviewer.decisions[1:]]
        return [
            len(decided),
            sum(decided),
            segment_precision(trained(reviewer, pool, work), reviewer, held),
            np.mean(chance),
        ]

    table = pd.DataFrame({tag: remembered(work / f"{tag}.json", lambda tag=tag: measure(tag)) for tag in tags}).T
    table.loc["mean"] = table.dropna().mean()
    rows = [
        (tag, f"{n:.0f}", f"{yes:.0f}", f"{ap:.3f}", f"{base:.3f}", f"{ap / base:.2f}")
        for tag, n, yes, ap, base in table.itertuples()
    ]
    print_table(["Tag", "Decisions", "Accepted", "AP, loop", "AP, random", "Ratio"], rows)


def timed_round(birds: Path, work: Path) -> None:
    recordings, events = sorted((birds / "train").glob("*.flac")), pd.read_csv(birds / "train/annotations.csv")
    shutil.rmtree(work, ignore_errors=True)
    pool, tag = linked(work / "recordings", recordings), events.labels.value_counts().index[0]
    reviewer, rows = Reviewer(events, tag, {path.name: length_of(Source(path)) for path in recordings}), []
    name, start, end = reviewer.decisions[0][:3]
    command("similar", "yamnet", pool / name, pool, "--start", start, "--end", end, "-o", found := work / "events.csv")
    for number in range(1, 4):
        reviewer.review(pd.read_csv(found))
        write_decisions(pool / "events.decisions.csv", reviewer.decisions)
        run, found = work / f"run-{number}", work / f"events-{number}.csv"
        steps = [
            ("train", pool, "--start-from", "yamnet", "-o", run),
            ("scan", run, pool, "--threshold", SCAN_THRESHOLD, "-o", found),
        ]
        seconds = [seconds_of(lambda step=step: command(*step)) for step in steps]
        seconds.append(seconds_of(lambda: trained(reviewer, pool, work).scan(pool, threshold=SCAN_THRESHOLD)))
        rows.append((number, *(f"{value:.1f}" for value in seconds)))
    print_table(["Round", "`train`, s", "`scan`, s", "Both again from Python, s"], rows)


def at_unit_level(path: Path, seconds: float) -> np.ndarray:
    """The loudest stretch of that length."""
    samples, size = resample(decode(Source(path)), RATE).samples, int(seconds * RATE)
    energy = np.cumsum(np.append(0, samples.astype(float) ** 2))
    first = int((energy[size:] - energy[:-size]).argmax()) if len(samples) > size else 0
    return np.resize(samples[first : first + size] / samples[first : first + size].std(), size)


def first_hits(esc: Path, clips: pd.DataFrame, work: Path, tags: Sequence[str], scenes: Sequence[str]) -> None:
    """Calls at 10 dB over backgrounds that change every 5 s. Each call is from another recording than the example."""
    rng, clips = np.random.default_rng(0), clips.drop_duplicates("group")
    calls = clips[clips.labels.isin(tags)].sample(frac=1, random_state=0).groupby("labels").head(CALLS + 5)
    hidden = calls.groupby("labels").head(CALLS)
    backgrounds = clips[clips.labels.isin(scenes)].sample(3 * len(hidden), replace=True, random_state=0)
    samples = np.concatenate([at_unit_level(esc / "audio" / name, 5) for name in backgrounds.fname]) * 10**-0.5
    starts = 15 * np.arange(len(hidden)) + rng.uniform(1, 12, len(hidden))
    for start, name in zip(starts, hidden.fname, strict=True):
        samples[int(start * RATE) :][: int(CALL_SECONDS * RATE)] += at_unit_level(esc / "audio" / name, CALL_SECONDS)
    work.mkdir(parents=True, exist_ok=True)
    soundfile.write(work / "soundscape.wav", samples / np.abs(samples).max(), RATE)
    tagger, shares = earmark.Tagger.load("yamnet"), {"another recording": {}, "a call in the soundscape": {}}

    def note(kind: str, tag: str, hits: pd.DataFrame) -> None:
        near = np.abs(hits.start.to_numpy()[:, None] - starts[hidden.labels == tag]) < CALL_SECONDS / 2
        shares[kind].setdefault(tag, []).append(near.any(axis=1).mean())

    for name, tag in calls.drop(hidden.index)[["fname", "labels"]].to_numpy():
        soundfile.write(work / "example.wav", 0.03 * at_unit_level(esc / "audio" / name, CALL_SECONDS), RATE, "FLOAT")
        note("another recording", tag, tagger.similar(work / "example.wav", work / "soundscape.wav", top=FIRST_HITS))
    for start, tag in zip(starts, hidden.labels, strict=True):
        hits = tagger.similar(*[work / "soundscape.wav"] * 2, top=FIRST_HITS + 1, start=start, end=start + CALL_SECONDS)
        note("a call in the soundscape", tag, hits[1:])  # the first is the example itself
    means = {kind: [np.mean(by_tag[tag]) for tag in tags] for kind, by_tag in shares.items()}
    rows = [(kind, *(f"{share:.2f}" for share in (*values, np.mean(values)))) for kind, values in means.items()]
    print_table([f"Right among the first {FIRST_HITS}; the example is from", *tags, "mean"], rows)


def second_search(birds: Path, work: Path) -> None:
    """Ten links to one hour: the first search encodes it once, and the second reads its vectors ten times."""
    recordings = sorted((birds / "train").glob("*.flac"))
    if not (folder := work / "ten-hours").exists():
        folder.mkdir(parents=True)
        samples = np.concatenate([resample(decode(Source(path)), RATE).samples for path in recordings])
        soundfile.write(folder / "0.wav", np.resize(samples, 3600 * RATE), RATE)
        for hour in range(1, 10):
            (folder / f"{hour}.wav").hardlink_to(folder / "0.wav")
    tagger = earmark.Tagger.load("yamnet")
    tagger.similar(recordings[0], folder, start=1, end=2)
    tagger = earmark.Tagger.load("yamnet")
    seconds = seconds_of(lambda: tagger.similar(recordings[1], folder, start=1, end=2.5))
    print_table(["Search", "Seconds after loading the model"], [("The second, over ten hours", f"{seconds:.2f}")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--part", action="append", choices=["tune", "loop", "tune-hits", "hits", "round", "search"])
    parser.add_argument("--seeds", type=int, default=3, help="of the random stretches")
    options = parser.parse_args()
    birds, work = options.data / "wild-birds", options.work
    esc10, esc50 = options.data / "esc10", options.data / "esc50-16k"
    parts = {
        "tune": lambda: loop(birds, work / "tune", True, options.seeds),
        "loop": lambda: loop(birds, work / "loop", False, options.seeds),
        "hits": lambda: first_hits(esc10, pd.read_csv(esc10 / "labels.csv"), work / "hits", CLEAR_CALLS, BACKGROUNDS),
        "tune-hits": lambda: first_hits(
            esc50, tuning_rows(options.data), work / "hits", TUNING_CALLS, TUNING_BACKGROUNDS
        ),
        "round": lambda: timed_round(birds, work / "round"),
        "search": lambda: second_search(birds, work / "search"),
    }
    for part in options.part or ["loop", "hits", "round", "search"]:
        parts[part]()


if __name__ == "__main__":
    main()
