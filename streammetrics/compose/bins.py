"""Keys for ranges of a number, and the order in which they are shown."""

import math
import re
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.arrays.column import NOT_A_NUMBER, rounded_to
from ..inputs.arrays.convert import to_column
from ..state.keys import Keys
from ..state.segments import Array

_NUMBER = r"-?(?:inf|[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)"
_RANGE = re.compile(rf"[\[(]({_NUMBER}), ({_NUMBER})[)\]]|< ({_NUMBER})|>= ({_NUMBER})")  # pandas.cut's too


def ends_of(key: Any) -> tuple[float, float] | None:
    """Return the ends of the range that a key names, or None if it names none."""
    if not (isinstance(key, str) and (found := _RANGE.fullmatch(key))):
        return None
    return float(found[1] or found[4] or -math.inf), float(found[2] or found[3] or math.inf)


class Bin(str):
    """The text of a range, which sorts among others by its ends."""

    __slots__ = ()

    def __lt__(self, other: str) -> bool:
        mine, theirs = ends_of(self), ends_of(other)
        return mine < theirs if mine and theirs else super().__lt__(other)

    def __gt__(self, other: str) -> bool:
        mine, theirs = ends_of(self), ends_of(other)
        return mine > theirs if mine and theirs else super().__gt__(other)

    def __le__(self, other: str) -> bool:
        return not self > other

    def __ge__(self, other: str) -> bool:
        return not self < other


def binned(values: Any, edges: Any) -> Any:
    """Return for each value the range between `edges` that holds it, as a key for `by=`. A missing value gives None.

    >>> binned([4, 18, 29.5, 100, None], [18, 30, 65]).tolist()
    ['< 18', '[18, 30)', '[18, 30)', '>= 65', None]
    """
    given, column = to_column(edges, "edges"), to_column(values, "values")
    cuts = given.floats()
    if cuts.ndim != 1 or not len(cuts) or given.not_numbers() is not None or np.isnan(cuts).any():
        raise InputError("must be a list of numbers, such as [18, 30, 65], and the same for every batch.", "edges")
    if (cuts[1:] <= cuts[:-1]).any():
        raise InputError("must rise from each to the next. Sort them, and give each once.", "edges")
    is_whole = column.names is None and column.values.dtype.kind in "biu"
    if not is_whole and (odd := column.not_numbers()) is not None and odd.any():
        raise InputError(f"is {column.item(int(odd.argmax()))!r}, {NOT_A_NUMBER}", "values", int(odd.argmax()))
    texts = [str(cut + 0).removesuffix(".0") for cut in cuts]
    short = [text if len(text) < 17 or cut % 1 == 0 else f"{cut:.15g}" for text, cut in zip(texts, cuts, strict=True)]
    texts = short if len(set(short)) == len(short) else texts  # np.linspace gives 0.30000000000000004 for 0.3
    keys = [f"< {texts[0]}", *(f"[{low}, {high})" for low, high in pairwise(texts)), f">= {texts[-1]}"]
    # A float32 of 0.7 lies just below the float64, and still belongs to the range that starts there.
    numbers, cuts = column.floats(), rounded_to(column.values.dtype, np.array(texts, float))
    places = np.where(numbers == numbers, cuts.searchsorted(numbers, "right"), len(keys))
    return np.array([*map(Bin, keys), None], object)[places]


def shown_order(keys: Keys) -> Array:
    """Return the places of sorted keys, in the order in which a dimension of ranges goes by their ends."""
    pruned = keys.pruned() if any(len(values) and values.dtype == object for values in keys.values) else keys
    ranks = [*map(_ranks_of_ranges, pruned.values)]
    if all(own is None for own in ranks):
        return np.arange(len(keys))
    columns = [codes if own is None else own[codes] for own, codes in zip(ranks, pruned.codes, strict=True)]
    return np.lexsort(columns[::-1])


def _ranks_of_ranges(values: Array) -> Array | None:
    """Other keys among ranges, such as "unknown" and None, follow them."""
    if values.dtype != object or not any(type(key) is str and key.startswith(("[", "(", "<", ">")) for key in values):
        return None
    ends = np.array([ends_of(key) or (math.nan, math.nan) for key in values])
    return np.asarray(np.lexsort(ends.T[::-1]).argsort())
