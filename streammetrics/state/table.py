"""The one data structure: exact sums under sorted integer keys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import kernels
from .format import Reader, Writer, check

Array = NDArray[Any]

# Digits reach from 2**-4352 to beyond 2**4096, which holds any product of four float64.
ZERO_PLANE, PLANES = 136, 272
_SMALL = 256  # digits, below which the number of calls into NumPy is all that counts


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """Sum `c` under `keys[i]` is `sum(digits[i, c, d] * 2 ** (32 * (low + d)) for d in ...)`.

    Tables never change, and equal sums have one form: keys ascend, digits lie in [-2**31, 2**31), and
    neither a key nor an outer plane of digits is all zero.
    """

    keys: Array
    digits: Array
    low: int = 0

    @classmethod
    def empty(cls, sums: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, sums, 0), np.int32))

    @classmethod
    def of(cls, keys: Array, digits: Array, low: int = 0) -> Self:
        """From keys in any order, with repeats, and int64 digits that are not carried yet."""
        if not ascending(keys):
            order = keys.argsort(kind="stable")
            keys = keys[order]
            firsts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
            keys, digits = keys[firsts], _run_totals(digits.take(order, 0), firsts)
        if kernels.are_loaded():
            return cls._carried(np.ascontiguousarray(keys, np.int64), np.ascontiguousarray(digits, np.int64), low)
        digits, low = _trimmed(digits, low)
        while digits.size and not (digits.item(digits.argmin()) >= -(2**31) and digits.item(digits.argmax()) < 2**31):
            carry = (digits + 2**31) >> 32
            wider = np.zeros((*digits.shape[:2], digits.shape[2] + 1), np.int64)
            wider[..., :-1] = digits - (carry << 32)
            wider[..., 1:] += carry
            digits, low = _trimmed(wider, low)
        if np.count_nonzero(used := _used_keys(digits)) < len(keys):
            keys, digits = keys[used], digits[used]
        return cls(keys.astype(np.int64), digits.astype(np.int32), low)

    @classmethod
    def _carried(cls, keys: Array, digits: Array, low: int) -> Self:
        size, sums, planes = digits.shape
        kept_keys, kept = np.empty(size, np.int64), np.empty((size, sums, planes + 2), np.int32)
        used, first, stop = kernels.tables.carry(keys, digits, kept_keys, kept)
        if not used:
            return cls.empty(sums)
        keys = kept_keys if used == size else kept_keys[:used].copy()
        return cls(keys, kept[:used, :, first:stop].copy(), low + first)

    @classmethod
    def of_counts(cls, keys: Array | None, counts: Array) -> Self:
        """As `of_weights`, where `counts[i]` rows of weight 1 have `keys[i]`. With no `keys`, they have i."""
        used = counts.nonzero()[0]
        kept, counts = used if keys is None else keys[used], counts[used].astype(np.int64, copy=False)
        if len(used) and counts.item(counts.argmax()) < 2**31 and (keys is None or ascending(kept)):
            # As nearly always, there is nothing to sort or to carry. The product has the count in both its halves.
            return cls(kept.astype(np.int64, copy=False), (counts * (2**32 + 1)).view(np.int32).reshape(-1, 2, 1))
        return cls.of(kept, counts.repeat(2).reshape(-1, 2, 1))

    @classmethod
    def of_weights(cls, keys: Array, weights: Array | None, span: int) -> Self:
        """The sums of w and of w*w under each row's key, which is in `range(span)`."""
        is_dense = span <= min(len(keys) + 256, 1 << 16)
        if weights is None:
            if is_dense:
                return cls.of_counts(None, np.bincount(keys))
            narrow = keys.astype(np.uint32) if span <= 1 << 32 else keys  # it sorts twice as fast
            return cls.of_counts(*np.unique(narrow, return_counts=True))
        distinct, slots = (np.arange(span), keys) if is_dense else np.unique(keys, return_inverse=True)
        return cls.of(distinct, *weight_digits(slots, weights, len(distinct), 2))

    @classmethod
    def total(cls, tables: Sequence[Self]) -> Self:
        filled = [table for table in tables if len(table.keys)]
        if len(filled) < 2:
            return (filled or tables)[0]
        if len(filled) == 2 and kernels.are_loaded() and filled[0].digits.shape[1] == filled[1].digits.shape[1]:
            return filled[0]._plus(filled[1])
        first, low = filled[0], min(table.low for table in filled)
        high = max(table.low + table.digits.shape[2] for table in filled)
        aligned = all(same(table.keys, first.keys) for table in filled[1:])
        keys = first.keys if aligned else np.concatenate([table.keys for table in filled])
        digits = np.zeros((len(keys), first.digits.shape[1], high - low), np.int64)
        at = 0
        for table in filled:
            size, _, planes = table.digits.shape
            digits[at : at + size, :, table.low - low : table.low - low + planes] += table.digits
            at += 0 if aligned else size
        return cls.of(keys, digits, low)

    def _plus(self, other: Self) -> Self:
        if other.low < self.low:
            return other._plus(self)
        (size, sums, planes), shift = self.digits.shape, other.low - self.low
        keys = np.empty(size + len(other.keys), np.int64)
        digits = np.zeros((len(keys), sums, max(planes, shift + other.digits.shape[2])), np.int64)
        used = kernels.tables.add_two(self.keys, self.digits, other.keys, other.digits, shift, keys, digits)
        return self._carried(keys[:used], digits[:used], self.low)

    def rekeyed(self, keys: Array) -> Self:
        """The same sums under other keys. Those that fall together are added."""
        if ascending(keys):
            return type(self)(keys, self.digits, self.low)
        return self.of(keys, self.digits.astype(np.int64), self.low)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.digits.nbytes

    @property
    def unit(self) -> Fraction:
        """What 1 in `integers()` is worth."""
        return _unit(self.low)

    def integers(self) -> Array:
        """The sums, (keys, sums), as Python integers that count `unit`s."""
        return _integers(self.digits)

    def integers_at(self, key: int) -> list[int]:
        """One key's row of `integers()`."""
        at = int(self.keys.searchsorted(key))
        if at == len(self.keys) or self.keys[at] != key:
            return [0] * self.digits.shape[1]
        return [*map(_integer, self.digits[at].tolist())]

    def shares(self) -> Array:
        """The sums, (keys, sums), as floats that are all scaled by one power of two, so that they fit."""
        sums = self.digits[..., 0] * 2.0**600 if self.digits.shape[2] else np.zeros(self.digits.shape[:2])
        for plane in range(1, self.digits.shape[2]):
            sums = sums * 2.0**-32 + self.digits[..., plane] * 2.0**600
        return sums

    def sum_by(self, groups: Array, size: int, which: int = 0) -> Array:
        """One column of `integers()`, added up by each key's group in `range(size)`."""
        digits = np.zeros((size, self.digits.shape[2]), np.int64)
        for plane in range(self.digits.shape[2]):  # NumPy has a quick loop only for flat arrays of one dtype
            np.add.at(digits[:, plane], groups, self.digits[:, which, plane].astype(np.int64))
        return _integers(digits)

    def sums_by(self, groups: Array, size: int) -> Array:
        """`sum_by` of every column, as (size, sums)."""
        return np.array([self.sum_by(groups, size, which) for which in range(self.digits.shape[1])]).T

    def write(self, out: Writer) -> None:
        out.integers(len(self.keys), self.low, self.digits.shape[2])
        out.array(self.keys, "<i8")
        out.array(self.digits, "<i4")

    def read(self, source: Reader) -> Self:
        """A table with as many sums a key as this one."""
        size, low, planes = source.integers(3)
        check(size >= 0 and planes >= 0 and -ZERO_PLANE <= low <= PLANES - ZERO_PLANE - planes, "table size")
        keys, digits = source.array("<i8", size), source.array("<i4", size, self.digits.shape[1], planes)
        trimmed, trimmed_low = _trimmed(digits, low)
        check(trimmed.shape == digits.shape and trimmed_low == low, "digits")
        check((keys[1:] > keys[:-1]).all() and _used_keys(digits).all(), "keys")
        return type(self)(keys, digits, low)

    def within(self, start: int, stop: int) -> bool:
        """Whether every key is in `range(start, stop)`."""
        return not len(self.keys) or start <= int(self.keys[0]) <= int(self.keys[-1]) < stop

    def never_negative(self) -> bool:
        return not np.signbit(self.shares()).any()


@cache
def _unit(low: int) -> Fraction:
    return Fraction(2) ** (32 * low)


def ascending(values: Array) -> bool:
    return len(values) < 2 or not np.count_nonzero(values[1:] <= values[:-1])


def extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest, at a fraction of the fixed cost of `min` and `max`. A NaN wins both."""
    return values.item(values.argmin()), values.item(values.argmax())


def same(first: Array, second: Array) -> bool:
    """`np.array_equal` of flat arrays, at a fraction of its fixed cost."""
    return first is second or (len(first) == len(second) and not np.count_nonzero(first != second))


def weight_digits(slots: Array, weights: Array, size: int, sums: int, ends: Any = None) -> tuple[Array, int]:
    """Uncarried digits, and their `low`, of the positive weights in each slot. A second sum holds squares.

    `ends` are the least and the greatest weight, where the caller knows them.
    """
    least, most = (math.frexp(end)[1] for end in ends or extremes(weights))
    low = (min(least, sums * least) - 56 * sums) // 32 - 1
    high = (max(most, sums * most, -1020) - 16) // 32 + 3
    digits = np.zeros((size, sums, high - low), np.int64)
    slots, powers = slots.astype(np.uint32, copy=False), most - least + 1
    if least > -1022 and 16 * size * powers <= len(weights):
        buckets = np.zeros((size, powers, 4), np.int64)
        kernels.sums.add_weights_by_power(slots, weights, least - 1, buckets, -low, digits)
    else:
        kernels.sums.add_weights(slots, weights, -low, digits)
    return digits, low


def _integer(digits: list[int]) -> int:
    total = 0
    for digit in reversed(digits):
        total = (total << 32) + digit
    return total


def _integers(digits: Array) -> Array:
    sums = digits[..., 0].astype(object) if digits.shape[-1] else np.zeros(digits.shape[:-1], object)
    for plane in range(1, digits.shape[-1]):
        sums += digits[..., plane].astype(object) << (32 * plane)
    return sums


def _run_totals(digits: Array, firsts: Array) -> Array:
    # Differences of a running total: reduceat is slow on short runs, and wrapping round does no harm.
    running: Array = digits.cumsum(0).take(np.append(firsts[1:], len(digits)) - 1, 0)
    running[1:] -= running[:-1].copy()
    return running


def _used_keys(digits: Array) -> Array:
    flat = digits.reshape(len(digits), digits.shape[1] * digits.shape[2])
    if len(flat) < 256:
        return np.asarray(np.logical_or.reduce(flat, 1))
    used = np.zeros(len(flat), bool)
    for column in flat.T:  # any() along a short axis is many times slower
        used |= column != 0
    return used


def _trimmed(digits: Array, low: int) -> tuple[Array, int]:
    if digits.size and np.count_nonzero(digits[0, :, 0]) and np.count_nonzero(digits[0, :, -1]):
        return digits, low
    if digits.shape[2] > 8 or digits.size <= _SMALL:
        used = np.logical_or.reduce(digits, (0, 1)).nonzero()[0].tolist()
    else:
        used = [plane for plane in range(digits.shape[2]) if digits[..., plane].any()]
    return (digits[..., used[0] : used[-1] + 1], low + used[0]) if used else (digits[..., :0], 0)
