"""Value judgment: identify the more frequent of two lights.

Inputs: one bit per light. Exactly one is on at each step: the favoured light with probability 0.55.
Outputs: in the last 20 of the 100 steps, 10 selects the first light and 01 the second, which ends the episode.
Reward: 1 for selecting the favoured light.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record
from brinkbot.core.rng import below, uniform
from brinkbot.envs.episodic.tasks.base import LEFT, RIGHT, STAY, TrialTask, create_exponential_weighting, encode_action

_STEP_COUNT = 100
_RESPONSE_STEPS = 20
_FAVOURED_PROBABILITY = 0.55


class ValueJudgment(NamedTuple):
    inputs: int = 2
    outputs: int = 2
    action_independent_steps: int = _STEP_COUNT - _RESPONSE_STEPS

    def set_up(self, trial: Record, seed: int) -> None:
        trial.favoured = below(trial.stream, 2)
        for step in range(_STEP_COUNT + 1):
            trial.lights[step] = trial.favoured ^ (uniform(trial.stream) >= _FAVOURED_PROBABILITY)

    def sense(self, trial: Record, inputs: np.ndarray) -> None:
        light_index = trial.lights[np.uint32(trial.tick)]
        inputs[0], inputs[1] = 1 - light_index, light_index

    def respond(self, trial: Record, outputs: np.ndarray) -> float:
        if trial.tick < self.action_independent_steps:
            return 0.0
        selects_first, selects_second = outputs[0] > 0, outputs[1] > 0
        trial.done = selects_first != selects_second
        return 1.0 * (trial.done & (selects_second == trial.favoured))

    def measure(self, trial: Record, values: np.ndarray) -> None:
        """Write `trial.score` to `values[trial.favoured]`, 0 for the other light, and the step count to `values[2]`."""
        values[0] = trial.score * (1 - trial.favoured)
        values[1] = trial.score * trial.favoured
        values[2] = trial.tick

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Accumulate the difference of `inputs` in `memory[1]`, and select a light in `outputs` at the last step."""
        memory[0] += 1
        memory[1] += inputs[0] - inputs[1]
        encode_action(outputs, STAY if memory[0] < _STEP_COUNT else LEFT if memory[1] > 0 else RIGHT)


TASK = TrialTask(
    ValueJudgment(),
    [("favoured", np.int8), ("lights", np.int8, (_STEP_COUNT + 1,))],
    steps=_STEP_COUNT,
    trials=100,
    summed=100,
    measures=("right_if_first", "right_if_second", "duration"),
    log_weights=create_exponential_weighting(1),
    input_names=("first_light", "second_light"),
    output_names=("choose_first", "choose_second"),
)
