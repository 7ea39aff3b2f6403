"""One side of a batch as a plain column, for a caller that keeps it until the other side is known."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ..arrays.column import Column
from ..arrays.convert import ByName, to_column
from ..batch import Batch
from ..names import in_named_order
from ..settings import InputOptions
from .entries import Entries
from .indicators import read_side
from .named import in_class_order


def portable_column(value: Any, argument: str, readings: Sequence[InputOptions], *, indicators: bool) -> Column:
    """Dicts of scores, and for `indicators` lists of labels, get a column for each class, in the readings' order."""
    reading = readings[0]
    if any(other.classes != reading.classes for other in readings):  # no one order would suit them all
        column = to_column(value, argument)
        if any(in_named_order(column, None, argument, other) is not column for other in readings):
            raise InputError("has named columns, but the metrics differ in classes=. Give all the same.", argument)
        return column
    if not indicators:
        try:
            return in_named_order(to_column(value, argument), None, argument, reading)
        except ByName:
            return in_class_order(value, argument, reading)
    side, _ = read_side(Batch({argument: value}), argument, reading)
    if isinstance(side, Entries):
        return side.dense()
    masked = side.equal_to(reading.ignore) if isinstance(reading.ignore, str) and side.values.ndim else None
    if masked is not None and (masked.any(-1) != masked.all(-1)).any():
        raise InputError("is kept as numbers, so a string cannot mask its entries. Use ignore=-1.", argument)
    return side
