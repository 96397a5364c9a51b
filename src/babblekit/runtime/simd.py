"""Explicit SIMD vectors for numba kernels.

numba vectorises simple loops, but does not keep a tile of accumulators in registers. This module exposes LLVM's
portable vector type, 64 bytes wide, which compiles to AVX2, AVX-512 or NEON. Inside a kernel, two vectors of the same
type support `+`, `-`, `*` and, for floats, `/`, lane by lane.

Nothing here checks bounds. `load`, `store` and `broadcast` take a C-contiguous array and an `offset` in elements into
the flattened array.

The operations are numba intrinsics. A kernel calls one without its first parameter, `typing_context`. The Python
function receives the numba types of the arguments, and returns their signature and a function that emits LLVM IR.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64
LANES = 16
"""The number of 32-bit values in one vector."""

kernel = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
"""Decorator that compiles a function with numba, caches the machine code on disk and releases the GIL."""

inlined = numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Decorator for a function that only kernels call. It is inlined, so that its vectors stay in registers."""


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Allocate an array of zeros that is aligned to a cache line, so that no vector straddles two lines."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + VECTOR_BYTES, np.uint8)
    offset = -buffer.ctypes.data % VECTOR_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


class Vector(types.Type):
    """The numba type of a vector: as many values of the numba scalar type `dtype` as fill `VECTOR_BYTES`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells numba to represent a `Vector` as one LLVM vector value."""

    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit a pointer to the vector that starts `offset` elements into `array`."""
    data_pointer = context.make_array(array_type)(context, builder, array).data
    llvm_type = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data_pointer, [offset]), llvm_type.as_pointer())


def _emit_splat(context: Any, builder: Any, vector_type: Vector, scalar: Any) -> Any:
    """Emit a vector with `scalar` in every lane: insert it into lane 0, then shuffle lane 0 into all lanes."""
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    in_first_lane = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    zero_indices = ir.Constant(ir.VectorType(ir.IntType(32), vector_type.lane_count), None)
    return builder.shuffle_vector(in_first_lane, undefined, zero_indices)


def _emit_llvm_call(builder: Any, name: str, vector_type: Vector, args: Any) -> Any:
    """Emit a call of the floating-point LLVM intrinsic `name`, such as "floor", on vectors."""
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{vector_type.lane_count}f{vector_type.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), args)


def _emit_comparison(builder: Any, vector_type: Vector, comparison: str, args: Any) -> Any:
    """Emit a lane-wise `comparison`, such as "<", of two vectors. A lane with NaN compares as false."""
    compare = builder.fcmp_ordered if isinstance(vector_type.dtype, types.Float) else builder.icmp_signed
    return compare(comparison, *args)


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load the vector that starts `offset` elements into `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), generate_code


@inlined
def load_row(rows: np.ndarray, row: int) -> Any:
    """Load one row of an array of shape (n_rows, LANES) as a vector."""
    return load(rows, row * LANES)


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` into `array`, starting at element `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array_value, offset_value, vector_value = args
        builder.store(vector_value, _emit_vector_pointer(context, builder, array, array_value, offset_value), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate_code


@intrinsic
def broadcast(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return a vector with element `offset` of `array` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array_value, offset_value = args
        data_pointer = context.make_array(array)(context, builder, array_value).data
        element = builder.load(builder.gep(data_pointer, [offset_value]))
        return _emit_splat(context, builder, signature.return_type, element)

    return Vector(array.dtype)(array, types.intp), generate_code


@intrinsic
def splat(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_splat(context, builder, signature.return_type, *args)

    return Vector(scalar)(scalar), generate_code


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` for float vectors, as a fused multiply-add where the processor has one."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_llvm_call(builder, "fmuladd", a, args)

    return a(a, a, a), generate_code


@intrinsic
def fractional_part(typing_context: Any, a: Any) -> Any:
    """Return the fractional part of each lane, `a - floor(a)`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fsub(args[0], _emit_llvm_call(builder, "floor", a, args))

    return a(a), generate_code


@intrinsic
def multiply_add_pairs(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a0 * b0 + a1 * b1 + c`, where each int32 lane of `a` and `b` packs two int16 values.

    On x86, LLVM compiles this pattern to the `pmaddwd` instruction.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *factors, addend = args
        int16_type = ir.VectorType(ir.IntType(16), 2 * LANES)
        int32_type = ir.VectorType(ir.IntType(32), 2 * LANES)
        widened = [builder.sext(builder.bitcast(factor, int16_type), int32_type) for factor in factors]
        products = builder.mul(*widened)
        even_indices = ir.Constant(addend.type, list(range(0, 2 * LANES, 2)))
        odd_indices = ir.Constant(addend.type, list(range(1, 2 * LANES, 2)))
        even_products = builder.shuffle_vector(products, products, even_indices)
        odd_products = builder.shuffle_vector(products, products, odd_indices)
        return builder.add(builder.add(even_products, odd_products), addend)

    return a(a, a, a), generate_code


@intrinsic
def minimum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum. Where either lane is NaN, the result is the lane of `b`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_emit_comparison(builder, a, "<", args), *args)

    return a(a, a), generate_code


@intrinsic
def mask_less_equal(typing_context: Any, a: Any, b: Any) -> Any:
    """Return an integer bit mask whose bit `i` is set where `a[i] <= b[i]`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(_emit_comparison(builder, a, "<=", args), ir.IntType(a.lane_count))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(a, a), generate_code


def _overload_operator(operation: Any, instruction: str) -> None:
    """Make a binary Python operator work on two vectors of the same type.

    Args:
        operation: A function of the `operator` module.
        instruction: The LLVM instruction for integers. The one for floats has the prefix "f".
    """

    @intrinsic
    def apply_instruction(typing_context: Any, a: Any, b: Any) -> Any:
        method_name = f"f{instruction}" if isinstance(a.dtype, types.Float) else instruction

        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, method_name)(*args)

        return a(a, a), generate_code

    @overload(operation)
    def select_implementation(a: Any, b: Any) -> Any:
        def apply_to_vectors(a: Any, b: Any) -> Any:
            return apply_instruction(a, b)

        return apply_to_vectors if isinstance(a, Vector) and a == b else None


_overload_operator(operator.add, "add")
_overload_operator(operator.sub, "sub")
_overload_operator(operator.mul, "mul")
_overload_operator(operator.truediv, "div")
