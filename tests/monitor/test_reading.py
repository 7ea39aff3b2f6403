"""Scores, dimensions and units, and the view that alerts and pages read."""

import math

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.reading import reader as reading
from streammetrics.monitor.writing import writer as writing

from .streams import START, counts, label, one_pass, plain, predict, stream, template


@pytest.mark.parametrize("keep", [None, "1h"])
def test_scores_need_no_labels(place, monkeypatch, keep):
    monkeypatch.setattr(writing, "_ROOM", 600)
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
    monkeypatch.setattr(writing, "_ROOM", 600)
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
    monkeypatch.setattr(writing, "_ROOM", 600)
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


def test_a_view_parses_only_the_panes_that_have_changed(place, monkeypatch):
    writer, rows, first = Monitor(place, template()), stream(600), START // 1800
    predict(writer, rows)
    label(writer, rows, slice(599))
    parsed, worked, pane_state, reader = [], [], reading.pane_state, Monitor(place, read_only=True)
    monkeypatch.setattr(reading, "pane_state", lambda *given: parsed.append(1) or pane_state(*given))
    view = reader._view()
    inside = (rows.time >= START + 1800) & (rows.time < START + 5400)
    assert not parsed and view.window(first + 1, first + 2) == one_pass(template(), rows, inside) and len(parsed) == 2

    def rows_by_pane(view):
        return view.each_pane(-math.inf, math.inf, "rows", lambda state: worked.append(1) or state.count)

    assert rows_by_pane(view) == {pane: counts.rows for pane, counts in view.panes.items()}
    label(writer, rows, 599)
    assert view.window(0, math.inf).count == 599 and (len(parsed), len(worked)) == (6, 6)
    assert sum(rows_by_pane(reader._view()).values()) == 600 and (len(parsed), len(worked)) == (7, 7)
    assert reader._view().scores(first, first).count == view.panes[first].predictions
