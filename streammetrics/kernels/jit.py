"""The compile options, and the machine operations that numba does not offer by name."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from ..threads import FORK_LOCKS
from .cache import keep_on_disk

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


def _operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _bit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@_operation
def bits_of(_: Any, x: Any) -> Any:
    """A float's bits as a signed integer of the same width."""
    return {types.float32: types.int32, types.float64: types.int64}[x](x), _bit_cast


@_operation
def float_of(_: Any, bits: Any) -> Any:
    """The float that has these bits."""
    return {types.int32: types.float32, types.int64: types.float64}[bits](bits), _bit_cast


def _call(name: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        function = builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind] * len(args)))
        return builder.call(function, args)

    return generate


@_operation
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, in vector and scalar code alike."""
    return a(a, a, a), _call("llvm.fma")


@_operation
def like(_: Any, value: Any, model: Any) -> Any:
    """`value` in the type of `model`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], value, model)

    return model(value, model), generate


@_operation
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
    first = numba.int64(array.ctypes.data) + start * array.itemsize
    for address in range(first, first + count * array.itemsize, 64):
        _prefetch(address)
