"""The ninth law, with real signals at random moments: an interrupt leaves the old rows or the new."""

import random
import signal
import time

import numpy as np
import pytest

import streammetrics as sm

from .subjects import SUBJECTS, draw, empty, filled

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),  # a signal in a finaliser
]


@pytest.fixture(autouse=True)
def alarms_interrupt():
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGALRM, before)


def interrupted(work, after):
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        work()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    return False


def check(make, change, trials=12):
    """Interrupt `change(make())`, which must leave what was there before or what it makes, and go on working."""
    before, after, moments = make(), make(), random.Random(0)
    change(make())  # kernels load
    start = time.perf_counter()
    change(after)
    took, hits, outcomes = time.perf_counter() - start, 0, {before.to_bytes(), after.to_bytes()}
    for _ in range(20 * trials):
        subject = make()
        hit = interrupted(lambda subject=subject: change(subject), took * moments.random() + 1e-6)
        assert subject.to_bytes() in outcomes
        took *= 1 if hit else 0.8
        if (hits := hits + hit) == trials:
            break
    assert hits == trials
    if subject == before:
        change(subject)
    assert subject == after


@pytest.mark.parametrize("action", ["update", "merge", "read"])
@pytest.mark.parametrize("name", SUBJECTS)
def test_an_interrupt_loses_nothing(name, action):
    batches = [draw(name, seed, 8) for seed in range(3)]

    def with_waiting_rows():
        subject = empty(name)
        for batch in batches:
            subject.update(**batch)
        return subject

    rows, other = draw(name, 5, 30, True), filled(name, 6)
    changes = {
        "update": lambda acc: acc.update(**rows),
        "merge": lambda acc: acc.merge(other),
        "read": sm.Accumulator.compute,
    }
    check(with_waiting_rows, changes[action], 6)


def test_a_thousand_events_survive_an_interrupted_read():
    def events():
        matrix = sm.ConfusionMatrix()
        for event in range(1000):
            matrix.update(event % 2, event // 2 % 2)
        return matrix

    check(events, lambda matrix: matrix.count)
    assert events().count == 1000


def test_two_hundred_groups_are_added_all_or_none():
    keys = np.arange(200)
    check(lambda: sm.GroupBy(sm.Mean()).update(keys, by=keys), lambda groups: groups.update(keys, by=keys + 100))


def test_a_stream_of_updates_counts_each_once():
    subject, moments, done = sm.Collection(sm.LogLoss(), sm.Curves()), random.Random(0), 0
    subject.update(1, 0.5).update(1, 0.5).reset()

    def stream():
        nonlocal done
        for _ in range(10**5):
            subject.update(1, 0.5)
            done += 1

    hits = 0
    for _ in range(40):
        hits += interrupted(stream, moments.uniform(1e-4, 0.02))  # Python drops a signal that lands in a finaliser
        assert subject[sm.Curves].count == subject[sm.LogLoss].count in (done, done + 1)
        done = subject.count
    assert hits > 30


def test_a_signal_handler_may_update_and_read():
    subject, one, sent = sm.Mean().update(1.0), sm.Mean().update(1.0), []
    subject.update(1.0).merge(one).compute()  # kernels load

    def handler(*_):
        subject.update(1.0).compute() if len(sent) % 2 else subject.update(1.0)
        sent.append(1)
        if len(sent) < 300:
            signal.setitimer(signal.ITIMER_REAL, 5e-4)

    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 5e-4)
    rounds = 0
    while len(sent) < 300:
        subject.update(1.0).merge(one).update(1.0).compute()
        rounds += 1
    assert subject.count == subject.total() == 3 + 3 * rounds + 300


def test_rolling_keeps_the_old_rows_or_the_new():
    moments, values, took, hits = random.Random(0), np.arange(50.0), 1e-3, 0
    for _ in range(100):
        rolling = sm.Rolling(sm.Mean(), 60).update(values)
        hit = interrupted(lambda rolling=rolling: rolling.update(values + 50), took * moments.random() + 1e-6)
        found = rolling.count, rolling.compute()["mean"]
        assert found == (60, 69.5) or (hit and found == (50, 24.5))
        took, hits = took * (1 if hit else 0.8), hits + hit
    assert hits >= 20
