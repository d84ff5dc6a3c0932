"""The registry of sensor types, and the robot records that hold their readings."""

import functools

import numpy as np

from brinkbot._simd.vectors import allocate_aligned
from brinkbot.robots.model import RobotModel
from brinkbot.robots.sensors import compass, ground, light, line_of_sight, neighbors, objects, proximity
from brinkbot.robots.state import RecordFields, create_robot_dtype

# Every robot record has a field for each of these.
CORE_SENSOR_TYPES = {
    "proximity": proximity.SENSOR_TYPE,
    "light": light.SENSOR_TYPE,
    "ground": ground.SENSOR_TYPE,
    "neighbors": neighbors.SENSOR_TYPE,
}
# In the order of the controller's inputs. The others have a field only if they are active, with "_" for "-".
SENSOR_TYPES = CORE_SENSOR_TYPES | {
    "compass": compass.SENSOR_TYPE,
    "line-of-sight": line_of_sight.SENSOR_TYPE,
    "objects": objects.SENSOR_TYPE,
}


@functools.lru_cache(maxsize=32)
def count_readings(model: RobotModel) -> dict[str, int]:
    """Return the number of readings of each sensor type in `model`, which is 0 if the model lacks the type."""
    return {name: len(sensor_type.get_angles(model)) for name, sensor_type in SENSOR_TYPES.items()}


def create_robots(model: RobotModel, arena_count: int, robot_count: int, extra_fields: RecordFields = ()) -> np.ndarray:
    """Return zeroed records of `model` with shape [`arena_count`, `robot_count`], and with their `number` set.

    The records have the readings of the core sensor types, and `extra_fields`.
    """
    reading_counts = tuple((name, count_readings(model)[name]) for name in CORE_SENSOR_TYPES)
    robots = allocate_aligned((arena_count, robot_count), create_robot_dtype(reading_counts, extra_fields))
    robots["number"] = np.arange(robot_count)
    return robots
