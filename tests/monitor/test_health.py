"""A verdict is "ok" only with evidence: what a monitor cannot see makes it unknown, and says why."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from bench import feeds
from bench.feeds import DAY, HOUR, MONDAY, Feed, play
from streammetrics.monitor import Alert, DriftAlert, Monitor

ALERT = Alert("accuracy", below=0.85)
ALERTS = [ALERT, Alert("accuracy", below=0.85, false_alarm_every="30d")]


@pytest.fixture(autouse=True)
def monday(clock):
    clock.now = float(MONDAY)


def kinds(monitor):
    return [problem.kind for problem in monitor.health()]


def statuses(monitor):
    return {alert.check(monitor).status for alert in ALERTS}


def hourly(place, metric=None, **settings):
    return Monitor(place, sm.Window(metric or sm.ConfusionMatrix(), "1h"), **settings)


def stopping(feed, hour, group=None):
    def arrivals(rng, times, by):
        own = feed.arrivals(rng, times, by)
        return np.where((own >= MONDAY + hour * HOUR) & ((by == group) | (group is None)), np.inf, own)

    return Feed(arrivals)


def first_problem(monitor, hours):
    return next((hour for hour in hours if monitor.health()), None)


@pytest.mark.parametrize("name", feeds.HEALTHY)
def test_healthy_feeds_have_no_problem(path, clock, name):
    monitor = Monitor(path, feeds.template())
    hours = play(monitor, clock, feeds.HEALTHY[name], 4 * 24 + 18, start=MONDAY + 3 * DAY + 12 * HOUR, tick=2 * HOUR)
    assert first_problem(monitor, hours) is None
    assert statuses(monitor) == {"ok"}


def test_an_office_has_no_problem_after_its_first_weekend(path, clock):
    monitor = Monitor(path, feeds.template())
    hours = play(monitor, clock, feeds.OFFICE, 15 * 24, tick=4 * HOUR)
    assert first_problem(monitor, (hour for hour in hours if hour > 7.5 * 24)) is None


def test_labels_with_long_delays_are_missed_within_hours(place, clock):
    monitor = Monitor(place, feeds.template())
    feed = stopping(feeds.HEALTHY["delays with a mean of a day"], 12)
    assert 12 < first_problem(monitor, play(monitor, clock, feed, 24)) <= 15
    (problem,) = monitor.health()
    assert (problem.kind, problem.groups) == ("labels_stopped", ()) and statuses(monitor) == {"unknown"}


def test_a_nightly_job_is_missed_after_one_night(path, clock):
    monitor = Monitor(path, feeds.template())
    feed = stopping(feeds.HEALTHY["nightly labels"], 3 * 24)
    assert 3 * 24 + 3 < first_problem(monitor, play(monitor, clock, feed, 5 * 24, tick=2 * HOUR)) <= 3 * 24 + 18


def test_a_nightly_job_that_brings_a_trickle_has_stopped(path, clock):
    def arrivals(rng, times, by):
        return np.where((times < MONDAY + 2 * DAY) | (rng.random(len(times)) < 0.02), feeds.nightly(times), np.inf)

    monitor = Monitor(path, feeds.template())
    assert 3 * 24 < first_problem(monitor, play(monitor, clock, Feed(arrivals), 5 * 24, tick=2 * HOUR)) <= 4 * 24 + 6


@pytest.mark.parametrize(("name", "group"), [("prompt labels", "DE"), ("delays with a mean of a day", "FR")])
def test_one_group_s_labels_stop(place, clock, name, group):
    monitor = Monitor(place, feeds.template())
    hours = play(monitor, clock, stopping(feeds.HEALTHY[name], 16, group), 24, tick=2 * HOUR)
    assert 16 < first_problem(monitor, hours) <= 22 and max(hours) == 24
    (problem,) = monitor.health()
    assert (problem.kind, problem.groups) == ("labels_stopped", (group,)) and statuses(monitor) == {"unknown"}
    assert f"stopped for {group}" in ALERT.check(monitor).reason
    for own in ("DE", "FR"):
        assert Alert(f"{own}/accuracy", below=0.8).check(monitor).status == ("unknown" if own == group else "ok")


@pytest.mark.parametrize("stopped", [["FR"], ["DE"], ["DE", "FR", "IS"]])
def test_labels_that_are_missing_from_a_replay(place, clock, stopped):
    monitor, ids = Monitor(place, feeds.template()), np.arange(2400)
    by, ages = np.where(ids % 4, "DE", np.where(ids % 200, "FR", "IS")), (2400 - ids) * 36
    monitor.log_predictions(ids, ids % 3, by=by, time=clock.now - ages)
    labelled = ids[~np.isin(by, stopped) | (ages > 8 * HOUR)]
    monitor.log_labels(labelled, labelled % 3)
    assert [problem.groups for problem in monitor.health()] == [tuple(stopped) if len(stopped) == 1 else ()]
    assert statuses(monitor) == {"unknown"}


def test_a_group_that_never_gets_labels_is_unjudged_until_the_wait_is_over(path, clock):
    monitor = Monitor(path, feeds.template(), wait="1d")
    for hour in play(monitor, clock, stopping(feeds.HEALTHY["prompt labels"], 0, "FR"), 30, tick=2 * HOUR):
        if hour == 12:
            assert all(v.status == "ok" and "FR" in v.unjudged for v in (alert.check(monitor) for alert in ALERTS))
    assert [problem.groups for problem in monitor.health()] == [("FR",)]


def test_labels_that_come_after_the_wait(place, clock):
    monitor, ids = hourly(place, wait="7d"), np.arange(200)
    is_positive = ids % 10 < 3
    for day in range(9):
        clock.now = MONDAY + day * DAY
        monitor.log_predictions(1000 * day + ids, 0 * ids)
        monitor.log_labels(1000 * day + ids[~is_positive], 0 * ids[~is_positive])
        assert "labels_unmatched" not in kinds(monitor)
    monitor.log_labels(ids[is_positive], 1 + 0 * ids[is_positive])
    assert monitor.snapshot().compute()["accuracy"] == 1
    assert "labels_unmatched" in kinds(monitor) and statuses(monitor) == {"unknown"}
    assert "longer wait=" in ALERT.check(monitor).reason


def test_labels_whose_ids_are_spelt_otherwise(place, clock):
    monitor = hourly(place)
    monitor.log_predictions([f"order-{n}" for n in range(100)], [0, 1] * 50)
    monitor.log_labels([f"order_{n}" for n in range(100)], [0, 1] * 50)
    assert not kinds(monitor)  # their predictions may yet come
    clock.now += HOUR
    assert "labels_unmatched" in kinds(monitor)


def test_omitted_rows(place, clock):
    monitor = hourly(place, sm.GroupBy(sm.ConfusionMatrix(threshold=0.5, nan_policy="omit")))

    def log(hour, is_missing):
        clock.now, ids = MONDAY + hour * HOUR, np.arange(1000)
        scores = np.where(is_missing(ids), np.nan, ids % 2)
        monitor.log_predictions(1000 * hour + ids, scores, by=np.where(ids < 80, "BR", "DE"))
        monitor.log_labels(1000 * hour + ids, ids % 2)
        return [(problem.kind, problem.groups) for problem in monitor.health()]

    assert log(0, lambda ids: ids % 50 == 0) == [] and statuses(monitor) == {"ok"}
    assert log(1, lambda ids: ids < 80) == [("rows_omitted", ("BR",))] and statuses(monitor) == {"unknown"}
    assert log(2, lambda ids: ids < 950) == [("rows_omitted", ())] and statuses(monitor) == {"unknown"}
    assert DriftAlert(sm.Distribution().update([0, 1] * 100), min_rows=20).check(monitor).status == "unknown"
    log(3, lambda ids: ids < 0)
    assert log(4, lambda ids: ids < 0) == [] and statuses(monitor) == {"ok"}


def test_labels_that_are_all_ignored_are_no_evidence(path, clock):
    monitor = hourly(path, sm.ConfusionMatrix(ignore=-1))
    for hour, (ignored, status) in enumerate([(500, "ok"), (1000, "unknown"), (500, "ok")]):
        clock.now, ids = MONDAY + hour * HOUR, np.arange(1000)
        monitor.log_predictions(1000 * hour + ids, ids % 2)
        monitor.log_labels(1000 * hour + ids, np.where(ids < ignored, -1, ids % 2))
        assert ALERT.check(monitor).status == status


def test_refused_pairs_are_omitted_too(place):
    monitor = hourly(place, sm.LogLoss())
    monitor.log_labels(range(100), [0, 1] * 25 + [7] * 50)
    monitor.log_predictions(range(100), [[0.4, 0.6]] * 100)
    assert monitor.stats()["refused"] == 50 and kinds(monitor) == ["rows_omitted"]


def test_labels_that_are_all_positive(place, tmp_path, clock):
    alert, ids = Alert("precision/1", below=0.8), np.arange(5000)
    monitor, advised = hourly(place), hourly(tmp_path / "advised.db", default_label=0, wait="1h")
    for one in (monitor, advised):
        one.log_predictions(ids, (ids < 100).astype(int))
        one.log_labels(ids[:50], [1] * 50)
    assert kinds(monitor) == ["labels_one_sided"] and "default_label=" in monitor.health()[0].reason
    assert alert.check(monitor).status == "unknown" and statuses(monitor) == {"unknown"} and not kinds(advised)
    monitor.log_labels(ids[50:500], [0] * 450)
    clock.now += 2 * HOUR
    assert "labels_one_sided" not in kinds(monitor) and "is 0.5 " in alert.check(advised).reason


def test_one_class_is_no_problem_where_every_row_has_its_label(path):
    monitor = hourly(path)
    monitor.log_predictions(range(2000), [0] * 2000)
    monitor.log_labels(range(2000), [0] * 2000)
    assert not kinds(monitor)


def test_a_second_model_under_the_same_ids(place, tmp_path, clock):
    template, ids = sm.GroupBy(sm.ConfusionMatrix()), np.arange(200)
    monitor, advised = hourly(place, template), hourly(tmp_path / "advised.db", template)
    for name, answers in {"v1": ids % 2, "v2": 0 * ids}.items():
        monitor.log_predictions(ids, answers, by=name)
        advised.log_predictions(ids, answers, by="DE", model=name)
    for one in (monitor, advised):
        one.log_labels(ids, ids % 2)
    assert kinds(monitor) == ["conflicts"] and "model=" in monitor.health()[0].reason
    assert statuses(monitor) == {"unknown"} and not kinds(advised)
    for alert in ALERTS:
        verdict = alert.check(advised)
        assert verdict.models == ("v2",) and verdict.groups == ("DE",) and verdict.reason.startswith("Model 'v2': ")
        assert alert.check(advised, model="v1").status == "ok"


def test_a_model_that_stops_is_named_and_then_retired(place, clock):
    monitor = hourly(place)
    for hour in [*range(7), *range(28, 31)]:
        clock.now, ids = MONDAY + hour * HOUR, 100 * hour + np.arange(50)
        for model in ["live", "canary"] if hour < 2 else ["live"]:
            monitor.log_predictions(ids, ids % 2, model=model)
        monitor.log_labels(ids, ids % 2)
        if hour == 6:
            assert [(one.kind, one.model) for one in monitor.health()] == [("predictions_stopped", "canary")]
            assert statuses(monitor) == {"unknown"}
    assert not kinds(monitor) and statuses(monitor) == {"ok"}


@contextmanager
def deletes_refused(place):
    if isinstance(place, Path):
        with closing(sqlite3.connect(place, isolation_level=None)) as db:
            db.execute("CREATE TRIGGER keep BEFORE DELETE ON halves BEGIN SELECT RAISE(ABORT, 'no deleting'); END")
            yield
            db.execute("DROP TRIGGER keep")
        return
    with pytest.importorskip("psycopg").connect(place, autocommit=True) as db:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename LIKE '%halves'"
        (table,) = db.execute(tables).fetchone()
        db.execute("CREATE FUNCTION keep() RETURNS trigger AS $$ BEGIN RAISE 'no deleting'; END $$ LANGUAGE plpgsql")
        db.execute(f"CREATE TRIGGER keep BEFORE DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION keep()")
        yield
        db.execute("DROP FUNCTION keep CASCADE")


def test_upkeep_that_keeps_failing(place, clock):
    monitor = hourly(place, wait="1h")

    def log(hours):
        for hour in hours:
            clock.now, ids = MONDAY + hour * HOUR, 1000 * hour + np.arange(200)
            monitor.log_predictions(ids, ids % 2)
            monitor.log_labels(ids, ids % 2)

    log(range(2))
    with deletes_refused(place):
        log(range(2, 16))
        assert kinds(Monitor(place, read_only=True)) == ["upkeep_failing"] and statuses(monitor) == {"unknown"}
        assert "no deleting" in ALERT.check(monitor).reason
    log(range(16, 20))
    assert not kinds(monitor)
