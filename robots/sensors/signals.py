"""The signal receiver: the mean of each signal over the range-and-bearing packets from each sector."""

import functools
from typing import NamedTuple

from brinkbot._jit.decorators import get_row, jit_inline, to_int
from brinkbot.robots.collision.geometry import to_local_frame
from brinkbot.robots.phases import Chunk, Phase, get_scratch_index
from brinkbot.robots.sensors.base import SECTOR_COUNT, SensorSetup, SensorType
from brinkbot.robots.sensors.range_and_bearing import (
    RangeAndBearing,
    compute_octant,
    create_range_and_bearing,
    receive_packets,
    update_grids,
)

MAX_SIGNAL_COUNT = 8
RECEIVED_SIGNALS = "received_signals"  # The name of the sensor, and of its field


class _SignalReceivers(NamedTuple):
    device: RangeAndBearing
    sector_count: int  # Divides `SECTOR_COUNT`


@jit_inline
def _update_readings(receivers: _SignalReceivers, chunk: Chunk) -> None:
    """Set `received_signals`, as flattened [signal, sector], from the senders' `signals`. This is a per-robot phase."""
    device, sector_count = receivers.device, receivers.sector_count
    for arena in range(chunk.first_arena, chunk.stop_arena):
        robots, grid = device.robots[arena], get_row(device.grids, arena)
        scratch_index = get_scratch_index(device.neighbors.xs, arena * len(robots) + chunk.first_robot)
        neighbors = get_row(device.neighbors, scratch_index)
        for robot in robots[chunk.first_robot : chunk.stop_robot]:
            count = receive_packets(device, arena, grid, robot, neighbors)
            for index in range(count):
                x, y = to_local_frame(robot.cos, robot.sin, neighbors.xs[index], neighbors.ys[index])
                neighbors.sectors[index] = compute_octant(x, y)
            for sector in range(sector_count):
                for signal in range(len(robot.signals)):
                    total, packet_count = 0.0, 0
                    for index in range(count):
                        if to_int(neighbors.sectors[index]) * sector_count // SECTOR_COUNT == sector:
                            total += robots[neighbors.senders[index]].signals[signal]
                            packet_count += 1
                    robot.received_signals[signal * sector_count + sector] = total / max(packet_count, 1)


def _list_phases(sector_count: int, setup: SensorSetup) -> list[Phase]:
    device = create_range_and_bearing(setup)
    return [
        Phase(update_grids, device, is_per_arena=True),
        Phase(_update_readings, _SignalReceivers(device, sector_count)),
    ]


def create_signal_receiver(signal_count: int, sector_count: int) -> SensorType:
    """Return the sensor type that receives `signal_count` signals in each of `sector_count` equal sectors."""
    angles = tuple((sector + 0.5) * 360 / sector_count for sector in range(sector_count)) * signal_count
    return SensorType(lambda model: angles, functools.partial(_list_phases, sector_count), reference_bit_count=0)
