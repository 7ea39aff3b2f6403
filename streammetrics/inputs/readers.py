"""Labels, class scores and whole sequences for a metric of your own. Each reader gives a sieve and flat columns."""

from typing import Any

import numpy as np

from ..errors import InputError
from .arrays.column import Array
from .arrays.convert import to_lists
from .batch import Batch, RowFilter
from .classes.classified import SCORE_COLUMNS, Classified, ManyScores
from .roles import Inputs, Role
from .settings import InputOptions, scalar
from .values import read_numbers

_OF_SCORES = ("truth", "top", "rank", "loss", "scores")


def read_by_roles(batch: Batch, reading: InputOptions, roles: Inputs) -> tuple[RowFilter, list[Any]]:
    """Return a column for each argument, from the reader that suits their roles."""
    given = tuple(roles.values())
    if set(given) == {Role.NUMBER}:
        return read_numbers(batch, reading, *roles)
    if tuple(roles) == ("y_true", "y_pred"):
        if given == (Role.LABEL, Role.PROBABILITY):
            return read_probabilities(batch, reading)
        if given == (Role.LABEL, Role.PREDICTION):
            return read_labels(batch, reading)
        if given in ((Role.LABEL, Role.CLASS_SCORES), (Role.LABEL, Role.NUMBER)):
            return read_class_scores(batch, reading, "truth", "scores")
        if given == (Role.SEQUENCE, Role.SEQUENCE):
            sieve, sides = read_sequences(batch, reading)
            return sieve, [np.fromiter(side, object, len(side)) for side in sides]
    raise TypeError(
        "The inputs of a RowMetric are all NUMBER, or y_true and y_pred as a LABEL with a PROBABILITY, a PREDICTION or "
        "CLASS_SCORES, or both as SEQUENCE. For any others, subclass Metric."
    )


def read_probabilities(batch: Batch, reading: InputOptions) -> tuple[RowFilter, list[Array]]:
    """For one score a row, return 1 or 0 for a positive truth, and its probability.

    For class scores, return the truth's column, and a row of probabilities.
    """
    reading = batch.reading_for(reading)
    batch.need_loss |= {reading.key}  # so that the pass over class scores checks them
    if (seen := Classified.of(batch, reading)) is None:
        return RowFilter(batch, (0,), reading), [np.empty(0, np.int64), np.empty(0)]
    sieve = seen.sieve.copy()
    if not isinstance(seen, ManyScores):
        probability, is_positive, _ = seen.calibration()
        sieve.schema = {SCORE_COLUMNS: 1}
        return sieve, [is_positive.astype(np.int64), probability]
    scores, sieve.schema = seen.scores.block(0, sieve.size), {SCORE_COLUMNS: seen.columns}
    if reading.from_logits:
        with np.errstate(invalid="ignore"):  # in rows that are dropped
            scores = np.exp(scores - scores.max(1, keepdims=True))
            scores /= scores.sum(1, keepdims=True)
    return sieve, [seen.truth, np.clip(scores, 0, 1)]


def read_labels(batch: Batch, reading: InputOptions) -> tuple[RowFilter, list[Array]]:
    """True and predicted labels, as integers or as string objects. Class scores give their top class."""
    reading = batch.reading_for(reading)
    if (seen := Classified.of(batch, reading)) is None:
        return RowFilter(batch, (0,), reading), [np.empty(0, np.int64)] * 2
    rows, sieve = seen.labels(None), seen.sieve.copy()
    sieve.schema, columns = rows.schema, []
    names = rows.names or reading.classes
    for side in ("true", "predicted"):
        kept = rows[side].astype(np.int64) if rows.size else np.empty(0, np.int64)
        if isinstance(names, list | tuple):
            kept = np.array([*names, reading.ignore if (kept < 0).any() else names[0]], object)[kept]
            kept = kept.astype(np.int64) if all(type(label) is int for label in set(kept)) else kept
        elif rows.names is not None and (kept < 0).any():
            kept = np.where(kept < 0, reading.ignore, kept)
        columns.append(_with_dropped_rows(kept, sieve))
    return sieve, columns


def _with_dropped_rows(kept: Array, sieve: RowFilter) -> Array:
    """Return a column for all rows, in which a dropped row repeats some kept one."""
    if sieve.keep is None:
        return kept
    return kept[np.maximum(sieve.keep.cumsum() - 1, 0)] if len(kept) else np.zeros(sieve.size, kept.dtype)


def read_class_scores(batch: Batch, reading: InputOptions, *wanted: str) -> tuple[RowFilter, list[Array]]:
    """For each row, any of: the column of the "truth", the "top" column, the truth's "rank" from 0, its "loss", and
    all the "scores" as they were given."""
    if unknown := set(wanted) - set(_OF_SCORES):
        raise TypeError(f"read_class_scores() gives {', '.join(_OF_SCORES)}, and not {min(unknown)!r}.")
    reading = batch.reading_for(reading)
    stayed = batch.reduced.get((reading.key, "y_pred"))  # on a device
    if (
        stayed
        and not stayed.is_whole
        and ("scores" in wanted or ("loss" in wanted and reading.key not in batch.need_loss))
    ):
        raise TypeError("This metric reads more of the class scores than its _needs declares. Add to it, or remove it.")
    if "loss" in wanted:
        batch.need_loss |= {reading.key}
    if (seen := Classified.of(batch, reading)) is None:
        empty = {"scores": np.empty((0, 2)), "loss": np.empty(0)}
        return RowFilter(batch, (0,), reading), [empty.get(name, np.empty(0, np.int64)) for name in wanted]
    if not isinstance(seen, ManyScores):
        raise InputError("has one value a row, but this metric needs a score for each class.", "y_pred")
    sieve = seen.sieve.copy()
    sieve.schema = {SCORE_COLUMNS: seen.columns}
    reads: dict[str, Any] = {
        "truth": lambda: np.clip(seen.truth, 0, seen.columns - 1),  # a dropped row's must still be a column
        "top": lambda: np.maximum(seen.top(), 0),
        "rank": seen.rank,
        "loss": seen.loss,
        "scores": lambda: seen.scores.block(0, sieve.size),
    }
    return sieve, [reads[name]() for name in wanted]


def read_sequences(batch: Batch, reading: InputOptions, *, aligned: bool = False) -> tuple[RowFilter, list[list[Any]]]:
    """y_true and y_pred as lists with an entry for each row: a string, or a list of plain values without `ignore`.

    Sequences that are `aligned` have equal lengths, and lose the places where the truth is `ignore`.
    """
    ignore = batch.reading_for(reading).ignore
    truth, pred = (_sequences(batch.arguments[name], name) for name in ("y_true", "y_pred"))
    if len(truth) != len(pred):
        raise InputError(f"y_true has {len(truth)} sequences and y_pred has {len(pred)}. Give both for every row.")

    def is_kept(item: Any) -> bool:
        return ignore is None or not (item == ignore or (item is None and ignore != ignore))

    ignored = np.zeros(len(truth), bool)
    for row, (true, predicted) in enumerate(zip(truth, pred, strict=True)):
        if isinstance(true, list) and isinstance(predicted, list):
            if aligned and len(true) != len(predicted):
                raise InputError(f"has {len(predicted)} items for {len(true)} true ones. Give one each.", "y_pred", row)
            judged = zip(true if aligned else predicted, predicted, strict=True)
            truth[row], pred[row] = [*filter(is_kept, true)], [item for judge, item in judged if is_kept(judge)]
            ignored[row] = bool(true) and not truth[row]
        else:
            ignored[row] = not is_kept(true)
    sieve = RowFilter(batch, (len(truth),), reading, ignored)
    for name, rows in (("y_true", truth), ("y_pred", pred)):
        missing = np.array([row is None or (isinstance(row, list) and None in row) for row in rows], bool)
        sieve.drop_missing(missing, name)
    keep = [True] * len(truth) if sieve.keep is None else sieve.keep.tolist()
    return sieve, [[row if kept else [] for row, kept in zip(rows, keep, strict=True)] for rows in (truth, pred)]


def _sequences(given: Any, argument: str) -> list[Any]:
    rows = [given] if isinstance(given := to_lists(given), str) else given
    if not isinstance(rows, list | tuple):
        raise InputError(f"is a {type(rows).__name__}. Give a list with a sequence for each row.", argument)
    found = []
    for at, row in enumerate(map(to_lists, rows)):
        if not isinstance(row, list | tuple | str) and scalar(row) is not None:
            raise InputError(f"is {row!r}, but must be a sequence. Wrap a single one in a list.", argument, at)
        found.append([*map(scalar, row)] if isinstance(row, list | tuple) else scalar(row))
    return found
