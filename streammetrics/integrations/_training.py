"""What the layers over training frameworks share."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.accumulator import Accumulator
from ..errors import InputWarning, require


def without_waiting(template: Accumulator) -> dict[str, bool]:
    """Return the keyword that keeps `update` from waiting for a GPU. A subclass's own `update` may not take it."""
    return {"non_blocking": True} if "non_blocking" in inspect.signature(template.update).parameters else {}


def samplers_of(source: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the samplers of a data loader, and those that they wrap."""
    sampler_class = require("torch.utils.data", "torch").Sampler
    inner = [getattr(source, name, None) for name in ("sampler", "batch_sampler")]
    inner += [value for value in getattr(source, "__dict__", {}).values() if isinstance(value, sampler_class)]
    for sampler in {id(sampler): sampler for sampler in inner if sampler is not None}.values():
        yield sampler
        if depth < 4 and not isinstance(sampler, list | tuple):  # plain indices may serve as a sampler
            yield from samplers_of(sampler, depth + 1)


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def sliced(column: Any, start: int, stop: int) -> Any:
    """Return some entries of a column, or of a tuple or dict of columns. One value for all rows stays as it is."""
    if isinstance(column, Mapping):
        return {name: sliced(part, start, stop) for name, part in column.items()}
    if isinstance(column, tuple):
        return tuple(sliced(part, start, stop) for part in column)
    return column if is_scalar(column) else getattr(column, "iloc", column)[start:stop]


def warn(message: str) -> None:
    """Warn from this file, since our caller is the framework, whose warnings people often silence."""
    warnings.warn(message, InputWarning, stacklevel=1)
