"""A corpus made ready for training: every clip decoded once, its features cached, its fold known."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from earmark.audio.source import Source
from earmark.data.corpus import Corpus
from earmark.data.folds import assign_folds
from earmark.errors import EarmarkError
from earmark.features.cache import Cache, Summary, Variant
from earmark.messages import counted, some
from earmark.recipes.settings import Feature


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus
    summaries: dict[Source, Summary]
    cache: Cache

    def cache_bytes(self, feature: Feature) -> float:
        """The size of a feature of every clip, whether or not it has been made yet."""
        return sum(feature.stored_bytes(summary.kept[feature.silence].seconds) for summary in self.summaries.values())

    def notes(self) -> list[str]:
        """What a user should know about the data before trusting a score."""
        by_reason, by_audio = defaultdict(list), defaultdict(list)
        for name, reason in self.corpus.skipped.items():
            by_reason[reason].append(name)
        for clip in self.corpus.clips:
            by_audio[clip.digest].append(clip.name)
        notes = [f"Left out {counted(len(names), 'clip')} ({why}): {some(names)}" for why, names in by_reason.items()]
        if twins := [" = ".join(names[:3]) for names in by_audio.values() if len(names) > 1]:
            notes.append(f"Identical audio is kept in one fold: {some(twins)}")
        folds = Counter(tag for tag, _ in {(tag, clip.fold) for clip in self.corpus.curated for tag in clip.tags})
        if rare := [tag for tag in self.corpus.tags if folds[tag] < len(self.corpus.folds)]:
            notes.append(f"These tags cannot be scored in every fold, for want of curated clips: {some(rare)}")
        return [*self.corpus.notes, *notes]


def prepare(corpus: Corpus, features: Sequence[Feature] = ()) -> Dataset:
    """Fill the cache, leave out the clips that cannot be read, and assign folds. A warm cache reads no audio."""
    cache, variants = Cache(), [Variant(feature) for feature in features]
    results = cache.fill({clip.source: variants for clip in corpus.clips})
    summaries = {source: result for source, result in results.items() if isinstance(result, Summary)}
    unreadable = {clip.name: str(results[clip.source]) for clip in corpus.clips if clip.source not in summaries}
    for clips in (corpus.curated, corpus.clips):
        failed = [f"{clip.name} ({unreadable[clip.name]})" for clip in clips if clip.source not in summaries]
        if 2 * len(failed) > len(clips):
            raise EarmarkError(f"{len(failed)} of {len(clips)} clips cannot be read: {some(failed, 3)}")
    readable = [
        replace(c, digest=own.digest, level=own.level) for c in corpus.clips if (own := summaries.get(c.source))
    ]
    return Dataset(replace(corpus, clips=assign_folds(readable), skipped=corpus.skipped | unreadable), summaries, cache)
