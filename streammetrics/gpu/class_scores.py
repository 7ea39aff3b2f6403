"""Class scores against one true label a row: a pass on the device leaves a few numbers a row, or just counts."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import Array, Column
from ..inputs.arrays.convert import to_column
from ..inputs.batch import Batch
from ..inputs.classes.layout import Layout, Shape, classes_last, layout_of
from ..inputs.roles import Role
from ..inputs.settings import InputOptions
from ..kernels.limits import MISSING
from . import device, launch
from .counts import ClassTable
from .records import Records, Request
from .reduced_scores import ReducedScores, judged_probabilities
from .reduction import COUNTED, Counted, Declared, Queued, placeholder
from .scan import Scanner, namespace, placed_like

MANY_ROWS = 1 << 15  # from here on counting on the device repays its launches, if cells are fewer than rows
_SKIPPED = -2  # in the place of an ignored row's column
_LABEL_TYPES = {f"torch.{name}" for name in ("int64", "int32", "int16", "int8", "uint8")}


class _Pass(NamedTuple):
    """One pass over the scores, which serves all these readings."""

    readings: list[InputOptions]
    request: Request
    ranks: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """It follows from the metrics and the shapes, and is the host's half for a batch whose rows cross."""

    layout: Layout
    truth: Shape
    pred: Shape
    passes: list[_Pass]
    replaces: frozenset[str]
    joins: bool
    can_count: bool

    def finish(self, batch: Batch, arrays: Mapping[Hashable, Any], batches: int) -> None:
        layout, given = self.layout, {"y_true": self.truth, "y_pred": self.pred}
        for argument in self.replaces:
            batch.arguments[argument] = placeholder((batches * given[argument][0], *given[argument][1:]))
        self.hand_over(batch, arrays, batches * math.prod(layout.rows), batches)

    def hand_over(self, batch: Batch, arrays: Mapping[Hashable, Any], rows: int, batches: int) -> None:
        """Put the results for all the rows of so many batches where the metrics will look for them."""
        layout = self.layout
        shape = rows, layout.pred[layout.axis]
        for argument in ("y_pred", "y_true") if layout.kind == "one-hot" else ("y_pred",):
            whole = None if self.replaces else classes_last(batch.column(argument), layout.pred, layout.axis)
            for at, one in enumerate(self.passes):
                prefix = (argument, at if argument == "y_pred" else 0)
                found = {name: arrays[*prefix, name] for name in _RESULTS if (*prefix, name) in arrays}
                reduced = ReducedScores(found, shape, argument, whole, batches)
                batch.reduced |= {(reading.key, argument): reduced for reading in one.readings}


_RESULTS = ("order", "terms", "soft loss", "padding")


@dataclass(frozen=True)
class _Counting:
    """The host's half for a batch that was counted."""

    plan: Plan
    replaces = frozenset({"y_true", "y_pred"})
    joins = True

    def finish(self, batch: Batch, arrays: Mapping[Hashable, Any], batches: int) -> None:
        layout, (only,) = self.plan.layout, self.plan.passes
        classes = layout.pred[layout.axis]
        table = ClassTable(arrays["tables"], math.prod(layout.rows), classes)
        if (first_bad_row := table.first_bad_row()) is not None:
            row, label, verdict, evidence = first_bad_row
        elif table.size:
            row, (label, verdict), evidence = 0, divmod(int(table.pairs.argmax()), classes), 0.0
        else:  # every row was dropped, but the number of columns must still be right
            ignore = only.readings[0].ignore
            row, label, verdict, evidence = 0, ignore if isinstance(ignore, int) else 0, MISSING, 0.0
        batch.arguments |= {"y_true": np.array(label), "y_pred": placeholder((classes,))}
        found = {"order": np.array([[verdict], [0]], np.int32), "terms": np.array([[evidence]])}
        if only.request.logits:
            found["are probabilities"] = judged_probabilities(arrays["likeness"][0], table.sizes)
        batch.reduced |= {
            (reading.key, "y_pred"): ReducedScores(found, (classes,), "y_pred") for reading in only.readings
        }
        batch.reduced[COUNTED] = Counted(table, table.size, table.omitted, row)


_plans: dict[Hashable, tuple[Any, Plan | None]] = {}
_MOST_PLANS = 256


def plan_for(metrics: Sequence[Declared], truth: Shape, pred: Shape) -> Plan | None:
    key = id(metrics), truth, pred
    if (known := _plans.get(key)) is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        known = _plans[key] = metrics, _new_plan(metrics, truth, pred)  # kept, so that its id stays its own
    return known[1]


def _new_plan(leaves: Sequence[Declared], truth: Shape, pred: Shape) -> Plan | None:
    metrics = [metric for metric in leaves if "y_pred" in metric.roles]
    layouts = [_layout(metric, truth, pred) for metric in metrics]
    if (layout := next(filter(None, layouts), None)) is None:
        return None
    served = [metric for metric, own in zip(metrics, layouts, strict=True) if own == layout]
    classes, rows = layout.pred[layout.axis], math.prod(layout.rows)
    # A threshold is compared with the scores themselves.
    whole = len(served) < len(metrics) or (
        classes == 2 and any(m.settings.get("threshold") is not None for m in served)
    )
    replaces = frozenset(() if whole else ("y_pred", "y_true") if layout.kind == "one-hot" else ("y_pred",))
    passes, has_labels = _passes(served, metrics), layout.kind == "class scores"
    joins = has_labels and not whole and layout.axis != 0 and layout.rows[0] > 1
    # A vector of labels may be one row, as a sentence's tags are, but not for a metric that can count them.
    joins = joins and (len(layout.rows) > 1 or all(metric.takes_counts for metric in metrics))
    can_count = has_labels and not whole and len(passes) == 1 and max(MANY_ROWS, classes * classes) <= rows < 2**31
    can_count &= all(metric.takes_counts and not isinstance(metric.reading.classes, list) for metric in leaves)
    return Plan(layout, truth, pred, passes, replaces, joins, can_count)


def _layout(metric: Declared, truth: Shape, pred: Shape) -> Layout | None:
    """None unless the metric reads these as class scores, and needs only what a pass gives."""
    if metric.needs is None or "outcomes" in metric.needs or metric.roles["y_pred"] is Role.IDS:
        return None
    try:
        layout = layout_of(truth, pred, metric.reading, False)
    except InputError:  # the host decides whether that is an error
        return None
    return None if layout.kind == "one value" else layout


def _passes(served: list[Declared], metrics: list[Declared]) -> list[_Pass]:
    """Readings share a pass unless they would judge a row differently."""
    losses = {metric.reading.key for metric in metrics if metric.reads_loss}
    any_logits = any(metric.reading.from_logits for metric in served)
    groups: dict[Hashable, list[Declared]] = {}
    for metric in served:
        reading = metric.reading
        # Order alone takes a score of +inf. But where logits refuse it, they refuse the batch for all.
        logits = reading.from_logits or (any_logits and reading.nan_policy == "raise" and reading.key not in losses)
        listed = tuple(reading.classes) if isinstance(reading.classes, list) else None
        groups.setdefault((logits, listed, repr(reading.ignore)), []).append(metric)
    passes = []
    for key, group in groups.items():
        needs = {need for metric in group for need in metric.needs or ()}
        loss = "calibration" in needs or any(metric.reading.key in losses for metric in group)
        request = Request(key[0], loss, "calibration" in needs, "rank_counts" in needs)  # type: ignore[index]
        passes.append(_Pass([*{m.reading.key: m.reading for m in group}.values()], request, "rank" in needs))
    return passes


@lru_cache(1)
def _plain() -> Any:
    return import_module(".plain", __package__)


@lru_cache(1)
def blockwise() -> Scanner:
    scanner: Scanner = _plain().Blockwise(exact=True)
    return scanner


def queue(metrics: Sequence[Declared], truth: Any, pred: Any, truth_is_remote: bool, may_count: bool) -> Queued | None:
    """`pred` holds floats on a device. None if no metric reads it as class scores."""
    try:
        truth = truth if truth_is_remote else to_column(truth, "y_true")
    except InputError:
        return None
    plan = plan_for(metrics, tuple(truth.shape if truth_is_remote else truth.values.shape), tuple(pred.shape))
    if plan is None or (plan.layout.kind == "one-hot" and not truth_is_remote):
        return None
    layout, results, scanner = plan.layout, dict[Hashable, Any](), blockwise()
    scores = _classes_last(pred, layout)
    if layout.kind == "one-hot":
        target, requests = _classes_last(device.moved(truth, pred), layout), [one.request for one in plan.passes]
        return plan, of_shares(scanner, target, scores, requests, plan.passes[0].readings[0].ignore)
    for at, (readings, request, ranks) in enumerate(plan.passes):
        labels, skip = true_columns(truth, readings[0], scores)
        records = scanner.scan(scores, labels, skip, request)
        if may_count and plan.can_count and truth_is_remote and str(truth.dtype) in _LABEL_TYPES and pred.itemsize <= 4:
            how = labels, records, scores.shape[-1], skip, readings[0].nan_policy == "omit", ranks
            table = launch.count(*how)
            results["tables"] = (_plain().count(*how) if table is None else table)[:, None]
            if request.logits:
                results["likeness"] = records.order[-1:].amin(1, True)
            return _Counting(plan), results
        results |= named(("y_pred", at), records)
    return plan, results


def of_shares(scanner: Scanner, target: Any, scores: Any, requests: Sequence[Request], ignore: Any) -> dict[Any, Any]:
    """Return the results for one-hot or soft truth."""
    xp = namespace(scores)
    nowhere = xp.zeros(scores.shape[:-1], dtype=xp.int32, **placed_like(scores))
    checked = scanner.scan(target, nowhere, None, Request(loss=True))
    results = named(("y_true", 0), checked)
    if isinstance(ignore, int | float):
        results["y_true", 0, "padding"] = scanner.all_equal(target, ignore)
    for at, request in enumerate(requests):
        results.update(named(("y_pred", at), scanner.scan(scores, checked.order[0], None, request)))
        if request.loss:
            results["y_pred", at, "soft loss"] = scanner.soft_loss(scores, target, request.logits)
    return results


def named(prefix: tuple[str, int], records: Records) -> dict[Hashable, Any]:
    both = ("order", records.order), ("terms", records.terms)
    return {(*prefix, name): found for name, found in both if found is not None}


def _classes_last(tensor: Any, layout: Layout) -> Any:
    tensor = tensor if tensor.ndim == len(layout.pred) else tensor.view(layout.pred)
    return tensor if layout.axis == tensor.ndim - 1 else tensor.movedim(layout.axis, -1)


def true_columns(truth: Any, reading: InputOptions, scores: Any) -> tuple[Any, int | None]:
    """Return each row's true column, and the value that marks an ignored row. An unknown label may get any column."""
    if isinstance(truth, Column):
        return device.uploaded(_host_columns(truth.flat(), reading, scores.shape[-1]), scores), _SKIPPED
    labels, ignore = device.moved(truth, scores), reading.ignore if type(reading.ignore) is int else None
    labels = (labels if str(labels.dtype) in _LABEL_TYPES else labels.long()).contiguous()
    if not isinstance(reading.classes, list) or isinstance(reading.classes[0], str):
        return labels, ignore
    labels = labels.long()
    columns = listed_columns(labels, *(device.uploaded(array, scores) for array in reading.in_order))
    return (columns if ignore is None else columns.masked_fill(labels == ignore, _SKIPPED)), _SKIPPED


def listed_columns(labels: Any, ordered: Any, places: Any) -> Any:
    """Return the column of each label among a list of integer classes, given as `InputOptions.in_order`."""
    xp = namespace(ordered)
    return places[xp.clip(xp.searchsorted(ordered, labels), None, len(places) - 1)]


def _host_columns(truth: Column, reading: InputOptions, classes: int) -> Array:
    if truth.names is not None:
        columns = np.array([reading.place(name, classes) for name in truth.names], np.int64)[truth.values]
    else:
        with np.errstate(invalid="ignore"):
            columns = (truth.floats() if truth.values.dtype.kind == "V" else truth.values).astype(np.int64)
        if isinstance(reading.classes, list) and isinstance(reading.classes[0], int):
            columns = listed_columns(columns, *reading.in_order)
    columns, ignored = np.clip(columns, 0, classes - 1), truth.equal_to(reading.ignore)
    return columns if ignored is None else np.where(ignored, _SKIPPED, columns)
