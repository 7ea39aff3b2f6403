"""Predictions and labels as one number or text for each row, and back with the dtype that they came in.

The dtype matters: a float32 score meets a threshold, and gives its loss, as float32.
"""

import json
import struct
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import numpy as np

from ...inputs.arrays.column import BFLOAT16, Column
from ...inputs.arrays.convert import to_column, to_lists
from ...inputs.settings import is_label, scalar

# The other types are a dtype and a row's shape, such as "f4" (the bits, as an integer) or "f4 10" (base64).
PLAIN = ""  # an integer, a string or None, as it is
LISTS = "json"  # the rows of a ranking, whose lengths may differ
_WITH_UNIT = "unit and "  # before a type whose items are each a unit's seed, a space and JSON

_STRUCT_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}

Values = Column | list[Any]


def encoded(values: Values) -> tuple[str, list[Any]]:
    if isinstance(values, list):
        return LISTS, [json.dumps(jsonable(row)) for row in values]
    array = values.values
    if array.ndim == 1 and array.dtype.kind not in "fV":
        if values.names is not None:
            array = np.array([*map(_storable, values.names)], object)[array]
        elif array.dtype == np.uint64:
            array = np.array([*map(_storable, array.tolist())], object)
        elif array.dtype == bool:
            array = array.astype(np.int8)
        if values.masked is not None:
            array = array.astype(object)
            array[values.masked] = None
        return PLAIN, array.tolist()
    if values.names is not None or (values.masked is not None and array.dtype.kind != "f"):
        array = values.floats()
    elif values.masked is not None:
        array = np.where(values.masked, array.dtype.type(np.nan), array)
    name = "bf16" if array.dtype == BFLOAT16 else array.dtype.str[1:]
    bits = array.view(f"i{array.itemsize}")
    if array.ndim == 1:
        return name, bits.tolist()
    rows = bits.astype(f"<i{array.itemsize}", copy=False)
    return " ".join([name, *map(str, array.shape[1:])]), [b64encode(row.tobytes()).decode() for row in rows]


def decoded(type_: str, items: Sequence[Any]) -> Values:
    if type_ == LISTS:
        return [json.loads(item, object_hook=lambda judged: dict(judged["grades"])) for item in items]
    if type_ == PLAIN:
        try:
            return Column(np.frombuffer(_integers(items, 8), "<i8").astype(np.int64))
        except struct.error:
            return to_column(np.array(items, object), "")
    name, *shape = type_.split()
    dtype = BFLOAT16 if name == "bf16" else np.dtype(name)
    data = b"".join(map(b64decode, items)) if shape else _integers(items, dtype.itemsize)
    bits = np.frombuffer(data, f"<i{dtype.itemsize}")
    return Column(np.array(bits, f"i{dtype.itemsize}").view(dtype).reshape(len(items), *map(int, shape)))


def with_units(type_: str, items: Sequence[Any], seeds: Sequence[int]) -> tuple[str, list[str]]:
    """For a Jackknife, a prediction carries its unit along."""
    return _WITH_UNIT + type_, [f"{seed} {json.dumps(item)}" for seed, item in zip(seeds, items, strict=True)]


def without_units(type_: str, items: Sequence[Any]) -> tuple[str, Sequence[Any], list[int]]:
    if not type_.startswith(_WITH_UNIT):
        return type_, items, []
    seeds, texts = zip(*(item.split(" ", 1) for item in items), strict=True)
    return type_.removeprefix(_WITH_UNIT), json.loads(f"[{','.join(texts)}]"), [*map(int, seeds)]


def _integers(items: Sequence[Any], size: int) -> bytes:
    """Of so many bytes each, or `struct.error`. NumPy is slower, and would take floats and digits too."""
    return struct.pack(f"<{len(items)}{_STRUCT_CODES[size]}", *items)


def packed(items: Sequence[Any]) -> Sequence[Any]:
    """Items for JSON. Many integers become one text of their size and base64, since digits are slow."""
    for size in (1, 4, 8) if len(items) > 32 else ():
        with suppress(struct.error):
            return f"{size} {b64encode(_integers(items, size)).decode()}"
    return items


def unpacked(items: Sequence[Any]) -> Sequence[Any]:
    if isinstance(items, str):
        size, data = items.split()
        items = np.frombuffer(b64decode(data), f"<i{size}").tolist()
    return items


def is_constant(items: Sequence[Any]) -> bool:
    size = len(items)
    return size > 0 and items[0] == items[size // 2] == items[-1] and items.count(items[0]) == size


def same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether two pairs of type and item stand for equal values, as 1 and 1.0 do."""
    return first == second or _as_text(*first) == _as_text(*second)


def _as_text(type_: str, item: Any) -> str:
    type_, items, units = without_units(type_, [item])
    values = decoded(type_, items)
    if isinstance(values, Column):
        values = values.names or (values.floats() if type_.startswith("bf") else values.values).ravel().tolist()
    return json.dumps([jsonable(values[0] if type_ == LISTS else values), units])


def _storable(name: Any) -> Any:
    if type(name) is int and not is_label(name):
        return float(name)
    return name if isinstance(name, int | float | str | None) else repr(name)  # only a dropped row has these


def jsonable(row: Any) -> Any:
    if isinstance(row, Mapping):  # JSON would make strings of its keys
        return {"grades": sorted(map(jsonable, row.items()), key=repr)}
    if isinstance(row, Set):
        return sorted(map(jsonable, row), key=repr)
    row = to_lists(row)
    return [*map(jsonable, row)] if isinstance(row, list | tuple | range) else _storable(scalar(row))
