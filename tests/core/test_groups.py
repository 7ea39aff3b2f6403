"""Each group equals its own rows alone, and the total equals them all."""

import datetime as dt
import math

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics import GroupBy, Mean

from .subjects import SUBJECTS, draw, empty, take

UNGROUPED = [name for name in SUBJECTS if "by" not in draw(name, 0, 1)]


@pytest.mark.parametrize("name", UNGROUPED)
@pytest.mark.parametrize("weighted", [False, True])
def test_groups_of_anything(name, weighted):
    rows, keys = draw(name, 0, 600, weighted), np.random.default_rng(1).choice([-5, 0, 10**12], 600)
    groups = GroupBy(empty(name)).update(**rows, by=keys)
    assert groups.keys() == [-5, 0, 10**12]
    assert groups.total() == empty(name).update(**rows)
    expected = groups.total().compute()
    for key in groups:
        alone = empty(name).update(**take(rows, keys == key))
        assert groups[key].count == alone.count
        expected |= alone.compute(prefix=f"{key}/")
    np.testing.assert_equal(list(groups.compute().items()), list(expected.items()))


@pytest.mark.parametrize(
    ("by", "totals"),
    [
        ("a", {"a": 7}),
        (None, {None: 7}),
        (["b", None, "a"], {"a": 4, "b": 1, None: 2}),
        ([1, True, 1.0], {1: 7}),
        ([0.5, math.nan, -0.0], {0: 4, 0.5: 1, None: 2}),
        ([None, math.nan, pd.NA], {None: 7}),
        (["None", None, "NA"], {"NA": 4, "None": 1, None: 2}),
        ((["b", "a", "a"], [1, None, 2]), {("a", 2): 4, ("a", None): 2, ("b", 1): 1}),
        (("x", [1, 1, 2]), {("x", 1): 3, ("x", 2): 4}),
        ([dt.date(2024, 1, 2), pd.Timestamp("2024-01-02"), pd.NaT], {"2024-01-02": 3, None: 4}),
    ],
)
def test_keys(by, totals):
    groups = sm.from_bytes(GroupBy(Mean()).update([1, 2, 4], by=by).to_bytes())
    assert [(key, groups[key].total()) for key in groups] == list(totals.items())
    assert len(groups.compute()) == 1 + len(totals) == 1 + len(groups.to_frame())


def test_a_key_for_each_sequence_when_the_batch_is_square():
    groups = GroupBy(Mean()).update([[1, 2], [4, 8]], by=["a", "b"])
    assert (groups["a"].total(), groups["b"].total()) == (3, 12)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["a", 1], "by row 1 is 1"),
        (["a"] * 3, r"\(3,\)"),
        ([1, 2], "strings.*numbers"),
        (("a", "b"), "tuple"),
        ((), "empty"),
    ],
)
def test_bad_keys(by, message):
    groups = GroupBy(Mean()).update(1, by="a")
    with pytest.raises(sm.InputError, match=message):
        groups.update([1, 2], by=by)
    assert groups == groups.empty().update(1, by="a")


def test_groups_must_be_able_to_add_up():
    groups = GroupBy(sm.TopK(1)).update(0, [1, 2], by="a")
    with pytest.raises(sm.InputError, match="score columns"):
        groups.update(0, [1, 2, 3], by="b")
    with pytest.raises(sm.MergeError, match="score columns"):
        groups.merge(groups.empty().update(0, [1, 2, 3], by="b"))
    assert groups.keys() == ["a"]


def test_worst_and_frame():
    groups = GroupBy(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves()))
    groups.update([1, 0, 1, 0, 1], [0.9, 0.1, 0.4, 0.3, 0.01], by=list("aabbc"))
    assert groups.worst("accuracy", 2) == [("c", 0), ("b", 0.5)]
    assert [key for key, _ in groups.worst("log_loss", 9)] == ["c", "b", "a"]
    assert groups.worst("roc_auc", 9) == [("a", 1), ("b", 1)]
    assert groups.to_frame()[["count", "accuracy"]].T.to_dict("list") == {"a": [2, 1], "b": [2, 0.5], "c": [1, 0]}
    with pytest.raises(sm.InputError, match="accuracy"):
        groups.worst("acuracy", 1)


def test_members_are_live_and_templates_are_not():
    template = Mean().update(100)
    groups = GroupBy(template).update(1, by="a")
    member = groups["a"]
    groups.update(3, by="a").total().update(50)
    assert (member.mean(), groups.count, template.count) == (2, 2, 1)
    with pytest.raises(KeyError, match="'b'"):
        groups["b"]
