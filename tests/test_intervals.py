import math

import numpy as np
import pytest
from scipy import stats

import streammetrics as sm
from bench.coverage import CASES, LEAST, MOST, WEIGHTS, coverage

PLAIN, RANDOM, ON_ERRORS = WEIGHTS


@pytest.mark.parametrize(
    ("case", "weighting"),
    [
        ("binary, 5% positive", PLAIN),
        ("5 classes, 60% down to 2%", ON_ERRORS),
        ("50 classes", RANDOM),
        ("ranking", RANDOM),
        ("multilabel", ON_ERRORS),
        ("regression", ON_ERRORS),
        ("mean", RANDOM),
    ],
)
def test_95_percent_intervals_cover_the_truth(case, weighting):
    # With 300 samples a key's share is itself uncertain by 1.3 points. The benchmark draws more.
    shares = coverage(case, weighting, trials=300)
    assert not {key: share for key, share in shares.items() if not LEAST - 0.02 <= share <= MOST + 0.02}
    assert LEAST <= np.mean([*shares.values()]) <= MOST


@pytest.mark.parametrize("case", ["binary", "5 classes", "ranking"])
def test_on_twenty_rows_they_still_mostly_cover(case):
    assert min(coverage(case, PLAIN, trials=150, rows=20).values()) >= 0.85


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("right", [0, 1, 13, 20])
def test_an_unweighted_share_has_wilsons_interval(right, level):
    hits = (np.arange(20) < right).astype(int)
    expected = pytest.approx(tuple(stats.binomtest(right, 20).proportion_ci(level, "wilson")), abs=1e-12)
    matrix = sm.ConfusionMatrix(pos_label=1).update([1] * 20, hits)
    for key in ("accuracy", "recall", "recall_weighted", "recall_micro"):
        assert matrix.interval(key, level) == expected
    assert sm.TopK(1).update([1] * 20, np.eye(2)[hits]).interval("accuracy@1", level) == expected
    assert sm.Mean().update(hits).interval("mean", level) == expected


@pytest.mark.parametrize("rows", [2, 3, 20, 102, 5000])
def test_an_unweighted_mean_has_students_interval(rows):
    values = np.random.default_rng(rows).normal(size=rows)
    expected = stats.t.interval(0.95, rows - 1, values.mean(), stats.sem(values))
    assert sm.Mean().update(values).interval("mean") == pytest.approx(expected, abs=1e-5)


def intervals(metrics, level=0.95):
    found = {key: ends for key, ends in metrics._intervals(metrics.compute(), level).items() if ends}
    assert found, "no key has an interval"
    return found


@pytest.mark.parametrize("right", [True, False])
def test_a_perfect_or_hopeless_model_is_still_uncertain(right):
    truth = np.arange(20) % 2
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.Curves(), sm.Calibration())
    values = metrics.update(truth, (truth if right else 1 - truth).astype(float)).compute()
    assert values.keys() - intervals(metrics).keys() == {"average_precision", "roc_auc_max_error", "ece"}
    for key, (low, high) in intervals(metrics).items():
        assert values[key] == (high if values[key] == 1 else low), key
        assert 0.05 < high - low < 0.7, key


def test_a_class_that_is_never_predicted_could_have_any_precision():
    lazy = sm.ConfusionMatrix().update(["A"] * 90 + ["B"] * 10, ["A"] * 100)
    low, high = lazy.interval("precision_macro")
    assert low > 0.4 and high > 0.95
    assert lazy.interval("mcc") == lazy.interval("kappa") == (-1, 1)


def test_one_heavy_row_counts_as_one_row():
    heavy = sm.ConfusionMatrix().update([1] * 21, [1] * 11 + [0] * 10, [1e6] + [1] * 20)
    assert heavy.interval("accuracy")[0] < 0.25


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", CASES)
def test_intervals_hold_their_value_nest_and_repeat(case):
    rng = np.random.default_rng(1)
    template, columns, _ = CASES[case](rng)
    for rows, weights in (1, None), (20, None), (20, 10.0 ** rng.uniform(-100, 100, 20)):
        whole = template.empty().update(*(column[:rows] for column in columns), weights)
        one_by_one = template.empty()
        for at in reversed(range(rows)):
            one_by_one.update(*(column[at : at + 1] for column in columns), None if weights is None else weights[at])
        values, wide = whole.compute(), intervals(whole)
        np.testing.assert_equal({key: sm.from_bytes(one_by_one.to_bytes()).interval(key) for key in wide}, wide)
        for key, (low, high) in intervals(whole, 0.5).items():
            if not math.isnan(values[key]):
                assert wide[key][0] <= low <= values[key] <= high <= wide[key][1], key
    assert np.isnan([template.interval(key) for key in wide]).all()


def test_the_scale_of_the_weights_does_not_matter():
    rng = np.random.default_rng(0)
    rows, weights = (rng.integers(3, size=50), rng.normal(size=(50, 3))), rng.random(50)
    metrics = sm.Collection(sm.ConfusionMatrix(), sm.LogLoss(), sm.TopK(2), from_logits=True)
    tiny, huge = (intervals(metrics.empty().update(*rows, weights * 2.0**power)) for power in (-300, 300))
    assert tiny == huge


@pytest.mark.parametrize(
    ("metric", "key"),
    [
        (sm.Curves().update([0, 1], [0.2, 0.8]), "average_precision"),
        (sm.Curves().update([0, 1], [0.2, 0.8], [1, 2]), "roc_auc"),
        (sm.Curves().update([0, 1, 2], np.eye(3)), "roc_auc"),
        (sm.Calibration().update([0, 1], [0.2, 0.8]), "ece"),
        (sm.Regression().update([0, 1], [0.2, 0.8]), "r2"),
        (sm.Multilabel().update(np.eye(2), np.eye(2)), "f1_macro"),
    ],
)
def test_a_key_with_no_sound_interval_is_refused(metric, key):
    with pytest.raises(sm.InputError, match="no sound interval"):
        metric.interval(key)
    with pytest.raises(sm.InputError, match="not a key"):
        metric.interval("nonsense")
