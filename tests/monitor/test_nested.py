"""Alerts, the collector and the live page on containers within containers."""

from prometheus_client import CollectorRegistry

import streammetrics as sm
from streammetrics.cli.live import LivePage, Place
from streammetrics.integrations.prometheus import Collector
from streammetrics.monitor import Alert, Monitor
from streammetrics.monitor.alerts.health import Feed


def test_groups_inside_a_collection_are_judged():
    metrics = sm.Collection({"all": sm.ConfusionMatrix(), "by": sm.GroupBy(sm.ConfusionMatrix())})
    truth, keys = [0, 1] * 150, ["a"] * 200 + ["b"] * 100
    reference = metrics.empty().update(truth, truth, by=keys)
    metrics.update(truth, [0, 1] * 100 + [1, 0] * 50, by=keys)
    assert Alert("by/accuracy", below=0.3).check(metrics).groups == ("b",)
    assert Alert("by/accuracy", reference=reference).check(metrics).groups == ("b",)
    assert not Alert("all/accuracy", below=0.3).check(metrics)


def test_rows_are_those_of_the_current_window():
    groups = sm.GroupBy(sm.Window(sm.Mean(), "1h")).update([1] * 50 + [5, 6], by="a", time=[0] * 50 + [1e5] * 2)
    (registry := CollectorRegistry()).register(Collector(groups))
    assert registry.get_sample_value("streammetrics_rows") == 2
    assert "too few rows to judge (2)" in Alert("mean", above=0).check(groups).reason


def test_an_alert_that_loses_its_interval_leaves_the_page_up(tmp_path):
    monitor = Monitor(tmp_path / "file", sm.Window(sm.Curves(), "1h"))
    monitor.log_predictions([1, 2], [0.2, 0.7], [1, 2], time=0)
    monitor.log_labels([1, 2], [0, 1])
    page = LivePage("", {"the rule": Alert("roc_auc", below=0.8)}).html([Feed(monitor._view())], Place(), [])
    assert "It cannot be judged" in page and "equal weights" in page
