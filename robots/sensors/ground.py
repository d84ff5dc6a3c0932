"""Ground sensors, which read the floor's grey level."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.vectors import fill_field, load_field, store_vector
from brinkbot.core.portable_math import atan2
from brinkbot.robots.arena.floor_image import FloorRaster, create_floor_raster, get_raster_grey
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import contains_point, from_local_frame
from brinkbot.robots.collision.sweep_and_prune import ROUNDING_MARGIN
from brinkbot.robots.model import RobotModel
from brinkbot.robots.phases import Chunk, Phase, select_chunk
from brinkbot.robots.sensors.base import Noise, SensorSetup, SensorType, add_noise, create_noise


class Floor(NamedTuple):
    """An arena's floor, from the top layer to the bottom one."""

    patches: np.ndarray  # Later patches cover earlier ones.
    raster: FloorRaster
    grey: float


class _GroundSensors(NamedTuple):
    robots: np.ndarray
    positions: np.ndarray  # [sensor, 2], in the robot's frame
    radius: float  # Exceeds the distance of every position
    floor: Floor
    noise: Noise


def create_floor(arena: Arena) -> Floor:
    return Floor(arena.to_patch_array(), create_floor_raster(arena.floor_image), arena.floor)


@jit_inline
def get_floor_grey(floor: Floor, x: float, y: float) -> float:
    """Return the grey level of `floor` at (`x`, `y`)."""
    grey = get_raster_grey(floor.raster, floor.grey, x, y)
    for patch in floor.patches:
        grey = patch.grey if contains_point(patch, x, y, 0.0) else grey
    return grey


@jit_inline
def _is_floor_uniform(floor: Floor, x: float, y: float, radius: float) -> bool:
    """Return whether `floor` has no image, and no edge of a patch within `radius` of (`x`, `y`)."""
    is_uniform = floor.raster.grey_levels.size == 0
    for patch in floor.patches:
        is_uniform &= contains_point(patch, x, y, radius) == contains_point(patch, x, y, -radius)
    return is_uniform


@jit_inline
def _update_readings(sensors: _GroundSensors, chunk: Chunk) -> None:
    """Set `ground`. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        if _is_floor_uniform(sensors.floor, robot.x, robot.y, sensors.radius):
            fill_field(robot.ground, get_floor_grey(sensors.floor, robot.x, robot.y))
            continue
        for index in range(len(robot.ground)):
            dx, dy = from_local_frame(robot.cos, robot.sin, sensors.positions[index, 0], sensors.positions[index, 1])
            robot.ground[index] = get_floor_grey(sensors.floor, robot.x + dx, robot.y + dy)
    if sensors.noise.amplitude:  # In the same loop, each vector load would wait for the preceding scalar stores.
        for robot in select_chunk(sensors.robots, chunk):
            store_vector(robot.ground, 0, add_noise(sensors.noise, robot.step_noise_key, load_field(robot.ground)))


def _get_angles(model: RobotModel) -> tuple[float, ...]:
    return tuple(math.degrees(atan2(y, x)) for x, y in model.ground.positions) if model.ground else ()


def _list_phases(setup: SensorSetup) -> list[Phase]:
    config, arena = setup.model.ground, setup.arena
    assert config
    noise = create_noise(setup, config.noise, len(config.positions))
    positions = np.array(config.positions)
    radius = math.sqrt(np.square(positions).sum(axis=1).max()) + ROUNDING_MARGIN
    sensors = _GroundSensors(setup.robots, positions, radius, create_floor(arena), noise)
    return [Phase(_update_readings, sensors)]


SENSOR_TYPE = SensorType(_get_angles, _list_phases, reference_bit_count=4)
