"""Metrics as users write them: in the general form, and as a RowMetric."""

import math
import warnings

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import extend
from streammetrics.extend import Metric, Result, Role, RowMetric, moments_of
from streammetrics.monitor import Alert

from .subjects import Overshoot, Pinball


class MeanOfTerms(Metric):
    def _tally(self, rows):
        return (moments_of(rows["term"], rows.weight),)

    def _results(self):
        return {"term": Result.mean(self._moments, better="lower", limits=(0, math.inf))}


class Gap(MeanOfTerms):
    _inputs = {"y_true": Role.NUMBER, "y_pred": Role.NUMBER}
    prepared = []

    def _prepare(self, batch):
        sieve, (truth, pred) = extend.read_numbers(batch, self._reading, "y_true", "y_pred")
        self.prepared.append(len(truth))
        if (pred == 13).any():  # which its roles have promised to take
            raise sm.InputError("13 is unlucky.")
        return sieve.rows(term=abs(truth - pred))


class OtherInitial(MeanOfTerms):
    _inputs = {"y_true": Role.LABEL, "y_pred": Role.PREDICTION}

    def __init__(self, classes=None):
        super().__init__({"classes": classes})

    _reading_settings = frozenset({"classes"})

    def _prepare(self, batch):
        sieve, labels = extend.read_labels(batch, self._reading)
        return sieve.rows(term=[str(true)[0] != str(said)[0] for true, said in zip(*labels, strict=True)])


class RankAndLoss(MeanOfTerms):
    _inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}

    def _prepare(self, batch):
        wanted = "truth", "rank", "loss", "scores"
        sieve, (truth, rank, loss, scores) = extend.read_class_scores(batch, self._reading, *wanted)
        return sieve.rows(term=rank + loss + np.log(scores[np.arange(len(truth)), truth]))


class LengthGap(MeanOfTerms):
    _inputs = {"y_true": Role.SEQUENCE, "y_pred": Role.SEQUENCE}

    def _prepare(self, batch):
        sieve, sides = extend.read_sequences(batch, self._reading)
        return sieve.rows(term=[abs(len(true) - len(said)) for true, said in zip(*sides, strict=True)])


def test_declarations_give_worst_an_interval_an_alert_and_the_buffer():
    with warnings.catch_warnings(action="error"):
        assert sm.GroupBy(Gap()).update([1, 1], [1, 5], by=["good", "bad"]).worst("term", 1) == [("bad", 4)]
    gap = Gap().update(0.0, 1.0)
    Gap.prepared.clear()
    for row in range(99):
        gap.update(0.0, 1.0 + row % 3)
    assert gap.interval("term")[0] < 2 < gap.interval("term")[1] and Gap.prepared == [99]
    assert Alert("term", reference=1.0).check(gap) and not Alert("term", reference=3.0).check(gap)


def test_a_broken_promise_costs_only_its_own_batch():
    gap = Gap()
    for pred in (1.0, 1.0, 13.0, 1.0, 1.0):
        gap.update(0.0, pred)
    with pytest.raises(sm.InputError, match=r"earlier batch.*unlucky"):
        gap.compute()
    assert (gap.count, gap.compute()) == (4, {"term": 1})


def test_a_subclass_that_rewrites_prepare_is_asked_at_once():
    class Strict(sm.Regression):
        def _prepare(self, batch):
            if np.min(batch.arguments["y_pred"], initial=0) < 0:
                raise sm.InputError("Prices are not negative.")
            return super()._prepare(batch)

        def _results(self):
            return super()._results() | {"rows": Result(lambda: self.count)}

    strict = Strict().update(1, 1).update(1, 3)
    with pytest.raises(sm.InputError, match="Prices"):
        strict.update(1, -1)
    assert strict.compute()["rows"] == 2 and strict.higher_is_better("mae") is False
    assert strict.interval("mae") == sm.Regression().update([1, 1], [1, 3]).interval("mae")


@pytest.mark.parametrize(
    ("metric", "ignore", "truth", "pred", "mean"),
    [
        (OtherInitial(), "n/a", ["n/a", "ant", "ape", "bee"], ["x", "ape", "n/a", "bee"], 1 / 3),
        (OtherInitial(), -1, [10, -1, 20, 30], [11, 5, 10, 30], 1 / 3),
        (OtherInitial(["bee", "ant", "ape"]), "?", ["ant", "?", "ant"], np.eye(3)[[2, 0, 0]], 0.5),
        (RankAndLoss(), -100, [0, -100, 2], [[0.5, 0.3, 0.2]] * 3, 1),
        (LengthGap(), 0, [[1, 2, 0], [0, 0, 0], [4]], [[1], [7], [4, 5, 6]], 1.5),
        (LengthGap(), "-", ["kitten", "-"], ["sit", "x"], 3),
    ],
)
def test_labels_class_scores_and_sequences(metric, ignore, truth, pred, mean):
    template = sm.Collection(metric, ignore=ignore)
    whole, single = template.empty().update([], []).update(truth, pred), template.empty()
    for row in range(len(truth)):
        single.update(truth[row : row + 1], pred[row : row + 1])
    assert whole.compute()["term"] == pytest.approx(mean) and single == whole


def test_a_subclass_that_rewrites_prepare_is_not_bypassed_by_a_shortcut():
    class Agreeing(sm.ConfusionMatrix):
        def _prepare(self, batch):
            return super()._prepare(batch.with_columns({"y_pred": batch.column("y_true")}))

    assert Agreeing().update(np.arange(100_000) % 2, np.zeros(100_000, int)).accuracy() == 1


def test_a_row_metric_has_its_fields_as_settings():
    loss = sm.from_bytes(Pinball(np.float32(0.75), ignore=-1).update([4, 0, -1], [0, 4, 9]).to_bytes())
    assert (loss.quantile, loss.count, loss.compute()["pinball"]) == (0.75, 2, 2)
    with pytest.raises(sm.MergeError, match="quantile"):
        loss + Pinball(ignore=-1)
    with pytest.raises(TypeError, match=r"Pinball\(\).*from_logits"):
        Pinball(from_logits=True)


def test_a_row_metric_sees_all_groups_at_once_and_only_kept_rows():
    calls = []

    class Watched(Pinball):
        def terms(self, y_true, y_pred):
            calls.append(y_true.tolist())
            return super().terms(y_true, y_pred)

    groups = sm.GroupBy(Watched(nan_policy="omit")).update([4, math.nan, 2], [0, 0, 0], by=["a", "b", "c"])
    assert calls[0] == [4, 2] and groups.worst("pinball") == [("a", 2), ("c", 1)]


class Brier(RowMetric):
    inputs = {"y_true": Role.LABEL, "y_pred": Role.PROBABILITY}

    def terms(self, y_true, y_pred):
        if y_pred.ndim == 1:
            return {"square": (y_pred - y_true) ** 2}
        return {"square": ((y_pred - np.eye(y_pred.shape[1])[y_true]) ** 2).sum(1)}

    def results(self, square):
        return {"own_brier": Result.mean(square, "lower", (0, 2))}


@pytest.mark.parametrize(
    ("settings", "truth", "pred"),
    [
        ({}, [1, 0], [0.9, 0.3]),
        ({"from_logits": True, "classes": ["a", "b"], "pos_label": "a"}, ["a", "b"], [2.0, -1.0]),
        ({"from_logits": True, "ignore": -100}, [2, -100, 0], [[1.0, 2, 3], [math.nan] * 3, [0, 5, 1]]),
    ],
)
def test_a_row_metric_gets_probabilities(settings, truth, pred):
    values = sm.Collection(Brier(), sm.Calibration(), **settings).update(truth, pred).compute()
    assert values["own_brier"] == pytest.approx(values["brier"])
    with pytest.raises(sm.InputError, match="from_logits"):
        Brier().update([0], [[1.0, 2, 3]])


def test_a_row_metric_names_its_own_inputs():
    class Rate(RowMetric):
        inputs = {"errors": Role.NUMBER, "words": Role.NUMBER}

        def terms(self, errors, words):
            return {"errors": errors, "words": words}

        def results(self, errors, words):
            return {"rate": Result(lambda: errors.total() / words.total(), "lower")}

    groups = sm.GroupBy(Rate()).update([1, 2], [10, 5], by=["a", "b"]).update(errors=1, words=10, by="a")
    assert groups.compute() == {"rate": 0.16, "a/rate": 0.1, "b/rate": 0.4}


def test_terms_must_fit_the_rows_and_the_results():
    class Misnamed(Pinball):
        def terms(self, y_true, y_pred):
            return {"loss": y_true}

    class Summed(Pinball):
        def terms(self, y_true, y_pred):
            return {"loss": y_true.sum(), "above": y_true}

    with pytest.raises(TypeError, match="same names"):
        Misnamed().update(1, 1)
    with pytest.raises(TypeError, match="one number for each of 2 rows"):
        Summed().update([1, 2], [1, 2])


@pytest.mark.parametrize("metric", [Overshoot(), Pinball(), sm.LogLoss(), sm.GroupBy(Pinball()).total()])
def test_settings_are_frozen(metric):
    with pytest.raises(AttributeError, match="frozen"):
        metric.margin = 3


def test_a_setting_that_would_not_survive_a_reload_is_refused():
    class Unsaved(Gap):
        def __init__(self, scale=1.0, shape=np.abs):
            super().__init__()
            self.scale, self.shape = scale, shape

    class Misspelt(Gap):
        def __init__(self, scale=1.0):
            super().__init__(factor=scale)

    assert Unsaved().update(1, 3).count == 1
    for make, message in [
        (lambda: Unsaved(2), "scale.*super"),
        (lambda: Unsaved(shape=np.square), "shape"),
        (Misspelt, "same keyword"),
        (lambda: Pinball({0.5}), "quantile.*cannot be saved"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            make()


def test_a_list_that_was_passed_may_change_afterwards():
    class Scaled(Overshoot):
        def __init__(self, margin=(0,)):
            super().__init__(margin)

    margin = [1]
    scaled = Scaled(margin)
    margin[0] = 5
    assert sm.from_bytes(scaled.update(0, 4).to_bytes()).update(0, 4).compute() == {"overshoot": 3}
