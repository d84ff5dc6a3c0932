"""Symbolic regression: output x₁·x₂·(x₂ − x₁) for inputs x₁ and x₂ in [−2, 2].

Reward: the negative squared error.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.portable_math import log1p_array
from brinkbot.core.rng import uniform
from brinkbot.envs.episodic.tasks.base import TrialTask

_MAX_TARGET = 16.0  # The maximum magnitude of the target function.


class SymbolicRegression(NamedTuple):
    inputs: int = 2
    outputs: int = 1

    def set_up(self, trial: Record, seed: int) -> None:
        trial.first, trial.second = 4 * uniform(trial.stream) - 2, 4 * uniform(trial.stream) - 2

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        inputs[0], inputs[1] = trial.first, trial.second

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        trial.done = True
        trial.answer = min(max(outputs[0], -_MAX_TARGET), _MAX_TARGET)
        return -((trial.answer - _compute_target_value(trial.first, trial.second)) ** 2)

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write `trial.answer` to `values[0]` if the target is positive, and otherwise to `values[1]`."""
        is_positive = _compute_target_value(trial.first, trial.second) > 0
        values[0] = trial.answer * is_positive
        values[1] = trial.answer * (not is_positive)

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        outputs[0] = _compute_target_value(inputs[0], inputs[1])


@jit_inline
def _compute_target_value(x1: float, x2: float) -> float:
    return x1 * x2 * (x2 - x1)


TASK = TrialTask(
    SymbolicRegression(),
    [("first", np.float32), ("second", np.float32), ("answer", np.float64)],
    steps=1,
    updates=10,
    trials=100,
    summed=100,
    input_bounds=(2, 2),
    output_bound=_MAX_TARGET,
    floors=(0.0,),
    measures=("answer_if_positive", "answer_if_negative"),
    log_weights=lambda scores: -60 * log1p_array(-scores),
    input_names=("x1", "x2"),
    output_names=("answer",),
)
