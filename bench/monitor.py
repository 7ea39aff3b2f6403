"""Logging to a Monitor, against bare SQLite inserts of the same ids with the same durability."""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import streammetrics as sm
from streammetrics.monitor import Monitor

from .harness import Row, duration

BATCH, BATCHES, SINGLES = 1000, 100, 1000
COUNTRIES = np.array(["DE", "FR", "GB", "JP", "US"])


def timed(work, *arguments, **keywords):
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def bare_database(path):
    db = sqlite3.connect(path)
    for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "cache_size = -32768", "wal_autocheckpoint = 8000"):
        db.execute(f"PRAGMA {pragma}")
    db.execute("CREATE TABLE rows (id PRIMARY KEY, time, score) WITHOUT ROWID")
    return db


def insert(db, ids, scores):
    with db:
        db.executemany(
            "INSERT INTO rows VALUES (?, ?, ?)", zip(ids, [time.time()] * len(ids), scores.tolist(), strict=True)
        )


def measure(kind, ids, pending):
    """Each step logs new predictions and the labels of the oldest, so that `pending` rows always wait."""
    rng = np.random.default_rng(0)
    scores, by = rng.random(len(ids), np.float32), rng.choice(COUNTRIES, len(ids))
    labels = (rng.random(len(ids)) < scores).astype(int)
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())
    template = sm.Window(sm.GroupBy(metrics), "1h", step="5m", keep="30d")
    with (
        tempfile.TemporaryDirectory() as folder,
        Monitor(Path(folder, "monitor.db"), template) as monitor,
        closing(bare_database(Path(folder, "bare.db"))) as bare,
    ):
        monitor.log_predictions(ids[:pending], scores[:pending], by=by[:pending])
        insert(bare, ids[:pending], scores[:pending])
        ours = theirs = 0
        for start in range(0, BATCH * BATCHES, BATCH):
            old, new = slice(start, start + BATCH), slice(pending + start, pending + start + BATCH)
            ours += timed(monitor.log_predictions, ids[new], scores[new], by=by[new])
            ours += timed(monitor.log_labels, ids[old], labels[old])
            theirs += timed(insert, bare, ids[new], scores[new])
        predict, label = [], []
        for old in range(BATCH * BATCHES, BATCH * BATCHES + SINGLES):
            new = pending + old
            predict.append(timed(monitor.log_predictions, ids[new], scores[new], by=by[new]))
            label.append(timed(monitor.log_labels, ids[old], labels[old]))
        joined = BATCH * BATCHES + SINGLES
        stats, total = monitor.stats(), monitor.snapshot().current().total()
        assert (stats["joined"], stats["pending_predictions"]) == (joined, pending)
        assert total == metrics.empty().update(labels[:joined], scores[:joined])
    setting = f"{kind} ids, {pending:,} pending"
    rates = f"{BATCH * BATCHES / ours:,.0f} against {BATCH * BATCHES / theirs:,.0f} rows a second"
    yield Row(
        f"monitor: log and join 1,000 rows, {setting}",
        ours / BATCHES,
        "bare SQLite inserts",
        theirs / BATCHES,
        0.25,
        note=rates,
    )
    for name, times in (("prediction", predict), ("label", label)):
        tail = f"median; 99th percentile {duration(np.quantile(times, 0.99))}"
        yield Row(f"monitor: log one {name}, {setting}", statistics.median(times), note=tail)


def run():
    # Compile every kernel first.
    warm = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())
    sm.Window(sm.GroupBy(warm), "1h").update([0, 1], np.float32([0.2, 0.7]), time=0, by=["a", "b"]).compute()
    for pending in (100_000, 1_000_000):
        size = pending + BATCH * BATCHES + SINGLES
        yield from measure("rising", [f"request-{n:09}" for n in range(size)], pending)
        yield from measure(
            "random", [f"{n:016x}" for n in np.random.default_rng(1).integers(2**63, size=size)], pending
        )
