"""The attractors of an autonomous Boolean network, sampled from random initial states."""

import collections
from collections.abc import Callable

import numpy as np
import pandas as pd

from brinkbot.core.errors import InputError

TransitionFunction = Callable[[np.ndarray], np.ndarray]


def sample_attractors(
    transition: TransitionFunction, node_count: int, sample_count: int, max_steps: int, seed: int
) -> pd.DataFrame:
    """Return a row per cycle of `transition` reached from `sample_count` random states, by decreasing frequency.

    A last row counts the samples that reached no cycle within `max_steps` updates.
    """
    if sample_count < 1 or max_steps < 1:
        raise InputError(f"samples = {sample_count}, max_steps = {max_steps}: should each be at least 1")
    rng = np.random.default_rng(seed)
    initial_states = (rng.integers(2, size=node_count, dtype=np.uint8) for _ in range(sample_count))
    counter = collections.Counter(_find_cycle(transition, state, max_steps) for state in initial_states)
    counts = sorted(counter.most_common(), key=lambda item: not item[0])  # The empty cycle goes last.
    rows = [(len(cycle) or None, count / sample_count, _unpack_states(cycle, node_count)) for cycle, count in counts]
    return pd.DataFrame(rows, columns=["period", "share", "states"]).astype({"period": "Int64"})


def _unpack_states(cycle: tuple[bytes, ...], node_count: int) -> np.ndarray:
    states = [np.unpackbits(np.frombuffer(state, np.uint8), count=node_count) for state in cycle]
    return np.array(states, np.uint8).reshape(len(cycle), node_count)


def _find_cycle(transition: TransitionFunction, state: np.ndarray, max_steps: int) -> tuple[bytes, ...]:
    """Return the packed states of the cycle reached from `state` within `max_steps`, or an empty tuple.

    The cycle is rotated to start at its minimum state, which makes the representation canonical.
    """
    first_visits: dict[bytes, int] = {}
    for step in range(max_steps + 1):
        first_visit = first_visits.setdefault(np.packbits(state).tobytes(), step)
        if first_visit < step:
            cycle = list(first_visits)[first_visit:]
            start = cycle.index(min(cycle))
            return (*cycle[start:], *cycle[:start])
        state = transition(state)
    return ()
