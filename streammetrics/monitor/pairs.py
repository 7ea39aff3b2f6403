"""Predictions that have met their labels, on their way to a state."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..compose.window import Window
from ..core.conflicts import Conflict
from ..errors import InputError
from ..inputs.batch import Rows
from ..inputs.routers import ByKey
from ..state.format import Reader, Writer
from .halves import batch_of
from .values import decoded, is_constant, packed, unpacked

Result = TypeVar("Result")


class Pairs(NamedTuple):
    """Rows of one pane and group. Their values are as `values.encoded` gives them."""

    pane: int
    group: str  # the key as JSON, or "" with no GroupBy
    pred_type: str
    label_type: str
    preds: Sequence[Any]
    labels: Sequence[Any]
    weights: Sequence[Any]
    logged: Sequence[int] = ()  # when the first half of each was

    def split(self) -> list["Pairs"]:
        middle = len(self.preds) // 2
        return [
            Pairs(*self[:4], *(column[part] for column in self[4:])) for part in (slice(middle), slice(middle, None))
        ]

    def to_bytes(self) -> bytes:
        out = Writer()
        weights = None if _all_ones(self.weights) else self.weights
        out.json([self.pred_type, self.label_type, packed(self.preds), packed(self.labels), weights])
        return out.sealed()

    @staticmethod
    def from_bytes(pane: int, group: str, data: bytes) -> "Pairs":
        pred_type, label_type, preds, labels, weights = Reader(data).json()
        preds, labels = unpacked(preds), unpacked(labels)
        return Pairs(pane, group, pred_type, label_type, preds, labels, weights or [1] * len(preds))


def _all_ones(weights: Sequence[Any]) -> bool:
    return weights.count(1) == len(weights)


def read(window: Window, many: list[Pairs], *, grouped: bool) -> list[Rows]:
    """Pairs of the same two types, checked and reduced as an update would do it."""
    panes, groups, pred_types, label_types, *columns, _ = zip(*many, strict=True)
    sizes = [*map(len, columns[0])]
    preds, labels, weights = (reduce(iadd, column, list[Any]()) for column in columns)
    by: Any = None
    if grouped and groups[0]:
        keys = np.array([*map(json.loads, groups)], object)
        by = keys[0] if is_constant(groups) else keys.repeat(sizes, 0)
        by = np.asarray(by, object) if keys.ndim == 1 else tuple(by.T)
    batch = batch_of(
        window,
        decoded(label_types[0], labels),
        decoded(pred_types[0], preds),
        sample_weight=None if _all_ones(weights) else np.array(weights, float),
        by=by,
    )
    # The times were checked when they were logged, and what the clock says now must not matter.
    batch = batch.routed(ByKey(np.repeat(panes, sizes)))
    return window._spec.template.prepare(batch) if grouped else [leaf.prepare(batch) for leaf in window._spec.leaves]


def in_batches(work: Callable[[list[Pairs]], Result], many: list[Pairs], *, skip: bool) -> Iterator[Result]:
    """`work` on all pairs of the same types, or else on each half, down to the rows to `skip` or to fail on."""
    alike = defaultdict(list)
    for pairs in many:
        alike[pairs.pred_type, pairs.label_type].append(pairs)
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
