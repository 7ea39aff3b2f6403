"""An accumulator for each slice of the data."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..core.accumulator import Accumulator, rebuilt
from ..core.conflicts import merge_schemas
from ..core.result import SHARE, Better, Result, badness
from ..core.runs import Runs
from ..core.shared_state import SharedState
from ..core.showing import checked_level
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.keys.groups import group_key
from ..inputs.settings import check_int, listed
from ..present import Block, Picture
from ..state.segments import Array
from .bins import shown_order
from .frames import columns_of
from .group_spec import NAMES, GroupSpec, key_schema, names_schema
from .group_views import WorstGroups, group_tables
from .slice_search import SliceSearch, matching
from .sliced import Sliced
from .slices import FoundSlices

_NO_DIRECTION = 'Pass higher_is_better=True or False, or give a Mean better="higher" or "lower".'


def dimensions_of(accumulator: Accumulator) -> tuple[str, ...]:
    """Return the names of the columns of `by=`, for a GroupBy or whatever holds one. Empty if they have none."""
    return tuple(json.loads(next((str(run.schema[NAMES]) for run in accumulator._runs() if NAMES in run.schema), "[]")))


class GroupBy(Sliced):
    """Keeps the metrics of `template` for each key that `update(..., by=keys)` brings.

    >>> from streammetrics import Mean
    >>> GroupBy(Mean()).update([1, 2, 6], by=["a", "a", "b"]).compute()
    {'mean': 3.0, 'a/mean': 1.5, 'b/mean': 6.0}
    """

    _spec: GroupSpec

    def __init__(self, template: Accumulator) -> None:
        super().__init__(template)
        if "by" in template._spec.arguments:
            raise InputError("A GroupBy cannot hold another. For two keys, use one with by=(first, second).")

    def _make_spec(self) -> Spec:
        return GroupSpec(type(self), self._template._spec)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(rebuilt(settings["template"]))

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The names of the columns of `by=`, if they came as a dict or a data frame. Otherwise empty."""
        return dimensions_of(self)

    def keys(self) -> list[Any]:
        """Return the keys of the groups that have rows, sorted, with None last. Ranges sort as numbers."""
        keys = self._state().keys
        return keys.take(shown_order(keys)).tolist()  # type: ignore[no-any-return]

    def items(self) -> list[tuple[Any, Any]]:
        """Return each key with the live accumulator of its group."""
        with self._place[0]._lock:
            return [(key, self._view(key)) for key in self.keys()]

    def __len__(self) -> int:
        return len(self._state().keys)

    def __bool__(self) -> bool:
        return True  # as every accumulator is, with rows or without

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return any(run.keys.find(group_key(key)) is not None for run in self._runs())

    def __getitem__(self, key: Any) -> Any:
        """Return the live accumulator of one group."""
        with self._place[0]._lock:  # or a reset could pass between the two
            if key not in self:
                raise KeyError(f"There is no group {key!r}. There are {listed(self.keys())}.")
            return self._view(group_key(key))

    def _release_views(self) -> None:
        for key, view in list(self._views.items()):
            view._move_to(SharedState(Runs(view._spec, view._state())), ())
            del self._views[key]

    def total(self, where: Mapping[Any, Any] | None = None) -> Any:
        """Return a new accumulator with the rows of all groups, or of those that match a dict of dimension to key."""
        state = self._state()
        if not isinstance(where, Mapping | None):
            raise InputError(f'is {where!r}. Give a dict of dimension to key, such as {{"os": "android"}}.', "where")
        if not where or not len(state.keys):
            return self._template._with_state(self._spec.total(state))
        wanted = {_place_of(name, self.dimensions, len(state.keys.codes)): group_key(k) for name, k in where.items()}
        members = self._spec.template.take(state.members, np.flatnonzero(matching(state.keys, wanted)))
        return self._template._with_state(self._spec.total_of(members))

    def rollup(self, *dimensions: str | int) -> Self:
        """Return a new GroupBy over just these dimensions, given by name or by position from 0."""
        if not dimensions:
            raise InputError("rollup() needs a dimension to keep. For all groups together, use total().")
        same = self.copy()
        state, names = same._state(), same.dimensions
        if not len(state.keys):
            return same
        places = [_place_of(dimension, names, len(state.keys.codes)) for dimension in dimensions]
        if len(set(places)) < len(places):
            raise InputError(f"rollup() got {listed(dimensions)}. Give each dimension once.")
        keys = state.keys.picked(places).pruned()
        schema = merge_schemas(
            names_schema([names[at] for at in places] if names else ()), key_schema(keys), state.members.schema
        )
        return self._with_state(self._spec.rekeyed(state, keys, schema))

    def worst(
        self, metric: str, n: int = 5, *, higher_is_better: bool | None = None, min_rows: int = 0
    ) -> list[tuple[Any, float]]:
        """Return up to `n` pairs of key and value, the worst first.

        Groups where `metric` is undefined, or is of fewer than `min_rows` rows, are left out.
        """
        state, n = self._state(), check_int("n", n, 0)
        result, places, values = self._defined(state, metric, min_rows)
        bad = badness(values, _direction(result, metric, higher_is_better))
        candidates = np.flatnonzero(bad >= np.partition(bad, -n)[-n]) if 0 < n < len(bad) else np.arange(len(bad))
        chosen = candidates[(-bad[candidates]).argsort(kind="stable")[:n]]
        return list(zip(state.keys.take(places[chosen]), values[chosen].tolist(), strict=True))

    def gap(self, metric: str, *, higher_is_better: bool | None = None, min_rows: int = 0) -> float:
        """Return how far the worst group is from the best, of those that `worst` ranks. NaN with fewer than two."""
        result, _, values = self._defined(self._state(), metric, min_rows)
        is_rate = result.better == "neither" and result.limits == SHARE  # parity needs no direction
        bad = values if is_rate else badness(values, _direction(result, metric, higher_is_better))
        if len(values) < 2:
            return math.nan
        worst, best = values.item(bad.argmax()), values.item(bad.argmin())
        return 0.0 if best == worst else float(abs(best - worst))  # both may be infinite

    def mean(self, metric: str, *, weighted: bool = False) -> float:
        """Return the mean of a key over the groups where it is defined. If `weighted`, each counts by its rows."""
        state = self._state()
        _, places, values = self._defined(state, metric, 0)
        rows = self._spec.template.rows_read(state.members)[places] if weighted else np.ones(len(places))
        if not np.isfinite(values).all():
            return float(sum(values.tolist()))
        return math.fsum(values * rows) / float(rows.sum()) if rows.sum() else math.nan

    def find_slices(
        self,
        metric: str,
        n: int = 5,
        *,
        depth: int = 2,
        min_rows: int = 30,
        level: float = 0.95,
        higher_is_better: bool | None = None,
    ) -> FoundSlices:
        """Return up to `n` slices where `metric` is really worse than on the other rows, the strongest first.

        A slice fixes the keys of up to `depth` dimensions, and has `min_rows` or more. If the model is equally good
        everywhere, the chance that any is reported is at most 1 - `level`.
        """
        same, level = self.copy(), checked_level(level)
        n, depth, min_rows = check_int("n", n, 0), check_int("depth", depth, 1), check_int("min_rows", min_rows, 0)
        state, template = same._state(), self._spec.template
        better = _direction(template.chosen(self._spec.total(state), [metric])[metric], metric, higher_is_better)
        if not len(state.keys):
            return FoundSlices([], metric, level, 0)
        search = SliceSearch(template, state.members, state.keys, metric, better, level)
        return search.found(n, depth, min_rows, same.dimensions)

    def _defined(self, state: Any, key: str, min_rows: int) -> tuple[Result, Array, Array]:
        """Return a key's result, and the places and values of the groups that have one from enough rows."""
        template, least = self._spec.template, check_int("min_rows", min_rows, 0, 2**63 - 1)
        result = template.chosen(state.members, [key])[key]
        values = result.defined_values(len(state.keys))
        places = np.flatnonzero((values == values) & (not least or template.rows_read(state.members) >= least))
        return result, places, values[places]

    def to_frame(
        self,
        *,
        keys: Iterable[str] | None = None,
        per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
        intervals: bool = False,
        level: float = 0.95,
    ) -> Any:
        """Return a pandas data frame with a row for each group: its count, then its metrics, as in `compute()`.

        With `intervals`, each key that has one is followed by the columns KEY_low and KEY_high.
        """
        pd, same = require("pandas", "pandas"), self.copy()
        state, level = same._state(), checked_level(level)
        groups = state.keys.take(order := shown_order(state.keys)).tolist()
        index = pd.Index(groups, dtype=object if groups[-1:] == [None] else None)
        if groups and (names := same.dimensions):
            index.names = list(names)
        columns = columns_of(self._spec.template, state.members, keys, per_class, level if intervals else None)
        return pd.DataFrame({name: column[order] for name, column in columns.items()}, index)

    def _prefixed(self) -> list[tuple[str, Accumulator]]:
        """Return a copy of each group, by what its keys start with."""
        state = self._state()
        return [(prefix, self._cell(state.members, at)) for at, prefix in enumerate(self._spec.prefixes(state))]

    def _overall(self) -> Any:
        return self.total()._overall()

    def _details(self, level: float | None) -> list[Block]:
        return [*group_tables(self, level), *self.total()._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        return WorstGroups(self, key).picture(level)

    def _slice_blocks(self, level: float, metric: str | None) -> list[Block]:
        worst = WorstGroups(self, metric)
        return [worst.picture(level), worst.table(level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [WorstGroups(self).picture(level), *self.total()._pictures(level)]

    def __repr__(self) -> str:
        state = self._state()
        return f"<GroupBy({type(self._template).__name__}): {len(state.keys):,} groups, {state.count:,} rows>"


def _direction(result: Result, key: str, higher_is_better: bool | None) -> Better:
    if higher_is_better is None:
        return result.direction(key, _NO_DIRECTION)
    return "higher" if higher_is_better else "lower"


def _place_of(dimension: Any, names: tuple[str, ...], width: int) -> int:
    if isinstance(dimension, str) and dimension in names:
        return names.index(dimension)
    if isinstance(dimension, Integral) and not isinstance(dimension, bool) and 0 <= int(dimension) < width:
        return int(dimension)
    named = f"Choose from {listed(names)}, or give" if names else "by= came without names, so give"
    raise InputError(f"There is no dimension {dimension!r}. {named} a position from 0 to {width - 1}.")
