import time

import numpy as np
import pytest

import earmark
from earmark.audio.source import Source
from earmark.data.corpus import Clip, Corpus
from earmark.features.cache import Cache, Variant
from earmark.features.dataset import prepare
from earmark.files import digest_of
from earmark.recipes.catalog import Catalog
from helpers import RATE, recording, tone, write_audio

MEL, CQT = Variant(Catalog().feature("mel")), Variant(Catalog().feature("cqt_weighted"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    return Cache()


@pytest.fixture
def opened(monkeypatch):
    sources, real = [], Source.open
    monkeypatch.setattr(Source, "open", lambda source: sources.append(source) or real(source))
    return sources


def cached(cache, path, variant=MEL):
    return cache.read(cache.fill({Source(path): [variant]})[Source(path)].digest, variant)


def test_entries_are_mapped_unpadded_float16(cache, tmp_path):
    path = write_audio(tmp_path / "a.wav", tone(440))
    entry = cached(cache, path)
    assert isinstance(entry, np.memmap)
    np.testing.assert_array_equal(entry.T, earmark.extract(path, "mel").astype(np.float16))


def test_a_clip_is_decoded_once_and_then_never(cache, tmp_path, opened):
    source = Source(write_audio(tmp_path / "a.wav", np.pad(tone(440), RATE)))
    first, second = cache.fill({source: [MEL, CQT]}), Cache().fill({source: [CQT, MEL]})
    assert opened == [source] and first == second
    summary = first[source]
    assert (summary.seconds, summary.peak, summary.kept["ends"].start) == pytest.approx((3, 0.5, 1), abs=0.002)


def test_replaced_audio_and_changed_settings_are_never_stale(cache, tmp_path):
    low = cached(cache, write_audio(tmp_path / "a.wav", tone(440))).mean(axis=0).argmax()
    high = cached(cache, write_audio(tmp_path / "a.wav", tone(4400))).mean(axis=0).argmax()
    assert high > low + 30
    assert cached(cache, tmp_path / "a.wav", Variant(MEL.feature.model_copy(update={"bins": 40}))).shape[1] == 40


def test_threads_never_parse_headers_at_the_same_time(cache, tmp_path, monkeypatch):
    inside, overlaps, real = [], [], np.load

    def slow_load(*arguments, **options):
        inside.append(None)
        time.sleep(0.01)
        overlaps.append(len(inside))
        inside.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(np, "load", slow_load)
    cache.fill({Source(write_audio(tmp_path / f"{n}.wav", tone(440 + n, 0.1))): [MEL] for n in range(9)})
    assert overlaps == [1] * 9


@pytest.mark.parametrize("kept_bytes", [0, 20, 1000])
def test_a_half_written_entry_is_made_again(cache, tmp_path, kept_bytes):
    path = write_audio(tmp_path / "a.wav", tone(440))
    whole = np.array(cached(cache, path))
    (entry,) = cache.root.rglob("*.npy")
    entry.write_bytes(entry.read_bytes()[:kept_bytes])
    np.testing.assert_array_equal(cached(cache, path), whole)


@pytest.mark.parametrize("name", ["a.flac", "a.mp3"])
def test_spans_get_the_same_features_together_or_alone_and_their_file_opens_once(cache, tmp_path, opened, name):
    path = write_audio(tmp_path / name, recording(12, (3, 4, "low"), (8, 9, "high")))
    sources = [Source(path, span=(start / 4, start / 4 + 1.5)) for start in range(40, 0, -1)]
    together = cache.fill({source: [MEL] for source in sources})
    assert len(opened) == 1 and list(together) == sources
    assert len({summary.digest for summary in together.values()}) == len(sources)
    assert Cache(tmp_path / "other").fill({sources[7]: [MEL]}) == {sources[7]: together[sources[7]]}


def test_a_summary_from_the_first_release_is_not_served(cache, tmp_path):
    source = Source(write_audio(tmp_path / "a.wav", tone(440)))
    summary = Cache(tmp_path / "other").fill({source: []})[source]
    old = cache.home / f"v1/summaries/{digest_of(source.stamp().encode())}.json"
    old.parent.mkdir(parents=True)
    old.write_text(summary.model_copy(update={"seconds": 0.2}).model_dump_json())
    assert cache.fill({source: []})[source].seconds == 1


def test_damage_is_noted_from_a_warm_cache_and_a_clip_inside_it_is_left_out(cache, tmp_path, opened):
    path = write_audio(tmp_path / "a.flac", recording(20))
    content = bytearray(path.read_bytes())
    size = len(content)
    content[size * 42 // 100 : size * 58 // 100] = bytes(size * 58 // 100 - size * 42 // 100)
    path.write_bytes(content)
    clips = [Clip(f"a.flac@{at}", ("low",), Source(path, span=(at, at + 2))) for at in range(1, 18, 2)]
    cold = prepare(Corpus(tmp_path, "annotations", clips, {}))
    opened.clear()
    warm = prepare(Corpus(tmp_path, "annotations", clips, {}))
    assert not opened and warm.notes() == cold.notes()
    # The frames of 4,096 samples that hold 8.4 to 11.6 s.
    assert "Damaged audio: a.flac is damaged from 8.19 to 11.78 s (read as silence)" in warm.notes()
    assert warm.corpus.skipped == {"a.flac@9": "most of it is damaged"}
