"""The confusion matrix, and everything that is read from it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, Unpack

import numpy as np

from ..errors import InputError
from ..inputs.batch import Batch, Rows
from ..inputs.classified import Classified
from ..inputs.column import Array
from ..inputs.label_pairs import cells_of, counted_at_once
from ..inputs.labels import LABEL_TYPE, kind_of
from ..inputs.repeats import Repeats
from ..inputs.settings import Classes, Label, ReadingSettings, choice, is_label, real, whole
from ..present import Block, Picture
from ..state.cells import Cells
from ..state.table import Table
from ..threads import LOCK
from .class_views import confusion_details, confusion_picture
from .conflicts import Conflict
from .confusion_intervals import Slopes
from .intervals import Interval
from .margins import Margins
from .metric import Metric, Parts, State
from .per_class import HEADLINE, ClassCounts, PerClassReads, amounts, checked_zero_division, jaccard

MAX_LABELS = 1_000_000
MAX_DENSE_LABELS = 20_000
_SCALARS = frozenset({int, str, bool, float, np.int64, np.int32, np.bool_, np.str_})


class Confusion(NamedTuple):
    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]


def checked_threshold(threshold: Any, from_logits: bool) -> float:
    """With logits a threshold is still a probability. Otherwise it is on the scores' own scale."""
    return (real("threshold", threshold, 0, 1) if from_logits else real("threshold", threshold)) + 0.0


class ConfusionMatrix(PerClassReads, Metric):
    """Counts of true against predicted labels, for accuracy, precision, recall, F1 and the like.

    >>> ConfusionMatrix().update(["a", "a", "b"], ["a", "b", "b"]).recall()
    {'a': 0.5, 'b': 1.0}
    """

    _empty = (Cells.empty(),)  # where classes are declared, its labels are their places
    _reductions = frozenset()
    _stashes = True

    def __init__(
        self, classes: Classes = None, *, threshold: float | None = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._threshold = None if threshold is None else checked_threshold(threshold, bool(reading.get("from_logits")))
        super().__init__({"classes": classes, **reading}, threshold=self._threshold)

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Add a batch, or one row given as scalars. If anything in it is refused, nothing is added."""
        if sample_weight is None and type(y_true) in _SCALARS:
            try:
                next(self._repeats.counters[y_true][y_pred])
            except (KeyError, TypeError):
                return self._add_event(y_true, y_pred)
            return self
        if self._stash is None and self._threshold is None and not isinstance(self._reading.pos_label, str):
            counted = counted_at_once(y_true, y_pred, sample_weight, self._reading)
            if counted is not None:
                count, form, cells = counted
                self._add_batch([State((cells,), count, 0, form)])
                return self
        return super().update(y_true, y_pred, sample_weight)

    def _add_event(self, y_true: Any, y_pred: Any) -> Self:
        rows, reading = self._prepare(self._batch(y_true, y_pred, None, {})), self._reading
        as_labels = self._threshold is None and not reading.one_hot
        with LOCK:
            self._add_rows([rows])
            if rows.size and as_labels and type(y_pred) in _SCALARS:
                self._repeats.remember(y_true, y_pred)
        return self

    def _catch_up(self) -> None:
        super()._catch_up()
        if (events := self._repeats.drained()) is not None:
            true, predicted, times = events
            cells = cells_of(self._prepare(self._batch(true, predicted, None, {})), times)
            self._add([State((cells,), int(times.sum()))])

    def _restore(self, state: State) -> None:
        self._repeats = Repeats()
        super()._restore(state)

    def _prepare(self, batch: Batch) -> Rows:
        seen = Classified.of(batch, self._reading, elementwise=self._threshold is not None)
        rows, positive = Rows() if seen is None else seen.labels(self._threshold), self._reading.pos_label
        if positive is not None and rows.form.get(LABEL_TYPE, kind_of(positive)) != kind_of(positive):
            raise InputError(f"is {positive!r}, but the labels are {rows.form[LABEL_TYPE]}. Convert it.", "pos_label")
        return rows

    def _tally(self, rows: Rows) -> Parts:
        return (cells_of(rows),)

    def _has_room_for(self, labels: int, state: State) -> bool:
        # A waiting row has at most two new labels, and takes at least two bytes.
        return (
            self._reading.classes is not None or len(state.parts[0].labels) + state.backlog_bytes + labels <= MAX_LABELS
        )

    def _may_stash(self, classes: int) -> bool:
        return super()._may_stash(classes) and self._has_room_for(classes, self._state)

    def _limited(self, state: State) -> State:
        if not self._has_room_for(0, state) and not self._has_room_for(0, state := self._settled(state)):
            raise Conflict(
                f"there would be over {MAX_LABELS:,} distinct labels. Were ids passed as labels? "
                "If there really are so many classes, declare them with classes=."
            )
        return state

    def _is_consistent(self, state: State) -> bool:
        labels, declared = state.parts[0].labels, self._reading.labels()
        if self._reading.ignore is None and state.parts[0].places()[1].min() < 0:
            return False
        if not declared:
            return bool(state.form.get(LABEL_TYPE) == kind_of(labels[0]))
        return bool(labels.dtype != object and 0 <= labels[0] <= labels[-1] < len(declared))

    def _margins(self) -> Margins:
        (cells,), declared = self._parts(), self._reading.labels()
        seen = cells.labels.tolist()
        return Margins(cells, [declared[place] for place in seen] if declared else seen)

    def _class_counts(self) -> ClassCounts:
        return self._margins().class_counts()

    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        return [label for label in self._reading.labels() or seen.labels if label != self._reading.ignore]

    def _can_be_label(self, label: Any) -> bool:
        if self._reading.classes is not None:
            return self._reading.place(label) >= 0 and label != self._reading.ignore
        kind = kind_of(label)
        return is_label(label) and label != self._reading.ignore and self._state.form.get(LABEL_TYPE, kind) == kind

    def _axis(self, margins: Margins) -> tuple[Sequence[Any], Array]:
        """The labels of the matrix's rows and columns, and where in them each of the margins' places is."""
        reading, ignore = self._reading, self._reading.ignore
        labels: Sequence[Any] = reading.labels() or margins.labels
        if reading.classes is not None:
            positions = [reading.place(label) for label in [*margins.labels, ignore]]
        else:
            positions = [*range(len(labels)), -1]
        if margins.columns[-1] and positions[-1] < 0:
            in_order = reading.classes is None and type(ignore) is type(labels[0])
            at = sum(label < ignore for label in labels) if in_order else len(labels)
            labels = [*labels[:at], ignore, *labels[at:]]
            positions = [position + (position >= at) for position in positions[:-1]] + [at]
        return labels, np.array(positions)

    @property
    def labels(self) -> list[Any]:
        """The labels of `matrix()`: the classes, and the ignored value if it was predicted."""
        return list(self._axis(self._margins())[0])

    def matrix(self, normalize: Literal["true", "pred", "all"] | None = None) -> Array:
        """Rows are true labels and columns predicted. `normalize` divides by the row, column or total sum."""
        choice("normalize", normalize, None, "true", "pred", "all")
        margins = self._margins()
        labels, positions = self._axis(margins)
        if len(labels) > MAX_DENSE_LABELS:
            raise InputError(f"A matrix of {len(labels):,} labels is too large. Read most_confused() or counts().")
        sums = margins.table.integers()[:, 0]
        wholes = {
            "true": margins.rows[margins.true],
            "pred": margins.columns[margins.predicted],
            "all": margins.total,
        }
        values = amounts(sums, margins.table.unit) if normalize is None else (sums / wholes[normalize]).astype(float)
        matrix = np.zeros((len(labels), len(labels)), values.dtype)
        matrix[positions[margins.true], positions[margins.predicted]] = values
        return matrix

    def accuracy(self) -> float:
        return self._margins().accuracy()

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur in the truth."""
        return self._margins().balanced_accuracy()

    def mcc(self) -> float:
        """Matthews' correlation. It is 0 where truth or prediction is constant."""
        return self._margins().mcc()

    def kappa(self, weights: Literal["linear", "quadratic"] | None = None) -> float:
        """Cohen's kappa. With `weights`, a miss costs by its distance in the order of `labels`."""
        margins = self._margins()
        if choice("weights", weights, None, "linear", "quadratic") is None:
            return margins.kappa()
        return margins.weighted_kappa(self._axis(margins)[1], 1 if weights == "linear" else 2)

    def class_weights(self) -> dict[Label, float]:
        """The weights that would balance the classes that occur in the truth."""
        margins = self._margins()
        support = {label: rows for label, rows in zip(margins.labels, margins.rows, strict=False) if rows}
        return {label: margins.total / (len(support) * rows) for label, rows in support.items()}

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest cells off the diagonal, as (true, predicted, count)."""
        margins = self._margins()
        labels, table = [*margins.labels, self._reading.ignore], margins.table
        wrong = np.flatnonzero(margins.true != margins.predicted)
        cells = wrong[np.lexsort([wrong, *-table.digits[wrong, 0].T.astype(np.int64)])[: whole("n", n, 0)]]
        counts = amounts(Table(table.keys[cells], table.digits[cells], table.low).integers()[:, 0], table.unit)
        pairs = zip(margins.true[cells], margins.predicted[cells], counts.tolist(), strict=True)
        return [Confusion(labels[true], labels[predicted], count) for true, predicted, count in pairs]

    @property
    def _positive(self) -> Label | None:
        if self._reading.pos_label is None and self._threshold is not None:
            return 1
        return self._reading.pos_label  # type: ignore[no-any-return]

    def _compute(self, zero_division: float) -> dict[str, float]:
        margins, zero_division = self._margins(), checked_zero_division(zero_division)
        counts = margins.class_counts()
        values = {
            "accuracy": margins.accuracy(),
            "balanced_accuracy": margins.balanced_accuracy(),
            "mcc": margins.mcc(),
            "kappa": margins.kappa(),
            "jaccard_macro": counts.average(jaccard, "macro", zero_division),
            **counts.headline(zero_division),
        }
        if self._positive is not None:
            positive = counts.of([self._positive])
            values |= {name: positive.average(formula, "micro", zero_division) for name, formula in HEADLINE.items()}
        return values

    def _interval(self, key: str, level: float) -> Interval | None:
        return self._intervals([key], level)[key]

    def _intervals(self, keys: Iterable[str], level: float) -> dict[str, Interval | None]:
        values, slopes = self._compute(0.0), Slopes(self._margins(), self._positive)
        return {key: slopes.interval(key, values[key], level) if key in values else None for key in keys}

    def _main_keys(self) -> list[str]:
        return ["accuracy", *(["balanced_accuracy", "f1_macro"] if self._positive is None else HEADLINE)]

    def _details(self, level: float | None) -> list[Block]:
        return confusion_details(self)

    def _pictures(self, level: float) -> list[Picture]:
        return [confusion_picture(self)]
