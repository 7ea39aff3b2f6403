"""The file: opening it, sharing it, and what survives."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor, values, writing

from .streams import counts, label, one_pass, predict, stream, template

FORK = multiprocessing.get_context("fork")


def finished(*processes):
    for process in processes:
        process.join(60)
        process.kill()
    return all(process.exitcode == 0 for process in processes)


def started(target, *args):
    process = FORK.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def filled(path):
    with Monitor(path, template(), wait="1d") as monitor:
        predict(monitor, stream(2000))
        label(monitor, stream(2000), slice(1000))


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


def overwritten(path, start, data):
    filled(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:start] + data + whole[start + len(data) :] if data else whole[:start])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda path: path.write_text("id,label\n" * 100), sm.FormatError, "not a monitor's file"),
        (lambda path: path.write_text("x"), sm.FormatError, "not a monitor's file"),
        (lambda path: template().save(path), sm.FormatError, "not a monitor's file"),
        (lambda path: run_sql(path, "CREATE TABLE t (x)"), sm.FormatError, "not a monitor's file"),
        (lambda path: run_sql(path, "PRAGMA journal_mode=WAL; CREATE TABLE t (x)"), sm.FormatError, "not a monitor"),
        (lambda path: overwritten(path, 30_000, b""), sm.FormatError, "damaged"),
        (lambda path: overwritten(path, 16 * 4096, b"\xff" * 8192), sm.FormatError, "damaged"),
        (lambda path: (filled(path), run_sql(path, "DELETE FROM facts")), sm.FormatError, "damaged"),
        (lambda path: (filled(path), run_sql(path, "PRAGMA user_version=3")), sm.FormatError, "version 3.*Upgrade"),
        (lambda path: Monitor(path, template("9d"), wait="1d").close(), sm.MergeError, "keep is None here and '9d'"),
        (lambda path: Monitor(path, template()).close(), sm.MergeError, "wait is '1d' here and '7d'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_left_untouched(path, make, error, message):
    make(path)
    before = path.read_bytes()
    with pytest.raises(error, match=message):
        Monitor(path, template(), wait="1d")
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_changed_byte_in_the_joined_rows_is_noticed(path):
    filled(path)
    path.write_bytes(path.read_bytes().replace(b'"1 AA', b'"1 AQ'))
    with pytest.raises(sm.FormatError, match=r"monitor\.db is damaged"):
        Monitor(path).snapshot()


def test_nothing_is_made_without_a_fit_template(path):
    with pytest.raises(FileNotFoundError, match="no such monitor"):
        Monitor(path)
    with pytest.raises(OSError, match="folder"):
        Monitor(path / "inside.db", template())
    for unfit in (sm.LogLoss(), sm.Window(sm.Mean(), "1h"), sm.GroupBy(sm.Window(sm.LogLoss(), "1h"))):
        with pytest.raises(sm.InputError, match="A Monitor"):
            Monitor(path, unfit)
    assert not path.exists()


def test_read_only(path):
    filled(path)
    before, monitor = path.read_bytes(), Monitor(path, read_only=True)
    with pytest.raises(PermissionError, match="read-only"):
        monitor.log_labels(1500, 1)
    assert monitor.snapshot().count == 1000 and path.read_bytes() == before


def test_a_writer_that_gets_no_turn_times_out_and_can_try_again(path, monkeypatch):
    monkeypatch.setattr("streammetrics.monitor.sqlite.PATIENCE", 0.05)
    monitor = Monitor(path, template())
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError, match="can be made again"):
            monitor.log_labels(1, 1)
    monitor.log_labels(1, 1)
    assert counts(monitor) == {"pending_labels": 1}


def test_a_file_of_schema_version_1_opens_and_goes_on(path, clock):
    """It has folded and unfolded cells, expired rows, and halves of both sides that wait."""
    shutil.copy(Path(__file__).with_name("version_1.db"), path)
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


def version_1_rows():
    """Nothing in them may depend on a random generator or on the CPU."""
    rows, n = stream(200), np.arange(200)
    rows.scores, rows.labels = (n * 37 % 10 / 10).astype(np.float32), n * 11 % 7 % 2
    rows.time, rows.by = 1_700_000_000 + n * 50, np.array(["DE", "FR"])[n % 2]
    return rows


def version_1_pass(part):
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.3), sm.Curves())
    return one_pass(sm.Window(sm.GroupBy(metrics), "1h", step="30m", keep="2h"), version_1_rows(), part)


def test_killed_writers_that_resend_give_the_bytes_of_one_pass(path, monkeypatch):
    monkeypatch.setattr(writing, "_ROOM", 2000)  # so that some die in the middle of a fold
    rng, rows = np.random.default_rng(0), stream(20_000)
    expected = one_pass(template(), rows).to_bytes()
    calls = [(log, part) for log in (predict, label) for part in np.split(rng.permutation(20_000), 200)]
    calls = [calls[at] for at in rng.permutation(400)]
    monitor, acknowledged = Monitor(path, template()), FORK.RawArray("i", 4)
    predict(monitor, rows, slice(500))
    label(monitor, rows, slice(500))
    monitor.snapshot().to_bytes()  # loads every kernel before the forks

    def write(writer):
        for log, part in calls[writer::4][acknowledged[writer] :]:
            log(monitor, rows, part)
            acknowledged[writer] += 1

    writers, kills = [started(write, writer) for writer in range(4)], 0
    while min(acknowledged) < 100 and kills < 60:
        time.sleep(rng.random() * 0.03)
        writer = rng.integers(4)
        writers[writer].kill()
        writers[writer].join()
        assert writers[writer].exitcode in (0, -signal.SIGKILL)
        kills += acknowledged[writer] < 100
        writers[writer] = started(write, writer)
    assert finished(*writers) and kills >= 10
    assert Monitor(path).snapshot().to_bytes() == expected
    assert counts(monitor).keys() == {"joined", "duplicates"} and counts(monitor)["joined"] == 20_000


def test_processes_that_race_to_make_the_file(path):
    barrier, rows = FORK.Barrier(6), stream(60)
    expected = one_pass(template(), rows)

    def write(writer):
        barrier.wait()
        (label if writer % 2 else predict)(Monitor(path, template()), rows, slice(writer // 2, None, 3))

    assert finished(*[started(write, writer) for writer in range(6)])
    assert Monitor(path).snapshot() == expected


def test_threads_share_a_monitor_while_children_are_forked(path):
    monitor, rows = Monitor(path, template()), stream(400)
    expected = one_pass(template(), rows)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(predict, monitor, rows, at) for at in range(400)]
        children = [started(label, monitor, rows, slice(at, None, 5)) for at in range(5)]
        assert not any(future.result() for future in futures)
    assert finished(*children) and monitor.snapshot() == expected


def test_a_full_disk_is_a_clear_error_and_loses_nothing_acknowledged(path):
    resource, rows, acknowledged = pytest.importorskip("resource"), stream(20_000), FORK.RawValue("i")
    monitor = Monitor(path, template())
    label(monitor, rows)

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) + 50_000, usual[1]))
        with pytest.raises(OSError, match=r"is full\. Earlier calls are safe"):
            for start in range(0, 20_000, 500):
                predict(monitor, rows, slice(start, start + 500))
                acknowledged.value += 500
        assert monitor.snapshot() == one_pass(template(), rows, slice(acknowledged.value))
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        predict(monitor, rows, slice(acknowledged.value, None))

    assert finished(started(fill)) and 0 < acknowledged.value < 20_000
    assert monitor.snapshot() == one_pass(template(), rows) and counts(monitor) == {"joined": 20_000}
