"""The entry to comparisons of two models, and to leaderboards of many."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

from ..core.accumulator import Accumulator
from ..core.showing import checked_level
from ..errors import InputError
from ..inputs.settings import choice, listed
from .comparison import Comparison, comparison_of
from .contest import ComparisonOptions, Model, check_pair, directions_of
from .leaderboard import Leaderboard


@overload
def compare(a: Accumulator, b: Accumulator, **terms: Any) -> Comparison: ...
@overload
def compare(a: Mapping[str, Accumulator], **terms: Any) -> Leaderboard: ...
def compare(  # type: ignore[misc]
    a: Accumulator | Mapping[str, Accumulator],
    b: Accumulator | None = None,
    *,
    level: float = 0.95,
    keys: Iterable[str] | None = None,
    per_class: bool | Mapping[Any, Any] | Sequence[Any] = False,
    higher_is_better: Mapping[str, bool] | None = None,
    paired: bool = True,
    allow_different_rows: bool = False,
) -> Comparison | Leaderboard:
    """Return the differences between two models, or a leaderboard from a dict of any number by their names.

    Each is a `Jackknife`, or a `GroupBy` of them, and all saw the same units. With `paired=False` they saw different
    rows, and may be any accumulators that have intervals.

    `keys` and `per_class` are as in the template's `compute()`. `higher_is_better` overrules the direction of some.
    `allow_different_rows` is for models that split the same units differently, as two tokenizers do.

    >>> from streammetrics import Jackknife, Mean
    >>> losses = Jackknife(Mean(better="lower"))
    >>> old, new = (losses.empty().update(loss * 50, unit=range(100)) for loss in ([2, 9], [2, 7]))
    >>> found = compare(old, new)["mean"]
    >>> found.difference, found.better
    (-1.0, 'b')
    >>> [(one.name, one.best_rank, one.worst_rank) for one in compare({"old": old, "new": new})["mean"]]
    [('new', 1, 1), ('old', 2, 2)]
    """
    keys = None if keys is None else [keys] if isinstance(keys, str) else list(keys)
    if per_class is None or per_class is False:
        per_class = any("/" in str(key) for key in keys or ())
    paired = choice("paired", paired, True, False)
    terms = ComparisonOptions(checked_level(level), keys, per_class, higher_is_better, paired, allow_different_rows)
    if b is not None:
        first, second = Model.checked(a, "a", terms), Model.checked(b, "b", terms)
        check_pair(first, second)
        return comparison_of(first, second, directions_of([first, second]))
    if not isinstance(a, Mapping) or len(a) < 2:
        raise InputError(
            'Give two models, as in compare(a, b), or a dict of two or more: compare({"old": a, "new": b}).'
        )
    if not all(isinstance(name, str) for name in a):
        raise InputError(f"The models are called {listed(list(a))}. Name each with a string.")
    return Leaderboard({name: Model.checked(one, f"The model {name!r}", terms) for name, one in a.items()})
