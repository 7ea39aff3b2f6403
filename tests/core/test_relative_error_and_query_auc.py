"""RelativeError and QueryAUC against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_absolute_percentage_error, roc_auc_score

import streammetrics as sm


@pytest.mark.parametrize("weighted", [False, True])
def test_relative_errors(weighted):
    rng = np.random.default_rng(0)
    truth, pred, weights = *rng.normal(0, 5, (2, 500)), rng.random(500) if weighted else None
    assert sm.RelativeError().update(truth, pred, weights).compute() == pytest.approx(
        {
            "mape": mean_absolute_percentage_error(truth, pred, sample_weight=weights),
            "smape": np.average(2 * abs(pred - truth) / (abs(truth) + abs(pred)), weights=weights),
            "wape": mean_absolute_error(truth, pred, sample_weight=weights) / np.average(abs(truth), weights=weights),
        }
    )


def test_an_infinite_prediction_is_refused():
    with pytest.raises(sm.InputError, match="y_pred row 1 is inf"):
        sm.RelativeError().update([1, 1], [1, np.inf])


def test_query_auc_with_ties_long_queries_and_weights():
    rng = np.random.default_rng(0)
    sizes = np.r_[rng.integers(1, 12, 150), 700, 2000]
    grades = [rng.integers(1, 3, size) * (rng.random(size) < rng.uniform(0.2, 0.8)) for size in sizes]
    scores, weights = [(rng.normal(size=len(row)) + row).round(1) for row in grades], rng.random(len(sizes))
    both = [at for at, row in enumerate(grades) if 0 < np.count_nonzero(row) < len(row)]
    ours = sm.QueryAUC().update(np.concatenate(grades), np.concatenate(scores), weights, group_sizes=sizes)
    areas = [roc_auc_score(grades[at] > 0, scores[at]) for at in both]
    assert (ours.gauc(), ours.count) == (pytest.approx(np.average(areas, weights=weights[both])), len(both))
    assert ours == sm.QueryAUC().update(grades, scores, weights)


def test_query_auc_of_one_right_column_is_that_of_its_grades():
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(0, 5, 200), rng.choice([-np.inf, 0, 1, 2], (200, 5))
    assert sm.QueryAUC().update(truth, scores).gauc() == sm.QueryAUC().update(np.eye(5)[truth], scores).gauc()
    with pytest.raises(sm.InputError, match="y_pred row 1 has NaN"):
        sm.QueryAUC().update([[1, 0], [1, 0]], [[1, 0], [np.nan, 0]])
