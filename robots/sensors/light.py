"""Light sensors, as ARGoS 3 models them."""

import functools
import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.records import RECORD_VECTOR_WIDTH, gather_records
from brinkbot._simd.vectors import Vector, extract_lane, fill_field, load_field, load_lanes_like, store_vector
from brinkbot.core.portable_math import atan2, exp
from brinkbot.robots.collision.geometry import compute_polar_angle, compute_unit_vectors, to_local_frame
from brinkbot.robots.phases import Chunk, Phase, select_chunk
from brinkbot.robots.sensors.base import (
    Noise,
    SensorSetup,
    SensorType,
    add_noise,
    compute_sector_bits,
    create_noise,
    create_sector_masks,
)


class _LightSensors(NamedTuple):
    robots: np.ndarray
    lamps: np.ndarray
    angles: np.ndarray  # In radians, from −π to π
    noise: Noise
    threshold: float
    sector_masks: np.ndarray


@jit_inline
def _update_readings(sensors: _LightSensors, chunk: Chunk) -> None:
    """Set `light` and `light_bits` from the visible lamps. This is a per-robot phase."""
    robots = select_chunk(sensors.robots, chunk)
    for robot in robots:
        fill_field(robot.light, 0.0)
    for lamp_index, lamp in enumerate(sensors.lamps):
        _add_lamp_readings(sensors.angles, lamp, lamp_index, robots)
    for robot in robots:
        readings = add_noise(sensors.noise, robot.step_noise_key, load_field(robot.light))
        store_vector(robot.light, 0, readings)
        robot.light_bits = compute_sector_bits(readings, sensors.threshold, sensors.sector_masks)


@jit_inline
def _add_lamp_readings(angles: np.ndarray, lamp: Record, lamp_index: int, robots: np.ndarray) -> None:
    """Add the noise-free readings of `lamp` to the sensors at `angles`, for the `robots` from which it is visible."""
    for start in range(0, len(robots), RECORD_VECTOR_WIDTH):
        batch = gather_records(robots, start)
        local_x, local_y = to_local_frame(batch.cos, batch.sin, lamp.x - batch.x, lamp.y - batch.y)
        distances = math.sqrt(local_x * local_x + local_y * local_y + lamp.z * lamp.z)
        bearings = compute_polar_angle(local_x, local_y)
        for lane, robot in enumerate(robots[start : start + RECORD_VECTOR_WIDTH]):
            if robot.visible_lamp_mask >> lamp_index & 1:
                totals = load_field(robot.light)
                offsets = load_lanes_like(angles, 0, totals) - extract_lane(bearings, lane)
                readings = _compute_reading(extract_lane(distances, lane), lamp.intensity, offsets)
                store_vector(robot.light, 0, totals + readings)


@jit_inline
def _compute_reading(distance: float, intensity: float, angle: Vector) -> Vector:
    """Return the noise-free reading for a lamp of `intensity` at `distance`, and at `angle` (within ±2π) off axis."""
    absolute_angle = math.pi - abs(math.pi - abs(angle))
    return exp(-2 * distance / intensity) * max(1.0 - absolute_angle * (2 / math.pi), 0.0)


@functools.lru_cache(maxsize=32)
def _convert_to_signed_radians(degrees: tuple[float, ...]) -> np.ndarray:
    cosines, sines = compute_unit_vectors(degrees)
    return np.array(list(map(atan2, sines.tolist(), cosines.tolist(), strict=True)), np.float32)


def _list_phases(setup: SensorSetup) -> list[Phase]:
    config = setup.model.light
    assert config
    sensors = _LightSensors(
        setup.robots,
        setup.arena.to_lamp_array(),
        _convert_to_signed_radians(config.angles),
        create_noise(setup, config.noise, len(config.angles)),
        setup.threshold,
        create_sector_masks(config.angles),
    )
    return [Phase(_update_readings, sensors)]


SENSOR_TYPE = SensorType(lambda model: model.light.angles if model.light else (), _list_phases, is_ring=True)
