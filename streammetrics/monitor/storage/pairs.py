"""Predictions that have met their labels, on their way to a state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import count
from operator import iadd, itemgetter
from typing import Any, NamedTuple

import numpy as np

from ...compose.window import Window
from ...core.conflicts import Conflict
from ...errors import InputError
from ...inputs.batch import Rows
from ...inputs.keys.groups import ByKey
from ...internal import spec_of
from ...state.format import Reader, Writer
from ..writing.logged_rows import batch_of_sides
from .cells import dimensions_in, group_key_of
from .store import DEFAULT_MODEL, Answer, Columns, StoredChunk, is_of_one_cell
from .values import decoded, is_constant, packed, unpacked, without_units


class Pairs(NamedTuple):
    """Rows of one model, as columns. Their values are as `values.encoded` gives them. Scores alone have no labels."""

    model: str
    pred_type: str
    label_type: str
    panes: Sequence[int]
    groups: Sequence[str]  # each key as JSON, or "" with no GroupBy. All have the same dimensions
    preds: Sequence[Any]
    weights: Sequence[Any]
    labels: Sequence[Any] = ()
    logged: Sequence[int] = ()  # when each prediction was

    @property
    def size(self) -> int:
        return len(self.preds)

    def taken(self, places: Sequence[int]) -> "Pairs":
        if len(places) == self.size:
            return self
        return Pairs(*self[:3], *picked(places, [column for column in self[3:] if column]))

    def by_block(self, width: int) -> dict[int, "Pairs"]:
        """Return the rows of each run of so many panes, under its first pane."""
        if len(blocks := {pane // width * width for pane in set(self.panes)}) == 1:
            return {blocks.pop(): self}
        by_block = places_by(pane // width * width for pane in self.panes)
        return {block: self.taken(places) for block, places in by_block.items()}

    def to_bytes(self, *, withdrawn: bool = False) -> bytes:
        """Rows that are withdrawn, by a correction, are to be taken out of their block."""
        out, first = Writer(), self.panes[0]
        groups, codes = _coded(self.groups)
        panes = None if is_constant(self.panes) else packed([pane - first for pane in self.panes])
        values = packed(self.preds), packed(self.labels), None if _all_ones(self.weights) else self.weights
        out.json([self.pred_type, self.label_type, *values, withdrawn, first, panes, groups, packed(codes)])
        return out.sealed()

    @staticmethod
    def is_withdrawn(piece: StoredChunk) -> bool:
        return any(Reader(piece[3]).json()[5:6])

    @staticmethod
    def of_piece(piece: StoredChunk) -> tuple["Pairs", bool]:
        """Return the rows of a piece, and whether they are withdrawn."""
        pred_type, label_type, preds, labels, weights, *more = Reader(piece[3]).json()
        size = len(preds := unpacked(preds))
        if is_of_one_cell(piece[1]):
            withdrawn, panes, groups = bool(more), [piece[0]] * size, [piece[1]] * size
        else:
            withdrawn, first, steps, names, codes = more
            panes = [first] * size if steps is None else [first + step for step in unpacked(steps)]
            groups = [*map(names.__getitem__, unpacked(codes))]
        columns = panes, groups, preds, weights or [1] * size, unpacked(labels)
        return Pairs(DEFAULT_MODEL, pred_type, label_type, *columns), withdrawn


def picked(places: Sequence[int], columns: Columns) -> Columns:
    if len(places) < 2:  # for which itemgetter gives no tuple
        return [[column[at] for at in places] for column in columns]
    return [*map(itemgetter(*places), columns)]


def places_by(keys: Iterable[Any]) -> dict[Any, list[int]]:
    places = defaultdict(list)
    for at, key in enumerate(keys):
        places[key].append(at)
    return places


def tallied(*columns: Sequence[Any]) -> dict[tuple[Any, ...], int]:
    """Return how often each row occurs. Mostly just one column varies, and counting that alone is quicker."""
    varying = [at for at, column in enumerate(columns) if not is_constant(column)] or [0]
    if len(varying) > 1 or not columns[0]:
        return Counter(zip(*columns, strict=True))
    at, first = varying[0], [column[0] for column in columns]
    return {(*first[:at], value, *first[at + 1 :]): n for value, n in Counter(columns[at]).items()}


def _coded(texts: Sequence[str]) -> tuple[list[str], list[int]]:
    places = defaultdict[str, int](count().__next__)
    codes = [*map(places.__getitem__, texts)]
    return [*places], codes


def _all_ones(weights: Sequence[Any]) -> bool:
    return weights.count(1) == len(weights)


def read(window: Window, pairs: Pairs, *, grouped: bool) -> list[Rows]:
    """Return the rows checked and reduced as an update would do it, and routed to their panes."""
    pred_type, bare_preds, units = without_units(pairs.pred_type, pairs.preds)
    if "y_true" in spec_of(window).arguments:
        sides = {"y_true": decoded(pairs.label_type, pairs.labels), "y_pred": decoded(pred_type, bare_preds)}
    else:
        sides = {"values": decoded(pred_type, bare_preds)}
    batch = batch_of_sides(
        window,
        sides,
        sample_weight=None if _all_ones(pairs.weights) else np.array(pairs.weights, float),
        by=_by(pairs.groups) if grouped and pairs.groups[0] else None,
        unit=np.array(units, np.uint64),
    )
    # Each half was accepted when it was logged. What the clock or a newer rule says now must not matter.
    batch.is_checked = True
    batch = batch.routed(
        ByKey(np.full(pairs.size, pairs.panes[0]) if is_constant(pairs.panes) else np.array(pairs.panes))
    )
    return (
        spec_of(window).template.prepare(batch) if grouped else [leaf.prepare(batch) for leaf in spec_of(window).leaves]
    )


def _by(groups: Sequence[str]) -> Any:
    """Return `by=` as it was given: a column, or a tuple or a dict of them."""
    texts, codes = _coded(groups)
    keys, names = np.array([*map(group_key_of, texts)], object)[codes], dimensions_in(texts[0])
    by = keys if keys.ndim == 1 else tuple(keys.T)
    return dict(zip(names, by if keys.ndim > 1 else [by], strict=True)) if isinstance(names, tuple) else by


def omitted_cells(window: Window, pairs: Pairs, rows: list[Rows]) -> Counter[tuple[int, str]]:
    """Return by pane and group how many of the pairs, which were read as `rows`, some metric omitted."""
    omitted, leaf = max((part.omitted, at) for at, part in enumerate(rows))
    if not omitted:
        return Counter()
    numbered = read(window, pairs._replace(panes=range(pairs.size)), grouped=False)[leaf]
    kept = numbered.route[0][1].column()[numbered.route[0][0]] if numbered.size else ()
    dropped = pairs.taken(np.setdiff1d(np.arange(pairs.size), kept).tolist())
    cells = places_by(zip(dropped.panes, dropped.groups, strict=True))
    if dropped.size == omitted:
        return Counter({cell: len(places) for cell, places in cells.items()})
    # Others were ignored, or had no weight.
    each = {cell: read(window, dropped.taken(places), grouped=False)[leaf].omitted for cell, places in cells.items()}
    return +Counter({cell: min(n, len(cells[cell])) for cell, n in each.items()})


def in_batches(work: Callable[[Pairs], Answer], many: Iterable[Pairs], *, skip: bool) -> Iterator[Answer]:
    """Do `work` on all pairs of the same types, or else on each half, down to the rows to `skip` or to fail on."""
    alike = defaultdict(list)
    for pairs in many:
        alike[*pairs[:3], dimensions_in(pairs.groups[0])].append(pairs)
    left = [*map(_joined, alike.values())]
    while left:
        batch = left.pop()
        try:
            yield work(batch)
        except (InputError, Conflict):
            if (size := batch.size) > 1:
                left += [batch.taken(range(size // 2, size)), batch.taken(range(size // 2))]
            elif not skip:
                raise


def _joined(many: list[Pairs]) -> Pairs:
    if len(many) == 1:
        return many[0]
    columns = [reduce(iadd, column, list[Any]()) for column in zip(*(pairs[3:8] for pairs in many), strict=True)]
    logged = reduce(iadd, (pairs.logged for pairs in many), list[Any]()) if all(one.logged for one in many) else ()
    return Pairs(*many[0][:3], *columns, logged)  # type: ignore[call-arg]
