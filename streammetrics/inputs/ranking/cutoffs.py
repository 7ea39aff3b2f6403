"""The setting `k` of TopK and Ranking, and the `k` of their reads."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ..arguments import ABSENT
from ..arrays.convert import to_lists
from ..settings import check_int, refuse


def cutoffs(k: Any, *, whole_list: bool) -> list[Any]:
    """Return the cutoffs in rising order, with None (the whole list) last."""
    k = to_lists(k)
    given = list(k) if isinstance(k, Sequence) and not isinstance(k, str) else [k]
    if not given:
        raise refuse("k", k, "a number, or a tuple of at least one")
    numbers = sorted({check_int("k", one, 1) for one in given if one is not None or not whole_list})
    return [*numbers, None] if None in given else numbers


def place_of(k: Any, kept: list[Any]) -> int:
    if k is ABSENT and len(kept) == 1:
        return 0
    if k not in kept:
        cause = "Say which k to read" if k is ABSENT else f"k={k!r} was not kept"
        raise InputError(f"{cause}: this accumulator was created with k={tuple(kept)}.")
    return kept.index(k)
