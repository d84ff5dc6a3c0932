"""Sampling and validation of objects' initial positions, by random sequential adsorption."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.core.errors import InputError
from brinkbot.core.rng import RngState, create_rng_states
from brinkbot.robots.arena.circle_index import (
    CircleIndex,
    clear_index,
    create_circle_index,
    find_overlap,
    insert_circle,
)
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import compute_distance_and_normal
from brinkbot.robots.collision.grid import ObstacleGrid, build_obstacle_grid, get_cell_index, get_obstacle_indices
from brinkbot.robots.objects import OVERLAP_TOLERANCE, create_objects, sample_point


class _Limits(NamedTuple):
    attempt_count: int  # Per object
    layout_count: int


# Validation is far stricter than an episode, so an accepted arena practically never fails in mid-run.
_VALIDATION_LIMITS = _Limits(attempt_count=1000, layout_count=10)
_EPISODE_LIMITS = _Limits(attempt_count=100_000, layout_count=1000)


class _PlacementPlan(NamedTuple):
    objects: np.ndarray  # The initial records of one arena
    order: np.ndarray  # The object indices: fixed positions first, then by decreasing radius
    fixed_count: int
    grid: ObstacleGrid


def place_objects(arena: Arena, seeds: Sequence[int], objects: np.ndarray) -> None:
    """Reset `objects[index, object]` to their initial state in `arena` for the episode `seeds[index]`."""
    if objects.size:
        _place_objects(arena, seeds, objects, _EPISODE_LIMITS)


@functools.lru_cache(maxsize=8)
def validate_objects(arena: Arena) -> None:
    """Raise `InputError` if objects of `arena` overlap each other or an obstacle, or don't fit in their areas."""
    if arena.object_count:
        _place_objects(arena, [0], create_objects(arena, 1), _VALIDATION_LIMITS)


def _place_objects(arena: Arena, seeds: Sequence[int], objects: np.ndarray, limits: _Limits) -> None:
    plan = _create_plan(arena)
    index = create_circle_index(plan.objects["radius"])
    objects[:] = plan.objects
    for seed, records in zip(seeds, objects, strict=True):
        rng_state = create_rng_states(seed, "objects", range(1))[0]
        for _ in range(limits.layout_count):
            placed_count = _sample_positions(plan, index, rng_state, limits.attempt_count, records)
            if placed_count == len(records):
                break
        else:
            raise InputError(_describe_failure(arena, records, plan.order[:placed_count], plan.order[placed_count]))


@functools.lru_cache(maxsize=8)
def _create_plan(arena: Arena) -> _PlacementPlan:
    objects, groups = create_objects(arena, 1)[0], arena.object_groups
    is_scattered = np.repeat([group.area is not None for group in groups], [group.count for group in groups])
    order = np.lexsort((-objects["radius"], is_scattered))
    grid = build_obstacle_grid(arena, float(objects["radius"].max()))
    return _PlacementPlan(objects, order, int((~is_scattered).sum()), grid)


def _describe_failure(arena: Arena, objects: np.ndarray, placed_indices: np.ndarray, failed_index: int) -> str:
    """Return the error message for `objects[failed_index]`, which has no position among those at `placed_indices`."""
    failed, placed = objects[failed_index], objects[placed_indices]
    name, group = (
        _format_group(failed),
        (arena.items if failed["is_item"] else arena.movable_cylinders)[failed["group"]],
    )
    if group.area:
        placed_count = ((placed["group"] == failed["group"]) & (placed["is_item"] == failed["is_item"])).sum()
        return (
            f"{name}.count = {group.count}: only about {placed_count} of radius = {group.radius} fit in its area, "
            "clear of obstacles and other objects; use fewer or smaller objects, or a larger area"
        )
    distances = np.sqrt(np.square(placed["x"] - failed["x"]) + np.square(placed["y"] - failed["y"]))
    overlapped = placed[distances < placed["radius"] + group.radius - OVERLAP_TOLERANCE]
    other_name = _format_group(overlapped[0]) if len(overlapped) else "an obstacle"
    return f"{name}.center = {group.center}: with radius = {group.radius}, it overlaps {other_name}; move them apart"


def _format_group(record: np.void) -> str:
    """Return the name of the arena's entry for the object `record`. Error messages count entries from 1."""
    return f"{'items' if record['is_item'] else 'movable_cylinders'}[{record['group'] + 1}]"


@jit
def compute_obstacle_clearance(grid: ObstacleGrid, radius: float, x: float, y: float) -> float:
    """Return the signed distance from the circle of `radius` at (`x`, `y`) to the nearest `grid` obstacle in range."""
    clearance = math.inf
    for index in get_obstacle_indices(grid.nearby, get_cell_index(grid, x, y)):
        clearance = min(clearance, compute_distance_and_normal(grid.obstacles[index], x, y)[0] - radius)
    return clearance


@jit
def _sample_positions(
    plan: _PlacementPlan, index: CircleIndex, rng_state: RngState, max_attempts: int, objects: np.ndarray
) -> int:
    """Position `objects` in `plan.order`, until one is rejected `max_attempts` times. Return the number positioned."""
    clear_index(index)
    for rank, object_index in enumerate(plan.order):
        body = objects[object_index]
        radius = body.radius - OVERLAP_TOLERANCE
        for _ in range(1 if rank < plan.fixed_count else max_attempts):
            x, y = sample_point(body.area, rng_state)
            if find_overlap(index, objects, x, y, radius) < 0 < compute_obstacle_clearance(plan.grid, radius, x, y):
                break
        else:
            return rank
        body.x, body.y = x, y
        insert_circle(index, objects, object_index)
    return len(objects)
