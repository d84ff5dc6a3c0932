"""The settings of a swarm task: its arena, robots, sensors, wheels and faults."""

import functools
import pickle
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from brinkbot.core.config import ActiveIf
from brinkbot.core.errors import InputError
from brinkbot.core.global_rng import seed_global_rngs
from brinkbot.core.validation import Fraction, require_choice, require_integer, require_range
from brinkbot.envs.base import TaskConfig
from brinkbot.envs.swarm import task_phases
from brinkbot.envs.swarm.model_validation import validate_model_limits, validate_rings
from brinkbot.envs.swarm.robot_interface import RobotInterface
from brinkbot.envs.swarm.sensor_names import (
    RING_NAMES,
    normalize_sensor_names,
    parse_sensor_names,
    select_available_sensors,
)
from brinkbot.envs.swarm.state import COMMON_MEASURES
from brinkbot.envs.swarm.task_validation import validate_defaults, validate_definition, validate_task
from brinkbot.envs.swarm.tasks import TaskOptions
from brinkbot.envs.swarm.tasks.base import EPOCH_STEPS, SwarmTask
from brinkbot.plugins.registry import is_plugin_reference
from brinkbot.robots.arena.loading import load_arena
from brinkbot.robots.arena.model import Arena
from brinkbot.robots.arena.placement import validate_capacity
from brinkbot.robots.model import DEFAULT_ROBOT_MODEL, MAX_SENSOR_COUNT, RobotModel, load_robot_model
from brinkbot.robots.physics.bullet.client import require_pybullet
from brinkbot.robots.sensors.base import DEFAULT_THRESHOLD, SECTOR_COUNT
from brinkbot.robots.sensors.faults import FaultCounts
from brinkbot.robots.sensors.reference_model import REFERENCE_MODELS, SOURCE_SENSOR_COUNTS
from brinkbot.robots.sensors.registry import SENSOR_TYPES
from brinkbot.robots.sensors.signals import MAX_SIGNAL_COUNT

ACTION_MODES = {
    "binary": task_phases.BINARY,
    "continuous": task_phases.CONTINUOUS,
    "reversible": task_phases.REVERSIBLE,
}


def _get_default_sensors(fields: dict[str, Any]) -> str:
    return "+".join(select_available_sensors(fields["definition"].sensors, fields["robot_model"])) or "none"


def _create_model_default(device: str, parameter: str, fallback: float) -> Any:
    """Return a field whose default is `parameter` of the robot model's `device`, or `fallback` without the device."""
    return Field(default_factory=lambda fields: getattr(getattr(fields["robot_model"], device), parameter, fallback))


def _resolve_arena(value: object) -> object:
    return load_arena(value) if isinstance(value, str | Path) else value


def _resolve_robot_model(value: object) -> object:
    return load_robot_model(value) if isinstance(value, str | Path) else value


def _has_ring_inputs(settings: SwarmConfig) -> bool:
    return settings.has_reference_model or any(name in RING_NAMES for name in parse_sensor_names(settings.sensors))


def _has_user_code(settings: SwarmConfig) -> bool:
    return is_plugin_reference(settings.name) or bool(settings.plugins)


def _can_read_ring_sensors(settings: SwarmConfig) -> bool:
    return _has_user_code(settings) or _has_ring_inputs(settings)


def _can_read_sensor_bits(settings: SwarmConfig) -> bool:
    return _has_user_code(settings) or settings.observation == "binary"


def _has_sectors(settings: SwarmConfig) -> bool:
    return settings.observation == "binary" and _has_ring_inputs(settings)


def _has_range_and_bearing(settings: SwarmConfig) -> bool:
    is_implied = settings.needs_connectivity or settings.signal_outputs > 0 or settings.has_reference_model
    return is_implied or "neighbors" in settings.active_sensors


def _require_noise(name: str) -> ActiveIf:
    return ActiveIf(lambda settings: settings.noise and name in settings.active_sensors)


def _require_sensor(name: str) -> ActiveIf:
    return ActiveIf(lambda settings: name in settings.active_sensors)


def _serialize_global_rngs() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


_IF_SELECTABLE_SENSORS = ActiveIf(lambda settings: not settings.has_reference_model)
_SensorRange = Annotated[float, require_range(0.001, 1000)]
_FaultySensorCount = Annotated[int, require_integer(0, MAX_SENSOR_COUNT), ActiveIf(_can_read_ring_sensors)]


class _WorldConfig(TaskConfig):
    """The leading settings of `SwarmConfig`. Fields are ordered by reverse MRO, so they precede `TaskOptions`."""

    arena: Annotated[Arena, BeforeValidator(_resolve_arena)] = Field(
        default_factory=lambda fields: load_arena(fields["definition"].arena)
    )
    """The name of a built-in arena, such as `square`, `room` or `nest`, or [a file](../how-to/arena.md)."""
    robot_model: Annotated[RobotModel, BeforeValidator(_resolve_robot_model)] = Field(
        default_factory=lambda: load_robot_model(DEFAULT_ROBOT_MODEL)
    )
    """`foot-bot`, `e-puck`, [a file](../how-to/robot.md) or a `brinkbot.RobotModel`."""
    robots: Annotated[int, require_integer(1, 10_000)] = 10
    """Number of robots in the arena. In evolution all run copies of one controller, whose score is their mean."""
    physics: Annotated[str, require_choice(("planar", "pybullet"))] = "planar"
    """Physics engine. Studies run several hundred times slower on PyBullet."""
    steps: Annotated[int, require_integer(1, 1_000_000)] = EPOCH_STEPS
    """Number of 0.1 s steps per epoch."""


class SwarmConfig(TaskOptions, _WorldConfig):
    """The settings of the `FootbotTask` in `definition`."""

    sensors: Annotated[str, BeforeValidator(normalize_sensor_names), _IF_SELECTABLE_SENSORS] = Field(
        default_factory=_get_default_sensors
    )
    """The controller's [sensors](footbots.md#sensors), joined by `+`, or `none`."""
    observation: Annotated[str, require_choice(("binary", "raw", *REFERENCE_MODELS))] = "binary"
    """Input encoding: bits, raw readings, or an e-puck [reference model](../how-to/automode.md#reference-models)."""
    sectors: Annotated[Annotated[int, require_integer(1, MAX_SENSOR_COUNT)] | None, ActiveIf(_has_sectors)] = Field(
        default_factory=lambda fields: fields["robot_model"].sectors
    )
    """Number of input bits per ring, which must divide its number of sensors. If unset, each sensor has a bit."""
    threshold: Annotated[Fraction, ActiveIf(_can_read_sensor_bits)] = DEFAULT_THRESHOLD
    """An input bit is 1 if any of its readings exceeds this value."""
    noise: bool = True
    """Adds uniform noise to readings: ±`proximity_noise`, ±`light_noise`, and the robot model's for the ground."""
    proximity_noise: Annotated[Fraction, _require_noise("proximity")] = _create_model_default("proximity", "noise", 0.0)
    """Maximum magnitude of the noise on a proximity reading."""
    light_noise: Annotated[Fraction, _require_noise("light")] = _create_model_default("light", "noise", 0.0)
    """Maximum magnitude of the noise on a light reading."""
    reach: Annotated[float, require_range(0.001, 1000), ActiveIf(_has_range_and_bearing)] = _create_model_default(
        "range_and_bearing", "range", 1.0
    )
    """Communication range between robot centres, in metres."""
    packet_loss: Annotated[Fraction, ActiveIf(_has_range_and_bearing)] = _create_model_default(
        "range_and_bearing", "packet_loss", 0.0
    )
    """Probability that a packet is lost."""

    sight_range: Annotated[_SensorRange | None, _require_sensor("line-of-sight")] = None
    """Range of the `line-of-sight` sensor from the robot's rim, in metres. If unset, it is unlimited."""
    object_range: Annotated[_SensorRange, _require_sensor("objects")] = 1.0
    """Range of the `objects` sensor, between the rims of the robot and an object, in metres."""

    signal_outputs: Annotated[int, require_integer(0, MAX_SIGNAL_COUNT)] = 0
    """Number of further controller outputs that are broadcast as [signals](footbots.md#signals)."""
    signal_sectors: Annotated[int, require_integer(1, SECTOR_COUNT), ActiveIf(lambda self: self.signal_outputs)] = 1
    """Number of inputs per signal: 1, 2, 4 or 8. Each is the mean over the senders in one sector."""

    action: Annotated[str, require_choice(ACTION_MODES)] = "binary"
    """Wheel speeds: either 0 or `speed`, from 0 to `speed`, or from −`speed` to `speed`."""
    speed: Annotated[float, require_range(0.001, 10)] = Field(
        default_factory=lambda fields: fields["robot_model"].speed or fields["robot_model"].max_speed
    )
    """Wheel speed at full command, in m/s, up to the robot model's `max_speed`."""
    wheel_noise: Fraction = Field(default_factory=lambda fields: fields["robot_model"].wheel_noise)
    """Standard deviation of a normal factor, with mean 1, that multiplies each wheel's speed in each step."""

    blind_sensors: _FaultySensorCount = 0
    """Number of sensors per ring that read 0; see [faults](footbots.md#faults)."""
    stuck_sensors: _FaultySensorCount = 0
    """Number of sensors per ring that return a constant random reading."""
    random_sensors: _FaultySensorCount = 0
    """Number of sensors per ring that return a new random reading in each step."""
    slow_wheels: Annotated[int, require_integer(0, 2)] = 0
    """Number of wheels per robot that turn at half speed."""
    dead_wheels: Annotated[int, require_integer(0, 2)] = 0
    """Number of wheels per robot that don't turn."""

    @classmethod
    def from_settings(cls, raw_settings: Mapping[str, Any], **context: Any) -> Self:
        defaults = validate_defaults(context["name"], context["definition"], cls.get_setting_names())
        context["preset_names"] = (*context.get("preset_names", ()), *defaults)
        return super().from_settings({**defaults, **raw_settings}, **context)

    def get_explicit_settings(self) -> dict[str, Any]:
        defaults = self.definition.defaults.items()
        return dict(item for item in self.get_non_default_settings().items() if item not in defaults)

    @property
    def has_reference_model(self) -> bool:
        return self.observation in REFERENCE_MODELS

    @property
    def measures(self) -> tuple[str, ...]:
        return (*COMMON_MEASURES, *self.definition.measures)

    @functools.cached_property
    def active_sensors(self) -> list[str]:
        """The names of the robot model's sensors that the controller or the task reads."""
        names = [*(SOURCE_SENSOR_COUNTS if self.has_reference_model else [self.sensors]), self.definition.reads]
        if hasattr(self.create_task(1), "hear"):
            names.append("neighbors")
        return select_available_sensors("+".join(map(str, names)), self.robot_model)

    def create_interface(self) -> RobotInterface:
        """Return the sensors, inputs and outputs of each robot."""
        return RobotInterface(self, self.create_task(self.robots))

    @property
    def fault_counts(self) -> FaultCounts:
        return FaultCounts(self.blind_sensors, self.stuck_sensors, self.random_sensors)

    @functools.cached_property
    def effective_model(self) -> RobotModel:
        """The robot model with the sensor noise, communication range and packet loss that the settings select."""
        silent = {} if self.noise else {"noise": 0.0}
        overrides = {
            "proximity": {"noise": self.proximity_noise} | silent,
            "light": {"noise": self.light_noise} | silent,
            "ground": silent,
            "range_and_bearing": {"range": self.reach, "packet_loss": self.packet_loss},
        }
        devices = {name: device for name in overrides if (device := getattr(self.robot_model, name))}
        return self.robot_model.model_copy(
            update={name: device.model_copy(update=overrides[name]) for name, device in devices.items()}
        )

    @functools.cached_property
    def has_random_task(self) -> bool:
        """Whether `definition.make` uses `random` or `numpy.random`, so that the task depends on the episode's seed."""
        if not is_plugin_reference(self.name):
            return False
        with seed_global_rngs(0):
            initial_rng_states = _serialize_global_rngs()
            self.definition.make(self.arena, self.robots, self)
            return _serialize_global_rngs() != initial_rng_states

    def create_task(self, robot_count: int, seed: int = 0) -> SwarmTask:
        """Return the validated result of `definition.make` for `robot_count` robots, with the global RNGs at `seed`."""
        with seed_global_rngs(seed):
            task = self.definition.make(self.arena, robot_count, self)
        task = validate_task(task, self.name, self.definition)
        if hasattr(task, "hear") and not self.robot_model.range_and_bearing:
            raise InputError(f"robot_model: has no [range_and_bearing], which the method 'hear' of {self.name} needs")
        has_other_inputs = getattr(task, "sensors", 0) or self.definition.real_inputs or self.signal_outputs
        if self.sensors == "none" and not (has_other_inputs or self.has_reference_model):
            raise InputError(
                f"sensors: none is selected, but {self.name} has no task inputs, so it needs one; "
                f"the robot model has: {', '.join(select_available_sensors('+'.join(SENSOR_TYPES), self.robot_model))}"
            )
        return task

    @model_validator(mode="after")
    def _validate_settings(self) -> Self:
        validate_definition(self.name, self.definition)
        validate_model_limits(self)
        validate_rings(self)
        if self.has_reference_model and self.action == "continuous":  # Its channels equal those of "reversible".
            raise ValueError(
                f"action = 'continuous': the controllers of observation = {self.observation!r} command signed wheel "
                "speeds; set action = 'reversible'"
            )
        if self.dead_wheels + self.slow_wheels > 2:
            raise ValueError(
                f"dead_wheels = {self.dead_wheels}, slow_wheels = {self.slow_wheels}: a robot has 2 wheels"
            )
        if SECTOR_COUNT % self.signal_sectors:
            raise ValueError(f"signal_sectors = {self.signal_sectors}: should be 1, 2, 4 or 8")
        RobotInterface(self, self.create_task(1))
        validate_capacity(self.robot_model, self.arena, self.robots)
        if self.physics == "pybullet":
            require_pybullet()
        return self
