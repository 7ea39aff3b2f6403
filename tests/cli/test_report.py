"""The page that --html writes, and monitors as input to show and merge."""

import datetime as dt
import html
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.cli import report
from streammetrics.compose.group_views import WorstGroups
from streammetrics.monitor import Monitor

ROWS = "y,p,t\nfraud,0.9,0\nok,0.1,0\nfraud,0.2,0\nok,0.2,86400\n"


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<head>.*</head>|<[^>]*>", " ", page)).split())


def test_the_page_says_what_was_evaluated_and_covers_the_whole_file(run, tmp_path):
    flags = "--true y --proba p --pos-label fraud --threshold 0.3 --time t --window 1d --html page.html"
    before = dt.datetime.now(dt.UTC).date()
    assert run(f"eval {tmp_path}/rows.csv {flags}", rows_csv=ROWS).status == 0
    text = words(page := Path("page.html").read_text(encoding="utf-8"))
    assert text.startswith("rows.csv The model is right on 75.0% (95% interval: 30.1% to 95.4%) of the rows.")
    assert "would be right on 50.0%, so the model removes 50.0% of that rule's errors" in text
    assert "file rows.csv truth column y probability column p time column t positive class fraud threshold 0.3" in text
    assert any(f"this report {day}" in text for day in (before, dt.datetime.now(dt.UTC).date()))
    assert re.search(r"Over time.*1970-01-02 to 1970-01-03 1 1.0000.*95% interval accuracy 0.7500", text)
    assert "undefined" in text and not re.search(r"\bnan\b", text) and tmp_path.name not in page


def test_a_page_of_no_rows_says_so(run):
    sm.GroupBy(sm.ConfusionMatrix()).save("empty")
    run("show empty --html page.html")
    assert words(Path("page.html").read_text(encoding="utf-8")).startswith("empty Warning: There are no rows")


@pytest.mark.parametrize(("others", "size"), [(300, 1), (300, 3), (3000, 30)])
def test_small_groups_cannot_crowd_out_a_real_one(others, size):
    rng = np.random.default_rng(0)
    by = ["real"] * 3000 + ["fine"] * 30_000 + [f"small {at // size}" for at in range(others * size)]
    right = rng.random(len(by)) < np.where(np.array(by) == "real", 0.55, 0.75)
    right[-30 * size :] &= size > 3
    groups = sm.GroupBy(sm.ConfusionMatrix()).update(np.ones(len(by), int), right, by=by)
    names = [name for name, _ in WorstGroups(groups).slices]
    assert len(names) <= 30 and "real" in (names if size == 30 else names[:1])


def test_large_groups_leave_room_for_a_small_bad_one():
    groups = sm.GroupBy(sm.Mean(better="lower")).update(np.ones(4000), by=np.arange(4000) % 40).update([9] * 20, by=99)
    assert re.search(r"the 30 worst of 41; those of under 30 rows come last(?s:.*)\n99 +20 +9.0", groups.report())


def test_any_metric_heads_a_page_and_nearly_all_is_not_all():
    assert "mean 100,001 Lower is better" in words(report.html(sm.Mean(better="lower").update([1, 200_001.4]), "", {}))
    nearly = sm.ConfusionMatrix().update([0, 1, 1], [0, 1, 0], [50_000, 49_999, 1])
    assert "accuracy 99.999" in words(report.html(nearly, "", {}))


@pytest.fixture
def snapshot(run):
    with closing(Monitor("live.db", sm.Window(sm.ConfusionMatrix(), "1h"))) as monitor:
        monitor.log_predictions([1, 2, 3], [1, 1, 0], time=time.time())
        monitor.log_labels([1, 2], [1, 0])
        return monitor.snapshot()


def test_show_and_merge_read_a_monitor_and_change_nothing(run, snapshot):
    before = Path("live.db").read_bytes()
    assert run("show live.db --json --save state --html page.html").metrics["accuracy"] == 0.5
    assert run("merge live.db state -o twice").status == 0
    assert (sm.load("state"), sm.load("twice")) == (snapshot, snapshot + snapshot)
    for command in (
        "merge live.db state -o live.db",
        "show live.db --save ./live.db",
        "show live.db --html live.db-wal",
    ):
        assert "Write to another file" in run(command).err
    assert Path("live.db").read_bytes() == before


def test_another_database_is_refused(run):
    with closing(sqlite3.connect("other.db")) as db:
        db.execute("create table t (a)")
    result = run("show other.db")
    assert result.status == 2 and "other.db" in result.err


@pytest.mark.parametrize(
    "command", ["show mysql://me:secret@/db", "show postgresql:/me:secret@/db", "merge mysql://me:secret@/db a -o b"]
)
def test_a_refused_url_is_not_repeated(run, command):
    result = run(command)
    assert result.status == 2 and "URL" in result.err and "secret" not in result.err
