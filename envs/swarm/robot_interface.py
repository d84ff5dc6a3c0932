"""The sensors, inputs and outputs that a swarm's settings give each robot, and the record that holds them."""

import collections
import keyword
from collections.abc import Sequence
from typing import Any

import numpy as np

from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.envs.swarm.observations import TASK_BITS, InputGroup, InputLayout, InputSource
from brinkbot.envs.swarm.sensor_names import get_sensor_field_name, parse_sensor_names
from brinkbot.envs.task_state import map_arrays
from brinkbot.plugins.compilation import validate_plugin
from brinkbot.plugins.registry import is_plugin_reference
from brinkbot.robots.sensors.base import SensorType
from brinkbot.robots.sensors.reference_model import create_reference_sensors
from brinkbot.robots.sensors.registry import CORE_SENSOR_TYPES, SENSOR_TYPES, create_robots
from brinkbot.robots.sensors.signals import RECEIVED_SIGNALS, create_signal_receiver
from brinkbot.robots.sensors.user_defined import create_user_sensor_type


def _create_user_sensor_type(reference: str, settings: Any) -> SensorType:
    if reference not in settings.plugins:
        raise InputError(
            f"{reference}: a task's `sensors` and `reads` take built-in sensors; add this one in the study"
        )
    sensor = validate_plugin(settings.plugins[reference], reference, ["read"])
    # Robots run in any order and episodes share the sensor, so it must have no state.
    sensor = map_arrays(sensor, lambda _, array: np.lib.stride_tricks.as_strided(array, writeable=False))
    return create_user_sensor_type(sensor, reference, get_sensor_field_name(reference))


class RobotInterface:
    """The interface of the robots with `settings`, a `SwarmConfig`, in `task`, a result of its `create_task`.

    Sensors are named by their fields in the robot's record.

    Attributes:
        sensor_types: the core sensors and the other active ones, in input channel order.
        active_sensors: the sensors that the controller or the task reads.
        input_sensors: the sensors that the controller reads.
        actuator_count: the number of outputs for the wheels and the hook.
        extra_output_names: the outputs that follow those, which are the task's and then the signals.
    """

    def __init__(self, settings: Any, task: Any) -> None:
        self._settings, definition = settings, settings.definition
        self._task_bit_count = getattr(task, "sensors", 0)
        optional_types = [
            (get_sensor_field_name(name), SENSOR_TYPES.get(name) or _create_user_sensor_type(name, settings))
            for name in settings.active_sensors
            if name not in CORE_SENSOR_TYPES
        ]
        self.active_sensors = list(map(get_sensor_field_name, settings.active_sensors))
        self.input_sensors = list(map(get_sensor_field_name, parse_sensor_names(settings.sensors)))
        if settings.has_reference_model:
            derived_types = create_reference_sensors(settings.observation, settings.robots)
            optional_types += [(name, sensor_type) for name, sensor_type in derived_types.items() if sensor_type]
            self.active_sensors += derived_types
            self.input_sensors = list(derived_types)
        if settings.signal_outputs:
            receiver = create_signal_receiver(settings.signal_outputs, settings.signal_sectors)
            optional_types.append((RECEIVED_SIGNALS, receiver))
            self.active_sensors.append(RECEIVED_SIGNALS)
            self.input_sensors.append(RECEIVED_SIGNALS)
        self.sensor_types: dict[str, SensorType] = CORE_SENSOR_TYPES | dict(optional_types)
        self.actuator_count = getattr(task, "actuators", 2)
        signal_names = [f"signal_{index}" for index in range(settings.signal_outputs)]
        self.extra_output_names = [*definition.real_outputs, *signal_names]
        # The last fields hold `extra_output_names`, in that order.
        self._extra_fields = (
            *((name, (len(sensor_type.get_angles(settings.robot_model)),)) for name, sensor_type in optional_types),
            *(field for _, sensor_type in optional_types for field in sensor_type.state_fields),
            *((name, ()) for name in (*definition.real_inputs, *definition.real_outputs)),
            *([("signals", (len(signal_names),))] if signal_names else []),
        )
        self._validate_field_names()

    def _validate_field_names(self) -> None:
        core_names = create_robots(self._settings.robot_model, 0, 0).dtype.names or ()
        names = [*core_names, TASK_BITS.name, "bits", *(name for name, _ in self._extra_fields)]
        for name, count in collections.Counter(names).items():
            if count > 1 or not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(
                    f"{name!r} can't name a sensor, or a real input or output of a task: each becomes a field of the "
                    "robot, so expected a Python identifier that no other field has"
                )

    def create_robots(self, arena_count: int, robot_count: int) -> np.ndarray:
        """Return zeroed records with shape [`arena_count`, `robot_count`]."""
        return create_robots(self._settings.robot_model, arena_count, robot_count, self._extra_fields)

    def count_readings(self, sensor_name: str) -> int:
        """Return the number of readings of `sensor_name`, which is 0 if the robot model lacks it."""
        return len(self.sensor_types[sensor_name].get_angles(self._settings.robot_model))

    def is_derived_from_ring(self, sensor_name: str) -> bool:
        """Return whether `sensor_name` is computed from a ring's readings, and so after their faults."""
        source = self.sensor_types[sensor_name].source
        return bool(source) and self.sensor_types[source].is_ring

    @property
    def task_input_sources(self) -> list[InputSource]:
        """The sources of the task's real inputs."""
        return [InputSource(name, is_raw=True) for name in self._settings.definition.real_inputs]

    def compute_input_layout(self, sources: Sequence[InputSource] | None = None) -> InputLayout:
        """Assign consecutive channels to `sources`, by default those of a study's controller."""
        if sources is None:
            sensors = [InputSource(name, self._settings.observation != "binary") for name in self.input_sensors]
            sources = [*sensors, TASK_BITS, *self.task_input_sources]
        layout = {}
        start = 0
        for source in sources:
            layout[source] = group = self._create_input_group(source, start)
            start = group.channels.stop
        return layout

    def _create_input_group(self, source: InputSource, start: int) -> InputGroup:
        """Return the channels of `source`, from `start`. A thresholded ring has `sectors` channels, if that is set."""
        if source == TASK_BITS:
            return InputGroup(range(start, start + self._task_bit_count))
        if source.name not in self.sensor_types:
            return InputGroup(range(start, start + 1), min_value=-1.0)
        sensor_type, reading_count = self.sensor_types[source.name], self.count_readings(source.name)
        channel_count = (sensor_type.is_ring and not source.is_raw and self._settings.sectors) or reading_count
        bounds = (sensor_type.min_reading, sensor_type.max_reading) if source.is_raw else ()
        return InputGroup(range(start, start + channel_count), reading_count // channel_count, *bounds)

    def find_unread_sensors(self, layout: InputLayout, used_inputs: int) -> set[str]:
        """Return the sensors that affect neither the task nor the channels of `layout` in the bitmask `used_inputs`."""
        names = {source.name for source, group in layout.items() if any(used_inputs >> i & 1 for i in group.channels)}
        names |= {self.sensor_types[name].source for name in names & self.sensor_types.keys()}
        definition = self._settings.definition
        names.update(map(get_sensor_field_name, parse_sensor_names(definition.reads)))
        if is_plugin_reference(self._settings.name):  # A user's task may also read its controller's default sensors.
            names.update(map(get_sensor_field_name, parse_sensor_names(definition.sensors)))
        return self.sensor_types.keys() - names

    def create_channels(self) -> Channels:
        """Return the inputs and outputs of a study's controller."""
        definition = self._settings.definition
        input_names: list[str] = []
        input_bounds: list[tuple[float, float] | None] = []
        for source, group in self.compute_input_layout().items():
            names = [f"{source.name}_{index}" for index in range(len(group.channels))]
            if source == TASK_BITS:
                declared_names = definition.inputs[: len(names)]
                names[: len(declared_names)] = declared_names
            elif source.name in definition.real_inputs or self.sensor_types[source.name].is_scalar:
                names = [source.name]
            input_names += names
            input_bounds += [(group.min_value, 1.0) if source.is_raw else None] * len(names)
        output_names = (*("left", "right", "hook")[: self.actuator_count], *self.extra_output_names)
        return Channels(
            inputs=len(input_names),
            outputs=len(output_names),
            spans=tuple(input_bounds) if any(input_bounds) else None,
            bound=None if self._settings.action == "binary" else 1.0,
            input_names=tuple(input_names),
            output_names=output_names,
        )
