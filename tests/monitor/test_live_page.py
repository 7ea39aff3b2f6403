"""What the live page says, without a browser."""

import html
import os
import re
import time
from argparse import Namespace

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli.gates import parse_gate
from streammetrics.cli.live import Place
from streammetrics.cli.live.history import Histories, Scale
from streammetrics.cli.served import Served
from streammetrics.monitor import Monitor
from streammetrics.monitor.alerts.health import Feed
from streammetrics.monitor.alerts.parts import WHOLE

HOUR = 3600


def hourly(path, **settings):
    return Monitor(path, sm.Window(sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)), "1h"), **settings)


def log(monitor, hours_ago, by="DE", wrong=0.0, size=100, labelled=True, positives=True):
    ids = [f"{hours_ago} {by} {row}" for row in range(size)]
    truth = np.arange(size) % 2 * positives
    scores = np.where(np.arange(size) < wrong * size, 0.8 - 0.6 * truth, 0.2 + 0.6 * truth)
    monitor.log_predictions(ids, scores, time=time.time() - hours_ago * HOUR, by=by)
    if labelled:
        monitor.log_labels(ids, truth)


def served(path, *rules, reference=None):
    flags = {"name": None, "lag": None, "false_alarm_every": None, "max_series": 1000, "refresh": 0}
    return Served(Namespace(file=str(path), alert=[*map(parse_gate, rules)], reference=reference, **flags))


def read(source, **place):
    """The tab's title, and the words of the page."""
    page = source.page(Place(**place))
    words = html.unescape(re.sub(r"(<[^>]*>|\s)+", " ", page.partition("<main>")[2]))
    assert not re.search(r"\bnan\b", page, re.IGNORECASE)
    return html.unescape(re.search("<title>(.*?)</title>", page)[1]), words


def test_the_tab_tells_the_status(path):
    monitor, source = hourly(path), served(path, "accuracy<0.9")
    assert read(source)[0] == "EMPTY · UNKNOWN · monitor.db"
    log(monitor, 0)
    assert read(source)[0] == "OK · monitor.db"
    log(monitor, 0, "FR", wrong=0.5)
    assert read(source)[0] == "FIRING · monitor.db" and source.health() == "ok"


def test_stopped_labels_are_stale(path):
    monitor = hourly(path)
    for hour in range(8):
        log(monitor, hour, labelled=hour > 5)
    source = served(path, "accuracy<0.9")
    title, words = read(source)
    assert title.startswith("STALE · UNKNOWN") and "no cause for alarm" not in words
    assert source.health().startswith("labels_stopped: ")


def test_firing_groups_are_listed_worst_first_and_have_their_own_history(path):
    monitor = hourly(path)
    for hour in range(6):
        for group in range(14):
            log(monitor, hour, f"g{group}", wrong=(0.3 + group / 50) * (hour < 3))
    source = served(path, "accuracy<0.9")
    words = read(source)[1]
    table = words.partition("the 10 worst of 15")[2].partition("Over time")[0]
    assert re.findall(r"g\d+", table)[:3] == ["g13", "g12", "g11"] and "g0" not in table
    assert f'href="{Place().at("g13").href}"' in source.page(Place())
    words = read(source, group='"g13"', range="all")[1]
    began = time.strftime("%Y-%m-%d %H:00", time.gmtime(time.time() - 2 * HOUR))
    assert "g13 over time" in words and "alert: below 0.9" in words and f"began {began}" in words
    assert "no rows in this range" in read(source, group="<b>")[1]


def test_bad_hours_whose_labels_came_late_are_shown(path):
    monitor = hourly(path)
    for hour in range(24):
        log(monitor, hour, wrong=0.5 * (hour > 0))
    title, words = read(served(path, "accuracy<0.9"))
    start, end = (time.strftime("%Y-%m-%d %H:00 UTC", time.gmtime(time.time() - ago * HOUR)) for ago in (23, 0))
    assert title.startswith("OK") and f"in this range had accuracy<0.9, last from {start} to {end}" in words


def test_an_undefined_value_is_a_gap_and_no_axis_passes_its_limit(path):
    monitor = hourly(path)
    for hour in range(4):
        log(monitor, hour, positives=hour != 2)
    feed = Feed(monitor._view())
    history = Histories().read(feed, Scale.of(feed, min(feed.view.panes), max(feed.view.panes)))
    np.testing.assert_equal(history.series("", "recall", WHOLE).values, [1, np.nan, 1, 1])
    ticks = re.findall(r'text-anchor="end">([\d.]+)<', served(path).page(Place()).partition("Traffic")[0])
    assert ticks and max(map(float, ticks)) == 1


@pytest.mark.parametrize("panes", [1, 100, 700, 9000])
@pytest.mark.parametrize(("size", "step"), [("1h", "5m"), ("7s", "7s"), ("1d", "1h")])
def test_points_cover_the_range_and_are_few(path, size, step, panes):
    feed = Feed(Monitor(path, sm.Window(sm.Curves(), size, step=step))._view())
    spans = Scale.of(feed, 1003, 1002 + panes).spans()
    covered = [pane for first, last in spans for pane in range(first, last + 1)]
    assert len(spans) <= 121 and set(covered) >= set(range(1003, 1003 + panes)) and max(covered) == 1002 + panes


def test_a_refresh_adds_up_only_what_has_changed(path):
    monitor, histories = hourly(path), Histories()
    for hour in range(3):
        log(monitor, hour)

    def points():
        feed = Feed(monitor._view())
        return histories.read(feed, Scale.of(feed, min(feed.view.panes), max(feed.view.panes))).points

    before = points()
    log(monitor, 1, "FR")
    assert [old is new for old, new in zip(before, points(), strict=True)] == [True, False, True]


def test_a_replaced_file_is_noticed(path, tmp_path):
    with hourly(path) as old, hourly(tmp_path / "new.db") as new:
        log(old, 0)
        log(new, 0, wrong=0.5)
    source = served(path, "accuracy<0.9")
    assert read(source)[0].startswith("OK")
    os.replace(tmp_path / "new.db", path)
    title, words = read(source)
    assert title.startswith("FIRING") and "The file was replaced" in words
    path.unlink()
    with pytest.raises(OSError, match="no such monitor"):
        source.health()


def test_positives_alone_are_not_shown_before_the_default_labels(path):
    monitor = hourly(path, default_label=0, wait="1d")
    monitor.log_predictions(range(100), [0.9] * 100, by="DE")
    monitor.log_labels(range(64), [1] * 64)
    source = served(path, "precision<0.9")
    title, words = read(source)
    assert title.startswith("UNKNOWN") and "No window is mature yet" in words and "1.0000" not in words
    assert b"\nstreammetrics_precision NaN" in source.metrics()


def test_drift_and_estimates_need_no_labels(path, tmp_path):
    scores = np.linspace(0, 1, 2000)
    reference = sm.Curves().update(np.random.default_rng(0).random(2000) < scores, scores)
    reference.save(tmp_path / "reference.sm")
    log(hourly(path), 0, size=400, labelled=False)
    source = served(path, "psi>0.25", reference=str(tmp_path / "reference.sm"))
    title, words = read(source)
    expected = sm.estimate(sm.Distribution().update([0.2, 0.8]), reference)["accuracy"]
    assert title.startswith("FIRING") and f"estimated accuracy {expected:.4f} is an estimate" in words
    assert "Drift by psi" in read(source, group='"DE"')[1] and b"streammetrics_estimated_accuracy" in source.metrics()
    with pytest.raises(sm.InputError, match="needs --reference"):
        served(path, "psi>0.25")
