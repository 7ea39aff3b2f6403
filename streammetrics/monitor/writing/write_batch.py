"""What one transaction makes of a batch of halves: counts, and pieces for the blocks of their rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...compose.window import Window
from ...errors import InputError
from ...inputs.arrays.column import Column
from ...inputs.batch import Rows, Schema
from ...inputs.classes.classified import SCORE_COLUMNS
from ...inputs.classes.labels import LABEL_TYPE
from ...inputs.keys.times import SECOND
from ...internal import spec_of
from ..storage import ledger as names
from ..storage.cells import Cell, parse_cell
from ..storage.dimensions import with_earlier_groups
from ..storage.group_counts import entries_bytes
from ..storage.ledger import Ledger, of_model
from ..storage.pairs import Pairs, in_batches, omitted_cells, places_by, read, tallied
from ..storage.store import PREDICTIONS, Columns, Kind, Shelf, StoredChunk
from ..storage.values import PLAIN, decoded
from .join import Join, paired, pairs_of
from .logged_rows import LoggedRows, schema_of
from .scores import SCORE_TYPE


class Accepted(NamedTuple):
    """Pairs whose halves fit together."""

    pairs: Pairs
    rows: dict[int, int]  # by pane, those that the template counts
    omitted: Counter[tuple[int, str]]  # by pane and group


class WriteBatch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._window, self._agreed = ledger, ledger.rules.window, ledger.agreed
        self._slot, self._block = ledger.now // ledger.rules.slot, ledger.rules.block
        # By model, kind and block, the entries of GroupCounts. They are added up when they are read.
        self._entries: dict[tuple[str, Kind, int], list[Any]] = defaultdict(list)
        self.pieces: list[tuple[Shelf, int, bytes]] = []  # each with its block
        self.defaults = 0  # that `add_defaults` found to be due

    def add(self, halves: LoggedRows, later_cells: Collection[str] = ()) -> None:
        """`later_cells` are those of the call's other transactions, so that all of it is refused or none."""
        schema = halves.schema
        if halves.checked_against != self._agreed.form:
            schema = self._agreed.form
            for call in halves.calls:
                schema = call.check(schema)
        join = Join(self._ledger)
        new = join.add(halves)
        if halves.side == PREDICTIONS:
            cells = [(parse_cell(text), count) for text, count in Counter(new[0]).items()]
            self._expect([*(cell for cell, _ in cells), *map(parse_cell, later_cells)], schema)
            if cells:
                self._count_predictions(cells)
                self._add_scores(new)
        self.add_pairs(join)

    def add_defaults(self, most: int) -> None:
        """Store the default label of some predictions that are due. Until then, each reader applies it."""
        join = Join(self._ledger)
        join.add_defaults(self._ledger.rules.cutoff(self._ledger.clock.steady), most)
        self.defaults = len(join.defaulted)
        self.add_pairs(join)

    def _expect(self, cells: Sequence[Cell], schema: Schema) -> None:
        """Refuse predictions that the default label does not fit, or that are more than a monitor can hold."""
        if not cells:
            return
        agreed, default = self._agreed, self._ledger.rules.default_call
        if schema != agreed.form and default is not None:
            try:
                default.check(schema)
            except InputError as error:
                raise InputError(f"These predictions do not fit the monitor's default_label: {error}") from None
        if agreed.copied_groups:
            schema, agreed.copied_groups = with_earlier_groups(schema, agreed.copied_groups), {}
        agreed.form = schema  # the model sets the form, so that a stray label cannot
        self._ledger.admit_models(dict.fromkeys(cell.model for cell in cells))
        if "by" in spec_of(self._window).arguments:
            self._ledger.admit("groups", {cell.group for cell in cells}, max(cell.pane for cell in cells))

    def _count_predictions(self, cells: list[tuple[Cell, int]]) -> None:
        ledger, by_pane, by_group = self._ledger, defaultdict[Any, int](int), defaultdict[Any, int](int)
        for (pane, _, group, model), count in cells:
            self.count_traffic(model, pane, group, count, 0)
            by_pane[model, pane] += count
            by_group[model, group] += count
        for (model, pane), count in by_pane.items():
            ledger.count(of_model(model, names.ALL_PREDICTIONS), 0, count, ledger.now)
            ledger.count(of_model(model, names.PREDICTED), pane, count)
            ledger.count(of_model(model, names.ROWS["scores"]), pane, count)
        for (model, group), count in by_group.items():
            self._entries[model, "activity", 0] += self._slot, group, count, 0, 0, 0

    def _add_scores(self, columns: Columns) -> None:
        texts, _, weights, scores = columns
        for pairs in paired([texts, scores, weights, [""] * len(texts), scores, scores]):
            pairs = pairs._replace(pred_type=SCORE_TYPE, labels=(), logged=())
            if None in pairs.preds:
                places = places_by(score is None for score in pairs.preds)
                for pane, count in Counter(pairs.taken(places[True]).panes).items():
                    self._ledger.count(of_model(pairs.model, names.ROWS["scores"]), pane, -count)
                pairs = pairs.taken(places[False])
            if pairs.size:
                self._shelve("scores", pairs)

    def count_traffic(self, model: str, pane: int, group: str, predictions: int, labels: int, omitted: int = 0) -> None:
        self._entries[model, "traffic", pane - pane % self._block] += pane, group, predictions, labels, omitted, 0

    def add_pairs(self, join: Join) -> None:
        ledger = self._ledger
        met = self._store(join.met + pairs_of(join.completed), is_news=True)
        defaulted = self._store(pairs_of(join.defaulted), is_news=True)
        self._store(pairs_of(join.withdrawn), withdrawn=True)
        self._store(pairs_of(join.corrected))
        for pairs in met:
            self._count_arrivals(pairs)
        for pairs in defaulted:
            ledger.count("defaulted", 0, pairs.size)
            for pane, count in Counter(pairs.panes).items():
                ledger.count(of_model(pairs.model, names.BY_DEFAULT), pane, count)
        for pairs in met + defaulted if spec_of(self._window).keep is not None else ():
            first = ledger.first_kept(Shelf(pairs.model, "rows"), ledger.last_pane)
            if min(set(pairs.panes)) < first:
                late = sum(pane < first for pane in pairs.panes)
                ledger.count(of_model(pairs.model, names.EXPIRED_UNSEEN), 0, late, ledger.now)

    def _count_arrivals(self, pairs: Pairs) -> None:
        """Note when logged labels came, how long they took, and which values they had."""
        ledger, model, now = self._ledger, pairs.model, self._ledger.now
        for (pane, logged), count in tallied(pairs.panes, pairs.logged).items():
            seconds = max(now - logged, 0) / SECOND
            ledger.count(of_model(model, names.DELAY), pane, count * seconds, seconds)
        by_delay, by_group = defaultdict[Any, int](int), defaultdict[str, int](int)
        for (group, logged), count in tallied(pairs.groups, pairs.logged).items():
            by_delay[int(4 * math.log2(1 + max(now - logged, 0) / SECOND)), group] += count
            by_group[group] += count
        for (bucket, group), count in by_delay.items():
            self._entries[model, "delays", 0] += bucket, group, 0, count, 0, 0
        for group, count in by_group.items():
            self._entries[model, "activity", 0] += self._slot, group, 0, count, 0, now
        for label, count in _label_counts(pairs):
            ledger.count(of_model(pairs.model, names.LABEL_VALUES), ledger.place_of_label(label), count, ledger.now)

    def _store(self, matches: list[Pairs], *, withdrawn: bool = False, is_news: bool = False) -> list[Pairs]:
        """Store those rows whose halves fit together, and return them. Rows that are withdrawn count backwards."""
        if not matches:
            return []
        ledger, sign = self._ledger, -1 if withdrawn else 1
        accepted = sorted_out(self._window, partial(self._accept, withdrawn), matches)
        for pairs, rows, omitted in accepted:
            model, by_pane = pairs.model, defaultdict[int, int](int)
            for (pane, group), count in tallied(pairs.panes, pairs.groups).items():
                self.count_traffic(model, pane, group, 0, sign * count)
                by_pane[pane] += count
            for pane, count in by_pane.items():
                ledger.count(of_model(model, names.LABELLED), pane, sign * count)
            for pane, count in rows.items():
                ledger.count(of_model(model, names.ROWS["rows"]), pane, sign * count)
            for (pane, group), count in omitted.items():
                self._count_omitted(model, pane, group, sign * count, is_news)
            self._shelve("rows", pairs, withdrawn)
        stored = [one.pairs for one in accepted]
        matched, joined = (sum(pairs.size for pairs in many) for many in (matches, stored))
        ledger.count("joined", 0, sign * joined)
        ledger.count("refused", 0, sign * (matched - joined))
        if matched > joined:
            for cell, count in (_by_cell(matches) - _by_cell(stored)).items():
                self._count_omitted(*cell, sign * count, is_news)
        return stored

    def _count_omitted(self, model: str, pane: int, group: str, count: int, is_news: bool) -> None:
        self._ledger.count(of_model(model, names.OMITTED), pane, count)
        self.count_traffic(model, pane, group, 0, 0, count)
        if is_news:
            self._entries[model, "activity", 0] += self._slot, group, 0, 0, count, 0

    def _accept(self, withdrawn: bool, pairs: Pairs) -> list[Rows]:
        rows = read(self._window, pairs, grouped=False)
        schema, kept = schema_of(rows, self._agreed.form), [part for part in rows if part.size]
        discovering = [part for part in kept if LABEL_TYPE in part.schema and SCORE_COLUMNS not in part.schema]
        if labels := {label for part in discovering for label in _labels(part)}:
            self._ledger.admit("labels", labels, max(pairs.panes), only_ask=withdrawn)
        self._agreed.form = schema
        self._agreed.has_rows |= bool(kept)
        return rows

    def _shelve(self, kind: Kind, pairs: Pairs, withdrawn: bool = False) -> None:
        shelf = Shelf(pairs.model, kind)
        for block, own in pairs.by_block(self._ledger.rules.block).items():
            self.pieces.append((shelf, block, own.to_bytes(withdrawn=withdrawn)))
            self._ledger.touch(shelf, block)

    def save(self) -> None:
        for (model, kind, block), entries in self._entries.items():
            self.pieces.append((Shelf(model, kind), block, entries_bytes(entries)))
        tables = defaultdict[Any, list[StoredChunk]](list)
        for shelf, block, data in self.pieces:
            tables[shelf.table].append((block, shelf.tag, False, data))
        for table, pieces in tables.items():
            self._ledger.transaction.append(table, pieces)
        self._ledger.save()


def sorted_out(window: Window, accept: Callable[[Pairs], list[Rows]], matches: list[Pairs]) -> list[Accepted]:
    """Return the pairs that `accept` does not refuse."""
    accepted = []
    for pairs, rows in in_batches(lambda pairs: (pairs, accept(pairs)), matches, skip=True):
        counted = {}
        if (fullest := max(rows, key=lambda part: part.size)).size:
            codes, panes = fullest.route[0]
            counted = dict(zip(panes, np.bincount(codes, minlength=len(panes)).tolist(), strict=True))
        accepted.append(Accepted(pairs, counted, omitted_cells(window, pairs, rows)))
    return accepted


def _by_cell(many: list[Pairs]) -> Counter[tuple[str, int, str]]:
    return Counter((pairs.model, *cell) for pairs in many for cell in zip(pairs.panes, pairs.groups, strict=True))


def _label_counts(pairs: Pairs) -> Iterator[tuple[Any, int]]:
    """Give each label with its number of rows. All but a few integers or strings are given as None."""
    counts = Counter(pairs.labels)
    labels: Any = [*counts]
    if len(labels) > names.MOST_LABEL_VALUES or " " in pairs.label_type:
        yield None, pairs.size
        return
    if pairs.label_type != PLAIN:
        values = decoded(pairs.label_type, labels)
        labels = values.floats().tolist() if isinstance(values, Column) else [None] * len(labels)
    for label, count in zip(labels, counts.values(), strict=True):
        yield (int(label) if label.is_integer() else None) if type(label) is float else label, count


def _labels(rows: Rows) -> Sequence[Any]:
    return rows.names or np.union1d(rows["true"], rows["predicted"]).tolist()
