"""The object sensor: the nearest movable cylinder or item in each 45° sector. Only obstacles occlude."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, to_int
from brinkbot._simd.vectors import fill_field
from brinkbot.robots.collision.geometry import (
    compute_range_and_direction,
    compute_signed_distance,
    intersect_ray_obstacle,
    to_local_frame,
)
from brinkbot.robots.collision.ray_casting import RayScene, create_ray_scene, is_detectable
from brinkbot.robots.phases import Chunk, Phase
from brinkbot.robots.sensors.base import SECTOR_ANGLES, SensorSetup, SensorType
from brinkbot.robots.sensors.range_and_bearing import compute_octant


class _ObjectSensors(NamedTuple):
    scene: RayScene
    max_range: float  # Between the rims of a robot and an object


@jit_inline
def _update_readings(sensors: _ObjectSensors, chunk: Chunk) -> None:
    """Set `objects` to 1 − the nearest object's gap / the range, or 0. This is a per-robot phase."""
    scene = sensors.scene
    for arena in range(chunk.first_arena, chunk.stop_arena):
        for robot in scene.robots[arena, chunk.first_robot : chunk.stop_robot]:
            fill_field(robot.objects, 0.0)
            free_distance = math.inf  # No obstacle is nearer.
            for obstacle in scene.obstacles:
                free_distance = min(free_distance, compute_signed_distance(obstacle, robot.x, robot.y))
            for body in scene.objects[arena]:
                x, y = body.x - robot.x, body.y - robot.y
                max_distance = scene.robot_radius + sensors.max_range + body.radius
                if x * x + y * y < max_distance * max_distance and is_detectable(body):
                    distance, dx, dy = compute_range_and_direction(body, robot.x, robot.y)
                    reading = min((max_distance - distance) / sensors.max_range, 1.0)
                    sector = to_int(compute_octant(*to_local_frame(robot.cos, robot.sin, dx, dy)))
                    if reading > robot.objects[sector] and (
                        distance < free_distance or not _is_occluded(scene.obstacles, robot, dx, dy, distance)
                    ):
                        robot.objects[sector] = reading


@jit_inline
def _is_occluded(obstacles: np.ndarray, robot: Record, dx: float, dy: float, distance: float) -> bool:
    """Return whether any of `obstacles` is within `distance` of `robot` in the direction (`dx`, `dy`)."""
    is_occluded = False
    for obstacle in obstacles:
        is_occluded |= intersect_ray_obstacle(obstacle, 0.0, robot.x, robot.y, dx, dy) < distance
    return is_occluded


def _list_phases(setup: SensorSetup) -> list[Phase]:
    scene = create_ray_scene(setup.model, setup.arena, setup.robots, setup.objects)
    return [Phase(_update_readings, _ObjectSensors(scene, setup.object_range))]


SENSOR_TYPE = SensorType(lambda model: SECTOR_ANGLES, _list_phases, reference_bit_count=0)
