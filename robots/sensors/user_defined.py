"""Users' sensors: named tuples with a count `readings` and a compiled method `read`."""

import functools
from typing import Any, NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, jit_protocol
from brinkbot.core.errors import InputError
from brinkbot.core.portable_math import sincos
from brinkbot.robots.collision.geometry import from_local_frame
from brinkbot.robots.collision.ray_casting import RayScene, cast_ray, create_ray_scene
from brinkbot.robots.model import MAX_SENSOR_COUNT
from brinkbot.robots.phases import Chunk, Phase
from brinkbot.robots.sensors.base import SensorSetup, SensorType
from brinkbot.robots.state import view_fields


class SensedWorld(NamedTuple):
    """One arena, as a user's sensor sees it."""

    robots: np.ndarray
    objects: np.ndarray
    scene: RayScene
    arena_index: int

    def cast_ray(self, robot: Record, angle: float, max_range: float) -> tuple[float, int]:
        """Return the result of `cast_ray` from the centre of `robot`, at `angle` radians from its heading."""
        sin, cos = sincos(float(angle))
        dx, dy = from_local_frame(robot.cos, robot.sin, cos, sin)
        return cast_ray(self.scene, self.arena_index, robot.x, robot.y, dx, dy, max_range)


@jit_protocol
class UserSensor(Protocol):
    def read(self, robot: Record, world: SensedWorld, readings: np.ndarray) -> None:
        """Write the readings of `robot` in `world`, each from −1 to 1, to the zeroed array `readings`."""


class _UserSensors(NamedTuple):
    sensor: UserSensor
    scene: RayScene
    readings: np.ndarray  # [flat robot index, reading]: a view of the robots' field


@jit_inline
def _update_readings(sensors: _UserSensors, chunk: Chunk) -> None:
    """Set `sensors.readings`. This is a per-robot phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        robots = sensors.scene.robots[arena]
        world = SensedWorld(robots, sensors.scene.objects[arena], sensors.scene, arena)
        for robot in robots[chunk.first_robot : chunk.stop_robot]:
            readings = sensors.readings[arena * len(robots) + robot.number]
            readings[:] = 0
            sensors.sensor.read(robot, world, readings)
            for reading in readings:
                if not abs(reading) <= 1:
                    raise InputError("a sensor's `read` wrote a reading that is NaN or outside its range, from -1 to 1")


def _list_phases(sensor: Any, field_name: str, setup: SensorSetup) -> list[Phase]:
    readings = view_fields(setup.robots, field_name, sensor.readings)
    scene = create_ray_scene(setup.model, setup.arena, setup.robots, setup.objects)
    return [Phase(_update_readings, _UserSensors(sensor, scene, readings))]


def create_user_sensor_type(sensor: Any, reference: str, field_name: str) -> SensorType:
    """Return the type of the user's validated `sensor`, named `reference`, which writes the field `field_name`."""
    count = getattr(sensor, "readings", None)
    if not (isinstance(count, int) and 1 <= count <= MAX_SENSOR_COUNT):
        raise InputError(f"{reference}: should have a field `readings`, from 1 to {MAX_SENSOR_COUNT}; got {count!r}")
    list_phases = functools.partial(_list_phases, sensor, field_name)
    return SensorType(lambda model: (0,) * count, list_phases, reference_bit_count=0, min_reading=-1.0)
