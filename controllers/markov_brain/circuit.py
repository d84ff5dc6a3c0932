"""The live gates of a decoded Markov Brain, with their wiring and parameters, as plain Python values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from brinkbot.controllers.markov_brain import gates, genes
from brinkbot.controllers.markov_brain.decoding import DecoderConfig
from brinkbot.controllers.markov_brain.update import BrainState


def describe_live_gates(
    config: DecoderConfig, brain: BrainState, all_genes: list[np.ndarray], node_map: np.ndarray
) -> list[dict[str, Any]]:
    """Return `MarkovBrain.circuit` for `brain`, which was decoded from the sites in `all_genes` with `node_map`."""
    live_gates = brain.gates[: brain.status[0]["gate_count"]]
    reads = [_get_node_indices(brain, gate["input_offsets"][: gate["input_count"]]) for gate in live_gates]
    live_nodes = set(range(config.input_count + config.output_count)).union(*reads)
    live_nodes -= set(range(config.input_count))  # A gate's output to a sensor's node is discarded.
    live_genes = _iter_live_genes(config, all_genes, node_map, live_nodes)
    return [
        {
            "kind": genes.GATE_TYPES[gate["gate_type"]],
            "operation": _format_operation(gate),
            "reads": input_nodes,
            "writes": _get_node_indices(brain, gate["sum_offsets"][: gate["output_count"]]),
            "table": _decode_table(gate, gene, is_live_output),
            "weights": _get_weights(gate),
            "constant": float(gate["weights"][0]) if not gate["input_count"] else None,
        }
        for gate, input_nodes, (gene, is_live_output) in zip(live_gates, reads, live_genes, strict=True)
    ]


def _get_node_indices(brain: BrainState, offsets: np.ndarray) -> list[int]:
    """Return the node of `brain` whose value or accumulator is at each of `offsets`, omitting discarded outputs."""
    row_count, width = brain.nodes.shape
    discard_row = row_count - 2
    return [row % len(brain.node_usage) for row in (offsets // width).tolist() if row != discard_row]


def _iter_live_genes(
    config: DecoderConfig, all_genes: list[np.ndarray], node_map: np.ndarray, live_nodes: set[int]
) -> Iterator[tuple[np.ndarray, list[bool]]]:
    """Yield each of `all_genes` that writes one of `live_nodes`, and whether each of its outputs does."""
    for gene in all_genes:
        _, output_count = genes.decode_arity(gene, config.codon_table[gene[0]])
        output_nodes = node_map[config.address_table[1, gene[genes.FIRST_OUTPUT_SITE :][:output_count]]]
        if any(is_live_output := [node in live_nodes for node in output_nodes.tolist()]):
            yield gene, is_live_output


def _decode_table(gate: np.void, gene: np.ndarray, is_live_output: list[bool]) -> list[list[Any]] | None:
    """Return the table of a logic `gate` for its live outputs, or None for another gate type.

    The table is read from `gene`, since `gate` lacks the rows of input patterns that cannot occur.
    """
    if gate["gate_type"] not in (genes.DETERMINISTIC, genes.PROBABILISTIC):
        return None
    row_count, column_count, stride = genes.get_parameter_layout(
        gate["gate_type"], int(gate["input_count"]), len(is_live_output)
    )
    sites = gene[genes.FIRST_PARAMETER_SITE :][: row_count * stride].reshape(row_count, stride)[:, :column_count]
    if gate["gate_type"] == genes.DETERMINISTIC:
        return (sites[:, is_live_output] & 1).tolist()
    weights = np.where(sites.any(axis=1, keepdims=True), sites, 1)
    # With an axis per output, the last axis is the least significant bit.
    discarded_axes = tuple(-1 - slot for slot, is_live in enumerate(is_live_output) if not is_live)
    weights = weights.reshape(row_count, *[2] * len(is_live_output)).sum(axis=discarded_axes).reshape(row_count, -1)
    return (weights / weights.sum(axis=1, keepdims=True)).tolist()


def _get_weights(gate: np.void) -> list[list[float]] | None:
    """Return the weights [input, output] of a NEAT, ANN or user-defined `gate`, or None for another gate type."""
    if gate["gate_type"] < genes.NEAT:
        return None
    matrix = gate["weights"].reshape(-1, 1 if gate["gate_type"] == genes.NEAT else 4)
    return matrix[: gate["input_count"], : gate["output_count"]].tolist()


def _format_operation(gate: np.void) -> str:
    """Return the name of the operation of a GP or NEAT `gate`, or "" for another gate type."""
    words = gate["words"].tolist()
    if gate["gate_type"] == genes.GP:
        return genes.GP_OPERATIONS[words[0]]
    if gate["gate_type"] == genes.NEAT:
        activation = gates.ACTIVATIONS[words[1]]
        return f"{activation} of {gates.AGGREGATIONS[words[0]]}" if gate["input_count"] > 1 else activation
    return ""
