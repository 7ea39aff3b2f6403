"""The sums of `sums.add_moments`, several times faster for many rows, since every loop here vectorises.

A product of two floats is exactly the sum of two. A block of floats is summed by cutting off 50 bits at a time,
from the top of its largest, until nothing is left.
"""

from typing import Any

from numpy.typing import NDArray

from .jit import bits_of, float_of, fma, helper, kernel
from .sums import add_whole

Array = NDArray[Any]

BLOCK = 512  # rows
_MAGNITUDE = 2**63 - 1
# Where each of the floats that make up x, x*x or w, w*x, w*x*x is summed.
_PLAIN_SUMS, _WEIGHTED_SUMS = (1, 2, 2), (0, 1, 1, 2, 2, 2, 2)


@helper
def _add_floats(floats: Array, digits: Array, start: int) -> None:
    """Add up `floats`, and leave them at zero."""
    fields = 0
    for i in range(len(floats)):
        fields = max(fields, bits_of(floats[i]) & _MAGNITUDE)
    field = fields >> 52
    while fields:
        # Adding this rounds a float to a whole number of steps, and leaves that number in the low bits.
        shift = float_of((field + 3) << 52 | 1 << 51)
        steps, fields = -len(floats) * bits_of(shift), 0
        for i in range(len(floats)):
            rounded = floats[i] + shift
            floats[i] -= rounded - shift
            steps, fields = steps + bits_of(rounded), fields | bits_of(floats[i])
        add_whole(digits, start, steps, field + 3 - 1075)
        field, fields = field - 51, fields & _MAGNITUDE


@helper
def _is_moderate(value: float, limit: float) -> Any:
    """By the bits, since a CPU that flushes subnormal numbers would take those for 0. Less 1, a true 0 wraps round."""
    size = bits_of(value) & _MAGNITUDE
    return (size < bits_of(limit)) & ((size - 1) & _MAGNITUDE >= bits_of(1 / limit))


@helper
def _product(a: float, b: float) -> tuple[Any, Any]:
    return a * b, fma(a, b, -(a * b))


@kernel
def add_moments(values: Array, weights: Array | None, scratch: Array, zero: int, out: Array, left: Array) -> None:
    """Sum one term into `out` (9 sums x digits). `scratch` has 7 * BLOCK floats.

    A block of rows in which a product might overflow or underflow is skipped, and marked in `left`.
    """
    stride, digits = out.shape[1], out.reshape(out.size)
    for block in range(len(left)):
        first = block * BLOCK
        terms, present, moderate = values[first : first + BLOCK], 0, 0
        for i in range(len(terms)):
            present += terms[i] == terms[i]
            moderate += _is_moderate(terms[i], 2.0**250)
        is_safe = moderate == present
        if weights is not None:
            own, moderate = weights[first : first + BLOCK], 0
            for i in range(len(own)):
                moderate += _is_moderate(own[i], 2.0**100) & (own[i] >= 0)
            is_safe &= moderate == len(own)
        left[block] = not is_safe
        if not is_safe:
            continue
        digits[6 * stride + zero] += present
        for power in range(1 if weights is None else 2):
            for i in range(len(terms)):
                is_present = terms[i] == terms[i]
                x = terms[i] if is_present else 0.0
                if weights is None:
                    scratch[i] = x
                    scratch[BLOCK + i], scratch[2 * BLOCK + i] = _product(x, x)
                else:
                    scratch[i] = w = (own[i] * own[i] if power else own[i]) * is_present
                    scratch[BLOCK + i], scratch[2 * BLOCK + i] = high, low = _product(w, x)
                    scratch[3 * BLOCK + i], scratch[4 * BLOCK + i] = _product(high, x)
                    scratch[5 * BLOCK + i], scratch[6 * BLOCK + i] = _product(low, x)
            for part in range(3 if weights is None else 7):
                place = _PLAIN_SUMS[part] if weights is None else _WEIGHTED_SUMS[part] + 3 * power
                _add_floats(scratch[part * BLOCK :][: len(terms)], digits, place * stride + zero)
