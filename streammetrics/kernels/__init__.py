"""numba loops: arrays in, arrays out.

The submodules load on first use. Importing numba takes most of a second, which a process that only
loads, merges and reads should never pay.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ..threads import LOADING

if TYPE_CHECKING:
    from . import bins, buckets, counts, pairs, ranking, scan, slices, softmax, sums, tables

__all__ = ["bins", "buckets", "counts", "pairs", "ranking", "scan", "slices", "softmax", "sums", "tables"]


def are_loaded() -> bool:
    """Whether this process has paid for numba already."""
    return f"{__name__}.jit" in sys.modules


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with LOADING:
        return import_module(f"{__name__}.{name}")
