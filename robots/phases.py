"""Phases, the units in which a simulation step is written and scheduled.

A phase is a function of a context and a `Chunk`. The context holds parameters, and arrays with a leading arena axis.

- A *per-robot* phase writes only data of the chunk's robots, and reads nothing that it writes for another robot. Its
  result is therefore the same for any division of the robots into chunks, in any order or concurrently.
- A *per-arena* phase gets whole arenas, and may read and write all their data.

All robots of an arena finish a phase before any starts the next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline, jit_inline_view
from brinkbot._simd.vectors import get_flat_slice

_ROBOTS_PER_CHUNK = 40  # Small arenas share a chunk, whose state stays in the L1 cache from phase to phase.


class Chunk(NamedTuple):
    """A rectangle of the [arena, robot] axes: either whole arenas, or consecutive robots of one arena."""

    first_arena: int
    stop_arena: int
    first_robot: int
    stop_robot: int


class Phase(NamedTuple):
    """A phase `function` with its `context`. It is compiled if `context` is a named tuple, and else interpreted."""

    function: Callable[[Any, Chunk], None]
    context: Any
    is_per_arena: bool = False
    sensor: str = ""  # If set, only this sensor needs the phase.


@jit_inline
def count_chunk_arenas(robot_count: int) -> int:
    """Return the maximum number of arenas of `robot_count` robots in a chunk, unless chunks run concurrently."""
    return max(1, _ROBOTS_PER_CHUNK // robot_count)


@jit_inline
def get_flat_bounds(chunk: Chunk, robot_count: int) -> tuple[int, int]:
    """Return the start and the stop of `chunk` in the flattened [arena, robot] axes, for arenas of `robot_count`."""
    return chunk.first_arena * robot_count + chunk.first_robot, (chunk.stop_arena - 1) * robot_count + chunk.stop_robot


@jit_inline_view
def select_chunk(array: np.ndarray, chunk: Chunk) -> np.ndarray:
    """Return the elements of `chunk` in the contiguous `array[arena, robot]`, as a one-dimensional view."""
    return get_flat_slice(array, get_flat_bounds(chunk, array.shape[1])[0], get_flat_bounds(chunk, array.shape[1])[1])


@jit_inline
def get_scratch_index(scratch: np.ndarray, index: int) -> int:
    """Return the row of `scratch` for the arena or robot `index`. Unless chunks run concurrently, all share one row."""
    return min(index, len(scratch) - 1)


def repeat_arrays[Arrays: tuple](arrays: Arrays, count: int) -> Arrays:
    """Return the named tuple `arrays` with `count` copies of each array along a new first axis, for `get_row`."""
    fields = (np.repeat(field[None], count, axis=0) if isinstance(field, np.ndarray) else field for field in arrays)
    return type(arrays)(*fields)
