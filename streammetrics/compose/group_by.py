"""An accumulator for each slice of the data."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

from ..core.accumulator import Accumulator, rebuilt
from ..core.conflicts import agreed
from ..core.directions import direction
from ..core.holder import Holder
from ..core.result import Better, ResultItems, badness
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.batch import Batch, Form, Rows
from ..inputs.roles import SAFE_KEYS, Safe
from ..inputs.routers import ByKey, group_key, key_kind
from ..inputs.settings import listed, whole
from ..present import Block, Picture, label
from ..state.format import Reader, check
from .keyed import Keyed, KeyedSpec, KeyedState
from .slice_views import Slices, group_picture, slice_table, worst_groups

_NAMES = "naming of by="  # a fact of the form, so it is saved, and must agree wherever it is known


def dimensions_of(accumulator: Accumulator) -> tuple[str, ...]:
    """The names of the columns of `by=`, for a GroupBy or whatever holds one. Empty if they have none."""
    return tuple(json.loads(accumulator._state().form.get(_NAMES, "[]")))


def names_form(dimensions: Sequence[str]) -> Form:
    return {_NAMES: json.dumps(list(dimensions), ensure_ascii=False)} if dimensions else {}


def key_form(keys: Collection[Any]) -> Form:
    """What some groups' keys fix for all others."""
    types = {tuple(map(type, key)) if isinstance(key, tuple) else type(key): key for key in keys}
    facts: list[Form] = [{}]
    for key in types.values():
        facts.append({"by= argument": f"a tuple of {len(key)}" if isinstance(key, tuple) else "one column"})
        given = ((at, part) for at, part in enumerate(_parts(key)) if part is not None)
        facts += [{f"type of keys in column {at} of by=": key_kind(part) or ""} for at, part in given]
    return agreed(*facts)


class GroupSpec(KeyedSpec):
    keyword = "by"
    too_many = "groups. Were ids passed as by=? Group by something coarser."

    def router(self, batch: Batch) -> ByKey:
        return ByKey(batch.arguments["by"])

    def prepare(self, batch: Batch) -> list[Rows]:
        """The names travel in the rows' form, which is kept wherever rows wait."""
        router = self.router(batch)
        rows = self.template.prepare(batch.routed(router))
        if names := names_form(router.dimensions):
            return [replace(part, form=part.form | names) if part.size else part for part in rows]
        return rows

    def tally(self, rows: Sequence[Rows]) -> KeyedState:
        names = next((part.form[_NAMES] for part in rows if _NAMES in part.form), None)
        if names is None:
            return super().tally(rows)
        plain = [replace(part, form={fact: part.form[fact] for fact in part.form if fact != _NAMES}) for part in rows]
        state = super().tally(plain)
        return replace(state, form=state.form | {_NAMES: names})

    def read(self, source: Reader) -> KeyedState:
        state = super().read(source)
        if _NAMES in state.form:
            names = json.loads(str(state.form[_NAMES]))
            check(isinstance(names, list) and all(type(name) is str for name in names), "names")
            check(len(set(names)) == len(names) > 0, "names")
            check(all(len(_parts(key)) == len(names) for key in state.members), "names")
        return state

    def safe_keys(self) -> Safe:
        return SAFE_KEYS

    def order(self, key: Any) -> Any:
        return [(part is None, 0 if part is None else part) for part in _parts(key)]

    def form_of(self, keys: Collection[Any]) -> Form:
        return key_form(keys)

    def parsed_key(self, saved: Any) -> Any:
        key = tuple(saved) if isinstance(saved, list) else saved
        check(all(part is None or key_kind(part) for part in _parts(key)) and repr(group_key(key)) == repr(key), "keys")
        return key

    def prefixes(self, state: KeyedState) -> dict[str, Any]:
        """What the keys of `compute()` start with for each group, and its key, in order."""
        keys = sorted(state.members, key=self.order)
        names = ["/".join(map(str, _parts(key))) for key in keys]
        uses = Counter(names)  # keys such as None and "None" would share a name
        return {f"{name if uses[name] == 1 else repr(key)}/": key for name, key in zip(names, keys, strict=True)}

    def each_result(self, state: KeyedState, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        found = {} if keys is None else dict(self._of_groups(state, _by_prefix(keys), per_class))
        if keys is None or not found.keys() >= set(keys):  # the total of many groups is dear
            yield from self.template.each_result(self.total(state), keys, per_class)
        yield from self._of_groups(state, None, per_class) if keys is None else found.items()

    def _of_groups(self, state: KeyedState, wanted: dict[str, list[str]] | None, per_class: Any) -> ResultItems:
        if wanted == {}:
            return
        for prefix, group in self.prefixes(state).items():
            if wanted is None or prefix in wanted:
                keys = None if wanted is None else wanted[prefix]
                for key, result in self.template.each_result(state.members[group], keys, per_class):
                    yield prefix + key, result


def _by_prefix(keys: Collection[str]) -> dict[str, list[str]]:
    """The rest of each key, under what it starts with. A group's name may hold slashes, so any one may end that."""
    rests: dict[str, list[str]] = {}
    for key in keys:
        for slash in re.finditer("/", key):
            rests.setdefault(key[: slash.end()], []).append(key[slash.end() :])
    return rests


class GroupBy(Keyed):
    """Keeps a copy of `template` for each key that `update(..., by=keys)` brings.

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
        """The groups that have rows, sorted, with None last."""
        return sorted(self._state().members, key=self._spec.order)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return group_key(key) in self._state().members

    def __getitem__(self, key: Any) -> Any:
        """The live accumulator of one group."""
        with self._place[0]._lock:  # or a reset could pass between the two
            if key not in self:
                raise KeyError(f"There is no group {key!r}. There are {listed(self.keys())}.")
            return self._view(group_key(key), self._template)

    def _release_views(self) -> None:
        for key, view in list(self._views.items()):
            view._move_to(Holder(view._spec, view._state()), ())
            del self._views[key]

    def total(self) -> Any:
        """A new accumulator with the rows of all groups."""
        return self._template._of(self._spec.total(self._state()))

    def rollup(self, *dimensions: str | int) -> Self:
        """A new GroupBy over just these dimensions, given by name or by position from 0."""
        if not dimensions:
            raise InputError("rollup() needs a dimension to keep. For all groups together, use total().")
        same = self.copy()
        state, names = same._state(), same.dimensions
        if not state.members:
            return same
        width = len(_parts(next(iter(state.members))))
        places = [_place_of(dimension, names, width) for dimension in dimensions]
        if len(set(places)) < len(places):
            raise InputError(f"rollup() got {listed(dimensions)}. Give each dimension once.")
        pick, form = itemgetter(*places), names_form([names[at] for at in places] if names else ())
        return self._of(self._spec.rekeyed(state, lambda key: pick(_parts(key)), form))

    def worst(
        self, metric: str, n: int = 5, *, higher_is_better: bool | None = None, min_rows: int = 0
    ) -> list[tuple[Any, float]]:
        """Up to `n` pairs of key and value, the worst first.

        Groups where `metric` is undefined, or is of fewer than `min_rows` rows, are left out.
        """
        declared, n = self._template._result_for(metric), whole("n", n, 0)
        if higher_is_better is None:
            return self._ranked(metric, direction(self, metric, declared), min_rows)[:n]
        return self._ranked(metric, "higher" if higher_is_better else "lower", min_rows)[:n]

    def gap(self, metric: str, *, min_rows: int = 0) -> float:
        """How far the worst group is from the best, of those that `worst` ranks. NaN if there are none."""
        ranked = self._ranked(metric, self._template._result_for(metric).better, min_rows)
        if not ranked:
            return math.nan
        worst, best = ranked[0][1], ranked[-1][1]
        return 0.0 if best == worst else abs(best - worst)  # both may be infinite

    def _ranked(self, key: str, better: Better | None, min_rows: int = 0) -> list[tuple[Any, float]]:
        least, members = whole("min_rows", min_rows, 0, 2**63), self._members()
        if least:  # a Window's metrics are of fewer rows than its count
            members = {group: member for group, member in members.items() if member._overall().count >= least}
        results = ((group, member._result_for(key)) for group, member in members.items())
        values = [(group, result.value()) for group, result in results if result.is_defined()]
        return sorted((pair for pair in values if not math.isnan(pair[1])), key=lambda pair: -badness(pair[1], better))

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each group: its count, then its metrics."""
        pd, members = require("pandas", "pandas"), self._members()
        rows = [{"count": member.count, **member.compute()} for member in members.values()]
        index = pd.Index(list(members), dtype=object if None in members else None)
        if members and (names := self.dimensions):
            index.names = list(names)
        return pd.DataFrame(rows, index, ["count", *self._template._all_results()])

    def _prefixed(self) -> dict[str, Accumulator]:
        """A copy of each group, by what its keys start with."""
        state = self._state()
        return {prefix: self._template._of(state.members[key]) for prefix, key in self._spec.prefixes(state).items()}

    def _overall(self) -> Any:
        return self.total()._overall()

    def _worst_slices(self, key: str) -> tuple[Slices, str, Accumulator]:
        """The groups to show, a title that says which, and all rows together."""
        members, overall = {group: one._overall() for group, one in self._members().items()}, self._overall()
        better = direction(self, key, self._template._result_for(key), quietly=True)
        groups, which = worst_groups(members, overall, key, better)
        return [(label(group), members[group]) for group in groups], f"{key} by {self._noun()}, {which}", overall

    def _noun(self) -> str:
        return " / ".join(self.dimensions) or "group"

    def _details(self, level: float | None) -> list[Block]:
        keys = self._main_keys()
        slices, title, _ = self._worst_slices(keys[0])
        return [slice_table(title, self._noun(), slices, keys, level), *self.total()._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        return group_picture(*self._worst_slices(key), key, level)

    def _slice_blocks(self, level: float) -> list[Block]:
        keys = self._main_keys()
        slices, title, overall = self._worst_slices(keys[0])
        picture = group_picture(slices, title, overall, keys[0], level)
        return [picture, slice_table(title, self._noun(), slices, keys, level)]

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.total()._pictures(level)]

    def __repr__(self) -> str:
        state = self._state()
        return f"<GroupBy({type(self._template).__name__}): {len(state.members):,} groups, {state.count:,} rows>"


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _place_of(dimension: Any, names: tuple[str, ...], width: int) -> int:
    if isinstance(dimension, str) and dimension in names:
        return names.index(dimension)
    if isinstance(dimension, Integral) and not isinstance(dimension, bool) and 0 <= int(dimension) < width:
        return int(dimension)
    named = f"Choose from {listed(names)}, or give" if names else "by= came without names, so give"
    raise InputError(f"There is no dimension {dimension!r}. {named} a position from 0 to {width - 1}.")
