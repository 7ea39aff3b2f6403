"""Matching predictions with labels by id: several models, repeats, corrections, the wait and the default label."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..storage import ledger as names
from ..storage.cells import (
    SEVERAL,
    dimensions_in,
    group_key_of,
    parse_cell,
    predictions_in,
    predictions_of,
    with_predictions,
)
from ..storage.clock import SKEW
from ..storage.ledger import Ledger
from ..storage.pairs import Pairs, picked, places_by
from ..storage.store import LABELS, PREDICTIONS, Columns, Entry
from ..storage.values import is_constant, same
from .logged_rows import LoggedRows


class Join:
    """Stores halves within one transaction, and collects the rows that they complete.

    The count "halves" has a label once for each prediction that it joins.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._transaction = ledger, ledger.transaction
        self.met: list[Pairs] = []
        self.completed: list[Entry] = []  # like `met`, but found one by one
        self.defaulted: list[Entry] = []
        self.withdrawn: list[Entry] = []  # as they were before a correction
        self.corrected: list[Entry] = []

    def add(self, halves: LoggedRows) -> Columns:
        """Return the columns of those that are no repeats."""
        ledger, side, ids = self._ledger, halves.side, halves.ids
        offered, stored, firsts = ids, halves.columns[: len(side.columns)], None
        if len(set(ids)) < len(ids):
            firsts = sorted({name: at for at, name in reversed([*enumerate(ids)])}.values())
            offered, *stored = picked(firsts, [ids, *stored])
        partners, blocked = self._transaction.offer(side, offered, stored, ledger.now, ledger.cutoff)

        self._start_waiting(halves, len(offered) - len(blocked) - len(partners.ids))
        if partners.ids:
            if partners.ids != offered:
                place = {name: at for at, name in enumerate(offered)}
                stored = picked([place[name] for name in partners.ids], stored)
            if side == LABELS:
                self._meet_predictions(partners.logged, partners.columns, stored)
            else:
                self._meet_labels(partners.logged, partners.columns, stored)

        columns = halves.columns
        if blocked or firsts is not None:
            taken = {at for at in firsts or range(len(ids)) if ids[at] not in blocked}
            taken.update(self._add_singly(halves, [at for at in range(len(ids)) if at not in taken]))
            columns = picked(sorted(taken), columns)
        ledger.count("halves", 0, len(columns[0]))
        return columns

    def _start_waiting(self, halves: LoggedRows, count: int) -> None:
        self._ledger.count_waiting(halves.side, self._ledger.now, count)
        if halves.side == LABELS:
            self._ledger.count_in_slot(names.LONE_LABELS, count)

    def _meet_predictions(self, logged: Sequence[int], predictions: Columns, labels: Columns) -> None:
        met = paired([*predictions, *labels, logged])
        waiting = Counter(logged)
        if extra := sum(pairs.size for pairs in met) - len(logged):
            self._ledger.count("halves", 0, extra)
            for (moment, cell), entries in Counter(zip(logged, predictions[0], strict=True)).items():
                waiting[moment] += entries * (predictions_in(cell) - 1)
        for moment, count in waiting.items():
            self._ledger.count_waiting(PREDICTIONS, moment, -count)
        self.met += met

    def _meet_labels(self, logged: Sequence[int], labels: Columns, predictions: Columns) -> None:
        ledger = self._ledger
        for moment, count in Counter(logged).items():
            ledger.count_waiting(LABELS, moment, -count)
            ledger.count(names.LONE_LABELS, moment // ledger.rules.slot, -count)
        ledger.count(names.LEADS, 0, len(logged), ledger.now - min(logged))
        self.met += paired([*predictions, *labels, [ledger.now] * len(logged)])  # a label that came first had no delay

    def _add_singly(self, halves: LoggedRows, places: list[int]) -> list[int]:
        """Add halves whose ids have this side already, or are past the wait. Return the places of the new ones."""
        ledger, side, new = self._ledger, halves.side, []
        found = {entry.id: entry for entry in self._transaction.entries([*{halves.ids[at] for at in places}])}
        entries = dict(found)
        for at, name, *half in zip(places, *picked(places, [halves.ids, *halves.columns]), strict=True):
            entry, half = entries[name], half[: len(side.columns)]
            if entry.logged < ledger.cutoff and entry.label_type is None and ledger.rules.default:
                entry = self.with_default(entry)
            if entry.logged < ledger.cutoff:
                forget(ledger, entry.logged, entry.cell, entry.label_type is not None)
                self._start_waiting(halves, 1)
                entry = Entry(name, ledger.now, **dict(zip(side.columns, half, strict=True)))
                new.append(at)
            elif side == LABELS:
                entry = self._with_another_label(entry, half, halves.replace)
            elif (grown := self._with_another_prediction(entry, half, halves.timed)) is not None:
                entry = grown
                new.append(at)
            entries[name] = entry
        self._transaction.replace_entries([entry for name, entry in entries.items() if entry is not found[name]])
        return new

    def _with_another_prediction(self, entry: Entry, half: list[Any], timed: bool) -> Entry | None:
        """Return the entry with this prediction too, or None if its model has one there already."""
        ledger, held, model = self._ledger, predictions_of(entry), parse_cell(half[0]).model
        for first in held:
            if parse_cell(first[0]).model == model:
                self._count_repeat(first, half, timed)
                return None
        logged = max(entry.logged, ledger.now)
        if entry.label_type is None:
            ledger.count_waiting(PREDICTIONS, entry.logged, -len(held))
            ledger.count_waiting(PREDICTIONS, logged, len(held) + 1)
        else:
            ledger.count("halves", 0, 1)
            self.completed.append(Entry(entry.id, ledger.now, *half, *entry.half(LABELS)))
        return with_predictions(Entry(entry.id, logged, *entry[2:]), [*held, (*half, ledger.now)])

    def _count_repeat(self, first: Sequence[Any], again: Sequence[Any], timed: bool) -> None:
        """A retry that leaves the time to the clock may fall in another pane, and still agrees."""
        ledger, old, new = self._ledger, parse_cell(first[0]), parse_cell(again[0])
        in_one_group = old.group == new.group or group_key_of(old.group) == group_key_of(new.group)
        alike = in_one_group and (old.pane == new.pane or not timed) and first[2] == again[2]
        if alike and same((old.pred_type, first[1]), (new.pred_type, again[1])):
            ledger.count("duplicates", 0, 1)
        else:
            ledger.count("conflicts", 0, 1)
            ledger.count_in_slot(names.CONFLICTS, 1)
            ledger.count_in_slot(names.GROUP_CONFLICTS, not in_one_group)

    def _with_another_label(self, entry: Entry, label: list[Any], replace: bool) -> Entry:
        ledger, is_default = self._ledger, entry.half(LABELS) == self._ledger.rules.default
        if same(entry.half(LABELS), tuple(label)):
            ledger.count("duplicates", 0, 1)
        elif replace or (is_default and entry.logged > ledger.now + SKEW):  # taken by a clock that was ahead
            ledger.count("corrected", 0, 1)
            if entry.cell is not None:
                self.withdrawn.append(entry)
                self.corrected.append(labelled(entry, label))
            return labelled(entry, label)
        else:
            ledger.count("conflicts", 0, 1)
            ledger.count_in_slot(names.LONE_LABELS if is_default else names.LABEL_CONFLICTS, 1)
        return entry

    def add_defaults(self, cutoff: int, most: int) -> None:
        due = self._transaction.unlabelled(-float("inf"), cutoff, hold=most)
        self._transaction.replace_entries([*map(self.with_default, due)])

    def with_default(self, entry: Entry) -> Entry:
        """Return the entry as if the default label had been logged at the moment when the wait ended."""
        ledger = self._ledger
        ledger.count_waiting(PREDICTIONS, entry.logged, -predictions_in(entry.cell))
        ledger.count("halves", 0, predictions_in(entry.cell))
        self.defaulted.append(labelled(entry._replace(logged=entry.logged + ledger.rules.wait), ledger.rules.default))
        return self.defaulted[-1]


def forget(ledger: Ledger, logged: int, cell: str | None, has_label: bool) -> None:
    """Count an entry that is deleted."""
    if cell is None:
        ledger.count_waiting(LABELS, logged, -1)
    elif not has_label:
        ledger.count_waiting(PREDICTIONS, logged, -predictions_in(cell))


def labelled(entry: Entry, label: Any) -> Entry:
    return Entry(*entry[:5], *label)


def paired(columns: Columns) -> list[Pairs]:
    """Take the columns of both sides, and when each prediction was logged."""
    texts = [*set(columns[0])]
    if any(text[0] == SEVERAL for text in texts):
        entries = (Entry(None, logged, *halves) for *halves, logged in zip(*columns, strict=True))
        each = ((*one[:3], *entry[5:], one[3]) for entry in entries for one in predictions_of(entry))
        return paired([*zip(*each, strict=True)])
    cells, preds, weights, label_types, labels, logged = columns
    own_panes, pred_types, own_groups, models = zip(*map(parse_cell, texts), strict=True)
    panes, groups = (_looked_up(texts, values, cells) for values in (own_panes, own_groups))
    kinds = dict(zip(texts, zip(models, pred_types, map(dimensions_in, own_groups), strict=True), strict=True))
    rows: Any = panes, groups, preds, weights, labels, logged
    if len(set(kinds.values())) == 1 and is_constant(label_types):
        return [Pairs(*kinds[cells[0]][:2], label_types[0], *rows)]  # type: ignore[call-arg]
    alike = places_by(zip(map(kinds.get, cells), label_types, strict=True))
    return [Pairs(*kind[:2], label_type, *picked(places, rows)) for (kind, label_type), places in alike.items()]  # type: ignore[call-arg]


def _looked_up(texts: Sequence[str], values: Sequence[Any], cells: Sequence[str]) -> list[Any]:
    """Return for each of the cells the value that stands beside its text."""
    if is_constant(values):
        return [values[0]] * len(cells)
    return [*map(dict(zip(texts, values, strict=True)).__getitem__, cells)]


def pairs_of(entries: Sequence[Entry]) -> list[Pairs]:
    if not entries:
        return []
    _, logged, *columns = zip(*entries, strict=True)
    return paired([*columns, logged])
