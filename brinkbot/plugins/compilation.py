"""Validation of users' named tuples, and their conversion to the subclasses that compiled code takes."""

import difflib
import dis
import inspect
import linecache
import pickle
import re
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

from brinkbot.core.errors import InputError
from brinkbot.plugins.fingerprints import compute_fingerprint, get_reachable_names, is_user_defined
from brinkbot.plugins.pickling import serialize_with_user_code

_VALIDATED_ATTRIBUTE = "__brinkbot_validated__"  # Pickled with a user's class, since a worker may lack its source files
# The module from which the disk cache unpickles versioned subclasses. Its name is part of fingerprints.
_subclass_module = sys.modules["brinkbot_own"] = types.ModuleType("brinkbot_own")


def validate_plugin(
    plugin: Any, name: str, methods: Iterable[str], optional: Iterable[str] = (), caller: Any = None
) -> Any:
    """Validate the user's named tuple `plugin`, and return it as an instance of its versioned subclass.

    Args:
        plugin: a named tuple, or a named tuple class with a default for every field.
        name: the description of `plugin` in error messages.
        methods: the names of the methods that `plugin` must have.
        optional: the names of the other methods that brinkbot calls.
        caller: other user code that may call the helper methods of `plugin`.
    """
    if inspect.isclass(plugin) and getattr(plugin, "_fields", None) == tuple(getattr(plugin, "_field_defaults", ())):
        plugin = plugin()
    if not (isinstance(plugin, tuple) and getattr(plugin, "_fields", None)):
        raise InputError(f"{name}: should be a NamedTuple with at least one field, and a value for each")
    cls = _get_user_class(plugin)
    public_methods = {
        method_name: member
        for method_name in dir(cls)
        if not method_name.startswith("_") and inspect.isfunction(member := getattr(cls, method_name))
    }
    protocol_names = [*methods, *optional]
    for method_name in protocol_names:
        if hasattr(cls, method_name) and method_name not in public_methods:
            raise InputError(
                f"{name}: {cls.__name__}.{method_name} is a field or an attribute, but the name {method_name!r} is "
                "reserved for a plain method; rename it, or remove its decorator"
            )
    if vars(cls).get(_VALIDATED_ATTRIBUTE) != protocol_names:
        helper_names = public_methods.keys() - set(protocol_names)
        uncalled_names = helper_names - get_reachable_names((cls, caller)) if helper_names else set()
        uncalled = {method_name: public_methods[method_name] for method_name in sorted(uncalled_names)}
        validate_method_spelling(
            uncalled, [method_name for method_name in protocol_names if method_name not in public_methods]
        )
        for method_name in methods:
            if method_name not in public_methods:
                raise InputError(f"{name}: should have a method {method_name!r}")
        for function in uncalled.values():
            _validate_helper(function, protocol_names)
        setattr(cls, _VALIDATED_ATTRIBUTE, protocol_names)
    return _convert_to_versioned_subclass(plugin)


def validate_method_spelling(uncalled: Mapping[str, Any], missing_names: list[str]) -> None:
    """Raise `InputError` for an `uncalled` method whose name resembles one of `missing_names`."""
    for name, function in uncalled.items():
        similar_names = difflib.get_close_matches(name.lower(), missing_names, n=1, cutoff=0.8)
        if similar_names:
            raise InputError(
                f"{get_source_location(function)}: {name!r} is never called; it should be named {similar_names[0]!r}"
            )


def _validate_helper(function: Any, protocol_names: list[str]) -> None:
    """Raise `InputError`, listing `protocol_names`, unless the file of `function` or the script may call `function`."""
    files = function.__code__.co_filename, getattr(sys.modules["__main__"], "__file__", "")
    source = "".join(line for file in files for line in linecache.getlines(file))
    takes_records = inspect.signature(function).parameters.keys() & {"robot", "robots", "trial"}
    if takes_records or not re.search(rf"\.{function.__name__}\b", source):
        raise InputError(
            f"{get_source_location(function)}: {function.__name__!r} is never called; brinkbot calls only "
            f"{', '.join(protocol_names)}. Rename it to one of these, or prefix an underscore if it is a helper"
        )


def get_source_location(function: Any, name: str | None = None) -> str:
    """Return "FILE, line N" for the first use of `name` in `function`, or else for the start of `function`."""
    code = function.__code__
    if name:
        for instruction in dis.get_instructions(code):
            if instruction.positions and instruction.argval == name:
                return f"{code.co_filename}, line {instruction.positions.lineno}"
    return f"{code.co_filename}, line {code.co_firstlineno}"


def is_current_subclass(cls: type) -> bool:
    """Return whether `cls` is a versioned subclass, and the fingerprint of the user's class is still the same."""
    return hasattr(cls, "_user_class") and cls.__name__ == _compute_subclass_name(cls._user_class)


def _get_user_class(value: Any) -> Any:
    """Return the class of `value`, or the user-defined base class if `value` is an instance of a versioned subclass."""
    return getattr(value, "_user_class", type(value))


def _convert_to_versioned_subclass(value: Any) -> Any:
    """Return `value` with each nested user-defined named tuple converted to a subclass named by its fingerprint.

    numba identifies a named tuple class by its name alone, so it would otherwise reuse the code of an earlier version.
    """
    if not (isinstance(value, tuple) and hasattr(value, "_fields") and is_user_defined(type(value))):
        return value
    cls = _get_user_class(value)
    name = _compute_subclass_name(cls)
    if not hasattr(_subclass_module, name):
        members = {
            "__module__": _subclass_module.__name__,
            "__slots__": (),
            "__reduce__": _reduce_instance,
            "_user_class": cls,
        }
        # `setdefault` is atomic, so threads that create the subclass concurrently all use the first one.
        vars(_subclass_module).setdefault(name, type(name, (cls,), members))
    return getattr(_subclass_module, name)(*map(_convert_to_versioned_subclass, value))


def _compute_subclass_name(cls: type) -> str:
    return f"{cls.__name__}_{compute_fingerprint(cls)}"


def _reduce_instance(instance: Any) -> tuple[Any, ...]:
    """Pickle `instance` with the user's class, since its versioned subclass may not exist in another process."""
    return _rebuild_instance, (serialize_with_user_code(instance._user_class), tuple(instance))


def _rebuild_instance(pickled_class: bytes, field_values: tuple[Any, ...]) -> Any:
    """Return the instance that `_reduce_instance` reduced to `pickled_class` and `field_values`."""
    return _convert_to_versioned_subclass(pickle.loads(pickled_class)(*field_values))
