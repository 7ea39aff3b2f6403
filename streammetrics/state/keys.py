"""The keys of groups, panes or buckets, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .format import Reader, Writer, check
from .segments import Array, ascending, compacted, distinct, joined, same


@dataclass(slots=True, eq=False)
class Keys:
    """Key i has the value `values[d][codes[d][i]]` in dimension d.

    A dimension's values are distinct and sorted, with None last, so codes sort as keys do. Some may be unused.
    """

    values: tuple[Array, ...] = ()  # int64, or objects
    codes: tuple[Array, ...] = ()
    are_tuples: bool = False

    @classmethod
    def of(cls, keys: Sequence[Any]) -> "Keys":
        """Take plain values, or tuples of them."""
        if not len(keys):
            return cls()
        are_tuples = isinstance(keys[0], tuple)
        values, codes = zip(*map(_coded, zip(*keys, strict=True) if are_tuples else [keys]), strict=True)
        return cls(values, codes, are_tuples)

    @classmethod
    def of_sorted(cls, integers: Array) -> "Keys":
        return cls((integers,), (np.arange(len(integers)),))

    def __len__(self) -> int:
        return len(self.codes[0]) if self.codes else 0

    def column(self, dimension: int = 0) -> Array:
        return np.asarray(self.values[dimension][self.codes[dimension]]) if self.codes else np.empty(0, np.int64)

    def tolist(self) -> list[Any]:
        columns = [self.column(dimension).tolist() for dimension in range(len(self.codes))]
        return list(zip(*columns, strict=True)) if self.are_tuples else columns[0] if columns else []

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, at: int) -> Any:
        parts = tuple(values.item(codes[at]) for values, codes in zip(self.values, self.codes, strict=True))
        return parts if self.are_tuples else parts[0]

    @property
    def nbytes(self) -> int:
        return 8 * len(self) * len(self.codes)

    def take(self, places: Array) -> "Keys":
        if not len(places):
            return Keys()
        taken = Keys(self.values, tuple(codes[places] for codes in self.codes), self.are_tuples)
        return taken.pruned() if max(map(len, self.values)) > len(places) else taken

    def pruned(self) -> "Keys":
        """Return the same keys without the values that none of them has."""
        found = [compacted(codes, len(values)) for values, codes in zip(self.values, self.codes, strict=True)]
        values = tuple(values[used] for values, (_, used) in zip(self.values, found, strict=True))
        return Keys(values, tuple(codes for codes, _ in found), self.are_tuples)

    def picked(self, dimensions: Sequence[int]) -> "Keys":
        """Return the keys in just these dimensions."""
        values, codes = (tuple(columns[at] for at in dimensions) for columns in (self.values, self.codes))
        return Keys(values, codes, len(dimensions) > 1)

    def find(self, key: Any) -> int | None:
        """Return the place of a key, where they are sorted and distinct."""
        parts, start, stop = key if isinstance(key, tuple) else (key,), 0, len(self)
        if isinstance(key, tuple) != self.are_tuples or len(parts) != len(self.codes):
            return None
        for part, values, codes in zip(parts, self.values, self.codes, strict=True):
            if (code := _place(values, part)) is None:
                return None
            start, stop = (start + codes[start:stop].searchsorted([code, code + 1])).tolist()
        return start if start < stop else None

    def write(self, out: Writer) -> None:
        keys = self.pruned()
        out.integers(len(keys.codes), keys.are_tuples)
        for values, codes in zip(keys.values, keys.codes, strict=True):
            values = _narrowed(values.tolist()) if values.dtype == object else values
            out.integers(0 if values.dtype == object else len(values))
            out.json(values.tolist()) if values.dtype == object else out.array(values, "<i8")
            out.array(codes, "<u4")

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Keys":
        """Read those of format 1, where a tuple is a list."""
        are_tuples = bool(saved) and isinstance(saved[0], list)
        check(not are_tuples or (saved[0] and all(isinstance(key, list) for key in saved)), "keys")
        for column in zip(*saved, strict=True) if are_tuples else [saved]:
            _checked_values(list(column))
        return cls.of([*map(tuple, saved)] if are_tuples else saved)

    @classmethod
    def read(cls, source: Reader, count: int) -> "Keys":
        dimensions, are_tuples = source.integers(2)
        check(are_tuples in (0, 1) and (dimensions >= 1 if are_tuples else dimensions == bool(count)), "keys")
        all_values, all_codes = [], []
        for _ in range(dimensions):
            (integers,) = source.integers(1)
            values = source.array("<i8", integers) if integers else _narrowed(_checked_values(source.json()))
            check(len(values) and ascending(values[:-1] if values[-1] is None else values), "keys")
            all_values.append(values)
            all_codes.append(source.array("<u4", count).astype(np.int64))
            check(count and all_codes[-1].max() < len(values), "keys")
        return cls(tuple(all_values), tuple(all_codes), bool(are_tuples))


def _checked_values(saved: Any) -> list[Any]:
    """Refuse saved values of one dimension that no update could have given."""
    check(isinstance(saved, list), "keys")
    kinds = set(map(type, saved)) - {type(None)}
    check(kinds <= {str} or kinds <= {int, float}, "keys")
    floats = [value for value in saved if type(value) is float] if float in kinds else []
    check(not any(value != value or (value % 1 == 0 and abs(value) < 2**53) for value in floats), "keys")
    return list(saved)


def united(parents: Sequence[Array], many: Sequence[Keys], size: int) -> tuple[Array, Array, Keys]:
    """Sort out pairs of a parent cell in `range(size)` and a key, from several lists of them laid end to end.

    Returns each one's rank among the distinct pairs, and the parents and keys of those.
    """
    filled, cells = [keys for keys in many if len(keys)], joined(parents)
    if not filled:
        return cells, cells, Keys()
    keys = filled[0] if len(filled) == 1 else _concatenated(filled)
    packed, span = cells, size
    for values, codes in zip(keys.values, keys.codes, strict=True):
        if span * len(values) >= 2**62:
            packed, used = compacted(packed, span)
            span = len(used)
        packed, span = packed * len(values) + codes if span > 1 else codes, span * len(values)
    if ascending(packed):
        return np.arange(len(packed)), cells, keys
    ranks, used = compacted(packed, span)
    examples = np.empty(len(used), np.int64)
    examples[ranks] = np.arange(len(ranks))
    return ranks, cells[examples], keys.take(examples)


def _concatenated(many: Sequence[Keys]) -> Keys:
    all_values, all_codes = [], []
    for dimension in range(len(many[0].codes)):
        own, codes = [keys.values[dimension] for keys in many], [keys.codes[dimension] for keys in many]
        if all(same(values, own[0]) for values in own[1:]):
            values, moved = own[0], np.concatenate(codes)
        else:
            if any(values.dtype == object for values in own):
                values, ranks = _coded([value for values in own for value in values.tolist()])
            else:
                ranks, values = distinct(np.concatenate(own))
            starts = np.cumsum([0, *map(len, own[:-1])]).repeat([*map(len, codes)])
            moved = ranks[np.concatenate(codes) + starts]
        all_values.append(values)
        all_codes.append(moved)
    return Keys(tuple(all_values), tuple(all_codes), many[0].are_tuples)


def _coded(column: Sequence[Any]) -> tuple[Array, Array]:
    """Return the distinct values in order, and the place of each item among them."""
    places: dict[Any, int] = dict.fromkeys(column, 0)
    missing = [None] * (places.pop(None, None) is not None)
    values = sorted(places) + missing
    places.update(zip(values, range(len(values)), strict=True))
    return _narrowed(values), np.fromiter(map(places.__getitem__, column), np.int64, len(column))


def _narrowed(values: list[Any]) -> Array:
    """Return sorted values as int64 if that holds them, and otherwise as objects."""
    are_integers = values and type(values[0]) is int and set(map(type, values)) == {int}
    return np.array(values, np.int64 if are_integers and -(2**63) <= min(values) <= max(values) < 2**63 else object)


def _place(values: Array, value: Any) -> int | None:
    given = len(values) - (values[-1] is None)
    if value is None:
        return given if given < len(values) else None
    if not given or type(value) not in (str, int, float) or isinstance(value, str) != isinstance(values[0], str):
        return None
    at = int(values[:given].searchsorted(np.array(value, object) if values.dtype == object else value))
    return at if at < given and values.item(at) == value else None
