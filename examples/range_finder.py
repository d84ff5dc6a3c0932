"""A user-defined sensor. Reference it in a study as sensors = "light+range_finder.py:RangeFinder"."""

from typing import NamedTuple

import brinkbot


class RangeFinder(NamedTuple):
    """Long rays that fan out ahead. A reading falls from 1 at the robot's centre to 0 at `max_range`."""

    readings: int = 5
    spacing: float = 0.5  # Radians
    max_range: float = 1.0  # Metres

    def read(self, robot, world, readings):
        for index in range(self.readings):
            angle = self.spacing * (index - self.readings // 2)
            distance, _ = world.cast_ray(robot, angle, self.max_range)
            readings[index] = 1 - distance / self.max_range


if __name__ == "__main__":
    study = {"kind": "evolution", "task": "obstacle-avoidance", "sensors": RangeFinder, "observation": "raw"}
    study |= {"controller": "neural-network", "action": "continuous", "steps": 200, "founders": 100, "generations": 20}
    results = brinkbot.run(study | {"replicates": 2}, out="runs/range-finder")
    print(results.champions[["replicate", "fresh_score", "contacts"]])
