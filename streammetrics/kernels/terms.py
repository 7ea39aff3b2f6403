"""Scores as the scan sees them: as their bits, and as terms of a row's sum. All take scalars and vectors alike.

float64, float32 and bfloat16 come as int64, int32 and int16, and float16 as uint16.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .elementary import exp64, plus_exp32
from .jit import Function, float_of, like
from .vectors import lane_type, where

_INT32 = np.int32(0)

# Each function under this is a stub for kernels to call, followed by the choice of its code by type.
_chooses_for: Callable[[Any], Callable[[Function], Function]] = partial(
    overload, strict=False, jit_options={"forceinline": True}
)


def value(bits: Any) -> Any:
    """Return a score as float32 or float64."""


@_chooses_for(value)
def _value(bits: Any) -> Any:
    def from_bfloat16(bits: Any) -> Any:
        return float_of(like(like(bits, _INT32) << 16, _INT32))

    def from_float16(bits: Any) -> Any:
        wide = like(bits, _INT32)
        moved = like((wide & 0x8000) << 16 | (wide & 0x7FFF) << 13, _INT32)
        special = float_of(like(moved | 0x7F800000, _INT32))
        return where(wide & 0x7C00 == 0x7C00, special, float_of(moved) * np.float32(2.0**112))

    return {types.int16: from_bfloat16, types.uint16: from_float16}.get(lane_type(bits), lambda bits: float_of(bits))


def plus_exp(total: Any, x: Any) -> Any:
    """total + e**x in the precision of x. NaN gives NaN."""


@_chooses_for(plus_exp)
def _plus_exp(total: Any, x: Any) -> Any:
    if lane_type(x) == types.float32:
        return lambda total, x: plus_exp32(total, x)
    return lambda total, x: total + where(x == x, exp64(x), x)
