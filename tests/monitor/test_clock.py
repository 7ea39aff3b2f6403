"""No time stamp, and no jump of the clock, hides or erases history."""

import numpy as np
import pytest

from streammetrics.monitor import Monitor
from streammetrics.monitor.storage.store import Shelf

from .streams import counts, plain

HOUR, DAY = 3600, 86_400


def join(monitor, ids, **more):
    monitor.log_predictions(ids, np.ones(len(ids), int), **more)
    monitor.log_labels(ids, np.ones(len(ids), int))


def with_history(place, clock, **settings):
    """Five hours of joined rows, and 1,000 predictions that wait."""
    monitor = Monitor(place, plain(keep="6h"), **settings)
    join(monitor, range(100), time=clock.now - np.arange(100) * 180)
    monitor.log_predictions(range(1000, 2000), np.ones(1000, int))
    return monitor


def kinds(monitor):
    return {problem.kind for problem in monitor.health()}


@pytest.mark.parametrize(("keep", "ahead"), [("6h", 9 * HOUR), ("6h", 2 * HOUR), (None, 3650 * DAY)])
def test_a_row_from_ahead_of_the_clock_waits_for_its_time(place, clock, keep, ahead):
    clock.now -= DAY  # since a plain Window goes by the real clock
    monitor, times = Monitor(place, plain(keep=keep)), clock.now - np.arange(100) * 180
    join(monitor, range(100), time=times)
    before, scores = monitor.snapshot(), monitor.scores()
    clock.now += ahead * bool(keep)  # with keep=, only a wrong clock can date a row so far ahead
    join(monitor, range(100, 200), time=clock.now + ahead * (not keep))
    clock.now -= ahead * bool(keep)
    assert monitor.snapshot() == before and before.count == 100 and monitor.scores() == scores
    assert "future_rows" in kinds(monitor) and sum(entry.predictions for entry in monitor.coverage()) == 100
    clock.now += ahead
    assert monitor.snapshot() == before.update([1] * 100, [1] * 100, time=clock.now)
    assert monitor.snapshot().current().count == 100 and "future_rows" not in kinds(monitor)


def test_ordinary_skew_between_hosts_is_allowed_for(place, clock):
    clock.now = clock.now // HOUR * HOUR - 10
    monitor = Monitor(place, plain())
    join(monitor, [1], time=clock.now + 60)
    assert monitor.snapshot().count == 1 and "future_rows" not in kinds(monitor)


@pytest.mark.parametrize("jumps", [[8], [60], [8, 60, 4000], [-60], [60, -60]])
def test_calls_with_a_clock_that_has_jumped_lose_nothing(place, clock, jumps):
    monitor, right = with_history(place, clock), clock.now
    before = monitor.snapshot()
    for at, days in enumerate(jumps):
        clock.now = right + days * DAY
        for call in range(3):
            join(Monitor(place), range(start := 10_000 * (at + 1) + 1000 * call, start + 1000))
            clock.now += 60
    clock.now, strays = right + 60, 3000 * len(jumps)
    assert monitor.snapshot().history() == before.history()
    assert counts(monitor) == {"joined": 100 + strays, "pending_predictions": 1000}
    monitor.log_labels(range(1000, 2000), np.ones(1000, int))
    assert counts(monitor) == {"joined": 1100 + strays} and monitor.snapshot().count == 1100


def test_a_clock_that_is_behind_hides_nothing(place, clock):
    monitor = with_history(place, clock)
    before = monitor.snapshot()
    clock.now -= 60 * DAY
    assert monitor.snapshot() == before
    monitor.log_labels(1000, 1)
    assert monitor.snapshot().count == 101 and counts(monitor) == {"joined": 101, "pending_predictions": 999}


def test_a_first_call_with_a_wrong_clock_does_not_bind_the_monitor(place, clock):
    monitor = Monitor(place, plain(keep="6h"))
    clock.now += 60 * DAY
    join(monitor, [1])
    clock.now -= 60 * DAY
    join(monitor, [2, 3])
    assert monitor.snapshot() == plain(keep="6h").update([1, 1], [1, 1], time=clock.now)


def test_counts_add_up_when_a_wrong_clock_ends_some_waits(place, clock):
    monitor = with_history(place, clock)
    clock.now += 8 * DAY
    monitor.log_labels(range(1000, 1020), np.ones(20, int))
    clock.now -= 8 * DAY
    monitor.log_labels(range(1000, 2000), np.ones(1000, int))
    assert counts(monitor) == {"joined": 1080, "pending_labels": 20, "unmatched": 20, "duplicates": 20}


def test_a_quiet_spell_is_believed_in_the_end(place, clock):
    monitor = with_history(place, clock)
    clock.now += 60 * DAY
    for hour in range(7):
        join(monitor, range(10_000 + 600 * hour, 10_600 + 600 * hour))
        clock.now += HOUR
    assert not monitor._store.read(lambda transaction: transaction.entries([*range(2000)]))
    assert not monitor._store.read(
        lambda transaction: transaction.pieces(Shelf("default", "rows"), 0, clock.now // HOUR - 24)
    )
    assert counts(monitor) == {"joined": 4300, "unmatched": 1000} and monitor.snapshot().expired == 700


def test_labels_that_come_after_keep_are_reported(place, clock):
    monitor = Monitor(place, plain(keep="30d"))
    monitor.log_predictions([1, 2], [1, 1], time=clock.now - 31 * DAY)
    join(monitor, [3])
    assert "rows_expired" not in kinds(monitor)
    monitor.log_labels([1, 2], [1, 1])
    assert "rows_expired" in kinds(monitor) and (monitor.snapshot().count, monitor.snapshot().expired) == (1, 2)
