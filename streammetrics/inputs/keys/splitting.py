"""Rows by their cell, for a metric that tallies one cell at a time."""

import numpy as np

from ..batch import Rows
from .counting_sort import counting_sort


def split_by_cell(rows: Rows) -> dict[int, Rows]:
    """Return the rows of each cell that has any, in the order of the cells."""
    by_cell = counting_sort(np.asarray(rows.cells), rows.cell_count)
    in_order = Rows(
        rows.size, {name: by_cell.in_order(column) for name, column in rows.columns.items()}, rows.schema, rows.names
    )
    return {cell: in_order.part(span.start, span.stop) for cell, span in by_cell.spans.items()}
