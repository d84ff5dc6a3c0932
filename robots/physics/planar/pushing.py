"""The planar contact solver for arenas with movable cylinders, in which bodies have masses and forces have limits.

Each body has a drive, which pulls its displacement towards a target with a limited force. For a robot, these are its
unconstrained displacement and `max_force`. For a cylinder, they are rest and the floor's friction. In each half step,
projected Gauss-Seidel solves the drives together with the contacts. Nothing is rotated by a contact.

A cylinder at rest sleeps: its contacts are searched for only after it has received an impulse.
"""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, get_row, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.robots.collision.grid import (
    ObstacleGrid,
    build_obstacle_grid,
    count_max_obstacles,
    get_cell_index,
    get_obstacle_indices,
)
from brinkbot.robots.phases import Chunk, get_scratch_index
from brinkbot.robots.physics.base import PhysicsSetup
from brinkbot.robots.physics.objects import compute_sliding_params
from brinkbot.robots.physics.planar.contacts import (
    CONTACT,
    MAX_DEPENETRATION,
    MAX_ITERATIONS,
    update_contact_impulses,
    update_obstacle_contact,
    update_robot_contact,
)
from brinkbot.robots.physics.planar.motion import MAX_PUSHED_SPEED_RATIO
from brinkbot.robots.physics.planar.state import HALF_TIMESTEP, PlanarState

# The tolerance starts small, since it limits the resolution of forces. It then grows, since jams converge slowly.
_INITIAL_TOLERANCE_FRACTION = 0.1
_TOLERANCE_GROWTH = 0.003  # Per iteration
_MAX_NEIGHBOR_COUNT = 256  # The mean per body, which limits the contact buffer
_ASLEEP, _AWAKE, _CONTACTS_LISTED = range(3)

# A robot or a cylinder. Displacements are per half step.
_BODY = np.dtype(
    [
        *((name, np.float64) for name in ("x", "y", "radius", "inverse_mass", "dx", "dy", "rim_displacement")),
        ("target_dx", np.float64),
        ("target_dy", np.float64),
        ("drive_dx", np.float64),  # The part of the displacement that the drive has added
        ("drive_dy", np.float64),
        ("max_drive", np.float64),  # The limit of that part's length
        ("status", np.uint8),
        ("is_present", np.bool_),
        ("is_pushed", np.bool_),  # Whether a contact has applied an impulse in this step
    ],
    align=True,
)
_HALF_STEP = np.dtype(
    [
        ("awake_count", np.int64),
        ("contact_count", np.int64),
        ("max_displacement", np.float64),  # Enforced, so that no body reaches a contact that wasn't listed
        ("max_radius", np.float64),
    ]
)


class _Scratch(NamedTuple):
    half_step: np.ndarray  # One `_HALF_STEP` record
    awake_indices: np.ndarray  # [body]
    ranks: np.ndarray  # [body]: the inverse of the order by x
    contacts: np.ndarray


class PushingState(NamedTuple):
    """The context of this solver's phases."""

    robots: np.ndarray  # [arena, robot]
    motions: np.ndarray  # [arena, robot]: `PlanarState.bodies`, which has the robots' displacements
    cylinders: np.ndarray  # [arena, cylinder]
    grid: ObstacleGrid
    robot_mass: float
    max_speed: float
    tolerance: float
    bodies: np.ndarray  # [arena, body]: the robots, then the cylinders
    orders: np.ndarray  # [arena, rank]: body indices, sorted by x
    scratch: _Scratch  # With a leading axis for `get_scratch_index`


def create_pushing_state(setup: PhysicsSetup, planar: PlanarState, cylinders: np.ndarray) -> PushingState:
    """Return the context for the robots of `planar` and for `cylinders[arena, cylinder]`."""
    model, (arena_count, robot_count) = setup.model, setup.robots.shape
    body_count = robot_count + cylinders.shape[1]
    bodies = np.zeros((arena_count, body_count), _BODY)
    robots = bodies[:, :robot_count]
    robots["radius"], robots["inverse_mass"], robots["is_present"] = model.radius, 1 / model.mass, True
    robots["max_drive"] = planar.params.max_acceleration * HALF_TIMESTEP * HALF_TIMESTEP

    radii = [model.radius, *(group.radius for group in setup.arena.movable_cylinders)]
    max_displacement = _compute_max_displacement(model.max_speed, math.inf)
    grid = build_obstacle_grid(setup.arena, max(radii) + max_displacement)
    # An area bound on the number of larger bodies near a body
    radius_ratio = 3 + 2 * max_displacement / min(radii)
    neighbor_count = min(body_count - 1, math.ceil(2 * radius_ratio * radius_ratio), _MAX_NEIGHBOR_COUNT)
    contact_capacity = body_count * neighbor_count // 2 + body_count * count_max_obstacles(grid.nearby) + 1
    layouts = (1, _HALF_STEP), (body_count, np.int32), (body_count, np.int32), (contact_capacity, CONTACT)
    scratch_count = arena_count if setup.is_concurrent else 1
    return PushingState(
        setup.robots,
        planar.bodies,
        cylinders,
        grid,
        model.mass,
        model.max_speed,
        planar.params.tolerance,
        bodies,
        orders=np.tile(np.arange(body_count, dtype=np.int32), (arena_count, 1)),
        scratch=_Scratch(*(np.zeros((scratch_count, length), dtype) for length, dtype in layouts)),
    )


@jit_inline
def _compute_max_displacement(max_speed: float, displacement: float) -> float:
    """Return the limit for pushed bodies, if no body would move by more than `displacement` without contacts."""
    return max(MAX_PUSHED_SPEED_RATIO * min(displacement, max_speed * HALF_TIMESTEP), MAX_DEPENETRATION)


@jit_inline
def save_robot_velocities(state: PushingState, chunk: Chunk) -> None:
    """Set the bodies' displacements from the velocities before this step, or to infinity. This is a per-robot phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        for index in range(chunk.first_robot, chunk.stop_robot):
            robot, body = state.robots[arena, index], state.bodies[arena, index]
            body.dx, body.dy = HALF_TIMESTEP * robot.vx if robot.has_velocity else math.inf, HALF_TIMESTEP * robot.vy


@jit_inline
def resolve_contacts(state: PushingState, chunk: Chunk) -> None:
    """Move the cylinders, and correct the robots' displacements for contacts. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        scratch = get_row(state.scratch, get_scratch_index(state.scratch.contacts, arena))
        _load_bodies(state, arena)
        for _ in range(2):
            _begin_half_step(state, arena, scratch)
            _solve_half_step(state, arena, scratch)
        _store_bodies(state, arena)


@jit_inline
def _load_bodies(state: PushingState, arena: int) -> None:
    robots, bodies = state.robots[arena], state.bodies[arena]
    for index, robot in enumerate(robots):
        body, motion = bodies[index], state.motions[arena, index]
        body.x, body.y, body.rim_displacement, body.is_pushed = robot.x, robot.y, motion.rim_displacement, False
        body.target_dx, body.target_dy = motion.dx / 2, motion.dy / 2
        if body.dx == math.inf:  # An epoch's first speeds apply without delay.
            body.dx, body.dy = body.target_dx, body.target_dy
    for index, cylinder in enumerate(state.cylinders[arena]):
        body = bodies[len(robots) + index]
        mass, deceleration = compute_sliding_params(cylinder.mass, cylinder.friction, state.robot_mass, state.max_speed)
        body.x, body.y, body.radius, body.is_present = cylinder.x, cylinder.y, cylinder.radius, cylinder.is_present
        body.inverse_mass, body.max_drive = 1 / mass, deceleration * (HALF_TIMESTEP * HALF_TIMESTEP)
        duration = HALF_TIMESTEP if cylinder.is_present else 0.0
        body.dx, body.dy, body.is_pushed = duration * cylinder.vx, duration * cylinder.vy, False


@jit_inline
def _store_bodies(state: PushingState, arena: int) -> None:
    robots, bodies = state.robots[arena], state.bodies[arena]
    for index, robot in enumerate(robots):
        body, motion = bodies[index], state.motions[arena, index]
        motion.start_x, motion.start_y = robot.x, robot.y
        if body.is_pushed:
            motion.dx, motion.dy = body.x - robot.x, body.y - robot.y
            robot.vx, robot.vy = body.dx * (1 / HALF_TIMESTEP), body.dy * (1 / HALF_TIMESTEP)
    for index, cylinder in enumerate(state.cylinders[arena]):
        body = bodies[len(robots) + index]
        cylinder.x, cylinder.y = body.x, body.y
        cylinder.vx, cylinder.vy = body.dx * (1 / HALF_TIMESTEP), body.dy * (1 / HALF_TIMESTEP)


@jit_inline
def _begin_half_step(state: PushingState, arena: int, scratch: _Scratch) -> None:
    """Apply the drives without contacts, wake the robots and the sliding cylinders, and sort the bodies."""
    bodies, half_step = state.bodies[arena], scratch.half_step[0]
    half_step.awake_count, half_step.contact_count = 0, 0
    max_square = max_radius = 0.0
    for index, body in enumerate(bodies):
        body.status, body.drive_dx, body.drive_dy = _ASLEEP, 0.0, 0.0
        max_radius = max(max_radius, body.radius)
        if index < state.robots.shape[1] or body.dx != 0 or body.dy != 0:
            _solve_drive(body, _compute_max_displacement(state.max_speed, math.inf))
            _wake_body(scratch, body, index)
            max_square = max(max_square, body.dx * body.dx + body.dy * body.dy)
    half_step.max_displacement = _compute_max_displacement(state.max_speed, math.sqrt(max_square))
    half_step.max_radius = max_radius
    _sort_bodies_by_x(bodies, state.orders[arena], scratch.ranks)


@jit_inline
def _sort_bodies_by_x(bodies: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> None:
    """Insertion-sort `order`, and invert it into `ranks`. Indices break ties, so earlier orders don't affect it."""
    for rank in range(1, len(order)):
        index, slot = order[rank], rank
        while slot > 0 and (bodies[order[slot - 1]].x, order[slot - 1]) > (bodies[index].x, index):
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = index
    for rank, index in enumerate(order):
        ranks[index] = rank


@jit_inline
def _wake_body(scratch: _Scratch, body: Record, index: int) -> None:
    half_step = scratch.half_step[0]
    if body.status == _ASLEEP:
        body.status, scratch.awake_indices[half_step.awake_count] = _AWAKE, index
        half_step.awake_count += 1


@jit_inline
def _solve_half_step(state: PushingState, arena: int, scratch: _Scratch) -> None:
    """Iterate until all residuals are below the tolerance, and then move the bodies."""
    bodies, half_step = state.bodies[arena], scratch.half_step[0]
    listed_count = 0
    for iteration in range(MAX_ITERATIONS):
        while listed_count < half_step.awake_count:
            _list_contacts(state, arena, scratch, scratch.awake_indices[listed_count])
            listed_count += 1
        residual = 0.0
        for contact in scratch.contacts[: half_step.contact_count]:
            residual = max(residual, _solve_contact(scratch, contact, bodies))
        # The drives are last, so that a cylinder doesn't creep under a force below its friction.
        for index in scratch.awake_indices[: half_step.awake_count]:
            if bodies[index].is_pushed:
                residual = max(residual, _solve_drive(bodies[index], half_step.max_displacement))
        tolerance = state.tolerance * min(_INITIAL_TOLERANCE_FRACTION + _TOLERANCE_GROWTH * iteration, 1.0)
        if residual < tolerance and listed_count == half_step.awake_count:
            break
    for index in scratch.awake_indices[: half_step.awake_count]:
        body = bodies[index]
        body.x, body.y = body.x + body.dx, body.y + body.dy


@jit_inline
def _list_contacts(state: PushingState, arena: int, scratch: _Scratch, index: int) -> None:
    """Append the contacts that the body at `index` can make in this half step, except those already listed."""
    bodies, order, half_step = state.bodies[arena], state.orders[arena], scratch.half_step[0]
    body, max_gap = bodies[index], 2 * half_step.max_displacement
    body.status = _CONTACTS_LISTED
    for direction in (-1, 1):
        rank = scratch.ranks[index] + direction
        while 0 <= rank < len(order):
            other = bodies[order[rank]]
            dx, dy, max_distance = other.x - body.x, other.y - body.y, body.radius + other.radius + max_gap
            if abs(dx) > body.radius + half_step.max_radius + max_gap:
                break
            if (
                dx * dx + dy * dy < max_distance * max_distance
                and other.is_present
                and other.status != _CONTACTS_LISTED
            ):
                contact = scratch.contacts[_append_contact(scratch, index, order[rank], False)]
                update_robot_contact(contact, (body.radius + other.radius) / 2, bodies)
            rank += direction
    for obstacle_index in get_obstacle_indices(state.grid.nearby, get_cell_index(state.grid, body.x, body.y)):
        contact = scratch.contacts[_append_contact(scratch, index, obstacle_index, True)]
        update_obstacle_contact(contact, body.radius, state.grid.obstacles, bodies)
        half_step.contact_count -= contact.signed_distance > half_step.max_displacement


@jit_inline
def _append_contact(scratch: _Scratch, index: int, other_index: int, is_obstacle: bool) -> int:
    """Append a contact without impulses between the body at `index` and `other_index`, and return its index."""
    half_step = scratch.half_step[0]
    if half_step.contact_count == len(scratch.contacts):
        raise InputError("movable_cylinders: too many are near each other; use fewer or larger ones, or a lower speed")
    contact = scratch.contacts[half_step.contact_count]
    contact.robot, contact.other, contact.is_obstacle = index, other_index, is_obstacle
    contact.normal_impulse, contact.friction_impulse = 0.0, 0.0
    half_step.contact_count += 1
    return half_step.contact_count - 1


@jit_inline
def _solve_contact(scratch: _Scratch, contact: Record, bodies: np.ndarray) -> float:
    """Apply one update for `contact`, shared in inverse proportion to the masses. Return the residual in metres."""
    dx, dy, residual = update_contact_impulses(contact, bodies)
    if residual > 0:
        body, fraction = bodies[contact.robot], 1.0
        if not contact.is_obstacle:
            other = bodies[contact.other]
            fraction = body.inverse_mass / (body.inverse_mass + other.inverse_mass)
            other.dx, other.dy, other.is_pushed = other.dx - (1 - fraction) * dx, other.dy - (1 - fraction) * dy, True
            _wake_body(scratch, other, contact.other)
        body.dx, body.dy, body.is_pushed = body.dx + fraction * dx, body.dy + fraction * dy, True
    return residual


@jit_inline
def _solve_drive(body: Record, max_displacement: float) -> float:
    """Apply one update for the drive of `body`, within `max_displacement`. Return the residual in metres."""
    required_x, required_y = body.drive_dx + (body.target_dx - body.dx), body.drive_dy + (body.target_dy - body.dy)
    body.drive_dx, body.drive_dy = _clamp_length(required_x, required_y, body.max_drive)
    dx, dy = body.target_dx + (body.drive_dx - required_x), body.target_dy + (body.drive_dy - required_y)
    dx, dy = _clamp_length(dx, dy, max_displacement)
    residual = abs(dx - body.dx) + abs(dy - body.dy)
    body.dx, body.dy = dx, dy
    return residual


@jit_inline
def _clamp_length(x: float, y: float, max_length: float) -> tuple[float, float]:
    if x * x + y * y <= max_length * max_length:
        return x, y
    scale = max_length / math.sqrt(x * x + y * y)
    return scale * x, scale * y
