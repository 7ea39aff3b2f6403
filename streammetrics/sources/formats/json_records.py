"""JSON Lines and JSON arrays. Arrow parses lines whose values keep one type, and the json module any others."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...errors import InputError
from ..chunk import Chunk, Numbered, Where
from ..columns import MissingColumn, find_paths, fold, quoted
from . import text
from .text import LONGEST_ROW, File, line_count

Keys = tuple[Any, ...]  # from a record to a value: a key of an object or a place in a list for each step

_AFTER_RECORD = re.compile(r"\s*([,\]])\s*")
_LIST_OF_RECORDS = re.compile(rb'"([^"\\]{0,100})"\s*:\s*\[\s*\{')
_NO_ONE_TYPE = (pa.ArrowException, OverflowError, TypeError, ValueError)


def read_lines(file: File, blocks: Iterator[tuple[int, bytes]], names: Sequence[str]) -> Iterator[Chunk]:
    paths: list[Keys] = []
    for line, block in blocks:
        if not paths:
            firsts = _first_of_lines(file, block, line, names)
            paths, where = [path for path, _ in firsts], Numbered(file.name, "line", [line])
            types = [_column([value], path, where).type for path, value in firsts]
        if arrays := _parse_plain(block, paths, types):
            yield Chunk(arrays, Numbered(file.name, "line", range(line, line + len(arrays[0]))), untyped=True)
            continue
        records = dict(_records(file, block, line))
        file.skipped["empty row"] += line_count(block) - len(records)
        if records:
            yield (chunk := _chunk(list(records.values()), paths, Numbered(file.name, "line", list(records))))
            types = [array.type for array in chunk.arrays]


def _first_of_lines(file: File, block: bytes, line: int, names: Sequence[str]) -> list[tuple[Keys, Any]]:
    try:
        return _first_values((record for _, record in _records(file, block, line)), names, file)
    except InputError as error:
        first, _, rest = block.strip().partition(b"\n")
        is_one_object = not rest if isinstance(error, MissingColumn) else not first.rstrip().endswith(b"}")
        if is_one_object and (found := _LIST_OF_RECORDS.search(block)):
            problem = f"is one JSON object, which holds a list of records under {found[1].decode()!r}."
            raise InputError(f"{problem} Save that list by itself, or as JSON Lines.", file.name) from None
        raise


def read_array(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    paths: list[Keys] = []
    done = 0
    for records in filter(None, _array_parts(file)):
        where = Numbered(file.name, "record", range(done + 1, (done := done + len(records)) + 1))
        for row, record in enumerate(records):
            if not isinstance(record, dict):
                raise InputError(f"is {quoted(record)}, but must be an object that names its values.", where(row))
        paths = paths or [path for path, _ in _first_values(records, names, file)]
        yield _chunk(records, paths, where)


def _array_parts(file: File) -> Iterator[list[Any]]:
    """Give the items of an array a block at a time, so that memory does not grow with the file."""
    decode = json.JSONDecoder().raw_decode
    rest, done, is_closed, cause = "", 0, False, ""
    for number, chunk in enumerate(text.decoded(file)):
        rest = (rest + chunk.decode()).lstrip()
        if not number:
            rest = rest.removeprefix("[").lstrip()
        if not done and not is_closed and rest.startswith("]"):
            rest, is_closed = rest[1:], True
        items, at, cause = [], 0, "a comma or the closing bracket is missing"
        try:
            while not is_closed:
                item, end = decode(rest, at)
                if not (mark := _AFTER_RECORD.match(rest, end)):
                    break
                items.append(item)
                at, is_closed = mark.end(), mark[1] == "]"
        except (ValueError, RecursionError) as error:  # The next block may complete the item.
            cause = getattr(error, "msg", str(error))
        rest, done = rest[at:], done + len(items)
        yield items
        if is_closed and rest.strip():
            raise InputError(f"{file.name} is not one whole JSON array: {quoted(rest.strip()[:80])} follows its end.")
        if len(rest) > LONGEST_ROW:
            cause += f", or the record has over {LONGEST_ROW >> 20} MB"
            break
    if not is_closed:
        raise InputError(f"{file.name} is not one whole JSON array: at record {done + 1}, {cause}.")


def _first_values(records: Iterable[dict[str, Any]], names: Sequence[str], file: File) -> list[tuple[Keys, Any]]:
    """Return the path that each name stands for, and the first value there."""
    values: dict[Keys, Any] = {}
    wanted, depth = set(map(fold, names)), max(str(name).count(".") for name in names) + 1
    for record in records:
        fresh = {path: value for path, value in _walk(record, depth) if path not in values}
        values |= fresh
        if not (wanted := wanted - {fold(".".join(map(str, path))) for path in fresh}):
            break
    return [(path, values[path]) for path in find_paths(names, list(values), file.name)]


def _walk(value: Any, depth: int) -> Iterator[tuple[Keys, Any]]:
    if depth and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (key,), item
            yield from (((key, *path), inner) for path, inner in _walk(item, depth - 1))


def _parse_plain(block: bytes, paths: list[Keys], types: list[Any]) -> list[Any] | None:
    """Return the wanted columns, or None unless each line is an object that has them all, with these types."""
    try:
        schema = pa.schema(_struct(dict(zip(paths, types, strict=True))))
        options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        table = pyarrow.json.read_json(pa.py_buffer(block), parse_options=options).to_struct_array()
        arrays = [pc.struct_field(table, list(path)).combine_chunks() for path in paths]
    except _NO_ONE_TYPE:  # such as a place in a list, which a schema cannot name
        return None
    return None if len(table) != line_count(block) or any(array.null_count for array in arrays) else arrays


def _struct(types: dict[Keys, Any]) -> Any:
    if () in types:
        return types[()]
    keys = dict.fromkeys(path[0] for path in types)
    return pa.struct({key: _struct({path[1:]: types[path] for path in types if path[0] == key}) for key in keys})


def _records(file: File, block: bytes, start: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, spelt in enumerate(block.decode().split("\n"), start):
        if not spelt.strip():
            continue
        try:
            if isinstance(record := json.loads(spelt), dict):
                yield line, record
                continue
            cause = "is not a JSON object"
        except (ValueError, RecursionError) as error:
            found = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            cause = f"is not JSON ({found})"
        problem = f"{cause}: {quoted(spelt)}. JSON Lines has one whole object on each line, and nothing else."
        raise InputError(problem, f"{file.name} line {line}")


def _chunk(records: list[dict[str, Any]], paths: list[Keys], where: Where) -> Chunk:
    return Chunk([_column([_get(record, path) for record in records], path, where) for path in paths], where, True)


def _get(value: Any, path: Keys) -> Any:
    for key in path:
        if not isinstance(value, dict):
            value = value[key] if isinstance(value, list) and key in range(len(value)) else None
        elif key in value:
            value = value[key]
        else:
            value = next((item for other, item in value.items() if fold(other) == fold(key)), None)
    return value


def _column(values: list[Any], path: Keys, where: Where) -> Any:
    """Values of mixed types become text, and are then read as those of a CSV file are."""
    if (array := _of_one_type(values)) is not None:
        return array
    if not any(isinstance(value, list | dict) for value in values):
        spelt = (value if value is None or isinstance(value, str) else json.dumps(value) for value in values)
        return pa.array([word and word.encode(errors="backslashreplace") for word in spelt], pa.string())
    row = next((row for row, value in enumerate(values) if _of_one_type([value, values[0]]) is None), 0)
    name, value = ".".join(map(str, path)), values[row]
    problem = f"is {quoted(value)}, but a column holds either plain values or lists of one type."
    advice = (
        f" Name a field within it, as in {f'{name}.{next(iter(value))}'!r}." if value and type(value) is dict else ""
    )
    raise InputError(problem + advice, f"{where(row)}, column {name!r}")


def _of_one_type(values: list[Any]) -> Any:
    with suppress(*_NO_ONE_TYPE):
        if not pa.types.is_struct((array := pa.array(values)).type):
            return array
    return None
