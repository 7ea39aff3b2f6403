"""The guarantees of the score sketch: bounds, their width, thresholds and memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score, fbeta_score, roc_auc_score

import streammetrics as sm

from .subjects import softmax

scores = st.one_of(st.floats(allow_nan=False), st.floats(0, 1), st.floats(1 - 1e-12, 1 + 1e-12))
rows = st.tuples(st.booleans(), scores, st.one_of(st.just(1.0), st.floats(1e-6, 1e6)))


@settings(max_examples=200)
@given(st.lists(rows, min_size=2, max_size=40), st.integers(2, 40), st.booleans())
def test_exact_areas_lie_inside_the_bounds(rows, max_bins, weighted):
    true, score, weight = np.array(rows).T
    true[:2], weight = (0, 1), weight if weighted else None
    curves = sm.Curves(max_bins=max_bins).update(true, score, weight)
    assert curves.is_exact == (len(set(score)) <= max_bins)
    assert len(curves.pr_curve().thresholds) <= max_bins
    for name, reference in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
        exact = reference(true, rankdata(score), sample_weight=weight)  # it refuses infinities
        ours, (low, high) = getattr(curves, name)(), getattr(curves, f"{name}_bounds")()
        assert 0 <= low <= ours <= high <= 1
        assert low - 1e-12 <= exact <= high + 1e-12
        assert low == high or not curves.is_exact
    assert abs(curves.roc_auc() - roc_auc_score(true, rankdata(score), sample_weight=weight)) <= (
        curves.compute()["roc_auc_max_error"] + 1e-12
    )


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
@pytest.mark.parametrize("max_bins", [2, 9, 150])
def test_averaged_areas_lie_inside_the_bounds(average, max_bins):
    rng = np.random.default_rng(0)
    true, weight = rng.integers(0, 3, 400), rng.random(400)
    score = softmax(rng.normal(size=(400, 3)) + np.eye(3)[true])
    score[:, 0] = score[:, 0].round(1)  # so that the classes are binned differently
    curves = sm.Curves(max_bins=max_bins).update(true, score, weight)
    for bounds, exact in (
        (curves.roc_auc_bounds, roc_auc_score),
        (curves.average_precision_bounds, average_precision_score),
    ):
        low, high = bounds(average)
        assert low <= exact(np.eye(3)[true], score, sample_weight=weight, average=average) <= high


DISTRIBUTIONS = {  # the share of positives, and the scores for a noisy signal
    "balanced": (0.5, expit),
    "rare": (0.001, lambda signal: expit(signal - 9)),
    "overconfident": (0.5, lambda signal: expit(12 * signal)),
    "near 1": (0.5, lambda signal: 1 - 1e-3 * expit(-signal)),
    "near a half": (0.5, lambda signal: 0.49 + 0.02 * expit(signal)),
    "logits": (0.5, lambda signal: 4 * signal),
}


@pytest.mark.parametrize(("share", "score"), DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_default_bins_bound_the_error_on_two_million_rows(share, score):
    rng = np.random.default_rng(0)
    true = rng.random(2_000_000) < share
    curves = sm.Curves().update(true, score(rng.normal(size=len(true)) + 1.5 * (true - 0.5)))
    assert 0 < curves.compute()["roc_auc_max_error"] <= 1e-4
    assert len(curves.to_bytes()) < 2**20


def in_dtype(values, dtype):
    if dtype != "bfloat16":
        return values.astype(dtype)
    torch = pytest.importorskip("torch")
    return torch.from_numpy(values).to(torch.bfloat16)


SCORES = {
    "probabilities": lambda signal: expit(signal),
    "confident": lambda signal: expit(6 * signal + 5),
    "tiny": lambda signal: expit(signal - 13),
    "any scale": lambda signal: 30 * signal,
    "two columns": lambda signal: expit(3 * np.c_[-signal, signal]),
    "logits": lambda signal: 2 * signal,
    "two logits": lambda signal: np.c_[signal[::-1], signal],
}


@pytest.mark.parametrize("max_bins", [None, 8, 50])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("kind", SCORES)
def test_a_threshold_reproduces_its_point(kind, dtype, max_bins):
    rng, logits = np.random.default_rng(3), "logits" in kind
    true = rng.integers(0, 2, 80 if max_bins is None else 3000)
    score = in_dtype(SCORES[kind](rng.normal(size=len(true)) + true), dtype)
    curve = sm.Curves(max_bins=max_bins, from_logits=logits).update(true, score).roc_curve()
    for fpr, tpr, threshold in zip(*curve, strict=True):
        matrix = sm.ConfusionMatrix(threshold=threshold, from_logits=logits).update(true, score)
        assert matrix.matrix("true")[:, 1] == pytest.approx([fpr, tpr], abs=1e-12), threshold


@pytest.mark.parametrize(
    ("options", "merit"),
    [
        ({}, lambda true, called, w: fbeta_score(true, called, beta=1, sample_weight=w)),
        ({"beta": 3}, lambda true, called, w: fbeta_score(true, called, beta=3, sample_weight=w)),
        ({"by": "youden"}, lambda t, c, w: w[t & c].sum() / w[t].sum() - w[~t & c].sum() / w[~t].sum()),
        ({"fp_cost": 2, "fn_cost": 5}, lambda t, c, w: -2 * w[~t & c].sum() - 5 * w[t & ~c].sum()),
    ],
)
def test_no_threshold_beats_the_best(options, merit):
    rng = np.random.default_rng(4)
    true, weight = rng.random(200) < 0.3, rng.random(200)
    score = (rng.normal(size=200) + true).round(1)
    best = sm.Curves().update(true, score, weight).best_threshold(**options)
    every = [merit(true, score > threshold, weight) for threshold in [-np.inf, *set(score)]]
    assert merit(true, score > best, weight) == pytest.approx(max(every))


@pytest.mark.parametrize("weighted", [False, True])
def test_a_thousand_classes_stay_under_128_mb(weighted):
    rng, curves = np.random.default_rng(5), sm.Curves(one_vs_rest=True)
    batch = rng.integers(0, 1000, 3000), rng.random((3000, 1000)), rng.random(3000) if weighted else None
    curves.empty().update(*batch)  # the compiler's memory is not ours
    tracemalloc.start()
    try:
        assert not curves.update(*batch).update(*batch).is_exact
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert max(held, len(curves.to_bytes())) < 128e6


@pytest.mark.parametrize("max_bins", [8, 50, None])
def test_rows_that_are_binned_late_give_the_same_bytes(max_bins):
    rng = np.random.default_rng(0)
    truth, scores = rng.choice([0, 1, -1], (1200, 5)), rng.random((1200, 5)).astype(np.float32)
    weights, empty = np.ones(1200), sm.Curves(max_bins=max_bins, multilabel=True, ignore=-1)
    weights[::9], truth[:40, 0] = 0.3, -1
    whole, total = empty.empty().update(truth, scores, weights), empty.empty()
    for at in range(0, 1200, 6):
        part = slice(at, at + 6)
        own, weight = scores[part].astype("fd"[at % 4 // 2]), weights[part] if weights[part].min() < 1 else None
        total += empty.empty().update(truth[part], own, weight)
        own[:] = 0  # the caller's array is its own again
        if at == 300:
            assert total == empty.empty().update(truth[:306], scores[:306], weights[:306])
    assert total == whole


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_weights_of_one_give_the_bytes_of_none_in_many_columns(dtype):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(0, 2, (40, 5)), rng.normal(size=(40, 5))
    scores[:, 0], scores[:, 1], scores[:4, 2] = scores[:, 0].round(), 0.5, [0.0, -0.0, np.inf, -np.inf]
    scores, empty = scores.astype(dtype), sm.Curves(max_bins=40, multilabel=True)
    assert empty.empty().update(truth, scores) == empty.empty().update(truth, scores, np.ones(40))


@pytest.mark.parametrize("max_bins", [2, 7, 64, None])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_columns_at_once_give_the_sketches_of_each_alone(max_bins, dtype, weighted, monkeypatch):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(300, 40)) * 10.0 ** rng.integers(-3, 3, 40)
    scores[:, :8], scores[:, 8:12] = rng.random((300, 8)), rng.choice([-np.inf, -0.0, 0, 0.5, 1, np.inf], (300, 4))
    truth = rng.choice([0, 0, 1, -1], scores.shape)
    truth[:, 20] = -1
    batch = truth, scores.astype(dtype), rng.exponential(size=300) if weighted else None
    template = sm.Curves(max_bins=max_bins, multilabel=True, ignore=-1)
    with monkeypatch.context() as patch:
        patch.setattr("streammetrics.state.sketches.ScoredRows._column", None)
        together = template.empty().update(*batch).to_bytes()
    monkeypatch.setattr("streammetrics.state.sketches.SORTED_ROWS", 0)
    monkeypatch.setattr("streammetrics.state.sketches.sketches_of", None)
    assert together == template.empty().update(*batch).to_bytes()
