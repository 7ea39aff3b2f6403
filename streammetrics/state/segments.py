"""Flat arrays that hold a stretch of entries for each cell. Those of cell c lie at `edges[c]:edges[c + 1]`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Targets = Sequence[Array] | None  # for each of several states, the new cell of each of its cells

NO_CELLS, FIRST_CELL = np.empty(0, np.int64), np.zeros(1, np.int64)
_FEW_RUNS = 32  # of sorted values, up to which merging them beats sorting afresh


def ascending(values: Array) -> bool:
    return len(values) < 2 or not np.count_nonzero(values[1:] <= values[:-1])


def extremes(values: Array) -> tuple[Any, Any]:
    """Return the least and the greatest, at a fraction of the fixed cost of `min` and `max`. A NaN wins both."""
    return values.item(values.argmin()), values.item(values.argmax())


def same(first: Array, second: Array) -> bool:
    """`np.array_equal` of flat arrays, at a fraction of its fixed cost."""
    return first is second or (len(first) == len(second) and not np.count_nonzero(first != second))


def joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def edges_from(lengths: Array) -> Array:
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=edges[1:])
    return edges


def edges_of(cells: Array, size: int) -> Array:
    """Return the edges of entries that are sorted by their cell."""
    return np.array([0, len(cells)]) if size == 1 else edges_from(np.bincount(cells, minlength=size))


def lengths_of(edges: Array) -> Array:
    return np.asarray(edges[1:] - edges[:-1])


def cells_of(edges: Array) -> Array:
    """Return the cell of each entry."""
    return np.arange(len(edges) - 1).repeat(lengths_of(edges))


def gathered(edges: Array, cells: Array) -> tuple[Array, Array]:
    """Return the positions of the entries of some cells, and their edges once they are laid end to end."""
    if len(cells) == 1:
        start, stop = edges[cells[0] : cells[0] + 2].tolist()
        return np.arange(start, stop), np.array([0, stop - start])
    starts = edges[cells]
    lengths = edges[cells + 1] - starts
    new = edges_from(lengths)
    return np.arange(new[-1]) + (starts - new[:-1]).repeat(lengths), new


def sums_within(integers: Array, edges: Array) -> Array:
    """Return the sum of each cell's entries, which are exact integers."""
    if len(edges) == 2:
        return np.asarray(np.add.reduce(integers, keepdims=True))
    running = np.zeros((len(integers) + 1, *integers.shape[1:]), object if integers.dtype == object else np.int64)
    np.cumsum(integers, 0, out=running[1:])
    return lengths_of(running[edges])


def float_sums_within(values: Array, edges: Array) -> Array:
    """Return the sum of each cell's floats, correctly rounded, so that it does not depend on the other cells."""
    if len(edges) == 2:
        return np.array([math.fsum(values.tolist())])
    if len(values) and lengths_of(edges).max() <= 2:  # one addition rounds once
        return np.bincount(cells_of(edges), values, len(edges) - 1)
    listed = values.tolist()
    return np.array([math.fsum(listed[start:stop]) for start, stop in pairwise(edges.tolist())], float)


def added_by(values: Sequence[Array], targets: Targets, size: int) -> Array:
    """Return the sums of some states' integers for each cell, by new cell."""
    if targets is None:
        return sum(values[1:], values[0])
    flat, cells = joined(values), joined(targets)
    total = np.zeros((size, *flat.shape[1:]), np.int64)
    if np.count_nonzero(flat):
        np.add.at(total, cells, flat)
    return total


def compacted(codes: Array, span: int) -> tuple[Array, Array]:
    """Return each code's rank among those that occur, and these in order. All are in `range(span)`."""
    if span <= 4 * len(codes) + 256:
        is_used = np.zeros(span, bool)
        is_used[codes[: 32 * span]] = True
        if len(codes) > 32 * span and not is_used.all():  # as a rule, the first few have shown that all occur
            is_used[codes] = True
        used = is_used.nonzero()[0]
        if len(used) == span:
            return codes, used
        rank = np.empty(span, np.int64)
        rank[used] = np.arange(len(used))
        return rank[codes], used
    descents = np.count_nonzero(codes[1:] <= codes[:-1])
    if not descents:
        return np.arange(len(codes)), codes
    order = codes.argsort(kind="stable" if descents < _FEW_RUNS else None)
    ordered = codes[order]
    ranks, firsts = _ranks(order, ordered[1:] != ordered[:-1])
    return ranks, ordered[firsts]


def distinct(values: Array) -> tuple[Array, Array]:
    """As `compacted`, for any 64-bit integers."""
    least, most = extremes(values) if len(values) else (0, 0)
    if most - least >= 2**62:
        return compacted(values, 2**64)
    least = 0 if 0 <= least < 16 else least  # a few unused codes cost less than moving every value
    ranks, used = compacted(values - least if least else values, most - least + 1)
    return ranks, used + least


def distinct_pairs(cells: Array, keys: Array, size: int) -> tuple[Array, Array, Array]:
    """Return each entry's rank among the distinct pairs of cell and key, and the cells and keys of those."""
    if size == 1 or not len(keys):
        ranks, keys = distinct(keys)
        return ranks, np.zeros(len(keys), np.int64), keys
    least, most = extremes(keys)
    if (span := most - least + 1) * size < 2**62:
        ranks, used = compacted(cells * span + (keys - least), span * size)
        cells = used // span
        return ranks, cells, used - cells * span + least
    order = _order_by_pairs(cells, keys, size, least, span)
    cells, keys = cells[order], keys[order]
    ranks, firsts = _ranks(order, (keys[1:] != keys[:-1]) | (cells[1:] != cells[:-1]))
    return ranks, cells[firsts], keys[firsts]


def _order_by_pairs(cells: Array, keys: Array, size: int, least: int, span: int) -> Array:
    """Return the order of the entries by cell and then by key.

    A sort is much quicker than an argsort, so each entry's cell, leading bits and position go into one integer.
    """
    position_bits = len(keys).bit_length()
    key_bits = 63 - position_bits - size.bit_length()
    shift = min(max(span.bit_length() + 1 - key_bits, 0), 63)
    packed = (cells << key_bits | (keys >> shift) - (least >> shift)) << position_bits | np.arange(len(keys))
    packed.sort()
    order, leading = packed & ((1 << position_bits) - 1), packed >> position_bits
    runs = edges_from(leading[1:] != leading[:-1])
    ordered, is_unsettled = keys[order], np.zeros(len(keys), bool)
    is_unsettled[runs[1:][(ordered[1:] < ordered[:-1]) & (runs[1:] == runs[:-1])]] = True
    tied = np.flatnonzero(is_unsettled[runs])
    order[tied] = order[tied[np.lexsort((ordered[tied], runs[tied]))]]
    return np.asarray(order)


def _ranks(order: Array, differs: Array) -> tuple[Array, Array]:
    """Return each entry's rank from its place in sorted order, and a mask of the first of each rank in that order."""
    ranks = np.empty(len(order), np.int64)
    ranks[order] = edges_from(differs)
    return ranks, np.concatenate(([True], differs))
