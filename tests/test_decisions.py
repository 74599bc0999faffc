import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.data.decisions import (
    Decision,
    DecisionFile,
    EventKey,
    decisions_path,
    holds_decisions,
    read_decisions,
    write_decisions,
)
from earmark.errors import EarmarkError

OWL, FOX = Decision("a.wav", 1.0, 2.0, "owl", True), Decision("a.wav", 3.0, 4.0, "fox", False)
NAMES = st.sampled_from(["007", "NA", "=1+1", "<b>x</b>", "Möwe", "a/b", "Gunshot, gunfire", 'say "hi"', "a;b"])
SPANS = st.just((None, None)) | st.lists(st.integers(0, 10**9).map(lambda n: n / 1e4), min_size=2, max_size=2)


@given(st.lists(st.tuples(NAMES, SPANS, NAMES, st.booleans(), st.none() | st.floats(-1, 1), st.none() | NAMES)))
def test_decisions_read_back_exactly(tmp_path_factory, rows):
    path, decisions = tmp_path_factory.mktemp("decisions") / "d.csv", []
    for name, span, tag, accepted, score, old_tag in rows:
        span = span if span[0] is None else sorted(span)
        decisions.append(Decision(name, *span, tag, accepted, score, old_tag and EventKey(name, *span, old_tag)))
    write_decisions(path, decisions)
    assert read_decisions(path) == decisions and holds_decisions(path)


def test_a_spreadsheets_copy_keeps_its_notes(tmp_path):
    path = tmp_path / "d.csv"
    path.write_bytes("\ufeffFname;Start;End;Tag;Decision;Notes\r\na.wav;1,0;2;owl;Accepted;très loin\r\n".encode())
    DecisionFile(path).change({FOX.key: [FOX]})
    assert read_decisions(path) == [OWL._replace(remarks=(("Notes", "très loin"),)), FOX]


def test_two_writers_keep_each_others_decisions(tmp_path):
    first, second = DecisionFile(tmp_path / "d.csv"), DecisionFile(tmp_path / "d.csv")
    first.change({OWL.key: [OWL]})
    second.change({FOX.key: [FOX]})
    assert read_decisions(first.path) == [OWL, FOX]
    first.change({OWL.key: []})
    assert read_decisions(first.path) == [FOX]


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    file = DecisionFile(tmp_path / "d.csv")
    file.change({OWL.key: [OWL]})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        file.change({FOX.key: [FOX]})
    assert read_decisions(file.path) == [OWL] and list(file.by_event) == [OWL.key]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.wav,1,2,owl,maybe", "accepted or rejected"),
        ("a.wav,2,1,owl,accepted", "no stretch"),
        ("a,1,x,o,accepted", "x"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    (tmp_path / "d.csv").write_text(f"fname,start,end,tag,decision\n{row}\n")
    with pytest.raises(EarmarkError, match=f"line 2.*{message}"):
        read_decisions(tmp_path / "d.csv")


def test_decisions_lie_beside_their_events(tmp_path):
    (tmp_path / "site.1").mkdir()
    assert decisions_path(tmp_path / "may.csv") == tmp_path / "may.decisions.csv"
    assert decisions_path(tmp_path / "site.1") == tmp_path / "site.1.decisions.csv"
