"""Matching predictions with labels by id: repeats, corrections, the wait and the default label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from ..storage.clock import SKEW
from ..storage.ledger import Ledger
from ..storage.pairs import Pairs
from ..storage.store import LABELS, PREDICTIONS, Columns, Entry, Side
from ..storage.values import is_constant, same
from .logged_rows import Cell, LoggedRows, group_key_of


class Join:
    """Stores halves within one transaction, and collects the rows that they complete."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._transaction = ledger, ledger.transaction
        self.met: list[Pairs] = []
        self.defaulted: list[Entry] = []
        self.withdrawn: list[Entry] = []  # as they were before a correction
        self.corrected: list[Entry] = []

    def add(self, halves: LoggedRows) -> Columns:
        """Gives the columns of those that are no repeats."""
        ledger, side, ids = self._ledger, halves.side, halves.ids
        offered, stored, firsts = ids, halves.columns[: len(side.columns)], None
        if len(set(ids)) < len(ids):
            firsts = sorted({name: at for at, name in reversed([*enumerate(ids)])}.values())
            offered, *stored = picked(firsts, [ids, *stored])
        partners, blocked = self._transaction.offer(side, offered, stored, ledger.now, ledger.cutoff)

        ledger.count_waiting(side, ledger.now, len(offered) - len(blocked) - len(partners.ids))
        for logged, count in Counter(partners.logged).items():
            ledger.count_waiting(side.other, logged, -count)
        if partners.ids:
            if partners.ids != offered:
                place = {name: at for at, name in enumerate(offered)}
                stored = picked([place[name] for name in partners.ids], stored)
            if side == LABELS:
                self.met += paired([*partners.columns, *stored, partners.logged])
            else:  # a label that came first had no delay
                self.met += paired([*stored, *partners.columns, [ledger.now] * len(partners.ids)])

        columns = halves.columns
        if blocked or firsts is not None:
            taken = {at for at in firsts or range(len(ids)) if ids[at] not in blocked}
            taken.update(self._add_singly(halves, [at for at in range(len(ids)) if at not in taken]))
            columns = picked(sorted(taken), columns)
        ledger.count("halves", 0, len(columns[0]))
        return columns

    def _add_singly(self, halves: LoggedRows, places: list[int]) -> list[int]:
        """Halves whose ids have this side already, or are past the wait. Gives the places of those that are new."""
        ledger, side, new = self._ledger, halves.side, []
        found = {entry.id: entry for entry in self._transaction.entries([*{halves.ids[at] for at in places}])}
        entries = dict(found)
        for at, name, *half in zip(places, *picked(places, [halves.ids, *halves.columns]), strict=True):
            entry, half = entries[name], half[: len(side.columns)]
            if entry.logged < ledger.cutoff and entry.label_type is None and ledger.rules.default:
                entry = self._with_default(entry)
            if entry.logged < ledger.cutoff:
                forget(ledger, entry.logged, entry.cell is not None, entry.label_type is not None)
                ledger.count_waiting(side, ledger.now, 1)
                entry = Entry(name, ledger.now, **dict(zip(side.columns, half, strict=True)))
                new.append(at)
            elif _agree(side, entry.half(side), half, halves.timed):
                ledger.count("duplicates", 0, 1)
            elif side == LABELS and (halves.replace or self._took_default_early(entry)):
                entry = self._with_correction(entry, *half)
            else:
                ledger.count("conflicts", 0, 1)
            entries[name] = entry
        self._transaction.replace_entries([entry for name, entry in entries.items() if entry is not found[name]])
        return new

    def add_defaults(self, cutoff: int, most: int) -> None:
        due = self._transaction.unlabelled(-float("inf"), cutoff, hold=most)
        self._transaction.replace_entries([*map(self._with_default, due)])

    def _with_default(self, entry: Entry) -> Entry:
        """As if the default label had been logged at the moment when the wait ended."""
        ledger = self._ledger
        ledger.count_waiting(PREDICTIONS, entry.logged, -1)
        ledger.count("halves", 0, 1)
        self.defaulted.append(labelled(entry._replace(logged=entry.logged + ledger.rules.wait), ledger.rules.default))
        return self.defaulted[-1]

    def _took_default_early(self, entry: Entry) -> bool:
        """By a clock that was ahead, and has been put right."""
        return entry.half(LABELS) == self._ledger.rules.default and entry.logged > self._ledger.now + SKEW

    def _with_correction(self, entry: Entry, *label: Any) -> Entry:
        self._ledger.count("corrected", 0, 1)
        if entry.cell is not None:
            self.withdrawn.append(entry)
            self.corrected.append(labelled(entry, label))
        return labelled(entry, label)


def forget(ledger: Ledger, logged: int, has_prediction: bool, has_label: bool) -> None:
    """Count an entry that is deleted."""
    if has_prediction != has_label:
        ledger.count_waiting(LABELS if has_label else PREDICTIONS, logged, -1)


def labelled(entry: Entry, label: Any) -> Entry:
    return Entry(*entry[:5], *label)


def _agree(side: Side, first: Sequence[Any], again: Sequence[Any], timed: bool) -> bool:
    """Whether two halves say the same. A retry that leaves the time to the clock may fall in another pane."""
    if first == tuple(again):
        return True
    if side == LABELS:
        return same(first, again)
    old, new = Cell.parse(first[0]), Cell.parse(again[0])
    alike = (old.pane == new.pane or not timed) and first[2] == again[2]
    alike = alike and (old.group == new.group or group_key_of(old.group) == group_key_of(new.group))
    return alike and same((old.pred_type, first[1]), (new.pred_type, again[1]))


def picked(places: Sequence[int], columns: Columns) -> Columns:
    if len(places) < 2:  # for which itemgetter gives no tuple
        return [[column[at] for at in places] for column in columns]
    return [*map(itemgetter(*places), columns)]


def places_by(keys: Any) -> dict[Any, list[int]]:
    places = defaultdict(list)
    for at, key in enumerate(keys):
        places[key].append(at)
    return places


def paired(columns: Columns) -> list[Pairs]:
    """From the columns of both sides, and when each prediction was logged."""
    cells, preds, weights, label_types, labels, logged = columns
    matches = []
    for places in places_by(cells if is_constant(label_types) else zip(cells, label_types, strict=True)).values():
        (pane, pred_type, group), label_type = Cell.parse(cells[places[0]]), label_types[places[0]]
        matches.append(Pairs(pane, group, pred_type, label_type, *picked(places, [preds, labels, weights, logged])))
    return matches


def pairs_of(entries: Sequence[Entry]) -> list[Pairs]:
    if not entries:
        return []
    _, logged, *columns = zip(*entries, strict=True)
    return paired([*columns, logged])
