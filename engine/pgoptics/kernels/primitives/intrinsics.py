"""Single processor instructions that numba does not expose.

An intrinsic's first parameter is numba's typing context, which callers omit. Arrays must be contiguous.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from pgoptics.kernels.compilation.decorators import intrinsic
from pgoptics.kernels.primitives.simd import emit_element_address

_INT8 = ir.IntType(8)
_INT32 = ir.IntType(32)


@intrinsic
def find_lowest_bit(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of `mask`, which must not be 0."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit_code


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    """Return the number of set bits in `mask`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit_code


@intrinsic
def read_float64(_: Any, array: Any, index: Any) -> Any:
    """Return the unaligned float64 that starts at element `index` of an array of any dtype."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = emit_element_address(context, builder, signature, arguments, ir.DoubleType())
        return builder.load(address, align=1, typ=ir.DoubleType())

    return types.float64(array, types.int64), emit_code


@intrinsic
def write_float64(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store an unaligned float64 that starts at element `index` of an array of any dtype."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit_element_address(context, builder, signature, arguments, ir.DoubleType())
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.int64, types.float64), emit_code


@intrinsic
def write_big_endian(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store an int32, int64 or float64 in network byte order. The processor must be little-endian."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word_type = ir.IntType(value.bitwidth)
        swapped = builder.bswap(builder.bitcast(arguments[2], word_type))
        builder.store(swapped, emit_element_address(context, builder, signature, arguments, word_type), align=1)

    return types.void(array, types.int64, value), emit_code


@intrinsic
def prefetch_element(_: Any, array: Any, index: Any) -> Any:
    """Start loading an element into the CPU cache. An `index` out of bounds does not fault."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit_element_address(context, builder, signature, arguments, _INT8)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # for reading, highest locality, data cache

    return types.void(array, types.int64), emit_code


@intrinsic
def is_pair_less(_: Any, major: Any, minor: Any, other_major: Any, other_minor: Any) -> Any:
    """Return (major, minor) < (other_major, other_minor), as one unsigned 128-bit comparison."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int128 = ir.IntType(128)
        left, right = (
            builder.or_(builder.shl(builder.zext(high, int128), int128(64)), builder.zext(low, int128))
            for high, low in (arguments[:2], arguments[2:])
        )
        return builder.icmp_unsigned("<", left, right)

    return types.boolean(*[types.int64] * 4), emit_code


@intrinsic
def select_branchless(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Select one of two integers by a conditional move, for a `condition` that the branch predictor cannot learn."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        selection = builder.select(*arguments)
        selection.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selection

    return types.int64(types.boolean, types.int64, types.int64), emit_code
