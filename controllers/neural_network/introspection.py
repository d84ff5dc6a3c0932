"""Ablations and diagrams of neural networks."""

from collections.abc import Iterator

from brinkbot.controllers.batch import ControllerType
from brinkbot.controllers.controller import Controller
from brinkbot.controllers.diagram import MAX_DIAGRAM_NODES, ControllerGraph
from brinkbot.controllers.neural_network.policy import NeuralNetwork


def generate_ablations(config: ControllerType, network: NeuralNetwork) -> Iterator[tuple[str, str, Controller]]:
    """Yield a copy of `network` per hidden unit, in which a zero bias and zero input weights hold that unit at 0."""
    for unit in range(config.hidden):
        ablated = network._replace(parameters=network.parameters.copy())
        config.get_layer_weights(ablated)[0][:, unit] = 0
        yield "node", f"hidden_{unit}", Controller(config, ablated)


def create_diagram(config: ControllerType, network: NeuralNetwork) -> ControllerGraph:
    """Return the graph of `network`, without the weights that round to 0.00. Node indices refer to `memory`."""
    input_count = config.channels.inputs
    input_vertices = range(input_count)
    output_vertices = range(input_count, input_count + config.channels.outputs)
    hidden_vertices = range(output_vertices.stop, output_vertices.stop + min(config.hidden, MAX_DIAGRAM_NODES))
    first_layer_vertices = hidden_vertices or output_vertices
    layer_vertices = [
        ([*input_vertices, *first_layer_vertices], first_layer_vertices),
        (hidden_vertices, output_vertices),
    ]
    arcs = [
        (source, target, round(weight, 2))
        for layer, (sources, targets) in zip(config.get_layer_weights(network), layer_vertices, strict=False)
        for source, row in zip(sources, layer[config.unit_biases :].tolist(), strict=False)
        for target, weight in zip(targets, row, strict=False)
        if round(weight, 2)
    ]
    title = f"Hidden units: {config.hidden}"
    if config.hidden > MAX_DIAGRAM_NODES:
        title += f"; {MAX_DIAGRAM_NODES} are shown"
    nodes = {f"hidden_{unit}": input_count + unit for unit in range(len(hidden_vertices))}
    return ControllerGraph(title, nodes, gates=[], arcs=arcs)
