"""The broad phase for communication: a uniform grid of the robots of one arena, and the obstacles between them."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline, to_int
from brinkbot._simd.vectors import load_vector, movemask, store_vector
from brinkbot.robots.collision.geometry import to_local_frame

MAX_BRUTE_FORCE_COUNT = 32  # Up to this many robots, the grid has one cell.
COLUMNS_PER_ROW_HEIGHT = 8
VECTOR_WIDTH = 8
_SIZES = np.dtype([(name, np.int64) for name in ("column_count", "row_count", "occluder_count")], align=True)


class NeighborGrid(NamedTuple):
    """Robots sorted by grid cell. A robot's rank is its position in that order."""

    sizes: np.ndarray  # One `_SIZES` record
    occluders: np.ndarray  # The indices of the obstacles that may lie between two robots
    cell_indices: np.ndarray  # [robot]
    ranks: np.ndarray  # [robot]
    cell_offsets: np.ndarray  # [cell]: the first rank in the cell
    xs: np.ndarray  # [rank], relative to the grid's origin
    ys: np.ndarray
    robot_indices: np.ndarray  # [rank]


def get_padded_count(robot_count: int) -> int:
    """Return the length of an array of `robot_count` values that vectors may be loaded from and stored to."""
    return robot_count + -robot_count % VECTOR_WIDTH + 2 * VECTOR_WIDTH


def create_neighbor_grid(robot_count: int, obstacle_count: int) -> NeighborGrid:
    padded_count = get_padded_count(robot_count)
    has_cells = robot_count > MAX_BRUTE_FORCE_COUNT
    max_cell_count = COLUMNS_PER_ROW_HEIGHT * (math.isqrt(robot_count) + 1) ** 2 if has_cells else 1
    return NeighborGrid(
        sizes=np.zeros(1, _SIZES),
        occluders=np.zeros(obstacle_count, np.uint32),
        cell_indices=np.zeros(robot_count, np.uint32),
        ranks=np.zeros(robot_count, np.uint32),
        cell_offsets=np.zeros(max_cell_count + 2, np.uint32),
        xs=np.zeros(padded_count, np.float32),
        ys=np.zeros(padded_count, np.float32),
        robot_indices=np.zeros(padded_count, np.uint32),
    )


@jit_inline
def sort_robots_into_grid(grid: NeighborGrid, min_row_height: float, obstacles: np.ndarray, robots: np.ndarray) -> None:
    """Counting-sort `robots` into the cells of `grid`, with rows of at least `min_row_height`, and cull `obstacles`."""
    left, right, bottom, top = math.inf, -math.inf, math.inf, -math.inf
    for robot in robots:
        left, right, bottom, top = min(left, robot.x), max(right, robot.x), min(bottom, robot.y), max(top, robot.y)
    row_height = max(min_row_height, max(right - left, top - bottom) / int(math.sqrt(len(robots))))
    y_scale = 1 / row_height if len(robots) > MAX_BRUTE_FORCE_COUNT else 0.0
    x_scale = COLUMNS_PER_ROW_HEIGHT * y_scale
    column_count, row_count = int((right - left) * x_scale) + 1, int((top - bottom) * y_scale) + 1

    cells, offsets = grid.cell_indices, grid.cell_offsets
    for cell in range(column_count * row_count + 2):
        offsets[cell] = 0
    for robot_index, robot in enumerate(robots):
        cells[robot_index] = int((robot.y - bottom) * y_scale) * column_count + int((robot.x - left) * x_scale)
        offsets[cells[robot_index] + 2] += 1
    for cell in range(column_count * row_count):
        offsets[cell + 2] += offsets[cell + 1]
    for robot_index, robot in enumerate(robots):
        rank = offsets[cells[robot_index] + 1]
        offsets[cells[robot_index] + 1] += 1
        grid.robot_indices[rank], grid.ranks[robot_index] = robot_index, rank
        grid.xs[rank], grid.ys[rank] = robot.x - left, robot.y - bottom
    sizes = grid.sizes[0]
    sizes.column_count, sizes.row_count = column_count, row_count
    sizes.occluder_count = _find_occluders(grid, obstacles, left, bottom)


@jit_inline
def get_neighbor_rows(grid: NeighborGrid, robot_index: int) -> range:
    """Return the rows of `grid` that can hold a robot within the row height of the robot `robot_index`."""
    sizes = grid.sizes[0]
    row = to_int(grid.cell_indices[robot_index] // np.uint32(sizes.column_count))
    return range(max(0, row - 1), min(sizes.row_count, row + 2))


@jit_inline
def get_neighbor_ranks(grid: NeighborGrid, robot_index: int, row: int) -> tuple[int, int]:
    """Return the start and the end of the ranks in `row` whose x can be within the row height of `robot_index`."""
    column_count = grid.sizes[0].column_count
    column = to_int(grid.cell_indices[robot_index] % np.uint32(column_count))
    start, end = max(0, column - COLUMNS_PER_ROW_HEIGHT), min(column_count, column + COLUMNS_PER_ROW_HEIGHT + 1)
    return to_int(grid.cell_offsets[row * column_count + start]), to_int(grid.cell_offsets[row * column_count + end])


@jit_inline
def _find_occluders(grid: NeighborGrid, obstacles: np.ndarray, left: float, bottom: float) -> int:
    """Fill `grid.occluders` with indices of `obstacles`, and return their count. (`left`, `bottom`) is the origin.

    An obstacle is culled if all robots are outside the same side of its bounding box, as for an outer wall.
    """
    xs, ys, robot_count = grid.xs, grid.ys, len(grid.ranks)
    store_vector(xs, robot_count, xs[0])  # Pad the last vector with a valid position.
    store_vector(ys, robot_count, ys[0])
    count = 0
    for index, obstacle in enumerate(obstacles):
        half_length, half_width = obstacle.half_length + obstacle.radius, obstacle.half_width + obstacle.radius
        outside = -1  # One byte per side, with one bit per lane
        for start in range(0, robot_count, VECTOR_WIDTH):
            dx, dy = load_vector(xs, start) + (left - obstacle.x), load_vector(ys, start) + (bottom - obstacle.y)
            local_x, local_y = to_local_frame(obstacle.cos, obstacle.sin, dx, dy)
            outside_x = movemask(local_x > half_length) | movemask(local_x < -half_length) << 8
            outside &= outside_x | movemask(local_y > half_width) << 16 | movemask(local_y < -half_width) << 24
        grid.occluders[count] = index
        count += max(outside & 0xFF, outside >> 8 & 0xFF, outside >> 16 & 0xFF, outside >> 24) != 0xFF
    return count
