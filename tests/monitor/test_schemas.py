"""Monitors that were made by released versions. They are never made again: a new schema gets a new file."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage import values
from streammetrics.monitor.storage.store import Entry

from .streams import START, counts, finished, label, one_pass, plain, predict, started, stream

VERSION_1 = Path(__file__).with_name("version_1.db")


def test_a_file_of_schema_version_1_opens_and_goes_on(path, clock):
    """It has folded and unfolded cells, expired rows, and halves of both sides that wait."""
    shutil.copy(VERSION_1, path)
    clock.now = 1_700_100_000
    monitor = Monitor(path)
    assert monitor.snapshot() == version_1_pass(slice(180))
    assert counts(monitor) == {"joined": 180, "pending_predictions": 10, "pending_labels": 10}
    predict(monitor, version_1_rows())
    label(monitor, version_1_rows())
    assert monitor.snapshot() == version_1_pass(slice(200))
    assert counts(monitor) == {"joined": 200, "duplicates": 380}


@pytest.mark.parametrize(
    ("item", "text"),
    [
        (-1, "1 " + "////" * 11),
        (256, "4 " + "AAEAAAABAAAAAQAA" * 11),
        (2**32, "8 " + "AAAAAAEAAAAAAAAAAQAAAAAAAAABAAAA" * 11),
    ],
)
def test_the_packed_integers_of_schema_version_1(item, text):
    assert values.packed([item] * 33) == text and values.unpacked(text) == [item] * 33


def test_reading_a_file_of_schema_version_1_changes_nothing(path, clock):
    shutil.copy(VERSION_1, path)
    clock.now = 1_700_100_000
    for monitor in (Monitor(path), reader := Monitor(path, read_only=True)):
        assert monitor.snapshot() == version_1_pass(slice(180)) and monitor.scores().count == 0
        assert counts(monitor) == {"joined": 180, "pending_predictions": 10, "pending_labels": 10}
    coverage = reader.coverage()
    assert path.read_bytes() == VERSION_1.read_bytes() and list(path.parent.iterdir()) == [path]
    label(Monitor(path), version_1_rows(), slice(5))
    assert version_of(path) == 3 and counts(reader)["duplicates"] == 5
    assert reader.snapshot() == version_1_pass(slice(180)) and repr(reader.coverage()) == repr(coverage)


def test_a_migration_that_is_killed_at_any_statement_loses_nothing(path, clock):
    clock.now = 1_700_100_000
    shutil.copy(VERSION_1, path)
    expected = Monitor(path).snapshot()

    def die_at(statement):
        monitor, statements = Monitor(path), itertools.count()
        monitor._store._connection()[0].execute("PRAGMA cache_size = 1")  # so that the log holds half-done work
        monitor._store._connection()[0].set_trace_callback(
            lambda _: next(statements) == statement and os.kill(os.getpid(), signal.SIGKILL)
        )
        label(monitor, version_1_rows(), 0)

    kills = 0
    while version_of(path) < 3:
        kills += not finished(started(die_at, 3 * kills))
        with Monitor(path, read_only=True) as monitor:
            assert monitor.snapshot() == expected and monitor.stats()["pending_predictions"] == 10
    predict(monitor := Monitor(path), version_1_rows())
    label(monitor, version_1_rows())
    assert kills > 10 and monitor.snapshot() == version_1_pass(slice(200))


def test_the_migration_mends_counts_and_lets_old_rows_be_corrected(path, clock):
    shutil.copy(VERSION_1, path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE waiting SET halves = -980")
    clock.now, monitor, rows = 1_700_100_000, Monitor(path), version_1_rows()
    rows.labels = 1 - rows.labels
    monitor.log_labels(rows.ids[:180], rows.labels[:180], replace=True)
    assert monitor.snapshot() == one_pass(monitor.snapshot(), rows, slice(180))
    assert counts(monitor) == {"joined": 180, "pending_predictions": 10, "pending_labels": 10, "corrected": 180}


def test_a_file_of_schema_version_2_opens_and_goes_on(path, clock):
    """It has named groups, units, scores, corrections that are folded and not, and default labels stored and due."""
    shutil.copy(VERSION_1.with_name("version_2.db"), path)
    clock.now, monitor, rows = 1_700_100_000, Monitor(path), version_1_rows()
    metrics = sm.Jackknife(sm.Collection(sm.ConfusionMatrix(threshold=0.3), sm.Curves()), buckets=8)
    window, scores = (sm.Window(sm.GroupBy(one), "1h", step="30m", keep="2h") for one in (metrics, sm.Distribution()))
    truth, by = np.where(rows.ids < 160, rows.labels, 0), {"country": rows.by}
    assert monitor.scores() == scores.update(rows.scores[:190], time=rows.time[:190], by={"country": rows.by[:190]})
    first = {"time": rows.time[:180], "by": {"country": rows.by[:180]}, "unit": rows.ids[:180]}
    assert monitor.snapshot() == window.empty().update(truth[:180], rows.scores[:180], **first)
    assert counts(monitor) == {
        "joined": 180, "pending_predictions": 10, "pending_labels": 10, "defaulted": 20, "corrected": 20
    }  # fmt: skip
    monitor.log_predictions(rows.ids[180:], rows.scores[180:], time=rows.time[180:], by={"country": rows.by[180:]})
    monitor.log_labels(rows.ids[160:], rows.labels[160:], replace=True)
    assert monitor.snapshot() == window.update(rows.labels, rows.scores, time=rows.time, by=by, unit=rows.ids)


def test_a_file_of_schema_version_3_opens_and_goes_on(path, clock):
    """It has two models, states and rows, a correction, evicted blocks, and halves of both sides that wait."""
    shutil.copy(VERSION_1.with_name("version_3.db"), path)
    clock.now, monitor, rows = 1_700_100_000, Monitor(path), version_1_rows()
    assert monitor.models() == ["default", "v2"] and monitor.snapshot(model="default") == version_1_pass(slice(180))
    assert counts(monitor) == {"joined": 360, "pending_predictions": 20, "pending_labels": 10, "corrected": 10}
    view = monitor._view("v2")
    assert view.traffic(0, 2**40).labels.sum() == monitor.snapshot(model="v2").count
    assert (view.activity.predictions.sum(), view.delays.labels.sum()) == (190, 180)
    monitor.log_predictions(rows.ids, rows.scores, time=rows.time, by=rows.by, model="v2")
    label(monitor, rows)
    assert monitor.snapshot(model="v2") == version_1_pass(slice(200))


def as_schema_2(place, entries):
    """Make a monitor whose tables, ledger and waiting entries are as schema 2 had them."""
    with Monitor(place, plain())._store.writing() as transaction:
        transaction.insert_entries(entries)
        transaction.set_fact("ledger", json.dumps({"marks": [], "form": {}, "has_rows": False, "in_use": {}}))
        waiting = Counter(
            (f"waiting {'predictions' if one.cell else 'labels'}", one.logged // 60_480_000) for one in entries
        )
        waiting |= {("halves", 0): len(entries), ("all predictions", 0): 1}
        transaction.add_counts({key: (count, 0) for key, count in waiting.items()})
        if isinstance(place, Path):
            transaction._run("PRAGMA user_version = 2")
        else:
            transaction._run("UPDATE streammetrics_monitors SET version = 2")
            for table in ("pieces", "score_pieces"):
                transaction._run(f"ALTER TABLE @{table} DROP COLUMN number")


@pytest.mark.parametrize("by_copy", [False, True])
def test_ids_that_wait_in_schema_2_meet_their_other_spellings(place, tmp_path, clock, by_copy):
    token, now, cell = "0A1B2C3D-0000-4000-8000-00000000ABCD", int(clock.now * 10**6), f"{START // 3600}||"
    predicted, known = ["7", 8, token, b"18446744073709551615", "07", "9", 10], [9, "10", "11"]
    entries = [Entry(name, now, cell, 1, 1) for name in predicted]
    as_schema_2(place, entries + [Entry(name, now, label_type="", label=1) for name in known])
    assert counts(Monitor(place, read_only=True)) == {"pending_predictions": 7, "pending_labels": 3}
    assert Monitor(place, read_only=True).snapshot().count == 0
    monitor = Monitor(place).copy_to(tmp_path / "copy.db") if by_copy else Monitor(place)
    monitor.log_labels([7, "8", token.lower(), 2**64 - 1], [1] * 4)
    monitor.log_predictions(11, 1, time=START)
    assert counts(monitor) == {"joined": 7, "pending_predictions": 1}
    assert monitor.snapshot() == plain().update([1] * 7, [1] * 7, time=START)
    assert (monitor._view().activity.labels.sum(), monitor.models()) == (7, ["default"])


@pytest.mark.parametrize("name", ["version_1.db", "version_2.db"])
def test_upkeep_folds_the_pieces_of_single_cells(path, clock, name):
    shutil.copy(VERSION_1.with_name(name), path)
    clock.now, monitor = 1_700_100_000, Monitor(path)
    before = monitor.snapshot(), monitor.scores()
    monitor.log_labels(-1, 0)
    with closing(sqlite3.connect(path)) as db:
        tags = db.execute("SELECT slice FROM pieces UNION SELECT slice FROM score_pieces").fetchall()
    assert all(tag.startswith("~") for (tag,) in tags) and (Monitor(path).snapshot(), Monitor(path).scores()) == before


def version_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def version_1_rows():
    """Nothing in them may depend on a random generator or on the CPU."""
    rows, n = stream(200), np.arange(200)
    rows.scores, rows.labels = (n * 37 % 10 / 10).astype(np.float32), n * 11 % 7 % 2
    rows.time, rows.by = 1_700_000_000 + n * 50, np.array(["DE", "FR"])[n % 2]
    return rows


def version_1_pass(part):
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.3), sm.Curves())
    return one_pass(sm.Window(sm.GroupBy(metrics), "1h", step="30m", keep="2h"), version_1_rows(), part)
