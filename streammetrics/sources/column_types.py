"""How each column is read: as labels, numbers or times, according to its role and the accumulator."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.spec import Leaf
from ..errors import InputError
from ..inputs.names import two_spellings
from ..inputs.roles import Role
from ..internal import spec_of
from . import lists
from .chunk import Chunk, Field, is_nested, is_text
from .columns import KEY_ROLES, Columns
from .extensions import ordinary
from .labels import Labels, as_ids, plain_integers
from .numbers import Numbers
from .times import Times

_NEEDS_CLASSES = "which is not a class number. List the labels in classes=, in the order of the scores."
_NOT_A_CLASS = "which is not one of the classes: they are integers."


class ColumnTypes:
    """Turns the text in batches into typed values. Whatever already has a type keeps it."""

    def __init__(
        self, columns: Columns, labels: dict[str, Labels], ignore: Any = None, roles: Collection[Role | None] = ()
    ) -> None:
        """`labels` has a reader for whichever of y_true and y_pred are labels and not numbers."""
        self.columns, self._ignore = columns, ignore
        self._ids, self._takes_lists = Role.IDS in roles, Role.IDS in roles or Role.SEQUENCE in roles
        self._labels = [Labels(keys=True) if role in KEY_ROLES else labels.get(role) for role, _ in columns.fields]

    @classmethod
    def to_suit(cls, template: Any, columns: Columns) -> Self:
        leaves = list(spec_of(template).leaves)
        true_kinds, pred_kinds = zip(*(_kinds(leaf, columns) for leaf in leaves), strict=True)
        classes = setting(template, "classes")
        text = not isinstance(classes, int | None) and isinstance(classes[0], str)
        refusal = _NOT_A_CLASS if classes is not None else _NEEDS_CLASSES if "number" in pred_kinds else None
        labels = Labels(text=text, refuse_text=refusal)
        kinds = {"y_true": true_kinds, "y_pred": pred_kinds}
        ignore, roles = setting(template, "ignore"), {role for leaf in leaves for role in leaf.roles.values()}
        return cls(columns, {role: labels for role in kinds if "number" not in kinds[role]}, ignore, roles)

    def remarks(self) -> set[str]:
        return {note for labels in self._labels if labels for note in labels.notes.values()}

    def refuse_two_spellings(self) -> None:
        """`update` sees one batch at a time, but each file may spell a label in its own way."""
        labels = self._labels[0]
        if labels and not self._takes_lists and (pair := two_spellings(sorted(labels.words))):
            raise InputError(f"The labels {pair[0]!r} and {pair[1]!r} differ only in spelling. Correct it.")

    def typed(self, batches: Iterable[Chunk]) -> Iterator[Chunk]:
        """The batches of one file or table."""
        numbers: list[Numbers] = []
        times = Times(self.columns.time_format)
        for batch in map(self._without_ignored, batches):
            numbers = numbers or [Numbers(batch.semicolons), Numbers(batch.semicolons)]
            batch = self._with_lists(batch)
            arrays: list[Any] = []
            # An id must keep the type that it has in the lists of ids beside it.
            as_given = ("y_true",) if self._ids and _keeps_type(batch) else ()
            for (role, name), labels, array in zip(self.columns.fields, self._labels, batch.arrays, strict=True):
                array = ordinary(Field(array, name, batch.where), is_key=role in KEY_ROLES)
                if is_nested(array) or role in as_given:
                    pass
                elif role == "unit" and (integers := plain_integers(array)) is not None:
                    array = integers  # A unit is the same as text or as a number, so batches need not agree.
                elif labels:
                    if batch.untyped:
                        words = as_ids(array) if role == "unit" else array.cast(pa.string())
                        array = labels(Field(words, name, batch.where))
                elif role == "time":
                    spelt = batch.untyped or is_text(array) or self.columns.time_format
                    if spelt and not pa.types.is_temporal(array.type):
                        array = times(Field(array, name, batch.where))
                elif is_text(array):
                    array = numbers[len(arrays) in batch.apart](Field(array, name, batch.where))
                arrays.append(array)
            if len(batch):
                yield replace(batch, arrays=arrays)

    def _with_lists(self, batch: Chunk) -> Chunk:
        """Lists that were written as text."""
        arrays = list(batch.arrays)
        for at, (role, name) in enumerate(self.columns.fields):
            if role in ("y_true", "y_pred") and lists.starts_with_list(arrays[at]) and not self._is_label(at, batch):
                arrays[at] = lists.parse(Field(arrays[at], name, batch.where))
        return replace(batch, arrays=arrays)

    def _is_label(self, at: int, batch: Chunk) -> bool:
        """Whether a column that looks like lists holds labels, such as the range "[0, 5]"."""
        if self._takes_lists or (labels := self._labels[at]) is None:
            return False
        truth, predicted = batch.arrays[:2] if self.columns.y_pred else (batch.arrays[0], None)
        if at == 0:
            return labels.declared or self._labels[1:2] != [None] or not lists.starts_with_list(predicted)
        return not lists.starts_with_scores(predicted) or (is_text(truth) and pc.starts_with(truth, "[").true_count > 0)

    def _without_ignored(self, batch: Chunk) -> Chunk:
        """In text, ignored rows go first, so that "n/a" or -100 has no say in the type of the labels."""
        truth = batch.arrays[0]
        if self._ignore is None or not batch.untyped or len(self.columns.y_true) > 1 or is_nested(truth):
            return batch
        encoded = truth.cast(pa.string()).dictionary_encode()
        ignored = pa.array([self._is_ignored(word.strip()) for word in encoded.dictionary.to_pylist()], pa.bool_())
        return batch.take(np.flatnonzero(~np.asarray(pc.fill_null(ignored.take(encoded.indices), False))))

    def _is_ignored(self, word: str) -> bool:
        if isinstance(self._ignore, str):
            return word == self._ignore
        with suppress(ValueError):
            return bool(float(word) == self._ignore) and (word[:1] != "0" or not word[1:2].isdigit())
        return False


def _keeps_type(batch: Chunk) -> bool:
    """Beside lists of ids it does, unless those are numbers and the true id is only text for want of a type."""
    kinds = [
        getattr(getattr(array, "type", None), "value_type", pa.null()) for array in batch.arrays if is_nested(array)
    ]
    return bool(kinds) and not (batch.untyped and is_text(batch.arrays[0]) and pa.types.is_integer(kinds[0]))


def setting(template: Any, name: str) -> Any:
    """A setting of the first accumulator in `template` that has it."""
    values = (leaf.settings.get(name) for leaf in spec_of(template).leaves)
    return next((value for value in values if value is not None), None)


def reads_ids(template: Any) -> bool:
    return any(Role.IDS in leaf.roles.values() for leaf in spec_of(template).leaves)


def _kinds(leaf: Leaf, columns: Columns) -> tuple[str, str]:
    """What a metric reads from y_true and y_pred. A "label" may still turn out to be fractional."""
    true, pred = (leaf.roles.get(argument, Role.NUMBER) for argument in ("y_true", "y_pred"))
    if pred is Role.IDS:
        return "label", "label"
    if (true and not true.holds_labels) or columns.query or len(columns.y_true) > 1:
        return "number", "number"
    return "label", "number" if (pred and not pred.holds_labels) or len(columns.y_pred) > 1 else "label"
