"""An episodic task with the channels of RM1.2: one robot scores while it rests on a white disc under a lamp."""

import math
from typing import NamedTuple

import brinkbot
from brinkbot.controllers.state_machine.policy import CHANNELS


class Beacon(NamedTuple):
    inputs: int = 15
    outputs: int = 2

    def set_up(self, trial, seed):
        trial.x, trial.y, trial.heading = 0.5, 0.0, 2 * math.pi * brinkbot.uniform(trial.stream)

    def sense(self, trial, inputs):
        bearing = math.atan2(-trial.y, -trial.x) - trial.heading
        for channel in range(15):
            inputs[channel] = 0
        for index in range(4):
            inputs[4 + index] = max(0.0, math.cos(bearing - (2 * index + 1) * math.pi / 4))
        inputs[8] = 1.0 if math.hypot(trial.x, trial.y) < 0.05 else 0.5
        inputs[14] = 1

    def respond(self, trial, outputs):
        trial.heading += 0.3 * (outputs[1] - outputs[0])
        trial.x += 0.01 * (outputs[0] + outputs[1]) * math.cos(trial.heading)
        trial.y += 0.01 * (outputs[0] + outputs[1]) * math.sin(trial.heading)
        return 1.0 if math.hypot(trial.x, trial.y) < 0.05 and outputs[0] == outputs[1] == 0 else 0.0


BEACON = brinkbot.TrialTask(
    Beacon(),
    state=[("x", "f8"), ("y", "f8"), ("heading", "f8")],
    steps=100,
    trials=4,
    updates=1,
    input_bounds=(1,) * 15,
    output_bound=1,
    input_names=CHANNELS.input_names,
    output_names=CHANNELS.output_names,
)
