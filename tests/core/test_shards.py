"""Large batches really are cut into shards, and nobody can tell."""

import math
import threading

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import threads
from streammetrics.core.metric_spec import MetricSpec
from streammetrics.fast import shards

from .subjects import SUBJECTS, Overshoot, draw, empty

ROWS = 3000


@pytest.fixture
def cut(monkeypatch):
    """With a few thousand rows counting as many. Lists whether each batch was tallied in shards."""
    outcomes, tally = [], shards._tally_in_shards

    def spied(*arguments):
        outcomes.append(False)
        state = tally(*arguments)
        outcomes[-1] = state is not None
        return state

    monkeypatch.setattr(shards, "_tally_in_shards", spied)
    monkeypatch.setattr(shards, "_LEAST", 300)
    monkeypatch.setattr("streammetrics.core.metric_spec._shard_rows", lambda metric, rows: (1, 1))
    return outcomes


def whole(template, monkeypatch, *arguments, **keywords):
    with monkeypatch.context() as patch:
        patch.setattr(shards, "_LEAST", 1 << 60)
        return template.empty().update(*arguments, **keywords)


def fresh(name):
    """A spec of its own, since one holds its metric's methods."""
    return sm.from_bytes(empty(name).to_bytes())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SUBJECTS)
def test_every_subject_gives_the_bytes_of_the_whole_batch(name, weighted, cut, monkeypatch):
    rows, template = draw(name, 0, ROWS, weighted), fresh(name)
    is_plain = all(isinstance(column, np.ndarray) and column.dtype.kind in "biuf" for column in rows.values())
    is_plain &= name != "custom"
    assert template.empty().update(**rows) == whole(template, monkeypatch, **rows)
    assert any(cut) == is_plain


def test_the_real_sizes_cut_a_large_batch_and_a_call_too(monkeypatch):
    sizes, prepare = [], MetricSpec.prepare
    monkeypatch.setattr(MetricSpec, "prepare", lambda *own: sizes.append((rows := prepare(*own))[0].size) or rows)
    values = np.arange(10.0**6)
    assert sm.Mean()(values) == {"mean": 499_999.5}
    assert sm.Mean().update(values).mean() == 499_999.5
    assert max(sizes) < 300_000


def test_tensors_are_cut(cut, monkeypatch):
    torch = pytest.importorskip("torch")
    given = torch.randint(5, (ROWS, 2)), torch.randn(ROWS, 5, 2, dtype=torch.bfloat16, requires_grad=True)
    template = sm.Collection(sm.LogLoss(), sm.TopK(2), from_logits=True, class_axis=1)
    assert template.empty().update(*given, 0.5) == whole(template, monkeypatch, *given, 0.5)
    assert cut == [True]


@pytest.mark.parametrize("row", [0, 1700, ROWS - 1])
def test_a_refusal_names_the_row_of_the_whole_batch(row, cut):
    subject, values = sm.Mean().update(1.0), np.ones(ROWS)
    values[row] = math.nan
    with pytest.raises(sm.InputError, match=f"values row {row} has NaN"):
        subject.update(values)
    assert (cut, subject.count) == ([False], 1)


SHARES = np.full(ROWS, 1 / ROWS)
NOT_ROWS = {
    "one row of shares": (lambda: sm.LogLoss(one_hot=True), SHARES, SHARES),
    "one query": (lambda: sm.Ranking(5), np.arange(ROWS) % 2, np.arange(ROWS) / 7),
    "classes first": (lambda: sm.TopK(1, class_axis=0), np.arange(1100), np.eye(1100)[::-1].copy()),
    "labels first, and as many rows as the probe": (lambda: sm.Multilabel(class_axis=0), *[np.eye(ROWS, 256) > 0] * 2),
    "a metric that declares nothing": (Overshoot, SHARES, 2 * SHARES),
}


@pytest.mark.parametrize("case", NOT_ROWS)
def test_a_first_axis_that_may_not_hold_rows_is_left_whole(case, cut, monkeypatch):
    make, *given = NOT_ROWS[case]
    assert make().update(*given) == whole(make(), monkeypatch, *given)
    assert not any(cut)


def test_a_scalar_beside_the_rows_counts_once(cut):
    both = sm.Collection(sm.Regression(), sm.Mean()).update(SHARES, SHARES, values=2.0)
    assert (both[sm.Regression].count, both[sm.Mean].count, cut) == (ROWS, 1, [False])


def test_a_shard_of_logits_that_could_be_probabilities_is_not_refused(cut):
    logits = np.tile([0.25, 0.75], (ROWS, 1))
    logits[:300] *= 4
    assert (sm.TopK(1, from_logits=True).update(np.ones(ROWS, int), logits).accuracy(), cut) == (1, [False])


@pytest.fixture
def sixteen_threads():
    sm.set_num_threads(16)
    yield
    sm.set_num_threads(None)


@pytest.mark.parametrize(("length", "parts"), [(199, 1), (200, 2), (599, 2), (600, 3), (9000, 10), (10**6, 16)])
def test_a_thread_starts_only_where_it_saves_more_than_it_costs(length, parts, sixteen_threads):
    assert len(threads.in_parts(range, length, 100)) == parts


def test_parts_inside_parts_share_the_threads(sixteen_threads):
    inner = threads.in_parts(lambda *_: len(threads.in_parts(range, 100, 0)), 4, 0)
    assert inner == [4] * 4
    assert len(threads.in_parts(range, 100, 0)) == 16


def test_the_callers_context_holds_on_every_thread(sixteen_threads):
    meeting = threading.Barrier(2, timeout=30)
    with np.errstate(divide="raise"):
        assert threads.in_parts(lambda *_: (meeting.wait(), np.geterr()["divide"])[1], 2, 0) == ["raise"] * 2


def test_large_groups_are_tallied_on_threads(sixteen_threads, monkeypatch):
    meeting, tally = threading.Barrier(2, timeout=30), MetricSpec.tally
    monkeypatch.setattr(MetricSpec, "tally", lambda *own: (meeting.wait(), tally(*own))[1])
    groups = sm.GroupBy(sm.Mean()).update(np.arange(400_000.0), by=np.arange(400_000) % 2)
    assert (groups[0].mean(), groups[1].mean()) == (199_999, 200_000)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_columns_of_data_frames_are_cut(library, cut):
    series, values = pytest.importorskip(library).Series, np.arange(ROWS)
    assert sm.Regression().update(series(values), series(values + 0.5), series(values % 3)).mae() == 0.5
    gaps = series([None, *range(ROWS)], dtype="Int64" if library == "pandas" else None)
    assert cut == [True]
    mean = sm.Mean(nan_policy="omit").update(gaps)
    assert (mean.count, mean.omitted, mean.total()) == (ROWS, 1, values.sum())
