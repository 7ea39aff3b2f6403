"""Named dimensions, and the reads that add groups or panes up."""

import datetime as dt
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streammetrics as sm
from streammetrics import GroupBy, Mean, Window

RNG = np.random.default_rng(0)
VALUES, TIMES = RNG.normal(size=60), RNG.integers(-86_400, 3 * 86_400, 60)
BY = {"country": RNG.choice(["DE", "FR", "日本"], 60).tolist(), "device": RNG.integers(0, 2, 60).tolist()}
NAMES = ("country", "device")


def named():
    return GroupBy(Mean()).update(VALUES, by=BY)


def unnamed():
    return GroupBy(Mean()).update(VALUES, by=tuple(BY.values()))


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_names_come_from_any_table(table):
    groups = GroupBy(Mean()).update(VALUES, by=table(BY))
    assert groups == named() and groups.compute() == unnamed().compute()
    assert pickle.loads(pickle.dumps(groups)).dimensions == NAMES == tuple(groups.to_frame().index.names)
    assert groups["DE", 0] == unnamed()["DE", 0] and groups.total() == Mean().update(VALUES)


def test_one_dimension_has_scalar_keys_also_as_a_frame():
    plain = GroupBy(Mean()).update(VALUES, by=BY["country"])
    one = GroupBy(Mean()).update(VALUES, by={"country": BY["country"]})
    assert (one.keys(), one.dimensions, plain.dimensions) == (plain.keys(), ("country",), ())
    assert GroupBy(Mean()).update(VALUES, by=pd.DataFrame(BY)[["country"]]) == one


def test_named_merges_with_unnamed_and_not_with_other_names():
    assert named() + unnamed() == unnamed() + named() == named() + named()
    with pytest.raises(sm.MergeError, match=r"device.*os"):
        named().merge(GroupBy(Mean()).update(1, by={"country": "DE", "os": 1}))


@pytest.mark.parametrize("table", [dict, pd.DataFrame])
@pytest.mark.parametrize("size", [1, 3])
def test_names_survive_waiting(table, size):
    window, rolling = Window(GroupBy(Mean()), "1d"), sm.Rolling(GroupBy(Mean()), 60)
    for at in range(0, 60, size):
        by = table({name: column[at : at + size] for name, column in BY.items()})
        window.update(VALUES[at : at + size], by=by, time=TIMES[at : at + size])
        rolling.update(VALUES[at : at + size], by=by)
    for one, more in ((window, {"time": TIMES[:size]}), (rolling, {})):
        with pytest.raises(sm.InputError, match="os"):
            one.update(VALUES[:size], by=table({"country": ["DE"] * size, "os": [1] * size}), **more)
    assert window == window.empty().update(VALUES, by=BY, time=TIMES)
    assert window.total() == window.resample("7d").total() == named() == pickle.loads(pickle.dumps(rolling)).current()
    assert window.current().dimensions == NAMES


def test_events_with_names():
    groups = GroupBy(Mean())
    for value, country, device in zip(VALUES.tolist(), *BY.values(), strict=True):
        groups.update(value, by={"country": country, "device": device})
    assert groups == named()


@pytest.mark.parametrize("by", [{}, {1: ["a"]}, {"": ["a"]}, pd.DataFrame([["a", "b"]], columns=["c", "c"])])
def test_bad_names(by):
    with pytest.raises(sm.InputError, match=r"^by "):
        GroupBy(Mean()).update([1], by=by)


def test_rollup_equals_grouping_by_less():
    assert named().rollup("device") == named().rollup(1) == GroupBy(Mean()).update(VALUES, by={"device": BY["device"]})
    assert unnamed().rollup(1, 0) == GroupBy(Mean()).update(VALUES, by=(BY["device"], BY["country"]))
    omitting = GroupBy(Mean(nan_policy="omit")).update([1, math.nan], by={"a": [1, 2], "b": [None, "x"]})
    assert omitting.rollup("b") == omitting.empty().update([1, math.nan], by={"b": [None, "x"]})
    assert GroupBy(Mean()).rollup("country").keys() == []
    for wrong in [("os",), (2,), (), (0, "country")]:
        with pytest.raises(sm.InputError, match="dimension"):
            named().rollup(*wrong)


def test_worst_and_gap_leave_out_small_and_undefined_groups():
    groups = GroupBy(sm.ConfusionMatrix(threshold=0.5))
    groups.update([1, 1, 1, 1, 1, 0, 0], [0.9, 0.9, 0.9, 0.1, 0.1, 0.1, 0.1], by=list("aabbcdd"))
    assert groups.worst("recall") == [("c", 0), ("b", 0.5), ("a", 1)]
    assert groups.worst("recall", min_rows=2) == [("b", 0.5), ("a", 1)]
    assert (groups.gap("recall"), groups.gap("recall", min_rows=2)) == (1, 0.5)
    assert math.isnan(groups.gap("recall", min_rows=3))
    assert GroupBy(sm.Regression()).update([0, 0], [1, 4], by=["a", "b"]).gap("mae") == 3
    windows = GroupBy(Window(Mean(better="lower"), "1m")).update([1, 2, 3], by="a", time=[0, 0, 60])
    assert windows.worst("mean", min_rows=2) == []


def test_keys_of_groups_whose_names_hold_slashes():
    groups = GroupBy(Mean()).update([1, 2, 6], by=["a", "a/b", "/"])
    assert groups.compute(keys=["a/b/mean", "mean", "//mean"]) == {"a/b/mean": 2, "mean": 3, "//mean": 6}
    assert groups.update(7, by="a").total().mean() == 4


def test_total_and_resample_have_each_row_once():
    window = Window(Mean(), "6h", step="1h").update(VALUES, time=TIMES)
    assert window.total() == Mean().update(VALUES)
    assert window.total(0, dt.datetime(1970, 1, 2)) == Mean().update(VALUES[(TIMES >= 0) & (TIMES < 86_400)])
    assert window.total(end=7200) + window.total(start=7200) == window.total()
    assert window.resample("1d") == Window(Mean(), "1d").update(VALUES, time=TIMES)
    kept = Window(Mean(), "1h", keep="30h").update(VALUES, time=TIMES)
    days = sm.from_bytes(kept.resample("1d").to_bytes())
    assert (days.count, days.expired) == (kept.count, 60 - kept.count)
    with pytest.raises(sm.InputError, match="multiple"):
        window.resample("90m")
    with pytest.raises(sm.InputError, match="after the end"):
        window.total(3600, 0)


def test_history_as_a_frame():
    frame = Window(GroupBy(Mean()), "1m").update([1, 3, 8], by=list("aba"), time=[0, 1, 60]).to_frame()
    assert list(frame) == ["start", "end", "count", "mean", "a/mean", "b/mean"]
    assert frame["end"].iloc[0] == dt.datetime(1970, 1, 1, 0, 1, tzinfo=dt.UTC)
    np.testing.assert_equal(frame.iloc[:, 2:].to_numpy(), [[2, 2, 1, 3], [1, 8, 8, math.nan]])
    assert list(Window(Mean(), "1m").to_frame()) == ["start", "end", "count", "mean"]
