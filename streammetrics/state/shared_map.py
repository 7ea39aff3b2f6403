"""A mapping that never changes, and shares most of its memory with those that are made from it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_SHARDS = 256  # about the root of the most keys that a container holds
_ONE_SHARD = 64  # so few keys are quicker to copy than to shard


class SharedMap(Mapping[Any, Any]):
    """Keys are spread over dicts by their hash, and a change copies only the dicts that it touches."""

    __slots__ = ("_shards", "_size", "_spread")

    def __init__(self) -> None:
        self._shards: dict[int, dict[Any, Any]] = {}
        self._size, self._spread = 0, 1

    def changed(self, updates: Mapping[Any, Any], removed: Iterable[Any] = ()) -> "SharedMap":
        new, old = SharedMap(), self._shards
        new._spread = _SHARDS if self._size + len(updates) > _ONE_SHARD else self._spread
        if new._spread != self._spread:
            old, updates = {}, {**self, **updates}
        touched: dict[int, dict[Any, Any]] = {}

        def shard_of(key: Any) -> dict[Any, Any]:
            if (at := hash(key) % new._spread) not in touched:
                touched[at] = dict(old.get(at, ()))
            return touched[at]

        for key, value in updates.items():
            shard_of(key)[key] = value
        for key in removed:
            shard_of(key).pop(key, None)
        new._shards = old | touched
        new._size = sum(map(len, new._shards.values()))
        return new

    def __getitem__(self, key: Any) -> Any:
        return self._shards[hash(key) % self._spread][key]

    def __contains__(self, key: object) -> bool:
        return key in self._shards.get(hash(key) % self._spread, ())

    def __iter__(self) -> Iterator[Any]:
        return (key for shard in self._shards.values() for key in shard)

    def __len__(self) -> int:
        return self._size
