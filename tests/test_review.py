import base64
import io
import shutil

import numpy as np
import pytest
import requests
import soundfile
from matplotlib.image import imread

import earmark
from earmark.audio.source import Source
from earmark.data.decisions import read_decisions
from earmark.errors import EarmarkError
from earmark.reviewing.excerpt import Look, excerpt
from earmark.reviewing.orders import listed
from earmark.reviewing.precision import offered_point, precision_curve
from earmark.reviewing.session import Verdict, open_session
from helpers import REPOSITORY, tone, write_audio

HEADER = "fname,start,end,tag,score\n"


@pytest.fixture
def night(tmp_path):
    write_audio(tmp_path / "audio/a.wav", tone(1000, 10))
    (tmp_path / "events.csv").write_text(
        f"{HEADER}a.wav,1.0,2.0,owl,0.9\na.wav,3.0,4.0,owl,0.55\na.wav,5.0,6.0,fox,0.7\n"
    )
    return tmp_path / "events.csv", [tmp_path / "audio"]


def test_decisions_survive_a_rewritten_table(night):
    events, audio = night
    open_session(*night).decide({0: Verdict(True, 1.25, 2.0, "fox"), 1: Verdict(False, 3.0, 4.0, "owl")})
    events.write_text("fname,start,end,tag,score,time\na.wav,0,1,owl,0.6,\na.wav,1,2,owl,0.9,2026-05-01T04:00:01\n")
    session = open_session(events, audio)
    assert [session.verdict(number) for number in session.numbers()] == [
        None,
        (True, 1.25, 2.0, "fox"),
        (False, 3.0, 4.0, "owl"),
    ]
    assert listed(session, None, "undecided", "score") == [0]
    assert listed(session, "fox", "accepted", "time") == [1]
    assert listed(session, "owl", "rejected", "time") == [2, 1]


def test_orders(night):
    session = open_session(*night)
    assert [listed(session, None, "all", order) for order in ("score", "doubt", "time")] == [
        [0, 2, 1],
        [1, 2, 0],
        [0, 1, 2],
    ]


def test_an_added_event_that_is_retagged_rejects_nothing(night):
    session = open_session(*night)
    number = session.add(0, Verdict(True, 7, 8, "owl"))
    session.decide({number: Verdict(True, 7, 8.5, "fox")})
    assert [row[:6] for row in read_decisions(session.file.path)] == [("a.wav", 7, 8.5, "fox", True, None)]
    session.decide({number: None})
    assert read_decisions(session.file.path) == [] and session.numbers() == [0, 1, 2]


def test_hits_are_named_once_for_each_search(night):
    events, _ = night
    events.write_text("fname,start,end,score\na.wav,1,2,0.9\na.wav,3,4,0.8\n")
    assert open_session(*night).needs_name
    open_session(*night, tag="owl").decide({0: Verdict(True, 1, 2, "fox")})
    assert [event.key.tag for event in open_session(*night).events] == ["owl", "owl"]
    events.write_text("fname,start,end,score\na.wav,1,2,0.7\n")
    assert open_session(*night).needs_name


def test_a_raven_table_keeps_its_scores(night):
    table = night[1][0] / "a.Table.1.selections.txt"
    table.write_text("Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\tConfidence\n1\t1\t2\towl\t0.75\n")
    for events, audio in ((table, night[1]), (table.parent, [])):
        session = open_session(events, audio)
        assert [(event.key[1:], event.score) for event in session.events] == [((1, 2, "owl"), 0.75)]
        assert [source.path.name for source in session.sources.values()] == ["a.wav"]


def test_a_namesake_at_another_site_is_never_played(tmp_path, capsys):
    write_audio(tmp_path / "north/a.wav", tone(500))
    (tmp_path / "events.csv").write_text(f"{HEADER}north/a.wav,0,1,owl,0.9\nsouth/a.wav,0,1,fox,0.9\n")
    assert [event.key.tag for event in open_session(tmp_path / "events.csv", [tmp_path / "north"]).events] == ["owl"]
    assert "south/a.wav" in capsys.readouterr().err


def test_a_runs_suspects_are_whole_clips(tmp_path):
    run = shutil.copytree(REPOSITORY / "tests/format_2/run", tmp_path / "run")
    for name in ("1-1.wav", "0-1.wav", "2-2.wav"):
        write_audio(tmp_path / "audio" / name, tone(500))
    session = open_session(run, [tmp_path / "audio"])
    assert [session.events[n].key.fname for n in listed(session, None, "all", "doubt")] == [
        "1-1.wav",
        "0-1.wav",
        "2-2.wav",
    ]
    session.decide({0: Verdict(True, None, None, session.events[0].suggestion)})
    rows = (run / "suspects.decisions.csv").read_text().splitlines()[1:]
    assert rows == ["1-1.wav,,,middle,rejected,,,,middle", "1-1.wav,,,high,accepted,,,,middle"]


def test_no_other_file_is_taken_for_the_decisions(night):
    events, audio = night
    before = events.read_bytes()
    with pytest.raises(EarmarkError, match="not a file of decisions"):
        earmark.review(events, *audio, output=events)
    assert events.read_bytes() == before


def test_the_server_answers_only_its_own_page(night):
    server = earmark.review(night[0], *night[1])
    with requests.Session() as client:
        client.trust_env = False
        origin, decision = server.url.rsplit("/", 2)[0], {"verdicts": {0: [True, 1, 2, "owl"]}}
        try:
            assert server.url in server._repr_html_() and origin.startswith("http://127.0.0.1:")
            for address, headers in [
                (f"{origin}/guess/", {}),
                (server.url, {"Origin": "https://example.org"}),
                (server.url, {"Origin": "null"}),
                (server.url, {"Host": "example.org"}),
            ]:
                assert client.get(address, headers=headers).status_code == 403
                assert client.post(f"{address}api/decide", json=decision, headers=headers).status_code == 403
            assert not server.session.file.path.exists()
            assert client.get(f"{server.url}..%2Fserver.py").status_code == 404
            assert client.post(f"{server.url}api/excerpt", json={"number": 3, "look": {}}).status_code == 400
            assert [client.get(server.launch_url).status_code for _ in range(2)] == [200, 403]
            assert client.post(f"{server.url}api/decide", json=decision, headers={"Origin": origin}).ok
        finally:
            server.stop()
        with pytest.raises(requests.ConnectionError):
            client.get(server.url)
    assert callable(earmark.review)


@pytest.mark.parametrize(("rate", "hertz", "heard"), [(16000, 2000, 2000), (384000, 45000, 4500)])
def test_an_excerpt_shows_the_true_pitch_and_time_and_can_be_heard(tmp_path, rate, hertz, heard):
    samples = np.random.default_rng(0).normal(0, 0.001, 3 * rate)
    samples[rate : rate + rate // 10] += tone(hertz, 0.1, rate)
    shown = excerpt(Source(write_audio(tmp_path / "a.wav", samples, rate)), 1, 1.1, Look())
    dark = imread(io.BytesIO(base64.b64decode(shown["picture"])), "jpeg")[..., 0] < 30
    rows, columns = np.nonzero(dark)
    assert (1 - np.median(rows) / len(dark)) * shown["top"] == pytest.approx(hertz, rel=0.02)
    times = np.linspace(shown["start"], shown["end"], dark.shape[1])
    assert times[[columns.min(), columns.max()]] == pytest.approx([1, 1.1], abs=0.01)
    sound, played_at = soundfile.read(io.BytesIO(base64.b64decode(shown["sound"])))
    assert np.abs(np.fft.rfft(sound)).argmax() * played_at / len(sound) == pytest.approx(heard, rel=0.01)


def test_precision_is_exact_once_all_is_decided():
    rng = np.random.default_rng(0)
    scores = rng.random(300).round(2)
    right = (rng.random(300) < scores).astype(float)
    curve = precision_curve(scores, right)
    truth = [right[scores >= threshold].mean() for threshold in curve.threshold]
    assert np.allclose([curve.precision, curve.low, curve.high], truth)


@pytest.mark.parametrize("best_first", [0, 200])
def test_a_sample_gives_an_honest_interval_and_threshold(best_first):
    covered, reached = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        scores = -np.sort(-rng.random(5000))
        right = (rng.random(5000) < 1 / (1 + np.exp(-10 * (scores - 0.5)))).astype(float)
        heard, seen = np.r_[:best_first, rng.choice(5000, 100)], np.full(5000, np.nan)
        seen[heard] = right[heard]
        curve = precision_curve(scores, seen)
        covered.append(curve.low[-1] <= right[scores >= curve.threshold[-1]].mean() <= curve.high[-1])
        if (offer := offered_point(curve, 0.9)) is not None:
            reached.append(right[scores >= curve.threshold[offer]].mean())
    assert np.mean(covered) >= 0.85 and len(reached) >= 90 and np.mean(reached) == pytest.approx(0.9, abs=0.02)
