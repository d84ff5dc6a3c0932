"""Generation of the rays that PyBullet casts, and conversion of their hits to sensor inputs.

A cast takes microseconds, so a proximity ray is cast only if it points at an obstacle in sensor range. It is cast below
the floor, where it hits obstacles but no robots, whose shells would double the cost. Bullet reports hits on curved
surfaces up to 1 mm early, which would raise a reading by up to 0.1, so distances to robots and cylinders are computed
analytically.
"""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import fill_field
from brinkbot.robots.collision.geometry import (
    compute_distance_and_normal,
    compute_occlusion_range,
    compute_range_and_direction,
    from_local_frame,
    intersect_ray_circle,
)
from brinkbot.robots.collision.grid import ObstacleGrid, get_cell_index, get_obstacle_indices
from brinkbot.robots.collision.sweep_and_prune import (
    SweepAndPrune,
    create_sensing_sweep,
    find_robot_pairs,
    get_robot_pairs,
)
from brinkbot.robots.phases import Chunk
from brinkbot.robots.physics.base import PhysicsSetup
from brinkbot.robots.physics.bullet.bodies import OBSTACLE_DEPTH
from brinkbot.robots.physics.bullet.robot_body import compute_body_scale
from brinkbot.robots.physics.rays import ProximityRays, cast_rays_at_robot, create_proximity_rays

_PROXIMITY_RAY_Z = -OBSTACLE_DEPTH / 2
_MIN_LAMP_RAY_Z = 0.011  # On the foot-bot. A lower start would be below the shell, or between the skids.

_RAY = np.dtype(
    [
        ("robot", np.int64),
        ("sensor", np.int64),  # The index of a proximity sensor, or their count plus the index of a lamp
        ("start", np.float64, 3),
        ("end", np.float64, 3),
        ("body", np.int64),  # The ID of the body that the ray hit, or -1. An obstacle's ID equals its index.
        ("fraction", np.float64),  # Of the ray's length, at the hit
    ]
)


class RayCaster(NamedTuple):
    """The context of the phases before and after PyBullet's ray casts."""

    robots: np.ndarray  # [1, robot]
    grid: ObstacleGrid
    sweep: SweepAndPrune
    rays: ProximityRays
    lamps: np.ndarray
    radius: float
    max_clearance: float
    ray_start: float  # From the robot's centre
    ray_end: float
    ray_height: float
    min_lamp_ray_z: float
    max_height: float  # Exceeds the height of every body
    ray_buffer: np.ndarray
    ray_count: np.ndarray  # [1]


def create_ray_caster(setup: PhysicsSetup, grid: ObstacleGrid) -> RayCaster:
    model, robot_count, rays = setup.model, setup.robots.shape[1], create_proximity_rays(setup)
    return RayCaster(
        setup.robots,
        grid,
        create_sensing_sweep(robot_count, model),
        rays,
        setup.lamps,
        model.radius,
        max_clearance=model.interaction_range - model.radius,
        # A ray ignores the shape that contains its start. Starting inside the rim detects a wall that penetrates it.
        ray_start=max(0.5 * min(model.radius, model.ray_start), rays.min_distance),
        ray_end=model.ray_end,
        ray_height=model.ray_height,
        min_lamp_ray_z=_MIN_LAMP_RAY_Z * compute_body_scale(model).vertical,
        max_height=1 + grid.obstacles["height"].max(initial=model.height),
        ray_buffer=np.zeros(robot_count * (len(rays.cos) + len(setup.lamps)), _RAY),
        ray_count=np.zeros(1, np.int64),
    )


@jit_inline
def generate_rays(caster: RayCaster, _: Chunk) -> None:
    """Set `clearance` and the `distances` to other robots, and list the rays that PyBullet has to cast."""
    robots = caster.robots[0]
    caster.ray_count[0] = 0
    for robot in robots:
        fill_field(robot.distances, math.inf)
        _add_proximity_rays(caster, robot)
        _add_lamp_rays(caster, robot)
    find_robot_pairs(caster.sweep, robots)
    for pair in get_robot_pairs(caster.sweep):
        for side in range(2):
            cast_rays_at_robot(caster.rays, caster.radius, robots[pair[side]], robots[pair[1 - side]])


@jit_inline
def _add_proximity_rays(caster: RayCaster, robot: Record) -> None:
    """Set the obstacle `clearance` of `robot`, and list its rays that can hit an obstacle."""
    grid, mask = caster.grid, 0
    robot.clearance = caster.max_clearance
    for index in get_obstacle_indices(grid.nearby, get_cell_index(grid, robot.x, robot.y)):
        distance, nx, ny = compute_distance_and_normal(grid.obstacles[index], robot.x, robot.y)
        mask |= _compute_ray_mask(caster, robot, -nx, -ny, distance)
        robot.clearance = min(robot.clearance, distance - caster.radius)
    for sensor in range(len(robot.distances) if caster.rays.is_enabled else 0):
        if mask >> sensor & 1:
            dx, dy = _get_ray_direction(caster, robot, sensor)
            start, end = (caster.ray_start, _PROXIMITY_RAY_Z), (caster.ray_end, _PROXIMITY_RAY_Z)
            _add_ray(caster, robot, sensor, dx, dy, start, end)


@jit_inline
def _add_lamp_rays(caster: RayCaster, robot: Record) -> None:
    for lamp_index, lamp in enumerate(caster.lamps):
        distance, dx, dy = compute_range_and_direction(lamp, robot.x, robot.y)
        start_fraction = min(0.9 * caster.radius / distance, caster.ray_height / lamp.z)  # It starts inside the robot.
        start = start_fraction * distance, max(start_fraction * lamp.z, caster.min_lamp_ray_z)
        end = compute_occlusion_range(lamp, distance, caster.max_height), min(lamp.z, caster.max_height)
        _add_ray(caster, robot, len(robot.distances) + lamp_index, dx, dy, start, end)


@jit_inline
def _get_ray_direction(caster: RayCaster, robot: Record, sensor: int) -> tuple[float, float]:
    return from_local_frame(robot.cos, robot.sin, caster.rays.cos[sensor], caster.rays.sin[sensor])


@jit_inline
def _compute_ray_mask(caster: RayCaster, robot: Record, direction_x: float, direction_y: float, distance: float) -> int:
    """Return one bit per ray of `robot` whose projection onto (`direction_x`, `direction_y`) exceeds `distance`.

    No other ray can hit a convex obstacle whose nearest point is at that distance in that direction.
    """
    mask = 0
    for sensor in range(len(robot.distances)):
        dx, dy = _get_ray_direction(caster, robot, sensor)
        mask |= (caster.ray_end * (dx * direction_x + dy * direction_y) > distance) << sensor
    return mask


@jit_inline
def _add_ray(
    caster: RayCaster,
    robot: Record,
    sensor: int,
    dx: float,
    dy: float,
    start: tuple[float, float],
    end: tuple[float, float],
) -> None:
    """Append a ray. Each of `start` and `end` is a distance from `robot` in direction (`dx`, `dy`), and a height."""
    ray = caster.ray_buffer[caster.ray_count[0]]
    caster.ray_count[0] += 1
    ray.robot, ray.sensor = robot.number, sensor
    for point, (distance, height) in ((ray.start, start), (ray.end, end)):
        point[0], point[1], point[2] = robot.x + distance * dx, robot.y + distance * dy, height


@jit_inline
def apply_ray_hits(caster: RayCaster, _: Chunk) -> None:
    """Update `distances` and `visible_lamp_mask` from the hits of the listed rays."""
    robots = caster.robots[0]
    for robot in robots:
        robot.visible_lamp_mask = 0
    for ray in caster.ray_buffer[: caster.ray_count[0]]:
        robot = robots[ray.robot]
        if ray.sensor >= len(robot.distances):
            robot.visible_lamp_mask |= (ray.body < 0) << (ray.sensor - len(robot.distances))
        elif ray.body >= 0:
            obstacle = caster.grid.obstacles[ray.body]
            distance = caster.ray_start + ray.fraction * (caster.ray_end - caster.ray_start)
            if obstacle.radius > 0:
                dx, dy = _get_ray_direction(caster, robot, ray.sensor)
                distance = intersect_ray_circle(obstacle.x - robot.x, obstacle.y - robot.y, obstacle.radius, dx, dy)
            robot.distances[ray.sensor] = min(robot.distances[ray.sensor], distance)
