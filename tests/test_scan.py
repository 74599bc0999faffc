"""Events in long recordings, and "none of these"."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
from matplotlib.image import imread

import earmark
from earmark.audio.source import Source
from earmark.data.events import Event, write_audacity, write_events
from earmark.errors import EarmarkError
from earmark.recipes.catalog import Catalog
from earmark.report.timeline import plot_timeline
from helpers import RATE, recording, run_earmark, tone, train_in_process, write_audio

EVENTS = [(3.2, 3.9, "low"), (10.0, 16.5, "high"), (19.4, 20.0, "middle")]


@pytest.fixture(scope="module")
def tagger(beeps):
    return earmark.Tagger.load(beeps.folder)


@pytest.fixture(scope="module")
def by_windows(beeps, tmp_path_factory):
    """A model that scores whole windows, as the papers' do."""
    plan = Catalog().plan("scratch", epochs=8, feature="logmel", windows="own")
    return earmark.Tagger.load(train_in_process(beeps.record.data, tmp_path_factory.mktemp("run"), plan, (1, 2)).folder)


def assert_found(events, expected):
    assert list(events.tag) == [tag for *_, tag in expected]
    np.testing.assert_allclose(events[["start", "end"]], [times for *times, _ in expected], atol=0.1)


@pytest.mark.parametrize("options", [{}, {"overlap": 0.75}, {"window": 2.0}])
def test_events_get_their_times_and_neighbouring_windows_merge(tagger, by_windows, options):
    assert_found(by_windows.scan(recording(20, *EVENTS), rate=RATE, **options), EVENTS)
    assert_found(tagger.scan(recording(20, *EVENTS), rate=RATE, **options), EVENTS)


def test_windows_do_not_depend_on_how_the_stream_is_cut(by_windows, tmp_path, monkeypatch):
    path = write_audio(tmp_path / "a.wav", recording(20, *EVENTS))
    whole = by_windows.scan(path)
    monkeypatch.setattr("earmark.audio.decode.BLOCK_SAMPLES", 7001)
    monkeypatch.setattr("earmark.tagging.window_scan.WINDOWS_AT_A_TIME", 3)
    pd.testing.assert_frame_equal(by_windows.scan(path), whole, atol=1e-3)


def test_level_makes_no_difference(tagger):
    loud = recording(20, *EVENTS)
    pd.testing.assert_frame_equal(tagger.scan(loud / 1000, rate=RATE), tagger.scan(loud, rate=RATE), atol=0.02)


def test_the_only_event_of_an_hour_is_found_at_59_minutes_in_flat_memory(tagger, tmp_path):
    peaks = []
    for minutes in (10, 60):
        with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1) as file:
            for minute in range(minutes):
                file.write(recording(60, (0, 1, "middle")) if minute == 59 else recording(60))
        tracemalloc.start()
        events = tagger.scan(tmp_path / "a.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert_found(events, [(3540, 3541, "middle")])
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    "samples",
    [np.zeros(5 * RATE), np.full(5 * RATE, 0.3), recording(5, hiss=0.003), tone(50, 5, level=0.002), np.ones(1)],
    ids=["silence", "offset", "hiss", "faint hum", "one sample"],
)
def test_silence_and_faint_hiss_are_none_of_these(tagger, by_windows, samples):
    for model, threshold in ((tagger, None), (by_windows, 0.01)):
        assert model.scan(samples, rate=RATE, threshold=threshold).empty and model.heard(samples, rate=RATE) == {
            "0": []
        }


def test_hiss_that_starts_late_or_changes_its_level_is_none_of_these(tagger, by_windows):
    samples = np.r_[np.zeros(RATE // 4), recording(4, hiss=0.003), recording(4, hiss=0.0003), recording(4, hiss=0.005)]
    for model, threshold in ((tagger, None), (by_windows, 0.01)):
        assert model.scan(samples, rate=RATE, threshold=threshold).empty
        assert model.heard(samples[: 4 * RATE], rate=RATE) == {"0": []}


def test_the_command_writes_files_that_crowsetta_reads(beeps, tmp_path):
    crowsetta = pytest.importorskip("crowsetta")
    write_audio(tmp_path / "in/site 1/a.flac", recording(20, *EVENTS))
    write_audio(tmp_path / "in/quiet.wav", recording(3))
    (tmp_path / "in/bad.wav").write_text("not audio")
    command = ["scan", beeps.folder, "in", "-o", "events.csv", "--raven", "r", "--audacity", "a", "--timeline", "t"]
    result = run_earmark(*command, cwd=tmp_path)
    assert result.returncode == 1 and result.stderr.startswith("earmark: cannot read bad.wav"), result.stderr
    table = pd.read_csv(tmp_path / "events.csv")
    assert list(table.columns) == ["fname", "start", "end", "tag", "score"] and set(table.fname) == {"site 1/a.flac"}
    assert_found(table, EVENTS)
    raven = crowsetta.formats.bbox.Raven.from_file(tmp_path / "r/site 1/a.Table.1.selections.txt").to_bbox()
    assert [(box.onset, box.offset, box.label) for box in raven] == list(
        zip(table.start, table.end, table.tag, strict=True)
    )
    labels = crowsetta.formats.seq.AudSeq.from_file(tmp_path / "a/site 1/a.txt")
    assert (list(labels.start_times), list(labels.labels)) == (list(table.start), list(table.tag))
    assert (tmp_path / "a/quiet.txt").read_text() == "" and imread(tmp_path / "t/site 1/a.png").std() > 0.1

    (tmp_path / "a/quiet.txt").write_text("1\t2\tmy correction\n")
    again = run_earmark(*command[:5], "--audacity", "a", cwd=tmp_path)
    assert (
        "quiet.txt may hold your corrections" in again.stderr and "correction" in (tmp_path / "a/quiet.txt").read_text()
    )


def test_the_timeline_puts_a_sound_and_its_event_at_the_same_time(tagger, tmp_path):
    path = write_audio(tmp_path / "a.wav", recording(200, (150, 151, "high")))
    found = tagger.finder()(Source(path), "a")
    found = found._replace(events=[Event(150, 151, "high"), Event(10, 11, "$x$")])
    lanes, below, _ = plot_timeline(Source(path), found, tagger.plan.features[0]).axes
    bars, (mesh,), curve = lanes.collections[0], below.collections, found.curves[0]
    above = np.flatnonzero(curve.scores >= curve.threshold) * curve.step
    assert above[[0, -1]] == pytest.approx([150, 151], abs=0.3) and found.seconds == pytest.approx(200)
    assert lanes.lines[0].get_ydata()[0] == curve.threshold and lanes.get_yticklabels()[3].get_text() == r"\$x\$ (1)"
    loud = np.flatnonzero(mesh.get_array().max(axis=0) > mesh.get_array().max() - 3)
    assert mesh.get_coordinates()[0, loud[[0, -1]], 0].tolist() == pytest.approx([150, 151], abs=0.3)
    assert bars.get_paths()[0].vertices[0, 0] == 150


def test_tags_stay_text_in_event_files(tmp_path):
    write_events(tmp_path / "e.csv", {"@a.wav": [Event(1, 2, "=1+1", 0.5)]})
    write_audacity(tmp_path / "a.txt", [Event(1, 2, "two\twords")])
    assert (tmp_path / "e.csv").read_text().endswith("'@a.wav,1,2,'=1+1,0.5\n")
    assert (tmp_path / "a.txt").read_text() == "1.000000\t2.000000\ttwo words\n"


@pytest.mark.parametrize("option", [{"window": 0}, {"window": np.nan}, {"overlap": 1}, {"threshold": 2}])
def test_impossible_options_are_refused(tagger, option):
    with pytest.raises(EarmarkError, match=next(iter(option))):
        tagger.scan(recording(1), rate=RATE, **option)
