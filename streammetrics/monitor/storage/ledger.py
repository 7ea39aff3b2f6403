"""A monitor's bookkeeping within one transaction: what all writers must agree on, and the running counts."""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...errors import FormatError, InputError
from ...inputs.batch import Schema
from ...metrics.confusion_matrix import MAX_LABELS
from ..settings import Settings
from .clock import Clock
from .store import LABELS, PREDICTIONS, Count, Side, StateTable, Transaction

# The names of the counts. These have the key 0, and run from the start:
ALL_PREDICTIONS = "all predictions"  # with the time of the last as its peak
EXPIRED_UNSEEN = "expired unseen"  # likewise
TOTALS = (
    *("halves", "joined", "refused", "duplicates", "conflicts", "defaulted", "corrected"),
    *(ALL_PREDICTIONS, EXPIRED_UNSEEN),
)
# By the tick in which they were logged, the entries that have one half:
WAITING = {side.name: f"waiting {side.name}" for side in (PREDICTIONS, LABELS)}
# By pane:
PREDICTED, LABELLED, BY_DEFAULT = "predicted", "labelled", "labelled by default"
DELAY = "delay"  # in seconds, with the longest as its peak
ROWS: dict[StateTable, str] = {"pieces": "rows", "score_pieces": "scores"}  # that the template counts
VERSIONS: dict[StateTable, str] = {"pieces": "version of rows", "score_pieces": "version of scores"}
BY_PANE: dict[StateTable, tuple[str, ...]] = {
    "pieces": (PREDICTED, LABELLED, BY_DEFAULT, DELAY, ROWS["pieces"], VERSIONS["pieces"]),
    "score_pieces": (ROWS["score_pieces"], VERSIONS["score_pieces"]),
}
# The facts that hold what is left of evicted cells.
EXPIRED: dict[StateTable, str] = {"pieces": "expired", "score_pieces": "expired scores"}

MAX_MEMBERS = 100_000  # groups, and panes
_LIMITS = {
    "groups": (MAX_MEMBERS, "Were ids passed as by=? Group by something coarser."),
    "panes": (MAX_MEMBERS, "Start a new monitor, with a shorter keep= or a longer step=."),
    "labels": (MAX_LABELS, "Were ids passed as labels?"),
}


class Overtaken(Exception):
    """Another writer changed what this transaction went by, so it must start again."""


class Replaced(Exception):
    """The store now holds a monitor with other settings, which are the argument."""


@dataclass
class Agreed:
    """The fact "ledger". It seldom changes, so writers seldom wait for each other on its account."""

    marks: list[int]  # of the clock
    form: Schema = field(default_factory=dict)
    has_rows: bool = False  # whether any joined row was ever counted, which fixes the form for good
    in_use: dict[str, int] = field(default_factory=dict)  # how many of each kind of name that has a limit
    revision: int = 0  # of those names

    def text(self) -> str:
        return json.dumps(vars(self))


class Ledger:
    """A writer ends with `save`, which stores the changes in the order that the store asks for."""

    def __init__(self, transaction: Transaction, rules: Settings) -> None:
        self.transaction, self.rules = transaction, rules
        settings, self._text = transaction.facts("settings", "ledger")
        if settings != rules.text:
            raise Replaced(settings)
        try:
            self.agreed = agreed = Agreed(**json.loads(self._text))
        except (ValueError, TypeError):
            raise FormatError("bad ledger") from None
        self.clock = Clock(transaction.now, agreed.marks, rules.spacing)
        self.now, self.cutoff = self.clock.now, rules.cutoff(self.clock.now)
        self.last_pane = rules.last_pane(self.clock.latest)
        if agreed.form and not agreed.has_rows and rules.default is None and not self._has_waiting_predictions():
            agreed.form = {}  # the predictions that set it are gone
        self._counts: dict[tuple[str, int], Count] = {}
        self._uses: dict[str, dict[Any, int]] = defaultdict(dict)
        self._unused: dict[str, int] = {}

    def _has_waiting_predictions(self) -> bool:
        tick = self.transaction.last_key(WAITING[PREDICTIONS.name], float("inf"))
        return tick is not None and tick * self.rules.tick >= self.cutoff

    def count(self, name: str, key: int, amount: float, peak: float = 0) -> None:
        if amount:
            total, greatest = self._counts.get((name, key), (0, 0))
            self._counts[name, key] = total + amount, max(greatest, peak)

    def count_waiting(self, side: Side, logged: int, halves: int) -> None:
        self.count(WAITING[side.name], logged // self.rules.tick, halves, logged)

    def touch(self, shelf: StateTable, pane: int) -> None:
        """Give a pane a new version. The step is random, so that a restored copy cannot repeat an old one."""
        if (VERSIONS[shelf], pane) not in self._counts:
            self.count(VERSIONS[shelf], pane, 1 + int.from_bytes(os.urandom(3)))

    def admit(self, kind: str, names: Collection[Any], pane: int, *, only_ask: bool = False) -> None:
        """Note groups, panes or labels that are in use up to `pane`, or refuse more than a state can hold."""
        noted = self._uses[kind]
        known = self.transaction.last_uses(kind, [name for name in names if name not in noted])
        known |= {name: noted[name] for name in names if name in noted}
        count, (limit, fix) = self.agreed.in_use.get(kind, 0) + len(names) - len(known), _LIMITS[kind]
        if count > limit:
            raise InputError(f"There would be over {limit:,} {kind}. {fix}")
        if not only_ask:
            noted |= {name: pane for name in names if name not in known or known[name] < pane}
            self.agreed.in_use[kind] = count

    def forget_names(self, before: int) -> None:
        for kind in self.agreed.in_use:
            if unused := self.transaction.count_unused(kind, before):
                self.agreed.in_use[kind] -= unused
                self._unused[kind] = before

    def save(self) -> None:
        transaction, agreed = self.transaction, self.agreed
        agreed.marks = self.clock.marks
        agreed.revision += bool(self._unused) or any(self._uses.values())
        text = agreed.text()
        if self._text not in (text, text.encode()) and not transaction.swap_fact("ledger", self._text, text):
            raise Overtaken
        for kind, before in self._unused.items():
            transaction.drop_unused(kind, before)
        for kind, panes in self._uses.items():
            transaction.set_last_uses(kind, panes)
        transaction.add_counts(self._counts)
