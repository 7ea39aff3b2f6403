"""The short way to write a metric: terms for each row, and results from their exact sums."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ..inputs.batch import Batch, RowFilter, Rows
from ..inputs.readers import read_by_roles
from ..inputs.roles import Inputs, Role
from ..inputs.settings import DEFAULTS
from ..state.moments import moments_of_columns
from ..state.segments import Array
from .metric import Metric
from .result import Results
from .sums import Parts

_OF_NUMBERS = frozenset({"ignore", "nan_policy"})


class RowMetric(Metric):
    """A metric whose results come from the sums of a few terms of each row. It works on all cells at once.

    Annotated fields are its settings. Its inputs are numbers, unless `inputs` gives them other roles.

    >>> from streammetrics.extend import Result
    >>> class Overshoot(RowMetric):
    ...     margin: float = 0.0
    ...
    ...     def terms(self, y_true, y_pred):
    ...         return {"excess": np.maximum(y_pred - y_true - self.margin, 0)}
    ...
    ...     def results(self, excess):
    ...         return {"overshoot": Result.mean(excess, better="lower")}
    >>> Overshoot(1).update([0, 0], [4, 0]).compute()
    {'overshoot': 1.5}
    """

    inputs: ClassVar[Inputs] = {"y_true": Role.NUMBER, "y_pred": Role.NUMBER}
    _takes_many_cells = True
    _fields: ClassVar[inspect.Signature]
    _term_names: ClassVar[tuple[str, ...]]  # in the order in which they are saved

    def __init_subclass__(cls, **keywords: Any) -> None:
        cls._inputs = cls.inputs
        if "_read" in vars(cls) and "_needs" not in vars(cls):
            cls._needs = None
        super().__init_subclass__(**keywords)
        cls._inputs_are_promised &= cls._prepare is RowMetric._prepare
        if "_reading_settings" not in vars(cls) and ("inputs" in vars(cls) or RowMetric in cls.__bases__):
            cls._reading_settings = frozenset(DEFAULTS) if Role.LABEL in cls.inputs.values() else _OF_NUMBERS
        cls._term_names = tuple(inspect.signature(cls.results).parameters)[1:]
        cls._fields = _fields_of(cls)

    def __init__(self, *settings: Any, **reading: Any) -> None:
        keywords = {name: reading.pop(name) for name in reading.keys() - self._reading_settings}
        try:
            given = self._fields.bind(*settings, **keywords)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}() {error}") from None
        given.apply_defaults()
        own = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in given.arguments.items()}
        super().__init__(reading, **own)
        vars(self).update({name: tuple(value) if type(value) is list else value for name, value in own.items()})

    @abstractmethod
    def terms(self, *inputs: Any, **named: Any) -> Mapping[str, Any]:
        """Return an array with a number for each row, by name. NaN is a term that its row lacks.

        It gets the checked inputs of the kept rows. A row's terms must depend on that row and the settings alone.
        """

    @abstractmethod
    def results(self, *terms: Any, **named: Any) -> Results:
        """Return the keys of `compute()`. It gets each term's sums, as `Moments`, under the term's name."""

    def _read(self, batch: Batch) -> tuple[RowFilter, list[Any]]:
        """Return the sieve, and the arguments of `terms` for every row."""
        return read_by_roles(batch, self._reading, self.inputs)

    def _prepare(self, batch: Batch) -> Rows:
        sieve, columns = self._read(batch)
        if (rows := sieve.rows()).size:
            terms = self._terms_of([*map(sieve.kept, columns)])
            self._check_terms(terms, rows.size)
            rows.columns |= terms
        return rows

    def _terms_of(self, inputs: list[Array]) -> dict[str, Array]:
        """`terms` gets read-only views, since the caller and a collection's other members share the arrays."""
        views = [*map(_read_only, inputs)]
        own = dict(zip(map(id, views), inputs, strict=True))  # kernels would compile anew for a read-only term
        return {name: np.asarray(own.get(id(term), term)) for name, term in self.terms(*views).items()}

    def _check_terms(self, terms: Mapping[str, Array], rows: int) -> None:
        kind = type(self).__name__
        if terms.keys() != set(self._term_names) or "weight" in terms:
            raise TypeError(
                f"{kind}.terms() gives {[*terms]}, and results() takes {[*self._term_names]}. "
                "Use the same names in both, and not weight."
            )
        for name, term in terms.items():
            if term.shape != (rows,) or term.dtype.kind not in "biuf":
                found = f"{term.dtype} of shape {term.shape}"
                raise TypeError(f"{kind}.terms() gives {name} as {found}. Give one number for each of {rows} rows.")

    def _tally(self, rows: Rows) -> Parts:
        columns = [rows[name] for name in self._term_names]
        return (moments_of_columns(columns, rows.weight, rows.cells, rows.cell_count),)

    def _results(self) -> Results:
        return dict(self.results(**{name: self._moments(at) for at, name in enumerate(self._term_names)}))


def _read_only(values: Array) -> Array:
    view = values.view()
    view.setflags(write=False)
    return view


def _fields_of(kind: type[RowMetric]) -> inspect.Signature:
    own = (base for base in reversed(kind.__mro__) if issubclass(base, RowMetric) and base is not RowMetric)
    annotated = {name: note for base in own for name, note in inspect.get_annotations(base).items()}
    names = [name for name, note in annotated.items() if name[0] != "_" and "ClassVar" not in str(note)]
    names = [name for name in names if name != "inputs"]
    if taken := [name for name in names if name in DEFAULTS or hasattr(RowMetric, name)]:
        raise TypeError(f"{kind.__name__} cannot have a field {taken[0]}, since a metric uses that name. Rename it.")
    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    fields = [inspect.Parameter(name, either, default=getattr(kind, name, inspect.Parameter.empty)) for name in names]
    return inspect.Signature(sorted(fields, key=lambda field: field.default is not field.empty))
