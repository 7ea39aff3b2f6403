"""The settings that say how input is read, checked and in one canonical form."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, Literal, TypedDict

import numpy as np

from ..errors import InputError
from ..threads import cached
from .arrays.column import Array, is_float, is_number, plain
from .arrays.convert import to_lists

Label = int | str
Classes = int | Iterable[Any] | None
NanPolicy = Literal["raise", "omit", "wrong"]

DEFAULTS: dict[str, Any] = {
    "classes": None,
    "pos_label": None,
    "from_logits": False,
    "ignore": None,
    "nan_policy": "raise",
    "class_axis": -1,
    "one_hot": None,
}
# These decide which rows there are, so the members of a collection must agree on them.
SHARED = ("ignore", "nan_policy", "class_axis", "one_hot")


class ReadingSettings(TypedDict, total=False):
    """The keywords of every accumulator that reads one label a row."""

    pos_label: Any
    from_logits: bool
    ignore: Any
    nan_policy: NanPolicy
    class_axis: int
    one_hot: bool | None


def refuse(name: str, value: Any, wanted: str) -> InputError:
    return InputError(f"must be {wanted}, not {value!r}.", name)


def check_int(name: str, value: Any, least: float, most: float = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise refuse(name, value, f"a whole number from {least:,} to {most:,}")
    return int(value)


def check_float(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    number = scalar(value)
    if not (is_float(number) or (is_number(number) and is_label(number))) or not least <= number <= most:
        raise refuse(name, value, "a number" if least == -math.inf else f"a number from {least:g} to {most:g}")
    return float(number)


def checked_threshold(threshold: Any, from_logits: bool) -> float:
    """Refuse a threshold that is out of range.

    With logits a threshold is still a probability. Otherwise it is on the scores' own scale.
    """
    return (check_float("threshold", threshold, 0, 1) if from_logits else check_float("threshold", threshold)) + 0.0


def choice(name: str, value: Any, *options: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | None) or value not in options:
        raise refuse(name, value, f"{', '.join(map(repr, options[:-1]))} or {options[-1]!r}")
    return options[options.index(value)]


def scalar(value: Any) -> Any:
    return plain(value.item() if getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic) else value)


def is_label(value: Any) -> bool:
    return type(value) is str or (type(value) is int and -(2**63) <= value < 2**63)


def listed(labels: Any, most: int = 8) -> str:
    shown = ", ".join(map(repr, labels[:most]))
    return f"[{shown}]" if len(labels) <= most else f"[{shown}, ...] ({len(labels):,} in all)"


def _classes(given: Any) -> int | list[Label] | None:
    if isinstance(given, int | np.integer):
        return check_int("classes", given, 1)
    if isinstance(given, str | bytes | Set | Mapping) or not hasattr(to_lists(given), "__iter__"):
        raise refuse("classes", given, "a number of classes, or a sequence of labels in the order of the scores")
    labels = [scalar(label) for label in to_lists(given)]
    if not all(map(is_label, labels)) or len(set(map(type, labels))) != 1 or len(set(labels)) < len(labels):
        raise InputError(f"must be all strings or all integers, each given once, not {listed(labels)}.", "classes")
    return len(labels) if labels == list(range(len(labels))) else labels


def _ignored(given: Any) -> Any:
    ignore = scalar(given)
    if type(ignore) not in (type(None), float) and not is_label(ignore):
        raise refuse("ignore", given, "one number or string")
    return math.nan if ignore is None else ignore


def _pos_label(given: Any) -> Any:
    if not is_label(label := scalar(given)):
        raise refuse("pos_label", given, "a string or an integer")
    return label


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "classes": _classes,
    "pos_label": _pos_label,
    "from_logits": lambda given: choice("from_logits", given, False, True),
    "ignore": _ignored,
    "nan_policy": lambda given: choice("nan_policy", given, "raise", "omit", "wrong"),
    "class_axis": lambda given: check_int("class_axis", given, -32, 31),
    "one_hot": lambda given: choice("one_hot", given, None, False, True),
}


class InputOptions:
    """The reading settings of one accumulator. Those that it does not take have their defaults."""

    classes: int | list[Label] | None
    pos_label: Any
    from_logits: bool
    ignore: Any
    nan_policy: NanPolicy
    class_axis: int
    one_hot: bool | None

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.settings = DEFAULTS.copy()
        for name, value in given.items():
            if name in DEFAULTS and value is not DEFAULTS[name]:
                self.settings[name] = _CHECKS[name](value)
        vars(self).update(self.settings)
        if self.pos_label is not None and self.classes is not None and self.place(self.pos_label) < 0:
            raise refuse("pos_label", self.pos_label, f"one of the classes {listed(self.labels())}")
        self.key = repr([*self.settings.values()])  # accumulators with equal keys share one reading of a batch

    def labels(self, columns: int = 0) -> "range | list[Label]":
        """Return the classes. Where none were declared, those of so many score columns."""
        return self.classes if isinstance(self.classes, list) else range(self.classes or columns)

    @cached
    def _places(self) -> dict[Label, int]:
        return {label: place for place, label in enumerate(self.labels())}

    @cached
    def in_order(self) -> tuple[Array, Array]:
        """Declared integer classes, sorted, and the place of each."""
        labels = np.array(self.labels(), np.int64)
        return np.sort(labels), labels.argsort()

    def place(self, label: Any, columns: int = 0) -> int:
        """Return where a plain scalar stands in `labels(columns)`, or -1."""
        if isinstance(self.classes, list):
            return self._places.get(label, -1) if is_label(label) else -1
        return label if type(label) is int and 0 <= label < (self.classes or columns) else -1

    def positive(self) -> int:
        """Return the place of the positive class among two."""
        labels = self.labels(2)
        if len(labels) != 2:
            raise InputError(
                f"has one score a row, but there are {len(labels):,} classes. Give a score per class.",
                "y_pred",
            )
        if self.pos_label is None and set(labels) != {0, 1}:
            raise InputError(f"Pass pos_label= to say which of {listed(labels)} is the positive class.")
        place = self.place(1 if self.pos_label is None else self.pos_label, 2)
        if place < 0:
            raise InputError(
                f"With one score a row, pos_label={self.pos_label!r} also needs classes= with both labels."
            )
        return place
