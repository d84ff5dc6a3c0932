"""Translation of a Markov Brain's live gates, in evaluation order, into a `Description` for C and Lua export.

The strings passed to `Array`, `Index` and `Term.named` are identifiers in the exported code.
"""

import functools
import operator
from typing import Any

import numpy as np

from brinkbot._jit.decorators import Record
from brinkbot.controllers.export import maths
from brinkbot.controllers.export.description import KEY, OUTPUTS, Block, Description, input_term, output_term
from brinkbot.controllers.export.terms import Array, Index, Term, Type, as_term, from_bits, where
from brinkbot.controllers.markov_brain import gates, genes
from brinkbot.controllers.markov_brain.update import BrainState
from brinkbot.core.channels import Channels
from brinkbot.core.errors import InputError
from brinkbot.core.rng import COUNTER_INCREMENT

_ASCII_OPERATORS = str.maketrans({"−": "-", "×": "x", "÷": "/"})
# These copies of the gate functions take a list of input terms as their `block`, and append their output term to it.
_SYMBOLIC_GATES = maths.on_terms(
    gates,
    read_input=lambda gate, terms, slot: terms[slot] if slot < gate.input_count else as_term(0.0),
    write_output=lambda gate, terms, slot, term: terms.append(term),
    clamp=maths.clamp,
    **maths.ELEMENTARY,
)


def build_brain_description(brain: BrainState, circuit: list[dict[str, Any]], channels: Channels) -> Description:
    """Return the description of a single-episode `brain`, whose live gates are listed in `circuit`.

    The exported code keeps the node indices of `brain`: inputs, outputs, hidden.
    """
    if any(gate["kind"] == "custom" for gate in circuit):
        raise InputError("cannot export a brain with a user-defined gate: only the five built-in gate types export")
    input_names, output_names = channels.names
    node_count = len(brain.node_usage)
    hidden_count = node_count - len(input_names) - len(output_names)
    node_names = [*input_names, *output_names, *(f"hidden_{index}" for index in range(hidden_count))]
    nodes = Array("nodes", np.zeros(node_count))
    used_inputs = sorted({node for gate in circuit for node in gate["reads"] if node < len(input_names)})
    update_blocks = _create_update_blocks(brain, circuit, nodes, node_names)
    input_blocks = [Block(node_names[node], [(nodes[node], input_term(channels, node))]) for node in used_inputs]
    output_blocks = [
        Block(name, [(OUTPUTS[channel], output_term(channels, nodes[len(input_names) + channel]))])
        for channel, name in enumerate(output_names)
    ]
    title = f"A Markov Brain with {len(circuit)} live gates"
    return Description(title, channels, input_blocks, update_blocks, output_blocks)


def _create_update_blocks(
    brain: BrainState, circuit: list[dict[str, Any]], nodes: Array, node_names: list[str]
) -> list[Block]:
    """Return one block per gate in `circuit`, followed by the blocks that move the sums to `nodes`."""
    node_count = len(node_names)
    live_gates = brain.gates[: len(circuit)].view(np.recarray)
    written_nodes = np.flatnonzero(brain.node_usage["writer_count"]).tolist()
    sums = Array("sums", np.zeros(len(written_nodes)))
    alias_tables = [_get_alias_table(gate) for gate in live_gates]
    alias_entries = Array("lots", np.concatenate([np.zeros(0, np.uint32), *alias_tables]), constant=True)

    def get_term_at_offset(offset: int) -> Term:
        """Return the node or the accumulator at `offset` in `brain.nodes`."""
        return nodes[offset] if offset < node_count else sums[written_nodes.index(offset - node_count)]

    blocks = []
    table_offset = 0
    for gate, gate_info, alias_table in zip(live_gates, circuit, alias_tables, strict=True):
        inputs = [get_term_at_offset(offset) for offset in gate.input_offsets[: gate.input_count]]
        outputs = _create_output_terms(gate, inputs, alias_entries, table_offset)
        rng_assignments = [(KEY[0], KEY[0] + COUNTER_INCREMENT)] if alias_table.size else []
        sum_assignments = [
            (get_term_at_offset(offset), get_term_at_offset(offset) + output)
            for offset, output in zip(gate.sum_offsets, outputs, strict=False)
            if offset < 2 * node_count  # Skip discarded outputs.
        ]
        blocks.append(Block(_format_gate_comment(gate_info, node_names), rng_assignments + sum_assignments))
        table_offset += len(alias_table)
    node_assignments = [
        (nodes[node], maths.clamp(get_term_at_offset(node_count + node), gates.MAX_MAGNITUDE)) for node in written_nodes
    ]
    sum_index = Index("place", len(written_nodes))
    return [
        *blocks,
        Block("Copy the clamped sums to the nodes.", node_assignments),
        Block("Clear the sums for the next update.", [(sums[sum_index], 0.0)], [sum_index]),
    ]


def _format_gate_comment(gate_info: dict[str, Any], node_names: list[str]) -> str:
    inputs = ", ".join(node_names[node] for node in gate_info["reads"])
    outputs = ", ".join(node_names[node] for node in gate_info["writes"])
    operation = f" ({gate_info['operation'].translate(_ASCII_OPERATORS)})" if gate_info["operation"] else ""
    return f"{gate_info['kind']} gate{operation}: {inputs or 'nothing'} -> {outputs}"


def _get_alias_table(gate: Record) -> np.ndarray:
    """Return the used alias table entries of `gate` in row-major order, or none if `gate` is not probabilistic."""
    row_count = 1 << gate.input_count if gate.gate_type == genes.PROBABILISTIC else 0
    return gate.alias_table[: row_count << gate.output_count]


def _create_output_terms(gate: Record, inputs: list[Term], alias_entries: Array, table_offset: int) -> list[Term]:
    """Return one term per output of `gate`, whose alias table starts at `table_offset` in `alias_entries`.

    The first term depends on all `inputs`, so a serial brain reads them before it writes any output.
    """
    slots = range(gate.output_count)
    if gate.gate_type in (genes.GP, genes.NEAT):
        evaluate_gate = (
            _SYMBOLIC_GATES.evaluate_gp_gate if gate.gate_type == genes.GP else _SYMBOLIC_GATES.evaluate_neat_gate
        )
        evaluate_gate(gate, inputs)
        return inputs[-1:]
    if gate.gate_type == genes.ANN:
        weighted_inputs = (map(operator.mul, inputs, gate.weights[slot::4], strict=False) for slot in slots)
        return [maths.tanh(functools.reduce(operator.add, products)) for products in weighted_inputs]
    row = from_bits([where(value > 0.0, 1, 0) for value in inputs]).named("row")
    if gate.gate_type == genes.DETERMINISTIC:
        return [_convert_to_float(as_term(gate.words[slot], Type.WORD) >> row & 1) for slot in slots]
    # The same computation as `gates.sample_output_pattern`.
    random_bits = maths.random_word(KEY[0]).named("bits")
    column = (random_bits >> (32 - gate.output_count)).named("drawn")
    entry = alias_entries[table_offset + (row << gate.output_count) + column].named("lot")
    pattern = where((random_bits << gate.output_count) >> 8 < entry >> 4, column, entry).named("pattern")
    return [_convert_to_float(pattern >> slot & 1) for slot in slots]


def _convert_to_float(bit: Term) -> Term:
    return where(bit == 1, 1.0, 0.0)
