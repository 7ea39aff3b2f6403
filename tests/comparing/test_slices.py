"""Finding slices, and keys for ranges."""

import math

import numpy as np
import pytest
from scipy import stats

import streammetrics as sm

ROWS = 20_000


def traffic(seed=0, rows=ROWS):
    rng = np.random.default_rng(seed)
    by = {
        "os": rng.choice(["android", "ios", "web"], rows),
        "country": rng.choice(["FR", "DE", "US", "JP"], rows, p=[0.7, 0.1, 0.1, 0.1]),
        "plan": rng.integers(0, 4, rows),
    }
    return rng, by, rng.integers(0, 2, rows)


def graded(template, rng, by, truth, error_rates, **more):
    pred = np.where(rng.random(len(truth)) < error_rates, 1 - truth, truth)
    return sm.GroupBy(template).update(truth, pred, by=by, **more), pred


def test_a_record_agrees_with_the_raw_rows():
    rng, by, truth = traffic()
    inside = (by["country"] == "DE") & (by["plan"] == 2)
    groups, pred = graded(sm.ConfusionMatrix(), rng, by, truth, np.where(inside, 0.25, 0.1))
    (one,) = found = sm.from_bytes(groups.to_bytes()).find_slices("accuracy")
    right = pred == truth
    assert one[:4] == ({"country": "DE", "plan": 2}, inside.sum(), right[inside].mean(), right[~inside].mean())
    assert (one.low, one.high) == groups.total(where=one.where).interval("accuracy")
    table = [np.bincount(right[inside]), np.bincount(right[~inside])]
    assert found.candidates == 3 + 4 + 4 + 12 + 12 + 16
    likelihood_ratio = stats.chi2_contingency(table, correction=True, lambda_="log-likelihood")
    assert one.p_value == pytest.approx(likelihood_ratio.pvalue / 2 * 51, rel=1e-3)
    assert "country = DE, plan = 2" in found.report() and found.to_frame()["rows"].tolist() == [one.rows]
    assert groups.find_slices("accuracy", min_rows=one.rows + 1)[0].where != one.where
    assert all(len(other.where) == 1 for other in groups.find_slices("accuracy", depth=1))


@pytest.mark.parametrize("seed", range(5))
def test_the_simplest_slice_is_named_and_its_children_are_not(seed):
    rng, by, truth = traffic(seed)
    by["maker"] = np.where(by["os"] == "ios", "apple", "other")
    groups, _ = graded(sm.ConfusionMatrix(), rng, by, truth, np.where(by["os"] == "android", 0.15, 0.1))
    assert [one.where for one in groups.find_slices("accuracy", level=0.99)] == [{"os": "android"}]


def test_two_faults_and_dimensions_without_names():
    rng, by, truth = traffic()
    rates = 0.05 + 0.3 * (by["country"] == "JP") + 0.1 * ((by["os"] == "web") & (by["plan"] == 0))
    groups, _ = graded(sm.ConfusionMatrix(), rng, tuple(by.values()), truth, rates)
    assert [one.where for one in groups.find_slices("accuracy")] == [{1: "JP"}, {0: "web", 2: 0}]
    assert len(groups.find_slices("accuracy", 1)) == 1


def test_a_few_rows_count_for_no_more_than_their_exact_chance():
    group, missed = np.arange(6000) // 60, np.arange(6000) % 10 == 0
    positive = (group > 0) | (np.arange(6000) < 3)
    called = positive & ~missed & (group > 0)  # the first group's 3 positives are missed, at a chance of 1 in 1,000
    assert sm.GroupBy(sm.ConfusionMatrix(pos_label=1)).update(positive, called, by=group).find_slices("recall") == []


def test_the_search_stops_before_the_best_rows_and_not_before_a_second_fault():
    def found(rates):
        group = np.arange(1000 * len(rates)) // 1000
        wrong = np.arange(len(group)) % 1000 < 1000 * np.array(rates)[group]
        return [one.where[0] for one in sm.GroupBy(sm.Mean(better="lower")).update(wrong, by=group).find_slices("mean")]

    assert found([0.5, 0.3, 0.05, 0.01]) == [0, 1]
    assert found([0.9, 0.15, *[0.08] * 6]) == [0, 1]


def test_the_country_where_no_fraud_is_caught():
    rng = np.random.default_rng(0)
    country = rng.integers(0, 600, 200_000)
    country[:60] = 600
    fraud = (rng.random(200_000) < 0.004) | (np.arange(200_000) < 15)
    called = fraud & (rng.random(200_000) < 0.7) & (country != 600)
    groups = sm.GroupBy(sm.ConfusionMatrix(pos_label=1)).update(fraud, called, by={"country": country})
    for key in ("recall", "recall/1"):
        assert [(one.where, one.value) for one in groups.find_slices(key)] == [({"country": 600}, 0)]


@pytest.mark.parametrize("key", ["roc_auc", "log_loss", "brier", "average_precision"])
def test_scores_in_a_collection_and_in_a_jackknife(key):
    rng, by, truth = traffic(rows=6000)
    scores = 1 / (1 + np.exp(-(2 * truth - 1) * np.where(by["os"] == "ios", 0.2, 1) - rng.normal(size=6000)))
    members = sm.Collection(sm.WorstRows(loss="log_loss"), sm.Curves(), sm.LogLoss(), sm.Calibration())
    plain = sm.GroupBy(members).update(truth, scores, by=by)
    if key == "average_precision":
        with pytest.raises(sm.InputError, match=r"GroupBy\(Jackknife"):
            plain.find_slices(key)
    else:
        assert [one.where for one in plain.find_slices(key)] == [{"os": "ios"}]
    by_unit = sm.GroupBy(sm.Jackknife(members, 32)).update(truth, scores, by=by, unit=np.arange(6000))
    assert [one.where for one in by_unit.find_slices(key, 1)] == [{"os": "ios"}]


def test_errors_bias_and_windows():
    rng, by, _ = traffic()
    errors = rng.normal(size=ROWS) * np.where(by["plan"] == 1, 1.3, 1) - 0.3 * (by["country"] == "US")
    windows = sm.GroupBy(sm.Window(sm.Regression(), "1h"))
    windows.update(0 * errors, 9 * (by["os"] == "web"), by=by, time=0).update(0 * errors, errors, by=by, time=7200)
    assert windows.find_slices("mae")[0].where == windows.find_slices("rmse")[0].where == {"plan": 1}
    assert [one.where for one in windows.find_slices("bias")] == [{"country": "US"}]


def test_nothing_to_find_and_refusals():
    blank = sm.GroupBy(sm.Mean())
    same = blank.empty().update(np.ones(200), by=np.arange(200) % 2)
    with pytest.raises(sm.InputError, match="higher_is_better"):
        same.find_slices("mean")
    for groups in (blank, same, blank.empty().update([1, 2], by="one")):
        found = groups.find_slices("mean", higher_is_better=True)
        assert found == [] and "slice" in found.report() and found.to_frame().empty
    with pytest.raises(sm.InputError, match="not a key"):
        same.find_slices("accuracy")
    with pytest.raises(sm.InputError, match="depth"):
        blank.empty().update([1, 2], by={f"d{at}": [0, 1] for at in range(30)}).find_slices(
            "mean", depth=9, higher_is_better=True
        )


def test_ranges_sort_as_numbers_after_saving_and_merging():
    ages, edges = [200, 5, math.nan, 30, -7.5, 9, 100], [-5, 9, 30, 100.5]
    expected = ["< -5", "[-5, 9)", "[9, 30)", "[30, 100.5)", ">= 100.5", None]
    keys = sm.binned(ages, edges)
    assert sorted({*keys} - {None}) == expected[:-1]
    shards = [sm.GroupBy(sm.Mean()).update([1], by={"os": "a", "age": sm.binned(age, edges)}) for age in ages]
    merged = sm.from_bytes(sum(shards).to_bytes())
    assert merged.keys() == [("a", key) for key in expected]
    assert merged.rollup("age").keys() == [key for key, _ in merged.rollup("age").items()] == expected
    frame = merged.rollup("age").to_frame()
    assert (frame.index.tolist(), frame["count"].tolist()) == (expected, [1, 1, 1, 2, 1, 1])


def test_ranges_hold_their_lower_edge_in_any_float_type():
    for dtype in (np.float16, np.float32, np.float64):
        assert sm.binned(np.array([0.7], dtype), [0.1, 0.7, 1]).tolist() == ["[0.7, 1)"]
    for edges in (5, [], [2, 1], [1, 1], [1, math.nan], ["a"]):
        with pytest.raises(sm.InputError, match="edges"):
            sm.binned([1], edges)
    with pytest.raises(sm.InputError, match="not a number"):
        sm.binned(["young"], [1])
