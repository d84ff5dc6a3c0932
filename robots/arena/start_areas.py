"""The positions that an arena's start areas permit, their capacities, and the division of robots among them."""

import functools
import heapq
import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_inline
from brinkbot.core.rng import RngState, create_rng_states
from brinkbot.robots.arena.areas import Start
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.arena.object_placement import compute_obstacle_clearance
from brinkbot.robots.arena.regions import (
    BLOCKED,
    RegionMap,
    build_region_map,
    find_start_labels,
    get_region_label,
    get_region_labels,
)
from brinkbot.robots.collision.geometry import OBSTACLE
from brinkbot.robots.collision.grid import ObstacleGrid, build_obstacle_grid
from brinkbot.robots.model import RobotModel
from brinkbot.robots.objects import sample_point

# Random sequential adsorption of discs saturates at a coverage of 54.7%, and near that it rejects almost every sample.
_MAX_COVERAGE = 0.5
_MONTE_CARLO_SAMPLE_COUNT = 50_000
_SINGLE_REGION = RegionMap(0.0, 0.0, 1.0, np.ones((1, 1), np.int32), np.zeros(0, OBSTACLE), 0.0)


class StartArea(NamedTuple):
    """The poses at which a robot of `radius` may start."""

    radius: float
    bounds: tuple[float, float, float, float]
    max_distance: float  # From the origin
    heading_range: tuple[float, float]  # Radians
    grid: ObstacleGrid
    regions: RegionMap
    is_start_region: np.ndarray  # [label]: whether the area's `reachable_from` permits the region


@functools.lru_cache(maxsize=2)
def create_start_areas(model: RobotModel, arena: Arena) -> list[StartArea]:
    """Return a `StartArea` for each of `arena.start_areas`. The cached result must not be modified."""
    grid = build_obstacle_grid(arena, model.interaction_range)

    def create_area(start: Start) -> StartArea:
        regions, is_start_region = _SINGLE_REGION, np.array([False, True])
        if start.reachable_from:
            regions = _build_regions(model, arena)
            is_start_region = _find_start_regions(regions, start)
        min_heading, max_heading = np.radians(start.heading).tolist()
        max_distance = start.max_distance or math.inf
        return StartArea(
            model.radius, start.bounds, max_distance, (min_heading, max_heading), grid, regions, is_start_region
        )

    return list(map(create_area, arena.start_areas))


def expand_start_area(model: RobotModel, arena: Arena, area_index: int, margin: float) -> StartArea:
    """Return the start area of `arena` at `area_index`, with the reachable positions within `margin` of its bounds."""
    area, regions = create_start_areas(model, arena)[area_index], _build_regions(model, arena)
    left, right, bottom, top = area.bounds
    return area._replace(
        bounds=(left - margin, right + margin, bottom - margin, top + margin),
        max_distance=area.max_distance + margin,
        regions=regions,
        is_start_region=_find_start_regions(regions, arena.start_areas[area_index]),
    )


@functools.lru_cache(maxsize=8)
def compute_area_capacities(model: RobotModel, arena: Arena) -> tuple[int, ...]:
    """Return the maximum number of robots of `model` in each start area of `arena`."""

    def compute_capacity(area: StartArea) -> int:
        left, right, bottom, top = area.bounds
        free_fraction = _estimate_free_fraction(area, create_rng_states(0, "capacity", range(1))[0])
        size = max(right - left, 2 * model.radius) * max(top - bottom, 2 * model.radius)
        return math.ceil(_MAX_COVERAGE * free_fraction * size / (math.pi * model.radius**2))

    return tuple(map(compute_capacity, create_start_areas(model, arena)))


@functools.lru_cache(maxsize=8)
def assign_start_areas(model: RobotModel, arena: Arena, robot_count: int) -> list[tuple[int, np.ndarray]]:
    """Return (area index, robot indices) for `robot_count` robots. The cached result must not be modified.

    Robots are apportioned one by one, by the Sainte-Laguë method, to the areas that have spare capacity. The smallest
    areas are listed first, so that the robots of an enclosing area can't obstruct them.
    """
    weights = [start.weight or 1 for start in arena.start_areas]
    if len(weights) == 1:
        return [(0, np.arange(robot_count))]
    capacities = compute_area_capacities(model, arena)

    def create_queue_entry(area_index: int, count: int) -> tuple[bool, float, int, int]:
        return count >= capacities[area_index], (count + 0.5) / weights[area_index], area_index, count

    queue = sorted(create_queue_entry(area_index, 0) for area_index in range(len(weights)))
    robots_by_area: dict[int, list[int]] = {}
    for robot in range(robot_count):
        *_, area_index, count = queue[0]
        heapq.heapreplace(queue, create_queue_entry(area_index, count + 1))
        robots_by_area.setdefault(area_index, []).append(robot)
    return [(index, np.array(robots_by_area[index])) for index in sorted(robots_by_area, key=capacities.__getitem__)]


def find_reachable_points(model: RobotModel, arena: Arena, points: np.ndarray) -> np.ndarray:
    """Return a mask of the `points[point, 2]` that a robot of `model` can reach from a start area of `arena`."""
    regions = _build_regions(model, arena)
    is_start_region = np.any([_find_start_regions(regions, start) for start in arena.start_areas], axis=0)
    return np.asarray(is_start_region)[get_region_labels(regions, points)]


@functools.lru_cache(maxsize=2)
def _build_regions(model: RobotModel, arena: Arena) -> RegionMap:
    return build_region_map(model, arena.to_obstacle_array(), *arena.bounds())


def _find_start_regions(regions: RegionMap, start: Start) -> np.ndarray:
    """Return a mask, indexed by label, of the `regions` in which robots of `start` can begin."""
    is_start_region = np.zeros(regions.labels.max() + 1, np.bool_)
    if start.reachable_from:
        is_start_region[get_region_labels(regions, start.reachable_from)] = True
    else:
        is_start_region[find_start_labels(regions, start)] = True
    is_start_region[BLOCKED] = False
    return is_start_region


@jit_inline
def is_valid_start(area: StartArea, x: float, y: float) -> bool:
    """Return whether a robot at (`x`, `y`) is clear of obstacles, and in a region that `area` permits."""
    is_free = (
        math.sqrt(x * x + y * y) <= area.max_distance and compute_obstacle_clearance(area.grid, area.radius, x, y) > 0
    )
    return is_free and area.is_start_region[get_region_label(area.regions, x, y)]


@jit
def _estimate_free_fraction(area: StartArea, rng_state: RngState) -> float:
    """Return a Monte Carlo estimate of the fraction of the rectangle of `area` in which a robot can start."""
    valid_count = 0
    for _ in range(_MONTE_CARLO_SAMPLE_COUNT):
        x, y = sample_point(area.bounds, rng_state)
        valid_count += is_valid_start(area, x, y)
    return valid_count / _MONTE_CARLO_SAMPLE_COUNT
