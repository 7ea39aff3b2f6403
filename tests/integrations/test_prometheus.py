import argparse
import json
import math
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

import streammetrics as sm
from streammetrics.cli import serve
from streammetrics.cli.live import Place
from streammetrics.cli.served import Served
from streammetrics.integrations.prometheus import Collector
from streammetrics.monitor import Alert, Monitor
from streammetrics.monitor.alerts.health import KINDS

from ..monitor.conftest import server  # noqa: F401
from ..monitor.streams import START, eventually, fetch, label, one_pass, predict, running, serving, stream, template

ODD = '"quoted"\\ <b>\nnext'
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus and promtool")


def registered(source, **options):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(Collector(source, **options))
    return registry


def test_each_scrape_reads_afresh_and_undefined_is_nan():
    matrix = sm.ConfusionMatrix(threshold=0.5)
    value = registered(matrix, namespace="fraud").get_sample_value
    assert math.isnan(value("fraud_accuracy")) and value("fraud_rows") == 0
    matrix.update([0, 0, 0, 1], [0.1] * 4)
    assert value("fraud_accuracy") == 0.75 and value("fraud_recall") == 0
    assert math.isnan(value("fraud_precision")) and value("fraud_precision_macro") == 0.375


def test_names_and_cutoffs_become_labels():
    both = sm.Collection({"Model A": sm.TopK((1, 2)), "b/2": sm.ConfusionMatrix()}).update([1], [[0.5, 0.3, 0.2]])
    value = registered(both).get_sample_value
    assert value("streammetrics_accuracy", {"member": "Model A", "k": "2"}) == 1
    assert value("streammetrics_accuracy", {"member": "b/2"}) == 0
    assert registered(sm.Rolling(sm.Mean(), 1).update([1, 5])).get_sample_value("streammetrics_mean") == 5


def test_the_cap_keeps_the_largest_groups():
    by = np.repeat(np.arange(100), np.arange(100))
    registry = registered(sm.GroupBy(sm.Mean()).update(by, by=by), max_series=9)
    means = {s.labels["group"]: s.value for f in registry.collect() for s in f.samples if s.name.endswith("group_mean")}
    assert means == {"99": 99, "98": 98, "97": 97} and registry.get_sample_value("streammetrics_rows") == len(by)
    assert registry.get_sample_value("streammetrics_dropped_series") == 2 * 96


def test_groups_that_look_alike_stay_apart():
    registry = registered(sm.GroupBy(sm.Mean()).update([1, 2, 3], by=[None, "None", "\ud800"]))
    assert len(set(generate_latest(registry).split(b"\nstreammetrics_group_mean{")[1:])) == 3
    assert registry.get_sample_value("streammetrics_group_mean", {"group": "'None'"}) == 2


def test_mistakes_are_refused():
    for name, value in {"source": {}, "namespace": "my-model", "max_series": 0}.items():
        with pytest.raises(sm.InputError, match=f"^{name} "):
            Collector(**{"source": sm.Mean(), name: value})


@needs_prometheus
def test_promtool_passes_every_metric(tmp_path):
    kinds = [sm.ConfusionMatrix(pos_label=1), sm.LogLoss(), sm.TopK(1), sm.Curves(), sm.Calibration(), sm.Ranking()]
    groups = sm.GroupBy(sm.Collection({str(at): kind for at, kind in enumerate(kinds)}))
    groups.update([0, 1], [[0.4, 0.6]] * 2, by=[ODD, ""])
    for source in (groups, sm.Multilabel(), sm.Regression(), sm.Mean(), Monitor(tmp_path / "new.db", template())):
        subprocess.run(["promtool", "check", "metrics"], input=generate_latest(registered(source)), check=True)


RULES = Path(__file__).parents[2] / "examples/prometheus_rules.yml"


@contextmanager
def prometheus_on(address, folder):
    """Give a function that waits for a query to have an answer, from a real Prometheus with the example rules."""
    subprocess.run(["promtool", "check", "metrics"], input=fetch(f"{address}metrics"), text=True, check=True)
    job = {"job_name": "streammetrics", "static_configs": [{"targets": [address[7:-1]]}]}
    every = {"scrape_interval": "3s", "evaluation_interval": "1s"}
    (folder / "config.yml").write_text(
        json.dumps({"global": every, "scrape_configs": [job], "rule_files": [str(RULES)]})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        listen = f"127.0.0.1:{free.getsockname()[1]}"

    def answer(query):
        with suppress(OSError):  # it is still starting
            return json.loads(fetch(f"http://{listen}/api/v1/query?query={quote(query)}"))["data"]["result"]

    flags = "--config.file=config.yml", f"--web.listen-address={listen}", "--storage.tsdb.path=data"
    with running("prometheus", *flags, cwd=folder):
        yield lambda query: eventually(lambda: answer(query))


@needs_prometheus
def test_a_real_prometheus_scrapes_serve_and_answers_queries(tmp_path):
    monitor, rows = Monitor(tmp_path / "monitor.db", template()), stream(900)
    rows.by = np.where(rows.by == "DE", ODD, rows.by)
    predict(monitor, rows)
    label(monitor, rows, slice(None, None, 3))
    expected = one_pass(template(), rows, slice(None, None, 3)).current()
    with serving(tmp_path / "monitor.db") as address, prometheus_on(address, tmp_path) as answer:

        def value(query):
            return float(answer(query)[0]["value"][1])

        assert value("streammetrics_roc_auc") == expected.compute()["roc_auc"]
        assert value(f"streammetrics_group_log_loss{{group={json.dumps(ODD)}}}") == expected[ODD][sm.LogLoss].mean()
        assert value("sum(streammetrics_group_rows)") == expected.count
        assert value("streammetrics_label_coverage_ratio") == expected.count / sum(rows.time >= START + 7200)
        assert value("streammetrics_pending_predictions") == 600


@needs_prometheus
def test_the_example_rules_page_for_the_bad_model_of_a_postgresql_monitor(server, tmp_path):  # noqa: F811
    url, ids = server.fresh_url(), np.arange(1200)
    by = {"country": np.where(ids // 2 % 2, "FR", "DE"), "os": np.where(ids < 600, "android", "ios")}
    with Monitor(url, sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "1h", step="5m")) as monitor:
        monitor.log_predictions(ids, ids % 2, by=by, model="live")
        monitor.log_predictions(ids, np.where(ids < 600, 0, ids % 2), by=by, model="shadow")
        monitor.log_predictions(ids[:100], [2] * 100, by={"country": "JP", "os": "web"}, model="shadow")
        monitor.log_labels(ids, ids % 2)
    with serving(url, "--alert", "accuracy<0.9") as address, prometheus_on(address, tmp_path) as answer:
        (page,) = answer('ALERTS{alertname="ModelAlertFiring", alertstate="firing"}')
        assert (page["metric"]["model"], page["metric"]["alert"]) == ("shadow", "accuracy<0.9")
        assert [one["metric"]["where"] for one in answer("streammetrics_alert_where")] == ["android"]
        assert {one["metric"]["kind"] for one in answer('ALERTS{alertname="ModelFeedLosesRows"}')} == {"conflicts"}
        accuracies = {one["metric"]["model"]: float(one["value"][1]) for one in answer("streammetrics_accuracy")}
        assert accuracies == {"live": 1, "shadow": 0.75}


def test_every_kind_of_problem_has_an_example_rule():
    assert {*KINDS} == {kind for kinds in re.findall(r'kind=~?"(.*?)"', RULES.read_text()) for kind in kinds.split("|")}


def test_models_share_the_cap_and_keep_their_label(tmp_path):
    monitor, ids = Monitor(tmp_path / "monitor.db", sm.Window(sm.GroupBy(sm.LogLoss()), "1h")), np.arange(100)
    for model in ("a", "b"):
        monitor.log_predictions(ids, [0.5] * 100, by={"model": ids % 10}, model=model)
    monitor.log_labels(ids, ids % 2)
    registry = registered(monitor, max_series=20)
    shown = [s for family in registry.collect() for s in family.samples if "group" in s.labels]
    assert 0 < len(shown) < 20 and registry.get_sample_value("streammetrics_joined_rows_total") == 200
    assert registry.get_sample_value("streammetrics_group_rows", {"model": "b", "group": "0", "by_model": "0"}) == 10


@pytest.mark.parametrize(
    ("metric", "size", "are_shown"),
    [(sm.Curves(), 300, True), (sm.Curves(), 3, False), (sm.Regression(), 300, False)],
)
def test_estimates_need_enough_scores_of_a_classifier(tmp_path, metric, size, are_shown):
    monitor, scores = Monitor(tmp_path / "monitor.db", sm.Window(metric, "1h")), np.linspace(0, 1, 300)
    monitor.log_predictions(range(size), scores[:size])
    sm.Curves().update(np.random.default_rng(0).random(300) < scores, scores).save(tmp_path / "reference.sm")
    served = serving_here(tmp_path / "monitor.db", "--reference", tmp_path / "reference.sm")
    assert (b"streammetrics_estimated_accuracy" in served.metrics()) == are_shown
    assert ("estimated " in served.page(Place()).lower()) == are_shown


def serving_here(*arguments):
    serve.add_parser((parser := argparse.ArgumentParser()).add_subparsers())
    return Served(parser.parse_args(["serve", *map(str, arguments)]))


def test_serve_takes_one_unlucky_hour_on_the_bound_for_chance(tmp_path):
    """An hour like this comes about every two weeks. test_evidence.py counts the false alarms of a long stream."""
    path, ids, now = tmp_path / "monitor.db", np.arange(1000), time.time()
    monitor = Monitor(path, sm.Window(sm.ConfusionMatrix(), "1h", step="5m"))
    by_default, by_window = (
        serving_here(path, "--alert", "accuracy<0.9", *flags) for flags in ([], ["--false-alarm-every", "off"])
    )

    def fire_after(hours_ago, wrong):
        monitor.log_predictions(1000 * hours_ago + ids, (ids % 2) ^ (ids < wrong), time=now - 3600 * hours_ago)
        monitor.log_labels(1000 * hours_ago + ids, ids % 2)
        return [b'status="firing"} 1.0' in served.metrics() for served in (by_default, by_window)]

    assert fire_after(3, 100) == [False, False] and fire_after(2, 127) == [False, True]
    assert fire_after(1, 160) == [True, True]


def test_serve_names_the_group_of_a_rule(tmp_path):
    monitor, ids = Monitor(tmp_path / "db", sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "1h")), np.arange(400)
    monitor.log_predictions(ids, np.where(ids < 100, 0, ids % 2), by=np.where(ids < 100, "BR", "DE"))
    monitor.log_labels(ids, ids % 2)
    served = serving_here(tmp_path / "db", "--alert", "BR/accuracy<0.85")
    assert b'where="BR"} 1.0' in served.metrics() and "Where: BR" in served.page(Place())


def test_a_registry_can_pick_names_and_refuses_a_clash(tmp_path):
    monitor, registry = Monitor(tmp_path / "monitor.db", template()), CollectorRegistry()
    registry.register(Collector(monitor, alerts=[Alert("accuracy", below=0.9)]))
    predict(monitor, stream(300))
    label(monitor, stream(300))
    for name in {sample.name for family in registry.collect() for sample in family.samples}:
        assert {s.name for f in registry.restricted_registry([name]).collect() for s in f.samples} == {name}
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector(sm.Mean()))
    registry.register(Collector(sm.Mean(), namespace="latency"))


def test_each_named_dimension_is_a_label():
    by = {"Home Country": ["DE", None], "group": "a", "9": 1, "国": "x"}
    value = registered(sm.GroupBy(sm.Mean()).update([1, 2], by=by)).get_sample_value
    others = {"by_group": "a", "by_9": "1", "by_3": "x"}
    assert value("streammetrics_group_mean", {"group": "DE/a/1/x", "home_country": "DE", **others}) == 1
    assert value("streammetrics_group_mean", {"group": "None/a/1/x", "home_country": "", **others}) == 2


def stale_and_firing(path):
    """Its labels stopped after the first of its five hours."""
    monitor, rows = Monitor(path, template()), stream(3000, hours=5)
    rows.time += time.time() - rows.time[-1]
    predict(monitor, rows)
    label(monitor, rows, slice(600))
    alerts = {"low": Alert("accuracy", below=0.95), "very low": Alert("accuracy", below=0.1)}
    return registered(monitor, alerts=alerts), alerts["low"].check(monitor)


def test_alerts_health_and_traffic(tmp_path):
    registry, verdict = stale_and_firing(tmp_path / "monitor.db")
    samples = [sample for family in registry.collect() for sample in family.samples]
    assert [s.labels for s in samples if s.name.endswith(("alert_status", "health_problem")) and s.value] == [
        {"kind": "labels_stopped"},
        {"alert": "low", "status": "firing"},
        {"alert": "very low", "status": "unknown"},
    ]
    value = registry.get_sample_value
    assert value("streammetrics_alert_since_timestamp_seconds", {"alert": "low"}) == verdict.since.timestamp()
    assert value("streammetrics_alert_groups_firing", {"alert": "low"}) == 3
    assert value("streammetrics_predictions_total") == 3000 and 200 < value("streammetrics_recent_predictions") < 700


@pytest.mark.parametrize(
    ("alerts", "message"),
    [
        (0.9, "a list of alerts"),
        (["mean>1"], "a list of alerts"),
        ([Alert("maen", above=1)], "'maen' is not a key"),
        ([Alert("mean", above=1)] * 2, "two of one name"),
    ],
)
def test_alerts_that_do_not_fit_are_refused_at_the_start(alerts, message):
    with pytest.raises(sm.InputError, match=message):
        Collector(sm.Mean(), alerts=alerts)


@needs_prometheus
def test_the_example_rules_fire_on_what_we_export(tmp_path):
    rules, (registry, _) = RULES, stale_and_firing(tmp_path / "db")
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    subprocess.run(["promtool", "check", "metrics"], input=generate_latest(registry), check=True)
    lines = [line.rpartition(" ") for line in generate_latest(registry).decode().splitlines() if line[0] != "#"]
    series = [{"series": name, "values": f"{value}+0x200"} for name, _, value in lines if value != "NaN"]
    names = ("ModelAlertFiring", "ModelAlertUnknown", "ModelFeedStopped", "ModelMonitorDown")
    query = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "3h",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], check=True)
