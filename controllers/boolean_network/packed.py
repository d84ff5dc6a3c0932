"""Pruned, bit-packed Boolean networks, updated with SIMD instructions in blocks of 32 units.

- A *layout* is the packed wiring and truth tables of one network.
- A *unit* is an actuator or a computed node, in that order.
- A *signal* is one bit of state. The first 64 are the sensors and two constants, which replace pruned nodes. The
  units' values follow.
- An *instance* is one array of signals. A swarm has one layout and one instance per robot. A single controller has
  one layout, and one instance per episode.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline, to_int
from brinkbot._simd.lookups import BYTE_LANES, copy_byte_table
from brinkbot._simd.vectors import allocate_aligned, load_lanes, store_bits, where
from brinkbot.controllers.boolean_network import gather
from brinkbot.controllers.boolean_network.gather import VECTOR_WORDS, WINDOW_WORDS, BitAddresses, GatherPlan
from brinkbot.controllers.boolean_network.networks import (
    MAX_SENSORS,
    ROW_MASKS_BY_SLOT,
    NetworkArrays,
    get_truth_table_entry,
)
from brinkbot.controllers.boolean_network.pruning import find_dynamic_nodes, find_relevant_nodes
from brinkbot.core.rng import sample_geometric, splitmix64

_BLOCK_SIZE = 32  # Signals per word
_ZERO_SIGNAL = MAX_SENSORS  # This signal is always 0, and the next is always 1.
_UNIT_SIGNAL_OFFSET = 64
_UNIT_WORD_OFFSET = _UNIT_SIGNAL_OFFSET // _BLOCK_SIZE
_PADDING_WORDS = 16  # One cache line, for vector accesses beyond the last block
_MAX_VECTORIZED_K = 9  # Scalar lookups are faster for larger truth tables.

_NOISE_STATE_DTYPE = np.dtype([("next_flip", np.int64), ("rng_state", np.uint64, (1,))], align=True)


class PackedNetworks(NamedTuple):
    """The packed networks of a policy, and the state of their instances."""

    block_counts: np.ndarray  # [layout]
    layout_indices: np.ndarray  # [instance]
    sources: BitAddresses  # [layout, slot, unit]: the signal that each input reads
    gather_plan: GatherPlan
    tables: np.ndarray  # [layout, byte, unit]
    initial_signals: np.ndarray  # [layout, word]
    signals: np.ndarray  # [2, instance, word]: a double buffer
    current_buffer: np.ndarray  # [1]: the index into `signals` of the current state
    noise_states: np.ndarray  # [instance]: the state of the random flips
    pruning_mode: int
    flip_rate: float  # The probability per node and update
    node_signal_offset: int  # The signal of the first computed node
    node_count: int  # Before pruning


@jit_inline
def update_network_instances(layouts: PackedNetworks, io_words: np.ndarray) -> None:
    """Update each instance in `layouts`, with sensor bits from `io_words[:2]` and actuator bits to `io_words[2]`."""
    current_buffer = layouts.current_buffer[0]
    k = layouts.sources.bit_masks.shape[1]
    signals, next_signals = layouts.signals[current_buffer], layouts.signals[1 - current_buffer]
    for instance in range(len(signals)):  # A separate loop avoids store-forwarding stalls in the loads below.
        _set_sensor_signals(signals, instance, io_words)
    if k == 3 and signals.shape[1] < 2 * WINDOW_WORDS:
        for iteration in range(len(signals)):
            _update_small_network(layouts, _get_instance_index(layouts, iteration), signals, next_signals)
    else:
        for iteration in range(len(signals)):
            _update_in_groups(layouts, _get_instance_index(layouts, iteration), signals, next_signals, True)
    for instance in range(len(signals)):
        io_words[2, instance] = next_signals[instance, _UNIT_WORD_OFFSET]
    if layouts.flip_rate:
        for instance in range(len(signals)):
            _apply_random_flips(layouts, instance, next_signals[instance])
    layouts.current_buffer[0] = 1 - current_buffer


@jit_inline
def update_one_instance(layouts: PackedNetworks, instance: int, current_buffer: int, io_words: np.ndarray) -> None:
    """Update `instance` from `current_buffer` as `update_network_instances` does, without shuffles or shared data."""
    signals, next_signals = layouts.signals[current_buffer], layouts.signals[1 - current_buffer]
    _set_sensor_signals(signals, instance, io_words)
    _update_in_groups(layouts, instance, signals, next_signals, False)
    io_words[2, instance] = next_signals[instance, _UNIT_WORD_OFFSET]
    if layouts.flip_rate:
        _apply_random_flips(layouts, instance, next_signals[instance])


@jit_inline
def _set_sensor_signals(signals: np.ndarray, instance: int, io_words: np.ndarray) -> None:
    signals[instance, 0] = io_words[0, instance]
    signals[instance, 1] = io_words[1, instance] | 1 << (_BLOCK_SIZE - 1)


@jit_inline
def _update_small_network(
    layouts: PackedNetworks, instance: int, signals: np.ndarray, next_signals: np.ndarray
) -> None:
    """Update `instance` of a k = 3 layout that fits one window. Constant arguments let the compiler unroll loops."""
    layout = _get_layout_index(layouts, instance)
    block_range = 0, layouts.block_counts[layout]
    window, results = copy_byte_table(signals, instance * signals.shape[1]), next_signals[instance]
    word_count = _UNIT_WORD_OFFSET + layouts.block_counts[layout]
    if VECTOR_WORDS == 1 and word_count <= 4:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 4)
    elif VECTOR_WORDS == 1 and word_count <= 8:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 8)
    elif VECTOR_WORDS == 1 and word_count <= 12:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 12)
    elif VECTOR_WORDS == 1 and word_count <= 16:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 16)
    elif VECTOR_WORDS == 1 and word_count <= 24:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 24)
    elif word_count <= 32:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, 32)
    else:
        _update_blocks_simd(layouts, layout, block_range, window, 0, results, 3, 1, WINDOW_WORDS)


@jit_inline
def _update_in_groups(
    layouts: PackedNetworks, instance: int, signals: np.ndarray, next_signals: np.ndarray, uses_shuffles: bool
) -> None:
    """Write the update of `instance` in `signals` to `next_signals`, for any network size and in-degree."""
    k = layouts.sources.bit_masks.shape[1]
    table_size = layouts.tables.shape[1]
    layout = _get_layout_index(layouts, instance)
    group_size = _get_group_size(layouts, layout)
    group = 0
    first_block = 0
    while first_block < layouts.block_counts[layout]:
        window, offset = signals, instance * signals.shape[1]
        block_range = first_block, min(first_block + group_size, layouts.block_counts[layout])
        if _needs_gather(layouts, layout):
            window = layouts.gather_plan.buffer
            buffer_offset = (0 if uses_shuffles else instance) * window.shape[1]
            gather.gather_inputs(layouts.gather_plan, layout, group, signals, offset, buffer_offset, uses_shuffles)
            offset = buffer_offset
        if uses_shuffles and k <= _MAX_VECTORIZED_K:
            # A count above `WINDOW_WORDS` would select scalar loads.
            word_count = min(_UNIT_WORD_OFFSET + layouts.block_counts[layout], WINDOW_WORDS)
            _update_blocks_simd(
                layouts, layout, block_range, window, offset, next_signals[instance], k, table_size, word_count
            )
        else:
            _update_blocks_scalar(layouts, layout, block_range, window, offset, next_signals[instance])
        group += 1
        first_block += group_size


@jit_inline
def _get_layout_index(layouts: PackedNetworks, instance: int) -> int:
    """Return the layout index of `instance`."""
    return layouts.layout_indices[instance]


@jit_inline
def _get_instance_index(layouts: PackedNetworks, iteration: int) -> int:
    """Return the instance to update in `iteration`. The order reverses in every update, for cache locality."""
    return len(layouts.noise_states) - 1 - iteration if layouts.current_buffer[0] else iteration


@jit_inline
def _needs_gather(layouts: PackedNetworks, layout: int) -> bool:
    return _UNIT_WORD_OFFSET + layouts.block_counts[layout] > WINDOW_WORDS


@jit_inline
def _get_group_size(layouts: PackedNetworks, layout: int) -> int:
    """Return the number of blocks of `layout` whose inputs fit one window."""
    return layouts.gather_plan.group_size if _needs_gather(layouts, layout) else WINDOW_WORDS


@jit_inline
def _update_blocks_simd(
    layouts: PackedNetworks,
    layout: int,
    block_range: tuple[int, int],
    window: np.ndarray,
    window_offset: int,
    next_signals: np.ndarray,
    k: int,
    table_size: int,
    word_count: int,
) -> None:
    """Write the blocks in `block_range` to `next_signals`, with one unit per SIMD lane.

    The inputs are in `word_count` words of `window`, from the flat index `window_offset`. `table_size` is in bytes.
    """
    block, end_block = block_range
    unit_capacity = layouts.tables.shape[2]
    while block < end_block:
        source_offset = layout * k * unit_capacity + block * _BLOCK_SIZE
        table_offset = layout * table_size * unit_capacity + block * _BLOCK_SIZE
        entries = load_lanes(layouts.tables, table_offset, BYTE_LANES)
        row_mask = entries | 255  # Narrowed to the selected row's bit within its byte
        byte_index = entries & 0
        for slot in range(k):
            is_set = gather.read_bits(
                layouts.sources, source_offset + slot * unit_capacity, window, window_offset, word_count
            )
            if slot < 3:
                row_mask = row_mask & where(is_set, ROW_MASKS_BY_SLOT[slot], ~ROW_MASKS_BY_SLOT[slot])
            else:
                byte_index = where(is_set, byte_index | 1 << (slot - 3), byte_index)
        for byte in range(1, table_size):
            byte_entries = load_lanes(layouts.tables, table_offset + byte * unit_capacity, BYTE_LANES)
            entries = where(byte_index == byte, byte_entries, entries)
        store_bits(next_signals, _UNIT_WORD_OFFSET + block, entries & row_mask > 0)
        block += VECTOR_WORDS


@jit_inline
def _update_blocks_scalar(
    layouts: PackedNetworks,
    layout: int,
    block_range: tuple[int, int],
    window: np.ndarray,
    window_offset: int,
    next_signals: np.ndarray,
) -> None:
    """Write the blocks in `block_range` to `next_signals`, one unit at a time; see `_update_blocks_simd`."""
    byte_offsets, bit_masks = layouts.sources.byte_offsets[layout], layouts.sources.bit_masks[layout]
    for block in range(block_range[0], block_range[1]):
        word = 0
        for unit in range(block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE):
            row = 0
            for slot in range(len(bit_masks)):
                byte = byte_offsets[slot, unit]
                source_byte = window.flat[window_offset + (byte >> 2)] >> 8 * (byte & 3)
                row |= (source_byte & bit_masks[slot, unit] != 0) << slot
            word |= get_truth_table_entry(layouts.tables[layout, :, unit], row) << (unit & 31)
        next_signals[_UNIT_WORD_OFFSET + block] = word


@jit_inline
def _apply_random_flips(layouts: PackedNetworks, instance: int, signals: np.ndarray) -> None:
    """Flip each node in `signals` of the unpruned `instance` with probability `flip_rate`, by geometric skipping."""
    noise_state = layouts.noise_states[instance]
    while noise_state.next_flip < layouts.node_count:
        signal = layouts.node_signal_offset + noise_state.next_flip
        signals[signal >> 5] ^= 1 << (signal & 31)
        noise_state.next_flip += 1 + sample_geometric(noise_state.rng_state, layouts.flip_rate)
    noise_state.next_flip -= layouts.node_count


def get_unit_values(layouts: PackedNetworks, units: np.ndarray) -> np.ndarray:
    """Return the current values in `layouts` of `units`, an array of unit indices with shape [instance, index]."""
    instances = np.arange(len(units))[:, None]
    signals = _UNIT_SIGNAL_OFFSET + units
    return layouts.signals[layouts.current_buffer[0], instances, signals >> 5] >> (signals & 31) & 1


def allocate_layouts(
    networks: NetworkArrays, layout_count: int, instance_count: int, pruning_mode: int, flip_rate: float
) -> PackedNetworks:
    """Return `layout_count` empty layouts with `instance_count` instances, sized for the unpruned batch `networks`."""
    _, node_count, k = networks.wiring.shape
    actuator_count = networks.actuators.shape[1]
    block_count = (node_count + actuator_count - 1) // _BLOCK_SIZE + 1
    word_count = -(-(_UNIT_WORD_OFFSET + block_count) // WINDOW_WORDS) * WINDOW_WORDS + _PADDING_WORDS
    # An odd number of cache lines per row avoids cache conflict misses between rows.
    unit_capacity = (block_count // 2 + 1 | 1) * 2 * _BLOCK_SIZE
    return PackedNetworks(
        block_counts=np.zeros(layout_count, np.int64),
        layout_indices=np.arange(instance_count, dtype=np.uint32) // (instance_count // layout_count),
        sources=gather.allocate_bit_addresses(layout_count, k, unit_capacity),
        gather_plan=gather.allocate_gather_plan(layout_count, instance_count, _UNIT_WORD_OFFSET + block_count, k),
        tables=allocate_aligned((layout_count, networks.tables.shape[2], unit_capacity), np.uint8),
        initial_signals=np.zeros((layout_count, word_count), np.uint32),
        signals=allocate_aligned((2, instance_count, word_count), np.uint32),
        current_buffer=np.zeros(1, np.int64),
        noise_states=np.zeros(instance_count, _NOISE_STATE_DTYPE),
        pruning_mode=pruning_mode,
        flip_rate=flip_rate,
        node_signal_offset=_UNIT_SIGNAL_OFFSET + actuator_count,
        node_count=node_count,
    )


@jit_inline
def reset_network_instances(layouts: PackedNetworks, seed: int, seed_offsets: np.ndarray) -> None:
    """Reset each instance in `layouts`, and seed its random flips with `seed` plus its entry of `seed_offsets`."""
    layouts.current_buffer[0] = 0
    for instance, noise_state in enumerate(layouts.noise_states):
        layout = _get_layout_index(layouts, instance)
        for word in range(_UNIT_WORD_OFFSET + layouts.block_counts[layout]):
            layouts.signals[0, instance, word] = layouts.initial_signals[layout, word]
        noise_state.rng_state[0] = splitmix64(seed + seed_offsets[instance])
        noise_state.next_flip = sample_geometric(noise_state.rng_state, layouts.flip_rate)


@jit_allocating
def load_network(network: NetworkArrays, layouts: PackedNetworks, layout: int) -> None:
    """Pack the relevant nodes of `network` into `layouts` at index `layout`, with `network.state` as initial state."""
    _build_layout(network, find_relevant_nodes(network, layouts.pruning_mode), layouts, layout)


@jit_allocating
def compute_trajectory(
    network: NetworkArrays, layouts: PackedNetworks, seed: int, observations: np.ndarray, states: np.ndarray
) -> None:
    """Run `network` on `observations` in index 0 of `layouts`. Write the last states to `states` [step, node]."""
    nodes = find_dynamic_nodes(network, layouts.pruning_mode)
    _build_layout(network, nodes, layouts, 0)
    reset_network_instances(layouts, seed, np.zeros(1, np.int64))
    signal_offset = _UNIT_SIGNAL_OFFSET + len(network.actuators)
    io_words = np.empty((3, 1), np.uint32)
    for step in range(len(observations)):
        io_words[0, 0], io_words[1, 0] = observations[step], observations[step] >> 32
        update_network_instances(layouts, io_words)
        state_index = step + len(states) - len(observations)
        if state_index >= 0:
            signals = layouts.signals[layouts.current_buffer[0], 0]
            state = states[state_index]
            for node in range(len(state)):
                state[node] = network.state[node]
            for rank in range(len(nodes)):
                state[nodes[rank]] = signals[(signal_offset + rank) >> 5] >> ((signal_offset + rank) & 31) & 1


@jit_allocating
def _build_layout(network: NetworkArrays, nodes: np.ndarray, layouts: PackedNetworks, layout: int) -> None:
    """Build index `layout` of `layouts` to compute the actuators and `nodes` of `network`. Other nodes are constant."""
    _fill_layout(network, nodes, layouts, layout, np.empty(len(network.state), np.uint32))


@jit_inline
def _fill_layout(
    network: NetworkArrays, nodes: np.ndarray, layouts: PackedNetworks, layout: int, node_signals: np.ndarray
) -> None:
    """Implement `_build_layout`. `node_signals` is scratch space for the signal index of each node."""
    actuator_count = len(network.actuators)
    for node in range(len(node_signals)):
        node_signals[node] = _ZERO_SIGNAL + network.state[node]
    layouts.block_counts[layout] = (actuator_count + len(nodes) - 1) // _BLOCK_SIZE + 1
    signals = layouts.initial_signals[layout]
    for word in range(len(signals)):
        signals[word] = 0
    for rank, node in enumerate(nodes):
        node_signals[node] = signal = _UNIT_SIGNAL_OFFSET + actuator_count + rank
        signals[signal >> 5] |= network.state[node] << (signal & 31)
    for sensor, node in enumerate(network.sensors):
        node_signals[node] = sensor

    k = network.wiring.shape[1]
    unit_count = actuator_count + len(nodes)
    units_per_group = _BLOCK_SIZE * _get_group_size(layouts, layout)
    tables = layouts.tables[layout]
    needs_gather = _needs_gather(layouts, layout)
    for byte in range(len(tables)):
        for unit in range(unit_count):
            table = (
                network.actuator_tables[unit] if unit < actuator_count else network.tables[nodes[unit - actuator_count]]
            )
            tables[byte, unit] = table[byte]
    for group, first_unit in enumerate(range(0, unit_count, units_per_group)):
        if needs_gather:
            gather.reset_gather_group(layouts.gather_plan, layout, group)
        for slot in range(k):
            for unit in range(first_unit, min(first_unit + units_per_group, unit_count)):
                node = network.actuators[unit] if unit < actuator_count else nodes[unit - actuator_count]
                source = to_int(node_signals[network.wiring[node, slot]])
                source = (
                    gather.add_gathered_signal(layouts.gather_plan, layout, group, source) if needs_gather else source
                )
                gather.set_bit_address(layouts.sources, (layout * k + slot) * tables.shape[1] + unit, source)
