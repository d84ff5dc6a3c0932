"""The phototaxis task."""

import math
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask
from brinkbot.envs.swarm.tasks.steering import compute_steering_direction, write_wheel_commands
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import compute_range_and_direction
from brinkbot.robots.model import CONTROL_TIMESTEP


class Phototaxis(NamedTuple):
    """The task of approaching the nearest lamp. The reward is proportional to the decrease in distance."""

    worth: float  # Reward per metre
    lamps: np.ndarray
    distances: np.ndarray  # [robot, 1]: distance to the nearest lamp before the current step

    def begin(self, robot: Record, placed: bool) -> None:
        self.distances[robot.number, 0] = _compute_lamp_distance(self.lamps, robot)

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        for robot_index, robot in enumerate(robots):
            distance = _compute_lamp_distance(self.lamps, robot)
            rewards[robot_index] = self.worth * (self.distances[robot_index, 0] - distance)
            self.distances[robot_index, 0] = distance

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        for robot_index in range(len(robots)):
            values[robot_index, 0] = self.distances[robot_index, 0]

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        write_wheel_commands(outputs, compute_steering_direction(inputs))


@jit_inline
def _compute_lamp_distance(lamps: np.ndarray, robot: Record) -> float:
    """Return the distance in metres from `robot` to the nearest of `lamps`."""
    min_distance = math.inf
    for lamp in lamps:
        min_distance = min(min_distance, compute_range_and_direction(lamp, robot.x, robot.y)[0])
    return min_distance


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Phototaxis:
    if not arena.lamps:
        raise InputError("task = 'phototaxis': needs an arena with a lamp, such as 'open'")
    max_travel = settings.steps * CONTROL_TIMESTEP * settings.speed
    return Phototaxis(MAX_EPOCH_SCORE / max_travel, arena.to_lamp_array(), np.zeros((robot_count, 1)))


TASK = FootbotTask(_create_task, arena="open", options=(), sensors="light", measures=("final_distance",), reads="")
