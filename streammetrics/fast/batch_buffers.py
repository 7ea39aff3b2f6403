"""The buffers in which small batches wait.

The first batch of a kind takes the general path, and opens a buffer. Where the spec's roles give a cheap test, later
batches that pass it wait as they came. Any others are checked at once, and their rows wait.
"""

import math
import sys
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import and_
from typing import Any

import numpy as np

from ..core.batches import Call, batch_of
from ..core.spec import Path, Spec
from ..errors import InputError
from ..inputs.arguments import ABSENT
from ..inputs.batch import Batch, Rows
from ..inputs.keys.groups import key_kind
from ..inputs.names import check_pandas
from ..inputs.roles import SAFE_WEIGHTS, Safe
from ..state.keys import Keys
from .buffer import BYTES_PER_ROW, Buffer, Record
from .copies import LONGEST, Copier, NeedsFullCheck, copier_for

_MOST_BUFFERS = 16  # input whose shape keeps changing would not repay more
_LARGEST_BATCH = (1 << 18) // BYTES_PER_ROW  # beyond this, a copy costs as much as the general path's overhead
_LIFETIME = 1  # seconds, after which a buffer may be renewed: what is a safe time moves with the clock
_ARGUMENT_COST, _ROWS_COST = 2, 32  # of the Python objects around a waiting argument, and around a leaf's rows


class BatchBuffer(Buffer):
    """Copies of the arguments of calls, to be joined into one call."""

    def __init__(self, spec: Spec, path: Path, keywords: tuple[str, ...], copiers: list[Copier], length: int) -> None:
        # The arrays of a call may be of any length, but 1 is read by other rules and so is a kind apart.
        super().__init__(spec, path, keywords, length == 1, *[copier.kind for copier in copiers])
        self._keywords, self._copiers, self._length = keywords, copiers, length
        self._arrays = [(at, copier.length) for at, copier in enumerate(copiers, 2) if copier.length]
        self._stacks, self.width, self.opened = False, 2 + len(copiers), time.monotonic()
        row_bytes = sum(copier.row_bytes for copier in copiers)
        self._row_cost = float(max(row_bytes / BYTES_PER_ROW, *[copier.most_rows for copier in copiers]))
        self._call_cost = _ARGUMENT_COST * sum(copier.kind not in (None, ABSENT) for copier in copiers)
        self._call_cost += sum(copier.text_bytes for copier in copiers) // BYTES_PER_ROW
        self._cost = self._call_cost + length * self._row_cost

        true, pred, weight, *more = copiers  # taken apart once, and not for each event
        self._true, self._true_type, self._true_low, self._true_high = true.copy, *true.plain_number()
        self._pred, self._pred_type, self._pred_low, self._pred_high = pred.copy, *pred.plain_number()
        self._weight, self._is_weighted = weight.copy, weight.kind is not None
        self._more = [(name, copier.copy, *copier.plain) for name, copier in zip(keywords, more, strict=True)]
        self._has_more_checks = bool(self._is_weighted or more or self._arrays)

    def take(self, path: Path, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Record | None:
        """Return the record of a call, or None.

        It runs for each event, so it calls no copier where a comparison or two will do.
        """
        if path is not self.path:  # a member always brings the same object, and a miss would only cost time
            return None
        try:
            if not (type(y_true) is self._true_type and self._true_low <= y_true <= self._true_high):
                y_true = self._true(y_true)
            if not (type(y_pred) is self._pred_type and self._pred_low <= y_pred <= self._pred_high):
                y_pred = self._pred(y_pred)
            if sample_weight is None and not more and not self._has_more_checks:
                return self, self._cost, y_true, y_pred, None
            if sample_weight is not None or self._is_weighted:
                sample_weight = self._weight(sample_weight)
            record: Record = (self, self._cost, y_true, y_pred, sample_weight)
            if len(more) != len(self._more):
                return None
            for name, copy, kind, low, high in self._more:
                value = more[name]
                is_plain = type(value) is kind and low <= (len(value) if kind is str else value) <= high
                record += (value if is_plain else copy(value),)
        except (NeedsFullCheck, KeyError):
            return None
        for at, length_of in self._arrays:
            if length_of(record[at]) != self._length:
                return self._resized(record)
        return record

    def _resized(self, record: Record) -> Record | None:
        """Return the record of a batch that is longer or shorter than the first."""
        length, *others = {length_of(record[at]) for at, length_of in self._arrays}
        cost = self._call_cost + length * self._row_cost
        fits = not others and not self._stacks and min(length, self._length) > 1 and cost <= _LARGEST_BATCH
        return (self, cost, *record[2:]) if fits else None

    def _prepared(self, records: Sequence[Any]) -> list[Rows]:
        lengths = None
        if self._arrays and not self._stacks:
            at, length_of = self._arrays[0]
            lengths = np.array([*map(length_of, records[at :: self.width])])
        y_true, y_pred, weight, *more = [
            copier.join(records[at :: self.width], lengths) for at, copier in enumerate(self._copiers, 2)
        ]
        joined = Call(y_true, y_pred, weight, dict(zip(self._keywords, more, strict=True)))
        batch = batch_of(self.spec, joined.named(self.spec))
        batch.is_checked = True
        return self.spec.prepare(batch)

    def states(self, records: Sequence[Any]) -> list[Any]:
        return [self.spec.tally(self._prepared(records))]

    def learn_to_join(self, record: Record, rows: Sequence[Rows]) -> bool:
        """Whether there is a way of joining in which two of these batches give twice the rows.

        A vector may be many rows, which go end to end, or one row of scores, and then batches are stacked.
        """
        wanted = [(2 * part.size, part.schema) for part in rows]
        may_stack = bool(self._arrays) and all(copier.is_flat for copier in self._copiers)
        may_stack &= all(leaf.reading.class_axis in (-1, 1) for leaf in self.spec.leaves)
        for stacks in (False, True) if may_stack else (False,):
            self._stacks = stacks
            with suppress(ValueError):
                if [(part.size, part.schema) for part in self._prepared(record * 2)] == wanted:
                    return True
        return False


class PandasBuffer(BatchBuffer):
    """The indexes and names of pandas objects are checked before they are left behind."""

    def take(self, path: Path, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Record | None:
        try:
            check_pandas({"y_true": y_true, "y_pred": y_pred, "": sample_weight, **more}, sys.modules["pandas"])
        except InputError:
            return None
        return super().take(path, y_true, y_pred, sample_weight, more)


class RowsBuffer(Buffer):
    """Rows that are checked already."""

    def __init__(self, spec: Spec, path: Path, rows: Sequence[Rows]) -> None:
        schemas = [(*part.schema.items(), *[_types(keys) for _, keys in part.route]) for part in rows]
        super().__init__(spec, path, *schemas)

    def record(self, rows: Sequence[Rows], most_cost: int) -> Record | None:
        """Return the record of some rows, or None if they are enough to repay a tally of their own."""
        cost = max(sum(part.nbytes for part in rows) // BYTES_PER_ROW, *(part.size for part in rows))
        if 4 * cost <= most_cost:
            cost += sum(map(_text_bytes, rows)) // BYTES_PER_ROW
        cost += sum(_ROWS_COST + sum(len(keys) for _, keys in part.route) for part in rows)
        return (self, cost, [part.copy() for part in rows]) if 4 * cost <= most_cost else None

    def states(self, records: Sequence[Any]) -> list[Any]:
        return [self.spec.tally(rows) for rows in Rows.joined_batches(records[2 :: self.width])]


def _text_bytes(rows: Rows) -> int:
    """Return the size of the keys and labels that the rows point to."""
    keys = [values.tolist() for _, keys in rows.route for values in keys.values if values.dtype.hasobject]
    return sum(len(text) for text in chain(rows.names or (), *keys) if type(text) is str)


def _types(keys: Keys) -> Hashable:
    """Return all of a container's keys that shows in its schema."""
    return keys.are_tuples, *[key_kind(values.item(0)) for values in keys.values]


def first_record(
    spec: Spec, path: Path, given: Call, batch: Batch, rows: Sequence[Rows], buffers: Mapping[Any, Buffer]
) -> Record | None:
    """Open a buffer for calls like this one, and return this call as its first record.

    Returns None if there can be no such buffer, or `buffers` have a good one.
    """
    if not all(0 < part.size <= _LARGEST_BATCH for part in rows):
        return None
    if isinstance(shape := getattr(given.y_pred, "shape", None), tuple) and math.prod(shape) > LONGEST:
        return None  # as its copier would find, but only after the cost of working out every role's test
    copiers = _copiers(spec, given, rows)
    if copiers is None:
        return None
    can_be_shares = copiers[0].trailing is not None and copiers[0].trailing == copiers[1].trailing
    if not can_be_shares and any(leaf.reading.one_hot for leaf in spec.leaves):
        return None  # the shapes make the truth labels after all, so the test for shares does not fit
    pairs = zip(copiers, [*given[:3], *given.more.values()], strict=True)
    try:
        length = next((copier.length(copier.copy(value)) for copier, value in pairs if copier.length), 0)
    except NeedsFullCheck:
        return None
    kind = PandasBuffer if any(copier.is_pandas for copier in copiers) else BatchBuffer
    buffer = kind(spec, path, tuple(given.more), copiers, length)
    if (record := buffer.take(path, *given)) is None:  # only a batch that passes shows what it fixed for later ones
        return None
    known = {kind: other.opened for kind, other in buffers.items() if isinstance(other, BatchBuffer)}
    if buffer.kind in known and buffer.opened - known[buffer.kind] < _LIFETIME:
        return None
    if buffer.kind not in known and len(known) >= _MOST_BUFFERS:
        return None
    is_of_events = not length and batch.values_are_rows == {True}  # so a column of them needs no trial
    # A buffer that takes nothing is opened all the same, so that nobody tries again.
    buffer.takes_calls = record[1] <= _LARGEST_BATCH and (is_of_events or buffer.learn_to_join(record, rows))
    return record


def _copiers(spec: Spec, given: Call, rows: Sequence[Rows]) -> list[Copier] | None:
    """Return a copier for y_true, y_pred, sample_weight and each keyword, or None if one has no cheap test."""
    tests: dict[str, list[Any]] = {"sample_weight": [SAFE_WEIGHTS]}
    for argument, safe in spec.safe(rows):
        tests.setdefault(argument, []).append(safe)
    values = [*given[:3], *given.more.values()]
    # Which argument a position stands for depends on the spec, so the positions are named as the values would be.
    marks = [value if value is None or value is ABSENT else at for at, value in enumerate(values)]
    named = Call(marks[0], marks[1], marks[2], dict(zip(given.more, marks[3:], strict=True))).named(spec)
    names = {mark: name for name, mark in named.items()}
    data = {argument for leaf in spec.leaves for argument in leaf.roles}
    copiers = []
    for at, value in enumerate(values):
        uses = tests.get(names[at], [None]) if at in names else [Safe()]
        if None in uses or (copier := copier_for(value, reduce(and_, uses), names.get(at) not in data)) is None:
            return None
        copiers.append(copier)
    return copiers
