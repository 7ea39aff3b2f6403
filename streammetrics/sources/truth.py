"""The truth in files of its own, joined to the predictions by id. It is held in memory, and they are not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from . import formats
from .chunk import Chunk, Field, Where, concatenated, end_to_end, is_nested
from .columns import Columns, MissingColumn, counted, quoted
from .extensions import ordinary
from .files import log
from .formats import numpy_files
from .formats.text import File
from .labels import as_ids

MOST_BYTES = 4 << 30  # of the truth's named columns, and again of the predictions' ids


@dataclass
class _Held:
    """All the rows of one side."""

    name: str
    ids: Any
    columns: dict[str, Any]
    where: Where
    untyped: bool
    semicolons: bool
    sizes: list[int]  # of the files

    def example(self, marked: Any) -> str:
        row = int(np.argmax(marked))
        return f"such as {quoted((self.ids[row].as_py() or '').replace(chr(0), ', '))} at {self.where(row)}"

    def refuse_disagreement(self, rows: Any, firsts: Any) -> None:
        for name, column in self.columns.items():
            values, earlier = column.take(rows).to_pylist(), column.take(firsts).to_pylist()
            for row, first, value, other in zip(rows, firsts, values, earlier, strict=True):
                if value != other and repr(value) != repr(other):  # NaN differs from itself
                    problem = f"is {quoted(value)}, but {self.where(first)} has {quoted(other)} for its id. Keep one."
                    raise InputError(problem, f"{self.where(row)}, column {name!r}")


class Truth:
    """Matches all the ids when it is made, so that nothing is counted before they are known to fit."""

    def __init__(
        self,
        truths: Sequence[File],
        predictions: Sequence[File],
        on: Sequence[str],
        columns: Columns,
        *,
        allow_unmatched: bool,
        allow_repeated: bool,
    ) -> None:
        if not on and columns.header and not all(map(numpy_files.holds_arrays, [*truths, *predictions])):
            raise InputError(
                "--truth needs --on, the column of ids that is in both files. "
                "Files that have no header and no ids pair by line with --no-header."
            )
        others = [name for role, name in columns.fields if role not in ("y_true", "y_pred")]
        self._own = [*columns.y_pred, *(name for name in others if _has(predictions[0], [*on, *columns.y_pred, name]))]
        self._on, self._files = on, predictions
        self.left_out: list[str] = []
        self._truth = _hold(truths, on, [*columns.y_true, *(name for name in others if name not in self._own)], True)
        predicted = _hold(predictions, on, self._own, False)
        self._starts = np.cumsum([0, *predicted.sizes])
        if on:
            self._partners = self._match(predicted, allow_unmatched, allow_repeated)
        elif len(predicted.ids) == len(self._truth.ids):
            self._partners = np.arange(len(predicted.ids))
        else:
            sizes = [f"{side.name} has {counted(len(side.ids), 'row')}" for side in (predicted, self._truth)]
            raise InputError(f"{' and '.join(sizes)}. Without --on they are paired by position, so give each as many.")
        for remark in chain(self.left_out, *(file.remarks() for file in truths)):
            log.warning("%s", remark)

    def _match(self, predicted: _Held, allow_unmatched: bool, allow_repeated: bool) -> Any:
        """For each prediction, the row of its truth, or -1."""
        truth = self._truth
        encoded = pa.concat_arrays([truth.ids, predicted.ids]).dictionary_encode()
        true_codes, own_codes = np.split(encoded.indices.fill_null(-1).to_numpy(), [len(truth.ids)])
        in_truth, in_own = (_first_rows(codes, len(encoded.dictionary)) for codes in (true_codes, own_codes))
        partners, firsts, own_firsts = in_truth[own_codes], in_truth[true_codes], in_own[own_codes]
        if len(partners) and len(firsts) and partners.max() < 0:
            examples = " and ".join(side.example([True]) for side in (predicted, truth))
            raise InputError(f"{predicted.name} and {truth.name} have no id in common, {examples}.")
        repeats = [(rows >= 0) & (rows != np.arange(len(rows))) for rows in (own_firsts, firsts)]
        if allow_repeated:
            truth.refuse_disagreement(np.flatnonzero(repeats[1]), firsts[repeats[1]])
        alone = partners < 0, in_own[true_codes] < 0
        checks = [
            (alone, "with no match in the other", allow_unmatched, "--allow-unmatched leaves them out", "left out"),
            (repeats, "whose id an earlier row has", allow_repeated, "--allow-repeated counts each prediction", "has"),
        ]
        refusals = []
        for marks, what, allowed, flag, verb in checks:
            found = [
                (side.name, f"{counted(int(marked.sum()), 'row')} {what}, {side.example(marked)}.")
                for side, marked in zip((predicted, truth), marks, strict=True)
                if marked.any()
            ]
            if allowed:
                self.left_out += [f"{name}: {verb} {rows}" for name, rows in found]
            elif found:
                refusals += [*(f"{name} has {rows}" for name, rows in found), f"Mend them, or {flag}."]
        if refusals:
            raise InputError(" ".join(refusals))
        return partners

    def read(self, file: File, columns: Columns) -> Iterator[Chunk]:
        """Yield the rows of one of the files of predictions that have a truth."""
        truth, start = self._truth, self._starts[self._files.index(file)]
        apart = [role == "y_true" or name not in self._own for role, name in columns.fields]
        for batch in formats.read(file, [*self._on, *self._own]):
            partners = self._partners[start : (start := start + len(batch))]
            batch, partners = batch.take(np.flatnonzero(partners >= 0)), partners[partners >= 0]
            own = dict(zip(self._own, batch.arrays[len(self._on) :], strict=True))
            fields = zip(apart, columns.fields, strict=True)
            yield Chunk(
                [truth.columns[name].take(partners) if theirs else own[name] for theirs, (_, name) in fields],
                _both(batch.where, truth.where, partners),
                untyped=batch.untyped or truth.untyped,
                semicolons=all(side.semicolons for side in (batch, truth) if side.untyped),
                apart=frozenset(np.flatnonzero(apart).tolist()),
            )


def _first_rows(codes: Any, distinct: int) -> Any:
    """By code, the first row that has it, or -1. That goes for the code -1 too, which is of a missing id."""
    rows = np.full(distinct + 1, len(codes))
    np.minimum.at(rows, codes, np.arange(len(codes)))
    rows[rows == len(codes)] = rows[-1] = -1
    return rows


def _both(own: Where, theirs: Where, partners: Any) -> Where:
    return lambda row: f"{own(row)} with {theirs(int(partners[row]))}"


def _has(file: File, names: list[str]) -> bool:
    try:
        next(formats.read(file, names), None)
    except MissingColumn:
        return False
    return True


def _hold(files: Sequence[File], on: Sequence[str], names: list[str], with_columns: bool) -> _Held:
    name = files[0].name + (f" (and {len(files) - 1:,} more)" if files[1:] else "")
    kept, batches, sizes, size = names if with_columns else [], [], [], 0
    for file in files:
        sizes.append(0)
        for batch in formats.read(file, [*on, *names]):
            fields = (Field(array, key, batch.where) for array, key in zip(batch.arrays, on, strict=False))
            arrays = [_ids(fields) if on else pa.nulls(len(batch)), *batch.arrays[len(on) :][: len(kept)]]
            batches.append(Chunk(arrays, batch.where, batch.untyped, batch.semicolons))
            sizes[-1] += len(batch)
            if (size := size + batches[-1].nbytes) > MOST_BYTES:
                raise InputError(f"{name} has over {MOST_BYTES >> 30} GB to join. Split both sides by id, and merge.")
    untyped, semicolons = any(batch.untyped for batch in batches), all(batch.semicolons for batch in batches)
    ids, *arrays = (
        concatenated([batch.arrays[at] for batch in batches] or [pa.array([], pa.large_string())], key, untyped)
        for at, key in enumerate(["id", *kept])
    )
    return _Held(name, ids, dict(zip(kept, arrays, strict=True)), end_to_end(batches), untyped, semicolons, sizes)


def _ids(fields: Iterable[Field]) -> Any:
    """One text for the ids of a row, which is the same in any format."""
    parts = []
    for cells in fields:
        if is_nested(array := ordinary(cells, is_key=True)) or pa.types.is_binary(array.type):
            raise InputError(f"holds {array.type}, but ids are numbers or text.", cells.column)
        parts.append(as_ids(array).cast(pa.large_string()))
    return pc.binary_join_element_wise(*parts, pa.scalar("\0", pa.large_string()))
