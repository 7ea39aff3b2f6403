"""What the live page says, without a browser."""

import html
import os
import re
import time
from argparse import Namespace
from unittest import mock

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli.gates import parse_gate
from streammetrics.cli.live import Place
from streammetrics.cli.live.scale import Scale
from streammetrics.cli.served import Served
from streammetrics.monitor import Monitor

HOUR = 3600


MATRIX = sm.ConfusionMatrix(threshold=0.5)


def hourly(path, metric=MATRIX, tz=None, **settings):
    return Monitor(path, sm.Window(sm.GroupBy(metric), "1h", tz=tz), **settings)


def log(monitor, hours_ago, by="DE", wrong=0.0, size=100, labelled=True, positives=True, model=None):
    ids = [f"{hours_ago} {by} {row}" for row in range(size)]
    truth = np.arange(size) % 2 * positives
    scores = np.where(np.arange(size) < wrong * size, 0.8 - 0.6 * truth, 0.2 + 0.6 * truth)
    monitor.log_predictions(ids, scores, time=time.time() - hours_ago * HOUR, by=by, model=model)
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


def drawn(source, **place):
    """The blocks of the page, by their titles up to the first comma."""
    with mock.patch("streammetrics.cli.live.page.document") as document:
        source.page(Place(**place))
    return {block.title.partition(",")[0]: block for block in document.call_args.args[1]}


def table(block):
    return [[getattr(cell, "text", cell) for cell in row] for row in block.rows]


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
    np.testing.assert_equal(drawn(served(path, "recall<0.5"))["recall"].series[0].values, [1, np.nan, 1, 1])
    ticks = re.findall(r'text-anchor="end">([\d.]+)<', served(path).page(Place()).partition("Traffic")[0])
    assert ticks and max(map(float, ticks)) == 1


@pytest.mark.parametrize("panes", [1, 100, 700, 9000])
@pytest.mark.parametrize(("width", "step"), [(12, 300), (1, 7), (24, 3600), (31, 60), (10_080, 60)])
def test_points_cover_the_range_and_are_few(width, step, panes):
    spans = (scale := Scale.of(1003, 1002 + panes, step * 10**6, width)).spans()
    assert all(not first % scale.gap for first, _ in spans) and width <= scale.width <= 12 * scale.gap
    covered = [pane for first, last in spans for pane in range(first, last + 1)]
    assert len(spans) <= 121 and set(covered) >= set(range(1003, 1003 + panes)) and max(covered) == 1002 + panes


def test_a_refresh_shows_what_a_new_page_would(path):
    monitor = hourly(path)
    for hour in range(4):
        log(monitor, hour)
    source = served(path, "accuracy<0.9")
    before = drawn(source)["accuracy"].series[0].values
    monitor.log_labels([f"2 DE {row}" for row in range(100)], [1] * 100, replace=True)
    assert before == [1, 1, 1, 1] and drawn(source)["accuracy"].series[0].values == [1, 0.5, 1, 1]
    assert "Windows in this range had accuracy<0.9" in read(source)[1]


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


def test_a_banner_gives_its_evidence(path):
    monitor = hourly(path)
    for hour in range(3):
        log(monitor, hour)
    log(monitor, 0, "rare", size=2)
    banner = drawn(served(path, "accuracy<0.9"))["accuracy<0.9"]
    assert banner.word == "ok"
    assert re.search(r"Judged up to .* UTC\. The last label came at .* ago\. Not judged: rare\.$", banner.detail)


@pytest.mark.parametrize("metric", [MATRIX, sm.Jackknife(MATRIX)], ids=["plain", "jackknife"])
def test_the_better_model_is_named_over_the_time_when_both_ran(path, metric):
    monitor, models = hourly(path, metric), {"v1": metric.empty(), "v2": metric.empty()}
    for hour in range(4, 8):
        log(monitor, hour, model="v1")  # easy hours, before there was a second model
    for hour in range(4):
        for model, wrong in {"v1": 0.3, "v2": 0.2}.items():
            log(monitor, hour, wrong=wrong, model=model)
    models = {name: monitor.snapshot(model=name).history()[-4:] for name in models}
    totals = [sum(window.total() for *_, window in own) for own in models.values()]
    expected = sm.compare(*totals, paired=metric is not MATRIX)["accuracy"]
    blocks = drawn(source := served(path, "accuracy<0.75"), range="all")
    difference = blocks["v2 against v1"]
    assert table(difference)[0] == ["accuracy", 0.7, 0.8, expected.difference, (expected.low, expected.high), "v2"]
    assert ("paired on the same 400 rows" in difference.title) == (metric is not MATRIX)
    assert [(line.name, line.values[-1]) for line in blocks["accuracy by model"].series] == [("v1", 0.7), ("v2", 0.8)]
    assert "v2 is better than v1: its accuracy is higher by 0.1000" in read(source)[1]
    assert drawn(source, model="v2")["accuracy"].series[0].values[-1] == 0.8


def test_a_canary_with_other_rows_is_not_paired_and_a_tie_names_nobody(path):
    monitor = hourly(path, sm.Jackknife(MATRIX))
    log(monitor, 0, "DE", wrong=0.2, size=1000, model="live")
    log(monitor, 0, "FR", wrong=0.18, model="canary")
    words = read(served(path))[1]
    assert "Neither canary nor live is clearly better" in words and "100 and 1,000 rows, not paired" in words
    assert "have no labelled rows of the same time" in read(served(path), group='"FR"')[1]


@pytest.fixture
def phones(path):
    """Android has been bad for the last two of twelve hours."""
    monitor = hourly(path)
    for hour in range(12):
        for country, size in {"DE": 100, "FR": 200}.items():
            for system in ("android", "ios"):
                wrong = 0.5 if system == "android" and hour < 2 else 0.02 * (country == "FR")
                log(monitor, hour, {"country": country, "os": system}, wrong, size)
    return monitor


def test_groups_go_by_one_dimension_and_follow_the_range(path, phones):
    source, by_os = served(path, "accuracy<0.9"), phones.snapshot().total().rollup("os")
    assert re.search(r"Where: (os = )?android\.", read(source)[1])
    rows = table(drawn(source, range="all", by="1")["accuracy by os"])
    assert [row[:4] for row in rows] == [
        [key, 3600, by_os[key].accuracy(), by_os[key].interval("accuracy")] for key in ("android", "ios")
    ]
    assert table(drawn(source, range="2h", by="1")["accuracy by os"])[0][:3] == ["android", 600, 0.5]
    rows = table(drawn(source, range="all")["accuracy by country / os"])
    assert [row[0] for row in rows] == ["FR / android", "DE / android", "FR / ios", "DE / ios"]


@pytest.mark.parametrize(
    ("place", "rows", "title"),
    [({"by": "1", "group": '"android"'}, 300, "os = android"), ({"group": '["DE", "android"]'}, 100, "DE / android")],
)
def test_the_page_of_a_group_has_its_own_counts(path, phones, place, rows, title):
    blocks = drawn(source := served(path), range="all", **place)
    assert f"{title} over time" in blocks and blocks["accuracy"].series[0].values[-1] == 0.5
    assert set(blocks["Predictions"].series[0].values[:-1]) == {rows}
    assert f"Of its {rows} predictions, {rows} have a label" in read(source, **place)[1]


def test_a_dimension_drifts_from_its_own_part_of_the_reference(path, tmp_path):
    monitor, reference, rng = hourly(path), sm.GroupBy(sm.Distribution()), np.random.default_rng(0)
    for system, before, now in [("android", (2, 8), (8, 2)), ("ios", (8, 2), (8, 2))]:
        for country in ("DE", "FR"):
            by = {"country": country, "os": system}
            reference.update(rng.beta(*before, 1000), by=by)
            monitor.log_predictions([f"{by} {row}" for row in range(1000)], rng.beta(*now, 1000), by=by)
    reference.save(tmp_path / "reference.sm")
    source = served(path, reference=str(tmp_path / "reference.sm"))
    android, ios = (drawn(source, by="1", group=key)["Drift by psi"].series[0].values[-1] for key in ("android", "ios"))
    assert android > 1 and ios < 0.05


def test_of_many_groups_the_table_keeps_the_one_that_is_surely_bad(path):
    monitor = hourly(path)
    monitor.log_predictions(range(150), [0.9] * 150, by=[f"tiny {at}" for at in range(150)])
    monitor.log_labels(range(150), [0] * 150)
    log(monitor, 0, "large", wrong=0.5, size=1000)
    log(monitor, 0, "good", size=5000)
    rows = table(drawn(served(path, "accuracy<0.9"))["accuracy by group"])
    assert len(rows) == 100 and rows[-1][0] == "large" and [row[2] for row in rows] == [0] * 99 + [0.5]


def test_long_names_stay_distinct_and_the_matrix_is_shown_once(path):
    monitor, names = hourly(path), [f"{'a' * 50} {middle} {'z' * 50}" for middle in ("north", "south")]
    for name in names:
        log(monitor, 0, name, wrong=0.5)
    blocks = drawn(served(path, "accuracy<0.9"))
    assert [row[0] for row in table(blocks["accuracy by group"])] == names
    assert all(name in read(served(path, "accuracy<0.9"))[1].partition("Firing for")[2] for name in names)
    assert served(path).page(Place()).lower().count("<figcaption>confusion") == 1


def test_traffic_that_stops_falls_to_zero(path):
    monitor = hourly(path)
    for hour in range(4, 8):
        log(monitor, hour)
    np.testing.assert_equal(drawn(served(path))["Predictions"].series[0].values, [100] * 4 + [0] * 3 + [np.nan])


def test_times_are_local(path):
    monitor = Monitor(path, sm.Window(MATRIX, "1d", tz="Europe/Berlin"))
    monitor.log_predictions(range(80), [0.9] * 80, time=[1_711_800_000, 1_711_886_400] * 40)  # around summer time
    monitor.log_labels(range(80), [1] * 80)
    blocks = drawn(source := served(path, "accuracy<0.9"))
    assert [end.isoformat() for end in blocks["accuracy"].series[0].x] == [
        "2024-03-31T00:00:00+01:00",
        "2024-04-01T00:00:00+02:00",
    ]
    assert "It is 2024-03-31 00:00 CET to 2024-04-01 00:00 CEST." in read(source)[1]


def test_groups_inside_a_collection_and_the_key_of_one_group(path):
    metrics = sm.Collection({"all": sm.LogLoss(), "by": sm.GroupBy(MATRIX)})
    monitor = Monitor(path, sm.Window(metrics, "1h"))
    log(monitor, 0, "DE")
    log(monitor, 0, "FR", wrong=0.5)
    source = served(path, "by/FR/accuracy<0.9", "all/log_loss>9")
    blocks = drawn(source)
    assert [(line.name, line.values) for line in blocks["by/accuracy"].series] == [("all rows", [0.75]), ("FR", [0.5])]
    assert [row[0] for row in table(blocks["by/accuracy by group"])] == ["FR", "DE"] and "all/log_loss" in blocks
    assert drawn(source, group='"DE"')["by/accuracy"].series[0].values == [1]


def test_a_group_with_no_labels_is_listed_last_and_has_a_page(path):
    monitor = hourly(path)
    log(monitor, 0)
    log(monitor, 0, "AT", labelled=False)
    assert [row[:2] for row in table(drawn(served(path))["accuracy by group"])] == [["DE", 100], ["AT", 0]]
    assert "Of its 100 predictions, 0 have a label" in read(served(path), group='"AT"')[1]


@pytest.mark.parametrize(
    ("metric", "rule", "pred"),
    [
        (sm.Regression(), "mae>0.1", [0.5, 2.5, 2.0]),
        (sm.ConfusionMatrix(), "recall/2<0.9", [0, 1, 1]),
        (sm.Jackknife(sm.Curves(), 32), "roc_auc<0.9", np.eye(3)[[0, 2, 1]]),
    ],
)
def test_every_page_of_other_tasks_is_drawn(path, metric, rule, pred):
    monitor, rows = hourly(path, metric), np.arange(360)
    for model in ("a", "b"):
        by, when = (rows % 2, np.where(rows % 4 < 2, "x", None)), time.time() - rows // 120 * 2 * HOUR
        monitor.log_predictions(rows, np.array(pred)[rows % 3], by=by, time=when, model=model)
    monitor.log_labels(rows, rows % 3)
    source, key = served(path, rule), re.split("[<>]", rule)[0]
    for where in [{}, {"by": "1"}, {"by": "1", "group": "null"}, {"group": '[0, "x"]', "model": "b"}, {"by": "7"}]:
        assert (
            read(source, **where)[0].startswith("FIRING") and {key, f"{key} by model"} <= drawn(source, **where).keys()
        )
    assert ("may be too narrow" in read(source, group='[0, "x"]')[1].partition("in detail")[0]) == (key == "roc_auc")
    assert "no rows in this range" in read(source, group='{"a": [1]}')[1]
