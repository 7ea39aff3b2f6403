"""Each group is judged on as many panes as it needs, and a verdict names the simplest slice at fault."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Alert, DriftAlert, Problem

HOUR = 3600
EVERY = pytest.mark.parametrize("every", [None, "30d"])


def add(window, rng, start, end, rates, accuracies):
    """From one hour to another, with so many rows an hour for each group."""
    for group, rate in rates.items():
        times = np.arange(start * rate, end * rate) * HOUR / rate
        truth = rng.integers(2, size=len(times))
        is_right = rng.random(len(times)) < accuracies.get(group, 0.95)
        window.update(truth, np.where(is_right, truth, 1 - truth), by=group, time=times)
    return window


def grouped(step="5m"):
    return sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "1h", step=step)


@EVERY
@pytest.mark.parametrize("key", ["accuracy", "f1_macro"])
def test_a_thin_group_is_judged_over_more_panes(key, every):
    rng, rates = np.random.default_rng(0), {"DE": 600, "BR": 20, "IS": 0.25}
    alert, window = Alert(key, below=0.85, false_alarm_every=every), add(grouped(), rng, 0, 24, rates, {})
    healthy = alert.check(window)
    assert healthy.status == "ok" and healthy.unjudged == ("IS",) and "Not judged: IS." in healthy.reason
    verdict = alert.check(add(window, rng, 24, 30, rates, {"BR": 0.13}))
    assert verdict.groups == verdict.where == ("BR",) and abs(verdict.since.timestamp() / HOUR - 24) <= 1.5
    alone = Alert(f"BR/{key}", below=0.85, false_alarm_every=every).check(window)
    assert alone.groups == alone.where == ("BR",) and alone.reason.startswith("In group 'BR'")
    assert alert.check(add(window, rng, 30, 60, rates, {})).status == "ok"


def test_a_thin_stream_is_judged_as_a_whole_too():
    window = add(grouped(), np.random.default_rng(0), 0, 6, {"a": 10}, {"a": 0.2})
    verdict = Alert("accuracy", below=0.85).check(window)
    assert verdict and (verdict.window[1] - verdict.window[0]).total_seconds() == pytest.approx(3 * HOUR, abs=300)


def test_a_group_that_has_gone_is_judged_no_more():
    rng, alert = np.random.default_rng(0), Alert("accuracy", below=0.85)
    window = add(grouped(), rng, 0, 3, {"DE": 600, "JP": 100}, {"JP": 0.2})
    assert alert.check(window).groups == ("JP",)
    verdict = alert.check(add(window, rng, 3, 5, {"DE": 600}, {}))
    assert verdict.status == "ok" and not verdict.unjudged


def test_rare_positives_lengthen_a_group_s_span():
    window, times = sm.Window(sm.GroupBy(sm.Curves()), "1h"), np.arange(1000) * 36
    truth = (np.arange(1000) % 10 == 0) & (times < 8 * HOUR)
    verdict = Alert("roc_auc", below=0.8).check(window.update(truth, 0.9 - 0.8 * truth, by="a", time=times))
    assert verdict.groups == ("a",)


def test_a_thin_group_drifts():
    rng, window = np.random.default_rng(0), sm.Window(sm.GroupBy(sm.Distribution()), "1h", step="5m")
    alert = DriftAlert(sm.Distribution().update(rng.random(5000)))
    for hour in range(18):
        for group, rate in {"DE": 2400, "BR": 120, "IS": 2}.items():
            scores = rng.random(rate) ** (8 if group == "BR" and hour >= 12 else 1)
            window.update(scores, by=group, time=(hour + np.arange(rate) / rate) * HOUR)
        if hour == 11:
            assert alert.check(window).status == "ok" and alert.check(window).unjudged == ("IS",)
    assert alert.check(window).groups == ("BR",) and alert.check(window).since.timestamp() == 12 * HOUR


def test_a_window_with_no_step_fires_while_its_hour_fills():
    rng, rates, alert = np.random.default_rng(0), dict.fromkeys(range(20), 240), Alert("accuracy", below=0.85)
    window = add(grouped(None), rng, 0, 1, rates, {7: 0.65})
    for eighth in range(8, 24):
        assert alert.check(add(window, rng, eighth / 8, (eighth + 1) / 8, rates, {7: 0.65})).groups == (7,)


COUNTRIES, SYSTEMS = {"FR": 8, "DE": 1, "JP": 1, "BR": 0.2, "US": 0.2}, ["android", "ios", "web"]


@pytest.mark.parametrize("source", ["one window", "panes", "evidence"])
@pytest.mark.parametrize(
    ("is_bad", "where"),
    [
        (lambda country, system: system == "android", {"android"}),
        (lambda country, system: country == "DE", {"DE"}),
        (lambda country, system: (country, system) == ("FR", "android"), {"FR / android"}),
        (lambda country, system: system == "web" or (country, system) == ("FR", "ios"), {"web", "FR / ios"}),
        (lambda country, system: True, set()),
    ],
)
def test_where_is_the_simplest_slice(source, is_bad, where):
    rates = {(country, system): 100 * size for (country, size), system in itertools.product(COUNTRIES.items(), SYSTEMS)}
    window = add(grouped(None), np.random.default_rng(0), 0, 1, rates, {g: 0.6 for g in rates if is_bad(*g)})
    alert = Alert("accuracy", below=0.85, false_alarm_every="30d" if source == "evidence" else None)
    verdict = alert.check(window.total() if source == "one window" else window)
    assert verdict and set(verdict.where) == where
    assert verdict.reason.startswith("Where: android.") == (where == {"android"})


def test_where_finds_a_slice_whose_groups_are_each_too_thin():
    rng = np.random.default_rng(0)
    by = {"shop": rng.integers(100, size=3000), "version": rng.integers(3, size=3000)}
    is_right = rng.random(3000) < np.where(by["version"] == 2, 0.4, 0.95)
    verdict = Alert("accuracy", below=0.85).check(
        sm.GroupBy(sm.ConfusionMatrix()).update([True] * 3000, is_right, by=by)
    )
    assert verdict.groups == () and verdict.where == ("version = 2",)


def test_where_for_drift():
    rng, scores = np.random.default_rng(0), sm.GroupBy(sm.Distribution())
    for (country, size), system in itertools.product(COUNTRIES.items(), SYSTEMS):
        scores.update(rng.random(int(150 * size)) ** (6 if system == "ios" else 1), by=(country, system))
    verdict = DriftAlert(sm.Distribution().update(rng.random(5000))).check(scores)
    assert verdict.groups == (("FR", "ios"),) and verdict.where == ("ios",)


def test_windows_of_local_days_and_of_training_steps():
    truth, alert = [0, 1] * 50, Alert("accuracy", below=0.9)
    days = sm.Window(sm.ConfusionMatrix(), "1d", tz="Asia/Tokyo").update(truth, [1] * 100, time=1_700_000_000)
    assert f"{alert.check(days).since:%d %H %Z}" == "14 15 UTC"
    steps = sm.Window(sm.ConfusionMatrix(), 100).update(truth, truth, time=0).update(truth, [1] * 100, time=100)
    assert alert.check(steps).since == 100 and alert.check(steps).window == (100, 200)
    with pytest.raises(sm.InputError, match="counts training steps"):
        Alert("accuracy", below=0.9, false_alarm_every="30d").check(steps)


def test_pickles_of_the_last_release_still_judge():
    *alerts, drift, verdict, problem = pickle.loads((Path(__file__).parent / "alerts_0.2.pickle").read_bytes())
    window = sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "1h").update([0, 1] * 50, [1] * 100, by="FR", time=0)
    assert [alert.check(window).groups for alert in alerts] == [verdict.groups] * 2 == [("FR",)] * 2
    assert verdict.unjudged == () and drift.check(sm.Distribution().update(range(200, 500)))
    assert problem == Problem("labels_stopped", "Labels have stopped.")


@EVERY
@pytest.mark.parametrize(
    ("template", "key", "bound"),
    [
        (sm.GroupBy(sm.Jackknife(sm.Regression(), buckets=32)), "r2", {"below": 0.5}),
        (sm.GroupBy(sm.Collection({"a": sm.LogLoss(), "b/c": sm.Curves()})), "b/c/roc_auc", {"below": 0.8}),
        (sm.Collection({"all": sm.Curves(), "by": sm.GroupBy(sm.LogLoss())}), "by/log_loss", {"above": 0.5}),
        (sm.GroupBy(sm.Collection(sm.LogLoss(), sm.ConfusionMatrix(threshold=0.5))), "recall/1", {"below": 0.8}),
        (sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)), "None/recall/1", {"below": 0.8}),
        (sm.GroupBy(sm.ConfusionMatrix(threshold=0.5)), "false_positive_rate", {"above": 0.2}),
        (sm.GroupBy(sm.Calibration()), "brier", {"reference": 0.1}),
    ],
)
def test_any_template_is_judged_by_group(template, key, bound, every):
    rng, ids = np.random.default_rng(0), np.arange(4800)
    truth, by = rng.integers(2, size=4800), np.where(ids % 24, "DE", None)
    is_wrong = (ids % 24 == 0) & (ids >= 2400)
    scores = np.abs((truth ^ is_wrong) - rng.uniform(0.01, 0.3, 4800))
    window = sm.Window(template, "1h", step="30m")
    more = {"unit": ids} if key == "r2" else {}
    verdict = Alert(key, **bound, false_alarm_every=every).check(
        window.update(truth, scores, by=by, time=ids * 9, **more)
    )
    assert verdict.groups == (None,) and abs(verdict.since.timestamp() / HOUR - 6) <= 2


def test_drift_inside_a_jackknife_and_a_named_collection():
    metrics, rng = sm.Collection({"mean": sm.Mean(), "scores": sm.Distribution()}), np.random.default_rng(0)
    scores, by = sm.Window(sm.GroupBy(sm.Jackknife(metrics)), "1h"), np.arange(3000) % 10 == 0
    scores.update(values=rng.random(3000) ** (1 + 5 * by), by=np.where(by, "BR", "DE"), time=0, unit=np.arange(3000))
    assert DriftAlert(sm.Distribution().update(rng.random(5000))).check(scores).groups == ("BR",)
    assert DriftAlert(scores).check(scores).status == "ok"
