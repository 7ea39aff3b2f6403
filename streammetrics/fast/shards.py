"""A large batch is cut into shards of rows, each checked and tallied on one thread. Law 1 hides the cuts.

The checks then use all cores, and what they allocate is small enough to stay in the cache.
"""

import math
from contextlib import suppress
from functools import cache
from types import NoneType
from typing import Any

import numpy as np

from ..core.batches import loss_readings
from ..core.conflicts import Conflict
from ..core.spec import Spec
from ..inputs.arrays.column import Array
from ..inputs.arrays.convert import unwrapped
from ..inputs.batch import Batch, Rows
from ..threads import in_parts
from .copies import NeedsFullCheck

_PROBE = 256  # steps along the first axis, which show how a batch is read
_LEAST = 1 << 17  # true values, whose work repays the fixed cost of a shard
_KEYED_ROWS = 1 << 20  # the most in a shard with keys. Each shard pays again for every cell, so they are larger


def tally_large(spec: Spec, batch: Batch) -> Any:
    """Return the batch's state. None for any other batch, and at any doubt: the general path then takes it whole."""
    if (state := spec.tally_at_once(batch)) is not None or batch.reduced:
        return state
    shape = getattr(next(iter(batch.arguments.values())), "shape", None)
    if not isinstance(shape, tuple) or math.prod(shape) < 2 * _LEAST or shape[0] < 4 * _PROBE or not _may_be_cut(spec):
        return None
    with suppress(ValueError, Conflict, NeedsFullCheck):
        columns = [name for name, value in batch.arguments.items() if type(value) not in (NoneType, int, float)]
        arrays = {name: array for name in columns if (array := _numbers(batch, name, shape[0])) is not None}
        return _tally_in_shards(spec, batch, arrays) if len(arrays) == len(columns) else None
    return None


def _numbers(batch: Batch, argument: str, length: int) -> Array | None:
    """Return an argument as an array, if it is one or is a plain column, and holds numbers for so many rows."""
    value = batch.arguments[argument]
    if (array := unwrapped(value)) is None and getattr(value, "shape", None) == (length,):
        column = batch.column(argument)
        array = column.values if column.names is None and column.masked is None and column.values.ndim == 1 else None
    return array if array is not None and array.dtype.kind in "biufV" and array.shape[:1] == (length,) else None


def _may_be_cut(spec: Spec) -> bool:
    return all(leaf.shard_rows for leaf in spec.leaves)


def _tally_in_shards(spec: Spec, batch: Batch, arrays: dict[str, Array]) -> Any:
    def prepared(start: int, stop: int) -> tuple[Batch, list[Rows]]:
        shard = Batch(
            batch.arguments | {name: array[start:stop] for name, array in arrays.items()}, loss_readings(spec)
        )
        rows = spec.prepare(shard)
        # Shards are longer than the probe, so another axis cannot pass for the first in both.
        if {shape[:1] for shape in shard.row_shapes} != {(stop - start,)} or shard.doubts:
            raise NeedsFullCheck
        return shard, rows

    def tallied(start: int, stop: int) -> Any:
        return spec.tally(prepared(start, stop)[1])

    (probe, sample), truth = prepared(0, _PROBE), next(iter(arrays.values()))
    if not all(rows.size for rows in sample):
        return None
    rows_a_step = max(map(math.prod, probe.row_shapes)) // _PROBE
    wanted = [leaf.shard_rows(rows) for leaf, rows in zip(spec.leaves, sample, strict=True) if leaf.shard_rows]
    least, most = (max(sizes) // rows_a_step for sizes in zip(*wanted, strict=True))
    least = max(least, _LEAST * len(truth) // truth.size, 2 * _PROBE)
    if not spec.arguments <= {argument for leaf in spec.leaves for argument in leaf.roles}:
        most = max(most, _KEYED_ROWS // rows_a_step)
    if len(truth) < 2 * least:
        return None
    _keep_spare_pages()
    return spec.add(in_parts(tallied, len(truth), least, max(most, 2 * least)))


@cache
def _keep_spare_pages() -> None:
    """glibc keeps spare memory up to twice the largest block that it has freed, so free one that is never touched.

    Otherwise each shard fetches its pages anew from the system, which doubles the time.
    """
    np.empty(1 << 24, np.uint8)
