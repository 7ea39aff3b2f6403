"""What the layers over training frameworks share."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.accumulator import Accumulator
from ..errors import InputWarning, require


def without_waiting(template: Accumulator) -> dict[str, bool]:
    """The keyword that keeps `update` from waiting for a GPU. A subclass's own `update` may not take it."""
    return {"non_blocking": True} if "non_blocking" in inspect.signature(template.update).parameters else {}


def samplers_of(source: Any, depth: int = 0) -> Iterator[Any]:
    """The samplers of a data loader or of a collection of them, and those that they wrap."""
    if isinstance(source, Mapping | list | tuple):
        for loader in source.values() if isinstance(source, Mapping) else source:
            yield from samplers_of(loader)
        return
    sampler_class = require("torch.utils.data", "torch").Sampler
    inner = [getattr(source, name, None) for name in ("sampler", "batch_sampler")]
    inner += [value for value in getattr(source, "__dict__", {}).values() if isinstance(value, sampler_class)]
    for sampler in {id(sampler): sampler for sampler in inner if sampler is not None}.values():
        yield sampler
        if depth < 4 and not isinstance(sampler, list | tuple):  # plain indices may serve as a sampler
            yield from samplers_of(sampler, depth + 1)


def warn(message: str) -> None:
    """From this file, since our caller is the framework, whose warnings people often silence."""
    warnings.warn(message, InputWarning, stacklevel=1)
