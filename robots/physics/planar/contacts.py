"""Contact constraints and their solution by projected Gauss-Seidel on displacements, with Coulomb friction.

An island is a set of robots that are connected by contacts. Each island is iterated until it converges: once for a
robot at a wall, and hundreds of times for a dense cluster. Contacts apply no torque. All robots have the same mass, so
impulses are expressed as relative displacements, in metres.
"""

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.robots.collision.geometry import (
    compute_distance_and_normal,
    compute_range_and_direction,
    from_local_frame,
    to_local_frame,
)
from brinkbot.robots.model import ROBOT_FRICTION, WALL_FRICTION

MAX_NEAR_OBSTACLES = 2  # As in a corner. With more, the solver searches the obstacle grid.
MAX_ITERATIONS = 2000
MAX_DEPENETRATION = 0.005  # Per half step
# The normal impulse that sets the friction limit is clamped to this. Otherwise the friction between turning robots
# could compress a cluster without bound.
_MAX_FRICTION_LOAD = 0.1

# The solver's state for one robot. Indices are unsigned, so that compiled code omits the check for negative indices.
BODY = np.dtype(
    [
        ("dx", np.float64),  # The displacement
        ("dy", np.float64),
        ("start_x", np.float64),  # The position at the last broad phase
        ("start_y", np.float64),
        # The obstacles in interaction range of that position, and their distances from the rim, if their count fits.
        # The last slot receives the others.
        ("near_clearances", np.float64, MAX_NEAR_OBSTACLES + 1),
        ("near_obstacles", np.uint32, MAX_NEAR_OBSTACLES + 1),
        ("near_obstacle_count", np.uint32),
        ("rim_displacement", np.float64),  # The arc length that rotation moves the rim in a half step
        ("max_displacement", np.float64),  # An upper bound for this robot, and for any robot that it pushes
        # The result of the last collision: x and y after the first half step, and dx and dy of the second.
        ("solution", np.float64, 4),
        # The remaining fields describe an island, and are valid in the record of its root.
        ("input_hash", np.uint64),  # Covers all inputs of the solver
        ("previous_input_hash", np.uint64),
        ("contact_count", np.uint32),
        ("is_colliding", np.uint32),  # True if any contact would penetrate
        ("last_active_iteration", np.uint32),  # The last iteration with a residual of at least the tolerance
    ],
    align=True,
)
CONTACT = np.dtype(
    [
        ("robot", np.uint32),
        ("other", np.uint32),  # The index of an obstacle if `is_obstacle`, otherwise of a robot
        ("is_obstacle", np.uint32),
        ("island", np.uint32),  # The index of the island's root
        ("signed_distance", np.float64),
        ("nx", np.float64),  # The normal, which points towards `robot`
        ("ny", np.float64),
        ("normal_impulse", np.float64),
        ("friction_impulse", np.float64),
    ],
    align=True,
)


@jit_inline
def update_obstacle_contact(contact: Record, radius: float, obstacles: np.ndarray, robots: np.ndarray) -> None:
    """Set the normal and the clamped signed distance of `contact`, between a robot of `radius` and an obstacle."""
    robot = robots[contact.robot]
    distance, contact.nx, contact.ny = compute_distance_and_normal(obstacles[contact.other], robot.x, robot.y)
    contact.signed_distance = max(distance - radius, -MAX_DEPENETRATION)


@jit_inline
def update_robot_contact(contact: Record, radius: float, robots: np.ndarray) -> None:
    """Set the normal and the clamped signed distance of `contact`, between two robots of `radius`."""
    other = robots[contact.other]
    distance, contact.nx, contact.ny = compute_range_and_direction(robots[contact.robot], other.x, other.y)
    contact.signed_distance = max(distance - radius - radius, -MAX_DEPENETRATION)


@jit_inline
def is_contact_violated(contact: Record, bodies: np.ndarray) -> bool:
    """Return whether the displacements in `bodies` would cause penetration at `contact`."""
    dx, dy, _, _ = _get_relative_motion(contact, bodies)
    return contact.signed_distance + dx * contact.nx + dy * contact.ny < 0


@jit_inline
def warm_start_contact(
    contact: Record, radius: float, bodies: np.ndarray, obstacles: np.ndarray, robots: np.ndarray
) -> None:
    """Update the geometry of `contact`, and apply its previous impulses to `bodies` as the initial guess."""
    if contact.is_obstacle:
        update_obstacle_contact(contact, radius, obstacles, robots)
    else:
        update_robot_contact(contact, radius, robots)
    x, y = from_local_frame(contact.nx, contact.ny, contact.normal_impulse, contact.friction_impulse)
    _apply_impulse(contact, bodies, x, y)


@jit_inline
def solve_contacts(
    contacts: np.ndarray, active: np.ndarray, bodies: np.ndarray, tolerance: float, scratch: np.ndarray
) -> None:
    """Correct the displacements in `bodies` by projected Gauss-Seidel on the `contacts` with indices `active`.

    An island has converged when all residuals of an iteration are below `tolerance`. The islands' iterations are
    interleaved, for instruction-level parallelism. `scratch` receives the contact indices of the unconverged islands.
    """
    for index in active:
        bodies[contacts[index].island].last_active_iteration = 0
    for iteration in range(1, MAX_ITERATIONS + 1):
        for index in active:
            contact = contacts[index]
            island = bodies[contact.island]
            island.last_active_iteration = max(
                island.last_active_iteration, np.uint32(iteration * (_solve_contact(contact, bodies) >= tolerance))
            )
        active_count = np.uint64(0)
        for index in active:
            island = bodies[contacts[index].island]
            scratch[active_count] = index
            active_count += np.uint64((island.last_active_iteration == iteration) & (island.contact_count > 1))
        if active_count == 0:
            break
        active = scratch[:active_count]


@jit_inline
def _get_relative_motion(contact: Record, bodies: np.ndarray) -> tuple[float, float, float, float]:
    """Return the relative dx and dy at `contact`, the sum of the rim displacements, and the friction coefficient."""
    body = bodies[contact.robot]
    if contact.is_obstacle:
        return body.dx, body.dy, body.rim_displacement, WALL_FRICTION
    other = bodies[contact.other]
    return body.dx - other.dx, body.dy - other.dy, body.rim_displacement + other.rim_displacement, ROBOT_FRICTION


@jit_inline
def _solve_contact(contact: Record, bodies: np.ndarray) -> float:
    """Apply one projected Gauss-Seidel update for `contact` to `bodies`. Return the residual in metres."""
    x, y, residual = update_contact_impulses(contact, bodies)
    _apply_impulse(contact, bodies, x, y)
    return residual


@jit_inline
def update_contact_impulses(contact: Record, bodies: np.ndarray) -> tuple[float, float, float]:
    """Update the impulses of `contact`. Return the change in x and y, still to be applied, and the residual."""
    dx, dy, rim_displacement, friction = _get_relative_motion(contact, bodies)
    normal_displacement, tangent_displacement = to_local_frame(contact.nx, contact.ny, dx, dy)
    normal_impulse = max(0.0, contact.normal_impulse - contact.signed_distance - normal_displacement)
    friction_limit = friction * min(normal_impulse, _MAX_FRICTION_LOAD)
    slip = tangent_displacement - rim_displacement
    friction_impulse = min(max(contact.friction_impulse - slip, -friction_limit), friction_limit)
    normal_delta = normal_impulse - contact.normal_impulse
    friction_delta = friction_impulse - contact.friction_impulse
    contact.normal_impulse, contact.friction_impulse = normal_impulse, friction_impulse
    x, y = from_local_frame(contact.nx, contact.ny, normal_delta, friction_delta)
    return x, y, abs(normal_delta) + abs(friction_delta)


@jit_inline
def _apply_impulse(contact: Record, bodies: np.ndarray, x: float, y: float) -> None:
    """Add (`x`, `y`) to the relative displacement at `contact`. Two robots each receive half of it."""
    if not contact.is_obstacle:
        x, y = x / 2, y / 2
        other = bodies[contact.other]
        other.dx, other.dy = other.dx - x, other.dy - y
    body = bodies[contact.robot]
    body.dx, body.dy = body.dx + x, body.dy + y
