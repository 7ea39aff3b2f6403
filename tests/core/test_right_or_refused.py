"""Input that settles what is meant gets the right number. Any other is refused, and the error's advice works."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score, roc_auc_score

import streammetrics as sm
from streammetrics import Collection, ConfusionMatrix, Curves, LogLoss, Mean, Multilabel, Ranking, Regression, TopK
from streammetrics.monitor import Monitor

from .subjects import softmax

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
YES, NOISE = rng.integers(2, size=100), rng.normal(size=(100, 2))
MODELS = pd.DataFrame(1 / (1 + np.exp(-NOISE - YES[:, None])), columns=["model_a", "model_b"])
TRUTH = rng.integers(3, size=200)
LOGITS = rng.normal(size=(200, 3)) + 3 * np.eye(3)[TRUTH] + 9 * rng.normal(size=(200, 1))
FORWARD, BACKWARD = pd.Series([1, 0, 0], list("abc")), pd.Series([0, 0, 1], list("cba"))
IDS, PETS = Ranking(3, input="ids"), ["cat", "dog"]
TWO_COLUMNS = [[0.9, 0.1], [0.8, 0.2], [0.4, 0.6], [0.7, 0.3]]
PADDED = [[4, -1, -1], [7, 8, -1]], [[5, -1, -1], [7, 9, -1]]


def refused(accumulator, *rows, match, **more):
    before = accumulator.to_bytes()
    with pytest.raises(sm.InputError, match=match):
        accumulator.update(*rows, **more)
    assert accumulator.to_bytes() == before


def test_two_columns_are_read_for_class_1():
    both, one = Curves().update([0, 0, 0, 1], TWO_COLUMNS), Curves().update([0, 0, 0, 1], [0.1, 0.2, 0.6, 0.3])
    assert both.compute() == one.compute() and both.average_precision() == 0.5
    assert both.average_precision_bounds() == (0.5, 0.5)
    assert both.roc_auc(max_fpr=0.5) == one.roc_auc(max_fpr=0.5)
    assert both.average_precision("macro") == pytest.approx(17 / 24)
    assert Curves([1, 0]).update([0, 0, 0, 1], np.fliplr(TWO_COLUMNS)).average_precision() == 0.5


def test_two_other_labels_need_a_positive_one():
    truth = ["cat", "cat", "cat", "dog"]
    curves = Curves(PETS).update(truth, TWO_COLUMNS)
    assert math.isnan(curves.compute()["average_precision"]) and curves.roc_auc() == pytest.approx(2 / 3)
    with pytest.raises(sm.InputError, match="pos_label="):
        curves.average_precision()
    assert Curves(PETS, pos_label="dog").update(truth, TWO_COLUMNS).average_precision() == 0.5


def test_curves_must_be_told_the_scale_of_class_scores():
    curves = Curves()
    refused(curves, TRUTH, LOGITS, match="from_logits=True.*one_vs_rest=True")
    curves.update(TRUTH[:4], softmax(LOGITS[:4]))
    refused(curves, TRUTH[:4], LOGITS[:4], match="one_vs_rest")
    refused(Curves(), YES, MODELS, match="different models")
    expected = roc_auc_score(TRUTH, softmax(LOGITS), multi_class="ovr")
    assert Curves(from_logits=True).update(TRUTH, LOGITS).roc_auc() == pytest.approx(expected)
    for logits in (False, True):
        raw = Curves(one_vs_rest=True, from_logits=logits).update(TRUTH, LOGITS)
        assert raw.roc_auc() == pytest.approx(roc_auc_score(np.eye(3)[TRUTH], LOGITS))


def test_columns_of_several_models_are_no_classes():
    refused(ConfusionMatrix(), YES, pl.from_pandas(MODELS), match="model_a.*different models")
    labels = (MODELS > 0.5).astype(int)
    refused(ConfusionMatrix(), YES, labels, match="model_a.*different models")
    assert ConfusionMatrix().update(YES, labels.assign(model_a=1 - YES, model_b=YES)).accuracy() == 1
    assert ConfusionMatrix().update(YES, MODELS.set_axis(["p0", "p1"], axis=1)).count == 100


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", [("dog", "cat"), ("p_dog", "p_cat"), ("P(Dog)", "P(Cat)"), ("dog prob", "cat prob")])
def test_columns_are_read_by_name(frame, names, tmp_path):
    scores = frame(dict(zip(names, ([0.9], [0.1]), strict=True)))
    assert LogLoss(PETS).update(["dog"], scores).mean() == pytest.approx(-math.log(0.9))
    assert Multilabel(PETS, threshold=0.5).update([{"dog"}], scores).subset_accuracy() == 1
    with Monitor(tmp_path / "m.db", sm.Window(LogLoss(PETS), "1h")) as monitor:
        monitor.log_predictions([1], scores)
        monitor.log_labels([1], ["dog"])
        assert monitor.snapshot().total().mean() == pytest.approx(-math.log(0.9))


def test_whatever_else_is_named_is_read_by_name():
    assert LogLoss(PETS).update("dog", pd.Series({"dog": 0.7, "cat": 0.3})).mean() == pytest.approx(-math.log(0.7))
    assert LogLoss().update([0], pd.DataFrame({"p1": [0.7], "p0": [0.3]})).mean() == pytest.approx(-math.log(0.3))
    assert Regression().update(pa.table({"x": [1], "y": [2]}), pa.table({"y_hat": [2], "x_hat": [1]})).mae() == 0
    by_name = Multilabel(PETS, threshold=pd.Series({"dog": 0.2, "cat": 0.8}))
    assert by_name == Multilabel(PETS, threshold=[0.8, 0.2])
    refused(LogLoss(PETS), ["dog"], pd.DataFrame({"dog": [0.7], "other": [0.3]}), match="names.*classes")


@pytest.mark.parametrize(
    ("template", "rows", "more"),
    [
        (ConfusionMatrix(), (FORWARD, BACKWARD), {}),
        (Regression(), (FORWARD.to_frame(), BACKWARD), {}),
        (Mean(), (FORWARD, BACKWARD + 1), {}),
        (sm.GroupBy(Mean()), (FORWARD,), {"by": ([1, 2, 3], BACKWARD)}),
        (sm.GroupBy(Mean()), (FORWARD,), {"by": {"a": BACKWARD}}),
    ],
)
def test_indexes_in_another_order(template, rows, more):
    refused(template.empty(), *rows, **more, match=r"\.loc\[.*to_numpy")


def test_the_mends_for_pandas_work():
    matrix = ConfusionMatrix().update(FORWARD, BACKWARD.loc[FORWARD.index]).update(FORWARD, FORWARD)
    assert matrix.accuracy() == 1
    refused(matrix, FORWARD, BACKWARD, match="index")
    assert ConfusionMatrix().update(FORWARD, BACKWARD.to_numpy()).accuracy() == 1 / 3
    refused(matrix, FORWARD.rename("y_pred"), FORWARD.rename("y_true"), match="truth first.*to_numpy")


def test_weighted_kappa_needs_the_order_of_text():
    rows = ["low", "low", "mid", "high", "high", "mid"], ["low", "mid", "mid", "high", "mid", "high"]
    with pytest.raises(sm.InputError, match="classes="):
        ConfusionMatrix().update(*rows).kappa("quadratic")
    assert ConfusionMatrix(["low", "mid", "high"]).update(*rows).kappa("quadratic") == 4 / 7


@pytest.mark.parametrize("times", [1, 20_000])
@pytest.mark.parametrize("dtype", [int, float, object])
def test_padding_is_no_class(times, dtype):
    truth, pred = np.array([1, 0, -100, -100] * times, dtype), np.array([1, 0, 0, 0] * times)
    refused(ConfusionMatrix().update(abs(truth), pred), truth, pred, match="row 2 is -100.*ignore=-100.*classes=")
    refused(ConfusionMatrix().update(1, 1), -100, 1, match="-100")
    assert ConfusionMatrix(ignore=-100).update(truth, pred).accuracy() == 1
    assert ConfusionMatrix([-100, 0, 1]).update(truth, pred).accuracy() == 0.5


def test_probabilities_are_no_logits():
    loss, shares = LogLoss(from_logits=True).update(TRUTH[:8], LOGITS[:8]), softmax(LOGITS)
    for rows in (8, 200):
        refused(loss, TRUTH[:rows], shares[:rows], match="from_logits out.*subtract 1")
    assert LogLoss().update(TRUTH, shares).mean() == pytest.approx(loss.empty().update(TRUTH, LOGITS).mean())
    expected = LogLoss().update(TRUTH, softmax(shares)).mean()
    assert loss.empty().update(TRUTH, shares - 1).mean() == pytest.approx(expected)


@pytest.mark.parametrize("logits", [np.zeros((50, 3)), np.full((50, 2), 0.5), np.eye(2)[YES[:50]], np.full(50, 0.3)])
def test_logits_that_only_resemble_probabilities_pass(logits):
    assert LogLoss(from_logits=True).update(YES[:50], logits).update(YES[:50], logits).count == 100


def test_a_few_logits_may_look_like_anything():
    loss = LogLoss(from_logits=True)
    for _ in range(20):
        loss.update([0, 1], [[0.4, 0.6], [0.3, 0.7]])
    assert loss.count == 40


def test_soft_binary_labels():
    y, p = np.array([0.3, 0.9]), np.array([0.4, 0.8])
    for template in (LogLoss(), LogLoss(one_hot=True)):
        refused(template, y, p, match=r"one_hot=True with np.c_\[1 - y, y\]")
    assert LogLoss(one_hot=True).update(np.c_[1 - y, y], np.c_[1 - p, p]).mean() == pytest.approx(0.497, abs=1e-3)
    z = np.log(p / (1 - p))
    from_logits = LogLoss(one_hot=True, from_logits=True).update(np.c_[1 - y, y], np.c_[0 * z, z])
    assert from_logits.mean() == pytest.approx(0.497, abs=1e-3)


def test_a_frame_always_means_dimensions():
    groups = sm.GroupBy(Mean()).update([[1, 2], [4, 8]], by=pd.DataFrame({"a": ["x", "y"], "b": ["y", "y"]}))
    assert (groups.dimensions, groups.keys(), groups["x", "y"].mean()) == (("a", "b"), [("x", "y"), ("y", "y")], 1.5)


@pytest.mark.parametrize("form", [list, lambda side: np.tile(side, (50, 1))])
def test_padded_true_ids(form):
    refused(IDS.empty(), *map(form, PADDED), match="ignore=-1")
    assert Ranking(3, input="ids", ignore=-1).update(*map(form, PADDED)).recall() == 0.25
    assert Ranking(3, input="ids", ignore=99).update(*map(form, PADDED)).recall() == pytest.approx(7 / 12)
    refused(IDS.empty(), form([[4, 0, 0]] * 2), form([[5, 6, 0]] * 2), match="ignore=0.*sparse")


def test_padded_text_and_masks():
    refused(IDS.empty(), [["a", ""]], [["a"]], match="ignore=''")
    refused(IDS.empty(), [[0, 0, 1, 1]], [[2, 3]], match="mask")
    assert IDS.empty().update(csr_array([[0, 0, 1, 1]]), [[2, 3]]).recall() == 1


def test_integer_scores_may_be_ids_or_grades():
    refused(Ranking(3).update([[1, 5, 3]], [[9, 8, 7]]), [[91, 57, 33]], [[900, 800, 700]], match='input="ids".*floats')
    refused(Ranking(1), [[0.9, 0.1]], [[0, 1]], match="truth first.*floats")
    refused(sm.QueryAUC(), [0.9, 0.1, 0.2], [0, 1, 1], group_sizes=[2, 1], match="truth first")
    assert Ranking(3).update([[101, 57, 33]], [[900.0, 800.0, 700.0]]).ndcg() == 1
    assert Ranking(3, input="ids").update([[101, 57, 33]], [[900, 800, 700]]).ndcg() == 0
    assert Ranking(1).update([[0, 1]], [[0.9, 0.1]]).ndcg() == 0


def test_unanswered_queries_score_0():
    judged, run = {query: {"a": 1} for query in range(100)}, {0: ["a"]}
    assert IDS.empty().update(judged, run).ndcg() == 0.01
    assert Ranking(3, input="ids", unanswered="skip").update(judged, run).ndcg() == 1


def test_members_must_read_the_same_rows():
    both, rows = Collection(Curves(), sm.QueryAUC()), ([1, 0, 1, 0], [0.9, 0.8, 0.2, 0.1])
    refused(both, *rows, match="same rows.*group_sizes=")
    assert both.update(*rows, group_sizes=[2, 2]).compute(keys=["roc_auc", "gauc"]) == {"roc_auc": 0.75, "gauc": 1}


def test_an_error_on_a_true_zero_has_no_finite_share():
    missed, met = sm.RelativeError().update([0, 4, 2], [1, 5, 1]), sm.RelativeError().update([0, 4], [0, 5])
    assert (missed.mape(), missed.wape(), met.mape()) == (math.inf, 0.5, 0.125)
    assert sm.RelativeError().update([1e-20], [2e-20]).mape() == 1


def test_bilou_tags():
    truth = ["U-CITY", "U-CITY", "O", "B-ORG", "L-ORG", "U-ORG"]
    assert sm.Spans().update([truth], [[truth[0], "O", *truth[2:]]]).f1("micro") == 6 / 7
    broken = [["O"], ["B-X", "L-X", "O", "B-Y"]], [["O"], ["B-X", "L-X", "O", "O"]]
    refused(sm.Spans(scheme="BILOU"), *broken, match="y_true row 1 holds B-Y.*leave scheme= out")
    assert sm.Spans().update(*broken).recall("micro") == 0.5
    assert sm.Spans(scheme="BILOU").update(*broken[::-1]).precision("micro") == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_drift_is_judged_at_the_narrower_precision(dtype):
    scores = np.repeat(np.arange(11) / 10, 100)
    wide, narrow = sm.Distribution().update(scores), sm.Distribution().update(scores.astype(dtype))
    assert wide.drift(narrow) == narrow.drift(wide) == {"psi": 0, "js": 0, "ks": 0}
    assert sm.Distribution().update(scores + 0.01).drift(narrow)["ks"] > 0.05
    assert sm.Distribution().update([1.001] * 9).drift(sm.Distribution().update([1.0] * 9))["ks"] == 1


def test_an_estimate_with_rare_positives():
    own = np.random.default_rng(1)
    truth = own.random(500_000) < 0.002
    scores = 1 / (1 + np.exp(6 - own.normal(size=len(truth)) - 3 * truth))
    found = sm.estimate(sm.Distribution().update(scores), Curves().update(truth, scores))
    assert found["average_precision"] == pytest.approx(average_precision_score(truth, scores), abs=0.03)


def test_update_keeps_spellings_apart_and_the_report_says_so():
    matrix = ConfusionMatrix().update(["legit", "LEGIT", "fraud"], ["legit", "legit", "fraud"])
    assert matrix.compute()["accuracy"] == 2 / 3 and "'LEGIT' and 'legit' differ only in spelling" in matrix.report()
    for other in ("**cat**", "`cat`", "cat\0", "\x1b[1mcat\x1b[0m"):
        assert "only in spelling" in ConfusionMatrix().update(["cat"], [other]).report()
    assert "spelling" not in ConfusionMatrix().update(*[["A+", "A-", "A", "a", "C", "C#", "1.5", "15"]] * 2).report()


ORDINARY = {
    "two labels": (Curves(multilabel=True), (NOISE > 0, MODELS)),
    "named probabilities": (ConfusionMatrix(), (YES, MODELS.assign(model_a=1 - MODELS.model_b))),
    "named logits": (ConfusionMatrix(), (YES, pd.DataFrame(NOISE, columns=["no", "yes"]))),
    "columns that are the classes": (TopK(1, classes=list(MODELS)), (["model_a"] * 100, MODELS)),
    "one index": (ConfusionMatrix(), (BACKWARD, BACKWARD.copy())),
    "a test split": (ConfusionMatrix(), (pd.Series([0, 1, 1], [7, 2, 5]), pd.Series([0, 1, 0]))),
    "a nullable index": (Mean(), (pd.Series([1], pd.Index([None], dtype="Int64")), pd.Series([1]))),
    "a lagged series": (Regression(), (FORWARD[1:], FORWARD[:-1])),
    "an unnamed series": (LogLoss([1, 0]), (1, pd.Series([0.7, 0.3]))),
    "a short result": (IDS, ([[4, 5]], [[5, -1, -1]])),
    "a repeated id": (IDS, ([[3, 7, 7], [0, 1, 2]], [[7], [0]])),
    "unjudged queries": (IDS, ({"p": {"a"}}, {"p": ["a"], "q": ["b"]})),
    "ranks as scores": (Ranking(), ([[0.3, 0.9, 0.1]], [[2, 1, 0]])),
    "grades and ranks": (Ranking(), ([[3, 2, 1], [10, 0, 5]], [[1, 2, 3], [3, 2, 1]])),
    "counts as grades": (Ranking(), ([[40, 12, 3]], [[0.5, 0.2, 0.9]])),
}


@pytest.mark.parametrize(("template", "rows"), ORDINARY.values(), ids=ORDINARY)
def test_ordinary_input_is_not_refused(template, rows):
    once = template.empty().update(*rows)
    assert once.count and template.empty().update(*rows).update(*rows).update(*rows) == once + once + once


@pytest.mark.parametrize("template", [Multilabel(), Regression(), sm.GroupBy(Multilabel(2))])
def test_columns_that_are_read_by_position_keep_their_order(template):
    frame, more = pd.DataFrame({"a": [1, 1], "b": [0, 1]}), {"by": "x"} if isinstance(template, sm.GroupBy) else {}
    swapped, metric = frame[["b", "a"]], template.empty().update(frame, frame, **more).update(frame, frame, **more)
    refused(metric, swapped, swapped, **more, match="earlier batch had .'a', 'b'.*one order")
    assert metric.copy().update(swapped[["a", "b"]], swapped, **more) == metric.update(frame, frame, **more)
    assert metric.reset().update(swapped, swapped, **more).count
    named = Multilabel(["a", "b"]).update(frame, frame).update(swapped, swapped)
    assert [counts.tp for counts in named.counts().values()] == [4, 2]
    assert sm.RelativeError().update(frame, frame).update(swapped, swapped).count == 8


def test_edges_from_linspace_are_written_as_they_were_meant():
    assert sm.binned([0.25, 0.3], np.linspace(0, 1, 11)).tolist() == ["[0.2, 0.3)", "[0.3, 0.4)"]
