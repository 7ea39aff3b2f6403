"""Log calls as short transactions, and the upkeep that follows them.

There is no process for upkeep. Each writer does some, at more than the rate at which its calls make work.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...errors import FormatError
from ...inputs.batch import Schema
from ..settings import Settings
from ..storage import ledger as names
from ..storage.ledger import Ledger, Overtaken
from ..storage.store import PREDICTIONS, VERSION, Answer, Shelf, Store
from .compaction import Compactor
from .join import forget
from .logged_rows import LoggedRows
from .upgrade import upgrade
from .write_batch import WriteBatch

WHOLE_CALL = 5000  # a call of up to so many rows is one transaction
_ROWS_A_TURN = 2000  # of a longer call
_ROWS_BETWEEN_UPKEEP = WHOLE_CALL  # a round of upkeep sees to twice as many


class MonitorWriter:
    def __init__(self, store: Store, rules: Settings) -> None:
        self._store, self._rules, self._compactor = store, rules, Compactor(store, rules)
        self.schema: Schema | None = None  # as it last was: a guess, which each transaction confirms
        self._credit = 0  # rows that upkeep has been done for in advance, since a process may end at any time
        self._models: set[str] = set()  # that have had rows since the last round

    def write(self, halves: LoggedRows) -> None:
        size = len(halves.ids)
        turn = size if size <= WHOLE_CALL else _ROWS_A_TURN
        later_cells = set(halves.columns[0][turn:]) if halves.side == PREDICTIONS else set()
        for start in range(0, size, turn):
            if start:
                self._store.give_way()
            part = halves.part(start, start + turn) if turn < size else halves
            posting = self._post(partial(WriteBatch.add, halves=part, later_cells=later_cells))
            if turn < size:  # the first turn has confirmed the check of them all
                halves, later_cells = halves._replace(calls=(), checked_against=None), set()
            self._credit -= len(part.ids)
            try:
                self._keep_up(posting)
            except (OSError, FormatError) as error:  # the rows are stored, so the call has not failed
                self._record_failure(error)

    def _transact(self, work: Callable[[Ledger], Answer]) -> Answer:
        while True:
            with suppress(Overtaken), self._store.writing() as transaction:
                if (ledger := Ledger(transaction, self._rules)).agreed.version == VERSION:
                    return work(ledger)
                upgrade(ledger)

    def _post(self, work: Callable[[WriteBatch], None]) -> WriteBatch:
        def post(ledger: Ledger) -> WriteBatch:
            self.schema, posting = ledger.agreed.form, WriteBatch(ledger)
            if ledger.clock.marks != ledger.agreed.marks:  # time has passed, however few the rows
                self._credit = min(self._credit, 0)
            work(posting)
            posting.save()
            self.schema = ledger.agreed.form
            return posting

        posting = self._transact(post)
        self._models.update(shelf.model for shelf, _, _ in posting.pieces)
        return posting

    def _keep_up(self, posting: WriteBatch) -> None:
        self._compactor.fold_full_blocks(posting.pieces)
        if self._credit >= 0:
            return
        if self._rules.default is not None:
            self._store_defaults()
        if (swept := self._transact(self._sweep)) is None:
            return
        self._credit = max(self._credit + _ROWS_BETWEEN_UPKEEP, 0)
        firsts, has_failed = swept
        self._compactor.tidy(firsts)
        self._models = set()
        if has_failed:
            with self._store.writing() as transaction:
                transaction.set_fact(names.UPKEEP, "")

    def _record_failure(self, error: Exception) -> None:
        """Store it where every reader sees it. If even that fails, the next call will fail too, and say why."""
        with suppress(OSError, FormatError), self._store.writing() as transaction:
            failures, since, _ = names.upkeep_failures(transaction) or (0, transaction.now, "")
            cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            transaction.set_fact(names.UPKEEP, json.dumps([failures + 1, since, cause]))

    def _store_defaults(self) -> None:
        for _ in range(0, 2 * _ROWS_BETWEEN_UPKEEP, _ROWS_A_TURN):
            self._store.give_way()
            posting = self._post(partial(WriteBatch.add_defaults, most=_ROWS_A_TURN))
            self._compactor.fold_full_blocks(posting.pieces)
            if posting.defaults < _ROWS_A_TURN:
                return

    def _sweep(self, ledger: Ledger) -> tuple[dict[Shelf, int], bool] | None:
        """Delete what is old by the settled clock. Return None if another writer is at it.

        Otherwise return the first block to keep of some shelves, and whether the round before failed.
        """
        transaction, rules, settled = ledger.transaction, self._rules, ledger.clock.settled
        if not transaction.claim_upkeep():
            return None
        visits = 2 * _ROWS_BETWEEN_UPKEEP
        for gone in transaction.sweep(rules.cutoff(settled), visits, spare_unlabelled=rules.default is not None):
            forget(ledger, *gone)
        shelves = [Shelf(model, kind) for model in sorted(self._models.copy()) for kind in rules.windows]
        kept = {shelf: ledger.first_kept(shelf, rules.last_pane(settled)) for shelf in shelves}
        firsts = {shelf: int(first) for shelf, first in kept.items() if first > -float("inf")}
        if of_rows := [first for shelf, first in firsts.items() if shelf.kind == "rows"]:
            ledger.forget_names(min(of_rows))
        ledger.save()
        transaction.drop_counts([*names.WAITING.values()], rules.cutoff(settled) // rules.tick, only_zeros=True)
        transaction.drop_counts(names.BY_SLOT, rules.first_slot(settled))
        blocks = {shelf: rules.block_of(first) for shelf, first in firsts.items()}
        for (model, kind), block in blocks.items():
            transaction.drop_counts([names.of_model(model, name) for name in names.BY_PANE[kind]], block)
        blocks |= {Shelf(model, "traffic"): block for (model, kind), block in blocks.items() if kind == "rows"}
        return blocks, names.upkeep_failures(transaction) is not None
