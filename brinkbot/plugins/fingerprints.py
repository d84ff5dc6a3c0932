"""Fingerprints: hashes of Python objects that cover their code and its dependencies, but no path or memory address.

Fingerprints are stored with results and are part of cell keys, so the bytes that are hashed must not change.
"""

import contextlib
import copyreg
import dataclasses
import functools
import hashlib
import inspect
import os
import sys
import threading
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted
from pydantic import BaseModel

from brinkbot.core.errors import is_user_file
from brinkbot.plugins.stable_names import get_stable_field_values, get_stable_name

_SCALAR_TYPES = (type(None), type(...), bool, int, float, complex, str, bytes, range, np.dtype, np.generic)
_ANNOTATE_FUNCTION = "__annotate_func__"  # Python 3.14 adds this class member, which references cached attributes.
_SYSTEM_DIRECTORIES = ("proc", "sys", "dev", "etc")
_CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")
_file_tracking = threading.local()


def compute_fingerprint(value: Any, *, include_containers: bool = True) -> str:
    """Return the fingerprint of `value` as 16 hexadecimal digits.

    If `include_containers` is false, global and class-level lists, sets and dicts are skipped, since Python code uses
    them as logs and caches.
    """
    digest = hashlib.blake2b(digest_size=8)
    for token in _ObjectTokenizer(include_containers).iterate_tokens(value):
        digest.update(token if isinstance(token, bytes) else token.encode(errors="replace"))
    return digest.hexdigest()


def _list_code_names(code: types.CodeType) -> list[str]:
    """Return the global and attribute names in `code` and its nested code. Stored fingerprints depend on both."""
    nested_code = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    nested_names = (name for constant in nested_code for name in _list_code_names(constant))
    return list(dict.fromkeys([*code.co_names, *nested_names]))


def get_reachable_names(value: Any) -> set[str]:
    """Return the global and attribute names in all the user code that `value` references."""
    tokenizer = _ObjectTokenizer(include_containers=True)
    list(tokenizer.iterate_tokens(value))
    return {name for code in tokenizer.visited.values() if isinstance(code, types.CodeType) for name in code.co_names}


def is_user_module(module: types.ModuleType | None) -> bool:
    """Return whether `module` is user code.

    None counts as user code, since a file that a study references isn't in `sys.modules`. `__main__` also counts,
    although it has no file in a notebook.
    """
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file and file.endswith(".py") and is_user_file(file))


def is_user_defined(value: Any) -> bool:
    """Return whether the function or class `value` is defined in user code."""
    if inspect.isfunction(value):
        return is_user_file(value.__code__.co_filename)
    return is_user_module(sys.modules.get(value.__module__))


@dataclasses.dataclass
class _ObjectTokenizer:
    """A depth-first traversal that serializes an object graph into the tokens that a fingerprint hashes."""

    include_containers: bool
    # The visited objects by id. The references prevent ids from being reused.
    visited: dict[int, Any] = dataclasses.field(default_factory=dict)

    def iterate_tokens(self, value: Any) -> Iterator[str | bytes]:
        """Yield the tokens of `value`. A composite object other than a tuple or set is expanded only once."""
        if isinstance(value, _SCALAR_TYPES):
            yield f"{value!r};"
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (f"{value.dtype}{value.shape}", value.tobytes())
        elif isinstance(value, Path):
            yield value.name
        elif isinstance(value, set | frozenset):
            yield from sorted(map(compute_fingerprint, value))
        elif isinstance(value, tuple) or id(value) not in self.visited:
            self.visited[id(value)] = value
            yield "("
            for child in self._get_children(value):
                yield from self.iterate_tokens(child)
            yield ")"

    def _get_children(self, value: Any) -> list[Any]:
        """Return the objects that determine the composite object `value`."""
        if isinstance(value, tuple | list):
            return (
                [*get_stable_field_values(value, value._fields), type(value)] if hasattr(value, "_fields") else [*value]
            )
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if is_jitted(value):
            return [value.py_func]
        if isinstance(value, types.ModuleType):
            return [value.__name__.rpartition(".")[2]]
        if inspect.isfunction(value) or inspect.isclass(value):
            if not is_user_defined(value):
                return get_stable_name(value)
            return self._get_class_children(value) if inspect.isclass(value) else self._get_function_children(value)
        for attribute in ("__func__", "fget", "func", "__wrapped__"):
            if inspect.isfunction(wrapped_function := getattr(value, attribute, None)):
                return [wrapped_function, getattr(value, "args", None), getattr(value, "keywords", None)]
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            field_names = type(value).model_fields if isinstance(value, BaseModel) else value.__dataclass_fields__
            return [type(value), *get_stable_field_values(value, field_names)]
        with contextlib.suppress(Exception):  # An unpicklable object, such as a lock, is hashed by its type only.
            reducer = copyreg.dispatch_table.get(type(value), lambda instance: instance.__reduce_ex__(4))
            reduction = reducer(value)
            if isinstance(reduction, str):
                return [reduction]
            return [type(value), *(list(item) if isinstance(item, Iterator) else item for item in reduction[1:])]
        return [type(value)]

    def _get_class_children(self, cls: type) -> list[Any]:
        """Return the bases, fields and members of the user-defined class `cls`."""
        fields = {name: (field.default, field.metadata) for name, field in getattr(cls, "model_fields", {}).items()}
        members = {
            name: member
            for name, member in sorted(vars(cls).items())
            if (inspect.isfunction(member) and is_user_defined(member) and name != _ANNOTATE_FUNCTION)
            or self._should_hash_attribute(name, member)
        }
        return [cls.__bases__, getattr(cls, "_field_defaults", None), getattr(cls, "_fields", None), fields, members]

    def _get_function_children(self, function: types.FunctionType) -> list[Any]:
        """Return the code, defaults, closure and referenced globals of the user-defined `function`."""
        closure_values = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The cell is empty.
                closure_values.append(cell.cell_contents)
        global_values = self._resolve_names(function.__globals__, _list_code_names(function.__code__), set())
        return [function.__code__, function.__defaults__, function.__kwdefaults__, closure_values, global_values]

    def _resolve_names(self, namespace: dict[str, Any], names: list[str], parent_ids: set[int]) -> list[Any]:
        """Return the values of `names` in `namespace`, and recursively in the user modules among those values.

        `parent_ids` holds the ids of the modules that are being resolved, to stop at import cycles.
        """
        values = [
            namespace[name]
            for name in names
            if name in namespace and self._should_hash_attribute(name, namespace[name])
        ]
        for module in [value for value in values if inspect.ismodule(value) and is_user_module(value)]:
            if id(module) not in parent_ids:
                values.append(self._resolve_names(vars(module), names, parent_ids | {id(module)}))
        return values

    def _should_hash_attribute(self, name: str, value: Any) -> bool:
        """Return whether the global or class attribute `name`, which holds `value`, is part of the fingerprint."""
        if name.startswith(("__", "_abc_", "_field", "model_")) or type(value).__name__ == "_tuplegetter":
            return False
        return self.include_containers or not isinstance(value, list | set | dict)


@contextlib.contextmanager
def track_opened_files() -> Iterator[list[str]]:
    """Yield a list that is filled on exit with the sorted SHA-256 digests of the data files that this thread read."""
    _install_audit_hook()
    digests: list[str] = []
    paths: set[str] = set()
    _file_tracking.paths = paths
    try:
        yield digests
    finally:
        _file_tracking.paths = None
    for path in filter(_is_user_data_file, map(Path, paths)):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    digests.sort()


def _is_user_data_file(path: Path) -> bool:
    """Return whether the absolute `path` is a user's file, other than code, a cache entry or a system file."""
    is_system_file = any(directory in _SYSTEM_DIRECTORIES for directory in path.parts[1:2]) or ".cache" in path.parts
    return not is_system_file and path.suffix not in _CODE_SUFFIXES and is_user_file(str(path)) and path.is_file()


@functools.cache
def _install_audit_hook() -> None:
    """Install, once per process, the audit hook that records the files that are opened read-only."""

    def record_open_event(event: str, arguments: tuple[Any, ...]) -> None:
        paths = getattr(_file_tracking, "paths", None) if event == "open" else None
        if paths is None:
            return
        file, _, flags = arguments
        if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
            paths.add(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100

    sys.addaudithook(record_open_event)
