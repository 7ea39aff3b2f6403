"""Ids, times and settings that could give a wrong number, or stop a monitor later on."""

import datetime as dt
import time
import uuid
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage.sql import SqlTransaction
from streammetrics.monitor.writing import compaction

from .streams import START, counts, label, one_pass, plain, predict, stream, template

LOS_ANGELES = ZoneInfo("America/Los_Angeles")


def test_an_id_has_one_spelling(place):
    monitor, token = Monitor(place, plain()), uuid.UUID(int=0xABCDEF << 100)
    monitor.log_predictions([7, -3, 2**70, token, "a"], [1] * 5)
    monitor.log_predictions(np.array(["8", "007"]), [1] * 2)
    monitor.log_labels(["7", "-3", str(2**70), "A"], [1] * 4)
    monitor.log_labels(str(token).upper(), 1)
    monitor.log_labels(np.array([8, 7]), [1] * 2)
    assert counts(monitor) == {"joined": 5, "pending_predictions": 2, "pending_labels": 1, "duplicates": 1}


@pytest.fixture
def host_in_los_angeles(monkeypatch):
    monkeypatch.setenv("TZ", LOS_ANGELES.key)
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "form", [lambda t: t, lambda t: [t], lambda t: pd.Series([t]), lambda t: pd.Timestamp(t), lambda t: pd.Index([t])]
)
def test_a_naive_time_on_a_host_off_utc_needs_the_zone(tmp_path, host_in_los_angeles, form):
    naive = dt.datetime.fromtimestamp(START)
    aware, monitor = naive.replace(tzinfo=LOS_ANGELES), Monitor(tmp_path / "utc.db", plain())
    for odd in (form(naive), np.datetime64(naive)):
        with pytest.raises(sm.InputError, match=r"no time zone.*tz="):
            monitor.log_predictions([1], [1], time=odd)
    local = Monitor(tmp_path / "local.db", plain(tz=LOS_ANGELES.key))
    for name, (own, moment) in enumerate([(monitor, aware), (local, naive), (local, aware)]):
        own.log_predictions([name], [1], time=form(moment))
        assert [entry.start.timestamp() for entry in own.coverage()] == [START]


@pytest.mark.parametrize("size", ["1d", "1w", "1mo"])
def test_local_panes_across_a_change_of_summer_time(place, size):
    window, rows = sm.Window(template().current(), size, keep="2mo", tz="Europe/Berlin"), stream(300, hours=24 * 80)
    rows.time -= 50 * 86_400
    predict(monitor := Monitor(place, window), rows)
    label(monitor, rows)
    assert monitor.snapshot() == one_pass(window, rows)
    assert [entry[:2] for entry in monitor.coverage()] == [entry[:2] for entry in monitor.snapshot().history()]


def test_ten_years_of_five_minute_panes(path):
    monitor, times = Monitor(path, window := plain(step="5m")), START - np.r_[:100_100, 1_052_000] * 300
    monitor.log_predictions(range(len(times)), np.ones(len(times), int), time=times)
    monitor.log_labels([0, 100_100], [1, 1])
    assert monitor.snapshot() == window.update([1, 1], [1, 1], time=times[[0, -1]])


@pytest.mark.parametrize(
    ("window", "settings", "message"),
    [
        (plain(step="10s"), {}, "ten years.*keep="),
        (plain(keep="1d"), {"wait": "2d"}, "longer than keep"),
        (sm.Window(sm.LogLoss(), 1000, step=100), {}, "cannot count steps"),
        (plain(sm.Collection(sm.Regression(), sm.WorstRows())), {}, "WorstRows"),
    ],
)
def test_settings_that_cannot_last_are_refused(place, window, settings, message):
    with pytest.raises(sm.InputError, match=message):
        Monitor(place, window, **settings)
    with pytest.raises(FileNotFoundError):
        Monitor(place)
    Monitor(place, plain(step="10s", keep="2d"), wait="2d").log_labels(1, 1)


@pytest.mark.parametrize(("keep", "default", "wait"), [("1d", None, "1d"), ("1d", 0, "12h"), ("30d", 0, "7d")])
def test_the_default_wait_is_at_most_keep(path, keep, default, wait):
    assert f"wait='{wait}'" in repr(Monitor(path, plain(keep=keep), default_label=default))


def test_a_monitor_refuses_what_update_does(path):
    monitor, frame = Monitor(path, plain(keep="1d")), pd.DataFrame({"id": [1, 2, 3], "y": [0, 0, 1], "t": START})
    with pytest.raises(sm.InputError, match="ahead of the clock"):
        monitor.log_predictions(1, 1, time=time.time() + 3600)
    with pytest.raises(sm.InputError, match="20240615"):
        monitor.log_predictions([1, 2], [1, 1], time=[20240101, 20240102])
    for call in (
        lambda: monitor.log_labels(frame.id, frame.y[::-1]),
        lambda: monitor.log_predictions(frame.id, frame.y, time=frame.t[::-1]),
    ):
        with pytest.raises(sm.InputError, match="index of ids in another order"):
            call()
    monitor.log_predictions(frame.id, frame.y, time=frame.t)
    monitor.log_labels(frame.id, frame.y[::-1].loc[frame.id.index])
    assert monitor.snapshot().compute()["accuracy"] == 1
    for name, seconds in ((4, 0), (5, 20240101)):  # a simulation may pass through such numbers
        monitor.log_predictions(name, 1, time=seconds)


def test_upkeep_works_under_a_publication(server, clock, monkeypatch):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    server.run("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        monitor, rows = Monitor(url := server.fresh_url(), template("1h")), stream(400, hours=8)
        for part in np.split(rows.ids, 8):
            predict(monitor, rows, part)
            label(monitor, rows, part)
            clock.now += 3600
    finally:
        server.run("DROP PUBLICATION everything")
    assert monitor._view().upkeep_failure is None and monitor.snapshot() == one_pass(template("1h"), rows)
    assert server.run("SELECT min(pane) FROM streammetrics_1_score_pieces", url)[0][0] > START // 1800 + 8


def test_upkeep_that_keeps_failing_is_recorded(place, clock, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "No right to delete")

    monitor, since = Monitor(place, plain()), int(clock.now * 10**6)
    with monkeypatch.context() as patch:
        patch.setattr(SqlTransaction, "drop_counts", refuse)
        for name in range(3):
            assert monitor._view().upkeep_failure is None
            monitor.log_labels(name, 1)
    assert Monitor(place, read_only=True)._view().upkeep_failure == (since, "No right to delete")
    monitor.log_labels(3, 1)
    assert monitor._view().upkeep_failure is None and counts(monitor) == {"pending_labels": 4}
