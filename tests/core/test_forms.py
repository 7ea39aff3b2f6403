"""Sequences, dicts, sets and sparse matrices give the same bytes as the plain form of their rows."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics as reference

import streammetrics as sm
from streammetrics import Collection, ConfusionMatrix, Curves, GroupBy, LogLoss, Mean, Multilabel, Ranking, Regression

pytestmark = pytest.mark.filterwarnings("error::streammetrics.InputWarning")

rng, NAN, PETS = np.random.default_rng(0), math.nan, ["cat", "dog"]
LENGTHS = np.array([3, 1, 0, 2, 2, 5, 1])
TAGS, GUESSES = rng.choice(list("BIO"), (2, LENGTHS.sum()))
NUMBERS, LOGITS = rng.integers(3, size=LENGTHS.sum()), rng.normal(size=(LENGTHS.sum(), 3))


def in_pieces(template, *columns, step=1, **more):
    subject = template.empty()
    for start in range(0, columns[0].shape[0] if hasattr(columns[0], "shape") else len(columns[0]), step):
        part = slice(start, start + step)
        subject.update(*(column[part] for column in columns), **{name: by[part] for name, by in more.items()})
    return subject


def split(flat):
    return np.split(flat, LENGTHS.cumsum()[:-1])


def nested(flat):
    return [part.tolist() for part in split(flat)]


RAGGED = {
    "lists": nested,
    "tuples": lambda flat: tuple(map(tuple, nested(flat))),
    "arrays": split,
    "pandas": lambda flat: pd.Series(split(flat)),
    "polars": lambda flat: pl.Series(nested(flat)),
    "arrow": lambda flat: pa.array(nested(flat)),
    "arrow chunks": lambda flat: pa.chunked_array([nested(flat)[:4], nested(flat)[4:]]),
}


def test_ragged_tags():
    assert ConfusionMatrix().update([["O", "B", "I"], ["B", "O"]], [["O", "B", "O"], ["B", "O"]]).accuracy() == 0.8


@pytest.mark.parametrize("form", RAGGED.values(), ids=RAGGED)
@pytest.mark.parametrize(
    ("template", "true", "pred"),
    [
        (ConfusionMatrix(), TAGS, GUESSES),
        (ConfusionMatrix(list("OBI"), ignore="O"), TAGS, GUESSES),
        (ConfusionMatrix(one_hot=False), NUMBERS, NUMBERS[::-1]),
        (ConfusionMatrix(threshold=0.2), NUMBERS % 2, LOGITS[:, 0]),
        (Collection(ConfusionMatrix(), LogLoss(), from_logits=True), NUMBERS, LOGITS),
        (LogLoss(from_logits=True, one_hot=True), np.eye(3)[NUMBERS], LOGITS),
        (Regression(multioutput=False), NUMBERS, LOGITS[:, 0]),
    ],
)
def test_each_element_of_a_sequence_is_a_row(form, template, true, pred):
    template, weights, keys = GroupBy(template), np.arange(1, 8) / 4, np.arange(7) % 2
    expected = template.empty().update(true, pred, weights.repeat(LENGTHS), by=keys.repeat(LENGTHS))
    assert template.empty().update(form(true), form(pred), weights, by=keys) == expected
    assert template.empty().update(form(true), form(pred), form(weights.repeat(LENGTHS)), by=keys) == expected
    for step in (1, 2):
        assert in_pieces(template, form(true), form(pred), weights, by=keys, step=step) == expected


def test_images_of_different_sizes():
    masks = [rng.integers(3, size=size) for size in ((2, 4), (5, 3))]
    maps = [rng.normal(size=(3, *mask.shape)) for mask in masks]
    template = LogLoss(from_logits=True, class_axis=1)
    assert template.empty().update(masks, maps) == in_pieces(template, masks, maps)
    lists = [mask.tolist() for mask in masks]
    assert ConfusionMatrix(one_hot=False).update(lists, masks).count == 23


def test_ragged_scores_keep_their_dtype():
    scores = pa.array([[0.1], [0.1, 0.9]], pa.list_(pa.float32()))
    for given in (scores, pl.Series(scores), pd.Series(pd.arrays.ArrowExtensionArray(scores))):
        assert ConfusionMatrix(threshold=0.1).update([[0], [0, 1]], given).accuracy() == 1


def test_a_missing_sequence():
    matrix = ConfusionMatrix(nan_policy="omit").update([["a"], ["a", "b"], ["b"] * 3], [["a"], None, ["a"] * 3])
    assert (matrix.count, matrix.omitted, matrix.accuracy()) == (4, 2, 0.25)


def test_a_key_or_a_weight_for_each_column():
    true, pred = [[0, 100], [1, 101]], [[0.5, 100.5]] * 2
    groups = GroupBy(Regression()).update(true, pred, by=[["a", "b"]])
    assert (groups["a"].r2(), groups["b"].r2()) == (0, 0)
    assert groups == GroupBy(Regression()).update(true, pred, by=[["a", "b"]] * 2)
    for rows in (1, 2):  # the later batches are buffered
        subject = groups.empty()
        for start in [*range(0, 2, rows)] * 4:
            subject.update(true[start : start + rows], pred[start : start + rows], by=[["a", "b"]])
        assert subject == sum([groups] * 4)
    assert Mean().update(np.ones((2, 3, 4)), [[[1, 0, 0, 2]]]).total() == 18


SCORES = [{"dog": 0.7, "cat": 0.3}, {"cat": 0.6, "dog": 0.4}]


@pytest.mark.parametrize(
    "form", [list, pd.Series, pa.array, pl.Series, lambda rows: pd.DataFrame(rows).to_dict("list")]
)
def test_scores_by_class(form):
    plain = [[0.3, 0.7], [0.6, 0.4]]
    for template in (LogLoss(PETS), ConfusionMatrix(PETS), Ranking(classes=PETS)):
        assert template.empty().update(["dog"] * 2, form(SCORES)) == template.update(["dog"] * 2, plain)
    template = Multilabel(PETS, threshold=0.5)
    assert template.empty().update([["dog"], []], form(SCORES)) == template.update([[0, 1], [0, 0]], plain)


def test_one_dict_of_scores():
    assert LogLoss(PETS).update("dog", SCORES[0]).mean() == pytest.approx(-math.log(0.7))
    assert LogLoss().update(1, {"1": 0.7, "0": 0.3}) == LogLoss().update(1, [0.3, 0.7])
    assert LogLoss(PETS, class_axis=0).update(["dog"] * 2, SCORES).mean() == pytest.approx(-math.log(0.28) / 2)
    assert LogLoss(PETS, nan_policy="omit").update(["dog"] * 2, [None, SCORES[0]]).omitted == 1


TRUE, CHANCE = rng.random((40, 6)) < 0.3, rng.random((40, 6)) * (rng.random((40, 6)) < 0.5)
TRUE[3], CHANCE[3:5] = False, 0
NAMES, WEIGHTS, KEYS = np.array(list("fedcba")), rng.integers(4, size=40) / 3, rng.integers(3, size=40)
LISTED = {
    "lists": lambda flags: [NAMES[row].tolist() for row in flags],
    "sets": lambda flags: [set(NAMES[row]) for row in flags],
    "pandas": lambda flags: pd.Series([NAMES[row] for row in flags]),
    "arrow": lambda flags: pa.array([NAMES[row].tolist() for row in flags]),
    "csr": sparse.csr_matrix,
    "csc": lambda flags: sparse.csc_array(flags.astype(float)),
    "dok": sparse.dok_array,
}


def test_lists_of_labels():
    assert Multilabel(list("abc")).update([["a", "b"], ["c"]], [["a"], ["c"]]).f1("micro") == 0.8
    assert Multilabel(3).update([{0, 1}, {2}], [{0}, {2}]).f1("micro") == 0.8
    one_by_one = Multilabel(list("abc")).update(["a", "b"], []).update({"c"}, ["c"]).update([], [])
    assert one_by_one == Multilabel(list("abc")).update([["a", "b", "a"], ["c"]], [[], ["c"]])
    assert Multilabel(PETS, nan_policy="omit").update([["cat"], None], [[], []]).update([None], [["cat"]]).omitted == 2


@pytest.mark.parametrize("form", LISTED.values(), ids=LISTED)
@pytest.mark.parametrize("weights", [np.ones(40), WEIGHTS])
def test_labels_and_sparse_rows(form, weights):
    template, called = GroupBy(Multilabel(NAMES)), CHANCE > 0.5
    expected = template.empty().update(TRUE, called, weights, by=KEYS)
    assert template.empty().update(form(TRUE), form(called), weights, by=KEYS) == expected
    assert template.empty().update(TRUE, form(called), weights, by=KEYS) == expected
    assert in_pieces(template, form(TRUE), form(called), weights, by=KEYS) == expected
    rolling = pickle.loads(pickle.dumps(sm.Rolling(Multilabel(NAMES), 30).update(form(TRUE), form(called))))
    assert rolling.current() == Multilabel(NAMES).update(TRUE[10:], called[10:])
    for scored in (Multilabel(NAMES, threshold=0.5), Curves(NAMES, multilabel=True)):
        assert scored.empty().update(form(TRUE), CHANCE) == scored.update(TRUE, CHANCE)


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold": 0.4},
        {"threshold": np.linspace(0, 1, 6)},
        {"threshold": -1},
        {"threshold": 0.3, "from_logits": True},
        {"threshold": 0.4, "ignore": 0},
        {"threshold": 0.4, "ignore": 1},
        {"threshold": 0.4, "class_axis": 0},
    ],
)
def test_sparse_scores(settings):
    ours = Multilabel(**settings).update(sparse.coo_array(TRUE), sparse.csr_array(CHANCE))
    assert ours == Multilabel(**settings).update(TRUE, CHANCE)


def test_sparse_tensors():
    torch = pytest.importorskip("torch")
    true, scores = torch.tensor(TRUE).to_sparse(), torch.tensor(CHANCE).to_sparse()
    assert Multilabel(threshold=0.4).update(true, scores) == Multilabel(threshold=0.4).update(TRUE, CHANCE)


def test_memory_follows_the_entries():
    true, pred = (sparse.random_array((500, 50_000), density=1e-4, rng=seed).astype(bool).tocsr() for seed in (0, 1))
    pred, top = pred + true.multiply(np.arange(500)[:, None] % 2).astype(bool), rng.integers(50_000, size=(500, 10))
    Multilabel().update(true[:2], pred[:2]), Ranking(input="ids").update(true, top)  # compiling takes memory
    tracemalloc.start()
    try:
        subject = Multilabel().update(true, pred)
        assert Ranking(input="ids").update(true, top).count == 500
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
    assert subject.f1("micro") == pytest.approx(reference.f1_score(true, pred, average="micro"))


def test_tasks_with_gaps():
    true = [[1, NAN], [0, NAN], [1, 1], [0, 0], [NAN, 1], [NAN, 0]]
    scores = [[0.2, 0.5], [0.9, 0.5], [0.8, 0.7], [0.1, 0.3], [0.5, 0.1], [0.5, 0.8]]
    assert Curves(multilabel=True, ignore=NAN).update(true, scores).roc_auc() == 0.375
    with pytest.raises(sm.InputError, match=r"y_true row 0 .*ignore=math\.nan"):
        Curves(multilabel=True).update(true, scores)


@pytest.mark.parametrize("ignore", [NAN, -1, 255])
@pytest.mark.parametrize("weights", [np.ones(40), WEIGHTS])
def test_masked_entries_count_for_nothing(ignore, weights):
    known = np.random.default_rng(1).random(TRUE.shape) < 0.7
    known[:, 0] = known[7] = False
    true, scores = np.where(known, TRUE, ignore), np.where(known, CHANCE, NAN)
    template = Collection(Multilabel(threshold=0.4), Curves(multilabel=True), ignore=ignore)
    ours = sm.from_bytes(template.empty().update(true, scores, weights).to_bytes())
    assert ours == in_pieces(template, true, scores, weights) == in_pieces(template, true, CHANCE, weights, step=3)
    assert ours == template.empty().update(sparse.csr_array(true), sparse.csr_array(scores), weights)
    assert ours.count == np.count_nonzero(known.any(1) * weights)
    assert math.isnan(ours[Curves].roc_auc(None)[0])
    for label in range(1, 6):
        yes, chance, weight = (column[known[:, label]] for column in (TRUE[:, label], CHANCE[:, label], weights))
        area = reference.roc_auc_score(yes, chance, sample_weight=weight)
        assert ours[Curves].roc_auc(None)[label] == pytest.approx(area)
        assert ours[Multilabel].f1()[label] == pytest.approx(
            reference.f1_score(yes, chance > 0.4, sample_weight=weight)
        )
    wrong, each = (CHANCE > 0.4) != TRUE, known * weights[:, None]
    assert ours.compute()["hamming_loss"] == pytest.approx(np.average(wrong, weights=each))
    assert ours.compute()["subset_accuracy"] == pytest.approx(np.average(~(wrong & known).any(1), weights=each.max(1)))
    assert "hamming_loss" in ours.report(intervals=True)


def test_scores_by_id():
    template = Ranking((1, None), input="ids")
    expected = template.empty().update([{"a": 1}], [["a", "b"]])
    assert expected.mrr(1) == 1
    assert template.empty().update([{"a": 1}], [{"b": 1, "a": 9}]) == expected
    assert template.empty().update("a", {"b": 1, "a": 9}) == expected
    assert template.empty().update({"q": {"a": 1}}, {"unjudged": {"c": 1}, "q": {"b": 1, "a": 9}}) == expected
    assert template.empty().update({"q": "a"}, {"q": ["a", "b"]}).update({}, {}) == expected
    tied = template.empty().update([{"a": 2, "z": 1}], [{"a": 0.5, "b": 0.5}])
    assert tied == tied.empty().update([{"z": 1, "a": 2}], [{"b": 0.5, "a": 0.5}])
    assert tied.compute() == Ranking((1, None)).update([2, 0, 1], [0.5, 0.5, -math.inf]).compute()


@pytest.mark.parametrize(
    "settings", [{}, {"ignore": 3}, {"ignore": 3, "no_relevant": "skip"}, {"min_relevance": 2, "no_relevant": "skip"}]
)
@pytest.mark.parametrize("depth", [1, 5, 70])
@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")
def test_ids_in_arrays_match_ids_in_lists(settings, depth):
    rng = np.random.default_rng(depth)
    template, items = GroupBy(Ranking((2, None), input="ids", **settings)), depth + 6
    top, keys = rng.integers(items, size=(80, depth), dtype=np.int32), rng.integers(2, size=80)
    grades = rng.integers(4, size=(80, items)) * (rng.random((80, items)) < 0.2)
    for true in (rng.integers(items, size=80), rng.integers(2, 6, (80, 3)), grades, grades > 0):
        listed = true.tolist()
        if true.shape[1:] == (items,):
            true, listed = (
                sparse.csr_array(true),
                [{at: grade for at, grade in enumerate(row) if grade} for row in listed],
            )
        for weights in (None, rng.integers(3, size=80) / 3):
            expected = template.empty().update(listed, top.tolist(), weights, by=keys)
            assert template.empty().update(true, top, weights, by=keys) == expected
            assert template.empty().update(true, top.tolist(), weights, by=keys) == expected


def test_spark_vectors():
    vectors = pytest.importorskip("pyspark.ml.linalg").Vectors
    rows = [None, vectors.dense([0.3, 0.7]), vectors.sparse(2, {0: 1.0})]
    expected = LogLoss(nan_policy="omit").update([0, 1, 0], [None, [0.3, 0.7], [1.0, 0.0]])
    for form in (list, pd.Series):
        assert expected.empty().update([0, 1, 0], form(rows)) == expected
        assert LogLoss().update([1, 0], form(rows[1:])).mean() == expected.mean()
    assert LogLoss().update(1, rows[1]).mean() == pytest.approx(-math.log(0.7))


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
def test_scalars_and_rows_of_other_libraries(library):
    module = pytest.importorskip(library)
    values = module.asarray([[0.5, 1.5], [2.0, 4.0]], dtype=module.bfloat16)
    for given in ([*values[0], *values[1]], [0.5, 1.5, *values[1]], [*map(list, values)], [*values]):
        assert Mean().update(given).total() == 8
    for given in ([None, *values[1]], pd.Series([None, values[1]], dtype=object)):
        assert Mean(nan_policy="omit").update(given).total() == 6


def test_dictionaries_that_arrow_cannot_join():
    def chunk(words):
        return pa.DictionaryArray.from_arrays(pa.array(range(len(words)), pa.int8()), words)

    for first, second in ((["a", None], ["b", "a"]), ([f"a{n}" for n in range(100)], [f"b{n}" for n in range(100)])):
        values, keys = range(2 * len(first)), pa.chunked_array([chunk(first), chunk(second)])
        assert GroupBy(Mean()).update(values, by=keys) == GroupBy(Mean()).update(values, by=first + second)


def test_integers_of_128_bits():
    assert Mean().update(pl.Series([1, 2], dtype=pl.Int128)).total() == 3
    assert Mean().update(pl.Series([[1, 2]], dtype=pl.List(pl.Int128))).total() == 3


@pytest.mark.parametrize(
    ("template", "rows", "message"),
    [
        (ConfusionMatrix(), ([[0, 1], [1]], [[0, 1], [1]]), "one_hot=False"),
        (ConfusionMatrix(), ([["a", "b"], ["a"]], [["a"], ["a", "b"]]), r"y_pred sequence 0 .*\(2,\) and \(1,\)"),
        (ConfusionMatrix(), ([["a", "b"], ["a"]], [["a", "b"]]), "y_true has 2 and y_pred has 1"),
        (ConfusionMatrix(), ([["a", "b"], ["a"]],) * 2 + ([1, 1, 1],), r"sample_weight.*sequences have shape \(2,\)"),
        (ConfusionMatrix(), ([["a", "b"], ["a"]],) * 2 + ([[1], [1, 1]],), "sample_weight.*lengths"),
        (LogLoss(), ([0, 1], [[0.5, 0.5], [1.0]]), "y_pred has rows of different lengths"),
        (LogLoss(), ([[0], [1, 1]], [[[0.5, 0.5]], [[0.2, 0.3, 0.5]] * 2]), "different lengths"),
        (Regression(), ([[1], [2, 3]], [[1, 2], [3]]), "sequence 0"),
        (Regression(), (np.ones((3, 2)), np.ones((3, 2)), [1, 2]), "wrap them in a list"),
        (Regression(), ([1, 2], [1, 2], [[1]]), "sample_weight has shape"),
        (LogLoss(), ("dog", SCORES[0]), "'dog', 'cat'.*classes="),
        (LogLoss(PETS), (["dog"] * 2, [SCORES[0], {"dog": 1}]), r"y_pred row 1 has scores for \['dog'\]"),
        (Mean(), (SCORES[0],), "dicts"),
        (Ranking(), ([{"a": 1}], [{"a": 1}]), 'input="ids"'),
        (Multilabel(), ([["a"]], [["a"]]), "classes="),
        (Multilabel(PETS), ([["cat"], ["cow"]], [[], []]), "y_true row 1 holds 'cow'"),
        (Multilabel(PETS), (pd.Series(PETS), pd.Series(PETS)), "one string a row"),
        (Multilabel(PETS), (PETS * 2, PETS * 2), "one string a row"),
        (Multilabel(3), ([[0, 1], [2]], [[0], [2]]), "sets"),
        (Multilabel(), (sparse.csr_array([[0, 1], [0, 2]]), sparse.eye_array(2)), "y_true row 1 holds 2"),
        (Multilabel(), (sparse.eye_array(2), sparse.csr_array([[0, 1], [NAN, 0]])), "y_pred row 1 has NaN"),
        (Ranking(2, input="ids"), (np.array([[0, 0, 1, 1]], bool), [[2, 3]]), "y_true row 0 .*mask"),
        (Ranking(input="ids"), ([{"a"}], [{"a": NAN}]), "y_pred row 0 has NaN"),
        (Ranking(input="ids"), ([{"a"}], [{"a": "high"}]), "y_pred row 0 holds the score 'high'"),
        (Ranking(input="ids"), ({1: {"a"}}, {"1": ["a"]}), "none is in both"),
        (Ranking(input="ids"), ([{"a"}], {"q": ["a"]}), "y_true must be a dict by query"),
    ],
)
def test_refusals(template, rows, message):
    with pytest.raises(sm.InputError, match=message):
        template.update(*rows)
    assert template.count == 0


@pytest.mark.parametrize("max_fpr", [1e-9, 0.05, 0.3, 1])
@pytest.mark.parametrize("digits", [1, 6])
def test_partial_roc_auc(max_fpr, digits):
    rng = np.random.default_rng(digits)
    true, weights = rng.random(500) < 0.3, rng.random(500)
    scores = (rng.normal(size=500) + true).round(digits)
    right = reference.roc_auc_score(true, scores, sample_weight=weights, max_fpr=max_fpr)
    exact = Curves().update(true, scores, weights)
    assert exact.roc_auc_bounds(max_fpr=max_fpr) == (exact.roc_auc(max_fpr=max_fpr),) * 2
    assert exact.roc_auc(max_fpr=max_fpr) == pytest.approx(right, abs=1e-12)
    for bins, widest in ((4, 1), (256, 0.05)):
        binned = Curves(max_bins=bins).update(true, scores, weights)
        low, high = binned.roc_auc_bounds(max_fpr=max_fpr)
        assert low - 1e-12 <= right <= high + 1e-12 < low + widest
        assert low <= binned.roc_auc(max_fpr=max_fpr) <= high


def test_partial_roc_auc_of_several_labels():
    curves = Curves(multilabel=True).update(TRUE, CHANCE)
    for average in ("macro", "micro", "weighted"):
        right = reference.roc_auc_score(TRUE, CHANCE, average=average, max_fpr=0.2)
        assert curves.roc_auc(average, max_fpr=0.2) == pytest.approx(right, abs=1e-12)
    assert math.isnan(Curves().update([1, 1], [0.2, 0.3]).roc_auc(max_fpr=0.2))
    for bad in (0, 1.5, NAN, "0.1"):
        with pytest.raises(sm.InputError, match="max_fpr"):
            curves.roc_auc(max_fpr=bad)


@pytest.mark.parametrize("powers", [(0, 1), (-1074, -1000), (-600, 490)])
def test_a_large_regression_has_the_bytes_of_small_ones(powers):
    rng = np.random.default_rng(0)
    true, pred = np.ldexp(rng.normal(size=(2, 40_000)), rng.integers(*powers, (2, 40_000)))
    pred[::7], true[1::2] = true[::7], np.nextafter(2.0, 0)  # no error, and a bucket that fills up
    assert Regression().update(true, pred) == sum(
        Regression().update(*part) for part in zip(np.split(true, 4), np.split(pred, 4), strict=True)
    )


@pytest.mark.parametrize(("dtype", "floats"), [("i8", "f4"), ("?", "f8")])
def test_a_large_multilabel_batch_has_the_bytes_of_small_ones(dtype, floats):
    rng = np.random.default_rng(0)
    true, scores = (rng.random((600, 500)) < 0.01).astype(dtype), rng.random((600, 500)).round(1).astype(floats)
    for settings in ({"threshold": 0.1}, {"threshold": rng.random(500), "from_logits": True}):
        template = Multilabel(**settings, nan_policy="omit")
        for odd in (0.5, -math.inf, math.inf, NAN):
            scores[-1, -1] = odd
            assert template.empty().update(true, scores) == in_pieces(template, true, scores, step=300)
    with pytest.raises(sm.InputError, match="y_true row 599 holds -1"):
        Multilabel(threshold=0.5).update(np.where(np.isnan(scores), -1, true), np.nan_to_num(scores))
