"""The state of a metric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs.batch import Schema
from ..state.segments import Array, Targets

Parts = tuple[Any, ...]  # Tables, ConfusionCounts or Sketches: each can add, take, negate, write and read its cells


@dataclass(slots=True, eq=False)
class Sums:
    """Never changed once it is made. All cells share one schema, since they could not be added up otherwise."""

    parts: Parts
    counts: Array  # of each cell's rows
    omitted_counts: Array
    schema: Schema
    usage: float = 0.0

    @classmethod
    def of_one(cls, parts: Parts, count: int, omitted: int, schema: Schema) -> "Sums":
        return cls(parts, np.array([count]), np.array([omitted]), schema)

    @property
    def count(self) -> int:
        return total_of(self.counts)

    @property
    def omitted(self) -> int:
        return total_of(self.omitted_counts)

    @property
    def schemas(self) -> tuple[Schema, ...]:
        return (self.schema,)

    @property
    def nbytes(self) -> int:
        return sum([part.nbytes for part in self.parts], 16 * len(self.counts))

    def less_each(self, others: "Sums") -> "Sums":
        """Return this state of one cell, less each cell of `others` in turn."""
        size = len(others.counts)
        repeated, in_order = np.zeros(size, np.int64), [np.arange(size)] * 2
        sides = [tuple(part.take(repeated) for part in self.parts), tuple(part.negated() for part in others.parts)]
        return Sums(added_parts(sides, in_order, size), self.counts - others.counts, repeated, self.schema)


def total_of(counts: Array) -> int:
    return int(counts.item() if len(counts) == 1 else counts.sum())


def added_parts(many: Sequence[Parts], targets: Targets = None, size: int = 1) -> Parts:
    if len(many) == 1 and targets is None:
        return tuple(many[0])
    return tuple([same[0].add(same, targets, size) for same in zip(*many, strict=True)])
