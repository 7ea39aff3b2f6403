"""A metric's settings freeze when its constructor returns, and must be all that it takes to make it again."""

import inspect
import json
from abc import ABCMeta
from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..errors import InputError

_DEEPEST = 4  # levels of attributes that are compared


class Frozen(ABCMeta):
    """The metaclass of metrics."""

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's, for `help` and editors, which would otherwise show that of `__call__`."""
        own = inspect.signature(MethodType(cls.__init__, cls))  # type: ignore[misc]
        if [*own.parameters] == ["settings", "reading"]:  # a RowMetric's, which takes its fields
            return own.replace(parameters=[*cls._fields.parameters.values(), own.parameters["reading"]])  # type: ignore[attr-defined]
        return own

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        metric = super().__call__(*arguments, **keywords)
        own = vars(metric)
        if not cls.__module__.startswith("streammetrics."):
            _check_reload(metric)
            # The caller may go on to change a list that it passed.
            own |= {name: deepcopy(value) for name, value in own.items() if _is_plain_data(value)}
        own["_is_frozen"] = True
        return metric


def _check_reload(metric: Any) -> None:
    kind, name = type(metric), type(metric).__name__
    if "_settings" not in vars(metric):
        raise TypeError(f"{name}.__init__ must call super().__init__ with its settings.")
    saved = {}
    for setting, value in metric._settings.items():
        try:
            saved[setting] = json.loads(json.dumps(value))
        except (TypeError, ValueError):
            problem = f"is {value!r}, which cannot be saved. Give numbers, strings, None, and lists or dicts of them."
            raise InputError(problem, setting) from None
    try:
        reloaded = type.__call__(kind, **saved)
    except TypeError as error:
        raise InputError(
            f"A saved {name} could not be loaded, which calls it with the settings {sorted(saved)}: {error}. "
            "Pass each argument of its constructor to super().__init__, under the same keyword."
        ) from None
    for attribute, value in vars(metric).items():
        if not _are_alike(value, vars(reloaded).get(attribute), _DEEPEST):
            raise InputError(
                f"{name}.{attribute} would be another after a reload, so two that differ in it would merge. Pass the "
                "argument that sets it to super().__init__, under the constructor's own keyword, as a JSON value."
            )


def _is_plain_data(value: Any) -> bool:
    if type(value) in (list, tuple, set, dict):
        return all(map(_is_plain_data, value.values() if type(value) is dict else value))
    return isinstance(value, np.ndarray | int | float | str | None)


def _are_alike(first: Any, second: Any, depth: int) -> bool:
    """Equality, by which tuples are lists, and objects without one of their own go by what they hold."""
    if first is second or not depth:
        return True
    if isinstance(first, list | tuple | np.ndarray) or hasattr(first, "tolist"):
        first, second = (side.tolist() if hasattr(side, "tolist") else side for side in (first, second))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(_are_alike(a, b, depth) for a, b in zip(first, second, strict=True))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_are_alike(first[key], second[key], depth - 1) for key in first)
    if isinstance(first, MethodType) and isinstance(second, MethodType):
        return first.__func__ is second.__func__
    if isinstance(first, FunctionType) and isinstance(second, FunctionType):
        held = [[cell.cell_contents for cell in side.__closure__ or ()] for side in (first, second)]
        return first.__code__ is second.__code__ and _are_alike(held[0], held[1], depth - 1)
    has_no_equality = not any("__eq__" in vars(base) for base in type(first).__mro__[:-1])
    if type(first) is type(second) and has_no_equality and not isinstance(first, type | np.ufunc):
        return _are_alike(getattr(first, "__dict__", {}), getattr(second, "__dict__", {}), depth - 1)
    return bool(np.all((first == second) | ((first != first) & (second != second))))
