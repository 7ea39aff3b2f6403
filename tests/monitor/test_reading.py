"""Scores, dimensions and units, and the view that alerts and pages read."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.reading import blocks
from streammetrics.monitor.writing import compaction

from .streams import START, counts, label, one_pass, plain, predict, stream, template


@pytest.mark.parametrize("keep", [None, "1h"])
def test_scores_need_no_labels(place, monkeypatch, keep):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    monitor, rows = Monitor(place, template(keep, nan_policy="omit")), stream(2000)
    weights = np.arange(2000) % 3.0
    rows.scores[::50], weights[7] = np.nan, np.nan
    for part in [*np.split(np.random.default_rng(0).permutation(2000), 10), slice(100)]:
        monitor.log_predictions(
            rows.ids[part], rows.scores[part], weights[part], time=rows.time[part], by=rows.by[part]
        )
    there = ~np.isnan(rows.scores + weights)
    expected = sm.Window(sm.GroupBy(sm.Distribution()), "1h", step="30m", keep=keep)
    assert monitor.scores() == expected.update(
        rows.scores[there], weights[there], time=rows.time[there], by=rows.by[there]
    )
    label(monitor, rows)
    window = template(keep, nan_policy="omit").update(rows.labels, rows.scores, weights, time=rows.time, by=rows.by)
    assert monitor.snapshot() == window and monitor.scores() == expected


@pytest.mark.parametrize(
    ("metric", "pred", "score"),
    [
        (sm.Regression(), -7.5, -7.5),
        (sm.LogLoss(), [0.2, 0.7, 0.1], 0.7),
        (sm.LogLoss(from_logits=True), np.log([2, 7, 1]), 0.7),
        (sm.LogLoss(), [0.8, 0.2], 0.2),
        (sm.LogLoss(["a", "b"], pos_label="a"), [0.3, 0.7], 0.3),
        (sm.ConfusionMatrix(), "cat", math.nan),
        (sm.Multilabel(threshold=0.5), [0.1, 0.9], math.nan),
        (sm.Ranking(2, input="ids"), [4, 5], math.nan),
    ],
)
def test_the_score_of_each_kind_of_prediction(path, metric, pred, score):
    monitor = Monitor(path, plain(metric))
    monitor.log_predictions(1, pred)
    assert monitor.scores().current().quantile(0.5) == pytest.approx(score, nan_ok=True)


@pytest.mark.parametrize("names", [["country"], ["country", "hour"]])
def test_named_dimensions(place, monkeypatch, names):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    monitor, rows = Monitor(place, template()), stream(300)
    frame = pd.DataFrame({"country": rows.by, "hour": rows.ids % 2})[names]
    monitor.log_predictions(rows.ids[1:], rows.scores[1:], time=rows.time[1:], by=dict(frame[1:].items()))
    for _ in range(2):
        monitor.log_predictions(0, rows.scores[0], time=rows.time[0], by=dict(frame.iloc[0].items()))
    label(monitor, rows)
    assert monitor.snapshot() == template().update(rows.labels, rows.scores, time=rows.time, by=dict(frame.items()))
    assert monitor.scores().current().dimensions == tuple(names) and counts(monitor)["duplicates"] == 1
    with pytest.raises(sm.InputError, match="naming of by="):
        monitor.log_predictions(-1, 0.5, by={f"other {name}": frame[name][0] for name in names})


@pytest.mark.parametrize("users", [None, [f"user {n // 5}" for n in range(200)]], ids=["ids", "users"])
def test_a_jackknife_takes_units_or_else_the_ids(place, monkeypatch, users):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    window, rows = plain(sm.GroupBy(sm.Jackknife(sm.Curves(), buckets=8))), stream(200, hours=1)
    monitor, ids = Monitor(place, window), [*range(100), 2**64 - 1, 2**70, *map("row {}".format, range(98))]
    for _ in range(2):
        monitor.log_predictions(ids, rows.scores, time=START, by=rows.by, unit=users)
    monitor.log_labels(ids, 1 - rows.labels)
    monitor.log_labels(ids, rows.labels, replace=True)
    assert monitor.snapshot() == window.update(
        rows.labels, rows.scores, time=START, by=rows.by, unit=users or [*map(str, ids)]
    )
    assert counts(monitor) == {"joined": 200, "duplicates": 200, "corrected": 200}
    with pytest.raises(sm.InputError, match="unit row 1 is missing"):
        monitor.log_predictions([-1, -2], [0.5, 0.5], by="DE", unit=["a", None])


def test_a_unit_needs_a_jackknife(path):
    with pytest.raises(sm.InputError, match="no Jackknife"):
        Monitor(path, plain()).log_predictions(1, 1, unit="a")


def test_a_view_loads_only_the_blocks_that_have_changed(place, monkeypatch):
    writer, rows, first = Monitor(place, template("8h")), stream(600), START // 1800  # so a block has two panes
    predict(writer, rows)
    label(writer, rows, slice(599))
    loaded, worked, terms_of, reader = [], [], blocks.terms_of, Monitor(place, read_only=True)
    monkeypatch.setattr(blocks, "terms_of", lambda *given: loaded.append(1) or terms_of(*given))
    view = reader._view()
    inside = (rows.time >= START + 1800) & (rows.time < START + 5400)
    assert not loaded and view.window(first + 1, first + 2) == one_pass(template("8h"), rows, inside)
    assert len(loaded) == 2

    def rows_by_block(view, first=-math.inf):
        return view.each_block(first, math.inf, "rows", lambda state: worked.append(1) or state.count)

    assert rows_by_block(view) == np.bincount((rows.time[:599] - START).astype(int) // 3600).tolist()
    label(writer, rows, 599)
    assert view.window(0, math.inf).count == 599 and (len(loaded), len(worked)) == (3, 3)
    assert sum(rows_by_block(reader._view())) == 600 and (len(loaded), len(worked)) == (4, 4)
    assert sum(rows_by_block(reader._view(), first + 1)) == np.sum(rows.time >= START + 1800) and len(worked) == 5
    assert reader._view().scores(first, first).count == view.panes[first].predictions


def test_overlapping_first_reads_share_one_load(place, monkeypatch):
    writer, rows = Monitor(place, template("8h")), stream(600)
    predict(writer, rows)
    label(writer, rows)
    loaded, terms_of, reader = [], blocks.terms_of, Monitor(place, read_only=True)
    monkeypatch.setattr(blocks, "terms_of", lambda *given: loaded.append(time.sleep(0.02)) or terms_of(*given))
    reads = [reader.snapshot, lambda: reader._view().window(0, math.inf)] * 3
    with ThreadPoolExecutor(6) as pool:
        assert [*pool.map(lambda read: read().count, reads)] == [600] * 6 and len(loaded) == 3


def test_counts_by_group(place, clock, monkeypatch):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    window = plain(sm.GroupBy(sm.LogLoss(nan_policy="omit", ignore=-1)))
    monitor, logged, pane = Monitor(place, window), int(clock.now * 10**6), START // 3600
    monitor.log_labels(["early", "lone"], [1, 1])
    clock.now += 3600
    scores, by = [0.5, np.nan, np.nan, 0.5, 0.5], ["DE", "DE", "FR", "FR", "FR"]
    monitor.log_predictions(["early", 1, 2, 3, 4], scores, time=START + np.array([0, 0, 0, 0, 3600]), by=by)
    clock.now += 3600
    for name, truth in ((1, 0), (2, -1), (3, 0)):
        monitor.log_labels(name, truth)
    view, slot, hour = monitor._view(), logged // (3600 * 10**6), 3600 * 10**6

    def listed(counts):
        return {(counts.groups[at], key): own for at, key, *own in zip(*counts[1:], strict=True)}

    assert listed(view.traffic(-math.inf, math.inf)) == {
        ("DE", pane): [2, 2, 1, 0], ("FR", pane): [2, 2, 0, 0], ("FR", pane + 1): [1, 0, 0, 0]
    }  # fmt: skip
    assert listed(view.activity) == {
        ("DE", slot + 1): [2, 1, 0, logged + hour], ("FR", slot + 1): [3, 0, 0, 0],
        ("DE", slot + 2): [0, 1, 1, logged + 2 * hour], ("FR", slot + 2): [0, 2, 0, logged + 2 * hour],
    }  # fmt: skip
    assert {cell: own[1] for cell, own in listed(view.delays).items()} == {("DE", 0): 1, ("DE", 47): 1, ("FR", 47): 2}
    assert view.lone_labels == {slot: (1, logged)} and view.longest_lead == hour and view.panes[pane].omitted == 1
    assert view.label_values[0] == (2, view.last_label) and view.last_label == logged + 2 * hour
