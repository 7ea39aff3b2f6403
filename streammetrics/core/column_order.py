"""Data frames whose columns are read by position must keep them in one order from batch to batch.

The names are no part of the state, which is the same for frames and for arrays. So a merge cannot check them.
"""

from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from ..inputs.batch import Batch, Rows
from ..inputs.classes.classified import SCORE_COLUMNS
from ..inputs.classes.indicators import LABEL_COLUMNS
from ..inputs.names import order_by_name
from ..inputs.settings import listed
from .conflicts import OUTPUTS
from .spec import Spec

Headers = dict[str, list[Any]]  # by argument


def positional_headers(spec: Spec, batch: Batch, rows: Sequence[Rows], earlier: Headers) -> Headers:
    """Return the names of the columns whose position matters, and refuse `earlier` ones in another order."""
    found = {}
    for argument, header in batch.headers().items():
        for leaf, own in zip(spec.leaves, rows, strict=True):
            has_classes = SCORE_COLUMNS in own.schema or LABEL_COLUMNS in own.schema
            if OUTPUTS in own.schema or (has_classes and not order_by_name(header, leaf.reading.labels(len(header)))):
                found[argument] = header
        before = earlier.get(argument, header)
        if argument in found and header != before and sorted(map(str, header)) == sorted(map(str, before)):
            raise InputError(
                f"has the columns {listed(header)}, but an earlier batch had {listed(before)}. They are read by "
                "position, so select them in one order.",
                argument,
            )
    return found
