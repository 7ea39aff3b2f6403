"""Which window is judged, what a verdict says of it, and the health of a monitor's feed."""

import datetime as dt
import itertools
import pickle
import time

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Alert, Monitor, Verdict

HOUR, DAY = 3600, 86400
ALERT = Alert("accuracy", below=0.9)
_IDS = itertools.count(0, 10**6)


@pytest.fixture
def now(monkeypatch):
    """The clock, half past an hour, until `now[0]` is changed."""
    moment = [time.time() // HOUR * HOUR + 1800]
    monkeypatch.setattr(time, "time", lambda: moment[0])
    return moment


def hourly(path, template=None, **settings):
    return Monitor(path, sm.Window(template or sm.ConfusionMatrix(), "1h", keep=settings.pop("keep", None)), **settings)


def rows(size, accuracy):
    truth = np.arange(size) % 2
    return truth, np.where(np.arange(size) < accuracy * size, truth, 1 - truth)


def log(monitor, when, size=100, accuracy=1.0, labelled=None, **more):
    """Returns what logs the other labels."""
    (truth, pred), ids, labelled = (
        rows(size, accuracy),
        next(_IDS) + np.arange(size),
        size if labelled is None else labelled,
    )
    monitor.log_predictions(ids, pred, time=when, **more)
    monitor.log_labels(ids[:labelled], truth[:labelled])
    return lambda: monitor.log_labels(ids[labelled:], truth[labelled:])


def kinds(monitor):
    return [problem.kind for problem in monitor.health()]


def utc(seconds):
    return dt.datetime.fromtimestamp(seconds // HOUR * HOUR, dt.UTC)


def test_what_cannot_be_judged_is_unknown():
    groups = sm.GroupBy(sm.ConfusionMatrix(pos_label=1)).update([0] * 50, [0] * 50, by="DE")
    assert ALERT.check(groups) == Verdict(False, ALERT.check(groups).reason) and ALERT.check(groups).status == "ok"
    for alert in (
        Alert("accuracy", below=0.9, min_rows=51),
        Alert("recall", below=0.9),
        Alert("FR/accuracy", below=0.9),
        Alert("recall/cat", below=0.9),
    ):
        verdict = alert.check(groups)
        assert verdict.status == "unknown" and not verdict and not verdict.fired
    assert Verdict(True, "Made by hand.").status == "firing"


def test_an_early_label_does_not_silence_an_alert(path, now):
    monitor = hourly(path)
    log(monitor, now[0] - 3 * DAY, accuracy=0.5)
    log(monitor, now[0], size=1)
    for source in (monitor, monitor.snapshot()):
        verdict = ALERT.check(source)
        assert verdict.status == "firing" and verdict.since == utc(now[0] - 3 * DAY)
        assert verdict.window == (verdict.since, verdict.since + dt.timedelta(hours=1))
    assert Alert("accuracy", below=0.1).check(monitor).status == "unknown"


def test_a_window_waits_for_half_of_the_usual_labels(path, now):
    monitor = hourly(path)
    log(monitor, now[0] - HOUR, 1000, accuracy=0.5)
    rest = log(monitor, now[0], 1000, labelled=400)
    assert ALERT.check(monitor).window[0] == utc(now[0] - HOUR)
    rest()
    assert ALERT.check(monitor).window[0] == utc(now[0]) and ALERT.check(monitor).status == "ok"


def test_a_monitor_that_labels_a_sample_is_mature_with_that(path, now):
    monitor = hourly(path)
    for hour in range(5, -1, -1):
        log(monitor, now[0] - hour * HOUR, 2000, labelled=60 - 4 * hour)
    assert ALERT.check(monitor).status == "ok" and ALERT.check(monitor).window[0] == utc(now[0]) and not kinds(monitor)


@pytest.mark.parametrize("ahead", [2 * HOUR, 3650 * DAY])
@pytest.mark.parametrize("size", [1, 100])
def test_rows_from_the_future_do_not_silence_an_alert(path, now, ahead, size):
    monitor = hourly(path)
    log(monitor, now[0], accuracy=0.5)
    log(monitor, now[0] + ahead, size)
    assert ALERT.check(monitor).status == "firing" and kinds(monitor) == ["future_rows"]


@pytest.mark.parametrize("every", [None, "30d"])
def test_labels_that_stop_leave_nothing_known_unless_it_was_firing(path, now, every):
    monitor, late = hourly(path), []
    for hour in range(10, -1, -1):
        late.append(log(monitor, now[0] - hour * HOUR, 200, 0.95, labelled=200 if hour > 5 else 0))
    verdict = Alert("accuracy", below=0.9, false_alarm_every=every).check(monitor)
    assert verdict.status == "unknown" and verdict.reason.startswith("Labels have stopped")
    assert verdict.window[1] == utc(now[0] - 5 * HOUR) and kinds(monitor) == ["labels_stopped"]
    assert Alert("accuracy", below=0.99, false_alarm_every=every).check(monitor).status == "firing"
    for rest in late:
        rest()
    assert Alert("accuracy", below=0.9, false_alarm_every=every).check(monitor).status == "ok" and not kinds(monitor)


def test_labels_that_always_take_long_have_not_stopped(path, now):
    monitor, waiting = hourly(path), []
    for hour in range(36):
        now[0] += HOUR
        waiting.append(log(monitor, now[0], 40, labelled=0))
        if 10 <= hour < 30:
            waiting.pop(0)()
        if hour <= 30:
            assert not kinds(monitor) and ALERT.check(monitor).status == ("ok" if hour >= 10 else "unknown")
    assert kinds(monitor) == ["labels_stopped"]


def test_labels_that_never_come_are_missed_after_the_wait(path, now):
    monitor = hourly(path, wait="1d")
    log(monitor, now[0] - 20 * HOUR, labelled=0)
    log(monitor, now[0], labelled=0)
    assert not kinds(monitor) and ALERT.check(monitor).status == "unknown"
    log(monitor, now[0] - 30 * HOUR, labelled=0)
    assert kinds(monitor) == ["labels_stopped"]


def test_predictions_that_stop(path, now):
    monitor = hourly(path)
    assert not kinds(monitor)
    log(monitor, now[0])
    assert not kinds(monitor) and ALERT.check(monitor).status == "ok"
    now[0] += 3 * HOUR
    assert kinds(monitor) == ["predictions_stopped"] and ALERT.check(monitor).status == "unknown"


def test_a_service_that_rests_each_night_has_not_stopped(path, now):
    monitor = hourly(path)
    for hour in range(72):
        if hour % 24 < 10:
            log(monitor, now[0] - (71 - hour) * HOUR, 2)
    assert not kinds(monitor)
    now[0] += 12 * HOUR
    assert kinds(monitor) == ["predictions_stopped"]


def test_rows_that_expire_before_their_label(path, now):
    monitor = hourly(path, keep="30d")
    rest = log(monitor, now[0] - 31 * DAY, labelled=0)
    log(monitor, now[0])
    rest()
    assert kinds(monitor) == ["rows_expired"] and ": 100," in monitor.health()[0].reason


def test_chargebacks_are_judged_once_the_default_labels_are_in(path, now):
    monitor = hourly(path, sm.ConfusionMatrix(pos_label=1), default_label=0, wait="1d")
    alert, start = Alert("precision", below=0.8), now[0]
    for hour in range(40):
        ids = 1000 * hour + np.arange(200)
        monitor.log_predictions(ids, np.arange(200) < 100)
        if hour < 30:
            monitor.log_labels(ids[:64], [1] * 64)
        verdict = alert.check(monitor)
        assert verdict.status == ("unknown" if hour < 25 else "firing")
        assert not verdict or ("precision is 0.64" in verdict.reason and verdict.since == utc(start))
        assert kinds(monitor) == (["labels_stopped"] if hour > 31 else [])
        now[0] += HOUR


def test_lag_picks_the_window(path, now):
    monitor = hourly(path)
    for hour, accuracy in [(73, 0.5), (72, 1), (0, 1)]:
        log(monitor, now[0] - hour * HOUR, accuracy=accuracy)
    for source in (monitor, monitor.snapshot()):
        verdict = Alert("accuracy", below=0.9, lag="3d").check(source)
        assert verdict and verdict.window[1] == utc(now[0] - 3 * DAY)
        assert Alert("accuracy", below=0.9, lag="71h").check(source).status == "ok"
        assert Alert("accuracy", below=0.9, lag="1d").check(source).status == "unknown"
    with pytest.raises(sm.InputError, match="lag needs a Monitor"):
        Alert("accuracy", below=0.9, lag="1d").check(sm.ConfusionMatrix())


def test_since_is_when_the_group_went_wrong():
    window = sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "3h", step="1h")
    for hour in range(200):
        window.update(*rows(40, 1), by="DE", time=hour * HOUR)
        window.update(*rows(40, 0.6 if hour >= 55 else 0.95), by="FR", time=hour * HOUR)
    verdict = Alert("accuracy", below=0.8).check(window)
    assert verdict.groups == ("FR",) and verdict.since == utc(55 * HOUR)
    assert verdict.window == (utc(197 * HOUR), utc(200 * HOUR))


@pytest.mark.parametrize("nest", [lambda w: w, sm.Collection, sm.GroupBy])
def test_a_window_as_the_reference_is_all_of_its_rows(nest):
    reference = nest(sm.Window(sm.ConfusionMatrix(), "1h"))
    by = {"by": "DE"} if isinstance(reference, sm.GroupBy) else {}
    reference.update(*rows(10_000, 0.95), time=0, **by).update(*rows(40, 0.5), time=HOUR, **by)
    assert Alert("accuracy", reference=reference).check(sm.ConfusionMatrix().update(*rows(1000, 0.85)))


def test_any_key_with_an_interval_can_be_judged():
    truth, pred = rows(2000, 0.6)
    by_user = sm.Window(sm.Jackknife(sm.Regression()), "1h")
    alert = Alert("r2", below=0.5)
    assert alert.check(by_user).status == "unknown"
    assert alert.check(by_user.update(truth[:50], pred[:50], unit=[1, 2] * 25, time=0)).status == "unknown"
    assert alert.check(by_user.update(truth, pred, unit=np.arange(2000) // 4, time=0))
    assert Alert("recall/1", below=0.9).check(sm.GroupBy(sm.ConfusionMatrix()).update(truth, pred, by="a")).groups == (
        "a",
    )


def test_an_alert_pickles_without_what_it_has_read():
    alert = Alert("accuracy", below=0.9, false_alarm_every="30d")
    fresh, window = pickle.dumps(alert), sm.Window(sm.ConfusionMatrix(), "1h").update(*rows(500, 0.5), time=0)
    assert alert.check(window) == pickle.loads(fresh).check(window) and pickle.dumps(alert) == fresh
