"""A Jackknife's intervals, against leaving buckets out of the raw rows, and at each of its guards."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import streammetrics as sm
from streammetrics.core.result import Diagnostic
from streammetrics.monitor import Alert
from tests.core.subjects import SUBJECTS, draw

from .test_units import by_the_format

pytestmark = pytest.mark.filterwarnings("error::streammetrics.InputWarning")
PLAIN = [name for name, (template, _) in SUBJECTS.items() if not template._spec.arguments & {"by", "time", "unit"}]


def scored(rows, seed=0, positives=0.4):
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < positives
    return truth, 1 / (1 + np.exp(1 - 2 * truth + rng.normal(size=rows))), np.arange(rows)


def margin_from_raw_rows(metric, units, level=0.95, buckets=32):
    """`metric` takes a mask of rows."""
    buckets = np.array([by_the_format(unit) % buckets for unit in units.tolist()])
    used, sizes = np.unique(buckets, return_counts=True)
    error = np.std([metric(buckets != bucket) for bucket in used]) * math.sqrt(len(used) - 1)
    return error * stats.t.ppf((1 + level) / 2, round(sizes.sum() ** 2 / (sizes**2).sum()) - 1)


@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")
@pytest.mark.parametrize("name", PLAIN)
def test_any_template_keeps_its_values_and_gets_an_interval_for_each(name):
    template, rows = SUBJECTS[name][0], draw(name, 0, 200)
    plain, jackknife = template.empty().update(**rows), sm.Jackknife(template, 8).update(**rows, unit=np.arange(200))
    assert jackknife.total() == plain
    np.testing.assert_equal(jackknife.compute(per_class=True), plain.compute(per_class=True))
    for key, result in jackknife._all_results().items():
        if isinstance(result, Diagnostic):
            assert result.interval_at(0.95) is None
            continue
        low, high = result.interval_at(0.95)
        assert result.limits[0] <= low <= result.value() <= high <= result.limits[1], key


def test_the_interval_of_a_mean_is_that_of_the_raw_rows():
    rng = np.random.default_rng(0)
    units, weights = rng.integers(0, 90, 600), rng.random(600)
    values = rng.normal(size=90)[units] + rng.normal(size=600)
    margin = margin_from_raw_rows(lambda rows: np.average(values[rows], weights=weights[rows]), units, 0.9, 1024)
    found = sm.Jackknife(sm.Mean()).update(values, weights, unit=units).interval("mean", 0.9)
    assert found == pytest.approx(np.average(values, weights=weights) + np.array([-margin, margin]))


def test_bounded_and_half_bounded_keys_have_the_width_of_the_raw_rows():
    truth, scores, units = scored(3000)
    both = sm.Jackknife(sm.Collection(sm.Curves(), sm.Regression())).update(truth, scores, unit=units)
    for key, metric in {"average_precision": metrics.average_precision_score, "r2": metrics.r2_score}.items():
        low, high = both.interval(key)
        margin = margin_from_raw_rows(
            lambda rows, metric=metric: metric(truth[rows], scores[rows]), units, 0.95, 1024 if key == "r2" else 128
        )
        assert (high - low) / 2 == pytest.approx(margin, rel=0.01)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_values_keep_their_interval(scale):
    _, values, units = scored(100)
    plain, scaled = (sm.Jackknife(sm.Mean()).update(values * by, unit=units).interval("mean") for by in (1, scale))
    assert np.divide(scaled, scale) == pytest.approx(plain)


def test_too_few_units_are_refused():
    few = sm.Jackknife(sm.Mean()).update(np.arange(500), unit=np.arange(500) % 5)
    with pytest.raises(sm.InputError, match=r"8 buckets or more, and these fill 5"):
        few.interval("mean")
    assert "Too few units" in few.report(intervals=True)
    assert np.isnan(few.empty().interval("mean")).all()


def test_a_perfect_score_is_as_uncertain_as_its_units_are_few():
    def low(truth, units, key="accuracy"):
        return sm.Jackknife(sm.ConfusionMatrix()).update(truth, truth, unit=units).interval(key)[0]

    rows = np.arange(4000)
    assert low(rows % 2, rows) == pytest.approx(4000 / (4000 + 1.96**2))
    assert 0.85 < low(rows % 2, rows % 40) < 0.95  # Wilson's is 0.912 for 40 of 40
    assert 0.5 < low(rows < 10, rows, "recall/1") <= 10 / (10 + 1.96**2) + 1e-4
    assert sm.Jackknife(sm.Mean()).update(np.ones(20), unit=range(20)).interval("mean")[0] < 0.85


def test_ece_allows_for_its_bias():
    rng = np.random.default_rng(0)
    stated, draws = rng.random((2, 2000))
    right, wrong = (
        sm.Jackknife(sm.Calibration()).update(draws < p, stated, unit=range(2000)) for p in (stated, stated**2)
    )
    assert right.compute()["ece"] > 0.015
    assert right.interval("ece")[0] == 0
    assert 0.1 < wrong.interval("ece")[0] < 1 / 6 < wrong.interval("ece")[1]


def test_average_precision_of_few_positives():
    _, scores, units = scored(1000)
    few, one = (sm.Jackknife(sm.Curves()).update(units < n, scores, unit=units) for n in (49, 1))
    with pytest.warns(sm.InputWarning, match="under 50 positives"):
        few.interval("average_precision")
    assert "under 50 positives" in few.report(intervals=True)
    sm.Jackknife(sm.Curves()).update(units < 50, scores, unit=units).interval("average_precision")
    with pytest.raises(sm.InputError, match="without any one bucket"):
        one.interval("average_precision")


def test_a_ratio_that_is_or_could_be_zero_over_zero():
    truth, _, units = scored(300)
    never, once = (sm.Jackknife(sm.ConfusionMatrix(pos_label=1)).update(truth, units < n, unit=units) for n in (0, 1))
    assert never.interval("precision") == (0, 1)
    with pytest.raises(sm.InputError, match="without any one bucket"):
        once.interval("precision")


def test_inside_other_containers():
    truth, scores, units = scored(600)
    empty, late = sm.Jackknife(sm.Regression()), units >= 300
    expected = empty.copy().update(truth[late], scores[late], unit=units[late]).interval("r2")
    assert sm.GroupBy(empty).update(truth, scores, by=late, unit=units).interval("1/r2") == expected
    assert sm.Window(empty, "300s").update(truth, scores, time=units, unit=units).interval("r2") == expected
    assert sm.Rolling(empty, 300).update(truth, scores, unit=units).current().interval("r2") == expected
    both = sm.Collection(empty, sm.LogLoss()).update(truth[late], scores[late], unit=units[late])
    assert both.interval("r2") == expected
    assert " to " in next(line for line in both.report(intervals=True).splitlines() if line.startswith("r2"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((sm.GroupBy(sm.Mean()),), r"GroupBy\(Jackknife"),
        ((sm.Collection(sm.Window(sm.Mean(), "1h")),), "Put it inside"),
        ((sm.Jackknife(sm.Mean()),), "One Jackknife is enough"),
        ((sm.Mean,), "not its class"),
        ((sm.Mean(), 7), "buckets"),
        ((sm.Mean(), 1025), "buckets"),
    ],
)
def test_settings_that_are_refused(arguments, message):
    with pytest.raises(sm.InputError, match=message):
        sm.Jackknife(*arguments)


def test_an_alert_judges_any_key_and_leaves_out_groups_of_few_units():
    truth, scores, units = scored(2000)
    groups, units = np.where(units < 200, "few", "many"), np.where(units < 200, units % 3, units)
    state = sm.GroupBy(sm.Jackknife(sm.Curves())).update(truth, scores, by=groups, unit=units)
    assert Alert("average_precision", below=0.99).check(state).groups == ("many",)
    assert not Alert("average_precision", below=state.compute()["average_precision"] + 0.005).check(state)
    verdict = Alert("average_precision", below=0.99).check(state["few"])
    assert not verdict and "too few units" in verdict.reason
