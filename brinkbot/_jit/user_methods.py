"""Compilation of users' methods, with bounds checks and with validation of their signatures and results."""

import dis
import inspect
import itertools
import numbers
import random
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from brinkbot._jit.debugging import IS_JIT_DISABLED, create_python_caller
from brinkbot._jit.error_messages import format_lowering_error, format_typing_error
from brinkbot.core.errors import InputError
from brinkbot.plugins.compilation import get_source_location
from brinkbot.plugins.fingerprints import is_user_defined, is_user_module


class _ResultSpec(NamedTuple):
    """The constraint that a return annotation of a protocol's method puts on a user's implementation."""

    description: str  # For error messages
    accepts_type: Callable[[Any], bool]  # Tests the numba type that a compiled implementation returns.
    numba_type: Any  # The type to which the result of an interpreted implementation is converted


def _is_number_type(numba_type: Any) -> bool:
    return isinstance(numba_type, numba.types.Number | numba.types.Boolean)


def _is_integer_type(numba_type: Any) -> bool:
    return isinstance(numba_type, numba.types.Integer | numba.types.Boolean)


def _is_number_pair_type(numba_type: Any) -> bool:
    is_pair = isinstance(numba_type, numba.types.BaseTuple) and len(numba_type) == 2
    return is_pair and all(map(_is_number_type, numba_type))


_RESULT_SPECS: dict[Any, _ResultSpec] = {
    None: _ResultSpec("nothing", lambda numba_type: numba_type == numba.types.none, numba.types.none),
    int: _ResultSpec("an integer", _is_integer_type, numba.int64),
    float: _ResultSpec("a number", _is_number_type, numba.float64),
    bool: _ResultSpec("True or False", _is_number_type, numba.boolean),
    tuple[float, float]: _ResultSpec(
        "two numbers, as in `return score, 0.0`", _is_number_pair_type, numba.types.UniTuple(numba.float64, 2)
    ),
}
_UNCONSTRAINED_RESULT = _ResultSpec("", lambda numba_type: True, None)


def compile_method(method: Any, declaration: Any, argument_types: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Return a function through which compiled code calls the user's `method` with `argument_types`.

    `method` is compiled with the numba `options`, unless `NUMBA_DISABLE_JIT` is set. Raise `InputError` if `method`
    can't be compiled, or if its parameters or result don't match `declaration`, the protocol's method.
    """
    expected_signature = inspect.signature(declaration)
    _validate_parameters(method, expected_signature, argument_types)
    result_spec = _RESULT_SPECS.get(expected_signature.return_annotation, _UNCONSTRAINED_RESULT)
    if IS_JIT_DISABLED:
        return create_python_caller(_add_result_validation(method, result_spec), result_spec.numba_type)
    dispatcher = _BoundsCheckingCompiler(options).create_dispatcher(method)
    try:
        signature = numba.typeof(dispatcher).get_call_type(dispatcher.typingctx, argument_types, {})
    except KeyError as error:  # numba raises this for an unknown field of a record.
        location = get_source_location(method, error.args[0])
        raise InputError(f"{location} can't be compiled: there is no field {error}") from None
    except NumbaError as error:
        raise InputError(format_typing_error(error, method, result_spec.description)) from None
    except InputError:
        raise
    except Exception as error:  # numba raises other classes for unsupported bytecode and failed lowering.
        raise InputError(format_lowering_error(error, method)) from None
    _validate_return_type(method, signature.return_type, result_spec)
    return dispatcher


def _validate_parameters(method: Any, expected_signature: inspect.Signature, arguments: tuple[Any, ...]) -> None:
    """Raise `InputError` if `method` can't be called with the positional `arguments`."""
    signature = inspect.signature(method)
    try:
        signature.bind(*arguments)
    except TypeError:
        expected = f"{method.__name__}({', '.join(expected_signature.parameters)})"
        actual = f"{method.__name__}({', '.join(signature.parameters)})"
        raise InputError(f"{get_source_location(method)}: should be {expected}, not {actual}") from None


def _validate_return_type(method: Any, return_type: Any, result_spec: _ResultSpec) -> None:
    """Raise `InputError` if `return_type`, the numba type that `method` returns, violates `result_spec`."""
    if result_spec.accepts_type(return_type):
        return
    message = f"{get_source_location(method)}: {method.__name__} should return {result_spec.description}"
    if result_spec.numba_type == numba.types.none:
        message += ": the value would be ignored. Write results into an argument, as in `array[:] = value`"
    raise InputError(message)


def _add_result_validation(method: Any, result_spec: _ResultSpec) -> Callable[..., Any]:
    """Return a Python function that calls `method`, and raises `InputError` if its result violates `result_spec`."""

    def call_method(*arguments: Any) -> Any:
        result = method(*arguments)
        _validate_return_type(method, _infer_result_type(result), result_spec)
        return result

    return call_method


def _infer_result_type(result: Any) -> Any:
    """Return the numba type of the Python value `result`, as precisely as a `_ResultSpec` distinguishes types."""
    if isinstance(result, tuple):
        return numba.types.Tuple([*map(_infer_result_type, result)])
    if isinstance(result, numbers.Integral | np.bool_):
        return numba.int64
    if isinstance(result, numbers.Real):
        return numba.float64
    return numba.types.none if result is None else numba.types.pyobject


class _BoundsCheckingCompiler:
    """A factory of bounds-checked dispatchers for copies of a function and of its user-defined callees."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._default_options = options | {"no_cpython_wrapper": True}
        self._dispatchers: dict[Any, Any] = {}

    def create_dispatcher(self, function: Any, options: dict[str, Any] | None = None) -> Any:
        """Return the dispatcher of a copy of `function`, with numba `options`. Convert user callees likewise."""
        if function in self._dispatchers:
            return self._dispatchers[function]
        code, original_cells = function.__code__, function.__closure__ or ()
        namespace = dict(function.__globals__)
        cells = tuple(types.CellType() for _ in original_cells)
        copy = types.FunctionType(code, namespace, function.__name__, function.__defaults__, cells)
        options = (options or self._default_options) | {"nopython": True, "boundscheck": True}
        self._dispatchers[function] = numba.jit(**options)(copy)  # Before the callees, which may be recursive

        namespace |= self._convert_namespace(namespace, list(_iter_dotted_paths(code, "LOAD_GLOBAL")), function)
        closure_paths = list(_iter_dotted_paths(code, "LOAD_DEREF"))
        for cell, original_cell, name in zip(cells, original_cells, code.co_freevars, strict=True):
            cell.cell_contents = self._convert_value(original_cell.cell_contents, name, closure_paths, function)
        return self._dispatchers[function]

    def _convert_namespace(self, namespace: dict[str, Any], paths: list[list[str]], caller: Any) -> dict[str, Any]:
        """Return the converted entries of `namespace` that the function `caller` loads through the dotted `paths`."""
        names = dict.fromkeys(path[0] for path in paths if path[0] in namespace)
        return {name: self._convert_value(namespace[name], name, paths, caller) for name in names}

    def _convert_value(self, value: Any, name: str, paths: list[list[str]], caller: Any) -> Any:
        """Return `value`, which `caller` loads as `name`, with each user function replaced by its dispatcher."""
        attribute_paths = [path[1:] for path in paths if path[0] == name and path[1:]]
        if _is_global_rng(value, attribute_paths):
            location = get_source_location(caller, "random" if value is np else name)
            raise InputError(
                f"{location}: numbers from `random` and `numpy.random` would differ from run to run; draw them with "
                "brinkbot.uniform(stream) or brinkbot.below(stream, bound), where a task's stream is `robot.stream` or "
                "`trial.stream`"
            )
        if is_jitted(value) and is_user_defined(value.py_func):
            return self.create_dispatcher(value.py_func, dict(value.targetoptions))
        if inspect.isfunction(value) and is_user_defined(value):
            return self.create_dispatcher(value)
        if inspect.ismodule(value) and is_user_module(value):
            module = types.ModuleType(value.__name__)
            vars(module).update(vars(value) | self._convert_namespace(vars(value), attribute_paths, caller))
            return module
        return value


def _is_global_rng(value: Any, attribute_paths: list[list[str]]) -> bool:
    """Return whether `value`, or one of its `attribute_paths`, is `random`, `numpy.random` or their member."""
    if value is np:
        return any(path[0] == "random" for path in attribute_paths)
    is_rng_method = isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
    return is_rng_method or value is random or value is np.random


def _iter_dotted_paths(code: types.CodeType, opname: str) -> Iterator[list[str]]:
    """Yield each name that `code` loads with the instruction `opname`, followed by its chain of attributes."""
    instructions = [instruction for instruction in dis.get_instructions(code) if instruction.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == opname:
            loads = itertools.takewhile(lambda following: following.opname == "LOAD_ATTR", instructions[index + 1 :])
            yield [instruction.argval, *(load.argval for load in loads)]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iter_dotted_paths(constant, opname)
