"""Every library, shape rule and reading setting gives what the plain form of the same rows gives."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics import Collection, ConfusionMatrix, Curves, LogLoss, Mean, Multilabel, Ranking, TopK

from .subjects import softmax

rng = np.random.default_rng(0)
TRUE, LOGITS = rng.integers(0, 3, 24), (rng.normal(size=(24, 3)) * 16).round() / 16  # exact in any dtype
SHARES, GUESS, WEIGHT = softmax(LOGITS), LOGITS.argmax(1), rng.integers(1, 9, 24) / 4
YES, CHANCE, WORDS = TRUE % 2, SHARES[:, 0], np.array(["b", "a", "c"])


def torch(values, dtype=None):
    module = pytest.importorskip("torch")
    tensor = module.tensor(values, dtype=dtype and getattr(module, dtype))
    return tensor.requires_grad_(tensor.is_floating_point())


def jax(values, dtype=None):
    return pytest.importorskip("jax.numpy").asarray(values, dtype)


def frozen(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def scored(**settings):
    return Collection(ConfusionMatrix(), LogLoss(), TopK(2), Curves(), sm.Calibration(), **settings)


COLUMNS = {
    "list": lambda v: v.tolist(),
    "objects": lambda v: v.astype(object),
    "read-only": frozen,
    "masked": np.ma.array,
    "pandas": lambda v: pd.Series(v, index=range(len(v), 0, -1)),
    "pandas index": pd.Index,
    "pandas nullable": lambda v: pd.Series(v).convert_dtypes(),
    "pandas arrow": lambda v: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(v))),
    "categorical": lambda v: pd.Categorical(v, np.unique(v)[::-1]),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slice": lambda v: pa.array(np.r_[v[-3:], v])[3:],
    "arrow chunks": lambda v: pa.chunked_array([v[:5], v[5:]]),
    "arrow dictionaries": lambda v: pa.chunked_array([pa.array(p).dictionary_encode() for p in (v[:2], v[2:])]),
}
NUMBERS = {
    **{dtype: lambda v, dtype=dtype: v.astype(dtype) for dtype in ("i1", "u1", ">i2", "u8", "f2", "f4", "g")},
    "torch": torch,
    "torch bfloat16": lambda v: torch(v, "bfloat16"),
    "torch scalars": lambda v: list(torch(v)),
    "jax": jax,
}
TEXT = {
    "bytes": lambda v: v.astype("S"),
    "polars categorical": lambda v: pl.Series(v, dtype=pl.Categorical),
    "polars enum": lambda v: pl.Series(v, dtype=pl.Enum(["c", "unused", "b", "a"])),
    "arrow view": lambda v: pa.array(v.tolist(), pa.string_view()),
}
MATRICES = {  # with the dtype that it amounts to
    "lists": (lambda m: m.tolist(), "f8"),
    "list of arrays": (list, "f8"),
    "tuples": (lambda m: tuple(map(tuple, m)), "f8"),
    "objects": (lambda m: m.astype(object), "f8"),
    "read-only": (frozen, "f8"),
    "pandas": (pd.DataFrame, "f8"),
    "pandas nullable": (lambda m: pd.DataFrame(m).astype("Float64"), "f8"),
    "pandas of arrays": (lambda m: pd.Series(list(m)), "f8"),
    "polars": (lambda m: pl.DataFrame(m, orient="row"), "f8"),
    "polars lists": (lambda m: pl.Series(m.tolist()), "f8"),
    "polars arrays": (lambda m: pl.Series(m.astype("f4")), "f4"),
    "arrow table": (lambda m: pa.table(list(m.T), names=list("xyz")), "f8"),
    "arrow lists": (lambda m: pa.array([[9.0], *m.tolist()])[1:], "f8"),
    "torch": (torch, "f8"),
    "torch rows": (lambda m: list(torch(m, "float32")), "f4"),
    "torch transposed": (lambda m: torch(m.T.copy(), "float32").T, "f4"),
    "torch float16": (lambda m: torch(m, "float16"), "f4"),
    "torch bfloat16": (lambda m: torch(m, "bfloat16"), "f4"),
    "jax": (jax, "f4"),
    "jax bfloat16": (lambda m: jax(m, "bfloat16"), "f4"),
}


def assert_column_is_read(form, true, guess, weight):
    for classes in (None, np.unique(true)[::-1]):
        template = sm.GroupBy(ConfusionMatrix(classes))
        expected = template.empty().update(true, guess, TRUE + 1, by=guess)
        assert template.update(form(true), form(guess), weight, by=form(guess)) == expected


@pytest.mark.parametrize("name", COLUMNS | NUMBERS)
def test_columns_of_numbers(name):
    form = (COLUMNS | NUMBERS)[name]
    assert_column_is_read(form, TRUE, GUESS, form(TRUE + 1))
    assert Mean().update(form(TRUE)).total() == TRUE.sum()


@pytest.mark.parametrize("name", COLUMNS | TEXT)
def test_columns_of_text(name):
    assert_column_is_read((COLUMNS | TEXT)[name], WORDS[TRUE], WORDS[GUESS], TRUE + 1)


@pytest.mark.parametrize(("form", "dtype"), MATRICES.values(), ids=MATRICES)
def test_matrices(form, dtype):
    for template, true in (
        (scored(from_logits=True), TRUE),
        (Ranking(2), np.eye(3)[TRUE]),
        (Multilabel(threshold=0.25), np.eye(3)[TRUE]),
    ):
        expected = template.empty().update(true, LOGITS.astype(dtype))
        assert template.update(true, form(LOGITS)) == expected


@pytest.mark.parametrize("classes", [10, 100])
def test_bfloat16_in_both_scans_and_on_axis_1(classes):
    true, logits = rng.integers(0, classes, (4, 9)), torch(rng.normal(size=(4, 9, classes)), "bfloat16")
    expected = scored(from_logits=True).update(true, logits.float()).compute()
    assert scored(from_logits=True).update(true, logits).compute() == expected
    assert scored(from_logits=True, class_axis=1).update(true, logits.mT.contiguous()).compute() == expected


BIG = 2**60 + 1
HOLES = {
    "none": [BIG, None, 1],
    "nan": [BIG, math.nan, 1],
    "text": ["a", math.nan, "b"],
    "masked": np.ma.array([BIG, 7, 1], mask=[0, 1, 0]),
    "pandas": pd.Series([BIG, pd.NA, 1], dtype="Int64"),
    "pandas text": pd.Series(["a", None, "b"]),
    "pandas booleans": pd.Series([False, None, True], dtype="boolean"),
    "categorical": pd.Categorical(["a", None, "b"]),
    "polars": pl.Series([BIG, None, 1]),
    "polars text": pl.Series(["a", None, "b"]),
    "arrow": pa.array([BIG, None, 1]),
    "arrow text": pa.array(["a", None, "b"]),
}


@pytest.mark.parametrize("name", HOLES)
def test_missing_values(name):
    column, is_text = HOLES[name], name.endswith(("text", "categorical"))
    with pytest.raises(sm.InputError, match=r"y_true row 1 .*nan_policy"):
        ConfusionMatrix().update(column, column)
    matrix = ConfusionMatrix(nan_policy="omit").update(column, column)
    assert (matrix.count, matrix.omitted) == (2, 1)
    assert matrix.labels == (["a", "b"] if is_text else [0, 1] if name.endswith("booleans") else [1, BIG])
    assert sm.GroupBy(Mean()).update([1, 2, 3], by=column).keys() == [*matrix.labels, None]


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("hole", [None, [0.5, None], [0.5, math.nan], [0.5, math.inf]])
def test_missing_scores(form, hole):
    loss = LogLoss(from_logits=True, nan_policy="omit").update([0, 1], form([[1.0, 1.0], hole]))
    assert (loss.count, loss.omitted, loss.mean()) == (1, 1, pytest.approx(math.log(2)))


def grid(values, *shape):
    return values.reshape(*shape, *values.shape[1:])


IMAGES, HOT = np.moveaxis(grid(SHARES, 2, 3, 4), -1, 1).copy(), np.eye(3, dtype=int)[TRUE]
CLASS_SCORES, LABELS, BINARY = (TRUE, SHARES), (TRUE, GUESS), (YES, CHANCE)
SHAPES = {  # a maker with its settings, the rows, and their plain form
    "tokens": (scored, {}, (grid(TRUE, 8, 3), grid(SHARES, 8, 3)), CLASS_SCORES),
    "one token": (scored, {}, (grid(TRUE, 24, 1), grid(SHARES, 24, 1)), CLASS_SCORES),
    "pixels": (scored, {"class_axis": 1}, (grid(TRUE, 2, 3, 4), IMAGES), CLASS_SCORES),
    "pixels with a channel": (scored, {"class_axis": 1}, (grid(TRUE, 2, 1, 3, 4), IMAGES), CLASS_SCORES),
    "classes first": (scored, {"class_axis": 0}, (TRUE, SHARES.T), CLASS_SCORES),
    "keras labels": (scored, {}, (TRUE[:, None], SHARES), CLASS_SCORES),
    "keras scores": (Curves, {}, (YES, CHANCE[:, None]), BINARY),
    "keras both": (LogLoss, {}, (YES[:, None], CHANCE[:, None]), BINARY),
    "one-hot": (scored, {"one_hot": True}, (HOT, SHARES), CLASS_SCORES),
    "one one-hot row": (scored, {"one_hot": True}, (HOT[0], SHARES[0]), (TRUE[:1], SHARES[:1])),
    "soft": (TopK, {"one_hot": True}, (0.7 * HOT + 0.1, SHARES), CLASS_SCORES),
    "padded one-hot": (scored, {"one_hot": True, "ignore": -1}, ([HOT[0], [-1] * 3], SHARES[:2]), (TRUE[0], SHARES[0])),
    "label maps": (ConfusionMatrix, {"one_hot": False}, (grid(TRUE, 4, 6), grid(GUESS, 4, 6)), LABELS),
    "masks": (lambda: ConfusionMatrix(threshold=0.3), {}, (grid(YES, 4, 6), grid(CHANCE, 4, 6)), BINARY),
    "two columns": (lambda: ConfusionMatrix(threshold=0.3), {}, (YES, np.c_[1 - CHANCE, CHANCE]), BINARY),
    "true is 1": (ConfusionMatrix, {}, ([True, 1.0, 0], [1, True, False]), ([1, 1, 0], [1, 1, 0])),
    "named classes": (scored, {"classes": WORDS}, (WORDS[TRUE], pd.DataFrame(SHARES, columns=WORDS)), CLASS_SCORES),
    "classes as an iterator": (lambda: scored(classes=map(int, "012")), {}, CLASS_SCORES, CLASS_SCORES),
    "positive first": (Curves, {"classes": ["b", "a"], "pos_label": "b"}, (WORDS[1 - YES], CHANCE), BINARY),
    "positive 0": (LogLoss, {"pos_label": 0}, (1 - YES, CHANCE), BINARY),
    "per sequence": (TopK, {}, (grid(TRUE[:9], 3, 3), grid(SHARES[:9], 3, 3), [1, 0, 0]), (TRUE[:3], SHARES[:3])),
    "per token": (scored, {}, (grid(TRUE, 4, 6), grid(SHARES, 4, 6), grid(WEIGHT, 4, 6)), (*CLASS_SCORES, WEIGHT)),
    "scalar weight": (LogLoss, {}, (*CLASS_SCORES, 0.5), (*CLASS_SCORES, [0.5] * 24)),
    "label columns first": (Multilabel, {"class_axis": 0}, (HOT.T, HOT[::-1].T), (HOT, HOT[::-1])),
    "ranking of a label": (Ranking, {}, CLASS_SCORES, (HOT, SHARES)),
    "ranking of names": (Ranking, {"classes": WORDS}, (WORDS[TRUE], SHARES), (HOT, SHARES)),
    "ragged": (
        Ranking,
        {"ignore": -1},
        ([[0, 1, -1], [2, 0, 1]], [[2, 1, None], [1, 2, 3]]),
        ([[0, 1], [2, 0, 1]], [[2, 1], [1, 2, 3]]),
    ),
    "ids": (Ranking, {"input": "ids"}, ([7, {8}, {9: 1, 7: 0}], [[7, 8, 9]] * 3), (np.eye(3), [[3, 2, 1]] * 3)),
}


@pytest.mark.parametrize(("make", "settings", "rows", "plain"), SHAPES.values(), ids=SHAPES)
def test_shapes_and_settings(make, settings, rows, plain):
    ours, expected = make(**settings).update(*rows), make().update(*plain)
    assert ours.count == expected.count
    assert ours.compute() == pytest.approx(expected.compute(), abs=1e-15, nan_ok=True)


@pytest.mark.parametrize("ignore", [-100, 255, "n/a", 0.5, math.nan])
def test_dropped_rows_are_not_checked_and_leave_no_trace(ignore):
    template = sm.Window(sm.GroupBy(scored(ignore=ignore, nan_policy="omit")), "1h")
    ours = template.empty().update(
        [1, ignore, ignore, 77, 77],
        [[0.2, 0.8], [9, 9], [math.nan, 0], [math.nan, 9], [math.nan, 9]],
        [1, -1, 1, 0, -1],
        by=["kept", "a", "b", 3, "d"],
        time=[0, 1e15, None, "soon", 9e4],
    )
    assert (ours.count, ours.omitted) == (1, 1)
    assert ours == template.update([1, 1], [[0.2, 0.8], [None, None]], by="kept", time=0)


def test_weights_of_one_are_no_weights():
    assert scored().update(TRUE, SHARES, np.ones(24)) == scored().update(TRUE, SHARES)
