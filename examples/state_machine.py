"""A user-defined controller type: a state machine. Reference it as controller = "state_machine.py:Machines"."""

from typing import NamedTuple

import numpy as np

import brinkbot


class Machine(NamedTuple):
    input_indices: np.ndarray  # [state]: the index of the input that the state reads
    transitions: np.ndarray  # [state, bit]: the next state
    actions: np.ndarray  # [state, output]

    def act(self, memory, inputs, outputs, stream):
        """Run one step. This method is compiled, and `memory` is zeroed before each episode."""
        state = int(memory[0])
        memory[0] = state = self.transitions[state, int(inputs[self.input_indices[state]] > 0)]
        for output in range(len(outputs)):
            outputs[output] = self.actions[state, output]


class Machines(brinkbot.ControllerKind):
    states: int = 4

    def random(self, rng):
        return Machine(
            rng.integers(self.channels.inputs, size=self.states),
            rng.integers(self.states, size=(self.states, 2)),
            rng.choice([-1.0, 1.0], size=(self.states, self.channels.outputs)),
        )

    class Mutation(brinkbot.Variation):
        redraw_rate: float = 0.1

        def change(self, machine, rng):
            for old, new in zip(machine, self.kind.random(rng), strict=True):
                np.copyto(old, new, where=rng.random(old.shape) < self.redraw_rate)


if __name__ == "__main__":
    study = {"controller": Machines, "states": [1, 4], "epochs": 150, "replicates": 3}
    results = brinkbot.run(study, out="runs/state-machine")
    print(results.summary[["states", "best_score", "fresh_score"]])  # With one state, it ignores its inputs.
