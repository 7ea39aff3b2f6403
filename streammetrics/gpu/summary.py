"""A summary is a batch whose class scores are reduced to a few numbers a row, by a pure function that can be traced.

It is made of dicts, which every library takes for a pytree: `{header: {"given": ..., "reduced": ...}}`. The header is
text, so it stays outside the trace. Each array has the rows' axes first, so it can be stacked and sharded like them.
"""

import hashlib
import json
import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.arrays.convert import to_column
from ..inputs.classes.layout import Shape, layout_of
from ..inputs.roles import Role
from . import device, jax_arrays
from .class_scores import blockwise, listed_columns, named, of_shares, plan_for
from .compiling import constant, is_compiling
from .device_batch import has_remote
from .records import Request
from .reduction import Declared
from .scan import Scanner, cast, namespace, placed_like

Summary = dict[str, Any]

_MARK = "streammetrics summary "
FOR_ROWS = ("sample_weight", "by", "time", "unit", "ids", "group_sizes")  # these do not show the shape of a batch


class SummaryHeader(NamedTuple):
    made_for: str  # the metrics, and a digest of their settings
    lead: str  # the argument whose axes show whether summaries were stacked
    ndim: int | None  # of that argument in one batch. None if it is no array
    classes: int = 0  # of the scores that the summary stands for, or 0 if it holds them
    class_axis: int = -1


class _Recipe(NamedTuple):
    """How to reduce scores of some shape. It is made of constants, for torch.compile and for JAX's cache."""

    ndim: int  # of the scores, without any last axes of length 1
    axis: int
    class_axis: int
    is_one_hot: bool
    keeps_scores: bool
    ignore: Any
    # For each pass, its Request, and a list of integer classes as `InputOptions.in_order` gives it.
    passes: tuple[tuple[tuple[bool, ...], tuple[tuple[int, ...], ...]], ...]


class Summarized(dict[str, Any]):
    """The arguments that a summary holds. One that it stands for is its first result, which has the rows' shape."""

    def __init__(self, arguments: Mapping[str, Any], header: SummaryHeader, reduced: Mapping[str, Any]) -> None:
        super().__init__(arguments)
        self.header, self.reduced = header, reduced

    def renamed(self, arguments: Mapping[str, Any]) -> "Summarized":
        """Return it with these arguments, among which its own may have other names."""
        lead = next(name for name, value in arguments.items() if value is self[self.header.lead])
        return Summarized(arguments, self.header._replace(lead=lead), self.reduced)


def is_summary(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and str(next(iter(value))).startswith(_MARK)


def summarize(given: dict[str, Any], recipe_of: Callable[..., Any]) -> Summary:
    """`recipe_of` is `recipe_for`, with the metrics filled in."""
    header, held, reduced = _parts(given if is_compiling() else _with_arrays(given), recipe_of)
    return {_header_text(*header): {"given": mapped(held, _snapshot), "reduced": reduced}}


def summarized(arguments: dict[str, Any], metrics: Sequence[Declared]) -> Summarized:
    """Return the named arguments of an update as if they had come in a summary."""
    header, held, reduced = _parts(_with_arrays(arguments), lambda *shapes: recipe_for(metrics, *shapes))
    return _with_stand_ins(held, SummaryHeader(*header), reduced)


def unpacked(summary: Summary, metrics: Sequence[Declared]) -> Summarized:
    ((text, contents),) = summary.items()
    header = SummaryHeader(*json.loads(text.removeprefix(_MARK)))
    if header.made_for != (own := _signature(metrics)):
        names, own_names = header.made_for.rpartition(" ")[0], own.rpartition(" ")[0]
        other = f"{names} with other settings" if names == own_names else f"{names}, and not for {own_names}"
        raise InputError(f"This summary was made for {other}. Make it with this accumulator's own summarize().")
    return _with_stand_ins(contents["given"], header, contents["reduced"])


def _with_stand_ins(held: Mapping[str, Any], header: SummaryHeader, reduced: Mapping[str, Any]) -> Summarized:
    stand_ins = dict.fromkeys(("y_true", "y_pred") if header.classes else (), reduced.get("y_pred/0/order"))
    return Summarized({**stand_ins, **held}, header, reduced)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each array of nested arguments. Unlike a dict, an OrderedDict keeps its order through JAX."""
    if isinstance(value, dict):
        return OrderedDict([(name, mapped(part, change)) for name, part in value.items()])
    return tuple([mapped(part, change) for part in value]) if type(value) is tuple else change(value)


def _parts(given: dict[str, Any], recipe_of: Callable[..., Any]) -> tuple[tuple[Any, ...], dict[str, Any], Summary]:
    """Return the fields of the header, the arguments that are held as they are, and the results."""
    leads = [name for name in given if name not in FOR_ROWS]
    if not leads:
        raise TypeError("summarize() needs a batch, in the arguments that update() takes.")
    truth, pred = given.get("y_true", ()), given.get("y_pred", ())
    shapes: tuple[Any, ...] = ()
    if _is_array(truth) and _is_array(pred) and "float" in str(pred.dtype) and given.get("group_sizes") is None:
        shapes = (
            _stand_in_shapes(truth.shape, pred.shape) if is_compiling() else (tuple(truth.shape), tuple(pred.shape))
        )
    made_for, found = recipe_of(*shapes)
    if found is None:
        lead = given[leads[0]]
        ndim = lead.ndim if _is_array(lead) else 0 if isinstance(lead, int | float) else None
        return (made_for, leads[0], ndim), given, {}
    recipe = _Recipe(*found)
    reduced = _reduced(truth, pred, recipe)
    if recipe.keeps_scores:
        return (made_for, "y_true", truth.ndim), given, reduced
    held = {name: value for name, value in given.items() if name not in ("y_true", "y_pred")}
    if not recipe.is_one_hot:
        held["y_true"] = truth.reshape(reduced["y_pred/0/order"].shape[:-1])
    ndim = recipe.ndim if recipe.is_one_hot else recipe.ndim - 1
    return (made_for, "y_true", ndim, operator.index(pred.shape[recipe.axis]), recipe.class_axis), held, reduced


@constant
def _header_text(*fields: Any) -> str:
    return _MARK + json.dumps(fields)


def _is_array(value: Any) -> bool:
    is_tensor = "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
    return is_tensor or (type(value) is np.ndarray and value.dtype.kind in "biufV") or jax_arrays.is_array(value)


def _with_arrays(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments with plain tensors, and with lists of plain numbers as arrays."""
    # Series that stay together keep their indexes, which the update compares.
    has_one_column = sum(getattr(value, "ndim", 0) > 0 and not _is_array(value) for value in given.values()) == 1
    converted = dict(given)
    for name, value in given.items():
        if _is_array(value):
            converted[name] = device.dense(value, name) if hasattr(value, "detach") else value
        elif (type(value) is list and not has_remote(value)) or (has_one_column and getattr(value, "ndim", 0) == 1):
            with suppress(InputError):  # it is for the update to judge
                column = to_column(value, name)
                if column.names is None and column.masked is None and column.values.dtype.kind in "biuf":
                    converted[name] = column.values
    return converted


def _snapshot(value: Any) -> Any:
    """Return a value that keeps no graph, and does not change when the caller writes to its own array."""
    if type(value) is list:
        return [*map(_snapshot, value)]
    if _is_array(value) and hasattr(value, "detach"):
        return value.detach().clone()
    return value.copy() if isinstance(value, np.ndarray) else value


def _stand_in_shapes(truth: Any, pred: Any) -> tuple[Shape, Shape]:
    """Return constant shapes that are read as these are, so that torch.compile can keep the real lengths symbolic."""
    lengths = [*truth, *pred]
    stand_ins: list[int] = []
    for at, length in enumerate(lengths):
        stand_in = at + 3
        for known, other in [(0, 0), (1, 1), (2, 2), *zip(stand_ins, lengths, strict=False)]:
            if length == other:
                stand_in = known
                break
        stand_ins.append(stand_in)
    return tuple(stand_ins[: len(truth)]), tuple(stand_ins[len(truth) :])


def _signature(metrics: Sequence[Declared]) -> str:
    settings = json.dumps([metric.settings for metric in metrics], sort_keys=True, default=repr)
    return f"{', '.join([one.kind.__name__ for one in metrics])} {hashlib.sha256(settings.encode()).hexdigest()[:16]}"


def recipe_for(metrics: Sequence[Declared], *shapes: Shape) -> tuple[str, tuple[Any, ...] | None]:
    """Return the metrics' signature, and a `_Recipe`'s fields if they can do with a reduction of such float scores."""
    if not shapes or 0 in shapes[1]:
        return _signature(metrics), None
    truth, pred = shapes
    if (plan := plan_for(metrics, truth, pred)) is None or plan.layout.pred != pred[: len(plan.layout.pred)]:
        for metric in metrics:
            if metric.roles.get("y_true") is Role.LABEL and metric.needs and "outcomes" not in metric.needs:
                layout_of(truth, pred, metric.reading, True)  # refuses shapes that no reading fits
        return _signature(metrics), None
    passes, first, layout = [], plan.passes[0].readings[0], plan.layout
    for (reading, *_), request, _ in plan.passes:
        is_listed = isinstance(reading.classes, list) and isinstance(reading.classes[0], int)
        passes.append((tuple(request), tuple(tuple(part.tolist()) for part in reading.in_order) if is_listed else ()))
    how = layout.kind == "one-hot", not plan.replaces, first.ignore, tuple(passes)
    return _signature(metrics), (len(layout.pred), layout.axis, first.class_axis, *how)


def _reduced(truth: Any, pred: Any, recipe: _Recipe) -> Summary:
    if is_compiling():
        return _reduce(truth.detach(), pred.detach(), recipe, Scanner())
    if hasattr(pred, "detach"):
        truth = device.moved(truth, pred) if hasattr(truth, "detach") else device.uploaded(np.asarray(truth), pred)
        is_mapped = sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(pred)  # no kernel can read it
        return _reduce(truth, pred, recipe, Scanner(exact=True) if is_mapped else blockwise())
    truth = truth.numpy(force=True) if hasattr(truth, "detach") else truth
    if type(pred) is np.ndarray is type(truth):
        with np.errstate(all="ignore"):
            return _reduce(truth, pred, recipe, Scanner(exact=True))
    # Inside the user's step, sums in 64-bit integers would cost more than all the rest.
    exact = not jax_arrays.is_traced(pred) and not jax_arrays.is_traced(truth)
    with sys.modules["jax"].enable_x64(True) if exact else nullcontext():
        reduced: Summary = _jitted()(truth, pred, recipe, Scanner(exact))
    return reduced


@cache
def _jitted() -> Any:
    jax = sys.modules["jax"]

    def summarize_scores(truth: Any, pred: Any, recipe: _Recipe, scanner: Scanner) -> Summary:
        # Without the barrier, each reduction may work the scores out anew, and round them in its own way.
        truth, pred = jax.lax.optimization_barrier(jax.lax.stop_gradient((truth, pred)))
        return _reduce(truth, pred, recipe, scanner)

    return jax.jit(summarize_scores, static_argnums=(2, 3))


def _moved(array: Any, source: int, destination: int) -> Any:
    """torch.vmap knows `moveaxis` only under torch's own name."""
    move = array.movedim if hasattr(array, "movedim") else partial(namespace(array).moveaxis, array)
    return move(source, destination)


_tables: dict[Any, Any] = {}


def _table(values: tuple[int, ...], beside: Any) -> Any:
    """Return constants as an array. One on a GPU is kept, since a CUDA graph can neither upload it nor own it."""
    if is_compiling() or not device.is_remote(beside):
        return namespace(beside).asarray(values, **placed_like(beside))
    if (key := (values, beside.device)) not in _tables:
        _tables[key] = device.uploaded(np.array(values), beside)
    return _tables[key]


def _reduce(truth: Any, pred: Any, recipe: _Recipe, scanner: Scanner) -> Summary:
    shape = pred.shape[: recipe.ndim]
    scores = _moved(pred.reshape(shape), recipe.axis, -1)
    rows, requests = scores.shape[:-1], [Request(*request) for request, _ in recipe.passes]
    if recipe.is_one_hot:
        results = of_shares(scanner, _moved(truth.reshape(shape), recipe.axis, -1), scores, requests, recipe.ignore)
    else:
        results = {}
        for at, (_, in_order) in enumerate(recipe.passes):
            labels, skip = truth.reshape(rows), None
            if in_order:
                ordered, places = [_table(part, pred) for part in in_order]
                labels = listed_columns(cast(labels, ordered.dtype), ordered, places)
            elif isinstance(recipe.ignore, int) and len(recipe.passes) == 1:
                skip = recipe.ignore
            results.update(named(("y_pred", at), scanner.scan(scores, labels, skip, requests[at])))
    return {
        f"{argument}/{at}/{name}": _moved(found.reshape((len(found), *rows)), 0, -1)
        for (argument, at, name), found in results.items()
    }
