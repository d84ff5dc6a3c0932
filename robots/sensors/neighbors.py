"""The neighbour sensor: the nearest sender of a range-and-bearing packet in each 45° sector."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import get_row, jit_inline
from brinkbot._simd.vectors import Vector, load_vector, movemask, store_vector, where
from brinkbot.robots.collision.neighbor_grid import MAX_BRUTE_FORCE_COUNT
from brinkbot.robots.phases import Chunk, Phase, get_scratch_index
from brinkbot.robots.sensors.base import SECTOR_ANGLES, SECTOR_COUNT, SensorSetup, SensorType
from brinkbot.robots.sensors.range_and_bearing import (
    Neighbors,
    RangeAndBearing,
    create_range_and_bearing,
    gather_neighbors,
    is_segment_occluded,
    mask_neighbors_behind,
    mask_occluded_neighbors,
    update_grids,
)

_SECTOR_INDICES = np.arange(SECTOR_COUNT, dtype=np.float32)
_OUT_OF_RANGE = np.full(SECTOR_COUNT, 1e9, np.float32)


class _NeighborSensors(NamedTuple):
    device: RangeAndBearing
    occluders: np.ndarray  # [scratch index, x or y, sector]: the positions to test for occlusion next


@jit_inline
def _update_readings(sensors: _NeighborSensors, chunk: Chunk) -> None:
    """Set `neighbors` to 1 − the nearest sender's range / the communication range, or 0. This is a per-robot phase."""
    device, max_range = sensors.device, sensors.device.communication_range
    for arena in range(chunk.first_arena, chunk.stop_arena):
        robots, grid = device.robots[arena], get_row(device.grids, arena)
        scratch_index = get_scratch_index(sensors.occluders, arena * len(robots) + chunk.first_robot)
        neighbors = get_row(device.neighbors, scratch_index)
        for robot in robots[chunk.first_robot : chunk.stop_robot]:
            count = gather_neighbors(device, arena, grid, robot, neighbors)
            if count <= MAX_BRUTE_FORCE_COUNT:
                mask_occluded_neighbors(neighbors, count, device.radius)
            else:
                _mask_occluded_nearest_neighbors(neighbors, count, device.radius, sensors.occluders[scratch_index])
            ranges = _compute_min_ranges(neighbors, count)
            store_vector(robot.neighbors, 0, where(ranges < max_range, 1 - ranges / max_range, 0.0))


@jit_inline
def _compute_min_ranges(neighbors: Neighbors, count: int) -> Vector:
    """Return the minimum range among the first `count` of `neighbors`, with one lane per sector."""
    min_ranges = load_vector(_OUT_OF_RANGE, 0)
    for index in range(count):
        is_in_sector = load_vector(_SECTOR_INDICES, 0) == neighbors.sectors[index]
        min_ranges = min(min_ranges, where(is_in_sector, neighbors.ranges[index], load_vector(_OUT_OF_RANGE, 0)))
    return min_ranges


@jit_inline
def _find_nearest_neighbors(neighbors: Neighbors, count: int) -> tuple[Vector, Vector, Vector]:
    """Return x, y and range of each sector's nearest among `count` of `neighbors`. x = y = 0 if a sector is empty."""
    ranges = _compute_min_ranges(neighbors, count)
    x = y = ranges * 0
    for index in range(count):
        is_nearest = (load_vector(_SECTOR_INDICES, 0) == neighbors.sectors[index]) & (ranges == neighbors.ranges[index])
        x, y = where(is_nearest, neighbors.xs[index], x), where(is_nearest, neighbors.ys[index], y)
    return x, y, ranges


@jit_inline
def _mask_occluded_nearest_neighbors(neighbors: Neighbors, count: int, radius: float, occluders: np.ndarray) -> None:
    """Mask occluded `neighbors` until each sector's nearest is visible. Testing all pairs is O(`count`²)."""
    occluder_x, occluder_y, _ = _find_nearest_neighbors(neighbors, count)
    is_any_occluded = True
    while is_any_occluded:
        store_vector(occluders[0], 0, occluder_x)
        store_vector(occluders[1], 0, occluder_y)
        mask_neighbors_behind(neighbors, count, radius, occluders[0], occluders[1])
        x, y, ranges = _find_nearest_neighbors(neighbors, count)
        is_occluded = ranges < 0.0  # False in every lane
        for index in range(count):
            occludes = is_segment_occluded(neighbors.xs[index], neighbors.ys[index], radius, x, y, ranges)
            occluder_x = where(occludes, neighbors.xs[index], occluder_x)
            occluder_y = where(occludes, neighbors.ys[index], occluder_y)
            is_occluded = is_occluded | occludes
        is_any_occluded = movemask(is_occluded) != 0


def _list_phases(setup: SensorSetup) -> list[Phase]:
    if setup.robots.shape[1] == 1:
        return []
    device = create_range_and_bearing(setup)
    sensors = _NeighborSensors(device, np.zeros((len(device.neighbors.xs), 2, SECTOR_COUNT), np.float32))
    return [Phase(update_grids, device, is_per_arena=True), Phase(_update_readings, sensors)]


SENSOR_TYPE = SensorType(lambda model: SECTOR_ANGLES if model.range_and_bearing else (), _list_phases)
