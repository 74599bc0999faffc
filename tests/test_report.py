import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from earmark.audio.decode import Sound
from earmark.audio.source import Source
from earmark.data.corpus import Clip
from earmark.data.events import Event
from earmark.recipes.catalog import Catalog
from earmark.recipes.settings import Fusion
from earmark.report import clips, curves, data, events, mistakes, scores, training
from earmark.report.spectrogram import plot_sound
from earmark.report.verdict import verdict
from earmark.runs.results import load_ensemble
from earmark.scoring.detection import Detection, compressed
from earmark.scoring.ensemble import Ensemble
from helpers import RATE, REPOSITORY, needs, recording

NOWHERE = Source(REPOSITORY)


def ensemble_of(labelled, tags, values):
    table = pd.DataFrame(values, [clip.name for clip in labelled], tags)
    return Ensemble(Fusion(name="one", parts=("one",)), labelled, tags, {"one": table})


def opening(ensemble, **more):
    exhibit = verdict(ensemble, ensemble.measure(ensemble.scores) | {"folds": [1, 2]} | more, [1, 2, 3, 4])
    return exhibit.text + exhibit.contents[0]


@pytest.mark.slow
@needs("chromium")
def test_the_report_opens_offline_with_its_verdict_first_and_no_lessons(demo):
    playwright = pytest.importorskip("playwright.sync_api")
    folder, requests = demo[0], []
    metrics = json.loads((folder / "metrics.json").read_text())
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        first = page.locator("p").first
        assert f"{metrics['lwlrap']:.3f}" in first.inner_text() and first.bounding_box()["y"] < 200
        assert float(page.locator("table td").first.inner_text()) == round(metrics["lwlrap"], 4)
        headings = set(page.locator("h2").all_text_contents())
        assert {"Precision and recall", "Where it is wrong", "Labels to check"} <= headings
        assert not {"Try this", "The loss", "Events"} & headings and not page.locator(".highlight").count()
        assert min(page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")) > 500
        assert page.locator("table").count() == page.locator("table:has(tbody td)").count()
        assert page.locator("audio").count()
        page.wait_for_function("[...document.querySelectorAll('audio')].every(audio => audio.duration > 0.5)")
    assert [url for url in requests if not url.startswith("data:")] == [(folder / "report.html").as_uri()]


def test_every_plot_is_explained_and_has_a_title_and_units(beeps):
    job, paper = beeps.job(), Catalog().plan("demo")
    dataset = beeps.dataset(job.recipe)
    clip = clips.find_clip(dataset)
    exhibits = [
        data.plot_lengths(dataset),
        data.plot_tags(dataset),
        data.plot_frames(dataset, paper.recipes),
        clips.plot_dropped(clip, paper.features),
        clips.plot_features(clip, beeps.plan.features),
        training.plot_history(job.history, job.recipe),
        mistakes.plot_precision_recall(load_ensemble(beeps)),
    ]
    for exhibit in exhibits:
        (figure,) = (content for content in exhibit.contents if isinstance(content, Figure))
        for panel in (axes for axes in figure.axes if axes.get_label() != "<colorbar>"):
            assert exhibit.text and panel.get_title() and panel.get_xlabel() and panel.get_ylabel()
            assert not re.search("bin|frame", panel.get_xlabel() + panel.get_ylabel())
    # The model keeps its silence, and the labels have no times.
    assert data.plot_frames(dataset, beeps.plan.recipes) is clips.plot_dropped(clip, beeps.plan.features) is None
    assert data.plot_events(dataset) is None


@pytest.mark.parametrize("name", ["levels", "yamnet", "cqt_weighted", "logmel64"])
def test_a_tone_is_drawn_at_its_time_and_pitch(name):
    sound = Sound(recording(3, (1, 1.2, "middle")), RATE)  # 1,200 Hz
    panel = plot_sound(sound, Catalog().feature(name), "", start=10).axes[0]
    (image,), hertz = panel.images, [float(label.get_text().replace(",", "")) for label in panel.get_yticklabels()]
    row, column = np.unravel_index(image.get_array().argmax(), image.get_array().shape)
    assert np.interp(column + 0.5, [0, image.get_array().shape[1]], image.get_extent()[:2]) == pytest.approx(11.1, 0.01)
    assert np.exp(np.interp(row, panel.get_yticks(), np.log(hertz))) == pytest.approx(1200, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_precision_and_recall_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    values, right = rng.random(50).round(1), rng.random(50) < 0.4
    expected = [column[-2::-1] for column in precision_recall_curve(right, values)[:2]]
    np.testing.assert_allclose(curves.precision_recall(curves.Candidates(values, right, right.sum())), expected)


def test_a_one_tag_model_is_described_without_ranks():
    labelled = [Clip(str(row), ("<owl>",) * (row < 20), NOWHERE, fold=1 + row % 2) for row in range(40)]
    ensemble = ensemble_of(labelled, ["<owl>"], [0.99] * 15 + [0.01] * 24 + [0.99])
    text = opening(ensemble)
    assert re.findall(r"\d+%", text) == ["75%", "94%"] and "40 clips (2 of the 4 folds)" in text
    assert "&lt;owl&gt;" in text and "lwlrap" not in text and "lwlrap" not in mistakes.tag_table(ensemble).contents[0]
    assert set(mistakes.suspect_table(ensemble).contents[0].index) == {"15", "16", "17", "18", "19", "39"}
    assert "reports nothing" in opening(ensemble_of(labelled, ["<owl>"], [0.01] * 40))


def test_annotated_recordings_are_described_by_their_events_alone():
    calls = tuple(Event(start, start + 1, "owl") for start in (1, 3, 5, 7))
    labelled = [Clip(str(row), ("owl",), NOWHERE, fold=1 + row, events=calls) for row in range(2)]
    frames = np.zeros((500, 2, 1), np.float32)  # at 50 a second: three calls of the four, and a faint false alarm
    frames[50:100, 0] = frames[150:200, 0] = frames[250:300, 0] = 0.95
    frames[430:480, 0] = 0.17
    ensemble = ensemble_of(labelled, ["owl"], [1, 1])
    detection = ensemble.detection = Detection(labelled, ["owl"], [[compressed(frames)] * 2], 50, ensemble.folds)
    text = opening(ensemble, events=detection.comparison.overall(), events_per_tag=detection.comparison.per_tag())
    assert re.findall(r"\d+%", text) == ["75%", "100%"] and "8 annotated events" in text
    curve, fitted = events.plot_precision_recall(detection).contents[0].axes[0].lines
    assert curve.get_xydata().tolist() == [[0, 1], [0.75, 1], [0.75, 0.75]]
    assert fitted.get_xydata().tolist() == [[0.75, 1]]
    of_clips = mistakes.tag_table, mistakes.plot_precision_recall, mistakes.suspect_table, scores.plot_contributions
    assert not any(exhibit(ensemble) for exhibit in of_clips)
