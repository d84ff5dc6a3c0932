"""Vectorized lookups in small tables, with AVX-512 or AVX2 shuffles, or else with one scalar load per lane.

One shuffle instruction indexes a register-sized block of the table, and the indices' upper bits select among the
blocks. The cost is therefore proportional to `index_bound`, which every index must be below. Indices aren't checked.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from brinkbot._simd.vectors import call_llvm, get_element_pointer, shuffle

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
BYTE_LANES = 64 if "+avx512vbmi" in FEATURES else 32
_I32 = ir.IntType(32)
# The table sizes that have a shuffle implementation. A larger `index_bound` falls back to scalar loads.
_BYTE_TABLE_SIZES = (
    (128, 256) if BYTE_LANES == 64 else (16, 32, 48, 64, 96, 128, 192, 256) if "+avx2" in FEATURES else ()
)
_WORD_TABLE_SIZES = (16, 64, 256) if "+avx512f" in FEATURES else (16, 32) if "+avx2" in FEATURES else ()


@intrinsic
def lookup_bytes(typing_context: Any, table: Any, offset: Any, index_bound: Any, indices: Any) -> Any:
    """Return `table[offset + indices]` for `BYTE_LANES` `indices` below `index_bound`.

    256 bytes must be readable from `table[offset]`.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = get_element_pointer(context, builder, signature, args, ir.IntType(8))
        return _emit_lookup(builder, data, args[3], args[2], _BYTE_TABLE_SIZES, _emit_byte_shuffles)

    return indices(table, types.intp, types.intp, indices), codegen


@intrinsic
def copy_byte_table(typing_context: Any, table: Any, offset: Any) -> Any:
    """Return a copy on the stack of the 256 bytes from `table[offset]`, as an array of the same type as `table`.

    No store can alias the copy, so a loop with `lookup_bytes` keeps the part that it reads in registers.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = get_element_pointer(context, builder, signature, args, ir.IntType(8))
        memory = cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(8), 256))
        cgutils.raw_memcpy(builder, memory, source, cgutils.intp_t(256), 1)
        copy = context.make_array(table)(context, builder, args[0])
        copy.data = builder.bitcast(memory, copy.data.type)
        return copy._getvalue()

    return table(table, types.intp), codegen


@intrinsic
def lookup_words(typing_context: Any, table: Any, index_bound: Any, indices: Any) -> Any:
    """Return `table[indices]` for `indices` below `index_bound`. `table` has 16 or 256 contiguous 32-bit words."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(table)(context, builder, args[0]).data
        table_sizes = _WORD_TABLE_SIZES if indices.count > 1 else ()
        return _emit_lookup(builder, data, args[2], args[1], table_sizes, _emit_word_permutes)

    return indices(table, types.intp, indices), codegen


def _emit_lookup(
    builder: Any, data: Any, indices: Any, index_bound: Any, table_sizes: Sequence[int], emit: Callable[..., Any]
) -> Any:
    """Emit `data[indices]`, branching to the code from `emit` for the smallest `table_sizes` item ≥ `index_bound`."""
    if not table_sizes:
        return _emit_scalar_loads(builder, data, indices)
    size = table_sizes[0]
    result = cgutils.alloca_once(builder, indices.type)
    with builder.if_else(builder.icmp_signed("<=", index_bound, index_bound.type(size))) as (then_block, else_block):
        with then_block:
            builder.store(emit(builder, data, indices, size), result)
        with else_block:
            builder.store(_emit_lookup(builder, data, indices, index_bound, table_sizes[1:], emit), result)
    return builder.load(result)


def _emit_scalar_loads(builder: Any, data: Any, indices: Any) -> Any:
    """Emit `data[indices]` as one load per lane."""
    result = indices
    for lane in map(_I32, range(indices.type.count)):
        index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
        result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
    return result


def _load_block(builder: Any, data: Any, start: int, count: int) -> Any:
    """Emit an unaligned vector load of `count` elements from `data[start]`."""
    vector_type = ir.VectorType(data.type.pointee, count)
    return builder.load(builder.bitcast(builder.gep(data, [_I32(start)]), vector_type.as_pointer()), align=1)


def _emit_byte_shuffles(builder: Any, data: Any, indices: Any, size: int, start: int = 0) -> Any:
    """Emit a lookup of `indices` in the `size` bytes from `data[start]`."""
    vector_type = indices.type
    load_block = functools.partial(_load_block, builder, data)
    if size == 128 and BYTE_LANES == 64:
        name = "llvm.x86.avx512.vpermi2var.qi.512"
        return call_llvm(builder, name, load_block(start, 64), indices, load_block(start + 64, 64))
    if size == 16:  # pshufb returns 0 for an index whose top bit is set.
        offsets = indices if start < 128 else builder.and_(indices, vector_type([127] * 32))
        block = shuffle(builder, load_block(start, 16), [*range(16)] * 2)
        return call_llvm(builder, "llvm.x86.avx2.pshuf.b", block, offsets)
    # The highest index bit selects the half. It is moved to the sign bit by a 16-bit shift, as x86 has none for bytes.
    bit = (size - 1).bit_length() - 1
    pairs = builder.bitcast(indices, ir.VectorType(ir.IntType(16), vector_type.count // 2))
    shifted = builder.bitcast(builder.shl(pairs, pairs.type([7 - bit] * pairs.type.count)), vector_type)
    upper = _emit_byte_shuffles(builder, data, indices, size - (1 << bit), start + (1 << bit))
    lower = _emit_byte_shuffles(builder, data, indices, 1 << bit, start)
    return builder.select(builder.icmp_signed("<", shifted, vector_type(None)), upper, lower)


def _emit_word_permutes(builder: Any, data: Any, indices: Any, size: int) -> Any:
    """Emit a lookup of `indices` in the first `size` words of `data`, for one register of indices at a time."""
    lane_count = indices.type.count
    register_lanes = 16 if "+avx512f" in FEATURES else 8
    register_type = ir.VectorType(_I32, register_lanes)
    load_block = functools.partial(_load_block, builder, data, count=register_lanes)

    def emit_permutes(register: Any, start: int, size: int) -> Any:
        if size == register_lanes:
            name = "llvm.x86.avx2.permd" if register_lanes == 8 else "llvm.x86.avx512.permvar.si.512"
            return call_llvm(builder, name, load_block(start), register)
        if size == 32 and register_lanes == 16:
            name = "llvm.x86.avx512.vpermi2var.d.512"
            return call_llvm(builder, name, load_block(start), register, load_block(start + 16))
        half = size // 2
        selector_bits = builder.and_(register, register_type([half] * register_lanes))
        is_upper = builder.icmp_unsigned("!=", selector_bits, register_type(None))
        upper = emit_permutes(register, start + half, half)
        return builder.select(is_upper, upper, emit_permutes(register, start, half))

    results = []
    for first_lane in range(0, lane_count, register_lanes):
        lanes = [(first_lane + offset) % lane_count for offset in range(register_lanes)]
        results.append(emit_permutes(shuffle(builder, indices, lanes), 0, size))
    return builder.shuffle_vector(results[0], results[-1], ir.Constant(indices.type, [*range(lane_count)]))
