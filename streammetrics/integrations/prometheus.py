"""A Monitor or any accumulator as Prometheus metrics."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..compose.group_by import GroupBy
from ..compose.rolling import Rolling
from ..core.accumulator import Accumulator
from ..errors import InputError, require
from ..inputs.settings import check_int
from ..internal import members_by_prefix, overall_of, results_of
from ..monitor import Monitor
from ..monitor.alerts.health import KINDS, Feed
from ..monitor.alerts.parts import WHOLE, current
from ..monitor.alerts.rule import Rule, named_rules
from ..monitor.alerts.unlabelled import LEAST_SCORES, Reference, Scores, distributions_of, threshold_of
from ..monitor.alerts.verdict import STATUSES

__all__ = ["Collector"]

Sample = tuple[str, str, dict[str, str], float]  # name, help, labels, value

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


class Collector:
    """Register it with a prometheus_client registry. Each scrape reads `source` afresh.

    A Window, Rolling or Monitor shows its current window. The metrics and groups take at most `max_series`
    series, and the groups with the most rows come first. `alerts` is a dict of name to alert, or a list.
    With a `reference`, a Monitor also shows the drift of its newest scores, and the metrics to expect of them.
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
        texts = {name: text for name, text, _, _ in self._capped(blank, math.inf)}
        if isinstance(blank, GroupBy):
            texts |= {name: text for name, text, _, _ in _of_group(blank.total(), {})}
        if isinstance(source, Monitor):
            texts |= dict(_STATS.values()) | _MONITOR_TEXTS
        if isinstance(source, Monitor) and self._reference:
            texts |= {name: text for name, text, _, _ in _of_scores(Feed(source._view()), self._reference)}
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
        source = Feed(self._source._view()) if isinstance(self._source, Monitor) else self._source
        if isinstance(source, Feed):
            # Until the default labels are in, the newest rows are the positives alone.
            last = source.window_to_judge(1).last if source.view.has_default_label else source.view.newest
            yield from self._capped(source.window_ending(last), self._max_series)
            yield from ((*_STATS[key], {}, count) for key, count in source.view.stats.items() if key in _STATS)
            for name, labels, value in _of_monitor(source, last):
                yield name, _MONITOR_TEXTS[name], labels, value
            yield from _of_scores(source, self._reference) if self._reference else ()
        else:
            yield from self._capped(current(source), self._max_series)
        for alert, rule in self._alerts.items():
            for name, labels, value in _of_alert(rule, source):
                yield name, _ALERT_TEXTS[name], {"alert": alert, **labels}, value

    @staticmethod
    def _capped(accumulator: Any, most: float) -> Iterator[Sample]:
        groups = _groups(accumulator) if isinstance(accumulator, GroupBy) else []
        overall = list(_metrics(accumulator.total() if isinstance(accumulator, GroupBy) else accumulator))
        most = int(min(most, len(overall) * (len(groups) + 1)))
        yield from overall[:most]
        # A group is shown whole or not at all.
        room = max(most // len(overall) - 1, 0)
        for member, labels in sorted(groups, key=lambda group: -group[0].count)[:room]:
            yield from _of_group(member, labels)
        dropped = max(len(overall) - most, 0) + max(len(groups) - room, 0) * len(overall)
        yield "dropped_series", "Series left out to stay within max_series.", {}, dropped


def _metrics(accumulator: Accumulator) -> Iterator[Sample]:
    yield "rows", "The rows behind the metrics.", {}, overall_of(accumulator).count
    for key, result in results_of(accumulator).items():
        member, _, metric = key.rpartition("/")
        metric, _, k = metric.partition("@")
        labels = {label: text for label, text in (("member", member), ("k", k)) if text}
        name = _snake_case(metric)
        # Prometheus keeps these endings for counters and histograms.
        if re.search(r"(^|_)(total|count|sum|bucket|created|info)$|^rows$", name):
            name += "_value"
        yield name, f"The value of {metric}.", labels, result.value() if result.is_defined() else math.nan


def _snake_case(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower())


def _of_group(member: Accumulator, labels: dict[str, str]) -> Iterator[Sample]:
    """Groups have names of their own, so that no sum counts a row twice."""
    for name, text, own, value in _metrics(member):
        yield f"group_{name}", f"{text[:-1]}, by group.", labels | own, value


def _groups(groups: GroupBy) -> list[tuple[Accumulator, dict[str, str]]]:
    """Each with its labels: `group`, and one for each named dimension."""
    names: list[str] = []
    for dimension in groups.dimensions:
        name = _snake_case(dimension).strip("_")
        while not name[:1].isalpha() or name in _TAKEN_LABELS or name in names:
            name = f"by_{name or len(names)}"
        names.append(name)
    labelled = []
    for (prefix, member), key in zip(members_by_prefix(groups), groups.keys(), strict=True):
        parts = ("" if part is None else str(part) for part in (key if isinstance(key, tuple) else (key,)))
        labelled.append((member, {"group": prefix[:-1], **dict(zip(names, parts, strict=False))}))
    return labelled


_MONITOR_TEXTS = {
    "window_end_timestamp_seconds": "When the window of these metrics ends.",
    "label_coverage_ratio": "The share of the window's predictions that have a label.",
    "label_delay_seconds": "The mean time that the window's labels took to come.",
    "predictions_total": "Predictions that were logged, without repeats.",
    "recent_predictions": "Predictions in the window that ends now, with or without a label.",
    "health_problem": "1 while the feed has this kind of problem.",
}


def _of_monitor(feed: Feed, last: int | None) -> Iterator[tuple[str, dict[str, str], float]]:
    covered, present = None if last is None else feed.coverage(last), feed.now() // feed.spec.step
    yield "window_end_timestamp_seconds", {}, covered.end.timestamp() if covered else math.nan
    yield "label_coverage_ratio", {}, covered.share if covered else math.nan
    yield "label_delay_seconds", {}, covered.mean_delay if covered else math.nan
    yield "predictions_total", {}, feed.view.predictions
    yield "recent_predictions", {}, feed.coverage(present).predictions
    found = {problem.kind for problem in feed.problems}
    for kind in KINDS:
        yield "health_problem", {"kind": kind}, float(kind in found)


def _of_scores(feed: Feed, reference: Reference) -> Iterator[Sample]:
    timeline = Scores(feed)
    last = timeline.window_to_judge(LEAST_SCORES).last
    scores = distributions_of(timeline.window_ending(last))[WHOLE]
    end = math.nan if last is None else timeline.period(last, last)[1].timestamp()
    yield "scores_window_end_timestamp_seconds", "When the window of the drift and the estimates ends.", {}, end
    yield "scored_rows", "The predictions behind the drift and the estimates.", {}, scores.count
    for measure, value in reference.drift(scores).items():
        yield f"drift_{measure}", f"The drift of the scores from the reference, by {measure}.", {}, value
    for key, value in reference.estimate(scores, threshold_of(feed.template)).items():
        yield (
            f"estimated_{key}",
            f"An estimate of {key} from scores alone, if the model is still calibrated.",
            {},
            value,
        )


_ALERT_TEXTS = {
    "alert_status": "1 for the status that the alert has, and 0 for the others.",
    "alert_groups_firing": "The groups that are at fault.",
    "alert_since_timestamp_seconds": "When the trouble most likely began, while the alert is firing.",
    "alert_window_end_timestamp_seconds": "When the window that was judged ends.",
}


def _of_alert(rule: Rule, source: Any) -> Iterator[tuple[str, dict[str, str], float]]:
    verdict = rule._unattended(rule._findings, source).verdict()
    for status in STATUSES:
        yield "alert_status", {"status": status}, float(status == verdict.status)
    yield "alert_groups_firing", {}, len(verdict.groups)
    yield "alert_since_timestamp_seconds", {}, verdict.since.timestamp() if verdict.since else math.nan
    yield "alert_window_end_timestamp_seconds", {}, verdict.window[1].timestamp() if verdict.window else math.nan
