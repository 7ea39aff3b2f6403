"""Drift alerts, and what a monitor shows before its labels come."""

import datetime as dt
import pickle
import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streammetrics as sm
from streammetrics.integrations.prometheus import Collector
from streammetrics.monitor import DriftAlert, Monitor

HOUR = 3600
EVEN = np.linspace(0, 1, 1000)
USUAL = sm.Distribution().update(EVEN)


def test_census_drifts_on_chunks_27_and_28_alone_with_no_labels(data_dir, path):
    census = pytest.importorskip("pandas").read_csv(data_dir / "census_employment.csv.gz")
    early, late = census[census.year == 2015], census[census.year > 2015].predicted_probability.to_numpy()
    alert = DriftAlert(sm.Curves().update(early.employed, early.predicted_probability), measure="psi", above=0.25)
    monitor, statuses = Monitor(path, sm.Window(sm.Curves(), "1h")), []
    for hour, start in enumerate(range(0, len(late), 5000)):
        chunk = late[start : start + 5000]
        monitor.log_predictions(start + np.arange(len(chunk)), chunk, time=hour * HOUR)
        verdict = alert.check(monitor)
        assert verdict.status == alert.check(sm.Distribution().update(chunk)).status
        assert not verdict or verdict.since.timestamp() == 27 * HOUR
        statuses.append(verdict.status)
    assert statuses == ["ok"] * 27 + ["firing"] * 2 + ["ok"] * 13


def test_each_measure_and_too_few_rows():
    for measure in ("psi", "js", "ks"):
        moved = sm.Distribution().update(EVEN**4)
        verdict = DriftAlert(USUAL, measure).check(moved)
        assert verdict and f"{moved.drift(USUAL)[measure]:.4g}" in verdict.reason
        assert DriftAlert(USUAL, measure).check(USUAL).status == "ok"
    few = sm.Distribution().update(EVEN[:50])
    assert DriftAlert(USUAL).check(few).status == "unknown" and DriftAlert(USUAL, min_rows=50).check(few)


def test_a_group_is_compared_with_its_own_reference():
    window = sm.Window(sm.GroupBy(sm.Collection(sm.Distribution(), sm.Mean())), "1h", step="30m")
    for pane in range(100):
        window.update(values=EVEN[::4], by="DE", time=pane * 1800)
        window.update(values=EVEN[::4] ** (4 if pane < 20 else 16), by="FR", time=pane * 1800)
    alert = pickle.loads(pickle.dumps(DriftAlert(window.total(end=10 * HOUR))))
    verdict = alert.check(window)
    assert verdict.groups == ("FR",) and verdict.since == dt.datetime(1970, 1, 1, 10, tzinfo=dt.UTC)
    assert verdict.window[1].timestamp() == 50 * HOUR
    assert not alert.check(window.total(end=HOUR)) and DriftAlert(USUAL).check(window.total(end=HOUR)).groups == ("FR",)


def test_scores_that_stop_are_unknown(path, monkeypatch):
    monitor, later = Monitor(path, sm.Window(sm.Curves(), "1h")), time.time() + 5 * HOUR
    assert DriftAlert(USUAL).check(monitor).status == "unknown"
    monitor.log_predictions(range(1000), EVEN)
    assert DriftAlert(USUAL).check(monitor).status == DriftAlert(monitor).check(USUAL).status == "ok"
    monkeypatch.setattr(time, "time", lambda: later)
    assert DriftAlert(USUAL).check(monitor).status == "unknown"


def test_prometheus_has_drift_and_estimates_without_labels(path):
    reference = sm.Curves().update(np.random.default_rng(0).random(1000) < EVEN, EVEN)
    monitor, registry = (
        Monitor(path, sm.Window(sm.GroupBy(sm.ConfusionMatrix(threshold=0.3)), "1h")),
        CollectorRegistry(),
    )
    registry.register(Collector(monitor, reference=reference, alerts=[DriftAlert(reference)]))
    monitor.log_predictions(range(1000), EVEN**4, by="DE")
    scores, value = sm.Distribution().update(EVEN**4), registry.get_sample_value
    assert value("streammetrics_estimated_recall") == sm.estimate(scores, reference, threshold=0.3)["recall"]
    assert value("streammetrics_drift_psi") == scores.drift(reference)["psi"] and value("streammetrics_rows") == 0
    assert value("streammetrics_alert_status", {"alert": "psi>0.25", "status": "firing"}) == 1
    assert len([*registry.restricted_registry(["streammetrics_estimated_f1"]).collect()]) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DriftAlert([0.1, 0.2]), "reference is a list"),
        (lambda: DriftAlert(sm.Distribution()), "no rows"),
        (lambda: DriftAlert(sm.Mean().update(1)), "one Distribution or Curves"),
        (lambda: DriftAlert(sm.Curves().update([0, 1, 2], np.eye(3))), "one binary score"),
        (lambda: DriftAlert(USUAL, "kl"), "measure"),
        (lambda: DriftAlert(USUAL, above=-1), "above"),
        (lambda: DriftAlert(USUAL).check(sm.Curves()), "one Distribution"),
        (lambda: Collector(USUAL, reference=USUAL), "scores of a Monitor"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(sm.InputError, match=message):
        make()
