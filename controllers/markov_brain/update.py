"""The run-time state of a Markov Brain and its update, vectorised over episodes.

Nodes are indexed in the order inputs, outputs, hidden. In an update, the gates read nodes and add their outputs to one
accumulator per node. The accumulated sums then replace the node values.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import Record, jit, jit_inline, to_int
from brinkbot._simd.vectors import (
    allocate_aligned,
    create_zero_vector,
    load_lanes_like,
    movemask,
    reinterpret,
    store_vector,
)
from brinkbot.controllers.markov_brain import gates, genes
from brinkbot.controllers.markov_brain.gates import (
    GATE_DTYPE,
    MAX_MAGNITUDE,
    CustomGate,
    LaneBlock,
    RealValuedGates,
    clamp,
)
from brinkbot.core.rng import COUNTER_INCREMENT, hash_counters, splitmix64

MIN_NODE_ROWS = 32  # Lets a `TransitionCache` load the nodes of one episode as a single vector.
_STATUS_DTYPE = np.dtype(
    [
        ("gate_count", np.int64),  # Entries of `gates` in use
        ("deferred_count", np.int64),  # Entries of `deferred_offsets` in use
        ("rng_counter", np.int64),  # Random draws since the last reset
        ("is_stochastic", np.bool_),  # True if any live gate is probabilistic
        ("is_packed", np.bool_),  # See the module `packed`
    ],
    align=True,
)
_NODE_USAGE_DTYPE = np.dtype(
    [
        ("writer_count", np.int32),  # Gate outputs that add to the node
        ("sum_bound", np.float32),  # Upper bound on the magnitude of their sum
        ("last_writer_gate", np.int32),
        ("last_writer_slot", np.int32),
        ("reader_end", np.int32),  # One past the index of the last gate that reads the node, or 0
    ]
)


class BrainState(NamedTuple):
    """The live gates and node values of a decoded brain. For a swarm, every array has a leading robot axis.

    A gate is live if it can affect an output.
    """

    gates: np.ndarray  # [gate] of `GATE_DTYPE`
    nodes: np.ndarray  # [row, episode]: node values, accumulators, and finally a discard row and a row of zeros
    node_usage: np.ndarray  # [node] of `_NODE_USAGE_DTYPE`
    deferred_offsets: np.ndarray  # Offsets of the nodes that receive their sums only after all gates are evaluated
    rng_keys: np.ndarray  # [episode]: keys of the counter-based generator for probabilistic gates
    status: np.ndarray  # [1] of `_STATUS_DTYPE`


def allocate_brains(brain_count: int, node_count: int, gate_capacity: int, episode_count: int) -> BrainState:
    """Allocate `brain_count` states. `episode_count` is rounded up to 1, 8 or a multiple of 16 columns."""
    if episode_count == 1:
        width = 1
    elif episode_count <= 8:
        width = 8
    else:
        width = -(-episode_count // 16) * 16
    return BrainState(
        gates=allocate_aligned((brain_count, gate_capacity), GATE_DTYPE),
        nodes=allocate_aligned((brain_count, max(2 * node_count + 2, MIN_NODE_ROWS), width), np.float32),
        node_usage=np.zeros((brain_count, node_count), _NODE_USAGE_DTYPE),
        deferred_offsets=np.zeros((brain_count, node_count), np.uint32),
        rng_keys=allocate_aligned((brain_count, width), np.uint32),
        status=np.zeros((brain_count, 1), _STATUS_DTYPE),
    )


@jit
def reset_brain(brain: BrainState, seed: int) -> None:
    """Zero the nodes of `brain`, and seed episode i with `seed + i`."""
    for offset in range(brain.nodes.size):
        brain.nodes.flat[offset] = 0
    for episode in range(len(brain.rng_keys)):
        brain.rng_keys[episode] = splitmix64(seed + episode) >> np.uint64(32)
    brain.status[0].rng_counter = 0


# Three specialisations of `_update_nodes`, each compiled on demand. In the first two the width is a constant, so the
# compiler eliminates the loops over episodes.
@jit
def update_one_episode(brain: BrainState, real_gates: RealValuedGates | None, update_count: int) -> None:
    """Run `update_count` updates with constant inputs on a `brain` of width 1."""
    block = LaneBlock(brain.nodes, to_int(0), to_int(1), create_zero_vector(1))
    _update_nodes(brain, real_gates, 1, block, update_count)


@jit_inline
def update_eight_episodes(brain: BrainState, real_gates: RealValuedGates | None, update_count: int) -> None:
    """Run `update_count` updates with constant inputs on a `brain` of width 8."""
    block = LaneBlock(brain.nodes, to_int(0), to_int(8), create_zero_vector(8))
    _update_nodes(brain, real_gates, 8, block, update_count)


@jit_inline
def update_many_episodes(brain: BrainState, real_gates: RealValuedGates | None, update_count: int) -> None:
    """Run `update_count` updates with constant inputs on a `brain` whose width is a multiple of 16."""
    block = LaneBlock(brain.nodes, to_int(0), to_int(16), create_zero_vector(16))
    _update_nodes(brain, real_gates, brain.nodes.shape[1], block, update_count)


@jit_inline
def _update_nodes(
    brain: BrainState, real_gates: RealValuedGates | None, width: int, block: LaneBlock, update_count: int
) -> None:
    """Run `update_count` updates of `brain` on `width` episodes, `block.lane_count` at a time. Stop at fixed points."""
    nodes = brain.nodes
    status = brain.status[0]
    sums_offset = len(brain.node_usage) * width
    for _ in range(update_count):
        for index in range(status.gate_count):
            _evaluate_gate(brain.gates[index], real_gates, width, block, brain.rng_keys, status)
        changed_bits = block.zeros
        index = 0
        while index < status.deferred_count:  # The compiler would unroll a `for` loop, although the count is small.
            node_offset = brain.deferred_offsets[index]
            index += 1
            for first_episode in range(0, width, block.lane_count):
                offset = node_offset + first_episode
                values = clamp(load_lanes_like(nodes, offset + sums_offset, block.zeros), MAX_MAGNITUDE)
                changed_bits = changed_bits | reinterpret(values) ^ reinterpret(
                    load_lanes_like(nodes, offset, block.zeros)
                )
                store_vector(nodes, offset, values)
        if update_count == 1 or not (status.is_stochastic or movemask(changed_bits > 0)):
            break


@jit_inline
def _evaluate_gate(
    gate: Record, real_gates: RealValuedGates | None, width: int, block: LaneBlock, rng_keys: np.ndarray, status: Record
) -> None:
    """Evaluate `gate` for `width` episodes, `block.lane_count` at a time."""
    nodes, _, lane_count, zeros = block
    block_starts = range(0, width, lane_count)
    if gate.gate_type == genes.DETERMINISTIC:
        for start in block_starts:
            gates.evaluate_deterministic_gate(gate, LaneBlock(nodes, start, lane_count, zeros))
    elif gate.gate_type == genes.PROBABILISTIC:
        status.rng_counter += 1
        for start in block_starts:
            random_bits = hash_counters(
                load_lanes_like(rng_keys, start, zeros) + status.rng_counter * COUNTER_INCREMENT
            )
            gates.evaluate_probabilistic_gate(gate, LaneBlock(nodes, start, lane_count, zeros), random_bits)
    elif real_gates is not None:
        _evaluate_real_valued_gate(gate, real_gates.custom, width, block)


@jit_inline
def _evaluate_real_valued_gate(gate: Record, custom_gate: CustomGate | None, width: int, block: LaneBlock) -> None:
    nodes, _, lane_count, zeros = block
    block_starts = range(0, width, lane_count)
    if gate.gate_type == genes.ANN and lane_count == 1:
        gates.evaluate_ann_single_episode(gate, block)
    elif gate.gate_type == genes.ANN:
        for start in block_starts:
            gates.evaluate_ann_gate(gate, LaneBlock(nodes, start, lane_count, zeros))
    elif gate.gate_type == genes.GP:
        for start in block_starts:
            gates.evaluate_gp_gate(gate, LaneBlock(nodes, start, lane_count, zeros))
    elif gate.gate_type == genes.NEAT:
        for start in block_starts:
            gates.evaluate_neat_gate(gate, LaneBlock(nodes, start, lane_count, zeros))
    elif custom_gate is not None:
        for start in block_starts:
            gates.evaluate_custom_gate(custom_gate, gate, LaneBlock(nodes, start, lane_count, zeros))
