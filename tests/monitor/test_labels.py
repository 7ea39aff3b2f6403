"""Default labels, and corrections."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.monitor import Monitor
from streammetrics.monitor.writing import compaction
from streammetrics.monitor.writing import writer as writing

from .streams import START, counts, label, one_pass, plain, predict, stream, template
from .test_join import KINDS


def test_only_positives_are_labelled(place, clock, monkeypatch):
    monkeypatch.setattr(writing, "_ROWS_BETWEEN_UPKEEP", 32)
    monkeypatch.setattr(writing, "_ROWS_A_TURN", 40)
    monitor, rows = Monitor(place, template(), wait="1h", default_label=0), stream(600)
    reader, positives = Monitor(place, read_only=True), np.flatnonzero(rows.labels)
    for part in (slice(300), slice(300, 600)):
        predict(monitor, rows, part)
        clock.now += 1000
    label(monitor, rows, positives)
    assert reader.snapshot() == one_pass(template(), rows, positives)
    clock.now += 2000
    assert reader.snapshot() == one_pass(template(), rows, np.union1d(positives, range(300)))
    clock.now += 1000
    expected = {"joined": 600, "defaulted": 600 - len(positives)}
    for call in range(40):  # through which the defaults are stored, some at a time
        assert reader.snapshot() == one_pass(template(), rows) and counts(reader).items() >= expected.items()
        assert {entry.share for entry in reader.coverage()} == {1} and reader.coverage()[0].mean_delay == 2000
        if not monitor._store.read(lambda transaction: transaction.unlabelled(0, 2**62)):
            break
        clock.now += 60
        monitor.log_labels(range(-32 * call - 32, -32 * call), [1] * 32)
    assert 2 < call < 39 and counts(reader).keys() == {*expected, "pending_labels"}


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_default_is_a_label_that_came_when_the_wait_ended(place, clock, is_stored):
    monitor = Monitor(place, plain(), wait="1h", default_label=0)
    monitor.log_predictions(range(4), [1] * 4, time=START)
    for _ in range(11):
        clock.now += 360
        if is_stored:
            monitor.log_labels(-1, 0)
    monitor.log_predictions(0, 1, time=START)
    monitor.log_labels(1, 1)
    monitor.log_labels(2, 1, replace=True)
    assert monitor.snapshot() == plain().update([0, 0, 1, 0], [1] * 4, time=START)
    assert counts(monitor).items() >= {"joined": 4, "defaulted": 4, "conflicts": 1, "corrected": 1}.items()
    clock.now += 10**6
    monitor.log_labels(3, 1, replace=True)
    assert monitor.snapshot() == plain().update([0, 0, 1, 0], [1] * 4, time=START)


@pytest.mark.parametrize("minutes", [0, 90])
def test_a_clock_that_was_ahead_settles_no_label(place, clock, minutes):
    monitor, right = Monitor(place, plain(), default_label=0), clock.now
    monitor.log_predictions(range(10), [1] * 10, time=START)
    for late in (0, minutes):
        clock.now = right + 60 * 86_400 + 60 * late
        Monitor(place).log_labels(-1, 1)
    clock.now = right
    assert monitor.snapshot().count == (10 if minutes else 0)
    monitor.log_labels(range(10), [1] * 10)
    assert monitor.snapshot() == plain().update([1] * 10, [1] * 10, time=START)


def test_the_default_label_is_checked_and_kept(place):
    with pytest.raises(sm.InputError, match="default_label is 7"):
        Monitor(place, plain(sm.ConfusionMatrix(threshold=0.5)), default_label=7)
    monitor = Monitor(place, plain(), default_label=np.int64(0))
    with pytest.raises(sm.InputError, match="do not fit the monitor's default_label"):
        monitor.log_predictions(1, "cat")
    with pytest.raises(sm.MergeError, match="default_label is 1 here and 0"):
        Monitor(place, default_label=1)
    assert Monitor(place).stats()["defaulted"] == 0


@pytest.mark.parametrize("keep", [None, "1h"])
def test_corrections_give_the_bytes_of_one_clean_pass(place, monkeypatch, keep):
    """The curves have far more scores than bins, and cells are folded before and after."""
    monkeypatch.setattr(compaction, "_ROOM", 600)
    rng, rows, window = np.random.default_rng(0), stream(6000), template(keep)
    monitor, weights = Monitor(place, window), rng.random(6000)
    monitor.log_labels(rows.ids[:3000], rng.integers(2, size=3000))
    monitor.log_labels(rows.ids[:1000], rng.integers(2, size=1000), replace=True)  # before their predictions
    monitor.log_predictions(rows.ids, rows.scores, weights, time=rows.time, by=rows.by)
    monitor.log_labels(rng.integers(6000, size=3000), rng.integers(2, size=3000), replace=True)  # some twice
    monitor.snapshot()
    for part in [*np.split(rng.permutation(6000), 3), slice(100)]:
        monitor.log_labels(rows.ids[part], rows.labels[part], replace=True)
    assert monitor.snapshot() == window.update(rows.labels, rows.scores, weights, time=rows.time, by=rows.by)
    assert counts(monitor).keys() == {"joined", "duplicates", "corrected"} and counts(monitor)["joined"] == 6000
    assert {entry.share for entry in monitor.coverage()} == {1}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_label_can_be_corrected(path, kind):
    metric, truth, pred = KINDS[kind]
    monitor, wrong = Monitor(path, plain(metric)), [*range(2, 12), 0, 1]
    monitor.log_predictions(range(12), pred, time=START)
    monitor.log_labels(wrong, truth)
    monitor.log_labels(range(12), truth, replace=True)
    assert monitor.snapshot() == plain(metric).update(truth, pred, time=START)


def test_a_label_a_group_and_a_pane_can_vanish(place):
    window = plain(sm.GroupBy(sm.ConfusionMatrix(ignore="?", nan_policy="omit")))
    monitor, time, by = Monitor(place, window), [0, 0, 0, 0, START], {"site": ["x", "x", "x", "y", "y"]}
    monitor.log_predictions(range(5), ["a"] * 5, time=time, by=by)
    monitor.log_labels(range(5), ["typo", None, "a", "a", "a"])
    monitor.log_labels(range(5), right := ["b", "a", None, "?", "?"], replace=True)
    assert monitor.snapshot() == window.update(right, ["a"] * 5, time=time, by=by)


def test_a_sketch_that_loses_rows_keeps_its_bounds_true(place, monkeypatch):
    monkeypatch.setattr(compaction, "_ROOM", 600)
    monitor, rows = Monitor(place, plain(sm.Curves(max_bins=64, ignore=-1))), stream(2000)
    monitor.log_predictions(rows.ids, rows.scores, time=START)
    label(monitor, rows)
    monitor.log_labels(rows.ids[60:], [-1] * 1940, replace=True)
    curves, exact = monitor.snapshot().current(), sm.Curves().update(rows.labels[:60], rows.scores[:60])
    low, high = sm.from_bytes(curves.to_bytes()).roc_auc_bounds()
    assert curves.count == 60 and low <= exact.roc_auc() <= high and low < high


def test_a_pair_that_was_refused_can_be_corrected(place):
    monitor = Monitor(place, plain())
    monitor.log_labels([1, 2], ["cat", "cat"])
    monitor.log_predictions([1, 2], [1, 1], time=START)
    monitor.log_labels(1, 0, replace=True)
    assert monitor.snapshot() == plain().update(0, 1, time=START)
    assert counts(monitor) == {"joined": 1, "refused": 1, "corrected": 1}
