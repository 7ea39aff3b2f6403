"""`evaluate`, which picks the reader for a source."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ..errors import InputError, require
from .columns import A, Columns, quoted_names

_ENGINES = {"dask": "dask", "dask_expr": "dask", "pyspark": "spark"}


def evaluate(
    source: Any,
    template: A,
    *,
    y_true: str | Sequence[str],
    y_pred: str | Sequence[str] | None = None,
    sample_weight: str | None = None,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
    query: str | None = None,
    unit: str | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> A:
    """A new accumulator like `template`, holding every row of `source`.

    `source` is a path, a glob or a list of paths (CSV, TSV, JSON, Parquet, Excel, NumPy); a pandas,
    polars or Arrow table; or a Dask or Spark data frame. The keywords name its columns: `by` feeds a `GroupBy`,
    `time` a `Window`, `unit` a `Jackknife`, and `query` gathers the rows of a `Ranking`'s queries.
    `time_format` is a `strptime` format, for dates whose spelling could be read in two ways.
    `encoding` is that of text files, and `sheet` the one to read of a workbook.
    """
    require("pyarrow", "files")
    from . import feeding, files, frames

    columns = Columns.of(
        time_format, y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, by=by, time=time, query=query, unit=unit
    )
    feeding.check_fit(template, columns)
    if columns.y_true == columns.y_pred:
        raise InputError(f"y_true and y_pred both name {quoted_names(columns.y_true)}. Name two columns.")
    if engine := _ENGINES.get(type(source).__module__.partition(".")[0]):
        filled: A = import_module(f"streammetrics.integrations.{engine}").evaluate(source, template, columns)
        return filled
    paths = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        with files.opened(paths, encoding, sheet) as found:
            return files.evaluate(found, template, columns)
    return frames.feed(template.empty(), [source], columns)
