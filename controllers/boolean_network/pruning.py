"""Find the nodes of a Boolean network that must be computed, for any sequence of sensor inputs.

Most nodes of an ordered or critical network are frozen: they keep their value under all inputs. Many of the others are
irrelevant: they cannot affect an actuator. Pruning both changes no action.
"""

import numpy as np

from brinkbot._jit.decorators import jit_allocating, jit_inline, to_index
from brinkbot.controllers.boolean_network.networks import NetworkArrays, depends_on_input, get_truth_table_entry

PRUNE_NONE, PRUNE_IRRELEVANT, PRUNE_FROZEN_AND_IRRELEVANT = range(3)
_NO_ARC = _ALL_SLOTS_MASK = np.uint32(2**32 - 1)
_ZERO, _ONE = np.uint64(0), np.uint64(1)  # Unsigned indices avoid numba's check for negative indices.


@jit_allocating
def find_relevant_nodes(network: NetworkArrays, pruning_mode: int) -> np.ndarray:
    """Return the nodes of `network` that `pruning_mode` retains.

    The nodes are in breadth-first order from the actuators or, with `PRUNE_NONE`, in index order.
    """
    node_count = len(network.state)
    if pruning_mode == PRUNE_NONE:
        return find_dynamic_nodes(network, pruning_mode)
    if pruning_mode == PRUNE_IRRELEVANT:
        return _find_actuator_ancestors(network, np.zeros(node_count, np.uint32), np.full(node_count, _ALL_SLOTS_MASK))
    _, rows, free_masks = _find_unfrozen_nodes(network)
    return _find_actuator_ancestors(network, rows, free_masks)


@jit_allocating
def find_dynamic_nodes(network: NetworkArrays, pruning_mode: int) -> np.ndarray:
    """Return the nodes of `network` that `pruning_mode` does not prune as frozen, including irrelevant ones."""
    if pruning_mode == PRUNE_FROZEN_AND_IRRELEVANT:
        is_unfrozen = _find_unfrozen_nodes(network)[0]
    else:
        is_unfrozen = np.full(len(network.state), True)
    nodes = np.empty(len(is_unfrozen) + 1, np.uint32)
    count = _ZERO
    for node, is_included in enumerate(is_unfrozen):
        count = _append_item_if(nodes, count, np.uint32(node), is_included)
    return nodes[:count]


@jit_allocating
def _find_unfrozen_nodes(network: NetworkArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, per node of `network`: whether it can change, its current table row, and the mask of its unfrozen inputs.

    A worklist algorithm starts from the sensor nodes and the nodes that change in the next update, and propagates to
    every node that depends on an unfrozen input.
    """
    wiring, tables, state = network.wiring, network.tables, network.state
    node_count, k = wiring.shape
    rows, free_masks = np.zeros(node_count, np.uint32), np.zeros(node_count, np.uint32)
    # Each node's outgoing arcs form a linked list. An arc is encoded as 16 * target + slot.
    first_arc, next_arc = np.full(node_count, _NO_ARC), np.empty((node_count, k), np.uint32)
    for slot in range(k):
        for node in range(node_count):
            source = wiring[node, slot]
            rows[node] |= state[source] << slot
            next_arc[node, slot], first_arc[source] = first_arc[source], 16 * node + slot
    is_unfrozen = np.zeros(node_count, np.bool_)
    queue = np.empty(node_count * k + 1, np.uint32)
    head, tail = _ZERO, _ZERO
    for node in network.sensors:
        is_unfrozen[node] = True
    for node in range(node_count):
        is_unfrozen[node] |= get_truth_table_entry(tables[node], rows[node]) != state[node]
        tail = _append_item_if(queue, tail, first_arc[node], is_unfrozen[node] & (first_arc[node] != _NO_ARC))
    while head < tail:  # Each arc enqueues its successor, so no branch depends on the length of a list.
        node, slot = to_index(queue[head] >> 4), to_index(queue[head] & 15)
        free_masks[node] |= 1 << slot
        is_newly_unfrozen = depends_on_input(tables[node], slot, rows[node], free_masks[node]) & ~is_unfrozen[node]
        is_unfrozen[node] |= is_newly_unfrozen
        tail = _append_item_if(queue, tail, next_arc[node, slot], next_arc[node, slot] != _NO_ARC)
        tail = _append_item_if(queue, tail, first_arc[node], is_newly_unfrozen & (first_arc[node] != _NO_ARC))
        head += _ONE
    return is_unfrozen, rows, free_masks


@jit_inline
def _append_item_if(queue: np.ndarray, length: np.uint64, item: np.uint32, condition: bool) -> np.uint64:
    """Append `item` to `queue` if `condition` holds, without branching. Return the new `length`."""
    queue[length] = item
    return length + np.uint64(condition)


@jit_allocating
def _find_actuator_ancestors(network: NetworkArrays, rows: np.ndarray, free_masks: np.ndarray) -> np.ndarray:
    """Return the unfrozen nodes of `network` that can affect an actuator, by backward breadth-first search."""
    is_visited = np.zeros(len(rows), np.bool_)
    queue = np.empty(len(rows) + 1, np.uint32)
    wiring = network.wiring
    head, tail = _ZERO, _ZERO
    for node in network.sensors:
        is_visited[node] = True  # A sensor overwrites this node, so the node is never computed.
    for actuator, node in enumerate(network.actuators):
        table = network.actuator_tables[actuator]
        tail = _enqueue_relevant_sources(wiring[node], table, rows[node], free_masks[node], is_visited, queue, tail)
    while head < tail:
        node = queue[head]
        head += _ONE
        table = network.tables[node]
        tail = _enqueue_relevant_sources(wiring[node], table, rows[node], free_masks[node], is_visited, queue, tail)
    return queue[:tail]


@jit_inline
def _enqueue_relevant_sources(
    sources: np.ndarray,
    table: np.ndarray,
    row: int,
    free_mask: int,
    is_visited: np.ndarray,
    queue: np.ndarray,
    length: np.uint64,
) -> np.uint64:
    """Append to `queue` the unvisited `sources` in `free_mask` that `table` depends on. Return the new `length`."""
    for slot, source in enumerate(sources):
        is_new = (free_mask >> slot & 1 != 0) & depends_on_input(table, slot, row, free_mask) & ~is_visited[source]
        is_visited[source] |= is_new
        length = _append_item_if(queue, length, source, is_new)
    return length
