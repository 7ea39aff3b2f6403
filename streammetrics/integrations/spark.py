"""`StreamSink`, and how `streammetrics.evaluate` runs on a Spark data frame. It uses no RDD: Connect has none."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from .. import errors
from ..core.accumulator import Accumulator, from_bytes
from ..errors import InputError, require
from ..inputs.roles import Role
from ..sources import frames
from ..sources.columns import A, Columns, find
from ._partitions import accumulate, merged
from ._stream_sink import StreamSink

__all__ = ["StreamSink"]

_FAN_IN = 64  # wide, since each level of the tree costs Spark a stage
_BATCH_BYTES = 4 << 20
_MOST_CELLS = 250_000
_LABEL_TYPES = {"string", "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "date"}
_STATES = "branch long, state binary"
_REFUSAL = re.compile(r"^streammetrics\.errors\.(InputError|MergeError): (.*)", re.MULTILINE)


def evaluate(frame: Any, template: A, columns: Columns) -> A:
    frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame  # pandas on Spark
    if not hasattr(type(frame), "mapInArrow"):
        raise InputError(f"is a Spark {type(frame).__name__}, but must be a Spark data frame.", "source")
    frame, template = _selected(frame, columns), template.empty()
    if _only_counts_labels(frame, template, columns) and (cells := _cells(frame)) is not None:
        with suppress(InputError, errors.MergeError):  # the workers can tell which row is at fault
            return _from_counts(cells, template, columns)
    return _on_workers(frame, template, columns)


def _selected(frame: Any, columns: Columns) -> Any:
    """The columns of `columns.names`, in order, with the rows of each query in one partition."""
    positions, fields = find(columns.names, frame.columns, "The data frame"), frame.schema.fields
    # By position, since Spark reads a dot in a name as a field of a struct.
    frame = frame.toDF(*(f"c{at}" for at in range(len(fields))))
    chosen = [_plain(frame[at], fields[at].dataType).alias(f"s{place}") for place, at in enumerate(positions)]
    frame = frame.select(chosen)
    return frame.repartition(f"s{columns.names.index(columns.query[0])}") if columns.query else frame


def _plain(column: Any, kind: Any) -> Any:
    """MLlib's vectors as arrays."""
    if kind.simpleString() == "vector":
        return require("pyspark.ml.functions", "spark").vector_to_array(column)
    return column


def _only_counts_labels(frame: Any, template: Accumulator, columns: Columns) -> bool:
    return (
        all(leaf.roles == {"y_true": Role.LABEL, "y_pred": Role.PREDICTION} for leaf in template._spec.leaves)
        and len(columns.y_pred) == 1
        and not (columns.sample_weight or columns.time or columns.unit)
        and all(kind in _LABEL_TYPES for _, kind in frame.dtypes)
    )


def _cells(frame: Any) -> list[Any] | None:
    """Each distinct row and its count, found without sending Python any rows. None if that will not do."""
    when = require("pyspark.sql.functions", "spark").when
    # MLlib's labels are whole floats, which collide in Spark's fast hash table unless they become integers.
    whole = {name: frame[name].try_cast("long") for name, kind in frame.dtypes if kind in ("float", "double")}
    keys = frame.withColumns({name: when(frame[name] == value, value) for name, value in whole.items()})
    counted = keys.groupBy(frame.columns).count()
    cells = counted.withColumns({name: counted[name].cast("double") for name in whole}).take(_MOST_CELLS)
    lossy = any(cell[name] is None for cell in cells for name in whole)
    return None if lossy or len(cells) == _MOST_CELLS else list(cells)


def _from_counts(cells: list[Any], template: A, columns: Columns) -> A:
    """Each row as often as its count says, by doubling and adding. Weights would give another state."""
    rows = pa.table({name: [cell[at] for cell in cells] for at, name in enumerate(columns.names)})
    counts, total = np.array([cell[-1] for cell in cells], np.int64), template.empty()
    for bit in reversed(range(int(counts.max(initial=0)).bit_length())):
        total = frames.feed(total + total, [rows.filter((counts >> bit & 1) == 1)], columns)
    return total


def _on_workers(frame: Any, template: A, columns: Columns) -> A:
    def partition_state(batches: Iterator[Any]) -> Iterator[Any]:
        partition = require("pyspark", "spark").TaskContext.get().partitionId()
        tables = _joined(batch.rename_columns(columns.names) for batch in batches)
        yield _row(partition // _FAN_IN, accumulate(template, tables, columns, partition))

    def branch_state(states: Any) -> Any:
        return pa.table(_row(0, merged(template, *map(from_bytes, states["state"].to_pylist()))))

    leaves = frame.mapInArrow(partition_state, _STATES)
    try:
        branches = leaves.groupBy("branch").applyInArrow(branch_state, _STATES).collect()
    except require("pyspark.errors", "spark").PythonException as error:
        # A worker's exception arrives as the text of its traceback.
        if refusals := _REFUSAL.findall(str(error)):
            kind, message = refusals[-1]
            raise getattr(errors, kind)(message) from None
        raise
    return template.merge(*(from_bytes(row.state) for row in branches))


def _joined(batches: Iterator[Any]) -> list[Any]:
    """A partition as one stream of larger batches: on Spark's own, the fixed cost of an update shows."""
    if (first := next(batches, None)) is None:
        return []
    rest, more = chain([first], batches), _BATCH_BYTES // (first.nbytes + 1)
    tables = (pa.Table.from_batches([batch, *islice(rest, more)]) for batch in rest)
    joined = (batch for table in tables for batch in table.combine_chunks().to_batches())
    return [pa.RecordBatchReader.from_batches(first.schema, joined)]


def _row(branch: int, state: Accumulator) -> Any:
    return pa.record_batch({"branch": [branch], "state": [state.to_bytes()]})
