"""XOR: output the exclusive or of two random input bits.

Reward: 1 for the correct output.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record
from brinkbot.core.rng import below
from brinkbot.envs.episodic.tasks.base import TrialTask, create_exponential_weighting


class Xor(NamedTuple):
    inputs: int = 2
    outputs: int = 1

    def set_up(self, trial: Record, seed: int) -> None:
        trial.first, trial.second = below(trial.stream, 2), below(trial.stream, 2)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        inputs[0], inputs[1] = trial.first, trial.second

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        trial.done = True
        return 1.0 * ((outputs[0] > 0) == (trial.first != trial.second))

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write `trial.score` to `values[0]` if the input bits are equal, and otherwise to `values[1]`."""
        are_equal = trial.first == trial.second
        values[0] = trial.score * are_equal
        values[1] = trial.score * (not are_equal)

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        outputs[0] = inputs[0] != inputs[1]


TASK = TrialTask(
    Xor(),
    [("first", np.int8), ("second", np.int8)],
    steps=1,
    updates=10,
    trials=100,
    summed=100,
    measures=("right_if_same", "right_if_different"),
    log_weights=create_exponential_weighting(5),
    input_names=("first", "second"),
    output_names=("answer",),
)
