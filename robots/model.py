"""The schema of robot model files. Units are metres, kilograms, seconds and degrees."""

import functools
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from brinkbot.assets import ROBOT_MODELS
from brinkbot.core.errors import InputError
from brinkbot.core.file_io import read_toml
from brinkbot.core.validation import Fraction, FrozenModel, require_integer, require_range, validate_model
from brinkbot.robots.state import CONTACT_DISTANCE

DEFAULT_ROBOT_MODEL = "foot-bot"
CONTROL_TIMESTEP = 0.1
ACTUATION_DELAY = 0.01  # The previous step's velocity persists for this long into a step.
WALL_FRICTION = 0.07
ROBOT_FRICTION = 0.49
MAX_SENSOR_COUNT = 64  # Per sensor type, so that one bit per sensor fits an integer
_MAX_STEP_RADII = 0.6  # Contacts are linearized in each step, so a robot that moves farther could tunnel.
_MAX_RESPONSE_POINTS = 256


def _validate_sensor_count[Item](sensors: tuple[Item, ...]) -> tuple[Item, ...]:
    if not 1 <= len(sensors) <= MAX_SENSOR_COUNT:
        raise ValueError(f"should list 1 to {MAX_SENSOR_COUNT} sensors, not {len(sensors)}")
    return sensors


def _validate_response_table(table: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if not 2 <= len(table) <= _MAX_RESPONSE_POINTS:
        raise ValueError(f"should list 2 to {_MAX_RESPONSE_POINTS} rows, not {len(table)}")
    for (previous, _), (distance, _) in pairwise(table):
        if distance < previous + 1e-6:
            raise ValueError(f"should be sorted by increasing distance, but {distance} follows {previous}")
    return table


_Length = Annotated[float, require_range(0.005, 2)]
_Speed = Annotated[float, require_range(0.001, 10)]
_Coordinate = Annotated[float, require_range(-2, 2)]
_Coefficient = Annotated[float, require_range(-1e12, 1e12)]
_PositiveCoefficient = Annotated[float, require_range(1e-9, 1000)]
_Angles = Annotated[tuple[Annotated[float, require_range(-360, 360)], ...], AfterValidator(_validate_sensor_count)]
_ResponseTable = Annotated[
    tuple[tuple[Annotated[float, require_range(0, 20)], Fraction], ...],
    AfterValidator(_validate_response_table),
]


class ResponseCurve(FrozenModel):
    """A proximity reading as a function of the distance d from the ray's start. Exactly one field is set."""

    table: _ResponseTable | None = None  # Rows of (d, reading), interpolated linearly and constant beyond the ends
    polynomial: Annotated[tuple[_Coefficient, ...], Field(min_length=1, max_length=8)] | None = None  # Ascending powers
    reciprocal: tuple[_PositiveCoefficient, _PositiveCoefficient] | None = None  # (a, b) of a / (d + b)

    @model_validator(mode="after")
    def _validate_form(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("should have exactly one of table, polynomial and reciprocal")
        return self


class ProximitySensors(FrozenModel):
    """Horizontal rays that point away from the robot's centre."""

    angles: _Angles
    range: Annotated[float, require_range(0.001, 10)]  # The length of a ray
    response: ResponseCurve
    offset: _Length | None = None  # From the robot's centre to the start of a ray. The default is the radius.
    height: _Length | None = None  # Above the floor. The default is half the robot's height.
    noise: Fraction = 0.0  # The amplitude of uniform noise
    detects_overlap: bool = True  # Whether a ray that starts inside a body reads as at distance 0, or ignores the body


class LightSensors(FrozenModel):
    """Light sensors at the robot's centre, each with a field of view of ±90°."""

    angles: _Angles
    noise: Fraction = 0.0


class GroundSensors(FrozenModel):
    """Sensors of the floor's grey level, at (forward, left) positions in the robot's frame."""

    positions: Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], AfterValidator(_validate_sensor_count)]
    noise: Fraction = 0.0


class RangeAndBearingDevice(FrozenModel):
    """A line-of-sight transceiver, which measures the range and bearing of each sender."""

    range: Annotated[float, require_range(0.001, 1000)]  # Between robot centres
    packet_loss: Fraction = 0.0


class RobotModel(FrozenModel):
    """A differential-drive robot whose body is a disc.

    The fields are the keys of a robot model file; see docs/how-to/robot.md. Units are metres, kilograms, seconds and
    degrees, counter-clockwise from the heading. A robot has only the sensors that are given.

    Args:
        radius: the body's radius.
        height: the body's height, up to which it occludes lamps.
        mass: the total mass.
        wheel_track: the distance between the wheels.
        wheel_radius: the wheels' radius on PyBullet. The default is a third of `radius`.
        max_force: the drive's maximum force, in newtons.
        max_speed: the maximum speed of a wheel, noise included.
        speed: the default of the setting `speed`. The default is `max_speed`.
        wheel_noise: the default of the setting `wheel_noise`.
        sectors: the default of the setting `sectors`. By default, each sensor has its own input bit.
        proximity: rays, with `angles`, a `range`, a `response` curve, and optionally `noise`, `offset`, `height` and
            `detects_overlap`.
        light: light sensors, with `angles` and optionally `noise`.
        ground: ground sensors, with `positions` and optionally `noise`.
        range_and_bearing: a transceiver, with a `range` and optionally `packet_loss`.

    Example:
        rays = {"angles": [-30, 0, 30], "range": 0.1, "response": {"table": [[0, 1], [0.1, 0]]}}
        model = brinkbot.RobotModel(
            radius=0.05, height=0.05, mass=0.3, wheel_track=0.09, max_force=1, max_speed=0.2, proximity=rays
        )
    """

    radius: Annotated[float, require_range(0.01, 1)]
    height: _Length
    mass: Annotated[float, require_range(0.005, 1000)]
    wheel_track: _Length
    wheel_radius: Annotated[float, require_range(0.002, 1)] | None = None
    max_force: Annotated[float, require_range(0.001, 100_000)]
    max_speed: _Speed
    speed: _Speed | None = None
    wheel_noise: Fraction = 0.0
    sectors: Annotated[int, require_integer(1, MAX_SENSOR_COUNT)] | None = None
    proximity: ProximitySensors | None = None
    light: LightSensors | None = None
    ground: GroundSensors | None = None
    range_and_bearing: RangeAndBearingDevice | None = None

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        speed_limit = _MAX_STEP_RADII * self.radius / CONTROL_TIMESTEP
        if self.max_speed > speed_limit * (1 + 1e-9):
            raise ValueError(
                f"max_speed = {self.max_speed}: robots of radius = {self.radius} could tunnel through each other "
                f"within a step; expected at most {speed_limit:.4g}"
            )
        if (self.speed or 0) > self.max_speed:
            raise ValueError(f"speed = {self.speed}: should be at most max_speed = {self.max_speed}")
        if not self.radius / 2 <= self.wheel_track <= 2 * self.radius:
            raise ValueError(
                f"wheel_track = {self.wheel_track}: should be from 0.5 to 2 times radius = {self.radius}, "
                "since the body's disc contains the wheels"
            )
        if (self.wheel_radius or 0) > self.radius:
            raise ValueError(f"wheel_radius = {self.wheel_radius}: should be at most radius = {self.radius}")
        if self.proximity and self.ray_end <= self.radius:
            raise ValueError(
                f"proximity.offset = {self.ray_start}, proximity.range = {self.proximity.range}: the rays should end "
                f"outside radius = {self.radius}"
            )
        return self

    @property
    def ray_start(self) -> float:
        """The distance from the robot's centre to the start of a proximity ray."""
        return (self.proximity and self.proximity.offset) or self.radius

    @property
    def ray_end(self) -> float:
        """The distance from the robot's centre to the end of a proximity ray."""
        return self.ray_start + (self.proximity.range if self.proximity else 0.0)

    @property
    def ray_height(self) -> float:
        """The height of the proximity rays above the floor."""
        return (self.proximity and self.proximity.height) or self.height / 2

    @property
    def interaction_range(self) -> float:
        """The distance from the robot's centre within which a surface can be sensed, or touched in the next step."""
        max_approach = 2 * CONTROL_TIMESTEP * self.max_speed
        # This range limits `clearance`, so a smaller one would count contacts for a robot in free space.
        return max(self.ray_end, self.radius + max(max_approach, 2 * CONTACT_DISTANCE))


def load_robot_model(name: str | Path) -> RobotModel:
    """Read and validate the robot model `name`.

    Args:
        name: `foot-bot`, `e-puck`, or the path of a TOML file.

    Example:
        print(brinkbot.load_robot_model("e-puck").radius)
    """
    return _read_built_in_model(name) if name in ROBOT_MODELS else _read_model(name)


def _read_model(name: str | Path) -> RobotModel:
    contents = read_toml(name, ROBOT_MODELS, "robot_model")
    try:
        return validate_model(RobotModel, contents)
    except InputError as error:
        raise InputError(f"in {name}: {error}") from None


_read_built_in_model = functools.cache(_read_model)
