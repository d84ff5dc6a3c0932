"""The state record of a movable cylinder or an item. Units are metres, seconds and kilograms."""

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot.core.rng import RngState, uniform
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.collision.geometry import compute_signed_distance

NO_CARRIER = -1
ITEM_HEIGHT = 0.01
OVERLAP_TOLERANCE = 1e-6  # Objects may touch, although their decimal coordinates are rounded.
_MAX_RESPAWN_ATTEMPTS = 1000

OBJECT = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("vx", np.float64),
        ("vy", np.float64),
        ("radius", np.float64),
        ("height", np.float64),
        ("mass", np.float64),  # 0 for an item
        ("friction", np.float64),  # The coefficient of Coulomb friction with the floor
        ("area", np.float64, (4,)),  # The left, right, bottom and top of the centre's initial distribution
        ("carrier", np.int64),  # The index of the robot that carries the object, or `NO_CARRIER`
        ("group", np.int64),  # The index of the object's entry in `arena.movable_cylinders` or `arena.items`
        ("is_item", np.bool_),
        ("is_present", np.bool_),  # If false, the object is neither drawn nor sensed.
    ],
    align=True,
)


def create_objects(arena: Arena, arena_count: int) -> np.ndarray:
    """Return the `OBJECT` records [arena, object] of `arena_count` copies of `arena`: movable cylinders, then items.

    Scattered objects are at the centres of their areas until `place_objects` samples their positions.
    """
    cylinder_count = len(arena.movable_cylinders)
    groups = np.zeros(len(arena.object_groups), OBJECT)
    groups["radius"] = [group.radius for group in arena.object_groups]
    groups["area"] = np.reshape([group.bounds for group in arena.object_groups], (-1, 4))
    groups["x"], groups["y"] = groups["area"].reshape(-1, 2, 2).mean(axis=2).T
    groups["carrier"], groups["is_present"] = NO_CARRIER, True
    groups["group"] = [*range(cylinder_count), *range(len(arena.items))]
    cylinders, items = groups[:cylinder_count], groups[cylinder_count:]
    for field in ("height", "mass", "friction"):
        cylinders[field] = [getattr(group, field) for group in arena.movable_cylinders]
    items["height"], items["is_item"] = ITEM_HEIGHT, True
    objects = np.zeros((arena_count, arena.object_count), OBJECT)  # Unlike a copy, this has zeros as its padding.
    objects[:] = np.repeat(groups, [group.count for group in arena.object_groups])
    return objects


@jit_inline
def sample_point(bounds: np.ndarray | tuple[float, ...], rng_state: RngState) -> tuple[float, float]:
    """Return a uniform random point in `bounds` (left, right, bottom, top)."""
    x = bounds[0] + (bounds[1] - bounds[0]) * uniform(rng_state)
    return x, bounds[2] + (bounds[3] - bounds[2]) * uniform(rng_state)


@jit_inline
def is_overlapping(body: Record, x: float, y: float, radius: float) -> bool:
    """Return whether the round `body` overlaps the circle of `radius` at (`x`, `y`)."""
    dx, dy, min_distance = body.x - x, body.y - y, body.radius + radius
    return dx * dx + dy * dy < min_distance * min_distance


@jit_inline
def respawn_item(item: Record, objects: np.ndarray, obstacles: np.ndarray, stream: RngState) -> bool:
    """Move `item` to a random point of its area that is free of obstacles and movable cylinders, in a task's methods.

    The item becomes present and has no carrier. Return False, and leave it unchanged, if 1,000 samples are all blocked.

    Args:
        item: the element of `objects` to move. If its entry in the arena has a `center`, it returns there.
        objects: all objects of the arena.
        obstacles: the result of `arena.to_obstacle_array()`, which the task keeps as a field.
        stream: a random number generator state. The call advances it.

    Example:
        brinkbot.respawn_item(objects[index], objects, self.obstacles, robot.stream)
    """
    for _ in range(_MAX_RESPAWN_ATTEMPTS):
        x, y = sample_point(item.area, stream)
        if _is_free(objects, obstacles, x, y, item.radius - OVERLAP_TOLERANCE):
            item.x, item.y, item.vx, item.vy = x, y, 0.0, 0.0
            item.carrier, item.is_present = NO_CARRIER, True
            return True
    return False


@jit_inline
def _is_free(objects: np.ndarray, obstacles: np.ndarray, x: float, y: float, radius: float) -> bool:
    """Return whether the circle of `radius` at (`x`, `y`) overlaps no movable cylinder of `objects` or obstacle."""
    is_free = True
    for body in objects:
        if body.is_item:
            break
        is_free &= not (body.is_present and is_overlapping(body, x, y, radius))
    for obstacle in obstacles:
        is_free &= compute_signed_distance(obstacle, x, y) >= radius
    return is_free
