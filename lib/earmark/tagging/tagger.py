"""The one path from audio to scores, for `tag`, `scan` and `submit` alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from earmark.audio.clock import start_of
from earmark.audio.decode import LONGEST_CLIP_SECONDS, Sound, from_array, pieces
from earmark.audio.loudness import loudness
from earmark.audio.source import Source
from earmark.data.events import event_table
from earmark.data.findings import Findings
from earmark.data.names import name_audio
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.extract import Extractor
from earmark.graphs.stored import HEAD
from earmark.messages import progress_bar, say
from earmark.parallel import cores, on_all_cores
from earmark.recipes.settings import Feature
from earmark.scoring.decision import Decision
from earmark.scoring.frames import Pooling, pooled_over_time
from earmark.scoring.fusion import fuse
from earmark.tagging.batching import is_module
from earmark.tagging.encoder import Encoder
from earmark.tagging.examples import example_windows
from earmark.tagging.frame_scorer import FrameScorer, FrameStream, scorer_of
from earmark.tagging.head_scorer import SCAN_CACHE_BYTES, HeadScanner, step_scores
from earmark.tagging.many import each_readable
from earmark.tagging.model_file import Header, Weights
from earmark.tagging.parts import Member
from earmark.tagging.presence import Presence
from earmark.tagging.scan import Scanner
from earmark.tagging.scorer import pooled
from earmark.tagging.stream import cut, heard, member_scores
from earmark.tagging.vector_cache import VectorCache
from earmark.tagging.window_scan import WindowScanner
from earmark.tagging.yamnet_model import read_any

if TYPE_CHECKING:  # the command does without pandas, whose import takes longer than tagging a clip
    import pandas as pd

    from earmark.tagging.similar import Hit

AnyPath = str | PathLike[str]
Audio = AnyPath | np.ndarray | Iterable[AnyPath | np.ndarray]
Clips = Mapping[str, Source | Sound]
Spectrograms = dict[Feature, np.ndarray]
OnUnreadable = Callable[[str, UnreadableAudio], object]

LONGEST_WINDOW_SECONDS = 60
USUAL_HITS = 100
CLIPS_PER_CORE = 16  # decoded at a time, so memory does not grow with the number of files
SHORT_CLIP_SECONDS = 60  # a longer one is streamed, by itself


class Tagged(NamedTuple):
    scores: np.ndarray
    heard: list[str]


def _raise(name: str, reason: UnreadableAudio) -> None:
    raise UnreadableAudio(f"cannot read {name}: {reason}")


def _named(audio: Audio, rate: int | None) -> Clips:
    """Files are called by their names, and arrays by their places: "0", "1" and so on."""
    is_one = audio.dtype.kind not in "OU" if isinstance(audio, np.ndarray) else isinstance(audio, str | PathLike)
    items: list[Any] = [audio] if is_one else list(audio)  # type: ignore[arg-type]
    are_paths = [isinstance(item, str | PathLike) for item in items]
    if all(are_paths) and rate is None:
        return name_audio(items)
    if any(are_paths) or rate is None:
        raise EarmarkError("give either paths, or arrays of samples with their rate, such as rate=44100")
    return {str(place): from_array(item, rate) for place, item in enumerate(items)}


class Tagger:
    """A trained model, ready to tag clips and scan recordings. Make one with `Tagger.load`.

    Its methods take `paths`: audio files and folders, or arrays of samples with their `rate` in hertz.

    Attributes:
        tags: The names of the tags, in the order of the scores' columns.

    Example:
        >>> tagger = earmark.Tagger.load("runs/first")
        >>> tagger.tag(["clips/low/0.wav", "clips/low/1.wav"]).shape  # (clips, tags)
        (2, 3)
        >>> list(tagger.scan("recordings/").columns)
        ['fname', 'start', 'end', 'tag', 'score']
    """

    def __init__(self, header: Header, weights: Weights, fast: bool = False) -> None:
        self.header, self.tags, self.plan = header, list(header.tags), header.plan
        self.decision = Decision(self.tags, header.thresholds, header.rules)
        self.encoder = Encoder(header, weights)
        heard_by = header.halved() if fast and self.plan.hears_time and not header.encoder else header
        self.members = {
            recipe.name: Member.of(heard_by, weights, recipe, partial(example_windows, recipe) if fast else None)
            for recipe in self.plan.recipes
        }
        self.head = self.members[self.plan.recipes[0].name].networks(HEAD)[0] if header.encoder else None
        recipes = () if self.head else self.plan.recipes
        self.scorers = {recipe.name: scorer_of(recipe, self.members[recipe.name].networks, fast) for recipe in recipes}
        for recipe in recipes:  # so that a fault shows before any audio is read
            self.members[recipe.name].networks(recipe.windows.frames)

    @classmethod
    def load(cls, model: AnyPath, fast: bool = False) -> Self:
        """From a run folder, its `model.safetensors`, an exported `.onnx` file, or "yamnet".

        `fast` gives nearly the same scores, sooner.
        """
        return cls(*read_any(Path(model)), fast)

    def tag(self, paths: Audio, on_unreadable: OnUnreadable = _raise, *, rate: int | None = None) -> "pd.DataFrame":
        """Probabilities, clips by tags, for audio files and folders, or for arrays of samples at `rate`.

        An unreadable file raises `UnreadableAudio`. Pass `on_unreadable(name, reason)` to leave it out and go on.
        """
        return self.table(self.tag_clips(_named(paths, rate), on_unreadable))

    def heard(self, paths: Audio, on_unreadable: OnUnreadable = _raise, *, rate: int | None = None) -> dict[str, list]:
        """The tags that are in each clip, best first: several, one or none."""
        return {name: tagged.heard for name, tagged in self.tag_clips(_named(paths, rate), on_unreadable).items()}

    def scan(
        self, paths: Audio, on_unreadable: OnUnreadable = _raise, *, rate: int | None = None, **options: Any
    ) -> "pd.DataFrame":
        """The events in long recordings: `fname`, `start`, `end`, `tag` and `score`.

        If any recording's name or metadata gives its start, `time` has each event's clock time, as ISO 8601 text.
        The options are those of `earmark scan`: `threshold`, `overlap` and `window`.
        """
        import pandas as pd

        clips, finder, events, starts = _named(paths, rate), self.finder(**options), {}, {}

        def find(audio: Source | Sound) -> Findings:
            return finder(audio, audio.path.name if isinstance(audio, Source) else "samples")

        for name, found in each_readable(clips, find, on_unreadable, "scanning", self.is_thread_safe):
            events[name], starts[name] = found.events, found.start
        headings, *rows = event_table(events, starts)
        return pd.DataFrame(rows, columns=list(headings))

    def embed(self, paths: Audio, on_unreadable: OnUnreadable = _raise, *, rate: int | None = None) -> "pd.DataFrame":
        """A vector for each clip, clips by dimensions: the means over time of the encoder's outputs, then their maxima.

        Example:
            >>> Tagger.load("yamnet").embed("clips/")
        """
        import pandas as pd

        clips, encoder = _named(paths, rate), self.encoder
        vectors = dict(each_readable(clips, encoder.summary, on_unreadable, "embedding", encoder.is_thread_safe))
        return pd.DataFrame(np.array([*vectors.values()], np.float32), index=pd.Index(list(vectors), name="fname"))

    def similar(
        self,
        example: AnyPath,
        paths: AnyPath | Iterable[AnyPath],
        on_unreadable: OnUnreadable = _raise,
        *,
        top: int = USUAL_HITS,
        start: float | None = None,
        end: float | None = None,
    ) -> "pd.DataFrame":
        """The `top` stretches of the recordings that are most like the example: `fname`, `start`, `end` and `score`.

        `start` and `end`, in seconds, choose a part of the example. The hits are as long as it, and do not overlap.

        Example:
            >>> Tagger.load("yamnet").similar("owl.wav", "recordings/", top=20)
        """
        import pandas as pd

        from earmark.tagging.similar import Hit

        sources = name_audio([paths] if isinstance(paths, str | PathLike) else paths)
        return pd.DataFrame(self.search_clips(example, sources, on_unreadable, top, start, end), columns=Hit._fields)

    def search_clips(
        self,
        example: AnyPath,
        sources: Mapping[str, Source],
        on_unreadable: OnUnreadable,
        top: int,
        start: float | None,
        end: float | None,
    ) -> list["Hit"]:
        """`similar`, for named recordings."""
        from earmark.tagging.similar import query_of, search

        if top < 1:
            raise EarmarkError(f"top must be at least 1, not {top}")
        query = query_of(self.encoder, Source(Path(example)), start, end)
        return search(VectorCache(self.encoder), query, sources, top, on_unreadable)

    @cached_property
    def _vectors(self) -> VectorCache:
        return VectorCache(self.encoder, SCAN_CACHE_BYTES)

    def is_thread_safe(self) -> bool:
        """Whether several threads may use it at once. Torch's settings for scoring are the whole process's."""
        scorers = self.scorers.values()
        networks = [network for scorer in scorers for network in scorer.networks(scorer.recipe.windows.frames)]
        return bool(networks) and not any(map(is_module, networks))

    @property
    def _frame_scorers(self) -> dict[str, FrameScorer]:
        return {name: scorer for name, scorer in self.scorers.items() if isinstance(scorer, FrameScorer)}

    def table(self, tagged: Mapping[str, Tagged]) -> "pd.DataFrame":
        import pandas as pd

        scores = np.array([own.scores for own in tagged.values()], dtype=np.float32).reshape(-1, len(self.tags))
        return pd.DataFrame(scores, index=pd.Index(list(tagged), name="fname"), columns=self.tags)

    def _scanner(
        self, window: float | None = None, overlap: float | None = None, threshold: float | None = None
    ) -> Scanner | WindowScanner | HeadScanner:
        if not (window is None or 0 < window <= LONGEST_WINDOW_SECONDS):
            raise EarmarkError(f"window must be above 0 and at most {LONGEST_WINDOW_SECONDS} seconds, not {window}")
        if not (0 <= (overlap or 0) < 1 and (threshold is None or 0 < threshold <= 1)):
            raise EarmarkError("overlap must be at least 0 and under 1; threshold above 0 and at most 1")
        if not self.plan.hears_time:
            thresholds = np.full(len(self.tags), threshold) if threshold else self.decision.thresholds
            return WindowScanner(self.header, self.score_sounds, thresholds, window, overlap)
        if window:
            say("This model scores every frame, so the window's length has no effect")
        rules = self.decision.rules(self.plan.shortest_window_seconds, threshold)
        if self.head:
            return HeadScanner(self.head, self._vectors, rules, self.plan.finest.frame_rate)
        return Scanner(self.plan, self._frame_scorers, rules, overlap)

    def finder(self, **options: Any) -> Callable[..., Findings]:
        """A function that scans one recording, given with its name. The options are those of `scan`."""
        scanner = self._scanner(**options)

        def find(audio: Source | Sound, name: str) -> Findings:
            found = scanner.findings(audio, name)
            return found._replace(start=start_of(audio)) if isinstance(audio, Source) else found

        return find

    def frame_scores(self, audio: Source | Sound) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A recording piece by piece, in order: the frames' times in seconds, and their (frames, tags) scores.

        Only for a model whose plan `hears_time`.
        """
        scanner = self._scanner()
        assert not isinstance(scanner, WindowScanner)
        return scanner.frame_scores(audio)

    def tag_clips(self, clips: Clips, on_unreadable: OnUnreadable = _raise) -> dict[str, Tagged]:
        if head := self.head:

            def score(audio: Source | Sound) -> np.ndarray:
                return pooled_over_time(step_scores(head, self._vectors.blocks(audio))[0]).astype(np.float32)

            scored = each_readable(clips, score, on_unreadable, "tagging", self.encoder.is_thread_safe)
            return {name: Tagged(scores, self.decision.heard(scores)) for name, scores in scored}
        names, tagged = list(clips), {}
        step = CLIPS_PER_CORE * (cores() if len(names) > CLIPS_PER_CORE else 1)
        with progress_bar(len(names), "tagging") as bar:
            for first in range(0, len(names), step):
                chunk = names[first : first + step]
                listened = dict(zip(chunk, on_all_cores(self._listen, [clips[name] for name in chunk]), strict=True))
                rows = iter(self._score([clip[0] for clip in listened.values() if isinstance(clip, tuple)]))
                for name, clip in listened.items():
                    try:
                        if isinstance(clip, UnreadableAudio):
                            raise clip
                        scores, possible = (next(rows), clip[1]) if clip else self._streamed(clips[name])
                    except UnreadableAudio as reason:
                        on_unreadable(name, reason)
                    else:
                        tagged[name] = Tagged(scores.astype(np.float32), self.decision.heard(scores * possible))
                    bar.update()
        return tagged

    def score_sounds(self, sounds: Sequence[Sound]) -> np.ndarray:
        return self._score(on_all_cores(self._spectrograms, sounds))

    def _listen(self, audio: Source | Sound) -> tuple[Spectrograms, np.ndarray] | UnreadableAudio | None:
        """A short clip's features and the tags that it may have. None for a long one."""
        try:
            sound, is_whole = next(cut(audio, SHORT_CLIP_SECONDS))
        except UnreadableAudio as reason:
            return reason
        return (self._spectrograms(sound), self._possible(sound)) if is_whole else None

    def _streamed(self, audio: Source | Sound) -> tuple[np.ndarray, np.ndarray]:
        """A long clip's scores and the tags that it may have, in memory that does not grow with its length."""
        if not self.plan.hears_time:
            parts = [(self.score_sounds([x])[0], self._possible(x)) for x in pieces(audio, LONGEST_CLIP_SECONDS)]
            scores, possible = map(np.stack, zip(*parts, strict=True))
            return pooled(self.plan.learns_untagged, scores), possible.max(axis=0)
        streams = {name: FrameStream(scorer, scorer.windows) for name, scorer in self._frame_scorers.items()}
        poolings = {recipe.name: Pooling(recipe.pooling) for recipe in self.plan.recipes}
        for piece in heard(self.plan, len(self.tags), audio):
            for name, frames in member_scores(streams, piece).items():
                poolings[name].add(frames[:, 0])
        members = {name: pooling.scores() for name, pooling in poolings.items()}
        return fuse(self.plan.fusion, members), np.ones(len(self.tags), bool)

    def _possible(self, sound: Sound) -> np.ndarray:
        return (
            np.ones(len(self.tags), bool) if self.plan.hears_time else Presence(self.header).possible(loudness(sound))
        )

    def _spectrograms(self, sound: Sound) -> Spectrograms:
        extractor = Extractor(sound)
        return {feature: extractor.stored(feature) for feature in self.plan.features}

    def _score(self, clips: Sequence[Spectrograms]) -> np.ndarray:
        if not clips:
            return np.zeros((0, len(self.tags)))
        members = {name: score([clip[score.recipe.feature] for clip in clips]) for name, score in self.scorers.items()}
        return fuse(self.plan.fusion, members)
