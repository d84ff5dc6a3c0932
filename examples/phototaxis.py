"""A user-defined foot-bot task: stay near the lamp. Reference it as task = "phototaxis.py:PHOTOTAXIS"."""

import math
from typing import NamedTuple

import brinkbot


class Phototaxis(NamedTuple):
    lamp: tuple[float, float]
    sensors: int = 16  # 8 proximity bits, then 8 light bits
    actuators: int = 2  # The wheels

    def begin(self, robot, placed):
        """Do nothing, since this task has no state."""

    def observe(self, robot):
        return robot.proximity_bits | robot.light_bits << 8

    def reward(self, robot):
        distance = math.hypot(robot.x - self.lamp[0], robot.y - self.lamp[1])
        return max(0.0, 1 - distance / 2) / 8, 0.0  # Up to 100 in an epoch, and no bonus


def create_task(arena, robots, settings):
    return Phototaxis(arena.lamps[0].position[:2])


PHOTOTAXIS = brinkbot.FootbotTask(create_task, arena="pillars")

if __name__ == "__main__":
    study = {"kind": "evolution", "task": f"{__file__}:PHOTOTAXIS", "robots": 3, "founders": 100, "generations": 20}
    results = brinkbot.run(study | {"replicates": 3}, out="runs/phototaxis")
    print(results.champions[["replicate", "fresh_score"]])  # Standing still scores about 15.
