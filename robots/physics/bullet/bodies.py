"""Obstacles as PyBullet bodies, and the poses of bodies."""

import math

import numpy as np

from brinkbot.robots.physics.bullet.client import BulletClient

OBSTACLE_DEPTH = 1.0  # Obstacles extend this far below the floor.

# Collision groups. Bullet assigns rays to group 1.
RAY_GROUP = 1
BUMPER_GROUP = 2
OBSTACLE_GROUP = 4
FLOOR_GROUP = 8
CHASSIS_GROUP = 16


def set_body_pose(client: BulletClient, body: int, x: float, y: float, heading: float) -> None:
    """Set `body` upright on the floor at (`x`, `y`), with `heading` in radians."""
    client.resetBasePositionAndOrientation(body, (x, y, 0.0), compute_yaw_quaternion(heading))


def add_obstacle(client: BulletClient, obstacle: np.void) -> int:
    """Create a static body in `client` for the `OBSTACLE` record `obstacle`, and return the body ID."""
    x, y, cos, sin, half_length, half_width, radius, height = obstacle.tolist()
    shape_type = client.GEOM_CYLINDER if radius else client.GEOM_BOX
    half_height = (height + OBSTACLE_DEPTH) / 2
    shape = client.createCollisionShape(
        shape_type, radius=radius, height=2 * half_height, halfExtents=(half_length, half_width, half_height)
    )
    return int(
        client.createMultiBody(
            basePosition=(x, y, height - half_height),
            baseOrientation=compute_yaw_quaternion(math.atan2(sin, cos)),
            baseCollisionShapeIndex=shape,
            useMaximalCoordinates=True,
        )
    )


def compute_yaw_quaternion(heading: float) -> tuple[float, float, float, float]:
    """Return the quaternion (x, y, z, w) of a rotation by `heading` radians about z."""
    return 0.0, 0.0, math.sin(heading / 2), math.cos(heading / 2)
