"""`evaluate`, which picks the reader for a source."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ..errors import require
from .columns import A, Columns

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
    ids: str | None = None,
    exact_labels: bool = False,
    header: bool = True,
    time_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> A:
    """Return a new accumulator like `template`, holding every row of `source`.

    `source` is a path, a glob or a list of paths (CSV, TSV, JSON, Parquet, Excel, NumPy); a pandas,
    polars or Arrow table; or a Dask or Spark data frame. The keywords name its columns: `by` feeds a `GroupBy`,
    `time` a `Window`, `unit` a `Jackknife`, `ids` a `WorstRows`, and `query` gathers the rows of a `Ranking`'s queries.
    With `exact_labels`, labels that differ only in case, spacing, width or an end mark are different classes.
    With `header=False`, the columns of text files and sheets go by number, from 0.
    `time_format` is a `strptime` format, for dates whose spelling could be read in two ways.
    `encoding` is that of text files, and `sheet` the one to read of a workbook.
    """
    require("pyarrow", "files")
    from . import feeding, files, frames, spellings

    keys = {"by": by, "time": time, "query": query, "unit": unit, "ids": ids}
    columns = Columns.of(
        time_format, exact_labels, header, y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, **keys
    )
    feeding.check_fit(template, columns)
    feeding.check_names(columns)
    feeding.check_order(columns)
    if engine := _ENGINES.get(type(source).__module__.partition(".")[0]):
        filled: A = import_module(f"streammetrics.integrations.{engine}").evaluate(source, template, columns)
        if not exact_labels:
            spellings.refuse_two_spellings(filled)
        return filled
    paths = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        with files.opened(paths, encoding, sheet, header) as found:
            return files.evaluate(found, template, columns)
    return frames.feed(template.empty(), [source], columns)
