import json
import math
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import quote

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

import streammetrics as sm
from streammetrics.integrations.prometheus import Collector
from streammetrics.monitor import Monitor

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
    for source, options in [({}, {}), (sm.Mean(), {"namespace": "my-model"}), (sm.Mean(), {"max_series": 0})]:
        with pytest.raises(sm.InputError):
            Collector(source, **options)


@needs_prometheus
def test_promtool_passes_every_metric(tmp_path):
    kinds = [sm.ConfusionMatrix(pos_label=1), sm.LogLoss(), sm.TopK(1), sm.Curves(), sm.Calibration(), sm.Ranking()]
    groups = sm.GroupBy(sm.Collection({str(at): kind for at, kind in enumerate(kinds)}))
    groups.update([0, 1], [[0.4, 0.6]] * 2, by=[ODD, ""])
    for source in (groups, sm.Multilabel(), sm.Regression(), sm.Mean(), Monitor(tmp_path / "new.db", template())):
        subprocess.run(["promtool", "check", "metrics"], input=generate_latest(registered(source)), check=True)


@needs_prometheus
def test_a_real_prometheus_scrapes_serve_and_answers_queries(tmp_path):
    monitor, rows = Monitor(tmp_path / "monitor.db", template()), stream(900)
    rows.by = np.where(rows.by == "DE", ODD, rows.by)
    predict(monitor, rows)
    label(monitor, rows, slice(None, None, 3))
    expected = one_pass(template(), rows, slice(None, None, 3)).current()
    with serving(tmp_path / "monitor.db") as address:
        subprocess.run(["promtool", "check", "metrics"], input=fetch(f"{address}metrics"), text=True, check=True)
        job = {"job_name": "monitor", "scrape_interval": "1s", "static_configs": [{"targets": [address[7:-1]]}]}
        (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        with socket.create_server(("127.0.0.1", 0)) as free:
            listen = f"127.0.0.1:{free.getsockname()[1]}"

        def answer(query):
            with suppress(OSError):  # it is still starting
                return json.loads(fetch(f"http://{listen}/api/v1/query?query={quote(query)}"))["data"]["result"]

        def value(query):
            return float(eventually(lambda: answer(query))[0]["value"][1])

        with running(
            "prometheus",
            "--config.file=config.yml",
            f"--web.listen-address={listen}",
            "--storage.tsdb.path=data",
            cwd=tmp_path,
        ):
            assert value("streammetrics_roc_auc") == expected.compute()["roc_auc"]
            assert value(f"streammetrics_group_log_loss{{group={json.dumps(ODD)}}}") == expected[ODD][sm.LogLoss].mean()
            assert value("sum(streammetrics_group_rows)") == expected.count
            assert value("streammetrics_label_coverage_ratio") == expected.count / sum(rows.time >= START + 7200)
            assert value("streammetrics_pending_predictions") == 600
