"""The structure of a controller as a directed graph, in one format for all controller types."""

from typing import NamedTuple

MAX_DIAGRAM_NODES = 40  # Excluding inputs, outputs and gates


class ControllerGraph(NamedTuple):
    """A graph whose vertices are indexed in the order inputs, outputs, `nodes`, `gates`."""

    title: str
    nodes: dict[str, int]  # By name, each node's index for `ControllerKind.get_node_values`
    gates: list[str]
    arcs: list[tuple[int, int, float]]  # Source vertex, target vertex, and weight (0 if unweighted)
