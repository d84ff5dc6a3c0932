"""Serialization of user code for transfer to worker processes. The pickles are never stored."""

import io
import marshal
import types
from typing import Any

import cloudpickle

from brinkbot.core.errors import InputError
from brinkbot.plugins.importer import HelperImporter


def serialize_with_user_code(value: Any) -> bytes:
    """Pickle `value`, including by value any user code that `value` references."""
    buffer = io.BytesIO()
    try:
        _UserCodePickler(buffer).dump(value)
    except Exception as error:
        raise InputError(f"the user code references an object that can't be pickled for a worker: {error}") from None
    return buffer.getvalue()


class _UserCodePickler(cloudpickle.Pickler):
    """A pickler that preserves the file names of code objects and the importers of user functions."""

    def reducer_override(self, value: Any) -> Any:
        """Return the pickle reduction of `value`. Cloudpickle's default drops file names and importers."""
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, types.ModuleType) and isinstance(value.__loader__, HelperImporter):
            # Cloudpickle would pickle the module by reference if `sys.modules` has another module of the same name.
            state = {name: member for name, member in vars(value).items() if name != "__builtins__"}
            return _create_module, (value.__name__,), state
        reduction = super().reducer_override(value)
        if isinstance(value, types.FunctionType) and reduction is not NotImplemented:
            importer = getattr(value.__builtins__.get("__import__"), "__self__", None)
            if isinstance(importer, HelperImporter):
                _, arguments, state, *iterators, set_state = reduction
                return _create_function, (importer, *arguments), (set_state, state), *iterators, _set_function_state
        return reduction


def _create_module(name: str) -> types.ModuleType:
    return types.ModuleType(name)


def _create_function(importer: HelperImporter, code: types.CodeType, namespace: dict[str, Any], *args: Any) -> Any:
    """Create a function from `code` and the globals `namespace`, whose import statements use `importer`."""
    namespace["__builtins__"] = importer.builtins
    return types.FunctionType(code, namespace, *args)


def _set_function_state(function: Any, setter_and_state: tuple[Any, Any]) -> None:
    """Apply cloudpickle's `setter_and_state` to `function`, then restore `__builtins__` in the function's globals.

    Nested functions inherit their builtins from those globals.
    """
    set_state, state = setter_and_state
    set_state(function, state)
    function.__globals__["__builtins__"] = function.__builtins__
