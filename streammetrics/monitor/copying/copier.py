"""Filling a new monitor, in its first transaction, from one reading of the old."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...compose.keyed import KeyedState
from ...core.runs import Runs
from ...errors import InputError
from ...inputs.arrays.column import Column
from ...inputs.batch import Rows
from ...internal import spec_of
from ..reading.blocks import survey
from ..reading.due import Due, due_now
from ..storage import ledger as names
from ..storage.cells import parse_cell, predictions_in, predictions_of, with_predictions
from ..storage.dimensions import group_facts, other_facts, widened
from ..storage.group_counts import counts_bytes, read_counts, summed
from ..storage.ledger import Ledger, of_model
from ..storage.pairs import Pairs, in_batches, read
from ..storage.states import Terms, as_pieces, between, state_bytes, terms_of, without_counts
from ..storage.store import LABELS, PREDICTIONS, VERSION, Entry, Kind, Shelf, StoredChunk
from ..storage.values import decoded, without_units
from ..writing.join import Join, pairs_of
from ..writing.logged_rows import LogCall
from ..writing.upgrade import store_respelled
from ..writing.write_batch import WriteBatch
from .templates import Conversion

_ENTRIES_A_TURN = 10_000
_LAST_PANE = 2**62


class MonitorCopier:
    def __init__(self, old: Ledger, new: Ledger) -> None:
        self._old, self._new, self._posting = old, new, WriteBatch(new)
        self._conversions = {
            kind: Conversion(spec_of(window), spec_of(new.rules.windows[kind]))
            for kind, window in old.rules.windows.items()
        }
        self._conversion, due = self._conversions["rows"], list[Due](due_now(old, {}).values())
        shelves = [Shelf(model, kind) for model in old.agreed.models for kind in old.rules.windows]
        self._firsts = {shelf: max(survey(old, shelf, due).first, -_LAST_PANE) for shelf in shelves}
        self._states: dict[Shelf, dict[int, Runs]] = defaultdict(dict)  # by block, those that are not yet stored

    def copy(self) -> None:
        self._copy_agreed()
        self._copy_counts()
        last = None
        while entries := self._old.transaction.entries_after(last, _ENTRIES_A_TURN):
            self._copy_entries(entries)
            last = entries[-1].id
        for shelf in self._firsts:
            self._copy_states(shelf)
        for model in self._old.agreed.models:
            self._copy_group_counts(model)
        self._posting.save()

    def _copy_agreed(self) -> None:
        old, new = self._old.agreed, self._new.agreed
        new.models, new.label_values, new.has_rows = [*old.models], [*old.label_values], old.has_rows
        new.form, new.copied_groups = other_facts(old.form), group_facts(old.form) or old.copied_groups
        for kind in ("groups", "labels"):
            uses = self._old.transaction.all_uses(kind)
            self._new.transaction.set_last_uses(
                kind, {name: self._conversion.pane(pane) for name, pane in uses.items()}
            )
            new.in_use[kind] = len(uses)

    def _copy_counts(self) -> None:
        old, new = self._old, self._new

        def counts(wanted: list[str], first: float = -math.inf) -> Iterator[tuple[str, int, float, float]]:
            for name, own in old.transaction.counts(wanted, first, math.inf).items():
                yield from ((name, key, *count) for key, count in own.items())

        of_models = (names.ALL_PREDICTIONS, names.EXPIRED_UNSEEN, names.LABEL_VALUES)
        own = [of_model(model, name) for model in old.agreed.models for name in of_models]
        for name, key, total, peak in counts([*names.TOTALS, names.LEADS, *own]):
            new.count(name, key, total, peak)
        for name, slot, total, peak in counts([*names.BY_SLOT]):
            new.count(name, slot * old.rules.slot // new.rules.slot, total, peak)
        for (model, kind), first in self._firsts.items():
            own = [of_model(model, name) for name in names.BY_PANE[kind] if name != names.VERSIONS[kind]]
            for name, pane, total, peak in counts(own, first):
                new.count(name, self._conversion.pane(pane), total, peak)

    # Entries

    def _copy_entries(self, entries: list[Entry]) -> None:
        old, new, join = self._old, self._new, Join(self._new)
        kept, joined, waiting = [], [], []
        for entry in entries:
            is_due = entry.logged < old.cutoff and entry.label_type is None and old.rules.default is not None
            if (entry.logged < old.cutoff and not is_due) or self._has_expired(entry):
                continue
            moved = self._moved(entry)
            if moved.cell is None:
                new.count_waiting(LABELS, moved.logged, 1)
            elif moved.label_type is None:
                new.count_waiting(PREDICTIONS, moved.logged, predictions_in(moved.cell))
                waiting.append(moved._replace(label_type=""))
            else:
                joined.append(entry)
            if moved.cell is not None and old.agreed.version < VERSION:  # which had no counts by group
                pane, _, group, model = parse_cell(moved.cell)
                self._posting.count_traffic(model, pane, group, 1, int(moved.label_type is not None))
            kept.append(join.with_default(moved) if is_due else moved)
        if min(self._conversion.leaves) < 0:
            try:
                self._feed_new_metrics(pairs_of(joined), pairs_of(waiting))
            except InputError as error:
                raise InputError(f"has a metric that cannot take what was logged: {error}", "template") from None
        if old.agreed.version < VERSION:
            store_respelled(new, join, kept)
        else:
            new.transaction.insert_entries(kept)
        self._posting.add_pairs(join)

    def _has_expired(self, entry: Entry) -> bool:
        """Whether a joined row is gone from a pane that the copy may keep, where no correction could find it."""
        keep, new_keep = (spec_of(ledger.rules.window).keep or math.inf for ledger in (self._old, self._new))
        if entry.label_type is None or (new_keep <= keep and self._conversion.keeps_panes):
            return False
        cells = [parse_cell(prediction[0]) for prediction in predictions_of(entry)]
        return any(cell.pane < self._firsts[Shelf(cell.model, "rows")] for cell in cells)

    def _moved(self, entry: Entry) -> Entry:
        if entry.cell is None or (self._conversion.keeps_panes and not self._conversion.adds_groups):
            return entry
        moved = []
        for text, *rest in predictions_of(entry):
            cell = parse_cell(text)
            cell = cell._replace(pane=self._conversion.pane(cell.pane), group=self._conversion.group(cell.group))
            moved.append((str(cell), *rest))
        return with_predictions(entry, moved)

    def _feed_new_metrics(self, joined: list[Pairs], waiting: list[Pairs]) -> None:
        """A correction takes a row out of every metric, so the new ones get the rows that can still be corrected."""
        window, conversion = self._new.rules.windows["rows"], self._conversion
        for pairs in waiting:
            values = decoded(*without_units(pairs.pred_type, pairs.preds)[:2])
            if isinstance(values, Column) and values.names is None and values.masked is None:
                LogCall(window, range(pairs.size), "y_pred", values.values).check(self._new.agreed.form)

        def counted(pairs: Pairs) -> Pairs:
            read(self._old.rules.window, pairs, grouped=False)  # which refuses what it refused at the join
            first = self._firsts[Shelf(pairs.model, "rows")]
            return pairs.taken([at for at, pane in enumerate(pairs.panes) if pane >= first])

        for pairs in in_batches(counted, joined, skip=True):
            if pairs.size:
                panes, groups = [*map(conversion.pane, pairs.panes)], [*map(conversion.group, pairs.groups)]
                rows = read(window, pairs._replace(panes=panes, groups=groups), grouped=True)
                own = [part if source < 0 else Rows() for part, source in zip(rows, conversion.leaves, strict=True)]
                state = widened(spec_of(window), spec_of(window).tally(own), self._old.agreed.form)
                self._add(Shelf(pairs.model, "rows"), state)

    # States

    def _blocks(self, shelf: Shelf) -> Iterator[list[StoredChunk]]:
        """Give the pieces of each of the old monitor's blocks, oldest first."""
        transaction, rules, first = self._old.transaction, self._old.rules, -math.inf
        while (pane := transaction.first_pane(shelf, first, math.inf)) is not None:
            first = rules.block_of(pane) + rules.block
            yield transaction.pieces(shelf, pane, first - 1)

    def _copy_states(self, shelf: Shelf) -> None:
        old, conversion = self._old, self._conversions[shelf.kind]
        window, fact = old.rules.windows[shelf.kind], of_model(shelf.model, names.EXPIRED[shelf.kind])
        remains = terms_of(window, as_pieces(old.transaction.facts(fact)[0]), old.agreed.form).remains()
        for pieces in self._blocks(shelf):
            state = terms_of(window, pieces, old.agreed.form).kept(int(self._firsts[shelf]), _LAST_PANE)
            counts = replace(
                spec_of(window).empty, omitted_by_leaf=state.omitted_by_leaf, extra=state.extra, total=None
            )
            remains = Terms(window, [remains, counts], []).remains()
            if len(state.keys):
                self._add(shelf, state := conversion.state(without_counts(state)))
                self._store(shelf, before=self._new.rules.block_of(state.keys[0]) if len(state.keys) else -math.inf)
        self._store(shelf, before=math.inf)
        self._new.transaction.set_fact(
            fact, state_bytes(self._new.rules.windows[shelf.kind], conversion.state(remains))
        )

    def _add(self, shelf: Shelf, state: KeyedState) -> None:
        rules, held = self._new.rules, self._states[shelf]
        window = rules.windows[shelf.kind]
        for block in dict.fromkeys(map(rules.block_of, state.keys)):
            own = between(window, state, block, block + rules.block - 1)
            held[block] = held.get(block, Runs(spec_of(window))).plus([own])
            state = without_counts(state)

    def _store(self, shelf: Shelf, before: float) -> None:
        for block in [block for block in self._states[shelf] if block < before]:
            data = state_bytes(self._new.rules.windows[shelf.kind], self._states[shelf].pop(block).state())
            self._new.transaction.append(shelf.table, [(block, shelf.tag, True, data)])
            self._new.touch(shelf, block)

    def _copy_group_counts(self, model: str) -> None:
        old, new = self._old.rules, self._new.rules
        kinds: tuple[Kind, ...] = ("traffic", "activity", "delays")
        for shelf in (Shelf(model, kind) for kind in kinds):
            for pieces in self._blocks(shelf):
                counts = summed(read_counts(pieces), self._conversion.group)
                blocks = np.zeros_like(counts.key)
                if shelf.kind == "traffic":
                    counts = counts.between(self._firsts[Shelf(model, "rows")], math.inf)
                    counts = counts._replace(key=self._conversion.panes(counts.key))
                    blocks = counts.key // new.block * new.block
                elif shelf.kind == "activity":
                    counts = counts._replace(key=counts.key * old.slot // new.slot)
                for block in np.unique(blocks).tolist():
                    own = counts.between(block, block + new.block - 1) if shelf.kind == "traffic" else counts
                    self._new.transaction.append(shelf.table, [(block, shelf.tag, True, counts_bytes(summed([own])))])
