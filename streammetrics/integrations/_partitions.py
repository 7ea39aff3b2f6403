"""What a worker of any engine does. Neither step changes its arguments, so either can be run again."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputError
from ..sources import frames
from ..sources.columns import A, Columns


def accumulate(template: A, tables: Iterable[Any], columns: Columns, partition: int) -> A:
    with placing_refusals(columns, partition):
        return frames.feed(template.empty(), tables, columns)


@contextmanager
def placing_refusals(columns: Columns, partition: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        shuffled = f" (after a shuffle by {columns.query[0]!r})" if columns.query else ""
        raise InputError(f"In partition {partition}{shuffled}: {error}") from None


def merged(template: A, *parts: A) -> A:
    return template.empty().merge(*parts)
