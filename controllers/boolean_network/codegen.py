"""The export description of a Boolean network, without its frozen and irrelevant nodes."""

from collections.abc import Sequence

import numpy as np

from brinkbot.controllers.boolean_network.networks import NetworkArrays
from brinkbot.controllers.boolean_network.pruning import PRUNE_FROZEN_AND_IRRELEVANT, find_relevant_nodes
from brinkbot.controllers.boolean_network.thermometer_code import ThermometerCode
from brinkbot.controllers.export.description import OUTPUTS, Block, Description, input_term
from brinkbot.controllers.export.terms import Array, Index, from_bits, where
from brinkbot.core.channels import Channels

_CONSTANT_COUNT = 2


def build_network_description(
    network: NetworkArrays, channels: Channels, code: ThermometerCode, names: Sequence[str]
) -> Description:
    """Return the description of `network`, whose nodes have `names` and whose channels are encoded with `code`.

    The exported array `nodes` holds a constant 0, a constant 1, the sensor nodes, the relevant nodes and the actuators.
    """
    input_names, output_names = channels.names
    relevant_nodes = np.sort(find_relevant_nodes(network, PRUNE_FROZEN_AND_IRRELEVANT))
    sources = network.wiring[np.concatenate([relevant_nodes, network.actuators])]
    used_sensors = np.flatnonzero(np.isin(network.sensors, sources))
    exported_nodes = np.concatenate([network.sensors[used_sensors], relevant_nodes])
    export_indices = network.state.astype(np.int64)  # A pruned node maps to the constant that equals its state.
    export_indices[exported_nodes] = _CONSTANT_COUNT + np.arange(len(exported_nodes))
    relevant_offset = _CONSTANT_COUNT + len(used_sensors)
    actuator_offset = _CONSTANT_COUNT + len(exported_nodes)

    labels = [f"{export_indices[node]}: {names[node]}" for node in relevant_nodes]
    labels += [f"{actuator_offset + bit}: actuator on {names[node]}" for bit, node in enumerate(network.actuators)]
    entries = np.vstack([network.tables[relevant_nodes], network.actuator_tables])
    wiring = Array("wiring", export_indices[sources], constant=True, labels=labels)
    tables = Array("tables", entries, constant=True, labels=labels)
    nodes = Array("nodes", np.r_[0, 1, network.state[exported_nodes], np.zeros(len(network.actuators))].astype(bool))
    next_values = Array("following", np.zeros(len(labels), bool))
    index = Index("node", len(labels))

    sense = []
    for sensor in used_sensors:
        node, channel = network.sensors[sensor], code.input_channels[sensor]
        value = where(input_term(channels, channel) > code.thresholds[sensor], 1, 0)
        sense.append(Block(f"{input_names[channel]} overwrites {names[node]}", [(nodes[export_indices[node]], value)]))

    row = from_bits([nodes[wiring[index, slot]] for slot in range(sources.shape[1])]).named("row")
    update = [
        Block(
            "The inputs of a node, lowest bit first, index its truth table. Nodes 0 and 1 replace frozen nodes.",
            [(next_values[index], tables[index, row >> 3] >> (row & 7) & 1)],
            [index],
        ),
        Block("Update all nodes synchronously.", [(nodes[relevant_offset + index], next_values[index])], [index]),
    ]

    actions = Array("actions", channels.convert_to_action(code.output_values), constant=True)
    bits_per_output = len(code.output_values) - 1
    respond = []
    for channel, name in enumerate(output_names):
        popcount = sum(nodes[actuator_offset + channel * bits_per_output + bit] for bit in range(bits_per_output))
        respond.append(Block(name, [(OUTPUTS[channel], actions[popcount] if channels.bound else popcount)]))
    title = f"A Boolean network of {len(names)} nodes, pruned to {len(exported_nodes)}"
    return Description(title, channels, sense, update, respond)
