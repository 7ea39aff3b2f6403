"""An accumulator for each slice of the data."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

from ..errors import InputError, require
from ..inputs.batch import Batch, Form, Router
from ..inputs.routers import ByKey, group_key, key_kind
from ..inputs.settings import listed, whole
from ..metrics.accumulator import Accumulator, rebuilt
from ..metrics.conflicts import agreed
from ..metrics.intervals import Interval
from ..present import Block, Picture
from ..state.format import check
from ..threads import LOCK
from .keyed import Keyed
from .slice_views import group_picture, group_table

_LOSSES = {
    "log_loss",
    "perplexity",
    "ece",
    "brier",
    "hamming_loss",
    "mae",
    "mse",
    "rmse",
    "roc_auc_max_error",
    "mean",
}


def lower_is_better(key: str) -> bool:
    """A plain mean is taken for a loss or a latency."""
    return key.rpartition("/")[2] in _LOSSES


class GroupBy(Keyed):
    """Keeps a copy of `template` for each key that `update(..., by=keys)` brings.

    >>> from streammetrics import Mean
    >>> GroupBy(Mean()).update([1, 2, 6], by=["a", "a", "b"]).compute()
    {'mean': 3.0, 'a/mean': 1.5, 'b/mean': 6.0}
    """

    _keyword = "by"
    _too_many = "groups. Were ids passed as by=? Group by something coarser."

    def __init__(self, template: Accumulator) -> None:
        super().__init__(template)
        if "by" in template._arguments:
            raise InputError("A GroupBy cannot hold another. For two keys, use one with by=(first, second).")

    def _router(self, batch: Batch) -> Router:
        return ByKey(batch.arguments["by"])

    def _order(self, key: Any) -> Any:
        return [(part is None, 0 if part is None else part) for part in _parts(key)]

    def _form_of(self, keys: list[Any]) -> Form:
        shapes = {len(key) if isinstance(key, tuple) else 0 for key in keys}
        kinds = {(at, key_kind(part)) for key in keys for at, part in enumerate(_parts(key)) if part is not None}
        facts: list[Form] = [{"by= argument": f"a tuple of {n}" if n else "one column"} for n in shapes]
        facts += [{f"type of keys in column {at} of by=": kind or ""} for at, kind in kinds]
        return agreed(*facts)

    def _parsed_key(self, saved: Any, form: Form) -> Any:
        key = tuple(saved) if isinstance(saved, list) else saved
        check(
            all(part is None or key_kind(part) for part in _parts(key)) and repr(group_key(key)) == repr(key),
            "keys",
        )
        return key

    def _described(self) -> dict[str, Any]:
        return {"template": self._template._description()}

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(rebuilt(settings["template"]))

    def keys(self) -> list[Any]:
        """The groups that have rows, sorted, with None last."""
        return [key for key, _ in self._sorted_members()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return group_key(key) in self._members

    def __getitem__(self, key: Any) -> Any:
        """The live accumulator of one group, for reading."""
        if key not in self:
            raise KeyError(f"There is no group {key!r}. There are {listed(self.keys())}.")
        return self._members[group_key(key)]

    def total(self) -> Any:
        """A new accumulator with the rows of all groups."""
        with LOCK:
            return self._total_of(list(self._members.values()), self._template._blank(iter(self._rest.omitted)))

    def worst(self, metric: str, n: int = 5, *, higher_is_better: bool | None = None) -> list[tuple[Any, float]]:
        """Up to `n` pairs of key and value, the worst first. Groups where `metric` is NaN are left out."""
        if metric not in (known := list(self._template._compute(0.0))):
            raise InputError(f"{metric!r} is not a key of compute(). Choose from {listed(known, 30)}.")
        pairs = [(key, member.compute()[metric]) for key, member in self.copy()._sorted_members()]
        pairs = [(key, value) for key, value in pairs if not math.isnan(value)]
        if higher_is_better is None and metric.rpartition("/")[2] == "bias":
            pairs.sort(key=lambda pair: -abs(pair[1]))
        else:
            highest_first = lower_is_better(metric) if higher_is_better is None else not higher_is_better
            pairs.sort(key=lambda pair: pair[1], reverse=highest_first)
        return pairs[: whole("n", n, 0)]

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each group: its count, then its metrics."""
        pd, members = require("pandas", "pandas"), self.copy()._sorted_members()
        rows = [{"count": member.count, **member.compute()} for _, member in members]
        keys = [key for key, _ in members]
        index = pd.Index(keys, dtype=object if None in keys else None)
        return pd.DataFrame(rows, index, ["count", *self._template._compute(0.0)])

    def _prefixed(self) -> dict[str, Accumulator]:
        members = self._sorted_members()
        names = ["/".join(map(str, _parts(key))) for key, _ in members]
        uses = Counter(names)  # keys such as None and "None" would share a name
        pairs = zip(names, members, strict=True)
        return {f"{name if uses[name] == 1 else repr(key)}/": member for name, (key, member) in pairs}

    def _compute(self, zero_division: float) -> dict[str, float]:
        values: dict[str, float] = self.total()._compute(zero_division)
        for prefix, member in self._prefixed().items():
            values |= {prefix + key: value for key, value in member._compute(zero_division).items()}
        return values

    def _interval(self, key: str, level: float) -> Interval | None:
        if key in self._template._compute(0.0):
            return self.total()._interval(key, level)  # type: ignore[no-any-return]
        members = self._prefixed().items()
        found = (
            member._interval(key.removeprefix(prefix), level) for prefix, member in members if key.startswith(prefix)
        )
        return next((interval for interval in found if interval is not None), None)

    def _overall(self) -> Any:
        return self.total()._overall()

    def _details(self, level: float | None) -> list[Block]:
        return [group_table(self, level), *self.total()._details(level)]

    def _picture_of(self, key: str, level: float) -> Picture:
        return group_picture(self, key, level)

    def _pictures(self, level: float) -> list[Picture]:
        return [self._picture_of(self._main_keys()[0], level), *self.total()._pictures(level)]

    def __repr__(self) -> str:
        return f"<GroupBy({type(self._template).__name__}): {len(self._members):,} groups, {self.count:,} rows>"


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)
