import json
import shutil

import pytest

from earmark.pipeline.results import load_ensemble
from earmark.pipeline.run import Run
from earmark.recipes.catalog import Catalog
from earmark.report import clips, data, scores, training
from earmark.training.schedule import plan_epochs
from helpers import needs

pytestmark = pytest.mark.slow


@needs("chromium")
def test_the_report_opens_offline_with_the_scores_first(demo):
    playwright = pytest.importorskip("playwright.sync_api")
    folder, requests = demo[0], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert page.locator("h1").first.inner_text() == "Scores"
        first_score = page.locator("table td").first
        assert float(first_score.inner_text()) == round(json.loads((folder / "metrics.json").read_text())["lwlrap"], 4)
        assert first_score.bounding_box()["y"] < 400
        headings = page.locator("h2").all_inner_texts()
        assert "Where it is wrong" in headings and "Labels to check" in headings
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) == 22 and min(widths) > 500
        page.wait_for_function("[...document.querySelectorAll('audio')].filter(a => a.duration > 0.5).length == 8")
    assert [url for url in requests if not url.startswith("data:")] == [(folder / "report.html").as_uri()]


def test_every_plot_has_titles_axis_labels_and_a_key(demo):
    run = Run(demo[0])
    job, ensemble = run.job(), load_ensemble(run)
    dataset = run.dataset(job.recipe)
    clip = clips.find_clip(dataset)
    figures = [
        *(plot(dataset) for plot in (data.plot_lengths, data.plot_tags, data.plot_tags_per_clip, data.plot_silence)),
        data.plot_frames(dataset, Catalog().papers().recipes),
        clips.plot_clips([clip]),
        clips.plot_dropped(clip),
        clips.plot_features(clip, run.plan.features),
        training.plot_schedule(plan_epochs(job.recipe, True)),
        training.plot_history(job.history, str(job)),
        scores.plot_per_tag(ensemble),
        scores.plot_contributions(ensemble),
    ]
    for figure in figures:
        for panel in (axes for axes in figure.axes if axes.get_label() != "<colorbar>"):
            assert panel.get_title() and panel.get_xlabel() and panel.get_ylabel()
            assert panel.get_legend() or figure.legends or panel.images[0].colorbar
    assert figures[4].axes[0].lines[0].get_xdata() == [2784, 2784]
