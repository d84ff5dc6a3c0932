"""Horizontal rays against the walls, robots and objects of an arena. They are analytic, so they suit both engines."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import intersect_ray_circle, intersect_ray_obstacle
from brinkbot.robots.model import RobotModel
from brinkbot.robots.objects import NO_CARRIER

HIT_NOTHING, HIT_ROBOT, HIT_OBJECT, HIT_WALL = range(4)


class RayScene(NamedTuple):
    """The bodies that rays hit. `robots` and `objects` are the simulation's arrays, so the scene is always current."""

    obstacles: np.ndarray
    robot_radius: float
    robots: np.ndarray  # [arena, robot]
    objects: np.ndarray  # [arena, object]


def create_ray_scene(model: RobotModel, arena: Arena, robots: np.ndarray, objects: np.ndarray) -> RayScene:
    """Return the scene of `robots[arena, robot]` of `model` and of `objects[arena, object]`, in copies of `arena`."""
    return RayScene(arena.to_obstacle_array(), model.radius, robots, objects)


@jit_inline
def cast_ray(
    scene: RayScene, arena_index: int, x: float, y: float, dx: float, dy: float, max_range: float
) -> tuple[float, int]:
    """Return the distance and the `HIT_*` type of the first hit from (`x`, `y`) along the unit vector (`dx`, `dy`).

    Without a hit, the result is (`max_range`, `HIT_NOTHING`). Heights are ignored. So is a body that contains the
    origin, such as the casting robot. Only positions are read, so a per-robot phase may call this.
    """
    distance, hit_type = float(max_range), HIT_NOTHING
    for obstacle in scene.obstacles:
        hit_distance = intersect_ray_obstacle(obstacle, 0.0, x, y, dx, dy)
        if 0 <= hit_distance < distance:
            distance, hit_type = hit_distance, HIT_WALL
    for robot in scene.robots[arena_index]:
        hit_distance = _intersect_ray_disc(robot, scene.robot_radius, x, y, dx, dy)
        if hit_distance < distance:
            distance, hit_type = hit_distance, HIT_ROBOT
    for body in scene.objects[arena_index]:
        hit_distance = _intersect_ray_disc(body, body.radius, x, y, dx, dy)
        if hit_distance < distance and is_detectable(body):
            distance, hit_type = hit_distance, HIT_OBJECT
    return distance, hit_type


@jit_inline
def is_detectable(body: Record) -> bool:
    """Return whether sensors detect the object `body`, which requires that it is present and not a carried item."""
    return body.is_present & ((body.carrier == NO_CARRIER) | (not body.is_item))


@jit_inline
def _intersect_ray_disc(body: Record, radius: float, x: float, y: float, dx: float, dy: float) -> float:
    """Return the distance to the disc of `radius` at `body`, or infinity if the ray misses it or starts inside it."""
    distance = intersect_ray_circle(body.x - x, body.y - y, radius, dx, dy)
    return distance if distance >= 0 else math.inf
