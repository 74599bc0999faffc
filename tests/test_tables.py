import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.source import Source
from earmark.data.names import NameIndex
from earmark.data.output import as_text, from_text, write_rows
from earmark.errors import EarmarkError
from earmark.labels.truth import read_labels

CLEAN = 'fname,labels,fold\n007,"Möwe,None",1\nx/1e3.wav,Steller\'s Jay,2\nNA,NA,2\n'
EXPECTED = {"007": (("Möwe", "None"), 1), "x/1e3.wav": (("Steller's Jay",), 2), "NA": (("NA",), 2)}


def labels_of(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return {row.Index: (row.tags, row.fold) for row in read_labels(Source(tmp_path / "labels.csv")).itertuples()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace(",", ";").replace('"Möwe;None"', "Möwe, None"),
        CLEAN.replace(",", "\t").replace("Möwe\t", "Möwe,"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("fname,labels,fold", "File Name,CATEGORY,Fold"),
        CLEAN.replace("x/", "x\\").replace(",1\n", ",1.0\n"),
        f"My recordings, spring\n\n{CLEAN}",
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert labels_of(tmp_path, content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of file names"),
        ("7,dog\n", "no column of file names"),
        ("fname,colour\na,red\n", "no column of tags.*fname, colour"),
        ("fname,label,category\na,1,dog\n", "several columns"),
        ("fname,labels\n", "no rows"),
        ("fname,labels\na,dog,cat\n", "line 2: 3 cells"),
        ('fname,labels\na,"dog\nb,cat\n', "quote left open"),
        ("fname,labels,fold\na,dog,first\n", "line 2: fold must be a whole number, not 'first'"),
        ("fname,labels,fold\na,dog,1\na,dog,2\n", "listed again with another fold"),
    ],
)
def test_unclear_tables_name_the_cause(tmp_path, content, message):
    with pytest.raises(EarmarkError, match=message):
        labels_of(tmp_path, content)


def test_a_name_listed_twice_gets_both_tags_and_is_reported(tmp_path, capsys):
    assert labels_of(tmp_path, "fname,labels\na,dog\na,cat\n") == {"a": (("dog", "cat"), None)}
    assert "1 repeated name: a" in capsys.readouterr().err


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=6))
def test_mangled_tables_give_rows_or_one_line(tmp_path_factory, at, cut, noise):
    content = CLEAN.encode()
    try:
        assert labels_of(tmp_path_factory.getbasetemp(), content[:at] + noise + content[at + cut :])
    except EarmarkError as error:
        assert "\n" not in str(error)


def test_names_match_across_folders_extension_and_case():
    index = NameIndex(["audio/007.wav", "x/a.wav", "y/a.wav", "B.WAV", "c.wav", "c.mp3"])
    wanted = ["007", "x/a", "b.wav", "C:/clips/B.WAV", "c.mp3", "z/a.wav", "7"]
    assert [index.find(name) for name in wanted] == ["audio/007.wav", "x/a.wav", "B.WAV", "B.WAV", "c.mp3", None, None]
    with pytest.raises(EarmarkError, match=r"x/a\.wav, y/a\.wav"):
        index.find("a.wav")


def test_formulas_stay_text_in_spreadsheet_tables(tmp_path):
    write_rows(tmp_path / "t.csv", [("fname", "=1+1"), ("@a.wav", -0.5)])
    assert (tmp_path / "t.csv").read_text() == "fname,'=1+1\n'@a.wav,-0.5\n"


@given(st.text("'=+a-@", max_size=4))
def test_spreadsheet_text_reads_back_exactly(cell):
    assert from_text(as_text(cell)) == cell
