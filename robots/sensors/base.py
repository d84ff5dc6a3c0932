"""The interface of sensor types, and the functions that they share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_inline
from brinkbot._simd.vectors import Vector, load_lanes, load_lanes_like, movemask
from brinkbot.core.rng import create_lane_counters, sample_uniform_vector
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.model import RobotModel
from brinkbot.robots.phases import Phase
from brinkbot.robots.state import RecordFields

SECTOR_COUNT = 8  # The 45° sectors of `neighbors`, `proximity_bits` and `light_bits`
SECTOR_ANGLES = tuple((sector + 0.5) * 360 / SECTOR_COUNT for sector in range(SECTOR_COUNT))
DEFAULT_THRESHOLD = 0.1


class SensorSetup(NamedTuple):
    """The arguments from which a sensor's phases are constructed."""

    model: RobotModel  # With the noise levels and the communication range that the settings select
    arena: Arena
    robots: np.ndarray  # [arena, robot]
    threshold: float  # For binarization
    first_reading: int  # The number of readings of the preceding sensor types, which selects independent noise
    is_concurrent: bool  # Whether chunks may run concurrently, and so need separate scratch memory
    objects: np.ndarray  # [arena, object]
    sight_range: float
    object_range: float
    sensed_robots: np.ndarray  # The copies of `robots` with faults, which a sensor derived from a ring uses


class SensorType(NamedTuple):
    """An entry of the sensor registry. Its phases write its readings to an array field of the robot."""

    get_angles: Callable[[RobotModel], tuple[float, ...]]  # Each reading's direction in degrees; empty if absent
    list_phases: Callable[[SensorSetup], list[Phase]]
    is_ring: bool = False  # Whether `sectors` groups the readings into bits, and faults apply
    # The number of equal sectors by which a reference policy reads the sensor, or 0 for a bit per reading
    reference_bit_count: int = SECTOR_COUNT
    min_reading: float = 0.0
    max_reading: float = 1.0  # Controllers treat 1 as the maximum, even if this is higher.
    is_scalar: bool = False  # Whether its one input is named without an index
    source: str = ""  # The sensor from whose results a derived sensor is computed
    state_fields: RecordFields = ()  # Further fields of the robot, which are zeroed for each epoch


class Noise(NamedTuple):
    """Uniform noise on the readings of one sensor type."""

    amplitude: float
    counters: np.ndarray  # [reading]: positions in the random sequence of a robot's `step_noise_key`


def create_noise(setup: SensorSetup, amplitude: float, reading_count: int) -> Noise:
    return Noise(amplitude, create_lane_counters(setup.first_reading, setup.first_reading + reading_count))


@jit_inline
def add_noise(noise: Noise, key: np.uint64, readings: Vector) -> Vector:
    """Return `readings` plus the `noise` for `key`, clamped to [0, 1]."""
    samples = sample_uniform_vector(key, load_lanes_like(noise.counters, 0, readings))
    return min(max(readings + (samples * (2 * noise.amplitude) - noise.amplitude), 0.0), 1.0)


def create_sector_masks(angles: tuple[float, ...]) -> np.ndarray:
    """Return, for each of `SECTOR_COUNT` sectors, a mask with one bit for each of `angles` that lies in the sector."""
    masks = [0] * SECTOR_COUNT
    for index, angle in enumerate(angles):
        masks[int(angle * SECTOR_COUNT // 360) % SECTOR_COUNT] |= 1 << index
    return np.array(masks, np.uint64)


@jit_inline
def compute_sector_bits(readings: Vector, threshold: float, sector_masks: np.ndarray) -> int:
    """Return one bit for each of `sector_masks`, set if any of the sector's `readings` exceeds `threshold`."""
    return movemask(load_lanes(sector_masks, 0, SECTOR_COUNT) & movemask(readings > threshold) > 0)
