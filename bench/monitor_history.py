"""A month of a monitor's history, and the steps on it that bench.monitor times in a process of their own.

It uses only calls that version 0.2.2 has too, so that either tree can run it.
"""

import sys
import time

import numpy as np

import streammetrics as sm
from streammetrics.monitor import Monitor

METRICS = sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())
TEMPLATE = sm.Window(sm.GroupBy(METRICS), "1h", step="5m", keep="30d")
STEP, ROWS = 300, 2  # seconds in a pane, and rows of each group in it
BATCH = 1000


def fill(path, groups, days):
    """Return the seconds that logging took, in calls of 1,000 rows."""
    rng, size = np.random.default_rng(0), int(days * 86_400 / STEP) * groups * ROWS
    first, start = time.time() // STEP * STEP - days * 86_400, time.perf_counter()
    with Monitor(path, TEMPLATE) as monitor:
        for ids in (np.arange(at, min(at + BATCH, size)) for at in range(0, size, BATCH)):
            scores, by = rng.random(len(ids), np.float32), np.char.add("group ", (ids % groups).astype(str))
            monitor.log_predictions(ids, scores, time=first + ids // (groups * ROWS) * STEP, by=by)
            monitor.log_labels(ids, (rng.random(len(ids)) < scores).astype(int))
    return time.perf_counter() - start


def first_snapshot(path, groups, days):
    start = time.perf_counter()
    snapshot = Monitor(path, read_only=True).snapshot()
    seconds = time.perf_counter() - start
    assert snapshot.count == int(days * 86_400 / STEP) * groups * ROWS
    return seconds


def steady_logging(path, groups, calls):
    """Return the seconds of a call of each side, with 1,000 new rows in the present pane."""
    rng, seconds = np.random.default_rng(0), []
    with Monitor(path, TEMPLATE) as monitor:
        for ids in np.arange(2 * int(calls) * BATCH).reshape(-1, BATCH):
            scores, by = rng.random(BATCH, np.float32), rng.integers(groups, size=BATCH).astype(str)
            labels, start = (rng.random(BATCH) < scores).astype(int), time.perf_counter()
            monitor.log_predictions(ids, scores, by=by)
            monitor.log_labels(ids, labels)
            seconds.append(time.perf_counter() - start)
    return float(np.mean(seconds[int(calls) :]))  # the first half loads the kernels


if __name__ == "__main__":
    step, path, groups, amount = sys.argv[1:]
    print(globals()[step](path, int(groups), float(amount)))
