"""A corpus made ready for training: every clip decoded once, its features cached, its fold known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from earmark.audio.gaps import Gap, describe_gaps
from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.data.folds import assign_folds
from earmark.errors import EarmarkError, UnreadableAudio
from earmark.features.cache import Cache, Summary, Variant
from earmark.labels.table import skipped_notes
from earmark.messages import counted, some
from earmark.recipes.settings import Feature

NAMED_FILES = 20


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus
    summaries: dict[Source, Summary]
    cache: Cache
    gaps: dict[str, set[Gap]] = field(default_factory=dict)  # by file
    features: Sequence[Feature] = ()  # those that are in the cache
    unlabelled: Sequence[str] = ()  # the digests of recordings that have no labels

    def seconds(self, clip: Clip, feature: Feature) -> float:
        """How much of a clip the feature keeps."""
        summary = self.summaries[clip.source]
        return summary.seconds if feature.keeps_time else summary.kept[feature.silence].seconds

    def cache_bytes(self, feature: Feature) -> float:
        """The size of a feature of every clip, whether or not it has been made yet."""
        return sum(feature.stored_bytes(self.seconds(clip, feature)) for clip in self.corpus.clips)

    def notes(self) -> list[str]:
        """What a user should know about the data before trusting a score."""
        by_audio = defaultdict(list)
        for clip in self.corpus.clips:
            by_audio[clip.digest].append(clip.name)
        notes = skipped_notes(self.corpus.skipped)
        if damaged := [describe_gaps(name, gaps) for name, gaps in self.gaps.items()]:
            more = f"; and {counted(len(damaged[NAMED_FILES:]), 'more file')}" if damaged[NAMED_FILES:] else ""
            notes.append(f"Damaged audio: {'; '.join(damaged[:NAMED_FILES])}{more}")
        if twins := [" = ".join(names[:3]) for names in by_audio.values() if len(names) > 1]:
            notes.append(f"Identical audio is kept in one fold: {some(twins)}")
        folds = Counter(tag for tag, _ in {(tag, clip.fold) for clip in self.corpus.curated for tag in clip.tags})
        if rare := [tag for tag in self.corpus.tags if folds[tag] < len(self.corpus.folds)]:
            notes.append(f"These tags cannot be scored in every fold, for want of curated clips: {some(rare)}")
        return [*self.corpus.notes, *notes]


def _mostly_lost(source: Source, summary: Summary) -> bool:
    """Such a clip would teach that silence is its tag."""
    start = source.span[0] if source.span else 0.0
    return 2 * sum(gap.overlap(start, start + summary.seconds) for gap in summary.gaps) > summary.seconds


def prepare(corpus: Corpus, features: Sequence[Feature] = ()) -> Dataset:
    """Fill the cache, leave out the clips that cannot be read, and assign folds. A warm cache reads no audio."""
    cache, variants = Cache(), [Variant(feature) for feature in features]
    results = cache.fill({clip.source: variants for clip in corpus.clips})
    gaps: dict[str, set[Gap]] = {}
    for clip in corpus.clips:
        if isinstance(summary := results[clip.source], Summary) and summary.gaps:
            recording = clip.name.rpartition("@")[0] if clip.source.span else ""
            gaps.setdefault(recording or clip.name, set()).update(summary.gaps)
            if _mostly_lost(clip.source, summary):
                results[clip.source] = UnreadableAudio("most of it is damaged")
    summaries = {source: result for source, result in results.items() if isinstance(result, Summary)}
    unreadable = {clip.name: str(results[clip.source]) for clip in corpus.clips if clip.source not in summaries}
    for clips in (corpus.curated, corpus.clips):
        failed = [f"{clip.name} ({unreadable[clip.name]})" for clip in clips if clip.source not in summaries]
        if 2 * len(failed) > len(clips):
            raise EarmarkError(f"{len(failed)} of {len(clips)} clips cannot be read: {some(failed, 3)}")
    readable = [
        replace(c, digest=own.digest, level=own.level) for c in corpus.clips if (own := summaries.get(c.source))
    ]
    corpus = replace(corpus, clips=assign_folds(readable), skipped=corpus.skipped | unreadable)
    return Dataset(corpus, summaries, cache, gaps, features)
