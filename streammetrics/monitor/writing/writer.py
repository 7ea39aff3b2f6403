"""Log calls as short transactions, and the upkeep that follows them.

There is no process for upkeep. Each writer does some, at more than the rate at which its calls make work.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ...inputs.batch import Schema
from ...internal import spec_of
from ..settings import Settings
from ..storage import ledger as names
from ..storage.ledger import Ledger, Overtaken
from ..storage.states import folded, remains_of, state_bytes
from ..storage.store import PREDICTIONS, Answer, StateTable, Store, StoredChunk, Transaction
from .join import forget
from .logged_rows import LoggedRows
from .write_batch import WriteBatch

WHOLE_CALL = 5000  # a call of up to so many rows is one transaction
_ROWS_A_TURN = 2000  # of a longer call
_ROWS_BETWEEN_UPKEEP = WHOLE_CALL  # a round of upkeep sees to twice as many
_CELLS_A_TURN = 200  # that are evicted
_ROOM = 1 << 15  # bytes of rows that any cell may hold. Beyond that, as many as its state takes
_PIECE_OVERHEAD = 64
_CHANCE = random.SystemRandom()  # the same in no two forked processes


class MonitorWriter:
    def __init__(self, store: Store, rules: Settings) -> None:
        self._store, self._rules = store, rules
        self.schema: Schema | None = None  # as it last was: a guess, which each transaction confirms
        self._credit = 0  # rows that upkeep has been done for in advance, since a process may end at any time
        self._new_pieces = 0  # since the last round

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
            with suppress(OSError):  # the rows are stored, and a fault that lasts will show in the next call
                self._keep_up(posting)

    def _transact(self, work: Callable[[Ledger], Answer]) -> Answer:
        while True:
            with suppress(Overtaken), self._store.writing() as transaction:
                return work(Ledger(transaction, self._rules))

    def _post(self, work: Callable[[WriteBatch], None]) -> WriteBatch:
        def post(ledger: Ledger) -> WriteBatch:
            self.schema, posting = ledger.agreed.form, WriteBatch(ledger)
            if ledger.clock.marks != ledger.agreed.marks:  # time has passed, however few the rows
                self._credit = min(self._credit, 0)
            work(posting)
            posting.save()
            self.schema = ledger.agreed.form
            return posting

        return self._transact(post)

    def _keep_up(self, posting: WriteBatch) -> None:
        self._fold_full_cells(posting)
        if self._credit >= 0:
            return
        if self._rules.default is not None:
            self._store_defaults()
        if (old := self._transact(self._sweep)) is not None:
            self._credit, self._new_pieces = max(self._credit + _ROWS_BETWEEN_UPKEEP, 0), 0
            for shelf, cells in old.items():
                for start in range(0, len(cells), _CELLS_A_TURN):
                    self._evict(shelf, cells[start : start + _CELLS_A_TURN])

    def _store_defaults(self) -> None:
        for _ in range(0, 2 * _ROWS_BETWEEN_UPKEEP, _ROWS_A_TURN):
            self._store.give_way()
            posting = self._post(partial(WriteBatch.add_defaults, most=_ROWS_A_TURN))
            self._fold_full_cells(posting)
            if posting.defaults < _ROWS_A_TURN:
                return

    def _sweep(self, ledger: Ledger) -> dict[StateTable, list[tuple[int, str]]] | None:
        """Delete what is old by the settled clock, and give some cells that are. None if another writer is at it."""
        transaction, rules, settled = ledger.transaction, self._rules, ledger.clock.settled
        if not transaction.claim_upkeep():
            return None
        visits, cells = 2 * _ROWS_BETWEEN_UPKEEP, 2 * self._new_pieces + _CELLS_A_TURN
        for gone in transaction.sweep(rules.cutoff(settled), visits, spare_unlabelled=rules.default is not None):
            forget(ledger, *gone)
        firsts: dict[StateTable, int] = {}
        for shelf in rules.windows if spec_of(rules.window).keep is not None else ():
            if (newest := transaction.last_key(names.ROWS[shelf], rules.last_pane(settled))) is not None:
                firsts[shelf] = int(rules.first_pane(newest))
        if "pieces" in firsts:
            ledger.forget_names(firsts["pieces"])
        ledger.save()
        transaction.drop_counts([*names.WAITING.values()], rules.cutoff(settled) // rules.tick, only_zeros=True)
        for shelf, first in firsts.items():
            transaction.drop_counts(names.BY_PANE[shelf], first)
        return {shelf: transaction.cells_before(shelf, first, cells) for shelf, first in firsts.items()}

    # States are worked out between transactions, so that other writers need not wait for them.

    def _evict(self, shelf: StateTable, cells: Sequence[tuple[int, str]]) -> None:
        """Of cells past `keep`, leave only what a Window remembers."""
        window, fact = self._rules.windows[shelf], names.EXPIRED[shelf]
        pieces, (earlier,) = self._store.read(
            lambda transaction: (_with_state(transaction, shelf, cells), transaction.facts(fact))
        )
        remains = state_bytes(window, remains_of(window, pieces, earlier))
        with suppress(Overtaken), self._store.writing() as transaction:
            _take_out(transaction, shelf, cells, pieces)
            if transaction.facts(fact) != [earlier]:
                raise Overtaken
            transaction.set_fact(fact, remains)

    def _fold_full_cells(self, posting: WriteBatch) -> None:
        """A cell is looked at by chance, about twice for each `_ROOM` that it gains. So no count of it is needed."""
        for shelf, pieces in posting.pieces.items():
            self._new_pieces += len(pieces)
            for pane, group, _, data in pieces:
                if _CHANCE.random() * _ROOM < 2 * (len(data) + _PIECE_OVERHEAD):
                    self._fold(shelf, pane, group)

    def _fold(self, shelf: StateTable, pane: int, group: str) -> None:
        def if_full(transaction: Transaction) -> list[StoredChunk]:
            count, of_rows, of_states = transaction.sizes(shelf, pane, group)
            is_full = of_rows + count * _PIECE_OVERHEAD > max(_ROOM, of_states)
            return transaction.cell(shelf, pane, group) if is_full else []

        window = self._rules.windows[shelf]
        if (pieces := self._store.read(if_full)) and (state := folded(window, pieces)) is not None:
            data = state_bytes(window, state)
            with suppress(Overtaken), self._store.writing() as transaction:
                _take_out(transaction, shelf, [(pane, group)], pieces)
                transaction.append(shelf, [(pane, group, True, data)])


def _with_state(transaction: Transaction, shelf: StateTable, cells: Sequence[tuple[int, str]]) -> list[StoredChunk]:
    return [piece for cell in cells for piece in transaction.cell(shelf, *cell)]


def _take_out(
    transaction: Transaction, shelf: StateTable, cells: Sequence[tuple[int, str]], pieces: list[StoredChunk]
) -> None:
    """Delete pieces that were read from some cells earlier, and leave those that have come since."""
    if not transaction.claim_upkeep():
        raise Overtaken
    found = Counter(piece for cell in cells for piece in transaction.take(shelf, *cell))
    if Counter(pieces) - found:
        raise Overtaken
    transaction.append(shelf, [*(found - Counter(pieces)).elements()])
