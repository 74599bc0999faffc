import sys

import numpy as np
import pandas as pd
import pytest

from earmark.audio.decode import decode
from earmark.audio.source import Source
from earmark.errors import UnreadableAudio
from helpers import RATE, tone, write_audio


def test_every_format_in_the_manifest(real_data):
    for row in pd.read_csv(real_data / "formats/manifest.csv").itertuples():
        source = Source(real_data / "formats" / row.file)
        if row.decodable == "no":
            with pytest.raises(UnreadableAudio):
                decode(source)
            continue
        samples, rate = decode(source)
        assert samples.ndim == 1 and samples.dtype == np.float32 and len(samples), row.file
        if not np.isnan(row.frames):
            assert (len(samples), rate) == (row.frames, row.rate), row.file


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("hello " * 100), "not audio"),
        (lambda path: write_audio(path, np.zeros(0)), "no samples"),
        (lambda path: write_audio(path, np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
        (lambda path: write_audio(path, np.zeros(9), rate=1), "sample rate"),
    ],
)
def test_unreadable_files_give_their_reason(tmp_path, make, reason):
    make(tmp_path / "a.wav")
    with pytest.raises(UnreadableAudio, match=reason):
        decode(Source(tmp_path / "a.wav"))


def test_a_machine_without_pyav_loses_only_that_clip(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "a.m4a").write_text("hello")
    with pytest.raises(UnreadableAudio, match="PyAV"):
        decode(Source(tmp_path / "a.m4a"))


@pytest.mark.parametrize(
    ("damage", "count"),
    [
        (lambda wav: wav[: 44 + 2000], 1000),
        (lambda wav: wav[:4] + bytes(4) + wav[8:40] + bytes(4) + wav[44:], RATE),
        (lambda wav: wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:], RATE),
    ],
    ids=["cut short", "sizes zero", "sizes unknown"],
)
def test_an_unfinished_wav_gives_the_samples_that_are_there(tmp_path, damage, count):
    path = write_audio(tmp_path / "a.wav", tone(440))
    path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_allclose(decode(Source(path)).samples, tone(440)[:count], atol=1e-4)


@pytest.mark.parametrize(("gains", "level"), [((1, 1), 1), ((1, 0), 0.5), ((1, -1), 1), ((0, 0, 1, 0, 0, 0), 1 / 6)])
def test_mono_keeps_the_sound(tmp_path, gains, level):
    path = write_audio(tmp_path / "a.wav", np.outer(tone(440), gains), subtype="FLOAT")
    np.testing.assert_allclose(decode(Source(path)).samples, level * tone(440), atol=1e-6)
