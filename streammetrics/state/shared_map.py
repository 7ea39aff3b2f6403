"""A mapping that never changes, and shares most of its memory with those that are made from it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

_BITS = 5  # of a key's hash, for each level
_WIDTH = 1 << _BITS
_REMOVED = object()

Node = dict[Any, Any] | list[Any]  # a few keys with their values, or a node for each value of the next bits


class SharedMap(Mapping[Any, Any]):
    """A tree over the keys' hashes, in which a change copies only the nodes on its way."""

    __slots__ = ("_root", "_size")

    def __init__(self, root: Node | None = None, size: int = 0) -> None:
        self._root, self._size = root or {}, size

    def changed(self, updates: Mapping[Any, Any], removed: Collection[Any] = ()) -> "SharedMap":
        root, growth = _changed(self._root, {**updates, **dict.fromkeys(removed, _REMOVED)}, 0)
        return SharedMap(root, self._size + growth)

    def _leaf_for(self, key: Any) -> dict[Any, Any]:
        node, bits = self._root, hash(key)
        while isinstance(node, list):
            node, bits = node[bits % _WIDTH], bits >> _BITS
        return node

    def __getitem__(self, key: Any) -> Any:
        return self._leaf_for(key)[key]

    def __contains__(self, key: object) -> bool:
        return key in self._leaf_for(key)

    def __iter__(self) -> Iterator[Any]:
        nodes = [self._root]
        while nodes:
            if isinstance(node := nodes.pop(), list):
                nodes += node
            else:
                yield from node

    def __len__(self) -> int:
        return self._size


def _changed(node: Node, changes: dict[Any, Any], shift: int) -> tuple[Node, int]:
    """The new node, and how many more keys it has."""
    growth = 0
    if isinstance(node, dict):
        leaf = node | changes
        for key, value in changes.items():
            if value is _REMOVED:
                del leaf[key]
        if len(leaf) <= _WIDTH or shift >= 64:
            return leaf, len(leaf) - len(node)
        node, changes, growth = [{}] * _WIDTH, leaf, -len(node)
    children, by_child = list(node), dict[int, dict[Any, Any]]()
    for key, value in changes.items():
        by_child.setdefault((hash(key) >> shift) % _WIDTH, {})[key] = value
    for at, own in by_child.items():
        children[at], more = _changed(children[at], own, shift + _BITS)
        growth += more
    return children, growth
