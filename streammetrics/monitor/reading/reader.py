"""Snapshots, counts and views of a monitor. A pane is parsed once, and again only when its version changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...compose.window import Window
from ...errors import FormatError, MergeError
from ...inputs.batch import Schema
from ...internal import spec_of, with_state
from ..settings import Settings
from ..storage import ledger as names
from ..storage.ledger import Ledger
from ..storage.pairs import Pairs
from ..storage.states import pane_state, remains_of
from ..storage.store import LABELS, PREDICTIONS, Answer, Count, StateTable, Store, StoredChunk
from .due import Due, due_now, runs
from .view import LoadedPane, PaneCounts, View

Counts = Mapping[str, Mapping[int, Count]]  # by name and key
_ZERO = (0, 0)


class _Survey(NamedTuple):
    """Which panes of a shelf are kept and not ahead of the clock, and their versions, oldest first."""

    first: float
    newest: int | None
    rows: Counter[int]
    versions: dict[int, Any]
    due: dict[int, list[Pairs]]  # by pane


class _Fetched(NamedTuple):
    """What it takes to load the panes of a survey, once the transaction has ended."""

    survey: _Survey
    loaded: dict[int, LoadedPane]
    pieces: dict[int, list[StoredChunk]]  # of the others


class MonitorReader:
    """Threads may share it: what it remembers changes by single assignments."""

    def __init__(self, store: Store, rules: Settings) -> None:
        self._store, self._rules = store, rules
        self._loaded: dict[StateTable, dict[int, LoadedPane]] = {shelf: {} for shelf in rules.windows}
        self._due: dict[int, Due] = {}

    def read(self, work: Callable[[Ledger], Answer]) -> Answer:
        return self._store.read(lambda transaction: work(Ledger(transaction, self._rules)))

    def schema(self) -> Schema:
        return self.read(lambda ledger: ledger.agreed.form)

    def _due_now(self, ledger: Ledger) -> list[Due]:
        self._due = due = due_now(ledger, self._due)
        return [*due.values()]

    def _survey(self, ledger: Ledger, shelf: StateTable, counts: Counts, due: list[Due]) -> _Survey:
        rows = Counter({pane: int(count) for pane, (count, _) in counts[names.ROWS[shelf]].items()})
        versions: dict[int, Any] = dict(counts[names.VERSIONS[shelf]])
        pairs, ticks = defaultdict[int, list[Pairs]](list), defaultdict(list)
        for tick in due if shelf == "pieces" else ():
            rows.update(tick.rows)
            for pane, own in tick.pairs.items():
                pairs[pane] += own
                ticks[pane].append(tick.version)
        versions |= {pane: (versions.get(pane), own) for pane, own in ticks.items()}
        last = ledger.last_pane
        newest = max((pane for pane, count in rows.items() if count > 0 and pane <= last), default=None)
        first = self._rules.first_pane(newest)
        versions = {pane: versions[pane] for pane in sorted(versions) if first <= pane <= last}
        return _Survey(first, newest, rows, versions, pairs)

    def _forget_others(self, shelf: StateTable, kept: _Survey) -> None:
        loaded = self._loaded[shelf]
        for pane in set(loaded) - kept.versions.keys():
            loaded.pop(pane, None)

    def _fetch(self, ledger: Ledger, shelf: StateTable, first: float, last: float) -> _Fetched:
        counts = ledger.transaction.counts([names.ROWS[shelf], names.VERSIONS[shelf]], first, last)
        survey = self._survey(ledger, shelf, counts, self._due_now(ledger) if shelf == "pieces" else [])
        wanted = {pane: version for pane, version in survey.versions.items() if first <= pane <= last}
        loaded = self.unchanged(shelf, wanted)
        pieces: dict[int, list[StoredChunk]] = {pane: [] for pane in wanted if pane not in loaded}
        for start, end in runs([*wanted], loaded):
            for piece in ledger.transaction.pieces(shelf, start, end):
                pieces.get(piece[0], []).append(piece)
        return _Fetched(survey, loaded, pieces)

    def unchanged(self, shelf: StateTable, versions: Mapping[int, Any]) -> dict[int, LoadedPane]:
        """Those of some panes that are loaded at these versions."""
        known = self._loaded[shelf].get
        return {pane: held for pane, version in versions.items() if (held := known(pane)) and held.version == version}

    def _parse(self, shelf: StateTable, fetched: _Fetched) -> dict[int, LoadedPane]:
        survey, loaded, pieces = fetched
        while pieces:
            pane, own = pieces.popitem()
            state = pane_state(self._rules.windows[shelf], own, survey.due.get(pane, ()))
            loaded[pane] = self._loaded[shelf][pane] = LoadedPane(survey.versions[pane], state, {})
        return loaded

    def load(self, shelf: StateTable, first: float, last: float) -> dict[int, LoadedPane]:
        with blaming(self._store):
            return self._parse(shelf, self.read(lambda ledger: self._fetch(ledger, shelf, first, last)))

    def whole(self, shelf: StateTable) -> Window:
        def fetch(ledger: Ledger) -> tuple[_Fetched, list[StoredChunk], Any]:
            fetched = self._fetch(ledger, shelf, -math.inf, math.inf)
            # Whatever lies before the first pane that is kept waits to be evicted.
            kept = min(fetched.survey.versions, default=ledger.last_pane + 1)
            old = ledger.transaction.pieces(shelf, -math.inf, kept - 1)
            return fetched, old, ledger.transaction.facts(names.EXPIRED[shelf])[0]

        window, (fetched, old, evicted) = self._rules.windows[shelf], self.read(fetch)
        self._forget_others(shelf, fetched.survey)
        late = [pairs for pane, own in fetched.survey.due.items() if pane < fetched.survey.first for pairs in own]
        states = [pane.state for pane in self._parse(shelf, fetched).values()]
        return with_state(window, spec_of(window).add([remains_of(window, old, evicted, late), *states]))

    def stats(self) -> dict[str, int]:
        return self.read(lambda ledger: self._stats(ledger, _totals(ledger), self._due_now(ledger)))

    def _stats(self, ledger: Ledger, totals: Mapping[str, Count], due: list[Due]) -> dict[str, int]:
        total = {name: int(count) for name, (count, _) in totals.items()}
        waiting = ledger.transaction.counts([*names.WAITING.values()], ledger.cutoff // self._rules.tick, math.inf)
        predictions, labels = (
            int(sum(count for count, _ in waiting[names.WAITING[side.name]].values())) for side in (PREDICTIONS, LABELS)
        )
        size, joined = sum(tick.size for tick in due), sum(tick.joined.total() for tick in due)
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

    def view(self) -> View:
        return self.read(self._view)

    def _view(self, ledger: Ledger) -> View:
        rules, totals, due = self._rules, _totals(ledger), self._due_now(ledger)
        counts = ledger.transaction.counts(
            [name for own in names.BY_PANE.values() for name in own], -math.inf, math.inf
        )
        surveys = {shelf: self._survey(ledger, shelf, counts, due) for shelf in rules.windows}
        for shelf, survey in surveys.items():
            self._forget_others(shelf, survey)
        joined, by_default = surveys["pieces"], Counter[int]()
        for tick in due:
            by_default.update(tick.joined)
        panes, ahead = {}, 0
        labelled, delays, defaulted = (counts[name].get for name in (names.LABELLED, names.DELAY, names.BY_DEFAULT))
        for pane, (predictions, _) in counts[names.PREDICTED].items():
            if pane > ledger.last_pane:
                ahead += int(predictions)
            elif pane >= joined.first:
                panes[pane] = PaneCounts(
                    int(predictions),
                    int(labelled(pane, _ZERO)[0]) + by_default.get(pane, 0),
                    *delays(pane, _ZERO),
                    int(defaulted(pane, _ZERO)[0]) + by_default.get(pane, 0),
                    joined.rows.get(pane, 0),
                )
        (predictions, last_logged), (unseen, last_unseen) = totals[names.ALL_PREDICTIONS], totals[names.EXPIRED_UNSEEN]
        return View(
            template=rules.window.empty(),
            scores_template=rules.windows["score_pieces"].empty(),
            now=ledger.clock.latest,
            wait=rules.wait,
            has_default_label=rules.default is not None,
            panes=panes,
            newest=joined.newest,
            newest_scored=surveys["score_pieces"].newest,
            last_logged=min(int(last_logged), ledger.clock.latest) or None,
            predictions=int(predictions),
            future_rows=ahead,
            expired_unseen=int(unseen),
            last_expired_unseen=min(int(last_unseen), ledger.clock.latest) or None,
            stats=self._stats(ledger, totals, due),
            _versions={shelf: survey.versions for shelf, survey in surveys.items()},
            _source=self,
        )


def _totals(ledger: Ledger) -> dict[str, Count]:
    return {name: own.get(0, _ZERO) for name, own in ledger.transaction.counts(names.TOTALS, 0, 0).items()}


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
