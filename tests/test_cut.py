import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.source import Source
from earmark.errors import EarmarkError
from earmark.reviewing.cut import cut, safe_names
from earmark.reviewing.session import Verdict, open_session
from helpers import RATE, run_earmark, write_audio


def night(folder, rows, name="a.wav"):
    audio = write_audio(folder / name, np.random.default_rng(0).uniform(-0.5, 0.5, 20 * RATE))
    (folder / "events.csv").write_text("fname,start,end,tag,score\n" + "".join(f"{name},{row},0.9\n" for row in rows))
    return folder / "events.csv", [audio]


def clips(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.wav"))


def test_clips_follow_the_decisions_and_hold_the_exact_samples(tmp_path):
    events, audio = night(tmp_path, ["1,2,owl", "3,4,owl", "5,6,owl", "7,8,..", "7,8,a/b"])
    open_session(events, audio).decide({0: Verdict(False, 1, 2, "owl"), 1: Verdict(True, 3, 4.5, "fox")})
    result = run_earmark("cut", events, *audio, "-o", tmp_path / "all")
    assert result.returncode == 0, result.stderr
    assert clips(tmp_path / "all") == [
        "%2E%2E/a_00007.000-00008.000.wav",
        "a%2Fb/a_00007.000-00008.000.wav",
        "fox/a_00003.000-00004.500.wav",
        "owl/a_00005.000-00006.000.wav",
    ]
    assert cut(events, audio, tmp_path / "sure", accepted_only=True, pad=0.5)
    (clip,) = (tmp_path / "sure").rglob("*.wav")
    assert np.array_equal(soundfile.read(clip)[0], soundfile.read(audio[0])[0][int(2.5 * RATE) : 5 * RATE])


def test_a_clip_that_was_rejected_since_is_not_left_among_the_rest(tmp_path):
    events, audio = night(tmp_path, ["1,2,owl", "3,4,owl"])
    assert cut(events, audio, tmp_path / "out") and cut(events, audio, tmp_path / "out")
    open_session(events, audio).decide({0: Verdict(False, 1, 2, "owl")})
    with pytest.raises(EarmarkError, match="no part of this cut"):
        cut(events, audio, tmp_path / "out")


def test_a_compressed_file_is_opened_once(tmp_path, monkeypatch):
    events, audio = night(tmp_path, [f"{start},{start + 2},owl" for start in range(15, 0, -1)], "a.mp3")
    opened, plain_open = [], Source.open
    monkeypatch.setattr(Source, "open", lambda source: opened.append(source.path) or plain_open(source))
    assert cut(events, audio, tmp_path / "out") and opened.count(audio[0]) == 1
    clip = soundfile.read(tmp_path / "out/owl/a_00009.000-00011.000.wav")[0]
    assert np.allclose(clip, soundfile.read(audio[0])[0][9 * RATE : 11 * RATE], atol=1e-3)


def test_an_event_past_the_end_is_named_and_the_rest_are_cut(tmp_path, capsys):
    assert not cut(*night(tmp_path, ["1,2,owl", "30,31,owl"]), tmp_path / "out")
    assert "cannot cut 1 event" in capsys.readouterr().err and len(clips(tmp_path / "out")) == 1


@given(st.sets(st.text(min_size=1) | st.sampled_from(["Dog", "dog", "NUL", "a/b", "a%2Fb", ".", "é" * 300])))
def test_every_tag_gets_a_folder_of_its_own(tmp_path_factory, tags):
    folder = tmp_path_factory.mktemp("tags")
    for name in safe_names(tags).values():
        (folder / name).mkdir()
    assert len({path.name.casefold() for path in folder.glob("[!.]*")} - {"nul"}) == len(tags)
