"""Folding the pieces of a block into a few states, and evicting blocks that are past `keep`.

States are worked out between transactions, so that other writers need not wait for them.
"""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

from ..settings import Settings
from ..storage.group_counts import counts_bytes, read_counts, summed
from ..storage.ledger import EXPIRED, Ledger, Overtaken, of_model
from ..storage.pairs import Pairs
from ..storage.states import as_pieces, state_bytes, terms_of
from ..storage.store import DEFAULT_MODEL, PieceSize, Shelf, Store, StoredChunk, Transaction, is_of_one_cell

_ROOM = 1 << 17  # bytes of rows that a busy block may hold, or up to four times that if its states take as much
_QUIET_SHARE = 32  # a block that is left alone is folded if it has gained this share of `_ROOM`, or of a state's size
_PIECE_OVERHEAD = 256  # a piece takes as long to read as so many bytes of rows
_LARGEST = 1 << 26  # bytes, of a state that is still merged with others
_FAN_IN = 4  # states that a busy block gathers before they are merged
_SECONDS_A_ROUND = 1  # after which a round of upkeep leaves the rest to the next
_CHANCE = random.SystemRandom()  # the same in no two forked processes

Numbered = dict[int, StoredChunk]


class Compactor:
    def __init__(self, store: Store, rules: Settings) -> None:
        self._store, self._rules = store, rules
        # The bytes that this writer has added to blocks since the last round of upkeep, and before that.
        self._busy: dict[tuple[Shelf, int], int] = {}
        self._quiet: dict[tuple[Shelf, int], int] = {}
        self._may_have_old_pieces = True

    def fold_full_blocks(self, new_pieces: Sequence[tuple[Shelf, int, bytes]]) -> None:
        """A block is looked at by chance, about twice for each `_ROOM` that it gains. So writers share no count."""
        for shelf, block, data in new_pieces:
            size = len(data) + _PIECE_OVERHEAD
            self._busy[shelf, block] = self._busy.get((shelf, block), 0) + self._quiet.pop((shelf, block), 0) + size
            if _CHANCE.random() * _ROOM < 2 * size:
                self._fold(shelf, block, is_busy=True)

    def tidy(self, firsts: Mapping[Shelf, int]) -> None:
        """Evict the blocks before `firsts`, fold those that have gone quiet, and convert some of an older schema."""
        for shelf, first in firsts.items():
            self._evict(shelf, first)
        quiet, self._quiet, self._busy = self._quiet, self._busy, {}
        for (shelf, block), size in [*quiet.items()]:
            if size > _ROOM / _QUIET_SHARE:
                self._fold(shelf, block, is_busy=False)
        if self._may_have_old_pieces:
            self._may_have_old_pieces = self._convert_old_pieces()

    def _convert_old_pieces(self) -> bool:
        """Fold the pieces of single cells, newest first, for a short while. Return whether some may be left."""
        deadline = time.monotonic() + _SECONDS_A_ROUND
        if not self._store.read(lambda transaction: Ledger(transaction, self._rules).agreed.has_old_pieces):
            return False
        for kind in self._rules.windows:
            shelf, last = Shelf(DEFAULT_MODEL, kind), math.inf
            while (pane := self._store.read(lambda tables: tables.last_old_pane(shelf.table, last))) is not None:  # noqa: B023
                if time.monotonic() > deadline:
                    return True
                self._fold(shelf, self._rules.block_of(pane), is_busy=False)
                last = self._rules.block_of(pane) - 1
        with suppress(Overtaken), self._store.writing() as transaction:
            ledger = Ledger(transaction, self._rules)
            tables = (Shelf(DEFAULT_MODEL, kind).table for kind in self._rules.windows)
            ledger.agreed.has_old_pieces = any(transaction.last_old_pane(one, math.inf) is not None for one in tables)
            ledger.save()
        return True

    def _evict(self, shelf: Shelf, first: int) -> None:
        """Of the blocks before `first`, leave only what a Window remembers."""
        fact, deadline = of_model(shelf.model, EXPIRED.get(shelf.kind, "")), time.monotonic() + _SECONDS_A_ROUND

        def oldest(transaction: Transaction) -> tuple[Numbered, Ledger, bytes | None] | None:
            if (pane := transaction.first_pane(shelf, -math.inf, first - 1)) is None:
                return None
            sizes = transaction.sizes(shelf, pane, min(pane + 8 * self._rules.block, first) - 1)
            pieces = transaction.numbered(shelf.table, [one.number for one in sizes])
            return pieces, Ledger(transaction, self._rules), transaction.facts(fact)[0]

        while time.monotonic() < deadline and (found := self._store.read(oldest)) is not None:
            (pieces, ledger, earlier), remains = found, None
            if (window := self._rules.windows.get(shelf.kind)) is not None:
                terms = terms_of(window, [*pieces.values(), *as_pieces(earlier)], ledger.agreed.form)
                remains = state_bytes(window, terms.remains())

            def remember(
                transaction: Transaction, earlier: bytes | None = earlier, remains: bytes | None = remains
            ) -> None:
                if transaction.facts(fact) != [earlier]:
                    raise Overtaken
                if remains is not None:
                    transaction.set_fact(fact, remains)

            if not self._exchange(shelf, pieces, remember):
                return

    def _fold(self, shelf: Shelf, block: int, *, is_busy: bool) -> None:
        """Make a state of a block's rows, and merge some of its states. A busy one must be full for that."""
        window = self._rules.windows.get(shelf.kind)

        def if_full(transaction: Transaction) -> tuple[Numbered, Ledger] | None:
            sizes = transaction.sizes(shelf, block, block + self._rules.block - 1)
            rows = [one for one in sizes if not one.is_state or is_of_one_cell(one.tag)]
            of_rows = sum(one.size + _PIECE_OVERHEAD for one in rows)
            states = [one for one in sizes if one.is_state and not is_of_one_cell(one.tag)]
            due = _due_to_merge(states, of_rows, 2 if is_busy else _QUIET_SHARE)
            room = max(_ROOM, min(sum(one.size for one in states), 4 * _ROOM))
            if of_rows <= room if is_busy else not rows and len(due) < 2:
                return None
            pieces = transaction.numbered(shelf.table, [one.number for one in rows])
            # A corrected row may be in any of the states.
            if window is None or not any(not piece[2] and Pairs.is_withdrawn(piece) for piece in pieces.values()):
                states = [] if is_busy and len(due) < _FAN_IN else due
            pieces |= transaction.numbered(shelf.table, [one.number for one in states])
            return pieces, Ledger(transaction, self._rules)

        if (found := self._store.read(if_full)) is None:
            return
        pieces, ledger = found
        if window is None:
            first = self._rules.first_slot(ledger.clock.settled) if shelf.kind == "activity" else -math.inf
            data = counts_bytes(summed([one.between(first, math.inf) for one in read_counts(pieces.values())]))
        elif (state := terms_of(window, [*pieces.values()], ledger.agreed.form).net()) is not None:
            data = state_bytes(window, state)
        else:
            return
        self._exchange(shelf, pieces, lambda tables: tables.append(shelf.table, [(block, shelf.tag, True, data)]))

    def _exchange(self, shelf: Shelf, pieces: Numbered, put: Callable[[Transaction], None]) -> bool:
        """Delete pieces that were read earlier and `put` what stands for them, unless another writer was quicker."""
        with suppress(Overtaken):
            with self._store.writing() as transaction:
                if not transaction.claim_upkeep() or transaction.numbered(shelf.table, [*pieces]) != pieces:
                    raise Overtaken
                transaction.delete(shelf.table, [*pieces])
                put(transaction)
            return True
        return False


def _due_to_merge(states: list[PieceSize], of_rows: int, ratio: int) -> list[PieceSize]:
    """Return the smallest states, so that each of the others is over `ratio` times all that are smaller.

    So a block has a few states, and a row takes part in a few sums however many follow it.
    """
    states = sorted((one for one in states if one.size < _LARGEST), key=lambda one: one.size)
    smaller = accumulate((one.size for one in states), initial=of_rows)
    due = [at + 1 for at, (one, others) in enumerate(zip(states, smaller, strict=False)) if one.size <= ratio * others]
    return states[: max(due, default=0)]
