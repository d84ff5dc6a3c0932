"""Faults of the proximity and light rings. A robot's constant `fault_seed` selects its faulty sensors."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import copy_array, load_field
from brinkbot.core.rng import hash_to_uniform
from brinkbot.robots.model import RobotModel
from brinkbot.robots.phases import Chunk, Phase, select_chunk
from brinkbot.robots.sensors.base import compute_sector_bits, create_sector_masks

# Offsets of the hash counters, which make the two rings' random numbers independent.
_PROXIMITY_COUNTER_OFFSET = 100
_LIGHT_COUNTER_OFFSET = 200


class FaultCounts(NamedTuple):
    """The number of sensors per ring with each fault. Faulty sensors are contiguous, from a random index."""

    blind: int  # Read 0
    stuck: int  # Read a constant random value
    random: int  # Read a new random value in every step


class _SensorFaults(NamedTuple):
    robots: np.ndarray
    faulty_robots: np.ndarray
    counts: FaultCounts
    threshold: float
    proximity_sector_masks: np.ndarray  # Empty if the ring is unused
    light_sector_masks: np.ndarray


def create_fault_phase(
    model: RobotModel,
    sensor_names: list[str],
    counts: FaultCounts,
    threshold: float,
    robots: np.ndarray,
    faulty_robots: np.ndarray,
) -> Phase:
    """Return a phase that copies `robots` to `faulty_robots`, with `counts` faults in the rings in `sensor_names`."""
    sector_masks = [
        create_sector_masks(getattr(model, name).angles) if name in sensor_names else np.zeros(0, np.uint64)
        for name in ("proximity", "light")
    ]
    return Phase(_apply_faults, _SensorFaults(robots, faulty_robots, counts, threshold, *sector_masks))


@jit_inline
def _apply_faults(faults: _SensorFaults, chunk: Chunk) -> None:
    """Update `faults.faulty_robots`. This is a per-robot phase."""
    robots, faulty_robots = select_chunk(faults.robots, chunk), select_chunk(faults.faulty_robots, chunk)
    proximity_masks, light_masks = faults.proximity_sector_masks, faults.light_sector_masks
    copy_array(robots, faulty_robots)
    for robot in faulty_robots:
        if len(proximity_masks):
            _apply_ring_faults(faults.counts, robot, robot.proximity, _PROXIMITY_COUNTER_OFFSET)
            robot.proximity_bits = compute_sector_bits(load_field(robot.proximity), faults.threshold, proximity_masks)
        if len(light_masks):
            _apply_ring_faults(faults.counts, robot, robot.light, _LIGHT_COUNTER_OFFSET)
            robot.light_bits = compute_sector_bits(load_field(robot.light), faults.threshold, light_masks)


@jit_inline
def _apply_ring_faults(counts: FaultCounts, robot: Record, readings: np.ndarray, counter_offset: int) -> None:
    first_sensor = int(len(readings) * hash_to_uniform(robot.fault_seed, counter_offset + len(readings)))
    for index in range(counts.blind + counts.stuck + counts.random):
        sensor = (first_sensor + index) % len(readings)
        key = robot.fault_seed if index < counts.blind + counts.stuck else robot.step_noise_key
        readings[sensor] = 0.0 if index < counts.blind else hash_to_uniform(key, counter_offset + sensor)
