"""The PyBullet implementation of `PhysicsEngine`."""

import functools
import math
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit
from brinkbot.robots.collision.grid import build_obstacle_grid
from brinkbot.robots.collision.sweep_and_prune import (
    SweepAndPrune,
    compute_largest_cluster_size,
    create_sweep_and_prune,
)
from brinkbot.robots.model import ACTUATION_DELAY, CONTROL_TIMESTEP, ROBOT_FRICTION, WALL_FRICTION
from brinkbot.robots.phases import Chunk, Phase
from brinkbot.robots.physics.base import PhysicsSetup
from brinkbot.robots.physics.bullet import bodies, rays, robot_body
from brinkbot.robots.physics.bullet.client import BulletClient
from brinkbot.robots.physics.bullet.cylinders import BulletCylinders
from brinkbot.robots.physics.bullet.robot_body import MIN_SUBSTEPS, MOTORS, Vector3
from brinkbot.robots.state import get_poses

# The lengths are those for the foot-bot, and are multiplied by a model's `BodyScale`.
_MAX_SUBSTEPS = 100
_MAX_SUBSTEP_DISPLACEMENT = 0.015  # Half the distance at which Bullet creates a contact between two bumpers
# Bodies interpenetrate under the combined force of a cluster, and shorter substeps reduce that. So each robot of the
# largest cluster, beyond the first two, adds substeps.
_SUBSTEPS_PER_EXTRA_ROBOT = 2
_MAX_EXTRA_ROBOTS = 8
_CLUSTER_CLEARANCE = 0.03  # Between the rims of robots that are about to collide
_PENETRATION_TOLERANCE = 0.001  # A deeper penetration increases the substep count proportionally.
_OBSTACLE_FRICTION = WALL_FRICTION / math.sqrt(ROBOT_FRICTION)  # Bullet multiplies it by the bumper's coefficient.
_SOLVER_ITERATIONS = 20
_MIN_PUSHING_SUBSTEPS = 10  # In arenas with movable cylinders
_MAX_SOLVER_RESIDUAL = 1e-4  # A squared velocity error, for a `max_speed` of at least `_RESIDUAL_SPEED`
_RESIDUAL_SPEED = 0.5
# The fraction of its velocity error that a motor corrects per substep. At `MIN_SUBSTEPS`, the resulting delay equals
# `ACTUATION_DELAY`.
_MOTOR_GAINS = (1 / (1 + ACTUATION_DELAY * MIN_SUBSTEPS / CONTROL_TIMESTEP),) * len(MOTORS)
_MAX_RAY_BATCH_SIZE = 4095  # On some platforms a larger batch returns no results and no error.
_FLOOR_CONTACT_DISTANCE = 0.002  # The solver ignores floor contacts of higher shapes, such as the shell.

WheelSpeeds = tuple[float, float]  # Left and right, in m/s


class _BodyState(NamedTuple):
    position: Vector3
    orientation: tuple[float, float, float, float]
    linear_velocity: Vector3
    angular_velocity: Vector3


class BulletPhysics:
    """A `PhysicsEngine` for one arena of rigid-body robots, which move by the friction of motor-driven wheels."""

    def __init__(self, setup: PhysicsSetup) -> None:
        model = self._model = setup.model
        robot_count = setup.robots.shape[1]
        self.client = BulletClient()
        self.bodies: list[int] = []
        self._robots = setup.robots  # One arena
        self._wheel_speeds: list[WheelSpeeds] = []  # The previous step's values; empty after a reset
        self._has_cylinders = bool(setup.arena.movable_cylinders)
        self._substep_count = 0.0  # Before rounding
        self._scale = robot_body.compute_body_scale(model)
        self._motor_torques = robot_body.compute_motor_torques(model)
        cluster_distance = 2 * model.radius + _CLUSTER_CLEARANCE * self._scale.horizontal
        self._cluster_sweep = create_sweep_and_prune(robot_count, model.radius, cluster_distance)
        self._cluster_scratch = np.zeros((2, robot_count), np.uint32)
        self._grid = build_obstacle_grid(setup.arena, model.interaction_range)
        self._ray_caster = rays.create_ray_caster(setup, self._grid)

    def list_reset_phases(self) -> list[Phase]:
        return [Phase(BulletPhysics._reset_simulation, self, is_per_arena=True)]

    def list_motion_phases(self, cylinders: np.ndarray) -> list[Phase]:
        return [
            Phase(functools.partial(BulletPhysics._step_simulation, cylinders=cylinders[0]), self, is_per_arena=True)
        ]

    def list_ray_phases(self) -> list[Phase]:
        return [
            Phase(rays.generate_rays, self._ray_caster, is_per_arena=True),
            Phase(BulletPhysics._cast_rays, self, is_per_arena=True),
            Phase(rays.apply_ray_hits, self._ray_caster, is_per_arena=True),
        ]

    def _reset_simulation(self, _: Chunk) -> None:
        """Rebuild the simulation at the robots' poses. Restoring a saved state would keep Bullet's contact cache."""
        self._build_simulation(get_poses(self._robots[0]).tolist())
        self._substep_count = float(MIN_SUBSTEPS)
        self._wheel_speeds = []

    def __getstate__(self) -> dict[str, Any]:
        """Return the state with the bodies' poses and velocities. Bullet's contact cache is not copied."""
        client = self.client
        body_states = [
            _BodyState(*client.getBasePositionAndOrientation(body), *client.getBaseVelocity(body))
            for body in self.bodies
        ]
        return vars(self) | {"client": None, "_cylinders": None, "bodies": body_states}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, client=BulletClient())
        body_states: list[_BodyState] = state["bodies"]
        self._build_simulation([(0.0, 0.0, 0.0)] * len(body_states))
        for body, body_state in zip(self.bodies, body_states, strict=True):
            self.client.resetBasePositionAndOrientation(body, body_state.position, body_state.orientation)
        for body, body_state, wheel_speeds in zip(self.bodies, body_states, self._wheel_speeds, strict=False):
            self._reset_velocities(body, body_state.linear_velocity, body_state.angular_velocity, wheel_speeds)

    def _build_simulation(self, poses: list[Vector3]) -> None:
        """Replace all bodies by the obstacles, one robot for each (x, y, heading) in `poses`, and the floor."""
        client = self.client
        client.resetSimulation(client.RESET_USE_DISCRETE_DYNAMICS_WORLD)  # Without soft bodies
        client.setGravity(0, 0, -robot_body.compute_gravity(self._model))
        speed_ratio = min(self._model.max_speed / _RESIDUAL_SPEED, 1.0)
        client.setPhysicsEngineParameter(
            fixedTimeStep=CONTROL_TIMESTEP,
            numSolverIterations=_SOLVER_ITERATIONS,
            deterministicOverlappingPairs=True,
            solverResidualThreshold=_MAX_SOLVER_RESIDUAL * speed_ratio * speed_ratio,
            contactERP=0.8,
            contactBreakingThreshold=0.25,  # Relative to a body's size, so contacts exist before bodies overlap.
        )
        self._cylinders = BulletCylinders(client, self._model)  # The next step creates their bodies.
        # Body IDs are sequential, and `rays.apply_ray_hits` requires that an obstacle's ID equals its index.
        for obstacle in self._grid.obstacles:
            body = bodies.add_obstacle(client, obstacle)
            client.changeDynamics(body, -1, lateralFriction=_OBSTACLE_FRICTION)
            client.setCollisionFilterGroupMask(body, -1, bodies.OBSTACLE_GROUP, bodies.BUMPER_GROUP | bodies.RAY_GROUP)
        self.bodies = [self._add_robot(*pose) for pose in poses]
        floor = client.createMultiBody(0, client.createCollisionShape(client.GEOM_PLANE), useMaximalCoordinates=True)
        contact_distance = _FLOOR_CONTACT_DISTANCE * self._scale.vertical
        client.changeDynamics(floor, -1, lateralFriction=1, contactProcessingThreshold=contact_distance)
        client.setCollisionFilterGroupMask(floor, -1, bodies.FLOOR_GROUP, bodies.CHASSIS_GROUP)

    def _add_robot(self, x: float, y: float, heading: float) -> int:
        client = self.client
        body = robot_body.create_robot_body(client, self._model)
        bodies.set_body_pose(client, body, x, y, heading)
        client.changeDynamics(body, -1, linearDamping=0, angularDamping=0)
        if self._has_cylinders:
            robot_body.set_full_traction(client, body, self._model)
        # Contacts are solved in the order of these calls. If the skids preceded the wheels, they would carry the load.
        client.setCollisionFilterGroupMask(body, -1, bodies.BUMPER_GROUP, bodies.BUMPER_GROUP | bodies.OBSTACLE_GROUP)
        for link in MOTORS:
            client.setCollisionFilterGroupMask(body, link, bodies.CHASSIS_GROUP, bodies.FLOOR_GROUP)
        client.setCollisionFilterGroupMask(
            body, robot_body.SHELL, bodies.CHASSIS_GROUP, bodies.FLOOR_GROUP | bodies.RAY_GROUP
        )
        return body

    def _set_motor_targets(self, body: int, wheel_speeds: WheelSpeeds) -> None:
        self.client.setJointMotorControlArray(
            body,
            MOTORS,
            self.client.VELOCITY_CONTROL,
            targetVelocities=robot_body.compute_motor_velocities(self._model, *wheel_speeds),
            forces=self._motor_torques,
            velocityGains=_MOTOR_GAINS,
        )

    def _reset_velocities(
        self, body: int, linear_velocity: Vector3, angular_velocity: Vector3, wheel_speeds: WheelSpeeds
    ) -> None:
        """Set the base velocities of `body`, and set its joint velocities and motor targets to `wheel_speeds`."""
        self.client.resetBaseVelocity(body, linear_velocity, angular_velocity)
        for joint, joint_velocity in zip(
            MOTORS, robot_body.compute_motor_velocities(self._model, *wheel_speeds), strict=True
        ):
            self.client.resetJointState(body, joint, 0.0, joint_velocity)
        self._set_motor_targets(body, wheel_speeds)

    def _step_simulation(self, _: Chunk, cylinders: np.ndarray) -> None:
        client, robots = self.client, self._robots[0]
        wheel_speeds = list(zip(robots["left_speed"].tolist(), robots["right_speed"].tolist(), strict=True))
        if self._wheel_speeds:
            for body, current, previous in zip(self.bodies, wheel_speeds, self._wheel_speeds, strict=True):
                if current != previous:
                    self._set_motor_targets(body, current)
        else:
            for body, robot, (left, right) in zip(self.bodies, robots, wheel_speeds, strict=True):
                speed = (left + right) / 2
                linear_velocity = speed * robot["cos"], speed * robot["sin"], 0.0
                angular_velocity = 0.0, 0.0, (right - left) / self._model.wheel_track
                self._reset_velocities(body, linear_velocity, angular_velocity, (left, right))
        self._wheel_speeds = wheel_speeds
        self._substep_count = _compute_substep_count(
            self._substep_count, self._scale.horizontal, self._cluster_sweep, self._cluster_scratch, robots
        )
        if self._has_cylinders:
            self._substep_count = max(self._substep_count, _MIN_PUSHING_SUBSTEPS)
            self._cylinders.update_bodies(cylinders)
        client.setPhysicsEngineParameter(numSubSteps=round(self._substep_count))
        client.stepSimulation()
        if self._has_cylinders:
            self._cylinders.update_records(cylinders)
        transforms = map(client.getBasePositionAndOrientation, self.bodies)
        _set_planar_poses(np.fromiter(chain(*chain(*transforms)), float).reshape(-1, 7), robots)

    def _cast_rays(self, _: Chunk) -> None:
        """Write the `body` and the `fraction` of each generated ray's hit."""
        ray_count = int(self._ray_caster.ray_count[0])
        active_rays = self._ray_caster.ray_buffer[:ray_count]
        hits: list[tuple] = []
        for start in range(0, ray_count, _MAX_RAY_BATCH_SIZE):
            batch = active_rays[start : start + _MAX_RAY_BATCH_SIZE]
            # pip builds PyBullet without NumPy support, and that build reads lists much faster than arrays.
            hits += self.client.rayTestBatch(batch["start"].tolist(), batch["end"].tolist())
        active_rays["body"] = [hit[0] for hit in hits]
        active_rays["fraction"] = [hit[2] for hit in hits]


@jit
def _compute_substep_count(
    previous_count: float, scale: float, cluster_sweep: SweepAndPrune, scratch: np.ndarray, robots: np.ndarray
) -> float:
    """Return the unrounded substep count for the next step of `robots`, at least 90% of `previous_count`."""
    extra_robot_count = min(compute_largest_cluster_size(cluster_sweep, scratch, robots) - 2, _MAX_EXTRA_ROBOTS)
    count = max(MIN_SUBSTEPS, 0.9 * previous_count, _SUBSTEPS_PER_EXTRA_ROBOT * extra_robot_count)
    for robot in robots:
        max_speed = max(abs(robot.left_speed), abs(robot.right_speed))
        count_for_speed = math.ceil(max_speed * CONTROL_TIMESTEP / (_MAX_SUBSTEP_DISPLACEMENT * scale))
        count_for_penetration = previous_count * -robot.clearance / (_PENETRATION_TOLERANCE * scale)
        count = max(count, count_for_speed, count_for_penetration)
    return min(count, _MAX_SUBSTEPS)


@jit
def _set_planar_poses(transforms: np.ndarray, robots: np.ndarray) -> None:
    """Set the poses and `step_distance` of `robots` from `transforms`, whose rows are a position and a quaternion."""
    for robot_index, robot in enumerate(robots):
        x, y, _, qx, qy, qz, qw = transforms[robot_index]
        robot.step_distance = math.hypot(x - robot.x, y - robot.y)
        robot.x, robot.y = x, y
        heading = math.atan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz))
        robot.cos, robot.sin = math.cos(heading), math.sin(heading)
