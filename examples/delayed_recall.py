"""A task with a parameter. Reference it in a study as task = "delayed_recall.py:DelayedRecall"."""

from pydantic import Field
from recall import Recall

import brinkbot


class DelayedRecall(brinkbot.ParameterizedTask):
    """The task of recall.py, with its delay as a setting."""

    delay: int = Field(5, ge=1, le=100)

    def create_task(self):
        return brinkbot.TrialTask(Recall(delay=self.delay), state=[("bit", "int8")], steps=self.delay + 1, trials=32)


if __name__ == "__main__":
    study = {"kind": "evolution", "task": DelayedRecall, "delay": [2, 20], "founders": 500, "generations": 50}
    results = brinkbot.run(study | {"replicates": 3}, out="runs/delayed-recall")
    print(results.summary[["delay", "fresh_score"]])
