"""The one data structure: exact sums under sorted integer keys, for each of any number of cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self

import numpy as np

from .. import kernels
from .format import Reader, Writer, check
from .segments import (
    Array,
    Targets,
    ascending,
    cells_of,
    compacted,
    distinct,
    distinct_pairs,
    edges_from,
    edges_of,
    extremes,
    gathered,
    joined,
    lengths_of,
)

# Digits reach from 2**-4352 to beyond 2**4096, which holds any product of four float64.
ZERO_PLANE, PLANES = 136, 272
_SMALL = 256  # digits, below which the number of calls into NumPy is all that counts


@dataclass(slots=True, eq=False)
class Table:
    """Sum `s` under `keys[i]` is `sum(digits[i, s, d] * 2 ** (32 * (low + d)) for d in ...)`.

    Tables never change, and equal sums have one form: keys ascend within each cell, digits lie in [-2**31, 2**31),
    and neither a key nor an outer plane of digits is all zero.
    """

    keys: Array
    digits: Array
    low: int = 0
    cell_edges: Array | None = None  # None for a table of one cell

    # Making one

    @classmethod
    def empty(cls, sums: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, sums, 0), np.int32))

    @classmethod
    def of(cls, keys: Array, digits: Array, low: int = 0) -> Self:
        """Return a table of one cell, from keys in any order, with repeats, and int64 digits that are not carried."""
        if not ascending(keys):
            ranks, keys = distinct(keys)
            digits, given = np.zeros((len(keys), *digits.shape[1:]), np.int64), digits
            _add_rows(ranks, given, 0, digits)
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
        (size, sums, planes), kept_keys = digits.shape, np.empty(len(keys), np.int64)
        kept = np.empty((size, sums, planes + 2), np.int32)
        used, first, stop = kernels.tables.carry(keys, digits, kept_keys, kept, np.zeros(planes + 2, np.int32))
        if not used:
            return cls.empty(sums)
        return cls(
            kept_keys if used == size else kept_keys[:used].copy(), kept[:used, :, first:stop].copy(), low + first
        )

    @classmethod
    def of_entries(cls, cells: Array, keys: Array, digits: Array, low: int, size: int) -> Self:
        """As `of`, for `size` cells, from entries that are distinct and sorted by cell and key."""
        table = cls.of(np.arange(len(keys)), digits, low)
        if len(table.keys) < len(keys):
            cells, keys = cells[table.keys], keys[table.keys]
        return cls._with_edges(keys, table.digits, table.low, edges_of(cells, size))

    @classmethod
    def _with_edges(cls, keys: Array, digits: Array, low: int, edges: Array) -> Self:
        return cls(keys, digits, low, None if len(edges) == 2 else edges)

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
    def of_weights(
        cls, keys: Array, weights: Array | None, span: int, cells: Array | None = None, size: int = 1, sums: int = 2
    ) -> Self:
        """Return the sums of w and of w*w under each row's key, which is in `range(span)`, in the row's cell."""
        if cells is not None and span * size >= 2**62:
            ranks, used = compacted(keys, span)
            table = cls.of_weights(ranks, weights, len(used), cells, size, sums)
            return table.with_keys(used[table.keys])
        if cells is not None:
            return cls.of_weights(cells * span + keys, weights, span * size, sums=sums).split(span, size)
        if weights is None:
            if span <= 2 * len(keys) + 256:
                return cls.of_counts(None, np.bincount(keys))
            narrow = keys.astype(np.uint32) if span <= 1 << 32 else keys  # it sorts twice as fast
            return cls.of_counts(*np.unique(narrow, return_counts=True))
        if not len(keys):
            return cls.empty(sums)
        slots, used = (keys, np.arange(span)) if span <= min(len(keys) + 256, 1 << 16) else compacted(keys, span)
        return cls.of(used, *weight_digits(slots, weights, len(used), sums))

    def split(self, span: int, size: int) -> Self:
        """Return the table of `size` cells that this one stands for, whose keys are `cell * span + key`."""
        cells = self.keys // span
        return self._with_edges(self.keys - cells * span, self.digits, self.low, edges_of(cells, size))

    # Adding and picking cells

    @classmethod
    def add(cls, tables: Sequence[Self], targets: Targets = None, size: int = 1) -> Self:
        """Return a table of `size` cells, each the sum of those that target it. With no `targets`, all have one."""
        if targets is not None and not (size == 1 and all(table.cell_edges is None for table in tables)):
            cells = joined([moved.repeat(table.lengths) for table, moved in zip(tables, targets, strict=True)])
            return cls._summed(tables, cells, size, ascending(joined(targets)))
        filled = [table for table in tables if len(table.keys)]
        if len(filled) < 2:
            return (filled or tables)[0]
        if len(filled) == 2 and kernels.are_loaded():
            return filled[0]._plus(filled[1])
        return cls._summed(filled, None, 1)

    @classmethod
    def _summed(cls, tables: Sequence[Self], cells: Array | None, size: int, is_sorted: bool = False) -> Self:
        """Return the sum of some tables. `cells` has the new cell of each of their entries."""
        filled = [table for table in tables if len(table.keys)] or tables[:1]
        keys, low = joined([table.keys for table in filled]), min(table.low for table in filled)
        cells, count, ranks = np.zeros(len(keys), np.int64) if cells is None else cells, len(keys), None
        if not is_sorted:
            ranks, cells, keys = distinct_pairs(cells, keys, size)
        planes = max(table.low + table.digits.shape[2] for table in filled) - low
        are_apart = len(keys) == count  # so there is nothing to carry
        digits, start = np.zeros((len(keys), filled[0].digits.shape[1], planes), np.int32 if are_apart else np.int64), 0
        for table in filled:
            own, shift = slice(start, start := start + len(table.keys)), table.low - low
            if ranks is None or are_apart:
                digits[own if ranks is None else ranks[own], :, shift : shift + table.digits.shape[2]] = table.digits
            else:
                _add_rows(ranks[own], table.digits, shift, digits)
        if are_apart:
            return cls._with_edges(keys, digits, low, edges_of(cells, size))
        return cls.of_entries(cells, keys, digits, low, size)

    def _plus(self, other: Self) -> Self:
        if other.low < self.low:
            return other._plus(self)
        (size, sums, planes), shift = self.digits.shape, other.low - self.low
        keys = np.empty(size + len(other.keys), np.int64)
        digits = np.zeros((len(keys), sums, max(planes, shift + other.digits.shape[2])), np.int64)
        used = kernels.tables.add_two(self.keys, self.digits, other.keys, other.digits, shift, keys, digits)
        return self._carried(keys[:used], digits[:used], self.low)

    def take(self, cells: Array) -> Self:
        """Return a table of just these cells, which may repeat."""
        entries, edges = gathered(self.edges, cells)
        digits, low = _trimmed(self.digits.take(entries, 0), self.low)
        return self._with_edges(self.keys[entries], np.ascontiguousarray(digits), low, edges)

    def where(self, mask: Array) -> Self:
        """Return a table of just these entries."""
        digits, low = _trimmed(self.digits[mask], self.low)
        return self._with_edges(self.keys[mask], np.ascontiguousarray(digits), low, edges_from(mask)[self.edges])

    def with_keys(self, keys: Array) -> Self:
        """Return the same sums under other keys, which the caller sees to be in order, or adds up next."""
        return type(self)(keys, self.digits, self.low, self.cell_edges)

    def rekeyed(self, keys: Array) -> Self:
        """Return the same sums under other keys. Those that fall together in a cell are added."""
        moved = self.with_keys(keys)
        return moved if moved._keys_ascend() else self._summed([moved], self.cells(), self.size)

    def negated(self) -> Self:
        return self.of_entries(self.cells(), self.keys, -self.digits.astype(np.int64), self.low, self.size)

    # Reading

    @property
    def size(self) -> int:
        """The number of cells."""
        return 1 if self.cell_edges is None else len(self.cell_edges) - 1

    @property
    def edges(self) -> Array:
        return np.array([0, len(self.keys)]) if self.cell_edges is None else self.cell_edges

    @property
    def lengths(self) -> Array:
        """The number of keys in each cell."""
        return np.array([len(self.keys)]) if self.cell_edges is None else lengths_of(self.cell_edges)

    def cells(self) -> Array:
        """Return the cell of each key."""
        return np.zeros(len(self.keys), np.int64) if self.cell_edges is None else cells_of(self.cell_edges)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.digits.nbytes

    @property
    def unit(self) -> Fraction:
        """What 1 in `integers()` is worth."""
        return _unit(self.low)

    def integers(self) -> Array:
        """Return the sums, (keys, sums), as Python integers that count `unit`s."""
        return integers_of(self.digits)

    def exact(self, which: int = 0) -> Array:
        """Return one column of `integers()`. It is int64 where float64 holds a few times its total, as for counts."""
        if self.digits.shape[2] == 1:
            column = self.digits[:, which, 0].astype(np.int64)
            if len(column) < 1 << 18 or np.abs(column).sum() < 2**50:
                return column
        return integers_of(self.digits[:, which])

    def integers_at(self, key: int) -> list[int]:
        """Return one key's row of `integers()`, in a table of one cell."""
        at = int(self.keys.searchsorted(key))
        if at == len(self.keys) or self.keys[at] != key:
            return [0] * self.digits.shape[1]
        return [*map(_integer, self.digits[at].tolist())]

    def shares(self) -> Array:
        """Return the sums, (keys, sums), as floats that are all scaled by one power of two, so that they fit."""
        sums = self.digits[..., 0] * 2.0**600 if self.digits.shape[2] else np.zeros(self.digits.shape[:2])
        for plane in range(1, self.digits.shape[2]):
            sums = sums * 2.0**-32 + self.digits[..., plane] * 2.0**600
        return sums

    def sum_by(self, groups: Array, size: int, which: int = 0) -> Array:
        """Return one column of `integers()`, added up by each key's group in `range(size)`."""
        digits = np.zeros((size, self.digits.shape[2]), np.int64)
        for plane in range(self.digits.shape[2]):  # NumPy has a quick loop only for flat arrays of one dtype
            np.add.at(digits[:, plane], groups, self.digits[:, which, plane].astype(np.int64))
        return integers_of(digits)

    def exact_by(self, groups: Array, size: int, which: int = 0) -> Array:
        """As `sum_by`, in the dtype of `exact`."""
        if self.digits.shape[2] == 1:
            sums = np.bincount(groups, self.digits[:, which, 0], size)
            if len(groups) < 1 << 18 or sums.sum() < 2**50:
                return sums.astype(np.int64)
        return self.sum_by(groups, size, which)

    def sums_by(self, groups: Array, size: int) -> Array:
        """Return `sum_by` of every column, as (size, sums)."""
        return np.array([self.sum_by(groups, size, which) for which in range(self.digits.shape[1])]).T

    # Saving

    def write(self, out: Writer) -> None:
        out.integers(len(self.keys), self.low, self.digits.shape[2])
        if self.cell_edges is not None:
            out.array(self.lengths, "<u4")
        out.array(self.keys, "<i8")
        out.array(self.digits, "<i4")

    def read(self, source: Reader, size: int = 1) -> Self:
        """Read a table of `size` cells, with as many sums a key as this one."""
        count, low, planes = source.integers(3)
        check(count >= 0 and planes >= 0 and -ZERO_PLANE <= low <= PLANES - ZERO_PLANE - planes, "table size")
        edges = None if size == 1 else edges_from(source.array("<u4", size))
        check(edges is None or edges[-1] == count, "table size")
        keys, digits = source.array("<i8", count), source.array("<i4", count, self.digits.shape[1], planes)
        (trimmed, trimmed_low), table = _trimmed(digits, low), type(self)(keys, digits, low, edges)
        check(trimmed.shape == digits.shape and trimmed_low == low, "digits")
        check(table._keys_ascend() and _used_keys(digits).all(), "keys")
        return table

    def _keys_ascend(self) -> bool:
        if self.cell_edges is None:
            return ascending(self.keys)
        falls = np.zeros(len(self.keys) + 1, bool)
        falls[1:-1], falls[self.cell_edges] = self.keys[1:] <= self.keys[:-1], False
        return not falls.any()

    def within(self, start: int, stop: int) -> bool:
        """Whether every key is in `range(start, stop)`."""
        return not len(self.keys) or start <= (ends := extremes(self.keys))[0] <= ends[1] < stop

    def never_negative(self) -> bool:
        return not np.signbit(self.shares()).any()


def _add_rows(places: Array, digits: Array, shift: int, out: Array) -> None:
    """Add each row of `digits` to its place in `out`, `shift` planes up."""
    if kernels.are_loaded():
        kernels.tables.add_rows(places, np.ascontiguousarray(digits), shift, out)
    elif ascending(places):
        out[places, :, shift : shift + digits.shape[2]] += digits
    else:
        for which, plane in np.ndindex(digits.shape[1:]):
            np.add.at(out[:, which, shift + plane], places, digits[:, which, plane].astype(np.int64))


@cache
def _unit(low: int) -> Fraction:
    return Fraction(2) ** (32 * low)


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


def integers_of(digits: Array) -> Array:
    """Return the Python integers that have these digits along the last axis."""
    sums = digits[..., 0].astype(object) if digits.shape[-1] else np.zeros(digits.shape[:-1], object)
    for plane in range(1, digits.shape[-1]):
        sums += digits[..., plane].astype(object) << (32 * plane)
    return sums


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
