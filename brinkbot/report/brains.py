"""Circuit diagrams of Markov Brains."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

import brinkbot
from brinkbot.controllers.diagram import MAX_DIAGRAM_NODES
from brinkbot.controllers.markov_brain.introspection import format_gate_labels
from brinkbot.report import layout, style
from brinkbot.report.cells import CellResults, rank_cells_by_task
from brinkbot.report.layout import PanelGrid
from brinkbot.report.options import wrap_figure
from brinkbot.report.recordings import (
    ChampionRecording,
    format_champion_title,
    get_shown_champion_index,
    load_recording,
)

_MAX_GATES = 60
_GATE_HALF_WIDTH = 0.45  # In data coordinates, where the two columns of nodes are at x = ±1


class _GateVertex(NamedTuple):
    """A gate of a `_CircuitGraph`, with the indices of the nodes that it reads and writes."""

    label: str
    gate_type: str
    input_nodes: list[int]
    output_nodes: list[int]


class _CircuitGraph(NamedTuple):
    """The contents of one panel of `circuit_figure`."""

    title: str
    node_names: list[str]  # Inputs, outputs, and then hidden nodes
    channel_count: int  # Inputs and outputs
    gates: list[_GateVertex]

    @property
    def read_nodes(self) -> list[int]:
        return sorted({node for gate in self.gates for node in gate.input_nodes})

    @property
    def written_nodes(self) -> list[int]:
        return sorted({node for gate in self.gates for node in gate.output_nodes})


@wrap_figure
def circuit_figure(results: brinkbot.Results) -> PanelGrid | None:
    """The gates that can affect an output, in the selected champion of each task's top-ranked Markov Brain cell.

    Gates read the nodes on the left and write those on the right. The next update reads the written hidden nodes.
    Gates have the same indices in ablations and in the player.
    """
    circuits = []
    for cells in rank_cells_by_task(results).values():
        brain_cells = [cell for cell in cells if results.has_series("gates.ann", cell.champions.index[0])]
        if brain_cells and (circuit := _load_circuit(brain_cells[0])):
            circuits.append(circuit)
    if not circuits:
        return None
    row_counts = [max(len(circuit.gates), len(circuit.read_nodes), len(circuit.written_nodes)) for circuit in circuits]
    titles = [circuit.title for circuit in circuits]
    panel_grid = layout.create_panels(titles, rows=[5 * count // 4 for count in row_counts])
    for axes, circuit in zip(panel_grid.axes, circuits, strict=False):
        _draw_circuit(axes, circuit)
    return panel_grid


def _load_circuit(cell: CellResults) -> _CircuitGraph | None:
    """Return the circuit of the selected champion of `cell`, without running any stored code.

    A brain with user-defined gates can't be decoded, so its circuit is extracted from the recording, if any.
    """
    champion_index = get_shown_champion_index(cell)
    try:
        brain: Any = cell.results.controller(champion_index)
    except brinkbot.InputError:
        recording = load_recording(cell)
        return _extract_circuit(recording) if recording else None
    circuit = brain.circuit()
    gates = [
        _GateVertex(label, gate["kind"], gate["reads"], gate["writes"])
        for label, gate in zip(format_gate_labels(circuit), circuit, strict=True)
    ]
    title = format_champion_title(cell, champion_index)
    if len(gates) > _MAX_GATES:
        title += f" (the first {_MAX_GATES} of {len(gates):,} gates)"
    channel_names = [name for names in brain.channels.names for name in names]
    hidden_names = [f"hidden_{node}" for node in range(brain.kind.hidden)]
    return _CircuitGraph(title, channel_names + hidden_names, len(channel_names), gates[:_MAX_GATES])


def _extract_circuit(recording: ChampionRecording) -> _CircuitGraph:
    """Return the circuit in the diagram of `recording`, whose gate labels have the form "INDEX: TYPE [OPERATION]"."""
    data = recording.unpack_data()
    diagram = data["diagrams"][0 if data["shared"] else recording.node_robots.index(recording.robot_index)]
    channel_names = data["input_names"] + data["output_names"]
    node_names = channel_names + diagram["nodes"]
    gates = []
    for vertex, label in enumerate(diagram["gates"], len(node_names)):
        input_nodes = [source for source, target, _ in diagram["arcs"] if target == vertex]
        output_nodes = [target for source, target, _ in diagram["arcs"] if source == vertex]
        gates.append(_GateVertex(label, label.split()[1], input_nodes, output_nodes))
    title = format_champion_title(recording.cell, recording.champion_index)
    if len(gates) == MAX_DIAGRAM_NODES:
        title += f" (the first {MAX_DIAGRAM_NODES} gates)"
    return _CircuitGraph(title, node_names, len(channel_names), gates)


def _compute_row_centers(row_count: int) -> np.ndarray:
    """Return the y coordinates of `row_count` evenly spaced rows, from 1 down to 0."""
    return 1 - (np.arange(row_count) + 0.5) / max(row_count, 1)


def _draw_circuit(axes: Axes, circuit: _CircuitGraph) -> None:
    gate_rows = list(zip(circuit.gates, _compute_row_centers(len(circuit.gates)), strict=True))
    for x, nodes in ((-1, circuit.read_nodes), (1, circuit.written_nodes)):
        y_by_node = dict(zip(nodes, _compute_row_centers(len(nodes)), strict=True))
        for node, y in y_by_node.items():
            axes.text(
                1.04 * x,
                y,
                layout.truncate_text(circuit.node_names[node], 14),
                ha="left" if x > 0 else "right",
                va="center",
                size="small",
                weight="bold" if node < circuit.channel_count else "normal",
            )
        for gate, y in gate_rows:
            connected_nodes = gate.input_nodes if x < 0 else gate.output_nodes
            wires = [[(x, y_by_node[node]), (x * _GATE_HALF_WIDTH, y), (0, y)] for node in connected_nodes]
            axes.add_collection(LineCollection(wires, color=style.GATE_COLORS[gate.gate_type], linewidth=0.6))
    for gate, y in gate_rows:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": style.GATE_COLORS[gate.gate_type]}
        axes.text(0, y, gate.label, ha="center", va="center", size="small", bbox=box)
    axes.set(xlim=(-1.9, 1.9), ylim=(0, 1))
    axes.axis("off")
