"""Quick copies of arguments that are like a first one and plainly safe, and the joining of many into one."""

import datetime as dt
import math
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ..inputs.arguments import ABSENT
from ..inputs.arrays.column import BFLOAT16, Array
from ..inputs.arrays.convert import unwrapped
from ..inputs.keys.times import seconds_of
from ..inputs.roles import Safe
from ..kernels.limits import SLACK

LONGEST = 1 << 16  # values; a longer argument is not worth a look
_SHORT = 64  # characters, for which every waiting text is charged
_SIXTEEN = np.array(16, np.int32)  # NumPy would convert a Python int anew for each batch
_UNREADABLE = (TypeError, ValueError, RuntimeError)  # a ragged list, or a tensor that is sparse or on a device

Plain = tuple[Any, Any, Any]  # a scalar of this type, between these two, is safe and is its own copy
_NONE_PLAIN = (None, 0, 0)


class NeedsFullCheck(Exception):
    """An argument is of another kind, or holds a value that only the general path can judge."""


class Copier(NamedTuple):
    kind: Any
    copy: Callable[[Any], Any]  # raises NeedsFullCheck
    # From the copies and the length of each batch. With no lengths, each batch is one row.
    join: Callable[[Sequence[Any], Array | None], Any]
    length: Callable[[Any], int] | None = None  # of a copy's first axis, where there is one
    row_bytes: int = 0  # for each step along that axis
    most_rows: int = 0  # likewise
    is_flat: bool = True
    trailing: tuple[int, ...] | None = None  # the shape of an array after that axis
    plain: Plain = _NONE_PLAIN  # of a text, the bounds are on its length
    text_bytes: int = 0  # of a scalar
    is_pandas: bool = False

    def plain_number(self) -> Plain:
        return _NONE_PLAIN if self.plain[0] is str else self.plain


def copier_for(first: Any, safe: Safe, is_for_rows: bool) -> Copier | None:
    """Return the copier for arguments like `first`, if there can be one.

    A weight, key or time `is_for_rows`: a scalar one stands for every row of its batch.
    """
    if first is None or first is ABSENT:
        return _constant(first)
    if type(first) is tuple and is_for_rows and safe.strings:  # keys in several columns
        return _several([copier_for(part, safe, True) for part in first])
    if type(first) is dict and is_for_rows and safe.strings:
        return _named(tuple(first), copier_for(tuple(first.values()), safe, True))
    if type(first) in (int, float, bool, str, dt.datetime) or isinstance(first, np.number | np.bool_ | np.str_):
        return _scalars(first, safe, is_for_rows)
    try:
        return _arrays(first, safe, is_for_rows)
    except (NeedsFullCheck, *_UNREADABLE):
        return None


def _constant(first: Any) -> Copier:
    def copy(value: Any) -> None:
        if value is not first:
            raise NeedsFullCheck

    return Copier(first, copy, lambda *_: first)


def _scalars(first: Any, safe: Safe, is_for_rows: bool) -> Copier | None:
    kind, low, high = type(first), safe.low, safe.high
    dtype = np.dtype(object if isinstance(first, str | dt.datetime) else kind)
    if dtype.kind not in ("f" if safe.floats else "biufO") or dtype.itemsize > 8:
        return None
    longest = _longest([first]) if isinstance(first, str) else 0
    plain = plain_type, least, most = _plain_range(kind, safe, longest)

    def holds(value: Any) -> bool:
        if isinstance(value, str):
            return len(value) <= longest and safe.holds_string(value)
        if kind is dt.datetime:
            return bool(safe.times and low <= seconds_of(value) <= high)
        return safe.holds_number(value.item() if isinstance(value, np.generic) else value)

    def copy(value: Any) -> Any:
        if type(value) is plain_type and least <= (len(value) if longest else value) <= most:
            return value
        if type(value) is kind and holds(value):
            return value
        raise NeedsFullCheck

    def join(values: Sequence[Any], lengths: Array | None) -> Array:
        if dtype.hasobject:
            joined = np.fromiter(values, dtype, len(values))
        else:  # twice as quick
            joined = np.frombuffer(bytearray(struct.pack(f"{len(values)}{dtype.char}", *values)), dtype)
        return joined.repeat(lengths) if is_for_rows and lengths is not None else joined

    return Copier((kind, longest), copy, join, plain=plain, text_bytes=longest - _SHORT if longest else 0)


def _longest(texts: Iterable[Any]) -> int:
    """Return how long a text may be to wait beside these. It is a power of two, so that few kinds arise."""
    most = max((len(text) for text in texts if isinstance(text, str)), default=0)
    return _SHORT if most <= _SHORT else 1 << most.bit_length()


def _plain_range(kind: type, safe: Safe, longest: int) -> Plain:
    """Most events need no more than two comparisons, which are quickest between values of one type."""
    if safe.among is None and kind is str and safe.strings:
        return str, 0, longest
    if safe.among is None and kind in (int, bool) and safe.low <= safe.high:
        return kind, math.ceil(safe.low), math.floor(safe.high)
    if safe.among is None and kind in (float, np.float64) and not safe.whole:
        return kind, float(safe.low), float(safe.high)
    return _NONE_PLAIN


def _from_list(value: list[Any]) -> Array:
    item = value[0] if 0 < len(value) <= LONGEST else None
    if type(item := item[0] if type(item) is list and item else item) not in (int, float, bool, str):
        raise NeedsFullCheck
    array = np.array(value, object if type(item) is str else None)
    if array.dtype.kind == "U":  # NumPy has made text of numbers
        raise NeedsFullCheck
    return array


def _from_frame(header: Any, frame: Any) -> Array:
    if not frame.columns.equals(header):
        raise NeedsFullCheck
    return np.asarray(frame.to_numpy())


def _tensor_reader(first: Any) -> Callable[[Any], Array]:
    """bfloat16 comes as its bits, since NumPy is slow with any dtype that could say what they are."""
    torch = sys.modules["torch"]

    def bits(tensor: Any) -> Any:
        if tensor.dtype is not torch.bfloat16:
            raise NeedsFullCheck
        return tensor.view(torch.int16).numpy()

    if first.dtype is torch.bfloat16:
        return bits
    return (lambda tensor: tensor.detach().numpy()) if first.requires_grad else torch.Tensor.numpy


def _arrays(given: Any, safe: Safe, is_for_rows: bool) -> Copier | None:
    kind, low, high = type(given), safe.low, safe.high
    read: Callable[[Any], Array] = _from_list if kind is list else np.asarray
    pd = sys.modules.get("pandas")
    header = given.columns if kind is getattr(pd, "DataFrame", None) else None
    if is_pandas := kind is getattr(pd, "Series", None) or (header is not None and not is_for_rows):
        read = kind.to_numpy if header is None else partial(_from_frame, header)
    elif kind not in (list, np.ndarray):
        if unwrapped(given) is None:
            return None
        read = _tensor_reader(given)
    first, is_bfloat = read(given), str(getattr(given, "dtype", "")) == "torch.bfloat16"
    dtype, shape, axes, trailing = first.dtype, first.shape, first.ndim, first.shape[1:]
    is_text, is_time = dtype.kind in "OU", dtype.kind == "M" and safe.times
    if not (is_text or is_time or (dtype.char in "?bBhHiIlLqQefd" and dtype.isnative)) or not 0 < first.size <= LONGEST:
        return None
    if safe.floats and not is_bfloat and dtype.kind != "f":
        return None
    # Most batches need no more than a look at their least and greatest value.
    is_plain = ("f" if is_bfloat else dtype.kind) in ("biu" if safe.whole else "biuf")
    is_plain &= safe.among is None and safe.shares_axis is None

    longest = _longest(_distinct(first)) if is_text else 0
    lowest = -SLACK if safe.logits else math.inf  # one score below it shows that they are no probabilities

    def is_alike(array: Array) -> bool:
        same_type = array.dtype.kind in "OU" if is_text else array.dtype == dtype
        return same_type and array.ndim == axes and array.shape[1:] == trailing and 0 < array.size <= LONGEST

    def holds(array: Array) -> bool:
        if is_text:
            return all(map(safe.holds_string, texts := _distinct(array))) and max(map(len, texts)) <= longest
        return safe.holds_array(seconds_of(array) if is_time else array)

    def copy(value: Any) -> Any:
        """Numbers wait as bytes, which are several times quicker to make and to join than small arrays."""
        if type(value) is not kind:
            raise NeedsFullCheck
        try:
            array = read(value)
        except _UNREADABLE:
            raise NeedsFullCheck from None
        if not ((array.dtype is dtype and array.shape == shape) or is_alike(array)):
            raise NeedsFullCheck
        values = (array.astype(np.int32) << _SIXTEEN).view(np.float32) if is_bfloat else array
        is_plainly_safe = is_plain and low <= values.item(values.argmin()) < lowest
        if (is_plainly_safe and values.item(values.argmax()) <= high) or holds(values):
            return array.ravel().tolist() if is_text else array.tobytes()
        raise NeedsFullCheck

    def join(copies: Sequence[Any], lengths: Array | None) -> Any:
        if is_text:
            joined = np.fromiter(chain.from_iterable(copies), object)
        else:
            joined = np.frombuffer(bytearray().join(copies), BFLOAT16 if is_bfloat else dtype)
        joined = joined.reshape(-1, *(shape if lengths is None else trailing))
        if header is not None:
            return kind(joined, columns=header)
        return joined.repeat(lengths) if not axes and is_for_rows and lengths is not None else joined

    size = math.prod(trailing)
    step = size if is_text else size * dtype.itemsize
    rows = size if is_for_rows or safe.whole or safe.strings else 1
    marks = (*header,) if header is not None else not is_pandas and getattr(given, "requires_grad", False)
    return Copier(
        (kind, longest or dtype, is_bfloat, marks, axes, trailing),
        copy,
        join,
        (lambda copied: len(copied) // step) if axes else None,
        size * (longest or dtype.itemsize),
        rows,
        axes <= 1 and not is_pandas,  # the index of a Series that is one row may name its classes
        trailing if axes else None,
        is_pandas=is_pandas,
    )


def _distinct(array: Array) -> set[Any]:
    try:
        return set(array.ravel().tolist())
    except TypeError:  # it holds lists
        raise NeedsFullCheck from None


def _several(found: list[Copier | None]) -> Copier | None:
    parts = [part for part in found if part is not None and part.kind is not None]
    if len(parts) < len(found):
        return None
    copies, arrays = [part.copy for part in parts], [(at, part.length) for at, part in enumerate(parts) if part.length]

    def copy(values: Any) -> tuple[Any, ...]:
        if type(values) is not tuple or len(values) != len(parts):
            raise NeedsFullCheck
        copied = tuple(map(call, copies, values))
        if len(arrays) > 1 and len({length_of(copied[at]) for at, length_of in arrays}) > 1:
            raise NeedsFullCheck
        return copied

    def join(values: Sequence[Any], lengths: Array | None) -> tuple[Any, ...]:
        return tuple(part.join(column, lengths) for part, column in zip(parts, zip(*values, strict=True), strict=True))

    return Copier(
        tuple(part.kind for part in parts),
        copy,
        join,
        (lambda copied: arrays[0][1](copied[arrays[0][0]])) if arrays else None,
        sum(part.row_bytes for part in parts),
        max(part.most_rows for part in parts),
        all(part.is_flat for part in parts),
        text_bytes=sum(part.text_bytes for part in parts),
        is_pandas=any(part.is_pandas for part in parts),
    )


def _named(names: tuple[Any, ...], several: Copier | None) -> Copier | None:
    """Return the copier for a dict of columns, which waits as the tuple of its values."""
    if several is None:
        return None
    copy_values, join_values = several.copy, several.join

    def copy(columns: Any) -> Any:
        if type(columns) is not dict or tuple(columns) != names:
            raise NeedsFullCheck
        return copy_values(tuple(columns.values()))

    def join(values: Sequence[Any], lengths: Array | None) -> dict[str, Any]:
        return dict(zip(names, join_values(values, lengths), strict=True))

    return several._replace(kind=(names, several.kind), copy=copy, join=join)
