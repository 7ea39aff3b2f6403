"""JSON Lines. Arrow parses a block whose values keep one type, and the json module any other."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..errors import InputError
from .chunk import Chunk, Where, numbered
from .columns import find, fold, shown
from .text import File, line_count

_NO_ONE_TYPE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def read(file: File, blocks: Iterator[tuple[int, bytes]], names: Sequence[str]) -> Iterator[Chunk]:
    keys: list[str] = []
    types: list[Any] = []
    for line, block in blocks:
        if not keys:
            keys, types = _guess_schema(file, block, line, names)
        arrays = _parse_plain(block, keys, types)
        numbers: Sequence[int] = range(line, line + len(arrays[0]) if arrays else 0)
        if arrays is None:
            records = dict(_records(file, block, line))
            file.skipped["empty row"] += line_count(block) - len(records)
            numbers = list(records)
        where = numbered(f"{file.name} line", numbers)
        if arrays is None:
            arrays = [_column([_get(record, key) for record in records.values()], key, where) for key in keys]
            types = [array.type for array in arrays]
        if numbers:
            yield Chunk(arrays, where, untyped=True)


def _guess_schema(file: File, block: bytes, line: int, names: Sequence[str]) -> tuple[list[str], list[Any]]:
    """The keys that the names stand for, and the types of their first values."""
    values: dict[str, Any] = {}
    for _, record in _records(file, block, line):
        values = record | values
        if set(map(fold, names)) <= set(map(fold, values)):
            break
    keys = [list(values)[position] for position in find(names, list(values), file.name)]
    return keys, [_column([values[key]], key, numbered(f"{file.name} line", [line])).type for key in keys]


def _parse_plain(block: bytes, keys: list[str], types: list[Any]) -> list[Any] | None:
    """The wanted columns, or None unless each line is an object that has them all, with these types."""
    schema = pa.schema(dict(zip(keys, types, strict=True)))
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    try:
        table = pyarrow.json.read_json(pa.py_buffer(block), parse_options=options)
    except pa.ArrowException:
        return None
    if len(table) != line_count(block) or any(column.null_count for column in table.columns):
        return None
    return [table[key].combine_chunks() for key in keys]


def _records(file: File, block: bytes, start: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(block.decode().split("\n"), start):
        if not text.strip():
            continue
        try:
            record = json.loads(text)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            record = f"is not JSON ({cause})"
        else:
            if isinstance(record, dict):
                yield line, record
                continue
            record = "is not a JSON object"
        problem = f"{record}: {shown(text)}. JSON Lines has one whole object on each line, and nothing else."
        raise InputError(problem, f"{file.name} line {line}")


def _get(record: dict[str, Any], key: str) -> Any:
    if key in record:
        return record[key]
    return next((value for other, value in record.items() if fold(other) == fold(key)), None)


def _column(values: list[Any], key: str, where: Where) -> Any:
    """Values of mixed types become text, and are then read as those of a CSV file are."""
    if not any(isinstance(value, list | dict) for value in values):
        with suppress(*_NO_ONE_TYPE):
            return pa.array(values)
        spelt = (value if value is None or isinstance(value, str) else json.dumps(value) for value in values)
        return pa.array([text and text.encode(errors="backslashreplace") for text in spelt], pa.string())
    if not any(isinstance(value, dict) for value in values):
        with suppress(*_NO_ONE_TYPE):
            return pa.array(values)
    row = next((row for row, value in enumerate(values) if not _is_like(value, values[0])), 0)
    problem = f"is {shown(values[row])}, but a column holds either plain values or lists of one type."
    raise InputError(problem, f"{where(row)}, column {key!r}")


def _is_like(value: Any, other: Any) -> bool:
    with suppress(*_NO_ONE_TYPE):
        return not pa.types.is_struct(pa.array([value, other]).type)
    return False
