"""The disk cache of compiled code.

numba's own cache detects neither edits to a function's callees nor corrupt files, and shares one index between
processes. In this cache, each function and signature has one checksummed file, so processes need no lock.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import site
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba import types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from brinkbot._jit.debugging import IS_JIT_DISABLED
from brinkbot.core.atomic_files import write_atomic
from brinkbot.core.packages import find_package_directory
from brinkbot.plugins.compilation import get_source_location, is_current_subclass

_BASE_PACKAGES = ("core", "_jit", "_simd", "plugins")
_ALL_PACKAGES = (*_BASE_PACKAGES, "_cuda", "robots", "envs", "controllers", "evaluation", "algorithms", "experiments")
# For each package, the packages whose functions its compiled code can contain
_PACKAGE_DEPENDENCIES = {
    "robots": (*_BASE_PACKAGES, "robots"),
    "envs": (*_BASE_PACKAGES, "robots", "envs"),
    "controllers": (*_BASE_PACKAGES, "controllers"),
}
# The numba types whose names determine the compiled code
_SELF_DESCRIBING_TYPES = (
    types.Number,
    types.Boolean,
    types.Array,
    types.Record,
    types.NoneType,
    types.StringLiteral,
    types.UnicodeType,
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def compute_source_digest(packages: tuple[str, ...] = _ALL_PACKAGES) -> str:
    """Return a hash of the source files of `packages`, which names their cache directory."""
    digest = hashlib.blake2b(digest_size=8)
    for package in packages:
        for path in sorted(find_package_directory(package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def is_user_class(named_tuple: type) -> bool:
    """Return whether the class `named_tuple` is defined outside brinkbot."""
    return not named_tuple.__module__.startswith("brinkbot.")


def attach_cache(dispatcher: Any, module: str) -> Any:
    """Attach a disk cache to `dispatcher`, keyed by the source code of the dependencies of `module`.

    Return `dispatcher`. Caching stays disabled if the cache directory is read-only or the function has no source file.
    """
    package = module.removeprefix("brinkbot.").partition(".")[0]
    directory = _create_cache_directory(_PACKAGE_DEPENDENCIES.get(package, _ALL_PACKAGES))
    if directory:
        with contextlib.suppress(OSError):
            dispatcher._cache = _FunctionCache(dispatcher.py_func, directory)
    return dispatcher


def load_or_create_bytes(file_name: str, create: Callable[[], bytes]) -> bytes:
    """Return the contents of the cache file `file_name`. On a cache miss, return and store the result of `create`."""
    directory = _create_cache_directory(_ALL_PACKAGES)
    if directory is None:
        return create()
    path = directory / file_name
    if (payload := _read_verified_payload(path)) is None:
        payload = create()
        with contextlib.suppress(OSError):
            write_atomic(path, _compute_checksum(path, payload) + payload)
    return payload


class _FunctionCache(NullCache):
    """A cache in `directory` for the overloads of `function`, which implements numba's cache interface."""

    def __init__(self, function: Any, directory: Path) -> None:
        self._function = function
        self._directory = directory
        # The file is read now, since it may be edited before the function is first called.
        self._source_checksum = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached `CompileResult` for the argument types `signature`, or None on a cache miss."""
        path = self._get_cache_path(signature, context)
        payload = _read_verified_payload(path) if path else None
        if payload is None:
            return None
        context.refresh()  # This registers the runtime symbols that the machine code refers to.
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Store `compile_result` for the argument types `signature`, unless the code is process-specific."""
        path = self._get_cache_path(signature, compile_result.target_context)
        if path is None or _is_process_specific(compile_result.library):
            return
        # Drop the last item, the callees' unused Python environments, since user modules may not be importable.
        payload = dumps((*compile_result._reduce()[:-1], ()))
        with contextlib.suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)  # The directory may have been deleted since import.
            write_atomic(path, _compute_checksum(path, payload) + payload)

    def _get_cache_path(self, signature: Any, context: Any) -> Path | None:
        """Return the cache file for the argument types `signature` in `context`, or None if uncacheable."""
        type_keys = [key for argument_type in signature for key in _iter_type_keys(argument_type)]
        if None in type_keys:
            return None
        function = self._function
        closure = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        function_key = get_source_location(function), function.__code__.co_code, self._source_checksum, closure
        platform_key = sys.version, numba.__version__, llvmlite.__version__, context.codegen().magic_tuple()
        key = repr((function_key, platform_key, [*map(str, signature)], type_keys))
        digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=16).hexdigest()
        return self._directory / f"{function.__name__.strip('<>')}-{digest}.nbc"


def _read_verified_payload(path: Path) -> bytes | None:
    """Return the bytes that follow the checksum in `path`, or None if the file is missing or corrupt."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(path, payload) else None


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Return the SHA-256 hash of `payload` and the name of `path`, which includes the cache key."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _is_process_specific(library: Any) -> bool:
    """Return whether `library` embeds an address or calls Python, as user code with a large global or a print does."""
    calls_python = any(function.name == "numba_gil_ensure" for function in library._final_module.functions)
    return calls_python or library.has_dynamic_globals


def _iter_type_keys(numba_type: Any) -> Iterator[object]:
    """Yield the cache keys of `numba_type` other than the type name. Yield None for an uncacheable type."""
    if isinstance(numba_type, types.CPointer):
        yield from _iter_type_keys(numba_type.dtype)
    elif isinstance(numba_type, types.BaseTuple):
        if isinstance(numba_type, types.BaseNamedTuple):
            yield _get_class_key(numba_type.instance_class)
        for field_type in numba_type.types:
            yield from _iter_type_keys(field_type)
    elif not isinstance(numba_type, _SELF_DESCRIBING_TYPES):
        yield None


def _get_class_key(cls: type) -> object:
    """Return the cache key of the named tuple class `cls`, or None if code that uses `cls` can't be cached."""
    if not is_user_class(cls):
        return cls.__module__, cls.__qualname__
    if IS_JIT_DISABLED or not is_current_subclass(cls):
        return None
    # The bytecode hash in the class name omits installed libraries and the line numbers that errors report.
    locations = [get_source_location(method) for _, method in inspect.getmembers(cls, inspect.isfunction)]
    return locations, _get_site_packages_mtimes()


@functools.cache
def _get_site_packages_mtimes() -> list[int]:
    """Return the modification times of the site-packages directories, which change when a package is installed."""
    directories = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    return [directory.stat().st_mtime_ns for directory in directories if directory.is_dir()]


@functools.cache
def _create_cache_directory(packages: tuple[str, ...]) -> Path | None:
    """Create and return the cache directory for the current sources of `packages`. Return None if unwritable."""
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("brinkbot")
    directory = Path(root, compute_source_digest(packages)).absolute()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory if os.access(directory, os.W_OK) else None
