"""The models of a monitor on one chart, and how each differs from the first."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import streammetrics as sm

from ...compose.difference import Difference
from ...core.showing import interval_name
from ...errors import InputError, InputWarning, MergeError
from ...internal import spec_of, state_of
from ...monitor.alerts.parts import result_of
from ...present import Answer, Block, Grid, Heading, Note, number
from .cells import Cells
from .charts import lines
from .place import name_of
from .scale import span_text
from .scope import LEVEL, Scope, ShownKey


def model_blocks(scopes: Sequence[Scope], metrics: Sequence[ShownKey]) -> list[Block]:
    """The first of the `metrics` is drawn, and says which model is better."""
    first, *others = scopes
    series = [scope.series(_name(scope), metrics[0], scope.place.selection, metrics) for scope in scopes]
    compared = [_compared(first, other, metrics, 1 - (1 - LEVEL) / len(others)) for other in others]
    chart = lines(first, metrics[0], f"{metrics[0].name} by model", series)
    return [Heading("Models"), *(own[0] for own in compared), chart, *(block for own in compared for block in own[1:])]


def _name(scope: Scope) -> str:
    return name_of(scope.feed.view.model)


def _compared(a: Scope, b: Scope, metrics: Sequence[ShownKey], level: float) -> list[Block]:
    """Return a sentence and a table. Only the time in which both ran counts, since traffic changes."""
    joined = [[pane for pane, counts in scope.feed.view.panes.items() if counts.rows] for scope in (a, b)]
    first = max(a.scale.first, *(panes[0] if panes else a.scale.last + 1 for panes in joined))
    last = min(a.settled, b.settled, *(panes[-1] if panes else first - 1 for panes in joined))
    sides = [_totals(scope, first, last) for scope in (a, b)]
    counts = [side[metrics[0].part].count for side in sides]
    if not all(counts):
        return [Note(f"{_name(a)} and {_name(b)} have no labelled rows of the same time in this range.")]
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as remarks:
        found = [_difference(sides[0][one.part], sides[1][one.part], one.key, level) for one in metrics]
    notes = [Note(str(remark.message), warning=True) for remark in remarks or () if remark.category is InputWarning]
    names = {"a": _name(a), "b": _name(b), None: ""}
    rows = [
        [metric.name, one.a, one.b, one.difference, (one.low, one.high), names[one.better]]
        for metric, (one, _) in zip(metrics, found, strict=True)
    ]
    main, is_paired = found[0]
    how = f"paired on the same {counts[0]:,} rows" if is_paired else f"{counts[1]:,} and {counts[0]:,} rows, not paired"
    title = f"{_name(b)} against {_name(a)}, {span_text(a.spec, first, last)}: {how}"
    header = ["metric", _name(a), _name(b), "difference", interval_name(round(level, 4)), "better"]
    return [Answer(_sentence(main, metrics[0].name, _name(a), _name(b))), Grid(title, header, rows), *notes]


def _totals(scope: Scope, first: int, last: int) -> list[Any]:
    """Return an accumulator for each part of the template."""
    cells = Cells.read(scope.feed.view, [(first, last)], scope.scale.gap)
    return [part.of(scope.place.selection).over([(first, last)]).accumulator() for _, part in cells.parts()]


def _difference(a: Any, b: Any, key: str, level: float) -> tuple[Difference, bool]:
    """Return the difference, and whether it is paired. It is where both are Jackknives of the same rows."""
    for paired in (True, False) if isinstance(a, sm.Jackknife) else (False,):
        try:
            return sm.compare(a, b, keys=[key], level=level, paired=paired)[key], paired
        except (InputError, MergeError, KeyError):
            continue
    first, second = (result_of(spec_of(one), state_of(one), key).defined_values(1).item() for one in (a, b))
    return Difference(first, second, second - first, math.nan, math.nan, math.nan, None), False


def _sentence(found: Difference, key: str, a: str, b: str) -> str:
    if math.isnan(found.low + found.high):
        return f"{b} and {a} cannot be told apart by {key}, which has no interval for these rows."
    ends, gain = (found.low, found.high), found.difference
    if found.better is None:
        amount = f"{number(gain)} ({' to '.join(map(number, ends))})"
        return f"Neither {b} nor {a} is clearly better: the difference in {key} is {amount}."
    winner, loser, gain = (b, a, gain) if found.better == "b" else (a, b, -gain)
    amount = f"{number(abs(gain))} ({' to '.join(map(number, sorted(map(abs, ends))))})"
    return f"{winner} is better than {loser}: its {key} is {'higher' if gain > 0 else 'lower'} by {amount}."
