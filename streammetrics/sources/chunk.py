"""Some rows of a source, which remember where they came from."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .columns import quoted

Where = Callable[[int], str]
"""From a row of a batch to its place in the source, such as "day.csv line 17"."""


@dataclass(frozen=True)
class Numbered:
    """The places of rows that have a number each."""

    source: str
    unit: str  # "line", "row" or "record"
    numbers: Any

    def __call__(self, row: int) -> str:
        return f"{self.source} {self.unit} {self.numbers[row]}".lstrip()


def in_source(where: Where, subject: str) -> str:
    """Return the subject of a fault that is in no one row, after the name of the file if there is one."""
    source = re.sub(r"(^| )(line|row|record) \d+(?= with |$)", "", where(0))
    return f"{source}: {subject}" if source else subject


@dataclass(frozen=True)
class Chunk:
    arrays: list[Any]
    where: Where
    untyped: bool = False
    """Whether it comes from text, where the type of a label is ours to find."""
    semicolons: bool = False
    apart: frozenset[int] = frozenset()
    """The arrays that were joined on from another file, which may spell its numbers in another way."""

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def take(self, rows: Any) -> Self:
        where = self.where
        arrays = [array.take(rows) for array in self.arrays]
        return replace(self, arrays=arrays, where=lambda row: where(int(rows[row])))


def end_to_end(batches: Sequence[Chunk]) -> Where:
    """Return the places of the rows of several batches, as if they were one batch."""
    places, starts = [batch.where for batch in batches], [0, *accumulate(map(len, batches))]

    def where(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    return where


def concatenated(arrays: list[Any], name: str, untyped: bool = False) -> Any:
    """Return the parts of a column as one array. Parts of text files that differ in type become text."""
    arrays = [array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array for array in arrays]
    as_text = untyped and len({array.type for array in arrays}) > 1 and not any(map(is_nested, arrays))
    tables = [pa.table({"values": a.cast(pa.large_string()) if as_text or is_text(a) else a}) for a in arrays]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["values"].combine_chunks()
    except pa.ArrowException:
        types = " and ".join(sorted({str(array.type) for array in arrays}))
        raise InputError(f"Column {name!r} holds {types}. Give it one type in all files.") from None


@dataclass(frozen=True)
class Field:
    """One column of a batch, with what it takes to point at a cell."""

    array: Any
    name: str
    where: Where

    @property
    def column(self) -> str:
        return in_source(self.where, f"column {self.name!r}")

    def place(self, row: int) -> str:
        return f"{self.where(row)}, column {self.name!r}"

    def refuse(self, faulty: Any, problem: str) -> None:
        """Raise for the first cell that the mask `faulty` marks, if there is one."""
        if (row := first(faulty)) is not None:
            raise self.error(row, problem)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"is {quoted(self.array[row].as_py())}, {problem}", self.place(row))


def first(mask: Any) -> int | None:
    """Return the first position at which an Arrow mask is true, or None."""
    return int(pc.index(mask, True).as_py()) if pc.any(mask).as_py() else None


def is_text(array: Any) -> bool:
    return isinstance(array, pa.Array) and array.type in (pa.string(), pa.large_string())


def is_nested(array: Any) -> bool:
    return not isinstance(array, pa.Array) or bool(pa.types.is_nested(array.type))
