"""The inner loop of evaluation. It runs compiled if the task is compiled, and otherwise as Python."""

import math
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot._jit.function_pointers import call_indirect


class EvaluationCallbacks(NamedTuple):
    """The methods of a `BatchedPolicy` and of its `Rollout`, as function pointers or Python callables."""

    load_controller: Any
    reset_policy: Any
    reset_rollout: Any
    run_steps: Any
    aggregate_results: Any


class EvaluationLoopParameters(NamedTuple):
    """The controllers and seeds of one loop. Each group of controllers gets the seeds after the previous group's."""

    seed: int  # The first episode seed of the first group
    first_controller: int
    steps_per_call: int
    group_size: int
    group_offset: int  # The index of `first_controller` within its group


@jit_inline
def run_evaluation_loop(
    callbacks: EvaluationCallbacks,
    parameters: EvaluationLoopParameters,
    traits: np.ndarray,
    result: np.ndarray,
    episode_scores: np.ndarray,
    table: np.ndarray,
    fitness_cache: np.ndarray,
) -> bool:
    """Evaluate one controller per row of `table`, as `parameters` specify. Return False at a non-finite score.

    `traits`, `result` and `episode_scores` are the buffers that `callbacks` write to.

    Most mutations are neutral, so controllers with equal digests in one group share an evaluation. `fitness_cache` is
    a zeroed, direct-mapped hash table whose entries are (digest, row of `table` + 1).
    """
    seed, group_position = parameters.seed, parameters.group_offset
    for index, row in enumerate(table):
        skipped_episodes = len(episode_scores) * (group_position == parameters.group_size)
        seed += skipped_episodes
        group_position = group_position % parameters.group_size + 1  # Counted from 1
        digest = call_indirect(callbacks.load_controller, parameters.first_controller + index)
        entry = fitness_cache[digest % len(fitness_cache)]
        group_start_row = max(index + 1 - group_position, 0)
        if entry[1] > group_start_row and entry[0] == digest:
            _copy_values_to_row(table[entry[1] - 1], row, 0)
        else:
            call_indirect(callbacks.reset_policy, seed)
            call_indirect(callbacks.reset_rollout, skipped_episodes)
            while call_indirect(callbacks.run_steps, parameters.steps_per_call):
                pass
            call_indirect(callbacks.aggregate_results, 0)
            if not math.isfinite(result[0]):
                return False
            _copy_values_to_row(result, row, 0)
            _copy_values_to_row(episode_scores, row, len(result) + len(traits))
            entry[0], entry[1] = digest, index + 1
        _copy_values_to_row(traits, row, len(result))
    return True


run_compiled_evaluation_loop = jit(run_evaluation_loop)


@jit_inline
def _copy_values_to_row(values: np.ndarray, row: np.ndarray, offset: int) -> None:
    """Copy `values` to `row[offset:]`, truncating them at the end of `row`."""
    for index in range(min(len(values), len(row) - offset)):
        row[offset + index] = values[index]
