"""A probable slip keeps its result and warns once. Ordinary input never warns."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics import ConfusionMatrix, Curves, GroupBy, LogLoss, Mean, Multilabel, Ranking, Regression, TopK

rng = np.random.default_rng(0)
YES, NOISE = rng.integers(2, size=100), rng.normal(size=(100, 2))
MODELS = pd.DataFrame(1 / (1 + np.exp(-NOISE - YES[:, None])), columns=["model_a", "model_b"])
FORWARD, BACKWARD = pd.Series([1, 0, 0], list("abc")), pd.Series([0, 0, 1], list("cba"))
LEVELS = pd.Categorical(["low", "high", "medium"], ["low", "medium", "high"], ordered=True)
IDS, PETS = Ranking(3, input="ids"), ["cat", "dog"]
TWO_COLUMNS = [0, 0, 0, 1], [[0.9, 0.1], [0.8, 0.2], [0.4, 0.6], [0.7, 0.3]]
PADDED = [[4, -1, -1], [7, 8, -1]], [[5, -1, -1], [7, 9, -1]]


def words(*labels):
    return ConfusionMatrix(), (labels, labels), {}


SLIPS = {
    "two models": (Curves(pos_label=1), (YES, MODELS), {}, "model_a.*sum to 1"),
    "two models in polars": (ConfusionMatrix(), (YES, pl.from_pandas(MODELS)), {}, "sum to 1"),
    "two models' margins": (TopK(1), (YES, pa.table(MODELS + 9 * YES[:, None])), {}, "different models"),
    "index": (ConfusionMatrix(), (FORWARD, BACKWARD), {}, "index of y_pred.*y_true"),
    "index of a frame": (Regression(), (FORWARD.to_frame(), BACKWARD), {}, "index"),
    "index of weights": (Mean(), (FORWARD, BACKWARD + 1), {}, "index of sample_weight"),
    "index of keys": (GroupBy(Mean()), (FORWARD,), {"by": ([1, 2, 3], BACKWARD)}, "index of by"),
    "index of named keys": (GroupBy(Mean()), (FORWARD,), {"by": {"a": BACKWARD}}, "index of by"),
    "index of queries": (IDS, (FORWARD, pd.Series([[1], [2], [3]], list("bca"))), {}, "index"),
    "sorted rows": (ConfusionMatrix(), (pd.Series(YES), pd.Series(YES).sort_values()), {}, "index"),
    "names of series": (Regression(), (FORWARD.rename("y_pred"), FORWARD.rename("label")), {}, "truth first"),
    "a series of scores": (LogLoss(PETS), ("dog", pd.Series({"dog": 0.7, "cat": 0.3})), {}, "'dog', 'cat'.*position"),
    "a series of labels": (Multilabel(PETS), ([0, 1], pd.Series({"dog": 1, "cat": 0})), {}, "position"),
    "prefixed columns": (LogLoss(PETS), (["dog"], pd.DataFrame({"p_dog": [0.7], "p_cat": [0.3]})), {}, "p_dog"),
    "numbered columns": (LogLoss(), ([0], pd.DataFrame({"p1": [0.7], "p0": [0.3]})), {}, "p1"),
    "two frames": (Regression(), (pa.table({"x": [1], "y": [2]}), pa.table({"y_hat": [2], "x_hat": [1]})), {}, "y_hat"),
    "ordered categories": (ConfusionMatrix(), (LEVELS, LEVELS), {}, "'low', 'medium', 'high'.*classes="),
    "padded ids": (IDS, PADDED, {}, "ignore=-1"),
    "padded ids in many rows": (IDS, [np.tile(side, (50, 1)) for side in PADDED], {}, "ignore=-1"),
    "ids padded with 0": (IDS, ([[4, 0, 0]], [[5, 6, 0]]), {}, "ignore=0"),
    "ids padded with the next id": (IDS, ([[4, 9, 9], [1, 9, 9], [2, 9, 9]], [[5]] * 3), {}, "ignore=9"),
    "padded strings": (IDS, ([["a", ""]], [["a"]]), {}, "ignore=''"),
    "a mask of integers": (IDS, ([[0, 0, 1, 1]], [[2, 3]]), {}, "mask"),
    "queries with no run": (IDS, ({"p": {"a"}, "q": {"b"}}, {"p": ["a"]}), {}, "'q'"),
    "swapped": (Ranking(1), ([[0.9, 0.1]], [[0, 1]]), {}, "swapped"),
    "swapped with grades": (Ranking(1), ([0.9, 0.1, -0.0, 2.3], [0, 3, 0, 1]), {"group_sizes": [3, 1]}, "swapped"),
    "ids as scores": (Ranking(3), ([[11, 12, 13]], [[1, 2, 3]]), {}, 'input="ids"'),
    "a tuple of keys": (GroupBy(Mean()), ([1, 2, 3],), {"by": ("DE", "FR", "US")}, "one group.*list"),
    "upper case": (*words("legit", "fraud", "LEGIT"), "'LEGIT' and 'legit'"),
    "a full stop": (*words("<=50K", ">50K", ">50K."), "'>50K' and '>50K.'"),
    "a space": (*words("A", "A "), "'A' and 'A '"),
    "a hyphen": (*words("not spam", "not-spam"), "not-spam"),
    "a decimal": (*words("1", "1.0"), "'1' and '1.0'"),
    "an accent": (*words("caf\u00e9", "cafe\u0301"), "different classes"),
    "only predicted": (GroupBy(ConfusionMatrix()), ("yes", "Yes."), {"by": 1}, "'Yes.' and 'yes'"),
}
ORDINARY = {
    "a positive label": (Curves(pos_label=1), TWO_COLUMNS, {}),
    "three columns": (Curves(), (YES, rng.random((100, 3))), {}),
    "two labels": (Curves(multilabel=True), (NOISE > 0, MODELS), {}),
    "named probabilities": (ConfusionMatrix(), (YES, MODELS.assign(model_a=1 - MODELS.model_b)), {}),
    "named logits": (ConfusionMatrix(), (YES, pd.DataFrame(NOISE, columns=["logit_0", "logit_1"])), {}),
    "declared logits": (ConfusionMatrix(from_logits=True), (YES, MODELS), {}),
    "columns that are the classes": (TopK(1, classes=list(MODELS)), (["model_a"] * 100, MODELS), {}),
    "one index": (ConfusionMatrix(), (BACKWARD, BACKWARD.copy()), {}),
    "a test split": (ConfusionMatrix(), (pd.Series([0, 1, 1], [7, 2, 5]), pd.Series([0, 1, 0])), {}),
    "a nullable index": (Mean(), (pd.Series([1], pd.Index([None], dtype="Int64")), pd.Series([1])), {}),
    "a lagged series": (Regression(), (FORWARD[1:], FORWARD[:-1]), {}),
    "an unnamed series": (LogLoss([1, 0]), (1, pd.Series([0.7, 0.3])), {}),
    "declared order": (ConfusionMatrix(LEVELS.categories), (LEVELS, LEVELS), {}),
    "unordered categories": (ConfusionMatrix(), (LEVELS.as_unordered(),) * 2, {}),
    "declared padding": (Ranking(3, input="ids", ignore=-1), PADDED, {}),
    "a short result": (IDS, ([[4, 5]], [[5, -1, -1]]), {}),
    "negative ids": (IDS, ([[-7, 3, -1]], [[3]]), {}),
    "a repeated id": (IDS, ([[3, 7, 7], [0, 1, 2]], [[7], [0]]), {}),
    "unjudged queries": (IDS, ({"p": {"a"}}, {"p": ["a"], "q": ["b"]}), {}),
    "ranks as scores": (Ranking(), ([[0.3, 0.9, 0.1]], [[2, 1, 0]]), {}),
    "grades and ranks": (Ranking(), ([[3, 2, 1], [10, 0, 5]], [[1, 2, 3], [3, 2, 1]]), {}),
    "counts as grades": (Ranking(), ([[40, 12, 3]], [[0.5, 0.2, 0.9]]), {}),
    "two keys": (GroupBy(Mean()), ([1, 2],), {"by": ("DE", "web")}),
    "one key of three": (GroupBy(Mean()), ([1, 2, 3, 4],), {"by": ("DE", "web", "v2")}),
    "three columns of keys": (GroupBy(Mean()), ([1, 2, 3],), {"by": ([1, 2, 3],) * 3}),
    "signs": words("A+", "A-", "A", "C", "C#", "C++", "-1", "1", "10", "1.5", "15", "PRP", "PRP$", ".", ",", "a"),
    "declared spellings": (ConfusionMatrix(["CO", "Co"]), (["CO"], ["Co"]), {}),
    "a vocabulary": words("The", "the", *map(str, range(2000))),
}


def warnings_of(template, rows, more):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        subject = template.empty()
        for _ in range(3):
            subject.update(*rows, **more)
        subject.compute()
    return caught


@pytest.mark.parametrize(("template", "rows", "more", "message"), SLIPS.values(), ids=SLIPS)
def test_a_slip_warns_once(template, rows, more, message):
    (warning,) = warnings_of(template, rows, more)
    assert (warning.category, warning.filename) == (sm.InputWarning, __file__)
    with pytest.warns(sm.InputWarning, match=message):
        template.empty().update(*rows, **more)


@pytest.mark.parametrize(("template", "rows", "more"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_input_does_not(template, rows, more):
    assert [str(warning.message) for warning in warnings_of(template, rows, more)] == []


@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")
def test_results_stay_and_the_fixes_work():
    assert Curves().update(*TWO_COLUMNS).average_precision() == pytest.approx(17 / 24)
    assert Curves(pos_label=1).update(*TWO_COLUMNS).average_precision() == 0.5
    assert IDS.empty().update(*PADDED).recall() == pytest.approx(7 / 12)
    assert Ranking(3, input="ids", ignore=-1).update(*PADDED).recall() == 0.25
    assert ConfusionMatrix().update(FORWARD, BACKWARD).accuracy() == 1 / 3
    assert ConfusionMatrix().update(FORWARD, BACKWARD.loc[FORWARD.index]).accuracy() == 1


@pytest.mark.filterwarnings("error")
def test_two_columns_warn_when_their_average_precision_is_read():
    curves = Curves().update(*TWO_COLUMNS)
    assert (curves.roc_auc(), curves.average_precision(None)[1]) == (2 / 3, 0.5)
    mean = curves.average_precision("macro")
    with pytest.warns(sm.InputWarning, match="pos_label="):
        assert curves.average_precision() == mean
    assert curves.average_precision() == curves.compute()["average_precision"]  # and only once


def test_compute_warns_of_what_only_the_state_shows():
    both = sm.Collection(LogLoss(), GroupBy(Curves())).update(*TWO_COLUMNS, by=[1, 1, 2, 2])
    with pytest.warns(sm.InputWarning, match="pos_label=") as caught:
        both.compute(), both.compute()
    assert len(caught) == 1
    with pytest.warns(sm.InputWarning, match="pos_label="):
        Curves().update(*TWO_COLUMNS).roc_auc(max_fpr=0.5)
    with pytest.warns(sm.InputWarning, match="'LEGIT' and 'legit'"):
        (ConfusionMatrix().update("legit", "legit") + ConfusionMatrix().update("LEGIT", "LEGIT")).compute()


def test_thresholds_in_another_order():
    with pytest.warns(sm.InputWarning, match="threshold.*position"):
        Multilabel(PETS, threshold=pd.Series({"dog": 0.2, "cat": 0.8}))


def test_evaluate_warns_too():
    with pytest.warns(sm.InputWarning, match="different models"):
        sm.evaluate(MODELS.assign(y=YES), Curves(pos_label=1), y_true="y", y_pred=list(MODELS))
    with pytest.warns(sm.InputWarning, match="'LEGIT' and 'legit'"):
        sm.evaluate(pa.table({"y": ["legit", "LEGIT"], "p": ["legit"] * 2}), ConfusionMatrix(), y_true="y", y_pred="p")
