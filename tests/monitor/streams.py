"""The stream, and the servers, that the monitor's tests share."""

import multiprocessing
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import numpy as np

import streammetrics as sm

START = 1_700_000_000 // 3600 * 3600
_DIRECT = build_opener(ProxyHandler({}))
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


def plain(metric=None, **window):
    return sm.Window(metric or sm.ConfusionMatrix(), "1h", **window)


def template(keep=None, **reading):
    metrics = sm.Collection(sm.ConfusionMatrix(threshold=0.3), sm.LogLoss(), sm.Curves(max_bins=256), **reading)
    return sm.Window(sm.GroupBy(metrics), "1h", step="30m", keep=keep)


def stream(size, seed=0, hours=3):
    rng = np.random.default_rng(seed)
    scores = rng.random(size, np.float32)
    scores[::7] = 0.3  # on the threshold in float32, and over it in float64
    return SimpleNamespace(
        ids=np.arange(size),
        scores=scores,
        labels=(rng.random(size) < scores).astype(int),
        time=START + np.sort(rng.random(size)) * 3600 * hours,
        by=rng.choice(["DE", "FR", "JP"], size),
    )


def predict(monitor, rows, part=slice(None)):
    monitor.log_predictions(rows.ids[part], rows.scores[part], time=rows.time[part], by=rows.by[part])


def label(monitor, rows, part=slice(None)):
    monitor.log_labels(rows.ids[part], rows.labels[part])


def one_pass(window, rows, part=slice(None)):
    return window.empty().update(rows.labels[part], rows.scores[part], time=rows.time[part], by=rows.by[part])


def counts(monitor):
    """The stats that are not 0."""
    return {name: count for name, count in monitor.stats().items() if count}


def fetch(request):
    with _DIRECT.open(request, timeout=60) as response:
        return response.read().decode()


def eventually(read, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := read()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


@contextmanager
def running(*command, **options):
    with subprocess.Popen([*map(str, command)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(path, *flags):
    """The address of `streammetrics serve`, with its last slash."""
    command = (sys.executable, "-m", "streammetrics", "serve", path, "--port", 0, *flags)
    with running(*command, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().split()[-1]
