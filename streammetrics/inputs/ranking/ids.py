"""Rankings that are given by id: lists, best first, or scores by id."""

import math
from collections.abc import Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

from ...errors import InputError
from ..arrays.column import is_float, is_number
from ..arrays.convert import to_lists
from ..batch import Batch, RowFilter
from ..settings import InputOptions, is_label, listed, scalar
from .queries import Queries, as_list, check_lengths, per_query

Scored = list[tuple[Any, Any]]  # ids with their scores


_TEXT_PADDING = frozenset({"", "<pad>", "[PAD]"})


def read_ids(batch: Batch, reading: InputOptions, skip_unanswered: bool = False) -> Queries:
    """Read ids as grades and scores.

    A list of ids gets falling scores, and the judged ids that were not retrieved get -inf.
    """
    judgements, runs = to_lists(batch.arguments["y_true"]), to_lists(batch.arguments["y_pred"])
    unanswered, single = None, False
    if _is_by_query(judgements, runs):
        judgements, runs, unanswered = _paired(judgements, runs)
    elif isinstance(runs, Mapping) or not isinstance(judgements, list | tuple) or _is_one_list(runs):
        judgements, runs, single = [judgements], [runs], True
    truth, pred = per_query(judgements, "y_true", _judged), per_query(runs, "y_pred", _scored)
    check_lengths(truth, pred)
    ignored = np.zeros(len(truth), bool)
    if (ignore := reading.ignore) is not None:
        padding = None if ignore != ignore else ignore
        ignored = np.array([judged.keys() == {padding} for judged in truth], bool)
        truth = [{name: grade for name, grade in judged.items() if name != padding} for judged in truth]
        pred = [[pair for pair in scored if pair[0] != padding] for scored in pred]
    sieve = RowFilter(batch, () if single else (len(truth),), reading, ignored)
    sieve.drop(unanswered if skip_unanswered else None)
    sieve.drop_missing(np.array([None in judged or None in judged.values() for judged in truth], bool), "y_true")
    sieve.drop_missing(np.array([None in chain.from_iterable(scored) for scored in pred], bool), "y_pred")

    grades: list[float] = []
    scores: list[float] = []
    edges = [0]
    for row, (judged, scored) in enumerate(zip(truth, pred, strict=True)):
        if sieve.keep is None or sieve.keep[row]:
            _check(judged, scored, row)
            if reading.ignore is None and not batch.is_checked:
                _refuse_padding(judged, judgements[row], row)
            grades += [judged.pop(name, 0) for name, _ in scored] + [*judged.values()]
            scores += [score for _, score in scored] + [-math.inf] * len(judged)
        edges.append(len(grades))
    return Queries(sieve, np.array(grades, float), np.array(scores, float), np.array(edges))


def _is_one_list(runs: Any) -> bool:
    return isinstance(runs, list | tuple) and any(is_label(scalar(item)) for item in runs[:64])


def _is_by_query(judgements: Any, runs: Any) -> bool:
    if not isinstance(runs, Mapping) or not (runs or isinstance(judgements, Mapping)):
        return False
    inner = (isinstance(to_lists(value), Mapping | list | tuple | Set) for value in (runs or judgements).values())
    return any(inner) if runs else all(inner)


def _paired(judgements: Any, runs: Mapping[Any, Any]) -> tuple[list[Any], list[Any], Any]:
    """Return both sides in the order of the truth, and which judged queries have no results."""
    if not isinstance(judgements, Mapping):
        raise InputError("must be a dict by query, since y_pred is one.", "y_true")
    absent = [query for query in judgements if query not in runs]
    if runs and len(absent) == len(judgements):
        raise InputError(
            f"y_true has the queries {listed(list(judgements), 3)} and y_pred {listed(list(runs), 3)}, and none is in "
            "both. Give them the same keys."
        )
    unanswered = np.array([query not in runs for query in judgements], bool)
    return [*judgements.values()], [runs.get(query, []) for query in judgements], unanswered


def _judged(truth: Any) -> dict[Any, Any]:
    truth = to_lists(truth)
    if isinstance(truth, Mapping):
        return {_id(key): scalar(grade) for key, grade in truth.items()}
    return dict.fromkeys(_ids(truth) if isinstance(truth, list | tuple | range | Set) else [_id(truth)], 1)


def _scored(run: Any) -> Scored:
    if isinstance(run, Mapping):
        return [(_id(key), scalar(score)) for key, score in run.items()]
    names = _ids(as_list(run))
    return list(zip(names, range(0, -len(names), -1), strict=True))


def _ids(values: Any) -> list[Any]:
    if (types := {*map(type, values)}) == {str}:
        return list(values)
    if types & {bool, np.bool_}:
        raise ValueError(
            "holds True or False, as a mask does, but ids are wanted. Give the ids that the mask marks, or for the "
            "truth a sparse matrix: scipy.sparse.csr_array(mask)."
        )
    return list(values) if types == {int} else [*map(_id, values)]


def _id(value: Any) -> Any:
    if (name := scalar(value)) is None or is_label(name) or is_number(name):
        return name
    raise ValueError(f"holds {value!r}, which is not an id. Ids are strings or integers.")


def _check(judged: dict[Any, Any], scored: Scored, row: int) -> None:
    names = [*judged, *(name for name, _ in scored)]
    if float in (types := {*map(type, names)}):
        name = next(name for name in names if type(name) is float)
        raise InputError(
            f'or its truth has {name!r} as an id. For grades and scores, pass input="scores".', "y_pred", row
        )
    if len(types) > 1:
        raise InputError(
            "and its truth mix string and integer ids, which never match. Convert one kind.", "y_pred", row
        )
    for grade in judged.values():
        if not is_float(grade):
            raise InputError(f"holds the grade {grade!r}, which is not a number.", "y_true", row)
    for _, score in scored:
        if not is_float(score):
            raise InputError(f"holds the score {score!r}, which is not a number.", "y_pred", row)


def _refuse_padding(judged: dict[Any, Any], given: Any, row: int) -> None:
    for name in judged:
        if name in _TEXT_PADDING if type(name) is str else name < 0:
            raise padded(name, row)
    if 0 in judged and isinstance(given := to_lists(given), list | tuple) and given.count(0) > 1:
        raise padded(0, row)


def padded(name: Any, row: int) -> InputError:
    twice, mask = (" twice", " If y_true is a mask, give it as a sparse matrix.") if name == 0 else ("", "")
    return InputError(
        f"holds {name!r}{twice}, as padding would. If it is padding, pass ignore={name!r}.{mask} "
        "If it is an id, pass as ignore= any value that is not.",
        "y_true",
        row,
    )
