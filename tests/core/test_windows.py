"""Windows equal a recomputation from the raw rows, however those arrive."""

import datetime as dt
import math
import time
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics import Mean, Window

EPOCH, MINUTE = dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(minutes=1)
# Half minutes either side of 1970, so that many lie on an edge, with long empty stretches.
seconds = st.builds(lambda near, far: 30 * near + 3600 * far, st.integers(-9, 9), st.integers(-1, 1))


@settings(max_examples=100)
@given(st.lists(seconds, min_size=1, max_size=30), st.integers(1, 3), st.sampled_from([None, 3, 62]), st.randoms())
def test_shuffled_late_and_sharded_arrival(times, width, keep, random):
    template = Window(Mean(), width * MINUTE, step="1m", keep=keep and keep * MINUTE)
    values, times = 2.0 ** np.arange(len(times)), np.array(times)
    shards = [template.empty() for _ in range(3)]
    for batch in np.array_split(random.sample(range(len(times)), len(times)), random.randint(1, 9)):
        random.choice(shards).update(values[batch], time=times[batch])
    window, panes = sum(shards), times // 60
    newest = int(panes.max())
    kept = panes > newest - (keep or math.inf)

    def ending_with(pane):
        return Mean().update(values[kept & (pane - width < panes) & (panes <= pane)])

    assert window == template.update(values, time=times)
    assert (window.count, window.expired) == (kept.sum(), (~kept).sum())
    assert window.current() == ending_with(newest)
    assert window.compute() == ending_with(newest).compute()
    for now in (times[0], times[0] - 0.001, times[0] + 60, 1e6):
        assert window.current(now) == ending_with(now // 60)
    ends = sorted({int(pane) + ahead for pane in panes[kept] for ahead in range(width)})
    assert window.history() == [
        (EPOCH + (end + 1 - width) * MINUTE, EPOCH + (end + 1) * MINUTE, ending_with(end))
        for end in ends
        if end <= newest
    ]


SECONDS = np.array([-86_400 * 400 - 1, -1, 0, 3599, 3600, 1_711_846_800])  # the last as Berlin's clocks change
NAIVE = SECONDS.astype("M8[s]")
ZONED = pd.Series(NAIVE).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
INDIA = dt.timezone(dt.timedelta(hours=5.5))
TIMES = {
    "floats": SECONDS + 0.9999999 * (SECONDS < 1e9),
    "naive": NAIVE.tolist(),
    "aware": [moment.to_pydatetime().astimezone(INDIA) for moment in ZONED],
    "mixed": [*NAIVE[:2].tolist(), *NAIVE[2:4], *ZONED[4:]],
    "nanoseconds": NAIVE.astype("M8[ns]") + np.timedelta64(999_999_999, "ns"),
    "pandas": pd.Series(NAIVE),
    "pandas zoned": ZONED,
    "pandas index": pd.DatetimeIndex(ZONED),
    "timestamps": list(ZONED),
    "polars zoned": pl.Series(NAIVE.astype("M8[ms]")).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "arrow zoned": pa.array(ZONED),
}


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9:30")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_every_form_of_time(times, far_from_utc):
    window = Window(Mean(), "1h").update(range(6), time=times)
    assert window == window.empty().update(range(6), time=SECONDS)
    assert [mean.count for _, _, mean in window.history()] == [1, 1, 2, 1, 1]


@pytest.mark.parametrize(
    "moment",
    [86_400, dt.date(1970, 1, 2), dt.datetime(1970, 1, 2), np.datetime64("1970-01-02"), pd.Timestamp("1970-01-02")],
)
def test_one_time_for_a_batch_and_for_now(moment, far_from_utc):
    window = Window(Mean(), "1h").update([1, 3], time=moment).update(9, time=1e6)
    assert window.current(moment).mean() == window.current(86_400).mean() == 2


@pytest.mark.parametrize(
    ("moment", "message"),
    [
        (1_700_000_000_000, "1700000000000.*milliseconds"),
        (1_700_000_000 * 10**9, "milliseconds"),
        (math.inf, "inf"),
        (None, "missing"),
        ("yesterday", "'yesterday'"),
        (time.time() + 3 * 86_400, "ahead of the clock"),
    ],
    ids=["milliseconds", "nanoseconds", "infinite", "missing", "text", "future"],
)
def test_bad_times_evict_nothing(moment, message):
    window = Window(Mean(), "1h", keep="1h").update(1, time=0)
    with pytest.raises(sm.InputError, match=f"time row 1 .*{message}"):
        window.update([2, 3], time=[9000, moment])
    assert window == window.empty().update(1, time=0)


def test_the_hour_that_repeats_when_clocks_go_back():
    twice = [dt.datetime(2024, 10, 27, 2, 30, fold=fold, tzinfo=ZoneInfo("Europe/Berlin")) for fold in (0, 1)]
    history = Window(Mean(), "1h").update([1, 2], time=twice).history()
    assert [(start.hour, mean.mean()) for start, _, mean in history] == [(0, 1), (1, 2)]


def test_the_future_is_allowed_where_nothing_is_evicted():
    assert Window(Mean(), "1h").update(1, time=time.time() + 1e7).count == 1


def test_equal_durations_merge():
    assert Window(Mean(), "90m", step="5400s") + Window(Mean(), dt.timedelta(hours=1.5)) == Window(Mean(), "1.5h")


def test_a_refusal_in_one_pane_changes_no_other():
    window = Window(sm.TopK(1), "1h", keep="2h").update(0, [1, 2], time=0)
    with pytest.raises(sm.InputError, match="score columns"):
        window.update(0, [1, 2, 3], time=9000)
    assert window == window.empty().update(0, [1, 2], time=0)


def test_results_are_not_live():
    window = Window(Mean(), "1h").update(1, time=0)
    window.current().update(5), window.history()[0][2].update(5)
    assert window.compute() == {"mean": 1}


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
@pytest.mark.parametrize(
    ("container", "keyword"),
    [(lambda mean: sm.Window(mean, "1h"), "time"), (sm.Jackknife, "unit")],
    ids=["time", "unit"],
)
def test_not_a_time_is_a_missing_value(container, keyword, shape):
    column = {keyword: np.array(["2024-01-01", "NaT"], "M8[s]").reshape(shape)}
    omitting = container(sm.Mean(nan_policy="omit")).update([1.0, 100.0], **column)
    assert (omitting.compute(), omitting.omitted) == ({"mean": 1.0}, 1)
    with pytest.raises(sm.InputError, match=f"{keyword} row 1 has NaN or a missing value"):
        container(sm.Mean()).update([1.0, 100.0], **column)
