"""A numba type for `LANES` numbers side by side, which LLVM maps to the registers that the CPU has.

It is for loops that LLVM would not vectorise, such as a float sum in an order of our own. Operators work lane by
lane. A scalar beside a vector takes the vector's type, so nothing widens. No kernel takes or returns one.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from .limits import LANES


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation for kernels, from a function of types that gives its signature and its code generator."""
    return cast(Callable[..., Any], intrinsic(typer))


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def lane_type(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Vector) else kind


def shaped(dtype: Any, *kinds: Any) -> Any:
    """`dtype`, or a vector of it if one of `kinds` is a vector."""
    return Vector(dtype) if any(isinstance(kind, Vector) for kind in kinds) else dtype


def _shuffled(builder: Any, one: Any, other: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _broadcast(context: Any, builder: Any, scalar: Any, vector: Vector, value: Any) -> Any:
    number = context.cast(builder, value, scalar, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _convert(context: Any, builder: Any, old: Vector, new: Vector, value: Any) -> Any:
    """Floats can only widen, and integers count as signed."""
    kind = context.get_value_type(new)
    if isinstance(new.dtype, types.Float):
        return builder.fpext(value, kind) if isinstance(old.dtype, types.Float) else builder.sitofp(value, kind)
    return builder.sext(value, kind) if new.dtype.bitwidth > old.dtype.bitwidth else builder.trunc(value, kind)


lower_cast(types.Number, Vector)(_broadcast)
lower_cast(Vector, Vector)(_convert)


def _define(function: Any, for_floats: str, for_integers: str, *comparison: str) -> None:
    """Give vectors an operator, by the names of llvmlite's methods for it."""

    def result(left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right
        return (Vector(types.boolean) if comparison else vector) if isinstance(vector, Vector) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = [context.cast(builder, arg, kind, vector) for arg, kind in zip(args, signature.args, strict=True)]
        method = for_floats if isinstance(vector.dtype, types.Float) else for_integers
        return getattr(builder, method)(*comparison, *operands)

    type_callable(function)(lambda _: result)
    lower_builtin(function, Vector, types.Any)(generate)
    lower_builtin(function, types.Number, Vector)(generate)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "sdiv")
_define(operator.rshift, "ashr", "ashr")
_define(operator.and_, "and_", "and_")
_define(operator.or_, "or_", "or_")
_define(operator.lshift, "shl", "shl")
_define(operator.eq, "fcmp_ordered", "icmp_signed", "==")
_define(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")


@operation
def where(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other` lane by lane. Of two scalars, `other` gives the type."""
    kind = chosen if isinstance(chosen, Vector) else shaped(lane_type(other), condition, other)
    return kind(condition, kind, kind), lambda context, builder, signature, args: builder.select(*args)


@operation
def lane_numbers(_: Any, model: Any) -> Any:
    """0, 1, 2 and so on, in the type of the vector `model`."""
    return model(model), lambda context, builder, signature, args: args[0].type(list(range(LANES)))


@operation
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, index), lambda context, builder, signature, args: builder.extract_element(*args)


def _reduction(name_for: Callable[[Any], str]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number, name = args[0].type.element, name_for(signature.return_type)
        operands, flags = [number(0), *args] if name == "fadd" else args, ["nnan"] if name == "fmax" else []
        kind = ir.FunctionType(number, [operand.type for operand in operands])
        name = f"llvm.vector.reduce.{name}.v{LANES}{number.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands, fastmath=flags)

    return operation(lambda _, vector: (vector.dtype(vector), generate))


sum_of = _reduction(lambda dtype: "fadd" if isinstance(dtype, types.Float) else "add")  # from first lane to last
max_of = _reduction(lambda _: "fmax")  # of floats, none of them NaN
min_of = _reduction(lambda _: "smin")  # of integers


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int = LANES) -> Any:
    """Return a pointer to `count` items of `array`."""
    if kind.ndim != 1 or kind.layout != "C":
        raise TypeError(f"Vectors need a flat contiguous array, not {kind}.")
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    items = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(array.data, [at]), items.as_pointer())


@operation
def load(_: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # This emits nothing, but keeps LLVM from unrolling the loop, which would run out of registers.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return builder.load(_pointer(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@operation
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """`array[at : at + LANES] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@operation
def load_columns(_: Any, array: Any, at: Any, stride: Any) -> Any:
    """Four columns, from `at` on, of `LANES` rows that are `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [builder.add(args[1], builder.mul(args[2], args[2].type(row))) for row in range(LANES)]
        rows = [builder.load(_pointer(context, builder, array, args[0], start, 4), align=1) for start in starts]
        while len(rows) > 4:
            both = list(range(2 * rows[0].type.count))
            rows = [_shuffled(builder, rows[i], rows[i + 4], both) for i in range(len(rows)) if i % 8 < 4]
        # Each group of four lanes now holds a 4 x 4 block. Two rounds of interleaving transpose them all.
        low = [lane // 4 * 4 + lane % 4 // 2 + lane % 2 * LANES for lane in range(LANES)]
        high = [lane + 2 for lane in low]
        for _ in range(2):
            rows = [_shuffled(builder, rows[i], rows[i + 2], half) for i in (0, 1) for half in (low, high)]
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(Vector(array.dtype), 4)(array, types.intp, types.intp), generate
