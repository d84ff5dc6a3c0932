"""The export description of a neural network. Sums have the same order as in `act`, and so the same rounding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brinkbot.controllers.export.description import OUTPUTS, Block, Description, input_term, output_term
from brinkbot.controllers.export.maths import tanh
from brinkbot.controllers.export.terms import Array, Index
from brinkbot.core.channels import Channels


class _LayerInput(NamedTuple):
    values: Array
    weights: np.ndarray  # [value, unit]
    labels: Sequence[str] = ()  # Comments for the rows of `weights`


def build_network_description(layers: list[np.ndarray], scaling: np.ndarray, channels: Channels) -> Description:
    """Return the description of the network with weight matrices `layers` and input `scaling`; see `NeuralNetwork`."""
    input_names, output_names = channels.names
    first_layer, *later_layers = _prune_hidden_units(layers, channels.inputs)
    input_weights, recurrent_weights = first_layer[1 : 1 + channels.inputs], first_layer[1 + channels.inputs :]
    used_channels = np.flatnonzero(input_weights.any(axis=1)).tolist()
    scaled_inputs = Array("scaled", np.zeros(len(used_channels)))
    sense = []
    for index, channel in enumerate(used_channels):
        value = input_term(channels, channel)
        offset, factor = scaling[channel]
        if (offset, factor) != (0, 1):
            value = (value - offset) * factor
        sense.append(Block(input_names[channel], [(scaled_inputs[index], value)]))

    sums = Array("sums", np.zeros(max(layer.shape[1] for layer in layers)))
    units = Array("hidden" if later_layers else "results", np.zeros(first_layer.shape[1]))
    layer_inputs = [
        _LayerInput(scaled_inputs, input_weights[used_channels], [input_names[channel] for channel in used_channels]),
        _LayerInput(units, recurrent_weights),
    ]
    update = _build_layer_blocks(units, sums, first_layer[0], layer_inputs)
    for layer in later_layers:
        hidden_input = _LayerInput(units, layer[1:])
        units = Array("results", np.zeros(channels.outputs))
        update += _build_layer_blocks(units, sums, layer[0], [hidden_input])

    bound = channels.bound or 1
    respond = []
    for channel, name in enumerate(output_names):
        value = units[channel] if bound == 1 else units[channel] * bound
        respond.append(Block(name, [(OUTPUTS[channel], output_term(channels, value))]))
    hidden_count = first_layer.shape[1] if later_layers else 0
    return Description(f"A neural network with {hidden_count} hidden units", channels, sense, update, respond)


def _prune_hidden_units(layers: list[np.ndarray], input_count: int) -> list[np.ndarray]:
    """Return `layers` without the hidden units that have no path of nonzero weights to an output."""
    if len(layers) == 1:
        return layers
    hidden_layer, output_layer = layers
    has_recurrent_arc = hidden_layer[1 + input_count :] != 0
    is_live = output_layer[1:].any(axis=1)
    while has_recurrent_arc.size and (frontier := has_recurrent_arc[:, is_live].any(axis=1) & ~is_live).any():
        is_live |= frontier
    row_mask = np.r_[np.ones(1 + input_count, bool), is_live][: len(hidden_layer)]
    return [hidden_layer[row_mask][:, is_live], output_layer[np.r_[True, is_live]]]


def _build_layer_blocks(units: Array, sums: Array, biases: np.ndarray, layer_inputs: list[_LayerInput]) -> list[Block]:
    """Return the blocks that accumulate `biases` and `layer_inputs` in `sums`, and assign their tanh to `units`."""
    unit = Index("unit", len(biases))
    bias = Array(f"{units.name}_biases", biases, constant=True)[unit]
    blocks = [Block(f"Initialize the sums for {units.name} with the biases.", [(sums[unit], bias)], [unit])]
    for values, weights, labels in layer_inputs:
        source = Index("source", len(weights))
        weight = Array(f"{values.name}_to_{units.name}", weights, constant=True, labels=labels)[source, unit]
        assignment = sums[unit], sums[unit] + weight * values[source]
        blocks.append(Block(f"Add the weighted values of {values.name}.", [assignment], [source, unit]))
    return [*blocks, Block(f"Compute the activations of {units.name}.", [(units[unit], tanh(sums[unit]))], [unit])]
