"""How `streammetrics.evaluate` runs on a Dask data frame."""

import re
from typing import Any

from ..errors import InputError, require
from ..sources import feeding, frames
from ..sources.column_types import setting
from ..sources.columns import A, Columns, find, quoted
from . import _partitions

__all__: list[str] = []

_FAN_IN = 8
_NUMBER = re.compile(r"True|False|-?(0|[1-9]\d*)(\.0)?")
_ARRAY = re.compile(r"\[(?=[^.]*\.)[-+\de.\s]+\]")  # as NumPy prints fractions


def evaluate(frame: Any, template: A, columns: Columns) -> A:
    if not isinstance(frame, require("dask.dataframe", "dask").DataFrame):
        raise InputError(f"is a Dask {type(frame).__name__}, but must be a Dask data frame.", "source")
    delayed, template, header = require("dask", "dask").delayed, template.empty(), list(frame.columns)
    keys = [header[at] for at in find([name for _, name in columns.fields], header, "The data frame")]
    frame = frame[list(dict.fromkeys(keys))]
    if columns.query:
        frame = frame.shuffle(on=[keys[-1]], ignore_index=True)
    states = [delayed(accumulate)(template, part, columns, at) for at, part in enumerate(frame.to_delayed())]
    while len(states) > 1:
        states = [
            delayed(_partitions.merged)(template, *states[at : at + _FAN_IN]) for at in range(0, len(states), _FAN_IN)
        ]
    total: A = states[0].compute()
    return total


def accumulate(template: A, part: Any, columns: Columns, partition: int) -> A:
    with _partitions.placing_refusals(columns, partition):
        _refuse_objects_made_text(part, columns, setting(template, "ignore"))
        return feeding.fill(template, frames.typed(template, [part], columns), columns)


def _refuse_objects_made_text(part: Any, columns: Columns, ignore: Any) -> None:
    """Dask turns each column of objects into text. True and 1 are then two labels, and an array has lost digits."""
    names = [*columns.y_true, *columns.y_pred]
    given = [part.iloc[:, position] for position in find(names, list(part.columns), "The data frame")]
    texts = [column for column in given if str(column.dtype).startswith("str")]
    spellings: dict[Any, str] = {}
    for column in texts:
        words = column.dropna().unique()
        if len(words) and _ARRAY.fullmatch(words[0]):
            raise _made_text(column, words[0], "an array")
        if not all(map(_NUMBER.fullmatch, words)):
            continue
        for word in words:
            number = int({"True": "1", "False": "0"}.get(word, word.removesuffix(".0")))
            if number == ignore and column is given[0]:
                raise _made_text(column, word, f"the {ignore!r} that is to be ignored")
            if (other := spellings.setdefault(number, word)) != word:
                raise _made_text(column, word, f"the same label as {other!r}")


def _made_text(column: Any, word: str, meant: str) -> InputError:
    return InputError(
        f"column {column.name!r} holds the text {quoted(word)}, which was probably {meant} until Dask made text of "
        "a column of objects. Give the column a dtype, as convert_dtypes() does, or make the Dask frame under "
        'dask.config.set({"dataframe.convert-string": False}).'
    )
