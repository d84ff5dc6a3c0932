"""Transposition of matrices in square blocks of SIMD vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from brinkbot._jit.decorators import jit_inline

_BLOCK_SIZE = 8


@jit_inline
def transpose_matrix(source: np.ndarray, target: np.ndarray, row_count: int, column_count: int) -> None:
    """Write the transpose of the first `row_count` rows and `column_count` columns of `source` to `target`.

    Both arrays are contiguous and of one dtype. Their last axis is the column, and the other axes are flattened.
    """
    source_width, target_width = source.shape[-1], target.shape[-1]
    if min(row_count, column_count) < _BLOCK_SIZE:
        for column in range(column_count):
            for row in range(row_count):
                target.flat[np.uint64(column * target_width + row)] = source.flat[
                    np.uint64(row * source_width + column)
                ]
        return
    for row_start in range(0, row_count, _BLOCK_SIZE):
        row = min(row_start, row_count - _BLOCK_SIZE)  # The last two blocks may overlap.
        for column_start in range(0, column_count, _BLOCK_SIZE):
            column = min(column_start, column_count - _BLOCK_SIZE)
            _transpose_block(
                source, row * source_width + column, source_width, target, column * target_width + row, target_width
            )


@intrinsic
def _transpose_block(
    typing_context: Any, source: Any, start: Any, width: Any, target: Any, target_start: Any, target_width: Any
) -> Any:
    """Transpose the block at the flat index `start` of `source`, with rows of `width`, to the block in `target`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = ir.VectorType(context.get_data_type(source.dtype), _BLOCK_SIZE)

        def list_row_pointers(array_type: Any, array: Any, start: Any, width: Any) -> list[Any]:
            data = context.make_array(array_type)(context, builder, array).data
            offsets = (builder.add(start, builder.mul(width, width.type(row))) for row in range(_BLOCK_SIZE))
            return [builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer()) for offset in offsets]

        rows = [builder.load(pointer, align=1) for pointer in list_row_pointers(source, *args[:3])]
        for distance in (1, 2, 4):  # Each pass swaps the off-diagonal sub-blocks of this size.
            lower = [_BLOCK_SIZE + lane - distance if lane & distance else lane for lane in range(_BLOCK_SIZE)]
            masks = [ir.VectorType(ir.IntType(32), _BLOCK_SIZE)([i + shift for i in lower]) for shift in (0, distance)]
            rows = [
                builder.shuffle_vector(rows[row & ~distance], rows[row | distance], masks[bool(row & distance)])
                for row in range(_BLOCK_SIZE)
            ]
        for row, pointer in zip(rows, list_row_pointers(target, *args[3:]), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), codegen
