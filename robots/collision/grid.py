"""The broad phase for obstacles: a uniform grid that lists, per cell, the obstacles that can affect a robot there."""

import functools
import math
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_allocating, jit_inline, jit_inline_view, to_int
from brinkbot._simd.vectors import load_vector, store_vector
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import (
    compute_distance_and_normal,
    compute_occlusion_range,
    compute_range_and_direction,
    intersect_ray_obstacle,
)

_MIN_CELL_SIZE = 0.05
_MAX_CELL_COUNT = 40_000
_VECTOR_WIDTH = 8


class CellObstacleLists(NamedTuple):
    """One list of obstacle indices per cell. Equal lists are deduplicated to fit in the CPU cache."""

    list_indices: np.ndarray  # [cell]. An extra last cell represents all points outside the grid.
    offsets: np.ndarray  # [list + 1]: the bounds of each list in `obstacle_indices`
    obstacle_indices: np.ndarray  # The concatenated lists, padded by one vector


class ObstacleGrid(NamedTuple):
    """An arena's obstacles and their spatial index."""

    obstacles: np.ndarray
    transform: tuple[float, float, float]  # The minimum x, the minimum y, and the cells per metre
    shape: tuple[int, int]  # Columns and rows
    nearby: CellObstacleLists  # Obstacles that may be within a robot's interaction range
    occluders: CellObstacleLists  # Obstacles that may occlude a lamp


class CandidatePairs(NamedTuple):
    """A buffer for the (robot, obstacle) pairs that a `CellObstacleLists` yields for some robots."""

    robot_indices: np.ndarray
    obstacle_indices: np.ndarray


def count_max_obstacles(cell_lists: CellObstacleLists) -> int:
    """Return the length of the longest of `cell_lists`."""
    return int(np.diff(cell_lists.offsets).max())


def create_candidate_pairs(grid: ObstacleGrid, buffer_count: int, robot_count: int) -> CandidatePairs:
    """Allocate `buffer_count` buffers, each of which holds the longest list of `grid` for `robot_count` robots."""
    capacity = robot_count * max(map(count_max_obstacles, (grid.nearby, grid.occluders))) + _VECTOR_WIDTH
    return CandidatePairs(*(np.zeros((buffer_count, capacity), np.uint32) for _ in CandidatePairs._fields))


@jit_inline
def find_candidate_pairs(
    grid: ObstacleGrid, cell_lists: CellObstacleLists, robots: np.ndarray, candidates: CandidatePairs
) -> np.uint64:
    """Fill `candidates` with the entries of `cell_lists` for all `robots`, and return the number of pairs.

    Unlike a nested loop over robots and their lists, a loop over the pairs has no branch that depends on positions.
    """
    length = np.uint64(0)
    for robot_index, robot in enumerate(robots):
        start, end = _get_list_bounds(cell_lists, get_cell_index(grid, robot.x, robot.y))
        while True:
            store_vector(candidates.robot_indices, length, np.uint32(robot_index))
            store_vector(candidates.obstacle_indices, length, load_vector(cell_lists.obstacle_indices, start))
            length += np.uint64(min(end - start, _VECTOR_WIDTH))
            start += _VECTOR_WIDTH
            if start >= end:
                break
    return length


@jit_inline
def get_cell_index(grid: ObstacleGrid, x: float, y: float) -> np.uint64:
    """Return the index of the cell that contains (`x`, `y`), or of the extra cell for a point outside `grid`."""
    left, bottom, scale = grid.transform
    column_count, row_count = grid.shape
    column, row = (x - left) * scale, (y - bottom) * scale
    is_inside = (column >= 0) & (column < column_count) & (row >= 0) & (row < row_count)
    return np.uint64(int(row) * column_count + int(column) if is_inside else column_count * row_count)


@jit_inline_view
def get_obstacle_indices(cell_lists: CellObstacleLists, cell: np.uint64) -> np.ndarray:
    return cell_lists.obstacle_indices[_get_list_bounds(cell_lists, cell)[0] : _get_list_bounds(cell_lists, cell)[1]]


@jit_inline
def _get_list_bounds(cell_lists: CellObstacleLists, cell: np.uint64) -> tuple[int, int]:
    list_index = cell_lists.list_indices[cell]
    return to_int(cell_lists.offsets[list_index]), to_int(cell_lists.offsets[list_index + np.uint64(1)])


@functools.lru_cache(maxsize=8)
def build_obstacle_grid(arena: Arena, interaction_range: float) -> ObstacleGrid:
    """Return the grid of `arena` for robots with `interaction_range`. The cached result must not be modified."""
    low, high = arena.bounds()
    low, high = low - interaction_range, high + interaction_range
    cell_size = max(_MIN_CELL_SIZE, math.sqrt(np.prod(high - low) / _MAX_CELL_COUNT))
    column_count, row_count = np.ceil((high - low) / cell_size).astype(int).tolist()
    xs, ys = np.meshgrid(
        low[0] + cell_size * (np.arange(column_count) + 0.5), low[1] + cell_size * (np.arange(row_count) + 0.5)
    )
    obstacles, lamps = arena.to_obstacle_array(), arena.to_lamp_array()
    margin = cell_size / math.sqrt(2)  # From the centre of a cell to its corners

    def build_cell_lists(max_distance: float, lamps: np.ndarray) -> CellObstacleLists:
        offsets, indices = _find_cell_obstacles(obstacles, max_distance + margin, lamps, margin, xs.ravel(), ys.ravel())
        return _deduplicate_lists(offsets, indices)

    return ObstacleGrid(
        obstacles,
        transform=(float(low[0]), float(low[1]), 1 / cell_size),
        shape=(column_count, row_count),
        nearby=build_cell_lists(interaction_range, lamps[:0]),
        occluders=build_cell_lists(0.0, lamps),
    )


def _deduplicate_lists(offsets: np.ndarray, obstacle_indices: np.ndarray) -> CellObstacleLists:
    """Merge equal lists among the per-cell lists that `offsets` delimits in `obstacle_indices`."""
    indices = obstacle_indices.tolist()
    unique_lists: dict[tuple[int, ...], int] = {}
    list_indices = [
        unique_lists.setdefault(tuple(indices[start:end]), len(unique_lists))
        for start, end in pairwise(offsets.tolist())
    ]
    return CellObstacleLists(
        list_indices=np.array(list_indices, np.uint16),
        offsets=np.cumsum([0, *map(len, unique_lists)], dtype=np.uint32),
        obstacle_indices=np.array([*chain(*unique_lists), *[0] * _VECTOR_WIDTH], np.uint32),
    )


@jit_allocating
def _find_cell_obstacles(
    obstacles: np.ndarray, max_distance: float, lamps: np.ndarray, margin: float, xs: np.ndarray, ys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and the concatenated obstacle indices of the cells with centres `xs`, `ys`.

    A cell lists the `obstacles` within `max_distance` of its centre, or within `margin` of the line from its centre to
    one of `lamps`. Lines to a lamp converge, so every line that starts in the cell stays within that margin.
    """
    offsets = np.zeros(len(xs) + 2, np.uint32)
    indices = []
    for cell in range(len(xs)):
        x, y = xs[cell], ys[cell]
        for index, obstacle in enumerate(obstacles):
            distance = compute_distance_and_normal(obstacle, x, y)[0]
            if distance < max_distance or _can_occlude_lamp(obstacle, lamps, margin, x, y):
                indices.append(np.uint32(index))
        offsets[cell + 1] = len(indices)
    if len(lamps):  # Outside the grid no obstacle is in sensor range, but any obstacle may occlude a lamp.
        for index in range(len(obstacles)):
            indices.append(np.uint32(index))
    offsets[-1] = len(indices)
    return offsets, np.array(indices)


@jit_inline
def _can_occlude_lamp(obstacle: Record, lamps: np.ndarray, margin: float, x: float, y: float) -> bool:
    """Return whether `obstacle`, inflated by `margin`, occludes any of `lamps` from (`x`, `y`)."""
    occludes = False
    for lamp in lamps:
        distance, dx, dy = compute_range_and_direction(lamp, x, y)
        hit_distance = intersect_ray_obstacle(obstacle, margin, x, y, dx, dy)
        occludes |= hit_distance < compute_occlusion_range(lamp, distance, obstacle.height)
    return occludes
