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


@pytest.mark.parametrize("labels_first", [False, True])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("template", "true", "pred"),
    [
        (sm.ConfusionMatrix(nan_policy="wrong"), ["a", "b", "a"], [None, "b", math.nan]),
        (sm.ConfusionMatrix(nan_policy="wrong"), ["a", "b", "a"], [None, None, None]),
        (sm.ConfusionMatrix(nan_policy="omit"), [None, "b", "a"], [None, "b", "b"]),
        (sm.ConfusionMatrix(ignore="skip"), ["skip", 1, 2], ["skip", 1, "skip"]),
        (sm.ConfusionMatrix(ignore=-1), [-1, "a", "b"], [-1, "a", -1]),
    ],
)
def test_a_missing_or_ignored_value_says_nothing_of_the_type_of_labels(
    tmp_path, template, true, pred, size, labels_first
):
    monitor = Monitor(tmp_path / "m.db", sm.Window(template, "1h"))
    calls = [(monitor.log_predictions, pred), (monitor.log_labels, true)]
    for log, values in calls[:: -1 if labels_first else 1]:
        for at in range(0, 3, size):
            log(range(at, at + size), values[at : at + size])
    assert monitor.stats()["joined"] == 3 and monitor.snapshot().total() == template.empty().update(true, pred)


def test_one_row_of_scores_in_a_series_is_read_by_name(tmp_path):
    scores = pytest.importorskip("pandas").DataFrame({"user": ["u"], "p_dog": [0.9], "p_cat": [0.1]})
    monitor, row = Monitor(tmp_path / "m.db", sm.Window(sm.LogLoss(PETS), "1h")), scores.iloc[0][["p_dog", "p_cat"]]
    monitor.log_predictions(1, row)
    with monitor.buffered() as log:
        log.log_predictions(2, row.astype(float))
    monitor.log_labels([1, 2], ["dog", "dog"])
    assert monitor.snapshot().total().compute()["log_loss"] == pytest.approx(-math.log(0.9))


def test_a_ranking_needs_a_list_for_each_id(tmp_path):
    monitor = Monitor(tmp_path / "m.db", sm.Window(sm.Ranking(1), "1h"))
    with pytest.raises(sm.InputError, match="an id stands for a whole query"):
        monitor.log_predictions([1, 1], [0.2, 0.9])
    monitor.log_predictions(1, [0.2, 0.9])
    monitor.log_labels(1, [0, 1])
    assert monitor.snapshot().total().compute()["ndcg@1"] == 1
