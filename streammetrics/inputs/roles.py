"""What an argument of `update` stands for, and so which of its values can never be refused."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..kernels.limits import SLACK
from ..state.segments import extremes
from .arrays.column import Array, Column, widened
from .batch import Schema
from .classes.classified import SCORE_COLUMNS
from .classes.indicators import LABEL_COLUMNS
from .classes.labels import LABEL_TYPE, PADDING
from .settings import InputOptions

_LARGEST = 2**53 - 1  # float64 holds every integer up to here, and no product of a few such numbers overflows


class Safe(NamedTuple):
    """Values that are sure to be accepted. Others may be too, but only the general path can tell."""

    low: float = -_LARGEST
    high: float = _LARGEST
    whole: bool = False
    strings: bool = False
    among: frozenset[Any] | None = None
    shares_axis: int | None = None  # along which they must sum to 1
    ignore: Any = None
    times: bool = False  # whether datetimes are safe, as their seconds since 1970
    floats: bool = False  # whether integers are not
    logits: bool = False  # whether a batch that could be probabilities is not

    def __and__(self, other: "Safe") -> "Safe":
        listed = [safe.among for safe in (self, other) if safe.among is not None]
        return Safe(
            max(self.low, other.low),
            min(self.high, other.high),
            self.whole or other.whole,
            self.strings and other.strings,
            frozenset.intersection(*listed) if listed else None,
            other.shares_axis if self.shares_axis is None else self.shares_axis,
            self.ignore if self.ignore == other.ignore else None,
            self.times and other.times,
            self.floats or other.floats,
            self.logits or other.logits,
        )

    def holds_number(self, number: Any) -> bool:
        fits = self.low <= number <= self.high and not (self.whole and number % 1)
        return bool((fits and (self.among is None or number in self.among)) or number == self.ignore)

    def holds_string(self, item: Any) -> bool:
        return (
            self.strings and isinstance(item, str) and (self.among is None or item in self.among or item == self.ignore)
        )

    def holds_array(self, array: Array) -> bool:
        if self._holds_all(widened(array)):
            return True
        if self.shares_axis is not None or (ignored := Column(array).equal_to(self.ignore)) is None:
            return False
        return bool(ignored.all()) or self._holds_all(widened(array[~ignored]))

    def _holds_all(self, array: Array) -> bool:
        least, most = extremes(array)
        if not (self.low <= least and most <= self.high) or (self.logits and least >= -SLACK and 0 < most <= 1 + SLACK):
            return False
        if self.among is not None:
            return self.among.issuperset(array.ravel().tolist())
        if self.whole and array.dtype.kind == "f" and (np.rint(array) != array).any():
            return False
        if self.shares_axis is None:
            return True
        least, most = extremes(array.sum(self.shares_axis if array.ndim > 1 else 0))
        return bool(least > 0.96 and most < 1.04)


class Role(Enum):
    """A metric that declares a role promises to accept all that `safe` gives for it."""

    LABEL = "a true label, or with one_hot=True a row of shares"
    PREDICTION = "a predicted label, or class scores whose top one gives it"
    NUMBER = "any number, such as an amount or a score"
    PROBABILITY = "a probability or a row of them, unless they are logits"
    CLASS_SCORES = "a score of any scale for each class, or one probability"
    SCORES = "one score of any scale, or a probability for each class"
    DOCUMENT_SCORES = "a score of any scale for each document"
    INDICATOR = "0 or 1"
    GRADE = "a document's relevance, or the one right column of class scores"
    IDS = "a collection of ids, whose type is found as that of labels is"
    SEQUENCE = "a whole sequence for each row"
    SIZES = "the length of each query, which may be left out"

    @property
    def holds_labels(self) -> bool:
        """Whether text in a file is read as labels, and not as numbers."""
        return self in (Role.LABEL, Role.PREDICTION, Role.GRADE, Role.IDS, Role.SEQUENCE)

    def safe(self, reading: InputOptions, schema: Schema) -> Safe | None:
        """Return the safe values for batches like one that showed `schema`, or None if there is no cheap test."""
        columns = int(schema.get(SCORE_COLUMNS, 0))
        if self in (Role.IDS, Role.SEQUENCE, Role.SIZES):
            return None
        if self in (Role.LABEL, Role.PREDICTION) and LABEL_COLUMNS in schema:  # a mask for each class
            return Safe(0, 1, whole=True)
        if self is Role.LABEL and reading.one_hot:
            return Safe(0, 1, shares_axis=reading.class_axis)
        if self is Role.LABEL or (self is Role.PREDICTION and not columns) or (self is Role.GRADE and columns):
            return _safe_labels(reading, schema, columns)
        if reading.from_logits and columns > 1:
            return Safe(logits=True)
        if self is Role.SCORES and columns > 1:
            return Safe(0, 1, shares_axis=reading.class_axis)
        if self is Role.DOCUMENT_SCORES and not columns:
            return Safe(floats=True)
        if (self is Role.PROBABILITY or (self is Role.CLASS_SCORES and columns == 1)) and not reading.from_logits:
            return Safe(0, 1, shares_axis=reading.class_axis if columns > 1 else None)
        if self is Role.INDICATOR:
            return Safe(0, 1, whole=True)
        if self is Role.GRADE:
            return Safe(0, 100, ignore=reading.ignore)  # an exponential gain stays far from overflow
        return Safe()


Inputs = Mapping[str, Role | None]  # by argument of `update`

SAFE_WEIGHTS, SAFE_KEYS = Safe(low=0), Safe(strings=True)


def _safe_labels(reading: InputOptions, schema: Schema, columns: int) -> Safe | None:
    if isinstance(reading.classes, list):
        strings = isinstance(reading.classes[0], str)
        return Safe(strings=strings, among=frozenset(reading.classes), ignore=reading.ignore)
    if reading.classes or columns:
        return Safe(0, (reading.classes or max(columns, 2)) - 1, whole=True, ignore=reading.ignore)
    if LABEL_TYPE not in schema:
        return None
    return (
        Safe(low=math.inf, strings=True)
        if schema[LABEL_TYPE] == "strings"
        else Safe(PADDING + 1, whole=True, ignore=reading.ignore)
    )
