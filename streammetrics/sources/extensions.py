"""Arrow's extension types, whose storage is not their value: a pandas Period is stored as a count."""

import json
from typing import Any
from uuid import UUID

import pyarrow as pa

from ..errors import InputError
from .chunk import Field

_STORED_AS_THEY_ARE = ("arrow.json", "arrow.fixed_shape_tensor")
_KEYS = {"pandas.period": "periods", "pandas.interval": "intervals", "arrow.uuid": "UUIDs"}


class _Unregistered(pa.ExtensionType):  # type: ignore[misc]
    def __init__(self, storage: Any, name: str, metadata: str) -> None:
        self._serialized = json.dumps([name, metadata]).encode()
        self.metadata = metadata
        super().__init__(storage, name)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._serialized

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: Any, serialized: bytes) -> Any:
        return cls(storage, *json.loads(serialized))


def as_declared(array: Any, field: Any) -> Any:
    """Arrow gives the bare storage of a type that no imported library has registered. This puts the type back."""
    metadata = field.metadata or {}
    if (name := metadata.get(b"ARROW:extension:name")) is None or isinstance(array.type, pa.BaseExtensionType):
        return array
    details = metadata.get(b"ARROW:extension:metadata", b"").decode(errors="replace")
    return _Unregistered(array.type, name.decode(errors="replace"), details).wrap_array(array)


def ordinary(cells: Field, is_key: bool) -> Any:
    """Return the values in one of Arrow's own types. Periods, intervals and UUIDs can be keys, and then are text."""
    array = cells.array
    if not isinstance(array, pa.Array):
        # Python's own UUIDs, and integers of over 64 bits, have no type in Arrow.
        if is_key and {type(item) for item in array} - {type(None)} in ({UUID}, {int}):
            return pa.array([None if item is None else str(item) for item in array], pa.string())
        return array
    if isinstance(array, pa.DictionaryArray) and (_extension(array.type) or pa.types.is_nested(array.dictionary.type)):
        return ordinary(Field(array.dictionary, cells.name, cells.where), is_key).take(array.indices)
    if (name := _extension(array.type)) is None:
        if is_key and pa.types.is_nested(array.type):
            raise _refusal(cells, "lists or records, which cannot be keys. Give each part a column")
        return array
    if isinstance(array, pa.ExtensionArray):
        if name == "arrow.bool8":
            return array.storage.cast(pa.bool_())
        if name in _STORED_AS_THEY_ARE and _extension(array.storage.type) is None and not _has_axes(array.type):
            return ordinary(Field(array.storage, cells.name, cells.where), is_key)
        if name in _KEYS and is_key:
            return _as_text(array, cells)
    raise _refusal(cells, f"{_KEYS.get(name, f'values of the type {name!r}')}. Convert them to numbers, text or times")


def _extension(kind: Any) -> str | None:
    """Return the name of an extension type anywhere within `kind`."""
    if isinstance(kind, pa.BaseExtensionType):
        return str(kind.extension_name)
    if pa.types.is_dictionary(kind):
        return _extension(kind.value_type)
    for field in map(kind.field, range(kind.num_fields)):
        if name := _extension(field.type) or (field.metadata or {}).get(b"ARROW:extension:name", b"").decode():
            return name
    return None


def _has_axes(kind: Any) -> bool:
    return len(getattr(kind, "shape", ())) > 1


def _as_text(array: Any, cells: Field) -> Any:
    kind, storage = array.type, array.storage
    if kind.extension_name == "arrow.uuid":
        encoded = storage.dictionary_encode()
        words = [str(UUID(bytes=value)) for value in encoded.dictionary.to_pylist()]
        return pa.array(words, pa.string()).take(encoded.indices)
    try:
        import pandas as pd
    except ImportError:
        raise _refusal(cells, f"{_KEYS[kind.extension_name]}, which need pandas. Install it") from None
    details = json.loads(kind.metadata if isinstance(kind, _Unregistered) else kind.__arrow_ext_serialize__())
    if kind.extension_name == "pandas.period":
        values = pd.PeriodIndex.from_ordinals(storage.fill_null(pd.NaT.value).to_numpy(), freq=details["freq"])
    else:
        values = pd.IntervalIndex.from_arrays(*(side.to_pandas() for side in storage.flatten()), details["closed"])
    codes, distinct = pd.factorize(values)
    return pa.array(list(map(str, distinct)), pa.string()).take(pa.array(codes, mask=codes < 0))


def _refusal(cells: Field, holds: str) -> InputError:
    return InputError(f"holds {holds}.", cells.column)
