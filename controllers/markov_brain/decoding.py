"""Decoding of a genome into a `BrainState`, with elimination of the gates that cannot affect an output.

A node set is a bitmask with one bit per hidden node, one bit for all outputs together, and no bit for inputs.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, jit_noinline, to_int
from brinkbot._simd.vectors import where
from brinkbot.controllers.markov_brain import genes
from brinkbot.controllers.markov_brain.gate_parameters import decode_parameters
from brinkbot.controllers.markov_brain.gates import MAX_MAGNITUDE, NO_NODE
from brinkbot.controllers.markov_brain.genes import GATE_TYPES, Genome
from brinkbot.controllers.markov_brain.update import BrainState
from brinkbot.core.rng import splitmix64

# Per gate type, the number of all gates, and then the number of live gates.
GATE_COUNT_NAMES = (*GATE_TYPES, *(f"{gate_type}_live" for gate_type in GATE_TYPES))
MAX_HIDDEN = 62  # A node set must fit a signed 64-bit integer.
_OUTPUT_BIT = 1 << MAX_HIDDEN
_UNASSIGNED = 255


class DecoderConfig(NamedTuple):
    """The settings that determine how genomes are decoded."""

    input_count: int
    output_count: int
    is_serial: bool
    is_direct: bool
    updates_per_step: int
    codon_table: np.ndarray  # See `genes.create_codon_table`
    address_table: np.ndarray  # See `create_address_table`


def create_address_table(input_count: int, output_count: int, hidden_count: int, readable_outputs: bool) -> np.ndarray:
    """Return a (2, 256) table that maps an address byte to a node: row 0 for gate inputs, row 1 for gate outputs.

    Row 0 includes the `output_count` output nodes only if `readable_outputs`. Row 1 omits the `input_count` inputs.
    """
    nodes = np.arange(input_count + output_count + hidden_count, dtype=np.uint8)
    readable = nodes if readable_outputs else np.delete(nodes, slice(input_count, input_count + output_count))
    return np.array([np.resize(readable, 256), np.resize(nodes[input_count:], 256)])


class DecoderScratch(NamedTuple):
    """The scratch arrays that `decode_genome` reuses between calls."""

    gene_starts: np.ndarray  # [gene]: its offset in the genome
    read_sets: np.ndarray  # [gene]: the node set that it reads
    write_sets: np.ndarray  # [gene]: the node set that it writes
    node_map: np.ndarray  # [node as addressed by genes]: its index in the brain, given the sensors and actuators


def allocate_decoder_scratch(node_count: int, gene_capacity: int) -> DecoderScratch:
    gene_starts, read_sets, write_sets = np.zeros((3, gene_capacity + 1), np.int64)
    return DecoderScratch(gene_starts, read_sets, write_sets, np.zeros(node_count, np.uint8))


@jit_noinline
def decode_genome(
    config: DecoderConfig, genome: Genome, scratch: DecoderScratch, brain: BrainState, gate_counts: np.ndarray
) -> int:
    """Write the live gates of `genome` to `brain`, and the counts named in `GATE_COUNT_NAMES` to `gate_counts`.

    Return a hash of the live gates. Brains with equal hashes are functionally equivalent.
    """
    gene_count = genes.find_genes(
        genome.sites, genome.length[0], config.codon_table, config.is_direct, scratch.gene_starts
    )
    _build_node_map(genome, scratch.node_map)
    live_nodes, written_nodes = _find_live_nodes(config, genome.sites, scratch, gene_count)
    status = brain.status[0]
    status.gate_count = status.is_stochastic = status.is_packed = 0
    for usage in brain.node_usage:
        usage.writer_count = usage.sum_bound = usage.reader_end = 0
    for index in range(len(GATE_COUNT_NAMES)):
        gate_counts[index] = 0
    digest = np.uint64(0)
    for index in range(gene_count):
        gene = genome.sites[scratch.gene_starts[index] :]
        gate_type = config.codon_table[gene[0]]
        gate_counts[gate_type] += 1
        if scratch.write_sets[index] & live_nodes:
            gate_counts[len(GATE_TYPES) + gate_type] += 1
            digest = splitmix64(digest ^ _append_gate(config, scratch.node_map, gene, live_nodes, written_nodes, brain))
    _schedule_node_writes(config, brain)
    return to_int(digest)


@jit_inline
def _build_node_map(genome: Genome, node_map: np.ndarray) -> None:
    """Fill `node_map` so that the sensor nodes of `genome` come first, then its actuator nodes, then all others."""
    for node in range(len(node_map)):
        node_map[node] = _UNASSIGNED
    for sensor, node in enumerate(genome.sensors):
        node_map[node] = sensor
    for actuator, node in enumerate(genome.actuators):
        node_map[node] = len(genome.sensors) + actuator
    next_hidden = len(genome.sensors) + len(genome.actuators)
    for node in range(len(node_map)):
        if node_map[node] == _UNASSIGNED:
            node_map[node] = next_hidden
            next_hidden += 1


@jit_inline
def _decode_input_node(config: DecoderConfig, node_map: np.ndarray, gene: np.ndarray, slot: int) -> int:
    return to_int(node_map[config.address_table[0, gene[genes.FIRST_INPUT_SITE + slot]]])


@jit_inline
def _decode_output_node(config: DecoderConfig, node_map: np.ndarray, gene: np.ndarray, slot: int) -> int:
    return to_int(node_map[config.address_table[1, gene[genes.FIRST_OUTPUT_SITE + slot]]])


@jit_inline
def _get_node_bit(config: DecoderConfig, node: int) -> int:
    """Return the bit that represents `node` in a node set, or 0 for an input node."""
    hidden_index = node - config.input_count - config.output_count
    return 1 << hidden_index if hidden_index >= 0 else _OUTPUT_BIT * (node >= config.input_count)


@jit_inline
def _find_live_nodes(
    config: DecoderConfig, sites: np.ndarray, scratch: DecoderScratch, gene_count: int
) -> tuple[int, int]:
    """Return two node sets for the `gene_count` genes in `sites`: the live nodes, and the nodes that any gate writes.

    A node is live if it can affect an output. Liveness is computed by fixed-point iteration.
    """
    written_nodes = 0
    for index in range(gene_count):
        gene = sites[scratch.gene_starts[index] :]
        input_count, output_count = genes.decode_arity(gene, config.codon_table[gene[0]])
        read_set = write_set = 0
        for slot in range(4):
            input_node = _decode_input_node(config, scratch.node_map, gene, slot)
            read_set |= _get_node_bit(config, input_node) * (slot < input_count)
            output_node = _decode_output_node(config, scratch.node_map, gene, slot)
            write_set |= _get_node_bit(config, output_node) * (slot < output_count)
        scratch.read_sets[index] = read_set
        scratch.write_sets[index] = write_set
        written_nodes |= write_set
    live_nodes = _OUTPUT_BIT
    previous_live_nodes = 0
    while live_nodes != previous_live_nodes:
        previous_live_nodes = live_nodes
        for index in range(gene_count):
            live_nodes |= scratch.read_sets[index] * (scratch.write_sets[index] & live_nodes != 0)
    return live_nodes, written_nodes


@jit_inline
def _append_gate(
    config: DecoderConfig,
    node_map: np.ndarray,
    gene: np.ndarray,
    live_nodes: int,
    written_nodes: int,
    brain: BrainState,
) -> np.uint64:
    """Decode `gene` into the next gate of `brain`, and return a hash of the gate's effective wiring and parameters."""
    status = brain.status[0]
    row_count, width = brain.nodes.shape
    sums_offset = len(brain.node_usage) * width
    discard_offset = (row_count - 2) * width
    zeros_offset = (row_count - 1) * width
    gate = brain.gates[status.gate_count]
    gate.gate_type = config.codon_table[gene[0]]
    gate.input_count, gate.output_count = genes.decode_arity(gene, gate.gate_type)
    status.gate_count += 1
    status.is_stochastic |= gate.gate_type == genes.PROBABILISTIC
    digest = np.uint64(gate.gate_type << 8 | gate.input_count << 4 | gate.output_count)
    for slot in range(4):
        node = _decode_input_node(config, node_map, gene, slot)
        is_used = slot < gate.input_count
        # In serial execution, a gate reads what earlier gates have accumulated in the same update.
        reads_sum = config.is_serial & (brain.node_usage[node].writer_count > 0)
        is_variable = is_used & (_get_node_bit(config, node) & ~written_nodes == 0)
        gate.input_offsets[slot] = where(is_used, node * width + sums_offset * reads_sum, zeros_offset)
        gate.input_nodes[slot] = where(is_variable, node, NO_NODE)
        brain.node_usage[node].reader_end = max(brain.node_usage[node].reader_end, status.gate_count * is_variable)
        digest = digest << np.uint64(8) | np.uint64(gate.input_nodes[slot])
    digest = splitmix64(digest)
    for slot in range(gate.output_count):
        node = _decode_output_node(config, node_map, gene, slot)
        is_live = _get_node_bit(config, node) & live_nodes != 0
        gate.sum_offsets[slot] = where(is_live, node * width + sums_offset, discard_offset)
        gate.output_nodes[slot] = where(is_live, node, NO_NODE)
        digest += np.uint64(gate.output_nodes[slot]) << np.uint64(8 * slot)
    digest = splitmix64(digest) + decode_parameters(gate, gene)
    _link_accumulators(gate, zeros_offset, brain)
    return digest


@jit_inline
def _link_accumulators(gate: Record, zeros_offset: int, brain: BrainState) -> None:
    """Set the addend and target of each output of `gate`, and record the output as a writer in `brain.node_usage`.

    A node's first writer adds to the row at `zeros_offset`, so that no update has to clear the accumulators.
    """
    has_unit_range = (gate.gate_type <= genes.PROBABILISTIC) | (gate.gate_type == genes.ANN)
    for slot in range(gate.output_count):
        gate.addend_offsets[slot] = zeros_offset
        gate.target_offsets[slot] = gate.sum_offsets[slot]
        if gate.output_nodes[slot] != NO_NODE:
            usage = brain.node_usage[gate.output_nodes[slot]]
            gate.addend_offsets[slot] = where(usage.writer_count > 0, to_int(gate.sum_offsets[slot]), zeros_offset)
            usage.writer_count += 1
            usage.last_writer_gate = brain.status[0].gate_count - 1
            usage.last_writer_slot = slot
            usage.sum_bound += 1 if has_unit_range else MAX_MAGNITUDE


@jit_inline
def _schedule_node_writes(config: DecoderConfig, brain: BrainState) -> None:
    """Make the last writer of each node of `brain` store directly to the node, or defer the store to the update's end.

    The store is deferred if the sum may need clamping, or if a later gate reads the old value. With several updates per
    step it is deferred for every node that is read, since their old values are needed to detect a fixed point.
    """
    status = brain.status[0]
    width = brain.nodes.shape[1]
    status.deferred_count = 0
    for node, usage in enumerate(brain.node_usage):
        if usage.writer_count:
            max_reader_end = (usage.last_writer_gate + 1) * (config.updates_per_step == 1)
            if usage.sum_bound > MAX_MAGNITUDE or usage.reader_end > max_reader_end:
                brain.deferred_offsets[status.deferred_count] = node * width
                status.deferred_count += 1
            else:
                brain.gates[usage.last_writer_gate].target_offsets[usage.last_writer_slot] = node * width
