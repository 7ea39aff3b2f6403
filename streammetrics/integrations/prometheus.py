"""A Monitor or any accumulator as Prometheus metrics."""

import math
import re
from collections.abc import Iterator
from typing import Any

from ..compose.group_by import GroupBy
from ..compose.rolling import Rolling
from ..core.accumulator import Accumulator
from ..errors import InputError, require
from ..inputs.settings import whole
from ..monitor import Monitor
from ..monitor.alert import current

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
}


class Collector:
    """Register it with a prometheus_client registry. Each scrape reads `source` afresh.

    A Window, Rolling or Monitor shows its current window. The metrics and groups take at most `max_series`
    series, and the groups with the most rows come first.
    """

    def __init__(
        self, source: Accumulator | Rolling | Monitor, *, namespace: str = "streammetrics", max_series: int = 1000
    ) -> None:
        if not isinstance(source, Accumulator | Rolling | Monitor):
            raise InputError(f"must be an accumulator or a Monitor, not a {type(source).__name__}.", "source")
        if not isinstance(namespace, str) or not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", namespace):
            raise InputError(f"is {namespace!r}. Give letters, digits and _, with no digit first.", "namespace")
        self._core = require("prometheus_client.core", "prometheus")
        self._source, self._namespace, self._max_series = source, namespace, whole("max_series", max_series, 1)

    def collect(self) -> Iterator[Any]:
        families: dict[str, Any] = {}
        for name, text, labels, value in self._samples():
            full = f"{self._namespace}_{name}"
            if name not in families:
                kind = self._core.CounterMetricFamily if name.endswith("_total") else self._core.GaugeMetricFamily
                families[name] = kind(full, text)
            encodable = {label: text.encode(errors="backslashreplace").decode() for label, text in labels.items()}
            families[name].add_sample(full, encodable, value)
        return iter(families.values())

    def _samples(self) -> Iterator[Sample]:
        if not isinstance(self._source, Monitor):
            yield from self._capped(current(self._source))
            return
        accumulator, covered = self._source._current()
        yield from self._capped(accumulator)
        for key, count in self._source.stats().items():
            yield *_STATS[key], {}, count
        end, share, delay = (covered.end.timestamp(), covered.share, covered.mean_delay) if covered else [math.nan] * 3
        yield "window_end_timestamp_seconds", "When the window of these metrics ends.", {}, end
        yield "label_coverage_ratio", "The share of the window's predictions that have a label.", {}, share
        yield "label_delay_seconds", "The mean time that the window's labels took to come.", {}, delay

    def _capped(self, accumulator: Any) -> Iterator[Sample]:
        groups = accumulator._prefixed() if isinstance(accumulator, GroupBy) else {}
        overall = list(_metrics(accumulator.total() if isinstance(accumulator, GroupBy) else accumulator))
        yield from overall[: self._max_series]
        # A group is shown whole or not at all. Groups have names of their own, so that no sum counts a row twice.
        room = max(self._max_series // len(overall) - 1, 0)
        for prefix in sorted(groups, key=lambda prefix: -groups[prefix].count)[:room]:
            for name, text, labels, value in _metrics(groups[prefix]):
                yield f"group_{name}", f"{text[:-1]}, by group.", {"group": prefix[:-1], **labels}, value
        dropped = max(len(overall) - self._max_series, 0) + max(len(groups) - room, 0) * len(overall)
        yield "dropped_series", "Series left out to stay within max_series.", {}, dropped


def _metrics(accumulator: Accumulator) -> Iterator[Sample]:
    yield "rows", "The rows behind the metrics.", {}, accumulator._overall().count
    undefined = accumulator.compute(zero_division=math.nan)
    for key, value in accumulator.compute().items():
        member, _, metric = key.rpartition("/")
        metric, _, k = metric.partition("@")
        labels = {label: text for label, text in (("member", member), ("k", k)) if text}
        name = re.sub(r"[^a-z0-9]+", "_", metric.lower())
        # Prometheus keeps these endings for counters and histograms.
        name += "_value" * bool(re.search(r"(^|_)(total|count|sum|bucket|created|info)$|^rows$", name))
        yield name, f"The value of {metric}.", labels, math.nan if math.isnan(undefined[key]) else value
