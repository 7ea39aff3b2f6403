"""How each column is read: as labels, numbers or times, according to its role and the accumulator."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, tzinfo
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..compose.window_spec import WindowSpec
from ..core.spec import Leaf
from ..inputs.roles import Role
from ..internal import spec_of
from . import lists
from .chunk import Chunk, Field, is_nested, is_text
from .columns import KEY_ROLES, Columns
from .extensions import ordinary
from .labels import Labels, as_ids, plain_integers
from .numbers import Numbers
from .spellings import Spellings
from .times import Times

_NEEDS_CLASSES = "which is not a class number. List the labels in classes=, in the order of the scores."
_NOT_A_CLASS = "which is not one of the classes: they are integers."


class ColumnTypes:
    """Turns the text in batches into typed values. Whatever already has a type keeps it."""

    def __init__(
        self,
        columns: Columns,
        labelled: Collection[str],
        *,
        classes: Any = None,
        ignore: Any = None,
        pos_label: Any = None,
        roles: Collection[Role | None] = (),
        refuse_text: str | None = None,
        window: WindowSpec | None = None,
        keep_ignored: bool = False,
        text: Collection[tuple[str, str]] = (),
        default_zone: tzinfo | None = UTC,
    ) -> None:
        """`labelled` are whichever of y_true and y_pred hold labels and not numbers.

        `text` has the role and the name of each field whose labels or keys are known to be text.
        `default_zone` stands in for a window's `tz` where only some of a column's times have an offset.
        """
        self.columns, self._fields, self._ignore = columns, columns.fields, None if keep_ignored else ignore
        self._window, self._zone = window, (window.tz if window else None) or default_zone
        self._ids, self._takes_lists = Role.IDS in roles, Role.IDS in roles or Role.SEQUENCE in roles
        words = [label for label in classes if isinstance(label, str)] if isinstance(classes, list) else []
        others = [label for label in (ignore, pos_label) if label is not None]
        self.labels = Labels(text=bool(words), named=[*words, *others], refuse_text=refuse_text)
        self._labels = [
            Labels(keys=True) if role in KEY_ROLES else self.labels if role in labelled else None
            for role, _ in columns.fields
        ]
        for field, labels in zip(self._fields, self._labels, strict=True):
            if labels and field in text:
                labels.text = labels.declared = True
        is_exact = columns.exact_labels or self._takes_lists
        self._spellings = None if is_exact else Spellings(words, (word for word in others if isinstance(word, str)))

    @classmethod
    def to_suit(cls, template: Any, columns: Columns, **options: Any) -> Self:
        spec = spec_of(template)
        leaves = list(spec.leaves)
        true_kinds, pred_kinds = zip(*(_kinds(leaf, columns) for leaf in leaves), strict=True)
        settings = {name: setting(template, name) for name in ("classes", "ignore", "pos_label")}
        has_classes = settings["classes"] is not None
        return cls(
            columns,
            [role for role, kinds in {"y_true": true_kinds, "y_pred": pred_kinds}.items() if "number" not in kinds],
            roles={role for leaf in leaves for role in leaf.roles.values()},
            refuse_text=_NOT_A_CLASS if has_classes else _NEEDS_CLASSES if "number" in pred_kinds else None,
            window=next((inner for inner, _ in spec.walk(spec.empty) if isinstance(inner, WindowSpec)), None),
            **settings,
            **options,
        )

    def typed(self, batches: Iterable[Chunk]) -> Iterator[Chunk]:
        """Give the batches of one file or table with their values typed."""
        numbers: list[Numbers] = []
        times = Times(self.columns.time_format, self._zone)
        for batch in map(self._without_ignored, batches):
            numbers = numbers or [Numbers(batch.semicolons), Numbers(batch.semicolons)]
            batch = self._with_lists(batch)
            arrays = [self._typed(batch, at, numbers[at in batch.apart], times) for at in range(len(batch.arrays))]
            if len(batch):
                yield replace(batch, arrays=arrays)

    def _typed(self, batch: Chunk, at: int, numbers: Numbers, times: Times) -> Any:
        (role, name), labels = self._fields[at], self._labels[at]
        array = ordinary(Field(batch.arrays[at], name, batch.where), is_key=role in (*KEY_ROLES, "find"))
        cells = Field(array, name, batch.where)
        # An id must keep the type that it has in the lists of ids beside it.
        if is_nested(array) or (role == "y_true" and self._ids and _keeps_type(batch)):
            return array
        if role == "unit" and (integers := plain_integers(array)) is not None:
            return integers  # A unit is the same as text or as a number, so batches need not agree.
        if role == "find" and name not in self.columns.cut:
            return as_ids(array)
        if role == "time" and not (self._window and self._window.counts_steps):
            return times(cells, batch.untyped)
        if labels is None:
            return numbers(cells) if is_text(array) else array
        if role == "ids":
            return labels.ids(array) if batch.untyped else array
        if batch.untyped:
            array = labels(
                replace(cells, array=as_ids(array) if role == "unit" else array.cast(pa.string())), numbers, role
            )
        if labels is self.labels and self._spellings and is_text(getattr(array, "dictionary", array)):
            return self._spellings(replace(cells, array=array))
        return array

    def _with_lists(self, batch: Chunk) -> Chunk:
        """Return the batch with the lists that were written as text parsed."""
        arrays = list(batch.arrays)
        for at, (role, name) in enumerate(self.columns.fields):
            if role in ("y_true", "y_pred") and lists.starts_with_list(arrays[at]) and not self._is_label(at, batch):
                arrays[at] = lists.parse(Field(arrays[at], name, batch.where))
        return replace(batch, arrays=arrays)

    def _is_label(self, at: int, batch: Chunk) -> bool:
        """Whether a column that looks like lists holds labels, such as the range "[0, 5]"."""
        if self._takes_lists or (labels := self._labels[at]) is None:
            return False
        width = len(self.columns.y_true)
        truth = batch.arrays[0] if width else None
        predicted = batch.arrays[width] if self.columns.y_pred else None
        if at == 0 and width:
            return labels.declared or self._labels[1:2] != [None] or not lists.starts_with_list(predicted)
        return not lists.starts_with_scores(predicted) or (is_text(truth) and pc.starts_with(truth, "[").true_count > 0)

    def _without_ignored(self, batch: Chunk) -> Chunk:
        """In text, ignored rows go first, so that "n/a" or -100 has no say in the type of the labels."""
        truth = batch.arrays[0]
        if self._ignore is None or not batch.untyped or len(self.columns.y_true) != 1 or is_nested(truth):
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
    """Whether a true id keeps its type. Beside lists of ids it does, unless it is untyped and they are numbers."""
    kinds = [
        getattr(getattr(array, "type", None), "value_type", pa.null()) for array in batch.arrays if is_nested(array)
    ]
    return bool(kinds) and not (batch.untyped and is_text(batch.arrays[0]) and pa.types.is_integer(kinds[0]))


def setting(template: Any, name: str) -> Any:
    """Return a setting of the first accumulator in `template` that has it."""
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
