"""The broad phase for pairs of robots, by sweep and prune along x, and union-find over those pairs."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline, jit_inline_view, jit_noinline
from brinkbot._simd.vectors import count_trailing_zeros, load_lanes, movemask
from brinkbot.robots.collision.geometry import intersect_ray_circle
from brinkbot.robots.model import RobotModel

_VECTOR_WIDTH = 16
ROUNDING_MARGIN = 0.001  # Metres, for positions in single precision


class SweepAndPrune(NamedTuple):
    """The state of a search for the pairs of robots whose centres are closer than `max_distance`."""

    max_distance: float
    order: np.ndarray  # [rank]: robot indices, sorted by x
    xs: np.ndarray  # [rank], padded with infinities
    ys: np.ndarray
    pair_buffer: np.ndarray  # [pair, 2]: robot indices
    pair_count: np.ndarray  # One element


def create_sweep_and_prune(robot_count: int, radius: float, max_distance: float) -> SweepAndPrune:
    """Allocate a search among `robot_count` robots of `radius`, for pairs closer than `max_distance`."""
    # An area bound on the number of discs within `max_distance` of a robot.
    max_neighbor_count = min(robot_count - 1, math.ceil((max_distance / radius + 1) ** 2))
    return SweepAndPrune(
        max_distance,
        order=np.arange(robot_count, dtype=np.uint32),
        xs=np.full(robot_count + _VECTOR_WIDTH, np.inf, np.float32),
        ys=np.zeros(robot_count + _VECTOR_WIDTH, np.float32),
        pair_buffer=np.zeros((robot_count * max_neighbor_count // 2, 2), np.uint32),
        pair_count=np.zeros(1, np.int64),
    )


def create_sensing_sweep(robot_count: int, model: RobotModel) -> SweepAndPrune:
    """Allocate a search among `robot_count` robots of `model`, for the pairs that can sense or touch each other."""
    return create_sweep_and_prune(robot_count, model.radius, model.interaction_range + model.radius + ROUNDING_MARGIN)


@jit_inline_view
def get_robot_pairs(sweep: SweepAndPrune) -> np.ndarray:
    """Return the result of the last `find_robot_pairs` on `sweep`, as robot indices [pair, 2]."""
    return sweep.pair_buffer[: sweep.pair_count[0]]


@jit_inline
def reset_sweep_order(sweep: SweepAndPrune) -> None:
    """Reset `sweep.order`, so that ties in x are broken independently of earlier episodes."""
    for rank in range(len(sweep.order)):
        sweep.order[rank] = rank


@jit_inline
def find_robot_pairs(sweep: SweepAndPrune, robots: np.ndarray) -> None:
    """Store in `sweep` all pairs of `robots` that are closer than `sweep.max_distance`."""
    max_distance, order, xs, ys, pairs, _ = sweep
    _sort_robots_by_x(sweep, robots)
    count = 0
    for rank in range(len(order) - 1):
        start = rank + 1
        while True:
            dx = load_lanes(xs, start, _VECTOR_WIDTH) - xs[rank]
            dy = load_lanes(ys, start, _VECTOR_WIDTH) - ys[rank]
            neighbor_mask = movemask(dx * dx + dy * dy < max_distance * max_distance)
            while neighbor_mask and count < len(pairs):
                pairs[count, 0], pairs[count, 1] = order[rank], order[start + count_trailing_zeros(neighbor_mask)]
                count += 1
                neighbor_mask &= neighbor_mask - 1
            start += _VECTOR_WIDTH
            if xs[start] - xs[rank] > max_distance:
                break
    sweep.pair_count[0] = count


@jit_inline
def find_root(parents: np.ndarray, index: int) -> int:
    """Return the root of the set of `index` in the union-find forest `parents`, with path halving."""
    root = parents[index]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    return root


@jit_inline
def union_sets(parents: np.ndarray, first: int, second: int) -> None:
    """Merge the sets of `first` and `second` in the union-find forest `parents`."""
    first_root, second_root = find_root(parents, first), find_root(parents, second)
    if first_root != second_root:
        parents[second_root] = first_root  # Pairs are sorted by their first robot, so this keeps the trees shallow.


@jit_noinline
def compute_largest_cluster_size(sweep: SweepAndPrune, scratch: np.ndarray, robots: np.ndarray) -> int:
    """Return the size of the largest connected component of `robots`, with edges shorter than `sweep.max_distance`.

    `scratch` has shape [2, robot].
    """
    parents, sizes = scratch[0], scratch[1]
    find_robot_pairs(sweep, robots)
    for robot_index in range(len(robots)):
        parents[robot_index] = robot_index
        sizes[robot_index] = 0
    for pair in get_robot_pairs(sweep):
        union_sets(parents, pair[0], pair[1])
    max_size = 0
    for robot_index in range(len(robots)):
        root = find_root(parents, robot_index)
        sizes[root] += 1
        max_size = max(max_size, sizes[root])
    return max_size


@jit_inline
def _sort_robots_by_x(sweep: SweepAndPrune, robots: np.ndarray) -> None:
    """Sort `robots` by x into `sweep.order`, `xs` and `ys`. Insertion sort is fast, as the order changes little."""
    order, xs, ys = sweep.order, sweep.xs, sweep.ys
    for rank in range(len(order)):
        robot_index = order[rank]
        x = np.float32(robots[robot_index].x)
        index = rank
        while index > 0 and xs[index - 1] > x:
            order[index], xs[index], ys[index] = order[index - 1], xs[index - 1], ys[index - 1]
            index -= 1
        order[index], xs[index], ys[index] = robot_index, x, robots[robot_index].y


@jit_inline
def is_ray_blocked_by_robot(
    sweep: SweepAndPrune, radius: float, rank: int, dx: float, dy: float, length: float
) -> bool:
    """Return whether the ray of `length` from the robot at `rank` along (`dx`, `dy`) hits a disc of `radius`."""
    order, xs, ys = sweep.order, sweep.xs, sweep.ys
    x, y = xs[rank], ys[rank]
    left, right = x + min(dx, 0.0) * length - radius, x + max(dx, 0.0) * length + radius
    start = max(0, rank - _VECTOR_WIDTH)
    while start > 0 and xs[start] > left:
        start = max(0, start - _VECTOR_WIDTH)
    hit_mask = 0
    while start < len(order) and not hit_mask and (start < _VECTOR_WIDTH or xs[start] < right):
        offset_x = load_lanes(xs, start, _VECTOR_WIDTH) - x
        offset_y = load_lanes(ys, start, _VECTOR_WIDTH) - y
        hit_mask = movemask(intersect_ray_circle(offset_x, offset_y, radius, dx, dy) < length)
        start += _VECTOR_WIDTH
    return hit_mask != 0
