"""Vectors of records, whose fields compiled code reads and writes as SIMD vectors.

A branch-free function that is written for one record therefore processes several records at once.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from brinkbot._simd.vectors import VectorType

RECORD_VECTOR_WIDTH = 4


class _RecordVectorType(types.Type):
    """The numba type of `RECORD_VECTOR_WIDTH` pointers to records of `record_type`."""

    def __init__(self, record_type: Any) -> None:
        self.record_type = record_type
        super().__init__(f"RecordVector({record_type})")

    def get_field_type(self, name: str) -> VectorType:
        """Return the vector type that holds the field `name` of every record."""
        return VectorType(self.record_type.typeof(name), RECORD_VECTOR_WIDTH)


@register_model(_RecordVectorType)
class _RecordVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _RecordVectorType) -> None:
        pointer_type = manager.lookup(numba_type.record_type).get_value_type()
        super().__init__(manager, numba_type, ir.ArrayType(pointer_type, RECORD_VECTOR_WIDTH))


@infer_getattr
class _RecordVectorFieldTemplate(AttributeTemplate):
    key = _RecordVectorType

    def generic_resolve(self, numba_type: _RecordVectorType, name: str) -> Any:
        return numba_type.get_field_type(name)


def _get_field_pointers(context: Any, builder: Any, numba_type: Any, records: Any, name: str) -> list[Any]:
    """Return a pointer to the field `name` of each of `records`."""
    offset = numba_type.record_type.offset(name)
    field_type = context.get_data_type(numba_type.record_type.typeof(name))
    return [
        cgutils.get_record_member(builder, builder.extract_value(records, lane), offset, field_type)
        for lane in range(RECORD_VECTOR_WIDTH)
    ]


@lower_getattr_generic(_RecordVectorType)
def _gather_field(context: Any, builder: Any, numba_type: _RecordVectorType, records: Any, name: str) -> Any:
    """Emit loads of the field `name` of `records` into one vector."""
    values = context.get_constant_null(numba_type.get_field_type(name))
    for lane, pointer in enumerate(_get_field_pointers(context, builder, numba_type, records, name)):
        values = builder.insert_element(values, builder.load(pointer), cgutils.int32_t(lane))
    return values


@lower_setattr_generic(_RecordVectorType)
def _scatter_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    """Emit stores of the vector or scalar `args[1]` to the field `name` of the records `args[0]`."""
    numba_type, value_type = signature.args
    values = context.cast(builder, args[1], value_type, numba_type.get_field_type(name))
    for lane, pointer in enumerate(_get_field_pointers(context, builder, numba_type, args[0], name)):
        builder.store(builder.extract_element(values, cgutils.int32_t(lane)), pointer)


@intrinsic
def gather_records(typing_context: Any, records: Any, start: Any) -> Any:
    """Return `RECORD_VECTOR_WIDTH` elements of `records` from index `start`, with out-of-range indices clamped."""
    result_type = _RecordVectorType(records.dtype)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(records)(context, builder, args[0])
        pointers = context.get_constant_null(result_type)
        last_index = builder.sub(array.nitems, args[1].type(1))
        for lane in range(RECORD_VECTOR_WIDTH):
            index = builder.add(args[1], args[1].type(lane))
            index = builder.select(builder.icmp_signed("<", index, last_index), index, last_index)
            pointer = cgutils.get_item_pointer(context, builder, records, array, [index])
            pointers = builder.insert_value(pointers, pointer, lane)
        return pointers

    return result_type(records, types.intp), codegen
