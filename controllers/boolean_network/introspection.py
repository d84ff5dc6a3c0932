"""Ablations, diagrams and Derrida coefficients of Boolean networks."""

from collections.abc import Iterator

import numpy as np

from brinkbot.controllers.batch import Controllers, ControllerType, select_rows
from brinkbot.controllers.boolean_network import epoch_log
from brinkbot.controllers.boolean_network.controller import BooleanNetwork
from brinkbot.controllers.boolean_network.derrida import compute_derrida_coefficient
from brinkbot.controllers.boolean_network.networks import NetworkArrays
from brinkbot.controllers.boolean_network.pruning import PRUNE_FROZEN_AND_IRRELEVANT, find_relevant_nodes
from brinkbot.controllers.diagram import MAX_DIAGRAM_NODES, ControllerGraph

_RANDOM_INPUT_STEPS = 800


def generate_ablations(config: ControllerType, network: NetworkArrays) -> Iterator[tuple[str, str, BooleanNetwork]]:
    """Yield a copy of `network` per relevant node, in which that node is constant at 0."""
    for node, name in _get_relevant_node_names(config, network).items():
        tables, state = network.tables.copy(), network.state.copy()
        tables[node] = state[node] = 0
        yield "node", name, BooleanNetwork(config, network._replace(tables=tables, state=state))


def create_diagram(config: ControllerType, network: NetworkArrays) -> ControllerGraph:
    """Return the graph of the relevant nodes of `network` that are nearest to the actuators.

    Each index in `ControllerGraph.nodes` is the node's rank among the nodes that the packed layout computes.
    """
    input_count, output_count = config.channels.inputs, config.channels.outputs
    names = _get_relevant_node_names(config, network)
    displayed_nodes = list(names)[:MAX_DIAGRAM_NODES]
    node_vertices = {node: input_count + output_count + rank for rank, node in enumerate(displayed_nodes)}
    sensor_vertices = dict(zip(network.sensors.tolist(), config.thermometer_code.input_channels.tolist(), strict=True))
    source_vertices = node_vertices | sensor_vertices
    actuator_vertices = [
        (node, input_count + bit * output_count // len(network.actuators)) for bit, node in enumerate(network.actuators)
    ]
    arcs = {
        (source_vertices[source], target_vertex, 0.0)
        for node, target_vertex in [*actuator_vertices, *node_vertices.items()]
        for source in network.wiring[node]
        if source in source_vertices
    }
    title = f"{len(names):,} of {config.nodes:,} nodes can change and affect an output"
    if len(names) > MAX_DIAGRAM_NODES:
        title += f"; the {MAX_DIAGRAM_NODES} nearest are shown"
    ranks = {node: rank for rank, node in enumerate(find_relevant_nodes(network, config.pruning_mode).tolist())}
    return ControllerGraph(title, {names[node]: ranks[node] for node in displayed_nodes}, gates=[], arcs=sorted(arcs))


def measure_derrida_coefficients(controllers: Controllers, seed: int) -> np.ndarray:
    """Return the Derrida coefficient of each of `controllers`, over the states of its last epoch.

    A network that has run no epoch is measured under random inputs, which are derived from `seed`.
    """
    rng = np.random.default_rng(seed)
    coefficients = []
    for member in range(len(controllers)):
        network = select_rows(controllers.arrays, member)
        if epoch_log.has_epoch_log(controllers, member):
            log = epoch_log.get_epoch_log(controllers, member)
        else:
            log = epoch_log.EpochLog(network.state, rng.integers(2**62, size=_RANDOM_INPUT_STEPS), seed >> 1)
        # Each update reads the result of the previous one, with the sensor nodes clamped.
        trajectory = epoch_log.replay_epoch(controllers, member, log, len(log.observations))
        states = np.vstack([log.initial_state, trajectory[:-1]])
        states[:, network.sensors] = log.observations[:, None] >> np.arange(len(network.sensors)) & 1
        coefficients.append(compute_derrida_coefficient(network.wiring, network.tables, states))
    return np.array(coefficients)


def _get_relevant_node_names(config: ControllerType, network: NetworkArrays) -> dict[int, str]:
    """Return the names, by index, of the nodes of `network` that can change and can affect an actuator."""
    names = BooleanNetwork(config, network).names
    return {node: names[node] for node in find_relevant_nodes(network, PRUNE_FROZEN_AND_IRRELEVANT).tolist()}
