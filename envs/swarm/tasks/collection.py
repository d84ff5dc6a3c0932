"""The collection task, which is central-place foraging for items."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.tasks.base import FootbotTask
from brinkbot.envs.swarm.tasks.steering import (
    LEFT,
    RIGHT,
    STOP,
    STRAIGHT,
    avoid_obstacles,
    compute_steering_direction,
)
from brinkbot.envs.swarm.tasks.zones import Bounds, get_zone_bounds, is_in_zone
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.ray_casting import is_detectable
from brinkbot.robots.objects import is_overlapping, respawn_item

_PICK_UP, _DELIVERY = range(2)  # Events
_EVENT_BONUS = 10.0
_NO_ITEM = -1


class Collection(NamedTuple):
    """The task of bringing items to the nest, which is the green zone.

    Outside the nest, a robot without an item picks up one that it touches. In the nest it delivers the item, which
    respawns. Each of these events earns a bonus.
    """

    nest: Bounds
    robot_radius: float
    obstacles: np.ndarray
    carried_items: np.ndarray  # [robot]: an index of `objects`, or `_NO_ITEM`
    counts: np.ndarray  # [robot, event]
    objects: Any = None
    sensors: int = 1

    def begin(self, robot: Record, placed: bool) -> None:
        self.counts[robot.number, :] = 0
        self.carried_items[robot.number] = _NO_ITEM
        for index, item in enumerate(self.objects):
            if item.carrier == robot.number:
                self.carried_items[robot.number] = index

    def observe(self, robot: Record) -> int:
        return self.carried_items[robot.number] != _NO_ITEM

    def reward(self, robot: Record) -> tuple[float, float]:
        carried, is_in_nest = self.carried_items[robot.number], is_in_zone(self.nest, robot)
        if carried != _NO_ITEM:
            if is_in_nest and respawn_item(self.objects[carried], self.objects, self.obstacles, robot.stream):
                self.carried_items[robot.number] = _NO_ITEM
                self.counts[robot.number, _DELIVERY] += 1
                return 0.0, _EVENT_BONUS
        elif not is_in_nest:
            for index, item in enumerate(self.objects):
                if item.is_item and is_detectable(item) and is_overlapping(item, robot.x, robot.y, self.robot_radius):
                    item.carrier, self.carried_items[robot.number] = robot.number, index
                    self.counts[robot.number, _PICK_UP] += 1
                    return 0.0, _EVENT_BONUS
        return 0.0, 0.0

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        for index in np.ndindex(self.counts.shape):
            values[index] = self.counts[index]

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write to `outputs` commands that approach the lamp with an item, and otherwise the most frontal item.

        `inputs[8:16]` are the light sectors, `inputs[16:24]` the object sectors, and `inputs[24]` is 1 with an item.
        """
        direction = STRAIGHT
        if inputs[24]:
            direction = compute_steering_direction(inputs[8:])
        elif not (inputs[16] or inputs[23]):
            direction = LEFT if inputs[17] else RIGHT if inputs[22] else STRAIGHT
        avoid_obstacles(memory, inputs, outputs, STRAIGHT if direction == STOP else direction)

    def leds(self) -> list[str]:
        return ["white" if index == _NO_ITEM else "gold" for index in self.carried_items]


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Collection:
    (nest,) = get_zone_bounds("collection", arena, ("green",), "nest")
    if not arena.items:
        raise InputError("task = 'collection': needs an arena with items, such as 'nest'")
    return Collection(
        nest,
        settings.robot_model.radius,
        arena.to_obstacle_array(),
        carried_items=np.full(robot_count, _NO_ITEM, np.int32),
        counts=np.zeros((robot_count, 2), np.int32),
    )


TASK = FootbotTask(
    _create_task,
    arena="nest",
    options=(),
    sensors="proximity+light+objects",
    measures=("pick_ups", "deliveries"),
    inputs=("carrying",),
    reads="",
)
