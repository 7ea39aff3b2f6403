"""The file: opening it, sharing it, and what survives."""

import os
import re
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage import values

from .streams import FORK, counts, finished, label, one_pass, predict, started, stream, template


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
        (lambda path: (filled(path), run_sql(path, "PRAGMA user_version=4")), sm.FormatError, "version 4.*Upgrade"),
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
    monkeypatch.setattr("streammetrics.monitor.storage.sqlite.PATIENCE", 0.05)
    monitor = Monitor(path, template())
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError, match="can be made again"):
            monitor.log_labels(1, 1)
    monitor.log_labels(1, 1)
    assert counts(monitor) == {"pending_labels": 1}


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


def test_a_long_call_lets_other_writers_in(path):
    monitor, rows = Monitor(path, template()), stream(40_000)
    predict(monitor, rows)
    other, seen = Monitor(path), set()
    with ThreadPoolExecutor(1) as pool:
        long_call = pool.submit(label, monitor, rows)
        while not long_call.done():
            with other._store.writing() as transaction:
                seen.add(transaction.counts(["joined"], 0, 0)["joined"].get(0, [0])[0])
            time.sleep(0.002)
        long_call.result()
    assert len(seen - {0, 40_000}) >= 2 and monitor.snapshot() == one_pass(template(), rows)


def test_a_reader_leaves_nothing_in_the_folder_of_an_idle_monitor(path):
    """Files that another user's reader left there would stop the owner from writing."""
    filled(path)
    reader = Monitor(path, read_only=True)
    assert reader.snapshot().count == 1000 and reader.coverage() and list(path.parent.iterdir()) == [path]
    with Monitor(path) as owner:
        label(owner, stream(2000))
        assert reader.snapshot().count == 2000
    assert reader.snapshot().count == 2000 and list(path.parent.iterdir()) == [path]


def test_a_reader_of_an_idle_file_starts_again_if_it_changes(path):
    filled(path)
    answers = []

    def read(transaction):
        answers.append(transaction.counts(["joined"], 0, 0)["joined"][0][0])
        if len(answers) == 1:
            with Monitor(path) as owner:
                label(owner, stream(2000))
        return answers[-1]

    assert Monitor(path, read_only=True)._store.read(read) == 2000 and answers == [1000, 2000]


@pytest.mark.parametrize("put", [os.replace, shutil.copyfile])
def test_a_replaced_file_is_noticed(path, put):
    filled(path)
    reader, strict, other = Monitor(path, read_only=True), Monitor(path, template()), path.with_name("other.db")
    assert reader.snapshot().count == 1000
    for window in (template(), template("30d")):
        with Monitor(other, window, wait="1d") as monitor:
            predict(monitor, stream(2000, seed=1))
            label(monitor, stream(2000, seed=1), slice(1000))
        put(other, path)
        other.unlink(missing_ok=True)
        assert reader.snapshot() == one_pass(window, stream(2000, seed=1), slice(1000))
    with pytest.raises(sm.MergeError, match="other settings"):
        strict.log_labels(1, 1)
    path.unlink()
    with pytest.raises(FileNotFoundError, match="no such monitor"):
        reader.stats()


def test_other_errors_of_sqlite_give_their_own_cause(path, monkeypatch):
    filled(path)
    run_sql(path, "CREATE TRIGGER odd BEFORE INSERT ON halves BEGIN SELECT raise(ABORT, 'an odd cause'); END")
    with pytest.raises(OSError, match="SQLite reports: an odd cause"):
        Monitor(path).log_labels(-1, 1)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(ImportError, match=r"needs SQLite 3\.24"):
        Monitor(path)


def test_no_statement_numbers_its_parameters():
    """Python 3.12.3 takes ?1 for a name, and warns."""
    sources = [file.read_text() for file in Path(values.__file__).parent.glob("*.py")]
    assert any("?" in source for source in sources) and not any(re.search(r"\?\d", source) for source in sources)
