"""A score's term in its row's sum, in the precision of its dtype.

Terms are rounded to a fixed grid and added as integers. A row's sum then has the same bits in any order,
so kernels that walk memory differently always agree, and the compiler is free to vectorise it.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .elementary import exp32, exp64
from .jit import bits_of, float_of

_COARSE32, _COARSE64, _FINE64 = (
    1.5 * 2.0**12,
    1.5 * 2.0**22,
    1.5 * 2.0**-18,
)  # grids of 2**-40, 2**-30, 2**-70


# Each function below is a stub for kernels to call, followed by the choice of its code by type.
_chooses_for = partial(overload, strict=False, jit_options={"forceinline": True})


def widened(score: Any, half_scale: Any) -> Any:
    """A score as float32 or float64. `half_scale` is 1 for bfloat16 bits, and 2**112 for float16 bits."""


@_chooses_for(widened)
def _widened(score: Any, half_scale: Any) -> Any:
    def from_half(score: Any, half_scale: Any) -> Any:
        if half_scale == 1:
            return float_of(np.int32(np.int32(score) << 16))
        moved = np.int32((np.int32(np.int16(score)) << 13) & ~0x70000000)
        special = score & 0x7C00 == 0x7C00
        return float_of(np.int32(moved | 0x7F800000)) if special else float_of(moved) * np.float32(half_scale)

    return from_half if score == types.uint16 else lambda score, half_scale: score


def exp(x: Any) -> Any:
    """e**x in the precision of x."""


@_chooses_for(exp)
def _exp(x: Any) -> Any:
    chosen = exp32 if x == types.float32 else exp64
    return lambda x: chosen(x)


def on_grid(term: Any) -> Any:
    """A term of about 0 to 1 as counts of a coarse and a fine step. float32 needs only the first."""


@_chooses_for(on_grid)
def _on_grid(term: Any) -> Any:
    def in_two_steps(term: Any) -> Any:
        coarse = term + _COARSE64
        fine = (term - (coarse - _COARSE64)) + _FINE64
        return bits_of(coarse) - bits_of(_COARSE64), bits_of(fine) - bits_of(_FINE64)

    if term == types.float32:
        return lambda term: (bits_of(np.float64(term) + _COARSE32) - bits_of(_COARSE32), 0)
    return in_two_steps


def off_grid(coarse: Any, fine: Any, model: Any) -> Any:
    """A sum of terms, less 1, as a float64."""


@_chooses_for(off_grid)
def _off_grid(coarse: Any, fine: Any, model: Any) -> Any:
    if model == types.float32:
        return lambda coarse, fine, model: (coarse - 2**40) * 2.0**-40
    return lambda coarse, fine, model: (coarse - 2**30) * 2.0**-30 + fine * 2.0**-70
