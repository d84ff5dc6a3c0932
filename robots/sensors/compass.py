"""The compass: the positive parts of the heading's projections on +x, +y, −x and −y."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot.robots.phases import Chunk, Phase, select_chunk
from brinkbot.robots.sensors.base import SensorType


class _Compasses(NamedTuple):
    robots: np.ndarray


@jit_inline
def _update_readings(sensors: _Compasses, chunk: Chunk) -> None:
    """Set `compass`. This is a per-robot phase."""
    for robot in select_chunk(sensors.robots, chunk):
        for index, projection in enumerate((robot.cos, robot.sin, -robot.cos, -robot.sin)):
            robot.compass[index] = min(max(0.0, projection), 1.0)


SENSOR_TYPE = SensorType(
    lambda model: (0, 90, 180, 270),
    lambda setup: [Phase(_update_readings, _Compasses(setup.robots))],
    reference_bit_count=0,
)
