"""The numbers that language and click models report."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn.metrics import log_loss

import streammetrics as sm
from streammetrics import NormalizedEntropy, Ratio
from streammetrics.core.plain_keys import with_plain_keys


def clicks(rng, rows):
    logits = rng.normal(-3, 1.2, rows)
    return (rng.random(rows) < expit(logits)).astype(int), logits + 0.2


def test_a_ratio_is_of_sums_and_not_a_mean_of_ratios():
    ratio = Ratio(better="lower").update([1, 0], [10, 5]).update(2, 15, 2.0)
    assert ratio.compute() == {"ratio": 5 / 45}
    assert np.isnan(Ratio().update(1, 0).ratio())
    groups = sm.GroupBy(ratio.empty()).update([1, 3, 1], [10, 10, 2], by=["a", "a", "b"])
    assert groups.to_frame()["ratio"].tolist() == [0.2, 0.5]
    with pytest.raises(sm.InputError, match="finite"):
        ratio.update(1, np.inf)


def test_normalized_entropy_in_every_form_of_scores():
    truth, logits = clicks(np.random.default_rng(0), 2000)
    stated = expit(logits)
    expected = {
        "normalized_entropy": log_loss(truth, stated) / log_loss(truth, np.full(2000, truth.mean())),
        "calibration_ratio": stated.sum() / truth.sum(),
    }
    words = np.array(["skip", "click"])[truth]
    for metric in (
        NormalizedEntropy().update(truth, stated),
        NormalizedEntropy(from_logits=True).update(truth, logits),
        NormalizedEntropy().update(truth, np.c_[1 - stated, stated]),
        NormalizedEntropy(classes=["skip", "click"], pos_label="click").update(words, stated),
        NormalizedEntropy(classes=["click", "skip"], pos_label="click").update(words, np.c_[stated, 1 - stated]),
    ):
        assert metric.compute() == pytest.approx(expected, rel=1e-12)
    assert np.isnan(NormalizedEntropy().update([0, 0], [0.1, 0.2]).normalized_entropy())
    with pytest.raises(sm.InputError, match="two classes"):
        NormalizedEntropy().update([0], [[0.5, 0.25, 0.25]])


def test_their_intervals_cover():
    rng, covered = np.random.default_rng(1), []
    true = NormalizedEntropy(from_logits=True).update(*clicks(rng, 2_000_000)).compute() | {"ratio": 0.1}
    for _ in range(300):
        words = rng.integers(1, 40, 200)
        ratio = Ratio().update(rng.binomial(words, rng.beta(1, 9, 200)), words)
        entropy = NormalizedEntropy(from_logits=True).update(*clicks(rng, 3000))
        intervals = {key: (ratio if key == "ratio" else entropy).interval(key) for key in true}
        covered.append([low <= true[key] <= high for key, (low, high) in intervals.items()])
    assert np.all(np.abs(np.mean(covered, axis=0) - 0.95) < 0.04)


def test_log_probs_give_the_loss_of_the_logits():
    rng = np.random.default_rng(2)
    logits, truth = rng.normal(size=(3, 7, 11)), rng.integers(0, 11, (3, 7))
    own = np.take_along_axis(log_softmax(logits, -1), truth[..., None], -1)[..., 0]
    assert sm.LogLoss().update(log_probs=own).compute() == pytest.approx(
        sm.LogLoss(from_logits=True).update(truth, logits).compute()
    )
    truth[:, 4:] = -100
    expected = pytest.approx(-own[:, :4].mean())
    assert sm.LogLoss(ignore=-100).update(truth, log_probs=own).mean() == expected
    assert sm.LogLoss().update(log_probs=own, sample_weight=truth >= 0).mean() == expected
    groups = sm.GroupBy(sm.LogLoss()).update(log_probs=[-1.0, -3.0], by=["a", "b"])
    assert groups["b"].mean() == 3
    with pytest.raises(sm.InputError, match="Negate losses"):
        sm.LogLoss().update(log_probs=-own)
    with pytest.raises(sm.InputError, match="ignore=-100"):
        sm.LogLoss().update(truth, log_probs=own)
    with pytest.raises(sm.InputError, match="log_probs"):
        sm.Collection(sm.LogLoss(), sm.ConfusionMatrix()).update(truth, log_probs=own)


def test_calibration_with_edges_of_your_own():
    truth, logits = clicks(np.random.default_rng(3), 5000)
    stated, edges = expit(logits), [0, 0.001, 0.01, 0.1, 1]
    metric = sm.Calibration(bins=edges).update(truth, stated)
    bins = np.digitize(stated, edges[1:-1], right=True)
    assert metric.ece() == pytest.approx(np.abs(np.bincount(bins, stated - truth)).sum() / 5000)
    assert sm.from_bytes(metric.to_bytes()).reliability().edges.tolist() == edges
    assert sm.Calibration(bins=np.array(edges)).update(1, 0.1).reliability().weight.tolist() == [0, 0, 1, 0]
    for wrong in ([0, 0.5], [0, 0.6, 0.5, 1], [0, 0.5, 0.5, 1], []):
        with pytest.raises(sm.InputError, match="rise from 0 to 1"):
            sm.Calibration(bins=wrong)


def test_plain_keys_stay_distinct():
    values = {"accuracy@5": 1, "f1/a:b": 2, "f1/a;b": 3, "f1/a_b": 4, "f1/../x": 5, "x" * 300: 6, "x" * 301: 7}
    plain = with_plain_keys(values)
    assert [*plain.values()] == [*values.values()]
    assert (plain["accuracy_at_5"], plain["f1/a_b"], plain["f1/_/x"]) == (1, 4, 5)
    assert max(map(len, plain)) == 250


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        (["a", "b", "b", "a"], ["a", None, "b", None]),
        ([0, 1, 1, 0], [0, None, 1, None]),
        ([0, 1, 1, 0], [0, np.nan, 1, np.nan]),
    ],
)
def test_a_missing_prediction_can_count_as_a_wrong_one(truth, predicted):
    with pytest.raises(sm.InputError, match='nan_policy="wrong"'):
        sm.ConfusionMatrix().update(truth, predicted)
    whole, single = (
        sm.ConfusionMatrix(nan_policy="wrong").update(truth, predicted),
        sm.ConfusionMatrix(nan_policy="wrong"),
    )
    for pair in zip(truth, predicted, strict=True):
        single.update(*pair)
    assert (whole.count, whole.accuracy(), whole.recall(average="macro"), whole.precision(average="macro")) == (
        4,
        0.5,
        0.5,
        1,
    )
    assert sm.from_bytes(whole.to_bytes()).compute() == single.compute()


def test_so_can_missing_scores_but_not_a_missing_truth():
    wrong = sm.ConfusionMatrix(nan_policy="wrong")
    assert wrong.empty().update([0, 1], [[0.9, 0.1], [np.nan, 0.3]]).accuracy() == 0.5
    assert (
        sm.ConfusionMatrix(threshold=0.5, nan_policy="wrong").update([0, 1, 0], [0.1, 0.9, np.nan]).accuracy() == 2 / 3
    )
    with pytest.raises(sm.InputError, match="y_true"):
        wrong.update([0, None], [0, 1])
    with pytest.raises(sm.InputError, match="nan_policy"):
        sm.LogLoss(nan_policy="wrong")
