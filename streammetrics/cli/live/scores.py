"""The part of the live page that needs no labels: the drift of the scores, and an estimate of the metrics."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from ...core.result import NOT_NEGATIVE, SHARE
from ...monitor import DriftAlert
from ...monitor.alerts.parts import WHOLE
from ...monitor.alerts.unlabelled import LEAST_SCORES, MEASURES, Reference, Scores, estimates
from ...monitor.alerts.verdict import Judgement
from ...present import Block, Heading, Headline, Lines, Mark, Note, Series, number
from .cells import Cells
from .scale import Span, span_text, time_axis, time_text
from .scope import Scope, ShownKey

_MEANINGS = {"psi": "Under 0.1 is small, and over 0.25 is large.", "js": "", "ks": ""}
_CAVEAT = " An estimate is no measurement: it assumes that a score still means what it did in the reference."


def score_blocks(
    scope: Scope, reference: Reference, metrics: Sequence[ShownKey], alerts: Sequence[tuple[DriftAlert, Judgement]]
) -> list[Block]:
    heading, spec, selection = Heading("Before the labels: drift and estimates"), scope.spec, scope.place.selection
    if (last := Scores(scope.feed).window_to_judge(LEAST_SCORES).last) is None:
        return [heading, Note("There are no scores yet.")]
    if selection.key is not WHOLE:
        reference = reference.of_groups(selection.holds)
    cells = scope.read(scope.scale.last, scores=True).of(selection)

    def read(source: Cells, span: Span) -> dict[str, float]:
        scores = source.over([span]).accumulator()
        drift = reference.drift(scores) if scores.count >= LEAST_SCORES else {}
        return drift | estimates(reference, scores, scope.feed.view)

    question, spans = ("scores", repr(selection)), scope.scale.spans()
    values = [scope.remembered(question, span, partial(read, cells, span), scores=True) for span in spans]
    span = last - spec.width + 1, last
    newest = read(Cells.read(scope.feed.view, [span], scope.scale.gap, scores=True).of(selection), span)
    if not newest:  # A small group needs more than one window.
        enough = cells.panes[cells.state.counts[::-1].cumsum()[::-1] >= LEAST_SCORES]
        newest = read(cells, span := (int(enough[-1]) if len(enough) else scope.scale.first, scope.scale.last))
    by_name = {metric.name: metric for metric in metrics}
    known = [key for key in dict.fromkeys(key for one in [newest, *values] for key in one) if key not in MEASURES]
    estimated = [*dict.fromkeys([*(key for key in by_name if key in known), *known])][:3]
    measures = [*dict.fromkeys(alert._measure for alert, _ in alerts)] or [MEASURES[0]]

    blocks: list[Block] = [heading, Note(f"From the scores of {span_text(spec, *span)} alone.{_CAVEAT * bool(known)}")]
    blocks += [Headline(f"drift by {measure}", _spelt(newest, measure), _MEANINGS[measure]) for measure in measures]
    blocks += [Headline(f"estimated {key}", _spelt(newest, key), "is an estimate.") for key in estimated]

    def series(name: str, key: str) -> Series:
        return Series(name, [one.get(key, math.nan) for one in values], scope.scale.ends(spec))

    for measure in measures:
        own = [(alert, found) for alert, found in alerts if alert._measure == measure]
        bounds = [Mark(alert._above, f"alert: above {alert._above:g}") for alert, _ in own]
        onsets = sorted(f.since for _, found in own for f in found.faults if selection.holds(f.group) and f.since)
        marks = [Mark(since, f"began {time_text(spec, since)}") for since in onsets[:1]]
        title, axis = f"Drift by {measure}", f"from the reference, where there are {LEAST_SCORES} scores or more"
        drift = [series("", measure)]
        blocks.append(Lines(title, time_axis(spec), axis, drift, limits=NOT_NEGATIVE, bounds=bounds, onsets=marks))
    for key in estimated[:1]:
        lines = [series("estimated from scores", key)]
        if key in by_name:
            lines.insert(0, scope.series("measured with labels", by_name[key], selection))
        blocks.append(Lines(f"Estimated {key}", time_axis(spec), key, lines, limits=SHARE))
    return blocks


def _spelt(values: Mapping[str, float], key: str) -> str:
    return "unknown" if math.isnan(value := values.get(key, math.nan)) else number(value)
