"""Rows by the key that their outermost container gives them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .batch import Rows
from .column import Array
from .dealing import dealer_for

_FEW = 1 << 12  # rows, which NumPy sorts as quickly as a kernel would

_NO_ROWS = Rows()
Order = tuple[dict[int, slice], Callable[[Array], Array]]  # where each code in use lies, once a column is put in order


def keys_in_use(rows: Sequence[Rows]) -> set[Any]:
    routes = (part.route[0] for part in rows if part.size)
    return {keys[code] for codes, keys in routes for code in np.flatnonzero(np.bincount(codes)).tolist()}


def split_by_key(rows: Sequence[Rows]) -> dict[Any, list[Rows]]:
    """Each key in use, with the rows that it has of every leaf."""
    alike: dict[int, list[int]] = {}  # leaves that read the same rows share their codes, and so one sort
    for at, part in enumerate(rows):
        if part.size:
            alike.setdefault(id(part.route[0][0]), []).append(at)
    by_key: dict[Any, list[Rows]] = {}
    for places in alike.values():
        for key, parts in _split([rows[at] for at in places]):
            own = by_key.setdefault(key, [_NO_ROWS] * len(rows))
            for at, part in zip(places, parts, strict=True):
                own[at] = part
    return by_key


def _split(many: list[Rows]) -> Iterator[tuple[Any, list[Rows]]]:
    codes, keys = many[0].route[0]
    if len(keys) == 1:
        yield keys[0], [Rows(rows.size, rows.columns, rows.form, rows.names, rows.route[1:]) for rows in many]
        return
    spans, dealt = _sorted(codes) if len(codes) <= _FEW else _counted(codes, len(keys))
    # By identity, so that what was shared stays so.
    columns = {id(column): column for rows in many for column in (*rows.columns.values(), *_inner_codes(rows))}
    ordered = {identity: dealt(column) for identity, column in columns.items()}
    for code, span in spans.items():
        part_of = {identity: column[span] for identity, column in ordered.items()}
        yield keys[code], [_part(rows, span.stop - span.start, part_of) for rows in many]


def _inner_codes(rows: Rows) -> list[Array]:
    return [codes for codes, _ in rows.route[1:]]


def _part(rows: Rows, size: int, part_of: dict[int, Array]) -> Rows:
    columns = {name: part_of[id(column)] for name, column in rows.columns.items()}
    route = tuple([(part_of[id(codes)], keys) for codes, keys in rows.route[1:]])
    return Rows(size, columns, rows.form, rows.names, route)


def _sorted(codes: Array) -> Order:
    order = codes.argsort(kind="stable")
    codes = codes[order]
    starts = [0, *((codes[1:] != codes[:-1]).nonzero()[0] + 1).tolist()]
    spans = map(slice, starts, [*starts[1:], len(codes)])
    return dict(zip(codes[starts].tolist(), spans, strict=True)), lambda column: column.take(order, 0)


def _counted(codes: Array, span: int) -> Order:
    dealer = dealer_for(codes, span)
    return dealer.spans, dealer.dealt
