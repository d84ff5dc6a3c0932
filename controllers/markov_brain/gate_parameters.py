"""Decoding of a gate's parameters from its gene: truth tables, alias tables, weights and operation indices."""

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline
from brinkbot._simd.vectors import count_trailing_zeros
from brinkbot.controllers.markov_brain.gates import ACTIVATIONS, AGGREGATIONS, NO_NODE
from brinkbot.controllers.markov_brain.genes import (
    ANN,
    DETERMINISTIC,
    FIRST_PARAMETER_SITE,
    GP,
    GP_OPERATIONS,
    NEAT,
    PROBABILISTIC,
    decode_weight,
    get_parameter_layout,
)
from brinkbot.core.rng import splitmix64

_MAX_NEAT_WEIGHT = 2.0
_INPUT_ROW_MASKS = (0xAAAA, 0xCCCC, 0xF0F0, 0xFF00)  # [input]: one bit for each table row in which that input is 1.
_FNV_PRIME = 0x100000001B3


@jit_inline
def decode_parameters(gate: Record, gene: np.ndarray) -> np.uint64:
    """Write the parameters of `gene` to `gate`, and return a hash of the parameters that can affect the outputs."""
    sites = gene[FIRST_PARAMETER_SITE:]
    gate_type = gate.gate_type
    row_count, column_count, stride = get_parameter_layout(gate_type, gate.input_count, gate.output_count)
    if gate_type == DETERMINISTIC or gate_type >= ANN:
        return _decode_independent_outputs(gate, sites)
    digest = np.uint64(0)
    reachable_rows = _find_reachable_rows(gate)
    for row in range(row_count):
        if not reachable_rows >> row & 1:
            continue
        for column in range(column_count):
            digest = digest * np.uint64(_FNV_PRIME) + np.uint64(sites[row * stride + column])
        digest = splitmix64(digest)
        if gate_type == PROBABILISTIC:
            _build_alias_table(
                sites[row * stride : row * stride + column_count], gate.alias_table[row * column_count :]
            )
    if gate_type == GP:
        gate.words[0] = sites[0] % len(GP_OPERATIONS)
        gate.weights[0] = decode_weight(sites[1])
    elif gate_type == NEAT:
        gate.words[0] = sites[0] % len(AGGREGATIONS)
        gate.words[1] = sites[1] % len(ACTIVATIONS)
        gate.weights[0] = _MAX_NEAT_WEIGHT * decode_weight(sites[2])
        gate.weights[1] = _MAX_NEAT_WEIGHT * decode_weight(sites[3])
    return digest


@jit_inline
def _find_reachable_rows(gate: Record) -> int:
    """Return a bitmask of the input patterns that `gate` can receive.

    An input without a node is always 0, and two inputs that read the same offset are always equal.
    """
    rows = 0xFFFF
    for slot in range(4):
        rows &= ~(_INPUT_ROW_MASKS[slot] * (gate.input_nodes[slot] == NO_NODE))
        for other in range(slot):
            differing_rows = _INPUT_ROW_MASKS[slot] ^ _INPUT_ROW_MASKS[other]
            rows &= ~(differing_rows * (gate.input_offsets[slot] == gate.input_offsets[other]))
    return rows


@jit_inline
def _decode_independent_outputs(gate: Record, sites: np.ndarray) -> np.uint64:
    """Decode a truth table or weight vector per output of `gate` from `sites`, and return their hash.

    Outputs without a node are removed, which is valid because the outputs are computed independently.
    """
    digest = np.uint64(0)
    live_count = 0
    for output in range(gate.output_count):
        if gate.output_nodes[output] != NO_NODE:
            word = 0
            if gate.gate_type == DETERMINISTIC:
                for row in range(16):
                    word |= (sites[4 * row + output] & 1) << row
                word &= _find_reachable_rows(gate)
            else:
                for slot in range(4):
                    site = sites[4 * output + slot]
                    gate.weights[4 * slot + live_count] = decode_weight(site) * (slot < gate.input_count)
                    word = word << 8 | site * (gate.input_nodes[slot] != NO_NODE)
            gate.sum_offsets[live_count] = gate.sum_offsets[output]
            gate.output_nodes[live_count] = gate.output_nodes[output]
            gate.words[live_count] = word
            digest = splitmix64(digest + np.uint64(word))
            live_count += 1
    gate.output_count = live_count
    return digest


@jit_inline
def _build_alias_table(weights: np.ndarray, table: np.ndarray) -> None:
    """Write to `table` the entries of Walker's alias method for sampling in proportion to `weights`.

    An entry is `threshold << 4 | alias`, where `threshold` is the probability of keeping the sampled column, in units
    of 2**-24. If all `weights` are 0, the distribution is uniform.
    """
    column_count = len(weights)
    total = 0
    for weight in weights:
        total += weight
    underfull = 0  # Bitmask of columns
    for column in range(column_count):
        table[column] = weights[column] * column_count  # Until it is final, an entry is a mass, with mean `total`.
        underfull |= (table[column] < total) << column
    overfull = underfull ^ ((1 << column_count) - 1)
    scale = 2**24 / max(total, 1)
    while underfull:
        small, large = count_trailing_zeros(underfull), count_trailing_zeros(overfull)
        table[large] -= total - table[small]
        table[small] = int(table[small] * scale + 0.5) << 4 | large
        newly_underfull = (table[large] < total) << large
        underfull = underfull & (underfull - 1) | newly_underfull
        overfull = overfull ^ newly_underfull
    while overfull:  # Each remaining column is its own alias.
        table[count_trailing_zeros(overfull)] = count_trailing_zeros(overfull)
        overfull &= overfull - 1
