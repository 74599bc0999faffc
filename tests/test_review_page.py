"""The review page, in a real browser, against the real command."""

import csv
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from helpers import needs, recording, write_audio

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = needs("chromium")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def reviewing(browser, folder):
    """The page. At the end the server is killed, with no chance to save anything."""
    command = [sys.executable, "-m", "earmark", "review", "events.csv", "a.wav", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server, browser.new_page() as page:
        try:
            url, errors, requested = server.stdout.readline().split()[-1], [], []
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: requested.append(request.url))
            page.goto(url)
            yield page, server
            assert not errors and all(address.startswith((url, "blob:", "data:")) for address in requested)
        finally:
            server.kill()


def saved(folder):
    with (folder / "events.decisions.csv").open() as file:
        return [row[1:6] for row in csv.reader(file)][1:]


def drag(page, start, end, y):
    page.mouse.move(start, y)
    page.mouse.down()
    page.mouse.move(end, y, steps=5)
    page.mouse.up()


def test_every_decision_survives_a_killed_server(browser, tmp_path):
    write_audio(tmp_path / "a.wav", recording(30, *((start, start + 1, "middle") for start in range(2, 28, 4))))
    rows = [f"a.wav,{2 + 4 * n}.0,{3 + 4 * n}.0,<b>x</b>,0.{9 - n}\n" for n in range(6)]
    (tmp_path / "events.csv").write_text(events := "fname,start,end,tag,score\n" + "".join(rows))
    with reviewing(browser, tmp_path) as (page, server):
        expect(page.locator("#current-tag")).to_have_text("<b>x</b>")
        page.keyboard.type("art<i>fox</i>\naru")  # without a pause
        expect(page.locator("#current-facts")).to_contain_text("at 18.00 s")
        expect(page.locator("#progress")).to_contain_text("4 of 6")
        expect(page.locator("#stage")).not_to_have_class("loading")
        stage = page.locator("#stage").bounding_box()  # from 17.5 to 19.5 s
        edge = page.locator("[part~=region-handle-right]").bounding_box()
        drag(page, edge["x"] + 4, edge["x"] + 4 + stage["width"] / 8, stage["y"] + 50)
        expect(page.locator("#current-state")).to_have_text("accepted")
        drag(page, stage["x"] + 0.05 * stage["width"], stage["x"] + 0.2 * stage["width"], stage["y"] + 50)
        expect(page.locator("#ask")).to_be_visible()
        page.keyboard.type("=1+1\n")
        expect(page.locator("#neighbours")).to_have_text("=1+1")
        assert page.locator("b, i").count() == 0
        server.kill()
        server.wait()
        page.keyboard.press("r")
        expect(page.locator("#problem")).to_contain_text("Not saved")
        expect(page.locator("#current-state")).to_have_text("accepted")
    *by_key, dragged, added = saved(tmp_path)
    assert by_key == [
        ["2.0", "3.0", "<b>x</b>", "accepted", "0.9"],
        ["6.0", "7.0", "<b>x</b>", "rejected", "0.8"],
        ["10.0", "11.0", "<b>x</b>", "rejected", "0.7"],
        ["10.0", "11.0", "<i>fox</i>", "accepted", ""],
        ["14.0", "15.0", "<b>x</b>", "accepted", "0.6"],
    ]
    assert dragged[0] == "18.0" and dragged[2:] == ["<b>x</b>", "accepted", "0.5"]
    assert [float(time) for time in (dragged[1], *added[:2])] == pytest.approx([19.25, 17.6, 17.9], abs=0.03)
    assert added[2:] == ["'=1+1", "accepted", ""] and (tmp_path / "events.csv").read_text() == events
    with reviewing(browser, tmp_path) as (page, _):
        expect(page.locator("#current-facts")).to_contain_text("at 22.00 s")
        page.select_option("#tag", "")
        page.select_option("#show", "all")
        marks = ["✓ <b>x</b>", "✗ <b>x</b>", "→ <i>fox</i>", "✓ <b>x</b>", "✓ <b>x</b>", "<b>x</b>", "✓ =1+1"]
        expect(page.locator(".caption:not(.where) :first-child")).to_have_text(marks)
        page.set_viewport_size({"width": 360, "height": 700})
        expect(page.locator("#accept")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_many_hits_are_named_once_and_the_next_sound_is_ready(browser, tmp_path):
    write_audio(tmp_path / "a.wav", recording(101))
    rows = "".join(f"a.wav,{n / 1000},{n / 1000 + 1:.3f},{n * 7919 % 100_000 / 1e5}\n" for n in range(100_000))
    (tmp_path / "events.csv").write_text(f"fname,start,end,score\n{rows}")
    with reviewing(browser, tmp_path) as (page, _):
        page.fill("#answer", "owl")
        page.keyboard.press("Enter")
        expect(page.locator("#place")).to_contain_text("of 100,000", timeout=30_000)
        expect(page.locator(".card img")).to_have_count(12, timeout=30_000)
        page.route("**/api/excerpt", lambda route: route.abort())
        page.keyboard.press("a")
        cursor = page.locator("[part=cursor]")
        expect(page.locator(".card").nth(1)).to_contain_class("current")
        expect(cursor).to_have_attribute("style", re.compile(r"left: [5-9]\d"))  # it has played past the middle
    assert [row[2:] for row in saved(tmp_path)] == [["owl", "accepted", "0.99999"]]
