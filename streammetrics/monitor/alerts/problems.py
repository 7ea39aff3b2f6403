"""The kinds of problem that a feed can have, and the checks for those that a few counts settle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ...inputs.arrays.column import Array
from ...inputs.keys.times import duration_text
from ...internal import spec_of
from ..reading.view import View
from .arrivals import DAY, Arrivals
from .parts import order_of
from .words import moment_text, names_text

Kind = Literal[
    "labels_stopped",
    "predictions_stopped",
    "future_rows",
    "rows_expired",
    "labels_unmatched",
    "conflicts",
    "rows_omitted",
    "labels_one_sided",
    "upkeep_failing",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
SHARED_KINDS = ("labels_unmatched", "conflicts", "upkeep_failing")  # which are of all models alike

_LEAST_ROWS = 10  # that are lost, since a few strays are no problem
_UNMATCHED_SHARE = 0.05
_CONFLICT_SHARE = 0.01
_OMITTED_SHARE = 0.1
_RECENT_LABELS = 100  # the fewest that show which share is omitted
_ONE_SIDED_LABELS = 20
_ONE_SIDED_NEGATIVES = 1000  # positives are often rare


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with what a monitor is fed.

    `groups` holds the keys of the groups that have it, and is empty if all rows do. `model` is None unless the
    monitor holds several and just this one has it.
    """

    kind: Kind
    reason: str
    groups: tuple[Any, ...] = ()
    model: str | None = None

    def __str__(self) -> str:
        return self.reason


def future_rows(view: View) -> Iterator[Problem]:
    if view.future_rows:
        yield Problem(
            "future_rows",
            f"Predictions dated ahead of the clock: {view.future_rows:,}. They are left out until their time. "
            "Check the clocks and time zones of those who log them.",
        )


def rows_expired(view: View) -> Iterator[Problem]:
    if view.last_expired_unseen is not None and view.now - view.last_expired_unseen <= (view.spec.keep or 0):
        yield Problem(
            "rows_expired",
            f"Rows that were already past keep= when they got their label: {view.expired_unseen:,}, the last at "
            f"{moment_text(view.last_expired_unseen)}. No window counted them. Copy the monitor with a longer keep=.",
        )


def labels_unmatched(view: View, arrivals: Arrivals) -> Iterator[Problem]:
    """Of the last day that had labels, too many have met no prediction."""
    # Until the monitor is as old as `wait`, many labels may be for predictions that were made before it.
    is_young = not len(arrivals.starts) or view.now - arrivals.starts[0] < view.wait
    grace = 1.5 * view.longest_lead + (view.slot if is_young or view.longest_lead else 0)
    lone = {slot: entry for slot, entry in view.lone_labels.items() if entry[0] > 0 and entry[1] <= view.now - grace}
    newest = max(
        [*arrivals.times[arrivals.times <= view.now - grace][-1:], *(at for _, at in lone.values())], default=0
    )
    first = (newest - DAY) // view.slot
    count, joined = _since(lone, first), arrivals.labels[arrivals.starts >= first * view.slot].sum()
    if count >= _LEAST_ROWS and count > (0.5 if is_young else _UNMATCHED_SHARE) * (count + joined):
        yield Problem(
            "labels_unmatched",
            f"Of the last {count + joined:,.0f} labels, {count:,} have met no prediction, so the metrics leave them "
            f"out. Check that both sides log the same ids. If labels can take over wait={duration_text(view.wait)!r}, "
            "copy the monitor with a longer wait=.",
        )


def conflicts(view: View, arrivals: Arrivals) -> Iterator[Problem]:
    """Of the last day that had predictions, too many were dropped."""
    newest = max([view.last_logged or 0, *(at for _, at in view.conflicts.values())])
    first = (newest - DAY) // view.slot
    count, kept = _since(view.conflicts, first), arrivals.predictions[arrivals.starts >= first * view.slot].sum()
    if count > _CONFLICT_SHARE * (count + kept):
        how = "another by=" if 2 * _since(view.group_conflicts, first) > count else "another value"
        yield Problem(
            "conflicts",
            f"Of the last {count + kept:,.0f} predictions, {count:,} were dropped, since their id had been logged "
            f"with {how}. If they are a second model's, log them with model=. Otherwise give each row its own id.",
        )


def _since(by_slot: Mapping[int, tuple[int, int]], first: int) -> int:
    return int(sum(count for slot, (count, _) in by_slot.items() if slot >= first))


def rows_omitted(view: View, panes: Array, columns: Any) -> Iterator[Problem]:
    """Too many of the newest labelled rows, of all groups or of some, are in no metric."""
    seen = np.maximum(columns.labelled, columns.omitted)  # a pair that is refused is not counted as labelled
    if not len(panes := panes[seen > 0]):
        return
    needed = seen[seen > 0][::-1].cumsum().searchsorted(_RECENT_LABELS) + 1
    first = min(int(panes[-needed:][0]), int(panes[-1]) - view.spec.width)
    if columns.omitted[seen > 0][panes >= first].sum() < _LEAST_ROWS:
        return
    counts = view.traffic(first, int(panes[-1]))
    own = np.bincount(counts.group, counts.omitted)
    own_labelled = np.maximum(np.bincount(counts.group, counts.labels), own)
    omitted, labelled, groups = int(own.sum()), int(own_labelled.sum()), []
    if omitted <= _OMITTED_SHARE * labelled:
        # Among many groups, some are over the share by chance.
        are_blind = (own >= _LEAST_ROWS) & (own - 2 * np.sqrt(own) > _OMITTED_SHARE * own_labelled)
        if not (groups := sorted((counts.groups[at] for at in np.flatnonzero(are_blind)), key=order_of)):
            return
        omitted, labelled = int(own[are_blind].sum()), int(own_labelled[are_blind].sum())
    yield Problem(
        "rows_omitted",
        f"Of the newest {labelled:,} labelled rows{f' of {names_text(groups)}' if groups else ''}, {omitted:,} are "
        "left out of the metrics, since a score or a label is missing, or the two do not fit. Mend that at its source.",
        tuple(groups),
    )


def labels_one_sided(view: View, arrivals: Arrivals, share_labelled: float) -> Iterator[Problem]:
    """Many predictions get no label, and of late the others have all got the same one."""
    if view.has_default_label or share_labelled >= 0.9 or view.last_label is None:
        return
    start = (view.last_label - DAY) // view.slot * view.slot
    recent = [value for value, (_, at) in view.label_values.items() if at >= start]
    if len(recent) != 1 or (value := recent[0]) is None:
        return
    count, ever = arrivals.labels[arrivals.starts >= start].sum(), sum(n for n, _ in view.label_values.values())
    if others := ever - view.label_values[value][0]:
        is_beyond_chance = count * others / ever >= _ONE_SIDED_LABELS
    else:
        positives = [leaf.reading.pos_label for leaf in spec_of(view.template).leaves]
        is_negative = next((value != label for label in positives if label is not None), value == 0)
        is_beyond_chance = ever >= (_ONE_SIDED_NEGATIVES if is_negative else _ONE_SIDED_LABELS)
    if is_beyond_chance:
        yield Problem(
            "labels_one_sided",
            f"Only {share_labelled:.1%} of the predictions have a label, and the last {count:,.0f} labels are all "
            f"{value!r}, so the metrics are of those rows alone. Log the other labels too. If no label means the "
            "other class, make a monitor with that as its default_label=.",
        )


def upkeep_failing(view: View) -> Iterator[Problem]:
    if view.upkeep_failure is not None:
        since, error = view.upkeep_failure
        yield Problem(
            "upkeep_failing",
            f"Upkeep has been failing since {moment_text(since)}, so old rows stay and the monitor grows. "
            f"Mend the cause, which was: {error}",
        )
