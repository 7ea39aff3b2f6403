"""Counts of predictions and labels for each group, by pane, by time of logging or by delay, as columns."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...state.format import Reader, Writer, check
from ...state.segments import Array, distinct
from .store import StoredChunk

_SIZES = (1, 2, 4, 8)  # bytes of a stored integer


class GroupCounts(NamedTuple):
    """One entry for each key and group that has any, in the order of the keys."""

    groups: list[Any]
    group: Array  # its place in `groups`
    key: Array
    predictions: Array
    labels: Array
    omitted: Array
    last_label: Array  # the latest time, where the others are sums

    def between(self, first: float, last: float) -> "GroupCounts":
        inside = (first <= self.key) & (self.key <= last)
        return GroupCounts(self.groups, *(column[inside] for column in self[1:]))


def counts_of(entries: Sequence[Any]) -> GroupCounts:
    """Take entries laid end to end: a key, a group's text and the four numbers. They are in no order until `summed`."""
    groups = {text: at for at, text in enumerate(dict.fromkeys(entries[1::6]))}
    columns = [[*map(groups.get, entries[1::6])], entries[::6], *(entries[at::6] for at in range(2, 6))]
    return GroupCounts([*groups], *np.array(columns, np.int64))


def summed(many: Sequence[GroupCounts], key_of: Callable[[str], Any] = str) -> GroupCounts:
    """Return the sum of some counts, with `key_of` each group's text in its place."""
    if not (many := [one for one in many if len(one.key)]):
        return counts_of([])
    groups: dict[Any, int] = {}
    texts = dict.fromkeys(text for one in many for text in one.groups)
    places = {text: groups.setdefault(key_of(text), len(groups)) for text in texts}
    group = np.concatenate([np.array([*map(places.get, one.groups)])[one.group] for one in many])
    key, *counts, times = (np.concatenate([one[at] for one in many]) for at in range(2, 7))
    (key_ranks, keys), (group, used) = distinct(key), distinct(group)
    ranks, cells = distinct(key_ranks * len(used) + group)
    last_label, names = np.zeros(len(cells), np.int64), [*groups]
    np.maximum.at(last_label, ranks, times)
    sums = (np.bincount(ranks, column, len(cells)).astype(np.int64) for column in counts)
    columns = cells % len(used), keys[cells // len(used)], *sums, last_label
    return GroupCounts([names[at] for at in used.tolist()], *columns)


def counts_bytes(counts: GroupCounts) -> bytes:
    out, first = Writer(), int(counts.key[0]) if len(counts.key) else 0
    table = np.array(counts[1:])
    table[1] -= first
    largest = int(np.abs(table).max(initial=0))
    size = next(size for size in _SIZES if largest < 2 ** (8 * size - 1))
    out.json(counts.groups)
    out.integers(first, len(counts.key), size)
    out.array(table, f"<i{size}")
    return out.sealed()


def entries_bytes(entries: Sequence[Any]) -> bytes:
    """Return the entries of one call as a piece that is no state. That is quicker than making columns."""
    out = Writer()
    out.json(entries)
    return out.sealed()


def read_counts(pieces: Collection[StoredChunk]) -> list[GroupCounts]:
    entries = chain.from_iterable(Reader(data).json() for _, _, is_state, data in pieces if not is_state)
    return [counts_of([*entries]), *(_read_columns(Reader(data)) for _, _, is_state, data in pieces if is_state)]


def _read_columns(source: Reader) -> GroupCounts:
    groups, (first, length, size) = source.json(), source.integers(3)
    check(size in _SIZES, "counts")
    table = source.array(f"<i{size}", 6, length).astype(np.int64)
    table[1] += first
    return GroupCounts(groups, *table)
