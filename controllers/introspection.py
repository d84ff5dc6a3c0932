"""Diagrams, node values and measures of controllers, for results and reports."""

from typing import Any

import numpy as np

from brinkbot.controllers.batch import Arrays, Controllers, ControllerType
from brinkbot.controllers.diagram import MAX_DIAGRAM_NODES, ControllerGraph


class IntrospectionMixin:
    """The default introspection of a `ControllerKind`, which shows each element of `memory` as a node."""

    def create_diagram(self: ControllerType, arrays: Arrays) -> ControllerGraph:
        """Return the graph that the report's player draws for the controller defined by `arrays`."""
        title = "Memory"
        if self.memory_size > MAX_DIAGRAM_NODES:
            title += f": the first {MAX_DIAGRAM_NODES} of {self.memory_size:,}"
        nodes = {f"memory_{index}": index for index in range(min(self.memory_size, MAX_DIAGRAM_NODES))}
        return ControllerGraph(title, nodes, gates=[], arcs=[])

    def prepare_state_recording(self: ControllerType, arrays: Arrays) -> tuple[ControllerType, dict[str, int]]:
        """Return a type whose policies compute every hidden node of `arrays`, and the nodes' indices by name.

        The indices are those of the returned type's `get_node_values`.
        """
        return self, {f"memory_{index}": index for index in range(self.memory_size)}

    def get_node_values(self, policy: Any, node_indices: np.ndarray) -> np.ndarray:
        """Return the values in `policy` of `node_indices` [episode, node], which come from `ControllerGraph.nodes`."""
        return np.take_along_axis(policy.memory[: len(node_indices)], node_indices, axis=1)

    def compute_measures(self, controllers: Controllers, seed: int) -> dict[str, np.ndarray]:
        """Return additional result columns for `controllers`, the champions of an adaptation, by column name."""
        return {}
