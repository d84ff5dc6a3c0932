"""The CPU scheduler of phases, and the `EpisodeBatch` that runs them."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot._jit.function_pointers import BoundFunctionPointer, CompiledObject, call_indirect
from brinkbot._simd.transpose import transpose_matrix
from brinkbot._simd.vectors import copy_array
from brinkbot.envs.swarm.state import SwarmState
from brinkbot.robots.phases import Chunk, Phase, count_chunk_arenas

# A table of `BoundFunctionPointer` records for a compiled caller, and otherwise a list of callables
PhaseCalls = Any
_POINTER = np.dtype([(name, np.int64) for name in BoundFunctionPointer._fields])
CHUNK_TYPE = numba.typeof(Chunk(0, 0, 0, 0))


def _do_nothing(context: Chunk, chunk: Chunk) -> None:
    pass


SKIPPED_PHASE = Phase(jit_inline(_do_nothing), Chunk(0, 0, 0, 0))


class PhaseBinder:
    """The owner of the contexts that compiled phases point to. Its calls are valid only for its lifetime.

    `has_compiled_caller` selects calls for compiled code, which can't run an interpreted phase.
    """

    def __init__(self, has_compiled_caller: bool) -> None:
        self._has_compiled_caller = has_compiled_caller
        self._contexts: dict[int, CompiledObject] = {}  # By the `id` of the context

    def bind_phase(self, phase: Phase) -> Any:
        """Return a function that runs `phase` on a chunk."""
        if not isinstance(phase.context, tuple):
            return functools.partial(phase.function, phase.context)
        if id(phase.context) not in self._contexts:
            self._contexts[id(phase.context)] = CompiledObject(phase.context)
        return self._contexts[id(phase.context)].bind_function(phase.function, CHUNK_TYPE)

    def bind_phases(self, phases: Sequence[Phase]) -> PhaseCalls:
        """Return the calls for `run_phases`. Consecutive compiled `phases` need only one call from Python."""
        calls: list[Any] = list(map(self.bind_phase, phases))
        if self._has_compiled_caller:
            return np.array(calls, _POINTER)
        merged_calls: list[Any] = []
        for is_compiled, group in itertools.groupby(calls, _is_compiled):
            group_calls = list(group)
            if is_compiled:
                group_calls = [functools.partial(_run_compiled_chunk, np.array(group_calls, _POINTER))]
            merged_calls += group_calls
        return merged_calls


def _is_compiled(call: Any) -> bool:
    return isinstance(call, BoundFunctionPointer)


@jit_inline
def _run_chunk(calls: PhaseCalls, chunk: Chunk) -> None:
    for call in calls:
        call_indirect(call, chunk)


_run_compiled_chunk = jit(_run_chunk)


@jit_inline
def _run_all_chunks(calls: PhaseCalls, arena_count: int, robot_count: int) -> None:
    chunk_size = count_chunk_arenas(robot_count)
    for arena in range(0, arena_count, chunk_size):
        _run_chunk(calls, Chunk(arena, min(arena + chunk_size, arena_count), 0, robot_count))


_run_all_compiled_chunks = jit(_run_all_chunks)


def run_phases(calls: PhaseCalls, arena_count: int, robot_count: int) -> None:
    """Run the phases `calls` in order, in `arena_count` arenas of `robot_count` robots."""
    run_all_chunks = _run_all_compiled_chunks if isinstance(calls, np.ndarray) else _run_all_chunks
    run_all_chunks(calls, arena_count, robot_count)


class SwarmEpisodeBatch(NamedTuple):
    """An `EpisodeBatch` with one episode for each robot of each arena of `state`, which lasts one epoch."""

    reset_calls: PhaseCalls
    step_calls: PhaseCalls
    measure_calls: PhaseCalls
    epoch_steps: int
    state: SwarmState
    initial_robots: np.ndarray
    initial_task_memory: np.ndarray

    def reset(self, inputs: np.ndarray) -> None:
        copy_bytes(self.initial_robots, self.state.robots)
        copy_bytes(self.initial_task_memory, self.state.task_memory)
        _run_all_chunks(self.reset_calls, *self.state.robots.shape)
        _copy_observations(self.state.observations, inputs)

    def step(self, outputs: np.ndarray, inputs: np.ndarray) -> bool:
        _copy_actions(outputs, self.state.actions)
        _run_all_chunks(self.step_calls, *self.state.robots.shape)
        _copy_observations(self.state.observations, inputs)
        return self.state.step_counts[0] < self.epoch_steps

    def write_results(self, scores: np.ndarray, measures: np.ndarray) -> None:
        _run_all_chunks(self.measure_calls, *self.state.robots.shape)
        for episode, robot in enumerate(self.state.robots.flat):
            scores[episode] = robot["score"]
        copy_bytes(self.state.measures, measures)


@jit
def copy_bytes(source: np.ndarray, target: np.ndarray) -> None:
    """Copy `source` to `target` as raw memory. NumPy would copy structured arrays field by field."""
    copy_array(source, target)


@jit
def _copy_actions(outputs: np.ndarray, actions: np.ndarray) -> None:
    """Transpose `outputs[channel, episode]` into `actions[arena, robot, channel]`."""
    arena_count, robot_count, channel_count = actions.shape
    for channel, values in enumerate(outputs):
        for episode in range(arena_count * robot_count):
            actions.flat[np.uint64(episode * channel_count + channel)] = values[np.uint64(episode)]


@jit
def _copy_observations(observations: np.ndarray, inputs: np.ndarray) -> None:
    """Transpose `observations[arena, robot, channel]` into `inputs[channel, episode]`."""
    transpose_matrix(observations, inputs, observations.shape[0] * observations.shape[1], len(inputs))
