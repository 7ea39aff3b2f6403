"""Bad input and bad settings get an error that says what, where and how to mend it, and nothing changes."""

import math
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics import Calibration, Collection, Curves, GroupBy, LogLoss, Mean, Multilabel, Ranking, TopK, Window
from streammetrics import ConfusionMatrix as Matrix

NAN, INF, EVEN, BIG = math.nan, math.inf, [0.5, 0.5], 2**60
# Rows that each accumulator takes first, so that there is a state to keep.
LABELS, SCORES, BINARY, GRID = ([0], [1]), ([0], [EVEN]), ([0], [0.5]), ([[0, 1]], [[1, 0]])
BATCHES = [
    (Matrix(from_logits=True), SCORES, ([0, 1], [-3, 2]), "threshold="),
    (Mean(), ([1],), (pd.DataFrame({"a": pd.to_datetime(["2020"]), "b": [1.0]}),), "values"),
    (Mean(), ([1],), (pd.Series([1, 2]).groupby([0, 1]),), "values"),
    (Matrix(), LABELS, ([0, 1], [0, 1, 1]), r"\(2,\).*\(3,\)"),
    (Matrix(), LABELS, ([0], []), r"\(1,\).*\(0,\)"),
    (Matrix(), LABELS, ([0, 1], [[0, 1], [1]]), "different lengths"),
    (Matrix(), LABELS, (np.eye(2), np.eye(2)), "one_hot=True.*one_hot=False.*threshold="),
    (Matrix(), LABELS, (np.zeros((2, 4)), np.zeros((2, 3, 4))), "class_axis="),
    (Matrix(), LABELS, ([0, 1], [0, 0.7]), r"y_pred row 1 is 0\.7.*threshold="),
    (Matrix(), LABELS, ([0, 2**63], [0, 1]), "y_true row 1 is 9223372036854775808"),
    (Matrix(), LABELS, (["1", "2"], [1, 2]), "y_pred row 0 is 1.*strings"),
    (Matrix(), LABELS, ([1, "a"], [1, 1]), "y_true row 1 is 'a'"),
    (Matrix(), LABELS, (["a"], ["a"]), "integers.*strings"),
    (Matrix(), LABELS, ([1j], [1j]), "y_true.*complex"),
    (Matrix(), LABELS, ([0, 1], [0, 1], [1, -2]), "sample_weight row 1 is -2"),
    (Matrix(), LABELS, ([0, 1], [0, 1], [1, INF]), "sample_weight row 1 is inf"),
    (Matrix(), LABELS, ([0, 1], [0, 1], [1, NAN]), "sample_weight row 1 has NaN"),
    (Matrix(), LABELS, ([0, 1], [0, 1], [1, "2"]), "sample_weight row 1 is '2'"),
    (Matrix(), LABELS, ([0, 1], [0, 1], [1, 1, 1]), r"sample_weight.*\(3,\).*\(2,\)"),
    (Matrix(3), LABELS, ([0, 0], [0, 4]), "y_pred row 1 is 4"),
    (Matrix(3), LABELS, (0, -1), "y_pred row 0 is -1"),
    (Matrix(3, ignore=9), LABELS, ([9, 9, 3], [7, 0, 0]), "y_true row 2 is 3.*ignore="),
    (Matrix(["a", "b"]), ("a", "b"), (["a", "c"], ["a", "a"]), "y_true row 1 is 'c'"),
    (Matrix(pos_label="a"), ([], []), LABELS, "'a'"),
    (Matrix(threshold=0.5), BINARY, ([1, 2], EVEN), "y_true row 1 is 2"),
    (Matrix(threshold=0.5), SCORES, ([1], [[0.2, 0.3, 0.5]]), "3 scores"),
    (Matrix(from_logits=True), SCORES, ([0, 1], [0.0, 1.0]), "threshold="),
    (LogLoss(), SCORES, ([0, 0], [EVEN, [2.5, 0.1]]), r"y_pred row 1 holds 2\.5.*from_logits="),
    (LogLoss(), SCORES, ([0, 0], [EVEN, [0.5, 0.56]]), r"y_pred row 1 sums to 1\.06.*from_logits="),
    (LogLoss(), BINARY, ([0, 0], [0.5, -0.0002]), r"y_pred row 1 is -0\.0002.*from_logits="),
    (LogLoss(), SCORES, ([0, 2], [EVEN] * 2), "y_true row 1 is 2"),
    (LogLoss(), SCORES, ([0], [[0.2, 0.3, 0.5]]), "score columns is 2 .* 3"),
    (LogLoss(), BINARY, (["a"], [0.5]), "'a'.*classes=.*pos_label="),
    (LogLoss(), SCORES, ([0], [[0.01, 0.99]], [1e308]), "sample_weight row 0.*overflows"),
    (LogLoss(2), SCORES, ([0], [[0.2, 0.3, 0.5]]), "3 columns.* 2 classes"),
    (LogLoss(["b", "a"]), ("a", EVEN), (["a"], [0.5]), "pos_label="),
    (LogLoss(from_logits=True), SCORES, ([0, 0], [EVEN, [0, INF]]), r"y_pred row 1.*\+inf"),
    (LogLoss(one_hot=True), SCORES, ([[0, 1], [1, 1]], [EVEN] * 2), "y_true row 1 sums to 2"),
    (TopK(), SCORES, ([0, 0], [EVEN, [0, "x"]]), "y_pred row 1 holds 'x'"),
    (TopK(), ([], []), ([0, 0], [[0] * 99, [0] * 98 + [NAN]]), "y_pred row 1 has NaN"),
    (Curves(), BINARY, ([0, 1], [0.5, NAN]), "y_pred row 1 has NaN"),
    (Curves(), BINARY, ([0, -1], EVEN), "y_true row 1 is -1"),
    (Calibration(), BINARY, ([0, 1], [0.5, 3]), "y_pred row 1 is 3.*from_logits="),
    (Multilabel(), GRID, ([[0, 1], [0, 2]], [[0, 1]] * 2), "y_true row 1 holds 2"),
    (Multilabel(), GRID, ([[0, 1]], [EVEN]), r"y_pred row 0 holds 0\.5.*threshold="),
    (Multilabel(), GRID, ([[0, 1, 1]], [[0, 1, 1]]), "columns is 2 .* 3"),
    (Multilabel(threshold=EVEN), GRID, ([[0, 1, 1]], [[0, 1, 1]]), "3 columns.* 2 thresholds"),
    (Ranking(), GRID, ([[1, 0, 0], [-3, 0, 1]], [[3, 2, 1]] * 2), "y_true row 1 holds the grade -3"),
    (Ranking(), GRID, ([[1, 0]] * 2, [EVEN, [0, NAN]]), "y_pred row 1 has NaN"),
    (Ranking(), GRID, ([[1], [1, 0]], [[1], [1, 0, 2]]), "y_pred row 1 has 3 scores for 2"),
    (Ranking(), GRID, ([["a"]], [["a"]]), 'input="ids"'),
    (Ranking(gain="exponential"), GRID, ([[1, 0], [2000, 0]], [EVEN] * 2), "y_true row 1.*overflows"),
    (Ranking(input="ids"), GRID, ([1, "2"], [[1], [2]]), "row 1.*string and integer"),
    (Ranking(input="ids"), GRID, ([1], [{1, 2}]), "y_pred row 0.*in order"),
    (Ranking(input="ids"), GRID, ([{1: -1}], [[1]]), "y_true row 0 holds the grade -1"),
    (Mean(), ([1],), ([1, "2"],), "values row 1 is '2'"),
    (Mean(), ([1],), ([1, 10**400],), "values"),
    (Mean(), ([1],), ([1, 1e200], 1e200), "row 1.*overflows"),
    (sm.Regression(), LABELS, ([0, INF], [0, INF]), "y_true row 1 is inf"),
    (sm.Regression(), LABELS, ([0, 0], [0, 1e200]), r"y_pred row 1 is 1e\+200"),
    (Collection(Matrix(), TopK(), LogLoss()), SCORES, ([0], [[3, 4]]), "from_logits="),
    (Collection(Matrix(), Ranking(), Curves()), SCORES, ([0], [[0.3, 0.2, 0.5]]), "score columns is 2 .* 3"),
]


@pytest.mark.parametrize(("template", "good", "bad", "message"), BATCHES)
def test_bad_batches(template, good, bad, message):
    subject = template.empty().update(*good)
    with pytest.raises(sm.InputError, match=message) as caught:
        subject.update(*bad)
    assert subject == template.empty().update(*good)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("template", "true", "key", "right"),
    [(Curves(), [1, 0], "roc_auc", 0), (TopK(1), 1, "accuracy@1", 1), (Ranking(1), [0, 1], "ndcg@1", 1)],
)
def test_integer_scores_that_float64_would_tie(template, true, key, right):
    with pytest.raises(sm.InputError, match=f"y_pred .*{BIG + 1}.*float64"):
        template.empty().update(true, [BIG, BIG + 1])
    assert template.empty().update(true, [BIG, BIG + 256]).compute()[key] == right  # float64 holds both


def test_tensors_with_a_graph_deep_in_a_list():
    tensor = pytest.importorskip("torch").tensor(1.0, requires_grad=True)
    with pytest.raises(sm.InputError, match=r"values.*detach"):
        Mean().update([[tensor]])


@pytest.mark.parametrize("sizes", [[1, 1], [4, -1], [1.5, 1.5], [3, NAN]])
def test_bad_group_sizes(sizes):
    with pytest.raises(sm.InputError, match="group_sizes"):
        Ranking().update([0, 1, 0], [1, 2, 3], group_sizes=sizes)


HOURLY = partial(Window, Mean(), size="1h")
SETTINGS = [
    (Matrix, "classes", [0, -1, 2.5, True, "ab", [], [1, 1], [1, "a"], {1, 2}, [0.5]]),
    (Matrix, "threshold", [NAN, "0.5", EVEN]),
    (partial(Matrix, from_logits=True), "threshold", [-1, 2]),
    (partial(Matrix, ["a", "b"]), "pos_label", ["c", 1, 0.5]),
    (LogLoss, "nan_policy", ["drop", None]),
    (LogLoss, "from_logits", ["yes", None]),
    (LogLoss, "one_hot", ["yes"]),
    (LogLoss, "class_axis", [None, 1.5]),
    (LogLoss, "ignore", [[1, 2]]),
    (TopK, "k", [0, None, (), (1, -1), 1.5, "5"]),
    (Ranking, "input", ["id"]),
    (Ranking, "gain", ["exp"]),
    (Ranking, "no_relevant", [0]),
    (Ranking, "min_relevance", [0, NAN, "1"]),
    (Ranking, "map_denominator", ["k"]),
    (Curves, "max_bins", [1, 2**40]),
    (Calibration, "bins", [0, 10**9]),
    (partial(Multilabel, 3), "threshold", [EVEN, [], [0.5, None, 0.5]]),
    (HOURLY, "size", [3600.5, 0, "1 month", "0s", "-1h", None]),
    (HOURLY, "step", ["7m", "2h", "1ms"]),
    (HOURLY, "keep", ["30m"]),
    (partial(sm.Rolling, Mean()), "rows", [0, 2.5]),
    (Matrix().f1, "average", ["binary", "samples"]),
    (Matrix(3).f1, "labels", ["ab", 1, [3]]),
    (Matrix().compute, "zero_division", ["warn", 2]),
    (Matrix().matrix, "normalize", [True]),
    (Matrix().kappa, "weights", ["cubic"]),
    (Matrix().fbeta, "beta", [-1]),
    (TopK((1, 2)).accuracy, "k", [3]),
]


@pytest.mark.parametrize(
    ("make", "name", "value"), [(make, name, value) for make, name, values in SETTINGS for value in values]
)
def test_bad_settings(make, name, value):
    with pytest.raises(sm.InputError, match=rf"\b{name}\b"):
        make(**{name: value})


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: Collection(), sm.InputError, "one or more"),
        (lambda: Collection(Matrix), sm.InputError, r"ConfusionMatrix\(\)"),
        (lambda: Collection(Matrix(), Matrix(3)), sm.InputError, "accuracy"),
        (lambda: Collection(Matrix(ignore=1), LogLoss()), sm.InputError, "ignore"),
        (lambda: Collection(Matrix(3), classes=4), sm.InputError, "classes is 4.* 3"),
        (lambda: Collection(Matrix(), logits=True), TypeError, "logits"),
        (lambda: Collection(Matrix())[LogLoss], KeyError, "LogLoss"),
        (lambda: Matrix(ignore_index=1), TypeError, "ignore_index"),
        (lambda: LogLoss().update(*SCORES, weights=[1]), TypeError, "weights"),
        (lambda: GroupBy(Mean()).update([1]), sm.InputError, "by="),
        (lambda: Ranking((1, 2)).ndcg(), sm.InputError, "which k"),
        (lambda: Matrix() + LogLoss(), sm.MergeError, "ConfusionMatrix.*LogLoss"),
        (lambda: Matrix(3) + Matrix(4), sm.MergeError, "classes is 3 .* 4"),
        (lambda: GroupBy(TopK(1)) + GroupBy(TopK(2)), sm.MergeError, r"k is \[1\] .* \[2\]"),
        (lambda: TopK().update(0, EVEN) + TopK().update(0, [1, 2, 3]), sm.MergeError, "columns is 2 .* 3"),
        (lambda: Matrix().update(1, 1) + Matrix().update("a", "a"), sm.MergeError, "integers.*strings"),
        (lambda: Matrix().merge([Matrix()]), sm.MergeError, r"merge\(\*"),
        (lambda: sm.set_num_threads(0), sm.InputError, "at least 1"),
    ],
)
def test_misuse(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_the_limit_on_labels():
    ids = np.arange(1_000_000)
    matrix = Matrix().update(ids[::2], ids[1::2]).update(0, 1)
    with pytest.raises(sm.InputError, match=r"1,000,000.*ids"):
        matrix.update(0, -1)
    with pytest.raises(sm.MergeError, match="1,000,000"):
        matrix.merge(Matrix().update(0, -1))
    assert matrix.count == 500_001


@pytest.mark.parametrize(("template", "keyword"), [(sm.GroupBy(sm.Mean()), "by"), (sm.Window(sm.Mean(), "1s"), "time")])
def test_the_limit_on_groups_and_panes(template, keyword):
    subject, keys = template.empty().update(1, **{keyword: -1}), np.arange(10_000_001, dtype=np.int32)
    with pytest.raises(sm.InputError, match=r"10,000,000 (groups|panes)"):
        subject.update(keys, **{keyword: keys})
    assert subject == template.empty().update(1, **{keyword: -1})


@pytest.mark.parametrize("classes", [None, 200_000])
def test_200_000_classes_take_a_few_mb(classes):
    rows = [0, 7, 199_999], [0, 199_999, 199_999]
    Matrix().update(*rows).compute()
    tracemalloc.start()
    try:
        matrix = sm.from_bytes(Matrix(classes).update(*rows).to_bytes())
        assert (matrix + matrix).compute()["accuracy"] == 2 / 3
        assert matrix.most_confused(3) == [(7, 199_999, 1)]
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_an_arrow_extension_type_is_not_read_as_its_storage():
    pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    periods = pa.array(pd.Series(pd.period_range("2024-01-01", periods=2, freq="D")))
    with pytest.raises(sm.InputError, match="extension type"):
        sm.Mean().update(periods)
