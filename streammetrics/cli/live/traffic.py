"""How many predictions were made, and how many of them have a label."""

import math

import numpy as np

from ...inputs.keys.times import SECOND
from ...monitor.alerts.health import length_text
from ...monitor.alerts.parts import WHOLE
from ...present import Block, Grid, Heading, Lines, Series
from ...state.segments import Array
from .scale import Scale, Span, time_axis, time_text
from .scope import Scope

_MOST_WINDOWS = 8
_MOST_SILENCE = 3  # times the range, or the traffic of a monitor that is long dead would shrink to one point


def counts_in(scope: Scope, spans: list[Span]) -> Array:
    """Return the predictions of the chosen group in each span, and under them how many have a label."""
    firsts, lasts = np.array(spans).T
    panes, *columns = scope.traffic(int(firsts.min()), int(lasts.max()))
    totals = np.array([np.append(0, column.cumsum()) for column in columns])
    return np.asarray(totals[:, panes.searchsorted(lasts, "right")] - totals[:, panes.searchsorted(firsts)])


def traffic_blocks(scope: Scope) -> list[Block]:
    """These charts run on past the newest prediction, so that traffic which has stopped falls to zero."""
    spec, (first, last, *_) = scope.spec, scope.scale
    now, silence = spec.pane_of(scope.feed.view.now), _MOST_SILENCE * (last - first + 1)
    scale = Scale.of(first, max(last, min(now, last + silence)), spec.step)
    predictions, labelled = counts_in(scope, scale.spans()).astype(float)
    shares = np.where(predictions > 0, 100 * labelled / np.maximum(predictions, 1), math.nan)
    if len(predictions) > 1 and scale.last >= now:
        predictions[-1] = math.nan  # It is still filling, and would look like a fall in traffic.
    axis, ends, length = time_axis(spec), scale.ends(spec), length_text(scale.gap * spec.step)
    return [
        Heading("Traffic and labels"),
        Lines("Predictions", axis, f"in {length}", [Series("", predictions, ends)], limits=(0, math.inf)),
        Lines("Label coverage", axis, "% of predictions with a label", [Series("", shares, ends)], limits=(0, 100)),
        _latest_windows(scope),
    ]


def _latest_windows(scope: Scope) -> Grid:
    """Delays are known only for all groups together."""
    spans, is_whole, rows = scope.scale.spans()[::-1], scope.place.selection.key is WHOLE, []
    filled = [
        (span, counts) for span, counts in zip(spans, counts_in(scope, spans).T.tolist(), strict=True) if counts[0]
    ]
    for (first, last), counts in filled[:_MOST_WINDOWS]:
        covered = scope.feed.coverage(last, last - first + 1)
        delays = [_delay(covered.mean_delay), _delay(covered.max_delay)] if is_whole else []
        rows.append([time_text(scope.spec, covered.end), *counts, *delays])
    return Grid("The latest windows", ["end", "predictions", "labelled", *["mean delay", "longest"] * is_whole], rows)


def _delay(seconds: float) -> str:
    return "" if math.isnan(seconds) else length_text(seconds * SECOND)
