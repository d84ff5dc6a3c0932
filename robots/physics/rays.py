"""The proximity rays of a robot model, and their intersection with discs, which both engines compute analytically."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import Vector, load_field, load_lanes_like, store_vector, where
from brinkbot.robots.collision.geometry import compute_unit_vectors, intersect_ray_circle, to_local_frame
from brinkbot.robots.physics.base import PhysicsSetup


class ProximityRays(NamedTuple):
    """The directions of the proximity rays in the robot's frame."""

    is_enabled: bool
    cos: np.ndarray
    sin: np.ndarray
    min_distance: float  # From the centre. If positive, a body that a ray enters before it is ignored.


def create_proximity_rays(setup: PhysicsSetup) -> ProximityRays:
    """Return the rays of `setup.model`. A model without proximity sensors gets one disabled ray."""
    sensors = setup.model.proximity
    cos, sin = compute_unit_vectors(sensors.angles if sensors else (0.0,))
    min_distance = 0.0 if not sensors or sensors.detects_overlap else setup.model.ray_start
    return ProximityRays(setup.casts_proximity_rays, cos, sin, min_distance)


@jit_inline
def load_ray_directions(rays: ProximityRays, robot: Record) -> tuple[Vector, Vector]:
    """Return the x and y components of the `rays` of `robot`, in its frame."""
    distances = load_field(robot.distances)
    return load_lanes_like(rays.cos, 0, distances), load_lanes_like(rays.sin, 0, distances)


@jit_inline
def add_ray_hits(rays: ProximityRays, robot: Record, distances: Vector) -> None:
    """Lower `robot.distances` to the `distances` at which `rays` enter one body."""
    if rays.min_distance > 0:
        distances = where(distances > rays.min_distance, distances, math.inf)
    store_vector(robot.distances, 0, min(load_field(robot.distances), distances))


@jit_inline
def cast_rays_at_robot(rays: ProximityRays, radius: float, robot: Record, other: Record) -> None:
    """Lower the `clearance` and the ray `distances` of `robot` to their values for the robot `other`, of `radius`."""
    local_x, local_y = to_local_frame(robot.cos, robot.sin, other.x - robot.x, other.y - robot.y)
    robot.clearance = min(robot.clearance, math.sqrt(local_x * local_x + local_y * local_y) - 2 * radius)
    if rays.is_enabled:
        dx, dy = load_ray_directions(rays, robot)
        add_ray_hits(rays, robot, intersect_ray_circle(local_x, local_y, radius, dx, dy))
