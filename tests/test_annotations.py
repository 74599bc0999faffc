"""Long recordings with annotations, as training data."""

import numpy as np
import pytest

import earmark
from earmark.audio.decode import decode, length_of
from earmark.audio.source import Source
from earmark.data.events import Event, write_audacity, write_raven
from earmark.data.layouts import load_corpus
from earmark.errors import EarmarkError
from earmark.features.dataset import prepare
from earmark.recipes.catalog import Catalog
from helpers import PITCHES, recording, train_in_process, write_audio, write_beeps

EVENTS = [(2.0, 3.5, "low"), (8.0, 9.0, "high")]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\r\n"
FILES = {
    "table": {"labels.csv": "fname,start,end,labels\na.wav,2,3.5,low\na.wav,8,9,high\n"},
    "typed": {"labels.csv": "File;Start;End;Tag\na;0:02;0:00:03,5;low\na;8,0;9E+00;high\n"},
    "scan": {"events.csv": "fname,start,end,tag,score\na.wav,2.0,3.5,low,0.9\na.wav,8,9,high,\n"},
    "audacity": {"a.txt": "2.000000\t3.500000\tlow\n\\\t100.0\t900.0\n8,000000\t9,000000\thigh\n"},
    "raven": {
        "tables/a.Table.1.selections.txt": RAVEN
        + "".join(
            f"1\t{view}\t1\t{s}\t{e}\t0\t9\t{tag}\r\n"
            for s, e, tag in EVENTS
            for view in ("Waveform 1", "Spectrogram 1")
        )
    },
    "twice": {
        "events.csv": "fname,start,end,tag\na.wav,2,3.5,low\na.wav,8,9,high\n",
        "a.txt": "2\t3.5\tlow\n8\t9\thigh",
    },
}


def annotated(folder, files):
    write_audio(folder / "a.wav", recording(12, *EVENTS))
    for name, text in (files | {"README.txt": "2 notes on this data"}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_annotation_gives_the_same_clips(tmp_path, kind):
    clips = load_corpus(annotated(tmp_path, FILES[kind])).clips
    tagged = {clip.source.span: clip.tags for clip in clips if clip.tags}
    assert tagged == {(1.75, 3.75): ("low",), (7.75, 9.25): ("high",)}
    assert [clip.source.span for clip in clips if not clip.tags] == [(0, 1.75), (3.75, 6.75), (9.25, 12)]
    for clip in clips:
        samples, rate = decode(clip.source)
        hertz = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
        assert hertz == pytest.approx(PITCHES[clip.tags[0]], abs=1) if clip.tags else samples.std() < 0.002


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.csv": "fname,start,end,labels\na.wav,3,2,low\n"}, "line 2: it ends at 2, before"),
        ({"labels.csv": "fname,start,end,labels\na.wav,soon,2,low\n"}, "line 2: a time must be"),
        ({"labels.csv": "fname,start,end,labels,fold\na.wav,1,2,low,1\na.wav,3,4,low,2\n"}, "the same fold"),
        ({"labels.csv": "fname,start,end,labels\nb.wav,1,2,low\n"}, "missing or unreadable: b.wav"),
        ({"events.csv": "fname,start,end,tag\na.wav,5,6,low\n", "a.txt": "2\t3\tlow"}, "differ on a.wav"),
        ({"a.txt": "1\t2\t\n"}, "line 1: the selection has no label"),
        ({"a.selections.txt": RAVEN.replace("Species", "Notes") + "1\tS\t1\t2\t3\t0\t9\tfar"}, "no column of tags"),
    ],
)
def test_faulty_annotations_are_named(tmp_path, files, message):
    with pytest.raises(EarmarkError, match=message):
        load_corpus(annotated(tmp_path, files))


def test_labels_are_kept_whole_and_a_false_alarm_can_be_marked(tmp_path):
    clips = load_corpus(annotated(tmp_path, {"a.txt": "2\t3\tGunshot, gunfire\n8\t9\t_background\n"})).clips
    tags = {clip.source.span: clip.tags for clip in clips}
    assert (tags[1.75, 3.25], tags[7.75, 9.25]) == (("Gunshot, gunfire",), ())


def test_times_that_say_where_a_clip_was_cut_from_are_not_annotations(tmp_path):
    write_audio(tmp_path / "b.wav", recording(12))
    annotated(tmp_path, {"labels.csv": "fname,start,end,labels\na.wav,2,14,low\nb.wav,30,42,high\n"})
    assert [clip.name for clip in load_corpus(tmp_path).clips] == ["a.wav", "b.wav"]


def test_folders_are_tags_after_a_scan_and_never_silently_in_place_of_annotations(tmp_path):
    (write_beeps(tmp_path, 2) / "events.csv").write_text("fname,start,end,tag,score\nlow/0.wav,0,0.3,high,0.9\n")
    assert load_corpus(tmp_path).layout == "folder per tag"
    (tmp_path / "events.csv").unlink()
    (tmp_path / "low/0.txt").write_text("0\t0.3\towl\n")
    with pytest.raises(EarmarkError, match="only 1 of the 6 recordings"):
        load_corpus(tmp_path)


def test_with_a_recording_for_each_tag_and_digital_silence_every_fold_has_both(tmp_path):
    for tag in ("low", "high"):
        events = [Event(start, start + 1 + start / 100, tag) for start in range(4, 64, 5)]
        write_audio(tmp_path / f"{tag}.wav", recording(70, *(event[:3] for event in events), hiss=0))
        write_audacity(tmp_path / f"{tag}.txt", events)
    clips = prepare(load_corpus(tmp_path)).corpus.clips
    assert len({(clip.fold, clip.tags) for clip in clips if clip.tags}) == 8


def test_a_raven_table_over_several_files_uses_their_own_times(tmp_path):
    write_audio(tmp_path / "b.wav", recording(12))
    header = "Begin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tAnnotation\n"
    annotated(tmp_path, {"all.selections.txt": header + "2\t3\tC:\\x\\a.wav\t2\tlow\n17\t18\tC:\\x\\b.wav\t5\tlow\n"})
    assert [clip.name for clip in load_corpus(tmp_path).clips if clip.tags] == [
        "a.wav@1.750-3.250",
        "b.wav@4.750-6.250",
    ]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.m4a"])
def test_an_excerpt_is_that_part_of_the_whole(tmp_path, name):
    samples, path = recording(9, (5.1, 6, "low"), (6.2, 7, "middle")), tmp_path / name
    if name == "a.m4a":
        av = pytest.importorskip("av")
        with av.open(path, "w") as file:
            stream, frame = (
                file.add_stream("aac", 16000, layout="mono"),
                av.AudioFrame.from_ndarray(samples[None], "flt", "mono"),
            )
            frame.sample_rate, frame.pts = 16000, 0
            file.mux([*stream.encode(frame), *stream.encode()])
    else:
        write_audio(path, samples)
    whole = decode(Source(path)).samples
    assert length_of(Source(path)) == pytest.approx(9, abs=0.1)
    np.testing.assert_allclose(decode(Source(path, span=(5, 6.5))).samples, whole[80000:104000], atol=0.01)


def test_corrected_scan_output_of_one_tag_trains_the_next_model_by_recording(tmp_path):
    for number in range(4):
        events = [Event(start + number / 10, start + 1, "low") for start in (2, 9, 16)]
        samples = recording(24, *(event[:3] for event in events), (5, 6, "high"), hiss=0.001 + number / 1e4)
        write_audio(tmp_path / f"data/{number}.wav", samples)
        if number % 2:
            write_audacity(tmp_path / f"data/{number}.txt", events)
        else:
            write_raven(tmp_path / f"data/{number}.Table.1.selections.txt", events, (0, 8000))
    clips = prepare(load_corpus(tmp_path / "data")).corpus.clips
    assert len({(clip.source.path, clip.fold) for clip in clips}) == len({clip.fold for clip in clips}) == 4
    run = train_in_process(tmp_path / "data", tmp_path / "run", Catalog().plan("scratch", epochs=16))
    found = earmark.Tagger.load(run.folder).scan(recording(20, (4, 5, "high"), (12, 13, "low")), rate=16000)
    np.testing.assert_allclose(found[["start", "end"]], [[12, 13]], atol=0.2)
