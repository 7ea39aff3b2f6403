"""Small cases with known values: the teaching examples, and faults that users met in other libraries."""

import gc
import math
import weakref

import numpy as np
import pytest
from pytest import approx

import streammetrics as sm
from streammetrics import Calibration, ConfusionMatrix, Curves, LogLoss, Ranking, TopK


def test_three_classes():
    matrix = ConfusionMatrix().update(list("AAAACCCBBB"), list("ABABCCCABB"))
    assert matrix.labels == ["A", "B", "C"]
    assert matrix.matrix().tolist() == [[2, 2, 0], [1, 2, 0], [0, 0, 3]]
    assert matrix.precision() == {"A": 2 / 3, "B": 1 / 2, "C": 1}
    assert matrix.recall() == {"A": 1 / 2, "B": 2 / 3, "C": 1}
    assert matrix.f1() == {"A": 4 / 7, "B": 4 / 7, "C": 1}
    assert matrix.recall("macro") == approx(13 / 18)
    assert matrix.recall("micro") == matrix.accuracy() == matrix.class_accuracy()["A"] == 7 / 10
    assert matrix.counts()["A"]._asdict() == {"tp": 2, "fp": 1, "fn": 2, "tn": 5}
    assert matrix.class_weights() == {"A": 10 / 12, "B": 10 / 9, "C": 10 / 9}
    assert matrix.most_confused(5) == [("A", "B", 2), ("B", "A", 1)]


def test_one_miss():
    counts = ConfusionMatrix(["A", "B", "C"]).update("B", "A").counts()
    assert counts == {"A": (0, 1, 0, 0), "B": (0, 0, 1, 0), "C": (0, 0, 0, 1)}


def test_micro_against_macro():
    matrix = ConfusionMatrix().update([0, 1, 1, 2, 2, 0], [0, 0, 1, 1, 2, 2], [6, 4, 3, 7, 20, 100])
    assert matrix.precision() == {0: 0.6, 1: 0.3, 2: 1 / 6}
    assert (matrix.precision("macro"), matrix.precision("micro")) == approx((16 / 45, 29 / 140))


@pytest.mark.parametrize(("settings", "truth"), [({"classes": list("ABC")}, "A"), ({"one_hot": True}, [1, 0, 0])])
def test_cross_entropy(settings, truth):
    loss = LogLoss(**settings).update(truth, [0.7, 0.2, 0.1]).update([truth], [[0.7, 0.2, 0.1]])
    assert (loss.mean(), loss.total()) == approx((-math.log(0.7), -2 * math.log(0.7)))


@pytest.mark.parametrize(
    ("ids", "ndcg"), [("ABC", 1), ("ACB", 1), ("AAA", 1), ("BAC", 1 / math.log2(3)), ("BCA", 0.5), ("BBA", 0.5)]
)
def test_ndcg_with_one_right_answer(ids, ndcg):
    assert Ranking(3, input="ids").update(["A"], [list(ids)]).ndcg() == approx(ndcg)


LAZY, UNSEEN = (["A"] * 90 + ["B"] * 10, ["A"] * 100), ([0, 0, 3, 3], [0, 3, 3, 3])
NOTHING, NAN = ([[0, 0], [1, 0]], [[1, 2], [1, 2]]), math.nan
VALUES = {
    "lazy model": (ConfusionMatrix(), LAZY, {"accuracy": 0.9, "balanced_accuracy": 0.5, "f1_macro": 9 / 19}),
    "unseen classes": (ConfusionMatrix(6), UNSEEN, {"f1_macro": 11 / 15, "recall_macro": 3 / 4}),
    "never predicted": (ConfusionMatrix(), ([0, 0, 1, 3], [0, 0, 1, 0]), {"f1_macro": 0.6}),
    "ignored class": (ConfusionMatrix(ignore=2), ([0, 0, 1, 1, 2], [0, 0, 1, 2, 2]), {"recall_macro": 3 / 4}),
    "all ignored": (ConfusionMatrix(ignore=255), ([255, 255], [0, 1]), {"accuracy": NAN}),
    "saturated sigmoid": (Curves(from_logits=True), ([0, 0, 1, 1], [20, 25, 30, 35]), {"roc_auc": 1}),
    "saturated softmax": (Curves(from_logits=True), ([0, 1], [[0, 800], [0, 900]]), {"roc_auc": 1}),
    "small scores": (Curves(), ([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004]), {"roc_auc": 1}),
    "one class": (Curves(), ([1, 1, 1], [0.2, 0.5, 0.7]), {"roc_auc": NAN}),
    "absent class": (Curves(), ([0, 1], [[0.6, 0.1, 0.3], [0.1, 0.6, 0.3]]), {"roc_auc": 1}),
    "probability 1": (Calibration(bins=4), ([1, 1, 0], [0.875, 0.875, 1]), {"ece": 1 / 4}),
    "bin edges": (Calibration(bins=2), ([1, 0, 0], [0, 0.5, 0.75]), {"ece": (0.5 + 0.75) / 3}),
    "constant model": (TopK(2), ([0, 1, 2, 3], np.ones((4, 4))), {"accuracy@2": 1 / 2}),
    "lower column wins": (ConfusionMatrix(), ([1], [[-1, -0.0, 0.0]]), {"accuracy": 1}),
    "class order": (LogLoss(["spam", "ham"]), (["spam", "ham"], [[0.8, 0.2], [0.4, 0.6]]), {"log_loss": 0.366985}),
    "one-class batch": (LogLoss(), ([1, 1], [0.9, 0.6]), {"log_loss": 0.308093}),
    "clipped": (LogLoss(), ([0], np.float32([[0, 1.00005]])), {"log_loss": 52 * math.log(2)}),
    "not renormalised": (LogLoss(), ([0], [[0.5, 0.54]]), {"log_loss": math.log(2)}),
    "logits not clipped": (LogLoss(from_logits=True), ([0], [[0, 5000]]), {"log_loss": 5000}),
    "masked truth": (LogLoss(from_logits=True), ([0, 0], [[-math.inf, 0], [0, 0]]), {"log_loss": math.inf}),
    "float32 threshold": (ConfusionMatrix(threshold=0.1), ([0], np.float32([0.1])), {"accuracy": 1}),
    "ties in NDCG": (Ranking(), ([[1, 0, 0]], [[1, 1, 1]]), {"ndcg@10": 0.710310}),
    "short list": (Ranking(10), ([[0, 1]], [[2, 1]]), {"ndcg@10": 0.630930, "precision@10": 0.1}),
    "nothing relevant": (Ranking(2), NOTHING, {"mrr@2": 1 / 4}),
    "skipped": (Ranking(2, no_relevant="skip"), NOTHING, {"mrr@2": 1 / 2, "ndcg@2": 0.630930}),
    "scored 1": (Ranking(2, no_relevant="one"), NOTHING, {"mrr@2": 3 / 4, "ndcg@2": 0.815465}),
    "tiny grade": (Ranking(2, gain="exponential"), ([[1e-20, 0]], [[2, 1]]), {"ndcg@2": 1}),
    "weights far apart": (Curves(), ([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8], [1e-200, 1e150] * 2), {"roc_auc": 0.75}),
    "tiny weights": (Calibration(), ([0, 1], [0.1, 0.4], 5e-324), {"ece": 0.35}),
}


@pytest.mark.parametrize(("template", "rows", "expected"), VALUES.values(), ids=VALUES)
def test_values(template, rows, expected):
    values = template.empty().update(*rows).compute()
    assert {key: values[key] for key in expected} == approx(expected, abs=1e-6, nan_ok=True)


def test_totals_do_not_stall():
    right = np.ones(2**24, np.int8)
    matrix = ConfusionMatrix().update(right, right)
    for _ in range(1000):
        matrix.update(1, 0)
    assert matrix.accuracy() == 2**24 / (2**24 + 1000)


@pytest.mark.parametrize("rows", [1, 50_000])
def test_narrow_labels_do_not_wrap(rows):
    labels = np.full(rows, 19, np.uint8)
    assert ConfusionMatrix(20).update(labels, labels).matrix()[19, 19] == rows


def test_logits_are_not_guessed_per_batch():
    matrix = ConfusionMatrix(threshold=0.5, from_logits=True)
    assert matrix.update([0, 1], [-3, 2]).update([1, 1], [0.2, 0.4]).accuracy() == 1


def test_a_predicted_ignore_is_a_miss_but_no_class():
    matrix = ConfusionMatrix(ignore=1).update([0, 0, 2, 1], [0, 1, 2, 1])
    assert (matrix.labels, matrix.matrix().tolist()) == ([0, 1, 2], [[1, 1, 0], [0, 0, 0], [0, 0, 1]])
    assert (matrix.recall(), matrix.accuracy()) == ({0: 0.5, 2: 1}, 2 / 3)


@pytest.mark.parametrize("classes", [None, [0, 2], [0, 1, 2]])
def test_a_predicted_ignore_counts_in_agreement_as_any_label(classes):
    rows = [0, 0, 0, 2, 2], [0, 1, 2, 2, 1]
    ours, plain = ConfusionMatrix(classes, ignore=1).update(*rows), ConfusionMatrix().update(*rows)
    assert (ours.mcc(), ours.kappa()) == (plain.mcc(), plain.kappa())


def test_similar_members_are_not_fused():
    members = {"low": ConfusionMatrix(threshold=0.3), "high": ConfusionMatrix(threshold=0.7)}
    both = sm.Collection(members).update([0, 1], [0.1, 0.9]).update([1, 1], [0.5, 0.5])
    assert (both.compute()["low/accuracy"], both["high"].accuracy()) == (1, 0.5)


def test_state_survives_a_checkpoint():
    saved = ConfusionMatrix().update([0, 1, 1], [0, 1, 1]).state_dict()
    assert ConfusionMatrix().update(5, 5).load_state_dict(saved).update(0, 1).accuracy() == 3 / 4


def test_a_tensors_graph_is_freed():
    torch = pytest.importorskip("torch")
    loss = LogLoss(from_logits=True)
    for _ in range(3):
        weights = torch.zeros(2, 3, requires_grad=True)
        loss.update(torch.tensor([0, 1]), weights * 2)
        reference = weakref.ref(weights)
        del weights
        assert reference() is None or (gc.collect() and reference() is None)
    assert loss.mean() == approx(math.log(3))


def test_two_columns_with_a_positive_class_are_a_binary_curve():
    truth, scores = [0, 1, 1, 0, 0], np.array([[0.6, 0.4], [0.3, 0.7], [0.8, 0.2], [0.9, 0.1], [0.1, 0.9]])
    assert Curves(pos_label=1).update(truth, scores).compute() == Curves().update(truth, scores[:, 1]).compute()
    assert Curves(pos_label=1).update(truth, scores).average_precision() == 0.5
    with pytest.raises(sm.InputError, match="pos_label"):
        Curves(pos_label=7).update(truth, scores)


def test_a_cut_between_saturated_logits_is_refused_and_found_without_them():
    rows = [0, 0, 1, 1], [40, 45, 50, 55]
    with pytest.raises(sm.InputError, match="from_logits"):
        Curves(from_logits=True).update(*rows).best_threshold()
    assert Curves().update(*rows).best_threshold() == 45


def test_only_group_names_that_clash_are_quoted():
    groups = sm.GroupBy(sm.Mean()).update([1, 2, 3], by=["None", None, "x"])
    assert groups.compute() == {"mean": 2, "'None'/mean": 1, "None/mean": 2, "x/mean": 3}


def test_ranges_and_arrays_stand_for_lists():
    ranking = Ranking(np.array([2, 1]), input="ids").update(range(2), [[0, 1], [0, 1]])
    assert (ranking.hit_rate(1), ranking.hit_rate(2)) == (0.5, 1)
