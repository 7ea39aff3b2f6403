"""A key of `compute()`, with all that outer layers need to know of it. Nothing is worked out until it is asked for."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from ..errors import InputError
from ..inputs.arrays.convert import to_lists
from ..inputs.settings import Label
from ..state.moments import Moments
from ..state.segments import Array
from ..stats import intervals
from ..stats.intervals import Interval

Value = TypeVar("Value")
Better = Literal["higher", "lower", "nearer zero", "neither"]

ANY_NUMBER, NOT_NEGATIVE, SHARE = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)


@dataclass(slots=True)
class Result:
    """`read` gives the value, and NaN where it is undefined.

    For a state of many cells, it and `filled` give an array with a value for each. An interval, a doubt and a caveat
    are asked only of one cell.
    """

    read: Callable[[], Any]
    better: Better | None = None
    limits: tuple[float, float] = ANY_NUMBER  # of the values that it can take
    interval: Callable[[float], Interval | None] | None = None  # by level; None where there is no sound one
    interval_needs: str = ""  # what the state lacks when it has no interval
    filled: Callable[[float], Any] | None = None  # the value with a stand-in for 0/0
    moments: Callable[[], Moments] | None = None  # of the rows' terms, where the value is their mean
    doubt: Callable[[], str] | None = None  # why a defined value would say nothing of the model, or ""
    caveat: Callable[[], str] | None = None  # why an interval from resampling may be too narrow, or ""
    gaps: Callable[[], Any] | None = None  # signed, by cell and gap, where the value is the sum of their sizes
    meaning: str = ""  # of a result that heads a report, as in "(75%) of rows were predicted correctly"
    support: Callable[[], Any] | None = None  # in proportion to the rows that it rests on, where those are not all
    on_request: bool = False  # whether it is left out unless its key is asked for

    def __post_init__(self) -> None:
        if self.better not in (None, "higher", "lower", "nearer zero", "neither"):
            raise InputError(f'is {self.better!r}. Give "higher", "lower", "nearer zero" or "neither".', "better")

    @classmethod
    def mean(
        cls,
        moments: Moments | Callable[[], Moments],
        better: Better | None = None,
        limits: tuple[float, float] = ANY_NUMBER,
        meaning: str = "",
    ) -> "Result":
        """Return the mean of a term of each row, with the interval that suits the term's `limits`."""
        sums = moments if callable(moments) else lambda: moments
        interval = partial(_mean_interval, sums, limits)
        return cls(lambda: sums().mean(), better, limits, interval, moments=sums, meaning=meaning)

    @classmethod
    def ratio(cls, filled: Callable[[float], Any], doubt: Callable[[], str] | None = None, **more: Any) -> "Result":
        """Return a share that should be high, from a function of what stands in for 0/0."""
        return cls(partial(filled, math.nan), "higher", SHARE, filled=filled, doubt=doubt, **more)

    def value(self, zero_division: float = 0.0) -> float:
        return float(self.read() if self.filled is None else self.filled(zero_division))

    def values(self, size: int, zero_division: float = 0.0) -> Array:
        """Return `value` for each of so many cells."""
        return np.full(size, self.read() if self.filled is None else self.filled(zero_division), float)

    def defined_values(self, size: int) -> Array:
        """As `values`, with NaN where the whole value is a stand-in for 0/0."""
        values = self.values(size)
        if self.filled is not None and np.count_nonzero(values == 0):
            values[np.isnan(np.full(size, self.read(), float))] = math.nan
        return values

    def direction(self, key: str, fix: str) -> Better:
        """Return which way is better, for a caller that cannot do without."""
        if self.better is None or self.better == "neither":
            raise InputError(f"Neither a higher nor a lower {key!r} is known to be better. {fix}")
        return self.better

    def is_defined(self) -> bool:
        return not math.isnan(self.read())

    def interval_at(self, level: float) -> Interval | None:
        found = None if self.interval is None else self.interval(level)
        return None if found is None else (float(found[0]), float(found[1]))


class Diagnostic(Result):
    """A fact about these very rows, such as a bound on rounding. It has no interval, and is never compared."""

    __slots__ = ()


def _mean_interval(moments: Callable[[], Moments], limits: tuple[float, float], level: float) -> Interval:
    terms, (least, most) = moments(), limits
    if not math.isfinite(most - least):
        return intervals.of_loss(terms, level) if least == 0 else intervals.of_values(terms, level)
    share, error = terms.mean() - least, terms.standard_error()
    low, high = intervals.bounded(share / (most - least), error / (most - least), terms.effective_rows(), level)
    return least + low * (most - least), least + high * (most - least)


Results = dict[str, Result]
ResultItems = Iterable[tuple[str, Result]]


def explained(results: Results, meanings: Mapping[str, str]) -> Results:
    """Give the few results that should head a report their plain words, which read on from the number."""
    for key in meanings.keys() & results.keys():
        results[key].meaning = meanings[key]
    return results


def badness(value: Any, better: Better | None) -> Any:
    """Return a value on a scale where more is worse."""
    return abs(value) if better == "nearer zero" else value if better == "lower" else -value


def caveat_text(key: str, caveat: str) -> str:
    return f"The interval of {key} may be too narrow, since {caveat}. More rows would mend that."


def once(work: Callable[[], Value]) -> Callable[[], Value]:
    """Return a function that does the work on its first call only.

    It is much cheaper to make than `functools.cache`.
    """
    done: list[Value] = []

    def remembered() -> Value:
        if not done:
            done.append(work())
        return done[0]

    return remembered


def class_names(labels: Sequence[Label], names: Any, declared: Sequence[Label]) -> list[str]:
    """Return what each label is called in keys, where `names` is the `per_class=` of `compute()`."""
    if names is True:
        return [*map(str, labels)]
    if not isinstance(names, Mapping):
        if not isinstance(names := to_lists(names), list | tuple):
            raise InputError(f"is {names!r}. Give True, a list of names, or a dict of label to name.", "per_class")
        names = dict(zip(declared or range(len(names)), names, strict=False))
    # A mapping that was stored as JSON has strings for keys.
    chosen = [str(names.get(label, names.get(str(label), label))) for label in labels]
    uses = Counter(chosen)
    return [name if uses[name] == 1 else f"{name} ({label})" for name, label in zip(chosen, labels, strict=True)]
