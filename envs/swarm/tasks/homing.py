"""The homing task."""

from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.tasks.base import MAX_EPOCH_SCORE, FootbotTask
from brinkbot.envs.swarm.tasks.steering import (
    STOP,
    STRAIGHT,
    avoid_obstacles,
    compute_steering_direction,
    write_wheel_commands,
)
from brinkbot.robots.arena.floor_image import FloorRaster, create_floor_raster
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.sensors.ground import Floor, get_floor_grey

MAX_HOME_GREY = 0.1  # Floor with a grey level up to this value is part of the home area.


class Homing(NamedTuple):
    """The task of gathering on black floor. The reward is proportional to the fraction of robots on black floor."""

    best: float  # Maximum reward per step
    patches: np.ndarray
    floor: float  # Grey level outside the patches and the raster
    raster: FloorRaster

    def reward_swarm(self, robots: np.ndarray, rewards: np.ndarray) -> None:
        rewards[:] = self.best * _count_robots_at_home(self, robots) / len(robots)

    def measure(self, robots: np.ndarray, values: np.ndarray) -> None:
        values[:, 0] = _count_robots_at_home(self, robots)

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        """Write wheel commands towards the light in `inputs[8:16]` to `outputs`.

        If the light is occluded, explore unless the ground bits `inputs[16:20]` all read black.
        """
        direction = compute_steering_direction(inputs[8:])
        if direction == STOP and inputs[16:20].any():
            avoid_obstacles(memory, inputs, outputs, STRAIGHT)
        else:
            write_wheel_commands(outputs, direction)


@jit_inline
def _count_robots_at_home(task: Homing, robots: np.ndarray) -> int:
    count = 0
    for robot in robots:
        count += get_floor_grey(Floor(task.patches, task.raster, task.floor), robot.x, robot.y) <= MAX_HOME_GREY
    return count


def _create_task(arena: Arena, robot_count: int, settings: Any) -> Homing:
    raster = create_floor_raster(arena.floor_image)
    if min([raster.grey_levels.min(initial=1), *(patch.grey for patch in arena.patches)]) > MAX_HOME_GREY:
        raise InputError(
            f"task = 'homing': needs an arena with a patch or floor_image whose grey is {MAX_HOME_GREY} or less, "
            "such as 'home'"
        )
    return Homing(MAX_EPOCH_SCORE / settings.steps, arena.to_patch_array(), arena.floor, raster)


TASK = FootbotTask(
    _create_task,
    arena="home",
    options=(),
    sensors="proximity+light+ground+neighbors",
    measures=("robots_home",),
    reads="",
)
