"""The base of every accumulator that holds sums of its own, and the spec that is made from one."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from ..errors import InputError
from ..gpu.reduction import COUNTED, Counted
from ..inputs.batch import Batch, Form, Rows
from ..inputs.roles import Inputs, Safe
from ..inputs.settings import DEFAULTS, Label, Reading, listed
from ..state.format import Reader, Writer, check
from ..state.moments import NO_MOMENTS, Moments
from ..threads import cached, in_parts
from . import undeclared
from .accumulator import Accumulator, shell_of
from .conflicts import Conflict, agreed, check_countable
from .holder import Holder
from .result import ResultItems, Results, class_names
from .saving import read_form
from .spec import Leaf, Spec, described

Parts = tuple[Any, ...]  # Tables, Cells or Sketches: each can total, write and read itself

_BYTES_PER_THREAD = 1 << 20  # of rows; fewer do not repay waking one
NO_LIMIT = 2**62


@dataclass(slots=True, eq=False)
class Sums:
    """A metric's state. It is never changed once it is made."""

    parts: Parts
    count: int = 0
    omitted: int = 0
    form: Form = field(default_factory=dict)
    room: int = NO_LIMIT

    @property
    def nbytes(self) -> int:
        return sum([part.nbytes for part in self.parts])


@dataclass(slots=True, eq=False)
class _CountedRows(Rows):
    """They have no columns."""

    counts: Any = None


class Metric(Accumulator):
    """Subclass this for a new accumulator: declare `_inputs`, and write `_prepare`, `_tally` and `_results`.

    `__init__` takes a dict of the reading settings, then the subclass's own settings as plain JSON values.
    All go by their keywords in the subclass's constructor, which loading calls with them.
    """

    _arguments = frozenset({"y_true", "y_pred"})  # of a metric that declares no `_inputs`
    _needs: frozenset[str] | None = None  # what it reads of class scores; None is every score
    _empty: ClassVar[Parts] = (NO_MOMENTS,)
    _reading_settings: ClassVar[frozenset[str]] = frozenset(DEFAULTS)
    _block: ClassVar[int] = 1 << 18  # rows that are tallied at a time
    _too_large: ClassVar[str] = ""  # what is wrong with a state whose `_room` is negative

    def __init__(self, reading: Mapping[str, Any] | None = None, /, **settings: Any) -> None:
        if unknown := set(reading or {}) - self._reading_settings:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        self._reading = Reading(reading or {})
        taken = () if reading is None else self._reading.settings.items()
        self._settings = {name: value for name, value in taken if name in self._reading_settings} | settings

    @cached
    def _inputs(self) -> Inputs:
        """The role of each argument of `update`."""
        return dict.fromkeys(self._arguments)

    @abstractmethod
    def _prepare(self, batch: Batch) -> Rows:
        """Check the batch, and reduce each row to what `_tally` needs."""

    @abstractmethod
    def _tally(self, rows: Rows) -> Parts:
        """The sums of one or more rows, shaped like `_empty`. It refuses nothing."""

    def _tally_at_once(self, batch: Batch) -> Sums | None:
        return None

    def _tally_counts(self, counts: Any) -> Parts:
        """What `_tally` would give for rows that a GPU has counted. If a metric lacks this, its rows cross."""
        raise NotImplementedError

    def _results(self) -> Results:
        """The keys of `compute()`. The state does not change while they are read."""
        return {}

    def _keys_of_results(self) -> list[str]:
        """A metric with many results may write this and `_results_among` too, so that few need be made."""
        return [*self._results()]

    def _results_among(self, keys: Collection[str]) -> Results:
        return self._results()

    def _class_results(self) -> dict[Label, Results]:
        """What `per_class=` adds."""
        return {}

    def _compute(self, zero_division: float) -> dict[str, float]:
        """Plain values. A metric may write this in place of `_results`, and then declares nothing of them."""
        return {key: result.value(zero_division) for key, result in undeclared.inherited(self).items()}

    def _rows_per_thread(self, rows: Rows) -> int:
        """Where a tally has a large fixed cost, the rows that cost as much."""
        return 0

    def _shard_rows(self, rows: Rows) -> tuple[int, int]:
        return self._rows_per_thread(rows), self._block

    def _room(self, parts: Parts) -> int:
        """How many more rows are sure to fit a stated limit."""
        return NO_LIMIT

    def _is_consistent(self, state: Sums) -> bool:
        """Whether the sums of a loaded state fit the settings."""
        return True

    def _parts(self) -> Parts:
        state: Sums = self._state()
        return state.parts

    def _moments(self, term: int = 0) -> Moments:
        """One term of the last part."""
        return Moments.at(self._parts()[-1], term)

    def __setattr__(self, name: str, value: Any) -> None:
        """The spec holds a copy of the attributes, so a new value needs a new spec. Rows that wait go by the old."""
        if "_place" not in (own := vars(self)):
            own.pop("_spec", None)
            return super().__setattr__(name, value)
        holder, path = self._place
        with holder._lock:
            holder.replace(path, holder.state(path))
            super().__setattr__(name, value)
            own.pop("_spec", None)

    def _make_spec(self) -> Spec:
        return MetricSpec(self)

    @classmethod
    def _from_description(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)

    def __repr__(self) -> str:
        shown = {name: value for name, value in self._settings.items() if value != DEFAULTS.get(name)}
        settings = [f"{name}={listed(v) if isinstance(v, list) else repr(v)}" for name, v in shown.items()]
        key, value = next(((key, result.value()) for key, result in self._all_results().items()), ("", 0.0))
        return f"<{type(self).__name__}({', '.join(settings)}): {self.count:,} rows, {key} {value:.4g}>"


class MetricSpec(Spec):
    """The methods of a private, empty copy of the metric are its pure functions."""

    def __init__(self, metric: Metric) -> None:
        kind = type(metric)
        if kind._compute is Metric._compute and kind._results is Metric._results:
            raise TypeError(f"{kind.__name__} gives no results. Write its _results() or its _compute().")
        self.metric = shell_of(metric)  # it does not point back here, so neither waits for the garbage collector
        inputs = undeclared.inputs(metric)
        # What a class declares is not known to hold for a `_prepare` that a subclass has rewritten.
        self._has_roles = _is_declared(kind, "_inputs") and None not in inputs.values()
        self._counts_at_once = _is_declared(kind, "_tally_at_once") and _is_declared(kind, "_tally_at_once", "_tally")
        self._picks_results = _is_declared(kind, "_results_among", "_results") and kind._compute is Metric._compute
        roles = inputs if None not in inputs.values() else undeclared.roles(self.metric, inputs)
        needs = metric._needs if _is_declared(kind, "_needs") else None
        self.description, self.arguments = described(kind, metric._settings), frozenset(roles)
        reads_loss = "loss" in (metric._needs or ())
        counts = kind._tally_counts is not Metric._tally_counts
        counts &= _is_declared(kind, "_tally_counts") and _is_declared(kind, "_tally_counts", "_tally")
        declared = metric._settings, metric._reading, roles, needs, reads_loss
        shard_rows = self.metric._shard_rows if self._has_roles else None
        self.leaves = (Leaf(kind, *declared, self.metric._prepare, counts, shard_rows),)
        self.empty = self._sums(metric._empty, 0, 0, {})

    def _sums(self, parts: Parts, count: int, omitted: int, form: Form) -> Sums:
        check_countable(count, omitted)
        if (room := self.metric._room(parts)) < 0:
            raise Conflict(self.metric._too_large)
        return Sums(parts, count, omitted, form, min(room, (2**63 - count) >> 16))

    def prepare(self, batch: Batch) -> list[Rows]:
        if batch.reduced and COUNTED in batch.reduced:
            return [self._prepare_counted(batch, batch.reduced[COUNTED])]
        return [self.metric._prepare(batch)]

    def _prepare_counted(self, batch: Batch, counted: Counted) -> Rows:
        """The batch holds just the one row that is checked for all."""
        try:
            form = self.metric._prepare(batch).form
        except InputError as error:
            raise InputError(error.problem, error.argument, None if error.row is None else counted.row) from None
        return _CountedRows(counted.size, form=form, omitted=counted.omitted, counts=counted.counts)

    def tally(self, rows: Sequence[Rows]) -> Sums:
        (mine,), metric = rows, self.metric
        if not mine.size:
            return self._sums(metric._empty, 0, mine.omitted, {}) if mine.omitted else self.empty
        if isinstance(mine, _CountedRows):
            return self._sums(metric._tally_counts(mine.counts), mine.size, mine.omitted, mine.form)
        least = max(metric._rows_per_thread(mine), _BYTES_PER_THREAD * mine.size / max(mine.nbytes, 1))
        tallies = in_parts(lambda start, stop: metric._tally(mine.part(start, stop)), mine.size, least, metric._block)
        return self._sums(_total(tallies), mine.size, mine.omitted, mine.form)

    def tally_at_once(self, batch: Batch) -> Sums | None:
        state = self.metric._tally_at_once(batch) if self._counts_at_once else None
        return state and self._sums(state.parts, state.count, state.omitted, state.form)

    def add(self, states: Sequence[Sums]) -> Sums:
        form, count, omitted, filled = states[0].form, 0, 0, []
        for state in states:
            form = agreed(form, state.form)
            count, omitted = count + state.count, omitted + state.omitted
            if state.count:
                filled.append(state.parts)
        return self._sums(_total(filled or [self.metric._empty]), count, omitted, form)

    def write(self, state: Sums, out: Writer) -> None:
        out.integers(state.count, state.omitted)
        out.json(state.form)
        for part in state.parts:
            part.write(out)

    def read(self, source: Reader) -> Sums:
        (count, omitted), form = source.integers(2), read_form(source)
        state = Sums(tuple(part.read(source) for part in self.metric._empty), count, omitted, form)
        check(min(count, omitted) >= 0 and (count or not (form or state.nbytes)), "counts")
        check(not count or self.metric._is_consistent(state), "sums")
        return self._sums(state.parts, count, omitted, form)

    def each_result(self, state: Sums, keys: Collection[str] | None, per_class: Any) -> ResultItems:
        metric = shell_of(self.metric, _spec=self, _place=(Holder(self, state), ()))
        if type(metric)._compute is not Metric._compute:
            results = undeclared.results(metric)
        else:
            results = metric._results_among(keys) if self._picks_results and keys is not None else metric._results()
        if per_class is not False and (by_class := metric._class_results()):
            names = class_names(list(by_class), per_class, metric._reading.labels())
            for name, own in zip(names, by_class.values(), strict=True):
                results |= {f"{key}/{name}": result for key, result in own.items()}
        return results.items()

    def keys(self) -> list[str]:
        return self.metric._keys_of_results() if self._picks_results else super().keys()

    def safe(self, rows: Sequence[Rows]) -> Iterator[tuple[str, Safe | None]]:
        (leaf,) = self.leaves
        for argument, role in leaf.roles.items():
            yield argument, role.safe(leaf.reading, rows[0].form) if role and self._has_roles else None


def _total(many: list[Parts]) -> Parts:
    return tuple(many[0]) if len(many) == 1 else tuple([same[0].total(same) for same in zip(*many, strict=True)])


def _is_declared(kind: type, name: str, method: str = "_prepare") -> bool:
    """Whether `name` comes from the class that has `method`, or from a subclass of it."""
    for base in kind.__mro__:
        if name in (own := vars(base)) or method in own:
            return name in own
    return False
