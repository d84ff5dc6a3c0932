"""Evaluation of the gate types (Hintze, Schossau and Bohm, 2019, section 2.2.5), with one SIMD lane per episode.

`codegen` runs `evaluate_gp_gate` and `evaluate_neat_gate` symbolically. It replaces the globals `read_input`,
`write_output`, `clamp`, `where` and the elementary functions by name.
"""

from typing import NamedTuple, Protocol

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, jit_protocol
from brinkbot._simd.lookups import lookup_words
from brinkbot._simd.vector_math import cos, exp, log, sin, tanh
from brinkbot._simd.vectors import Vector, extract_lane, load_lanes, load_lanes_like, store_vector, to_floats, where

MAX_MAGNITUDE = 1000.0  # Gate outputs and node values are clamped to this, so that nothing overflows.
NO_NODE = 255
AGGREGATIONS = ("product", "sum", "max", "min", "mean")
ACTIVATIONS = (
    "identity", "abs", "clamp", "square", "cube", "exp", "gauss", "hat",
    "inverse", "log", "relu", "sigmoid", "sin", "softplus", "tanh",
)  # fmt: skip

# A decoded gate. Offsets index the flattened `BrainState.nodes`, and refer to a row's first episode.
GATE_DTYPE = np.dtype(
    [
        ("alias_table", np.uint32, 256),  # Probabilistic gate: [input pattern, output pattern]
        ("weights", np.float32, 16),  # ANN or user-defined gate: [input, output]
        ("packed_increments", np.uint32, 16),  # Packed brain: the state-word increment per table entry
        ("packed_input_masks", np.uint32, 4),  # Packed brain: the bit field of each input's node
        ("gate_type", np.int32),
        ("input_count", np.int32),
        ("output_count", np.int32),
        ("input_offsets", np.uint32, 4),
        ("sum_offsets", np.uint32, 4),  # The accumulator of each output's node
        ("addend_offsets", np.uint32, 4),  # The partial sum that each output is added to
        ("target_offsets", np.uint32, 4),  # The destination of that addition
        ("words", np.uint32, 4),  # One truth table per output, or the operation indices of a GP or NEAT gate
        ("input_nodes", np.uint8, 4),  # `NO_NODE` for an input that is always 0
        ("output_nodes", np.uint8, 4),  # `NO_NODE` for a discarded output
        ("padding", np.uint32, 3),  # Makes the record size a multiple of the cache line size
    ],
    align=True,
)


class LaneBlock(NamedTuple):
    """The consecutive episodes that one SIMD vector processes."""

    nodes: np.ndarray  # See `BrainState.nodes`
    first_episode: int
    lane_count: int
    zeros: Vector  # One zero word per lane, which also fixes the vector type at compile time


Float4 = tuple[float, float, float, float]


@jit_protocol
class CustomGate(Protocol):
    """A user-defined gate type, implemented as a named tuple. Its gene has the layout of an ANN gate."""

    def fire(self, inputs: Float4, weights: Float4) -> float:
        """Return one output from `inputs` and that output's `weights` in [−1, 1]. Both are 0 for unused inputs."""


class RealValuedGates(NamedTuple):
    """A marker that enables real-valued gates. `None` in its place, or as `custom`, omits their code from the JIT."""

    custom: CustomGate | None


@jit_inline
def clamp(values: Vector, limit: float) -> Vector:
    return min(max(values, -limit), limit)


@jit_inline
def read_input(gate: Record, block: LaneBlock, slot: int) -> Vector:
    return load_lanes_like(block.nodes, gate.input_offsets[slot] + block.first_episode, block.zeros)


@jit_inline
def write_output(gate: Record, block: LaneBlock, slot: int, values: Vector) -> None:
    """Add `values` to the partial sum of the node that output `slot` of `gate` writes."""
    partial_sum = load_lanes_like(block.nodes, gate.addend_offsets[slot] + block.first_episode, block.zeros)
    store_vector(block.nodes, gate.target_offsets[slot] + block.first_episode, partial_sum + values)


@jit_inline
def _compute_table_row(gate: Record, block: LaneBlock) -> Vector:
    """Return the binarised inputs of `gate` as a row index, with the first input as the least significant bit."""
    row = block.zeros
    for slot in range(4):  # An unused slot reads 0.
        row = row | where(read_input(gate, block, slot) > 0.0, 1 << slot, block.zeros)
    return row


@jit_inline
def lookup_truth_table(gate: Record, slot: int, row: Vector) -> Vector:
    """Return output `slot` of the deterministic `gate` for the input pattern `row`."""
    return gate.words[slot] >> row & 1


@jit_inline
def sample_output_pattern(gate: Record, row: Vector, random_bits: Vector) -> Vector:
    """Sample the output bits of the probabilistic `gate` for the input pattern `row`, by the alias method.

    The most significant of `random_bits` select a column, and the next 24 select between that column and its alias.
    """
    column = random_bits >> (32 - gate.output_count)
    fraction = (random_bits << gate.output_count) >> 8
    entry = lookup_words(gate.alias_table, 1 << gate.input_count + gate.output_count, row << gate.output_count | column)
    return where(fraction < entry >> 4, column, entry)


@jit_inline
def evaluate_deterministic_gate(gate: Record, block: LaneBlock) -> None:
    row = _compute_table_row(gate, block)
    for slot in range(4):  # Unlike a loop up to `output_count`, this unrolls into a few instructions.
        if slot < gate.output_count:
            write_output(gate, block, slot, to_floats(lookup_truth_table(gate, slot, row)))


@jit_inline
def evaluate_probabilistic_gate(gate: Record, block: LaneBlock, random_bits: Vector) -> None:
    pattern = sample_output_pattern(gate, _compute_table_row(gate, block), random_bits)
    for slot in range(4):
        if slot < gate.output_count:
            write_output(gate, block, slot, to_floats(pattern >> slot & 1))


@jit_inline
def evaluate_ann_gate(gate: Record, block: LaneBlock) -> None:
    # All inputs are read first, since in serial execution a gate may read a node that it writes.
    inputs = (
        read_input(gate, block, 0),
        read_input(gate, block, 1),
        read_input(gate, block, 2),
        read_input(gate, block, 3),
    )
    for slot in range(gate.output_count):
        write_output(gate, block, slot, _compute_neuron_output(inputs, _get_output_weights(gate, slot)))


@jit_inline
def evaluate_ann_single_episode(gate: Record, block: LaneBlock) -> None:
    """Evaluate the ANN `gate` for a `block` of one episode, with one SIMD lane per output."""
    nodes = block.nodes.flat
    offsets = gate.input_offsets
    weights = gate.weights
    rows = load_lanes(weights, 0, 4), load_lanes(weights, 4, 4), load_lanes(weights, 8, 4), load_lanes(weights, 12, 4)
    results = _compute_neuron_output((nodes[offsets[0]], nodes[offsets[1]], nodes[offsets[2]], nodes[offsets[3]]), rows)
    for slot in range(4):
        if slot < gate.output_count:
            write_output(gate, block, slot, extract_lane(results, slot))


@jit_inline
def _get_output_weights(gate: Record, slot: int) -> Float4:
    """Return the four input weights of output `slot` of `gate`."""
    return gate.weights[slot], gate.weights[4 + slot], gate.weights[8 + slot], gate.weights[12 + slot]


@jit_inline
def _compute_neuron_output(inputs: tuple[Vector, ...], weights: tuple[Vector, ...]) -> Vector:
    return tanh(inputs[0] * weights[0] + inputs[1] * weights[1] + inputs[2] * weights[2] + inputs[3] * weights[3])


@jit_inline
def evaluate_custom_gate(custom_gate: CustomGate, gate: Record, block: LaneBlock) -> None:
    """Call `custom_gate.fire` for each episode in `block` and each output of `gate`. A NaN result counts as 0."""
    nodes = block.nodes.flat
    offsets = gate.input_offsets
    for episode in range(block.first_episode, block.first_episode + block.lane_count):
        inputs = (
            nodes[offsets[0] + episode],
            nodes[offsets[1] + episode],
            nodes[offsets[2] + episode],
            nodes[offsets[3] + episode],
        )
        for slot in range(gate.output_count):
            result = np.float32(custom_gate.fire(inputs, _get_output_weights(gate, slot)))
            partial_sum = nodes[gate.addend_offsets[slot] + episode]
            nodes[gate.target_offsets[slot] + episode] = partial_sum + (
                0.0 if np.isnan(result) else clamp(result, MAX_MAGNITUDE)
            )


@jit_inline
def evaluate_gp_gate(gate: Record, block: LaneBlock) -> None:
    result = _apply_gp_operation(gate.words[0], read_input(gate, block, 0), read_input(gate, block, 1), gate.weights[0])
    write_output(gate, block, 0, clamp(result, MAX_MAGNITUDE))


@jit_inline
def _apply_gp_operation(operation: int, a: Vector, b: Vector, constant: np.float32) -> Vector:
    """Apply `GP_OPERATIONS[operation]` to `a` and `b`. Division by 0 yields 0."""
    if operation == 0:
        return a + constant  # `a` is 0, since the gate has no inputs.
    if operation == 1:
        return a + b
    if operation == 2:
        return a - b
    if operation == 3:
        return a * b
    if operation == 4:
        return where(b == 0.0, 0.0, a / b)
    if operation == 5:
        return sin(a)
    if operation == 6:
        return cos(a)
    return log(a) if operation == 7 else exp(a)


@jit_inline
def evaluate_neat_gate(gate: Record, block: LaneBlock) -> None:
    net_input = read_input(gate, block, 0) * gate.weights[0]
    if gate.input_count == 2:
        net_input = _apply_aggregation(gate.words[0], net_input, read_input(gate, block, 1) * gate.weights[1])
    result = _apply_activation(gate.words[1], clamp(net_input, MAX_MAGNITUDE))
    write_output(gate, block, 0, clamp(result, MAX_MAGNITUDE))


@jit_inline
def _apply_aggregation(aggregation: int, a: Vector, b: Vector) -> Vector:
    """Apply `AGGREGATIONS[aggregation]` to `a` and `b`."""
    if aggregation == 0:
        return a * b
    if aggregation == 1:
        return a + b
    if aggregation == 2:
        return max(a, b)
    return min(a, b) if aggregation == 3 else (a + b) * 0.5


@jit_inline
def _apply_activation(activation: int, x: Vector) -> Vector:
    """Apply `ACTIVATIONS[activation]` to `x`."""
    if activation == 0:
        return x
    if activation == 1:
        return abs(x)
    if activation == 2:
        return clamp(x, 1.0)
    if activation == 3:
        return x * x
    if activation == 4:
        return x * x * x
    if activation == 5:
        return exp(x)
    if activation == 6:  # Gaussian
        return exp(0.0 - x * x)
    if activation == 7:  # Hat
        return max(1.0 - abs(x), 0.0)
    if activation == 8:
        return where(x == 0.0, 0.0, 1.0 / x)
    if activation == 9:
        return log(x)
    if activation == 10:  # ReLU
        return max(x, 0.0)
    if activation == 11:  # Sigmoid
        return 1.0 / (1.0 + exp(0.0 - x))
    if activation == 12:
        return sin(x)
    return max(x, 0.0) + log(1.0 + exp(0.0 - abs(x))) if activation == 13 else tanh(x)  # 13 is softplus.
