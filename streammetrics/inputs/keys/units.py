"""The ids of `unit=`, and the rows of each bucket of units. Saved states fix the hash: see docs/format.md."""

import re
from hashlib import blake2b
from typing import Any
from uuid import UUID

import numpy as np

from ... import kernels
from ...errors import InputError
from ...state.keys import Keys
from ..arrays.column import Array, Column, widened
from ..batch import Batch, RowFilter
from .groups import group_key

HASH_MODULUS = 2**32  # half of a hash's bits, so that the sum of one row does not give its id away
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def _text_of(name: Any) -> str | None:
    """Return an id as text, or None for what cannot be one, since its text may differ between processes."""
    name = group_key(name)
    if type(name) is float and name.is_integer():
        name = int(name)
    return str(name) if isinstance(name, str | int | float | UUID) else None


def _seed_of(name: Any) -> int:
    """Return the 64 bits that an id is hashed from.

    A CSV file may give "7" where a Parquet file gives 7, so they are one id.
    """
    text = name if type(name) is str else _text_of(name) or ""
    if _INTEGER.fullmatch(text) and -(2**63) <= (number := int(text)) < 2**64:
        return number % 2**64
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _seeds_of(names: list[Any]) -> Array:
    return np.fromiter(map(_seed_of, names), np.uint64, len(names))


def seeds(column: Column) -> Array:
    """Return a flat array with 64 bits for each id. Those of a missing id do not matter."""
    values = widened(column.values).ravel()
    if column.names is not None:
        return np.asarray(_seeds_of(column.names)[values])
    if values.dtype.kind in "biu":
        return values.astype(np.uint64 if values.dtype.kind == "u" else np.int64, copy=False).view(np.uint64)
    found, odd = np.zeros(len(values), np.int64), np.ones(len(values), bool)
    if values.dtype.kind == "f":
        odd = ~((np.rint(values) == values) & (np.abs(values) < 2.0**63))
        found = np.where(odd, 0, values).astype(np.int64)
    distinct, codes = np.unique(values[odd], return_inverse=True)
    found[odd] = _seeds_of(list(distinct)).view(np.int64)[codes]
    return found.view(np.uint64)


class ByUnit:
    """Gives each row the seed of its unit's hash, in place of a code."""

    def __init__(self, batch: Batch) -> None:
        given = batch.arguments["unit"]
        if isinstance(given, tuple) and any(isinstance(item, list | tuple) or np.ndim(item) for item in given):
            raise InputError("is a tuple of columns. Give one column of ids: join them into strings.", "unit")
        self._ids = batch.column("unit")
        self._seeds = Column(seeds(self._ids).reshape(self._ids.values.shape))
        self._has_missing = self._ids.missing() is not None
        self._has_odd = self._ids.where(_is_odd) is not None

    def drop_missing(self, sieve: RowFilter) -> None:
        if self._has_missing:
            sieve.drop_missing(sieve.per_row(self._ids, "unit").missing(), "unit")

    def keys(self, sieve: RowFilter) -> tuple[Array, Keys]:
        if self._has_odd:
            ids = sieve.per_row(self._ids, "unit")
            sieve.refuse(ids.where(_is_odd), "unit", ids, "which is not an id. Give strings, numbers or dates.")
        return sieve.kept(sieve.per_row(self._seeds, "unit").values), Keys()


def _is_odd(name: Any) -> bool:
    return type(name) is not str and name is not None and _text_of(name) is None


def placed(seeds: Array, buckets: int, cells: Array | None, size: int) -> tuple[Array, Array]:
    """Return the bucket of each row, and for each cell the sum of its rows' hashes modulo `HASH_MODULUS`."""
    places, sums = np.empty(len(seeds), np.int64), np.zeros(size, np.uint64)
    kernels.buckets.place_units(np.ascontiguousarray(seeds), buckets, cells, places, sums)
    return places, (sums % np.uint64(HASH_MODULUS)).astype(np.int64)
