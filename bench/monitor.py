"""Logging to a Monitor, against bare inserts of the same ids with the same durability, and against its buffered log.

Then a month of history: the first reads of a fresh process, and logging, against version 0.2.2 and an empty monitor.
Those rows need the repository's history, and Linux for the peak memory.

The PostgreSQL rows need psycopg and the server's programs. A throwaway server is started with its default settings.
"""

import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from streammetrics.monitor import Monitor
from tests.monitor.server import Server, programs
from tests.monitor.streams import fetch

from .harness import Row, duration
from .monitor_history import METRICS, TEMPLATE
from .released import COMMIT, ROOT

BATCH, BATCHES, SINGLES = 1000, 50, 500
PENDING = (100_000, 1_000_000)
COUNTRIES = np.array(["DE", "FR", "GB", "JP", "US"])
DAYS, OLD = 30, "version 0.2.2"


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


@contextmanager
def sqlite():
    """Where to make a monitor, and by name the ways to insert bare rows."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(Path(folder, "bare.db"))) as db:
        for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "cache_size=-32768", "wal_autocheckpoint=8000"):
            db.execute(f"PRAGMA {pragma}")
        db.execute("CREATE TABLE rows (id PRIMARY KEY, time, score) WITHOUT ROWID")

        def insert(ids, scores):
            with db:
                rows = zip(ids, [time.time()] * len(ids), scores.tolist(), strict=True)
                db.executemany("INSERT INTO rows VALUES (?, ?, ?)", rows)

        yield Path(folder, "monitor.db"), {"bare SQLite inserts": insert}


@contextmanager
def postgres(server):
    """Likewise. One INSERT of two arrays is the quickest, and `executemany` the most usual."""
    import psycopg

    url = server.fresh_url()
    with psycopg.connect(url, autocommit=True) as db:
        for table in ("of_arrays", "of_rows"):
            db.execute(f'CREATE TABLE {table} (id text COLLATE "C" PRIMARY KEY, time timestamptz, score float8)')

        def arrays(ids, scores):
            given = "unnest(%b::text[], %b::float8[]) AS given (id, score)"
            db.execute(f"INSERT INTO of_arrays SELECT id, now(), score FROM {given}", (ids, scores.tolist()))

        def rows(ids, scores):
            with db.transaction():
                query = "INSERT INTO of_rows VALUES (%s, now(), %s)"
                db.cursor().executemany(query, zip(ids, scores.tolist(), strict=True))

        yield url, {"one bare INSERT of arrays": arrays, "executemany on a small table": rows}


def measure(store, opened, kind, ids, pending):
    """Each step logs new predictions and the labels of the oldest, so that `pending` rows always wait."""
    rng = np.random.default_rng(0)
    scores, by = rng.random(len(ids), np.float32), rng.choice(COUNTRIES, len(ids))
    labels, batched = (rng.random(len(ids)) < scores).astype(int), BATCH * BATCHES

    def singles(log, start):
        """The seconds of each call, by side."""
        times = {"prediction": [], "label": []}
        for old in range(start, start + SINGLES):
            new = pending + old
            times["prediction"].append(timed(log.log_predictions, ids[new], scores[new], by=by[new]))
            times["label"].append(timed(log.log_labels, ids[old], labels[old]))
        return times

    with opened as (place, peers), Monitor(place, TEMPLATE) as monitor:
        for start in range(0, pending, 5000):
            part = slice(start, min(start + 5000, pending))
            monitor.log_predictions(ids[part], scores[part], by=by[part])
        peer, *others = peers
        peers[peer](ids[:pending], scores[:pending])
        ours, theirs = 0, dict.fromkeys(peers, 0)
        for start in range(0, batched, BATCH):
            old, new = slice(start, start + BATCH), slice(pending + start, pending + start + BATCH)
            ours += timed(monitor.log_predictions, ids[new], scores[new], by=by[new])
            ours += timed(monitor.log_labels, ids[old], labels[old])
            for name, insert in peers.items():
                theirs[name] += timed(insert, ids[new], scores[new])
        direct = singles(monitor, batched)
        with monitor.buffered() as log:
            buffered = singles(log, batched + SINGLES)
            writing = timed(log.flush) / (2 * SINGLES)
        stats, joined = monitor.stats(), batched + 2 * SINGLES
        assert (stats["joined"], stats["pending_predictions"]) == (joined, pending)
        assert monitor.snapshot().total().total() == METRICS.empty().update(labels[:joined], scores[:joined])
        assert monitor.scores().count == joined + pending
    setting = f"{store}, {kind} ids, {pending:,} pending"
    rates = [f"{batched / ours:,.0f} against {batched / theirs[peer]:,.0f} rows a second"]
    note = "; ".join(rates + [f"{name} {batched / theirs[name]:,.0f}" for name in others])
    yield Row(
        f"monitor: log and join 1,000 rows, {setting}", ours / BATCHES, peer, theirs[peer] / BATCHES, 0.25, note=note
    )
    for side, times in buffered.items() if kind == "rising" else ():
        tails = [duration(np.quantile(each, 0.99)) for each in (times, direct[side])]
        note = f"medians; 99th percentiles {tails[0]} and {tails[1]}; writing later takes {duration(writing)} a row"
        medians = statistics.median(times), statistics.median(direct[side])
        yield Row(f"monitor: buffer one {side}, {setting}", medians[0], "a direct call", medians[1], 25, note=note)


def sizes(store, opener):
    for pending in PENDING:
        size = pending + BATCH * BATCHES + 2 * SINGLES
        yield from measure(store, opener(), "rising", [f"request-{n:09}" for n in range(size)], pending)
        random = [f"{n:016x}" for n in np.random.default_rng(1).integers(2**63, size=size).tolist()]
        yield from measure(store, opener(), "random", random, pending)


def in_process(tree, step, *arguments):
    """Return the seconds of a step of bench.monitor_history, in a fresh process that imports this tree."""
    command = [sys.executable, "-P", Path(__file__).with_name("monitor_history.py"), step, *map(str, arguments)]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)}))


def against_the_release(folder):
    archive = subprocess.check_output(["git", "archive", COMMIT, "streammetrics"], cwd=ROOT)
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)

    def both(step, name, *arguments):
        return [
            in_process(tree, step, folder / f"{name}-{at}.db", *arguments) for at, tree in enumerate((ROOT, folder))
        ]

    both("steady_logging", "warm", 5, 20)  # so that both trees have compiled their kernels
    for groups in (5, 200):
        ours, theirs = np.median([both("steady_logging", f"{groups}-{turn}", groups, 100) for turn in range(5)], 0)
        yield Row(f"monitor: log and join 1,000 rows in {groups} groups", ours, OLD, theirs, 1)
    ours, theirs = both("fill", "month", 20, DAYS)
    yield Row(f"monitor: log {DAYS} days of 5-minute panes, 20 groups", ours, OLD, theirs, 1)
    ours, theirs = both("first_snapshot", "month", 20, DAYS)
    yield Row("monitor: their first snapshot in a fresh process", ours, OLD, theirs, 15)


def first_answer(path, address):
    """Return the seconds from starting `serve` to the end of its first answer, and its peak memory in MB."""
    alert = ["--alert", "accuracy<0.7", "--false-alarm-every", "30d"]
    command, start = [sys.executable, "-m", "streammetrics", "serve", path, "--port", "0", *alert], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            fetch(server.stdout.readline().split()[-1] + address)
            seconds, status = time.perf_counter() - start, Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def first_answers(folder):
    full, empty = folder / "full.db", folder / "empty.db"
    in_process(ROOT, "fill", full, 200, DAYS)
    in_process(ROOT, "fill", empty, 200, 0)
    for name, address in (("page", ""), ("scrape", "metrics")):
        turns = [[first_answer(path, address) for path in (full, empty)] for _ in range(3)]
        (ours, memory), (theirs, _) = np.median(turns, 0)
        work = f"monitor: start serve and get the first {name}, {DAYS} days of 200 groups"
        note = f"peak memory {memory:,.0f} MB{' MISSED' if memory >= 1000 else ''}"
        yield Row(work, ours, "an empty monitor", theirs, 1 / 5, note=note)


def run():
    with tempfile.TemporaryDirectory() as folder:
        yield from against_the_release(Path(folder))
        yield from first_answers(Path(folder))
    with sqlite() as (place, _), Monitor(place, TEMPLATE) as monitor:  # compile every kernel first
        for start in range(0, 30_000, 5000):
            ids = range(start, start + 5000)
            monitor.log_predictions(ids, np.float32(ids) / 30_000, by=COUNTRIES.repeat(1000))
            monitor.log_labels(ids, np.array(ids) % 2)
        monitor.snapshot(), monitor.scores()
    yield from sizes("SQLite", sqlite)
    if not (programs() and find_spec("psycopg")):
        print("The PostgreSQL rows are left out: they need psycopg and the server's programs.")
        return
    server = Server()
    try:
        server.start()
        yield from sizes("PostgreSQL", lambda: postgres(server))
    finally:
        server.remove()
