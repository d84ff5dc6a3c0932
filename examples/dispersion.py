"""A user-defined swarm task: dispersion. Reference it in a study as task = "dispersion.py:DISPERSION"."""

from typing import NamedTuple

import numpy as np

import brinkbot


class Dispersion(NamedTuple):
    max_reward: float  # Per step
    nearest_range: np.ndarray  # [robot]: the range of the nearest neighbour, capped at 1 m

    def begin(self, robot, placed):
        self.nearest_range[robot.number] = 1.0

    def hear(self, robot, packet):
        self.nearest_range[robot.number] = min(self.nearest_range[robot.number], packet.range)

    def reward_swarm(self, robots, rewards):
        rewards[:] = self.max_reward * self.nearest_range.mean()  # The same for all robots
        self.nearest_range[:] = 1.0

    def measure(self, robots, values):
        for robot in robots:
            values[robot.number, 0] = max(robot.neighbors)


def create_task(arena, robots, settings):
    return Dispersion(100 / settings.steps, np.ones(robots))


DISPERSION = brinkbot.FootbotTask(create_task, arena="room", sensors="proximity+neighbors", measures=("closeness",))

if __name__ == "__main__":
    study = {"kind": "evolution", "task": DISPERSION, "controller": "neural-network", "observation": "raw"}
    study |= {"action": "reversible", "steps": 200, "founders": 100, "generations": 20, "replicates": 2}
    results = brinkbot.run(study, out="runs/dispersion")
    print(results.champions[["replicate", "fresh_score", "closeness"]])
