"""Predictions that have met their labels, on their way to a state."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from ...compose.window import Window
from ...core.conflicts import Conflict
from ...errors import InputError
from ...inputs.batch import Rows
from ...inputs.keys.groups import ByKey
from ...internal import spec_of
from ...state.format import Reader, Writer
from ..writing.logged_rows import batch_of_sides, group_key_of
from .store import Answer, StoredChunk
from .values import decoded, is_constant, packed, unpacked, without_units


class Pairs(NamedTuple):
    """Rows of one pane and group. Their values are as `values.encoded` gives them. Scores alone have no labels."""

    pane: int
    group: str  # the key as JSON, or "" with no GroupBy
    pred_type: str
    label_type: str
    preds: Sequence[Any]
    labels: Sequence[Any]
    weights: Sequence[Any]
    logged: Sequence[int] = ()  # when each prediction was

    def split(self) -> list["Pairs"]:
        middle = len(self.preds) // 2
        return [
            Pairs(*self[:4], *(column[part] for column in self[4:])) for part in (slice(middle), slice(middle, None))
        ]

    def piece(self, *, withdrawn: bool = False) -> StoredChunk:
        """Rows that are withdrawn, by a correction, are to be taken out of their cell."""
        out = Writer(version=1)
        weights = None if _all_ones(self.weights) else self.weights
        fields = [self.pred_type, self.label_type, packed(self.preds), packed(self.labels), weights]
        out.json([*fields, "withdrawn"] if withdrawn else fields)
        return self.pane, self.group, False, out.sealed()

    @staticmethod
    def of_piece(piece: StoredChunk) -> tuple["Pairs", bool]:
        """And whether they are withdrawn."""
        pane, group, _, data = piece
        pred_type, label_type, preds, labels, weights, *withdrawn = Reader(data).json()
        preds, labels = unpacked(preds), unpacked(labels)
        return Pairs(pane, group, pred_type, label_type, preds, labels, weights or [1] * len(preds)), bool(withdrawn)


def _all_ones(weights: Sequence[Any]) -> bool:
    return weights.count(1) == len(weights)


def read(window: Window, many: list[Pairs], *, grouped: bool) -> list[Rows]:
    """Pairs of the same two types, checked and reduced as an update would do it."""
    panes, groups, pred_types, label_types, *columns, _ = zip(*many, strict=True)
    sizes = [*map(len, columns[0])]
    preds, labels, weights = (reduce(iadd, column, list[Any]()) for column in columns)
    pred_type, bare_preds, units = without_units(pred_types[0], preds)
    if "y_true" in spec_of(window).arguments:
        sides = {"y_true": decoded(label_types[0], labels), "y_pred": decoded(pred_type, bare_preds)}
    else:
        sides = {"values": decoded(pred_type, bare_preds)}
    batch = batch_of_sides(
        window,
        sides,
        sample_weight=None if _all_ones(weights) else np.array(weights, float),
        by=_by(groups, sizes) if grouped and groups[0] else None,
        unit=np.array(units, np.uint64),
    )
    batch.is_checked = grouped  # these are stored rows
    # The times were checked when they were logged, and what the clock says now must not matter.
    batch = batch.routed(ByKey(np.repeat(panes, sizes)))
    return (
        spec_of(window).template.prepare(batch) if grouped else [leaf.prepare(batch) for leaf in spec_of(window).leaves]
    )


def _by(groups: Sequence[str], sizes: list[int]) -> Any:
    """`by=` as it was given: a column, or a tuple or a dict of them."""
    first = json.loads(groups[0])
    keys = np.array([*map(group_key_of, groups)], object)
    by = keys[0] if is_constant(groups) else keys.repeat(sizes, 0)
    by = np.asarray(by, object) if keys.ndim == 1 else tuple(by.T)
    return dict(zip(first, by if keys.ndim > 1 else [by], strict=True)) if isinstance(first, dict) else by


def in_batches(work: Callable[[list[Pairs]], Answer], many: list[Pairs], *, skip: bool) -> Iterator[Answer]:
    """`work` on all pairs of the same types, or else on each half, down to the rows to `skip` or to fail on."""
    alike = defaultdict(list)
    for pairs in many:
        alike[pairs.pred_type, pairs.label_type, pairs.group.startswith("{")].append(pairs)
    left = list(alike.values())
    while left:
        batch = left.pop()
        try:
            yield work(batch)
        except (InputError, Conflict):
            if len(batch) > 1 or len(batch[0].preds) > 1:
                batch = batch if len(batch) > 1 else batch[0].split()
                left += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            elif not skip:
                raise
