"""The rows that a model got most wrong."""

import math
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from ..core.metric import Metric
from ..core.result import NOT_NEGATIVE, Diagnostic, Results
from ..core.sums import Parts, Sums
from ..errors import InputError
from ..inputs.arrays.column import Array
from ..inputs.arrays.convert import ByName, Ragged
from ..inputs.batch import Batch, RowFilter, Rows
from ..inputs.classes.classified import SCORE_COLUMNS, Classified, ManyScores
from ..inputs.keys.row_ids import read_ids
from ..inputs.roles import Inputs, Role
from ..inputs.settings import Classes, ReadingSettings, check_int, choice
from ..inputs.values import read_numbers, refuse_infinite
from ..present import Block, Grid, label
from ..state.exact import per_cell
from ..state.segments import lengths_of
from ..state.top_rows import TopRows, contenders, floats_of, sortable
from ..threads import cached

Loss = Literal["log_loss", "absolute_error", "zero_one"]
LOSS = "loss of the worst rows"  # a fact of the schema
MAX_ROWS = 100_000
_ROLES: dict[str | None, tuple[Role | None, Role | None]] = {
    None: (None, None),
    "log_loss": (Role.LABEL, Role.PROBABILITY),
    "absolute_error": (Role.NUMBER, Role.NUMBER),
    "zero_one": (Role.LABEL, Role.PREDICTION),
}


class WorstRow(NamedTuple):
    """For a row of class scores, `y_pred` is the top class. Otherwise it is as it was given."""

    id: Any
    y_true: Any
    y_pred: Any
    loss: float


class WorstRows(Metric):
    """Keeps the `n` rows with the highest loss, by the ids that `update(..., ids=)` brings. Ties go by id.

    Unless `loss` says which, class scores have their log-loss, strings 0 or 1, and one number a row its absolute
    error. With `classes`, `pos_label` or `from_logits`, one number a row is a class's score or a label.

    >>> WorstRows(1).update([1.0, 2.0, 3.0], [1.5, 6.0, 3.0], ids=["a", "b", "c"]).rows()
    [WorstRow(id='b', y_true=2.0, y_pred=6.0, loss=4.0)]
    """

    _empty = (TopRows.empty(),)  # each row is minus its loss, its id, its truth and its prediction
    _takes_many_cells = True
    _most_buckets = 128

    def __init__(
        self, n: int = 20, *, loss: Loss | None = None, classes: Classes = None, **reading: Unpack[ReadingSettings]
    ) -> None:
        self._n, self._loss = check_int("n", n, 1, MAX_ROWS), choice("loss", loss, *_ROLES)
        super().__init__({"classes": classes, **reading}, n=self._n, loss=self._loss)
        if self._loss == "absolute_error" and self._reading.from_logits:
            raise InputError('is "absolute_error", which would take logits as given. Pass "log_loss".', "loss")

    @cached
    def _inputs(self) -> Inputs:
        return dict(zip(("y_true", "y_pred", "ids"), (*_ROLES[self._loss], None), strict=True))

    @cached
    def _needs(self) -> frozenset[str] | None:
        if self._loss == "absolute_error":
            return None
        return frozenset({"top"} if self._loss == "zero_one" else {"top", "loss"})

    def _loss_for(self, batch: Batch) -> str:
        """Go by the settings, the shapes and whether there are strings, so that every batch is read alike."""
        reading = self._reading
        if reading.one_hot or reading.from_logits:
            return "log_loss"
        try:
            truth, pred = batch.column("y_true"), batch.column("y_pred")
        except ByName:
            return "log_loss"
        except Ragged:
            raise InputError(
                'y_true and y_pred are sequences, so WorstRows needs loss="log_loss" for scores, "zero_one" for '
                'labels, or "absolute_error" for amounts.'
            ) from None
        if pred.values.size > truth.values.size:
            return "log_loss"
        if pred.holds_strings(reading.ignore) or len(reading.labels()) > 2:
            return "zero_one"
        has_classes = reading.classes is not None or reading.pos_label is not None
        return "log_loss" if has_classes or truth.holds_strings(reading.ignore) else "absolute_error"

    def _prepare(self, batch: Batch) -> Rows:
        if (loss := self._loss or self._loss_for(batch)) == "absolute_error":
            sieve, rows = self._errors(batch)
        elif (seen := Classified.of(batch, self._reading)) is None:
            return Rows()
        else:
            sieve, rows = seen.sieve, self._scored(seen) if loss == "log_loss" else seen.labels(None)
        if not rows.size:
            return rows
        ids, schema, object_bytes = read_ids(batch, sieve)
        columns = {name: column for name, column in rows.columns.items() if name != "weight"} | ids
        return replace(rows, columns=columns, schema=rows.schema | schema | {LOSS: loss}, object_bytes=object_bytes)

    def _errors(self, batch: Batch) -> tuple[RowFilter, Rows]:
        sieve, (truth, pred) = read_numbers(batch, self._reading, "y_true", "y_pred")
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.abs(pred - truth)
        if not (finite := np.isfinite(errors)).all():
            refuse_infinite(sieve, truth, pred, ~finite, "error")
        return sieve, sieve.rows(true=truth, predicted=pred, loss=errors)

    def _scored(self, seen: Classified) -> Rows:
        if isinstance(seen, ManyScores):
            return replace(seen.rows(true=seen.truth, predicted=seen.top(), loss=seen.loss()), names=())
        scores, positive = seen.against_rest()
        true = positive[:, 0] if self._reading.positive() else ~positive[:, 0]
        return replace(seen.rows(true=true, predicted=scores[:, 0], loss=seen.loss()), names=())

    def _tally(self, rows: Rows) -> Parts:
        true, predicted = rows["true"], rows["predicted"]
        losses = rows["loss"] if "loss" in rows.columns else (true != predicted).astype(np.float32)
        chosen = contenders(losses, rows.cells, rows.cell_count, self._n)
        columns = [
            sortable(-losses[chosen]),
            rows["id"][chosen] if "id" in rows.columns else np.full(len(chosen), None),
            *(
                sortable(column[chosen]) if is_float else self._labels(column[chosen].astype(np.int64), rows.names)
                for column, is_float in zip((true, predicted), _hold_floats(rows.schema), strict=True)
            ),
        ]
        cells = np.zeros(len(chosen), np.int64) if rows.cells is None else rows.cells[chosen].astype(np.int64)
        return (TopRows.of(cells, columns, rows.cell_count, self._n),)

    def _labels(self, places: Array, names: tuple[Any, ...] | None) -> Array:
        """Return labels from their places among `names` or the classes. A prediction of no class, -1, gives None."""
        if names is None:
            return places
        if isinstance(labels := names or self._reading.labels(), list | tuple) and labels:
            return np.array([None if at < 0 else labels[at] for at in places.tolist()], object)
        return np.where(places < 0, np.array(None), places) if np.count_nonzero(places < 0) else places

    def _is_consistent(self, state: Sums) -> bool:
        (top,), loss = state.parts, state.schema.get(LOSS)
        if len(top.columns) != 4 or top.most != self._n or not loss or loss not in _ROLES:
            return False
        floats = zip(top.columns, (True, False, *_hold_floats(state.schema)), strict=True)
        are_floats = all(values.dtype == np.int64 for values, is_float in floats if is_float)
        return are_floats and np.array_equal(lengths_of(top.edges), np.minimum(state.counts, self._n))

    def rows(self) -> list[WorstRow]:
        """Return the rows that are kept, the worst first."""
        state = self._state()
        if not (kept := state.parts[0].columns):
            return []
        true, predicted = (
            (floats_of(kept[at]) if is_float else kept[at]).tolist()
            for at, is_float in enumerate(_hold_floats(state.schema), 2)
        )
        losses = 0.0 - floats_of(kept[0])
        return [*map(WorstRow, kept[1].tolist(), true, predicted, losses.tolist())]

    def _worst_loss(self) -> Any:
        (top,) = self._parts()
        worst, filled = np.full(len(top.edges) - 1, math.nan), lengths_of(top.edges) > 0
        if top.columns:
            worst[filled] = 0.0 - floats_of(top.columns[0][top.edges[:-1][filled]])
        return per_cell(worst)

    def _results(self) -> Results:
        return {"worst_loss": Diagnostic(self._worst_loss, "lower", NOT_NEGATIVE)}

    def _details(self, level: float | None) -> list[Block]:
        table = [
            [None if row.id is None else label(row.id), *(v if type(v) is float else label(v) for v in row[1:])]
            for row in self.rows()
        ]
        return [Grid("Worst rows", ["id", "truth", "prediction", str(self._state().schema[LOSS])], table)]


def _hold_floats(schema: Any) -> tuple[bool, bool]:
    """Return whether the truth and the prediction are floats, and not labels."""
    amounts = schema[LOSS] == "absolute_error"
    return amounts, amounts or (schema[LOSS] == "log_loss" and schema.get(SCORE_COLUMNS) == 1)
