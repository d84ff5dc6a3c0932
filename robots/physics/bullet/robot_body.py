"""The PyBullet body of a robot model.

A model with the foot-bot's body loads footbot.urdf. Any other gets a body with the same links, in the same order, built
from its parameters. The URDF's comments give the purpose of each link and of the inertias.
"""

import math
from typing import NamedTuple

from brinkbot.assets import ASSET_DIRECTORY
from brinkbot.robots.model import CONTROL_TIMESTEP, ROBOT_FRICTION, RobotModel, load_robot_model
from brinkbot.robots.physics.bullet.client import BulletClient
from brinkbot.robots.physics.objects import EARTH_GRAVITY

MIN_SUBSTEPS = 2  # Per control step
# Link indices. A joint has the index of its child link.
WHEELS = (0, 1)
SHELL = LED_RING = 2
YAW_PAD = 3
MOTORS = (*WHEELS, YAW_PAD)

_BODY_FIELDS = ("radius", "height", "mass", "wheel_track", "wheel_radius", "max_force")
_MAX_SUBSTEP_DURATION = CONTROL_TIMESTEP / MIN_SUBSTEPS
_FOOTBOT_MOTOR_TORQUE = 5.0  # N m
_FOOTBOT_PAD_PRELOAD = 1.0  # N
_LINK_MASS_FRACTION = 0.0125  # Of the total mass, for each link except the base
_WHEEL_INERTIA_RATIO = 0.74  # To mass × wheel_radius², as on the foot-bot. The solver converges slowly for less.
_PAD_INERTIA_RATIO = 0.67  # To mass × radius², as on the foot-bot
_PAD_LOAD_FRACTION = 0.125  # Of the weight. The wheels carry the rest.
_MAX_WHEEL_FRICTION = 0.6  # As on the foot-bot
_SKID_OFFSET_IN_RADII = 0.88
IDENTITY_QUATERNION = (0, 0, 0, 1)

Vector3 = tuple[float, float, float]


class BodyScale(NamedTuple):
    """The factors that convert lengths on the foot-bot to lengths on another model."""

    horizontal: float
    vertical: float  # For the ground clearance, which has to be small relative to both the radius and the height


class _Link(NamedTuple):
    shape: int
    joint_type: int
    position: Vector3
    axis: Vector3
    inertia: Vector3
    contact: dict[str, float]  # Arguments of `changeDynamics`


def has_footbot_body(model: RobotModel) -> bool:
    """Return whether `model` has the foot-bot's dimensions, mass and force, with any sensors and speeds."""
    footbot = load_robot_model("foot-bot")
    return all(getattr(model, name) == getattr(footbot, name) for name in _BODY_FIELDS)


def compute_body_scale(model: RobotModel) -> BodyScale:
    footbot = load_robot_model("foot-bot")
    horizontal = model.radius / footbot.radius
    return BodyScale(horizontal, min(horizontal, model.height / footbot.height))


def compute_gravity(model: RobotModel) -> float:
    """Return the gravitational acceleration for `model`. On a level floor, it only sets the load on the wheels.

    It exceeds the Earth's if the wheels need more load for their traction, or if the body would jump: reversing the
    wheels, whose inertia is large, drives a skid into the floor. The body then has to land within a substep.
    """
    if has_footbot_body(model):
        return EARTH_GRAVITY
    traction_gravity = _compute_traction(model) / (_MAX_WHEEL_FRICTION * (1 - _PAD_LOAD_FRACTION) * model.mass)
    angular_impulse_per_mass = len(WHEELS) * _WHEEL_INERTIA_RATIO * _get_wheel_radius(model) * 2 * model.max_speed
    jump_speed = angular_impulse_per_mass / (_SKID_OFFSET_IN_RADII * model.radius)
    return max(EARTH_GRAVITY, traction_gravity, 2 * jump_speed / _MAX_SUBSTEP_DURATION)


def compute_motor_velocities(model: RobotModel, left_speed: float, right_speed: float) -> Vector3:
    """Return the angular velocity of each of `MOTORS`, for `left_speed` and `right_speed` in m/s."""
    wheel_radius = _get_wheel_radius(model)
    return left_speed / wheel_radius, right_speed / wheel_radius, (right_speed - left_speed) / model.wheel_track


def compute_motor_torques(model: RobotModel) -> Vector3:
    """Return the torque limit of each of `MOTORS`. It exceeds what friction transmits, so no motor stalls."""
    torque = _FOOTBOT_MOTOR_TORQUE if has_footbot_body(model) else 1000 * _compute_weight(model) * model.radius
    return torque, torque, torque


def load_footbot(client: BulletClient, flags: int = 0) -> int:
    """Load the foot-bot's URDF into `client` with additional `flags`, and return the body ID."""
    flags |= client.URDF_USE_INERTIA_FROM_FILE | client.URDF_USE_IMPLICIT_CYLINDER
    return int(client.loadURDF(str(ASSET_DIRECTORY / "footbot.urdf"), flags=flags))


def create_robot_body(client: BulletClient, model: RobotModel) -> int:
    """Create a body for `model` in `client`, without visual shapes, and return its ID."""
    if has_footbot_body(model):
        return load_footbot(client, client.URDF_IGNORE_VISUAL_SHAPES)
    links = [*_create_wheels(client, model), _create_shell(client, model), _create_yaw_pad(client, model)]
    link_count = len(links)
    body = client.createMultiBody(
        baseMass=(1 - link_count * _LINK_MASS_FRACTION) * model.mass,
        baseCollisionShapeIndex=client.createCollisionShape(  # The bumper
            client.GEOM_CAPSULE, radius=model.radius, height=0.012 * model.radius
        ),
        linkMasses=[_LINK_MASS_FRACTION * model.mass] * link_count,
        linkCollisionShapeIndices=[link.shape for link in links],
        linkVisualShapeIndices=[-1] * link_count,
        linkPositions=[link.position for link in links],
        linkOrientations=[IDENTITY_QUATERNION] * link_count,
        linkInertialFramePositions=[(0, 0, 0)] * link_count,
        linkInertialFrameOrientations=[IDENTITY_QUATERNION] * link_count,
        linkParentIndices=[0] * link_count,
        linkJointTypes=[link.joint_type for link in links],
        linkJointAxis=[link.axis for link in links],
    )
    client.changeDynamics(
        body,
        -1,
        localInertiaDiagonal=_compute_base_inertia(model, links),
        lateralFriction=math.sqrt(ROBOT_FRICTION),
        maxJointVelocity=1e6,  # The default of 100 rad/s would limit the speed of small wheels.
    )
    for index, link in enumerate(links):
        client.changeDynamics(body, index, localInertiaDiagonal=link.inertia, **link.contact)
    return int(body)


def set_full_traction(client: BulletClient, body: int, model: RobotModel) -> None:
    """Let `body` push with the `max_force` of `model`. With the URDF's friction, a foot-bot slips at 60% of it."""
    if has_footbot_body(model):
        wheel_load = _compute_weight(model) - _FOOTBOT_PAD_PRELOAD
        for wheel in WHEELS:
            client.changeDynamics(body, wheel, lateralFriction=model.max_force / wheel_load)


def _get_wheel_radius(model: RobotModel) -> float:
    return model.wheel_radius or model.radius / 3


def _compute_percussion_inertia(model: RobotModel) -> float:
    """Return the inertia about x and z at which each wheel is at the other's centre of percussion."""
    half_track = model.wheel_track / 2
    return model.mass * half_track * half_track


def _compute_weight(model: RobotModel) -> float:
    return model.mass * compute_gravity(model)


def _compute_traction(model: RobotModel) -> float:
    """Return the force at which both wheels slip: `max_force`, up to the force that reverses `max_speed` in a substep.

    A larger force barely changes free motion, and keeps the solver from converging while the robot pushes on a wall.
    """
    return min(model.max_force, model.mass * 2 * model.max_speed / _MAX_SUBSTEP_DURATION)


def _create_wheels(client: BulletClient, model: RobotModel) -> list[_Link]:
    radius, transverse_inertia = _get_wheel_radius(model), 0.01 * _compute_percussion_inertia(model)
    shape = client.createCollisionShape(client.GEOM_SPHERE, radius=radius)
    inertia = transverse_inertia, _WHEEL_INERTIA_RATIO * model.mass * radius * radius, transverse_inertia
    contact = {"lateralFriction": _compute_traction(model) / ((1 - _PAD_LOAD_FRACTION) * _compute_weight(model))}
    return [
        _Link(shape, client.JOINT_REVOLUTE, (0, side * model.wheel_track / 2, radius), (0, 1, 0), inertia, contact)
        for side in (1, -1)
    ]


def _create_shell(client: BulletClient, model: RobotModel) -> _Link:
    """Return the link with the cylinder that rays hit, and with the two skids, which are just above the floor."""
    clearance = 0.005 * compute_body_scale(model).vertical
    skid_x, skid_z = _SKID_OFFSET_IN_RADII * model.radius, 1.04 * clearance
    shape = client.createCollisionShapeArray(
        [client.GEOM_CYLINDER, client.GEOM_SPHERE, client.GEOM_SPHERE],
        radii=[model.radius, clearance, clearance],
        lengths=[model.height - clearance, 0, 0],
        collisionFramePositions=[(0, 0, (model.height + clearance) / 2), (skid_x, 0, skid_z), (-skid_x, 0, skid_z)],
    )
    inertia = 0.001 * _compute_percussion_inertia(model)
    return _Link(shape, client.JOINT_FIXED, (0, 0, 0), (0, 0, 1), (inertia,) * 3, {"lateralFriction": 0})


def _create_yaw_pad(client: BulletClient, model: RobotModel) -> _Link:
    """Return the pad, whose torsional friction is twice the yaw torque that the wheels and the bumper can exert."""
    max_yaw_torque = _compute_traction(model) * (model.wheel_track / 2 + ROBOT_FRICTION * model.radius)
    preload, compression = _PAD_LOAD_FRACTION * _compute_weight(model), 0.12 * model.radius
    stiffness = preload / compression
    contact = {
        "lateralFriction": 0,
        "spinningFriction": 2 * max_yaw_torque / preload,
        "contactStiffness": stiffness,
        "contactDamping": 1e-4 * stiffness,
    }
    shape = client.createCollisionShape(client.GEOM_SPHERE, radius=2 * compression)
    transverse_inertia = 0.01 * _compute_percussion_inertia(model)
    inertia = transverse_inertia, transverse_inertia, _PAD_INERTIA_RATIO * model.mass * model.radius * model.radius
    return _Link(shape, client.JOINT_REVOLUTE, (0, 0, compression), (0, 0, -1), inertia, contact)


def _compute_base_inertia(model: RobotModel, links: list[_Link]) -> Vector3:
    """Return the base's share of the percussion inertia, given `links`. The yaw pad doesn't turn with the base."""
    link_mass = _LINK_MASS_FRACTION * model.mass
    roll_inertia = pitch_inertia = yaw_inertia = _compute_percussion_inertia(model)
    for index, link in enumerate(links):
        _, y, z = link.position
        roll_inertia -= link.inertia[0] + link_mass * (y * y + z * z)
        if index != YAW_PAD:
            yaw_inertia -= link.inertia[2] + link_mass * y * y
    return roll_inertia, pitch_inertia, yaw_inertia
