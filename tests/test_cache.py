import time

import numpy as np
import pytest

import earmark
from earmark.audio.source import Source
from earmark.features import cache as cache_module
from earmark.features.cache import Cache, Variant
from earmark.recipes.catalog import Catalog
from helpers import RATE, tone, write_audio

MEL, CQT = Variant(Catalog().feature("mel")), Variant(Catalog().feature("cqt_weighted"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    return Cache()


def cached(cache, path, variant=MEL):
    return cache.read(cache.fill({Source(path): [variant]})[Source(path)].digest, variant)


def test_entries_are_mapped_unpadded_float16(cache, tmp_path):
    path = write_audio(tmp_path / "a.wav", tone(440))
    entry = cached(cache, path)
    assert isinstance(entry, np.memmap)
    np.testing.assert_array_equal(entry.T, earmark.extract(path, "mel").astype(np.float16))


def test_a_clip_is_decoded_once_and_then_never(cache, tmp_path, monkeypatch):
    decoded, real = [], cache_module.decode
    monkeypatch.setattr(cache_module, "decode", lambda source, most: decoded.append(source) or real(source, most))
    source = Source(write_audio(tmp_path / "a.wav", np.pad(tone(440), RATE)))
    first, second = cache.fill({source: [MEL, CQT]}), Cache().fill({source: [CQT, MEL]})
    assert decoded == [source] and first == second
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
