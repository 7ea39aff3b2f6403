"""A monitor's bookkeeping within one transaction: what all writers must agree on, and the running counts."""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...errors import FormatError, InputError
from ...inputs.batch import Schema
from ...internal import spec_of
from ...metrics.confusion_matrix import MAX_LABELS
from ...threads import cached
from ..settings import Settings
from .clock import Clock
from .store import DEFAULT_MODEL, LABELS, PREDICTIONS, VERSION, Count, Kind, Shelf, Side, Transaction

# The names of the counts. These have the key 0, and run from the start:
TOTALS = ("halves", "joined", "refused", "duplicates", "conflicts", "defaulted", "corrected")
LEADS = "labels first"  # that came before their prediction, with the longest wait as its peak
# By the tick in which they were logged, the halves that wait for the other side:
WAITING = {side.name: f"waiting {side.name}" for side in (PREDICTIONS, LABELS)}
# By the slot in which they were logged, with the time of the last as the peak:
BY_SLOT = LONE_LABELS, CONFLICTS, GROUP_CONFLICTS, LABEL_CONFLICTS = (
    "lone labels",
    "conflicting predictions",
    "conflicting groups",
    "conflicting labels",
)
# The rest are kept for each model. These have the key 0:
ALL_PREDICTIONS = "all predictions"  # with the time of the last as its peak
EXPIRED_UNSEEN = "expired unseen"  # likewise
LABEL_VALUES = "label values"  # likewise, but by the value's place in `Agreed.label_values`, or -1
# By pane:
PREDICTED, LABELLED, BY_DEFAULT, OMITTED = "predicted", "labelled", "labelled by default", "omitted"
DELAY = "delay"  # in seconds, with the longest as its peak
ROWS: dict[Kind, str] = {"rows": "rows", "scores": "scores"}  # that the template counts
VERSIONS: dict[Kind, str] = {"rows": "version of rows", "scores": "version of scores"}  # under a block's first pane
BY_PANE: dict[Kind, tuple[str, ...]] = {
    "rows": (PREDICTED, LABELLED, BY_DEFAULT, OMITTED, DELAY, ROWS["rows"], VERSIONS["rows"]),
    "scores": (ROWS["scores"], VERSIONS["scores"]),
}
# The facts that hold what is left of each model's evicted blocks.
EXPIRED: dict[Kind, str] = {"rows": "expired", "scores": "expired scores"}
UPKEEP = "upkeep failures"  # the fact: how many rounds have failed in a row, since when, and why

MAX_GROUPS, MAX_MODELS, MOST_LABEL_VALUES = 100_000, 1000, 16
_LIMITS = {
    "groups": (MAX_GROUPS, "Were ids passed as by=? Group by something coarser."),
    "labels": (MAX_LABELS, "Were ids passed as labels?"),
}


def of_model(model: str, name: str) -> str:
    """Return the name of a model's own count or fact."""
    return name if model == DEFAULT_MODEL else f"{name}: {model}"


def upkeep_failures(transaction: Transaction) -> tuple[int, int, str] | None:
    (text,) = transaction.facts(UPKEEP)
    return tuple(json.loads(text)) if text else None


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
    # The defaults from here on are those of a monitor of schema 2.
    version: int = 2
    models: list[str] = field(default_factory=lambda: [DEFAULT_MODEL])
    has_old_pieces: bool = True  # whether some may still be of single cells
    label_values: list[Any] = field(default_factory=list)  # the first few that were joined
    copied_groups: Schema = field(default_factory=dict)  # their form, until a copy's first predictions set its own

    @staticmethod
    def of_new_monitor(now: int) -> "Agreed":
        return Agreed([now], version=VERSION, models=[], has_old_pieces=False)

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
        if agreed.form and not agreed.has_rows and rules.default is None and not self._has_waiting_predictions():
            agreed.form = {}  # the predictions that set it are gone
        self._counts: dict[tuple[str, int], Count] = {}
        self._uses: dict[str, dict[Any, int]] = defaultdict(dict)
        self._unused: dict[str, int] = {}

    @cached
    def last_pane(self) -> int:
        return self.rules.last_pane(self.clock.latest)

    def _has_waiting_predictions(self) -> bool:
        tick = self.transaction.last_key(WAITING[PREDICTIONS.name], float("inf"))
        return tick is not None and tick * self.rules.tick >= self.cutoff

    def count(self, name: str, key: int, amount: float, peak: float = 0) -> None:
        if amount:
            total, greatest = self._counts.get((name, key), (0, 0))
            self._counts[name, key] = total + amount, max(greatest, peak)

    def count_waiting(self, side: Side, logged: int, halves: int) -> None:
        self.count(WAITING[side.name], logged // self.rules.tick, halves, logged)

    def count_in_slot(self, name: str, amount: int) -> None:
        self.count(name, self.now // self.rules.slot, amount, self.now)

    def touch(self, shelf: Shelf, block: int) -> None:
        """Give a block a new version. The step is random, so that a restored copy cannot repeat an old one."""
        if (name := of_model(shelf.model, VERSIONS[shelf.kind]), block) not in self._counts:
            self.count(name, block, 1 + int.from_bytes(os.urandom(3)))

    def first_kept(self, shelf: Shelf, last_pane: int) -> float:
        """Return the first pane of a shelf that is within `keep` of its newest, up to `last_pane`."""
        if spec_of(self.rules.window).keep is None:
            return -float("inf")
        return self.rules.first_pane(self.transaction.last_key(of_model(shelf.model, ROWS[shelf.kind]), last_pane))

    def place_of_label(self, label: Any) -> int:
        values = self.agreed.label_values
        if label is not None and label not in values and len(values) < MOST_LABEL_VALUES:
            values.append(label)
        return values.index(label) if label in values else -1

    def admit_models(self, models: Collection[str]) -> None:
        self.agreed.models += [model for model in models if model not in self.agreed.models]
        if len(self.agreed.models) > MAX_MODELS:
            raise InputError(f"There would be over {MAX_MODELS:,} models. Were ids passed as model=?")

    def admit(self, kind: str, names: Collection[Any], pane: int, *, only_ask: bool = False) -> None:
        """Note groups or labels that are in use up to `pane`, or refuse more than a state can hold."""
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
