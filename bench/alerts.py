"""False alarms and delays of `false_alarm_every`, false problems of healthy feeds, and the CPU cost of a scrape.

Panes are of 5 minutes, and the budget is one false alarm in 30 days. Steady streams sit right on the bound.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import streammetrics as sm
from streammetrics.monitor import Alert, Monitor
from streammetrics.monitor.alerts.evidence import steps_by_group
from streammetrics.monitor.alerts.parts import WHOLE, parts_of
from streammetrics.monitor.alerts.spans import SpanReader
from streammetrics.monitor.alerts.timeline import Timeline
from streammetrics.stats import detectors

from . import feeds
from .harness import Row

STEP, MONTH = 300, 8640
MONTHS, TRIALS = 100, 40
TRAFFIC = {"20 to 2,000": (20, 2000), "20 to 50": (20, 50)}


def sizes(rng, traffic, panes):
    return np.exp(rng.uniform(*np.log(TRAFFIC[traffic]), panes)).round().astype(int)


def per_month(evidence_of_a_month, months):
    """Alarms that a check after every pane would see. Only the detector is run, since there are a million panes."""
    stream = np.concatenate([evidence_of_a_month() for _ in range(months)])
    return len(detectors.alarms(stream, np.ones(len(stream)), np.full(len(stream), MONTH))) / months


def on_accuracy(rng, traffic, wobble=0.0, bound=0.9):
    rows = sizes(rng, traffic, MONTH)
    wrong = rng.binomial(rows, np.clip(0.1 + wobble * rng.normal(size=MONTH), 0, 1))
    return detectors.of_bounded(rows, wrong / rows, 1 - bound)


def predictions(rng, size, accuracy):
    truth = rng.integers(2, size=size)
    return truth, np.where(rng.random(size) < accuracy, truth, 1 - truth)


def bound_of_reference(rng):
    reference = sm.ConfusionMatrix().update(*predictions(rng, 2000, 0.9))
    return Alert("accuracy", reference=reference)._bounds(parts_of(reference, "accuracy"), WHOLE)[0].bound


def false_alarms(months=MONTHS):
    rng, busy = np.random.default_rng(0), "20 to 2,000"
    cases = {f"accuracy, {name} rows a pane": lambda name=name: on_accuracy(rng, name) for name in TRAFFIC}
    cases["accuracy against a reference of 2,000 rows"] = lambda: on_accuracy(rng, busy, 0, bound_of_reference(rng))
    cases["accuracy that wobbles by a point"] = lambda: on_accuracy(rng, busy, 0.01)
    cases["the same, with tolerance=0.01"] = lambda: on_accuracy(rng, busy, 0.01, 0.89)
    for name, month in cases.items():
        start = time.process_time()
        rate = per_month(month, months)
        missed = " MISSED" if rate > 1 and "wobbles" not in name else ""
        yield Row(
            f"false alarms, {name}", (time.process_time() - start) / months, note=f"{rate:.2f} in 30 days{missed}"
        )


def false_alarms_in_blocks(months=MONTHS, blocks=4000):
    """Months are drawn from real blocks of 1,000 calibrated, uniform scores, whose true metrics are known."""
    rng, metrics = np.random.default_rng(0), sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss(), sm.Curves())
    scores = rng.random(1000 * blocks)
    window = sm.Window(metrics, "5m").update(
        rng.random(len(scores)) < scores, scores, time=np.arange(len(scores)) // 1000 * STEP
    )
    for key, sign, truth in [("roc_auc", -1, 5 / 6), ("f1_macro", -1, 0.75), ("log_loss", 1, 0.5)]:
        start = time.process_time()
        reader = SpanReader(Timeline(window), key, {})
        evidence = steps_by_group(reader, reader.tracks(0, blocks))[WHOLE].evidence(sign, truth)
        rate = per_month(lambda pool=evidence: pool[rng.integers(len(pool), size=MONTH)], months)
        yield Row(f"false alarms, {key}", (time.process_time() - start) / months, note=f"{rate:.2f} in 30 days")


def episode(rng, traffic, fall):
    """Panes until an Alert fires, the error of `since`, and panes until it clears. None if it fired too soon."""
    window, alert = (
        sm.Window(sm.ConfusionMatrix(), "1h", step="5m"),
        Alert("accuracy", below=0.9, false_alarm_every="30d"),
    )
    panes = 0

    def verdict_after(more, accuracy):
        nonlocal panes
        times = np.repeat(np.arange(panes, panes + more), sizes(rng, traffic, more)) * STEP
        panes += more
        return alert.check(window.update(*predictions(rng, len(times), accuracy), time=times))

    if verdict_after(100, 0.9):
        return None
    while not (verdict := verdict_after(1, 0.9 - fall)):
        pass
    fired = panes
    while verdict_after(1, 0.9):
        pass
    return fired - 100, abs(verdict.since.timestamp() / STEP - 100), panes - fired


def delays(trials=TRIALS):
    for traffic in TRAFFIC:
        for fall in (0.02, 0.1):
            rng, start = np.random.default_rng(0), time.process_time()
            seen, errors, cleared = np.array([*filter(None, (episode(rng, traffic, fall) for _ in range(trials)))]).T
            note = f"fires after {seen.mean():.1f} panes; since is off by {np.median(errors):g} (median); "
            note += f"clears after {cleared.mean():.1f}"
            each = (time.process_time() - start) / trials
            yield Row(f"a fall of {100 * fall:g} points, {traffic} rows a pane", each, note=note)


def false_problems(days=16, seeds=2, tick=feeds.HOUR):
    """A check of `health()` after each tick, and of an alert twice a day. Each seed starts at another hour."""
    for name, feed in (feeds.HEALTHY | {"office hours, after the first weekend": feeds.OFFICE}).items():
        start, problems, checks, firing = time.process_time(), 0, 0, 0
        for seed in range(seeds):
            clock = SimpleNamespace(now=float(first := feeds.MONDAY + seed * 53 * feeds.HOUR))
            clock.time = lambda clock=clock: clock.now
            with tempfile.TemporaryDirectory() as folder, mock.patch("streammetrics.monitor.monitor.time", clock):
                monitor = Monitor(Path(folder) / "monitor.db", feeds.template())
                alert = Alert("accuracy", below=0.85, false_alarm_every="30d")
                for hour in feeds.play(monitor, clock, feed, 24 * days, seed, first, tick):
                    if feed is not feeds.OFFICE or clock.now > feeds.MONDAY + 7.5 * feeds.DAY:
                        checks, problems = checks + 1, problems + bool(monitor.health())
                        firing += hour % 12 == 0 and bool(alert.check(monitor))
        note = f"of {checks:,} checks, {problems} had a problem; {firing} alarms{' MISSED' if problems else ''}"
        yield Row(f"a healthy feed, {name}", (time.process_time() - start) / checks, note=note)


def made(path):
    metrics = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss()))
    return Monitor(path, sm.Window(metrics, "1h", step="5m", keep="30d"))


def fill(monitor, days, groups):
    """One row for each group and pane. Group 0 is right half of the time, and the others always."""
    rng, present = np.random.default_rng(0), int(time.time() // STEP)
    for first in range(present - 288 * days, present, 288):
        cells = np.arange(first * groups, (first + 288) * groups)
        by, scores = cells % groups, rng.uniform(0.01, 0.99, len(cells))
        monitor.log_predictions(cells, scores, time=cells // groups * STEP, by=by)
        monitor.log_labels(cells, (scores > 0.5) ^ ((by == 0) & (cells // groups % 2 == 0)))


SCRAPE = """
import json, sys, time
from prometheus_client import generate_latest
from streammetrics.integrations.prometheus import Collector
from streammetrics.monitor import Alert, Monitor

alert = Alert(sys.argv[2], **json.loads(sys.argv[3]), false_alarm_every="30d")
collector = Collector(Monitor(sys.argv[1], read_only=True), alerts={"a": alert})
text, first = generate_latest(collector).decode(), time.process_time()
generate_latest(collector)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([first, time.process_time() - first, peak / 1024, 'alert_groups_firing{alert="a"} 1.0' in text]))
"""


def scraped(path, key, bound):
    """The CPU seconds from the start of a process to its first scrape, those of its second, its MB, and if it fires."""
    command = [sys.executable, "-c", SCRAPE, path, key, json.dumps(bound)]
    return min(json.loads(subprocess.check_output(command)) for _ in range(2))


def first_scrapes(full, empty):
    for key, bound in {"accuracy": {"below": 0.9}, "log_loss": {"above": 0.5}}.items():
        (first, second, megabytes, fires), least = scraped(full, key, bound), scraped(empty, key, bound)[0]
        assert fires
        missed = " MISSED" if first > 5 * least or megabytes > 1000 else ""
        note = f"CPU, {first / least:.1f} times an empty monitor's, {megabytes:.0f} MB{missed}; next {second:.2g} s"
        yield Row(f"the first scrape with an alert on {key}, 200 groups for 30 days", first, note=note)


def run():
    yield from false_alarms()
    yield from false_alarms_in_blocks()
    yield from delays()
    yield from false_problems()
    with tempfile.TemporaryDirectory() as folder:
        full, empty = Path(folder) / "full.db", Path(folder) / "empty.db"
        with made(full) as monitor, made(empty):
            fill(monitor, 30, 200)
        yield from first_scrapes(full, empty)
