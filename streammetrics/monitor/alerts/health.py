"""Which of a monitor's windows have their labels, and what is wrong with its feed."""

import datetime as dt
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...inputs.arrays.column import Array
from ...inputs.keys.times import EPOCH, SECOND
from ...threads import cached
from ..reading.coverage import Coverage
from ..reading.view import View
from .timeline import Choice, Timeline

Kind = Literal["labels_stopped", "predictions_stopped", "future_rows", "rows_expired"]
KINDS: tuple[Kind, ...] = ("labels_stopped", "predictions_stopped", "future_rows", "rows_expired")

_UNLIKELY = 1e-3  # a silence that chance explains more often than this is no problem


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with what a monitor is fed."""

    kind: Kind
    reason: str

    def __str__(self) -> str:
        return self.reason


def problems(view: View) -> list[Problem]:
    return Feed(view).problems


class Feed(Timeline):
    """A monitor's panes at one moment. A window is mature once it has about the labels that it will end up with."""

    def __init__(self, view: View) -> None:
        super().__init__(view.template)
        self.view, self._panes = view, np.fromiter(view.panes, np.int64, len(view.panes))
        counts = [(c.predictions, c.labelled, c.defaulted, c.total_delay, c.max_delay) for c in view.panes.values()]
        columns = np.array(counts, float).reshape(-1, 5).T
        self._predictions, self._labelled, defaulted, self._total_delay, self._max_delay = columns
        self._logged_labels = self._labelled - defaulted

    def now(self) -> int:
        return self.view.now

    def rows(self) -> dict[int, int]:
        return self._rows

    @cached
    def _rows(self) -> dict[int, int]:
        return {pane: counts.rows for pane, counts in self.view.panes.items() if counts.rows}

    def states(self, first: int, last: int) -> dict[int, Any]:
        return self.view.each_pane(first, last, "state", lambda state: state)

    def coverage(self, last: int, width: int | None = None) -> Coverage:
        """Of the window, or of `width` panes, that ends with the pane `last`."""
        first = last - (width or self.spec.width) + 1
        inside = slice(*self._panes.searchsorted([first, last + 1]))
        logged, delays = self._logged_labels[inside].sum(), (math.nan, math.nan)
        if logged:
            delays = float(self._total_delay[inside].sum() / logged), float(self._max_delay[inside].max())
        counts = int(self._predictions[inside].sum()), int(self._labelled[inside].sum())
        return Coverage(*self.period(first, last), *counts, *delays)

    def window_to_judge(self, min_rows: int, lag: int | None = None) -> Choice:
        if lag is not None:
            return self._lagged(lag)
        rows = self.rows()
        lasts = [pane for pane in self._panes[self._mature].tolist() if pane in rows]
        return self._doubted(self._newest_with(min_rows, rows, lasts))

    def panes_to_judge(self, lag: int | None = None) -> Choice:
        if lag is not None:
            return self._lagged(lag)
        has_ended = self._panes < self.view.now // self.spec.step
        settled = self._panes[self._mature & has_ended & self._is_covered(self._labelled, self._predictions)]
        return self._doubted(Choice(int(settled[-1]) if len(settled) else None))

    def _lagged(self, lag: int) -> Choice:
        last = self.pane_before(lag)
        _, _, predictions, labelled, _, _ = self.coverage(last)
        if labelled >= self._least_share * predictions:
            return Choice(last)
        doubt = f"Only {labelled:,} of that window's {predictions:,} predictions have a label."
        return Choice(None if self.view.has_default_label else last, doubt)  # those few would all be positives

    def _doubted(self, choice: Choice) -> Choice:
        if stopped := self._labels_stopped:
            return choice._replace(doubt=stopped)
        if choice.last is None and self.rows():
            return choice._replace(doubt="No window is mature yet.")
        return choice._replace(doubt=self.silence) if self.silence else choice

    @property
    def silence(self) -> str:
        """That nothing is being logged, or "". History that is being replayed is old, but its feed is alive."""
        return self._predictions_stopped if self.view.now - (self.view.last_logged or 0) > self._usual_silence else ""

    def _by_window(self, counts: Array) -> Array:
        """The sums over the window that ends with each pane."""
        totals = np.append(0, counts.cumsum())
        return np.asarray(totals[1:] - totals[self._panes.searchsorted(self._panes - self.spec.width, "right")])

    def _usual_share(self, labels: Array) -> float:
        """Of predictions that end up with a label. A high quantile, since the newer windows still lack some."""
        labelled = self._by_window(labels)
        return _quantile(labelled / np.maximum(self._by_window(self._predictions), 1), labelled, 0.75)

    @cached
    def _least_share(self) -> float:
        """With a default label all get one. Until then, those that came are no sample of the rest."""
        return 0.99 if self.view.has_default_label else self._usual_share(self._labelled) / 2

    def _is_covered(self, labelled: Array, predictions: Array) -> Array:
        return np.asarray((labelled > 0) & (labelled >= self._least_share * predictions))

    @cached
    def _mature(self) -> Array:
        """For the window that ends with each pane."""
        mature = self._is_covered(self._by_window(self._labelled), self._by_window(self._predictions))
        if self.view.has_default_label:
            mature &= self._panes <= self.pane_before(self.view.wait)
        return np.asarray(mature & (self._labelled > 0))

    @cached
    def problems(self) -> list[Problem]:
        reasons = self._labels_stopped, self._predictions_stopped, self._future_rows(), self._rows_expired()
        return [Problem(kind, reason) for kind, reason in zip(KINDS, reasons, strict=True) if reason]

    @cached
    def _labels_stopped(self) -> str:
        view, labels, step = self.view, self._logged_labels, self.spec.step
        if not len(self._panes):
            return ""
        if not labels.any():
            waited = int(self._panes[-1] - self._panes[0] - 1) * step
            return "No prediction has had a label." if waited > view.wait + self.spec.size else ""
        # Default labels are left out here, or they would hide a feed that has died.
        usual = self._usual_share(labels)
        covered = (labels > 0) & (self._by_window(labels) >= usual / 2 * self._by_window(self._predictions))
        if not covered.any():
            return ""
        last = int(self._panes[covered][-1])
        # Half of a pane's labels come within twice their mean delay.
        delays = np.minimum(self._max_delay, 2 * self._total_delay / np.maximum(labels, 1))
        delay = int(1.1 * SECOND * _quantile(delays, labels, 0.99))
        if (int(self._panes[-1]) - last - 1) * step <= self.spec.size + delay:
            return ""
        overdue = (self._panes > last) & (self._panes <= (view.now - delay) // step)
        predictions, labelled = self._predictions[overdue].sum(), labels[overdue].sum()
        earlier = (self._panes >= self._panes[labels > 0][0]) & (self._panes <= last)
        if not _is_too_few(labelled, predictions, labels[earlier].sum() / self._predictions[earlier].sum()):
            return ""
        return (
            f"Labels have stopped. Of {predictions:,.0f} predictions since {moment_text((last + 1) * step)} that "
            f"should have one by now, {labelled:,.0f} do. Labels have taken up to {length_text(delay / 1.1)}."
        )

    @cached
    def _usual_silence(self) -> int:
        """The longest time without predictions that is no surprise: a window, or more if there are nights off."""
        gaps = np.sort(np.diff(self._panes) - 1)
        repeated = int(gaps[-2]) if len(gaps) > 1 else 0  # the longest alone may have been an outage
        return int(self.spec.size + 1.5 * repeated * self.spec.step)

    @cached
    def _predictions_stopped(self) -> str:
        newest = self.view.newest_prediction
        if newest is None or self.view.now - newest <= self._usual_silence:
            return ""
        ago = length_text(self.view.now - newest)
        return f"Predictions have stopped. The newest is from about {moment_text(newest)}, {ago} ago."

    def _future_rows(self) -> str:
        if not (rows := self.view.future_rows):
            return ""
        return (
            f"Predictions dated ahead of the clock: {rows:,}. They are left out until their time. "
            "Check the clocks and time zones of those who log them."
        )

    def _rows_expired(self) -> str:
        view = self.view
        if view.last_expired_unseen is None or view.now - view.last_expired_unseen > (self.spec.keep or 0):
            return ""
        return (
            f"Rows that were already past keep= when they got their label: {view.expired_unseen:,}, the last at "
            f"{moment_text(view.last_expired_unseen)}. No window counted them. Use a monitor with a longer keep=."
        )


def _is_too_few(labelled: float, predictions: float, usual: float) -> bool:
    """Whether so few labels are beyond chance, by Chernoff's bound."""
    if not predictions or (share := labelled / predictions) >= usual / 2:
        return False
    if usual >= 1:
        return True
    surprise = (1 - share) * np.log((1 - share) / (1 - usual)) + (share * np.log(share / usual) if share else 0.0)
    return bool(np.exp(-predictions * surprise) < _UNLIKELY)


def _quantile(values: Array, weights: Array, q: float) -> float:
    return float(np.quantile(values, q, weights=weights, method="inverted_cdf")) if weights.any() else 0.0


def moment_text(moment: int | dt.datetime) -> str:
    time = moment if isinstance(moment, dt.datetime) else EPOCH + dt.timedelta(microseconds=moment)
    return f"{time:%Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} UTC"


def length_text(microseconds: float) -> str:
    """Roughly, as in "3 min" or "5.2 h"."""
    seconds = microseconds / SECOND
    unit, size = next(pair for pair in (("days", 86400), ("h", 3600), ("min", 60), ("s", 0)) if seconds >= 2 * pair[1])
    amount = seconds / (size or 1)
    return f"{round(amount, 1 if amount < 10 else 0):,g} {unit}"
