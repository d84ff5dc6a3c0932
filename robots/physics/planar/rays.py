"""The ray casts of the planar engine."""

import math

import numpy as np

from brinkbot._jit.decorators import Record, get_row, jit_inline
from brinkbot._simd.vectors import fill_field
from brinkbot.robots.collision.geometry import (
    compute_occlusion_range,
    compute_range_and_direction,
    compute_signed_distance,
    from_local_frame,
    intersect_ray_obstacle,
)
from brinkbot.robots.collision.grid import CandidatePairs, find_candidate_pairs
from brinkbot.robots.collision.sweep_and_prune import ROUNDING_MARGIN, get_robot_pairs, is_ray_blocked_by_robot
from brinkbot.robots.phases import Chunk, get_flat_bounds, get_scratch_index, select_chunk
from brinkbot.robots.physics.planar.contacts import MAX_NEAR_OBSTACLES
from brinkbot.robots.physics.planar.state import PlanarState
from brinkbot.robots.physics.rays import ProximityRays, add_ray_hits, cast_rays_at_robot, load_ray_directions


@jit_inline
def cast_proximity_rays(state: PlanarState, chunk: Chunk) -> None:
    """Set `clearance` and `distances` for the nearby obstacles and robots. This is a per-robot phase."""
    robots, bodies = select_chunk(state.robots, chunk), select_chunk(state.bodies, chunk)
    candidates = get_row(state.candidates, _get_candidate_index(state, chunk))
    count = _find_near_obstacles(state, candidates, robots, bodies)
    if state.rays.is_enabled:
        for index in range(count):
            obstacle = state.grid.obstacles[candidates.obstacle_indices[index]]
            _cast_rays_at_obstacle(state.rays, robots[candidates.robot_indices[index]], obstacle)
    for arena in range(chunk.first_arena, chunk.stop_arena if state.robots.shape[1] > 1 else 0):
        swarm = state.robots[arena]
        for pair in get_robot_pairs(get_row(state.sweeps, arena)):
            for side in range(2):
                if chunk.first_robot <= pair[side] < chunk.stop_robot:
                    cast_rays_at_robot(state.rays, state.params.radius, swarm[pair[side]], swarm[pair[1 - side]])


@jit_inline
def _get_candidate_index(state: PlanarState, chunk: Chunk) -> int:
    return get_scratch_index(state.candidates.robot_indices, get_flat_bounds(chunk, state.robots.shape[1])[0])


@jit_inline
def _find_near_obstacles(
    state: PlanarState, candidates: CandidatePairs, robots: np.ndarray, bodies: np.ndarray
) -> np.uint64:
    """Reset the rays of `robots`, and record their near obstacles in `bodies` and `candidates`. Return the count."""
    params = state.params
    for index, robot in enumerate(robots):
        body = bodies[index]
        body.start_x, body.start_y, body.near_obstacle_count = robot.x, robot.y, 0
        robot.clearance = params.max_clearance
        fill_field(robot.distances, math.inf)
    count = np.uint64(0)
    for index in range(find_candidate_pairs(state.grid, state.grid.nearby, robots, candidates)):
        robot_index, obstacle_index = candidates.robot_indices[index], candidates.obstacle_indices[index]
        robot, body = robots[robot_index], bodies[robot_index]
        clearance = compute_signed_distance(state.grid.obstacles[obstacle_index], robot.x, robot.y) - params.radius
        robot.clearance = min(robot.clearance, clearance)
        is_near = np.uint32(clearance < params.max_clearance + ROUNDING_MARGIN)
        slot = min(body.near_obstacle_count, np.uint32(MAX_NEAR_OBSTACLES))
        body.near_obstacles[slot], body.near_clearances[slot] = obstacle_index, clearance
        body.near_obstacle_count += is_near
        candidates.robot_indices[count], candidates.obstacle_indices[count] = robot_index, obstacle_index
        count += is_near
    return count


@jit_inline
def _cast_rays_at_obstacle(rays: ProximityRays, robot: Record, obstacle: Record) -> None:
    local_dx, local_dy = load_ray_directions(rays, robot)
    dx, dy = from_local_frame(robot.cos, robot.sin, local_dx, local_dy)
    add_ray_hits(rays, robot, intersect_ray_obstacle(obstacle, 0.0, robot.x, robot.y, dx, dy))


@jit_inline
def cast_lamp_rays(state: PlanarState, chunk: Chunk) -> None:
    """Set `visible_lamp_mask`, by testing the segment from a robot's base to each lamp. This is a per-robot phase."""
    robots, grid = select_chunk(state.robots, chunk), state.grid
    candidates = get_row(state.candidates, _get_candidate_index(state, chunk))
    count = find_candidate_pairs(grid, grid.occluders, robots, candidates)
    for robot in robots:
        robot.visible_lamp_mask = (1 << len(state.lamps)) - 1
    for lamp_index, lamp in enumerate(state.lamps):
        for index in range(count):
            robot = robots[candidates.robot_indices[index]]
            obstacle = grid.obstacles[candidates.obstacle_indices[index]]
            distance, dx, dy = compute_range_and_direction(lamp, robot.x, robot.y)
            hit_distance = intersect_ray_obstacle(obstacle, 0.0, robot.x, robot.y, dx, dy)
            is_occluded = hit_distance < compute_occlusion_range(lamp, distance, obstacle.height)
            robot.visible_lamp_mask &= ~(is_occluded << lamp_index)
        for arena in range(chunk.first_arena, chunk.stop_arena if state.robots.shape[1] > 1 else 0):
            sweep = get_row(state.sweeps, arena)
            for robot_index in range(chunk.first_robot, chunk.stop_robot):
                state_index = np.uint64(arena), np.uint64(robot_index)
                robot, rank = state.robots[state_index], state.ranks[state_index]
                distance, dx, dy = compute_range_and_direction(lamp, robot.x, robot.y)
                length = compute_occlusion_range(lamp, distance, state.params.height)
                is_occluded = is_ray_blocked_by_robot(sweep, state.params.radius, rank, dx, dy, length)
                robot.visible_lamp_mask &= ~(is_occluded << lamp_index)
