"""The cooperative transport task."""

import math
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask
from brinkbot.envs.swarm.tasks.steering import (
    STRAIGHT,
    avoid_obstacles,
    compute_vector_direction,
    sum_sector_directions,
    write_wheel_commands,
)
from brinkbot.envs.swarm.tasks.zones import Bounds, get_zone_bounds, is_in_zone
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import compute_range_and_direction
from brinkbot.robots.objects import create_objects

_CLOSENESS_WEIGHT = 0.2
_CLOSENESS_RANGE = 1.0  # Metres
_MIN_DISTANCE = 0.01  # Metres. Scattered cylinders may all start in the zone.


class Transport(NamedTuple):
    """The task of pushing the movable cylinders into the green zone.

    The reward is proportional to the fraction of their initial distance from the zone that they have covered. One robot
    moves nothing, so robots that gather behind a cylinder earn up to `_CLOSENESS_WEIGHT` of its remaining distance.
    """

    best: float  # Maximum reward per step
    goal: Bounds
    initial_distance: np.ndarray  # [1]: the total when the cylinders were placed, or 0 until the first epoch begins
    objects: Any = None

    def begin(self, robot: Record, placed: bool) -> None:
        if self.initial_distance[0] == 0:
            self.initial_distance[0] = max(_sum_goal_distances(self.goal, self.objects), _MIN_DISTANCE)

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        remaining = 0.0
        for body in self.objects:
            distance = _compute_goal_offset(self.goal, body)[2]
            if distance > 0:
                remaining += distance * (1 - _CLOSENESS_WEIGHT * _compute_mean_closeness(self, body, robots))
        rewards[:] = self.best * (1 - remaining / self.initial_distance[0])

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        delivered_count = 0
        for body in self.objects:
            delivered_count += is_in_zone(self.goal, body) and not body.is_item
        values[:, 0] = _sum_goal_distances(self.goal, self.objects)
        values[:, 1] = delivered_count

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` commands that push the object if the lamp is beyond it, and otherwise go around it.

        `inputs[8:16]` are the light sectors, and `inputs[16:24]` the object sectors. Without an object, explore.
        """
        light_x, light_y = sum_sector_directions(inputs[8:])
        object_x, object_y = sum_sector_directions(inputs[16:])
        along, across = object_x * light_x + object_y * light_y, object_x * light_y - object_y * light_x
        if object_x == 0 and object_y == 0:
            avoid_obstacles(memory, inputs, outputs, STRAIGHT)
        elif along >= abs(across):
            write_wheel_commands(outputs, compute_vector_direction(object_x, object_y))
        else:
            side = math.copysign(1.0, across)
            direction = compute_vector_direction(0.5 * object_x + side * object_y, 0.5 * object_y - side * object_x)
            avoid_obstacles(memory, inputs, outputs, direction)


@jit_inline
def _compute_goal_offset(goal: Bounds, body: Record) -> tuple[float, float, float]:
    """Return the vector from `body` to the nearest point of the rectangle `goal`, and its length. An item has zeros."""
    left, right, bottom, top = goal
    dx, dy = min(max(body.x, left), right) - body.x, min(max(body.y, bottom), top) - body.y
    return (0.0, 0.0, 0.0) if body.is_item else (dx, dy, math.sqrt(dx * dx + dy * dy))


@jit_inline
def _sum_goal_distances(goal: Bounds, objects: np.ndarray) -> float:
    total = 0.0
    for body in objects:
        total += _compute_goal_offset(goal, body)[2]
    return total


@jit_inline
def _compute_mean_closeness(task: Transport, body: Record, robots: np.ndarray) -> float:
    """Return the mean closeness, from 0 to 1, of `robots` to the point of the rim of `body` opposite the goal."""
    dx, dy, distance = _compute_goal_offset(task.goal, body)
    x, y = body.x - body.radius * dx / distance, body.y - body.radius * dy / distance
    total = 0.0
    for robot in robots:
        total += max(0.0, 1 - compute_range_and_direction(robot, x, y)[0] / _CLOSENESS_RANGE)
    return total / len(robots)


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Transport:
    (goal,) = get_zone_bounds("transport", arena, ("green",), "depot")
    if not _sum_goal_distances(goal, create_objects(arena, 1)[0].view(np.recarray)):
        raise InputError(
            "task = 'transport': needs an arena with movable_cylinders outside the zone 'green', such as 'depot'"
        )
    return Transport(MAX_EPOCH_SCORE / settings.steps, goal, np.zeros(1))


TASK = FootbotTask(
    _create_task,
    arena="depot",
    options=(),
    sensors="proximity+light+objects",
    measures=("goal_distance", "objects_at_goal"),
    reads="",
    defaults={"robots": 10},  # In environments too, since one robot can't move the cylinder
)
