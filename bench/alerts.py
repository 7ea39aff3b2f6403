"""False alarms and delays of `false_alarm_every`, from seeded streams, and the CPU cost of a check and of the page.

Panes are of 5 minutes, and the budget is one false alarm in 30 days. Steady streams sit right on the bound.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import streammetrics as sm
from streammetrics.cli.live import LivePage, Place
from streammetrics.monitor import Alert, Monitor
from streammetrics.monitor.alerts.evidence import steps_by_group
from streammetrics.monitor.alerts.health import Feed
from streammetrics.monitor.alerts.parts import WHOLE, parts_of
from streammetrics.monitor.alerts.timeline import Memo
from streammetrics.stats import detectors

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
    states = dict(sorted(window._state().members.items()))
    for key, sign, truth in [("roc_auc", -1, 5 / 6), ("f1_macro", -1, 0.75), ("log_loss", 1, 0.5)]:
        start = time.process_time()
        evidence = steps_by_group(metrics, states, key, defaultdict(Memo))[WHOLE].evidence(sign, truth)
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


def log(monitor, rng, first, panes, groups=20, rows=2):
    """From pane number `first` on. Group 0 is right half of the time, and the others always."""
    cells = np.arange(first * groups * rows, (first + panes) * groups * rows)
    by, scores = cells % groups, rng.uniform(0.01, 0.99, len(cells))
    monitor.log_predictions(cells, scores, time=cells // (groups * rows) * STEP, by=by)
    monitor.log_labels(cells, (scores > 0.5) ^ ((by == 0) & (cells // groups % 2 == 0)))


def filled(path, days):
    metrics = sm.GroupBy(sm.Collection(sm.ConfusionMatrix(threshold=0.5), sm.LogLoss()))
    monitor, rng = Monitor(path, sm.Window(metrics, "1h", step="5m", keep="30d")), np.random.default_rng(0)
    present = int(time.time() // STEP) - 12
    for first in range(present - 288 * days, present, 288):
        log(monitor, rng, first, 288)
    return monitor, present


def costs(monitor, present):
    """A new pane comes before each warm reading, as in a live service."""
    rng, alerts = (
        np.random.default_rng(1),
        {
            "one window": Alert("accuracy", below=0.9, min_rows=20),
            "false_alarm_every": Alert("accuracy", below=0.9, false_alarm_every="30d"),
        },
    )
    page = LivePage("bench", alerts)

    def check(alert):
        assert alert.check(monitor).groups == (0,)

    def draw(place):
        assert "FIRING" in page.html(Feed(monitor._view()), place, [])

    works = {f"a check, {name}": lambda alert=alert: check(alert) for name, alert in alerts.items()}
    works |= {f"the page, range {name}": lambda name=name: draw(Place(name)) for name in ("1d", "all")}
    works["the page of one group, range all"] = lambda: draw(Place("all", "3"))
    for name, work in works.items():
        seconds = []
        for _ in range(3):
            start = time.process_time()
            work()
            seconds.append(time.process_time() - start)
            if len(seconds) < 3:
                log(monitor, rng, present, 1)
                present += 1
        warm = max(seconds[1:])
        yield Row(
            f"{name}, 20 groups", warm, note=f"CPU, warm{' MISSED' if warm >= 1 else ''}; first {seconds[0]:.2g} s"
        )


def run():
    yield from false_alarms()
    yield from false_alarms_in_blocks()
    yield from delays()
    with tempfile.TemporaryDirectory() as folder:
        yield from costs(*filled(Path(folder) / "monitor.db", 30))
