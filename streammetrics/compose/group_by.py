"""An accumulator for each slice of the data."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, Self

from ..core.accumulator import Accumulator, rebuilt
from ..core.conflicts import agreed
from ..core.directions import direction
from ..core.holder import Holder
from ..core.result import Better, Results, badness
from ..core.spec import Spec
from ..errors import InputError, require
from ..inputs.batch import Batch, Form, Router, Rows
from ..inputs.roles import SAFE_KEYS, Safe
from ..inputs.routers import ByKey, group_key, key_kind
from ..inputs.settings import listed, whole
from ..present import Block, Picture, label
from ..state.format import check
from .keyed import Keyed, KeyedSpec, KeyedState
from .slice_views import MOST_GROUPS, Slices, group_picture, slice_table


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

    def router(self, batch: Batch) -> Router:
        return ByKey(batch.arguments["by"])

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

    def total(self, state: KeyedState) -> Any:
        omitted = self.template.tally([Rows(omitted=rows) for rows in state.omitted_by_leaf])
        return self.total_of([*state.members.values(), omitted])

    def prefixes(self, state: KeyedState) -> dict[str, Any]:
        """What the keys of `compute()` start with for each group, and its key, in order."""
        keys = sorted(state.members, key=self.order)
        names = ["/".join(map(str, _parts(key))) for key in keys]
        uses = Counter(names)  # keys such as None and "None" would share a name
        return {f"{name if uses[name] == 1 else repr(key)}/": key for name, key in zip(names, keys, strict=True)}

    def results(self, state: KeyedState, keys: Collection[str] | None = None, per_class: Any = False) -> Results:
        results: Results = {}
        if keys is None or any("/" in key for key in keys):
            for prefix, group in self.prefixes(state).items():
                wanted = None if keys is None else [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
                if wanted is None or wanted:
                    own = self.template.results(state.members[group], wanted, per_class)
                    results |= {prefix + key: result for key, result in own.items()}
        if keys is None or not all(key in results for key in keys):
            results = self.template.results(self.total(state), keys, per_class) | results
        return results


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

    def worst(self, metric: str, n: int = 5, *, higher_is_better: bool | None = None) -> list[tuple[Any, float]]:
        """Up to `n` pairs of key and value, the worst first. Groups where `metric` is undefined are left out."""
        declared, n = self._template._result(metric), whole("n", n, 0)
        if higher_is_better is None:
            return self._ranked(metric, direction(self, metric, declared))[:n]
        return self._ranked(metric, "higher" if higher_is_better else "lower")[:n]

    def _ranked(self, key: str, better: Better | None) -> list[tuple[Any, float]]:
        results = ((group, member._result(key)) for group, member in self._members().items())
        pairs = [(group, result.value()) for group, result in results if result.is_defined()]
        return sorted((pair for pair in pairs if not math.isnan(pair[1])), key=lambda pair: -badness(pair[1], better))

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each group: its count, then its metrics."""
        pd, members = require("pandas", "pandas"), self._members()
        rows = [{"count": member.count, **member.compute()} for member in members.values()]
        index = pd.Index(list(members), dtype=object if None in members else None)
        return pd.DataFrame(rows, index, ["count", *self._template._all_results()])

    def _prefixed(self) -> dict[str, Accumulator]:
        """A copy of each group, by what its keys start with."""
        state = self._state()
        return {prefix: self._template._of(state.members[key]) for prefix, key in self._spec.prefixes(state).items()}

    def _overall(self) -> Any:
        return self.total()._overall()

    def _worst_slices(self, key: str) -> tuple[Slices, str]:
        """The groups in the order of `worst()`, then those where the metric is undefined. And a title."""
        keys, worst = self.keys(), self._ranked(key, direction(self, key, self._template._result(key), quietly=True))
        shown = [*dict.fromkeys([*(group for group, _ in worst), *keys])][:MOST_GROUPS]
        which = "worst first" if len(shown) == len(keys) else f"the {len(shown)} worst of {len(keys):,}"
        return [(label(group), self[group]) for group in shown], f"{key} by group, {which}"

    def _details(self, level: float | None) -> list[Block]:
        keys = self._main_keys()
        slices, title = self._worst_slices(keys[0])
        return [slice_table(title, "group", slices, keys, level), *self.total()._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        return group_picture(*self._worst_slices(key), self._overall(), key, level)

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.total()._pictures(level)]

    def __repr__(self) -> str:
        state = self._state()
        return f"<GroupBy({type(self._template).__name__}): {len(state.members):,} groups, {state.count:,} rows>"


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)
