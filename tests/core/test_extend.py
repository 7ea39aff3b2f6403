"""Metrics as users write them: with declarations, and the released way."""

import math
import warnings

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import extend
from streammetrics.extend import Metric, Result, Role, moments_of
from streammetrics.monitor import Alert

from .subjects import Overshoot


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
    assert gap.interval("term")[0] < 2 < gap.interval("term")[1] and Gap.prepared == [100]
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

        def _compute(self, zero_division):
            return super()._compute(zero_division) | {"rows": self.count}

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


def test_the_released_way_warns_of_its_direction_once():
    groups = sm.GroupBy(Overshoot()).update([1, 1], [1, 5], by=["good", "bad"])
    with pytest.warns(sm.InputWarning, match="declares no direction") as caught:
        assert groups.worst("overshoot", 1) == groups.worst("overshoot", 1) == [("good", 0)]
    assert len(caught) == 1 and caught[0].filename == __file__
    assert groups.worst("overshoot", 1, higher_is_better=False) == [("bad", 4)]


@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")
def test_an_undeclared_key_with_a_built_in_name_goes_its_way():
    class OwnMae(Overshoot):
        def _compute(self, zero_division):
            return {"mae": self._moments().mean()}

    assert sm.GroupBy(OwnMae()).update([1, 1], [1, 5], by=["good", "bad"]).worst("mae", 1) == [("bad", 4)]


def test_a_plain_mean_of_the_released_way_has_an_interval_and_nothing_else_has():
    class Root(Overshoot):
        def _compute(self, zero_division):
            return super()._compute(zero_division) | {"root": self._moments().mean() ** 0.5}

    errors = np.arange(100) % 7
    own = Root().update(errors * 0, errors)
    assert own.interval("overshoot") == sm.Mean().update(errors).interval("mean")
    assert Alert("overshoot", above=1).check(own) and not Alert("overshoot", above=3).check(own)
    with pytest.raises(sm.InputError, match="no sound interval"):
        own.interval("root")


def test_a_changed_attribute_applies_from_then_on():
    gap = Overshoot().update(0, 4).update(0, 4)
    gap.margin = 3
    assert gap.update(0, 4).update(0, 4).compute() == {"overshoot": 2.5}


@pytest.mark.parametrize(
    ("base", "read", "key"),
    [(sm.LogLoss, "mean", "log_loss"), (sm.Regression, "mae", "mae"), (sm.TopK, "accuracy", "accuracy@5")],
)
def test_compute_goes_through_a_read_that_a_subclass_overrides(base, read, key):
    subclass = type("Fixed", (base,), {read: lambda *_: 42.0})
    assert sm.GroupBy(subclass()).update([1], [0.5], by="a").compute()[f"a/{key}"] == 42


@pytest.mark.filterwarnings("ignore::streammetrics.InputWarning")
def test_the_released_way_may_use_our_newer_names_for_its_own_things():
    class Own(Overshoot):
        def __init__(self, margin=0.0):
            super().__init__(margin)
            self._inputs = ["a"]

        def _result(self):
            return self._moments().mean()

        def _results(self):
            return {"own": self._result()}

        def _compute(self, zero_division):
            return self._results() | {"zero": int(zero_division)}

    groups = sm.GroupBy(Own()).update([0, 0], [1, 3], by=["a", "b"])
    assert groups.worst("own") == [("a", 1), ("b", 3)] and groups.compute()["zero"] == 0


def test_a_method_that_is_replaced_after_first_use_is_not_bypassed():
    class Agreeing(sm.ConfusionMatrix):
        pass

    truth, pred = np.arange(100_000) % 2, np.zeros(100_000, int)
    assert Agreeing().update(truth, pred).accuracy() == 0.5
    prepare = sm.ConfusionMatrix._prepare
    Agreeing._prepare = lambda self, batch: prepare(self, batch.with_columns({"y_pred": batch.column("y_true")}))
    assert Agreeing().update(truth, pred).accuracy() == 1
