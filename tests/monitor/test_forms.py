"""A monitor takes scores by name, lists of labels, masks and sparse rows as `update` does."""

import math

import pytest
from scipy import sparse

import streammetrics as sm
from streammetrics.monitor import Monitor

PETS = ["cat", "dog"]
BY_NAME = [{"dog": 0.7, "cat": 0.3}, {"cat": 0.6, "dog": 0.4}]


@pytest.mark.filterwarnings("error::streammetrics.InputWarning")
@pytest.mark.parametrize(
    ("template", "true", "pred"),
    [
        (sm.LogLoss(PETS), ["dog", "dog"], BY_NAME),
        (sm.ConfusionMatrix(), ["A", "B"], ["A", "A"]),
        (sm.Multilabel(PETS), [["dog", "cat"], []], [{"dog"}, {"cat"}]),
        (sm.Multilabel(PETS, threshold=0.5), [["dog"], ["dog"]], BY_NAME),
        (sm.Multilabel(), sparse.eye_array(2), sparse.csr_array([[1, 1], [0, 0]])),
        (sm.Curves(multilabel=True, ignore=math.nan), [[1, None], [0, 1]], [[0.2, 0.3], [0.1, 0.9]]),
        (sm.Ranking(input="ids"), ["dog", {"dog": 2}], BY_NAME),
        (sm.Ranking(input="ids"), sparse.eye_array(2), [[1, 0], [1, 0]]),
    ],
)
def test_forms(tmp_path, template, true, pred):
    window = sm.Window(template, "1h")
    monitor = Monitor(tmp_path / "monitor.db", window)
    monitor.log_predictions([1, 2], pred, time=0)
    monitor.log_labels([1, 2], true)
    assert monitor.snapshot() == window.update(true, pred, time=0)
    assert window.count == 2
