"""Times and durations, as whole microseconds."""

import datetime as dt
import re
from typing import Any

import numpy as np

from ...errors import InputError
from ...state.segments import distinct, extremes
from ..arrays.column import Array, Column, is_number
from ..batch import RowFilter
from ..settings import refuse, scalar

SECOND = 10**6  # times are whole microseconds since 1970, in UTC
DAY = 86_400 * SECOND
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_UNITS = {"ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}
# The years 702 to 3237. As milliseconds, anything after April 1971 lies beyond.
FURTHEST = 4 * 10**10 * SECOND
LAST_DATE = 21991231  # of those that a number may be meant to spell


def duration(name: str, value: Any) -> int:
    """Return a timedelta, or text such as "90s" or "7d", in microseconds."""
    length = 0
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in ("Y", "M", "generic"):
        length = int(value.astype("m8[us]").astype(np.int64))
    elif isinstance(value, dt.timedelta):
        length = value // dt.timedelta(microseconds=1)
    elif isinstance(value, str) and (match := re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(us|ms|[smhdw])", value.strip())):
        number = float(match[1]) if "." in match[1] else int(match[1])
        length = round(number * _UNITS.get(match[2], 1))
    if not 0 < length <= FURTHEST // 4:
        raise refuse(name, value, 'a positive timedelta, or text such as "90s", "5m", "1h" or "7d"')
    return length


def duration_text(length: int) -> str:
    unit = next((unit for unit in ("d", "h", "m", "s", "ms") if length % _UNITS[unit] == 0), "us")
    return f"{length // _UNITS.get(unit, 1)}{unit}"


def zone_of_naive(given: Any, zone: dt.tzinfo | None) -> dt.tzinfo | None:
    """Return `zone`, unless the argument is a column with a zone of its own, whose times come as UTC."""
    if hasattr(type(given), "columns"):  # a data frame, or an Arrow table
        kinds = given.dtypes if hasattr(type(given), "dtypes") else given.schema.types
    else:
        kinds = [getattr(given, "dtype", None) or getattr(given, "type", None)]
    kinds = [getattr(kind, "pyarrow_dtype", kind) for kind in kinds]
    return None if any(getattr(kind, "tz", None) or getattr(kind, "time_zone", None) for kind in kinds) else zone


def from_wall_clock(wall: int, zone: dt.tzinfo | None) -> int:
    """Return the moment at which a zone's clocks show a time. Of two, it is the first."""
    naive = dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=wall)
    return (naive.replace(tzinfo=zone or dt.UTC) - EPOCH) // dt.timedelta(microseconds=1)


def microseconds(column: Column, sieve: RowFilter, argument: str, zone: dt.tzinfo | None = None) -> Array:
    """Return the rows' times, of which those that are kept are checked. Naive ones are in `zone`, or else in UTC."""
    values = column.values
    if column.names is not None:
        problem = "which is not a time. Give datetimes, or seconds since 1970."
        sieve.refuse(column.where(lambda name: _instant(name) is None), argument, column, problem)
        times = np.array([_instant(name, zone) or 0 for name in column.names], np.int64)[values]
    elif values.dtype.kind == "M":
        times = _from_datetime64(values, zone)
    else:
        times = _from_seconds(column.floats().astype(np.float64))
    problem = "which is over a thousand years from now. If it is in milliseconds, divide by 1000 to get seconds."
    sieve.refuse(np.abs(times) >= FURTHEST, argument, column, problem)
    return times


def _from_seconds(seconds: Array) -> Array:
    seconds = np.fmin(np.fmax(seconds, -FURTHEST / SECOND), FURTHEST / SECOND)  # a NaN's row is dropped already
    whole = np.floor(seconds)
    # To the nearest microsecond, as datetime does it, but never into the next second.
    fraction = np.minimum(np.rint((seconds - whole) * SECOND), SECOND - 1)
    return np.asarray(whole.astype(np.int64) * SECOND + fraction.astype(np.int64))


def _from_datetime64(values: Array, zone: dt.tzinfo | None = None) -> Array:
    if np.datetime_data(values.dtype)[0] in ("us", "ns", "ps", "fs", "as"):
        times = np.clip(values.astype("M8[us]").view(np.int64), -FURTHEST, FURTHEST)
    else:
        times = np.clip(values.astype("M8[ms]").view(np.int64), -FURTHEST // 1000, FURTHEST // 1000) * 1000
    if zone is None:
        return np.asarray(times)
    quarter = 900 * SECOND  # zones change their offsets only at multiples of this
    codes, quarters = distinct(np.ravel(times) // quarter)
    shifts = np.array([from_wall_clock(at * quarter, zone) - at * quarter for at in quarters.tolist()], np.int64)
    return np.where(np.abs(times) < FURTHEST, times + shifts[codes].reshape(np.shape(times)), times)


def _instant(value: Any, zone: dt.tzinfo | None = None) -> int | None:
    if is_number(value):
        return int(_from_seconds(np.array(float(max(min(value, 1e18), -1e18)))))
    if isinstance(value, np.datetime64):
        return int(_from_datetime64(np.array(value), zone))
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        if moment.tzinfo is None:  # a pandas Timestamp cannot take every zone by `replace`
            moment = dt.datetime.combine(moment.date(), moment.time(), zone or dt.UTC)
        return (moment - EPOCH) // dt.timedelta(microseconds=1)
    return None


def instant(name: str, value: Any, zone: dt.tzinfo | None = None) -> int:
    """Return one time, in microseconds."""
    if (moment := _instant(scalar(value), zone)) is None or abs(moment) >= FURTHEST:
        raise refuse(name, value, "a datetime, or seconds (not milliseconds) since 1970")
    return moment


def seconds_of(times: Any) -> Any:
    """Return a datetime, or an array of datetime64, as about so many seconds since 1970."""
    if isinstance(times, dt.datetime):
        return ((times if times.tzinfo else times.replace(tzinfo=dt.UTC)) - EPOCH).total_seconds()
    return times.astype("M8[s]").view(np.int64)


def lead_allowed(keep: int) -> int:
    """Return how far ahead of the clock a time may be, in a window that keeps so much."""
    return min(300 * SECOND, keep // 10)


def look_like_dates(column: Column, times: Array) -> bool:
    """Whether times, in microseconds, were all given as numbers that spell a date."""
    if not 19000101 * SECOND <= times.item(0) <= LAST_DATE * SECOND or column.values.dtype.kind == "M":
        return False
    (least, most), (numbers, rest) = extremes(times // SECOND), np.divmod(times, SECOND)
    months, days = numbers // 100 % 100, numbers % 100
    are_dates = (rest == 0) & (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
    are_numbers = column.names is None or any(map(is_number, column.names))
    return bool(are_numbers and least >= 19000101 and most <= LAST_DATE and are_dates.all())


def dates_or_seconds() -> InputError:
    return InputError(
        "holds numbers such as 20240615, which as seconds lie in 1970. For dates, convert them: pd.to_datetime(time, "
        'format="%Y%m%d"). For seconds since 1970, pass np.array(time, "datetime64[s]").',
        "time",
    )
