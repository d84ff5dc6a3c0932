"""The compiled forward pass of neural networks.

Hidden and output units apply tanh. In a recurrent network, the first layer also reads its own previous values. Without
hidden units, the first layer is the output layer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import get_row, jit_inline, to_index
from brinkbot._simd.vector_math import tanh
from brinkbot._simd.vectors import get_column_vectors, load_vector, store_vector
from brinkbot.core.rng import RngState

UNIT_LANES = 8  # The SIMD width across units. `parameters` and `memory` end with this much padding.
EPISODE_LANES = 16  # The SIMD width across episodes
RECURRENT, NO_BIASES = 1, 2  # The bits of `NeuralNetwork.shape[1]`


class NeuralNetwork(NamedTuple):
    """The arrays of a network. Each layer is a matrix [row, unit] of any bias row, input rows and recurrent rows."""

    parameters: np.ndarray  # The flattened layers
    scaling: np.ndarray  # [input, 2]: the offset to subtract, and then the factor
    shape: np.ndarray  # [2]: the number of hidden units, and the flags `RECURRENT` and `NO_BIASES`
    bound: np.ndarray  # [1]: the factor of the outputs

    def act(self, memory: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, stream: RngState) -> None:
        _run_forward_pass(self, memory, inputs, outputs, _compute_layer_across_units)


class NeuralNetworkPolicy(NamedTuple):
    """A `BatchedPolicy` that is vectorized across the episodes of one network."""

    networks: NeuralNetwork
    member: np.ndarray  # [1]: the index of the loaded network
    memory: np.ndarray  # [index, episode]
    inputs: np.ndarray
    outputs: np.ndarray
    traits: np.ndarray
    supports_bitmasks: bool = False

    def load_controller(self, member: int) -> int:
        self.member[0] = member
        return member

    def reset_state(self, seed: int) -> None:
        for index in range(self.memory.size):
            self.memory.flat[index] = 0

    def forward(self, update_count: int) -> None:
        network = get_row(self.networks, self.member[0])
        for first_episode in range(0, self.inputs.shape[1], EPISODE_LANES):
            memory = get_column_vectors(self.memory, first_episode, EPISODE_LANES)
            inputs = get_column_vectors(self.inputs, first_episode, EPISODE_LANES)
            # Repeating a feedforward pass changes nothing.
            for _ in range(update_count if network.shape[1] & RECURRENT else 1):
                outputs = get_column_vectors(self.outputs, first_episode, EPISODE_LANES)
                _run_forward_pass(network, memory, inputs, outputs, _compute_layer_across_episodes)


@jit_inline
def _run_forward_pass(
    network: NeuralNetwork,
    memory: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    compute_layer: Callable[..., None],
) -> None:
    """Compute `outputs` from `inputs`. `memory` holds the scaled inputs, the first layer's values and scratch space."""
    hidden_count = network.shape[0]
    input_count = len(inputs)
    unit_count = hidden_count or len(outputs)
    source_count = input_count + unit_count * (network.shape[1] & RECURRENT)
    bias_rows = 0 if network.shape[1] & NO_BIASES else 1
    scratch_offset = input_count + unit_count
    for channel in range(input_count):
        memory[channel] = (inputs[channel] - network.scaling[channel, 0]) * network.scaling[channel, 1]
    compute_layer(network.parameters, memory[:source_count], memory[scratch_offset:], unit_count, bias_rows)
    for unit in range(unit_count):
        memory[input_count + unit] = memory[scratch_offset + unit]
    if hidden_count:
        output_weights = network.parameters[(bias_rows + source_count) * unit_count :]
        hidden_values = memory[input_count:scratch_offset]
        compute_layer(output_weights, hidden_values, memory[scratch_offset:], len(outputs), bias_rows)
    for channel in range(len(outputs)):
        outputs[channel] = memory[scratch_offset + channel] * network.bound[0]


@jit_inline
def _compute_layer_across_units(
    weights: np.ndarray, sources: np.ndarray, results: np.ndarray, unit_count: int, bias_rows: int
) -> None:
    """Write the activations of `unit_count` units with `weights` and `sources` to `results`, one unit per SIMD lane."""
    for first_unit in range(0, unit_count, UNIT_LANES):
        sums = load_vector(weights, first_unit) * np.float32(bias_rows)
        for source, value in enumerate(sources):
            sums = sums + load_vector(weights, (bias_rows + source) * unit_count + first_unit) * value
        store_vector(results, first_unit, tanh(sums))


@jit_inline
def _compute_layer_across_episodes(
    weights: np.ndarray, sources: np.ndarray, results: np.ndarray, unit_count: int, bias_rows: int
) -> None:
    """Write the activations of `unit_count` units with `weights` and `sources` to `results`, one episode per lane."""
    for unit in range(unit_count):
        results[unit] = weights[unit] * np.float32(bias_rows)  # Broadcasts the bias.
        sums = results[unit]
        for source, values in enumerate(sources):
            sums = sums + values * weights[to_index((bias_rows + source) * unit_count + unit)]
        results[unit] = sums
    for unit in range(unit_count):  # A separate loop lets the CPU overlap consecutive tanh evaluations.
        results[unit] = tanh(results[unit])
