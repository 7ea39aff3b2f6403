"""Plain labels on Spark: the JVM counts each distinct row, so that no rows need go to Python."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.accumulator import Accumulator
from ..errors import InputError, MergeError, require
from ..inputs.arrays.column import Array
from ..inputs.roles import Role
from ..internal import spec_of
from ..sources import frames
from ..sources.columns import A, Columns
from . import _spark_weights as weights

_NUMBER_TYPES = {"tinyint", "smallint", "int", "bigint", "float", "double"}
_LABEL_TYPES = {"string", "boolean", "date", *_NUMBER_TYPES}


def evaluate(frame: Any, template: A, columns: Columns, most_cells: int) -> A | None:
    """`frame` has the columns of `columns.names`. None if the workers must read the rows."""
    if not _only_counts_labels(frame, template, columns):
        return None
    own = dict(zip(columns.names, frame.columns, strict=True))
    weight = own.pop(columns.sample_weight[0]) if columns.sample_weight else None
    if (cells := _cells(frame, list(own.values()), weight, most_cells)) is None:
        return None
    rows, counts = cells.select(list(own.values())).rename_columns(list(own)), cells["count"].to_numpy()
    with suppress(InputError, MergeError):  # the workers can tell which row is at fault
        if weight is None:
            return _from_counts(rows, counts, template, columns)
        ones = rows.append_column(str(columns.sample_weight[0]), pa.array(np.ones(len(rows))))
        return weights.weighed(_from_counts(ones, counts, template, columns), rows, cells, columns)
    return None


def _only_counts_labels(frame: Any, template: Accumulator, columns: Columns) -> bool:
    leaves, types = spec_of(template).leaves, dict(zip(columns.names, (kind for _, kind in frame.dtypes), strict=True))
    return (
        all(leaf.roles == {"y_true": Role.LABEL, "y_pred": Role.PREDICTION} for leaf in leaves)
        and len(columns.y_pred) == 1
        and not (columns.time or columns.unit)
        and all(kind in _LABEL_TYPES for kind in types.values())
        and all(
            types[weight] in _NUMBER_TYPES
            and [name for _, name in columns.fields].count(weight) == 1
            and all(map(weights.keeps_only_cells, leaves))
            for weight in columns.sample_weight
        )
    )


def _cells(frame: Any, keys: list[str], weight: str | None, most: int) -> Any:
    """Return a table of the distinct rows, with their counts and sums of weights. None if they do not tell all."""
    functions = require("pyspark.sql.functions", "spark")
    # MLlib's labels are whole floats, which collide in Spark's fast hash table unless they become integers.
    floats = [name for name, kind in frame.dtypes if name in keys and kind in ("float", "double")]
    whole = {name: frame[name].try_cast("long") for name in floats}
    frame = frame.withColumns({name: functions.when(frame[name] == value, value) for name, value in whole.items()})
    counted = frame.groupBy(keys).count() if weight is None else weights.summed(frame, keys, weight)
    try:
        cells = counted.withColumns({name: counted[name].cast("double") for name in whole}).limit(most).toArrow()
    except require("pyspark.errors", "spark").ArithmeticException:  # a sum overflowed
        return None
    lossy = any(cells[name].null_count for name in whole)
    exact = weight is None or weights.are_exact(cells)
    return cells.combine_chunks() if exact and not lossy and len(cells) < most else None


def _from_counts(rows: Any, counts: Array, template: A, columns: Columns) -> A:
    """Add each row as often as its count says, by doubling and adding. Counts as weights would give another state."""
    total = template.empty()
    for bit in reversed(range(int(counts.max(initial=0)).bit_length())):
        total = frames.feed(total + total, [rows.filter((counts >> bit & 1) == 1)], columns)
    return total
