"""Ranking input as flat grades and scores, with the edges between queries."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..arrays.column import NOT_A_NUMBER, Array, Column
from ..arrays.convert import Ragged, to_column, to_lists
from ..batch import Batch, RowFilter
from ..classes.layout import shapes_differ
from ..settings import InputOptions, scalar


class Queries(NamedTuple):
    """Query q has the documents `edges[q]:edges[q + 1]`. Their values are not checked yet."""

    sieve: RowFilter
    grades: Array
    scores: Array
    edges: Array

    def checked(self, reading: InputOptions) -> "Queries":
        """Return the queries with missing values dropped or refused, and zeros in the place of every dropped one."""
        sieve, grades, scores, edges = self
        query = np.repeat(np.arange(sieve.size), np.diff(edges))
        missing_scores = np.isnan(scores) | ((scores == math.inf) & reading.from_logits)
        for argument, missing in (("y_true", np.isnan(grades)), ("y_pred", missing_scores)):
            sieve.drop_missing(np.bincount(query[missing], minlength=sieve.size) > 0, argument)
        if sieve.keep is not None:
            grades, scores = (np.where(sieve.keep[query], values, 0) for values in (grades, scores))
        if (bad := (grades < 0) | np.isinf(grades)).any():
            at = int(bad.argmax())
            problem = (
                "but grades must be finite and not negative. Clip them at 0. Padding among grades goes in ignore=."
            )
            raise InputError(f"holds the grade {grades[at]:g}, {problem}", "y_true", int(query[at]))
        return Queries(sieve, grades, scores, edges)


def has_label_per_row(batch: Batch) -> bool:
    """Whether this is one label against a row of class scores, and not a grade for each document."""
    try:
        truth, pred = batch.column("y_true").values.shape, batch.column("y_pred").values.shape
    except Ragged:
        return False
    more_scores = len(pred) > len(truth) or (len(pred) == len(truth) > 1 and 1 in truth)
    return more_scores and truth != pred and math.prod(pred) > math.prod(truth) and not _has_groups(batch)


def _has_groups(batch: Batch) -> bool:
    return batch.arguments.get("group_sizes") is not None


def read_graded(batch: Batch, reading: InputOptions) -> Queries:
    try:
        truth, pred = batch.column("y_true"), batch.column("y_pred")
    except Ragged:
        truth, pred, sizes = _unravelled(batch)
    else:
        sizes = _sizes(batch, truth.values.shape, pred.values.shape)
    truth, pred, shape, sizes = truth.flat(), pred.flat(), sizes.shape, sizes.ravel()
    padding = truth.equal_to(reading.ignore)
    if padding is not None and padding.any():
        sizes = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[~padding], minlength=len(sizes))
        truth, pred = (column.changed(lambda values: values[~padding]) for column in (truth, pred))
    edges = np.concatenate(([0], sizes.cumsum()))
    # Whole grades go to the kernel as they are, with no pass to convert or check them.
    whole = truth.names is None and truth.masked is None and truth.values.dtype == np.int64
    for argument, column in (("y_true", truth), ("y_pred", pred))[whole:]:
        if (bad := column.not_numbers()) is not None and bad.any():
            at = int(bad.argmax())
            problem = f'holds {column.item(at)!r}, {NOT_A_NUMBER} For lists of ids, pass input="ids".'
            raise InputError(problem, argument, int(edges.searchsorted(at, "right")) - 1)
    grades, scores = (
        np.ascontiguousarray(truth.values if whole else truth.floats()),
        np.ascontiguousarray(pred.floats()),
    )
    queries = Queries(RowFilter(batch, shape, reading, sizes == 0), grades, scores, edges)
    if not shape:
        batch.flat_readings.add("one query")
    if pred.names is None and pred.values.dtype.kind in "biu" and not batch.is_checked:
        _check_integer_scores(queries)
    return queries


def _check_integer_scores(queries: Queries) -> None:
    """Refuse integer scores that look like ids, or like grades that were passed in their place."""
    sieve, grades, scores, edges = queries
    if sieve.keep is not None:
        grades, scores = (values[sieve.keep.repeat(np.diff(edges))] for values in (grades, scores))
    as_floats = "If they are scores, give them as floats."
    if (grades > 10).any():
        problem = f'holds integers, against grades over 10. If both are lists of ids, pass input="ids". {as_floats}'
        raise InputError(problem, "y_pred")
    if (grades % 1 > 0).any() and not ((scores < 0) | (scores > 1)).any():
        problem = f"holds only the integers 0 and 1, and y_true fractions. Pass the truth first. {as_floats}"
        raise InputError(problem, "y_pred")


def _sizes(batch: Batch, truth: tuple[int, ...], pred: tuple[int, ...]) -> Array:
    """Return the number of documents of each query, in the shape of the rows."""
    documents = math.prod(truth)
    if not _has_groups(batch):
        if documents == 0 == math.prod(pred):
            return np.zeros(truth[:-1] or 0, np.int64)
        if truth != pred:
            raise shapes_differ(truth, pred, "Give a grade and a score for each document.")
        return np.full(truth[:-1], truth[-1] if truth else 1)
    if not {truth, pred} <= {(documents,), (documents, 1)}:
        raise shapes_differ(truth, pred, "With group_sizes=, both are flat, with one entry for each document.")
    given = batch.column("group_sizes").flat()
    sizes = given.floats().astype(np.float64)
    if (bad := ~((sizes >= 0) & (sizes == np.floor(sizes)))).any():
        row = int(bad.argmax())
        raise InputError(f"is {given.item(row)!r}, which is not a number of documents.", "group_sizes", row)
    if sizes.sum() != documents:
        problem = f"adds up to {sizes.sum():.0f}, but there are {documents} documents. Give each query's length."
        raise InputError(problem, "group_sizes")
    return sizes.astype(np.int64)


def _unravelled(batch: Batch) -> tuple[Column, Column, Array]:
    """Queries of different lengths, end to end."""
    truth, pred = (per_query(to_lists(batch.arguments[name]), name, as_list) for name in ("y_true", "y_pred"))
    check_lengths(truth, pred)
    for row, (grades, scores) in enumerate(zip(truth, pred, strict=True)):
        if len(grades) != len(scores):
            raise InputError(f"has {len(scores)} scores for {len(grades)} grades. Give one for each.", "y_pred", row)
    flat = to_column([*chain(*truth)], "y_true"), to_column([*chain(*pred)], "y_pred")
    if _has_groups(batch) or any(column.values.ndim != 1 for column in flat):
        raise Ragged("y_true")
    return *flat, np.array([len(grades) for grades in truth], np.int64)


def as_list(query: Any) -> Sequence[Any]:
    if scalar(query) is None:
        return [None]
    if not isinstance(query := to_lists(query), list | tuple | range):
        raise ValueError(f"is {query!r}, but each query needs a list, in order. Wrap a single query in a list.")
    return query


def per_query(queries: Any, argument: str, read: Callable[[Any], Any]) -> list[Any]:
    results = []
    if not isinstance(queries, list | tuple):
        raise InputError(f"is a {type(queries).__name__}. Give a list with an entry for each query.", argument)
    for row, query in enumerate(queries):
        try:
            results.append(read(query))
        except ValueError as error:
            raise InputError(str(error), argument, row) from None
    return results


def check_lengths(truth: Sequence[Any], pred: Sequence[Any]) -> None:
    if len(truth) != len(pred):
        raise InputError(f"y_true has {len(truth)} queries and y_pred has {len(pred)}. Give both for every query.")
