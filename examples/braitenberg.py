"""A user-defined controller type that supports export: each output is a weighted sum of the inputs, plus 1.

brinkbot run demo --set controller=braitenberg.py:Vehicles
"""

from typing import NamedTuple

import numpy as np

import brinkbot
from brinkbot.controllers.export.description import OUTPUTS, Block, Description, input_term, output_term


class Vehicle(NamedTuple):
    weights: np.ndarray  # [output, input]

    def act(self, memory, inputs, outputs, stream):
        for output in range(len(outputs)):
            outputs[output] = 1
            for channel in range(len(inputs)):
                outputs[output] += self.weights[output, channel] * inputs[channel]


class Vehicles(brinkbot.ControllerKind):
    def random(self, rng):
        return Vehicle(rng.standard_normal((self.channels.outputs, self.channels.inputs), np.float32))

    class Mutation(brinkbot.Variation):
        def change(self, controller, rng):
            controller.weights[:] += rng.normal(0, 0.3, controller.weights.shape)

    def describe(self, arrays):
        channels, blocks = self.channels, []
        for output, name in enumerate(channels.names[1]):
            total = sum((weight * input_term(channels, i) for i, weight in enumerate(arrays.weights[output])), 1.0)
            blocks.append(Block(name, [(OUTPUTS[output], output_term(channels, total))]))
        return Description("A Braitenberg vehicle", channels, sense=[], update=[], respond=blocks)
