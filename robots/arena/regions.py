"""The connected regions of an arena's floor, such as the inside and the outside of a closed wall."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from brinkbot._jit.decorators import jit_allocating, jit_inline
from brinkbot.robots.arena.areas import Start
from brinkbot.robots.collision.geometry import compute_signed_distance, intersect_ray_obstacle
from brinkbot.robots.model import RobotModel

BLOCKED = 0  # The label of a cell whose centre is too close to an obstacle
MAX_PENETRATION = 0.005  # The maximum depth, in metres, of a robot in contact with an obstacle
_MIN_CELL_SIZE = 0.01
_MAX_CELL_COUNT = 4_000_000
_SEARCH_RADIUS = 3  # In cells, around a point in a `BLOCKED` cell


class RegionMap(NamedTuple):
    """A raster of region labels. The cells on its border extend to infinity."""

    left: float
    bottom: float
    cell_size: float
    labels: np.ndarray  # [row, column]
    obstacles: np.ndarray
    robot_radius: float


def build_region_map(model: RobotModel, obstacles: np.ndarray, low: np.ndarray, high: np.ndarray) -> RegionMap:
    """Label the connected regions in which `model` fits among `obstacles`, between the corners `low` and `high`."""
    from scipy import ndimage  # Imported lazily, since it is slow to import and rarely used.

    margin = model.interaction_range
    cell_size = max(_MIN_CELL_SIZE, math.sqrt(np.prod(high - low + 2 * margin) / _MAX_CELL_COUNT))
    low, high = low - margin - cell_size, high + margin + cell_size
    xs, ys = (np.arange(low[axis] + cell_size / 2, high[axis] + cell_size, cell_size) for axis in range(2))
    # The first term keeps every cell free that can contain a robot's centre. The second ensures that no wall passes
    # between two adjacent free cells.
    min_distance = max(model.radius - MAX_PENETRATION - cell_size / math.sqrt(2), cell_size / 2)
    labels, _ = ndimage.label(_find_free_points(obstacles, xs, ys, min_distance))
    return RegionMap(float(low[0]), float(low[1]), cell_size, labels, obstacles, model.radius)


def get_region_labels(regions: RegionMap, points: ArrayLike) -> np.ndarray:
    """Return the label in `regions` of each row (x, y) of `points`."""
    return _get_region_labels(regions, np.array(points, float).reshape(-1, 2))


def find_start_labels(regions: RegionMap, start: Start) -> np.ndarray:
    """Return the labels of `regions` in which a robot fits within the `x`, `y` and `max_distance` of `start`."""
    xs, ys = (
        np.linspace(low, high, math.ceil((high - low) / regions.cell_size) + 1) for low, high in (start.x, start.y)
    )
    rows, columns = _find_free_points(regions.obstacles, xs, ys, regions.robot_radius).nonzero()
    points = np.column_stack([xs[columns], ys[rows]])
    is_in_range = np.sqrt(np.square(points).sum(axis=1)) <= (start.max_distance or math.inf)
    return np.setdiff1d(get_region_labels(regions, points[is_in_range]), BLOCKED)


@jit_inline
def get_region_label(regions: RegionMap, x: float, y: float) -> int:
    """Return the label in `regions` of the region that contains a robot centred at (`x`, `y`).

    In a coarse raster, a robot near an obstacle can be in a `BLOCKED` cell. The nearest visible free cell is then used.
    """
    row_count, column_count = regions.labels.shape
    row = min(max((y - regions.bottom) / regions.cell_size, 0), row_count - 1)
    column = min(max((x - regions.left) / regions.cell_size, 0), column_count - 1)
    label = regions.labels[int(row), int(column)]
    return label if label != BLOCKED else _find_nearest_visible_label(regions, int(row), int(column), x, y)


@jit_inline
def _find_nearest_visible_label(regions: RegionMap, row: int, column: int, x: float, y: float) -> int:
    """Return the label of the nearest free cell around (`row`, `column`) visible from (`x`, `y`), or `BLOCKED`."""
    for obstacle in regions.obstacles:
        if compute_signed_distance(obstacle, x, y) < regions.robot_radius - MAX_PENETRATION:
            return BLOCKED
    row_count, column_count = regions.labels.shape
    label, min_distance = BLOCKED, math.inf
    for other_row in range(max(row - _SEARCH_RADIUS, 0), min(row + _SEARCH_RADIUS + 1, row_count)):
        for other_column in range(max(column - _SEARCH_RADIUS, 0), min(column + _SEARCH_RADIUS + 1, column_count)):
            other_label = regions.labels[other_row, other_column]
            dx = regions.left + (other_column + 0.5) * regions.cell_size - x
            dy = regions.bottom + (other_row + 0.5) * regions.cell_size - y
            distance = math.sqrt(dx * dx + dy * dy)
            is_candidate = other_label != BLOCKED and distance < min_distance
            if is_candidate and _is_ray_clear(regions, x, y, dx / distance, dy / distance, distance):
                label, min_distance = other_label, distance
    return label


@jit_inline
def _is_ray_clear(regions: RegionMap, x: float, y: float, dx: float, dy: float, length: float) -> bool:
    """Return whether the ray of `length` from (`x`, `y`), in direction (`dx`, `dy`), misses all obstacles."""
    margin = regions.robot_radius / 2  # Closes narrow gaps. A box that is inflated by it contains no robot's centre.
    is_clear = True
    for obstacle in regions.obstacles:
        is_clear &= intersect_ray_obstacle(obstacle, margin, x, y, dx, dy) >= length
    return is_clear


@jit_allocating
def _get_region_labels(regions: RegionMap, points: np.ndarray) -> np.ndarray:
    labels = np.empty(len(points), np.int32)
    for index in range(len(points)):
        labels[index] = get_region_label(regions, points[index, 0], points[index, 1])
    return labels


@jit_allocating
def _find_free_points(obstacles: np.ndarray, xs: np.ndarray, ys: np.ndarray, min_distance: float) -> np.ndarray:
    """Return whether each point of the lattice [`ys`, `xs`] is farther than `min_distance` from all `obstacles`."""
    is_free = np.ones((len(ys), len(xs)), np.bool_)
    for obstacle in obstacles:
        extent = obstacle.half_length + obstacle.half_width + obstacle.radius + min_distance
        for row in range(len(ys)):
            if abs(ys[row] - obstacle.y) <= extent:
                for column in range(len(xs)):
                    is_free[row, column] &= compute_signed_distance(obstacle, xs[column], ys[row]) > min_distance
    return is_free
