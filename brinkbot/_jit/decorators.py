"""The decorators that compile functions and protocols, and the intrinsics for named tuples of arrays.

Nothing uses `fastmath`, so results are the same on every CPU and an optimized path can be compared bit for bit.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, overload_method

from brinkbot._jit.cache import attach_cache, is_user_class
from brinkbot._jit.compiler import EntryPointCompiler, LinkOnlyCompiler
from brinkbot._jit.dispatchers import AlwaysCompiledDispatcher, EntryPointDispatcher, create_link_only_type
from brinkbot._jit.user_methods import compile_method

Record = Any  # An element of a structured array, whose fields compiled code accesses as attributes
to_int: Callable[[Any], int] = cast(Any, np.int64)  # In numba, `int` leaves an unsigned value unsigned.
to_index: Callable[[Any], int] = cast(Any, np.uint32)  # An unsigned index needs no check for negative values.

# Without `_nrt=False`, every call atomically updates the reference count of every array in a named tuple.
_INLINE_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False, "no_cfunc_wrapper": True}
OVERLOAD_OPTIONS = _INLINE_OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}

_protocol_methods: dict[str, Callable[..., Any]] = {}  # The methods of every `jit_protocol`, by name


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into compiled callers. `function` may neither allocate nor return arrays.

    Calls from Python remain interpreted.
    """
    vars(function)["_numba_type_"] = create_link_only_type(function, _INLINE_OPTIONS)
    return function


def jit_inline_view[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline the one-line `function` before type inference, so that `function` can return array views."""
    return cast(Function, AlwaysCompiledDispatcher(function, targetoptions={"nopython": True, "inline": "always"}))


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache `function` for calls from Python. `function` may neither allocate nor return arrays."""
    return jit_in_module(function.__module__, function)


def jit_noinline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile the large `function` as `jit` does, but without forced inlining into compiled callers."""
    return jit_in_module(function.__module__, function, forceinline=False)


def jit_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache `function` with reference counting, which allows allocating and returning arrays."""
    return jit_in_module(function.__module__, function, forceinline=False, _nrt=True)


def jit_in_module[Function: Callable[..., Any]](module: str, function: Function, **options: Any) -> Function:
    """Compile `function` as `jit` does, with additional numba `options`, and cache it with the code of `module`."""
    options = _INLINE_OPTIONS | options | {"nopython": True, "nogil": True}
    dispatcher = EntryPointDispatcher(function, targetoptions=options, pipeline_class=EntryPointCompiler)
    return cast(Function, attach_cache(dispatcher, module))


def jit_protocol[Class: type](protocol: Class) -> Class:
    """Let compiled code call and inline the methods of `protocol` on any named tuple that implements them."""
    methods = inspect.getmembers(protocol, inspect.isfunction)
    _protocol_methods.update({name: method for name, method in methods if not name.startswith("_")})
    return protocol


def mark_optional[Function: Callable[..., Any]](method: Function) -> Function:
    """Make the body of a protocol's `method` the default for named tuples that don't implement `method`."""
    vars(method)["is_optional"] = True
    return method


@infer_getattr
class _NamedTupleMethodTemplate(AttributeTemplate):
    """A typing template that resolves named tuple methods in brinkbot's functions and their user-defined callees."""

    key = numba.types.BaseNamedTuple

    def generic_resolve(self, tuple_type: Any, name: str) -> Any:
        is_internal = [frame.func_id.modname.startswith("brinkbot.") for frame in self.context.callstack]
        if name in tuple_type.fields or not any(is_internal):
            return None
        # The innermost frame is first. brinkbot calls only protocol methods, but user code may call any method.
        declaration = _protocol_methods.get(name) if is_internal[0] else getattr(tuple_type.instance_class, name, None)
        if not inspect.isfunction(declaration):
            return None
        attribute = _register_method(name, declaration)
        self.context.refresh()
        return self.context.resolve_getattr(tuple_type, attribute)


@functools.cache
def _register_method(name: str, declaration: Callable[..., Any]) -> str:
    """Overload the method `name` with the signature of `declaration`, and return the attribute name of the overload.

    The attribute name isn't an identifier, so unrelated numba code can't resolve it.
    """
    attribute = f"{name}@{id(declaration)}"

    @overload_method(numba.types.BaseNamedTuple, attribute, jit_options=OVERLOAD_OPTIONS, strict=False)
    @functools.wraps(declaration)
    def select_implementation(self: Any, *argument_types: Any) -> Any:
        method = getattr(self.instance_class, name, None)
        if not inspect.isfunction(method):
            return declaration if hasattr(declaration, "is_optional") else None
        if not is_user_class(self.instance_class):
            return method
        compiled_method = compile_method(method, declaration, (self, *argument_types), _INLINE_OPTIONS)
        return _create_forwarder(compiled_method, len(argument_types))

    return attribute


def _create_forwarder(method: Callable[..., Any], argument_count: int) -> Callable[..., Any]:
    """Return a function that passes `self` and `argument_count` arguments to `method`. numba can't forward `*args`."""
    forwarders: list[Callable[..., Any]] = [
        lambda self: method(self),
        lambda self, a: method(self, a),
        lambda self, a, b: method(self, a, b),
        lambda self, a, b, c: method(self, a, b, c),
        lambda self, a, b, c, d: method(self, a, b, c, d),
        lambda self, a, b, c, d, e: method(self, a, b, c, d, e),
        lambda self, a, b, c, d, e, f: method(self, a, b, c, d, e, f),
    ]
    return forwarders[argument_count]


@intrinsic
def get_row(typing_context: Any, arrays: Any, row: Any) -> Any:
    """Return the named tuple `arrays` with each array replaced by the view `array[row]`. Only for compiled code."""

    def get_row_type(field_type: Any) -> Any:
        if not isinstance(field_type, numba.types.Array):
            return field_type
        return field_type.copy(ndim=field_type.ndim - 1) if field_type.ndim > 1 else field_type.dtype

    result_type = numba.types.BaseTuple.from_types([*map(get_row_type, arrays)], arrays.instance_class)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = []
        for index, (row_type, field_type) in enumerate(zip(result_type, arrays, strict=True)):
            field = builder.extract_value(args[0], index)
            if row_type != field_type:
                field = context.get_function(operator.getitem, row_type(field_type, numba.uintp))(
                    builder, (field, args[1])
                )
            fields.append(field)
        return context.make_tuple(builder, result_type, fields)

    return result_type(arrays, numba.uintp), codegen


@intrinsic
def relocate_arrays(typing_context: Any, value: Any, source: Any, target: Any) -> Any:
    """Return the nested tuple `value`, whose writeable arrays view `source`, with the same views of `target`.

    Only for compiled code.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def get_address(array: Any) -> Any:
            return builder.ptrtoint(array.data, context.get_value_type(numba.intp))

        def relocate_item(numba_type: Any, item: Any) -> Any:
            if isinstance(numba_type, numba.types.BaseTuple):
                for index, field_type in enumerate(numba_type):
                    field = relocate_item(field_type, builder.extract_value(item, index))
                    item = builder.insert_value(item, field, index)
            elif isinstance(numba_type, numba.types.Array) and numba_type.mutable:
                array = context.make_array(numba_type)(context, builder, item)
                array.data = builder.inttoptr(builder.add(get_address(array), byte_offset), array.data.type)
                item = array._getvalue()
            return item

        byte_offset = builder.sub(
            get_address(context.make_array(target)(context, builder, args[2])),
            get_address(context.make_array(source)(context, builder, args[1])),
        )
        return relocate_item(value, args[0])

    return value(value, source, target), codegen
