"""With `NUMBA_DISABLE_JIT=1`, users' methods run in the interpreter, so breakpoints work."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

from brinkbot._jit.debugging import create_python_caller

EXPECTED_METHODS = {
    "step_swarm_env": {"observe", "reward", "reward_swarm"},
    "evolve_tables": {"set_up", "sense", "respond", "act"},
    "evolve_gates": {"fire"},
    "evaluate_problem": {"set_up", "sense", "respond"},
}


def run_debug_session(disable_jit):
    command = [sys.executable, Path(__file__).with_name("debug_session.py")]
    directory = Path(f"disable-jit-{disable_jit}")
    directory.mkdir()
    environment = os.environ | {"NUMBA_DISABLE_JIT": str(disable_jit)}
    return json.loads(subprocess.check_output(command, cwd=directory, env=environment))


@pytest.mark.slow
def test_user_methods_are_interpreted_in_process_with_the_same_scores():
    compiled = run_debug_session(disable_jit=0)  # First, so that the cache holds code that must not be loaded.
    interpreted = run_debug_session(disable_jit=1)
    assert interpreted["jit_disabled"]
    for name, expected_methods in EXPECTED_METHODS.items():
        assert expected_methods <= set(interpreted["traces"][name]["methods"])
        assert not expected_methods & set(compiled["traces"][name]["methods"])
        assert interpreted["traces"][name]["scores"] == pytest.approx(compiled["traces"][name]["scores"], rel=1e-6)


class CompiledCallArguments(NamedTuple):
    table: np.ndarray
    records: np.ndarray
    scalars: tuple


def call_through_compiled_code(function, argument):
    call_python = create_python_caller(function, numba.float64)
    return numba.njit(nogil=True)(lambda argument: call_python(argument))(argument)


def test_python_callback_receives_views_and_promoted_scalars():
    def modify_arguments(arguments):
        assert arguments.scalars == (-3, 2**64 - 1, 0.5, True, "naïve", None)
        assert arguments.table[0, 1] << 8 == 512
        arguments.table[1, 0] = 257
        arguments.records[1].size = arguments.records.size + 0.5
        arguments.records[0] = arguments.records[1]
        return arguments.table.sum()

    table = np.arange(8, dtype=np.uint8).reshape(2, 4)[:, ::2]
    records = np.zeros(2, [("size", "f4"), ("flag", "?")])
    scalars = np.int8(-3), np.uint64(2**64 - 1), np.float32(0.5), True, "naïve", None
    assert call_through_compiled_code(modify_arguments, CompiledCallArguments(table, records, scalars)) == 9
    assert table.tolist() == [[0, 2], [1, 6]]
    assert records["size"].tolist() == [2.5, 2.5]


def test_python_callback_exception_propagates():
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        call_through_compiled_code(lambda array: array[2], np.zeros(2))
