"""The lanes in which small batches wait. Law 1 makes the delay invisible.

The first batch of a kind takes the general path, and opens a lane. Where the spec's roles give a cheap test, later
batches that pass it wait as they came. Any others are checked at once, and their rows wait.
"""

import time
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, call, itemgetter
from typing import Any

import numpy as np

from ..inputs.arguments import ABSENT
from ..inputs.batch import Rows
from ..inputs.copies import Copier, Doubtful, copier_for
from ..inputs.roles import SAFE_WEIGHTS, Safe
from .batches import Call, batch_of
from .holder import BYTES_PER_ROW, PATIENCE, Lane, Piece
from .spec import Path, Spec

_MOST_LANES = 16  # input whose shape keeps changing would not repay more
_LARGEST_BATCH = (1 << 18) // BYTES_PER_ROW  # beyond this, a copy costs as much as the general path's overhead
_LIFETIME = 3600  # seconds, after which a lane may be renewed: what is a safe time moves with the clock
_ARGUMENT_COST, _ROWS_COST = 2, 32  # of the Python objects around a waiting argument, and around a leaf's rows


class BatchLane:
    """Copies of the arguments of calls, to be joined into one call."""

    def __init__(self, spec: Spec, path: Path, keywords: tuple[str, ...], copiers: list[Copier], length: int) -> None:
        self._spec, self.path, self._keywords, self._copiers = spec, path, keywords, copiers
        self._true, self._pred, self._weight, *self._more = (copier.copy for copier in copiers)
        self._arrays = [(at + 1, copier.length) for at, copier in enumerate(copiers) if copier.length]
        self._other_arrays = self._arrays[1:]
        self._row_cost = max(
            sum(copier.row_bytes for copier in copiers) / BYTES_PER_ROW, *(copier.most_rows for copier in copiers)
        )
        # The arrays of a call may be of any length, but 1 is read by other rules and so is a kind apart.
        self._length, self._any_length, self._cost = length, length > 1, self._cost_of(length)
        self.kind: Hashable = (path, keywords, length == 1, *(copier.kind for copier in copiers))
        self._stacks, self._joins = False, self._cost <= _LARGEST_BATCH
        is_bare = copiers[2].kind is None and not keywords
        self._bare_event = (*copiers[0].plain, *copiers[1].plain) if is_bare else (None, 0, 0) * 2
        self.opened = time.monotonic()

    def take(self, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> Piece | None:
        # For a bare event, calling the copiers would take longer than all the rest.
        true_type, true_low, true_high, pred_type, pred_low, pred_high = self._bare_event
        if type(y_true) is true_type and type(y_pred) is pred_type and sample_weight is None and not more:
            fits = true_low <= y_true <= true_high and pred_low <= y_pred <= pred_high
            if fits and self._joins:
                return self._cost, y_true, y_pred, None
        try:
            piece: Piece = (self._cost, self._true(y_true), self._pred(y_pred), self._weight(sample_weight))
            if more or self._keywords:
                if tuple(more) != self._keywords:
                    return None
                piece += tuple(map(call, self._more, more.values()))
        except Doubtful:
            return None
        if not self._arrays:
            return piece if self._joins else None
        first, length_of = self._arrays[0]
        length = length_of(piece[first])
        for at, length_of in self._other_arrays:
            if length_of(piece[at]) != length:
                return None
        if length == self._length:
            return piece if self._joins else None
        cost = self._cost_of(length)
        return (
            (cost, *piece[1:]) if self._joins and self._any_length and length > 1 and cost <= _LARGEST_BATCH else None
        )

    def _cost_of(self, length: int) -> int:
        given = sum(copier.kind not in (None, ABSENT) for copier in self._copiers)
        return _ARGUMENT_COST * given + int(length * self._row_cost)

    def _prepared(self, pieces: Sequence[Piece], suspicions: dict[str, str]) -> list[Rows]:
        lengths = None
        if self._arrays and not self._stacks:
            at, length_of = self._arrays[0]
            lengths = np.array([length_of(piece[at]) for piece in pieces])
        # By itemgetter, since zip(*pieces) would wake the garbage collector.
        y_true, y_pred, weight, *more = (
            copier.join(() if copier.kind in (None, ABSENT) else [*map(itemgetter(at), pieces)], lengths)
            for at, copier in enumerate(self._copiers, 1)
        )
        joined = Call(y_true, y_pred, weight, dict(zip(self._keywords, more, strict=True)))
        batch = batch_of(self._spec, joined.named(self._spec))
        batch.has_waited, batch.suspicions = True, suspicions
        return self._spec.prepare(batch)

    def states(self, pieces: Sequence[Piece], suspicions: dict[str, str]) -> list[Any]:
        return [self._spec.tally(self._prepared(pieces, suspicions))]

    def learn_to_join(self, given: Call, rows: Sequence[Rows]) -> None:
        """Find the way of joining in which two of these batches give twice the rows. With none, the lane takes nothing.

        A vector may be many rows, which go end to end, or one row of scores, and then batches are stacked.
        """
        pieces, wanted = [self.take(*given) or ()] * 2, [(2 * part.size, part.form) for part in rows]
        may_stack = bool(self._arrays) and all(copier.is_flat for copier in self._copiers)
        may_stack &= all(leaf.reading.class_axis in (-1, 1) for leaf in self._spec.leaves)
        for stacks in (False, True) if may_stack else (False,):
            self._stacks = stacks
            with suppress(ValueError):
                if [(part.size, part.form) for part in self._prepared(pieces, {})] == wanted:
                    self._any_length &= not stacks
                    return
        self._joins = False


@dataclass(frozen=True)
class RowsLane:
    """Rows that are checked already."""

    path: Path
    forms: Hashable
    spec: Spec = field(compare=False)

    @property
    def kind(self) -> Hashable:
        return self

    def take(self, y_true: Any, y_pred: Any, sample_weight: Any, more: dict[str, Any]) -> None:
        return None

    def states(self, pieces: Sequence[Piece], suspicions: dict[str, str]) -> list[Any]:
        return [self.spec.tally(rows) for rows in Rows.joined_batches([rows for _, rows in pieces])]


def rows_lane(spec: Spec, path: Path, rows: Sequence[Rows]) -> RowsLane:
    return RowsLane(path, tuple((*part.form.items(), *(_types(keys) for _, keys in part.route)) for part in rows), spec)


def _types(keys: list[Any]) -> Hashable:
    """All of a container's keys that shows in its form."""
    if isinstance(keys[0], tuple):
        return tuple(frozenset(map(type, column)) for column in zip(*keys, strict=True))
    return frozenset(map(type, keys))


def rows_piece(rows: Sequence[Rows], budget: int) -> Piece | None:
    """None for rows that are enough to repay a tally of their own."""
    cost = max(sum(part.nbytes for part in rows) // BYTES_PER_ROW, *(part.size for part in rows))
    cost += sum(_ROWS_COST + sum(len(keys) for _, keys in part.route) for part in rows)
    return (cost, [part.copy() for part in rows]) if 4 * cost <= max(budget, PATIENCE // BYTES_PER_ROW) else None


def batch_lane(spec: Spec, path: Path, given: Call, rows: Sequence[Rows], lanes: Iterable[Lane]) -> BatchLane | None:
    """A lane for more calls like one that gave `rows`, unless there can be none or `lanes` have a good one."""
    if not all(0 < part.size <= _LARGEST_BATCH for part in rows):
        return None
    copiers = _copiers(spec, given, rows)
    if copiers is None:
        return None
    if any(leaf.reading.one_hot for leaf in spec.leaves) and copiers[0].trailing != copiers[1].trailing:
        return None  # the shapes make the truth labels after all, so the test for shares does not fit
    pairs = zip(copiers, [*given[:3], *given.more.values()], strict=True)
    try:
        length = next((copier.length(copier.copy(value)) for copier, value in pairs if copier.length), 0)
    except Doubtful:
        return None
    lane = BatchLane(spec, path, tuple(given.more), copiers, length)
    if lane.take(*given) is None:  # what the batch fixed for later ones is known only if it passes the test itself
        return None
    known = {other.kind: other for other in lanes if isinstance(other, BatchLane)}
    if lane.kind in known and lane.opened - known[lane.kind].opened < _LIFETIME:
        return None
    if lane.kind not in known and len(known) >= _MOST_LANES:
        return None
    lane.learn_to_join(given, rows)
    return lane


def _copiers(spec: Spec, given: Call, rows: Sequence[Rows]) -> list[Copier] | None:
    """One for y_true, y_pred, sample_weight and each keyword, or None if some argument has no cheap test."""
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
        uses = tests[names[at]] if at in names else [Safe()]
        if None in uses or (copier := copier_for(value, reduce(and_, uses), names.get(at) not in data)) is None:
            return None
        copiers.append(copier)
    return copiers
