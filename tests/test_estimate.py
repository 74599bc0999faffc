"""What `train` says about its time, on a machine of a given speed."""

import re

import pytest

from earmark.data.layouts import load_corpus
from earmark.recipes.catalog import Catalog, parse_settings
from earmark.runs import estimate
from earmark.runs.estimate import Estimate, Speed, Stopwatch
from helpers import write_beeps


@pytest.mark.parametrize("name", ["scratch", "best", "paischer-1"])
def test_the_command_offered_for_a_first_result_takes_the_time_that_is_promised(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Stopwatch, "speed", lambda self, recipe: Speed(training=1, scoring=1))
    monkeypatch.setattr(estimate, "duration", round)
    corpus = load_corpus(write_beeps(tmp_path / "data", 4))
    Estimate(tmp_path / "run", Catalog().plan(name), corpus, None, []).announce()
    promised, flags = re.search(r"first result in about (\d+): (.*)", capsys.readouterr().err).groups()

    named = [name, *re.findall(r"--recipe (\S+)", flags)][-1]
    plan = Catalog().plan(named, **parse_settings(re.findall(r"--set (\S+)", flags)))
    offered = Estimate(tmp_path / "new", plan, corpus, None, [*map(int, re.findall(r"--fold (\d)", flags))])
    assert int(promised) == round(sum(sum(offered.phases(job).values()) for job in offered.jobs))
