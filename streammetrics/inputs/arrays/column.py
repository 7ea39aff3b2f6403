"""The one form that every kind of array takes before it is read."""

import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# NumPy has no bfloat16, so its bits travel under a dtype that says what they are.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

NOT_A_NUMBER = "which is not a number that float64 holds exactly. Give numbers, and huge integers as floats."


def plain(value: Any) -> Any:
    """Return a scalar as None (missing), an int (`True` and `1.0` too), a float or a str. Others stay as they are."""
    if type(value) in (str, int) or value is None:
        return value
    if isinstance(value, float):
        number = float(value)
        return None if math.isnan(number) else int(number) if number % 1 == 0 and abs(number) < 2**53 else number
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else value
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return plain(float(value))
    if isinstance(value, np.generic) and "float" in value.dtype.name:  # of JAX's own dtypes
        return plain(value.item())
    return None if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant") else value


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_float(value: Any) -> bool:
    """Whether float64 holds this plain scalar exactly."""
    return type(value) is float or (type(value) is int and abs(value) < 2**1023 and float(value) == value)


def widened(values: Array) -> Array:
    """16-bit floats as float32. Everything else stays as it is."""
    if values.itemsize != 2:
        return values
    if values.dtype == BFLOAT16:
        return np.asarray(values.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def rounded_to(dtype: np.dtype[Any], number: Any) -> Any:
    """Return a number, or an array of them, as floats of `dtype` hold it. Other dtypes compare as float64."""
    if dtype.kind not in "fV" or dtype.itemsize == 8:
        return np.asarray(number, np.float64)
    with np.errstate(over="ignore"):
        if dtype == BFLOAT16:
            bits = np.asarray(number, np.float32).view(np.uint32).astype(np.int64)
            return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16, np.uint32).view(np.float32)
        return np.asarray(number, dtype)


class Column(NamedTuple):
    """Numbers or times in `values`; or, where there are `names`, places in that list of plain scalars."""

    values: Array
    names: list[Any] | None = None
    masked: Array | None = None  # nulls and masked values. NaN, NaT and a name of None are missing too
    header: list[Any] | None = None  # a data frame's column names
    lengths: Array | None = None  # of the sequences that it was made of, where they differ

    def changed(self, change: Callable[[Array], Array]) -> "Column":
        """Return the same values in another shape or order."""
        masked = None if self.masked is None else change(self.masked)
        return Column(change(self.values), self.names, masked, self.header)

    def flat(self) -> "Column":
        return self if self.values.ndim == 1 else self.changed(np.ndarray.ravel)

    def where(self, test: Callable[[Any], bool]) -> Array | None:
        """Return where the name passes `test`, or None if no name does."""
        passes = [*map(test, self.names or ())]
        return np.array(passes)[self.values] if any(passes) else None

    def holds_strings(self, besides: Any) -> bool:
        """Whether there are strings, and nothing else but missing values and `besides`."""
        names = self.names or ()
        return str in map(type, names) and all(type(name) is str or name in (None, besides) for name in names)

    def missing(self) -> Array | None:
        """Return where there is no value, or None if there is one everywhere."""
        found = None
        if self.names is not None:
            found = self.where(lambda name: name is None)
        elif self.values.dtype.kind in "fVM" and self.values.size:
            values = widened(self.values)
            least = values[values.argmin()] if values.ndim == 1 else values.min()  # argmin starts quicker
            found = values != values if least != least else None
        return found if self.masked is None else self.masked if found is None else found | self.masked

    def equal_to(self, scalar: Any) -> Array | None:
        """Return where the value is `scalar`, or None if it can be nowhere. NaN stands for any missing value."""
        if scalar is None:
            return None
        if scalar != scalar:
            return self.missing()
        if self.names is not None:
            found = self.where(lambda name: bool(type(name) is type(scalar) and name == scalar))
        elif isinstance(scalar, str):
            return None
        elif self.values.dtype.kind in "fV":
            held = rounded_to(self.values.dtype, scalar)
            # A whole number that the dtype cannot hold must not catch its neighbour.
            found = None if isinstance(scalar, int) and float(held) != scalar else widened(self.values) == held
        else:
            found = np.asarray(self.values == scalar)
        return found if found is None or self.masked is None else found & ~self.masked

    def floats(self) -> Array:
        """float32 or float64, with NaN for whatever is missing or is no number."""
        if self.names is not None:
            values = np.array([name if is_float(name) else math.nan for name in self.names], float)[self.values]
        else:
            values = widened(self.values)
            values = values if values.dtype.char in "fd" else values.astype(np.float64)
        return values if self.masked is None else np.where(self.masked, values.dtype.type(math.nan), values)

    def not_numbers(self) -> Array | None:
        if self.values.dtype.kind == "M":
            return np.ones(self.values.shape, bool)
        found = self.where(lambda name: name is not None and not is_float(name))
        values = self.values
        if self.names is None and values.dtype.kind in "iu" and values.itemsize == 8 and values.size:  # noqa: SIM102
            if max(int(values.max()), -int(values.min())) > 2**53:
                found = np.asarray(values.astype(np.float64).astype(object) != values.astype(object))
        return found if found is None or self.masked is None else found & ~self.masked

    def item(self, index: int) -> Any:
        """Return the value at a flat index, for a message."""
        value = widened(self.values.reshape(-1)[index : index + 1])[0]
        if self.names is not None:
            return self.names[value]
        return float(str(value)) if value.dtype.kind == "f" else str(value) if value.dtype.kind == "M" else value.item()
