"""SIMD vectors of 16 float64 lanes, one lane for each site of a kd-tree leaf.

numba does not auto-vectorize loops this short. `Lanes` maps to LLVM's vector type, which LLVM lowers to the processor's
own instructions. Each lane rounds exactly as scalar arithmetic would. A comparison returns a lane mask, which is an
int64 with one bit per lane. A scalar operand is broadcast to every lane. The operators +, -, * and / work on lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from pgoptics.kernels.compilation.decorators import INLINE_OPTIONS, compile_inline, intrinsic

LANE_COUNT = 16
type Lanes = Any
type _Emitter = Callable[..., Any]

_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_MASK_VECTOR = ir.VectorType(ir.IntType(1), LANE_COUNT)
_INT32 = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _emit_shuffle(builder: Any, vector: Any, lane_indexes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lane_indexes)), lane_indexes))


def _emit_vector_operand(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Return `value` as a vector, broadcasting it if it is a scalar."""
    if numba_type == _LANES:
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    return _emit_shuffle(builder, builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT32(0)), [0] * LANE_COUNT)


def _emit_square_root(builder: Any, vector: Any) -> Any:
    function_type = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.sqrt.v{LANE_COUNT}f64")
    return builder.call(function, [vector])


def emit_element_address(context: Any, builder: Any, signature: Any, arguments: Any, pointee_type: Any) -> Any:
    """Emit the address of an element, for an intrinsic whose arguments start with a contiguous array and an index."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee_type.as_pointer())


def _make_code_generator(emitter: _Emitter) -> _Emitter:
    """Adapt `emitter(builder, *vectors)` to the code generator interface of a numba intrinsic."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed_arguments = zip(arguments, signature.args, strict=True)
        return emitter(builder, *(_emit_vector_operand(context, builder, *argument) for argument in typed_arguments))

    return emit_code


def _make_unary_intrinsic(emitter: _Emitter, result_type: Any = _LANES) -> Any:
    return intrinsic(lambda _, value: (result_type(value), _make_code_generator(emitter)))


def _make_binary_intrinsic(emitter: _Emitter, result_type: Any = _LANES) -> Any:
    return intrinsic(lambda _, left, right: (result_type(left, right), _make_code_generator(emitter)))


def _make_selection_emitter(predicate: str) -> _Emitter:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(predicate, left, right), left, right)


def _make_comparison(predicate: str) -> Any:
    def emit_comparison(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(predicate, left, right), ir.IntType(LANE_COUNT))
        return builder.zext(bits, ir.IntType(64))

    return _make_binary_intrinsic(emit_comparison, types.int64)


def _make_reduction(predicate: str) -> Any:
    def emit_reduction(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            halves = (_emit_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = _make_selection_emitter(predicate)(builder, *halves)
        return builder.extract_element(vector, _INT32(0))

    return _make_unary_intrinsic(emit_reduction, types.float64)


def _register_operator(python_operator: Any, emitter: _Emitter) -> None:
    operation = _make_binary_intrinsic(emitter)

    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # numba requires the lambda's signature
        return (lambda left, right: operation(left, right)) if _LANES in (left, right) else None

    overload(python_operator, jit_options=INLINE_OPTIONS)(select_implementation)


_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.sub, ir.IRBuilder.fsub)
_register_operator(operator.mul, ir.IRBuilder.fmul)
_register_operator(operator.truediv, ir.IRBuilder.fdiv)

# These return lanes.
broadcast_scalar = _make_unary_intrinsic(lambda _, vector: vector)
take_square_root = _make_unary_intrinsic(_emit_square_root)
take_minimum = _make_binary_intrinsic(_make_selection_emitter("<"))
take_maximum = _make_binary_intrinsic(_make_selection_emitter(">"))

# These return a float64.
reduce_minimum = _make_reduction("<")
reduce_maximum = _make_reduction(">")

# These return a lane mask.
compare_less = _make_comparison("<")
compare_less_equal = _make_comparison("<=")
compare_equal = _make_comparison("==")


@compile_inline
def make_lane_mask(lane_count: int) -> int:
    """Return the mask of the first `lane_count` lanes."""
    return (1 << lane_count) - 1


@intrinsic
def select_lanes(_: Any, mask: Any, if_set: Any, if_clear: Any) -> Any:
    """Return `if_set` in the lanes whose bit in `mask` is set, and `if_clear` in the others."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.trunc(arguments[0], ir.IntType(LANE_COUNT)), _MASK_VECTOR)
        operands = (_emit_vector_operand(context, builder, arguments[index], signature.args[index]) for index in (1, 2))
        return builder.select(bits, *operands)

    return _LANES(types.int64, if_set, if_clear), emit_code


@intrinsic
def load_lanes(_: Any, array: Any, index: Any) -> Any:
    """Load `LANE_COUNT` elements of a float64 or int32 array. It must be padded, as there is no bounds check."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored_type = ir.VectorType(context.get_data_type(array.dtype), LANE_COUNT)
        address = emit_element_address(context, builder, signature, arguments, stored_type)
        vector = builder.load(address, align=4, typ=stored_type)
        return vector if array.dtype == types.float64 else builder.sitofp(vector, _VECTOR)

    return _LANES(array, types.int64), emit_code


@intrinsic
def store_lanes(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Store `lanes` in `LANE_COUNT` elements of a float64 array. It must be padded, as there is no bounds check."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], emit_element_address(context, builder, signature, arguments, _VECTOR), align=8)

    return types.void(array, types.int64, _LANES), emit_code
