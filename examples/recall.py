"""A user-defined episodic task: output a bit after a delay. Reference it in a study as task = "recall.py:RECALL"."""

from typing import NamedTuple

import brinkbot


class Recall(NamedTuple):
    inputs: int = 2  # A one-hot code of the bit
    outputs: int = 1
    delay: int = 5

    def set_up(self, trial, seed):
        trial.bit = brinkbot.below(trial.stream, 2)

    def sense(self, trial, inputs):
        inputs[0] = trial.tick == 0 and trial.bit == 1
        inputs[1] = trial.tick == 0 and trial.bit == 0

    def respond(self, trial, outputs):
        trial.done = trial.tick == self.delay
        return 1.0 if trial.done and (outputs[0] > 0) == trial.bit else 0.0

    def reference(self, memory, inputs, outputs):
        """Optional: run the reference policy, whose score is 1 on the `normalized` scale."""
        memory[0] += inputs[0]
        outputs[0] = memory[0]


RECALL = brinkbot.TrialTask(Recall(), state=[("bit", "int8")], steps=6, trials=32)

if __name__ == "__main__":
    study = {"kind": "evolution", "task": f"{__file__}:RECALL", "founders": 500, "generations": 50, "replicates": 3}
    results = brinkbot.run(study, out="runs/recall")
    print(results.champions[["replicate", "fresh_score", "normalized"]])
