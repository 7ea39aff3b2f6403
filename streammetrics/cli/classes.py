"""Finds the classes from the names of score columns and the labels in the first rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..inputs.classes.labels import PADDING
from ..inputs.names import order_by_name, shared_start
from ..sources.chunk import Chunk, Field, is_nested
from ..sources.column_types import ColumnTypes
from ..sources.columns import Columns, fold, quoted_names
from ..sources.files import Reader, read
from ..sources.formats.text import File
from ..sources.labels import parse_labels

T = TypeVar("T")

_SCORE_WORDS = ("p", "prob", "proba", "probability", "pred", "score", "logit")
_SCORE_OF = rf"^\.?({'|'.join(_SCORE_WORDS)})[\W_]"
_FILLERS = {*_SCORE_WORDS, "pr", "probs", "prediction", "predicted", "scores", "logits", "class", "label", "is", "y"}


@dataclass
class Sample:
    """The first batch of the truth and the predictions, read only if something depends on it."""

    files: Sequence[File]
    reader: Reader
    columns: Columns
    classes: list[Any] | None
    ignore: Any
    pos_label: str | None
    predicts_labels: bool

    def _read(self, consume: Callable[[Iterator[Chunk]], T]) -> T:
        roles = ("y_true", "y_pred") if self.predicts_labels else ("y_true",)
        columns = Columns(self.columns.y_true[:1], self.columns.y_pred[:1], exact_labels=self.columns.exact_labels)
        reading = ColumnTypes(columns, roles, classes=self.classes, ignore=self.ignore, pos_label=self.pos_label)
        return read(self.files, reading, consume, self.reader)

    def could_be_one_hot(self, are_logits: bool) -> bool:
        """Whether each row of several columns has one true class, and predictions that sum to 1."""
        reading, width = ColumnTypes(Columns(self.columns.y_true, self.columns.y_pred), ()), len(self.columns.y_true)
        batch = read(self.files, reading, lambda batches: next(batches, None), self.reader)
        if batch is None or len(batch.arrays) != 2 * width or any(map(is_nested, batch.arrays)):
            return False
        rows = np.column_stack([np.asarray(array.cast(pa.float64(), safe=False)) for array in batch.arrays])
        rows = rows[~np.isnan(rows).any(1) & (rows[:, :width] != self.ignore).all(1)]
        sums = rows.reshape(len(rows), 2, width).sum(2)[:, : 1 if are_logits else 2]
        return bool(len(sums) and (np.abs(sums - 1) <= 0.05).all())

    @cached_property
    def _first(self) -> list[Any]:
        return self._read(lambda batches: next((batch.arrays for batch in batches), [pa.nulls(0)] * 2))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the predictions. Positions in a file with no header say nothing of classes."""
        return self.columns.y_pred if self.columns.header else ()

    @property
    def truth_is_list(self) -> bool:
        return is_nested(self._first[0])

    @property
    def truth_is_text(self) -> bool:
        return any(isinstance(label, str) for label in self.labels)

    @property
    def has_fractions(self) -> bool:
        amounts = (np.asarray(array.cast(pa.float64())) for array in self._first if _is_amount(array.type))
        return any(((values > np.floor(values)) & (values != self.ignore)).any() for values in amounts)

    @property
    def width(self) -> int:
        """The number of scores in a row."""
        if is_nested(self._first[1]) and pa.types.is_struct(self._first[1].type):
            raise InputError(f"Column {self.columns.y_pred[0]!r} holds records. Give each score a column.")
        if is_nested(self._first[1]):
            return pc.max(pc.list_value_length(self._first[1])).as_py() or 1
        return len(self.columns.y_pred)

    @property
    def labels(self) -> list[Any]:
        return [] if self.truth_is_list else sorted(self._distinct(self._first[0]))

    @property
    def predicted_labels(self) -> list[Any]:
        return [] if is_nested(self._first[1]) else sorted(self._distinct(self._first[1]))

    def two_labels(self) -> list[Any]:
        """Reads on until a second label shows, since a file may be sorted by label."""

        def scan(batches: Iterator[Chunk]) -> list[Any]:
            seen: set[Any] = set()
            for batch in batches:
                if len(seen := seen | self._distinct(batch.arrays[0])) > 2:
                    raise self._third_label(batch, seen)
                if len(seen) == 2:
                    break
            return sorted(seen, key=lambda label: (isinstance(label, str), label))

        return self._read(scan)

    def _third_label(self, batch: Chunk, seen: set[Any]) -> InputError:
        """The rarest label is the likeliest slip."""
        values = batch.arrays[0].to_pylist()
        rarest = next(label for label, _ in reversed(Counter(values).most_common()) if label in seen)
        return Field(batch.arrays[0], self.columns.y_true[0], batch.where).error(
            values.index(rarest),
            f"one of {len(seen):,} labels, but a positive class is one of two classes. "
            "Mend it, or --ignore it, or give a score for each class.",
        )

    def _distinct(self, array: Any) -> set[Any]:
        labels = {x for x in pc.unique(array).to_pylist() if x is not None and x == x and x != self.ignore}
        return {int(x) if isinstance(x, int | float | Decimal) and x % 1 == 0 else x for x in labels}


def _is_amount(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def stems(names: Sequence[str]) -> list[str]:
    """Return the names without the words that all of them start or end with: p_cat and p_cow give cat and cow."""
    for _ in range(2):  # Once from each end.
        shared = re.match(r".*[\W_]|", shared_start(names))
        names = [name[shared.end() if shared else 0 :][::-1] for name in names]
    return list(names)


def class_names(sample: Sample) -> list[Any] | None:
    """Return the class of each score. None stands for 0, 1, 2 and so on, as it does in the library."""
    names, numbered = sample.names, list(range(sample.width))
    if sample.classes:
        if len(sample.classes) != sample.width:
            raise InputError(f"--classes has {len(sample.classes)} labels, but a row has {sample.width} scores.")
        _check_order(names, sample.classes)
        return None if sample.classes == numbered else sample.classes
    labels = sample.labels
    spelt = {fold(label): label for label in labels if isinstance(label, str)}
    digits = [re.sub(r"^[^\d-]*|\D*$", "", name) for name in names]
    # With no label to go by, as in an empty shard, a shared prefix is taken to be no part of the class.
    readings = [names, stems(names), digits] if labels else [stems(names)]
    for words in readings if len(names) > 1 else ():
        classes: list[Any] = [word if word in labels else spelt.get(fold(word), word) for word in words]
        classes = classes if spelt else parse_labels(words)
        if len(set(classes)) == len(names) and set(labels) <= set(classes):
            return None if classes == numbered else classes
    if set(labels) <= set(numbered):
        return None
    _refuse_padding(labels)
    raise InputError(
        f"The names {quoted_names(sample.columns.y_pred)} do not tell which score is for which of the labels "
        f"{quoted_names(labels)}. List the labels in --classes, in the order of the scores."
    )


def _check_order(names: Sequence[str], classes: list[Any]) -> None:
    """`update` reads columns by name, but does not know that p_true stands for the class 1."""
    named = parse_labels(stems(names))
    if named != classes and set(named) == set(classes) and order_by_name(names, classes) is None:
        raise InputError(f"--classes is in another order than the score columns: {quoted_names(named)}.")


def _refuse_padding(labels: list[Any]) -> None:
    if PADDING in labels:
        raise InputError(f"The label {PADDING} marks padding. Give --ignore {PADDING}, or --classes if it is a class.")


def refuse_no_shared_label(sample: Sample) -> None:
    """Refuse predictions that are spelt unlike the truth, and so can never be right."""
    truths, predictions = sample.labels, sample.predicted_labels
    if min(len(truths), len(predictions)) < 2 or sample.has_fractions or not set(truths).isdisjoint(predictions):
        return
    raise InputError(
        f"The first rows of columns {sample.columns.y_true[0]!r} and {sample.columns.y_pred[0]!r} share no label: "
        f"{quoted_names(truths)} against {quoted_names(predictions)}. "
        + ("Spell them alike. " if sample.truth_is_text else "If they are amounts, give --task regression. ")
        + "If they are different classes, give --task classification."
    )


def check_score_name(name: str, classes: list[Any], positive: Any, chosen: bool) -> None:
    """One score is that of the positive class, so a name such as p0 or ham_prob must not be the other's."""
    other = classes[classes[0] == positive]
    if not _words(name) or _words(name) != _words(other) or _words(other) == _words(positive):
        return
    doubt = f"Column {name!r} is named like the score of {other!r}, but the positive class would be {positive!r}."
    if not chosen:
        raise InputError(f"{doubt} Say with --pos-label whose it is.")
    if isinstance(other, str):  # A number may as well be that of a model.
        raise InputError(f"{doubt} Give --pos-label {other!r}, or the column of {positive!r}, or rename this one.")


def _words(name: Any) -> list[str]:
    """What a name or a label says about the class."""
    words = re.findall(r"-?\d+(?:\.\d+)?|[^\W\d_]+", fold(name))
    return [str(label) for word in words if word not in _FILLERS for label in parse_labels([word])]


def two_classes(sample: Sample, pos_label: str | None) -> dict[str, Any]:
    """Return the settings for a task with a positive class: none for the usual 0 and 1."""
    classes = sample.classes or (list(range(sample.width)) if sample.width > 1 else None)
    if classes is None:
        classes = sample.labels if pos_label is None and set(sample.labels) <= {0, 1} else sample.two_labels()
        _refuse_padding(classes)
        if not classes and pos_label is not None and parse_labels([pos_label])[0] not in (0, 1):
            raise InputError(f"There are no rows to show the class beside {pos_label!r}. Name both in --classes.")
        classes = [0, 1] if set(classes) <= {0, 1} else classes
    if len(classes) != 2:
        raise InputError(
            f"A positive class is one of two classes, but the labels are {quoted_names(classes)}. "
            + ("Name both in --classes." if len(classes) < 2 else "Give a score for each, or --ignore a label.")
        )
    if pos_label is not None:
        positive = pos_label if isinstance(classes[0], str) else parse_labels([pos_label])[0]
        if positive not in classes:
            raise InputError(f"--pos-label {pos_label!r} is not one of the labels {quoted_names(classes)}.")
    elif set(classes) == {0, 1}:
        positive = 1
    else:
        name = re.sub(_SCORE_OF, "", fold("".join(sample.names)))
        positive = next((label for label in classes if fold(label) == name), None)
        if positive is None or len(sample.columns.y_pred) > 1:
            raise InputError(f"Say with --pos-label which of {quoted_names(classes)} is the positive class.")
    return {} if (set(classes), positive) == ({0, 1}, 1) else {"classes": classes, "pos_label": positive}
