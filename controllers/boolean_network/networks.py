"""Random Boolean networks as arrays, and their update rule (Braccini et al., 2022, section 2.1).

A node has `k` input slots. Their values, lowest bit first, form the row index into its truth table. Tables are packed 8
rows to a byte, lowest bit first. Observations and actions are bitmasks, with one bit per sensor or actuator.
"""

from typing import NamedTuple

import numpy as np

from brinkbot._jit.decorators import jit, jit_allocating, jit_inline
from brinkbot.core.errors import InputError
from brinkbot.core.rng import RngState, below, sample_without_replacement, uniform

MAX_SENSORS = 62
MAX_ACTUATORS = 32
MAX_NODES = 100_000
MAX_K = 16

# [slot], for the three slots that select a row within a byte: the mask of the rows in which that input is 1.
ROW_MASKS_BY_SLOT = np.array([0b10101010, 0b11001100, 0b11110000], np.uint8)
# [free_mask, row]: the mask of the rows within a byte that differ from `row` only in the slots of `free_mask`.
_SUBCUBE_MASKS = np.array(
    [
        [sum(1 << other for other in range(8) if not (other ^ row) & ~free_mask) for row in range(8)]
        for free_mask in range(8)
    ],
    np.uint8,
)


class NetworkArrays(NamedTuple):
    """The arrays of a network and its couplings. In a batch, each array has an additional leading axis."""

    wiring: np.ndarray  # [node, slot]: the source node of each input
    tables: np.ndarray  # [node, byte]
    state: np.ndarray  # [node]
    sensors: np.ndarray  # [sensor]: the node that it overwrites
    actuators: np.ndarray  # [actuator]: the node whose inputs it reads
    actuator_tables: np.ndarray  # [actuator, byte]


@jit_inline
def compute_row_index(wiring: np.ndarray, state: np.ndarray, node: int) -> int:
    """Return the truth-table row that the inputs of `node`, as listed in `wiring`, select in `state`."""
    row = 0
    for slot in range(wiring.shape[1]):
        row |= state[wiring[node, slot]] << slot
    return row


@jit_inline
def get_truth_table_entry(table: np.ndarray, row: int) -> int:
    return table[row >> 3] >> (row & 7) & 1


@jit_inline
def flip_truth_table_entry(table: np.ndarray, row: int) -> None:
    table[row >> 3] ^= 1 << (row & 7)


@jit_inline
def depends_on_input(table: np.ndarray, slot: int, row: int, free_mask: int) -> bool:
    """Return whether flipping input `slot` changes `table`, at any row that equals `row` outside `free_mask`."""
    slot_mask = 1 << slot
    row &= ~slot_mask
    free_mask &= ~slot_mask
    if len(table) == 1:  # A fast path for k ≤ 3, where the loop's overhead would dominate.
        return (table[0] ^ table[0] >> slot_mask) & _SUBCUBE_MASKS[free_mask & 7, row & 7] != 0
    differences = 0
    for byte in range(len(table)):
        if (byte ^ (row >> 3)) & ~(free_mask >> 3) == 0:
            differences |= table[byte] ^ (table[byte ^ (slot_mask >> 3)] >> (slot_mask & 7))
    return differences & _SUBCUBE_MASKS[free_mask & 7, row & 7] != 0


@jit_inline
def clamp_input_nodes(network: NetworkArrays, observation: int) -> None:
    """Overwrite the sensor nodes of `network` with the bits of `observation`."""
    for sensor in range(len(network.sensors)):
        network.state[network.sensors[sensor]] = observation >> sensor & 1


@jit
def update_nodes(wiring: np.ndarray, tables: np.ndarray, state: np.ndarray, next_state: np.ndarray) -> None:
    """Write the synchronous update of `state` under `wiring` and `tables` to `next_state`."""
    for node in range(len(state)):
        next_state[node] = get_truth_table_entry(tables[node], compute_row_index(wiring, state, node))


@jit_allocating
def step_network(network: NetworkArrays, observation: int) -> int:
    """Clamp the sensor nodes to `observation`, update all nodes of `network`, and return the action's bitmask."""
    clamp_input_nodes(network, observation)
    action = 0
    for actuator, node in enumerate(network.actuators):
        row = compute_row_index(network.wiring, network.state, node)
        action |= get_truth_table_entry(network.actuator_tables[actuator], row) << actuator
    update_nodes(network.wiring, network.tables, network.state.copy(), network.state)
    return action


@jit_inline
def sample_arc_source(wiring: np.ndarray, node: int, slot: int, rng_state: RngState) -> None:
    """Set `wiring[node, slot]` to a random node, rejecting self-loops and duplicate arcs."""
    is_rejected = True
    while is_rejected:
        source = below(rng_state, len(wiring))
        is_rejected = source == node
        for other_slot in range(wiring.shape[1]):
            is_rejected |= (other_slot != slot) & (wiring[node, other_slot] == source)
    wiring[node, slot] = source


def validate_coupling_counts(node_count: int, sensor_count: int, actuator_count: int) -> None:
    """Raise `InputError` unless `sensor_count` and `actuator_count` fit their bitmasks and `node_count` nodes."""
    if not (0 <= sensor_count <= MAX_SENSORS and 1 <= actuator_count <= MAX_ACTUATORS):
        raise InputError(
            f"{sensor_count} sensor bits and {actuator_count} actuator bits: a Boolean network supports 0 to "
            f"{MAX_SENSORS} and 1 to {MAX_ACTUATORS}. Use fewer `sectors`, or fewer `levels` for real values"
        )
    if node_count < sensor_count + actuator_count:
        raise InputError(
            f"nodes = {node_count}: should be at least {sensor_count + actuator_count}, "
            f"for {sensor_count} sensors, {actuator_count} actuators"
        )


def get_table_size(k: int) -> int:
    """Return the size in bytes of a packed truth table with `k` inputs."""
    return max(1, 2**k // 8)


def create_random_network(
    node_count: int, k: int, bias: float, sensor_count: int, actuator_count: int, rng_state: RngState
) -> NetworkArrays:
    """Return a random network of `node_count` nodes with in-degree `k`. Table entries are 1 with probability `bias`."""
    wiring = np.full((node_count, k), node_count, np.uint32)  # Out of range, so that no unset slot is a duplicate
    tables = np.zeros((node_count, get_table_size(k)), np.uint8)
    state = np.zeros(node_count, np.uint8)
    _initialize_nodes(wiring, tables, state, bias, rng_state)
    return create_coupled_network(wiring, tables, state, sensor_count, actuator_count, rng_state)


def create_coupled_network(
    wiring: np.ndarray,
    tables: np.ndarray,
    state: np.ndarray,
    sensor_count: int,
    actuator_count: int,
    rng_state: RngState,
) -> NetworkArrays:
    """Return the network of `wiring`, `tables` and `state`, with sensors and actuators on distinct random nodes."""
    node_count, k = wiring.shape
    network = NetworkArrays(
        wiring,
        tables,
        state,
        sensors=np.zeros(sensor_count, np.uint32),
        actuators=np.zeros(actuator_count, np.uint32),
        actuator_tables=np.zeros((actuator_count, tables.shape[1]), np.uint8),
    )
    is_coupled = np.zeros(node_count, np.bool_)
    is_entry_set = np.zeros((actuator_count, 2**k), np.bool_)
    _initialize_couplings(network, rng_state, is_coupled, is_entry_set)
    return network


@jit_allocating
def _initialize_nodes(
    wiring: np.ndarray, tables: np.ndarray, state: np.ndarray, bias: float, rng_state: RngState
) -> None:
    node_count, k = wiring.shape
    for node in range(node_count):
        state[node] = below(rng_state, 2)
        for slot in range(k):
            sample_arc_source(wiring, node, slot, rng_state)
        for row in range(1 << k):
            tables[node, row >> 3] |= (uniform(rng_state) < bias) << (row & 7)


@jit_allocating
def _initialize_couplings(
    network: NetworkArrays, rng_state: RngState, is_coupled: np.ndarray, is_entry_set: np.ndarray
) -> None:
    """Sample the couplings of `network`, and set exactly half the entries of each actuator table.

    `is_coupled` [node] and `is_entry_set` [actuator, row] are zeroed scratch masks.
    """
    sample_without_replacement(rng_state, is_coupled, network.sensors)
    sample_without_replacement(rng_state, is_coupled, network.actuators)
    rows = np.empty(is_entry_set.shape[1] // 2, np.uint32)
    for actuator, table in enumerate(network.actuator_tables):
        sample_without_replacement(rng_state, is_entry_set[actuator], rows)
        for row in rows:
            flip_truth_table_entry(table, row)
