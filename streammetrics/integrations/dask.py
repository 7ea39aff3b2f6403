"""How `streammetrics.evaluate` runs on a Dask data frame."""

from typing import Any

from ..errors import InputError, require
from ..sources.columns import A, Columns, find
from ._partitions import accumulate, merged

__all__: list[str] = []

_FAN_IN = 8


def evaluate(frame: Any, template: A, columns: Columns) -> A:
    if not isinstance(frame, require("dask.dataframe", "dask").DataFrame):
        raise InputError(f"is a Dask {type(frame).__name__}, but must be a Dask data frame.", "source")
    delayed, template, header = require("dask", "dask").delayed, template.empty(), list(frame.columns)
    keys = [header[at] for at in find([name for _, name in columns.fields], header, "The data frame")]
    frame = frame[list(dict.fromkeys(keys))]
    if columns.query:
        frame = frame.shuffle(on=[keys[-1]], ignore_index=True)
    states = [delayed(accumulate)(template, [part], columns, at) for at, part in enumerate(frame.to_delayed())]
    while len(states) > 1:
        states = [delayed(merged)(template, *states[at : at + _FAN_IN]) for at in range(0, len(states), _FAN_IN)]
    total: A = states[0].compute()
    return total
