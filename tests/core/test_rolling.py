"""Rolling is exactly the last so many rows."""

import copy
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics import Mean, Rolling

from .subjects import SUBJECTS, changed, draw, empty, take

DROPPING = {"declared labels", "words", "argmax", "skipping ranking", "omitting", "everything"}
DROPPING |= {"query auc", "grouped jackknives", "overlap", "spans of ids", "masked labels", "worst labels"}


@pytest.mark.parametrize("name", sorted(SUBJECTS.keys() - DROPPING))
@settings(max_examples=4)
@given(size=st.integers(1, 30), batches=st.lists(st.integers(0, 40), min_size=3, max_size=8))
def test_the_last_rows_of_anything(name, size, batches):
    rows = draw(name, size, sum(batches)) | {"sample_weight": 1 + np.arange(sum(batches)) / 7}
    rolling, stop = Rolling(empty(name), size), 0
    for batch in batches:
        reused = take(rows, np.arange(stop, stop := stop + batch))
        rolling.update(**reused)
        changed(reused, lambda column: column.fill(0))
        assert rolling.current() == empty(name).update(**take(rows, slice(max(stop - size, 0), stop)))


def test_many_single_rows_with_reads_between():
    rolling = Rolling(Mean(), 150)
    for value in range(500):
        rolling.update(value)
        if value % 7 == 0:
            assert rolling.current().total() == sum(range(max(value - 149, 0), value + 1))
    assert pickle.loads(pickle.dumps(rolling)).update(500).current() == rolling.update(500).current()


def test_no_drift_after_a_huge_weight():
    rolling = Rolling(Mean(), 3).update(0.3, 1e17)
    assert rolling.update([0.1, 0.2]).compute() == {"mean": 0.3}
    assert rolling.update(0.6).current() == Mean().update([0.1, 0.2, 0.6])


def test_dropped_and_refused_rows_take_no_place():
    rolling = Rolling(Mean(ignore=-1, nan_policy="omit"), 2).update([9, 1, 3]).update([-1, math.nan, 5], [1, 1, 0])
    with pytest.raises(sm.InputError, match="row 0"):
        rolling.update([7, 7, 7], [-1, 1, 1])
    assert (rolling.compute(prefix="last/"), rolling.count, rolling.omitted) == ({"last/mean": 2}, 2, 1)
    assert math.isnan(rolling.reset().compute()["mean"])


def test_a_batch_of_another_form_is_refused():
    rolling = Rolling(sm.TopK(1), 5).update(0, [2, 1])
    with pytest.raises(sm.InputError, match="score columns"):
        rolling.update(0, [1, 2, 3])
    assert rolling.compute() == {"accuracy@1": 1}


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_share_nothing(duplicate):
    rolling = Rolling(Mean(), 2).update(1)
    assert duplicate(rolling).update(3).compute() == {"mean": 2}
    assert rolling.compute() == {"mean": 1}


def test_old_rows_are_let_go():
    rolling, values = Rolling(Mean(), 100).update(1), np.ones(100_000)
    tracemalloc.start()
    try:
        for size in [100_000, *[30] * 2000]:
            rolling.update(values[:size])
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("use", [sm.GroupBy, sm.Collection, lambda inner: Rolling(inner, 2)])
def test_it_does_not_nest(use):
    with pytest.raises(sm.InputError, match="Rolling must be outermost"):
        use(Rolling(Mean(), 2))


def test_it_does_not_merge():
    with pytest.raises(sm.MergeError, match="Cannot merge a Rolling"):
        Mean().merge(Rolling(Mean(), 2))
