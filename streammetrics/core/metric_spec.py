"""The spec that is made from a metric: its hooks, applied to states of any number of cells."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InputError
from ..gpu.reduction import COUNTED, Counted
from ..inputs.batch import Batch, Rows, Schema
from ..inputs.keys.splitting import split_by_cell
from ..inputs.roles import Safe
from ..state.format import Reader, Writer, check
from ..state.segments import FIRST_CELL, Array, Targets, added_by
from ..threads import in_parts
from .accumulator import shell_of
from .conflicts import Conflict, check_countable, merge_schemas
from .result import Result, ResultItems, Results, class_names, once
from .saving import read_schema
from .spec import Leaf, Spec, described
from .sums import Parts, Sums, added_parts

_BYTES_PER_THREAD = 1 << 20  # of rows; fewer do not repay waking one
_ROWS_PER_CELL = 16  # that each part of a tally should have, since it pays again for every cell


@dataclass(slots=True, eq=False)
class _CountedRows(Rows):
    """Rows that a device has counted. They have no columns."""

    counts: Any = None


class MetricSpec(Spec):
    def __init__(self, metric: Any, takes_counts: bool) -> None:
        self.metric = metric = shell_of(metric)  # it does not point back here, so neither waits for the collector
        kind, roles, needs = type(metric), metric._inputs, metric._needs
        self.description, self.arguments = described(kind, metric._settings), frozenset(roles)
        declared = metric._settings, metric._reading, roles, needs, "loss" in (needs or ())
        shard_rows = partial(_shard_rows, metric) if metric._inputs_are_promised else None
        self.leaves = (
            Leaf(
                kind,
                *declared,
                metric._prepare,
                metric._takes_many_cells,
                metric._most_buckets,
                takes_counts,
                shard_rows,
            ),
        )
        self.empty = Sums(metric._empty, FIRST_CELL, FIRST_CELL, {})
        self.usage_per_row = max(metric._usage_per_row, 2.0**-47)

    def _checked(self, state: Sums) -> Sums:
        """Note the usage of a state that is being made, and refuse one that is past a limit."""
        state.usage = max(self.metric._usage(state.parts), max(state.count, state.omitted) / 2**63)
        if state.usage > 1:
            raise Conflict(self.metric._too_large)
        return state

    def prepare(self, batch: Batch) -> list[Rows]:
        if batch.reduced and COUNTED in batch.reduced:
            return [self._prepare_counted(batch, batch.reduced[COUNTED])]
        return [self.metric._prepare(batch)]

    def _prepare_counted(self, batch: Batch, counted: Counted) -> Rows:
        """Return the rows that a device has counted. The batch holds just the one row that is checked for all."""
        try:
            schema = self.metric._prepare(batch).schema
        except InputError as error:
            raise InputError(error.problem, error.argument, None if error.row is None else counted.row) from None
        return _CountedRows(counted.size, schema=schema, omitted=counted.omitted, counts=counted.counts)

    def tally(self, rows: Sequence[Rows], size: int = 1) -> Sums:
        (mine,), metric = rows, self.metric
        if not mine.size:
            blank = self.empty if size == 1 else self.take(self.empty, np.zeros(size, np.int64))
            return self.with_omitted(blank, np.array([[mine.omitted]])) if mine.omitted else blank
        if isinstance(mine, _CountedRows):
            parts = metric._tally_counts(mine.counts)
        elif size == 1 or (metric._takes_many_cells and mine.nbytes < size * metric._bytes_to_split):
            parts = self._tally_together(mine)
        else:
            parts = self._tally_each(mine)
        if mine.cells is None:
            return self._checked(Sums.of_one(parts, mine.size, mine.omitted, mine.schema))
        return self._checked(
            Sums(parts, np.bincount(mine.cells, minlength=size), np.zeros(size, np.int64), mine.schema)
        )

    def _tally_together(self, rows: Rows) -> Parts:
        metric, size = self.metric, rows.cell_count
        least = max(metric._rows_per_thread(rows), _BYTES_PER_THREAD * rows.size / max(rows.nbytes, 1))
        most = metric._block if size == 1 else max(4 * metric._block, 2 * _ROWS_PER_CELL * size)
        sizes = max(least, _ROWS_PER_CELL * size), most
        tallies = in_parts(lambda start, stop: metric._tally(rows.part(start, stop)), rows.size, *sizes)
        return added_parts(tallies, None if size == 1 or len(tallies) == 1 else [np.arange(size)] * len(tallies), size)

    def _tally_each(self, rows: Rows) -> Parts:
        """Threads share the cells only where the arrays' work outweighs Python's."""
        by_cell = split_by_cell(rows)
        many, is_heavy = [*by_cell.values()], 2 * rows.nbytes >= len(by_cell) * _BYTES_PER_THREAD
        tallies = in_parts(
            lambda a, b: [*map(self._tally_together, many[a:b])], len(many), 1 if is_heavy else len(many)
        )
        return added_parts([*chain(*tallies)], [*np.array([*by_cell])[:, None]], rows.cell_count)

    def tally_at_once(self, batch: Batch) -> Sums | None:
        state = self.metric._tally_at_once(batch)
        return state and self._checked(state)

    def add(self, states: Sequence[Sums], targets: Targets = None, size: int = 1) -> Sums:
        schema, rows = merge_schemas(*[state.schema for state in states]), [state.count for state in states]
        count, omitted = sum(rows), sum([state.omitted for state in states])
        check_countable(count, omitted)
        if targets is None:
            filled = [state.parts for state, own in zip(states, rows, strict=True) if own] or [self.empty.parts]
            return self._checked(Sums.of_one(added_parts(filled), count, omitted, schema))
        counts = added_by([state.counts for state in states], targets, size)
        omitted_counts = added_by([state.omitted_counts for state in states], targets, size)
        parts = added_parts([state.parts for state in states], targets, size)
        return self._checked(Sums(parts, counts, omitted_counts, schema))

    def take(self, state: Sums, cells: Array) -> Sums:
        if not np.count_nonzero(counts := state.counts[cells]):  # so that no rows always look the same
            parts = tuple([part.take(np.zeros_like(cells)) for part in self.empty.parts])
            return self._checked(Sums(parts, counts, state.omitted_counts[cells], {}))
        parts = tuple([part.take(cells) for part in state.parts])
        return self._checked(Sums(parts, counts, state.omitted_counts[cells], state.schema))

    def with_omitted(self, state: Sums, omitted: Array) -> Sums:
        return replace(state, omitted_counts=state.omitted_counts + omitted[:, 0])

    def write(self, state: Sums, out: Writer) -> None:
        out.counts(state.counts)
        out.counts(state.omitted_counts)
        out.json(state.schema)
        for part in state.parts:
            part.write(out)

    def read(self, source: Reader, size: int = 1) -> Sums:
        counts, omitted = (
            source.array("<i8", 2, 1) if source.version == 1 else (source.counts(size), source.counts(size))
        )
        schema: Schema = read_schema(source)
        state = Sums(tuple(part.read(source, size) for part in self.empty.parts), counts, omitted, schema)
        is_blank = not (schema or any(part.nbytes for part in state.parts))
        check(min(state.count, state.omitted) >= 0 and (state.count or is_blank), "counts")
        check(not state.count or self.metric._is_consistent(state), "sums")
        return self._checked(state)

    def each_result(self, state: Sums, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        at_once = len(state.counts) == 1 or (len(state.counts) and self.metric._takes_many_cells)
        # Otherwise the sum of all cells says which keys there are.
        results = self._results(state if at_once else self.add([state], [np.zeros_like(state.counts)]), per_class)
        results = {key: result for key, result in results.items() if not result.on_request or key in (keys or ())}
        return (results if at_once else self.cell_results(state, results, per_class)).items()

    def cell_results(self, state: Sums, models: Results, per_class: Any) -> Results:
        """Return results like `models` for a state of many cells."""
        if len(state.counts) and self.metric._takes_many_cells:
            return self._results(state, per_class)
        cells = once(lambda: [self._results(self.cell(state, at), per_class) for at in range(len(state.counts))])
        return {key: _of_cells(model, key, cells) for key, model in models.items()}

    def _results(self, state: Sums, per_class: Any) -> Results:
        metric = shell_of(self.metric, _spec=self, _given=state)
        results: Results = metric._results()
        if per_class is not False and (by_class := metric._class_results()):
            names = class_names(list(by_class), per_class, metric._reading.labels())
            for name, own in zip(names, by_class.values(), strict=True):
                results |= {f"{key}/{name}": result for key, result in own.items()}
        return results

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        (leaf,), is_promised = self.leaves, self.metric._inputs_are_promised
        for argument, role in leaf.roles.items():
            yield argument, role.safe(leaf.reading, rows[0].schema) if role and is_promised else None


def _shard_rows(metric: Any, rows: Rows) -> tuple[int, int]:
    return metric._rows_per_thread(rows), metric._block


def _of_cells(model: Result, key: str, cells: Callable[[], list[Results]]) -> Result:
    """Return one result for many cells, from those of each."""

    def each(read: Callable[[Result], Any]) -> Array:
        return np.array([read(own[key]) if key in own else math.nan for own in cells()], float)

    return replace(
        model,
        read=partial(each, lambda result: result.read()),
        filled=model.filled and (lambda zero_division: each(lambda result: result.value(zero_division))),
        gaps=model.gaps and partial(each, lambda result: np.ravel(result.gaps() if result.gaps else [])),
        moments=None,
        support=None,
    )
