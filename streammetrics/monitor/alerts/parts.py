"""What a key of `compute()` is about, as columns: all rows together and each group, or one group alone."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...compose.collection_spec import CollectionSpec
from ...compose.group_spec import GroupSpec
from ...compose.group_spec import parts_of as parts_of_key
from ...compose.rolling import Rolling
from ...compose.window import Window
from ...compose.window_spec import WindowSpec
from ...core.accumulator import Accumulator
from ...core.result import Result
from ...core.spec import Spec
from ...errors import InputError
from ...internal import spec_of, state_of
from ...state.keys import united
from ...state.segments import Array, cells_of
from ...stats.intervals import UNKNOWN
from ...threads import cached


class _Whole(enum.Enum):
    WHOLE = "all rows"


WHOLE = _Whole.WHOLE  # stands beside the keys of groups, any of which may be None


@dataclass
class Parts:
    """A state of the metric that has the key, whose cell i is of the group `groups[codes[i]]`."""

    key: str  # as that metric knows it
    spec: Spec
    state: Any
    groups: list[Any]  # WHOLE first
    codes: Array
    origins: Array  # for each cell, the one that it was cut from
    subject: Any = WHOLE  # the group that WHOLE stands for, if the key names one
    schema: Mapping[str, Any] | None = None  # of the GroupBy, if the key is about all of its groups

    def __len__(self) -> int:
        return len(self.codes)

    def group_at(self, cell: int) -> Any:
        return self.groups[self.codes[cell]]

    @cached
    def cells(self) -> dict[Any, int]:
        """By group, where each has one cell."""
        return {self.groups[code]: cell for cell, code in enumerate(self.codes.tolist())}

    @cached
    def rows(self) -> Array:
        return np.asarray(self.state.counts)

    @cached
    def results(self) -> Result:
        """Of all cells at once. It has values, but no intervals."""
        return result_of(self.spec, self.state, self.key)

    @cached
    def values(self) -> Array:
        """NaN where the metric is undefined."""
        is_defined = ~np.isnan(np.full(len(self), self.results.read(), float))
        return np.where(is_defined, self.results.values(len(self)), math.nan)

    def result(self, cell: int) -> Result:
        return result_of(self.spec, self.spec.cell(self.state, cell), self.key)

    def only(self, cells: Array) -> "Parts":
        state = self.spec.take(self.state, cells)
        return replace(self, state=state, codes=self.codes[cells], origins=self.origins[cells])


def current(source: Any) -> Any:
    """Return a private copy, so that all reads are of the same rows."""
    if not isinstance(source, Accumulator | Rolling):
        raise InputError(f"Expected an accumulator or a Monitor, not a {type(source).__name__}.")
    return source.current() if isinstance(source, Window | Rolling) else source.copy()


def parts_of(accumulator: Accumulator, key: str, *, all_panes: bool = False) -> Parts:
    """Return a cell for all rows and one for each group. A nested Window gives its newest window, or `all_panes`."""
    return cut(spec_of(accumulator), state_of(accumulator), key, all_panes=all_panes)


def cut(spec: Spec, state: Any, key: str, *, all_panes: bool = False) -> Parts:
    """Cut each cell of a state into its total and its groups. The totals come first."""
    spec, state, key = _narrowed(spec, state, key, all_panes)
    totals = np.arange(size := len(state.counts))
    if not isinstance(spec, GroupSpec):
        return Parts(key, spec, state, [WHOLE], np.zeros(size, np.int64), totals)

    origins, subject = cells_of(state.edges), WHOLE
    ranks, _, keys = united([np.zeros_like(origins)], [state.keys], 1)
    prefix, key = _without_group(spec.template, key)
    inner, members, key = _member_with(spec.template, state.members, key)
    if prefix:
        prefixes = spec.prefixes(replace(state, keys=keys))
        rank = prefixes.index(prefix) if prefix in prefixes else -1
        own, subject = np.flatnonzero(ranks == rank), WHOLE if rank < 0 else keys[rank]
        members = inner.add([inner.take(members, own)], [origins[own]], size)
        groups, codes, origins = [WHOLE], np.zeros(size, np.int64), totals
    else:
        whole = inner.add([members], [origins], size)
        members = inner.add([whole, members], [totals, size + np.arange(len(ranks))], size + len(ranks))
        groups, codes, origins = [WHOLE, *keys], np.append(0 * totals, ranks + 1), np.append(totals, origins)
    inner, members, key = _narrowed(inner, members, key, all_panes)
    return Parts(key, inner, members, groups, codes, origins, subject, None if prefix else state.schema)


def _narrowed(spec: Spec, state: Any, key: str, all_panes: bool) -> tuple[Spec, Any, str]:
    """Go down through Collections and Windows, to the groups or else the metric that has the key."""
    spec, state, key = _member_with(spec, state, key)
    if isinstance(spec, WindowSpec):
        return _narrowed(spec.template, spec.total(state) if all_panes else spec.current(state), key, all_panes)
    return spec, state, key


def _member_with(spec: Spec, state: Any, key: str) -> tuple[Spec, Any, str]:
    """Leave out the other members of a Collection, which may be far larger."""
    if isinstance(spec, CollectionSpec):
        each = zip(spec.members, state.members, spec.prefixes, strict=True)
        owners = [(member, own, key.removeprefix(prefix)) for member, own, prefix in each if key.startswith(prefix)]
        exact = [owner for owner in owners if _has(owner[0], owner[2])]
        if len(found := exact[:1] or [owner for owner in owners if _may_have(owner[0], owner[2])]) == 1:
            return _member_with(*found[0])
    return spec, state, key


def _has(spec: Spec, key: str) -> bool:
    return key in spec.results(spec.empty, [key])


def _may_have(spec: Spec, key: str) -> bool:
    """Whether the key could be that of a class or a group, once there are rows of it."""
    metric, slash, last = key.rpartition("/")
    known = spec.results(spec.empty) if slash else {}
    return any(name.startswith(metric) or ("by" in spec.arguments and name.endswith(last)) for name in known)


def _without_group(template: Spec, key: str) -> tuple[str, str]:
    """Split a key such as "FR/accuracy" in two. The first part is "" if it names no group."""
    starts = [0, *(at + 1 for at, letter in enumerate(key) if letter == "/")]
    start = next((at for fits in (_has, _may_have) for at in starts if fits(template, key[at:])), 0)
    return key[:start], key[start:]


def is_about(key: str, group: Any) -> bool:
    """Whether a key such as "FR/accuracy" names this group."""
    return key.startswith("/".join(map(str, parts_of_key(group))) + "/")


def order_of(group: Any) -> list[tuple[bool, Any]]:
    """The whole first, then the groups as a GroupBy sorts them."""
    return [(part is None, 0 if part is None else part) for part in (() if group is WHOLE else parts_of_key(group))]


def result_of(spec: Spec, state: Any, key: str) -> Result:
    """The key of a class or a group that has no rows here is undefined. Any other wrong key is an error."""
    try:
        return spec.chosen(state, [key])[key]
    except InputError:
        if _may_have(spec, key):
            return Result(lambda: math.nan, "higher", interval=lambda _: UNKNOWN)
        raise


def doubt_of(result: Result) -> str:
    """Return why the value of one cell says nothing of the model, or ""."""
    if not result.is_defined():
        return "is undefined for these rows"
    return result.doubt() if result.doubt else ""
