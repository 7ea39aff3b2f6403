"""Keys that come only on request, and operating points."""

import math

import numpy as np
import pytest
from scipy import stats

import streammetrics as sm

RATES = ["specificity", "false_positive_rate", "selection_rate"]
rng = np.random.default_rng(0)
GROUP, TRUTH = rng.integers(0, 3, 900), rng.integers(0, 2, 900)
SCORES = (rng.random(900) + 0.4 * TRUTH + 0.1 * GROUP).round(2)
CALLED = (SCORES > 0.8).astype(int)


def rates(rows):
    alarms = CALLED[rows & (TRUTH == 0)].mean()
    return [1 - alarms, alarms, CALLED[rows].mean()]


@pytest.mark.parametrize("settings", [{}, {"pos_label": 1}, {"classes": [1, 0]}])
def test_rates_by_group(settings):
    groups = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(**settings), sm.Regression())).update(TRUTH, CALLED, by=GROUP)
    expected = np.array([rates(group == GROUP) for group in range(3)])
    assert not any(rate in key for key in groups.compute(per_class=True) for rate in RATES)
    np.testing.assert_allclose(groups.to_frame(keys=RATES)[RATES], expected)
    found = groups.compute(keys=[*RATES, "2/selection_rate", "specificity/1"])
    assert [*found.values()] == pytest.approx([*rates(GROUP >= 0), expected[2, 2], rates(GROUP >= 0)[0]])
    assert [groups.gap(key) for key in RATES] == pytest.approx(np.ptp(expected, axis=0))
    assert [groups.mean(key) for key in RATES] == pytest.approx(expected.mean(0))
    assert groups.worst("false_positive_rate", 1)[0][0] == groups.worst("specificity", 1)[0][0] == 2
    assert groups.find_slices("false_positive_rate")[0].where == {0: 2}


def test_rates_have_intervals_and_can_be_compared():
    plain = sm.ConfusionMatrix().update(TRUTH, CALLED)
    wilson = stats.binomtest(CALLED[TRUTH == 0].sum(), (TRUTH == 0).sum()).proportion_ci(method="wilson")
    assert plain.interval("false_positive_rate") == pytest.approx(tuple(wilson))
    a, b = (
        sm.Jackknife(sm.ConfusionMatrix(threshold=cut)).update(TRUTH, SCORES, unit=range(900)) for cut in (0.8, 0.9)
    )
    assert a.interval("false_positive_rate") == pytest.approx(tuple(wilson), abs=0.005)
    assert [one.better for one in sm.compare(a, b, keys=RATES).values()] == ["b", "b", None]
    assert not set(RATES) & set(sm.compare(a, b))


def test_many_classes_need_a_label():
    words = sm.ConfusionMatrix().update(["a", "b", "c", "c"], ["a", "a", "c", "b"])
    with pytest.raises(sm.InputError, match="not a key"):
        words.compute(keys=["specificity"])
    assert words.compute(keys=["specificity/a"]) == {"specificity/a": 2 / 3}


@pytest.mark.parametrize("floor", [0.5, 0.75, 0.9, 1.0])
def test_operating_points_against_trying_every_threshold(floor):
    def point(threshold):
        found = TRUTH[threshold < SCORES]
        return found.mean(), found.sum() / TRUTH.sum()

    curves = sm.Curves().update(TRUTH, SCORES)
    points = [point(threshold) for threshold in np.unique(SCORES) - 0.005]
    precision, recall = point(curves.best_threshold(min_precision=floor))
    assert precision >= floor and recall == max(r for p, r in points if p >= floor)
    precision, recall = point(curves.best_threshold(min_recall=floor))
    assert recall >= floor and precision == max(p for p, r in points if r >= floor)
    assert point(curves.best_threshold("f1", min_precision=floor))[0] >= floor


def test_a_floor_that_is_just_met_and_one_that_no_threshold_meets():
    curves = sm.Curves().update([0] + [1] * 9 + [0, 0, 1], np.arange(13, 0, -1))
    assert 3 <= curves.best_threshold(min_precision=0.9) < 4 and 3 <= curves.best_threshold(min_recall=0.9) < 4
    assert math.isnan(curves.best_threshold(min_precision=0.95))
    with pytest.raises(sm.InputError, match="min_recall"):
        curves.best_threshold(min_recall=90)
