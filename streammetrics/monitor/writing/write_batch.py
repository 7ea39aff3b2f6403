"""What one transaction makes of a batch of halves: counts, and pieces for the cells of their rows."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ...inputs.batch import Rows, Schema
from ...inputs.classes.classified import SCORE_COLUMNS
from ...inputs.classes.labels import LABEL_TYPE
from ...inputs.keys.times import SECOND
from ...internal import spec_of
from ..storage import ledger as names
from ..storage.ledger import MAX_MEMBERS, Ledger
from ..storage.pairs import Pairs, in_batches, read
from ..storage.store import PREDICTIONS, Columns, StateTable, StoredChunk
from .join import Join, pairs_of, picked, places_by
from .logged_rows import Cell, LoggedRows, schema_of
from .scores import SCORE_TYPE


class WriteBatch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._window, self._agreed = ledger, ledger.rules.window, ledger.agreed
        self.pieces: dict[StateTable, list[StoredChunk]] = {"pieces": [], "score_pieces": []}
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
            cells = {Cell.parse(text): places for text, places in places_by(new[0]).items()}
            self._expect([*cells, *map(Cell.parse, later_cells)], schema)
            self._add_predictions(cells, new)
        self._add_pairs(join)

    def add_defaults(self, most: int) -> None:
        """Store the default label of some predictions that are due. Until then, each reader applies it."""
        join = Join(self._ledger)
        join.add_defaults(self._ledger.rules.cutoff(self._ledger.clock.steady), most)
        self.defaults = len(join.defaulted)
        self._add_pairs(join)

    def _expect(self, cells: Sequence[Cell], schema: Schema) -> None:
        """Refuse predictions that the default label does not fit, or that are more than a Window can hold."""
        if not cells:
            return
        window, panes, default = self._window, {cell.pane for cell in cells}, self._ledger.rules.default_call
        if schema != self._agreed.form and default is not None:
            try:
                default.check(schema)
            except InputError as error:
                raise InputError(f"These predictions do not fit the monitor's default_label: {error}") from None
        self._agreed.form = schema  # the model sets the form, so that a stray label cannot
        if "by" in spec_of(window).arguments:
            self._ledger.admit("groups", {cell.group for cell in cells}, max(panes))
        if (keep := spec_of(window).keep) is None or keep > MAX_MEMBERS * spec_of(window).step:
            self._ledger.admit("panes", panes, max(panes))

    def _add_predictions(self, cells: dict[Cell, list[int]], columns: Columns) -> None:
        ledger, (_, _, weights, scores) = self._ledger, columns
        ledger.count(names.ALL_PREDICTIONS, 0, len(scores), ledger.now)
        all_scored = None not in scores
        for (pane, _, group), places in cells.items():
            ledger.count(names.PREDICTED, pane, len(places))
            if scored := places if all_scored else [at for at in places if scores[at] is not None]:
                own_scores, own_weights = picked(scored, [scores, weights])
                ledger.count(names.ROWS["score_pieces"], pane, len(scored))
                self._shelve("score_pieces", Pairs(pane, group, SCORE_TYPE, "", own_scores, (), own_weights))

    def _add_pairs(self, join: Join) -> None:
        ledger = self._ledger
        met, defaulted = self._store(join.met), self._store(pairs_of(join.defaulted))
        self._store(pairs_of(join.withdrawn), withdrawn=True)
        self._store(pairs_of(join.corrected))
        for pairs in met:
            total, longest = ledger.now * len(pairs.logged) - sum(pairs.logged), ledger.now - min(pairs.logged)
            ledger.count(names.DELAY, pairs.pane, max(total, 0) / SECOND, longest / SECOND)
        for pairs in defaulted:
            ledger.count(names.BY_DEFAULT, pairs.pane, len(pairs.preds))
            ledger.count("defaulted", 0, len(pairs.preds))
        if (met or defaulted) and spec_of(self._window).keep is not None:
            first = ledger.rules.first_pane(ledger.transaction.last_key(names.ROWS["pieces"], ledger.last_pane))
            late = sum(len(pairs.preds) for pairs in met + defaulted if pairs.pane < first)
            ledger.count(names.EXPIRED_UNSEEN, 0, late, ledger.now)

    def _store(self, matches: list[Pairs], *, withdrawn: bool = False) -> list[Pairs]:
        """Store those rows whose halves fit together, and give them. Rows that are withdrawn count backwards."""
        ledger, sign = self._ledger, -1 if withdrawn else 1
        accepted, rows = sorted_out(partial(self._accept, withdrawn), matches)
        for pairs in accepted:
            ledger.count(names.LABELLED, pairs.pane, sign * len(pairs.preds))
            self._shelve("pieces", pairs, withdrawn)
        for pane, count in rows.items():
            ledger.count(names.ROWS["pieces"], pane, sign * count)
        matched, joined = (sum(len(pairs.preds) for pairs in many) for many in (matches, accepted))
        ledger.count("joined", 0, sign * joined)
        ledger.count("refused", 0, sign * (matched - joined))
        return accepted

    def _accept(self, withdrawn: bool, matches: list[Pairs]) -> list[Rows]:
        rows = read(self._window, matches, grouped=False)
        schema, kept = schema_of(rows, self._agreed.form), [part for part in rows if part.size]
        discovering = [part for part in kept if LABEL_TYPE in part.schema and SCORE_COLUMNS not in part.schema]
        if labels := {label for part in discovering for label in _labels(part)}:
            self._ledger.admit("labels", labels, max(pairs.pane for pairs in matches), only_ask=withdrawn)
        self._agreed.form = schema
        self._agreed.has_rows |= bool(kept)
        return rows

    def _shelve(self, shelf: StateTable, pairs: Pairs, withdrawn: bool = False) -> None:
        self.pieces[shelf].append(pairs.piece(withdrawn=withdrawn))
        self._ledger.touch(shelf, pairs.pane)

    def save(self) -> None:
        for shelf, pieces in self.pieces.items():
            self._ledger.transaction.append(shelf, pieces)
        self._ledger.save()


def sorted_out(accept: Callable[[list[Pairs]], list[Rows]], matches: list[Pairs]) -> tuple[list[Pairs], Counter[int]]:
    """The pairs that `accept` does not refuse, and by pane how many of them the template counts."""
    accepted, counted = list[Pairs](), Counter[int]()
    for batch, rows in in_batches(lambda batch: (batch, accept(batch)), matches, skip=True):
        accepted += batch
        if (fullest := max(rows, key=lambda part: part.size)).size:
            codes, panes = fullest.route[0]
            counted.update(dict(zip(panes, np.bincount(codes, minlength=len(panes)).tolist(), strict=True)))
    return accepted, counted


def _labels(rows: Rows) -> Sequence[Any]:
    return rows.names or np.union1d(rows["true"], rows["predicted"]).tolist()
