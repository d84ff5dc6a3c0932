"""Calls to a named tuple's compiled methods through function pointers.

The caller's code doesn't depend on the tuple's type. Each controller type and each task is therefore compiled once,
instead of once per pair.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from brinkbot._jit.decorators import OVERLOAD_OPTIONS, jit, jit_in_module, jit_inline
from brinkbot._simd.vectors import allocate_aligned

_BUFFER_BYTES = 8192  # The capacity for a tuple's scalars and array headers
_function_addresses: dict[tuple[int, Callable[..., Any]], int] = {}  # By type hash and function
_free_buffers: list[np.ndarray] = []


class BoundFunctionPointer(NamedTuple):
    """A compiled function that takes one argument and returns an integer, bound to a named tuple in memory."""

    function_address: int
    instance_address: int

    def __call__(self, argument: Any) -> int:
        return _call_from_python(self.function_address, self.instance_address, argument)


def call_indirect(function: Any, argument: Any) -> Any:
    """Return `function(argument)`. If compiled, `function` must have the fields of `BoundFunctionPointer`."""
    return function(argument)


@overload(call_indirect, strict=False, jit_options=OVERLOAD_OPTIONS)
def _overload_call_indirect(function: Any, argument: Any) -> Any:
    return lambda function, argument: _call_address(function.function_address, function.instance_address, argument)


class CompiledObject:
    """The named tuple `value` in its native memory layout, with pointers to its methods `method_names`.

    The attribute `calls` has a `BoundFunctionPointer` per method, valid only for the lifetime of this object.
    """

    def __init__(self, value: Any, *method_names: str) -> None:
        self._method_names = method_names
        try:
            self._buffer = _free_buffers.pop()  # A prior test for emptiness would race with other threads.
        except IndexError:
            self._buffer = allocate_aligned((_BUFFER_BYTES,), np.uint8)
        self.replace(value)

    def replace(self, value: Any) -> None:
        """Overwrite the stored named tuple with `value`. `calls` changes only if the type of `value` differs."""
        self.value = value
        store_instance = _create_store_dispatcher(type(value).__module__)
        self.type_hash, self._byte_count, self._address = store_instance(value, self._buffer)
        self.calls = tuple([self.bind_function(getattr(type(value), name)) for name in self._method_names])

    def bind_function(self, function: Callable[..., Any], argument_type: Any = types.int64) -> BoundFunctionPointer:
        """Return a pointer that calls `function(self.value, argument)`, where `argument` has `argument_type`."""
        key = self.type_hash, function
        if key not in _function_addresses:
            entry_point = compile_entry_point(function, self.value, argument_type)
            _function_addresses[key] = entry_point.library.get_pointer_to_function(entry_point.fndesc.llvm_func_name)
        return BoundFunctionPointer(_function_addresses[key], self._address)

    def get_bytes(self) -> bytes:
        """Return the native representation of `value`."""
        return self._buffer[: self._byte_count].tobytes()

    def __del__(self) -> None:
        _free_buffers.append(self._buffer)


def compile_entry_point(function: Callable[..., Any], value: Any, argument_type: Any) -> Any:
    """Compile `function` for a pointer to the type of `value` and for `argument_type`, and return numba's result."""
    dispatcher = _create_entry_point_dispatcher(function, type(value).__module__)
    argument_types = types.CPointer(numba.typeof(value)), argument_type
    dispatcher.compile(argument_types)
    return dispatcher.overloads[argument_types]


@functools.cache
def _create_store_dispatcher(module: str) -> Any:
    """Return the compiled `_store_instance` for the named tuples of `module`, cached with that module's code."""
    return jit_in_module(module, _store_instance)


@functools.cache
def _create_entry_point_dispatcher(function: Callable[..., Any], module: str) -> Any:
    """Return the compiled caller of `function` for the named tuples of `module`, cached with that module's code."""
    if not hasattr(function, "_numba_type_"):
        jit_inline(function)

    def call_function(pointer: Any, argument: Any) -> int:
        return _cast_to_int64(function(_load_value(pointer), argument))

    call_function.__qualname__ = f"{function.__module__}.{function.__qualname__}.entry"  # Makes the symbol unique.
    return jit_in_module(module, call_function, forceinline=False, no_cpython_wrapper=True)


def _store_instance(value: Any, buffer: np.ndarray) -> tuple[int, int, int]:
    """Write `value` to `buffer`. Return the type hash and the size of `value`, and the address of `buffer`."""
    type_hash, byte_count = _store_value(value, buffer)
    return type_hash, byte_count, np.int64(buffer.ctypes.data)  # type: ignore[return-value]


@intrinsic
def _cast_to_int64(typing_context: Any, value: Any) -> Any:
    """Return `value` as an int64, or 0 if `value` is None."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if value == types.none:
            return context.get_constant(types.int64, 0)
        return context.cast(builder, args[0], value, types.int64)

    return types.int64(value), codegen


@intrinsic
def _store_value(typing_context: Any, value: Any, buffer: Any) -> Any:
    """Write `value` to the byte array `buffer`, and return a hash of the type of `value` and its size."""
    result_type = types.UniTuple(types.int64, 2)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = context.get_abi_sizeof(args[0].type)
        if size > _BUFFER_BYTES:
            raise ValueError(
                f"a named tuple occupies {size} bytes, expected at most {_BUFFER_BYTES}; keep its numbers in arrays"
            )
        data = context.make_array(buffer)(context, builder, args[1]).data
        builder.store(args[0], builder.bitcast(data, args[0].type.as_pointer()))
        type_hash = int.from_bytes(hashlib.blake2b(str(value).encode(), digest_size=7).digest())
        return context.get_constant_generic(builder, result_type, (type_hash, size))

    return result_type(value, buffer), codegen


@intrinsic
def _load_value(typing_context: Any, pointer: Any) -> Any:
    """Return the value that `_store_value` wrote at `pointer`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], context.get_value_type(pointer.dtype).as_pointer()))

    return pointer.dtype(pointer), codegen


@intrinsic
def _call_address(typing_context: Any, function_address: Any, instance_address: Any, argument: Any) -> Any:
    """Call the entry point at `function_address` with `instance_address` and `argument`. Exceptions propagate."""
    argument_type = argument if isinstance(argument, types.BaseTuple) else types.int64

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        argument_types = types.voidptr, argument_type
        function_type = context.call_conv.get_function_type(types.int64, argument_types)
        function = builder.inttoptr(args[0], function_type.as_pointer())
        arguments = builder.inttoptr(args[1], cgutils.voidptr_t), args[2]
        status, result = context.call_conv.call_function(builder, function, types.int64, argument_types, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64, argument_type), codegen


@jit
def _call_from_python(function_address: int, instance_address: int, argument: Any) -> int:
    return _call_address(function_address, instance_address, argument)
