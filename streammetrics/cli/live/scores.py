"""The part of the live page that needs no labels: the drift of the scores, and an estimate of the metrics."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...compose.slice_views import window_span
from ...core.result import NOT_NEGATIVE, SHARE
from ...monitor import DriftAlert
from ...monitor.alerts.health import Feed, moment_text
from ...monitor.alerts.unlabelled import LEAST_SCORES, MEASURES, Reference, Scores, distributions_of, threshold_of
from ...monitor.alerts.verdict import Judgement
from ...present import Block, Heading, Headline, Lines, Mark, Note, Series, number
from .history import TIME_AXIS, Histories, History, Point, Scale

_MEANINGS = {"psi": "Under 0.1 is small, and over 0.25 is large.", "js": "", "ks": ""}


class ScoreSection:
    def __init__(self, reference: Reference) -> None:
        self._reference, self._histories = reference, Histories()

    def history(self, feed: Feed, scale: Scale) -> History:
        return self._histories.read(Scores(feed), scale)

    def _read(self, point: Point, group: Any, threshold: float) -> dict[str, float]:
        """The drift and the estimates, or nothing if there are no scores."""

        def work() -> dict[str, float]:
            if (scores := members_of(point).get(group)) is None or not scores.count:
                return {}
            drift = self._reference.drift(scores, group) if scores.count >= LEAST_SCORES else {}
            return drift | self._reference.estimate(scores, threshold, group)

        return point.once(("unlabelled", group), work)

    def blocks(
        self,
        feed: Feed,
        scored: History,
        labelled: History,
        group: Any,
        keys: list[str],
        alerts: list[tuple[DriftAlert, Judgement]],
    ) -> list[Block]:
        timeline, read = Scores(feed), partial(self._read, group=group, threshold=threshold_of(feed.template))
        heading = Heading("Before the labels: drift and estimates")
        if (last := timeline.window_to_judge(LEAST_SCORES).last) is None:
            return [heading, Note("There are no scores yet.")]
        newest, values = read(Point(timeline.window_ending(last))), [*map(read, scored.points)]
        span = window_span(*timeline.period(last - timeline.spec.width + 1, last))
        known = [key for key in dict.fromkeys(key for one in [newest, *values] for key in one) if key not in MEASURES]
        estimated = [*dict.fromkeys([*(key for key in keys if key in known), *known])][:3]
        measures = [*dict.fromkeys(alert._measure for alert, _ in alerts)] or [MEASURES[0]]

        caveat = "An estimate is no measurement: it assumes that a score still means what it did in the reference."
        said = caveat if estimated else "The reference has no labels, so there is no estimate."
        blocks: list[Block] = [heading, Note(f"From the scores of {span} UTC alone. {said}")]
        blocks += [Headline(f"drift by {measure}", _spelt(newest, measure), _MEANINGS[measure]) for measure in measures]
        blocks += [Headline(f"estimated {key}", _spelt(newest, key), "is an estimate.") for key in estimated]

        def series(name: str, key: str) -> Series:
            return Series(name, [one.get(key, math.nan) for one in values], scored.ends)

        for measure in measures:
            own = [(alert, found) for alert, found in alerts if alert._measure == measure]
            bounds = [Mark(alert._above, f"alert: above {alert._above:g}") for alert, _ in own]
            onsets = sorted(f.since for _, found in own for f in found.faults if f.group == group and f.since)
            marks = [Mark(since, f"began {moment_text(since)}") for since in onsets[:1]]
            title, axis = f"Drift by {measure}", f"from the reference, where there are {LEAST_SCORES} scores or more"
            blocks.append(
                Lines(title, TIME_AXIS, axis, [series("", measure)], limits=NOT_NEGATIVE, bounds=bounds, onsets=marks)
            )
        for key in estimated[:1]:
            measured = [labelled.series("measured with labels", key, group, intervals=False)] if key in keys else []
            lines = [*measured, series("estimated from scores", key)]
            blocks.append(Lines(f"Estimated {key}", TIME_AXIS, key, lines, limits=SHARE))
        return blocks


def members_of(point: Point) -> dict[Any, Any]:
    return point.once("distributions", partial(distributions_of, point.accumulator))


def _spelt(values: Mapping[str, float], key: str) -> str:
    return "unknown" if math.isnan(value := values.get(key, math.nan)) else number(value)
