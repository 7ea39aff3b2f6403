"""Each way of binning scores, against the sketch's definition in plain Python."""

from collections import Counter

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import kernels, threads
from streammetrics.state import sketch
from streammetrics.state.sketch import Sketch, coarser, exact_keys, formats_holding
from streammetrics.state.sketches import ScoredRows, Sketches
from streammetrics.stats.areas import AREAS, areas_of
from streammetrics.stats.curve import Curve

ODD = [-np.inf, -1.0, -0.0, 0.0, 5e-324, 0.5, 1 - 2.0**-53, 1.0, 1 + 2.0**-52, np.inf]
SCORES = {
    "probabilities": lambda rng, n: rng.random(n),
    "logits": lambda rng, n: rng.normal(size=n) * 4,
    "narrow": lambda rng, n: 0.5 + rng.normal(size=n) * 1e-6,
    "wide": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-30, 30, n),
    "whole": lambda rng, n: rng.integers(50, size=n),
    "odd": lambda rng, n: rng.choice(ODD, n),
}


def by_definition(scores, positive, max_bins):
    for level in range(65):
        keys = coarser(exact_keys(scores), 0, level).tolist()
        if len(set(keys)) <= max_bins:
            counts = Counter(zip(keys, positive.tolist(), strict=True))
            return level, {key: [counts[key, False], counts[key, True]] for key in sorted(set(keys))}


def contents(made):
    return made.level, dict(zip(made.table.keys.tolist(), made.table.integers().tolist(), strict=True))


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("way", ["sorted", "hashed", "weighted"])
def test_each_way_gives_the_defined_sketch(kind, dtype, way, monkeypatch):
    monkeypatch.setattr(sketch, "_SORTED_ROWS_PER_BIN", 10**6 if way == "sorted" else 0)
    passes, count_bins = [], kernels.bins.count_bins
    monkeypatch.setattr(kernels.bins, "count_bins", lambda *given: passes.append(1) or count_bins(*given))
    rng = np.random.default_rng(0)
    for rows, max_bins, share in [(1, 2, 1), (3, 2, 0), (50, 50, 0.5), (51, 50, 1), (900, 2, 0.5), (1500, 49, 0.1)]:
        scores, positive = SCORES[kind](rng, rows).astype(dtype), rng.random(rows) < share
        made = Sketch.of(scores, positive, np.ones(rows) if way == "weighted" else None, max_bins)
        assert contents(made) == by_definition(scores, positive, max_bins)
        assert (np.diff(made.table.keys.astype(object)) > 0).all()
    assert bool(passes) == (way != "sorted")


def test_a_sample_that_misleads_costs_only_another_pass(monkeypatch):
    rng, levels, count_bins = np.random.default_rng(0), [], kernels.bins.count_bins
    monkeypatch.setattr(kernels.bins, "count_bins", lambda *given: levels.append(given[2]) or count_bins(*given))
    scores, positive = rng.random(3200), rng.random(3200) < 0.5
    scores[::100] = 0.25
    assert contents(Sketch.of(scores, positive, None, 16)) == by_definition(scores, positive, 16)
    assert levels[0] == 0 < levels[-1]


def test_formats_hold_what_survives_a_cast():
    rng = np.random.default_rng(0)
    whole = rng.integers(-(2**26), 2**26, 20_000) >> rng.integers(26, size=20_000)
    values = np.ldexp(np.frexp(whole)[0], rng.integers(-160, 135, len(whole)))
    values = np.r_[values, ODD, 65504, 65536, 2.0**-24, 2.0**-25, 2.0**-133, 2.0**-134, 2.0**-149, 1e308, 2.0**128]
    with np.errstate(over="ignore", under="ignore"):
        single, half = values.astype("f4"), values.astype("f2")
    brain = (single.view("u4") & 0xFFFF0000).view("f4")
    expected = (single == values) + 2 * (half == values) + 4 * (brain == values)
    assert {*expected} == {0, 1, 3, 5, 7}
    rows = np.full((len(values), 70), np.nan)
    rows[:, -1] = values
    assert formats_holding(rows.ravel(), np.arange(len(rows) + 1) * 70).tolist() == expected.tolist()
    held = single[expected > 0]
    assert formats_holding(held, np.arange(len(held) + 1)).tolist() == expected[expected > 0].tolist()


def test_compute_builds_one_curve_and_hands_out_none_of_it(monkeypatch):
    built, build = [], Curve.__init__
    monkeypatch.setattr(Curve, "__init__", lambda *given: built.append(1) or build(*given))
    curves = sm.Curves().update([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8])
    values = curves.compute()
    assert len(built) == 1
    for array in (*curves.roc_curve(), *curves.pr_curve()):
        array[:] = 0
    assert curves.compute() == values


@pytest.mark.parametrize("max_bins", [2, 100, 4096])
@pytest.mark.parametrize("spread", [None, 1, 300])
def test_areas_side_by_side_are_those_of_each_curve(max_bins, spread, monkeypatch):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random((5000, 12)) < np.geomspace(1e-3, 1, 12), rng.integers(2, size=(5000, 12)), -1)
    truth[:, 1], truth[:, 2], truth[:, 3] = -1, 0, 1
    weights = spread and 10.0 ** rng.uniform(-spread, spread, 5000)
    curves = sm.Curves(max_bins=max_bins, multilabel=True, ignore=-1).update(truth, rng.random((5000, 12)), weights)
    sketches = curves._parts()[0]
    expected = [[read(Curve(sketches.curve(at), False)) for read in AREAS] for at in range(12)]
    np.testing.assert_array_equal(np.transpose([areas_of(sketches, area) for area in AREAS]), expected)
    monkeypatch.setattr(Curve, "__init__", None)
    np.testing.assert_array_equal(curves.compute(per_class=True)["average_precision/11"], expected[11][1])


def test_areas_of_curves_with_no_bins():
    assert np.isnan(areas_of(Sketches.of_columns([sketch.NO_SCORES] * 8, 2), Curve.roc_auc)).all()


def test_threads_share_out_columns_and_leave_nothing_to_add(monkeypatch):
    rng = np.random.default_rng(0)
    batch = rng.integers(5, size=70_000), rng.random((70_000, 5))
    try:
        sm.set_num_threads(1)
        alone = sm.Curves(one_vs_rest=True).update(*batch)
        sm.set_num_threads(3)
        started, start = [], threads._start
        monkeypatch.setattr(threads, "_start", lambda *given: started.append(1) or start(*given))
        rows = ScoredRows(batch[1], batch[0][:, None] == np.arange(5), None, None)
        assert [*map(contents, rows.binned(2**15))] == [*map(contents, map(alone._parts()[0].curve, range(5)))]
        assert len(started) == 2
    finally:
        sm.set_num_threads(None)
