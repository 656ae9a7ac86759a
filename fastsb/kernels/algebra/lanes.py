"""Vectors of eight floats as Numba values, with arithmetic, comparisons and reductions.

The solver's loops are a few dozen elements long. At that length the alias checks and remainder
loops of automatic vectorisation cost more than the work, so arrays are padded to a multiple of
LANES and the loops say what to do with each group. LLVM maps a group onto the processor's
registers, whatever their width. Scalars broadcast, as in NumPy.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The smallest multiple of LANES that holds `length` elements."""
    return -(-length // LANES) * LANES


class _Lanes(types.Type):
    pass


class _Mask(types.Type):
    pass


_lanes, _mask = _Lanes("lanes"), _Mask("mask")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(_Mask)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)


def _shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    pattern = ir.Constant(ir.VectorType(_INDEX, len(indices)), indices)
    return builder.shuffle_vector(vector, vector, pattern)


def _broadcast(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    seeded = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, seeded, [0] * LANES)


def _define(symbol: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    """Teach Numba a binary operator."""
    pairs = [(operand, operand)]
    if operand is _lanes:
        pairs += [(_lanes, types.float64), (types.float64, _lanes)]
    type_callable(symbol)(lambda context: lambda a, b: result if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(symbol, *pair)(
            lambda context, builder, signature, args: emit(
                builder, *(_broadcast(builder, arg) for arg in args)
            )
        )


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" fuses a product with a sum, and leaves infinity and NaN their meaning.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _extreme(sign: str) -> Callable[..., Any]:
    """Minimum or maximum; the second operand wins if either is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


for _symbol, _name in [
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define(_symbol, _lanes, _lanes, _arithmetic(_name))
for _symbol, _name in [(operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")]:
    _define(_symbol, _lanes, _mask, _comparison(_name))
_define(operator.and_, _mask, _mask, ir.IRBuilder.and_)
_define(operator.or_, _mask, _mask, ir.IRBuilder.or_)


def _keep_rolled(builder: Any) -> None:
    """Stop LLVM from unrolling the loop around this point. No instruction comes of it."""
    kind = ir.FunctionType(ir.VoidType(), [])
    marker = cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
    builder.call(marker, [], attrs=["convergent"])


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    _keep_rolled(builder)
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(
            context, builder, builder.add(index, index.type(LANES - 1)), view.nitems
        )
    return builder.bitcast(builder.gep(view.data, [index]), _FLOATS.as_pointer())


def _is_vector(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float64, 1, "C")


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return (_lanes(array, types.intp), emit) if _is_vector(array) else None


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """`array[start : start + LANES] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args[:2])
        builder.store(_broadcast(builder, args[2]), address, align=8)
        return context.get_dummy_value()

    return (types.void(array, types.intp, value), emit) if _is_vector(array) else None


def _elementwise(result: Any, operation: Callable[..., Any], *kinds: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return operation(builder, *(_broadcast(builder, arg) for arg in args))

    return result(*kinds), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A float in every lane."""
    return _elementwise(_lanes, lambda builder, a: a, types.float64)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _elementwise(_lanes, ir.IRBuilder.select, mask, a, b)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(_lanes, _extreme("<"), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _elementwise(_lanes, _extreme(">"), a, b)


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    def absolute(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        name = f"llvm.fabs.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return _elementwise(_lanes, absolute, _lanes)


def _reduction(operation: Callable[..., Any]) -> Any:
    def fold(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = operation(builder, low, high)
        return builder.extract_element(vector, _INDEX(0))

    return _elementwise(types.float64, fold, _lanes)


@intrinsic
def total(_: Any, a: Any) -> Any:
    return _reduction(_arithmetic("fadd"))


@intrinsic
def smallest(_: Any, a: Any) -> Any:
    return _reduction(_extreme("<"))


@intrinsic
def largest(_: Any, a: Any) -> Any:
    return _reduction(_extreme(">"))


@intrinsic
def first(_: Any, mask: Any) -> Any:
    """The first lane that is set, or LANES."""

    def lowest_bit(builder: Any, bits: Any) -> Any:
        count = builder.cttz(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(1)(0))
        return builder.zext(count, ir.IntType(64))

    return _elementwise(types.int64, lowest_bit, _mask)
