"""The check for labels that have stopped, or have dwindled, in all groups or in some."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...inputs.arrays.column import Array
from ...inputs.keys.times import SECOND
from ..reading.view import View
from .arrivals import LEAST_DUE, Arrivals, of_groups
from .parts import order_of
from .problems import Problem
from .words import length_text, moment_text, names_text

_UNLIKELY = 1e-3  # a lack of labels that chance explains more often than this is no problem
_LOOKS = (8, 4, 2)  # the windows over which a group's share of labels is taken. A thin one needs more


def window_sums(panes: Array, counts: Array, width: int) -> Array:
    """Return the sums over the window that ends with each pane."""
    totals = np.append(0, counts.cumsum())
    return np.asarray(totals[1:] - totals[panes.searchsorted(panes - width, "right")])


def usual_share(labelled: Array, predictions: Array) -> float:
    """Return the share of predictions that end up with a label. It is a high quantile, since new windows lack some."""
    return _quantile(labelled / np.maximum(predictions, 1), labelled, 0.75)


def labels_stopped(view: View, panes: Array, columns: Any, arrivals: Arrivals) -> Iterator[Problem]:
    """`columns` holds the counts of `panes`, as arrays. Default labels do not count: they would hide a dead feed."""
    if not len(panes):
        return
    if not (columns.labelled > columns.defaulted).any():
        if int(panes[-1] - panes[0] - 1) * view.spec.step > view.wait + view.spec.size:
            yield Problem("labels_stopped", "No prediction has had a label.")
    elif reason := _silence(view, arrivals):
        yield Problem("labels_stopped", f"Labels have stopped. {reason}")
    else:
        dwindling = _dwindling(view, panes, columns, arrivals.complete_until(view.now))
        reasons, others_go_on = _by_group(view, panes, arrivals) if "by" in view.spec.arguments else ({}, False)
        # A large group takes the total's share down with it.
        if reasons and (others_go_on or not dwindling):
            groups = sorted(reasons, key=order_of)
            detail = reasons[groups[0]] if len(groups) == 1 else "Check what logs the labels of those groups."
            yield Problem("labels_stopped", f"Labels have stopped for {names_text(groups)}. {detail}", tuple(groups))
        elif dwindling:
            yield Problem("labels_stopped", f"Labels have stopped. {dwindling}")


def _silence(view: View, arrivals: Arrivals) -> str:
    """Say that no label has come for longer than usual, though many were due."""
    if not arrivals.is_late(view.now) or (due := arrivals.due(view.now)) < LEAST_DUE:
        return ""
    last = int(arrivals.times[-1])
    ago = length_text(view.now - last)
    return f"The last came at {moment_text(last)}, {ago} ago, and about {due:,.0f} were due since."


def _dwindling(view: View, panes: Array, columns: Any, now: int) -> str:
    """Say that predictions which are old enough have far fewer labels than usual. This sees a trickle too."""
    spec, labels, predictions = view.spec, columns.labelled - columns.defaulted, columns.predictions
    by_window = [window_sums(panes, counts, spec.width) for counts in (labels, predictions)]
    covered = (labels > 0) & (by_window[0] >= usual_share(*by_window) / 2 * by_window[1])
    if not covered.any():
        return ""
    last = int(panes[covered][-1])
    # Half of a pane's labels come within twice their mean delay.
    delays = np.minimum(columns.max_delay, 2 * columns.total_delay / np.maximum(labels, 1))
    delay = int(1.1 * SECOND * _quantile(delays, labels, 0.99))
    if (int(panes[-1]) - last - 1) * spec.step <= spec.size + delay:
        return ""
    overdue = (panes > last) & (panes <= spec.pane_of(now - delay))
    earlier = (panes >= panes[labels > 0][0]) & (panes <= last)
    waiting, labelled = predictions[overdue].sum(), labels[overdue].sum()
    if _chance_of_so_few(labelled, waiting, labels[earlier].sum() / predictions[earlier].sum()) >= _UNLIKELY:
        return ""
    return _overdue_text(view, last + 1, waiting, labelled, delay / 1.1)


def _overdue_text(view: View, first: int, predictions: float, labelled: float, delay: float) -> str:
    return (
        f"Of {predictions:,.0f} predictions since {moment_text(view.spec.start_of(first))} that should have one by "
        f"now, {labelled:,.0f} do. Labels have taken up to {length_text(delay)}."
    )


def _by_group(view: View, panes: Array, whole: Arrivals) -> tuple[dict[Any, str], bool]:
    """Return a reason for each group whose labels have stopped, and whether the others have their usual share."""
    reasons, shares, delay, now = {}, {}, 0, view.now
    for group, own in of_groups(view):
        if not len(own.times):
            # Its labels may be slower than the others', so only `wait` tells that they are not coming.
            old = own.predictions[own.starts + view.slot < view.now - view.wait].sum()
            is_in_use = own.starts[-1] >= view.now - view.wait
            if is_in_use and old * whole.labels.sum() >= LEAST_DUE * whole.predictions.sum():
                reasons[group] = f"None of its last {own.predictions.sum():,.0f} predictions has had one."
        elif reason := _silence(view, own):
            reasons[group] = reason
        else:
            now = min(now, own.complete_until(view.now))
            shares[group], delay = own.labels.sum() / own.predictions.sum(), max(delay, own.delay_quantile(0.99))

    # The pane of the newest prediction may still be filling, and its labels on their way.
    last = min(int(panes[-1]), view.spec.pane_of(now - int(1.1 * delay))) - 1
    others_go_on = False
    for windows in _LOOKS if shares or reasons else ():
        traffic = view.traffic(first := last - windows * view.spec.width + 1, last)
        sums = [np.bincount(traffic.group, own, len(traffic.groups)) for own in (traffic.predictions, traffic.labels)]
        for group, predictions, labelled in zip(traffic.groups, *sums, strict=True):
            if _chance_of_so_few(labelled, predictions, shares.get(group, 0)) < np.exp(-LEAST_DUE):
                reasons.setdefault(group, _overdue_text(view, first, predictions, labelled, delay))
        are_others = np.array([group not in reasons for group in traffic.groups], bool)
        predictions, labelled = (own[are_others].sum() for own in sums)
        others_go_on = 2 * labelled * whole.predictions.sum() > predictions * whole.labels.sum()
    return reasons, bool(others_go_on)


def _chance_of_so_few(labelled: float, predictions: float, usual: float) -> float:
    """Return Chernoff's bound on it, or 1 unless the share is under half of the usual one."""
    if not predictions or (share := labelled / predictions) >= usual / 2:
        return 1.0
    if usual >= 1:
        return 0.0
    surprise = (1 - share) * np.log((1 - share) / (1 - usual)) + (share * np.log(share / usual) if share else 0.0)
    return float(np.exp(-predictions * surprise))


def _quantile(values: Array, weights: Array, q: float) -> float:
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf")) if weights.any() else 0.0
