"""Scores as the scan sees them: as their bits, and as terms of a row's sum.

float64, float32 and bfloat16 come as int64, int32 and int16, and float16 as uint16. Terms are rounded to a
fixed grid and added as integers. A row's sum then has the same bits in any order, so kernels that walk memory
differently always agree, and the compiler is free to vectorise it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .elementary import exp32, exp64
from .jit import Function, bits_of, float_of, helper, like

# Each function under this is a stub for kernels to call, followed by the choice of its code by type.
_chooses_for: Callable[[Any], Callable[[Function], Function]] = partial(
    overload, strict=False, jit_options={"forceinline": True}
)


def value(bits: Any) -> Any:
    """A score as float32 or float64."""


@_chooses_for(value)
def _value(bits: Any) -> Any:
    def from_float16(bits: Any) -> Any:
        moved = np.int32((np.int32(np.int16(bits)) << 13) & ~0x70000000)
        special = bits & 0x7C00 == 0x7C00
        return float_of(np.int32(moved | 0x7F800000)) if special else float_of(moved) * np.float32(2.0**112)

    if bits == types.int16:
        return lambda bits: float_of(np.int32(np.int32(bits) << 16))
    return from_float16 if bits == types.uint16 else lambda bits: float_of(bits)


def ordered(bits: Any) -> Any:
    """An integer in the order of the scores, with NaN beyond the infinities. Applied again, it gives the bits.

    The maximum of integers vectorises, and that of floats does not.
    """


@_chooses_for(ordered)
def _ordered(bits: Any) -> Any:
    signed, sign = getattr(np, f"int{bits.bitwidth}"), -(2 ** (bits.bitwidth - 1))
    return lambda bits: signed(sign - signed(bits)) if signed(bits) < 0 else signed(bits)


def exp(x: Any) -> Any:
    """e**x in the precision of x."""


@_chooses_for(exp)
def _exp(x: Any) -> Any:
    chosen = exp32 if x == types.float32 else exp64
    return lambda x: chosen(x)


def _steps(term: Any) -> Any:
    """The coarse and the fine step of the grid, and 1.5 times the float whose last bit is worth 1."""


@_chooses_for(_steps)
def _steps_for(term: Any) -> Any:
    steps = (2.0**-19, 2.0**-41, 1.5 * 2**23) if term == types.float32 else (2.0**-30, 2.0**-70, 1.5 * 2**52)
    return lambda term: steps


@helper
def on_grid(term: Any) -> tuple[Any, Any]:
    """A term of about 0 to 4 as counts of the two steps, plus `on_grid(0)`. An int32 can hold 512 of them."""
    coarse_step, fine_step, shift = _steps(term)
    coarse = term + like(shift * coarse_step, term)
    fine = (term - (coarse - like(shift * coarse_step, term))) + like(shift * fine_step, term)
    return bits_of(coarse), bits_of(fine)


@helper
def less_one(coarse: Any, fine: Any, model: Any) -> Any:
    """A sum of steps, less 1, as a float64."""
    coarse_step, fine_step, _ = _steps(model)
    return (np.float64(coarse) * coarse_step - 1) + np.float64(fine) * fine_step
