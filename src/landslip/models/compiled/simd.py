"""Float32 vectors for Numba kernels, for loops that LLVM does not vectorise well by itself.

A vector has `LANE_COUNT` or `SHORT_LANE_COUNT` lanes, which LLVM distributes over the SIMD
registers of any CPU. The arithmetic operators and the functions apply to each lane, and broadcast
scalar operands.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, SupportsFloat

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from landslip.models.compiled.maths import MANTISSA_BITS, ROUNDING_BIAS

LANE_COUNT = 16
SHORT_LANE_COUNT = 4
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
INTEGER_VECTOR = ir.VectorType(cgutils.int32_t, LANE_COUNT)

MIN_EXPONENT = -64.0
"""`compute_exp2` saturates here, so that products with its result are not subnormal and slow."""
EXP2_COEFFICIENTS = (0.00132647274, 0.00967151297, 0.0555073375, 0.240222421, 0.693146978, 1.0)
"""The minimax polynomial for 2^x on [-0.5, 0.5], from the highest power."""

intrinsic: Any = extending.intrinsic
"""Untyped, because a type checker would ask callers for the typing context that Numba supplies."""


class VectorType(types.Type):
    """The Numba type of a vector."""

    def __init__(self, lane_count: int) -> None:
        super().__init__(f"float32x{lane_count}")
        self.lane_count = lane_count


VECTOR = VectorType(LANE_COUNT)
SHORT_VECTOR = VectorType(SHORT_LANE_COUNT)


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lane_count))


def emit_broadcast(builder: Any, scalar: Any, lane_count: int) -> Any:
    """Return an LLVM vector with `scalar` in each of `lane_count` lanes."""
    vector = ir.VectorType(scalar.type, lane_count)(None)
    vector = builder.insert_element(vector, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, lane_count)(None))


def emit_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, vector_type: VectorType = VECTOR
) -> Any:
    """Return a vector pointer to `array[row, col]`, for `arguments` = (array, row, col, ...)."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, arguments[1:3])
    return builder.bitcast(pointer, context.get_value_type(vector_type).as_pointer())


def _is_float32_matrix(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


def _define_load(vector_type: VectorType, array: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = emit_pointer(context, builder, signature, arguments, vector_type)
        return builder.load(pointer, align=4)

    signature = vector_type(array, types.intp, types.intp)
    return (signature, generate_code) if _is_float32_matrix(array) else None


@intrinsic
def load_vector(_: Any, array: Any, row: Any, col: Any) -> Any:
    """Return `array[row, col : col + LANE_COUNT]`, with no bounds check."""
    return _define_load(VECTOR, array)


@intrinsic
def load_short_vector(_: Any, array: Any, row: Any, col: Any) -> Any:
    """Return `array[row, col : col + SHORT_LANE_COUNT]`, with no bounds check."""
    return _define_load(SHORT_VECTOR, array)


@intrinsic
def store_vector(_: Any, array: Any, row: Any, col: Any, vector: Any) -> Any:
    """Store `vector` in `array[row, col:]`, with no bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = emit_pointer(context, builder, signature, arguments, vector)
        builder.store(arguments[3], pointer, align=4)

    signature = types.void(array, types.intp, types.intp, vector)
    return (signature, generate_code) if _is_float32_matrix(array) else None


def _find_vector_type(*operand_types: Any) -> VectorType | None:
    return next((item for item in operand_types if isinstance(item, VectorType)), None)


def _define_operation(emit: Callable[..., Any], *operand_types: Any) -> Any:
    """Return the signature and the code generator of the lane-wise function `emit`."""
    result_type = _find_vector_type(*operand_types) or VECTOR
    return result_type(*operand_types), _bind_operands(emit)


def _bind_operands(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that calls `emit(builder, *vectors)`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lane_count = (_find_vector_type(*signature.args) or VECTOR).lane_count
        vectors = []
        for value, value_type in zip(arguments, signature.args, strict=True):
            if isinstance(value_type, VectorType):
                vectors.append(value)
            else:
                scalar = context.cast(builder, value, value_type, types.float32)
                vectors.append(emit_broadcast(builder, scalar, lane_count))
        return emit(builder, *vectors)

    return generate_code


def _register_operators() -> None:
    def infer_type(left: Any, right: Any) -> VectorType | None:
        return _find_vector_type(left, right)

    for function, emit in [
        (operator.add, ir.IRBuilder.fadd),
        (operator.iadd, ir.IRBuilder.fadd),
        (operator.sub, ir.IRBuilder.fsub),
        (operator.mul, ir.IRBuilder.fmul),
        (operator.truediv, ir.IRBuilder.fdiv),
    ]:
        extending.type_callable(function)(lambda _: infer_type)
        for operands in [
            (VectorType, VectorType),
            (VectorType, types.Number),
            (types.Number, VectorType),
        ]:
            extending.lower_builtin(function, *operands)(_bind_operands(emit))


_register_operators()


def _emit_selection(comparison: str, builder: Any, left: Any, right: Any, *choices: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, left, right), *choices)


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return _emit_selection("<", builder, left, right, left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return _emit_selection(">", builder, left, right, left, right)


@intrinsic
def broadcast(_: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in each lane."""
    return _define_operation(lambda _, vector: vector, scalar)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Return `left if left < right else right`."""
    return _define_operation(_emit_minimum, left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Return `left if left > right else right`."""
    return _define_operation(_emit_maximum, left, right)


@intrinsic
def clip(_: Any, value: Any, lower: Any, upper: Any) -> Any:
    """Limit `value` to [`lower`, `upper`]. NaN remains NaN."""

    def emit_clip(builder: Any, value: Any, lower: Any, upper: Any) -> Any:
        return _emit_minimum(builder, upper, _emit_maximum(builder, lower, value))

    return _define_operation(emit_clip, value, lower, upper)


@intrinsic
def select_equal(_: Any, left: Any, right: Any, if_equal: Any, otherwise: Any) -> Any:
    """Return `if_equal if left == right else otherwise`."""
    return _define_operation(partial(_emit_selection, "=="), left, right, if_equal, otherwise)


@intrinsic
def select_greater(_: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    """Return `if_greater if left > right else otherwise`."""
    return _define_operation(partial(_emit_selection, ">"), left, right, if_greater, otherwise)


@intrinsic
def compute_exp2(_: Any, exponent: Any) -> Any:
    """Return 2^`exponent`, with relative error 2e-7, for `exponent` from `MIN_EXPONENT` to 127."""

    def emit_exp2(builder: Any, exponent: Any) -> Any:
        def make_constant(value: SupportsFloat) -> Any:
            return FLOAT_VECTOR([float(value)] * LANE_COUNT)

        exponent = _emit_maximum(builder, make_constant(MIN_EXPONENT), exponent)
        rounded = builder.fadd(exponent, make_constant(ROUNDING_BIAS))
        fraction = builder.fsub(exponent, builder.fsub(rounded, make_constant(ROUNDING_BIAS)))
        series = make_constant(EXP2_COEFFICIENTS[0])
        for coefficient in EXP2_COEFFICIENTS[1:]:
            series = builder.fadd(builder.fmul(series, fraction), make_constant(coefficient))
        bits = builder.bitcast(rounded, INTEGER_VECTOR)
        bits = builder.shl(bits, INTEGER_VECTOR([MANTISSA_BITS] * LANE_COUNT))
        return builder.fmul(series, builder.bitcast(bits, FLOAT_VECTOR))

    return VECTOR(VECTOR), _bind_operands(emit_exp2)


def _emit_reduction(emit_operation: Callable[..., Any], builder: Any, vector: Any) -> Any:
    lane_count = vector.type.count
    for bit in reversed(range(lane_count.bit_length() - 1)):
        lanes = [lane ^ (1 << bit) for lane in range(lane_count)]
        partners = ir.VectorType(cgutils.int32_t, lane_count)(lanes)
        vector = emit_operation(builder, vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, cgutils.int32_t(0))


@intrinsic
def reduce_minimum(_: Any, vector: Any) -> Any:
    """Return the minimum of the lanes of `vector`, as a scalar."""
    return types.float32(vector), _bind_operands(partial(_emit_reduction, _emit_minimum))


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, as a scalar."""
    return types.float32(vector), _bind_operands(partial(_emit_reduction, ir.IRBuilder.fadd))
