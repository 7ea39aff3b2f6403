"""A Monitor or any accumulator as Prometheus metrics."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..compose.group_by import GroupBy
from ..compose.group_spec import GroupSpec, parts_of
from ..compose.rolling import Rolling
from ..core.accumulator import Accumulator
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.keys.times import SECOND
from ..inputs.settings import check_int
from ..internal import overall_of, spec_of, state_of
from ..monitor import Monitor
from ..monitor.alerts.health import KINDS, Feed, feeds_of
from ..monitor.alerts.parts import current
from ..monitor.alerts.rule import Rule, named_rules
from ..monitor.alerts.unlabelled import LEAST_SCORES, MEASURES, Reference, Scores, estimates
from ..monitor.alerts.verdict import STATUSES
from ..stats.expected import KEYS as ESTIMATED_KEYS

__all__ = ["Collector"]

Labels = dict[str, str]
Value = tuple[str, Labels, float]  # with its name first
Sample = tuple[str, str, Labels, float]  # name, help, labels, value

_STATS = {
    "joined": ("joined_rows_total", "Predictions that have met their label."),
    "pending_predictions": ("pending_predictions", "Predictions that wait for a label."),
    "pending_labels": ("pending_labels", "Labels that wait for a prediction."),
    "duplicates": ("duplicates_total", "Repeats that agreed with the first."),
    "conflicts": ("conflicts_total", "Repeats that disagreed with the first."),
    "unmatched": ("unmatched_total", "Predictions and labels that were dropped after the wait."),
    "refused": ("refused_rows_total", "Pairs whose prediction and label did not fit together."),
    "defaulted": ("defaulted_rows", "Predictions that took the default label."),
    "corrected": ("corrected_rows_total", "Labels that were replaced."),
}
_TAKEN_LABELS = frozenset({"group", "member", "k", "job", "instance", "le", "quantile"})
_UNNAMED_MODEL = "default"
_MOST_PLACES = 5  # that are named for an alert


class Collector:
    """Register it with a prometheus_client registry. Each scrape reads `source` afresh.

    A Window, Rolling or Monitor shows its current window. The metrics and groups take at most `max_series`
    series, and the groups with the most rows come first. `alerts` is a dict of name to alert, or a list.
    With a `reference`, a Monitor also shows the drift of its newest scores, and the metrics to expect of them.
    The series of a Monitor's named models have the label `model`.
    """

    def __init__(
        self,
        source: Accumulator | Rolling | Monitor,
        *,
        namespace: str = "streammetrics",
        max_series: int = 1000,
        alerts: Mapping[str, Rule] | Iterable[Rule] = (),
        reference: Accumulator | None = None,
    ) -> None:
        if not isinstance(source, Accumulator | Rolling | Monitor):
            raise InputError(f"must be an accumulator or a Monitor, not a {type(source).__name__}.", "source")
        if not isinstance(namespace, str) or not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", namespace):
            raise InputError(f"is {namespace!r}. Give letters, digits and _, with no digit first.", "namespace")
        self._core = require("prometheus_client.core", "prometheus")
        self._source, self._namespace, self._max_series = source, namespace, check_int("max_series", max_series, 1)
        self._alerts = named_rules(alerts, source)
        if reference is not None and not isinstance(source, Monitor):
            raise InputError("is for the scores of a Monitor. For a Distribution, give a DriftAlert.", "reference")
        self._reference = None if reference is None else Reference(reference)

    def describe(self) -> Iterator[Any]:
        """Every family that a scrape can give, so that a registry can pick among them and refuse a clash."""
        source = self._source
        blank = current(source._window if isinstance(source, Monitor) else source).empty()
        texts = {name: text for name, text, _, _ in _capped(blank, math.inf, {})}
        if isinstance(blank, GroupBy):
            total = blank.total()
            texts |= {name: text for name, text, _, _ in _of_groups(spec_of(total), state_of(total), [{}])}
        if isinstance(source, Monitor):
            texts |= dict(_STATS.values()) | _MONITOR_TEXTS | (_SCORE_TEXTS if self._reference else {})
        return (self._family(name, text) for name, text in (texts | (_ALERT_TEXTS if self._alerts else {})).items())

    def collect(self) -> Iterator[Any]:
        families: dict[str, Any] = {}
        for name, text, labels, value in self._samples():
            if name not in families:
                families[name] = self._family(name, text)
            encodable = {label: text.encode(errors="backslashreplace").decode() for label, text in labels.items()}
            families[name].add_sample(f"{self._namespace}_{name}", encodable, value)
        return iter(families.values())

    def _family(self, name: str, text: str) -> Any:
        kind = self._core.CounterMetricFamily if name.endswith("_total") else self._core.GaugeMetricFamily
        return kind(f"{self._namespace}_{name}", text)

    def _samples(self) -> Iterator[Sample]:
        if not isinstance(self._source, Monitor):
            yield from _capped(current(self._source), self._max_series, {})
            yield from self._of_alerts(self._source, {})
            return
        views = self._source._views()
        feeds, stats = feeds_of(views), next(iter(views.values())).stats
        yield from ((*_STATS[key], {}, count) for key, count in stats.items() if key in _STATS)
        for model, feed in feeds.items():
            own = {} if [*views] == [_UNNAMED_MODEL] else {"model": model}
            # Until the default labels are in, the newest rows are the positives alone.
            last = feed.window_to_judge(1).last if feed.view.has_default_label else feed.view.newest
            yield from _capped(feed.window_ending(last), self._max_series // len(feeds), own)
            yield from _described(_of_monitor(feed, last), _MONITOR_TEXTS, own)
            yield from _described(_of_scores(feed, self._reference), _SCORE_TEXTS, own) if self._reference else ()
            yield from self._of_alerts(feed, own)

    def _of_alerts(self, source: Any, labels: Labels) -> Iterator[Sample]:
        for alert, rule in self._alerts.items():
            yield from _described(_of_alert(rule, source), _ALERT_TEXTS, {"alert": alert, **labels})


def _described(values: Iterable[Value], texts: Mapping[str, str], shared: Labels) -> Iterator[Sample]:
    return ((name, texts[name], shared | labels, value) for name, labels, value in values)


def _capped(accumulator: Any, most: float, labels: Labels) -> Iterator[Sample]:
    spec, state = spec_of(accumulator), state_of(accumulator)
    groups = len(state.keys) if isinstance(spec, GroupSpec) else 0
    inner, total = (spec.template, spec.total(state)) if isinstance(spec, GroupSpec) else (spec, state)
    overall = list(_metrics(inner, total, [labels]))
    most = int(min(most, len(overall) * (groups + 1)))
    yield from overall[:most]
    # A group is shown whole or not at all.
    if (room := max(most // len(overall) - 1, 0)) and isinstance(spec, GroupSpec):
        shown = np.argsort(-state.members.counts, kind="stable")[:room]
        names, prefixes = _label_names(accumulator.dimensions, labels), spec.prefixes(state)
        each = [labels | {"group": prefixes[at][:-1]} | _by_dimension(names, state.keys[at]) for at in shown.tolist()]
        yield from _of_groups(spec.template, spec.template.take(state.members, shown), each)
    dropped = max(len(overall) - most, 0) + (groups - room) * len(overall)
    yield "dropped_series", "Series left out to stay within max_series.", labels, dropped


def _metrics(spec: Spec, state: Any, cells: list[Labels]) -> Iterator[Sample]:
    """Give the series of all cells of a state, each of which has its labels."""
    for labels, rows in zip(cells, spec.rows_read(state).tolist(), strict=True):
        yield "rows", "The rows behind the metrics.", labels, rows
    for key, result in spec.results(state).items():
        member, _, metric = key.rpartition("/")
        metric, _, k = metric.partition("@")
        own = {label: text for label, text in (("member", member), ("k", k)) if text}
        name = _snake_case(metric)
        # Prometheus keeps these endings for counters and histograms.
        if re.search(r"(^|_)(total|count|sum|bucket|created|info)$|^rows$", name):
            name += "_value"
        values = np.where(np.isnan(np.asarray(result.read(), float)), math.nan, result.values(len(cells)))
        for labels, value in zip(cells, values.tolist(), strict=True):
            yield name, f"The value of {metric}.", labels | own, value


def _snake_case(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower())


def _of_groups(spec: Spec, state: Any, cells: list[Labels]) -> Iterator[Sample]:
    """Groups have names of their own, so that no sum counts a row twice."""
    for name, text, labels, value in _metrics(spec, state, cells):
        yield f"group_{name}", f"{text[:-1]}, by group.", labels, value


def _label_names(dimensions: Iterable[str], taken: Labels) -> list[str]:
    names: list[str] = []
    for dimension in dimensions:
        name = _snake_case(dimension).strip("_")
        while not name[:1].isalpha() or name in _TAKEN_LABELS or name in names or name in taken:
            name = f"by_{name or len(names)}"
        names.append(name)
    return names


def _by_dimension(names: list[str], key: Any) -> Labels:
    return {name: "" if part is None else str(part) for name, part in zip(names, parts_of(key), strict=False)}


_MONITOR_TEXTS = {
    "window_end_timestamp_seconds": "When the window of these metrics ends.",
    "label_coverage_ratio": "The share of the window's predictions that have a label.",
    "label_delay_seconds": "The mean time that the window's labels took to come.",
    "predictions_total": "Predictions that were logged, without repeats.",
    "recent_predictions": "Predictions in the window that ends now, with or without a label.",
    "last_label_timestamp_seconds": "When a label last met its prediction.",
    "health_problem": "1 while the feed has this kind of problem.",
    "health_problem_groups": "The groups that have this kind of problem, where not all rows do.",
}


def _of_monitor(feed: Feed, last: int | None) -> Iterator[Value]:
    covered, present = None if last is None else feed.coverage(last), feed.spec.pane_of(feed.now())
    yield "window_end_timestamp_seconds", {}, covered.end.timestamp() if covered else math.nan
    yield "label_coverage_ratio", {}, covered.share if covered else math.nan
    yield "label_delay_seconds", {}, covered.mean_delay if covered else math.nan
    yield "predictions_total", {}, feed.view.predictions
    yield "recent_predictions", {}, feed.coverage(present).predictions
    yield "last_label_timestamp_seconds", {}, math.nan if feed.last_label is None else feed.last_label / SECOND
    found = {problem.kind: problem for problem in feed.problems}
    for kind in KINDS:
        yield "health_problem", {"kind": kind}, float(kind in found)
        if kind in found and found[kind].groups:
            yield "health_problem_groups", {"kind": kind}, len(found[kind].groups)


_SCORE_TEXTS = {
    "scores_window_end_timestamp_seconds": "When the window of the drift and the estimates ends.",
    "scored_rows": "The predictions behind the drift and the estimates.",
    **{f"drift_{measure}": f"The drift of the scores from the reference, by {measure}." for measure in MEASURES},
    **{
        f"estimated_{key}": f"An estimate of {key} from scores alone, if the model is still calibrated."
        for key in ESTIMATED_KEYS
    },
}


def _of_scores(feed: Feed, reference: Reference) -> Iterator[Value]:
    timeline = Scores(feed)
    last = timeline.window_to_judge(LEAST_SCORES).last
    scores = overall_of(timeline.window_ending(last))
    end = math.nan if last is None else timeline.period(last, last)[1].timestamp()
    yield "scores_window_end_timestamp_seconds", {}, end
    yield "scored_rows", {}, scores.count
    for measure, value in reference.drift(scores).items():
        yield f"drift_{measure}", {}, value if scores.count >= LEAST_SCORES else math.nan
    for key, value in estimates(reference, scores, feed.view).items():
        yield f"estimated_{key}", {}, value


_ALERT_TEXTS = {
    "alert_status": "1 for the status that the alert has, and 0 for the others.",
    "alert_groups_firing": "The groups that are at fault.",
    "alert_groups_unjudged": "The groups with traffic that could not be judged.",
    "alert_where": "1 for each of the simplest slices that explain the fault.",
    "alert_since_timestamp_seconds": "When the trouble most likely began, while the alert is firing.",
    "alert_window_end_timestamp_seconds": "When the window that was judged ends.",
}


def _of_alert(rule: Rule, source: Any) -> Iterator[Value]:
    verdict = rule._unattended(rule._findings, source).verdict()
    for status in STATUSES:
        yield "alert_status", {"status": status}, float(status == verdict.status)
    yield "alert_groups_firing", {}, len(verdict.groups)
    yield "alert_groups_unjudged", {}, len(verdict.unjudged)
    for place in [*dict.fromkeys(verdict.where)][:_MOST_PLACES]:
        yield "alert_where", {"where": place}, 1
    yield "alert_since_timestamp_seconds", {}, _seconds(verdict.since)
    yield "alert_window_end_timestamp_seconds", {}, _seconds(verdict.window and verdict.window[1])


def _seconds(moment: Any) -> float:
    """A Window that counts training steps has no times."""
    return moment.timestamp() if isinstance(moment, dt.datetime) else math.nan
