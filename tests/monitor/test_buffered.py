import datetime as dt
import queue
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage import ledger
from streammetrics.monitor.writing import buffered

from .streams import (
    START,
    counts,
    eventually,
    finished,
    label,
    one_pass,
    plain,
    predict,
    running,
    started,
    stream,
    template,
)
from .test_join import KINDS


def test_rows_and_batches_from_many_threads(place):
    monitor, rows = Monitor(place, template()), stream(1200)
    parts = [*range(1000), slice(1000, 1100), slice(1050, 1200)]
    with monitor.buffered("10ms", max_rows=200) as log, ThreadPoolExecutor(3) as pool:
        for done in [pool.submit(send, log, rows, part) for part in parts for send in (label, predict)]:
            done.result()
    assert monitor.snapshot() == one_pass(template(), rows) and counts(monitor) == {"joined": 1200, "duplicates": 100}
    with pytest.raises(ValueError, match="closed"):
        log.log_labels(1, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_row(path, kind):
    metric, truth, pred = KINDS[kind]
    monitor = Monitor(path, plain(metric))
    with monitor.buffered("1h") as log:
        for at in range(12):
            log.log_predictions(at, pred[at], time=START)
            log.log_labels(at, truth[at])
    assert monitor.snapshot() == plain(metric).update(truth, pred, time=START)


def test_rows_like_an_earlier_one_skip_the_general_check(path, monkeypatch):
    window, scores = plain(sm.GroupBy(sm.Jackknife(sm.LogLoss()))), np.zeros(3)
    monitor, expected, moment = Monitor(path, window), window.empty(), dt.datetime.fromtimestamp(START, dt.UTC)
    with monitor.buffered("1h") as log:
        for at in range(6):
            scores[:], name, by = np.roll([0.5, 0.3, 0.2], at), uuid.UUID(int=at), {"city": "Köln", "floor": at}
            log.log_predictions(name, scores, 0.5 + at, time=moment, by=by, unit=at // 2)
            log.log_labels(name, 0)
            log.log_labels(name, at % 3, replace=True)
            expected.update(at % 3, scores, 0.5 + at, time=moment, by=by, unit=at // 2)
            monkeypatch.setattr(buffered, "LogCall", None)
    assert monitor.snapshot() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: log.log_predictions("b", 1.5, 1.0, by="a"), "not a probability"),
        (lambda log: log.log_predictions("b", float("nan"), 1.0, by="a"), "NaN"),
        (lambda log: log.log_predictions("b", 0.5, -1.0, by="a"), "sample_weight"),
        (lambda log: log.log_predictions("\ud800", 0.5, 1.0, by="a"), "Unicode"),
        (lambda log: log.log_predictions("b", 0.5, 1.0, by=7), "type of keys"),
        (lambda log: log.log_labels("b", 2), "y_true row 0 is 2"),
    ],
)
def test_a_bad_call_is_refused_at_once(path, call, message):
    monitor = Monitor(path, template())
    with monitor.buffered("1h") as log:
        log.log_predictions("a", 0.5, 1.0, by="a")
        log.log_labels("a", 1)
        with pytest.raises(sm.InputError, match=message):
            call(log)
        assert counts(monitor) == {}
    assert counts(monitor) == {"joined": 1}


def test_a_row_has_the_time_of_its_call_and_the_thread_writes_it(place):
    monitor = Monitor(place, sm.Window(sm.Regression(), "50ms", keep="1h"))
    with monitor.buffered("500ms") as log:
        log.log_predictions(0, 1.0)
        before = time.time()
        log.log_predictions(1, 1.0)
        after = time.time()
        eventually(lambda: counts(monitor) == {"pending_predictions": 2})
        log.log_predictions(1, 1.0)
    start, end = (moment.timestamp() for moment in monitor.coverage()[-1][:2])
    assert start <= after and before - 0.25 <= end and counts(monitor)["duplicates"] == 1


def test_a_call_that_the_store_refuses_is_dropped_alone(place, monkeypatch):
    monkeypatch.setitem(ledger._LIMITS, "groups", (2, ""))
    monitor = Monitor(place, template())
    with monitor.buffered("1h") as log:
        for name, group in enumerate("abacab"):
            log.log_predictions(name, 0.5, by=group)
        with pytest.raises(sm.InputError, match=r"1 rows were refused.*over 2 groups"):
            log.flush()
    assert counts(monitor) == {"pending_predictions": 5}


def test_rows_stay_queued_while_the_store_is_away(path):
    monitor = Monitor(path, plain())
    with monitor.buffered("1h", max_rows=10) as log:
        path.rename(away := path.with_name("away"))
        log.log_labels(range(10), [1] * 10)
        with pytest.raises(FileNotFoundError):
            log.flush()
        with pytest.raises(queue.Full, match=r"not queued.*no such monitor"):
            log.log_labels(10, 1)
        away.rename(path)
    assert counts(monitor) == {"pending_labels": 10}


def test_a_full_queue_need_not_block(path):
    monitor = Monitor(path, plain())
    with monitor.buffered(max_rows=3, block=False) as log, monitor._store.writing():
        log.log_labels(range(3), [1] * 3)
        with pytest.raises(queue.Full):
            log.log_labels(3, 1)
    assert counts(monitor) == {"pending_labels": 3}
    with pytest.raises(PermissionError, match="read-only"):
        Monitor(path, read_only=True).buffered()


def test_a_forked_worker_has_a_queue_of_its_own(place):
    monitor = Monitor(place, plain())
    with monitor.buffered("1h") as log:
        log.log_labels("parent", 1)
        assert finished(started(lambda: (log.log_labels("child", 1), log.close())))
        assert counts(monitor) == {"pending_labels": 1}
    assert counts(monitor) == {"pending_labels": 2}


def test_the_queue_is_written_when_python_exits(path):
    monitor = Monitor(path, plain())
    code = "import sys, streammetrics.monitor as m; m.Monitor(sys.argv[1]).buffered('1h').log_labels(1, 1)"
    subprocess.run([sys.executable, "-c", code, path], check=True, timeout=120)
    assert counts(monitor) == {"pending_labels": 1}


_SERVICE = """
import itertools, os, signal, sys, time, streammetrics.monitor as m
{before}
log = m.Monitor(sys.argv[1]).buffered("1h")
{after}
for name in itertools.count():
    log.log_labels(name, 1)
    os.write(1, b"%d\\n" % (name + 1))
    time.sleep({pause} if name >= 499 else 0)
"""
_CHAINED = "old = signal.signal(15, lambda *given: (old(*given), time.sleep(0.5), sys.exit(7)))"


@pytest.mark.parametrize(
    ("before", "after", "pause", "status"),
    [
        ("", "", 100, -signal.SIGTERM),
        ("", "", 0, -signal.SIGTERM),
        ("signal.signal(15, lambda *_: sys.exit(7))", "", 100, 7),
        ("", _CHAINED, 100, 7),
    ],
    ids=["idle", "busy", "own handler", "own handler that calls the one before"],
)
def test_the_queue_is_written_on_sigterm(server, before, after, pause, status):
    monitor, code = Monitor(url := server.fresh_url(), plain()), _SERVICE.format(**locals())
    with running(sys.executable, "-c", code, url, stdout=subprocess.PIPE) as service:
        assert "500\n" in service.stdout
        service.terminate()
        if status < 0:
            service.terminate()  # as when its group gets the signal too
        accepted = int(["500", *service.stdout][-1])
        assert service.wait(60) == status
    assert accepted <= monitor.stats()["pending_labels"] <= accepted + 1


def test_closing_the_last_log_restores_the_default_handler(path):
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with Monitor(path, plain()).buffered():
        assert callable(signal.getsignal(signal.SIGTERM))
    assert signal.signal(signal.SIGTERM, before) is signal.SIG_DFL


def _log_and_return(monitor, log=None):
    log = log or monitor.buffered("1h")
    for name in range(500):
        log.log_labels(name, 1)


@pytest.mark.parametrize("inherits", [False, True])
def test_a_worker_that_ends_normally_writes_its_queue(place, inherits):
    monitor = Monitor(place, plain())
    with monitor.buffered("1h") as log:
        assert finished(started(_log_and_return, monitor, log if inherits else None))
    assert counts(monitor) == {"pending_labels": 500}


def test_models_and_ids_are_as_in_the_plain_calls(place):
    monitor, name = Monitor(place, plain()), uuid.UUID(int=0xABCDEF)
    with monitor.buffered("1h") as log:
        for at in [*range(4), name]:
            log.log_predictions(at, 1, time=START, model="v1")
            log.log_predictions(at, 0, time=START, model="v2")
            log.log_labels(str(at).upper(), 1)
        with pytest.raises(sm.InputError, match="model"):
            log.log_predictions(9, 1, time=START, model=["v1"])
    for model, pred in {"v1": 1, "v2": 0}.items():
        assert monitor.snapshot(model=model) == plain().update([1] * 5, [pred] * 5, time=START)


@pytest.mark.parametrize("tz", [None, "Asia/Tokyo"])
def test_times_are_as_in_the_plain_calls_on_a_host_that_is_not_on_utc(path, monkeypatch, tz):
    monkeypatch.setattr(time, "timezone", 8 * 3600)
    monitor, naive = Monitor(path, plain(tz=tz)), dt.datetime(2024, 5, 1, 12)
    aware = naive.replace(tzinfo=dt.timezone(dt.timedelta(hours=9)))
    with monitor.buffered("1h") as log:
        for at in range(3):
            log.log_predictions(at, 1, time=aware)
        for at in range(3, 6):
            with nullcontext() if tz else pytest.raises(sm.InputError, match="has no time zone"):
                log.log_predictions(at, 1, time=naive)
        log.log_predictions(6, 1)
        log.log_predictions(7, 1)
    first, *rest = monitor.coverage()
    assert (first.start, first.predictions) == (aware, 6 if tz else 3) and abs(
        rest[0].end.timestamp() - time.time()
    ) <= 3600
