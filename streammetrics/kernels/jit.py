"""The compile options, and the machine operations that numba does not offer by name."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from ..threads import FORK_LOCKS
from .cache import keep_on_disk
from .limits import LANES
from .vectors import Vector, lane_type, operation, shaped

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it would drop the NaN checks and reorder sums. No parallel=True: it kills forked children.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

if numba.config.DISABLE_JIT:
    raise ImportError(
        "streammetrics cannot run with NUMBA_DISABLE_JIT set: its kernels use machine operations that Python lacks. "
        "Unset it for this process."
    )

FORK_LOCKS.append(global_compiler_lock)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
    compiled = numba.njit(**_OPTIONS)(function)
    keep_on_disk(compiled, function.__name__)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, so that their loops vectorise."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def _bit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@operation
def bits_of(_: Any, x: Any) -> Any:
    """Return a float's bits as a signed integer of the same width."""
    return shaped({types.float32: types.int32, types.float64: types.int64}[lane_type(x)], x)(x), _bit_cast


@operation
def float_of(_: Any, bits: Any) -> Any:
    """Return the float that has these bits."""
    return shaped({types.int32: types.float32, types.int64: types.float64}[lane_type(bits)], bits)(bits), _bit_cast


@operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, in vector and scalar code alike."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.fma.{f'v{LANES}' if isinstance(kind, Vector) else ''}f{lane_type(kind).bitwidth}"
        function = ir.FunctionType(args[0].type, [args[0].type] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, function, name), args)

    kind = next((each for each in (a, b, c) if isinstance(each, Vector)), a)
    return kind(kind, kind, kind), generate


@operation
def like(_: Any, value: Any, model: Any) -> Any:
    """Return `value` in the type of `model`, and as a vector if either is one."""
    kind = shaped(lane_type(model), value, model)
    return kind(kind, model), lambda context, builder, signature, args: args[0]


@operation
def _address(_: Any, array: Any, at: Any) -> Any:
    """Return where an item lies. Unlike `array.itemsize`, this tells LLVM the size of an item."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.ptrtoint(builder.gep(data, [args[1]]), args[1].type)

    return types.intp(array, types.intp), generate


@operation
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(address), generate


@helper
def prefetch(array: Any, start: int, count: int) -> None:
    """Ask for part of an array, so that it arrives during other work. It may lie past the end."""
    for address in range(_address(array, start), _address(array, start + count), 64):
        _prefetch(address)
