"""Support for `NUMBA_DISABLE_JIT=1`, under which users' methods run as Python and so can be debugged.

brinkbot's SIMD code has no Python equivalent, so it stays compiled. Compiled code passes the arguments of a user's
method as 64-bit words to a Python callback, which decodes them as views of the same memory and calls the method.
"""

import contextlib
import ctypes
import itertools
import struct
import types as python_types
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from brinkbot.core.errors import InputError

IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)

_STRING_ENCODINGS = {1: "latin-1", 2: "utf-16", 4: "utf-32"}  # By bytes per character
_callbacks: list[Callable[[int], Any]] = []  # Compiled code holds their addresses, so they must stay alive.


@contextlib.contextmanager
def enable_jit() -> Iterator[None]:
    """Suspend `NUMBA_DISABLE_JIT` while brinkbot's code is compiled, since numba's own overloads need the JIT."""
    with global_compiler_lock:
        previous_setting = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = 0
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = previous_setting


def create_python_caller(function: Callable[..., Any], return_type: Any) -> Any:
    """Return an intrinsic that calls `function` in the interpreter, and converts its result to `return_type`."""

    @intrinsic
    def call_python(typing_context: Any, *argument_types: Any) -> Any:
        tuple_type = types.StarArgTuple(argument_types)

        def call_function(address: int) -> Any:
            words = (ctypes.c_int64.from_address(address + 8 * index).value for index in itertools.count())
            with np.errstate(all="ignore"):  # Compiled code overflows and divides by zero without a warning.
                return function(*_decode_value(tuple_type, words))

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = cgutils.pack_array(builder, list(_encode_value(context, builder, tuple_type, args[0])))
            return _emit_callback(context, builder, call_function, words, return_type)

        return return_type(tuple_type), codegen

    return call_python


def _emit_callback(context: Any, builder: Any, callback: Callable[[int], Any], words: Any, return_type: Any) -> Any:
    """Emit a call of `callback` with the address of `words`, with a result of `return_type`. Exceptions propagate."""
    _callbacks.append(callback)
    python_api = context.get_python_api(builder)
    gil_state = python_api.gil_ensure()
    address = builder.ptrtoint(cgutils.alloca_once_value(builder, words), cgutils.intp_t)
    argument = python_api.long_from_ssize_t(address)
    callback_pointer = context.add_dynamic_addr(builder, id(callback), info="Python callback")
    result_object = python_api.call_function_objargs(callback_pointer, [argument])
    python_api.decref(argument)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result_object)):
        python_api.gil_release(gil_state)
        context.call_conv.return_exc(builder)
    result = python_api.to_native_value(return_type, result_object).value
    python_api.decref(result_object)
    python_api.gil_release(gil_state)
    return result


def _encode_value(context: Any, builder: Any, numba_type: Any, value: Any) -> Iterator[Any]:
    """Yield the LLVM `value` of `numba_type` as 64-bit words, in the order in which `_decode_value` reads them."""
    word_type = context.get_value_type(types.int64)
    if isinstance(numba_type, types.BaseTuple):
        for index, field_type in enumerate(numba_type):
            yield from _encode_value(context, builder, field_type, builder.extract_value(value, index))
    elif isinstance(numba_type, types.Array):
        array = context.make_array(numba_type)(context, builder, value)
        yield builder.ptrtoint(array.data, word_type)
        yield from cgutils.unpack_tuple(builder, array.shape)
        yield from cgutils.unpack_tuple(builder, array.strides)
    elif isinstance(numba_type, types.Record):
        yield builder.ptrtoint(value, word_type)
    elif isinstance(numba_type, types.UnicodeType):
        string = context.make_helper(builder, numba_type, value)
        yield from (builder.ptrtoint(string.data, word_type), string.length, builder.zext(string.kind, word_type))
    elif isinstance(numba_type, types.Float):
        yield builder.bitcast(context.cast(builder, value, numba_type, types.float64), word_type)
    elif isinstance(numba_type, types.Integer | types.Boolean):
        yield context.cast(builder, value, numba_type, types.int64)
    elif numba_type != types.none:
        raise InputError(
            f"with NUMBA_DISABLE_JIT set, a NamedTuple can't have a field of type {numba_type}; expected real numbers, "
            "strings, arrays, tuples or None"
        )


def _decode_value(numba_type: Any, words: Iterator[int]) -> Any:
    """Return the Python value of `numba_type` that the next `words` encode. Arrays and records are views."""
    if isinstance(numba_type, types.BaseTuple):
        fields = [_decode_value(field_type, words) for field_type in numba_type]
        return tuple.__new__(getattr(numba_type, "instance_class", tuple), fields)
    if isinstance(numba_type, types.Array):
        address = next(words)
        shape = tuple(itertools.islice(words, numba_type.ndim))
        strides = tuple(itertools.islice(words, numba_type.ndim))
        return _create_array_view(numba_type.dtype, address, shape, strides, is_read_only=not numba_type.mutable)
    if isinstance(numba_type, types.Record):
        return _RecordView(_create_array_view(numba_type, next(words), (), (), is_read_only=False)[...])
    if isinstance(numba_type, types.UnicodeType):
        address, length, character_bytes = itertools.islice(words, 3)
        return ctypes.string_at(address, length * character_bytes).decode(_STRING_ENCODINGS[character_bytes])
    if isinstance(numba_type, types.Float):
        return np.float64(struct.unpack("d", struct.pack("q", next(words)))[0])
    if numba_type == types.none:
        return None
    return _promote_value(np.int64(next(words)).astype(as_dtype(types.unliteral(numba_type))))


def _create_array_view(
    element_type: Any, address: int, shape: tuple[int, ...], strides: tuple[int, ...], *, is_read_only: bool
) -> np.ndarray:
    """Return a view of the memory at `address`, with the numba `element_type`, `shape` and `strides` in bytes."""
    dtype = as_dtype(element_type)
    interface = {"data": (address, is_read_only), "shape": shape, "strides": strides, "typestr": f"V{dtype.itemsize}"}
    memory = python_types.SimpleNamespace(__array_interface__=interface | {"version": 3})
    return np.asarray(memory).view(dtype).view(_PromotingArrayView)


def _promote_value(value: Any) -> Any:
    """Convert the NumPy `value` to match the arithmetic of compiled code, which widens small integers."""
    if isinstance(value, np.void):
        return _RecordView(value)
    if isinstance(value, np.ndarray):
        return value.view(_PromotingArrayView)
    if isinstance(value, np.integer | np.bool_) and not isinstance(value, np.uint64):
        return value.item()
    return value


class _PromotingArrayView(np.ndarray):
    """An array with the semantics of compiled code: elements are promoted when read, and wrap around when written."""

    def __getitem__(self, index: Any) -> Any:
        return _promote_value(np.asarray(self)[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[index] = np.asarray(value._record if isinstance(value, _RecordView) else value)

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"the array has no attribute or field {name!r}")
        return self[name]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _promote_value(np.asarray(array)[()])


class _RecordView:
    """An element of a structured array whose fields are attributes, including those that NumPy reserves (`size`)."""

    _record: np.ndarray  # A zero-dimensional view

    def __init__(self, record: Any) -> None:
        vars(self)["_record"] = np.asarray(record)

    def _get_field_view(self, name: str) -> np.ndarray:
        if name not in self.__dir__():
            raise AttributeError(f"the record has no field {name!r}; expected one of {', '.join(dir(self))}")
        return self._record[name]

    def __getattr__(self, name: str) -> Any:
        return _promote_value(self._get_field_view(name)[()])

    def __setattr__(self, name: str, value: Any) -> None:
        self._get_field_view(name)[...] = np.asarray(value)

    __getitem__ = __getattr__
    __setitem__ = __setattr__

    def __dir__(self) -> tuple[str, ...]:
        return self._record.dtype.names or ()

    def __repr__(self) -> str:
        fields = (f"{name}={self._record[name]}" for name in self.__dir__())
        return f"Record({', '.join(fields)})"
