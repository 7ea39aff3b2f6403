"""Huge settings either cost what the job does, or are refused quickly."""

import pathlib
import sys
import time
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import streammetrics as sm


def tiny_masks(classes):
    masks = np.random.default_rng(0).integers(0, classes, (2, 2 * classes, 2, 2))
    return sm.Overlap(classes).update(*masks).compute()["dice"]


def sliding(size):
    return sm.Window(sm.Mean(), size, step="1s").update([1, 3], time=[0, 86_399])


JOBS = {
    "huge labels and no rows": lambda: np.isnan(sm.Multilabel(10**8).compute()["f1_macro"]),
    "a report of huge classes": lambda: (
        "accuracy" in str(sm.ConfusionMatrix(2**31 - 1).update([5, 7], [5, 5]).report())
    ),
    "its page": lambda: "Confusion matrix" in sm.ConfusionMatrix(2**31 - 1).update([5, 7], [5, 5])._repr_html_(),
    "many cutoffs": lambda: sm.TopK(range(1, 20_001)).update([1], [np.arange(30_000.0)]).accuracy(20_000) == 0,
    "many classes in tiny masks": lambda: 0 <= tiny_masks(10_000) < 0.01,
    "a window for each second": lambda: len(sliding("1d").to_frame()) == 86_400,
}
REFUSED = {
    "no rows and huge labels": lambda: sm.Multilabel(10**8).compute(per_class=True),
    "huge labels": lambda: sm.Multilabel(10**8).update(*[sparse.eye(1, 10**8, format="csr")] * 2),
    "every class of huge classes": lambda: sm.ConfusionMatrix(2**31 - 1).update([5], [5]).compute(per_class=True),
    "many cutoffs for each query": lambda: sm.Ranking(range(1, 20_001)).update([[1, 0]], [[0.5, 0.2]]),
    "years of seconds": lambda: sliding("1d").update(np.ones(400), time=86_400 * np.arange(400)).history(),
}


@pytest.fixture
def capped():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.mark.parametrize("name", JOBS)
def test_memory_follows_the_job(name, capped):
    assert JOBS[name]()


@pytest.mark.parametrize("name", REFUSED)
def test_a_job_past_a_limit_is_refused(name, capped):
    with pytest.raises(sm.InputError, match="at most"):
        REFUSED[name]()


@pytest.mark.parametrize("name", ["unit", "by"])
@pytest.mark.parametrize("form", [list, np.array, lambda ids: np.array(ids, object), lambda ids: ids[0], pl.Series])
def test_waiting_batches_of_long_ids_stay_small(name, form):
    template = sm.Jackknife(sm.Mean()) if name == "unit" else sm.GroupBy(sm.Mean())
    template.empty().update(np.ones(8), **{name: form(["x" * 8000] * 8)}).compute()
    tracemalloc.start()
    for at in range(700):
        template.update(np.ones(8), **{name: form([f"{(at + row) % 5}".ljust(8000, "x") for row in range(8)])})
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5e6
    assert template.count == 5600


def test_saving_on_windows_waits_for_a_reader(tmp_path, monkeypatch):
    replace, refusals = pathlib.Path.replace, [PermissionError(13, "in use")] * 2

    def held_open(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    mean = sm.Mean().update([1, 2])
    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "replace", held_open)
        patch.setattr(time, "sleep", lambda _: None)
        patch.setattr(sys, "platform", "win32")
        mean.save(tmp_path / "state")
    assert not refusals
    assert sm.load(tmp_path / "state").compute() == {"mean": 1.5}
