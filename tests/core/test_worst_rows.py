"""WorstRows against sorting the raw rows."""

import datetime as dt
import math

import numpy as np
import pytest

import streammetrics as sm


@pytest.mark.parametrize("rows", [7, 400, 300_000])
def test_errors_with_ties_go_by_id(rows):
    rng = np.random.default_rng(rows)
    truth, pred, ids = rng.integers(0, 9, rows), rng.normal(4, 2, rows).round(), rng.permutation(rows)
    order = np.lexsort([ids, -np.abs(truth - pred)])[:20]
    expected = [(ids[at], truth[at], pred[at], abs(truth[at] - pred[at])) for at in order]
    assert sm.WorstRows().update(truth, pred, ids=ids).rows() == expected


@pytest.mark.parametrize("groups", [3, 5000])
def test_each_group_keeps_its_own_through_saving_and_merging(groups):
    rng = np.random.default_rng(0)
    errors, by, ids = rng.random(20_000), rng.integers(0, groups, 20_000), np.arange(20_000)
    blank = sm.GroupBy(sm.Collection(sm.Regression(), sm.WorstRows(3)))
    halves = [blank.empty().update(0 * errors[h::2], errors[h::2], ids=ids[h::2], by=by[h::2]) for h in (0, 1)]
    merged = sum(sm.from_bytes(half.to_bytes()) for half in halves)
    for group in merged.keys()[:3]:
        expected = ids[by == group][errors[by == group].argsort()[::-1][:3]]
        assert [row.id for row in merged[group][sm.WorstRows].rows()] == expected.tolist()
    assert [row.id for row in merged.total()[sm.WorstRows].rows()] == errors.argsort()[::-1][:3].tolist()
    assert merged.worst("worst_loss", 1) == [(by[errors.argmax()], errors.max())]


def test_the_loss_follows_settings_and_shapes():
    def worst(truth, pred, **settings):
        return sm.WorstRows(1, **settings).update(truth, pred, ids=["a", "b"]).rows()[0]

    scores, loss = [[0.6, 0.3, 0.1], [0.2, 0.7, 0.1]], pytest.approx(-math.log(0.1))
    assert worst([0, 2], scores) == ("b", 2, 1, loss)
    assert worst(["x", "z"], scores, classes=["x", "y", "z"]) == ("b", "z", "y", loss)
    assert worst([0, 1], [0.9, 0.8]) == ("a", 0, 0.9, 0.9)
    assert worst([0, 1], [0.9, 0.8], loss="log_loss") == worst([0, 1], [0.9, 0.8], classes=2) == ("a", 0, 0.9, loss)
    assert worst(["spam", "ham"], [0.1, 0.2], classes=["spam", "ham"], pos_label="spam") == ("a", "spam", 0.1, loss)
    assert worst([1, 1], [-math.log(9), 3], from_logits=True) == ("a", 1, -math.log(9), loss)
    assert worst(["x", "y"], ["x", "z"]) == ("b", "y", "z", 1)
    assert worst([5, 7], [6, 0], loss="zero_one") == worst([5, 7], [6, 0], classes=[7, 6, 5, 0]) == ("a", 5, 6, 1)


def test_ids_of_any_kind():
    def kept(ids):
        return [row.id for row in sm.WorstRows().update([0, 0], [1, 1], ids=ids).rows()]

    assert kept(None) == [None, None] and kept([None, "a"]) == ["a", None] and kept(7) == [7, 7]
    assert kept(np.array([2**63 + 1, 2], np.uint64)) == [2, 2**63 + 1]
    assert kept([dt.date(2024, 5, 2), dt.date(2024, 5, 1)]) == ["2024-05-01", "2024-05-02"]
    tokens = sm.WorstRows(2).update([[0, 0], [0, 0]], [[1, 2], [4, 3]], ids=["first", "second"])
    assert [(row.id, row.loss) for row in tokens.rows()] == [("second", 4), ("second", 3)]


def test_refusals_lose_nothing():
    worst = sm.WorstRows().update([1], [3], ids=[1])
    for pred, ids, words in [([2], ["a"], "ids"), ([math.inf], [2], "y_pred"), ([[0.5, 0.5]], [2], "loss")]:
        with pytest.raises(sm.InputError, match=words):
            worst.update([1], pred, ids=ids)
    with pytest.raises(sm.InputError, match="all strings or all numbers"):
        worst.update([1, 1], [2, 2], ids=[2, "a"])
    assert worst.rows() == [(1, 1, 3, 2)]
    with pytest.raises(sm.InputError, match="absolute_error"):
        worst.update([[1], [1, 1]], [[1], [1, 9]], ids=[2, 3])
    assert sm.WorstRows(1, loss="absolute_error").update([[1], [1, 1]], [[1], [1, 9]], ids=[2, 3]).rows()[0].id == 3


@pytest.mark.parametrize("first", [True, False])
def test_a_jackknife_keeps_the_intervals_of_the_others(first):
    rng = np.random.default_rng(0)
    truth, pred, ids = rng.normal(size=900), rng.normal(size=900), np.arange(900)
    members = [sm.WorstRows(), sm.Regression()]
    both = sm.Jackknife(sm.Collection(*(members if first else members[::-1]))).update(truth, pred, ids=ids, unit=ids)
    assert both.interval("mae") == sm.Jackknife(sm.Regression()).update(truth, pred, unit=ids).interval("mae")
    assert both.total()[sm.WorstRows] == sm.WorstRows().update(truth, pred, ids=ids)
    assert "Worst rows" in both.report(intervals=True) and "worst_loss" not in sm.compare(both, both)
