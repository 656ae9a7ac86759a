"""Vectors of eight doubles as Numba values, with arithmetic, comparisons and reductions.

The solver's loops are a few dozen elements long. At that length the alias checks and remainder
loops of automatic vectorisation cost more than the work, so arrays are padded to a multiple of
LANES and the loops say what to do with each group. LLVM maps a group onto the processor's
registers, whatever their width. Scalars broadcast, as in NumPy. An array of single precision gives
vectors of the same size, so with twice the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The smallest multiple of LANES that holds `length` elements."""
    return -(-length // LANES) * LANES


class _Mask(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"mask of {count}")
        self.vector = ir.VectorType(ir.IntType(1), count)


class _Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        super().__init__(f"{count} lanes")
        self.vector, self.mask = ir.VectorType(element, count), _Mask(count)


for _class in (_Lanes, _Mask):
    register_model(_class)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
_LANES_OF = {
    types.float64: _Lanes(ir.DoubleType(), LANES),
    types.float32: _Lanes(ir.FloatType(), 2 * LANES),
}
_DOUBLES = _LANES_OF[types.float64]


def _common(*kinds: Any) -> Any:
    """The one kind of lanes, or of mask, that these have beside scalars; or None."""
    vectors = {kind for kind in kinds if kind not in _LANES_OF}
    is_one = len(vectors) == 1 and all(isinstance(kind, _Lanes | _Mask) for kind in vectors)
    return vectors.pop() if is_one else None


def _shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    pattern = ir.Constant(ir.VectorType(_INDEX, len(indices)), indices)
    return builder.shuffle_vector(vector, vector, pattern)


def _broadcast(builder: Any, value: Any, lanes: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    if value.type != (element := lanes.vector.element):
        value = (builder.fpext if lanes is _DOUBLES else builder.fptrunc)(value, element)
    seeded = builder.insert_element(ir.Constant(lanes.vector, ir.Undefined), value, _INDEX(0))
    return _shuffle(builder, seeded, [0] * lanes.vector.count)


def _emitter(operation: Callable[..., Any], lanes: Any = None) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = lanes or _common(*signature.args)
        return operation(builder, *(_broadcast(builder, arg, kind) for arg in args))

    return emit


def _define(symbol: Any, operand: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Teach Numba a binary operator."""

    def result(a: Any, b: Any) -> Any:
        if isinstance(kind := _common(a, b), operand):
            return kind.mask if compares else kind
        return None

    type_callable(symbol)(lambda context: result)
    for pair in (operand, operand), (operand, types.Float), (types.Float, operand):
        lower_builtin(symbol, *pair)(_emitter(emit))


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
    _define(_symbol, _Lanes, _arithmetic(_name))
for _symbol, _name in [(operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")]:
    _define(_symbol, _Lanes, _comparison(_name), compares=True)
_define(operator.and_, _Mask, ir.IRBuilder.and_)
_define(operator.or_, _Mask, ir.IRBuilder.or_)


def _keep_rolled(builder: Any) -> None:
    """Stop LLVM from unrolling the loop around this point. No instruction comes of it."""
    kind = ir.FunctionType(ir.VoidType(), [])
    marker = cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
    builder.call(marker, [], attrs=["convergent"])


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    _keep_rolled(builder)
    view, vector = context.make_array(kind)(context, builder, array), _LANES_OF[kind.dtype].vector
    if context.enable_boundscheck:
        last = builder.add(index, index.type(vector.count - 1))
        cgutils.do_boundscheck(context, builder, last, view.nitems)
    return builder.bitcast(builder.gep(view.data, [index]), vector.as_pointer())


def _lanes_in(array: Any) -> Any:
    return _LANES_OF.get(array.dtype) if (array.ndim, array.layout) == (1, "C") else None


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """How many of an array's numbers make a vector."""
    count = _lanes_in(array).vector.count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, array, *args), align=array.dtype.bitwidth // 8
        )

    return (lanes(array, types.intp), emit) if (lanes := _lanes_in(array)) else None


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """`array[start : start + LANES] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, *args[:2])
        builder.store(_broadcast(builder, args[2], lanes), address, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return (types.void(array, types.intp, value), emit) if (lanes := _lanes_in(array)) else None


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A double in every lane."""
    return _DOUBLES(types.float64), _emitter(lambda builder, a: a, _DOUBLES)


@intrinsic
def zeros_like(_: Any, array: Any) -> Any:
    """A vector of zeros, of the kind that the array holds."""
    return _lanes_in(array)(array), lambda *_: ir.Constant(_lanes_in(array).vector, None)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    (lanes,) = (one for one in _LANES_OF.values() if one.mask == mask)
    return lanes(mask, a, b), _emitter(ir.IRBuilder.select, lanes)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _common(a, b)(a, b), _emitter(_extreme("<"))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _common(a, b)(a, b), _emitter(_extreme(">"))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    def absolute(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(a.vector, [a.vector])
        name = f"llvm.fabs.v{a.vector.count}{a.vector.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])

    return a(a), _emitter(absolute)


def _reduction(operation: Callable[..., Any]) -> Any:
    def fold(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = operation(builder, low, high)
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(_DOUBLES), _emitter(fold)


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
    """The first lane that is set, or the number of lanes."""

    def lowest_bit(builder: Any, bits: Any) -> Any:
        number = builder.bitcast(bits, ir.IntType(mask.vector.count))
        return builder.zext(builder.cttz(number, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(mask), _emitter(lowest_bit)
