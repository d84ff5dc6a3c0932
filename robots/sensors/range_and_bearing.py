"""The range-and-bearing device: a robot receives from every robot in communication range and in line of sight.

Obstacles, tall movable cylinders and third robots occlude. The model is purely geometric, so both physics engines use
it. Each receiver gathers its neighbours from the surrounding cells of a `NeighborGrid`.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import Record, get_row, jit_inline, jit_protocol, to_index
from brinkbot._simd.vectors import (
    Vector,
    allocate_aligned,
    count_trailing_zeros,
    load_vector,
    movemask,
    store_vector,
    where,
)
from brinkbot.core.portable_math import atan2
from brinkbot.core.rng import hash_to_uniform
from brinkbot.robots.collision.geometry import compute_signed_distance, intersect_ray_obstacle, to_local_frame
from brinkbot.robots.collision.neighbor_grid import (
    VECTOR_WIDTH,
    NeighborGrid,
    create_neighbor_grid,
    get_neighbor_ranks,
    get_neighbor_rows,
    get_padded_count,
    sort_robots_into_grid,
)
from brinkbot.robots.phases import Chunk, get_scratch_index, repeat_arrays
from brinkbot.robots.physics.objects import select_cylinders
from brinkbot.robots.sensors.base import SECTOR_COUNT, SensorSetup
from brinkbot.robots.state import MESSAGE_BYTES

PACKET = np.dtype(
    [("sender", np.int64), ("range", np.float64), ("bearing", np.float64), ("message", np.uint8, MESSAGE_BYTES)],
    align=True,
)
NO_SECTOR = SECTOR_COUNT  # Marks a neighbour whose packet is not received
_PACKET_LOSS_COUNTER_OFFSET = 1000  # Separates these hash counters from those of other sensors
_RELATIVE_DEVICE_HEIGHT = 2 / 3  # To the robot's height. The foot-bot's device is 0.1 m above the floor.
_BLOCK_SIZE = 56  # The robots whose range tests share one integer bitmask
_ZERO, _FOUR = np.float32(0), np.float32(4)


class Neighbors(NamedTuple):
    """The robots around one receiver, and their positions relative to it. Arrays have shape [neighbor]."""

    xs: np.ndarray
    ys: np.ndarray
    ranges: np.ndarray
    sectors: np.ndarray  # As floats
    senders: np.ndarray  # Robot indices


class RangeAndBearing(NamedTuple):
    """The device's parameters and buffers."""

    robots: np.ndarray  # [arena, robot]
    radius: float  # Of a robot
    communication_range: float
    loss_probability: float  # Per packet
    obstacles: np.ndarray
    cylinders: np.ndarray  # [arena, cylinder]: the movable ones
    height: float  # Above the floor
    grids: NeighborGrid  # [arena]
    neighbors: Neighbors  # With a leading axis for `get_scratch_index`, by flat robot index
    packets: np.ndarray  # [arena, sender], with the first axis for `get_scratch_index`


@jit_protocol
class PacketReceiver(Protocol):
    def hear(self, robot: Record, packet: Record) -> None:
        """Handle one `packet` that `robot` receives."""


def create_range_and_bearing(setup: SensorSetup) -> RangeAndBearing:
    config, robots, obstacles = setup.model.range_and_bearing, setup.robots, setup.arena.to_obstacle_array()
    assert config
    arena_count, robot_count = robots.shape
    shape = robots.size if setup.is_concurrent else 1, get_padded_count(robot_count)
    return RangeAndBearing(
        robots,
        setup.model.radius,
        config.range,
        config.packet_loss,
        obstacles,
        select_cylinders(setup.objects),
        _RELATIVE_DEVICE_HEIGHT * setup.model.height,
        repeat_arrays(create_neighbor_grid(robot_count, len(obstacles)), arena_count),
        Neighbors(*(allocate_aligned(shape, dtype) for dtype in (*[np.float32] * 4, np.uint32))),
        packets=np.zeros((arena_count if setup.is_concurrent else 1, robot_count), PACKET),
    )


@jit_inline
def update_grids(device: RangeAndBearing, chunk: Chunk) -> None:
    """Sort the robots into `device.grids`. This is a per-arena phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        grid = get_row(device.grids, arena)
        sort_robots_into_grid(grid, device.communication_range, device.obstacles, device.robots[arena])


@jit_inline
def deliver_packets(device: RangeAndBearing, arena: int, receiver: PacketReceiver) -> None:
    """Call `receiver.hear` for every packet that a robot of `arena` receives. Messages are copied before any call.

    `device.grids` must be current.
    """
    robots, grid = device.robots[arena], get_row(device.grids, arena)
    packets = device.packets[get_scratch_index(device.packets, arena)]
    neighbors = get_row(device.neighbors, get_scratch_index(device.neighbors.xs, arena * len(robots)))
    for robot_index, robot in enumerate(robots):
        packets[robot_index].sender = robot_index
        for byte in range(MESSAGE_BYTES):
            packets[robot_index].message[byte] = robot.message[byte]
    for rank in range(len(robots)):
        robot = robots[grid.robot_indices[rank]]
        for index in range(receive_packets(device, arena, grid, robot, neighbors)):
            packet = packets[neighbors.senders[index]]
            local_x, local_y = to_local_frame(robot.cos, robot.sin, neighbors.xs[index], neighbors.ys[index])
            packet.range, packet.bearing = neighbors.ranges[index], atan2(local_y, local_x)
            receiver.hear(robot, packet)


@jit_inline
def receive_packets(
    device: RangeAndBearing, arena: int, grid: NeighborGrid, robot: Record, neighbors: Neighbors
) -> int:
    """Fill `neighbors`, except `sectors`, with the senders whose packets reach `robot`, and return their count.

    Unlike `gather_neighbors`, this tests occlusion packet by packet, so that lost packets cost almost nothing.
    """
    count, rank = 0, grid.ranks[robot.number]
    for index in range(_find_sender_ranks(device, grid, robot, neighbors.senders)):
        sender_rank = neighbors.senders[index]
        dx, dy = grid.xs[sender_rank] - grid.xs[rank], grid.ys[sender_rank] - grid.ys[rank]
        distance = np.sqrt(dx * dx + dy * dy)
        neighbors.xs[count], neighbors.ys[count], neighbors.ranges[count] = dx, dy, distance
        neighbors.senders[count] = grid.robot_indices[sender_rank]
        count += not _is_packet_occluded(device, arena, grid, robot, dx, dy, distance)
    return count


@jit_inline
def _find_sender_ranks(device: RangeAndBearing, grid: NeighborGrid, robot: Record, ranks: np.ndarray) -> int:
    """Fill `ranks` with those of the robots in range of `robot` whose packets aren't lost, and return their count."""
    count, rank = 0, grid.ranks[robot.number]
    for row in get_neighbor_rows(grid, robot.number):
        start_rank, end_rank = get_neighbor_ranks(grid, robot.number, row)
        for block in range(start_rank, end_rank, _BLOCK_SIZE):
            block_size, lanes = min(end_rank - block, _BLOCK_SIZE), 0
            for offset in range(0, block_size, VECTOR_WIDTH):
                _, _, distance = _load_offsets(grid, rank, block + offset)
                lanes |= movemask((distance > 0.0) & (distance < device.communication_range)) << offset
            lanes &= (1 << block_size) - 1
            while lanes:
                ranks[count] = sender_rank = block + count_trailing_zeros(lanes)
                count += not _is_packet_lost(device, robot, grid.robot_indices[to_index(sender_rank)])
                lanes &= lanes - 1
    return count


@jit_inline
def _is_packet_occluded(
    device: RangeAndBearing, arena: int, grid: NeighborGrid, robot: Record, dx: float, dy: float, distance: float
) -> bool:
    """Return whether any body cuts the segment from `robot` to the offset (`dx`, `dy`), whose length is `distance`."""
    lanes = 0
    for row in get_neighbor_rows(grid, robot.number):
        start_rank, end_rank = get_neighbor_ranks(grid, robot.number, row)
        for start in range(start_rank, end_rank, VECTOR_WIDTH):  # Surplus lanes hold other robots, which occlude too.
            xs, ys, _ = _load_offsets(grid, grid.ranks[robot.number], start)
            lanes |= movemask(is_segment_occluded(xs, ys, np.float32(device.radius), dx, dy, distance))
    is_occluded = lanes != 0
    for index in grid.occluders[: grid.sizes[0].occluder_count]:
        obstacle = device.obstacles[index]
        is_occluded |= intersect_ray_obstacle(obstacle, 0.0, robot.x, robot.y, dx / distance, dy / distance) < distance
    for cylinder in device.cylinders[arena]:
        if _is_tall(device, cylinder):
            x, y = cylinder.x - robot.x, cylinder.y - robot.y
            is_occluded |= is_segment_occluded(x, y, cylinder.radius, dx, dy, distance)
    return is_occluded


@jit_inline
def _load_offsets(grid: NeighborGrid, rank: int, start: int) -> tuple[Vector, Vector, Vector]:
    """Return dx, dy and the distance from the robot at `rank` to a vector of robots from the rank `start`."""
    dx, dy = load_vector(grid.xs, start) - grid.xs[rank], load_vector(grid.ys, start) - grid.ys[rank]
    return dx, dy, math.sqrt(dx * dx + dy * dy)


@jit_inline
def _is_packet_lost(device: RangeAndBearing, robot: Record, sender: int) -> bool:
    return hash_to_uniform(robot.step_noise_key, _PACKET_LOSS_COUNTER_OFFSET + sender) < device.loss_probability


@jit_inline
def _is_tall(device: RangeAndBearing, cylinder: Record) -> bool:
    """Return whether the movable `cylinder` can occlude packets."""
    return cylinder.is_present and cylinder.height > device.height


@jit_inline
def gather_neighbors(
    device: RangeAndBearing, arena: int, grid: NeighborGrid, robot: Record, neighbors: Neighbors
) -> int:
    """Fill `neighbors` from the cells of `grid` around `robot`, and return their count.

    A neighbour gets `NO_SECTOR` if it is out of range, if an obstacle or a cylinder occludes it, or on packet loss.
    """
    dxs, dys, ranges, sectors, senders = neighbors
    sizes, rank, max_range = grid.sizes[0], grid.ranks[robot.number], device.communication_range
    count = 0
    for row in get_neighbor_rows(grid, robot.number):
        start_rank, end_rank = get_neighbor_ranks(grid, robot.number, row)
        for start in range(start_rank, end_rank, VECTOR_WIDTH):
            offset = count + start - start_rank
            dx, dy, distance = _load_offsets(grid, rank, start)
            sector = compute_octant(*to_local_frame(robot.cos, robot.sin, dx, dy))
            store_vector(dxs, offset, dx)
            store_vector(dys, offset, dy)
            store_vector(ranges, offset, distance)
            store_vector(sectors, offset, where((distance > 0.0) & (distance < max_range), sector, NO_SECTOR))
            store_vector(senders, offset, load_vector(grid.robot_indices, start))
        count += end_rank - start_rank
    for index in grid.occluders[: sizes.occluder_count]:
        obstacle = device.obstacles[index]
        if compute_signed_distance(obstacle, robot.x, robot.y) < max_range:
            for start in range(0, count, VECTOR_WIDTH):
                distance = load_vector(ranges, start)
                dx, dy = load_vector(dxs, start) / distance, load_vector(dys, start) / distance
                is_occluded = intersect_ray_obstacle(obstacle, 0.0, robot.x, robot.y, dx, dy) < distance
                store_vector(sectors, start, where(is_occluded, NO_SECTOR, load_vector(sectors, start)))
    for cylinder in device.cylinders[arena]:
        if _is_tall(device, cylinder):
            mask_neighbors_behind(neighbors, count, cylinder.radius, (cylinder.x - robot.x,), (cylinder.y - robot.y,))
    for index in range(count if device.loss_probability > 0 else 0):
        if _is_packet_lost(device, robot, senders[index]):
            sectors[index] = NO_SECTOR
    return count


@jit_inline
def mask_occluded_neighbors(neighbors: Neighbors, count: int, radius: float) -> None:
    """Assign `NO_SECTOR` to each of the first `count` of `neighbors` that another of them, of `radius`, occludes."""
    mask_neighbors_behind(neighbors, count, radius, neighbors.xs[:count], neighbors.ys[:count])


@jit_inline
def mask_neighbors_behind(neighbors: Neighbors, count: int, radius: float, xs: Any, ys: Any) -> None:
    """Assign `NO_SECTOR` to each of `count` of `neighbors` that a disc of `radius` at any of `xs`, `ys` occludes."""
    for start in range(0, count, VECTOR_WIDTH):
        x, y = load_vector(neighbors.xs, start), load_vector(neighbors.ys, start)
        distance, sectors = load_vector(neighbors.ranges, start), load_vector(neighbors.sectors, start)
        for index in range(len(xs)):
            sectors = where(is_segment_occluded(xs[index], ys[index], radius, x, y, distance), NO_SECTOR, sectors)
        store_vector(neighbors.sectors, start, sectors)


@jit_inline
def is_segment_occluded(x: Vector, y: Vector, radius: Any, end_x: Vector, end_y: Vector, length: Vector) -> Vector:
    """Return whether a disc of `radius` at (`x`, `y`) cuts the segment of `length` from the origin to the end point."""
    parallel, perpendicular = to_local_frame(end_x, end_y, x, y)  # Both are scaled by `length`.
    return (abs(perpendicular) < length * radius) & (parallel > 0.0) & (parallel < end_x * end_x + end_y * end_y)


@jit_inline
def compute_octant(x: Vector, y: Vector) -> Vector:
    """Return the octant of (`x`, `y`), from 0 to 7 counter-clockwise, by bisecting the half plane and the quadrant."""
    is_second_half = where(y == 0.0, x, y) < 0.0
    x, y = where(is_second_half, -x, x), abs(y)
    is_first_quadrant = x > 0.0
    is_first_octant = where(is_first_quadrant, y < x, -x < y)
    return where(is_second_half, _FOUR, 0) + where(is_first_quadrant, _ZERO, 2) + where(is_first_octant, _ZERO, 1)
