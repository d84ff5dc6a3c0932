"""Proximity sensors, which map the distances of the physics engine's rays through a response curve."""

from typing import NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import jit_inline, jit_protocol
from brinkbot._simd.vectors import Vector, load_field, reduce_max, store_vector, where
from brinkbot.robots.model import ResponseCurve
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


@jit_protocol
class _Response(Protocol):
    def evaluate_response(self, distance: Vector) -> Vector:
        """Return the reading for a hit at the non-negative `distance` from the ray's start."""


class _ReciprocalResponse(NamedTuple):
    scale: float
    offset: float

    def evaluate_response(self, distance: Vector) -> Vector:
        return self.scale / (distance + self.offset)


class _PolynomialResponse(NamedTuple):
    coefficients: np.ndarray  # In descending powers

    def evaluate_response(self, distance: Vector) -> Vector:
        reading = distance * 0
        for coefficient in self.coefficients:
            reading = reading * distance + coefficient
        return max(reading, 0.0)


class _TableResponse(NamedTuple):
    first_reading: float
    segments: np.ndarray  # [segment, 3]: the first distance, the length and the slope

    def evaluate_response(self, distance: Vector) -> Vector:
        reading = distance * 0 + self.first_reading
        for segment in self.segments:
            reading = reading + min(max(distance - segment[0], 0.0), segment[1]) * segment[2]
        return reading


class _ProximitySensors(NamedTuple):
    robots: np.ndarray
    ray_start: float  # From the robot's centre
    ray_length: float
    response: _Response
    noise: Noise
    threshold: float
    sector_masks: np.ndarray


@jit_inline
def _update_readings(sensors: _ProximitySensors, chunk: Chunk) -> None:
    """Set `proximity`, `proximity_bits` and `theta` from `distances`. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        distances = load_field(robot.distances) - sensors.ray_start
        responses = min(sensors.response.evaluate_response(max(distances, 0.0)), 1.0)
        readings = add_noise(sensors.noise, robot.step_noise_key, where(distances < sensors.ray_length, responses, 0.0))
        store_vector(robot.proximity, 0, readings)
        robot.proximity_bits = compute_sector_bits(readings, sensors.threshold, sensors.sector_masks)
        robot.theta = reduce_max(readings)


def _create_response(curve: ResponseCurve) -> _Response:
    if curve.reciprocal:
        return _ReciprocalResponse(*curve.reciprocal)
    if curve.polynomial:
        return _PolynomialResponse(np.array(curve.polynomial[::-1], np.float32))
    distances, readings = np.array(curve.table).T
    lengths = np.diff(distances)
    segments = np.column_stack([distances[:-1], lengths, np.diff(readings) / lengths])
    return _TableResponse(float(readings[0]), segments.astype(np.float32))


def _list_phases(setup: SensorSetup) -> list[Phase]:
    config = setup.model.proximity
    assert config
    sensors = _ProximitySensors(
        setup.robots,
        setup.model.ray_start,
        config.range,
        _create_response(config.response),
        create_noise(setup, config.noise, len(config.angles)),
        setup.threshold,
        create_sector_masks(config.angles),
    )
    return [Phase(_update_readings, sensors)]


SENSOR_TYPE = SensorType(lambda model: model.proximity.angles if model.proximity else (), _list_phases, is_ring=True)
