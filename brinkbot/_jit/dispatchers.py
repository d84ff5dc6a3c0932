"""Dispatchers that generate machine code only for the functions that Python calls."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.registry import CPUDispatcher

from brinkbot._jit.compiler import LinkOnlyCompiler
from brinkbot._jit.debugging import IS_JIT_DISABLED, enable_jit


class AlwaysCompiledDispatcher(CPUDispatcher):
    """A dispatcher that compiles even if `NUMBA_DISABLE_JIT` is set, since SIMD vectors exist only in compiled code."""

    def compile(self, signature: Any) -> Any:
        if not IS_JIT_DISABLED:
            return super().compile(signature)
        with enable_jit():
            return super().compile(signature)


class EntryPointDispatcher(AlwaysCompiledDispatcher):
    """The dispatcher of a function that Python calls. Compiled callers link in a copy without machine code instead."""

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return create_link_only_type(self.py_func, self.targetoptions)


class _LinkOnlyDispatcher(AlwaysCompiledDispatcher):
    """The dispatcher of a function that only compiled code calls."""

    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Resolve a call with non-literal `argument_types`, since numba recompiles for each literal value."""
        return super().get_call_template([*map(types.unliteral, argument_types)], keyword_types)


_link_only_dispatchers: list[_LinkOnlyDispatcher] = []  # Strong references: numba's types hold only weak ones.


def create_link_only_type(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return a numba type through which compiled code calls `function`, compiled with the numba `options`."""
    options = options | {"nopython": True, "no_cpython_wrapper": True}
    dispatcher = _LinkOnlyDispatcher(function, targetoptions=options, pipeline_class=LinkOnlyCompiler)
    _link_only_dispatchers.append(dispatcher)
    return dispatcher._numba_type_
