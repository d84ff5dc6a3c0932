"""Movable cylinders as PyBullet bodies.

As on a robot, contacts act on a capsule at floor level. A second link, the foot, carries the weight and has the floor's
friction. A large inertia keeps the body from tipping and turning, as on the planar engine.
"""

import math

import numpy as np

from brinkbot.robots.model import ROBOT_FRICTION, RobotModel
from brinkbot.robots.physics.bullet import bodies
from brinkbot.robots.physics.bullet.client import BulletClient
from brinkbot.robots.physics.bullet.robot_body import IDENTITY_QUATERNION, compute_gravity
from brinkbot.robots.physics.objects import compute_sliding_params

_FOOT = 0  # A link index
_FOOT_RADIUS = 0.05
_FOOT_MASS_FRACTION = 0.01
_SQUARED_GYRATION_RADIUS = 1e6  # In m²


class BulletCylinders:
    """The bodies in `client` of the movable cylinders that robots of `model` push."""

    def __init__(self, client: BulletClient, model: RobotModel) -> None:
        self._client = client
        self._model = model
        self._bodies: dict[int, int] = {}  # By the index of a present cylinder
        self._records: np.ndarray | None = None  # The cylinders as the bodies represent them

    def update_bodies(self, cylinders: np.ndarray) -> None:
        """Create the body of each of `cylinders` that has none, or that a task has changed since `update_records`."""
        is_changed = np.ones(len(cylinders), bool) if self._records is None else cylinders != self._records
        for index in np.flatnonzero(is_changed).tolist():
            if index in self._bodies:
                self._client.removeBody(self._bodies.pop(index))
            if cylinders[index]["is_present"]:
                self._bodies[index] = self._add_body(cylinders[index])

    def update_records(self, cylinders: np.ndarray) -> None:
        """Write the bodies' positions and velocities to `cylinders`."""
        client = self._client
        motions = np.array(
            [
                client.getBasePositionAndOrientation(body)[0][:2] + client.getBaseVelocity(body)[0][:2]
                for body in self._bodies.values()
            ]
        )
        indices = list(self._bodies)
        for field, values in zip(("x", "y", "vx", "vy"), motions.reshape(-1, 4).T, strict=True):
            cylinders[field][indices] = values
        self._records = cylinders.copy()

    def _add_body(self, cylinder: np.void) -> int:
        client, model = self._client, self._model
        mass, deceleration = compute_sliding_params(cylinder["mass"], cylinder["friction"], model.mass, model.max_speed)
        bumper = client.createCollisionShape(
            client.GEOM_CAPSULE, radius=cylinder["radius"], height=bodies.OBSTACLE_DEPTH
        )
        body = client.createMultiBody(
            baseMass=(1 - _FOOT_MASS_FRACTION) * mass,
            baseCollisionShapeIndex=bumper,
            basePosition=(cylinder["x"], cylinder["y"], 0.0),
            linkMasses=[_FOOT_MASS_FRACTION * mass],
            linkCollisionShapeIndices=[client.createCollisionShape(client.GEOM_SPHERE, radius=_FOOT_RADIUS)],
            linkVisualShapeIndices=[-1],
            linkPositions=[(0, 0, _FOOT_RADIUS)],
            linkOrientations=[IDENTITY_QUATERNION],
            linkInertialFramePositions=[(0, 0, 0)],
            linkInertialFrameOrientations=[IDENTITY_QUATERNION],
            linkParentIndices=[0],
            linkJointTypes=[client.JOINT_FIXED],
            linkJointAxis=[(0, 0, 1)],
        )
        client.changeDynamics(
            body,
            -1,
            localInertiaDiagonal=(_SQUARED_GYRATION_RADIUS * mass,) * 3,
            lateralFriction=math.sqrt(ROBOT_FRICTION),
            linearDamping=0,
            angularDamping=0,
        )
        client.changeDynamics(body, _FOOT, lateralFriction=deceleration / compute_gravity(model))
        client.resetBaseVelocity(body, (cylinder["vx"], cylinder["vy"], 0.0))
        client.setCollisionFilterGroupMask(body, _FOOT, bodies.CHASSIS_GROUP, bodies.FLOOR_GROUP)
        client.setCollisionFilterGroupMask(body, -1, bodies.BUMPER_GROUP, bodies.BUMPER_GROUP | bodies.OBSTACLE_GROUP)
        return int(body)
