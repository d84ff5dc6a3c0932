"""The derived sensors of the e-puck's reference models RM1.1 and RM1.2 (Hasselmann et al., 2018).

A vector is given as the positive parts of its projections on 45°, 135°, 225° and 315°.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, get_row, jit_inline, to_int
from brinkbot.core.portable_math import exp
from brinkbot.core.rng import hash_to_uniform
from brinkbot.robots.collision.geometry import compute_unit_vectors, to_local_frame
from brinkbot.robots.phases import Chunk, Phase, get_scratch_index, select_chunk
from brinkbot.robots.sensors.base import SensorSetup, SensorType
from brinkbot.robots.sensors.range_and_bearing import (
    RangeAndBearing,
    create_range_and_bearing,
    receive_packets,
    update_grids,
)

REFERENCE_MODELS = ("rm1.1", "rm1.2")
_NOMINAL_ANGLES = (17, 50, 90, 150, 210, 270, 310, 343)  # Of the proximity sensors and of the light sensors
_GROUND_SENSOR_COUNT = 3
_PROJECTION_ANGLES = (45, 135, 225, 315)
_MIN_LIGHT_READING = 0.2
_MAX_BLACK_READING, _MIN_WHITE_READING = 0.03, 0.85
_FLOOR_SAMPLE_COUNT = 15  # The ground readings of the last 5 steps
_FLOOR_QUORUM = 10  # A colour needs more samples than this.
_PACKET_HISTORY_STEPS = 11
_GREY_COUNTER_OFFSET = 300  # Separates these hash counters from those of other sensors
# The measured distribution of the left, centre and right readings on grey, from ARGoS3-NEAT, by quantile
_GREY_QUANTILES = (0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 1)
_GREY_READINGS = (
    (0, 0.07, 0.24, 0.31, 0.37, 0.46, 0.59, 0.92, 1),
    (0, 0.08, 0.22, 0.28, 0.34, 0.38, 0.46, 0.6, 0.94),
    (0, 0.09, 0.25, 0.33, 0.38, 0.44, 0.71, 0.8, 1),
)
_GREY_TABLE_SIZE = 500
SOURCE_SENSOR_COUNTS = {"proximity": 8, "light": 8, "ground": _GROUND_SENSOR_COUNT}  # Required of the robot model


class _RingVectors(NamedTuple):
    robots: np.ndarray
    cos: np.ndarray  # Of `_NOMINAL_ANGLES`
    sin: np.ndarray


class _Biases(NamedTuple):
    robots: np.ndarray


class _FloorFilter(NamedTuple):
    robots: np.ndarray
    grey_samples: np.ndarray  # [sensor, index]: equally likely readings, strictly between 0 and 1
    has_quorum: np.ndarray  # [bit per sample]


class _NeighborSummary(NamedTuple):
    device: RangeAndBearing
    densities: np.ndarray  # [n]: tanh(n / 2)
    is_compressed: bool  # Whether the vector's length s becomes tanh(s / 2)


@jit_inline
def _write_projections(projections: np.ndarray, x: float, y: float) -> None:
    front_left, back_left = to_local_frame(math.sqrt(0.5), math.sqrt(0.5), x, y)
    projections[0], projections[1] = max(0.0, front_left), max(0.0, back_left)
    projections[2], projections[3] = max(0.0, -front_left), max(0.0, -back_left)


@jit_inline
def _sum_ring(sensors: _RingVectors, readings: np.ndarray) -> tuple[Any, Any, float]:
    """Return x, y and the length of the vector sum of `readings` at the nominal angles."""
    x = y = np.float32(0)
    for index in range(len(_NOMINAL_ANGLES)):
        x, y = x + readings[index] * sensors.cos[index], y + readings[index] * sensors.sin[index]
    return x, y, math.sqrt(x * x + y * y)


@jit_inline
def _update_proximity_vectors(sensors: _RingVectors, chunk: Chunk) -> None:
    """Set `proximity_vector` to the sum of the readings, with a length of at most 1. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        x, y, length = _sum_ring(sensors, robot.proximity)
        scale = 1 / max(length, 1.0)
        _write_projections(robot.proximity_vector, x * scale, y * scale)


@jit_inline
def _update_light_vectors(sensors: _RingVectors, chunk: Chunk) -> None:
    """Set `light_vector` to the direction of the light, or to 0 if it is dim. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        x, y, length = _sum_ring(sensors, robot.light)
        is_bright = False
        for index in range(len(_NOMINAL_ANGLES)):
            is_bright |= robot.light[index] > _MIN_LIGHT_READING
        scale = is_bright / max(length, 1e-9)
        _write_projections(robot.light_vector, x * scale, y * scale)


@jit_inline
def _update_floors(sensors: _FloorFilter, chunk: Chunk) -> None:
    """Set `floor` to 0 on black, to 1 on white, and otherwise to a random grey. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        black_bits, white_bits = to_int(robot.floor_history[0]), to_int(robot.floor_history[1])
        for index in range(_GROUND_SENSOR_COUNT):
            black_bits = black_bits << 1 | (robot.ground[index] < _MAX_BLACK_READING)
            white_bits = white_bits << 1 | (robot.ground[index] > _MIN_WHITE_READING)
        window = (1 << _FLOOR_SAMPLE_COUNT) - 1
        robot.floor_history[0], robot.floor_history[1] = black_bits & window, white_bits & window
        is_black, is_white = sensors.has_quorum[black_bits & window], sensors.has_quorum[white_bits & window]
        for index in range(len(robot.floor)):
            sample = hash_to_uniform(robot.step_noise_key, _GREY_COUNTER_OFFSET + index)
            grey = sensors.grey_samples[index, int(sample * _GREY_TABLE_SIZE)]
            robot.floor[index] = 0.0 if is_black else 1.0 if is_white else grey


@jit_inline
def _update_neighbors(sensors: _NeighborSummary, chunk: Chunk) -> None:
    """Set `neighbor_density` and `neighbor_vector` from the packets that arrive. This is a per-robot phase."""
    device = sensors.device
    for arena in range(chunk.first_arena, chunk.stop_arena):
        robots, grid = device.robots[arena], get_row(device.grids, arena)
        scratch_index = get_scratch_index(device.neighbors.xs, arena * len(robots) + chunk.first_robot)
        neighbors = get_row(device.neighbors, scratch_index)
        for robot in robots[chunk.first_robot : chunk.stop_robot]:
            packet_count = receive_packets(device, arena, grid, robot, neighbors)
            x = y = 0.0
            for index in range(packet_count):
                distance = neighbors.ranges[index]
                weight = 1 / (distance * (1 + 100 * max(distance - 2 * device.radius, 0.0)))  # The gap is in cm.
                x, y = x + weight * neighbors.xs[index], y + weight * neighbors.ys[index]
            x, y = _accumulate_history(robot, *to_local_frame(robot.cos, robot.sin, x, y))
            if sensors.is_compressed:
                length = max(math.sqrt(x * x + y * y), 1e-9)
                x, y = x * _compute_half_tanh(length) / length, y * _compute_half_tanh(length) / length
            robot.neighbor_density[0] = sensors.densities[packet_count]
            _write_projections(robot.neighbor_vector, x, y)


@jit_inline
def _accumulate_history(robot: Record, x: float, y: float) -> tuple[Any, Any]:
    """Append (`x`, `y`) to the `packet_history` of `robot`, a queue of vectors, and return the sum of its entries."""
    history, total_x, total_y = robot.packet_history, np.float32(x), np.float32(y)
    for step in range(_PACKET_HISTORY_STEPS - 1):
        total_x, total_y = total_x + history[step, 0], total_y + history[step, 1]
    for step in range(_PACKET_HISTORY_STEPS - 2):
        history[step, 0], history[step, 1] = history[step + 1, 0], history[step + 1, 1]
    history[-1, 0], history[-1, 1] = x, y
    return total_x, total_y


@jit_inline
def _compute_half_tanh(value: float) -> float:
    """Return tanh(`value` / 2)."""
    return 2 / (1 + exp(-value)) - 1


@jit_inline
def _write_biases(sensors: _Biases, chunk: Chunk) -> None:
    for robot in select_chunk(sensors.robots, chunk):
        robot.bias[0] = 1


def _list_ring_phases(function: Callable[..., None], setup: SensorSetup) -> list[Phase]:
    return [Phase(function, _RingVectors(setup.sensed_robots, *compute_unit_vectors(_NOMINAL_ANGLES)))]


def _list_floor_phases(setup: SensorSetup) -> list[Phase]:
    quantiles = (np.arange(_GREY_TABLE_SIZE) + 0.5) / _GREY_TABLE_SIZE
    samples = np.array([np.interp(quantiles, _GREY_QUANTILES, readings) for readings in _GREY_READINGS], np.float32)
    has_quorum = np.bitwise_count(np.arange(1 << _FLOOR_SAMPLE_COUNT)) > _FLOOR_QUORUM
    return [Phase(_update_floors, _FloorFilter(setup.robots, samples, has_quorum))]


def _list_neighbor_phases(is_compressed: bool, setup: SensorSetup) -> list[Phase]:
    device = create_range_and_bearing(setup)
    densities = np.array([_compute_half_tanh(float(count)) for count in range(setup.robots.shape[1])], np.float32)
    sensors = _NeighborSummary(device, densities, is_compressed)
    return [Phase(update_grids, device, is_per_arena=True), Phase(_update_neighbors, sensors)]


def _create_sensor_type(
    angles: tuple[float, ...], list_phases: Callable[[SensorSetup], list[Phase]], **options: Any
) -> SensorType:
    return SensorType(lambda model: angles, list_phases, reference_bit_count=0, **options)


def create_reference_sensors(name: str, robot_count: int) -> dict[str, SensorType | None]:
    """Return the input sensors of the reference model `name` for `robot_count` robots. Built-in ones map to None."""
    is_raw = name == "rm1.1"
    rings: dict[str, SensorType | None] = dict.fromkeys(("proximity", "light"))
    if not is_raw:
        rings = {
            f"{ring}_vector": _create_sensor_type(
                _PROJECTION_ANGLES, functools.partial(_list_ring_phases, function), source=ring
            )
            for ring, function in zip(rings, (_update_proximity_vectors, _update_light_vectors), strict=True)
        }
    return rings | {
        "floor": _create_sensor_type(
            (0,) * (_GROUND_SENSOR_COUNT if is_raw else 1),
            _list_floor_phases,
            source="ground",
            state_fields=(("floor_history", (2,)),),
        ),
        "neighbor_density": _create_sensor_type((0,), lambda setup: [], source="neighbor_vector", is_scalar=True),
        "neighbor_vector": _create_sensor_type(
            _PROJECTION_ANGLES,
            functools.partial(_list_neighbor_phases, is_raw),
            max_reading=1 if is_raw else _PACKET_HISTORY_STEPS * robot_count,
            state_fields=(("packet_history", (_PACKET_HISTORY_STEPS - 1, 2)),),
        ),
        "bias": _create_sensor_type((0,), lambda setup: [Phase(_write_biases, _Biases(setup.robots))], is_scalar=True),
    }
