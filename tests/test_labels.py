"""Label files as people and other tools write them: each is read rightly, or refused with the way out."""

import cProfile
import datetime
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.data.destinations import write_output
from earmark.data.events import Event, raven_text
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.labels.choices import Choices
from earmark.labels.reading import read_annotations, read_data
from earmark.labels.table import Label, LabelTable
from earmark.recipes.catalog import Catalog
from earmark.runs.run import Run
from helpers import run_earmark, write_audio, write_beeps, write_tones

openpyxl = pytest.importorskip("openpyxl")

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
SITES = {"north/a.wav": 30, "south/b.wav": 30}
OWL, FOX = ("north/a.wav", 2, 3, "owl"), ("south/b.wav", 10, 11.5, "fox")


def raven(columns, *rows):
    lines = ["\t".join(map(str, [1, "Spectrogram 1", 1, *row[:2], 300, 2000, *row[2:]])) for row in rows]
    return "\n".join(["\t".join([RAVEN, *columns]), *lines]) + "\n"


def arrange(folder, files):
    """Each file is seconds of audio, text, or a workbook's rows by sheet."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int):
            write_audio(path, np.random.default_rng(list(name.encode())).normal(0, 0.1, content * 1000), 1000)
        elif isinstance(content, str):
            path.write_text(content, "utf-8")
        else:
            book = openpyxl.Workbook()
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path)
    return folder


def read(folder, files, columns=None, tables=None):
    return read_data([arrange(folder, files)], Choices.parse(columns, tables))


def rows(table):
    return {(table.paths.get(label.recording, label.recording), *label[1:4]) for label in table.labels}


def notes(table):
    return " ".join(table.notes)


def event_table(header, name="survey.csv", first="a.wav,2,3,owl", second="b.wav,10,11.5,fox"):
    return {name: f"{header}\n{first}\n{second}\n"}


def each(suffix, first, second):
    return {f"north/a{suffix}": first, f"south/b{suffix}": second}


BIRDNET = ["Common Name", "Species Code", "Confidence", "Begin Path", "File Offset (s)"]
HEADERS = [
    "filename,onset_s,offset_s,label",
    "fname,Start (s),End (s),label",
    "file,begin,stop,Species",
    "Recording,time_start,time_end,Common name",
    "AudioFile,StartTime,EndTime,Class",
    "Sound file,from [sec],to [sec],Call type",
    "path,t_min,t_max,event",
    "Aufnahme,Start,End,Species",
    "Audio file name,Start of call,End of call,Species heard",
    "File,Vocalisation start (min:sec),Vocalisation end (min:sec),Sp.",
    "File,Start in recording (s),End in recording (s),Label(s)",
]
SAME_EVENTS = {
    **{header: event_table(header) for header in HEADERS},
    "labels.csv": event_table(HEADERS[0], "labels.csv"),
    "duration": event_table("file,start,duration,label", first="a,2,1,owl", second="b,10,1.5,fox"),
    "milliseconds": event_table("file,start_ms,End (ms),label", first="a,2000,3000,owl", second='b,10000,"11,500",fox'),
    "units in cells": event_table("file,start,end,label", first="a,2 s,3000 ms,owl", second="b,0:10,11.5s,fox"),
    "mm.ss": event_table("file,start (mm.ss),duration,label", first="a,0.02,1,owl", second="b,0.1,1.5,fox"),
    "R's write.table": {"s.txt": '"file" "start" "end" "label"\n"1" "a.wav" 2 3 "owl"\n"2" "b.wav" 10 11.5 "fox"'},
    "whole rows in one cell": {"s.csv": '"file,start,end,label"\n"a,2,3,owl"\n"b,10,11.5,fox"'},
    "whole rows in column A": {"s.xlsx": {"S": [["file;start;end;label"], ["a;2;3;owl"], ["b;10;11,5;fox"]]}},
    "typed ranges": each(".txt", "0:02 - 0:03 owl", "0:10-0:11.5 fox"),
    "scan": event_table(
        "fname,start,end,time,tag,score",
        first="north/a.wav,2,3,2026-05-01T05:00:02,owl,0.9",
        second="south/b.wav,10,11.5,,fox,0.8",
    ),
    "one-hot": event_table("file,start_time,end_time,owl,fox", first="a,2,3,1,0", second="b,10,11.5,0,1"),
    "DCASE": {"meta/x.tsv": "filename\tonset\toffset\tevent_label\na.wav\t2\t3\towl\nb.wav\t10\t11.5\tfox\n"},
    "DCASE without header": {"meta.txt": "north/a.wav\tpark\t2\t3\towl\tm\nsouth/b.wav\tpark\t10\t11.5\tfox\tm\n"},
    "Kaleidoscope": event_table(
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,DATE,TIME,AUTO ID,MANUAL ID",
        first=r"D:\x,north,a.wav,2,1,2026-05-01,05:00:02,bat,owl",
        second=r"D:\x,south,b.wav,10,1.5,2026-05-01,05:00:10,fox,",
    ),
    "BirdNET's CSV": event_table(
        "Start (s),End (s),Scientific name,Common name,Confidence,File",
        first="2,3,Strix aluco,owl,0.9,/mnt/card/a.wav",
        second="10,11.5,Vulpes vulpes,fox,0.9,/mnt/card/b.wav",
    ),
    "workbook": {
        "Field notes.xlsx": {
            "About": [["Spring survey"], ["By", "Jo"]],
            "Events": [
                ["Owls and foxes"],
                [],
                [None, "File", "Start", "End", "Species"],
                [None, "a", 2, datetime.time(0, 0, 3), "owl"],
                [None, "b.wav", datetime.timedelta(seconds=10), 11.5, "fox"],
            ],
        }
    },
    "a table in each folder": {
        "north/annotations.csv": "fname,start,end,label\na.wav,2,3,owl",
        "south/notes.tsv": "fname\tstart\tend\tlabel\nb.wav\t10\t11.5\tfox",
    },
    "a table for each": each(".csv", "start,end,label\n2,3,owl", "Onset;Offset;Species\n10;11,5;fox"),
    "Audacity": each(".audacity.txt", "2\t3\towl", "10\t11.5\tfox"),
    "Audacity with scores": each(".txt", "2\t3\towl\t0.41", "10 11.5 fox 0.55"),
    "Audacity with headers": each(".wav.txt", "start\tend\tlabel\n2\t3\towl", "Anfang Ende Art\n10\t11.5\tfox"),
    "a folder of labels": {"labels/north/a_labels.txt": "2\t3\towl", "labels/b.txt": "10\t11.5\tfox"},
    "Sonic Visualiser": each(".csv", "2.0,1,1.0,owl", "10.0,11.5,300,2000,fox"),
    "Sonic Visualiser's header": each(".csv", "TIME,VALUE,DURATION,LABEL\n2,0,1,owl", "10,1.5,fox"),
    "Raven": each("_raven.txt", raven(["Species"], (2, 3, "owl")), raven(["Annotation"], (10, 11.5, "fox"))),
    "BirdNET": each(
        ".BirdNET.selection.table.txt",
        raven(BIRDNET, (2, 3, "owl", "tawowl1", 0.9, r"D:\card\a.wav", 2)),
        raven(BIRDNET, (10, 11.5, "fox", "redfox", 0.9, "/card/renamed.wav", 10)),
    ),
}


@pytest.mark.parametrize("kind", SAME_EVENTS)
def test_events_in_any_form_are_events_and_sites_are_never_tags(tmp_path, kind):
    table = read(tmp_path, SITES | SAME_EVENTS[kind])
    assert rows(table) == {OWL, FOX} and table.layout == "annotations"
    for name in SITES:
        (tmp_path / name).unlink()
    if "Aufnahme" not in kind:
        events = read_annotations(tmp_path).events()
        assert sorted(event[:3] for found in events.values() for event in found) == [OWL[1:], FOX[1:]]


CLIPS = {"audio/fold1/a.wav": 4, "audio/fold2/b.wav": 4}
SAME_CLIPS = {
    "ESC-50": {
        "meta/esc50.csv": "filename,fold,target,category,esc10,take\na.wav,1,0,owl,True,A\nb.wav,2,1,fox,False,A"
    },
    "UrbanSound8K": {
        "metadata/UrbanSound8K.csv": "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
        "a.wav,7,0,4,1,1,3,owl\nb.wav,8,58.5,62.5,1,2,2,fox"
    },
    "one-hot": {"labels.csv": "fname,bird,owl,fox,notes\na,0,1,0,far\nb,0,0,x,"},
    "BirdCLEF": {"train.csv": "primary_label,secondary_labels,type,filename\nowl,[],['call'],a.wav\nfox,[],[],b.wav"},
    "a time of day": {"labels.csv": "fname,labels,time\na,owl,05:00\nb,fox,00:15"},
    "a Unix time": {"labels.csv": "fname,labels,timestamp\na,owl,1714539600\nb,fox,1714539900"},
    "seconds and weather": {"labels.csv": "fname,labels,seconds,temp,humidity\na,owl,4,2,80\nb,fox,4.0,3,75"},
    "spaces": {"list.txt": "a.wav owl\nb.wav fox"},
    "ticks": {"labels.csv": "file,owl,fox,done\na,\u2713,,x\nb,,\u2713,x"},
    "present or not": {"labels.csv": "file,species,present\na,owl,1\na,fox,0\nb,owl,no\nb,fox,yes"},
    "other species": {"labels.csv": "file,species,other species\na,owl,\nb,,fox"},
    "no header": {"list.csv": "a.wav,owl\nb.wav,fox"},
    "a date and a length": {"labels.csv": "id,date,time,duration,tags\na,1/5/26,05:00,4,owl\nb,1/5/26,06:00,4,fox"},
    "a note of two lines": {"labels.csv": 'fname,labels,notes\na,owl,"far,\nand faint, too"\nb,fox,'},
}


@pytest.mark.parametrize("kind", SAME_CLIPS)
def test_clip_tables_of_other_tools(tmp_path, kind):
    expected = {("audio/fold1/a.wav", None, None, "owl"), ("audio/fold2/b.wav", None, None, "fox")}
    assert rows(read(tmp_path, CLIPS | SAME_CLIPS[kind])) == expected


def test_audioset(tmp_path):
    text = "# Segments csv\n# num_ytids=2\n# YTID, start_seconds, end_seconds, positive_labels\n"
    text += '--PJHxphWEs, 30.000, 40.000, "/m/09x0r,/t/dd00088"\n--ZhevVpy1s, 0.000, 10.000, "/m/012xff"\n'
    files = {"Y--PJHxphWEs.wav": 10, "--ZhevVpy1s_0.000_10.000.wav": 10, "segments.csv": text}
    clips = load_corpus(arrange(tmp_path, files)).clips
    assert [(clip.tags, clip.source.span) for clip in clips] == [
        (("/m/09x0r", "/t/dd00088"), None),
        (("/m/012xff",), None),
    ]


def test_cut_clips_starting_at_zero_are_whole_clips(tmp_path):
    text = "fname,start,end,label\na.wav,0,10,dog\nb.wav,30,40,owl\nc.wav,30,40,owl\nd.wav,0,10,dog\n"
    clips = load_corpus(arrange(tmp_path, {f"{name}.wav": 10 for name in "abcd"} | {"labels.csv": text})).clips
    assert [f"{clip.name} {clip.tags[0]}" for clip in clips] == ["a.wav dog", "b.wav owl", "c.wav owl", "d.wav dog"]


def test_a_ditto_mark_in_ravens_notes_loses_no_event(tmp_path):
    events = [(2, 3, "owl", "far"), (6, 7, "owl", '"'), (12, 13, "fox", ""), (18, 19, "fox", '"'), (24, 25, "owl", "")]
    for count in (3, 5):
        table = read(tmp_path, {"a.wav": 30, "a.txt": raven(["Species", "Notes"], *events[:count])})
        assert rows(table) == {("a.wav", *event[:3]) for event in events[:count]}


@pytest.mark.parametrize("remarks", [("faint", "clear"), ("", "")])
def test_species_are_taken_beside_an_annotation_and_it_is_said(tmp_path, remarks):
    text = raven(["Annotation", "Species"], (2, 3, remarks[0], "owl"), (10, 11, remarks[1], "fox"))
    table = read(tmp_path, {"a.wav": 30, "a.txt": text})
    assert table.tags == ["fox", "owl"] and "labels=Species" in table.read_from
    assert ("not Annotation" in notes(table)) == any(remarks)


def test_recordings_of_one_name_are_told_apart_by_their_site(tmp_path):
    events = [(2, 3, "owl", r"D:\survey\north\0500.wav", 2), (40, 41, "fox", r"D:\survey\south\0500.wav", 10)]
    files = {"north/0500.wav": 30, "all.selections.txt": raven(["Species", "Begin Path", "File Offset (s)"], *events)}
    table = read(tmp_path, files)
    assert rows(table) == {("north/0500.wav", 2, 3, "owl")}
    assert table.skipped == {"D:/survey/south/0500.wav": "the file is missing"}
    assert rows(read(tmp_path, {"south/0500.wav": 30})) == rows(table) | {("south/0500.wav", 10, 11, "fox")}


@pytest.mark.parametrize("later", [[], [(50, 51, "fox", "b.wav", "b.wav", 20)]])
def test_a_selection_over_two_files_is_in_both(tmp_path, later):
    columns = ["Species", "Begin File", "End File", "File Offset (s)"]
    text = raven(columns, (27, 36, "owl", "a.wav", "b.wav", 27), *later)
    expected = {("a.wav", 27, 30, "owl"), ("b.wav", 0, 6, "owl"), *([("b.wav", 20, 21, "fox")] if later else [])}
    assert rows(read(tmp_path, {"a.wav": 30, "b.wav": 30, "all.selections.txt": text})) == expected
    if later:
        assert rows(read_annotations(tmp_path / "all.selections.txt")) == expected


def test_ravens_tables_of_a_recording_add_up_and_an_empty_one_means_no_event(tmp_path):
    files = {
        f"a.Table.{n}.selections.txt": raven(["Annotation"], (n, n + 1, tag)) for n, tag in ((1, "dog"), (2, "owl"))
    }
    table = read(tmp_path, files | {"a.wav": 9, "b.wav": 9, "c.wav": 9, "b.Table.1.selections.txt": raven([])})
    assert rows(table) == {("a.wav", 1, 2, "dog"), ("a.wav", 2, 3, "owl"), ("b.wav", None, None, "")}
    assert table.events()["b.wav"] == [] and table.skipped == {"c.wav": "it has no annotations"}


def test_background_is_no_tag_and_tags_that_look_alike_are_pointed_out(tmp_path):
    text = "fname,labels\na,NA\nb,dog\nc,_background\nd,Dog\ne,Mo\u0308we\nf,M\u00f6we"
    corpus = load_corpus(arrange(tmp_path, {f"{name}.wav": 1 for name in "abcdef"} | {"labels.csv": text}))
    assert corpus.tags == ["Dog", "M\u00f6we", "NA", "dog"] and corpus.clips[2].tags == ()
    assert "Dog and dog" in corpus.notes[0]


def test_a_folder_with_a_comma_is_two_tags_only_if_both_are_folders(tmp_path):
    files = {f"{name}/1.wav": 1 for name in ("Gunshot, gunfire", "fox", "owl", "owl,fox")}
    tags = [clip.tags for clip in load_corpus(arrange(tmp_path, files)).clips]
    assert tags == [("Gunshot, gunfire",), ("fox",), ("owl",), ("owl", "fox")]


@pytest.mark.parametrize(
    ("files", "message", "columns"),
    [
        (event_table("file,start,end,Art"), "no column of tags.*--column labels=.*Art", {"labels": "art"}),
        (event_table("file,Anfang (s),Ende (s),label"), r"times in Anfang \(s\)", ["start=Anfang (s)", "end=Ende (s)"]),
        (event_table("file,von,bis,label"), "may have times in von, bis", ["start=von", "end=bis"]),
        (event_table("file,start,Schluss,label"), "no clear start and end", ["end=Schluss"]),
        (
            event_table("file,start,end,class,species", first="a,2,3,bird,owl", second="b,10,11.5,mammal,fox"),
            "--column labels=class or --column labels=species",
            ["labels=species"],
        ),
        (
            event_table("Datei,von,bis,Art"),
            "no column of tags.*Datei, von, bis, Art",
            ["labels=Art", "start=von", "end=bis"],
        ),
    ],
)
def test_an_ambiguous_table_stops_with_the_flag_that_settles_it(tmp_path, files, message, columns):
    with pytest.raises(EarmarkError, match=message):
        read(tmp_path, SITES | files)
    assert rows(read(tmp_path, {}, columns)) == {OWL, FOX}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            event_table(HEADERS[0], first="a,2000,3000,owl", second="b,10000,11000,fox"),
            "start after their recordings end",
        ),
        (event_table("file,start_sample,end_sample,label"), "times in start_sample"),
        (event_table(HEADERS[0], first="a,2,3,owl", second="a,,,fox"), "line 3: fox has no times"),
        (event_table(HEADERS[0], first="a,2,3,owl", second='b,1,"1,200",fox'), "line 3: 1,200 could be"),
        ({"labels.csv": 'fname,labels,notes\na,dog,\nb,owl,"faint\nc,owl,\nd,fox,\n'}, "line 3: .* quote left open"),
        ({"labels.csv": 'fname,labels,notes\na,dog,"\nb,owl,"\n'}, "line 2: .* quote left open"),
        ({"north/a.txt": "n/a\t3\towl\n5\t6\towl"}, "line 1: a time must be"),
        (event_table(HEADERS[0], first="a,2,3,#N/A"), "line 2: #N/A is a spreadsheet's error"),
        (each(".txt", raven(["Annotation"], (2, 3, "#N/A")), ""), "line 2: #N/A is a spreadsheet's error"),
        (
            {"s.xlsx": {"S": [["File", "Species"], ["a", "owl"], ["b", "#N/A"]]}},
            "line 3: #N/A is a spreadsheet's error",
        ),
        ({"s.xlsx": {"S": [["File", "Species"], ["a", "owl"], ["b", "=B2"]]}}, "line 3: #CALC! is a spreadsheet's"),
        ({"s.csv": "file,labels,notes\na,owl,fox\nb,fox,\nc,owl,"}, "line 2: the tag fox is under notes"),
        (event_table(HEADERS[0], second='b,5,6,""""'), "line 3: . is a ditto mark"),
        (event_table("file,start,duration,label", first="a,2,800,owl", second="b,9,900,fox"), "far longer than"),
        (event_table("file,when,label", first="a,1:02-1:03,owl", second="b,1:10-1:12,fox"), "has times in when"),
        (event_table("file,Zeit,label", first="a,0:02,owl", second="b,1:10,fox"), "has times in Zeit"),
        (event_table("file,minute,label", first="a,0,owl", second="b,1,fox"), "has times in minute"),
        ({"s.csv": "file,date,time in recording,label\na,1/5/26,0:02,owl"}, "has times in time in recording"),
        ({"s.csv": "file,owl,fox,bat\na,1,0,0\nb,?,1,1\nc,0,0,1"}, "line 3: owl must be 1 or 0"),
        ({"s.csv": "file,label,correct\na,owl,yes\nb,fox,"}, "line 3: correct must be yes or no"),
        ({"annotations.json": "[]"}, "a format that earmark does not read"),
        ({"north/a_JS.txt": "2\t3\towl"}, "is named after no recording"),
        ({"north/a.TextGrid": "File type"}, "a format that earmark does not read"),
        ({"survey.xlsx": "not a workbook"}, "cannot be read as a spreadsheet"),
        (each(".txt", "Anfang_ms Ende_ms Art\n2\t3\towl", "10\t11.5\tfox"), "only 1 of the 2 recordings"),
    ],
)
def test_what_cannot_be_read_stops_and_never_leaves_the_sites_as_tags(tmp_path, files, message):
    with pytest.raises(EarmarkError, match=message):
        read(tmp_path, SITES | files)
    assert read(tmp_path, {}, ["labels="]).tags == ["north", "south"]


def test_two_tables_that_differ_need_a_choice_and_the_other_is_named(tmp_path):
    files = SITES | event_table(HEADERS[0], "new.csv") | event_table(HEADERS[0], "old.csv", "a.wav,5,6,owl")
    with pytest.raises(EarmarkError, match=r"differ on north/a\.wav.*--table"):
        read(tmp_path, files)
    table = read(tmp_path, {}, tables=tmp_path / "new.csv")
    assert rows(table) == {OWL, FOX} and "old.csv (it was not chosen" in notes(table)
    for choice, message in (({"tables": "nwe.csv"}, "no table nwe"), ({"columns": ["fold=x"]}, "column x")):
        with pytest.raises(EarmarkError, match=message):
            read(tmp_path, {}, **{"tables": "new.csv"} | choice)


def test_worksheets_that_are_both_chosen_add_up(tmp_path):
    header = ["File", "Start", "End", "Species"]
    book = {"Owls": [header, ["a", 2, 3, "owl"]], "Foxes": [header, ["a", 5, 6, "fox"]]}
    with pytest.raises(EarmarkError, match="both chosen add up"):
        read(tmp_path, SITES | {"s.xlsx": book}, tables="s.xlsx")
    assert rows(read(tmp_path, {}, tables=["s.xlsx[Owls]", "s.xlsx[Foxes]"])) == {OWL, ("north/a.wav", 5, 6, "fox")}


def test_a_worksheets_times_and_names_are_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["File", "Start", "End", "Species"], [7, datetime.time(0, 2), datetime.time(1, 30), "owl"]):
        book.active.append(row)
    for cell, shown_as in zip(book.active[2], ["000", "h:mm", "hh:mm"], strict=False):
        cell.number_format = shown_as
    book.save(tmp_path / "survey.xlsx")
    assert rows(read(tmp_path, {"007.wav": 200})) == {("007.wav", 2, 90, "owl")}


def test_a_selection_that_is_marked_wrong_is_no_event(tmp_path):
    files = {"a.wav": 30, "a.txt": raven(["Species", "Correct?"], (2, 3, "owl", "y"), (5, 6, "owl", "n"))}
    assert rows(read(tmp_path, files)) == {("a.wav", 2, 3, "owl"), ("a.wav", 5, 6, "")}
    assert rows(read(tmp_path, {}, ["present="])) == {("a.wav", 2, 3, "owl"), ("a.wav", 5, 6, "owl")}


@pytest.mark.parametrize("place", ["Site,north,south", "path,north/0500.wav,south/0500.wav"])
def test_a_column_of_sites_tells_files_of_one_name_apart(tmp_path, place):
    text = "{},file,label\n{},0500.wav,owl\n{},0500.wav,fox".format(*place.split(","))
    table = read(tmp_path, {"north/0500.wav": 1, "s.csv": text})
    assert rows(table) == {("north/0500.wav", None, None, "owl")} and list(table.skipped) == ["south/0500.wav"]
    assert rows(read(tmp_path, {"south/0500.wav": 1})) == rows(table) | {("south/0500.wav", None, None, "fox")}


def test_a_location_that_is_no_folder_does_not_split_a_clip(tmp_path):
    table = read(tmp_path, {"a.wav": 1, "labels.csv": "fname,labels,location\na.wav,owl,left\na.wav,fox,right"})
    assert [(label.recording, label.tag) for label in table.labels] == [("a.wav", "owl"), ("a.wav", "fox")]


def test_tags_that_differ_only_in_their_spaces_are_one_and_a_dash_is_pointed_out(tmp_path):
    text = "fname,labels\na,barn owl\nb,barn\u00a0owl\nc,barn  owl\nd,-\ne,_Background"
    table = read(tmp_path, {f"{name}.wav": 1 for name in "abcde"} | {"labels.csv": text})
    assert table.tags == ["-", "barn owl"] and "stands for no tag: -" in notes(table)


def test_times_without_tags_never_leave_the_sites_as_tags(tmp_path):
    assert read(tmp_path, SITES | event_table(HEADERS[0], first="a,2,3,", second="b,5,6,")).tags == []


def test_what_people_recorders_and_drives_leave_among_the_tags_folders_is_ignored(tmp_path):
    litter = {"$RECYCLE.BIN/x/c.wav": 1, "S4A_Summary.txt": "DATE,TIME,TEMP(C),#FILES\n2026-May-01,05:00:00,11.2,1"}
    litter["README.txt"] = "a.wav, recorded by Jo\nb.wav, recorded by Al"
    litter["metadata.csv"] = "file,weather,observer\na.wav,rain,Jo\nb.wav,dry,Al"
    assert read(tmp_path, SITES | litter).tags == ["north", "south"]


def test_unused_tables_are_named_and_a_readme_is_not(tmp_path):
    extras = {"README.txt": "Owls, foxes and so on.\n2 sites", "licences.csv": "fname,license\na.wav,CC0"}
    table = read(tmp_path, SITES | extras | {"birds.csv": "code,name\ntawowl,owl"})
    assert table.tags == ["north", "south"] and "licences.csv" in notes(table) and "birds.csv" in notes(table)
    table = read(tmp_path, event_table(HEADERS[0], "labels.csv") | {"north/a.txt": "5\t6\tcat"})
    assert rows(table) == {OWL, FOX} and "a.txt" in notes(table) and "README" not in notes(table)


def test_a_run_and_scores_among_the_tags_folders_are_no_labels(tmp_path):
    run = {"runs/x/run.json": "{}", "runs/x/suspects.csv": "fname,labels\nnorth/a.wav,owl\nsouth/b.wav,fox"}
    run["runs/x/checked.csv"] = "fname,start,end,tag\nnorth/a.wav,2,3,owl"
    table = read(tmp_path, SITES | run | {"scores.csv": "fname,north,south\nnorth/a.wav,0.9,0.1"})
    assert table.tags == ["north", "south"] and "runs/" not in notes(table) and str(tmp_path) not in notes(table)


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["File", "Start", "End", "Species"], ["a", 2, 3, "owl"], ["b", 10, 11]):
        book.active.append(row)
    book.active.merge_cells("D2:D3")
    book.save(tmp_path / "survey.xlsx")
    assert rows(read(tmp_path, SITES)) == {OWL, ("south/b.wav", 10, 11, "owl")}


def test_a_few_events_past_the_end_are_named(tmp_path):
    text = "fname,start,end,label\na,2,3,owl\nb,10,11.5,fox\nb,31,32,fox"
    table = read(tmp_path, SITES | {"labels.csv": text})
    assert rows(table) == {OWL, FOX} and "line 4 starts at 31 s" in notes(table)


def test_a_scans_output_is_not_truth_until_it_is_corrected(tmp_path):
    arrange(tmp_path, SITES)
    for name in ("north/a", "south/b"):
        text = raven_text([Event(2.0, 3.0, "dog", 0.9)], (0, 500), stamped=True)
        write_output(tmp_path / f"{name}.Table.1.selections.txt", text, model_labels=True)
    with pytest.raises(EarmarkError, match="a model's output that nobody has corrected"):
        read(tmp_path, {})
    assert read_annotations(tmp_path, keep_outputs=True).tags == ["dog"]
    assert read_annotations(tmp_path / "north/a.Table.1.selections.txt").tags == ["dog"]
    corrected = tmp_path / "north/a.Table.1.selections.txt"
    corrected.write_text(corrected.read_text().replace("dog", "owl"))
    assert rows(read(tmp_path, {})) == {OWL}
    table = read(tmp_path, {"south/b.txt": "10\t11.5\tfox"})
    assert rows(table) == {OWL, FOX} and "b.Table.1.selections.txt (it is a model's output" in notes(table)


def test_a_scan_that_found_nothing_has_no_events(tmp_path):
    arrange(tmp_path, {"events.csv": "fname,start,end,time,tag,score\n"})
    assert read_annotations(tmp_path / "events.csv").events() == {}


TEXT = st.text("ab,;'\"=[] \u00e9-", min_size=1, max_size=6).map(lambda text: " ".join(text.split()))
TEXT = TEXT.filter(lambda text: text not in ("", '"'))
TIMES = st.tuples(st.integers(0, 10**7), st.integers(0, 10**4)).map(lambda pair: (pair[0] / 1000, sum(pair) / 1000))


@given(st.lists(st.tuples(TEXT, st.none() | TIMES, TEXT | st.just("")), min_size=1, max_size=5), st.booleans())
def test_what_is_written_reads_back(tmp_path_factory, drawn, noisy):
    labels = [
        Label(f"{name}{place}.wav", *(span or (None, None)), tag, "", fold=place, group=name, noisy=noisy)
        for place, (name, span, tag) in enumerate(drawn)
    ]
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_text(LabelTable("", labels).as_csv(), "utf-8")
    assert [(*label[:4], *label[-3:]) for label in read_annotations(path).labels] == [
        (*label[:4], *label[-3:]) for label in labels
    ]


def test_the_command_shows_and_writes_the_labels_and_spares_its_input(tmp_path):
    data = arrange(tmp_path / "data", SITES | event_table("file,start,end,Art") | {"c.wav": 1})
    result = run_earmark("labels", data, "--column", "labels=Art", "-o", tmp_path / "out.csv")
    assert "survey.csv (fname=file, start, end, labels=Art)" in result.stdout and "c.wav" in result.stderr
    expected = "fname,start,end,labels\nnorth/a.wav,2.0,3.0,owl\nsouth/b.wav,10.0,11.5,fox\n"
    assert (tmp_path / "out.csv").read_text() == expected
    assert run_earmark("labels", data, "--column", "labels=Art", "-o", data / "survey.csv").returncode == 1
    assert (data / "survey.csv").read_text().startswith("file,start,end,Art")


def test_an_export_inside_the_data_follows_its_sources_and_is_kept_once_they_are_gone(tmp_path):
    arrange(tmp_path, SITES | event_table(HEADERS[0], first="a,5,6,owl"))
    write_output(export := tmp_path / "labels.csv", read(tmp_path, {}).as_csv())
    arrange(tmp_path, event_table(HEADERS[0]))
    assert run_earmark("labels", tmp_path, "-o", export).returncode == 0
    (tmp_path / "survey.csv").unlink()
    assert "one of this command's inputs" in run_earmark("labels", tmp_path, "-o", export).stderr
    assert rows(read(tmp_path, {})) == {OWL, FOX}


def test_several_folders_make_one_run_that_remembers_them_and_its_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folds = "fname,Art,fold\n" + "".join(f"{number}.wav,owl,{5 + number % 2}\n" for number in range(4))
    roots = [
        write_beeps(Path("x/data"), 4, {"low": 300}),
        write_beeps(Path("y/data"), 4, {"low": 320, "_background": 900}),
        arrange(Path("field"), SITES | event_table("file,start,end,Art")),
        arrange(Path("clips"), {f"{number}.wav": 1 for number in range(4)} | {"labels.csv": folds}),
    ]
    plan = Catalog().plan("mel-avg")
    dataset = prepare(load_corpus(roots, plan, Choices.parse(["labels=Art"], ["field/survey.csv"])))
    names = {clip.name for clip in dataset.corpus.clips}
    assert names >= {"x/data/low/0.wav", "y/data/low/0.wav", "clips/0.wav", "field/north/a.wav@1.750-3.250"}
    assert (dataset.corpus.tags, dataset.corpus.folds) == (["fox", "low", "owl"], [5, 6])
    run = Run.start(tmp_path / "run", plan, dataset)
    monkeypatch.chdir("/")
    Run(run.folder).check_data(prepare(Run(run.folder).load_corpus()).corpus)
    with pytest.raises(EarmarkError, match="overlap"):
        load_corpus([tmp_path / "field", tmp_path / "field/north"])


def test_a_run_from_before_several_folders_opens_on_the_same_data(tmp_path):
    plan = Catalog().plan("mel-avg")
    run = Run.start(tmp_path / "run", plan, prepare(load_corpus(write_tones(tmp_path / "data", 4), plan)))
    record = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(
        json.dumps({k: v for k, v in record.items() if k not in ("more_data", "choices")})
    )
    Run(run.folder).check_data(corpus := prepare(Run(run.folder).load_corpus()).corpus)
    assert corpus.clips[0].name == "0-0.wav"


def test_work_grows_with_the_table_and_no_faster(tmp_path):
    def calls(count):
        text = "".join(f"site{number % 7}/{number // 3}.wav,{number},{number + 1},owl\n" for number in range(count))
        arrange(tmp_path, {"big.csv": "fname,start,end,label\n" + text})
        with cProfile.Profile() as profile:
            assert len(read_annotations(tmp_path / "big.csv").labels) == count
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(16000) < 10 * calls(2000)
