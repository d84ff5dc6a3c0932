"""Portable SIMD vectors for compiled code, of floats, 32-bit words or bytes. The default size is 32 bytes.

Vectors support the usual operators, `min`, `max`, `abs` and `math.sqrt`, and a scalar operand is broadcast. A function
that is written for scalars therefore also accepts vectors. No function in this module checks bounds.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import populate_array

Vector = Any  # Vectors exist only in compiled code.
_BinaryEmitter = Callable[[Any, Any, Any], Any]  # Takes an LLVM builder and two operands, and returns the result.

_I32 = ir.IntType(32)
_CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return a zeroed array of `shape` and `dtype` that is aligned to a cache line, to avoid split loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE_BYTES :][:size].view(dtype).reshape(shape)


class VectorType(types.Type):
    """The numba type of a vector with `count` lanes of `dtype`. By default, `count` fills 256 bits."""

    def __init__(self, dtype: Any, count: int = 0) -> None:
        self.dtype = dtype
        self.count = count or 256 // dtype.bitwidth
        self.padded_count = 1 << (self.count - 1).bit_length()  # LLVM scalarizes sizes that aren't powers of two.
        super().__init__(f"Vector({dtype}, {self.count})")

    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.padded_count))


def shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Emit a vector that consists of the lanes of `vector` with the indices `lanes`."""
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, whose result has the type of the first of `args`."""
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def get_element_pointer(context: Any, builder: Any, signature: Any, args: Any, pointee_type: Any) -> Any:
    """Emit the address of flat index `args[1]` in the array `args[0]`, as a pointer to the LLVM `pointee_type`."""
    data = _get_data_pointer(context, builder, signature.args[0], args[0])
    return builder.bitcast(builder.gep(data, [args[1]]), pointee_type.as_pointer())


def _resize_vector(builder: Any, vector: Any, count: int) -> Any:
    """Emit `vector` truncated or zero-padded to `count` lanes."""
    if count == vector.type.count:
        return vector
    lanes = [min(lane, vector.type.count) for lane in range(count)]
    return builder.shuffle_vector(vector, vector.type(None), ir.Constant(ir.VectorType(_I32, count), lanes))


@lower_cast(types.Number, VectorType)
def _broadcast_scalar(context: Any, builder: Any, scalar_type: Any, vector_type: VectorType, value: Any) -> Any:
    zeros = ir.Constant(context.get_value_type(vector_type), None)
    vector = builder.insert_element(zeros, context.cast(builder, value, scalar_type, vector_type.dtype), _I32(0))
    return shuffle(builder, vector, [0] * vector_type.padded_count)


def _register_binary_function(
    function: Any, emit_float: _BinaryEmitter | None, emit_integer: _BinaryEmitter | None, *, is_predicate: bool = False
) -> None:
    """Overload `function` for vectors with `emit_float` and `emit_integer`. `is_predicate` selects a mask result."""

    def infer_signature(left: Any, right: Any) -> Any:
        for operand_type in (left, right):
            if isinstance(operand_type, VectorType):
                result_type = VectorType(types.boolean, operand_type.count) if is_predicate else operand_type
                return result_type(operand_type, operand_type)
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = emit_float if isinstance(signature.args[0].dtype, types.Float) else emit_integer
        assert emit, f"{function.__name__} isn't implemented for {signature.args[0]}"
        return emit(builder, *args)

    type_callable(function)(lambda context: infer_signature)
    lower_builtin(function, VectorType, VectorType)(codegen)


def _register_comparison(function: Any, symbol: str) -> None:
    """Overload `function` for vectors as the LLVM comparison `symbol`. Integers are compared as unsigned."""
    _register_binary_function(
        function,
        lambda builder, left, right: builder.fcmp_ordered(symbol, left, right),
        lambda builder, left, right: builder.icmp_unsigned(symbol, left, right),
        is_predicate=True,
    )


def _register_extremum(function: Any, symbol: str) -> None:
    """Overload `function` for float vectors to return `right` where `right symbol left` holds, and else `left`."""
    _register_binary_function(
        function,
        lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, right, left), right, left),
        None,
    )


def _register_unary_function(function: Any, emit: Callable[[Any, Any], Any]) -> None:
    """Overload `function` for vectors with `emit`, which takes an LLVM builder and the operand."""
    type_callable(function)(lambda context: lambda value: value if isinstance(value, VectorType) else None)
    lower_builtin(function, VectorType)(lambda context, builder, signature, args: emit(builder, *args))


def _create_float_emitter(name: str) -> Callable[..., Any]:
    """Return a function that emits the overload of the LLVM intrinsic `name` for its float vector operands."""

    def emit_call(builder: Any, *args: Any) -> Any:
        vector_type = args[0].type
        return call_llvm(builder, f"{name}.v{vector_type.count}{vector_type.element.intrinsic_name}", *args)

    return emit_call


_register_binary_function(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_register_binary_function(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_register_binary_function(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_register_binary_function(operator.truediv, ir.IRBuilder.fdiv, None)
_register_binary_function(operator.and_, None, ir.IRBuilder.and_)
_register_binary_function(operator.or_, None, ir.IRBuilder.or_)
_register_binary_function(operator.xor, None, ir.IRBuilder.xor)
_register_binary_function(operator.rshift, None, ir.IRBuilder.lshr)
_register_binary_function(operator.lshift, None, ir.IRBuilder.shl)
_register_binary_function(math.copysign, _create_float_emitter("llvm.copysign"), None)
_register_extremum(min, "<")
_register_extremum(max, ">")
_register_comparison(operator.lt, "<")
_register_comparison(operator.gt, ">")
_register_comparison(operator.eq, "==")
_register_unary_function(abs, _create_float_emitter("llvm.fabs"))
_register_unary_function(math.sqrt, _create_float_emitter("llvm.sqrt"))
_register_unary_function(np.floor, _create_float_emitter("llvm.floor"))
_register_unary_function(operator.neg, ir.IRBuilder.fneg)


@intrinsic
def load_vector(typing_context: Any, array: Any, start: Any) -> Any:
    """Load a 32-byte vector from the contiguous `array` at the flat index `start`."""
    return VectorType(array.dtype)(array, types.intp), _emit_load


@intrinsic
def load_lanes_like(typing_context: Any, array: Any, start: Any, prototype: Any) -> Any:
    """Load as many lanes as the vector `prototype` has from the contiguous `array` at the flat index `start`."""
    return VectorType(array.dtype, prototype.count)(array, types.intp, prototype), _emit_load


@intrinsic
def load_lanes(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    """Load `count` lanes from the contiguous `array` at the flat index `start`. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    return VectorType(array.dtype, count.literal_value)(array, types.intp, count), _emit_load


@intrinsic
def load_field(typing_context: Any, field: Any) -> Any:
    """Load all elements of `field`, a one-dimensional array field of a record."""
    vector_type = VectorType(field.dtype, field.shape[0])

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_load(context, builder, signature, (args[0], _I32(0)))

    return vector_type(field), codegen


@intrinsic
def fill_field(typing_context: Any, field: Any, value: Any) -> Any:
    """Set all elements of `field`, a one-dimensional array field of a record, to the scalar `value`."""
    vector_type = VectorType(field.dtype, field.shape[0])

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _emit_store(context, builder, types.void(field, types.intp, vector_type), (args[0], _I32(0), args[1]))

    return types.void(field, vector_type), codegen


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit an unaligned load of the vector that `signature` returns, with zeros in its padding lanes."""
    vector_type = signature.return_type
    element_type, padded_count = context.get_value_type(vector_type.dtype), vector_type.padded_count
    data = get_element_pointer(context, builder, signature, args, element_type)
    alignment = context.get_abi_sizeof(element_type)
    vector = context.get_constant_null(vector_type)
    for lanes in _split_lanes(vector_type.count):
        pointer = builder.gep(data, [_I32(lanes.start)])
        part = builder.load(
            builder.bitcast(pointer, ir.VectorType(element_type, len(lanes)).as_pointer()), align=alignment
        )
        indices = [padded_count + lane - lanes.start if lane in lanes else lane for lane in range(padded_count)]
        mask = ir.Constant(ir.VectorType(_I32, padded_count), indices)
        vector = builder.shuffle_vector(vector, _resize_vector(builder, part, padded_count), mask)
    return vector


def _split_lanes(count: int) -> Iterator[range]:
    """Divide `count` lanes into ranges whose lengths are powers of two. LLVM loads and stores other sizes by lane."""
    start = 0
    while start < count:
        length = 1 << (count - start).bit_length() - 1
        yield range(start, start + length)
        start += length


@intrinsic
def get_column_vectors(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    """Return a view of `array[:, start : start + count]` with one vector per row. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    view_type = types.Array(VectorType(array.dtype, count.literal_value), 1, "A", aligned=False)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_array(array)(context, builder, args[0])
        view = context.make_array(view_type)(context, builder)
        data = get_element_pointer(context, builder, signature, args, context.get_value_type(view_type.dtype))
        shape = [builder.extract_value(table.shape, 0)]
        strides = [builder.extract_value(table.strides, 0)]
        populate_array(view, data, shape, strides, array.dtype.bitwidth // 8 * count.literal_value, meminfo=None)
        return view._getvalue()

    return view_type(array, types.intp, count), codegen


@intrinsic
def get_flat_slice(typing_context: Any, array: Any, start: Any, stop: Any) -> Any:
    """Return the view `array.ravel()[start:stop]` of the contiguous `array`."""
    view_type = array.copy(ndim=1)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = context.make_array(view_type)(context, builder)
        data = builder.gep(_get_data_pointer(context, builder, array, args[0]), [args[1]])
        item_size = context.get_constant(types.intp, context.get_abi_sizeof(data.type.pointee))
        populate_array(view, data, [builder.sub(args[2], args[1])], [item_size], item_size, meminfo=None)
        return view._getvalue()

    return view_type(array, types.intp, types.intp), codegen


@intrinsic
def extract_lane(typing_context: Any, vector: Any, index: Any) -> Any:
    """Return lane `index` of `vector`."""
    return vector.dtype(vector, types.intp), lambda context, builder, signature, args: builder.extract_element(*args)


@intrinsic
def create_zero_vector(typing_context: Any, count: Any) -> Any:
    """Return a vector of `count` uint32 zeros. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    vector_type = VectorType(types.uint32, count.literal_value)
    return vector_type(count), lambda context, builder, signature, args: context.get_constant_null(vector_type)


@intrinsic
def store_vector(typing_context: Any, array: Any, start: Any, values: Any) -> Any:
    """Store the vector `values` in the contiguous `array` at the flat index `start`. A scalar fills 32 bytes."""
    return types.void(array, types.intp, VectorType(array.dtype, getattr(values, "count", 0))), _emit_store


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    """Emit an unaligned store of the vector `args[2]`, without its padding lanes."""
    data = get_element_pointer(context, builder, signature, args, args[2].type.element)
    alignment = context.get_abi_sizeof(args[2].type.element)
    for lanes in _split_lanes(signature.args[2].count):
        part = shuffle(builder, args[2], list(lanes))
        builder.store(
            part, builder.bitcast(builder.gep(data, [_I32(lanes.start)]), part.type.as_pointer()), align=alignment
        )


@intrinsic
def where(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true if condition else if_false` without a branch, for scalars or for each lane."""
    result_type = if_false if isinstance(if_false, VectorType) else if_true
    if isinstance(condition, VectorType) and not isinstance(result_type, VectorType):
        result_type = VectorType(types.unliteral(result_type), condition.count)
    signature = result_type(condition, result_type, result_type)
    return signature, lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def movemask(typing_context: Any, mask: Any) -> Any:
    """Return an integer whose bit i is lane i of the Boolean vector `mask`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.zext(builder.bitcast(args[0], ir.IntType(mask.padded_count)), ir.IntType(64))
        return builder.and_(bits, bits.type(2**mask.count - 1))

    return types.int64(mask), codegen


@intrinsic
def to_floats(typing_context: Any, words: Any) -> Any:
    """Convert the vector `words`, interpreted as signed integers, to float32."""
    result_type = VectorType(types.float32, words.count)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(result_type))

    return result_type(words), codegen


@intrinsic
def reinterpret(typing_context: Any, vector: Any) -> Any:
    """Bit-cast `vector` from float32 to uint32, or from uint32 to float32."""
    result_type = VectorType(types.uint32 if vector.dtype == types.float32 else types.float32, vector.count)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result_type))

    return result_type(vector), codegen


@intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of the integer `bits`, or 64 if `bits` is 0."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def reduce_max(typing_context: Any, vector: Any) -> Any:
    """Return the maximum of the non-negative float32 `vector`. Lanes are compared as unsigned integers."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words_type = ir.VectorType(_I32, vector.padded_count)
        padded = _resize_vector(builder, _resize_vector(builder, args[0], vector.count), vector.padded_count)
        name = f"llvm.vector.reduce.umax.v{vector.padded_count}i32"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_I32, [words_type]), name)
        return builder.bitcast(builder.call(function, [builder.bitcast(padded, words_type)]), ir.FloatType())

    return types.float32(vector), codegen


@intrinsic
def store_bits(typing_context: Any, words: Any, start: Any, mask: Any) -> Any:
    """Store one bit per lane of the Boolean vector `mask` in the contiguous array `words` at the flat index `start`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, word_bytes = builder.bitcast(args[2], ir.IntType(mask.count)), words.dtype.bitwidth // 8
        builder.store(bits, get_element_pointer(context, builder, signature, args, bits.type), align=word_bytes)

    return types.void(words, types.intp, mask), codegen


@intrinsic
def copy_array(typing_context: Any, source: Any, target: Any) -> Any:
    """Copy the array `source` to the start of `target`. Both must be contiguous and of one dtype, and may overlap."""
    if not (source.layout == target.layout == "C" and source.dtype == target.dtype):
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(source)(context, builder, args[0])
        destination = _get_data_pointer(context, builder, target, args[1])
        cgutils.raw_memmove(builder, destination, array.data, array.nitems, array.itemsize)

    return types.void(source, target), codegen
