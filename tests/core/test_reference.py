"""Every read against scikit-learn, pytrec_eval, brute force or exact fractions."""

import itertools
import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.utils.class_weight import compute_class_weight

import streammetrics as sm

from .subjects import softmax

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
close = partial(np.testing.assert_allclose, rtol=1e-12, atol=1e-12, equal_nan=False)

N, rng = 300, np.random.default_rng(0)
TRUE, YES, TAGS = rng.integers(0, 5, N), rng.integers(0, 2, N), (rng.random((N, 4)) < 0.3).astype(int)
LOGITS = rng.normal(size=(N, 5)) + np.eye(5)[TRUE]
SHARES, CHANCE = softmax(LOGITS), (0.7 * rng.random(N) + 0.3 * YES).round(2)
GUESS = np.array([0, 1, 2, 7, 4])[LOGITS.argmax(1)]  # 3 is never predicted, and 7 never true
TAG_SCORES, REAL = (0.7 * rng.random((N, 4)) + 0.3 * TAGS).round(2), rng.normal(3, 2, N)
GRADES, RETRIEVAL = rng.integers(0, 4, (N, 12)) * (rng.random((N, 12)) < 0.3), rng.normal(size=(N, 12))

# An accumulator with its y_true and y_pred, then what the reference takes for y_pred if that differs.
MATRIX, MULTILABEL = (sm.ConfusionMatrix(), TRUE, GUESS), (sm.Multilabel(), TAGS, 1 * (TAG_SCORES > 0.5))
CUT = sm.ConfusionMatrix(threshold=0.5), YES, CHANCE, CHANCE > 0.5
CURVE, CURVES = (sm.Curves(), YES, CHANCE), (sm.Curves(), TRUE, SHARES)
CURVES_OF_LOGITS = sm.Curves(from_logits=True), TRUE, LOGITS, SHARES
LABEL_CURVES = sm.Curves(multilabel=True), TAGS, TAG_SCORES
REGRESSION, MEAN = (sm.Regression(), REAL, REAL + LOGITS[:, 0]), (sm.Mean(), REAL, None)
BINARY_BINS, TOP_BINS = (sm.Calibration(bins=8), YES, CHANCE), (sm.Calibration(bins=8), TRUE, SHARES)
AVERAGES = [None, "macro", "micro", "weighted"]


def call(name, *args, **keywords):
    return lambda subject: getattr(subject, name)(*args, **keywords)


def key(name):
    return lambda subject: subject.compute()[name]


def counts(true, pred, sample_weight):
    cells = sk.multilabel_confusion_matrix(true, pred, sample_weight=sample_weight)
    return cells.reshape(-1, 4)[:, [3, 1, 2, 0]]


def of_counts(formula, average):
    def reference(true, pred, sample_weight):
        tp, fp, fn, tn = counts(true, pred, sample_weight).T
        part, whole = formula(tp, fp, fn, tn)
        weights = {"micro": whole, "weighted": tp + fn}.get(average)
        return part / whole if average is None else np.average(part / whole, weights=weights)

    return reference


def gaps(true, pred, sample_weight):
    """Each calibration bin's gap and weight."""
    true, pred = (true, pred) if pred.ndim == 1 else (pred.argmax(1) == true, pred.max(1))
    bins, weight = np.ceil(pred * 8).clip(1), np.ones(N) if sample_weight is None else sample_weight
    inside = [(bins == b) & (weight > 0) for b in np.unique(bins[weight > 0])]
    return np.array([(abs(np.average((true - pred)[i], weights=weight[i])), weight[i].sum()) for i in inside]).T


def roc(true, pred, sample_weight):
    return np.array(sk.roc_curve(true, pred, sample_weight=sample_weight, drop_intermediate=False)[:2])


def pr(true, pred, sample_weight):
    return np.array(sk.precision_recall_curve(true, pred, sample_weight=sample_weight)[:2])[:, -2::-1]


def averaged(formula):
    return lambda true, pred, sample_weight: np.average(formula(true, pred), weights=sample_weight)


def from_pr(read):
    return lambda *rows, **weight: read(*pr(*rows, **weight))


def table():
    yield MATRIX, call("accuracy"), sk.accuracy_score
    yield MATRIX, call("balanced_accuracy"), sk.balanced_accuracy_score
    yield MATRIX, call("mcc"), sk.matthews_corrcoef
    yield MATRIX, key("jaccard_macro"), partial(sk.jaccard_score, average="macro")
    yield (
        MATRIX,
        lambda m: list(m.class_weights().values()),
        lambda true, _, sample_weight: compute_class_weight(
            "balanced", classes=np.arange(5), y=true, sample_weight=sample_weight
        ),
    )
    yield (
        MATRIX,
        lambda m: [cell.count for cell in m.most_confused(4)],
        lambda *rows, **weight: np.sort(sk.confusion_matrix(*rows, **weight)[~np.eye(6, dtype=bool)])[:-5:-1],
    )
    for how in (None, "true", "pred", "all"):
        yield MATRIX, call("matrix", how), partial(sk.confusion_matrix, normalize=how)
    for how in (None, "linear", "quadratic"):
        yield MATRIX, call("kappa", how), partial(sk.cohen_kappa_score, weights=how)
    for rows, some in ((MATRIX, [3, 0, 9]), (MULTILABEL, [2, 0])):
        yield rows, call("counts"), counts
        for average in AVERAGES:
            yield rows, call("specificity", average), of_counts(lambda _, fp, __, tn: (tn, tn + fp), average)
            yield rows, call("class_accuracy", average), of_counts(lambda *c: (c[0] + c[3], sum(c)), average)
            yield rows, call("fbeta", 0.3, average), partial(sk.fbeta_score, beta=0.3, average=average)
            yield rows, call("jaccard", average), partial(sk.jaccard_score, average=average)
        for name, average in itertools.product(("precision", "recall", "f1"), AVERAGES):
            reference = partial(getattr(sk, f"{name}_score"), average=average)
            if average:
                yield rows, key(f"{name}_{average}"), reference
            for options in ({"zero_division": 1.0, "labels": some}, {"zero_division": np.nan}):
                yield rows, call(name, average, **options), partial(reference, **options)
    for name in ("precision", "recall", "f1"):
        reference = getattr(sk, f"{name}_score")
        yield CUT, key(name), reference
        yield (sm.ConfusionMatrix(pos_label=0), YES, CHANCE > 0.5), key(name), partial(reference, pos_label=0)
        for fill in (0.0, 1.0, np.nan):
            options = {"average": "samples", "zero_division": fill}
            yield MULTILABEL, call(name, **options), partial(reference, **options)
    yield MULTILABEL, call("subset_accuracy"), sk.accuracy_score
    yield (sm.Multilabel(threshold=0.5), TAGS, TAG_SCORES, MULTILABEL[2]), call("hamming_loss"), sk.hamming_loss

    for rows in (
        (sm.LogLoss(), TRUE, SHARES),
        (sm.LogLoss(), YES, np.where(CHANCE > 0.6, 1, CHANCE)),
        (sm.LogLoss(from_logits=True), TRUE, LOGITS, SHARES),
        (sm.LogLoss(from_logits=True), YES, REAL, 1 / (1 + np.exp(-REAL))),
        (sm.LogLoss(one_hot=True), np.eye(5)[TRUE], SHARES),
    ):
        yield rows, call("mean"), sk.log_loss
        yield rows, call("total"), partial(sk.log_loss, normalize=False)
        yield rows, lambda m: np.log(m.perplexity()), sk.log_loss
    for soft in (
        (sm.LogLoss(one_hot=True), SHARES[::-1], SHARES),
        (sm.LogLoss(one_hot=True, from_logits=True), SHARES[::-1], LOGITS, SHARES),
    ):
        yield soft, call("mean"), averaged(lambda true, pred: -(true * np.log(pred)).sum(1))
    for k in (1, 3):
        yield (sm.TopK((1, 3)), TRUE, LOGITS), call("accuracy", k), partial(sk.top_k_accuracy_score, k=k)
    yield (sm.TopK(1), YES, CHANCE), call("accuracy"), partial(sk.top_k_accuracy_score, k=1)
    for k in (3, None):
        tied = sm.Ranking((3, None)), GRADES, RETRIEVAL.round()
        yield tied, call("ndcg", k), partial(sk.ndcg_score, k=k)
        yield tied, call("dcg", k), partial(sk.dcg_score, k=k)
    yield (
        (sm.Ranking(5, gain="exponential"), GRADES, RETRIEVAL),
        call("ndcg"),
        lambda true, pred, **weight: sk.ndcg_score(2.0**true - 1, pred, k=5, **weight),
    )
    yield (sm.Ranking(3), TRUE, LOGITS), call("hit_rate"), partial(sk.top_k_accuracy_score, k=3)

    for rows, average in itertools.product((CURVES, CURVES_OF_LOGITS, LABEL_CURVES), AVERAGES):
        yield rows, call("roc_auc", average), partial(sk.roc_auc_score, average=average, multi_class="ovr")
        yield rows, call("average_precision", average), partial(sk.average_precision_score, average=average)
    yield CURVE, key("roc_auc"), sk.roc_auc_score
    yield CURVE, key("average_precision"), sk.average_precision_score
    yield CURVE, lambda m: m.roc_curve()[:2], roc
    yield CURVE, lambda m: m.pr_curve()[:2], pr
    yield CURVE, call("ks"), lambda *rows, **weight: abs(np.subtract(*roc(*rows, **weight))).max()
    yield CURVE, call("precision_at_recall", 0.83), from_pr(lambda p, r: p[r >= 0.83].max())
    yield CURVE, call("recall_at_precision", 0.83), from_pr(lambda p, r: r[p >= 0.83].max())
    yield CURVES, call("ks", 2), lambda t, p, **weight: abs(np.subtract(*roc(t == 2, p[:, 2], **weight))).max()
    for rows in (BINARY_BINS, TOP_BINS, (sm.Calibration(bins=8, from_logits=True), TRUE, LOGITS, SHARES)):
        yield rows, call("brier"), sk.brier_score_loss
        yield rows, call("ece"), lambda *r, **w: np.average(gaps(*r, **w)[0], weights=gaps(*r, **w)[1])
        yield rows, call("mce"), lambda *r, **w: gaps(*r, **w)[0].max()
    yield (sm.Calibration(), YES, np.c_[1 - CHANCE, CHANCE]), call("brier"), sk.brier_score_loss

    yield REGRESSION, call("mae"), sk.mean_absolute_error
    yield REGRESSION, call("mse"), sk.mean_squared_error
    yield REGRESSION, call("rmse"), sk.root_mean_squared_error
    yield REGRESSION, call("r2"), sk.r2_score
    yield (sm.Regression(), np.ones(N), REAL), call("r2"), sk.r2_score
    yield REGRESSION, call("bias"), averaged(lambda true, pred: pred - true)
    yield MEAN, call("mean"), averaged(lambda values, _: values)
    yield MEAN, call("std"), lambda values, _, sample_weight: np.cov(values, aweights=sample_weight, ddof=0) ** 0.5


@pytest.mark.parametrize("weights", [None, rng.exponential(size=N)], ids=["plain", "weighted"])
@pytest.mark.parametrize(("rows", "read", "reference"), list(table()))
def test_reads(rows, read, reference, weights):
    template, true, pred = rows[:3]
    ours = read(template.empty().update(*(true,) if pred is None else (true, pred), sample_weight=weights))
    theirs = reference(true, rows[-1], sample_weight=weights)
    ours = list(ours.values()) if isinstance(ours, dict) else ours
    assert np.shape(ours) == np.shape(theirs) and not np.isnan(theirs).all()
    close(ours, theirs, equal_nan=np.isnan(getattr(reference, "keywords", {}).get("zero_division", 0)))


def test_reliability():
    ours = sm.Calibration(bins=8).update(YES, CHANCE).reliability()
    close([ours.frequency, ours.confidence], calibration_curve(YES, CHANCE, n_bins=8))
    assert ours.weight.sum() == N


@pytest.mark.parametrize("classes", [2, 10, 63, 64, 65, 300, 5000])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1"])
def test_both_scans_in_each_dtype_and_layout(classes, dtype):
    rng = np.random.default_rng(classes)
    true, logits = rng.integers(0, classes, (3, 45)), rng.normal(0, 3, (3, 45, classes)).round(1).astype(dtype)
    if dtype != "i1":
        logits[..., 1:][rng.random((3, 45, classes - 1)) < 0.1] = -np.inf
        np.put_along_axis(logits, true[..., None], np.take_along_axis(logits, true[..., None], 2).clip(-9), 2)

    def fed(scores, **settings):
        members = sm.LogLoss(), sm.TopK((1, 5)), sm.ConfusionMatrix()
        return sm.Collection(*members, from_logits=True, **settings).update(true, scores).compute()

    ours, rank = fed(logits), ((-logits).argsort(-1, kind="stable") == true[..., None]).argmax(-1)
    loss = -np.log(np.take_along_axis(softmax(logits.astype(float)), true[..., None], 2)).mean()
    assert ours["log_loss"] == pytest.approx(loss, rel=1e-6 if dtype in ("f2", "f4") else 1e-12)
    close([ours["accuracy"], ours["accuracy@1"], ours["accuracy@5"]], [(rank < k).mean() for k in (1, 1, 5)])
    assert ours == fed(logits.transpose(0, 2, 1).copy(), class_axis=1) == fed(np.asfortranarray(logits))
    assert ours == fed(logits.repeat(2, -1)[..., ::2])


TREC = {"ndcg": "ndcg_cut_{}", "map": "map_cut_{}", "precision": "P_{}", "recall": "recall_{}"}
WHOLE = {"ndcg": "ndcg", "map": "map", "mrr": "recip_rank", "precision": "set_P", "recall": "set_recall"}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize(("documents", "relevant"), [(12, 0.15), (400, 0.6)])
def test_rankings_in_every_form_against_trec_eval(documents, relevant, level, weighted):
    rng, cutoffs, shape = np.random.default_rng(1), (1, 5, 200), (30, documents)
    grades = rng.integers(1, 4, shape) * (rng.random(shape) < relevant)
    scores = rng.random(shape).argsort().astype(float)
    scores[:, 1:][rng.random((30, documents - 1)) < 0.2] = -np.inf
    weights = rng.random(30) if weighted else None
    judged = [{f"d{at}": grade for at, grade in enumerate(row)} for row in grades.tolist()]
    run = [{f"d{at}": score for at, score in enumerate(row) if score > -np.inf} for row in scores.tolist()]
    names = WHOLE | {
        f"{name}@{k}": theirs.format(k) for name, theirs in (TREC | {"hit_rate": "success_{}"}).items() for k in cutoffs
    }
    qrels, results = ({str(query): row for query, row in enumerate(side)} for side in (judged, run))
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(names.values()), level).evaluate(results)
    expected = [np.average([theirs[query][name] for query in qrels], weights=weights) for name in names.values()]
    ranking = partial(sm.Ranking, (*cutoffs, None), min_relevance=level)
    padded = (np.pad(side, ((0, 0), (2, 3)), constant_values=-1) for side in (grades, scores))
    for ours in (
        ranking().update(grades, scores, weights),
        ranking().update(grades.ravel(), scores.ravel(), weights, group_sizes=[documents] * 30),
        ranking(ignore=-1).update(*padded, weights),
        ranking(input="ids").update(judged, [sorted(row, key=row.get, reverse=True) for row in run], weights),
    ):
        close([ours.compute()[name] for name in names], expected)


def ranked(grades, order, k, level, capped):
    """The metrics of one query whose retrieved documents come in `order`."""
    top, relevant = [grades[at] for at in order][:k], sum(grade >= level for grade in grades)
    hits = [rank for rank, grade in enumerate(top, 1) if grade >= level]
    dcg, best = (
        sum(grade / math.log2(rank + 1) for rank, grade in enumerate(side, 1))
        for side in (top, sorted(grades, reverse=True)[:k])
    )
    precisions = sum(found / rank for found, rank in enumerate(hits, 1))
    return {
        "ndcg": best and dcg / best,
        "dcg": dcg,
        "mrr": 1 / hits[0] if hits else 0,
        "map": relevant and precisions / (min(relevant, k) if capped and k else relevant),
        "precision": len(hits) / (k or len(order) or 1),
        "recall": relevant and len(hits) / relevant,
        "hit_rate": bool(hits),
    }


def assert_mean_over_tie_orders(grades, scores, k, level, capped):
    levels = sorted({*scores} - {-math.inf}, reverse=True)
    ties = [itertools.permutations(np.flatnonzero(np.equal(scores, score))) for score in levels]
    each = [ranked(grades, sum(order, ()), k, level, capped) for order in itertools.product(*ties)]
    ours = sm.Ranking(k, min_relevance=level, map_denominator="min_k" if capped else "relevant")
    ours.update([grades], [scores])
    for name in each[0]:
        close(getattr(ours, name)(), np.mean([one[name] for one in each]), err_msg=name)


documents = st.tuples(st.integers(0, 3), st.sampled_from([-math.inf, -0.0, 0.0, 1.0, math.inf]))


@pytest.mark.parametrize("k", [1, 2, 4, 9, None])
@given(query=st.lists(documents, min_size=1, max_size=6), level=st.integers(1, 2), capped=st.booleans())
def test_ties_score_the_mean_over_their_orders(query, k, level, capped):
    assert_mean_over_tie_orders(*zip(*query, strict=True), k, level, capped)


@pytest.mark.parametrize("k", [49, 52, 71, None])
def test_ties_after_many_relevant_documents(k):
    scores, grades = -np.arange(90.0), np.r_[[1] * 48, np.random.default_rng(2).integers(0, 3, 42)]
    scores[[47, 48, 51, 52, 71]], scores[85:] = scores[[46, 46, 50, 50, 70]], -np.inf
    assert_mean_over_tie_orders(grades[::-1].tolist(), scores[::-1].tolist(), k, 2, False)


def magnitudes(signs):
    return st.builds(lambda m, e, s: s * m * 10.0**e, st.floats(1, 10), st.integers(-100, 100), signs)


@given(st.lists(st.tuples(magnitudes(st.integers(-1, 1)), magnitudes(st.just(1))), min_size=1, max_size=40))
def test_sums_are_exact(rows):
    values, weights = np.array(rows).T
    exact = [(Fraction(value), Fraction(weight)) for value, weight in rows]
    total, mass = sum(x * w for x, w in exact), sum(w for _, w in exact)
    mean = sm.Mean().update(values, weights)
    assert (mean.total(), mean.mean()) == (float(total), float(total / mass))
    variance = sum(w * (x - total / mass) ** 2 for x, w in exact) / mass
    assert abs(Fraction(mean.std()) ** 2 - variance) <= variance / 10**15
    assert sm.Mean().update(values).total() == math.fsum(values)
    right = sum(w for x, w in exact if x > 0)
    assert sm.ConfusionMatrix().update(values > 0, np.ones(len(rows)), weights).accuracy() == float(right / mass)
    assert sm.Regression().update(0 * values, values, weights).bias() == float(total / mass)


@pytest.mark.parametrize("weights", [None, rng.random(N)], ids=["plain", "weighted"])
def test_spread_at_an_offset(weights):
    true, pred = (np.round(side * 1024) / 1024 for side in REGRESSION[1:])  # so that adding 1e9 loses nothing
    close(sm.Regression().update(true + 1e9, pred + 1e9, weights).r2(), sk.r2_score(true, pred, sample_weight=weights))
    close(sm.Mean().update(true + 1e9, weights).std() ** 2, np.cov(true, aweights=weights, ddof=0))
