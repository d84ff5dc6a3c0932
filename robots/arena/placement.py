"""Sampling and validation of robots' initial poses."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from brinkbot._jit.decorators import jit
from brinkbot.core.errors import InputError
from brinkbot.core.rng import create_rng_states, derive_seed, uniform
from brinkbot.core.validation import to_float_array
from brinkbot.robots.arena.circle_index import CircleIndex, create_circle_index, find_overlap, index_circles
from brinkbot.robots.arena.model import MAX_COORDINATE, Arena
from brinkbot.robots.arena.object_placement import compute_obstacle_clearance, place_objects, validate_objects
from brinkbot.robots.arena.regions import MAX_PENETRATION
from brinkbot.robots.arena.start_areas import (
    StartArea,
    assign_start_areas,
    compute_area_capacities,
    create_start_areas,
    expand_start_area,
    find_reachable_points,
    is_valid_start,
)
from brinkbot.robots.collision.grid import build_obstacle_grid
from brinkbot.robots.model import RobotModel
from brinkbot.robots.objects import OBJECT, create_objects, sample_point

_UNSET_COORDINATE = math.inf  # Until it is sampled, a pose obstructs no other robot.
_MAX_ATTEMPTS = 1_000_000  # Per robot
_MAX_ATTEMPTS_PER_LAYOUT = 20_000  # Per robot, before the whole layout is sampled again
_MAX_LAYOUTS = 500
_MAX_VALIDATION_LAYOUTS = 10
_MAX_EXPANSION_COUNT = 12  # Of an occupied start area. Each expansion doubles the margin.


def compute_robot_capacity(model: RobotModel, arena: Arena) -> int:
    """Return the maximum number of robots of `model` that may start in `arena`."""
    return sum(compute_area_capacities(model, arena))


def validate_capacity(model: RobotModel, arena: Arena, robot_count: int) -> None:
    """Raise `InputError` if `robot_count` exceeds the capacity of `arena` for `model`, or its objects don't fit."""
    validate_objects(arena)
    capacity = compute_robot_capacity(model, arena)
    if robot_count > capacity:
        raise InputError(f"robots = {robot_count}: at most {capacity} fit in the arena's start area")
    if len(arena.start_areas) > 1 and 0 in (capacities := compute_area_capacities(model, arena)):
        raise InputError(f"arena: start[{capacities.index(0) + 1}] has no position that is clear of obstacles")
    if arena.movable_cylinders or len(arena.start_areas) > 1:  # The capacity ignores cylinders and overlapping areas.
        rng_states = create_rng_states(0, "pose", range(robot_count))[None]
        sample_layouts(model, arena, [0], create_objects(arena, 1), rng_states, _MAX_VALIDATION_LAYOUTS)


def sample_layouts(
    model: RobotModel,
    arena: Arena,
    seeds: Sequence[int],
    objects: np.ndarray,
    rng_states: np.ndarray,
    max_layouts: int = _MAX_LAYOUTS,
) -> np.ndarray:
    """Reset `objects[swarm, object]` for the episodes `seeds[swarm]`, and return `sample_poses` clear of them.

    If cylinders or another area's robots leave a robot no space, the swarm's layout is sampled again, up to
    `max_layouts` times.
    """
    place_objects(arena, seeds, objects)
    if len(arena.start_areas) == 1 and not arena.movable_cylinders:
        return sample_poses(model, arena, rng_states)
    poses = np.empty((*rng_states.shape[:2], 3))
    for swarm, seed in enumerate(seeds):
        rows = slice(swarm, swarm + 1)
        for layout in range(max_layouts):
            if _fill_poses(model, arena, rng_states[rows], objects[rows], _MAX_ATTEMPTS_PER_LAYOUT, poses[rows]):
                break
            place_objects(arena, [derive_seed(seed, "layout", layout)], objects[rows])
        else:
            raise InputError(
                f"robots = {poses.shape[1]}: found no collision-free poses in the arena's start area in {max_layouts} "
                "layouts; use fewer robots or movable_cylinders, or a larger area"
            )
    return poses


def sample_poses(model: RobotModel, arena: Arena, rng_states: np.ndarray) -> np.ndarray:
    """Return start poses (x, y, heading) of `model` in `arena`, ignoring objects, for `rng_states` [swarm, robot]."""
    poses = np.empty((*rng_states.shape[:2], 3))
    if not _fill_poses(model, arena, rng_states, np.zeros((len(poses), 0), OBJECT), _MAX_ATTEMPTS, poses):
        raise InputError(
            f"robots = {poses.shape[1]}: found no collision-free pose in the arena's start area "
            f"in {_MAX_ATTEMPTS:,} attempts; use fewer robots or a larger area"
        )
    return poses


def _fill_poses(
    model: RobotModel, arena: Arena, rng_states: np.ndarray, objects: np.ndarray, max_attempts: int, poses: np.ndarray
) -> bool:
    """Fill `poses[swarm, robot]`. Return False if a robot has no valid pose after `max_attempts` samples."""
    cylinders = np.ascontiguousarray(objects[:, : sum(group.count for group in arena.movable_cylinders)])
    index = create_circle_index(cylinders["radius"][:1].ravel(), min_cell_size=2 * model.radius)
    poses[:] = _UNSET_COORDINATE
    areas = create_start_areas(model, arena)
    return all(
        _try_sample_poses(areas[area_index], cylinders, index, rng_states, robot_indices, max_attempts, poses)
        for area_index, robot_indices in assign_start_areas(model, arena, poses.shape[1])
    )


def resample_poses(
    model: RobotModel, arena: Arena, seed: int, poses: np.ndarray, is_invalid: np.ndarray, objects: np.ndarray
) -> np.ndarray:
    """Return `poses[robot]` with the rows `is_invalid` sampled from `seed`, clear of other robots and solid `objects`.

    Each robot returns to its own start area. If that is occupied, it is expanded until the robot fits.
    """
    poses = np.where(is_invalid[:, None], _UNSET_COORDINATE, poses)
    cylinders = _select_solid_objects(objects)
    index = create_circle_index(cylinders["radius"], min_cell_size=2 * model.radius)
    rng_states = create_rng_states(seed, "pose", range(len(poses)))[None]
    areas = create_start_areas(model, arena)
    # The margins are the outer loop, so that a robot in an expanded area can't occupy another robot's fixed start.
    for margin in (0, *(model.radius * (4 << exponent) for exponent in range(_MAX_EXPANSION_COUNT))):
        max_attempts = _MAX_ATTEMPTS_PER_LAYOUT if margin else _MAX_ATTEMPTS // len(areas)
        for area_index, robot_indices in assign_start_areas(model, arena, len(poses)):
            unset_indices = robot_indices[poses[robot_indices, 0] == _UNSET_COORDINATE]
            if len(unset_indices):
                area = expand_start_area(model, arena, area_index, margin) if margin else areas[area_index]
                _try_sample_poses(area, cylinders[None], index, rng_states, unset_indices, max_attempts, poses[None])
        if (poses != _UNSET_COORDINATE).all():
            return poses
    raise InputError(
        f"robots = {len(poses)}: after a change of the arena, found no collision-free pose that is reachable from its "
        "start area; use fewer robots or a larger arena"
    )


def _select_solid_objects(objects: np.ndarray) -> np.ndarray:
    return objects[objects["is_present"] & ~objects["is_item"]]


def validate_poses(
    raw_poses: ArrayLike, model: RobotModel, arena: Arena, swarm_count: int, robot_count: int
) -> np.ndarray:
    """Return the user's `raw_poses` with shape (`swarm_count`, `robot_count`, 3), or raise `InputError`.

    The rim of `model` may overlap an obstacle of `arena` or another robot, as in a contact, but its centre may not.
    """
    poses = np.atleast_2d(to_float_array(raw_poses, "poses"))
    row_count = swarm_count * robot_count
    requirement = (
        f"poses should be {row_count} finite rows of (x, y, heading), within {MAX_COORDINATE:.0f} m of the origin"
    )
    if poses.shape not in ((row_count, 3), (swarm_count, robot_count, 3)):
        raise InputError(f"{requirement}; got shape {poses.shape}")
    poses = poses.reshape(row_count, 3)
    is_valid = np.isfinite(poses).all(axis=1) & (abs(poses[:, :2]) <= MAX_COORDINATE).all(axis=1)
    if not is_valid.all():
        raise InputError(f"{requirement}; got {poses[~is_valid][0].tolist()}")
    grid, radius = build_obstacle_grid(arena, model.interaction_range), model.radius
    for row, (x, y, _) in enumerate(poses):
        preceding_poses = poses[row - row % robot_count : row]  # The earlier poses of the same swarm
        obstacle_clearance = compute_obstacle_clearance(grid, radius, x, y)
        if min(obstacle_clearance, _compute_robot_clearance(preceding_poses, radius, x, y)) < -radius:
            raise InputError(f"poses[{row}] = {poses[row].tolist()}: lies inside an obstacle or another robot")
    return poses.reshape(swarm_count, robot_count, 3)


def find_invalid_poses(
    model: RobotModel, arena: Arena, poses: np.ndarray, objects: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask of the `poses` that penetrate an obstacle or solid `objects`, or are cut off from `arena.start`."""
    grid = build_obstacle_grid(arena, model.interaction_range)
    clearances = np.array([compute_obstacle_clearance(grid, model.radius, x, y) for x, y, _ in poses])
    for cylinder in () if objects is None else _select_solid_objects(objects):
        distances = np.sqrt(np.square(poses[:, :2] - (cylinder["x"], cylinder["y"])).sum(axis=1))
        clearances = np.minimum(clearances, distances - cylinder["radius"] - model.radius)
    return (clearances < -MAX_PENETRATION) | ~find_reachable_points(model, arena, poses[:, :2])


@jit
def _compute_robot_clearance(poses: np.ndarray, radius: float, x: float, y: float) -> float:
    """Return the signed distance from the circle of `radius` at (`x`, `y`) to the nearest such circle at `poses`."""
    min_squared_distance = math.inf
    for pose in poses:
        dx, dy = pose[0] - x, pose[1] - y
        min_squared_distance = min(min_squared_distance, dx * dx + dy * dy)
    return math.sqrt(min_squared_distance) - 2 * radius


@jit
def _try_sample_poses(
    area: StartArea,
    cylinders: np.ndarray,
    index: CircleIndex,
    rng_states: np.ndarray,
    robot_indices: np.ndarray,
    max_attempts: int,
    poses: np.ndarray,
) -> bool:
    """Fill `poses[:, robot_indices]` by rejection sampling in `area`. Return False after `max_attempts` failures."""
    min_heading, max_heading = area.heading_range
    # If these are the last robots, then none with a higher index has a pose yet.
    is_suffix = len(robot_indices) > 0 and robot_indices[0] + len(robot_indices) == poses.shape[1]
    for swarm in range(len(poses)):
        index_circles(index, cylinders[swarm])
        for robot in robot_indices:
            rng_state, pose = rng_states[swarm, robot], poses[swarm, robot]
            other_poses = poses[swarm, : robot if is_suffix else poses.shape[1]]
            for _ in range(max_attempts):
                x, y = sample_point(area.bounds, rng_state)
                if (
                    is_valid_start(area, x, y)
                    and find_overlap(index, cylinders[swarm], x, y, area.radius) < 0
                    and _compute_robot_clearance(other_poses, area.radius, x, y) > 0
                ):
                    break
            else:
                return False
            pose[0], pose[1] = x, y
            pose[2] = min_heading + (max_heading - min_heading) * uniform(rng_state)
    return True
