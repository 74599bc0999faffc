"""A model's output is told from a person's work, and only the former is ever replaced."""

import codecs
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from earmark import files
from earmark.cli import app
from earmark.data.destinations import check_outputs, write_output
from earmark.data.events import Event, audacity_text, events_text, raven_text
from earmark.data.fingerprint import fingerprint, rows_of
from earmark.data.written import EVENTS_FORM, is_untouched
from earmark.errors import EarmarkError
from helpers import recording, tone, write_audio

EVENTS = [Event(1.0, 2.5125, "Möwe", 0.9876), Event(4.25, 6.0, "fox", 0.5), Event(7.5, 9.0, "fox", 0.75)]
TABLES = {
    "events.csv": events_text({"a.wav": EVENTS}),
    "heard.csv": "fname,labels\na.wav,Möwe\nb.wav,fox\n",
    "a.Table.1.selections.txt": raven_text(EVENTS, (0, 8000), stamped=True),
    "a.txt": audacity_text(EVENTS),
}
RELEASED_RAVEN = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tAnnotation\tScore\n"
    "1\tSpectrogram 1\t1\t3.2\t3.9125\t0\t16000.0\tfox\t0.9911\n"
)
RELEASED_EVENTS = "fname,start,end,tag,score\na.wav,3.2,3.9125,fox,0.9911\n"


@pytest.fixture(autouse=True)
def fresh_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def written(name, text=None):
    write_output(path := Path("out", name), TABLES[name] if text is None else text, model_labels=True)
    return path


def made(name, text):
    files.write_whole(path := Path(name), text)
    return path


def earmark(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", TABLES)
def test_output_is_known_when_copied_or_saved_again_but_not_when_corrected(name, monkeypatch):
    path, text = written(name), TABLES[name]
    assert is_untouched(path) and is_untouched(made(f"elsewhere/renamed-{name}", text))
    path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").replace(",", ";").encode())
    assert is_untouched(path)
    for corrected in (text.replace("fox", "owl"), "".join(text.splitlines(True)[:-1])):
        assert not is_untouched(made(path, corrected)) and not is_untouched(made(f"elsewhere/{name}", corrected))
        with pytest.raises(EarmarkError, match="corrected"):
            check_outputs([path], forms={path: EVENTS_FORM})
    made(path, text)
    monkeypatch.setenv("EARMARK_CACHE", "another machine")
    assert is_untouched(shutil.copytree("out", Path("mailed")) / name)


def test_a_raven_table_is_known_alone_on_another_machine_and_after_raven_saved_it():
    table = pd.read_csv(io.StringIO(TABLES["a.Table.1.selections.txt"]), sep="\t").assign(**{"Delta Time (s)": 1.5})
    table = pd.concat([table.assign(View="Waveform 1"), table]).sort_values("Score").assign(**{"Begin File": "a.wav"})
    for name, saved in {"same": table, "notes": table.assign(Notes="sure"), "box": table.replace(8000, 900)}.items():
        path = made(f"{name}.txt", saved.to_csv(sep="\t", index=False, float_format="%.9f"))
        assert is_untouched(path) == (name == "same")


@given(st.lists(st.tuples(st.integers(0, 10**8), st.sampled_from(["a,b", "007x", 'a "b"', "Möwe"])), min_size=1))
def test_a_fingerprint_survives_a_german_spreadsheet_and_no_shift_of_a_millisecond(rows):
    text = events_text({"a.wav": [Event(start / 1e4, start / 1e4 + 1, tag, 0.5) for start, tag in rows]})
    table = pd.read_csv(io.StringIO(text))[::-1]
    saved, shifted = (t.to_csv(sep=";", decimal=",", index=False) for t in (table, table.assign(end=table.end + 1e-3)))
    original, *others = (fingerprint(rows_of(t)) for t in (text.encode(), saved.encode("utf-16"), shifted.encode()))
    assert [other == original for other in others] == [True, False]


def test_a_persons_table_stays_theirs_though_a_model_agrees_with_it():
    os.utime(labels := made("data/labels.csv", TABLES["heard.csv"]), (1e9, 1e9))
    written("heard.csv")
    written("quiet.txt", "")
    assert not is_untouched(labels) and not is_untouched(made("data/b.txt", ""))
    assert is_untouched(made("data/quiet.txt", ""))


def test_a_correction_that_restores_an_earlier_scan_is_a_correction():
    for earlier in ("", audacity_text(EVENTS[:1])):
        written("a.txt", earlier)
        assert not is_untouched(made(written("a.txt"), earlier))


def test_tables_that_no_journal_knows_are_known_by_their_form():
    timed = "fname,start,end,tag,score,time\na.wav,3.2,3.9125,fox,0.9911,2024-05-02T21:30:04.000+02:00\n"
    for name, text in {"old.txt": RELEASED_RAVEN, "old.csv": RELEASED_EVENTS, "timed.csv": timed}.items():
        assert is_untouched(made(name, text))
        for old, new in [("fox", "_background"), ("0.9911", ""), ("3.2", "3.200000000"), ("\n", "\r\n")]:
            assert not is_untouched(made(name, text.replace(old, new)))


@pytest.mark.parametrize("name", TABLES)
def test_a_confirmed_table_is_a_persons(name):
    path = written(name)
    assert earmark("confirm", path).output == "Confirmed 1 table\n"
    assert not is_untouched(path) and not is_untouched(made(f"copy/{name}", TABLES[name]))
    with pytest.raises(EarmarkError, match="confirmed"):
        check_outputs([path])


def test_a_correction_made_while_the_command_works_is_kept():
    check_outputs([path := written("a.txt")])
    made(path, "1\t2\tmine\n")
    written("a.txt")
    assert Path("out/a.txt.1.bak").read_text() == "1\t2\tmine\n"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("tag run in -o x.csv --heard in/../x.csv", "two outputs"),
        ("scan run in -o x --raven x", "both a file and a folder"),
        ("tag run in -o in/a.wav", "inputs"),
        ("tag run/m in -o run/m", "inputs"),
        ("tag run in -o run/oof.csv", "a run's own"),
        ("scan run in -o run/submission.csv", "a run's own"),
        ("tag run in -o truth.csv", "your own work"),
        ("scan run in -o truth.csv", "your own work"),
        ("scan run in -o in/events.csv", "your own work"),
        ("tag run in -o truth.csv/x/y.csv", "truth.csv is not a folder"),
        ("scan run in --timeline truth.csv", "truth.csv is not a folder"),
        ("tag run in -o in", "not a file"),
        ("tag run in -o .", "not a file"),
        (f"tag run in -o new/{'x' * 300}.csv", "too long"),
    ],
)
def test_a_bad_output_is_refused_before_the_model_is_opened(command, reason):
    for name in ("in/a.wav", "run/run.json", "run/oof.csv", "run/m", "truth.csv"):
        made(name, "fname,labels,fold\na.wav,owl,1\n")
    made("in/events.csv", RELEASED_EVENTS)
    before = sorted(Path().rglob("*"))
    with pytest.raises(EarmarkError, match=reason):
        earmark(*command.split())
    assert sorted(Path().rglob("*")) == before


def test_a_folder_that_refuses_files_is_named_before_the_work(monkeypatch):
    def refuse(*arguments, **options):  # permission bits do not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(EarmarkError, match=r"cannot write x\.csv: Permission denied"):
        check_outputs([Path("x.csv")])


def test_nightly_scripts_go_on_working_after_an_upgrade(beeps):
    write_audio(Path("in/a.wav"), recording(6, (2, 3, "low")))
    write_audio(Path("in/narrow.flac"), np.r_[np.zeros(8000), tone(300, rate=8000), np.zeros(8000)], 8000)
    made("data/sample_submission.csv", "fname,label\na.wav,low\n")
    write_audio(Path("data/test/a.wav"), tone(300))
    released = {"events.csv": RELEASED_EVENTS, "scores.csv": "fname,low\na.wav,1e-05\n", "s.csv": "fname,label\na,b\n"}
    for name, text in released.items():
        made(name, text)
    for _ in range(2):
        earmark("scan", beeps.folder, "in", "-o", "in/e.csv", "--raven", "in", "--audacity", "in", "--timeline", "in")
        earmark("scan", beeps.folder, "in", "-o", "events.csv")
        earmark("tag", beeps.folder, "in", "-o", "scores.csv", "--heard", "heard.csv")
        earmark("submit", beeps.folder, "data", "-o", "s.csv")
    assert {path.name[:-6]: path.read_text() for path in Path().rglob("*.bak")} == released
    assert all(map(is_untouched, [Path("in/e.csv"), Path("heard.csv"), *Path("in").glob("*.txt")]))
    assert list(pd.read_csv("events.csv").tag) == ["low", "low"]
    (high,) = pd.read_csv("in/narrow.Table.1.selections.txt", sep="\t")["High Freq (Hz)"]
    assert 300 < high <= 4000


def test_raven_takes_an_events_band_and_the_csv_does_not():
    events = [Event(1, 2, "a", 0.5, 300, 900), Event(1, 2, "a", 0.5, 3000, 9000), Event(1, 2, "a", 0.5)]
    table = pd.read_csv(io.StringIO(raven_text(events, (50, 4000))), sep="\t")
    assert table[["Low Freq (Hz)", "High Freq (Hz)"]].to_numpy().tolist() == [[300, 900], [3000, 4000], [50, 4000]]
    assert events_text({"x": events[:1]}) == "fname,start,end,tag,score\nx,1,2,a,0.5\n"


def test_a_rename_waits_for_a_reader_to_close_the_file_as_windows_demands(monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, Path.replace

    def refuse_twice(partial, path):
        if refusals:
            raise refusals.pop()
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", refuse_twice)
    assert made("progress.json", "{}").read_text() == "{}"
