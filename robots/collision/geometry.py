"""Distance and ray queries in the plane. Parameters that are annotated `Vector` accept scalars too."""

import functools
import math

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import Vector, where
from brinkbot.core.portable_math import sincos

# `radius` is 0 for a box, and `half_length` and `half_width` are 0 for a cylinder.
OBSTACLE = np.dtype(
    [(name, np.float64) for name in ("x", "y", "cos", "sin", "half_length", "half_width", "radius", "height")],
    align=True,
)
_ARCTANGENT_COEFFICIENTS = np.array(
    [
        0.0028662257,
        -0.0161657367,
        0.0429096138,
        -0.0752896400,
        0.1065626393,
        -0.1420889944,
        0.1999355085,
        -0.3333314528,
        1,
    ]
)


@functools.lru_cache(maxsize=32)
def compute_unit_vectors(degrees: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 cosines and sines of the angles `degrees`. The cached result must not be modified."""
    sin, cos = np.array([sincos(angle) for angle in np.radians(degrees)], np.float32).T.copy()
    return cos, sin


@jit_inline
def to_local_frame(cos: float, sin: float, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Express the vector (`x`, `y`) in the frame whose x axis is (`cos`, `sin`)."""
    return cos * x + sin * y, cos * y - sin * x


@jit_inline
def from_local_frame(cos: float, sin: float, x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """Rotate the vector (`x`, `y`) by the angle of (`cos`, `sin`). This is the inverse of `to_local_frame`."""
    return to_local_frame(cos, -sin, x, y)


@jit_inline
def sincos_taylor(angle: Vector) -> tuple[Vector, Vector]:
    """Return (cos, sin) of `angle` by Taylor series. The result is exact to rounding for |`angle`| <= 0.5 rad."""
    square = angle * angle
    cos, sin = 1 - square * (1 / (12 * 11)), 1 - square * (1 / (12 * 13))
    for order in range(10, 0, -2):
        cos = 1 - cos * (square * (1 / (order * (order - 1))))
        sin = 1 - sin * (square * (1 / (order * (order + 1))))
    return cos, angle * sin


@jit_inline
def compute_polar_angle(x: Vector, y: Vector) -> Vector:
    """Approximate atan2(`y`, `x`) to single precision with a fast polynomial (Abramowitz and Stegun, 4.4.49)."""
    slope = min(abs(x), abs(y)) / max(max(abs(x), abs(y)), 1e-300)
    series = _ARCTANGENT_COEFFICIENTS[0] * (slope * slope) + _ARCTANGENT_COEFFICIENTS[1]
    for term in range(2, len(_ARCTANGENT_COEFFICIENTS)):
        series = series * (slope * slope) + _ARCTANGENT_COEFFICIENTS[term]
    angle = slope * series
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return math.copysign(where(x < 0, math.pi - angle, angle), y)


@jit_inline
def compute_signed_distance(obstacle: Record, x: float, y: float) -> float:
    """Return the distance from `obstacle` to the point (`x`, `y`), negative inside. This function has no branches."""
    local_x, local_y = to_local_frame(obstacle.cos, obstacle.sin, x - obstacle.x, y - obstacle.y)
    excess_x, excess_y = abs(local_x) - obstacle.half_length, abs(local_y) - obstacle.half_width
    outside_x, outside_y = max(excess_x, 0.0), max(excess_y, 0.0)
    exterior = math.sqrt(outside_x * outside_x + outside_y * outside_y)  # numba compiles `** 2` to a call.
    return exterior + min(max(excess_x, excess_y), 0.0) - obstacle.radius


@jit_inline
def contains_point(shape: Record, x: float, y: float, margin: float) -> bool:
    """Return whether the point (`x`, `y`) is strictly inside `shape`, a box or a disc, inflated by `margin`."""
    dx, dy = x - shape.x, y - shape.y
    if shape.radius > 0:
        return dx * dx + dy * dy < (shape.radius + margin) * abs(shape.radius + margin)
    local_x, local_y = to_local_frame(shape.cos, shape.sin, dx, dy)
    return (abs(local_x) < shape.half_length + margin) & (abs(local_y) < shape.half_width + margin)


@jit_inline
def compute_distance_and_normal(obstacle: Record, x: float, y: float) -> tuple[float, float, float]:
    """Return the signed distance from `obstacle` to the point (`x`, `y`), and the x and y of the outward normal."""
    local_x, local_y = to_local_frame(obstacle.cos, obstacle.sin, x - obstacle.x, y - obstacle.y)
    excess_x, excess_y = abs(local_x) - obstacle.half_length, abs(local_y) - obstacle.half_width
    if min(excess_x, excess_y) > 0:  # The nearest feature is a corner.
        distance = math.sqrt(excess_x * excess_x + excess_y * excess_y)
        nx, ny = excess_x / distance, excess_y / distance
    else:
        distance = max(excess_x, excess_y)
        nx = 1.0 if excess_x > excess_y else 0.0
        ny = 1 - nx
    normal = from_local_frame(obstacle.cos, obstacle.sin, math.copysign(nx, local_x), math.copysign(ny, local_y))
    return distance - obstacle.radius, normal[0], normal[1]


@jit_inline
def intersect_ray_circle(x: Vector, y: Vector, radius: float, dx: Vector, dy: Vector) -> Vector:
    """Return the distance from the origin along (`dx`, `dy`) to the circle of `radius` at (`x`, `y`), or infinity."""
    parallel, perpendicular = to_local_frame(dx, dy, x, y)
    discriminant = radius * radius - perpendicular * perpendicular
    return where((discriminant > 0) & (parallel > 0), parallel - math.sqrt(abs(discriminant)), math.inf)


@jit_inline
def intersect_ray_obstacle(obstacle: Record, margin: float, x: float, y: float, dx: Vector, dy: Vector) -> Vector:
    """Return the distance from (`x`, `y`), in direction (`dx`, `dy`), to `obstacle` inflated by `margin`, or infinity.

    Boxes are intersected by the slab method.
    """
    if obstacle.radius > 0:
        return intersect_ray_circle(obstacle.x - x, obstacle.y - y, obstacle.radius + margin, dx, dy)
    center_x, center_y = to_local_frame(obstacle.cos, obstacle.sin, obstacle.x - x, obstacle.y - y)
    local_dx, local_dy = to_local_frame(obstacle.cos, obstacle.sin, dx, dy)
    near_x, far_x = _intersect_ray_slab(center_x, obstacle.half_length + margin, local_dx)
    near_y, far_y = _intersect_ray_slab(center_y, obstacle.half_width + margin, local_dy)
    near, far = max(near_x, near_y), min(far_x, far_y)
    return where(max(near, 0.0) < far, near, math.inf)


@jit_inline
def _intersect_ray_slab(center: float, half_width: float, direction: Vector) -> tuple[Vector, Vector]:
    """Return a ray's entry and exit distances for the slab `center` ± `half_width`, along the component `direction`."""
    inverse_direction = 1.0 / direction
    first, second = (center - half_width) * inverse_direction, (center + half_width) * inverse_direction
    return min(first, second), max(first, second)


@jit_inline
def compute_range_and_direction(target: Record, x: float, y: float) -> tuple[float, float, float]:
    """Return the horizontal distance from (`x`, `y`) to `target`, and the components of the unit direction vector."""
    dx, dy = target.x - x, target.y - y
    distance = max(math.sqrt(dx * dx + dy * dy), 1e-12)
    return distance, dx / distance, dy / distance


@jit_inline
def compute_occlusion_range(lamp: Record, distance: float, height: float) -> float:
    """Return the maximum range at which a body of `height` occludes `lamp`, at horizontal `distance` from a robot."""
    return distance * min(1.0, height / lamp.z)
