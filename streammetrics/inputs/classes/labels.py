"""Columns of labels to integers: places among known classes, or labels that are discovered as they come."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...state.segments import extremes
from ..arrays.column import Array, Column, widened
from ..batch import RowFilter, Rows
from ..settings import InputOptions, is_label, listed

LABEL_TYPE = "type of labels"
PADDING = -100  # the label that torch's losses skip
SOFT_LABELS = (
    "For soft binary labels y against probabilities p, pass one_hot=True with np.c_[1 - y, y] and np.c_[1 - p, p]; "
    "against logits z, np.c_[0 * z, z]."
)


def kind_of(label: Any) -> str:
    return "strings" if isinstance(label, str) else "integers"


def factorized(values: Array) -> tuple[Array, Array]:
    """Return a code for each value, and the sorted values that the codes stand for. Some may not occur."""
    if values.dtype.kind in "biu" and len(values):
        least, most = map(int, extremes(values))
        if most - least <= len(values) // 8 + 64 and most < 2**63 - 1:
            codes = values.astype(np.int64, copy=False)
            return codes - least if least else codes, np.arange(least, most + 1)
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, distinct


def _integers(column: Column, sieve: RowFilter, argument: str, spared: Array | None) -> Array:
    """Numeric labels as int64. What stands in dropped and `spared` rows does not matter."""
    values = widened(column.values)
    if values.dtype.kind in "bi" or (values.dtype.kind == "u" and values.itemsize < 8):
        return values.astype(np.int64, copy=False)
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    if values.dtype.kind == "f":
        bad = (integers != values) | (np.abs(values) >= 2.0**53)
    else:
        bad = (integers < 0) | (values.dtype.kind == "M")
    sieve.refuse(bad if spared is None else bad & ~spared, argument, column, _not_a_label(argument))
    return integers


def _not_a_label(argument: str) -> str:
    hint = "Pass threshold= to turn scores into labels." if argument == "y_pred" else SOFT_LABELS
    return f"which is not a label. Labels are strings or 64-bit integers. {hint}"


def refuse_padding(column: Column, sieve: RowFilter, argument: str, reading: InputOptions) -> None:
    can_be_negative = column.names is not None or column.values.dtype.kind in "ifV"
    if can_be_negative and reading.ignore != PADDING and not sieve.is_checked:
        problem = f"which marks padding. Pass ignore={PADDING} to drop such rows, or classes= if it is a class."
        sieve.refuse(column.equal_to(PADDING), argument, column, problem)


def no_class(pred: Column, reading: InputOptions) -> Array | None:
    """Mark the predictions that count as wrong and name no class: `ignore`, and with that policy missing ones."""
    ignored, missing = pred.equal_to(reading.ignore), pred.missing() if reading.nan_policy == "wrong" else None
    return ignored if missing is None else missing if ignored is None else ignored | missing


def places(column: Column, sieve: RowFilter, argument: str, reading: InputOptions, columns: int = 0) -> Array:
    """Return each label's place among the classes, or among so many score columns. A predicted `ignore` gets -1."""
    labels = reading.labels(columns)
    spared = no_class(column, reading) if argument == "y_pred" else None
    if column.names is not None:
        found = np.array([reading.place(name, columns) for name in column.names], np.int64)[column.values]
    else:
        found = _integers(column, sieve, argument, spared)
        if isinstance(labels[0], str):
            found = np.full(len(found), -1)
        elif isinstance(labels, list):
            ordered, order = reading.in_order
            at = np.minimum(ordered.searchsorted(found), len(labels) - 1)
            found = np.where(ordered[at] == found, order[at], -1)
    unsigned = found.view(np.uint64)  # so that the greatest is a negative one, if there is any
    if len(found) and unsigned.item(unsigned.argmax()) >= len(labels):
        unknown = unsigned >= len(labels)
        if reading.classes is not None:
            problem = f"which is not one of the classes {listed(labels)}. Add it to classes=, or pass it as ignore=."
        elif columns > 2:
            problem = f"but the score columns stand for 0 to {columns - 1}. Name them with classes=, or pass ignore=."
        else:
            problem = (
                "but the scores stand for the labels 0 and 1. For others pass classes= and pos_label=, or ignore=."
            )
        sieve.refuse(unknown if spared is None else unknown & ~spared, argument, column, problem)
    return found if spared is None else np.where(spared, -1, found)


def discovered(truth: Column, pred: Column, sieve: RowFilter, reading: InputOptions) -> Rows:
    """Rows of `true` and `predicted`: integer labels as they are, or else places in the rows' `names`."""
    refuse_padding(truth, sieve, "y_true", reading)
    refuse_padding(pred, sieve, "y_pred", reading)
    spared = no_class(pred, reading)
    if truth.names is None and pred.names is None and sieve.first(spared) is None:
        true, predicted = _integers(truth, sieve, "y_true", None), _integers(pred, sieve, "y_pred", None)
        return sieve.rows({LABEL_TYPE: "integers"}, true=true, predicted=predicted)

    sides = {"y_true": _named(truth, sieve, "y_true", None), "y_pred": _named(pred, sieve, "y_pred", spared)}
    used: dict[str, list[Any]] = {}
    for argument, (codes, names) in sides.items():
        counts = np.bincount(sieve.kept(codes), minlength=len(names) + 1)[:-1]
        used[argument] = [names[code] for code in np.flatnonzero(counts)]
    kind = type(used["y_true"][0]) if used["y_true"] else int
    for (argument, (codes, names)), column in zip(sides.items(), (truth, pred), strict=True):
        if not all(map(is_label, used[argument])):
            bad = np.array([not is_label(name) for name in names] + [False])
            sieve.refuse(bad[codes], argument, column, _not_a_label(argument))
        if any(type(name) is not kind for name in used[argument]):
            row = sieve.first(np.array([type(name) is not kind for name in names] + [False])[codes])
            raise InputError(
                f"is {column.item(row or 0)!r}, but y_true has the label {used['y_true'][0]!r}. "
                "Labels must be all strings or all integers: convert one kind.",
                argument,
                row,
            )
    labels = tuple(sorted({*used["y_true"], *used["y_pred"]}))
    place = {label: at for at, label in enumerate(labels)}
    true, predicted = (
        np.array([place.get(name, -1) if is_label(name) else -1 for name in names] + [-1])[codes]
        for codes, names in sides.values()
    )
    return sieve.rows({LABEL_TYPE: "strings" if kind is str else "integers"}, labels, true=true, predicted=predicted)


def _named(column: Column, sieve: RowFilter, argument: str, spared: Array | None) -> tuple[Array, list[Any]]:
    """Codes and names. `spared` rows get the code after the last name's."""
    if column.names is None:
        codes, distinct = factorized(_integers(column, sieve, argument, spared))
        names = distinct.tolist()
    else:
        codes, names = column.values.astype(np.int64, copy=False), column.names
    return codes if spared is None else np.where(spared, len(names), codes), names
