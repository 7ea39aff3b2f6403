"""One call's arguments, and the rows that are left of them after dropping and checking."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..errors import InputError
from ..state.keys import Keys, united
from ..state.segments import extremes
from .arrays.column import NOT_A_NUMBER, Array, Column
from .arrays.convert import to_column, to_row_column
from .names import check_pandas, order_by_name, reordered
from .settings import InputOptions

Result = TypeVar("Result")
# What the input has shown that later input must match, such as the number of score columns.
# Its keys and values are saved, so their wording is part of the byte format.
Schema = dict[str, int | str]
Route = tuple[tuple[Array, Keys], ...]


class MissingValue(InputError):
    """A row has a missing value, and `nan_policy` does not say what to do with it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


class Doubt(NamedTuple):
    """Input that can be read in two ways, unless the rows that an accumulator has already settle which."""

    spec: Any  # of the container whose state may settle it
    is_settled: Callable[[Any], bool]
    error: InputError


@dataclass(slots=True, eq=False)
class Rows:
    """What one accumulator needs of each row. Nothing in them can be refused any more."""

    size: int = 0
    columns: dict[str, Array] = field(default_factory=dict)  # first axis: the row
    schema: Schema = field(default_factory=dict)
    names: tuple[Any, ...] | None = None  # labels, where columns hold places in this
    route: Route = ()  # per container, outermost first: row codes, and keys
    omitted: int = 0
    object_bytes: int = 0  # that columns of objects point to
    cells: Array | None = None  # the cell of each row, once the containers have found it. None if there is one cell
    cell_count: int = 1

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @property
    def weight(self) -> Array | None:
        return self.columns.get("weight")

    @property
    def nbytes(self) -> int:
        return sum([column.nbytes for column in self.columns.values()]) + self.object_bytes

    def part(self, start: int, stop: int) -> "Rows":
        if stop - start == self.size:
            return self
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        route = tuple((codes[start:stop], keys) for codes, keys in self.route)
        cells = None if self.cells is None else self.cells[start:stop]
        return Rows(stop - start, columns, self.schema, self.names, route, cells=cells, cell_count=self.cell_count)

    def copy(self) -> "Rows":
        """Return a copy, for a reader that drops more rows than those it shares this filter with."""
        columns = {name: column.copy() for name, column in self.columns.items()}
        route = tuple((codes.copy(), keys) for codes, keys in self.route)
        return Rows(self.size, columns, self.schema, self.names, route, self.omitted)

    @staticmethod
    def joined_batches(batches: Sequence[Sequence["Rows"]]) -> list[list["Rows"]]:
        """As few batches as can hold them all. Each has rows for every leaf, and their forms agree."""
        alike: dict[Hashable, list[Sequence[Rows]]] = {}
        for batch in batches:
            alike.setdefault(tuple(rows._kind() for rows in batch), []).append(batch)
        return [[*map(_joined, zip(*many, strict=True))] for many in alike.values()]

    def _kind(self) -> Hashable:
        columns = ((name, column.dtype, column.shape[1:]) for name, column in self.columns.items())
        return bool(self.size), self.names, *self.schema.items(), *columns


def _joined(pieces: Sequence[Rows]) -> Rows:
    first, route = pieces[0], []
    for steps in zip(*(piece.route for piece in pieces), strict=True):
        codes, own = zip(*steps, strict=True)
        starts = np.cumsum([0, *map(len, own)])
        ranks, _, keys = united([np.zeros(starts[-1], np.int64)], own, 1)
        route.append((ranks[np.concatenate(codes) + starts[:-1].repeat([*map(len, codes)])], keys))
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in first.columns}
    size, omitted = sum(piece.size for piece in pieces), sum(piece.omitted for piece in pieces)
    return Rows(size, columns, first.schema, first.names, tuple(route), omitted)


class Router(Protocol):
    """A container's column, which sends each row to one of its members."""

    def drop_missing(self, sieve: "RowFilter") -> None: ...

    def keys(self, sieve: "RowFilter") -> tuple[Array, Keys]:
        """Return a code for each row that is kept, and the key of each code."""


class Batch:
    """The arguments of one update. Each is converted once, however many accumulators read it."""

    def __init__(self, arguments: dict[str, Any], need_loss: frozenset[str] = frozenset()) -> None:
        self.arguments = arguments
        self.need_loss = need_loss  # keys of the readings for which some accumulator will want the loss
        self.routers: tuple[Router, ...] = ()
        self.reduced: dict[tuple[str, str], Any] = {}  # class scores that a GPU reduced, by reading and argument
        # Rows that were accepted once, and have waited or were stored since, are never refused for their company,
        # for the time on the clock, or by a rule that is newer than they are.
        self.is_checked = False
        self.flat_readings: set[str] = set()  # "elements" or "one query", as readers have taken a flat truth
        self.doubts: list[Doubt] = []
        self.values_are_rows: set[bool] = set()  # as each reader has found, whether each value of a vector is a row
        self.row_shapes: list[tuple[int, ...]] = []  # as each reader has found them
        self.ignore: Any = None  # that of the collection around
        self.ignored: dict[tuple[int, ...], Array | None] = {}  # by `rows_key`, where the truth is that value
        self._columns: dict[str, Column] = {}
        self._shared: dict[Hashable, Any] = {}
        self.lengths: Array | None = None  # the rows of each sequence, where they were laid end to end
        if hasattr(pandas := sys.modules.get("pandas"), "Series"):
            check_pandas(arguments, pandas)

    def column(self, argument: str) -> Column:
        if argument not in self._columns:
            convert = to_row_column if argument == "sample_weight" else to_column
            column = convert(self.arguments[argument], argument)
            if argument == "y_pred" and column.header and hasattr(type(self.arguments.get("y_true")), "columns"):
                column = reordered(column, order_by_name(column.header, self.column("y_true").header))
            self._columns[argument] = column
        return self._columns[argument]

    def headers(self) -> dict[str, list[Any]]:
        """Return the names of the columns of the truth and the prediction, where they were read from frames."""
        return {name: own.header for name, own in self._columns.items() if own.header and name in ("y_true", "y_pred")}

    def empty_shape(self, argument: str) -> tuple[int, ...]:
        """Return the shape of the rows where there are none. Empty sequences still have a weight and a key each."""
        is_array = isinstance(self.arguments[argument], np.ndarray)
        return (0,) if is_array else (*self.column(argument).values.shape[:1], 0)

    def with_columns(self, columns: dict[str, Column], lengths: Array | None = None) -> "Batch":
        """Return the batch as a reader sees it that has converted some arguments in its own way."""
        inner = _shallow_copy(self)
        inner._columns, inner.lengths = self._columns | columns, lengths
        return inner

    def shared(self, key: Hashable, make: Callable[[], Result]) -> Result:
        if key not in self._shared:
            self._shared[key] = make()
        result: Result = self._shared[key]
        return result

    def ignoring(self, ignore: Any) -> "Batch":
        """Return the batch as the inside of a collection sees it."""
        inner = _shallow_copy(self)
        inner.ignore = ignore
        return inner

    def reading_for(self, reading: InputOptions) -> InputOptions:
        """Return the options that a metric reads this batch with.

        A metric that takes no `ignore` of its own goes by its collection's.
        """
        if self.ignore is None or reading.ignore is not None:
            return reading
        return InputOptions(reading.settings | {"ignore": self.ignore})

    def routed(self, router: Router) -> "Batch":
        """Return the batch as the inside of a container sees it."""
        inner = _shallow_copy(self)
        inner.routers, inner._shared = (*self.routers, router), {}
        return inner


def _shallow_copy(original: Result) -> Result:
    """Return a copy that shares the lists, sets and dicts that readers add to. `copy.copy` takes longer."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin


def rows_key(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Readers whose rows have shapes with one key read the same rows."""
    return tuple(length for length in shape if length != 1)


class RowFilter:
    """Drops rows in the contract's order (ignored, weight 0, missing), and refuses only those that are left.

    Every mask and column that it takes is flat, with one entry for each row of `shape`.
    """

    def __init__(
        self,
        batch: Batch,
        shape: tuple[int, ...],
        reading: InputOptions,
        ignored: Array | None = None,
        of_truth: bool = True,
        values_are_rows: bool = False,
    ) -> None:
        self.shape, self.size, self.omit = shape, math.prod(shape), reading.nan_policy == "omit"
        batch.row_shapes.append(shape)
        batch.values_are_rows.add(values_are_rows)
        self.keep: Array | None = None
        self.omitted = 0
        self.weight: Array | None = None
        self.is_checked = batch.is_checked
        if of_truth and values_are_rows and len(shape) < 2:
            batch.flat_readings.add("elements")
        self._routers, self.lengths = batch.routers, batch.lengths
        self._routes: Route | None = None
        self._weights_are_plain = True
        self.schema: Schema = {}
        if batch.ignore is not None and of_truth:
            batch.ignored.setdefault(rows_key(shape), ignored)
        self.drop(ignored)
        if batch.arguments.get("sample_weight") is not None:
            self._read_weights(self.per_row(batch.column("sample_weight"), "sample_weight"))
        for router in self._routers:
            router.drop_missing(self)

    def _read_weights(self, column: Column) -> None:
        self.weight = np.ascontiguousarray(self.floats(column, "sample_weight"), np.float64)
        if self.size and not 0 < (ends := extremes(self.weight))[0] <= ends[1] < math.inf:
            self._weights_are_plain = False
            self.drop(self.weight == 0)
            self.drop_missing(np.isnan(self.weight), "sample_weight")

    def per_row(self, column: Column, argument: str) -> Column:
        """Return a scalar, or a column that matches the leading axes of the rows, as one value for each row.

        In a column of several axes, one of length 1 stands for all: (1, T) against (B, T) is by position.
        """
        shape, lengths = column.values.shape, self.lengths
        if column.lengths is not None:
            if lengths is None or not np.array_equal(lengths, column.lengths):
                raise InputError("has rows of different lengths, which are not those of the sequences.", argument)
            return column
        rows = self.shape if lengths is None else lengths.shape
        while shape[-1:] == (1,) and (len(shape) > 1 or not rows):
            shape = shape[:-1]
        if shape != (leading := rows[: len(shape)]) and not (self.size == 0 == column.values.size):
            if not 1 < len(shape) <= len(rows) or any(a not in (1, b) for a, b in zip(shape, leading, strict=True)):
                fix = (
                    " For a value for each column, wrap them in a list." if len(rows) > 1 and shape == rows[1:] else ""
                )
                raise InputError(
                    f"has shape {column.values.shape}, but the {'rows' if lengths is None else 'sequences'} have "
                    f"shape {rows}. Give one value for each, or a scalar.{fix}",
                    argument,
                )
            column = column.changed(lambda values: np.broadcast_to(values.reshape(shape), leading))
        if lengths is not None and shape and len(lengths):
            return column.changed(lambda values: np.repeat(values.ravel(), lengths))
        if column.values.size == self.size:
            return column.flat()
        return column.changed(lambda values: np.repeat(values.ravel(), self.size // values.size))

    def copy(self) -> "RowFilter":
        """Return a copy, for a reader that drops more rows than those it shares this filter with."""
        twin = _shallow_copy(self)
        twin._routes = None
        return twin

    def with_schema(self, schema: Schema) -> "RowFilter":
        """Return a sieve of the same rows, which gives them this form."""
        self._route()  # once, for all that share this sieve
        twin = _shallow_copy(self)
        twin.schema = schema
        return twin

    def _route(self) -> Route:
        if self._routes is None and self.size and (self.keep is None or self.keep.any()):
            self._routes = tuple(router.keys(self) for router in self._routers)
        return self._routes or ()

    def drop(self, mask: Array | None) -> None:
        if mask is not None and mask.any():
            self.keep, self._routes = ~mask if self.keep is None else self.keep & ~mask, None

    def first(self, mask: Array | None) -> int | None:
        """Return the first row that is kept and in `mask`."""
        if mask is None or not mask.any():
            return None
        live = mask if self.keep is None else mask & self.keep
        return int(live.argmax()) if live.any() else None

    def drop_missing(self, mask: Array | None, argument: str, what: str = "NaN or a missing value") -> None:
        if mask is None or (row := self.first(mask)) is None:
            return
        if not self.omit:
            raise MissingValue(f'has {what}. Remove such rows, or pass nan_policy="omit".', argument, row)
        self.omitted += int(np.count_nonzero(mask if self.keep is None else mask & self.keep))
        self.drop(mask)

    def refuse(self, mask: Array | None, argument: str, column: Column, problem: str) -> None:
        """Refuse the first kept row in `mask`. Where rows have many values, so have `mask` and `column`."""
        if mask is None or not mask.any():
            return
        by_row = mask.reshape(self.size, -1)
        if (row := self.first(np.asarray(by_row.any(1)))) is not None:
            value = column.item(row * by_row.shape[1] + int(by_row[row].argmax()))
            raise InputError(f"{'is' if by_row.shape[1] == 1 else 'holds'} {value!r}, {problem}", argument, row)

    def floats(self, column: Column, argument: str) -> Array:
        self.refuse(column.not_numbers(), argument, column, NOT_A_NUMBER)
        return column.floats()

    def refuse_overflow(self, terms: Array, argument: str) -> None:
        """Refuse a finite term whose product with its weight is beyond float64."""
        if self.weight is not None and self.size:
            with np.errstate(over="ignore", invalid="ignore"):
                overflows = np.isinf(terms * self.weight) & np.isfinite(terms) & np.isfinite(self.weight)
            problem = f"and the weighted term of {argument} overflows float64. Scale the weights down."
            self.refuse(overflows, "sample_weight", Column(self.weight), problem)

    def kept(self, values: Array) -> Array:
        return values if self.keep is None else values.compress(self.keep, 0)

    def rows(self, schema: Schema | None = None, names: tuple[Any, ...] | None = None, **columns: Array) -> Rows:
        """Return the kept part of `columns`, with the weights and the route. Call it when all dropping is done."""
        size = self.size if self.keep is None else int(np.count_nonzero(self.keep))
        if size == 0:
            return Rows(omitted=self.omitted)
        columns = {name: np.asarray(column) for name, column in columns.items()}
        if self.weight is not None:
            columns["weight"] = self.weight
            if not self._weights_are_plain:
                problem = "but a weight must be finite and not negative."
                self.refuse((self.weight < 0) | np.isinf(self.weight), "sample_weight", Column(self.weight), problem)
        kept = {name: self.kept(column) for name, column in columns.items()}
        return Rows(size, kept, schema or self.schema, names, self._route(), self.omitted)
