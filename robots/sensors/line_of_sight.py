"""The line-of-sight sensor, whose three readings are 1 if a robot, an object or a wall is straight ahead."""

from typing import NamedTuple

from brinkbot._jit.decorators import jit_inline
from brinkbot.robots.collision.ray_casting import HIT_OBJECT, HIT_ROBOT, HIT_WALL, RayScene, cast_ray, create_ray_scene
from brinkbot.robots.phases import Chunk, Phase
from brinkbot.robots.sensors.base import SensorSetup, SensorType

_HIT_TYPES = (HIT_ROBOT, HIT_OBJECT, HIT_WALL)  # By reading


class _SightSensors(NamedTuple):
    scene: RayScene
    max_range: float  # From the robot's centre


@jit_inline
def _update_readings(sensors: _SightSensors, chunk: Chunk) -> None:
    """Set `line_of_sight`. This is a per-robot phase."""
    for arena in range(chunk.first_arena, chunk.stop_arena):
        for robot in sensors.scene.robots[arena, chunk.first_robot : chunk.stop_robot]:
            _, hit_type = cast_ray(sensors.scene, arena, robot.x, robot.y, robot.cos, robot.sin, sensors.max_range)
            for index, reading_type in enumerate(_HIT_TYPES):
                robot.line_of_sight[index] = hit_type == reading_type


def _list_phases(setup: SensorSetup) -> list[Phase]:
    scene = create_ray_scene(setup.model, setup.arena, setup.robots, setup.objects)
    return [Phase(_update_readings, _SightSensors(scene, setup.model.radius + setup.sight_range))]


SENSOR_TYPE = SensorType(lambda model: (0,) * len(_HIT_TYPES), _list_phases, reference_bit_count=0)
