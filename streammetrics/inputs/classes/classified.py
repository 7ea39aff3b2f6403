"""A batch with one true label a row, read once for all the accumulators that share a reading."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ... import kernels
from ...errors import InputError
from ...kernels.limits import LOGITS, MISSING, ORDER_ONLY, PROBABILITIES, SLACK
from ...state.segments import extremes
from ...threads import cached
from ..arrays.column import Array, rounded_to
from ..arrays.convert import ByName, Ragged
from ..batch import Batch, RowFilter, Rows, Schema
from ..names import in_named_order, order_by_name
from ..sequences.ragged import classified_end_to_end
from ..settings import InputOptions, listed
from .class_scores import ENOUGH_ROWS, ClassScores, Scan, missing_score
from .labels import LABEL_TYPE, SOFT_LABELS, discovered, places
from .layout import Layout, check_columns, classes_last, layout_of
from .named import with_class_order

SCORE_COLUMNS = "number of score columns"
_LOGITS_FIX = "If these are logits, pass from_logits=True."


def logit(probability: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(np.divide(probability, np.subtract(1.0, probability)))


def above(scores: Array, dtype: np.dtype[Any], threshold: Any, reading: InputOptions) -> Array:
    """Return `scores > threshold`, as that compares in the dtype that the scores came in."""
    return np.asarray(scores > cut_for(dtype, threshold, reading))


def cut_for(dtype: np.dtype[Any], threshold: Any, reading: InputOptions) -> Any:
    return rounded_to(dtype, logit(threshold) if reading.from_logits else threshold)


def _laid_out(batch: Batch, reading: InputOptions, elementwise: bool) -> tuple[Batch, Layout | None]:
    try:
        truth, pred = batch.column("y_true"), batch.column("y_pred")
    except ByName:
        return _laid_out(with_class_order(batch, reading), reading, elementwise)
    except Ragged:
        flat, layout = batch.shared(("sequences", reading.key), lambda: classified_end_to_end(batch, reading))
        flat.need_loss, batch = batch.need_loss, flat
        is_clear = elementwise or reading.one_hot is False or _has_strings(batch, reading)
        if layout is not None and layout.kind == "one value" and not is_clear:
            raise InputError(
                "y_true and y_pred are sequences of numbers, which at equal lengths could be one-hot rows. "
                "If each element is a row, pass one_hot=False."
            ) from None
        return batch, layout
    if truth.values.size == 0 == pred.values.size:
        return batch, None
    elementwise = elementwise or (truth.values.ndim > 1 and _has_strings(batch, reading))
    return batch, layout_of(truth.values.shape, pred.values.shape, reading, elementwise)


def _has_strings(batch: Batch, reading: InputOptions) -> bool:
    """Strings are never one-hot."""
    return any(batch.column(argument).holds_strings(reading.ignore) for argument in ("y_true", "y_pred"))


class Classified(ABC):
    """Each method gives one value for every row, dropped or not. `rows` then takes the kept ones."""

    reading: InputOptions
    sieve: RowFilter
    columns: int  # of scores

    @staticmethod
    def of(batch: Batch, reading: InputOptions, elementwise: bool = False) -> "Classified | None":
        """Read a batch of one label a row. Returns None for an empty one, which has no shape to go by."""
        batch, layout = _laid_out(batch, reading, elementwise)
        if layout is None:
            RowFilter(batch, batch.empty_shape("y_true"), reading).rows()
            return None
        kind = OneValue if layout.kind == "one value" else ManyScores
        return batch.shared((kind, reading.key, reading.key in batch.need_loss), lambda: kind(batch, reading, layout))

    def rows(self, **columns: Array) -> Rows:
        return self.sieve.rows({SCORE_COLUMNS: self.columns}, None, **columns)

    def _label_rows(self, true: Array, predicted: Array) -> Rows:
        """Return rows of labels, from their places among the classes.

        Where none were declared, the places are the labels.
        """
        schema: Schema = {SCORE_COLUMNS: self.columns}
        if self.reading.classes is None:
            schema[LABEL_TYPE] = "integers"
        if (ignored := self.reading.place(self.reading.ignore, max(self.columns, 2))) >= 0:
            predicted = np.where(predicted == ignored, -1, predicted)
        return self.sieve.rows(schema, (), true=true, predicted=predicted)

    @abstractmethod
    def labels(self, threshold: float | None) -> Rows:
        """Rows of `true` and `predicted`. Unless their `names` are None, -1 is a predicted `ignore`."""

    @abstractmethod
    def loss(self) -> Array: ...

    @abstractmethod
    def rank(self) -> Array:
        """Return how many classes come before the true one. In a tie the lower column does."""

    @abstractmethod
    def calibration(self) -> tuple[Array, Array, Array]:
        """Return a stated probability, whether it came true, and the Brier term."""

    @abstractmethod
    def against_rest(self, as_they_are: bool = False) -> tuple[Array, Array]:
        """Scores (rows, columns), and for each whether the row is of that column's class."""


class OneValue(Classified):
    """A predicted label, or the positive class's score."""

    columns = 1

    def __init__(self, batch: Batch, reading: InputOptions, layout: Layout) -> None:
        self.reading, self.truth, self.pred = (
            reading,
            batch.column("y_true").flat(),
            batch.column("y_pred").flat(),
        )
        self.sieve = RowFilter(batch, layout.rows, reading, self.truth.equal_to(reading.ignore), values_are_rows=True)
        self.sieve.drop_missing(self.truth.missing(), "y_true")
        if reading.nan_policy != "wrong":
            self.sieve.drop_missing(self.pred.missing(), "y_pred")
        if reading.from_logits and reading.nan_policy != "wrong":
            self.sieve.drop_missing(self.pred.equal_to(math.inf), "y_pred", missing_score(True))

    @cached
    def _scores(self) -> Array:
        return self.sieve.floats(self.pred, "y_pred")

    @cached
    def _positive(self) -> Array:
        place = self.reading.positive()
        if self.truth.values.dtype == bool and not isinstance(self.reading.classes, list):
            return np.asarray(self.truth.values == bool(place))
        return np.asarray(places(self.truth, self.sieve, "y_true", self.reading, 2) == place)

    @cached
    def _probability_and_loss(self) -> tuple[Array, Array]:
        scores, positive = np.ascontiguousarray(self._scores, np.float64), self._positive
        if not self.reading.from_logits and not 0 <= (ends := extremes(scores))[0] <= ends[1] <= 1:
            outside = (scores < -SLACK) | (scores > 1 + SLACK)
            self.sieve.refuse(outside, "y_pred", self.pred, f"which is not a probability. {_LOGITS_FIX}")
        probability, loss = np.empty(len(scores)), np.empty(len(scores))
        kernels.softmax.binary(scores, positive, self.reading.from_logits, probability, loss)
        return probability, loss

    def labels(self, threshold: float | None) -> Rows:
        reading, sieve = self.reading, self.sieve
        if threshold is not None:
            place, called = reading.positive(), above(self._scores, self._dtype, threshold, reading)
            true, predicted = (self._positive, called) if place else (~self._positive, ~called)
            if reading.nan_policy == "wrong":
                is_missing = np.isnan(self._scores) | (np.isposinf(self._scores) & reading.from_logits)
                return self._label_rows(true.view(np.int8), np.where(is_missing, -1, predicted))
            return self._label_rows(true.view(np.int8), predicted.view(np.int8))
        if reading.from_logits:
            problem = "a single logit, which needs threshold= (a probability, such as 0.5) to become a label."
            sieve.refuse(np.ones(sieve.size, bool), "y_pred", self.pred, problem)
        if reading.classes is None:
            return discovered(self.truth, self.pred, sieve, reading)
        true, predicted = (
            places(self.truth, sieve, "y_true", reading),
            places(self.pred, sieve, "y_pred", reading),
        )
        narrow = np.min_scalar_type(-len(reading.labels()))  # there is less to move when rows are sorted into groups
        return sieve.rows(None, (), true=true.astype(narrow), predicted=predicted.astype(narrow))

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self.pred.values.dtype

    def loss(self) -> Array:
        return self._probability_and_loss[1]

    def rank(self) -> Array:
        middle = 0.0 if self.reading.from_logits else 0.5
        if not self.reading.from_logits:
            self.loss()  # only a probability has a middle
        called = self._scores > middle if self.reading.positive() else self._scores >= middle
        return np.asarray(called != self._positive, np.int32)

    def calibration(self) -> tuple[Array, Array, Array]:
        probability = self._probability_and_loss[0]
        return probability, self._positive, np.square(probability - self._positive)

    def against_rest(self, as_they_are: bool = False) -> tuple[Array, Array]:
        return self._scores[:, None], self._positive[:, None]


class ManyScores(Classified):
    """A score per class, against a label or a one-hot row."""

    def __init__(self, batch: Batch, reading: InputOptions, layout: Layout) -> None:
        self.reading, self.columns = reading, layout.pred[layout.axis]
        self._dtype = batch.column("y_pred").values.dtype
        self.scores = self._matrix(batch, "y_pred", layout.pred, layout.axis)
        mode = ORDER_ONLY
        if reading.from_logits or reading.key in batch.need_loss:
            mode = LOGITS if reading.from_logits else PROBABILITIES
        self._mode = mode
        self.target: ClassScores | None = None
        if layout.kind == "one-hot":
            self._read_one_hot(batch, layout, mode)
        else:
            self._read_labels(batch, layout, mode)
        self.scores.refuse_improbable(self._scan, self.sieve, _LOGITS_FIX)
        if not batch.is_checked:
            if reading.from_logits:
                self._refuse_probabilities()
            elif mode == ORDER_ONLY and layout.axis:
                self._refuse_several_models()

    def _matrix(self, batch: Batch, argument: str, shape: tuple[int, ...], axis: int) -> ClassScores:
        check_columns(shape[axis], self.reading, argument)
        if (reduced := batch.reduced.get((self.reading.key, argument))) is not None:
            return reduced  # type: ignore[no-any-return]
        column = in_named_order(batch.column(argument), batch.arguments[argument], argument, self.reading)
        return ClassScores(classes_last(column, shape, axis), argument)

    def _shares(self) -> Array | None:
        """Return the kept rows if they are many, all their scores lie from 0 to 1, and they tell classes apart."""
        keep = self.sieve.keep
        if (self.sieve.size if keep is None else np.count_nonzero(keep)) < ENOUGH_ROWS:
            return None
        first = 0 if keep is None else int(keep.argmax())
        for start, stop in ((first, first + 1), (0, self.sieve.size)):  # the first row nearly always settles it
            rows = self.scores.block(start, stop)
            rows = rows if len(rows) == 1 else self.sieve.kept(rows)
            least, most = extremes(rows)
            if not -SLACK <= least <= most <= 1 + SLACK or (self.reading.from_logits and most == 0):
                return None
        return rows if (((rows > 0) & (rows < 1)).any(1) & (rows != rows[:, :1]).any(1)).any() else None

    def _whole_rows(self) -> Array | None:
        """Return the kept rows if they are many, and hold integers as predicted labels do."""
        if self.scores.values.dtype.kind not in "biu":
            return None
        rows = self.sieve.kept(self.scores.block(0, self.sieve.size))
        return rows if len(rows) >= ENOUGH_ROWS else None

    def _refuse_probabilities(self) -> None:
        if (found := self.scores.are_probabilities(self.sieve)) is None:
            found = (rows := self._shares()) is not None and _sum_to_one(rows)
        if found:
            raise InputError(
                "holds rows of probabilities, but from_logits=True. Leave from_logits out. If they really are logits, "
                "subtract 1 from them all, which changes no result.",
                "y_pred",
            )

    def _refuse_several_models(self) -> None:
        header = self.scores.header
        if header is None or order_by_name(header, self.reading.labels(self.columns)) is not None:
            return
        rows = self._shares() if (votes := self._whole_rows()) is None else votes
        if rows is not None and not _sum_to_one(rows):
            raise InputError(
                f"has the columns {listed(header)}, which are not named for the classes, and whose rows do not sum to "
                "1. If they are different models, evaluate each by itself. If they are classes, name each column as "
                "its class, and give Curves one_vs_rest=True, or from_logits=True for logits.",
                "y_pred",
            )

    def require_probabilities(self, fix: str) -> None:
        """Refuse rows that are neither logits nor probabilities, where only their order has been read."""
        if self._mode == ORDER_ONLY and not self.sieve.is_checked:
            self.scores.refuse_improbable(
                self.scores.scan(self._kept_truth(self.truth), PROBABILITIES), self.sieve, fix
            )

    def _kept_truth(self, truth: Array) -> Array:
        return np.ascontiguousarray(truth if self.sieve.keep is None else np.where(self.sieve.keep, truth, -1))

    def _read_labels(self, batch: Batch, layout: Layout, mode: int) -> None:
        truth = batch.column("y_true").flat()
        self.sieve = RowFilter(batch, layout.rows, self.reading, truth.equal_to(self.reading.ignore))
        self.sieve.drop_missing(truth.missing(), "y_true")
        if self.sieve.omit:
            # A row that its scores will drop must not be refused for its label, so they may have to go first.
            try:
                self.truth = places(truth, self.sieve, "y_true", self.reading, self.columns)
            except InputError:
                self._scan_scores(np.zeros(self.sieve.size, np.int64), mode)
            else:
                return self._scan_scores(self.truth, mode)
        self.truth = places(truth, self.sieve, "y_true", self.reading, self.columns)
        return self._scan_scores(self.truth, mode)

    def _read_one_hot(self, batch: Batch, layout: Layout, mode: int) -> None:
        self.target, reading = self._matrix(batch, "y_true", layout.truth, layout.axis), self.reading
        target = self.target.scan(np.zeros(self.target.size, np.int64), PROBABILITIES)
        # Ignored are rows that are all padding, and rows whose label is the ignored one.
        padding, place = self.target.all_equal(reading.ignore), reading.place(reading.ignore, self.columns)
        ignored = (target.top == place) & (place >= 0)
        self.sieve = RowFilter(batch, layout.rows, reading, ignored if padding is None else ignored | padding)
        self.target.drop_missing(target, self.sieve, False)
        self.truth = np.maximum(target.top, 0).astype(np.int64)
        self._scan_scores(self.truth, mode)
        self.target.refuse_improbable(
            target, self.sieve, f"With one_hot=True each row of y_true must sum to 1. {SOFT_LABELS}"
        )

    def _scan_scores(self, truth: Array, mode: int) -> None:
        self._scan: Scan = self.scores.scan(self._kept_truth(truth), mode)
        if self.reading.nan_policy != "wrong":  # otherwise the top class of such a row stays -1
            self.scores.drop_missing(self._scan, self.sieve, self.reading.from_logits)

    def labels(self, threshold: float | None) -> Rows:
        if threshold is None:
            return self._label_rows(self.truth, self._scan.top)
        if self.columns != 2:
            raise InputError(
                f"has {self.columns:,} scores a row, but a threshold needs two classes. Leave threshold= out to take "
                "the top class, or use Multilabel.",
                "y_pred",
            )
        place, dtype = self.reading.positive(), np.dtype(float) if self.reading.from_logits else self._dtype
        called = above(self.against_rest()[0][:, place], dtype, threshold, self.reading)
        return self._label_rows(self.truth, np.where(self._scan.top == MISSING, -1, called == place))

    def loss(self) -> Array:
        return self._scan.loss if self.target is None else self.scores.soft_loss(self.target, self.reading.from_logits)

    def rank(self) -> Array:
        return self._scan.rank

    def top(self) -> Array:
        return self._scan.top

    def calibration(self) -> tuple[Array, Array, Array]:
        confidence, distance = self.scores.confidence_and_brier(self.truth, self.reading.from_logits).T
        # Two columns get the binary Brier score, which is half the sum over both.
        return confidence, self._scan.rank == 0, distance / 2 if self.columns == 2 else distance

    def against_rest(self, as_they_are: bool = False) -> tuple[Array, Array]:
        scores = self.scores.against_rest(self.reading.from_logits and not as_they_are)
        return scores, self.truth[:, None] == np.arange(self.columns)


def _sum_to_one(rows: Array) -> bool:
    return bool(np.abs(rows.sum(1) - 1).max() <= 0.05)
