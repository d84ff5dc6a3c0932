"""An adapter that runs a task's reference policy on any robot model, observation layout and action mode.

A reference policy reads one bit for each of a sensor type's equal angular sectors, one for each of the task's signals,
and then the task's inputs. It writes binary actions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brinkbot.envs.base import ReferencePolicy
from brinkbot.envs.swarm.config import SwarmConfig
from brinkbot.envs.swarm.observations import TASK_BITS, InputGroup
from brinkbot.envs.swarm.robot_interface import RobotInterface
from brinkbot.envs.swarm.sensor_names import get_sensor_field_name, parse_sensor_names
from brinkbot.robots.sensors.signals import RECEIVED_SIGNALS


class ReferencePolicyAdapter(NamedTuple):
    """A `ReferencePolicy` that converts the inputs and the outputs of `policy`."""

    policy: ReferencePolicy
    connections: np.ndarray  # [connection, 2]: an input of `policy`, and a channel that sets it
    threshold: float
    real_input_count: int  # The last inputs, which are copied
    policy_inputs: np.ndarray  # Scratch buffer
    stop_output: float  # The output that stops a wheel

    def reference(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
        self.policy_inputs[:] = 0
        for connection in self.connections:
            if inputs[connection[1]] > np.float32(self.threshold):
                self.policy_inputs[connection[0]] = 1
        for offset in range(-self.real_input_count, 0):
            self.policy_inputs[offset] = inputs[offset]
        self.policy.reference(memory, self.policy_inputs, outputs)
        for channel in range(len(outputs)):
            outputs[channel] = 1.0 if outputs[channel] > 0 else self.stop_output if channel < 2 else -1.0


def create_policy_adapter(
    policy: ReferencePolicy, settings: SwarmConfig, interface: RobotInterface
) -> ReferencePolicyAdapter | None:
    """Adapt `policy` to `settings` and `interface`. Return `None` if one of the task's sensors or signals is absent."""
    definition, layout = settings.definition, interface.compute_input_layout()
    signal_count = definition.defaults.get("signal_outputs", 0)
    groups = {source.name: group for source, group in layout.items()}
    names = list(map(get_sensor_field_name, parse_sensor_names(definition.sensors)))
    if not groups.keys() >= set(names) or settings.signal_outputs < signal_count:
        return None
    channels_by_input: list[Sequence[int]] = []
    for name in names:
        sensor_type = interface.sensor_types[name]
        angles, bit_count = sensor_type.get_angles(settings.robot_model), sensor_type.reference_bit_count
        channels_by_input += [
            _find_sector_channels(groups[name], angles, sector * 360 / bit_count, 360 / bit_count)
            for sector in range(bit_count)
        ] or [[channel] for channel in groups[name].channels]
    for signal in range(signal_count):
        sector_count = settings.signal_sectors
        channels_by_input.append(groups[RECEIVED_SIGNALS].channels[signal * sector_count :][:sector_count])
    channels_by_input += [[channel] for channel in layout[TASK_BITS].channels]
    connections = [(index, channel) for index, channels in enumerate(channels_by_input) for channel in channels]
    return ReferencePolicyAdapter(
        policy,
        np.array(connections, np.int64).reshape(-1, 2),
        0.0 if settings.observation == "binary" else settings.threshold,
        len(definition.real_inputs),
        np.zeros(len(channels_by_input) + len(definition.real_inputs), np.float32),
        -float(settings.action == "continuous"),
    )


def _find_sector_channels(group: InputGroup, angles: tuple[float, ...], start: float, width: float) -> list[int]:
    """Return the channels of `group` with a sensor whose entry in `angles` is from `start` to `start` + `width`."""
    sensors = [index for index, angle in enumerate(angles) if (angle - start) % 360 <= width]
    return sorted({group.channels[sensor // group.readings_per_channel] for sensor in sensors})
