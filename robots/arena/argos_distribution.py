"""The random generator and the overlap test of ARGoS 3's `<distribute>`, so that a seed yields the same arena."""

import math
from typing import NamedTuple

import numpy as np

from brinkbot.core.portable_math import log, sincos
from brinkbot.robots.model import load_robot_model

Vector3 = tuple[float, float, float]

ARGOS_ROBOT_MODEL = "foot-bot"  # The robots of the ARGoS experiments that can be read
_MAX_UINT32 = 2**32 - 1
_GRIPPER_RADIUS = 0.01  # The gripper is a disc centred on the front of a foot-bot's rim.


class ArgosRng:
    """ARGoS's Mersenne Twister, seeded from a parent generator that is initialized with the experiment's `seed`."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.RandomState(seed)
        self._generator = np.random.RandomState(int(self._sample_uniform_scalar(1, _MAX_UINT32)))

    def sample_uniform(self, minimum: Vector3, maximum: Vector3) -> Vector3:
        """Return a uniform sample between `minimum` and `maximum`. An axis with equal bounds consumes no draw."""
        x, y, z = (
            self._sample_uniform_scalar(low, high) if high > low else high
            for low, high in zip(minimum, maximum, strict=True)
        )
        return x, y, z

    def sample_gaussian(self, mean: Vector3, std_dev: Vector3) -> Vector3:
        """Return a normal sample with `mean` and `std_dev`. Axes are drawn in reverse, as in GCC's x86 build."""
        z, y, x = (mean[axis] + std_dev[axis] * self._sample_standard_normal() for axis in (2, 1, 0))
        return x, y, z

    def _sample_uniform_scalar(self, low: float, high: float) -> float:
        return low + (high - low) * (int.from_bytes(self._generator.bytes(4), "little") / _MAX_UINT32)

    def _sample_standard_normal(self) -> float:
        """Return a standard normal sample, by Marsaglia's polar method."""
        while True:
            u, v = self._sample_uniform_scalar(-1, 1), self._sample_uniform_scalar(-1, 1)
            squared_norm = u * u + v * v
            if 0 < squared_norm < 1:
                return u * math.sqrt(-2 * log(squared_norm) / squared_norm)


class CollisionShape(NamedTuple):
    """A rectangle or a disc, with 2-D vectors as complex numbers. The fields may be arrays."""

    center: complex
    direction: complex = 1
    half_size: complex = 0
    radius: float = 0


def to_unit_vector(degrees: float) -> complex:
    sin, cos = sincos(math.radians(degrees))
    return complex(cos, sin)


def create_footbot_shapes(center: complex, heading_degrees: float) -> list[CollisionShape]:
    """Return the body and the gripper of a foot-bot at `center` with `heading_degrees`."""
    radius = load_robot_model(ARGOS_ROBOT_MODEL).radius
    body = CollisionShape(center, radius=radius)
    gripper = CollisionShape(center + radius * to_unit_vector(heading_degrees), radius=_GRIPPER_RADIUS)
    return [body, gripper]


class CollisionShapeSet:
    """A set of up to `capacity` collision shapes, with a vectorized overlap test."""

    def __init__(self, capacity: int) -> None:
        self._columns = np.zeros((len(CollisionShape._fields), capacity), complex)
        self._count = 0

    def add_shapes(self, shapes: list[CollisionShape]) -> None:
        for shape in shapes:
            self._columns[:, self._count] = shape
            self._count += 1

    def is_disjoint(self, shape: CollisionShape) -> bool:
        """Return whether `shape` overlaps no shape of the set, by the separating axis test."""
        others = CollisionShape(*self._columns[:, : self._count])
        distances = np.maximum(_compute_box_distance(shape, others), _compute_box_distance(others, shape))
        return bool((distances > shape.radius + others.radius.real).all())


def _compute_box_distance(shape: CollisionShape, other: CollisionShape) -> np.ndarray:
    """Return the distance from `shape` to the bounding box of `other` in the frame of `shape`, ignoring both radii."""
    offset = (other.center - shape.center) / shape.direction
    rotation = other.direction / shape.direction
    cos, sin = abs(rotation.real), abs(rotation.imag)
    half_size = other.half_size
    distance_x = abs(offset.real) - shape.half_size.real - half_size.real * cos - half_size.imag * sin
    distance_y = abs(offset.imag) - shape.half_size.imag - half_size.real * sin - half_size.imag * cos
    return np.sqrt(np.maximum(distance_x, 0) ** 2 + np.maximum(distance_y, 0) ** 2)
