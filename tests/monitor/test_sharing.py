"""Many writers at once, in each store."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.storage import ledger
from streammetrics.monitor.writing import compaction
from streammetrics.monitor.writing import writer as writing

from .streams import (
    FORK,
    START,
    counts,
    finished,
    label,
    one_pass,
    plain,
    predict,
    started,
    stream,
    template,
)


def test_writers_and_a_server_that_are_killed_give_the_bytes_of_one_pass(place, monkeypatch, request):
    server = request.getfixturevalue("server") if isinstance(place, str) else None
    monkeypatch.setattr(compaction, "_ROOM", 2000)  # so that some die in the middle of a fold
    rng, rows = np.random.default_rng(0), stream(12_000)
    expected = one_pass(template(), rows).to_bytes()
    calls = [(log, part) for log in (predict, label) for part in np.split(rng.permutation(12_000), 120)]
    calls = [calls[at] for at in rng.permutation(240)]
    monitor, acknowledged = Monitor(place, template()), FORK.RawArray("i", 4)
    predict(monitor, rows, slice(500))
    label(monitor, rows, slice(500))
    monitor.snapshot().to_bytes(), monitor.scores().to_bytes()  # loads every kernel before the forks

    def write(writer):
        while todo := calls[writer::4][acknowledged[writer] :]:
            try:
                todo[0][0](monitor, rows, todo[0][1])
                acknowledged[writer] += 1
            except ConnectionError:
                time.sleep(0.05)

    writers, kills, crashes = [started(write, writer) for writer in range(4)], 0, [30, 120] if server else []
    while min(acknowledged) < 60 and (kills < 40 or crashes):
        time.sleep(rng.random() * 0.04)
        if crashes and sum(acknowledged) >= crashes[0]:
            del crashes[0]
            server.kill()
            server.start()
        elif kills < 40:
            writer = rng.integers(4)
            writers[writer].kill()
            writers[writer].join()
            assert writers[writer].exitcode in (0, -signal.SIGKILL)
            kills += acknowledged[writer] < 60
            writers[writer] = started(write, writer)
        assert not any(writer.exitcode for writer in writers)
    assert finished(*writers) and kills >= 5 and not crashes
    assert Monitor(place).snapshot().to_bytes() == expected
    scores = sm.Window(sm.GroupBy(sm.Distribution()), "1h", step="30m").update(rows.scores, time=rows.time, by=rows.by)
    assert monitor.scores() == scores
    assert counts(monitor).keys() == {"joined", "duplicates"} and counts(monitor)["joined"] == 12_000


def test_writers_of_the_same_ids_in_other_orders_never_deadlock(place, monkeypatch):
    """With new groups, folds and evictions going on. PostgreSQL would end a deadlock with an error."""
    monkeypatch.setattr(compaction, "_ROOM", 1000)
    monkeypatch.setattr(writing, "_ROWS_BETWEEN_UPKEEP", 100)
    rows, window = stream(1500, hours=6), template("2h")
    rows.by = np.arange(1500) // 100
    Monitor(place, window)

    def write(writer):
        monitor, rng = Monitor(place), np.random.default_rng(writer)
        for part in np.split(np.arange(1500), 15):
            (predict if writer % 2 else label)(monitor, rows, rng.permutation(part))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert Monitor(place).snapshot() == one_pass(window, rows)
    assert counts(Monitor(place)) == {"joined": 1500, "duplicates": 3000}


def test_racing_writers_cannot_pass_a_limit(place, monkeypatch):
    monkeypatch.setitem(ledger._LIMITS, "groups", (10, ""))
    Monitor(place, plain(sm.GroupBy(sm.ConfusionMatrix())))

    def write(writer):
        monitor = Monitor(place)
        for name in range(writer, 24, 4):
            with suppress(sm.InputError):
                monitor.log_predictions(name, 1, by=name, time=START)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert counts(Monitor(place)) == {"pending_predictions": 10}


def test_a_long_call_is_refused_whole(place, monkeypatch):
    monkeypatch.setitem(ledger._LIMITS, "groups", (2, ""))
    monitor, size = Monitor(place, plain(sm.GroupBy(sm.LogLoss()))), writing.WHOLE_CALL + 1
    with pytest.raises(sm.InputError, match="over 2 groups"):
        monitor.log_predictions(range(size), [0.5] * size, by=[0] * (size - 2) + [1, 2])
    with pytest.raises(sm.InputError, match="not a probability"):
        monitor.log_predictions(range(size), [0.5] * (size - 1) + [2], by=0)
    assert counts(monitor) == {}
    monitor.log_predictions([*range(size - 1), 0], [0.5] * size, by=0)
    assert counts(monitor) == {"pending_predictions": size - 1, "duplicates": 1}


def test_processes_that_race_to_make_the_monitor(place):
    barrier, rows = FORK.Barrier(6), stream(60)
    expected = one_pass(template(), rows)

    def write(writer):
        barrier.wait()
        (label if writer % 2 else predict)(Monitor(place, template()), rows, slice(writer // 2, None, 3))

    assert finished(*[started(write, writer) for writer in range(6)])
    assert Monitor(place).snapshot() == expected


def test_threads_share_a_monitor_while_children_are_forked(place):
    monitor, rows = Monitor(place, template()), stream(400)
    expected = one_pass(template(), rows)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(predict, monitor, rows, at) for at in range(400)]
        children = [started(label, monitor, rows, slice(at, None, 5)) for at in range(5)]
        assert not any(future.result() for future in futures)
    assert finished(*children) and monitor.snapshot() == expected
