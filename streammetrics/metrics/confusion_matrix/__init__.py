"""The confusion matrix, and everything that is read from it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from ...core.metric import Metric
from ...core.result import SHARE, Result, Results, explained, once
from ...core.sums import Parts, Sums
from ...errors import InputError
from ...gpu.counts import ClassTable
from ...inputs.arrays.column import Array
from ...inputs.batch import Batch, MissingValue, Rows
from ...inputs.classes.classified import Classified
from ...inputs.classes.labels import LABEL_TYPE, kind_of
from ...inputs.names import two_spellings
from ...inputs.roles import Inputs, Role
from ...inputs.settings import Classes, Label, ReadingSettings, check_int, checked_threshold, choice, is_label, listed
from ...present import Block, Note, Picture
from ...present.class_views import confusion_details, confusion_picture
from ...state.confusion import ConfusionCounts
from ...state.moments import Moments
from ...state.table import Table
from ...stats.confusion_intervals import Slopes
from ...stats.intervals import UNKNOWN, Interval
from ...stats.margins import Margins
from ...stats.per_class import AVERAGES, BY_CLASS, HEADLINE, ClassCounts, amounts, f1, jaccard
from ...threads import cached
from ..class_reads import RATES, PerClassReads, averaged, check_listable, rates_on_request
from .tally import confusion_of, counted_at_once

MAX_LABELS = 1_000_000
MAX_DENSE_LABELS = 20_000
_NO_PREDICTION = (
    "has NaN or a missing value, or a logit of +inf. To count such a row as a mistake, give a ConfusionMatrix "
    'nan_policy="wrong". nan_policy="omit" leaves it out, which flatters the model.'
)
_OVERALL: dict[str, tuple[Any, ...]] = {  # the read, its limits, and its interval
    "balanced_accuracy": (ClassCounts.balanced_accuracy, SHARE, Slopes.of_balanced_accuracy),
    "mcc": (ClassCounts.mcc, (-1.0, 1.0), Slopes.of_agreement, False),
    "kappa": (ClassCounts.kappa, (-1.0, 1.0), Slopes.of_agreement, True),
}
_AVERAGED = {"jaccard_macro": (jaccard, "macro")} | {
    f"{name}_{average}": (formula, average) for name, formula in HEADLINE.items() for average in AVERAGES
}
_MEANINGS = {
    "accuracy": "of rows were predicted correctly",
    "balanced_accuracy": "of a class's rows were found, on average over the classes",
}
_BINARY_MEANINGS = {
    "accuracy": _MEANINGS["accuracy"],
    "precision": "of the rows that were called positive are positive",
    "recall": "of the positive rows were found",
}


class Confusion(NamedTuple):
    true: Label
    predicted: Label
    count: float  # type: ignore[assignment]


class ConfusionMatrix(PerClassReads, Metric):
    """Counts of true against predicted labels, for accuracy, precision, recall, F1 and the like.

    >>> ConfusionMatrix().update(["a", "a", "b"], ["a", "b", "b"]).recall()
    {'a': 0.5, 'b': 1.0}
    """

    _empty = (ConfusionCounts.empty(),)  # where classes are declared, its labels are their places
    _needs: frozenset[str] | None = frozenset({"top"})
    _takes_many_cells = _can_count_missing = True
    _usage_per_row = 2 / MAX_LABELS  # a row brings two new labels at most
    _too_large = (
        f"there would be over {MAX_LABELS:,} distinct labels. Were ids passed as labels? "
        "If there really are so many classes, declare them with classes=."
    )

    def __init__(
        self, classes: Classes = None, *, threshold: float | None = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._threshold = None if threshold is None else checked_threshold(threshold, bool(reading.get("from_logits")))
        super().__init__({"classes": classes, **reading}, threshold=self._threshold)
        if self._reading.nan_policy == "wrong":  # a device would drop or refuse such rows
            self._needs = None

    @cached
    def _inputs(self) -> Inputs:
        return {"y_true": Role.LABEL, "y_pred": Role.PREDICTION if self._threshold is None else Role.NUMBER}

    def _tally_at_once(self, batch: Batch) -> Sums | None:
        if self._threshold is not None or isinstance(self._reading.pos_label, str):
            return None
        y_true, y_pred, weights = (batch.arguments[name] for name in ("y_true", "y_pred", "sample_weight"))
        if (counted := counted_at_once(y_true, y_pred, weights, self._reading)) is None:
            return None
        count, schema, confusion = counted
        return Sums.of_one((confusion,), count, 0, schema)

    def _prepare(self, batch: Batch) -> Rows:
        try:
            seen = Classified.of(batch, self._reading, elementwise=self._threshold is not None)
        except MissingValue as error:
            raise MissingValue(
                _NO_PREDICTION if error.argument == "y_pred" else error.problem, *error.args[1:]
            ) from None
        rows, positive = Rows() if seen is None else seen.labels(self._threshold), self._reading.pos_label
        if positive is not None and rows.schema.get(LABEL_TYPE, kind_of(positive)) != kind_of(positive):
            raise InputError(f"is {positive!r}, but the labels are {rows.schema[LABEL_TYPE]}. Convert it.", "pos_label")
        return rows

    def _tally(self, rows: Rows) -> Parts:
        return (confusion_of(rows),)

    def _tally_counts(self, counts: ClassTable) -> Parts:
        return (counts.cells(self._reading.place(self._reading.ignore, len(counts.pairs))),)

    def _usage(self, parts: Parts) -> float:
        return 0.0 if self._reading.classes is not None else len(parts[0].labels) / MAX_LABELS

    def _without_each(self, buckets: Sums, total: Sums) -> Sums:
        """Every key is read from the classes' counts, which are far fewer than the pairs of classes."""
        counts = self._with_state(buckets)._class_counts().without_each(self._with_state(total)._class_counts())
        return Sums((counts,), total.counts - buckets.counts, buckets.omitted_counts, total.schema)

    def _is_consistent(self, state: Sums) -> bool:
        labels, declared = state.parts[0].labels, self._reading.labels()
        can_name_no_class = self._reading.ignore is not None or self._reading.nan_policy == "wrong"
        if not can_name_no_class and state.parts[0].places()[1].min() < 0:
            return False
        if not declared:
            return bool(state.schema.get(LABEL_TYPE) == kind_of(labels[0]))
        return bool(labels.dtype != object and 0 <= labels[0] <= labels[-1] < len(declared))

    def _confusion(self) -> tuple[ConfusionCounts, list[Label]]:
        (confusion,), declared = self._parts(), self._reading.labels()
        seen = confusion.labels.tolist()
        return confusion, [declared[place] for place in seen] if declared else seen

    def _margins(self) -> Margins:
        return Margins(*self._confusion())

    def _class_counts(self) -> ClassCounts:
        (part,) = self._parts()
        return part if isinstance(part, ClassCounts) else ClassCounts.of_confusion(*self._confusion())

    def _hits(self) -> Moments:
        (confusion,) = self._parts()
        return Moments.of_share(confusion.table, np.equal(*confusion.places()))

    def _listed_labels(self, seen: ClassCounts) -> Sequence[Label]:
        return [
            label for label in check_listable(self._reading.labels() or seen.labels) if label != self._reading.ignore
        ]

    def _can_be_label(self, label: Any) -> bool:
        if self._reading.classes is not None:
            return self._reading.place(label) >= 0 and label != self._reading.ignore
        kind = kind_of(label)
        return is_label(label) and label != self._reading.ignore and self._state().schema.get(LABEL_TYPE, kind) == kind

    def _axis(self, margins: Margins, *, in_use: bool = False) -> tuple[Sequence[Any], Array]:
        """Return the labels of the matrix's rows and columns, and where in them each of the margins' places is.

        Of very many declared classes, a report has only those `in_use`.
        """
        reading, ignore = self._reading, self._reading.ignore
        in_use = reading.classes is None or (in_use and len(reading.labels()) > MAX_DENSE_LABELS)
        labels: Sequence[Any] = margins.labels if in_use else check_listable(reading.labels())
        if not in_use:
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
        return self._shown_matrix(normalize, in_use=False)

    def _shown_matrix(self, normalize: str | None = None, *, in_use: bool = True) -> Array:
        margins = self._margins()
        labels, positions = self._axis(margins, in_use=in_use)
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
        return float(self._hits().mean())

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur in the truth."""
        return float(self._class_counts().balanced_accuracy())

    def mcc(self) -> float:
        """Matthews' correlation. It is 0 where truth or prediction is constant."""
        return float(self._class_counts().mcc())

    def kappa(self, weights: Literal["linear", "quadratic"] | None = None) -> float:
        """Cohen's kappa. With `weights`, a miss costs by its distance in the order of `labels`."""
        margins = self._margins()
        if choice("weights", weights, None, "linear", "quadratic") is None:
            return float(margins.class_counts.kappa())
        if self._reading.classes is None and len(margins.labels) > 2 and isinstance(margins.labels[0], str):
            raise InputError(
                f"A weighted kappa needs the order of the labels {listed(margins.labels)}, which text does not give. "
                "Pass them as classes=, from the lowest to the highest."
            )
        return margins.weighted_kappa(self._axis(margins)[1], 1 if weights == "linear" else 2)

    def class_weights(self) -> dict[Label, float]:
        """Return the weights that would balance the classes that occur in the truth."""
        margins = self._margins()
        support = {label: rows for label, rows in zip(margins.labels, margins.rows, strict=False) if rows}
        return {label: margins.total / (len(support) * rows) for label, rows in support.items()}

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """Return the `n` largest cells off the diagonal, as (true, predicted, count)."""
        margins = self._margins()
        labels, table = [*margins.labels, self._reading.ignore], margins.table
        wrong = np.flatnonzero(margins.true != margins.predicted)
        cells = wrong[np.lexsort([wrong, *-table.digits[wrong, 0].T.astype(np.int64)])[: check_int("n", n, 0)]]
        counts = amounts(Table(table.keys[cells], table.digits[cells], table.low).integers()[:, 0], table.unit)
        pairs = zip(margins.true[cells], margins.predicted[cells], counts.tolist(), strict=True)
        return [Confusion(labels[true], labels[predicted], count) for true, predicted, count in pairs]

    @property
    def _positive(self) -> Label | None:
        if self._reading.pos_label is None and self._threshold is not None:
            return 1
        return self._reading.pos_label  # type: ignore[no-any-return]

    def _has_only_0_and_1(self) -> bool:
        labels = self._reading.labels() or self._parts()[0].labels
        return len(labels) <= 2 and all(label in (0, 1) for label in labels)

    def _results(self) -> Results:
        counts, positive = once(self._class_counts), self._positive
        slopes, own = once(lambda: Slopes(self._margins())), once(lambda: counts().of([positive]))

        def one_class() -> str:
            """With one true class, most of these tell of the mix of classes and not of the model."""
            true_classes = np.count_nonzero(counts().counts.tp + counts().counts.fn)
            return "cannot be judged on rows of one class" if true_classes == 1 else ""

        accuracy = Result(lambda: counts().accuracy(), "higher", SHARE, moments=self._hits)
        results = {"accuracy": _with_interval(accuracy, slopes, Slopes.of_accuracy)}
        for key, (read, limits, *interval) in _OVERALL.items():
            result = Result(partial(_read, read, counts), "higher", limits, doubt=one_class)
            results[key] = _with_interval(result, slopes, *interval)
        for key, (formula, average) in _AVERAGED.items():
            needs_two = average == "macro" or (formula is f1 and average == "weighted")
            result = averaged(counts, formula, average, one_class if needs_two else None)
            results[key] = _with_interval(result, slopes, Slopes.of_average, formula, average)
        for key, formula in HEADLINE.items() if positive is not None else ():
            result = averaged(own, formula, "micro", None if key == "recall" else one_class)
            results[key] = _with_interval(result, slopes, Slopes.of_class, formula, positive)
        if positive is not None or self._has_only_0_and_1():
            label = 1 if positive is None else positive
            for key, result in rates_on_request(once(lambda: counts().of([label]))).items():
                results[key] = _with_interval(result, slopes, Slopes.of_rate, RATES[key][0], label)
        return explained(results, _MEANINGS if positive is None else _BINARY_MEANINGS)

    def _class_results(self) -> dict[Label, Results]:
        by_class, slopes = super()._class_results(), once(lambda: Slopes(self._margins()))
        for label, results in by_class.items():
            for key, formula in BY_CLASS.items():
                _with_interval(results[key], slopes, Slopes.of_class, formula, label)
            for key, (formula, _) in RATES.items():
                _with_interval(results[key], slopes, Slopes.of_rate, formula, label)
        return by_class

    def _main_keys(self) -> list[str]:
        return ["accuracy", *(["balanced_accuracy", "f1_macro"] if self._positive is None else HEADLINE)]

    def _details(self, level: float | None) -> list[Block]:
        blocks = confusion_details(
            margins := self._margins(), self._axis(margins, in_use=True)[0], self._shown_matrix, self.most_confused
        )
        if self._state().schema.get(LABEL_TYPE) == "strings" and (pair := two_spellings(self._parts()[0].labels)):
            remark = f"The labels {pair[0]!r} and {pair[1]!r} differ only in spelling, and count as different classes."
            blocks.append(Note(remark, warning=True))
        return blocks

    def _pictures(self, level: float) -> list[Picture]:
        margins = self._margins()
        return [confusion_picture(margins, *self._axis(margins, in_use=True))]


def _read(read: Callable[[ClassCounts], Any], counts: Callable[[], ClassCounts]) -> Any:
    return read(counts())


def _with_interval(result: Result, slopes: Callable[[], Slopes], method: Callable[..., Interval], *more: Any) -> Result:
    result.interval = partial(_interval, result.read, result.filled, slopes, method, more)
    return result


def _interval(read: Any, filled: Any, slopes: Any, method: Callable[..., Interval], more: Any, level: float) -> Any:
    estimate = read() if filled is None else filled(0.0)
    return UNKNOWN if math.isnan(estimate) else method(slopes(), estimate, level, *more)
