"""Tests of the assumptions that `brinkbot._jit` makes about numba's private API."""

import inspect
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.datamodel import default_manager
from numba.extending import models

from brinkbot._jit import cache, compiler, dispatchers
from brinkbot._jit.decorators import jit, jit_inline


class UnrelatedTuple(NamedTuple):
    values: np.ndarray
    count: int


@jit_inline
def add_offset(value, offset):
    return value + offset


def add_offsets(value):
    return add_offset(add_offset(value, 1), 2)


@pytest.mark.parametrize("module", [compiler, dispatchers, cache])
def test_overridden_methods_exist_in_numba(module):
    """Check each override in `module`, since an override of a method that numba has renamed is never called."""
    subclasses = [
        cls
        for cls in vars(module).values()
        if inspect.isclass(cls) and cls.__module__ == module.__name__ and cls.__base__ is not object
    ]
    assert subclasses
    for cls in subclasses:
        names = {name for name, member in vars(cls).items() if inspect.isfunction(member)} - {
            "_get_cache_path",
            "__annotate_func__",
        }
        assert not {name for name in names if not hasattr(cls.__base__, name)}


def test_inlined_function_is_compiled_once_and_without_machine_code():
    assert jit(add_offsets)(1) == 4
    callee = add_offset._numba_type_.dispatcher
    callee.compile((numba.int64, numba.int64))  # The caller may have been loaded from the cache.
    (compile_result,) = callee.overloads.values()
    assert compile_result.library.get_pointer_to_function(compile_result.fndesc.llvm_func_name) == 0


def test_unrelated_named_tuple_keeps_the_default_data_model():
    assert type(default_manager.lookup(numba.typeof(UnrelatedTuple(np.zeros(1), 1)))) is models.TupleModel
