"""`StreamSink`, and how `streammetrics.evaluate` runs on a Spark data frame. It uses no RDD: Connect has none."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from .. import errors
from ..core.accumulator import Accumulator, from_bytes
from ..errors import InputError, require
from ..sources.columns import A, Columns, find
from . import _spark_cells
from ._partitions import accumulate, merged
from ._stream_sink import StreamSink

__all__ = ["StreamSink"]

_FAN_IN = 64  # wide, since each level of the tree costs Spark a stage
_BATCH_BYTES = 4 << 20
_MOST_CELLS = 250_000
_STATES = "branch long, state binary"
_REFUSAL = re.compile(r"^streammetrics\.errors\.(InputError|MergeError): (.*)", re.MULTILINE)


def evaluate(frame: Any, template: A, columns: Columns) -> A:
    frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame  # pandas on Spark
    if not hasattr(type(frame), "mapInArrow"):
        raise InputError(f"is a Spark {type(frame).__name__}, but must be a Spark data frame.", "source")
    frame, template = _selected(frame, columns), template.empty()
    counted = _spark_cells.evaluate(frame, template, columns, _MOST_CELLS)
    return _on_workers(frame, template, columns) if counted is None else counted


def _selected(frame: Any, columns: Columns) -> Any:
    """Return the columns of `columns.names`, in order, with the rows of each query in one partition."""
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


def _on_workers(frame: Any, template: A, columns: Columns) -> A:
    # Spark refuses a column that is not of the very type that this setting stands for.
    is_large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes", "false").lower() == "true"
    schema = pa.schema({"branch": pa.int64(), "state": pa.large_binary() if is_large else pa.binary()})

    def row(branch: int, state: Accumulator) -> Any:
        return pa.record_batch([[branch], [state.to_bytes()]], schema=schema)

    def partition_state(batches: Iterator[Any]) -> Iterator[Any]:
        partition = require("pyspark", "spark").TaskContext.get().partitionId()
        tables = _joined(batch.rename_columns(columns.names) for batch in batches)
        yield row(partition // _FAN_IN, accumulate(template, tables, columns, partition))

    def branch_state(states: Any) -> Any:
        return pa.table(row(0, merged(template, *map(from_bytes, states["state"].to_pylist()))))

    leaves = frame.mapInArrow(partition_state, _STATES)
    try:
        branches = leaves.groupBy("branch").applyInArrow(branch_state, _STATES).collect()
    except require("pyspark.errors", "spark").PythonException as error:
        # A worker's exception arrives as the text of its traceback.
        if refusals := _REFUSAL.findall(str(error)):
            kind, message = refusals[-1]
            raise getattr(errors, kind)(message) from None
        raise
    return template.merge(*(from_bytes(branch.state) for branch in branches))


def _joined(batches: Iterator[Any]) -> list[Any]:
    """Return a partition as one stream of larger batches: on Spark's own, the fixed cost of an update shows."""
    if (first := next(batches, None)) is None:
        return []
    rest, more = chain([first], batches), _BATCH_BYTES // (first.nbytes + 1)
    tables = (pa.Table.from_batches([batch, *islice(rest, more)]) for batch in rest)
    joined = (batch for table in tables for batch in table.combine_chunks().to_batches())
    return [pa.RecordBatchReader.from_batches(first.schema, joined)]
