"""The base of every accumulator that holds sums of its own."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from ..errors import InputError
from ..inputs.batch import Batch, Rows
from ..inputs.roles import Inputs
from ..inputs.settings import DEFAULTS, InputOptions, Label, listed
from ..state.moments import NO_MOMENTS, Moments
from .accumulator import Accumulator
from .frozen import Frozen
from .metric_spec import MetricSpec
from .result import Results
from .spec import Spec
from .sums import Parts, Sums

# What a class declares, under the hooks of which it holds. A subclass that rewrites one must declare it again.
_DECLARED_OF = {
    "_prepare": ("_inputs_are_promised", "_needs", "_tally_at_once", "_tally_counts"),
    "_tally": ("_takes_many_cells", "_tally_at_once", "_tally_counts"),
    "_results": ("_takes_many_cells",),
    "_class_results": ("_takes_many_cells",),
}


class Metric(Accumulator, metaclass=Frozen):
    """The general form of a metric: declare `_inputs`, and write `_prepare`, `_tally` and `_results`.

    `__init__` takes a dict of the reading settings, then the subclass's own settings as plain JSON values.
    All go by their keywords in the subclass's constructor, which loading calls with them.
    """

    _inputs: Inputs = {"y_true": None, "y_pred": None}  # the role of each argument of `update`
    _inputs_are_promised = False
    _needs: frozenset[str] | None = None  # what it reads of class scores; None is every score
    _empty: ClassVar[Parts] = (NO_MOMENTS,)
    _reading_settings: ClassVar[frozenset[str]] = frozenset(DEFAULTS)
    # Whether `_tally` follows `rows.cells`, and `_results` read a state of many cells into arrays.
    _takes_many_cells: ClassVar[bool] = False
    _bytes_to_split: ClassVar[float] = math.inf  # of rows in a cell, from which a tally of each is quicker all the same
    _block: ClassVar[int] = 1 << 18  # rows that are tallied at a time
    _most_buckets: ClassVar[int] = 1024  # of a Jackknife, that it can afford or make use of
    _can_count_missing: ClassVar[bool] = False  # predictions, as wrong ones
    _takes_log_probs: ClassVar[bool] = False  # in place of y_pred
    _usage_per_row = 0.0
    _too_large: ClassVar[str] = ""  # what is wrong with a state whose `_usage` is over 1

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        own = set(vars(cls))
        if "_inputs" in own:
            cls._inputs_are_promised = True
            own.add("_inputs_are_promised")
        for name in {name for hook in own & _DECLARED_OF.keys() for name in _DECLARED_OF[hook]} - own:
            setattr(cls, name, vars(Metric)[name])

    def __init__(self, reading: Mapping[str, Any] | None = None, /, **settings: Any) -> None:
        if unknown := set(reading or {}) - self._reading_settings:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        self._reading = InputOptions(reading or {})
        if self._reading.nan_policy == "wrong" and not self._can_count_missing:
            problem = (
                f'can be "wrong" only for a ConfusionMatrix, and not for {type(self).__name__}. Update that apart.'
            )
            raise InputError(problem, "nan_policy")
        taken = () if reading is None else self._reading.settings.items()
        self._settings = {name: value for name, value in taken if name in self._reading_settings} | settings

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_frozen" in self.__dict__:
            kind = type(self).__name__
            raise AttributeError(f"A {kind} is frozen once it is made, so {name} cannot be set. Make a new one.")
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)
        super().__delattr__(name)

    # Hooks

    @abstractmethod
    def _prepare(self, batch: Batch) -> Rows:
        """Check the batch, and reduce each row to what `_tally` needs."""

    @abstractmethod
    def _tally(self, rows: Rows) -> Parts:
        """Return the sums of one or more rows, shaped like `_empty`. It refuses nothing."""

    @abstractmethod
    def _results(self) -> Results:
        """Return the keys of `compute()`. The state does not change while they are read."""

    def _class_results(self) -> dict[Label, Results]:
        """Return what `per_class=` adds."""
        return {}

    def _tally_at_once(self, batch: Batch) -> Sums | None:
        """Return the batch's state, where one pass can both check and count it."""
        return None

    def _tally_counts(self, counts: Any) -> Parts:
        """Return what `_tally` would give for rows that a GPU has counted. If a metric lacks this, its rows cross."""
        raise NotImplementedError

    def _without_each(self, buckets: Sums, total: Sums) -> Sums:
        """Return, for each cell of `buckets`, the state of all the others."""
        return total.less_each(buckets)

    def _rows_per_thread(self, rows: Rows) -> int:
        """Return, where a tally has a large fixed cost, the rows that cost as much."""
        return 0

    def _usage(self, parts: Parts) -> float:
        """Return the share of a stated limit that these sums take up."""
        return 0.0

    def _is_consistent(self, state: Sums) -> bool:
        """Whether the sums of a loaded state fit the settings."""
        return True

    # For the hooks and the reads

    def _parts(self) -> Parts:
        state: Sums = self._state()
        return state.parts

    def _moments(self, term: int = 0) -> Moments:
        """Return one term of the last part."""
        return Moments.at(self._parts()[-1], term)

    def _make_spec(self) -> Spec:
        return MetricSpec(self, takes_counts=type(self)._tally_counts is not Metric._tally_counts)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._settings.items() if value != DEFAULTS.get(name)}
        settings = [f"{name}={listed(v) if isinstance(v, list) else repr(v)}" for name, v in shown.items()]
        key, value = next(((key, result.value()) for key, result in self._all_results().items()), ("", 0.0))
        return f"<{type(self).__name__}({', '.join(settings)}): {self.count:,} rows, {key} {value:.4g}>"
