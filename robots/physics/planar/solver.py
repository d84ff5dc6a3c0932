"""The collision phases of the planar engine: the broad phase between robots, and the contact solver.

If the unconstrained displacements would cause penetration anywhere in an island, the island is integrated in two half
steps, each corrected by projected Gauss-Seidel.

Index arrays are filtered without branches: each element is written at `count`, which grows only if the element is kept.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, get_row, jit_inline, to_index
from brinkbot.core.rng import hash_combine
from brinkbot.robots.collision.geometry import compute_signed_distance
from brinkbot.robots.collision.grid import ObstacleGrid, get_cell_index, get_obstacle_indices
from brinkbot.robots.collision.sweep_and_prune import (
    find_robot_pairs,
    find_root,
    get_robot_pairs,
    reset_sweep_order,
    union_sets,
)
from brinkbot.robots.phases import Chunk, get_scratch_index, select_chunk
from brinkbot.robots.physics.planar.contacts import (
    MAX_NEAR_OBSTACLES,
    is_contact_violated,
    solve_contacts,
    update_obstacle_contact,
    update_robot_contact,
    warm_start_contact,
)
from brinkbot.robots.physics.planar.state import HALF_TIMESTEP, BodyParams, PlanarState, SolverScratch


class _ChunkSolver(NamedTuple):
    """The parts of a `PlanarState` for one chunk. Its robot indices span the chunk's arenas."""

    params: BodyParams
    bodies: np.ndarray  # [robot]
    scratch: SolverScratch


@jit_inline
def reset_broad_phase(state: PlanarState, chunk: Chunk) -> None:
    """Discard the order of earlier epochs, which breaks ties. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        reset_sweep_order(get_row(state.sweeps, arena))


@jit_inline
def run_broad_phase(state: PlanarState, chunk: Chunk) -> None:
    """Find the pairs of robots that can sense or touch each other. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        sweep = get_row(state.sweeps, arena)
        find_robot_pairs(sweep, state.robots[arena])
        for rank, robot_index in enumerate(sweep.order):
            state.ranks[arena, robot_index] = rank


@jit_inline
def resolve_contacts(state: PlanarState, chunk: Chunk) -> None:
    """Correct the bodies' displacements for contacts. This is a per-arena phase."""
    robots, bodies = select_chunk(state.robots, chunk), select_chunk(state.bodies, chunk)
    scratch = get_row(state.scratch, get_scratch_index(state.scratch.contacts, chunk.first_arena))
    solver = _ChunkSolver(state.params, bodies, scratch)
    if _reset_islands(solver, robots):
        run_broad_phase(state, chunk)
    count = np.uint64(0)
    for arena in range(chunk.first_arena, chunk.stop_arena):
        first_robot = (arena - chunk.first_arena) * chunk.stop_robot
        max_displacement = 0.0
        for body in state.bodies[np.uint64(arena)]:
            max_displacement = max(max_displacement, body.max_displacement)
        if chunk.stop_robot > 1:
            pairs = get_robot_pairs(get_row(state.sweeps, arena))
            count = _add_robot_contacts(solver, count, pairs, first_robot, 2 * max_displacement, robots)
        # Contacts with obstacles are solved last in each iteration, which gives them priority.
        for robot_index in range(first_robot, first_robot + chunk.stop_robot):
            count = _add_obstacle_contacts(solver, count, state.grid, to_index(robot_index), max_displacement, robots)
    for contact in scratch.contacts[:count]:
        if contact.is_obstacle:
            update_obstacle_contact(contact, state.params.radius, state.grid.obstacles, robots)
    candidates = scratch.contact_indices[0, :count]
    colliding_contacts = candidates[: _filter_colliding_contacts(solver, candidates)]
    if len(colliding_contacts):
        _resolve_collisions(solver, colliding_contacts, state.grid.obstacles, robots)


@jit_inline
def _reset_islands(solver: _ChunkSolver, robots: np.ndarray) -> bool:
    """Make each of `robots` an island. Return whether a task has moved any since the broad phase."""
    is_any_moved = False
    for robot_index, body in enumerate(solver.bodies):
        robot = robots[robot_index]
        solver.scratch.parents[robot_index] = robot_index
        body.contact_count = 0
        body.is_colliding = False
        body.previous_input_hash, body.input_hash = body.input_hash, 0
        if (robot.x != body.start_x) | (robot.y != body.start_y):
            body.start_x, body.start_y, body.near_obstacle_count = robot.x, robot.y, MAX_NEAR_OBSTACLES + 1
            is_any_moved = True
    return is_any_moved


@jit_inline
def _add_robot_contacts(
    solver: _ChunkSolver, count: np.uint64, pairs: np.ndarray, first_robot: int, max_gap: float, robots: np.ndarray
) -> np.uint64:
    """Append to `count` contacts the `pairs` closer than `max_gap`, join their islands, and return the new count.

    The indices in `pairs` are relative to `first_robot`.
    """
    for pair in pairs:
        contact = solver.scratch.contacts[count]
        contact.robot, contact.other, contact.is_obstacle = first_robot + pair[0], first_robot + pair[1], False
        update_robot_contact(contact, solver.params.radius, robots)
        if contact.signed_distance < max_gap:
            union_sets(solver.scratch.parents, contact.robot, contact.other)
            count += np.uint64(1)
    return count


@jit_inline
def _add_obstacle_contacts(
    solver: _ChunkSolver, count: np.uint64, grid: ObstacleGrid, robot_index: int, max_gap: float, robots: np.ndarray
) -> np.uint64:
    """Append to `count` contacts the obstacles of `grid` within `max_gap` of a robot, and return the new count."""
    body, robot = solver.bodies[robot_index], robots[robot_index]
    if body.near_obstacle_count <= MAX_NEAR_OBSTACLES:
        for slot in range(MAX_NEAR_OBSTACLES):
            contact = solver.scratch.contacts[count]
            contact.robot, contact.other, contact.is_obstacle = robot_index, body.near_obstacles[slot], True
            count += np.uint64((slot < body.near_obstacle_count) & (body.near_clearances[slot] < max_gap))
        return count
    for obstacle_index in get_obstacle_indices(grid.nearby, get_cell_index(grid, robot.x, robot.y)):
        contact = solver.scratch.contacts[count]
        contact.robot, contact.other, contact.is_obstacle = robot_index, obstacle_index, True
        distance = compute_signed_distance(grid.obstacles[obstacle_index], robot.x, robot.y)
        count += np.uint64(distance - solver.params.radius < max_gap)
    return count


@jit_inline
def _filter_colliding_contacts(solver: _ChunkSolver, contact_indices: np.ndarray) -> np.uint64:
    """Fill `contact_indices` with the contacts of the islands that have a violated contact, and return their count."""
    contacts, bodies = solver.scratch.contacts, solver.bodies
    for index in range(len(contact_indices)):
        contact = contacts[index]
        contact.island = find_root(solver.scratch.parents, contact.robot)
        contact.normal_impulse, contact.friction_impulse = 0.0, 0.0
        bodies[contact.island].contact_count += 1
        bodies[contact.island].is_colliding |= is_contact_violated(contact, bodies)
    count = np.uint64(0)
    for index in range(len(contact_indices)):
        contact_indices[count] = index
        count += bodies[contacts[index].island].is_colliding
    return count


@jit_inline
def _resolve_collisions(
    solver: _ChunkSolver, contact_indices: np.ndarray, obstacles: np.ndarray, robots: np.ndarray
) -> None:
    """Move the colliding `robots` by the first half step, and write the second half step to `solver.bodies`.

    An island whose input hash is unchanged from the previous step reuses its cached solution.
    """
    contacts, bodies, parents = solver.scratch.contacts, solver.bodies, solver.scratch.parents
    colliding_count = np.uint64(0)
    for robot_index in range(len(robots)):
        solver.scratch.robot_indices[0, colliding_count] = robot_index
        parents[robot_index] = find_root(parents, robot_index)
        colliding_count += bodies[parents[robot_index]].is_colliding
    colliding_robots = solver.scratch.robot_indices[0, :colliding_count]
    _hash_island_inputs(solver, contact_indices, colliding_robots, robots)

    stale_robot_count, stale_contact_count = np.uint64(0), np.uint64(0)
    for robot_index in colliding_robots:
        solver.scratch.robot_indices[1, stale_robot_count] = robot_index
        stale_robot_count += _is_solution_stale(bodies[parents[robot_index]])
    for index in contact_indices:
        contact_indices[stale_contact_count] = index
        stale_contact_count += _is_solution_stale(bodies[contacts[index].island])
    if stale_contact_count:
        stale_robots = solver.scratch.robot_indices[1, :stale_robot_count]
        _solve_islands(solver, contact_indices[:stale_contact_count], stale_robots, obstacles, robots)

    for robot_index in colliding_robots:
        robot, body = robots[robot_index], bodies[robot_index]
        robot.x, robot.y, body.dx, body.dy = body.solution[0], body.solution[1], body.solution[2], body.solution[3]
        robot.vx, robot.vy = body.dx * (1 / HALF_TIMESTEP), body.dy * (1 / HALF_TIMESTEP)


@jit_inline
def _hash_island_inputs(
    solver: _ChunkSolver, contact_indices: np.ndarray, robot_indices: np.ndarray, robots: np.ndarray
) -> None:
    """Add the contacts at `contact_indices` and the robots at `robot_indices` to their islands' `input_hash`."""
    for index in contact_indices:
        contact = solver.scratch.contacts[index]
        island = solver.bodies[contact.island]
        contact_id = contact.robot << 32 | contact.other << 1 | contact.is_obstacle
        island.input_hash = hash_combine(island.input_hash, contact_id)
    for robot_index in robot_indices:
        robot, body = robots[robot_index], solver.bodies[robot_index]
        robot_hash = np.uint64(robot_index + 1)
        for value in (robot.x, robot.y, robot.vx, robot.vy, body.dx, body.dy, body.rim_displacement):
            robot_hash = hash_combine(robot_hash, np.float64(value).view(np.uint64))
        solver.bodies[solver.scratch.parents[robot_index]].input_hash += robot_hash


@jit_inline
def _is_solution_stale(island: Record) -> np.uint64:
    return np.uint64(island.input_hash != island.previous_input_hash)


@jit_inline
def _solve_islands(
    solver: _ChunkSolver,
    contact_indices: np.ndarray,
    robot_indices: np.ndarray,
    obstacles: np.ndarray,
    robots: np.ndarray,
) -> None:
    """Solve both half steps and set the `solution` of the robots at `robot_indices`.

    The displacement due to the actuation delay belongs to the first half step.
    """
    contacts, bodies = solver.scratch.contacts, solver.bodies
    for robot_index in robot_indices:
        robot, body = robots[robot_index], bodies[robot_index]
        body.dx, body.dy = body.dx - HALF_TIMESTEP * robot.vx, body.dy - HALF_TIMESTEP * robot.vy
    solve_contacts(contacts, contact_indices, bodies, solver.params.tolerance, solver.scratch.contact_indices[1])
    for robot_index in robot_indices:
        robot, body = robots[robot_index], bodies[robot_index]
        robot.x, robot.y = robot.x + body.dx, robot.y + body.dy
        body.dx, body.dy = HALF_TIMESTEP * robot.vx, HALF_TIMESTEP * robot.vy
    for index in contact_indices:
        warm_start_contact(contacts[index], solver.params.radius, bodies, obstacles, robots)
    solve_contacts(contacts, contact_indices, bodies, solver.params.tolerance, solver.scratch.contact_indices[1])
    for robot_index in robot_indices:
        robot, body = robots[robot_index], bodies[robot_index]
        body.solution[0], body.solution[1], body.solution[2], body.solution[3] = robot.x, robot.y, body.dx, body.dy
