"""When a recording began, from names and from headers that are built here by the formats' own descriptions."""

import os
import struct
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.clock import clock_time, start_of
from earmark.audio.source import Source
from earmark.data.events import Event, events_text
from earmark.data.findings import Findings, summary_text
from earmark.features.peaks import MOST_COLUMNS, Peaks
from earmark.report.activity import plot_activity


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav(path, before=b"", after=b""):
    """Its samples are an odd number of bytes, and more than any header is searched for."""
    body = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, 8000, 8000, 1, 8)) + before + chunk(b"data", bytes(80_001))
    path.write_bytes(chunk(b"RIFF", b"WAVE" + body + after))
    return path


def started(path):
    return (start := start_of(Source(path))) and start.isoformat()


def comment(zone, time="21:30:05 02/05/2024"):
    return f"Recorded at {time} (UTC{zone}) by AudioMoth 24F3190361DA3578 at medium gain."


def moth(*arguments):
    return chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment(*arguments).encode()))


def guano(*lines):
    return chunk(b"guan", "\n".join(["GUANO|Version: 1.0", "Note: Timestamp: 2001-01-01T00:00:00", *lines]).encode())


def wamd(*fields):
    return chunk(b"wamd", b"".join(struct.pack("<HI", number, len(value)) + value for number, value in fields))


def bext(origination):
    return chunk(b"bext", bytes(256 + 32 + 32) + origination + bytes(264))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("20240502_213005.WAV", "2024-05-02T21:30:05"),
        ("24F3190361DA3578_20240502_213005.WAV", "2024-05-02T21:30:05"),
        ("SMA01234_20240502_213005_000.wav", "2024-05-02T21:30:05"),
        ("12345678_20240502_213005.wav", "2024-05-02T21:30:05"),
        ("POND__0__20240502$213005.wav", "2024-05-02T21:30:05"),
        ("2024-05-02 21.30.05.wav", "2024-05-02T21:30:05"),
        ("20240502T213005+1000_REC.wav", "2024-05-02T21:30:05+10:00"),
        ("20240502T213005Z.wav", "2024-05-02T21:30:05+00:00"),
        ("20240502_213005-0100.wav", "2024-05-02T21:30:05"),
        ("5EC5A158.WAV", "2020-05-20T21:30:00+00:00"),
        *[(name, None) for name in ("5ec5a158.wav", "60123456.wav", "DEADBEEF.WAV", "20240502.wav", "owl.wav")],
        *[(name, None) for name in ("19700101_000010.WAV", "20241302_213005.wav", "20240502_213005T.WAV")],
    ],
)
def test_names(tmp_path, name, expected):
    os.utime(path := wav(tmp_path / name), (1.7e9, 1.7e9))
    assert started(path) == expected


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (moth(""), "2024-05-02T21:30:05+00:00"),
        (moth("+10"), "2024-05-02T21:30:05+10:00"),
        (moth("-3:30"), "2024-05-02T21:30:05-03:30"),
        (guano("Timestamp:2024-05-02 21:30:05-04:00"), "2024-05-02T21:30:05-04:00"),
        (guano("TE: 1", "Timestamp: 2024-05-02T21:30:05.250\r"), "2024-05-02T21:30:05.250000"),
        (guano("TE: 10", "Timestamp: 2024-05-02T21:30:05"), None),
        (guano("Timestamp: 2024-05-02"), None),
        (wamd((0, b"\1\0"), (1, b"SM4"), (5, b"2024-05-02 21:30:05+0100")), "2024-05-02T21:30:05+01:00"),
        (bext(b"2024:05:0221-30-05"), "2024-05-02T21:30:05"),
        (bext(bytes(18)), None),
        (bext(b"2024-05-0221:30:05") + moth("+2"), "2024-05-02T21:30:05+02:00"),
    ],
    ids=lambda value: "header" if isinstance(value, bytes) else value,
)
def test_metadata(tmp_path, side, header, expected):
    assert started(wav(tmp_path / "a.wav", **{side: header})) == expected


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg"])
def test_a_comment_that_libsndfile_wrote(tmp_path, suffix):
    with soundfile.SoundFile(path := tmp_path / f"a.{suffix}", "w", 8000, 1) as file:
        file.comment = comment("+1")
        file.write(np.zeros(800))
    assert started(path) == "2024-05-02T21:30:05+01:00"


def test_metadata_gives_a_name_its_zone_and_a_name_that_differs_is_believed_and_named(tmp_path, capsys):
    assert started(wav(tmp_path / "20240502_213005.WAV", moth("+2"))) == "2024-05-02T21:30:05+02:00"
    assert started(wav(tmp_path / "5EC5A158.WAV", moth("+2", "23:30:00 20/05/2020"))) == "2020-05-20T23:30:00+02:00"
    assert started(wav(tmp_path / "20240502_213005.wav", moth("", "00:00:09 01/01/1970"))) == "2024-05-02T21:30:05"
    assert not capsys.readouterr().err
    assert started(wav(tmp_path / "20240502_223005.WAV", moth("+2"))) == "2024-05-02T22:30:05"
    assert "its metadata says 2024-05-02T21:30:05+02:00" in capsys.readouterr().err


@given(st.sampled_from([b"guan", b"wamd", b"bext", b"ds64", b"data"]), st.binary(max_size=40))
def test_a_damaged_header_leaves_the_name(tmp_path_factory, name, content):
    path = tmp_path_factory.getbasetemp() / "20240502_213005.wav"
    assert started(wav(path, name + content)) == started(wav(path, chunk(name, content))) == "2024-05-02T21:30:05"


def test_tables_have_clock_times_only_where_a_start_is_known():
    start = datetime(2024, 12, 31, 23, 59, 59, tzinfo=timezone(timedelta(hours=-4)))
    events = {"a": [Event(1.5, 2, "owl", 0.5), Event(3, 5, "owl", 0.5)], "b": [Event(1, 2, "=fox", 0.5)]}
    assert events_text(events, {"a": None}).startswith("fname,start,end,tag,score\n") and clock_time(None) is None
    assert events_text(events, {"a": start}).splitlines()[::3] == ["fname,start,end,tag,score,time", "b,1,2,'=fox,0.5,"]
    assert events_text(events, {"a": start}).splitlines()[1].endswith(",2025-01-01T00:00:00.500-04:00")
    found = {"a": Findings(events["a"], 1800, start=start), "b": Findings([], 36)}
    assert summary_text(found, ["owl", "=fox"]).splitlines() == [
        "fname,time,hours,tag,events,seconds",
        "a,2024-12-31T23:59:59.000-04:00,0.500000,owl,2,2.5",
        "a,2024-12-31T23:59:59.000-04:00,0.500000,'=fox,0,0.0",
        "b,,0.010000,owl,0,0.0",
        "b,,0.010000,'=fox,0,0.0",
    ]


def test_activity_is_events_per_hour_scanned_and_tells_no_events_from_not_scanned():
    events = [Event(start, start + 1, "$owl$") for start in (10, 20, 1900)]
    over_midnight = Findings(events, 5400, start=datetime(2024, 5, 2, 23, 30))
    wrong_clock, undated = Findings([], 60, start=datetime(2000, 1, 1, 5)), Findings(events, 60)
    panel = plot_activity([over_midnight, wrong_clock, undated]).axes[0]
    rates = panel.collections[0].get_array()
    assert rates.shape == (24, 10) and rates.count() == 3 and (rates[23, 8], rates[0, 9], rates[5, 0]) == (4, 1, 0)
    assert [label.get_text() for label in panel.get_xticklabels()] == ["2000-01-01", "2024-05-02", "2024-05-03"]


@given(st.lists(st.integers(1, 9000), min_size=1, max_size=5))
def test_peaks_are_the_maxima_of_the_whole_however_it_arrives(sizes):
    values, peaks = np.random.default_rng(0).random((sum(sizes), 2), np.float32), Peaks(2, 0.01)
    for first, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        peaks.add(first * 0.01, values[first : first + size])
    each = round(peaks.width / 0.01)
    assert len(peaks.values) <= MOST_COLUMNS and (each == 1 or len(peaks.values) > MOST_COLUMNS / 2)
    np.testing.assert_array_equal(peaks.values, [values[i : i + each].max(axis=0) for i in range(0, len(values), each)])
