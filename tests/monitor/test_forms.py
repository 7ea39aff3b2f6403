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


@pytest.mark.parametrize(
    ("metric", "true", "pred"),
    [
        (sm.Spans(), [["B-X", "O"], ["B-Y"]], [["B-X", "O"], ["O"]]),
        (sm.Spans(["O", "B-X"], ignore=-100), [[1, -100], [0, 1]], [[1, 1], [1, 1]]),
        (sm.QueryAUC(), [[1, 0], [0, 1, 0]], [[0.9, 0.1], [0.5, 0.4, 0.3]]),
        (sm.RelativeError(), [2.0, 4.0], [1.0, 4.0]),
    ],
)
@pytest.mark.filterwarnings("error::streammetrics.InputWarning")
def test_sentences_queries_and_amounts(tmp_path, metric, true, pred):
    window = sm.Window(metric, "1h")
    with Monitor(tmp_path / "monitor.db", window) as monitor:
        monitor.log_predictions([0, 1], pred, time=0)
        monitor.log_labels([0, 1], true)
        assert monitor.snapshot() == window.update(true, pred, time=0) and window.count == 2
