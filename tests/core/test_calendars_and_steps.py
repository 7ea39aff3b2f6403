"""Windows of local days, weeks and months, and of training steps."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

BERLIN = ZoneInfo("Europe/Berlin")


def counts(window):
    return {start: one.count for start, _, one in window.history()}


def moments(year, seed=0, rows=3000):
    start = dt.datetime(year, 1, 1, tzinfo=dt.UTC).timestamp()
    return start + np.random.default_rng(seed).integers(0, 365 * 86_400, rows)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe"])
@pytest.mark.parametrize(("size", "period"), [("1d", "D"), ("1w", "W-SUN"), ("1mo", "M"), ("3mo", "Q")])
def test_local_periods_agree_with_pandas(zone, size, period):
    times = moments(2018)  # in which Sao Paulo's summer time began at midnight
    window = sm.Window(sm.Mean(), size, tz=zone).update(np.ones(len(times)), time=times)
    local = pd.to_datetime(times, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    expected = local.to_period(period).value_counts()
    assert {start.date(): n for start, n in counts(window).items()} == {
        p.start_time.date(): n for p, n in expected.items()
    }
    for copy in (sm.from_bytes(window.to_bytes()), pickle.loads(pickle.dumps(window))):
        assert counts(copy) == counts(window)


def test_days_around_summer_time_have_23_and_25_hours():
    hours = dt.datetime(2025, 1, 1, tzinfo=BERLIN).timestamp() + 3600 * np.arange(365 * 24)
    days = counts(sm.Window(sm.Mean(), "1d", tz="Europe/Berlin").update(np.ones(len(hours)), time=hours))
    assert {start.date().isoformat(): n for start, n in days.items() if n != 24} == {"2025-03-30": 23, "2025-10-26": 25}


def test_resampling_to_local_periods_equals_counting_in_them():
    times = moments(2025)
    hourly = sm.Window(sm.Mean(), "1h").update(times, time=times)
    for size in ("1d", "1w", "1mo"):
        direct = sm.Window(sm.Mean(), size, tz=BERLIN).update(times, time=times)
        assert hourly.resample(size, tz="Europe/Berlin").to_bytes() == direct.to_bytes()
    with pytest.raises(sm.InputError, match="panes cannot be cut"):
        hourly.resample("1d", tz="Asia/Kolkata")
    indian = sm.Window(sm.Mean(), "1h", tz="Asia/Kolkata").update(times, time=times)
    assert counts(indian.resample("1d")) == counts(
        sm.Window(sm.Mean(), "1d", tz="Asia/Kolkata").update(times, time=times)
    )


@pytest.mark.parametrize("form", [list, pd.Series, lambda times: np.array(times, "M8[s]")])
def test_naive_times_are_local_with_a_zone(form):
    times = [dt.datetime(2025, 6, 1, 23, 30), dt.datetime(2025, 6, 2, 0, 30)]
    whole = sm.Window(sm.Mean(), "1d", tz=BERLIN).update([1, 2], time=form(times))
    single = whole.empty()
    for value, time in zip([1, 2], times, strict=True):
        single.update(value, time=time.replace(tzinfo=BERLIN).astimezone(dt.UTC))
    assert counts(whole) == {dt.datetime(2025, 6, day, tzinfo=BERLIN): 1 for day in (1, 2)}
    assert whole.to_bytes() == single.to_bytes()


def test_windows_of_other_zones_do_not_merge():
    with pytest.raises(sm.MergeError, match="tz"):
        sm.Window(sm.Mean(), "1d", tz=BERLIN) + sm.Window(sm.Mean(), "1d")
    with pytest.raises(sm.InputError, match="Europe/Berlin"):
        sm.Window(sm.Mean(), "1d", tz="Europe/Berln")


def test_a_window_of_steps():
    window = sm.Window(sm.Mean(), 1000, step=100, keep=2000)
    for step in range(0, 5000, 10):
        window.update([step, step], time=step)
    assert window.compute() == {"mean": np.arange(4000, 5000, 10).mean()}
    assert window.history()[-1][:2] == (4000, 5000)
    assert (window.count, window.expired) == (400, 600)
    assert window.total(4000, 4100).compute() == {"mean": 4045}
    assert window.resample(500).to_frame()["start"].tolist() == [3000, 3500, 4000, 4500]
    assert "4,000 to 5,000" in str(window.report())
    assert sm.from_bytes(window.to_bytes()).compute() == window.compute()


@pytest.mark.parametrize("time", [1.5, dt.datetime(2025, 1, 1), [0.5]])
def test_steps_are_whole_numbers(time):
    window = sm.Window(sm.Mean(), 10).update(1, time=3).update(1, time=4)
    with pytest.raises(sm.InputError, match="step"):
        window.update([1] if isinstance(time, list) else 1, time=time)
    assert window.count == 2


@pytest.mark.parametrize("settings", [{"step": "1m"}, {"keep": "1d"}, {"tz": "UTC"}, {"step": 3}])
def test_steps_and_durations_do_not_mix(settings):
    with pytest.raises(sm.InputError):
        sm.Window(sm.Mean(), 1000, **settings)


@pytest.mark.parametrize("window", [sm.Window(sm.Mean(), 1000), sm.Window(sm.Mean(), "1mo", tz=BERLIN)])
def test_they_are_drawn(window):
    window = window.empty().update([1, 2, 3], time=1_700_000_000 + 4_000_000 * np.arange(3))
    assert ("(steps)" if window._spec.counts_steps else "(Europe/Berlin)") in window._repr_html_()
