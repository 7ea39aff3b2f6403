"""Rows by the key that their outermost container gives them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..threads import in_parts
from .batch import Rows
from .column import Array

_FEW = 1 << 12  # rows, which NumPy sorts as quickly as a kernel would

Split = dict[int, list[Array]]  # for each code in use, its part of each of some columns


def keys_in_use(rows: Sequence[Rows]) -> set[Any]:
    routes = (part.route[0] for part in rows if part.size)
    return {keys[code] for codes, keys in routes for code in np.flatnonzero(np.bincount(codes)).tolist()}


def split_by_key(rows: Sequence[Rows]) -> Iterator[tuple[Any, list[Rows]]]:
    """Each key in use, with the rows that it has of every leaf."""
    by_leaf = [dict(_split(part)) if part.size else {} for part in rows]
    for key in {key: None for split in by_leaf for key in split}:
        yield key, [split.get(key) or Rows() for split in by_leaf]


def _split(rows: Rows) -> Iterator[tuple[Any, Rows]]:
    (codes, keys), inner = rows.route[0], rows.route[1:]
    if len(keys) == 1:
        yield keys[0], Rows(rows.size, rows.columns, rows.form, rows.names, inner)
        return
    columns = [*rows.columns.values(), *(codes for codes, _ in inner)] or [codes]
    split = _sorted(codes, columns) if rows.size <= _FEW else _counted(codes, len(keys), columns)
    for code, parts in split.items():
        route = tuple((own, keys) for own, (_, keys) in zip(parts[len(rows.columns) :], inner, strict=False))
        own_columns = dict(zip(rows.columns, parts, strict=False))
        yield keys[code], Rows(len(parts[0]), own_columns, rows.form, rows.names, route)


def _sorted(codes: Array, columns: list[Array]) -> Split:
    order = codes.argsort(kind="stable")
    codes, columns = codes[order], [column.take(order, 0) for column in columns]
    starts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist()]
    spans = map(slice, starts, [*starts[1:], len(codes)])
    return {int(codes[span.start]): [column[span] for column in columns] for span in spans}


def _counted(codes: Array, span: int, columns: list[Array]) -> Split:
    codes = codes.astype(np.int64, copy=False)

    def sort(start: int, stop: int) -> tuple[Array, list[Array]]:
        edges, order = np.zeros(span + 1, np.int64), np.empty(stop - start, np.int64)
        kernels.counts.order_by(codes[start:stop], edges, order)
        return edges, [column[start:stop].take(order, 0) for column in columns]

    # In blocks, so that the gathering stays in the cache.
    row_bytes = sum(column.nbytes for column in columns) // len(codes) + 1
    blocks = in_parts(sort, len(codes), 1 << 17, max((1 << 21) // row_bytes, 256 * span))
    split: Split = {}
    for code in np.flatnonzero(sum(np.diff(edges) for edges, _ in blocks)).tolist():
        pieces = [[column[edges[code] : edges[code + 1]] for column in held] for edges, held in blocks]
        split[code] = pieces[0] if len(pieces) == 1 else [*map(np.concatenate, zip(*pieces, strict=True))]
    return split
