"""The parts of the objects' physics that both engines share: carrying, ray casts, and the cylinders' inertia."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.robots.collision.geometry import (
    compute_occlusion_range,
    compute_range_and_direction,
    intersect_ray_circle,
    to_local_frame,
)
from brinkbot.robots.model import CONTROL_TIMESTEP
from brinkbot.robots.objects import NO_CARRIER
from brinkbot.robots.phases import Chunk, Phase
from brinkbot.robots.physics.base import PhysicsSetup
from brinkbot.robots.physics.rays import ProximityRays, add_ray_hits, create_proximity_rays, load_ray_directions

EARTH_GRAVITY = 9.81
_MAX_MASS_RATIO = 20  # Of a robot to a cylinder. Both engines' solvers need proportionally many iterations.


class _ObjectContext(NamedTuple):
    robots: np.ndarray  # [arena, robot]
    objects: np.ndarray  # [arena, object]
    cylinder_count: int
    rays: ProximityRays
    lamps: np.ndarray
    radius: float  # Of a robot
    ray_height: float
    interaction_range: float


def list_object_phases(setup: PhysicsSetup, objects: np.ndarray) -> tuple[list[Phase], list[Phase]]:
    """Return the phases for `objects[arena, object]` that start an epoch, and those that follow the engine's rays."""
    model, cylinder_count = setup.model, select_cylinders(objects).shape[1]
    rays, lengths = create_proximity_rays(setup), (model.radius, model.ray_height, model.interaction_range)
    context = _ObjectContext(setup.robots, objects, cylinder_count, rays, setup.lamps, *lengths)
    reset_phases, tick_phases = [], []
    if cylinder_count:
        reset_phases.append(Phase(_stop_cylinders, context, is_per_arena=True))
        tick_phases.append(Phase(_cast_rays_at_cylinders, context))
    if cylinder_count < objects.shape[1]:
        tick_phases.append(Phase(_move_carried_items, context, is_per_arena=True))
    return reset_phases, tick_phases


def select_cylinders(objects: np.ndarray) -> np.ndarray:
    """Return a view of the movable cylinders among `objects[arena, object]`."""
    return objects[:, : np.count_nonzero(~objects["is_item"][0])]


@jit_inline
def compute_sliding_params(mass: float, friction: float, robot_mass: float, max_speed: float) -> tuple[float, float]:
    """Return the simulated mass and the sliding deceleration of a cylinder with `mass` and floor `friction`.

    A very light cylinder gets more mass. It keeps its friction force, unless it would then coast farther than with
    its own mass and for more than half a step from `max_speed`.
    """
    simulated_mass, deceleration = max(mass, robot_mass / _MAX_MASS_RATIO), friction * EARTH_GRAVITY
    min_deceleration = min(deceleration, 2 * max_speed / CONTROL_TIMESTEP)
    return simulated_mass, max(deceleration * (mass / simulated_mass), min_deceleration)


@jit_inline
def _stop_cylinders(context: _ObjectContext, chunk: Chunk) -> None:
    """Zero the velocities, since an epoch starts at rest. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        for body in context.objects[arena]:
            body.vx, body.vy = 0.0, 0.0


@jit_inline
def _move_carried_items(context: _ObjectContext, chunk: Chunk) -> None:
    """Move each carried item to the centre of its carrier. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        robots = context.robots[arena]
        for item in context.objects[arena, context.cylinder_count :]:
            if item.carrier != NO_CARRIER:
                if not 0 <= item.carrier < len(robots):
                    raise InputError("the task set an item's `carrier` to neither a robot's number nor -1")
                item.x, item.y = robots[item.carrier].x, robots[item.carrier].y


@jit_inline
def _cast_rays_at_cylinders(context: _ObjectContext, chunk: Chunk) -> None:
    """Update `clearance`, `distances` and `visible_lamp_mask` for the movable cylinders. This is a per-robot phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        cylinders = context.objects[arena, : context.cylinder_count]
        for robot in context.robots[arena, chunk.first_robot : chunk.stop_robot]:
            for cylinder in cylinders:
                x, y, max_distance = cylinder.x - robot.x, cylinder.y - robot.y, context.interaction_range
                max_distance += cylinder.radius
                if x * x + y * y < max_distance * max_distance and cylinder.is_present:
                    _cast_proximity_rays(context, robot, cylinder)
            for lamp_index, lamp in enumerate(context.lamps):
                robot.visible_lamp_mask &= ~(_is_lamp_occluded(lamp, robot, cylinders) << lamp_index)


@jit_inline
def _cast_proximity_rays(context: _ObjectContext, robot: Record, cylinder: Record) -> None:
    x, y = to_local_frame(robot.cos, robot.sin, cylinder.x - robot.x, cylinder.y - robot.y)
    robot.clearance = min(robot.clearance, math.sqrt(x * x + y * y) - context.radius - cylinder.radius)
    if context.rays.is_enabled and cylinder.height > context.ray_height:
        dx, dy = load_ray_directions(context.rays, robot)
        add_ray_hits(context.rays, robot, intersect_ray_circle(x, y, cylinder.radius, dx, dy))


@jit_inline
def _is_lamp_occluded(lamp: Record, robot: Record, cylinders: np.ndarray) -> bool:
    distance, dx, dy = compute_range_and_direction(lamp, robot.x, robot.y)
    is_occluded = False
    for cylinder in cylinders:
        hit_distance = intersect_ray_circle(cylinder.x - robot.x, cylinder.y - robot.y, cylinder.radius, dx, dy)
        is_occluded |= cylinder.is_present & (hit_distance < compute_occlusion_range(lamp, distance, cylinder.height))
    return is_occluded
