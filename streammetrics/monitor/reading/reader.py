"""Snapshots, counts and views of a monitor."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...compose.keyed import KeyedState
from ...compose.window import Window
from ...core.conflicts import Conflict
from ...errors import FormatError, InputError, MergeError
from ...inputs.batch import Schema
from ...inputs.settings import listed
from ...internal import spec_of, with_state
from ..settings import Settings
from ..storage import ledger as names
from ..storage.dimensions import widened_key
from ..storage.group_counts import GroupCounts, counts_of, read_counts, summed
from ..storage.ledger import Ledger, of_model
from ..storage.pairs import tallied
from ..storage.states import as_pieces, terms_of
from ..storage.store import DEFAULT_MODEL, LABELS, PREDICTIONS, Answer, Count, Kind, Shelf, Store
from .blocks import Blocks, Fetched, Survey, Version, fetch, survey
from .due import Due, accepted_of, due_now
from .view import PaneCounts, View

_ZERO = (0, 0)
_FAILURES = 3  # of upkeep in a row, which are more than bad luck


class MonitorReader:
    """Threads may share it."""

    def __init__(self, store: Store, rules: Settings) -> None:
        self._store, self._rules, self._blocks = store, rules, Blocks(rules, self._fetch_now)
        self._due: dict[int, Due] = {}

    def read(self, work: Callable[[Ledger], Answer]) -> Answer:
        return self._store.read(lambda transaction: work(Ledger(transaction, self._rules)))

    def schema(self) -> Schema:
        return self.read(lambda ledger: ledger.agreed.form)

    def models(self) -> list[str]:
        return [*self.read(_models)]

    def _due_now(self, ledger: Ledger) -> list[Due]:
        self._due = due = due_now(ledger, self._due)
        return [*due.values()]

    # States

    def _fetch_now(self, shelf: Shelf, versions: Mapping[int, Version]) -> dict[int, Fetched]:
        return self.read(lambda ledger: fetch(ledger, shelf, versions, {}, self._due_now(ledger)))

    def states(self, shelf: Shelf, versions: Mapping[int, Version]) -> list[KeyedState]:
        with blaming(self._store):
            return [state for _, state in self._blocks.states(shelf, versions)]

    def answers(self, *arguments: Any) -> list[Any]:
        """As `Blocks.answers`."""
        with blaming(self._store):
            return self._blocks.answers(*arguments)

    def whole(self, kind: Kind, model: str | None) -> Window:
        """Return a Window with all of a model's joined rows, or all of its scores, at one moment."""
        rules = self._rules

        def fetch_all(ledger: Ledger) -> tuple[Any, ...]:
            shelf, due = Shelf(_chosen(ledger, model), kind), self._due_now(ledger) if kind == "rows" else []
            first, _, _, versions = survey(ledger, shelf, due)
            self._blocks.forget_others(shelf, versions)
            known = self._blocks.known(shelf, versions)
            # Whatever lies before the first block that is kept waits to be evicted.
            kept = min(versions, default=rules.block_of(ledger.last_pane))
            old = ledger.transaction.pieces(shelf, -math.inf, kept - 1)
            old += as_pieces(ledger.transaction.facts(of_model(shelf.model, names.EXPIRED[kind]))[0])
            blocks = (pair for tick in due for pair in tick.blocks.get(shelf.model, {}).items())
            late = [pairs for block, own in blocks if block + rules.block <= first for pairs in own]
            return shelf, known, fetch(ledger, shelf, versions, known, due), (old, ledger.agreed.form, late)

        with self._blocks.lock:
            shelf, states, fetched, expired = self.read(fetch_all)
            states |= self._blocks.parse(shelf, fetched)
        window, remains = rules.templates[kind], terms_of(rules.windows[kind], *expired).remains()
        try:
            return with_state(window, spec_of(window).add([remains, *(states[block] for block in sorted(states))]))
        except Conflict as conflict:
            raise MergeError(
                f"{self._store.place} holds more than one Window can: {conflict} copy_to() can change those."
            ) from None

    # Counts

    def group_counts(self, shelf: Shelf, first: float, last: float) -> GroupCounts:
        def fetch_all(ledger: Ledger) -> tuple[list[GroupCounts], Schema]:
            ends = (first - self._rules.block + 1, last) if shelf.kind == "traffic" else (0, 0)
            many, entries = read_counts(ledger.transaction.pieces(shelf, *ends)), list[Any]()
            for pairs, _, omitted in accepted_of(shelf.model, self._due_now(ledger)) if shelf.kind == "traffic" else ():
                for (pane, group), count in tallied(pairs.panes, pairs.groups).items():
                    entries += pane, group, 0, count, omitted[pane, group], 0
            return [*many, counts_of(entries)], ledger.agreed.form

        with blaming(self._store):
            many, form = self.read(fetch_all)
        return summed([counts.between(first, last) for counts in many], partial(widened_key, form=form))

    def stats(self) -> dict[str, int]:
        return self.read(lambda ledger: self._stats(ledger, self._due_now(ledger)))

    def _stats(self, ledger: Ledger, due: list[Due]) -> dict[str, int]:
        total = {name: int(count) for name, (count, _) in _totals(ledger, names.TOTALS).items()}
        waiting = ledger.transaction.counts([*names.WAITING.values()], ledger.cutoff // self._rules.tick, math.inf)
        predictions, labels = (
            int(sum(count for count, _ in waiting[names.WAITING[side.name]].values())) for side in (PREDICTIONS, LABELS)
        )
        size, joined = sum(tick.size for tick in due), sum(one.pairs.size for tick in due for one in tick.accepted)
        stats = {
            "joined": total["joined"] + joined,
            "pending_predictions": predictions,
            "pending_labels": labels,
            "duplicates": total["duplicates"],
            "conflicts": total["conflicts"],
            "unmatched": total["halves"] - 2 * (total["joined"] + total["refused"]) - predictions - labels - size,
            "refused": total["refused"] + size - joined,
        }
        if self._rules.default is not None:
            stats["defaulted"] = total["defaulted"] + joined
        if total["corrected"]:
            stats["corrected"] = total["corrected"]
        return stats

    # Views

    def view(self, model: str | None = None) -> View:
        return self.read(lambda ledger: self._views(ledger, [_chosen(ledger, model)])).popitem()[1]

    def views(self) -> dict[str, View]:
        """Return a view of each model that is not retired, all of one moment."""

        def of_current(ledger: Ledger) -> dict[str, View]:
            last_logged = _models(ledger) or {DEFAULT_MODEL: 0}
            since = max(last_logged.values()) - (spec_of(self._rules.window).keep or self._rules.wait)
            return self._views(ledger, [model for model, last in last_logged.items() if last >= since])

        return self.read(of_current)

    def _views(self, ledger: Ledger, models: list[str]) -> dict[str, View]:
        rules, now, due = self._rules, ledger.clock.latest, self._due_now(ledger)
        slots = ledger.transaction.counts(names.BY_SLOT, rules.first_slot(now), now // rules.slot + 1)
        lone, conflicts, of_groups, of_labels = (_timed(slots[name], now) for name in names.BY_SLOT)
        failures = names.upkeep_failures(ledger.transaction)
        shared = partial(
            View,
            template=rules.window.empty(),
            scores_template=rules.templates["scores"].empty(),
            now=now,
            wait=rules.wait,
            slot=rules.slot,
            has_default_label=rules.default is not None,
            stats=self._stats(ledger, due),
            lone_labels=lone,
            conflicts=conflicts,
            group_conflicts=of_groups,
            label_conflicts=of_labels,
            longest_lead=int(_totals(ledger, [names.LEADS])[names.LEADS][1]),
            upkeep_failure=failures[1:] if failures and failures[0] >= _FAILURES else None,
            _rules=rules,
            _source=self,
        )
        return {model: shared(model=model, **self._of_model(ledger, model, due)) for model in models}

    def _of_model(self, ledger: Ledger, model: str, due: list[Due]) -> dict[str, Any]:
        now, surveys = ledger.clock.latest, {kind: survey(ledger, Shelf(model, kind), due) for kind in names.ROWS}
        for kind, found in surveys.items():
            self._blocks.forget_others(Shelf(model, kind), found.versions)
        panes = _pane_counts(ledger, model, surveys["rows"], due)
        totals = _totals(ledger, [of_model(model, name) for name in (names.ALL_PREDICTIONS, names.EXPIRED_UNSEEN)])
        (predictions, last_logged), (unseen, last_unseen) = totals.values()
        name, labels = of_model(model, names.LABEL_VALUES), [*ledger.agreed.label_values, None]
        values = _timed(ledger.transaction.counts([name], -math.inf, math.inf)[name], now)
        return {
            "panes": {pane: counts for pane, counts in panes.items() if pane <= ledger.last_pane},
            "newest": surveys["rows"].newest,
            "newest_scored": surveys["scores"].newest,
            "last_logged": min(int(last_logged), now) or None,
            "predictions": int(predictions),
            "future_rows": sum(counts.predictions for pane, counts in panes.items() if pane > ledger.last_pane),
            "expired_unseen": int(unseen),
            "last_expired_unseen": min(int(last_unseen), now) or None,
            "label_values": {labels[place]: own for place, own in values.items()},
            "_surveys": surveys,
        }


def _pane_counts(ledger: Ledger, model: str, joined: Survey, due: list[Due]) -> dict[int, PaneCounts]:
    wanted = names.PREDICTED, names.LABELLED, names.DELAY, names.BY_DEFAULT, names.OMITTED
    counts = ledger.transaction.counts([of_model(model, name) for name in wanted], joined.first, math.inf)
    predicted, labelled, delays, defaulted, omitted = counts.values()
    by_default, omitted_by_default = Counter[int](), Counter[int]()
    for tick in due:
        by_default.update(tick.joined.get(model, ()))
    for accepted in accepted_of(model, due):
        omitted_by_default.update(pane for pane, _ in accepted.omitted.elements())
    return {
        pane: PaneCounts(
            int(predictions),
            int(labelled.get(pane, _ZERO)[0]) + by_default.get(pane, 0),
            *delays.get(pane, _ZERO),
            int(defaulted.get(pane, _ZERO)[0]) + by_default.get(pane, 0),
            joined.rows.get(pane, 0),
            int(omitted.get(pane, _ZERO)[0]) + omitted_by_default.get(pane, 0),
        )
        for pane, (predictions, _) in predicted.items()
    }


def _timed(counts: Mapping[int, Count], now: int) -> dict[int, tuple[int, int]]:
    return {key: (int(count), min(int(last), now)) for key, (count, last) in counts.items() if count > 0}


def _totals(ledger: Ledger, wanted: Any) -> dict[str, Count]:
    return {name: own.get(0, _ZERO) for name, own in ledger.transaction.counts(wanted, 0, 0).items()}


def _models(ledger: Ledger) -> dict[str, int]:
    """Return when each model last logged a prediction, in the order of their first."""
    models = ledger.agreed.models
    totals = _totals(ledger, [of_model(model, names.ALL_PREDICTIONS) for model in models]) if models else {}
    each = zip(models, totals.values(), strict=True)
    return {model: min(int(last), ledger.clock.latest) for model, (count, last) in each if count}


def _chosen(ledger: Ledger, model: str | None) -> str:
    models = [*_models(ledger)]
    if model is None and len(models) > 1:
        raise InputError(f"This monitor holds several models. Pass model= with one of {listed(models)}.")
    if model is not None and (not isinstance(model, str) or (models and model not in models)):
        raise InputError(f"is {model!r}, which has logged no predictions. Choose from {listed(models)}.", "model")
    return model or [*models, DEFAULT_MODEL][0]


@contextmanager
def blaming(store: Store) -> Iterator[None]:
    """Name the monitor in the error about a damaged state or ledger."""
    try:
        yield
    except FormatError as error:
        if str(error).startswith(store.place):
            raise
        raise store.damaged(error) from None
    except names.Replaced:
        raise MergeError(f"{store.place} was replaced by a monitor with other settings. Open it again.") from None
