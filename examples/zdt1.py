"""The two-objective benchmark ZDT1 (Zitzler, Deb and Thiele, 2000) as a user-defined task, solved with NSGA-II."""

import math
from typing import NamedTuple

import numpy as np

import brinkbot


class Zdt1(NamedTuple):
    inputs: int = 1
    outputs: int = 30  # The decision variables, scaled from [0, 1] to [-1, 1]

    def set_up(self, trial, seed):
        pass

    def sense(self, trial, inputs):
        inputs[0] = 0

    def respond(self, trial, outputs):
        total = 0.0
        for index in range(1, len(outputs)):
            total += (outputs[index] + 1) / 2
        g = 1 + 9 * total / (len(outputs) - 1)
        trial.f1 = (outputs[0] + 1) / 2
        trial.f2 = g * (1 - math.sqrt(trial.f1 / g))
        return -trial.f1 - trial.f2  # The score selects only the champion.

    def measure(self, trial, values):
        values[0] = trial.f1
        values[1] = trial.f2


ZDT1 = brinkbot.TrialTask(
    Zdt1(), state=[("f1", "float64"), ("f2", "float64")], steps=1, output_bound=1.0, measures=("f1", "f2")
)


class Vector(NamedTuple):
    parameters: np.ndarray  # [output], in [0, 1]

    def act(self, memory, inputs, outputs, stream):
        for index in range(len(outputs)):
            outputs[index] = 2 * self.parameters[index] - 1


class Vectors(brinkbot.ControllerKind):
    """Controllers with constant outputs."""

    def random(self, rng):
        return Vector(rng.random(self.channels.outputs))

    class Mutation(brinkbot.Variation):
        """Bounded polynomial mutation (Deb and Goyal, 1996), of one variable on average."""

        distribution_index: float = 20

        def change(self, vector, rng):
            values, exponent = vector.parameters, self.distribution_index + 1
            for index in np.flatnonzero(rng.random(len(values)) < 1 / len(values)):
                direction, sample = rng.choice([-1, 1]), rng.random()
                distance_to_bound = 1 - values[index] if direction > 0 else values[index]
                step = 1 - (sample + (1 - sample) * (1 - distance_to_bound) ** exponent) ** (1 / exponent)
                values[index] = np.clip(values[index] + direction * step, 0, 1)


STUDY = {
    "kind": "evolution",
    "task": f"{__file__}:ZDT1",
    "controller": f"{__file__}:Vectors",
    "method": "nsga-ii",
    "objectives": "-f1+-f2",
    "reevaluate": False,
    "crossover": True,
    "founders": 100,
    "generations": 249,  # 25,000 evaluations
    "fresh_exams": 1,
    "replicates": 3,
}

if __name__ == "__main__":
    results = brinkbot.run(STUDY, out="runs/zdt1")
    print(results.compute_hypervolumes({"f1": 1.1, "f2": 1.1})["hypervolume"])  # The true front has 0.8767.
