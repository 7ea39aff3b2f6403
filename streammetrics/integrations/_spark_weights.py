"""The exact sums of weights and of their squares, from sums of 64-bit integers in the JVM.

Weights are grouped by size into bands. Within one, each weight is an integer of at most 62 bits times a power of two
that the band fixes, and so is its square, which a state rounds to float64. Halves of those integers are summed.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..compose.collection_spec import MemberStates
from ..core.spec import Leaf
from ..core.sums import Sums
from ..errors import require
from ..inputs.arrays.column import Array
from ..internal import state_of, with_state
from ..sources import frames
from ..sources.columns import A, Columns
from ..state.confusion import ConfusionCounts
from ..state.table import Table

_BAND = 4  # powers of two
_BANDS = 100  # on either side of 1. The squares of weights beyond them come near the ends of float64
_MANTISSA = 53  # one bit more than a band's least weight needs, as the logarithm may be rounded up
_HALF = 31  # bits
_MOST_ROWS = 1 << (63 - _HALF)  # of one cell and band, beyond which a sum could overflow


def keeps_only_cells(leaf: Leaf) -> bool:
    """A subclass that reads the batch in its own way declares no needs, and may use the weights otherwise."""
    return leaf.needs is not None and [type(part) for part in getattr(leaf.kind, "_empty", ())] == [ConfusionCounts]


def summed(frame: Any, keys: list[str], weight: str) -> Any:
    """Return a row for each distinct key and band. The band of a missing, negative or extreme weight is null."""
    sql = require("pyspark.sql.functions", "spark")
    value = frame[weight].cast("double")
    # A weight of 0 drops its row. The logarithm of a negative one is null, and NaN fails the comparison.
    rows = frame.where(~value.eqNullSafe(0.0)).select(*keys, value.alias("value"), sql.log2(value).alias("power"))
    in_range = sql.abs("power") < _BAND * _BANDS
    rows = rows.withColumn("band", sql.when(in_range, (rows["power"] / _BAND + _BANDS).cast("int")))
    sums = []
    for degree, term in {1: rows["value"], 2: rows["value"] * rows["value"]}.items():
        scales = sql.lit(np.ldexp(1.0, -_power_of(np.arange(2 * _BANDS + 1), degree)))
        rows = rows.withColumn(whole := f"whole{degree}", (term * sql.get(scales, "band")).cast("long"))
        sums.append(sql.sum(rows[whole].bitwiseAND((1 << _HALF) - 1)).alias(f"low{degree}"))
        sums.append(sql.sum(sql.shiftright(whole, _HALF)).alias(f"high{degree}"))
    return rows.groupBy(*keys, "band").agg(sql.count("*").alias("count"), *sums)


def _power_of(bands: Array, degree: int) -> Array:
    """Return what 1 is worth among each band's integers, as a power of two. `degree` is 2 for the squares."""
    powers: Array = degree * (bands - _BANDS) * _BAND - _MANTISSA
    return powers


def are_exact(cells: Any) -> bool:
    return not cells["band"].null_count and bool((cells["count"].to_numpy() < _MOST_ROWS).all())


def weighed(counted: A, rows: Any, cells: Any, columns: Columns) -> A:
    """`counted` has the right rows with weights of 1. `rows` are the keys of `cells`, which `summed` gave."""
    bands = cells["band"].to_numpy().astype(np.int64)

    def with_sums_of(degree: int) -> Any:
        """Return a state with these as its sums of weights. Each goes in as two floats, which hold it exactly."""
        total = counted.empty()
        for name, shift in {f"low{degree}": 0, f"high{degree}": _HALF}.items():
            sums, powers = cells[name].to_numpy(), _power_of(bands, degree) + shift
            for weights in (np.ldexp(sums % 2**32, powers), np.ldexp(sums >> 32, powers + 32)):
                frames.feed(total, [rows.append_column(str(columns.sample_weight[0]), pa.array(weights))], columns)
        return state_of(total)

    return with_state(counted, _with_sums(state_of(counted), with_sums_of(1), with_sums_of(2)))


def _with_sums(state: Any, weights: Any, squares: Any) -> Any:
    """The three states have the same members and pairs of labels."""
    if isinstance(state, MemberStates):
        return MemberStates([*map(_with_sums, state.members, weights.members, squares.members)])
    if not isinstance(state, Sums):
        return replace(state, members=_with_sums(state.members, weights.members, squares.members), total=None)
    tables = [_first_sum_at(place, own.parts[0].table) for place, own in enumerate([weights, squares])]
    table = Table.add(tables, [np.arange(size := len(state.counts))] * 2, size)
    return replace(state, parts=(ConfusionCounts(state.parts[0].labels, table),))


def _first_sum_at(place: int, table: Table) -> Table:
    digits = np.zeros(table.digits.shape, np.int64)
    digits[:, place] = table.digits[:, 0]
    return Table.of_entries(table.cells(), table.keys, digits, table.low, table.size)
