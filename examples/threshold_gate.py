"""A user-defined gate: a threshold unit. Add it to a study's gate set with gates = "buffet+threshold_gate.py:Unit"."""

from typing import NamedTuple

import brinkbot


class Unit(NamedTuple):
    threshold: float = 0.25

    def fire(self, inputs, weights):
        """Return one output of the gate, from its four `inputs` and that output's four `weights`."""
        total = 0.0
        for slot in range(4):
            total += inputs[slot] * weights[slot]
        return 1.0 if total > self.threshold else 0.0


if __name__ == "__main__":
    study = {"kind": "evolution", "task": "xor", "gates": f"{__file__}:Unit", "generations": 50, "replicates": 3}
    results = brinkbot.run(study, out="runs/threshold")
    print(results.champions[["replicate", "fresh_score"]])
