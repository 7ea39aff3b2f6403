"""A spec and its state to bytes, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import FormatError
from ..inputs.batch import Schema
from ..state.format import Reader, Writer, check
from .conflicts import Conflict, as_text
from .spec import Spec, type_name


def to_bytes(spec: Spec, state: Any) -> bytes:
    out = Writer()
    out.json(spec.description)
    spec.write(state, out)
    return out.sealed()


@contextmanager
def opened(data: bytes | bytearray | memoryview) -> Iterator[tuple[Any, Reader]]:
    """Yield the description, and a reader of the bytes after it.

    Whatever goes wrong in reading them is a FormatError.
    """
    source = Reader(data)
    try:
        yield source.json(), source
    except FormatError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, Conflict) as error:
        raise FormatError(f"The saved state is damaged, or from a later version: {error}") from None
    source.finish()


def read_state(spec: Spec, description: Any, source: Reader) -> Any:
    check(as_text(spec.description) == as_text(description), "settings")
    return spec.read(source)


def read_schema(source: Reader) -> Schema:
    schema: Schema = source.json()
    check(isinstance(schema, dict) and all(type(value) in (int, str) for value in schema.values()), "form")
    return schema


def subclasses(base: Any) -> Iterator[Any]:
    for subclass in reversed(base.__subclasses__()):  # the latest first, as when a notebook redefines one
        yield subclass
        yield from subclasses(subclass)


def class_named(name: str, base: type) -> Any:
    if (kind := next((kind for kind in subclasses(base) if type_name(kind) == name), None)) is None:
        raise FormatError(f"The saved state is of the unknown type {name!r}. Import its class, or upgrade.")
    return kind
