"""Rows by their cell, for a metric that tallies one cell at a time."""

import numpy as np

from ..batch import Rows
from .counting_sort import dealer_for


def split_by_cell(rows: Rows) -> dict[int, Rows]:
    """Return the rows of each cell that has any, in the order of the cells."""
    dealer = dealer_for(np.asarray(rows.cells), rows.cell_count)
    dealt = Rows(
        rows.size, {name: dealer.dealt(column) for name, column in rows.columns.items()}, rows.form, rows.names
    )
    return {cell: dealt.part(span.start, span.stop) for cell, span in dealer.spans.items()}
