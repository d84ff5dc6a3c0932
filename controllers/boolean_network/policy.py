"""The compiled policy of Boolean networks."""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import get_row
from brinkbot._simd.vectors import create_zero_vector
from brinkbot.controllers.boolean_network import packed
from brinkbot.controllers.boolean_network.networks import NetworkArrays
from brinkbot.controllers.boolean_network.packed import PackedNetworks
from brinkbot.controllers.boolean_network.thermometer_code import (
    ThermometerCode,
    decode_columns,
    decode_outputs,
    encode_columns,
    encode_inputs,
    get_sensor_bitmask,
)


class BooleanNetworkPolicy(NamedTuple):
    """A `BatchedPolicy` over packed networks. A swarm policy has one layout per robot and logs the sensor bits."""

    networks: NetworkArrays
    layouts: PackedNetworks
    seed_offsets: np.ndarray  # [instance]
    code: ThermometerCode
    io_words: np.ndarray  # [3, column]: the low and high words of the sensor bits, and the actuator bits
    observation_log: np.ndarray  # [robot, step]; empty except for a swarm
    step_index: np.ndarray  # [1]
    inputs: np.ndarray
    outputs: np.ndarray
    traits: np.ndarray
    supports_bitmasks: bool = False

    def load_controller(self, member: int) -> int:
        for layout in range(len(self.layouts.block_counts)):
            packed.load_network(get_row(self.networks, member + layout), self.layouts, layout)
        return member

    def reset_state(self, seed: int) -> None:
        self.step_index[0] = 0
        packed.reset_network_instances(self.layouts, seed, self.seed_offsets)

    def forward(self, update_count: int) -> None:
        encode_inputs(self.code, self.inputs, self.io_words)
        for robot in range(len(self.observation_log)):
            self.observation_log[robot, np.uint64(self.step_index[0])] = get_sensor_bitmask(self.io_words, robot)
        for _ in range(update_count):
            packed.update_network_instances(self.layouts, self.io_words)
        decode_outputs(self.code, self.io_words, self.outputs)
        self.step_index[0] += 1

    def forward_column(self, column: int, step_index: int, update_count: int) -> None:
        encode_columns(self.code, self.inputs, self.io_words, column, create_zero_vector(1))
        if len(self.observation_log):
            self.observation_log[column, step_index] = get_sensor_bitmask(self.io_words, column)
        for update in range(step_index * update_count, (step_index + 1) * update_count):
            packed.update_one_instance(self.layouts, column, update & 1, self.io_words)
        decode_columns(self.code, self.io_words, self.outputs, column, create_zero_vector(1))
