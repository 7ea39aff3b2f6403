"""Seeded feeds of predictions and late labels, played into a real monitor by a clock that the caller moves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import streammetrics as sm

HOUR, DAY = 3600, 86_400
MONDAY = 1_700_438_400  # at midnight, UTC
RATES = {"DE": 150, "FR": 60, "BR": 8, "IS": 0.2}  # predictions an hour


def is_weekend(times):
    return (times - MONDAY) // DAY % 7 >= 5


def nightly(times, weekends=True):
    """Return when a job next runs that starts between 02:00 and 03:00 and takes ten minutes."""
    days = (times - MONDAY - 2 * HOUR) // DAY + 1
    days = days if weekends else days + np.where(days % 7 >= 5, 7 - days % 7, 0)
    return MONDAY + days * DAY + 2 * HOUR + days * 1237 % HOUR + times % 600


def office_hours(times):
    return ~is_weekend(times) & (np.abs((times - MONDAY) % DAY - 13 * HOUR) < 5 * HOUR)


def daily_wave(times):
    return (0.55 - 0.45 * np.cos(2 * np.pi * (times - MONDAY) / DAY)) * np.where(is_weekend(times), 0.3, 1)


class Feed(NamedTuple):
    arrivals: Callable  # from a generator, the predictions' times and their groups. Infinite for no label
    traffic: Callable = np.ones_like  # the share of the full rate at each time


HEALTHY = {
    "prompt labels": Feed(lambda rng, times, by: times + rng.exponential(60, len(times)), daily_wave),
    "delays with a mean of a day": Feed(lambda rng, times, by: times + rng.exponential(DAY, len(times)), daily_wave),
    "nightly labels": Feed(lambda rng, times, by: nightly(times), daily_wave),
    "nightly labels, but not at weekends": Feed(lambda rng, times, by: nightly(times, weekends=False), daily_wave),
    "one group's labels are nightly": Feed(lambda rng, times, by: np.where(by == "FR", nightly(times), times + 60)),
    "one group's labels take two days": Feed(lambda rng, times, by: times + np.where(by == "FR", 2 * DAY, 60)),
    "a tenth get a label": Feed(
        lambda rng, times, by: np.where(rng.random(len(times)) < 0.1, times + rng.exponential(HOUR, len(times)), np.inf)
    ),
    "labels come first": Feed(lambda rng, times, by: times - rng.uniform(0, 600, len(times))),
}
# Nothing tells its first nights and its first weekend from an outage.
OFFICE = Feed(lambda rng, times, by: nightly(times, weekends=False), office_hours)


def template():
    return sm.Window(sm.GroupBy(sm.ConfusionMatrix()), "1h", keep="30d")


def play(monitor, clock, feed, hours, seed=0, start=MONDAY, tick=HOUR):
    """Log what happens in each `tick`, and then give the hours that have passed. `clock.now` is the monitor's time."""
    rng, rates = np.random.default_rng(seed), np.array([*RATES.values()])
    times = start + np.sort(rng.random(round(rates.sum() * hours))) * hours * HOUR
    times = times[rng.random(len(times)) < feed.traffic(times)]
    by, truth = rng.choice([*RATES], len(times), p=rates / rates.sum()), rng.integers(2, size=len(times))
    answers, arrivals = np.where(rng.random(len(times)) < 0.95, truth, 1 - truth), feed.arrivals(rng, times, by)
    for now in range(start + tick, start + hours * HOUR + 1, tick):
        clock.now = now - 1.0
        made, come = (np.flatnonzero((own >= now - tick) & (own < now)) for own in (times, arrivals))
        monitor.log_predictions(made, answers[made], time=times[made], by=by[made])
        monitor.log_labels(come, truth[come])
        yield (now - start) / HOUR
