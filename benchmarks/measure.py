"""Timing functions, and the reference update: a unit of time that makes different machines comparable."""

import tempfile
import time
from collections.abc import Callable

import numba
import numpy as np

import brinkbot

NODE_COUNT = 1000


@numba.njit
def _run_reference_updates(
    sources: np.ndarray, tables: np.ndarray, state: np.ndarray, next_state: np.ndarray, update_count: int
) -> None:
    """Update a Boolean network with three `sources` per node `update_count` times, in scalar code."""
    for _ in range(update_count):
        for node in range(len(state)):
            row = state[sources[node, 0]] | state[sources[node, 1]] << 1 | state[sources[node, 2]] << 2
            next_state[node] = tables[node] >> row & 1
        state, next_state = next_state, state


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the minimum wall time of `repeats` calls of `function`, in seconds."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_reference_update() -> float:
    """Return the duration in seconds of a reference update: one scalar update of a 1000-node Boolean network."""
    update_count = 50_000
    rng = np.random.default_rng(0)
    sources = rng.integers(NODE_COUNT, size=(NODE_COUNT, 3), dtype=np.uint16)
    tables = rng.integers(256, size=NODE_COUNT, dtype=np.uint8)
    states = rng.integers(2, size=(2, NODE_COUNT), dtype=np.uint8)
    return (
        measure_seconds(lambda: _run_reference_updates(sources, tables, *states, update_count), repeats=6)
        / update_count
    )


def measure_study_seconds(study: dict, workers: int = 1) -> float:
    """Return the wall time in seconds of `brinkbot.run` for `study` on `workers`, including storage of the results."""
    with tempfile.TemporaryDirectory() as directory:
        return measure_seconds(lambda: brinkbot.run(study, out=directory, workers=workers, progress=False))
