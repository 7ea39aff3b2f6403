"""Alerts that add up evidence over panes."""

import datetime as dt

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Alert
from streammetrics.stats import detectors

STEP = 300


def pane_of(moment):
    return moment.timestamp() / STEP


def add(window, rng, panes, accuracy, size=200, **more):
    times = np.repeat(panes, size) * STEP
    truth = rng.integers(2, size=len(times))
    return window.update(truth, np.where(rng.random(len(times)) < accuracy, truth, 1 - truth), time=times, **more)


def five_minutes(template):
    return sm.Window(template, "1h", step="5m")


def test_the_statistic_is_that_of_the_plain_recursion():
    rng, shifts = np.random.default_rng(0), 2.0 ** np.arange(-5, 2) * np.log(2)
    losses = rng.binomial(100, 0.13, 300)
    statistic, crossed = np.zeros(7), []
    for wrong in losses:
        statistic = (statistic + 1) * np.exp(shifts * wrong - 100 * np.log(0.9 + 0.1 * np.exp(shifts)))
        crossed.append(statistic.mean() >= 8640)
    evidence = detectors.of_bounded(np.full(300, 100.0), losses / 100, 0.1)
    first = crossed.index(True)
    found = [detectors.onset_of_alarm(evidence[:n], np.ones(n), np.full(n, 8640)) for n in range(1, first + 2)]
    assert first > 5 and found[:-1] == [None] * first and found[-1] is not None


def test_false_alarms_on_the_bound_stay_within_the_budget():
    rng, budget, panes = np.random.default_rng(0), 200, 4000
    evidence = detectors.of_bounded(np.full(panes, 500.0), rng.binomial(500, 0.1, panes) / 500, 0.1)
    spans, budgets = np.ones(panes), np.full(panes, budget)
    firing = [
        detectors.onset_of_alarm(evidence[start : start + n], spans[:n], budgets[:n]) is not None
        for start in range(0, panes, 400)
        for n in range(1, 401)
    ]
    assert 0 < np.sum(np.diff(np.array(firing, int)) == 1) <= panes / budget


@pytest.mark.parametrize(
    ("key", "bound"), [("accuracy", {"below": 0.9}), ("accuracy", {"reference": 0.9}), ("f1_macro", {"below": 0.9})]
)
def test_it_fires_says_since_when_and_clears(key, bound):
    rng, window = np.random.default_rng(1), five_minutes(sm.ConfusionMatrix())
    alert = Alert(key, **bound, false_alarm_every="30d")
    assert alert.check(window).status == "unknown"
    assert alert.check(add(window, rng, range(96), 0.9)).status == "ok"
    assert alert.check(add(window, rng, range(96, 104), 0.8))
    verdict = alert.check(add(window, rng, range(104, 400), 0.8))
    assert verdict and abs(pane_of(verdict.since) - 96) <= 1 and verdict.since.tzinfo == dt.UTC
    assert "since 1970-01-01 0" in verdict.reason and pane_of(verdict.window[1]) == 400
    assert alert.check(add(window, rng, range(400, 408), 0.9)).status == "ok"
    again = alert.check(add(window, rng, range(408, 448), 0.9).merge(add(window.empty(), rng, range(448, 456), 0.7)))
    assert again and abs(pane_of(again.since) - 448) <= 1
    assert again == Alert(key, **bound, false_alarm_every="30d").check(sm.from_bytes(window.to_bytes()))


def test_trouble_that_only_lessens_keeps_firing():
    rng, window = np.random.default_rng(2), five_minutes(sm.ConfusionMatrix())
    add(add(add(window, rng, range(20), 0.95), rng, range(20, 30), 0.3), rng, range(30, 200), 0.85)
    assert pane_of(Alert("accuracy", below=0.9, false_alarm_every="30d").check(window).since) == 20


def test_it_finds_in_small_panes_what_no_window_shows():
    rng = np.random.default_rng(3)
    window = add(sm.Window(sm.ConfusionMatrix(), "5m"), rng, range(600), 0.87, size=20)
    assert not Alert("accuracy", below=0.9).check(window)
    assert Alert("accuracy", below=0.9, false_alarm_every="30d").check(window)
    assert not Alert("accuracy", below=0.9, tolerance=0.04, false_alarm_every="30d").check(window)


def test_time_alone_raises_no_alarm():
    window = add(sm.Window(sm.ConfusionMatrix(), "5m"), np.random.default_rng(0), range(300), 1, size=1)
    assert Alert("accuracy", below=0.9, false_alarm_every="1h").check(window).status == "ok"


def test_late_rows_in_an_old_pane_are_noticed():
    rng, alert = np.random.default_rng(4), Alert("accuracy", below=0.9, false_alarm_every="30d")
    window = add(five_minutes(sm.ConfusionMatrix()), rng, range(10), 0.9, size=20)
    assert not alert.check(window) and alert.check(add(window, rng, [7, 8], 0.5))


def test_groups_are_named_and_one_that_has_gone_is_unknown():
    rng, window = np.random.default_rng(5), five_minutes(sm.GroupBy(sm.ConfusionMatrix()))
    add(window, rng, range(60), 0.97, size=500, by="DE")
    add(window, rng, range(20), 0.97, by="JP")
    add(add(window, rng, range(40), 0.95, size=50, by="FR"), rng, range(40, 60), 0.6, size=50, by="FR")
    verdict = Alert("accuracy", below=0.9, false_alarm_every="30d").check(window)
    assert verdict.groups == ("FR",) and pane_of(verdict.since) == 40
    found = [Alert(f"{g}/accuracy", below=0.9, false_alarm_every="30d").check(window) for g in ("DE", "FR", "JP", "US")]
    assert [verdict.status for verdict in found] == ["ok", "firing", "unknown", "unknown"]


def test_a_small_reference_is_not_taken_as_exact():
    rng = np.random.default_rng(6)
    lucky = sm.ConfusionMatrix().update([0, 1] * 1000, [0, 1] * 910 + [1, 0] * 90)
    window = add(five_minutes(sm.ConfusionMatrix()), rng, range(300), 0.9, size=500)
    assert Alert("accuracy", reference=0.91, false_alarm_every="30d").check(window)
    assert not Alert("accuracy", reference=lucky, false_alarm_every="30d").check(window)


def test_weights_losses_and_both_sides_of_a_bias():
    rng, times = np.random.default_rng(7), np.repeat(np.arange(40), 1000) * STEP
    errors = rng.normal(size=len(times)) - 0.5 * (times >= 30 * STEP)
    window = five_minutes(sm.Regression()).update(errors * 0, errors, time=times)
    early = window.total(end=30 * STEP)
    for key in ("bias", "mae"):
        assert pane_of(Alert(key, reference=early, false_alarm_every="30d").check(window).since) == 30
    weighted = five_minutes(sm.ConfusionMatrix()).update(errors > 9, errors < -1.5, rng.random(len(times)), time=times)
    assert pane_of(Alert("accuracy", below=0.9, false_alarm_every="30d").check(weighted).since) == 30


@pytest.mark.parametrize(
    ("key", "every", "source", "message"),
    [
        ("accuracy", "30d", sm.ConfusionMatrix(), "needs a Monitor, or a Window"),
        ("accuracy", "5m", five_minutes(sm.ConfusionMatrix()), "over the step"),
        ("accuracy", 30, five_minutes(sm.ConfusionMatrix()), "false_alarm_every"),
        ("acuracy", "30d", five_minutes(sm.ConfusionMatrix()), "not a key"),
        ("r2", "30d", five_minutes(sm.Regression()), "no sound interval"),
    ],
)
def test_mistakes_are_refused(key, every, source, message):
    with pytest.raises(sm.InputError, match=message):
        Alert(key, below=0.9, false_alarm_every=every).check(source)
