"""A fast path for brains of only logic gates, which packs all the nodes of an episode into one 32-bit word.

A node's value is the number of gate outputs that wrote 1 to it, and is stored in a bit field of minimal width. An input
node has one bit. A gate thus updates all its output nodes with one addition, and the state stays in CPU registers.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit_inline, to_index
from brinkbot._simd.lookups import lookup_words
from brinkbot._simd.vectors import (
    Vector,
    allocate_aligned,
    create_zero_vector,
    extract_lane,
    load_lanes_like,
    movemask,
    store_vector,
    to_floats,
    where,
)
from brinkbot.controllers.markov_brain import gates, genes
from brinkbot.controllers.markov_brain.gates import NO_NODE
from brinkbot.controllers.markov_brain.update import BrainState
from brinkbot.core.rng import COUNTER_INCREMENT, hash_counters

# With at most this many inputs, unread inputs have a bit field too, so that the inputs are a word's lowest bits.
MAX_BITMASK_INPUTS = 8
MAX_BITMASK_OUTPUTS = 3
_WORD_BITS = 32
_TABLE_INDICES = np.arange(16, dtype=np.uint32)
_BIT_FIELD_DTYPE = np.dtype([("mask", np.uint32), ("shift", np.uint32)])
_COUNTS_DTYPE = np.dtype(
    [
        ("used_input_count", np.int64),  # Entries of `used_inputs` in use
        ("input_count", np.int64),
        ("output_count", np.int64),
        ("gate_count", np.int64),  # Entries of `gate_indices` in use
    ]
)


class PackedBrainState(NamedTuple):
    """The bit layout and the state words of a packed brain."""

    words: np.ndarray  # [episode]: the output and hidden nodes
    bit_fields: np.ndarray  # [node] of `_BIT_FIELD_DTYPE`
    used_inputs: np.ndarray  # The input nodes that any gate reads
    gate_indices: np.ndarray  # The gates that remain after merging
    counts: np.ndarray  # [1] of `_COUNTS_DTYPE`
    scratch_masks: np.ndarray  # [8]: the input masks of two gates that are being merged


def allocate_packed_state(brain: BrainState) -> PackedBrainState:
    return PackedBrainState(
        words=allocate_aligned(brain.rng_keys.shape, np.uint32),
        bit_fields=np.zeros(NO_NODE + 1, _BIT_FIELD_DTYPE),
        used_inputs=np.zeros(NO_NODE, np.uint32),
        gate_indices=np.zeros(len(brain.gates), np.uint32),
        counts=np.zeros(1, _COUNTS_DTYPE),
        scratch_masks=np.zeros(8, np.uint32),
    )


@jit_inline
def pack_brain(brain: BrainState, packed_state: PackedBrainState | None, input_count: int, output_count: int) -> None:
    """Initialise `packed_state` for a `brain` that was just reset, and set `is_packed` if its nodes fit one word."""
    if packed_state is None:
        return
    brain.status[0].is_packed = _assign_bit_fields(brain, packed_state, input_count, output_count) <= _WORD_BITS
    counts = packed_state.counts[0]
    counts.gate_count = 0
    for index in range(brain.status[0].gate_count * brain.status[0].is_packed):
        _build_increment_table(brain.gates[index], packed_state.bit_fields)
        for earlier_index in packed_state.gate_indices[: counts.gate_count]:
            if _try_merge_gates(brain.gates[index], brain.gates[earlier_index], packed_state.scratch_masks):
                break
        else:
            packed_state.gate_indices[counts.gate_count] = index
            counts.gate_count += 1
    for episode in range(len(packed_state.words)):
        packed_state.words[episode] = 0


@jit_inline
def _assign_bit_fields(brain: BrainState, packed_state: PackedBrainState, input_count: int, output_count: int) -> int:
    """Assign a bit field to each node of `brain` that is in use, and return the total number of bits."""
    counts = packed_state.counts[0]
    counts.used_input_count = 0
    counts.input_count = input_count
    counts.output_count = output_count
    total_bits = 0
    for node, usage in enumerate(brain.node_usage):
        is_used_input = (node < input_count) & (usage.reader_end > 0)
        max_value = usage.writer_count + (is_used_input | (node < input_count <= MAX_BITMASK_INPUTS))
        bit_count = 0
        while max_value >> bit_count:
            bit_count += 1
        bit_field = packed_state.bit_fields[node]
        bit_field.shift = total_bits % _WORD_BITS
        bit_field.mask = (1 << bit_count) - 1 << bit_field.shift
        total_bits += bit_count
        packed_state.used_inputs[counts.used_input_count] = node
        counts.used_input_count += is_used_input
    return total_bits


@jit_inline
def _build_increment_table(gate: Record, bit_fields: np.ndarray) -> None:
    """Tabulate the state-word increments of `gate`: per input pattern or, for a probabilistic gate, output pattern."""
    indices = load_lanes_like(_TABLE_INDICES, 0, create_zero_vector(16))
    increments = create_zero_vector(16)
    for slot in range(gate.output_count):
        if gate.gate_type == genes.DETERMINISTIC:
            bits = gates.lookup_truth_table(gate, slot, indices)
        else:
            bits = indices >> slot & 1
        bit_field = bit_fields[gate.output_nodes[slot]]
        increments = increments + (bits << bit_field.shift & bit_field.mask)
    store_vector(gate.packed_increments, 0, increments)
    for slot in range(4):
        gate.packed_input_masks[slot] = bit_fields[gate.input_nodes[slot]].mask


@jit_inline
def _try_merge_gates(gate: Record, target: Record, masks: np.ndarray) -> bool:
    """Merge `gate` into `target` if both are deterministic and together read at most 4 nodes. Return True if merged."""
    if gate.gate_type != genes.DETERMINISTIC or target.gate_type != genes.DETERMINISTIC:
        return False
    input_count = union_mask = 0
    for slot in range(8):
        masks[input_count] = mask = (gate if slot < 4 else target).packed_input_masks[slot & 3] & ~union_mask
        input_count += mask != 0
        union_mask |= mask
    if input_count > 4:
        return False
    zeros = words = create_zero_vector(16)
    for slot in range(input_count):  # Build one state word for each row of the merged table.
        words = words | where(load_lanes_like(_TABLE_INDICES, 0, zeros) >> slot & 1 == 0, zeros, masks[slot])
    gate_increments = lookup_words(gate.packed_increments, 16, _compute_table_row(gate, words, zeros))
    target_increments = lookup_words(target.packed_increments, 16, _compute_table_row(target, words, zeros))
    store_vector(target.packed_increments, 0, gate_increments + target_increments)
    for slot in range(4):
        target.packed_input_masks[slot] = masks[slot] * (slot < input_count)
    return True


@jit_inline
def try_update_packed_brain(
    brain: BrainState,
    packed_state: PackedBrainState | None,
    width: int,
    lane_count: int,
    zeros: Vector,
    update_count: int,
) -> bool:
    """If `brain` is packed, run `update_count` updates on `width` episodes, `lane_count` at a time, and return True."""
    if packed_state is None:
        return False
    status = brain.status[0]
    counts = packed_state.counts[0]
    if not status.is_packed:
        return False
    rng_counter = status.rng_counter
    for first_episode in range(0, width, lane_count):
        word = load_lanes_like(packed_state.words, first_episode, zeros)
        input_bits = zeros
        rng_counter = status.rng_counter
        for index in range(counts.used_input_count):
            node = packed_state.used_inputs[index]
            is_set = load_lanes_like(brain.nodes, node * width + first_episode, zeros) > 0.0
            input_bits = input_bits | where(is_set, packed_state.bit_fields[node].mask, zeros)
        for _ in range(update_count):
            previous_word = word
            word, rng_counter = _compute_next_word(
                brain, packed_state, previous_word | input_bits, first_episode, rng_counter, zeros
            )
            if update_count == 1 or not (status.is_stochastic or movemask(word ^ previous_word > 0)):
                break  # The state is a fixed point.
        store_vector(packed_state.words, first_episode, word)
        for node in range(counts.input_count, counts.input_count + counts.output_count):
            bit_field = packed_state.bit_fields[np.uint32(node)]
            store_vector(
                brain.nodes, node * width + first_episode, to_floats((word & bit_field.mask) >> bit_field.shift)
            )
    status.rng_counter = rng_counter
    return True


@jit_inline
def update_from_bitmask(brain: BrainState, packed_state: PackedBrainState, input_bits: int) -> int:
    """Update the single episode of a packed `brain` once with `input_bits`, and return its outputs as a bitmask.

    `brain` has at most `MAX_BITMASK_INPUTS` inputs and `MAX_BITMASK_OUTPUTS` outputs.
    """
    status = brain.status[0]
    word = load_lanes_like(packed_state.words, 0, create_zero_vector(1))
    word, status.rng_counter = _compute_next_word(
        brain, packed_state, word | input_bits, 0, status.rng_counter, create_zero_vector(1)
    )
    store_vector(packed_state.words, 0, word)
    output_bits = 0
    first_output = to_index(packed_state.counts[0].input_count)
    for channel in range(MAX_BITMASK_OUTPUTS):
        output_bits |= (extract_lane(word, 0) & packed_state.bit_fields[first_output:][channel].mask != 0) << channel
    return output_bits


@jit_inline
def _compute_next_word(
    brain: BrainState, packed_state: PackedBrainState, word: Vector, first_episode: int, rng_counter: int, zeros: Vector
) -> tuple[Vector, int]:
    """Return the successor of the state `word`, whose lanes start at `first_episode`, and the new `rng_counter`."""
    next_word = zeros
    for index in range(packed_state.counts[0].gate_count):
        gate = brain.gates[packed_state.gate_indices[index]]
        entry = _compute_table_row(gate, word, zeros)
        if gate.gate_type == genes.PROBABILISTIC:
            rng_counter += 1
            rng_keys = load_lanes_like(brain.rng_keys, first_episode, zeros)
            entry = (
                gates.sample_output_pattern(gate, entry, hash_counters(rng_keys + rng_counter * COUNTER_INCREMENT)) & 15
            )
        next_word = next_word + lookup_words(gate.packed_increments, 16, entry)
    return next_word, rng_counter


@jit_inline
def _compute_table_row(gate: Record, word: Vector, zeros: Vector) -> Vector:
    """Return the inputs of `gate` in `word` as a row index, with the first input as the least significant bit."""
    row = zeros
    for slot in range(4):
        row = row | where(word & gate.packed_input_masks[slot] == 0, zeros, 1 << slot)
    return row


def unpack_hidden_nodes(brain: BrainState, packed_state: PackedBrainState, first_hidden: int) -> None:
    """Copy the hidden nodes, which start at index `first_hidden`, from `packed_state` to `brain.nodes`.

    Packed updates write only the output nodes to `brain.nodes`.
    """
    if brain.status[0]["is_packed"]:
        hidden_nodes = slice(first_hidden, len(brain.node_usage))
        bit_fields = packed_state.bit_fields[hidden_nodes, None]
        brain.nodes[hidden_nodes] = (packed_state.words & bit_fields["mask"]) >> bit_fields["shift"]
