"""The polynomials and the scans, against references in higher precision. CI also runs these with bounds checks."""

import math

import numba
import numpy as np
import pytest

import streammetrics as sm
from streammetrics.inputs.arrays.column import BFLOAT16, Column
from streammetrics.inputs.classes.class_scores import ClassScores
from streammetrics.kernels import elementary, limits


@numba.njit
def exp32(x):
    return elementary.plus_exp32(np.float32(0), x)


def mapped(function, values):
    @numba.njit
    def each(values, out):
        for i in range(len(values)):
            out[i] = function(values[i])

    each(values, out := np.empty(len(values)))
    return out


@pytest.mark.parametrize(
    ("function", "reference", "values", "tolerance"),
    [
        (exp32, math.exp, np.linspace(-20, 20, 5001, dtype="f4"), 6e-7),
        (elementary.exp64, math.exp, np.linspace(-700, 700, 5001), 1e-15),
        (elementary.log, math.log, np.append(np.geomspace(1e-300, 1e300, 5001), np.linspace(0.5, 2, 5001)), 1e-15),
        (elementary.log1p, math.log1p, np.geomspace(1e-30, 1e6, 5001), 1e-15),
    ],
)
def test_polynomials(function, reference, values, tolerance):
    np.testing.assert_allclose(mapped(function, values), [reference(float(x)) for x in values], rtol=tolerance)


def stored_as(scores, dtype):
    return (
        (scores.astype("f4").view("u4") >> 16).astype("u2").view(BFLOAT16) if dtype == "bf16" else scores.astype(dtype)
    )


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "bf16"])
@pytest.mark.parametrize("classes", [2, 10, 17, 255, 256, 257, 300, 512, 513, 1500])
def test_both_scans_agree_with_numpy_and_with_each_other(dtype, classes):
    rng = np.random.default_rng(classes)
    raw = rng.normal(0, 4, (600, classes))
    raw[::2] = raw[::2].round()  # ties, and zeros of both signs
    raw[rng.random(raw.shape) < 0.05] = -np.inf
    raw[:, 0] = rng.normal(size=600).round()
    scores, truth = stored_as(raw, dtype), rng.integers(classes, size=600)
    exact = Column(scores).floats().astype(np.longdouble)

    by_rows = ClassScores(Column(scores), "y_pred").scan(truth, limits.LOGITS)
    by_columns = ClassScores(Column(np.asfortranarray(scores)), "y_pred").scan(truth, limits.LOGITS)
    for one, other in zip(by_rows, by_columns, strict=True):
        np.testing.assert_array_equal(one, other)
    np.testing.assert_array_equal(by_rows.top, exact.argmax(1))
    np.testing.assert_array_equal(by_rows.rank, ((-exact).argsort(1, kind="stable") == truth[:, None]).argmax(1))
    loss = np.log(np.exp(exact).sum(1)) - exact[np.arange(600), truth]
    tolerance = 1e-14 if dtype == "f8" else 5e-7
    np.testing.assert_allclose(by_rows.loss, loss.astype(float), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "tail", "tolerance"), [("f4", -17.0, 2e-7), ("f4", -25.0, 1e-8), ("f8", -37.0, 4e-16)]
)
def test_a_long_tail_of_tiny_terms_is_not_lost(dtype, tail, tolerance):
    logits = np.full((1, 50_257), tail, dtype)
    logits[0, 0] = 0
    loss = sm.LogLoss(from_logits=True).update([0], logits).mean()
    assert loss == pytest.approx(math.log1p(50_256 * math.exp(tail)), rel=0, abs=tolerance)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "bf16"])
@pytest.mark.parametrize("classes", [3, 700])
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf])
def test_a_missing_logit_is_found_in_any_column(dtype, classes, bad):
    scores = np.zeros((classes, classes))
    np.fill_diagonal(scores, bad)
    scan = ClassScores(Column(stored_as(scores, dtype)), "y_pred").scan(np.ones(classes, np.int64), limits.LOGITS)
    assert (scan.top == limits.MISSING).all()


def scanned(scores, truth, mode=limits.LOGITS):
    """The scan of `scores`, which must have the same bits by rows, by columns, and for a row that is alone."""
    truth = np.asarray(truth)
    scan = ClassScores(Column(scores), "y_pred").scan(truth, mode)
    by_columns = ClassScores(Column(np.asfortranarray(scores)), "y_pred").scan(truth, mode)
    last = ClassScores(Column(scores[-1:]), "y_pred").scan(truth[-1:], mode)
    taken = scan.top >= 0
    np.testing.assert_array_equal(scan.top, by_columns.top)
    for one, other, alone in zip(scan, by_columns, last, strict=True):
        assert one[taken].tobytes() == other[taken].tobytes()
        assert not taken[-1] or one[-1:].tobytes() == alone.tobytes()
    return scan


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 2e-6), ("f8", 1e-14)])
@pytest.mark.parametrize("classes", [2, 40, 300])
def test_a_loss_keeps_its_digits_however_far_the_truth_is_from_the_rest(dtype, tolerance, classes):
    gaps = np.append(np.arange(-100, 80.0), [-64.5, -63.5, -709, -1e4, -1e30])
    scores = np.full((len(gaps), classes), 3, dtype)
    scores[:, 1] += gaps
    expected = np.logaddexp(0, math.log(classes - 1) - (scores[:, 1].astype(float) - 3))
    np.testing.assert_allclose(scanned(scores, np.ones(len(gaps), int)).loss, expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2"])
@pytest.mark.parametrize("classes", [3, 300])
def test_masked_logits_count_for_nothing(dtype, classes):
    scores = np.full((4, classes), -np.inf, dtype)
    scores[:3, -1] = 5, 5, np.finfo(dtype).min
    scan = scanned(scores, [classes - 1, 1, classes - 1, 2])
    assert scan.loss.tolist() == [0, np.inf, 0, np.inf]
    assert scan.top.tolist() == [classes - 1] * 3 + [0]
    assert scan.rank.tolist() == [0, 2, 0, 2]


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "bf16"])
@pytest.mark.parametrize("classes", [1, 5, 33, 256, 271, 530])
def test_ties_of_extreme_scores_go_to_the_lower_column(dtype, classes):
    rng, limit = np.random.default_rng(0), np.finfo("f4" if dtype == "bf16" else dtype)
    sizes = np.array([0, limit.smallest_subnormal, limit.tiny, 1, limit.max, np.inf], float)
    scores = stored_as(rng.choice(np.append(sizes, -sizes), (203, classes)), dtype)
    exact, truth = Column(scores).floats(), rng.integers(classes, size=203)
    scan = scanned(scores, truth, limits.ORDER_ONLY)
    np.testing.assert_array_equal(scan.top, exact.argmax(1))
    np.testing.assert_array_equal(scan.rank, ((-exact).argsort(1, kind="stable") == truth[:, None]).argmax(1))


@pytest.mark.parametrize("classes", [5, 300])
@pytest.mark.parametrize(
    ("mode", "change", "verdict"),
    [
        (limits.ORDER_ONLY, np.nan, limits.MISSING),
        (limits.PROBABILITIES, np.nan, limits.MISSING),
        *[(limits.PROBABILITIES, change, limits.IMPROBABLE) for change in (-0.01, 0.06, np.inf, -np.inf)],
    ],
)
def test_a_bad_score_is_found_in_any_column(classes, mode, change, verdict):
    scores = np.roll(np.eye(classes, dtype="f4"), 1, axis=1)
    assert (scanned(scores, np.ones(classes, int), mode).top >= 0).all()
    np.fill_diagonal(scores, change)
    assert (scanned(scores, np.ones(classes, int), mode).top == verdict).all()


@pytest.mark.parametrize("inner", [2, 16, 49, 300])
def test_images_have_the_bits_of_their_pixels_as_rows(inner):
    rng = np.random.default_rng(0)
    images, truth = np.moveaxis(rng.normal(size=(3, 21, inner)).astype("f4"), 1, -1), rng.integers(21, size=3 * inner)
    scan = ClassScores(Column(images), "y_pred").scan(truth, limits.LOGITS)
    np.testing.assert_array_equal(scan, scanned(images.reshape(-1, 21), truth))


def test_sums_reach_the_ends_of_float64():
    least, most = 5e-324, 1.7976931348623157e308
    assert sm.Mean().update([most, least, -most]).total() == least
    assert sm.Mean().update([least, least], [least, least]).mean() == least
    assert sm.Mean().update([1.0, -1.0], [most, most]).std() == 1
    assert sm.ConfusionMatrix().update([0, 1], [0, 1], [least, most]).matrix().tolist() == [[least, 0], [0, most]]


@pytest.mark.parametrize("scale", [1e-307, 1e-100, 1e-3, 1.0, 3e9, 1e300])
@pytest.mark.parametrize("template", [sm.ConfusionMatrix(2), sm.Curves()], ids=["with squares", "without"])
def test_many_weights_at_once_have_the_bits_of_a_few_at_a_time(scale, template):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=40_000), rng.integers(2, size=40_000), rng.uniform(0.3, 9, 40_000) * scale
    shards = (template.empty().update(*(column[at : at + 100] for column in rows)) for at in range(0, 40_000, 100))
    assert template.empty().update(*rows) == sum(shards)
