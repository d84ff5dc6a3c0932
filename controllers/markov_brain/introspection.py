"""Ablations and circuit diagrams of a Markov Brain's live gates."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from brinkbot.controllers.diagram import MAX_DIAGRAM_NODES, ControllerGraph
from brinkbot.controllers.markov_brain import genes
from brinkbot.controllers.markov_brain.controller import MarkovBrain
from brinkbot.controllers.markov_brain.genes import GENE_LENGTH, Genome


def iter_gate_ablations(controller_type: Any, genome: Genome) -> Iterator[tuple[str, str, MarkovBrain]]:
    """Yield `"gate"`, the gate's label and a brain without that gate, for each live gate of `genome`.

    Genes may overlap, so `genome` is first converted to the direct encoding.
    """
    circuit = MarkovBrain(controller_type, genome).circuit()
    labels = iter(format_gate_labels(circuit))
    direct_type = controller_type.replace(encoding="direct")
    config = controller_type.decoder_config
    gene_starts = np.zeros(genome.length[0] + 1, np.int64)
    gene_count = genes.find_genes(genome.sites, genome.length[0], config.codon_table, config.is_direct, gene_starts)
    gene_rows = genome.sites[gene_starts[:gene_count, None] + np.arange(GENE_LENGTH)]
    for index in range(gene_count):
        sites = np.append(np.delete(gene_rows, index, axis=0), np.zeros(GENE_LENGTH, np.uint8))
        brain = MarkovBrain(direct_type, genome._replace(sites=sites, length=np.array([len(sites) - GENE_LENGTH])))
        if len(brain.circuit()) < len(circuit):
            yield "gate", next(labels), brain


def create_circuit_diagram(controller_type: Any, genome: Genome) -> ControllerGraph:
    """Return the diagram of the live gates of `genome`, in which each hidden node's label maps to its node index."""
    circuit = MarkovBrain(controller_type, genome).circuit()
    first_hidden = controller_type.channels.inputs + controller_type.channels.outputs
    gates = circuit[:MAX_DIAGRAM_NODES]
    hidden_nodes = sorted({node for gate in gates for node in gate["reads"] + gate["writes"] if node >= first_hidden})
    node_vertices = {node: vertex for vertex, node in enumerate([*range(first_hidden), *hidden_nodes])}
    edges = set()
    for gate_vertex, gate in enumerate(gates, len(node_vertices)):
        edges |= {(node_vertices[node], gate_vertex, 0.0) for node in gate["reads"]}
        edges |= {(gate_vertex, node_vertices[node], 0.0) for node in gate["writes"]}
    title = f"Gates that can affect an output: {len(circuit)}"
    if len(gates) < len(circuit):
        title += f"; {len(gates)} are shown"
    labelled_nodes = {f"hidden_{node - first_hidden}": node for node in hidden_nodes}
    return ControllerGraph(title, labelled_nodes, format_gate_labels(gates), sorted(edges))


def format_gate_labels(circuit: list[dict[str, Any]]) -> list[str]:
    """Return "INDEX: TYPE [OPERATION]" for each gate in `circuit`."""
    return [f"{index}: {gate['kind']} {gate['operation']}".strip() for index, gate in enumerate(circuit)]
