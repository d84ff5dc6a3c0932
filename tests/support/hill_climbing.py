"""A driver that runs hill climbing on synthetic scores, without simulating a task."""

import numpy as np

from brinkbot.evaluation.evaluator import Evaluation

from support.helpers import read_first_cell

_ROBOT_COUNT = 3


class HillClimbingDriver:
    """The search state and current candidates of three robots."""

    def __init__(self, seed=0, **settings):
        cell = read_first_cell(robots=_ROBOT_COUNT, seed=seed, **settings)
        self.method = cell.components.method
        self.search = cell.create_replicate(0).search
        self.candidates = self.method.ask(self.search)

    def run_epoch(self, scores=0.0):
        """Pass `scores`, a scalar or one value per robot, to `tell`, and get the next candidates from `ask`."""
        self.method.tell(self.search, self.candidates, Evaluation(np.full(_ROBOT_COUNT, scores), {}, {}, None))
        self.search.step += 1
        self.candidates = self.method.ask(self.search)

    def count_differences(self):
        """Return, for each modified array by name, the set of the candidates' Hamming distances from their incumbents.

        The truth tables are compared bit by bit.
        """
        old, new = self.search.incumbents.arrays, self.candidates.arrays
        counts = {
            name: (old_array != new_array).reshape(_ROBOT_COUNT, -1).sum(axis=1)
            for name, old_array, new_array in zip(old._fields, old, new, strict=True)
        }
        counts["tables"] = np.unpackbits(old.tables ^ new.tables, axis=1).sum(axis=(1, 2))
        return {name: set(robot_counts.tolist()) for name, robot_counts in counts.items() if robot_counts.any()}
