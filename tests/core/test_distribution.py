"""Quantiles against NumPy, drift against SciPy, and the estimate against the labels that came later."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import ks_2samp
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import accuracy_score, roc_auc_score

import streammetrics as sm
from streammetrics.stats.expected import rising

numbers = st.floats(allow_nan=False) | st.sampled_from([0.0, 0.5, 1.0, 0.999, 3.0])
weights = st.floats(1e-30, 1e30) | st.sampled_from([0.1, 0.5, 1.0, 3.0])
shares = st.floats(0, 1) | st.sampled_from([0.07, 0.1, 0.25, 0.3, 0.5, 0.7, 0.9])


@settings(max_examples=300)
@given(st.lists(st.tuples(numbers, weights), min_size=1, max_size=40), shares, st.integers(2, 50), st.booleans())
def test_numpys_quantile_lies_within_the_bounds(rows, q, max_bins, weighted):
    values, weight = np.array(rows).T
    weight = weight if weighted else None
    ours = sm.Distribution(max_bins=max_bins).update(values, weight)
    expected, (low, high) = np.quantile(values, q, method="inverted_cdf", weights=weight), ours.quantile_bounds(q)
    assert low <= expected <= high and low <= ours.quantile(q) <= high
    assert ours.is_exact == (len(set(values)) <= max_bins)
    assert ours.quantile(q) == expected or weighted or not ours.is_exact


def test_exact_quantiles_with_weights_and_on_a_step():
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=100), rng.random(100)
    plain, weighted = sm.Distribution().update(values), sm.Distribution().update(values, weight)
    for q in np.arange(101) / 100:
        assert plain.quantile(q) == np.quantile(values, q, method="inverted_cdf")
        assert weighted.quantile(q) == np.quantile(values, q, method="inverted_cdf", weights=weight)
    assert plain.quantile_bounds(0.5) == (plain.quantile(0.5),) * 2


def test_a_million_latencies_have_tight_bounds():
    values = np.random.default_rng(0).lognormal(3, 1, 10**6)
    ours = sm.Distribution().update(values)
    for percent in (50, 90, 95, 99):
        (low, high), value = ours.quantile_bounds(percent / 100), ours.compute()[f"p{percent}"]
        assert low <= np.quantile(values, percent / 100, method="inverted_cdf") <= high == value < low * 1.001


def test_drift_by_its_definitions():
    rng = np.random.default_rng(0)
    then, now = rng.normal(size=3000), rng.normal(0.3, 1.2, 2000)
    edges = np.quantile(then, np.arange(1, 10) / 10, method="inverted_cdf")
    found, expected = (np.bincount(edges.searchsorted(side)) / len(side) for side in (now, then))
    wanted = {
        "psi": np.sum((found - expected) * np.log(found / expected)),
        "js": jensenshannon(found, expected, 2),
        "ks": ks_2samp(now, then).statistic,
    }
    for max_bins, tolerance in ((None, 1e-9), (1024, 0.02)):
        reference = sm.Distribution(max_bins=max_bins).update(then)
        assert sm.Distribution().update(now).drift(reference) == pytest.approx(wanted, abs=tolerance)
        assert reference.drift(reference) == {"psi": 0, "js": 0, "ks": 0}
    assert sm.Distribution().update(now).drift(sm.Curves().update(then > 0, then)) == pytest.approx(wanted)


@pytest.mark.parametrize("moved", [4, 6])
def test_a_move_away_from_a_constant_is_drift(moved):
    drift = sm.Distribution().update([moved] * 9).drift(sm.Distribution().update([5] * 9))
    assert drift["psi"] > 10 and drift["js"] == drift["ks"] == 1


def test_nothing_to_compare_and_wrong_references():
    scores = sm.Distribution().update([0.2, 0.7])
    assert [*map(math.isnan, scores.drift(sm.Distribution()).values())] == [True] * 3
    estimate = sm.estimate(sm.Distribution(), sm.Curves().update([0, 1], [0.1, 0.9]))
    assert [*map(math.isnan, estimate.values())] == [True] * 6
    for call, message in [
        (lambda: scores.drift([0.1]), "Give a Distribution"),
        (lambda: scores.quantile(50), "from 0 to 1"),
        (lambda: sm.estimate(scores, scores), "must be a Curves"),
        (lambda: sm.estimate(scores, sm.Curves().update([1, 1], [0.3, 0.6])), "both positive and negative"),
        (lambda: sm.estimate(scores, sm.Curves().update([0], [[0.2, 0.3, 0.5]])), "one binary score"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            call()


def test_isotonic_regression_is_scikit_learns():
    values, weight = np.random.default_rng(0).random((2, 200))
    np.testing.assert_allclose(rising(values, weight), isotonic_regression(values, sample_weight=weight))


@pytest.mark.parametrize("logits", [False, True])
def test_the_estimate_follows_a_shift_of_calibrated_scores(logits):
    rng = np.random.default_rng(0)

    def rows(mean, spread):
        scores = rng.normal(mean, spread, 100_000)
        probabilities = 1 / (1 + np.exp(-scores))
        return rng.random(len(scores)) < probabilities, scores if logits else probabilities

    template = sm.Collection(sm.ConfusionMatrix(threshold=0.3), sm.Curves(), from_logits=logits)
    reference, (truth, scores) = template.empty().update(*rows(0, 2)), rows(-0.5, 1)
    estimate = sm.estimate(sm.Distribution().update(scores), reference, threshold=0.3)
    assert estimate == pytest.approx(template.update(truth, scores).compute(keys=estimate), abs=0.01)
    assert abs(estimate["roc_auc"] - reference[sm.Curves].roc_auc()) > 0.08


def test_census_without_its_labels(data_dir):
    rows = pd.read_csv(data_dir / "census_employment.csv.gz")
    known, later = rows[rows.year == 2015], rows[rows.year > 2015]
    reference, errors, drifts = sm.Curves().update(known.employed, known.predicted_probability), [], []
    for start in range(0, len(later), 5000):
        truth, scores = later.employed[start : start + 5000], later.predicted_probability[start : start + 5000]
        seen = sm.Distribution().update(scores)
        estimate = sm.estimate(seen, reference)
        found = roc_auc_score(truth, scores), accuracy_score(truth, scores > 0.5)
        errors.append(np.subtract((estimate["roc_auc"], estimate["accuracy"]), found))
        drifts.append(seen.drift(reference))
    assert (np.abs(errors).mean(0) <= 1.05 * np.array([0.0040, 0.0051])).all()  # NannyML 0.13.1's
    assert [at for at, drift in enumerate(drifts) if drift["psi"] > 0.25] == [27, 28]
    assert [drifts[27]["ks"], drifts[28]["ks"]] == pytest.approx([0.438, 0.326], abs=0.001)


def test_a_jackknife_can_be_the_reference():
    truth, scores = [0, 1, 1, 0], [0.1, 0.9, 0.4, 0.6]
    seen, reference = sm.Distribution().update(scores), sm.Jackknife(sm.Curves()).update(truth, scores, unit=range(4))
    assert sm.estimate(seen, reference) == sm.estimate(seen, sm.Curves().update(truth, scores))
