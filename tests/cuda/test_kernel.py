"""The kernel's own LLVM IR, compiled for the CPU and run with one thread per GPU thread."""

import ctypes
import itertools
import re
import threading
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest

from brinkbot._cuda import kernel
from brinkbot._cuda.kernel import KernelPhase, Stage

PHASE_TYPE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 4)
ENTRY_POINT = SimpleNamespace(fndesc=SimpleNamespace(llvm_func_name="record_phase"))
PHASES = (
    KernelPhase(ENTRY_POINT, 0, True, Stage.RESET),
    KernelPhase(ENTRY_POINT, 8, False, Stage.STEP),
    KernelPhase(ENTRY_POINT, 16, True, Stage.RESET | Stage.STEP),
    KernelPhase(ENTRY_POINT, 24, False, Stage.MEASURE),
)


def run_kernel(launch, failing_phase=None):
    """Return the calls of `PHASES` as (barrier count, phase index, *chunk), and the error flag."""
    arena_count, robot_count, block_arena_count, *_ = launch
    barrier, thread_state, calls = threading.Barrier(block_arena_count * robot_count, timeout=30), threading.local(), []

    def record_phase(_result, _exception, context, *chunk):
        index = ctypes.c_int64.from_address(context).value
        calls.append((thread_state.barrier_count, index, *chunk))
        return index == failing_phase

    def wait_for_block(_):
        barrier.wait()
        thread_state.barrier_count += 1

    callbacks = {
        "record_phase": PHASE_TYPE(record_phase),
        "read.ptx.sreg.tid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: thread_state.thread),
        "read.ptx.sreg.ctaid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: thread_state.block),
        "barrier.cta.sync.aligned.all": ctypes.CFUNCTYPE(None, ctypes.c_int32)(wait_for_block),
    }
    for name, callback in callbacks.items():
        llvm.add_symbol(name, ctypes.cast(callback, ctypes.c_void_p).value)
    source = re.sub(r"llvm\.nvvm\.|ptx_kernel |byval\(.*?\) ", "", kernel._generate_source(PHASES, 8 * len(PHASES)))
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address(kernel.KERNEL_NAME))
    arguments = np.array([(*launch, 0)], kernel.LAUNCH), np.zeros(1, np.int32), np.arange(len(PHASES))

    def run_thread(thread_index):
        for block in range(-(-arena_count // block_arena_count)):
            thread_state.thread, thread_state.block, thread_state.barrier_count = thread_index, block, 0
            function(*(array.ctypes.data for array in arguments))

    threads = [threading.Thread(target=run_thread, args=[index]) for index in range(barrier.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(calls), arguments[1][0]


def list_expected_calls(arena_count, robot_count, _block_arena_count, step_count, stages):
    ticks = [Stage.RESET, *[Stage.STEP] * step_count, Stage.MEASURE]
    indices = [index for tick in ticks for index, phase in enumerate(PHASES) if tick & stages & phase.stages]
    return [
        (barrier_count, index, arena, arena + 1, *robots)
        for barrier_count, index in enumerate(indices)
        for arena in range(arena_count)
        for robots in ([(0, robot_count)] if PHASES[index].is_per_arena else itertools.pairwise(range(robot_count + 1)))
    ]


@pytest.mark.parametrize(
    "launch",
    [(5, 3, 2, 2, ~Stage(0)), (4, 1, 4, 1, Stage.STEP), (1, 4, 3, 0, Stage.RESET), (3, 2, 1, 0, Stage.MEASURE)],
)
def test_kernel_runs_each_chunk_once_between_barriers(launch):
    assert run_kernel(launch) == (list_expected_calls(*launch), 0)


def test_failing_phase_sets_error_flag_and_reaches_every_barrier():
    launch = 3, 2, 2, 2, ~Stage(0)
    assert run_kernel(launch, failing_phase=2) == (list_expected_calls(*launch), 1)
