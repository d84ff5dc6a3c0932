"""The aggregation task."""

import math
from typing import Any, NamedTuple

import numpy as np

from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask
from brinkbot.envs.swarm.tasks.steering import (
    STOP,
    STRAIGHT,
    avoid_obstacles,
    compute_steering_direction,
    write_wheel_commands,
)
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.sweep_and_prune import (
    SweepAndPrune,
    compute_largest_cluster_size,
    create_sweep_and_prune,
)

CLUSTER_LINK_DISTANCE = 0.4  # Metres. Robots whose centres are closer than this are in the same cluster.
_MIN_LINK_RADII = 3  # The link distance of large robots, which could not come within `CLUSTER_LINK_DISTANCE`


class Aggregation(NamedTuple):
    """The task of forming one cluster. The reward is proportional to the fraction of robots in the largest cluster."""

    best: float  # Maximum reward per step
    broad_phase: SweepAndPrune
    room: np.ndarray  # Scratch buffer for union-find. The name is a checkpoint key

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        rewards[:] = self.best * compute_largest_cluster_size(self.broad_phase, self.room, robots) / len(robots)

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        centroid_x = centroid_y = 0.0
        for robot in robots:
            centroid_x += robot.x / len(robots)
            centroid_y += robot.y / len(robots)
        for robot_index, robot in enumerate(robots):
            values[robot_index, 0] = math.sqrt((robot.x - centroid_x) ** 2 + (robot.y - centroid_y) ** 2)

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` wheel commands towards the neighbours in `inputs[8:]`, or explore without neighbours."""
        direction = compute_steering_direction(inputs[8:])
        if direction == STOP and not inputs[8:].any():
            avoid_obstacles(memory, inputs, outputs, STRAIGHT)
        else:
            write_wheel_commands(outputs, direction)


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Aggregation:
    radius = settings.robot_model.radius
    return Aggregation(
        MAX_EPOCH_SCORE / settings.steps,
        create_sweep_and_prune(robot_count, radius, max(CLUSTER_LINK_DISTANCE, _MIN_LINK_RADII * radius)),
        np.zeros((2, robot_count), np.uint32),
    )


TASK = FootbotTask(
    _create_task, arena="room", options=(), sensors="proximity+neighbors", measures=("centroid_distance",), reads=""
)
